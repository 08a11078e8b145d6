"""What surrounds an idiom in a reply: JSON, tags, Markdown, quotes, brackets and trailing remarks."""

import contextlib
import json
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import regex

from lm_eval_idiomalign.readers.idiom.cues import EXPLANATION, NEXT_LABEL

_LONGEST_LINE = 1000
_TAGGED = regex.compile(
    r"<(?:answer|idiom|final_answer)>([^<]{1,400})</|\\boxed\{(?:\\text\w*\{)?([^{}]{1,400})\}", regex.I
)
_STRING = r"""(?:"(?:[^"\\\n]|\\.){0,400}+"|'(?:[^'\\\n]|\\.){0,400}+')"""
_FIELD = regex.compile(rf"""[{{,]\s*+["']([\w -]{{1,40}})["']\s*+:\s*+(?:\[\s*+)?({_STRING}|null)""")
_OBJECT = regex.compile(r"""\{\s*+["'][\w -]{1,40}["']\s*+:""")
_ARRAY = regex.compile(rf"(?:```\w*+)?\s*+\[\s*+({_STRING})")

_FENCE = regex.compile(r"^```\w*$")
_HTML = regex.compile(r"<rt>[^<]{0,80}</rt>|</?[a-z_]{1,12} ?/?>")
_LINE_START = regex.compile(r"^(?:\s*+(?:[>•]|#+|[-*+–—](?=\s)|\d{1,2}[.)](?=\s)|\d{1,2}、))*+\s*")
ENTRY = regex.compile(r"^ *+(?:\||[-*•] |\d{1,2}[.)] ).*\n", regex.M)
"""A row of a table or an entry of a list."""
_EMOJI = regex.compile(r"[\p{Emoji_Presentation}\p{Regional_Indicator}\ufffd]|\p{So}\ufe0f")

_SPAN = regex.compile(
    r"""\*{2,3}(?P<text>[^*]++)\*{2,3}|\*(?P<text>[^*\s][^*]*+)\*|`+(?P<text>[^`]++)`+
    |(?<!\w)_{1,3}(?P<text>[^_]++)_{1,3}(?!\w)
    |["“„”＂](?P<text>[^"“„”＂]++)["“”＂]|«(?P<text>[^«»]++)»|»(?P<text>[^«»]++)[«»]|‹(?P<text>[^‹›]++)›
    |「(?P<text>[^「」]++)」|『(?P<text>[^『』]++)』|《(?P<text>[^《》]++)》|【(?P<text>[^【】]++)】
    |(?<![\p{Latin}\d])['‘‚](?P<text>(?:[^'‘’]|['’](?=\p{Latin})){3,}+)['’‘](?!\p{Latin})""",
    regex.X,
)
_BRACKETS = regex.compile(r"\s?[(（\[]((?:[^()（）\[\]]|\([^()]*+\))*+)(?:[)）\]]|$)")
_LAST_BRACKETS = regex.compile(rf"(?<=[^\s(（\[])(?:{_BRACKETS.pattern})++[\s.。!]*$")
_COLON = regex.compile(r"(?:：|:(?![\p{Ll}\d/]))(?:\*{1,3}(?=\s|$)|__(?=\s|$))?")
_SEPARATOR = regex.compile(
    r"\s(?:[-–—/|=]|--)\s|\s?(?:→|⇒|=>|->)\s?|(?<=\p{Latin})—(?=\p{Latin})|(?<=\p{Han})[/／](?=\p{Han})"
)
_SENTENCE_END = regex.compile(
    r"[;；。]|(?<=\p{L}{2}|[)）])(?<!\b(?:Mrs?|Dr|St|vs))\.\s|(?<=[!?])\s(?=\p{Lu})"
)
_EDGES = ' \t*_`"“”„«»「」『』,，、;:：。|{}'


class Span(NamedTuple):
    before: str
    """The text since the previous span."""
    text: str


def tagged(text: str) -> str | None:
    """What the last answer tag or box holds."""
    found = _TAGGED.findall(text)
    return "".join(found[-1]) if found else None


def fields(text: str) -> list[tuple[str, str]] | None:
    """The keys and strings of JSON, also nested, unfinished or in Python's quotes. None for other text."""
    if array := _ARRAY.match(text):
        return [("", _unquoted(array[1]))]
    if not _OBJECT.search(text):
        return None
    return [(key.replace("_", " "), _unquoted(value)) for key, value in _FIELD.findall(text)]


def _unquoted(literal: str) -> str:
    with contextlib.suppress(ValueError):
        # An escape may be half of a surrogate pair, which no later step could encode.
        return (json.loads(literal) or "").encode(errors="ignore").decode()
    return literal[1:-1].replace("\\'", "'")


def lines(text: str) -> Iterator[str]:
    """The lines that hold words, without list markers, tags and emoji."""
    for line in NEXT_LABEL.sub("\n", text).splitlines():
        line = _EMOJI.sub("", _HTML.sub("", line[:_LONGEST_LINE])).strip()
        if any(map(str.isalnum, line)) and not _FENCE.match(line):
            yield " ".join(_LINE_START.sub("", line).split())


def spans(line: str) -> list[Span]:
    """The quoted or emphasised parts of a line, outside brackets."""
    found, end = [], 0
    for match in _SPAN.finditer(_outside_brackets(line)):
        found.append(Span(_BRACKETS.sub("", line[end : match.start()]), line[slice(*match.span("text"))]))
        end = match.end()
    return found


def at_colon(line: str) -> tuple[str, str] | None:
    """The line's halves at its first colon outside brackets."""
    colon = _COLON.search(_outside_brackets(line))
    return (line[: colon.start()].strip(), line[colon.end() :].strip()) if colon else None


def parts(line: str) -> list[str]:
    """The line split at the dashes, slashes and arrows that set a translation or a remark apart."""
    cuts = [match.span() for match in _SEPARATOR.finditer(_outside_brackets(line))]
    starts, ends = [0, *(end for _, end in cuts)], [*(start for start, _ in cuts), len(line)]
    return [line[start:end] for start, end in zip(starts, ends, strict=True)]


def without_remarks(text: str) -> str:
    """`text` up to its explanation or second sentence, without the brackets that then end it."""
    for pattern in (_SENTENCE_END, EXPLANATION):
        if match := pattern.search(_outside_brackets(text), 1):
            text = text[: match.start()]
    return _LAST_BRACKETS.sub("", text.strip())


def trimmed(text: str) -> str:
    """`text` without the marks around it and a final full stop."""
    text = text.strip(_EDGES)
    if text.endswith(".") and text.count(".") == 1:
        text = text[:-1].strip(_EDGES)
    if text[:1] + text[-1:] in ("()", "[]", "（）", "''", "‘’", "<>") and text.count(text[0]) <= 2:
        text = text[1:-1].strip(_EDGES)
    return text


@lru_cache(maxsize=64)  # Each step asks it of the same line.
def _outside_brackets(line: str) -> str:
    """Hides what is in brackets, and keeps the offsets."""
    return _BRACKETS.sub(lambda match: "\0" * len(match[0]), line)
