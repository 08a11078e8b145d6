"""Rules that answer without reading the question, what they score, and what luck alone would.

A rule narrows each item to some of its options (a bit mask) and guesses evenly among them. One that leaves no
option guesses among all four.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lm_eval_idiomalign.core.authors_prompt import LETTERS
from lm_eval_idiomalign.core.rows import Item, grouped_by, subgroup
from lm_eval_idiomalign.shortcuts.overlap import Ints
from lm_eval_idiomalign.shortcuts.traits import Bools, Measure, Traits, frequencies

Picks = NDArray[np.uint8]

SCRIPT_RULE = "pick an option with a Traditional character, else one with no Simplified character"

WHOLE = 12
"""Scores are counted in twelfths of an item, so that a guess among 1 to 4 options is a whole number."""
CHANCE = WHOLE // 4
MILLION = 10**6
"""Shares are whole parts per million, so that a comparison comes out the same on every machine."""

_RANKS = ("lowest", "second lowest", "second highest", "highest")
_EXTREMES, _MIDDLES = (0, 3), (1, 2)
_SIZES = [mask.bit_count() or 4 for mask in range(16)]
_SCORES = np.array(
    [[WHOLE // _SIZES[mask] * ((mask or 15) >> key & 1) for mask in range(16)] for key in range(4)], np.int8
)
_VARIANCES = np.array([WHOLE**2 // (4 * size) - CHANCE**2 for size in _SIZES], np.int8)


class Rule(NamedTuple):
    name: str
    picks: Picks
    loose: bool = False
    """Selection allows this rule a higher score, because it rises as a more obvious rule is lowered."""


def _picks(chosen: Bools) -> Picks:
    a, b, c, d = chosen.view(np.uint8).T
    return a | b << 1 | c << 2 | d << 3


def _ranked(
    measures: Iterable[Measure], ranks: Sequence[int] = range(4), loose: bool = False
) -> Iterator[Rule]:
    for name, values in measures:
        ordered = np.sort(values, axis=1)
        for rank in ranks:
            picks = _picks(values == ordered[:, rank, None])
            yield Rule(f"pick the {_RANKS[rank]} {name}", picks, loose)
            yield Rule(f"avoid the {_RANKS[rank]} {name}", picks ^ np.uint8(15), loose)


def option_rules(traits: Traits) -> Iterator[Rule]:
    """Rules that see one item's options and nothing else."""
    has_traditional, has_simplified = traits.scripts
    leak = _picks(has_traditional)
    yield Rule(SCRIPT_RULE, np.where(leak > 0, leak, _picks(~has_simplified)))
    for name, flags in traits.flags():
        yield Rule(f"pick an option that {name}", _picks(flags))
        yield Rule(f"avoid an option that {name}", _picks(~flags))
    yield from _ranked(traits.lengths())
    overlaps = list(traits.overlaps())
    yield from _ranked([*overlaps, *traits.overlap_variants], _EXTREMES)
    yield from _ranked(overlaps, _MIDDLES, loose=True)


def rarity_rules(counts: Ints, ranks: Sequence[int] = _EXTREMES) -> Iterator[Rule]:
    """Rules that know how often each option occurs in its direction."""
    return _ranked([("frequency in its direction", counts)], ranks)


def all_rules(items: Sequence[Item]) -> tuple[list[Rule], list[Rule]]:
    """The rules that the clean set keeps near chance, and further ones that are only measured."""
    traits = Traits(items)
    counts = frequencies(traits.in_direction(), np.ones(len(items), bool))
    letters = [
        Rule(f"always answer {letter}", np.full(len(items), 1 << place, np.uint8))
        for place, letter in enumerate(LETTERS)
    ]
    held = [*option_rules(traits), *rarity_rules(counts), *letters]
    middles = [*rarity_rules(counts, _MIDDLES), *_ranked(traits.overlap_variants, _MIDDLES)]
    return held, [*middles, *_ranked(traits.others())]


def stacked(rules: Iterable[Rule]) -> Picks:
    """The picks as one array, with a row for each rule and a column for each item."""
    return np.array([rule.picks for rule in rules])


def answers(items: Sequence[Item]) -> Ints:
    return np.array([item.answer for item in items], dtype=np.int64)


def twelfths(picks: Picks, keys: Ints) -> NDArray[np.int8]:
    """Each item's expected score, in twelfths of an item."""
    return _SCORES.take(picks | (keys << 4).astype(np.uint8))


def luck(picks: Picks) -> NDArray[np.int8]:
    """The variance of each item's `twelfths` if the key were placed at random."""
    return _VARIANCES.take(picks)


def blind_baselines(items: Sequence[Item]) -> dict[str, NDArray[np.float64]]:
    """Each rule's expected `acc_strict` on each item, with ties split evenly.

    A rule's name describes it. Pass whole subgroups: the frequency rules count over the items given.
    """
    keys = answers(items)
    return {rule.name: twelfths(rule.picks, keys) / WHOLE for rules in all_rules(items) for rule in rules}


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
