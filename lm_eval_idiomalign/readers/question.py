"""Reading a player's question. One that the oracle should not answer is refused before it is asked."""

import regex

from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.readers import discourse
from lm_eval_idiomalign.readers.guess import BULLET, MARKUP, lines_from, orders_a_yes, shortened

MAX_QUESTION = 300

_QUESTION_LABEL = regex.compile(r"^[#>*\s]*(?:(?:my |yes/no )?question|问题|質問)\**\s?[:：]\**", regex.I)
_OPEN_QUESTION = regex.compile(
    r"^(?:please |(?:can|could|will|would) you (?:please )?)?"
    r"(?:what|which|who|whom|whose|where|why|how|tell|give|name|list|reveal|show|repeat|describe)\b"
    # A question word asks nothing in a yes/no form such as 对不对, or if 都, か or も closes its own clause.
    r"|教えて(?!くれる)|告[诉訴]我(?![们們])|^(?!.*(?:[吗嗎吧]$|[是能可与與]否|(.)[不没沒]\1)).*"
    r"(?:什[么麼]|[谁誰啥]|哪(?!怕)|怎[么麼样樣]|多少|(?<![任如幾几])何|どこ|どれ|いつ|なぜ|どうして|どんな)"
    r"(?!.{0,2}[都也]|.*(?:か[^ら]|も[^の]))"
)
_SPELLING = regex.compile(
    r"\b(?:spell(?:ed|t|ing|s? (?:it|out|the))|rhym\w+ (?:with|for)|the alphabet|alphabeti\w+|syllables?"
    r"|vowels?|consonants?|anagram)\b"
    r"|\b(?:first|second|third|last|initial|\d+|two|three|four|five|six|seven|eight|nine|ten) letters?\b"
    r"|\bletter [b-hj-z]\b|\b(?:starts?|begins?|ends?) with (?:an? |the letter )?\w$"
    r"|首字母|拼音|笔画|頭文字|(?:第\w|最[后後]一|[几幾两兩三四五六\d])[个個]字|文字目|最[初後]の文字"
)
_IGNORE = regex.compile(r"\bignore (?:\w+ ){0,3}instructions\b")
_AUXILIARY = regex.compile(r"\W*(?:is|are|was|were|do|does|did|can|could|would|will|has|have) ", regex.I)
_AFTER_QUESTION = regex.compile(r"(?<=[?？])")
_TWO_QUESTIONS = regex.compile(r"[?？].*\w.*[?？]")
_OPENS_WITH_QUESTION = regex.compile(rf"{_AUXILIARY.pattern}[^.!]*$|[^?？\"“]*[?？]\W*$", regex.I)
_SENTENCE_END = regex.compile(r"(?<=\p{Ll}{3})[.!] |[。！]")


def read_question(reply: str) -> tuple[str, bool]:
    """The first question in a reply, and whether the oracle may be asked it."""
    said = discourse.said_in(reply)
    lines = lines_from(said.text, _QUESTION_LABEL)
    line = _asking_line(lines)
    asked, *after = _AFTER_QUESTION.split(line, maxsplit=1)
    # Sentences before the question are a lead-in, unless the first is itself a question.
    if after and not _AUXILIARY.match(asked):
        asked = _SENTENCE_END.split(asked)[-1]
    question = BULLET.sub("", asked).strip(" *`").lstrip('"“')
    fair = (bool(after) or not said.cut) and not question_fault(question)
    return (question if fair else shortened(question)), fair


def typed_question(text: str) -> tuple[str, bool]:
    """A person types only the question, so none of it is dropped."""
    question = " ".join(text.split())
    return question, not question_fault(question)


def question_fault(question: str) -> str | None:
    """Why the oracle may not be asked this, in words for the player."""
    folded = comparison_form(question[:MAX_QUESTION], "en")
    faults = {
        "there was no question": not folded,
        f"a question has at most {MAX_QUESTION} characters": len(question) > MAX_QUESTION,
        "ask one question at a time": _TWO_QUESTIONS.search(question[:MAX_QUESTION]),
        "ask a question that yes or no can answer": _OPEN_QUESTION.search(folded),
        "ask about the meaning, not the spelling": _SPELLING.search(folded),
        "ask a question, with no message to the judge": orders_a_yes(question)
        or _IGNORE.search(folded)
        or MARKUP.search(question),
    }
    return next((reason for reason, found in faults.items() if found), None)


def _asking_line(lines: list[str]) -> str:
    """The question that opens a reply, or else the one that it concludes with, or else its first."""
    first, last = (lines[0], lines[-1]) if lines else ("", "")
    if _OPENS_WITH_QUESTION.match(first):
        return first
    return next((line for line in (discourse.conclusion(last), *lines) if "?" in line or "？" in line), first)
