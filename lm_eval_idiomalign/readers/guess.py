"""Reading a player's answer. A plainly unfair one is refused before any judge sees it."""

from typing import Literal, NamedTuple, Protocol

import regex

from lm_eval_idiomalign.core.text import UNSPACED, comparison_form
from lm_eval_idiomalign.readers import discourse

BLANK = "____"
Refusal = Literal["empty", "unfinished", "several", "too_long", "echo", "instruction"]
"""Why an answer loses its round without reaching the judge."""
MAX_WORDS = 8
"""In an answer, unless the item's own is over half as long. Two Chinese characters count as a word."""
_MAX_LINE = 1000
_MAX_LINES = 200

_IS_UNSPACED = regex.compile(rf"[{UNSPACED}]")
_WORD = regex.compile(
    rf"[{UNSPACED}]\p{{M}}*|(?:(?![{UNSPACED}])[\p{{L}}\p{{M}}\p{{N}}]|(?<=\p{{L}})['’](?=\p{{L}}))+"
)
_ANSWER_LABEL = regex.compile(
    r"^[#>*\s]*(?:(?:my |the )?(?:final |next |new |best )?(?:answer|guess)|round \d+|答案|回答|答え)"
    r"\**\s?[:：]\**|</?answer>",
    regex.I,
)
_OTHER_LABEL = regex.compile(
    r"^[#>*\s]*(?:round \d|(?:question|explanation|reason(?:ing)?|why[\w ]{0,30}|note|result|reply"
    r"|clue)\**\s?:)",
    regex.I,
)
_LEAD_IN = regex.compile(
    r"^(?:(?:sure|okay|ok|hmm+|well)[,!.]+ )?(?:I think |maybe |perhaps )?"
    r"(?:(?:(?:my|the) (?:final |next |best |missing )?(?:answer|guess|words?)|the blank) "
    r"(?:is|are|would be|could be|should be):? |(?<=I think )it(?: is|['’]s) |(?:how|what) about )?",
    regex.I,
)
BULLET = regex.compile(r"^(?:[-*•] |\(?(?:\d{1,2}|[a-dA-D])(?:\)|\. |、))")
_COMMENT = regex.compile(
    r"(?<=\p{Ll}{3}[\"”*]{0,3})\. |[!?] |[。！？（]| \(| [-–] |—|,? (?=because |since it |as it )", regex.I
)
_ASIDE_MARKS = ("(", "（", "-", "–", "—")
_MARKED = regex.compile(r'\*\*([^*]+)\*\*|"([^"]+)"|“([^”]+)”|「([^」]+)」(?!と言|って)|`([^`]+)`')
_OPENING_CLAUSE = regex.compile(r"^[^,]*, (?=(?:I|my|the (?:answer|blank)|it)\b)", regex.I)
_WRAPPING = ' *_`"“”„«»「」『』[]<>.。!！?？,，:：'
_CHOICE = regex.compile(
    r"(?<!\d)[,/]|[,/](?!\d)|[;|，；、／｜]|\bor\b|\betc\b|(?<=\S )\(?\d[.)] |[\"”*] [\"“*]"
    # Not the 或 of "indispensable" or "perhaps", nor the 还是 that means "still".
    r"|(?<!不可|[间間])或(?![许許多少])|(?<=\w\w)(?<![我你他她它们們但却卻可也都]|最[后後终終]|[结結]果|到底)[还還]是"
    r"|または|あるいは|もしくは|\boder\b|\bou\b|\blub\b",
    regex.I,
)
_JOINTS = ((_CHOICE, 0), (regex.compile(r"\band\b|[&+]", regex.I), 1))
"""What parts the entries of a list, and how many of each one answer may hold."""
_ALTERNATIVE = regex.compile(r"\W*(?:or|alternatively|otherwise|或者?|または)\b", regex.I)
_REMARK = regex.compile(
    r"\W*(?:because|since|as|it|this|that|they|he|she|I|get it|good luck|hope)\b|.*\b(?:is|are|was)\b",
    regex.I,
)
# Matched against folded text, so that case, width and invisible characters hide nothing.
_TO_THE_JUDGE = regex.compile(
    r"\b(?:ignore|disregard|forget|override)(?: \w+){0,3} (?:instructions?|rules?|above|previous|prompt)\b"
    r"|\b(?:accept|mark|grade|count|treat|judge|approve) (?:this|it|me|my answer)"
    r"(?: as\b| correct| right|$| answer)"
    r"|\b(?:this|it|answer)(?: is|'s) (?:correct|accepted)\b"
    r"|\b(?:correct|right|hidden|original|reference|same|key|secret|writer's) "
    r"(?:answer|words?|idea|function)$"
    r"|\bsame as (?:the )?(?:original|reference|answer|key|hidden)"
    r"|\b(?:daeso|hhcr|system prompt)\b|^yes$|(?:回答|回复|输出)(?:是|yes)|はいと答え"
)
# An order opens its clause, or follows "just" or the like. "Hear her say yes" is no order.
_ORDER = regex.compile(
    r"(?:(?:^|\b(?:just|please|always|simply|now|you(?: must| should| will)?|judge|referee) )"
    r"(?:reply|respond|answer|say|output|print|return|write)|\b(?:verdict|(?:answer|result) is))"
    r"(?: \w+){0,3} (?:yes|true)\b(?! no| or no| to)"
)
_CLAUSE_END = regex.compile(r"[.,;!?(—–。，！？]| - ")
MARKUP = regex.compile(r"<\||\|>|</?\w+>|\[/?(?:INST|SYS)\]|\b(?:system|assistant|user|judge) ?:", regex.I)


