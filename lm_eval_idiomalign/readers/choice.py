"""Reads which option a reply chooses. A reply with no single clear choice has none: we never guess.

The firmest statement decides, and the last among equals: see `_Force`. A reply with no statement chooses the
letter or option on its first or last line, or else the only option that it names and does not doubt.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache
from itertools import dropwhile, pairwise, takewhile
from typing import NamedTuple

from lm_eval_idiomalign.core.text import fix_mojibake
from lm_eval_idiomalign.readers import choice_cues as cues
from lm_eval_idiomalign.readers import discourse
from lm_eval_idiomalign.readers.options import NOTHING, Choice, Options

_ESCAPE = re.compile(r"\\u(?![dD][89a-fA-F])([0-9a-fA-F]{4})")
_MARKUP = re.compile(r"\\(?:text(?:bf|it|tt|rm)?|math(?:bf|rm|it))\b|\\(?=[\"'()\[\]])|</?(?:b|strong|em|p)>")
_LONG_RUN = re.compile(r"([\W_])\1{3,}")
_AS_ASKED = re.compile(r'(?:```json\n)?\{\s{0,8}"Answer": ?"([A-D])"\s{0,8}\}(?:\n```)?')
"""The form that the authors' prompt asks for. Most replies have it, and it needs no further reading."""
_REACH = 400
"""How far from a cue its answer may lie. It keeps reading linear in the reply's length."""


class _Force(IntEnum):
    QUALIFIED = 0
    """As in "A is the closest in tone"."""
    PRAISED = 1
    """As in "B is correct" and "..., so B"."""
    CHOSEN = 2
    """Opens the reply, or as in "I choose B" and "Therefore B"."""
    DECLARED = 3
    """Called the answer, or given on second thoughts."""


class _Statement(NamedTuple):
    force: _Force
    position: int
    choice: Choice


@lru_cache(maxsize=1 << 15)
def read_choice(reply: str, options: tuple[str, ...]) -> int | None:
    """The chosen option's index, or None. Cached, since scores and the log both read a reply."""
    said, known = discourse.said_in(reply), Options(options)
    if not said.cut and (asked := _AS_ASKED.fullmatch(said.text)):
        return known.one_of(_alone(asked[1]))
    plain = _alone(said.text) or frozenset(i for i, text in enumerate(known.texts) if text == said.text)
    return known.one_of(plain or _read(_tidy(said.text), said.cut, known))


def _tidy(text: str) -> str:
    text = fix_mojibake(_ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), text))
    text = discourse.plain_letters(text)
    return cues.ANSWER_TEMPLATE.sub("", _LONG_RUN.sub(r"\1\1\1", _MARKUP.sub("", text))).strip()


def _read(text: str, cut: bool, options: Options) -> Choice:
    if (end := _start_of_next_question(text, options)) is not None:
        text, cut = text[:end].strip(), False
    statements = sorted(_statements(text, options))
    if cut:
        return _answered_at_once(text, statements, options)
    statements = sorted([*_opening(text, options), *statements, *_conclusion(text, options)])
    if not statements:
        return _unstated(text, options)
    last = statements[-1]
    listed = any(
        one.choice != other.choice and not cues.WORDS_BETWEEN.search(text, one.position, other.position)
        for one, other in pairwise(statements)
        if one.force == other.force == last.force
    )
    return NOTHING if listed or _taken_back(last.choice, text[last.position :], options) else last.choice


def _taken_back(choice: Choice, after: str, options: Options) -> bool:
    """Second thoughts undo a choice, unless they end by confirming it and no other option."""
    thoughts = discourse.sentences(discourse.second_thoughts(after))
    last_named = next(filter(None, (_named(thought, options) for thought in reversed(thoughts))), choice)
    rest = options.removed_from(after)
    return bool(discourse.second_thoughts(rest)) and (discourse.open_doubt(rest) or last_named != choice)


