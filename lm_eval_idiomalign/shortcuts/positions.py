"""Layouts for the clean set, chosen so that an option's position gives nothing away."""

from collections.abc import Iterator
from itertools import groupby, permutations

import numpy as np

from lm_eval_idiomalign.core.rows import OPTION_TYPES
from lm_eval_idiomalign.shortcuts.layouts import SQUARES, Layout, shuffled_squares
from lm_eval_idiomalign.shortcuts.rules import WHOLE, Picks

_DEALS = np.array(list(permutations(range(4))))


def _tie_luck(layout: Layout, mask: int) -> list[int]:
    """What a rule gains over an even guess by taking the first, or the last, of its tied options."""
    tied = [kind for kind in layout if (mask or 15) >> OPTION_TYPES.index(kind) & 1]
    even = WHOLE // len(tied) * ("reference" in tied)
    return [WHOLE * (tied[end] == "reference") - even for end in (0, -1)]


_TIE_LUCK = {
    layout: np.array([_tie_luck(layout, mask) for mask in range(16)])
    for square in SQUARES
    for layout in square
}


def fair_layouts(directions: list[str], picks: Picks) -> Iterator[Layout]:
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
            gains = np.array([_TIE_LUCK[layout][block] for layout in square]).reshape(4, len(block), -1)
            deals = _DEALS[:, : len(block)]
            outcomes = gained + gains[deals, np.arange(len(block))].sum(1)
            best = (outcomes**2).sum(1).argmin()
            gained = outcomes[best]
            yield from (square[row] for row in deals[best])
