"""The words with which models introduce an idiom or explain it, in the benchmark's languages."""

from functools import partial

import regex

from lm_eval_idiomalign.core.languages import CORE, EXTRA, language_name

PROMPT_OPENING = "Give the idiom in the target language"


def _words(spaced: str, unspaced: str) -> str:
    return rf"(?:\b(?:{spaced})\b|{unspaced})"


_pattern = partial(regex.compile, flags=regex.I)
_IDIOM = _words(
    r"idiom\w*|[eé]quivalen\w+|expres+i[oó]ns?|expressão|phrase|proverb\w*|translation|answer|response|output"
    r"|assistant|counterpart|match|chengyu|modismo|refrán|respuesta|resposta|réponse|locution|redewendung|redensart"
    r"|äquivalent|entsprechung|antwort|sanonta|vastine|vastaus|odpowiednik\w*|odpowiedź"
    r"|frazeologizm|thành ngữ",
    r"成[语語]|[惯慣]用[语語句]|[习習俗谚諺][语語]|[对對][应應]|答案|回答|答え|ことわざ|熟語|イディオム"
    r"|관용[구어]|속담|สำนวน|التعبير",
)
_LANGUAGE = _words(
    "|".join(map(language_name, CORE + EXTRA)) + r"|español|français|deutsch\w*|português|polsk\w+|suome\w+",
    r"中文|[汉漢英][语語]|英文|日本語|한국어",
)
_MEANING = _words(
    r"means?|meaning|literal\w*|lit|explanation|definition|gloss|note|usage|example|reason\w*|context|why"
    r"|pinyin|r[oō]maji|romani[sz]\w+|pronunciation|pronounced|reading|transliteration|alternatives?|language"
    r"|step \d+"
    r"|signifi\w+|littéralement|bedeut\w+|wörtlich|tarkoittaa|merkitys|oznacza|znaczenie|dosłownie",
    r"意思|意[为為味]|含[义義]|[释釋][义義]|解[释釋]|直[译譯訳]|字面|拼音|比喻|形容|読み|例句|뜻|의미",
)
_IS = (
    r"(?:(?<!\S)(?:is|(?:would|could|might) be|says?|translates (?:to|as)|corresponds to|equivalent to"
    r"|es|sería|est|serait|ist|lautet|wäre|é|seria)(?=[\s:,]|$)|是|[为為]|は)"
)

TALK = _pattern(f"{_IDIOM}|{_LANGUAGE}")
"""Marks a label or a sentence as being about the answer."""
IDIOM_WORD = _pattern(_IDIOM)
MEANING = _pattern(_MEANING)
MEANING_AT_END = _pattern(rf"(?:{_MEANING}|\b(?:not|rather than|refers to)\b)(?:\W+\w+){{0,2}}\W*$")
IS = _pattern(_IS)
IS_AT_END = _pattern(rf"{_IS}(?: (?:the|an?) \w+(?: \w+)?)?\W*$")
NEXT_LABEL = _pattern(rf", (?={_LANGUAGE}(?: idiom)?:)")
FINAL = _pattern(r"\bfinal (?:answer|idiom)|最[终終]答案")
ANOTHER = _pattern(
    r"(?:\n|(?<=[.!。]))[\s*_(#-]{0,6}(?:(?:another|(?:some )?other|similar|related|alternative(?:ly|s)?"
    r"|an? (?:more|less|similar|related)|you (?:could|can|might) also|otras?|otros?|outr[ao]s?|une autre"
    r"|eine? (?:andere|weitere)\w?)\b|另一|其他|类似|他に)"
)
"""Where a reply turns from its answer to other idioms."""
REJECTED = _pattern(
    r"\W*(?:(?:is|would be|es|est|ist|é) (?:too|demasiado|trop|zu|wrong|not an idiom)|makes no sense)\b"
)
"""After a quoted idiom, these set it aside."""
SOURCE = _pattern(r"\b(?:source|original|input|given)\b|原文")
TARGET = _pattern(r"target|answer|equivalent|output|result|translated")
"""In a label or a key, these outrank the words for the source."""

COURTESY = _pattern(
    r"^(?:sure(?: thing)?|certainly|of course|absolutely|ok(?:ay)?|alright|¡?claro|bien sûr|natürlich|gerne"
    r"|oczywiście|好的|[当當]然|はい)\s?[!,.！，。、]\s*"
)
DELIBERATION = _pattern(
    r"^\W*(?:(?:okay|ok|alright|hmm+|so|first|well)[,.] (?:so|let|the user|i|we)\b|let(?:'s| me|’s) "
    r"|(?:i|we) (?:need|have|must|should|are)\b|the user|thinking\b|嗯|首先|好的?，(?:我|用[户戶]))"
)
"""How reasoning starts when the chat template, not the model, opened the think block."""

EXPLANATION = _pattern(
    r",? (?:which|that|this|it) (?:\w+ )?(?:means|translates|conveys|refers)\b"
    r"|, (?:meaning|literally|lit\.|i\.e\.|que significa|qui signifie|was bedeutet|co oznacza)"
    r"|(?<!\b(?:a|all|no|any|the|of|by|and|\w+'s)) means (?=to |that |\W)"
    rf"|(?: is|,) (?:the|an?) (?:\w+ ){{0,3}}(?={_IDIOM})| in {_LANGUAGE}\W*$(?<=\.)"
    r"|(?:[，,、]|——)(?:意思|意[为為]|比喻|形容|指的?是?|表示)|という意味|(?<=[\p{Han}」])です。?$"
)
"""Where a sentence turns from the idiom to what it means."""
LITERAL = _pattern(r"\b(?:literal|word.for.word)|直[译譯訳]|字面")
SUBJECT = _pattern(
    rf"(?<!\b(?:this|that) |[这這][个個]|この)(?:{_IDIOM})(?!的意思)|^\W*(?:in|en|em|auf) {_LANGUAGE}"
)
"""What a sentence that names the answer starts from."""
OPENING_VERB = _pattern(r"(?:it would be|i(?:'d| would) (?:say|use|suggest|go with)|\W+ means) (?=\w)")
DESCRIPTION = _pattern(
    r" (?:\w+ly |often |also )?(?:used|not|no|an? (?:\w+ ){0,2}(?:way|idiom|phrase|expression))\b"
)
"""After "the idiom is", these describe it and do not name it."""
REMARK = _pattern(
    r"(?:(?:this|it|that) (?:\w+ )?(?:means|refers|describes|conveys|is used)|used (?:to|when|for)"
    r"|let me (?:know if|think)|i hope th|hope th|(?:good|great) question|your (?:code|response))\b"
)