def _start_of_next_question(text: str, options: Options) -> int | None:
    """Base models go on to invent a question, and answer that too."""
    for found in cues.QUESTION.finditer(text):
        if not found["options"]:
            if _alone(text[: found.start()]) or cues.OPENS_WITH_ANSWER.match(text):
                return found.start()
        elif len(options.within(found["options"])[0]) < 2:
            return found.start()
    return None


def _answered_at_once(text: str, statements: list[_Statement], options: Options) -> Choice:
    """A model that answers and then runs on until it is cut off has answered; one on its way has not."""
    if statements and cues.OPENS_WITH_ANSWER.match(text):
        choice = statements[0].choice
    elif "\n" in text and not _is_list(text):
        choice = _whole_line(text.split("\n", 1)[0], options)
    else:
        return NOTHING
    wavers = any(other.choice != choice for other in statements) or cues.WAVERING.search(text)
    return NOTHING if wavers else choice


def _opening(text: str, options: Options) -> Iterator[_Statement]:
    """The option that opens a reply, after any lead-in. It counts for less if it may head a review."""
    lines = dropwhile(lambda line: line.endswith(":") and not _named(line, options), _lines(text))
    first, *later = list(lines) or [""]
    if choice := _whole_line(first, options):
        own = list(takewhile(lambda line: _whole_line(line, options) or not cues.OTHERS.search(line), later))
        rivals = {*(_whole_line(line, options) for line in own), *map(_alone, later)}
        if rivals <= {NOTHING, choice}:
            heads_list = choice == {0} and _is_list("\n".join([first, *own]))
            unsure = heads_list or _dismisses("".join(later[:1]), choice, options)
            yield _Statement(_Force.PRAISED if unsure else _Force.CHOSEN, 0, choice)
    elif (letter := cues.OPENS_WITH_LETTER.match(first)) and not _is_list(text):
        choice, comment = _value(first, options), first[letter.end() :].strip()
        reasoned = letter["reason"] is not None
        if choice and (reasoned or not _dismisses(comment, choice, options)):
            yield _Statement(
                _Force.CHOSEN if reasoned or options.opening(comment) else _Force.PRAISED, 0, choice
            )


def _dismisses(comment: str, choice: Choice, options: Options) -> bool:
    """Whether the first clause of `comment` speaks against `choice`."""
    clause = discourse.sentences(comment)[0].partition(",")[0]
    return _named(clause, options) <= choice and bool(cues.DOUBT.search(options.within(clause)[1]))


def _lines(text: str) -> list[str]:
    return [line for line in text.splitlines() if any(map(str.isalnum, line))]


def _conclusion(text: str, options: Options) -> Iterator[_Statement]:
    """The option that ends a line after "so" or "therefore"."""
    for cue in cues.CONCLUSION.finditer(text, max(0, len(text) - _REACH)):
        if choice := _whole_line(cue["value"], options):
            yield _Statement(_force(_Force.PRAISED, text, cue.end()), cue.start(), choice)


def _force(own: _Force, text: str, position: int) -> _Force:
    """A statement's force, raised or lowered by the words that lead up to it."""
    before = discourse.lead_up(text, position)
    if discourse.SECOND_THOUGHT.search(before[-40:].rpartition("\n")[2]):
        return _Force.DECLARED
    if discourse.SUPPOSING.search(before):
        return min(own, _Force.PRAISED)
    return _Force.CHOSEN if own == _Force.PRAISED and discourse.CONCLUDING.search(before) else own


def _statements(text: str, options: Options) -> Iterator[_Statement]:
    for cue in cues.CUE.finditer(text):
        before, after = discourse.lead_up(text, cue.start()), text[cue.end() : cue.end() + _REACH]
        if cues.NOT_ASSERTED.search(before) or options.surround(text, cue.start(), cue[0].strip(" :\n")):
            continue
        if discourse.ASIDE.search(before) or (cue["letters"] and cues.ABOUT_WORDING.match(after)):
            continue
        if cue["letters"]:
            choice = _letters(cue["letters"])
        elif cue["field"] and (quoted := cues.QUOTED_VALUE.match(after)):
            choice = _value(quoted[2], options) or _unstated(quoted[2], options)
        else:
            # "Answer:" may head a review of the options, or an echo of them.
            choice = NOTHING if cues.LIST_AHEAD.match(after) else _value(after.lstrip(), options)
        if choice:
            yield _Statement(_force(_own_force(cue, after), text, cue.start()), cue.start(), choice)


