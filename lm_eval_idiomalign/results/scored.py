"""Per-item scores, and the intervals, paired tests and ranks that follow from them."""

from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import combinations, compress
from typing import Any, NamedTuple, cast

import numpy as np
from tqdm import tqdm

from lm_eval_idiomalign.core.rows import T
from lm_eval_idiomalign.core.stats import Interval, Scores, mean_interval
from lm_eval_idiomalign.tasks.task import Metrics, Place, Task


@dataclass
class Scored:
    """The items of one subtask, and each metric's value on each of them."""

    places: Sequence[Place]
    values: Mapping[str, Sequence[float | None]]
    own_centre: bool = True
    """False for differences. Most are 0, so a subtask of a few sets would understate their spread."""

    @classmethod
    def of(cls, task: Task, rows: Sequence[Any], items: Sequence[Metrics]) -> "Scored":
        values = {metric: [item.get(metric) for item in items] for metric in task.metrics}
        return cls(list(map(task.data.place, rows)), values)

    def items(self) -> Iterator[Metrics]:
        return (dict(zip(self.values, item, strict=True)) for item in zip(*self.values.values(), strict=True))

    @cached_property
    def ids(self) -> tuple[str, ...]:
        return tuple(place.id for place in self.places)

    @cached_property
    def clusters(self) -> tuple[str, ...]:
        return tuple(place.cluster for place in self.places)

    @cached_property
    def directions(self) -> set[tuple[str, str]]:
        return {(place.source, place.target) for place in self.places}


Keep = Callable[[str, str], bool]
"""Chooses directions by their source and target language."""
Subtasks = Mapping[str, Scored]


def between(source: str = "", target: str = "") -> Keep:
    """An empty side stands for any language."""
    return lambda start, end: source in ("", start) and target in ("", end)


everything = between()


def only(subtasks: Subtasks, keep: Keep) -> Subtasks:
    kept = {}
    for name, subtask in subtasks.items():
        wanted = {direction for direction in subtask.directions if keep(*direction)}
        if wanted == subtask.directions:
            kept[name] = subtask
        elif wanted:
            kept[name] = _masked(
                subtask, [(place.source, place.target) in wanted for place in subtask.places]
            )
    return kept


def among(subtasks: Subtasks, ids: Container[str]) -> dict[str, Scored]:
    return {
        name: _masked(subtask, [place.id in ids for place in subtask.places])
        for name, subtask in subtasks.items()
    }


def _masked(subtask: Scored, mask: Sequence[bool]) -> Scored:
    values = {metric: list(compress(column, mask)) for metric, column in subtask.values.items()}
    return Scored(list(compress(subtask.places, mask)), values, subtask.own_centre)


def interval(subtasks: Subtasks, metric: str, *, by_items: bool = False) -> Interval | None:
    scores = [
        Scores(subtask.values[metric], subtask.clusters, subtask.own_centre)
        for subtask in subtasks.values()
        if metric in subtask.values
    ]
    return mean_interval(scores, by_items=by_items)


def differences(first: Subtasks, second: Subtasks, metric: str) -> dict[str, Scored]:
    """`first` minus `second`, item by item, on the items that both scored."""
    paired = {}
    for name in sorted(first.keys() & second.keys()):
        a, b = first[name], second[name]
        theirs: Any = b.values[metric]
        if a.ids != b.ids:
            theirs = list(map(dict(zip(b.ids, theirs, strict=True)).get, a.ids))
        gaps = np.array(a.values[metric], float) - np.array(theirs, float)
        if (known := ~np.isnan(gaps)).any():
            paired[name] = Scored(list(compress(a.places, known)), {metric: gaps[known].tolist()}, False)
    return paired


def holm(p_values: Sequence[float | None]) -> list[float | None]:
    """Holm's correction for testing several pairs at once."""
    known = sorted((p, place) for place, p in enumerate(p_values) if p is not None)
    adjusted: list[float | None] = [None] * len(p_values)
    highest = 0.0
    for done, (p, place) in enumerate(known):
        adjusted[place] = highest = max(highest, min(1.0, p * (len(known) - done)))
    return adjusted


class Standing(NamedTuple):
    rank: int
    """One more than the number of runs that are significantly better."""
    ties: dict[int, float | None]
    """The runs from which it does not differ significantly, by their place, each with its p-value."""


def standings(runs: Sequence[Subtasks], metric: str, *, by_items: bool = False) -> list[Standing]:
    """Each run's rank and ties. The runs are on the same items, in the same order."""
    pooled = ({name: replace(each, own_centre=False) for name, each in run.items()} for run in runs)
    own = [interval(run, metric, by_items=by_items) for run in pooled]
    ranks = [1] * len(runs)
    ties: list[dict[int, float | None]] = [{} for _ in runs]
    for (a, first), (b, second) in combinations(enumerate(own), 2):
        if first is None or second is None:
            continue
        # A difference's error is at most the sum of the two errors, which settles most pairs at once.
        if not (
            first.margin and second.margin and abs(first.mean - second.mean) > first.margin + second.margin
        ):
            gap = interval(differences(runs[a], runs[b], metric), metric, by_items=by_items)
            if not (gap and gap.significant):
                ties[a][b] = ties[b][a] = gap.p if gap else None
                continue
        ranks[b if first.mean > second.mean else a] += 1
    return list(map(Standing, ranks, ties))


def progress(steps: Iterable[T], title: str) -> Iterable[T]:
    """Shows a bar if the steps take long."""
    return cast(Iterable[T], tqdm(steps, title, delay=2, leave=False, disable=None))
