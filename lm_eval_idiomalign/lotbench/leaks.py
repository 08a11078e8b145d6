"""Whether a text that the player sees gives the answer away."""

import regex

from lm_eval_idiomalign.core.stems import stem, unaccented
from lm_eval_idiomalign.core.text import comparison_form, hiragana

_WORD = regex.compile(r"[\p{L}\p{M}\p{N}]+")
_POSSESSIVE = regex.compile(r"'s\b")
# These scripts have no spaces, or join particles to the word, so the answer is sought inside words.
JOINED_SCRIPTS = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ー"
_HAS_JOINED = regex.compile(rf"[{JOINED_SCRIPTS}]")
_JOINED_RUN = regex.compile(rf"[{JOINED_SCRIPTS}]+")
_KANA_ENDING = regex.compile(r"(?<=\p{Han})\p{Hiragana}+$")
_SMALL_WORDS = {
    "en": "a an the my your his her its our their of to in on at for and some",
    "de": "der die das den dem des ein eine einen einem einer mein meine und",
    "es": "el la los las un una unos unas mi mis de del y",
    "fr": "le la les l un une des du de d mon ma mes et",
    "pt": "o a os as um uma meu minha de do da e",
}


def gives_away(text: str, answer: str, lang: str = "en") -> bool:
    """Whether `text` holds every key word of `answer`, in any order, case, spacing or inflection.

    One word of several is a hint, not the answer. Synonyms and translations are not found.
    """
    text, answer = _plain(text), _plain(answer)
    words = _WORD.findall(answer)
    if not words:
        return bool(answer) and answer in text
    if _HAS_JOINED.search(answer):
        return _sounds(_KANA_ENDING.sub("", answer)) in _sounds(text)
    keys = [word for word in words if word not in _SMALL_WORDS.get(lang, "").split()] or words
    said = _WORD.findall(_JOINED_RUN.sub(" ", text))
    # Runs of words stand for compounds: "alarm clock", "alarm-clock" and "alarmclock" are one thing.
    runs = {"".join(said[at : at + n]) for n in (1, 2, 3) for at in range(len(said))}
    wanted = {stem(key, lang) for key in keys}
    compound = stem("".join(keys), lang)
    initials = {unaccented(key[0]) for key in keys}  # Stemming is the slow part.
    stems = {stem(run, lang) for run in runs if unaccented(run[0]) in initials}
    return wanted <= stems or compound in stems


def _plain(text: str) -> str:
    # Folded as Chinese in every language, since a Chinese word can stand in any text.
    return _POSSESSIVE.sub("", comparison_form(text, "zh"))


def _sounds(text: str) -> str:
    return hiragana(text.replace(" ", ""))
