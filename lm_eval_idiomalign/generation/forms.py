"""An idiom's forms: "to rack your brains" and "rack one's brain" are the same idiom."""

from collections.abc import Iterable
from functools import lru_cache, partial

import regex

from lm_eval_idiomalign.core.stems import stem, unaccented
from lm_eval_idiomalign.core.text import comparison_form, hiragana

# Articles, pronouns and a dictionary's placeholders. Negations and prepositions carry meaning, so they stay.
_FILLERS = {
    "en": "a an the one one's oneself someone someone's somebody somebody's something something's sb sth "
    "my your his her its our their me you him us them myself yourself himself herself ourselves themselves",
    "de": "der die das den dem des ein eine einen einem einer eines sich mich dich mir dir ihm ihn uns euch "
    "jemand jemanden jemandem jemandes jdn jdm jds etwas etw seine seinen seinem seiner ihre ihren ihrem "
    "mein meine meinen meinem dein deine deinen deinem",
    "es": "el la los las un una unos unas se me te le les nos su sus mi mis tu tus alguien algo uno",
    "fi": "joku jokin jonkun jonkin jotakin jotain jotakuta jollekulle jollakulla jostakin johonkin",
    "fr": "le la les un une des se me te lui son sa ses mon ma mes ton ta tes leur leurs quelqu'un qqn qqch",
    "pl": "się sobie ktoś kogoś komuś kimś coś czegoś czymś swój swoje swoją swoim czyjś czyjeś czyjąś",
    "pt": "o a os as um uma uns umas se me te lhe seu sua seus suas meu minha alguém algo",
}
_FILLER_WORDS = {lang: frozenset(words.split()) for lang, words in _FILLERS.items()}
# The verbs that one dictionary puts in the headword and the next leaves out.
_LIGHT_VERB = {
    lang: regex.compile(pattern)
    for lang, pattern in {
        "en": r"^(?:to )?(?:(?:be|have) )?",
        "de": r" (?:sein|haben)$",
        "es": r"^(?:ser|estar|tener) ",
        "fi": r"^olla ",
        "fr": r"^(?:être|avoir) ",
        "pl": r"^(?:być|mieć) ",
        "pt": r"^(?:ser|estar|ter) ",
    }.items()
}
_ATTACHED = {
    lang: regex.compile(pattern)
    for lang, pattern in {
        "de": r"(?<=\w{3})t\b",  # A verb's ending, which the stemmer leaves.
        "en": r"'s\b",
        "es": r"(?<=[aeií]r)(?:se|le)\b| (?:a|de) alguien\b",
        "fr": r"\b[lsmt]'| (?:à|de) quelqu'un\b| quelque chose\b",
        "pt": r" (?:a|de) alguém\b",
    }.items()
}
_FREE_ORDER = ("de", "fi", "pl")
"""Here the verb may stand at either end."""
_PAST = {
    "ate": "eat", "bit": "bite", "blew": "blow", "bought": "buy", "broke": "break", "brought": "bring",
    "came": "come", "caught": "catch", "drew": "draw", "fell": "fall", "flew": "fly", "gave": "give",
    "goes": "go", "gone": "go", "got": "get", "had": "have", "has": "have", "held": "hold", "kept": "keep",
    "lost": "lose", "made": "make", "paid": "pay", "ran": "run", "spilt": "spill", "stole": "steal",
    "stood": "stand", "struck": "strike", "threw": "throw", "took": "take", "went": "go",
}  # fmt: skip
# After a particle, the last word is a verb or an adjective, and its ending inflects.
_JAPANESE_ENDING = regex.compile(r"(?<=.[をがにのはも]\p{Han}{1,2})\p{Hiragana}+$")
_JAPANESE_NEGATION = regex.compile(r"な[いかく]|ません|[ぬず]")


def is_form_of(answer: str, idioms: Iterable[str], lang: str) -> bool:
    said = _words(answer, lang)
    turns = [said[n:] + said[:n] for n in range(len(said) if lang in _FREE_ORDER else 1)]
    return bool(said) and any(
        len(words := _words(idiom, lang)) == len(said) and all(map(partial(_same_word, lang), words, turn))
        for idiom in idioms
        for turn in turns
    )


def _same_word(lang: str, one: str, other: str) -> bool:
    # Stemming is the slow part, so the first letters are compared before it.
    return one == other or (
        unaccented(one[0]) == unaccented(other[0]) and stem(one, lang) == stem(other, lang)
    )


@lru_cache(maxsize=1 << 17)
def _words(text: str, lang: str) -> tuple[str, ...]:
    """The words that make the idiom."""
    form = comparison_form(text, lang)
    if lang == "ja":
        form = _JAPANESE_ENDING.sub(lambda end: "ない" if _JAPANESE_NEGATION.search(end[0]) else "", form)
        return (hiragana(form),) if form else ()
    bare = _LIGHT_VERB[lang].sub("", form) if lang in _LIGHT_VERB else form
    bare = _ATTACHED[lang].sub("", bare) if lang in _ATTACHED else bare
    words = [word for word in bare.split() if word not in _FILLER_WORDS.get(lang, ())]
    if len(words) < 2:  # "Have it" is not "be it", and "the man" is not "a man".
        words = (form.removeprefix("to ") if lang == "en" else form).split()
    return tuple(_PAST.get(word, word) if lang == "en" else word for word in words)
