"""Per-item scores, and the intervals, paired tests and ranks that follow from them."""

from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations, compress
from typing import Any, NamedTuple

import numpy as np

from lm_eval_idiomalign.catalogue.task import Metrics, Place, Rows, Task
from lm_eval_idiomalign.core.stats import Interval, Scores, mean_interval


@dataclass
class Scored:
    """The items of one leaf, and each metric's value on each of them."""

    places: Sequence[Place]
    values: Mapping[str, Sequence[float | None]]

    @classmethod
    def of(cls, task: Task, rows: Sequence[Any], items: Sequence[Metrics]) -> "Scored":
        values = {metric: [item.get(metric) for item in items] for metric in task.metrics}
        return cls([task.place(row) for row in rows], values)

    def items(self) -> Iterator[Metrics]:
        return (dict(zip(self.values, item, strict=True)) for item in zip(*self.values.values(), strict=True))

    @cached_property
    def clusters(self) -> tuple[str, ...]:
        return tuple(place.cluster for place in self.places)

    @cached_property
    def directions(self) -> set[tuple[str, str]]:
        return {(place.source, place.target) for place in self.places}


Keep = Callable[[str, str], bool]
"""Chooses directions by their source and target language."""
Leaves = Mapping[str, Scored]


def scored_by(task: Task, rows: Rows, score: Callable[[Any], Metrics]) -> dict[str, Scored]:
    """A baseline's leaves, from its scores on each row."""
    return {leaf: Scored.of(task, own, [score(row) for row in own]) for leaf, own in rows.items()}


def everything(source: str, target: str) -> bool:
    return True


def only(leaves: Leaves, keep: Keep) -> dict[str, Scored]:
    kept = {}
    for name, leaf in leaves.items():
        wanted = {direction for direction in leaf.directions if keep(*direction)}
        if wanted == leaf.directions:
            kept[name] = leaf
        elif wanted:
            kept[name] = _masked(leaf, [(place.source, place.target) in wanted for place in leaf.places])
    return kept


def among(leaves: Leaves, ids: Container[str]) -> dict[str, Scored]:
    return {name: _masked(leaf, [place.id in ids for place in leaf.places]) for name, leaf in leaves.items()}


def _masked(leaf: Scored, mask: Sequence[bool]) -> Scored:
    values = {metric: list(compress(column, mask)) for metric, column in leaf.values.items()}
    return Scored(list(compress(leaf.places, mask)), values)


def interval(leaves: Leaves, metric: str, *, by_items: bool = False) -> Interval | None:
    scores = [Scores(leaf.values[metric], leaf.clusters) for leaf in leaves.values() if metric in leaf.values]
    return mean_interval(scores, by_items=by_items)


def differences(first: Leaves, second: Leaves, metric: str) -> dict[str, Scored]:
    """`first` minus `second`, item by item, on the items that both scored."""
    paired = {}
    for name in sorted(first.keys() & second.keys()):
        a, b = first[name], second[name]
        theirs = {place.id: value for place, value in zip(b.places, b.values[metric], strict=True)}
        gaps = {
            place: value - other
            for place, value in zip(a.places, a.values[metric], strict=True)
            if value is not None and (other := theirs.get(place.id)) is not None
        }
        if gaps:
            paired[name] = Scored(list(gaps), {metric: list(gaps.values())})
    return paired


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's correction for testing several pairs at once."""
    known = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for done, (p, place) in enumerate(known):
        adjusted[place] = highest = max(highest, min(1.0, p * (len(known) - done)))
    return adjusted


def size(leaves: Leaves) -> int:
    return sum(len(leaf.places) for leaf in leaves.values())


class Standing(NamedTuple):
    rank: int
    """One more than the number of runs that are significantly better."""
    ties: dict[int, float | None]
    """The runs from which it does not differ significantly, by their place, each with its p-value."""


def standings(runs: Sequence[Leaves], metric: str, *, by_items: bool = False) -> list[Standing]:
    """Each run's rank and ties. The runs are on the same items, in the same order."""
    columns: list[dict[str, Any]] = [
        {name: np.array(leaf.values[metric], float) for name, leaf in run.items()} for run in runs
    ]
    own = [interval(run, metric, by_items=by_items) for run in runs]
    ranks = [1] * len(runs)
    ties: list[dict[int, float | None]] = [{} for _ in runs]
    for (a, first), (b, second) in combinations(enumerate(own), 2):
        if first is None or second is None:
            continue
        # A difference's error is at most the sum of the two errors, which settles most pairs at once.
        if not (
            first.margin and second.margin and abs(first.mean - second.mean) > first.margin + second.margin
        ):
            gaps = [
                Scores(columns[a][name] - columns[b][name], leaf.clusters) for name, leaf in runs[a].items()
            ]
            gap = mean_interval(gaps, by_items=by_items)
            if not (gap and gap.significant):
                ties[a][b] = ties[b][a] = gap.p if gap else None
                continue
        ranks[b if first.mean > second.mean else a] += 1
    return list(map(Standing, ranks, ties))
