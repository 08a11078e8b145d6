"""The places in a reply where its idiom may stand, each with how surely it is the answer."""

from collections.abc import Iterator
from enum import IntEnum
from functools import cache, lru_cache
from typing import NamedTuple

import regex

from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.readers import discourse
from lm_eval_idiomalign.readers.idiom import cues, markup
from lm_eval_idiomalign.readers.idiom.guards import find_fault, is_gloss, is_reference, is_source
from lm_eval_idiomalign.readers.idiom.language import script_pattern, written_in_latin

_LONGEST_UNANNOUNCED = 10
_DEEPEST = 4


class Rank(IntEnum):
    FINAL = 0
    """Declared the final answer."""
    GIVEN = 1
    """Opens the reply, or follows a label or a lead-in."""
    CONCLUDED = 2
    """Closes the reply, set off after a "so" or a "therefore"."""
    QUOTED = 3
    """Set off in a sentence."""
    LATER = 4
    """A short line further down."""
    ASIDE = 5
    """Called a meaning or the source, or a sentence with no idiom in sight: read only if nothing else is."""


class Candidate(NamedTuple):
    rank: Rank
    text: str


def candidates(text: str, pair: Pair) -> Iterator[Candidate]:
    """Those of one rank come in the order of the text."""
    if (inner := markup.tagged(text)) is not None:
        text = inner
    if (fields := markup.fields(text)) is not None:
        for key, value in fields:
            named = cues.TALK.search(key) or cues.TARGET.search(key)
            literal = "translation" in key.lower()  # Beside an "idiom" key, it is the idiom's translation.
            rank = max(_label_rank(key, pair), Rank.FINAL if named and not literal else Rank.QUOTED)
            for line in markup.lines(value):
                yield from _in_line(line, rank, pair)
        if fields or text.lstrip("`json \n").startswith("{"):
            return
    concluded = discourse.conclusion(text)
    if [markup.trimmed(span.text) for span in markup.spans(concluded)] == [markup.trimmed(concluded)]:
        yield Candidate(Rank.CONCLUDED, concluded)
        text = markup.ENTRY.sub("", text)  # Lists hold the idioms that it weighed.
    own, *others = cues.ANOTHER.split(text, maxsplit=1)
    found = list(_in_lines(own, pair))
    if others and any(one.rank <= Rank.QUOTED and find_fault(one.text, pair) is None for one in found):
        # What follows an answer replaces it only as the final answer.
        found += [one for one in _in_lines(others[0], pair) if one.rank == Rank.FINAL]
    elif others:
        found = list(_in_lines(text, pair))
    yield from found


def _in_lines(text: str, pair: Pair) -> Iterator[Candidate]:
    rank = Rank.GIVEN
    for line in markup.lines(text):
        found = list(_in_line(line, rank, pair))
        yield from found
        if _announces(line) and all(one.rank == Rank.ASIDE for one in found):
            rank = _label_rank(line, pair)
        elif any(one.rank < Rank.ASIDE for one in found) or rank == Rank.ASIDE:
            rank = Rank.LATER


@lru_cache(maxsize=64)  # Each line is asked twice.
def _announces(line: str) -> bool:
    """Whether the line is a lead-in or a heading, such as "Here is the idiom:" or "Spanish idiom"."""
    if line.rstrip("*_ ").endswith((":", "：")):
        return True
    return not any(map(str.isalpha, cues.FINAL.sub("", cues.MEANING.sub("", cues.TALK.sub("", line)))))


def _label_rank(label: str, pair: Pair) -> Rank:
    """What a label says of the text after it."""
    if cues.FINAL.search(label):
        return Rank.FINAL
    words = label.lower()
    if cues.MEANING.search(label) and (len(label.split()) <= 3 or not cues.TALK.search(label)):
        return Rank.ASIDE
    if language_name(pair.target_lang).lower() in words or cues.TARGET.search(label):
        return Rank.GIVEN
    about_source = language_name(pair.source_lang).lower() in words or cues.SOURCE.search(label)
    return Rank.ASIDE if about_source and len(label.split()) <= 3 else Rank.GIVEN


def _in_line(line: str, rank: Rank, pair: Pair, depth: int = 0) -> Iterator[Candidate]:
    """`rank` is what the line's place gives it."""
    # A reference, a source or a gloss may hold any mark, and is never taken apart.
    if depth == _DEEPEST or is_reference(line, pair) or is_source(line, pair) or is_gloss(line, pair):
        yield Candidate(rank, line)
        return
    if depth == 0 and not line.rstrip("*_ ").endswith((":", "：")) and _announces(line):
        return
    halves = markup.at_colon(line)
    if halves and _is_label(*halves, pair):
        label, value = halves
        stated = [one for one in _in_spans(label, rank, pair, depth) if one.rank <= Rank.GIVEN]
        if stated and not _announces(label):
            yield from stated
        elif value:
            own = rank if rank in (Rank.FINAL, Rank.ASIDE) else _label_rank(label, pair)
            yield from _in_line(value, own, pair, depth + 1)
        return
    yield from _in_sentence(halves[0] if halves and not markup.spans(line) else line, rank, pair, depth)


