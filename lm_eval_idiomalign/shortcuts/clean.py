"""The clean set: multiple-choice items with their known surface shortcuts removed."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction
from functools import cache
from itertools import groupby, permutations

import numpy as np
from msgspec.structs import replace

from lm_eval_idiomalign.core.rows import OPTION_TYPES, Item, by_direction, firsts
from lm_eval_idiomalign.core.text import digest, fix_mojibake
from lm_eval_idiomalign.shortcuts.flaws import item_flaws, question
from lm_eval_idiomalign.shortcuts.form import uniform_option
from lm_eval_idiomalign.shortcuts.layouts import Layout, arranged, shuffled_squares
from lm_eval_idiomalign.shortcuts.overlap import Ints
from lm_eval_idiomalign.shortcuts.rules import WHOLE, Picks, by_subgroup
from lm_eval_idiomalign.shortcuts.selection import selection

KEEP_AT_LEAST = Fraction(7, 10)
"""Selection stops at this share of a subgroup's items, even if a shortcut remains."""
_DEALS = np.array(list(permutations(range(4))))


def clean_items(items: Sequence[Item]) -> list[Item]:
    """The clean set of `items`, by direction and then in hashed order, whatever order they came in."""
    clean = (item for group in by_subgroup(items).values() for item in _clean_subgroup(group))
    return [item for rows in by_direction(clean).values() for item in rows]


def _clean_subgroup(items: Sequence[Item]) -> Iterator[Item]:
    # Hashed order makes the first items of a direction, which `--limit` takes, a fair sample of it.
    shuffled = sorted(
        map(_with_uniform_options, items), key=lambda item: (item.direction, digest(item.id), item.options)
    )
    sound = firsts((item for item in shuffled if not item_flaws(item)), question)
    if sound:
        kept, close_calls = selection(sound, at_least=math.ceil(KEEP_AT_LEAST * len(items)))
        yield from map(arranged, kept, _fair_layouts([item.direction for item in kept], close_calls))


def _with_uniform_options(item: Item) -> Item:
    """With the options in the order of their types, so that nothing depends on where they stood."""
    by_type = dict(zip(item.option_types, item.options, strict=True))
    options = tuple(uniform_option(by_type[kind], item.target_lang) for kind in OPTION_TYPES)
    source = " ".join(fix_mojibake(item.source_idiom).split())
    return replace(item, source_idiom=source, options=options, option_types=OPTION_TYPES, answer=0)


@cache
def _tie_luck(layout: Layout) -> Ints:
    """For each mask, what a rule gains over an even guess by taking the first, or the last, tied option."""
    gains = []
    for mask in range(16):
        tied = [kind for kind in layout if (mask or 15) >> OPTION_TYPES.index(kind) & 1]
        even = WHOLE // len(tied) * ("reference" in tied)
        gains.append([WHOLE * (tied[end] == "reference") - even for end in (0, -1)])
    return np.array(gains)


def _fair_layouts(directions: list[str], picks: Picks) -> Iterator[Layout]:
    """A balanced layout for each item, such that no rule in `picks` gains from breaking ties by position.

    `picks` has a row for each rule and a column for each item. Options are in the order of their types.
    """
    # A rule that leaves all four tied keeps the keys even where directions end in part of a square.
    picks = np.vstack([picks, np.zeros_like(picks[0])])
    gained = np.zeros(2 * len(picks), np.int64)
    for direction, run in groupby(range(len(directions)), directions.__getitem__):
        columns = list(run)
        for start, square in zip(range(0, len(columns), 4), shuffled_squares(direction), strict=False):
            block = picks[:, columns[start : start + 4]].T
            gains = np.array([_tie_luck(layout)[block] for layout in square]).reshape(4, len(block), -1)
            deals = _DEALS[:, : len(block)]
            outcomes = gained + gains[deals, np.arange(len(block))].sum(1)
            best = (outcomes**2).sum(1).argmin()
            gained = outcomes[best]
            yield from (square[row] for row in deals[best])
