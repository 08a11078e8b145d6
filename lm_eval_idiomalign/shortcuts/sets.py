"""The audit of balanced sets: what players that see the source idiom, but know no idioms, score on them."""

import math
from collections.abc import Iterator, Sequence

import msgspec
import numpy as np

from lm_eval_idiomalign.core.rows import SET_SIZE, MatchItem, by_direction
from lm_eval_idiomalign.embedding import Embedder
from lm_eval_idiomalign.shortcuts.matchers import SURFACE_MATCHERS, embedder_matcher, matcher_tables
from lm_eval_idiomalign.shortcuts.picking import CHANCE, PICKERS

SURFACE_LIMIT = 0.30


class MatcherScore(msgspec.Struct, frozen=True):
    name: str
    picking: str
    held: bool
    """Whether it decides the verdict. An embedder does not: it knows some idioms."""
    by_items: float
    by_directions: float
    directions: dict[str, float]


class SetAudit(msgspec.Struct, frozen=True):
    directions: dict[str, int]
    """The number of items in each."""
    opaque: int
    matchers: list[MatcherScore]


def set_audit(items: Sequence[MatchItem], embedders: Sequence[Embedder]) -> SetAudit:
    """`items` are balanced."""
    directions = by_direction(items)
    matchers = SURFACE_MATCHERS | {each.name: embedder_matcher(each, items) for each in embedders}
    sizes = {direction: len(own) for direction, own in directions.items()}
    scores = []
    for name, matcher in matchers.items():
        tables = {direction: matcher_tables(own, matcher) for direction, own in directions.items()}
        for picking, pick in PICKERS.items():
            means = {direction: float(pick(own).mean()) for direction, own in tables.items()}
            values = list(means.values())
            overall = float(np.average(values, weights=list(sizes.values()))), float(np.mean(values))
            scores.append(MatcherScore(name, picking, name in SURFACE_MATCHERS, *overall, means))
    return SetAudit(sizes, sum(item.opaque for item in items), scores)


def surface_shortcuts(found: SetAudit, standard_errors: int) -> Iterator[str]:
    # One-to-one guessing varies most: by one item a set, and alike in the set's two directions.
    sets = sum(found.directions.values()) / SET_SIZE / 2
    limit = max(SURFACE_LIMIT, CHANCE + standard_errors / SET_SIZE / math.sqrt(sets))
    for score in found.matchers:
        if score.held and score.by_items > limit:
            yield f"Matching by {score.name} ({score.picking}) scores {score.by_items:.1%}."
