"""Pairs that the dictionary states: a gloss that names an English idiom, or two that name the same one."""

import re
from collections.abc import Callable, Container, Iterator, Sequence
from itertools import combinations
from typing import NamedTuple

from idiomalign_builder.sources.lexicon import Idiom, Seat, seats
from lm_eval_idiomalign.core.rows import grouped_by
from lm_eval_idiomalign.core.text import comparison_form

_BRACKETS = re.compile(r"\((?:[^()]|\([^()]*\))*\)")
_PROSE = re.compile(r", (?:and|or|but|etc|who|which|when|especially|usually|often)\b")
"""Commas that part a sentence, and not a list of equivalents."""
_OPENINGS = ("", "to ", "to be ", "a ", "an ", "the ")
"""All that may stand before the idiom. Dropping more would take "on one's hands" for "on the one hand"."""


class _Naming(NamedTuple):
    english: Idiom
    idiom: Idiom
    place: int
    parts: int
    """The name stands at this `place` among so many parts of the idiom's gloss."""


def stated_pairs(
    idioms: Sequence[Idiom], wanted: Container[str], is_open: Callable[[Idiom, Idiom], bool]
) -> Iterator[tuple[Idiom, Idiom]]:
    """In the `wanted` language pairs, with one partner for an idiom in each language.

    A name that comes earlier in its gloss wins, then a gloss with fewer parts, then code point order.
    """
    candidates = []
    for english, namings in grouped_by(_namings(idioms), lambda naming: naming.english).items():
        for a, b in combinations(sorted([_Naming(english, english, 0, 0), *namings]), 2):
            if f"{a.idiom.lang}-{b.idiom.lang}" in wanted and is_open(a.idiom, b.idiom):
                candidates.append((a.place + b.place, a.parts + b.parts, a.idiom, b.idiom))
    taken: set[Seat] = set()
    for _, _, first, second in sorted(candidates):
        if taken.isdisjoint(own := seats((first.key, second.key))):
            taken |= own
            yield first, second


def _namings(idioms: Sequence[Idiom]) -> Iterator[_Naming]:
    # A single word in a gloss is seldom meant as an idiom: "lemon" is mostly a fruit.
    phrases = [idiom for idiom in idioms if idiom.lang == "en" and " " in idiom.key[1]]
    named = {opening + idiom.key[1]: idiom for opening in reversed(_OPENINGS) for idiom in phrases}
    for idiom in idioms:
        parts = _parts(idiom.gloss) if named and idiom.lang != "en" else []
        for place, part in enumerate(parts):
            if part in named:
                yield _Naming(named[part], idiom, place, len(parts))


def _parts(gloss: str) -> list[str]:
    """Each clause, and each member of a list. Brackets at the end of one only explain it."""
    parts = []
    for clause in _BRACKETS.sub("\0", gloss).split(";"):
        parts += [clause, *(clause.split(",") if "," in clause and not _PROSE.search(clause) else ())]
    return [comparison_form(part.rstrip("\0. "), "en") for part in parts]