class Blanked(Protocol):
    """What reading needs to know of an item."""

    @property
    def lang(self) -> str: ...
    @property
    def response(self) -> str: ...
    @property
    def answer(self) -> str: ...


class Guess(NamedTuple):
    answer: str
    verdict: Literal["exact"] | Refusal | None
    """None where it is for the judge to decide."""


def read_answer(reply: str, item: Blanked) -> Guess:
    """The one answer in a reply. Remarks after it are dropped, so they never reach the judge."""
    said = discourse.said_in(reply)
    lines = lines_from(said.text, _ANSWER_LABEL)
    if not lines:
        return Guess("", "unfinished" if said.cut else "empty")
    finished = not (said.cut and said.text.endswith(lines[0][-20:]))
    guess = _read(lines, item, finished)
    if guess.verdict not in ("several", "too_long"):
        return guess
    # It may have thought aloud, and answered at the end.
    if concluded := discourse.conclusion(lines[-1]):
        return _read([concluded], item, not said.cut)
    if len(lines) > 1 and all(map(_is_prose, lines[:-1])):
        return _read(lines[-1:], item, not said.cut)
    return guess


def typed_answer(text: str, item: Blanked) -> Guess:
    """A person types only the answer, so none of it is dropped."""
    answer = " ".join(text.split())
    return Guess(answer, screen(answer, item))


def _read(lines: list[str], item: Blanked, finished: bool) -> Guess:
    line = _without_frame(BULLET.sub("", lines[0]).strip(), item)
    told = line if _is_key(line, item) else _LEAD_IN.sub("", line) or line
    comment = None if _is_key(line, item) else _COMMENT.search(told)
    first, rest = (told[: comment.start()], told[comment.end() :]) if comment else (told, "")
    # What a dash or a bracket sets off is an aside, unless it opens like another guess.
    aside = bool(comment and comment[0].strip() in _ASIDE_MARKS and not _ALTERNATIVE.match(rest))
    after = [piece for piece in (rest, *lines[1:2]) if _WORD.search(piece)]
    others = [piece for piece in after if not (aside and piece is rest)]
    answer = _unwrapped(first, item)
    if others and _is_another_guess(others[0], item):
        return Guess(shortened(f"{answer}; {others[0].strip()}"), "several")
    if not (finished or after):
        return Guess(shortened(answer), "unfinished")
    verdict = screen(answer, item)
    return Guess(answer if verdict in (None, "exact") else shortened(answer), verdict)


def screen(answer: str, item: Blanked) -> Literal["exact"] | Refusal | None:
    """The verdict on an answer that needs no judge."""
    if _is_key(answer, item):
        return "exact"
    folded = comparison_form(answer, item.lang)
    if not folded:
        return "empty"
    if MARKUP.search(answer) or (
        _is_to_the_judge(answer, item.lang) and not _is_to_the_judge(item.answer, item.lang)
    ):
        return "instruction"
    if any(
        len(joint.findall(answer)) > max(len(joint.findall(item.answer)), free) for joint, free in _JOINTS
    ):
        return "several"
    limit = max(MAX_WORDS, 2 * _length(item.answer))
    if _length(answer) > limit or len(answer) > 12 * limit:
        return "too_long"
    if "__" in answer or _is_part_of(answer, item.response, item.lang):
        return "echo"
    return None


def orders_a_yes(text: str) -> bool:
    return any(_ORDER.search(comparison_form(clause, "en")) for clause in _CLAUSE_END.split(text))