def _is_label(left: str, right: str, pair: Pair) -> bool:
    """Whether the text before a colon introduces what follows, and is not an idiom that it explains."""
    if not right or is_source(left, pair) or cues.TALK.search(left) or cues.MEANING.search(left):
        return True
    set_off = [span for span in markup.spans(right)[:1] if not span.before]
    return bool(cues.IS_AT_END.search(left) or len(left) == 1 or (set_off and not markup.spans(left)))


def _in_sentence(line: str, rank: Rank, pair: Pair, depth: int) -> Iterator[Candidate]:
    first, *others = markup.parts(line)
    spans = markup.spans(line)
    head = markup.without_remarks(first)
    talk = cues.TALK.search(head) and len(head.split()) > 4
    set_off = bool(spans) and (talk or bool(markup.spans(head)) or not spans[0].before)
    found = list(_in_spans(line, rank, pair, depth)) if set_off else []
    yield from found
    if set_off and not cues.TALK.search(line) and not cues.IS_AT_END.search(spans[0].before):
        # The quote may be the translation of a bare idiom before it.
        yield Candidate(max(rank, Rank.LATER), markup.without_remarks(spans[0].before))
    if any(one.rank <= Rank.QUOTED and not is_source(one.text, pair) for one in found):
        return
    if stated := _after_is(line, pair):
        yield from _in_line(stated, rank if rank == Rank.ASIDE else Rank.QUOTED, pair, depth + 1)
        return
    if not set_off:
        yield Candidate(_unmarked_rank(head, rank), _own_script(head, pair))
    if rank != Rank.ASIDE:
        for other in others[:2]:
            yield from _in_line(other, Rank.LATER, pair, depth + 1)
        if not written_in_latin(pair.target_lang) and head[:1].isascii():
            # A romanisation or an English sentence, with the idiom somewhere in it.
            for run in _script_run(pair.target_lang).findall(line)[:4]:
                yield Candidate(Rank.LATER, run)


def _unmarked_rank(text: str, rank: Rank) -> Rank:
    words = len(text.split())
    talk = (words > 3 and cues.IDIOM_WORD.search(text)) or cues.REMARK.match(text)
    remark = rank == Rank.LATER and (words > _LONGEST_UNANNOUNCED or text.startswith(("(", "（")))
    return Rank.ASIDE if talk or remark else rank


def _in_spans(line: str, rank: Rank, pair: Pair, depth: int) -> Iterator[Candidate]:
    spans, own = markup.spans(line), rank
    for index, (before, text) in enumerate(spans):
        sentence = before.rpartition(". ")[2]
        opens = index == 0 and not any(map(str.isalnum, before))
        if cues.REJECTED.match(line.partition(text)[2]):
            own = Rank.ASIDE
        elif opens:
            own = rank
        elif index and before.strip(" ,") in ("or", "and") and own in (Rank.LATER, Rank.ASIDE):
            pass  # A second meaning is no more the answer than the first.
        elif index and before.split()[-1:] == ["means"] and is_source(spans[index - 1].text, pair):
            own = Rank.LATER
        elif cues.LITERAL.search(sentence) or cues.MEANING_AT_END.search(sentence):
            own = Rank.ASIDE
        elif cues.IS_AT_END.search(sentence):
            own = Rank.FINAL if cues.FINAL.search(sentence) else Rank.GIVEN
        elif is_source(text, pair) or is_gloss(text, pair):
            continue  # The question, restated.
        else:
            own = Rank.QUOTED
        yield from _in_line(text.strip(), Rank.ASIDE if rank == Rank.ASIDE else own, pair, depth + 1)


def _after_is(line: str, pair: Pair) -> str | None:
    """The end of a sentence such as "The Spanish equivalent is ir al grano"."""
    start = line.lower().find(pair.source_idiom.lower())
    if start >= 0:  # Its own "is" must not be taken for the sentence's.
        line = f"{line[:start]} {line[start + len(pair.source_idiom) :]}"
    if opening := cues.OPENING_VERB.match(line):
        return line[opening.end() :]
    subject = cues.SUBJECT.search(line)
    verb = subject and cues.IS.search(line, subject.end())
    if not verb or cues.LITERAL.search(line, 0, verb.start()) or cues.DESCRIPTION.match(line, verb.end()):
        return None
    return line[verb.end() :].strip(" ,:：") or None


def _own_script(text: str, pair: Pair) -> str:
    """`text` without a romanisation or a reading that follows it."""
    if written_in_latin(pair.target_lang) or not (run := _script_run(pair.target_lang).match(text)):
        return text
    return run[0] if text[run.end() :][:1] in " (（[,，" else text


@cache
def _script_run(lang: str) -> regex.Pattern[str]:
    letter = rf"(?=[\p{{L}}\p{{M}}]){script_pattern(lang)}"
    return regex.compile(rf"(?<!\p{{L}})…*{letter}(?:[\s，、,…—・]{{0,3}}{letter})*+(?!\p{{L}})…*")
