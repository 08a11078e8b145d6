"""Rules' scores on one subgroup, and the scores that luck alone would reach.

Shares are whole parts per million, so that a comparison comes out the same on every machine.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lm_eval_idiomalign.core.rows import Item, grouped_by, subgroup
from lm_eval_idiomalign.shortcuts.overlap import Ints
from lm_eval_idiomalign.shortcuts.rules import CHANCE, WHOLE

MILLION = 10**6


def by_subgroup(items: Sequence[Item]) -> dict[str, list[Item]]:
    """Each subgroup's items, sorted by direction."""
    in_order = sorted(items, key=lambda item: item.direction)
    return dict(sorted(grouped_by(in_order, lambda item: subgroup(item.target_lang)).items()))


class Tally:
    """Sums over items, which must be sorted by direction. Each row is a rule and each column an item."""

    def __init__(self, items: Sequence[Item]) -> None:
        _, self._starts, self.directions, self.sizes = np.unique(
            [item.direction for item in items], return_index=True, return_inverse=True, return_counts=True
        )

    def totals(self, values: NDArray[Any]) -> Ints:
        """Each rule's sum in each direction."""
        return np.add.reduceat(values, self._starts, axis=-1, dtype=np.int64)

    def ceilings(self, variances: NDArray[np.int8], errors: int) -> Ints:
        """The score that is `errors` standard errors above chance, in the same two rows as `shares`."""
        totals = self.totals(variances) * MILLION
        pooled = totals.sum(1) // self.sizes.sum() * MILLION // self.sizes.sum()
        averaged = (totals // self.sizes * MILLION // self.sizes).sum(1) // len(self.sizes) ** 2
        spreads = np.array([[math.isqrt(value) for value in row.tolist()] for row in (pooled, averaged)])
        return (CHANCE * MILLION + errors * spreads) // WHOLE


def shares(totals: Ints, sizes: Ints) -> Ints:
    """Two rows: each rule's score over all items, and its mean over directions."""
    pooled = totals.sum(1) * MILLION // sizes.sum()
    averaged = (totals * MILLION // sizes).sum(1) // len(sizes)
    return np.array([pooled, averaged]) // WHOLE
