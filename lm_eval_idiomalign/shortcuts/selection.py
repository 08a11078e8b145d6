"""Dropping the items that blind rules profit from, until no rule does much better than chance.

A rule near or over its limit has a price, which grows while it stays there. Each round drops the items that
cost the most at those prices and, once no more may go, takes back as many that cost the least. Unlike a
linear program, this can follow rarity, which changes with each item dropped, and it needs only integers.
"""

from collections.abc import Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from lm_eval_idiomalign.core.rows import Item
from lm_eval_idiomalign.shortcuts import rules
from lm_eval_idiomalign.shortcuts.overlap import Ints
from lm_eval_idiomalign.shortcuts.rules import CHANCE, Picks, Tally, rarity_rules, stacked, twelfths
from lm_eval_idiomalign.shortcuts.traits import Bools, Traits, frequencies

# In parts per million. Both are under the promised 28%, to leave room for other readings of a rule.
_TARGET = 268_000
_LOOSE_TARGET = 274_000
_NEAR = 2_000
_ROUNDS = 80
_CLOSE_CALLS = 48


def selection(items: Sequence[Item], at_least: int) -> tuple[list[Item], Picks]:
    """No fewer than `at_least` of one subgroup's `items`, by direction.

    With them come the picks, on the kept items, of the rules that end nearest to their limits.
    """
    items = sorted(items, key=lambda item: item.direction)
    traits, tally, keys = Traits(items), Tally(items), rules.answers(items)
    codes, kept = traits.in_direction(), np.ones(len(items), bool)
    rarity = list(rarity_rules(frequencies(codes, kept)))
    held, moving = [*rarity, *rules.option_rules(traits)], slice(len(rarity))
    picks = stacked(held)
    # In a small set, a rule that is high by luck is no reason to lose items.
    targets = [_LOOSE_TARGET if rule.loose else _TARGET for rule in held]
    limits = np.maximum(targets, tally.ceilings(rules.luck(picks), errors=2))
    scores, prices = twelfths(picks, keys), np.zeros_like(limits)
    # Breaking ties by place would thin out the first items, which are the ones that `--limit` takes.
    scatter = np.arange(len(items), dtype=np.int64) * 2654435761 % 2**32
    for left in range(_ROUNDS, -1, -1):
        counts, sizes = frequencies(codes, kept), tally.totals(kept)
        picks[moving] = stacked(rarity_rules(counts))
        scores[moving] = twelfths(picks[moving], keys)
        excess = rules.shares(tally.totals(scores * kept), sizes) - limits
        if excess.max() <= 0 or not left:
            break
        prices = np.maximum(prices * 4 // 5 + excess + _NEAR, 0)
        weights = (1000 * sizes.sum() // (len(sizes) * sizes))[tally.directions]
        costs = _costs(scores, prices, weights)
        costs += _costs_to_twins(codes, counts, kept, keys, prices[:, moving], weights)
        step = 1 + len(items) * left // (80 * _ROUNDS)
        _exchange(kept, np.lexsort((scatter, -costs)), tally, step, at_least)
    close = np.argsort(-excess.max(0), kind="stable")[:_CLOSE_CALLS]
    return list(compress(items, kept)), picks[close][:, kept]


def _costs(scores: NDArray[np.int8], prices: Ints, weights: Ints) -> Ints:
    """How much each item helps the priced rules. `weights` give its share of the mean, per mille."""
    priced = prices.any(0)
    pooled, averaged = prices[:, priced] @ (scores[priced] - CHANCE)
    return pooled + averaged * weights // 1000


def _costs_to_twins(codes: Ints, counts: Ints, kept: Bools, keys: Ints, prices: Ints, weights: Ints) -> Ints:
    """The cost to other items: dropping one of two items that share an option makes it unique."""

    def cost_with(place: int, count: int) -> Ints:
        changed = np.where(np.arange(4) == place, count, counts)
        return _costs(twelfths(stacked(rarity_rules(changed)), keys), prices, weights)

    suffered = np.array([cost_with(place, 2) - cost_with(place, 1) for place in range(4)]).T * kept[:, None]
    by_option = np.zeros(codes.size, np.int64)
    np.add.at(by_option, codes, suffered)
    has_twin = counts - kept[:, None] == 1
    return ((by_option[codes] - suffered) * has_twin).sum(1)


def _exchange(kept: Bools, worst_first: Ints, tally: Tally, step: int, at_least: int) -> None:
    """Drop the `step` worst items, then take back the best up to `at_least`. No direction loses over half."""
    spare = tally.totals(kept) - (tally.sizes + 1) // 2
    for index in worst_first[(kept & (spare > 0)[tally.directions])[worst_first]][:step]:
        if spare[tally.directions[index]] > 0:
            spare[tally.directions[index]] -= 1
            kept[index] = False
    best_dropped = worst_first[~kept[worst_first]][::-1]
    kept[best_dropped[: max(0, at_least - int(kept.sum()))]] = True