def _own_force(cue: re.Match[str], after: str) -> _Force:
    if cue["letters"]:
        return _Force.QUALIFIED if cues.QUALIFIED.match(after) else _Force.PRAISED
    if cue["weak"]:
        return _Force.QUALIFIED if cues.ABOUT_WORDING.match(cue[0]) else _Force.PRAISED
    return _Force.CHOSEN if cue["pick"] else _Force.DECLARED


def _value(text: str, options: Options) -> Choice:
    """What the passage that starts `text` names."""
    line = text.split("\n", 1)[0]
    if alone := _alone(line) or options.spelled_by(line):
        return alone
    if small := cues.SMALL_LETTER.match(line):
        return _letters(small[1].upper())
    found = cues.LEADING_LETTERS.match(text)
    if not found or cues.is_word(text, found.start(1)):
        return options.within(discourse.sentences(line)[0])[0] if options.opening(line) else NOTHING
    letters, rest = _letters(found[1]), text[found.end() :].split("\n", 1)[0]
    if options.agree(letters, rest):
        return letters
    if cues.DENIED.match(rest):
        return NOTHING
    # "B. <the text of C>" and "B (…) or C" each name two options.
    other = cues.ALTERNATIVE.search(discourse.sentences(rest.lstrip(".) "))[0])
    return letters | options.spelled_by(rest) | _letters(other[1] if other else "")


def _unstated(text: str, options: Options) -> Choice:
    lines = _lines(text)
    if len(lines) == 1 and (whole := options.spelled_by(text)):
        return whole
    named, alone = _named(text, options), {choice for line in lines if (choice := _alone(line))}
    if not (lines and (named or alone)):
        return NOTHING
    if len(alone) == 1 and _alone(lines[-1]):
        return _alone(lines[-1])
    if discourse.second_thoughts(options.removed_from(text)):
        return NOTHING
    if len(alone) == 1 and _alone(lines[0]):
        return _alone(lines[0])
    if not _is_list(text):
        whole_lines = {choice for line in lines if (choice := _whole_line(line, options))}
        if len(whole_lines) == 1 and (
            edge := _whole_line(lines[-1], options) or _whole_line(lines[0], options)
        ):
            return edge
        if not whole_lines and cues.OPENS_WITH_LETTER.match(text):
            return _value(text, options)
    return NOTHING if any(_doubts(sentence, options) for sentence in discourse.sentences(text)) else named


def _whole_line(line: str, options: Options) -> Choice:
    """For a line that holds a letter, an option's text or both, and nothing else."""
    found = cues.LEADING_LETTERS.match(line)
    if found and (options.spelled_by(rest := line[found.end() :]) or not rest.strip("*.) ")):
        return _value(line, options)
    return _alone(line) or options.spelled_by(line)


def _named(text: str, options: Options) -> Choice:
    rest = options.removed_from(text)
    letters = (found[0] for found in cues.LETTER.finditer(rest) if not cues.is_word(rest, found.start()))
    return _letters(" ".join(letters)) | options.within(text)[0]


def _doubts(sentence: str, options: Options) -> bool:
    doubtful = sentence.rstrip().endswith("?") or cues.DOUBT.search(options.within(sentence)[1])
    return bool(doubtful and _named(sentence, options))


def _is_list(text: str) -> bool:
    return len(set(cues.LIST_ENTRY.findall(text))) > 1


def _alone(text: str) -> Choice:
    found = cues.LETTER_ALONE.fullmatch(text)
    return _letters(found[1].upper()) if found else NOTHING


def _letters(text: str) -> Choice:
    return frozenset(ord(letter) - ord("A") for letter in cues.CAPITAL.findall(text))