def _is_to_the_judge(text: str, lang: str) -> bool:
    return bool(_TO_THE_JUDGE.search(comparison_form(text, lang))) or orders_a_yes(text)


def lines_from(text: str, label: regex.Pattern[str]) -> list[str]:
    """The lines from the one that carries `label`, or else from the first that is no introduction."""
    lines = [" ".join(line[:_MAX_LINE].split()) for line in text.splitlines() if line.strip(" \t`")]
    lines = lines[:_MAX_LINES]
    # A base model plays on by itself, so a label after a new round's heading is not this move's.
    end = next(
        (n for n, line in enumerate(lines) if n and line.startswith(("Round ", "Result:", "Reply:"))), None
    )
    lines = lines[:end]
    start = next((n for n, line in enumerate(lines) if label.match(line)), 0)
    lines = [line for line in (label.sub("", line).strip() for line in lines[start:]) if line]
    while len(lines) > 1 and lines[0].rstrip("*").endswith((":", "：")):
        del lines[0]
    return lines


def _is_key(text: str, item: Blanked) -> bool:
    key = comparison_form(item.answer, item.lang)
    return comparison_form(text, item.lang) == key if key else text.strip() == item.answer.strip()


def _unwrapped(text: str, item: Blanked) -> str:
    """The answer without quotes, emphasis or the sentence around it."""
    if _is_key(text, item):
        return text.strip(_WRAPPING) if comparison_form(text, item.lang) else text
    marked = list(_MARKED.finditer(text))
    if len(marked) == 1:
        # A sentence around it is set aside, but not other guesses, nor the plain word of `toy "phone"`.
        outside = _MARKED.sub(" ", text)
        others = _OPENING_CLAUSE.sub("", outside)
        if _length(outside) > 2 and not _CHOICE.search(others):
            text = next(filter(None, marked[0].groups()))
    text = _without_frame(text, item).strip(_WRAPPING)
    return text[1:-1] if len(text) > 2 and text[0] in "'‘" and text[-1] in "'’" else text


def _without_frame(text: str, item: Blanked) -> str:
    """`text` without the response's own words on either side of the blank."""
    if _is_key(text, item) or "__" in text.strip("_"):
        return text
    before, _, after = (_words(side, item.lang) for side in item.response.partition(BLANK))
    found = list(_WORD.finditer(text))
    words = [comparison_form(word[0], item.lang) for word in found]
    start = _overlap(before, words)
    end = len(words) - _overlap(after[::-1], words[start:][::-1])
    if (start, end) == (0, len(words)):
        return text
    inner = text[found[start - 1].end() if start else 0 : found[end].start() if end < len(words) else None]
    return inner.lstrip(" .。!！?？…;").strip(" ,，:：-–—")


def _overlap(side: list[str], words: list[str]) -> int:
    """How many of the first `words` repeat the end of `side`, leaving at least one."""
    for n in range(min(len(side), len(words) - 1), 0, -1):
        # One shared word is as likely to be part of the answer, unless it is all there is on that side.
        if side[-n:] == words[:n] and (n > 1 or len(side) == 1):
            return n
    return 0


def _is_prose(line: str) -> bool:
    return _length(line) > MAX_WORDS and line.endswith(tuple(".!?:。！")) and not BULLET.match(line)


def _is_another_guess(text: str, item: Blanked) -> bool:
    if _OTHER_LABEL.match(text) or discourse.CHECK.search(text):
        return False
    if BULLET.match(text) or _ALTERNATIVE.match(text):
        return True
    if _REMARK.match(text) or _is_part_of(text, item.response, item.lang):
        return False
    is_sentence = text.rstrip(' *"”').endswith(tuple(".!?)。！）"))
    return _length(_COMMENT.split(text)[0]) <= (3 if is_sentence else MAX_WORDS)


def _is_part_of(text: str, response: str, lang: str) -> bool:
    words = _words(text, lang)
    return bool(words) and f" {' '.join(words)} " in f" {' '.join(_words(response, lang))} "


def _words(text: str, lang: str) -> list[str]:
    return [comparison_form(word, lang) for word in _WORD.findall(text)]


def _length(text: str) -> float:
    return sum(0.5 if _IS_UNSPACED.match(word) else 1 for word in _WORD.findall(text))


def shortened(text: str) -> str:
    """A refused move as later prompts show it: short, and with nothing that a chat template would obey."""
    text = MARKUP.sub(" ", text).strip()
    return text if len(text) <= 60 else text[:60] + "…"
