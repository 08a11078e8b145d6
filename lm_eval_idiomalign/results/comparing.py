"""Two runs, item by item: their differences overall and by language, and the items that flipped."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.stats import ALPHA, Interval
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.run_result import RunResult, by_task
from lm_eval_idiomalign.results.runs import only_run, run_from
from lm_eval_idiomalign.results.scored import Keep, among, between, everything, only
from lm_eval_idiomalign.tasks.sources import Sources

Given = str | PathLike[str] | Mapping[str, Any]
"""A results file, a folder that holds one, or the dict of `simple_evaluate`."""
ALL = "All languages"
SIDES = ("From", "Into", "From or into")


@dataclass
class Difference:
    """The new run less the old one, on the items that both scored. Scores are in points, or hundredths."""

    task: str
    metric: str
    side: str
    language: str
    """`ALL` and no language, or one of `SIDES` and a language's name."""
    items: int
    old: float
    new: float
    difference: float
    interval: tuple[float, float] | None
    better: int
    worse: int
    """How many items flipped each way."""
    p: float
    p_worse: float
    """Two-sided, and one-sided for a loss. Both are corrected for the number of tests."""
    smallest_loss: float | None
    """A smaller one could not have been told from noise. None if none could."""

    @property
    def part(self) -> str:
        return f"{self.side} {self.language}".strip()


@dataclass
class Flip:
    task: str
    metric: str
    id: str
    source: str
    target: str
    old: float
    new: float


@dataclass
class Comparison:
    differences: list[Difference]
    flips: list[Flip]
    missing: dict[str, int]
    """By task, how many of the old run's items the new one lacks."""
    notes: list[str]

    def losses(self, points: float) -> list[Difference]:
        """The clear losses of at least `points`. With items missing, none found would prove nothing."""
        if not 0 <= points <= 100:
            raise IdiomAlignError(f"A loss is between 0 and 100 points, not {points}.")
        if self.missing:
            lacking = ", ".join(f"{number:,} of {task}" for task, number in self.missing.items())
            raise IdiomAlignError(f"NEW lacks items of OLD ({lacking}), so a loss there would not be seen.")
        return [d for d in self.differences if d.p_worse < ALPHA and -round(d.difference, 9) >= points]


def language_parts(directions: set[tuple[str, str]]) -> dict[tuple[str, str], Keep]:
    """All directions, and then those from each language, into it, and both together. By side and language."""
    parts = {(ALL, ""): everything}
    for code in sorted({code for ends in directions for code in ends if code}, key=language_name):
        keeps: Sequence[Keep] = between(code), between(target=code), lambda *ends, code=code: code in ends
        parts |= {(side, language_name(code)): keep for side, keep in zip(SIDES, keeps, strict=True)}
    return parts


@dataclass
class Pairing:
    old: RunResult
    new: RunResult
    metric: str

    @cached_property
    def gaps(self) -> TaskResult:
        return self.new.minus(self.old, self.metric)

    def flips(self) -> Iterator[Flip]:
        for name, subtask in self.gaps.scored.items():
            olds = dict(
                zip(self.old.scored[name].ids, self.old.scored[name].values[self.metric], strict=True)
            )
            for (item, _, source, target), gap in zip(
                subtask.places, subtask.values[self.metric], strict=True
            ):
                if gap and (old := olds[item]) is not None:
                    yield Flip(self.old.task.name, self.metric, item, source, target, old, old + gap)

    @cached_property
    def tests(self) -> int:
        """Parts that hold the same directions are one test."""
        held = self.gaps.directions
        parts = {frozenset(ends for ends in held if keep(*ends)) for keep in language_parts(held).values()}
        return len(parts - {frozenset()})

    def differences(self, tests: int) -> Iterator[Difference]:
        """Overall and by language, with Bonferroni's correction for so many `tests`."""
        task, metric = self.old.task, self.metric
        ids = {item for subtask in self.gaps.scored.values() for item in subtask.ids}
        before = TaskResult(task, {}, scored=among(self.old.scored, ids))
        for part, keep in language_parts(self.gaps.directions).items():
            if not ((gap := self.gaps.over(metric, keep)) and (old := before.over(metric, keep))):
                continue
            gaps = [each or 0 for own in only(self.gaps.scored, keep).values() for each in own.values[metric]]
            # However even a difference is, a few clusters can agree by chance.
            p = 1 if gap.p is None else max(gap.p, 0.5 ** ((gap.clusters or 1) - 1))
            ends = gap.bounds(-1, 1)
            yield Difference(
                task.name,
                metric,
                *part,
                items=len(gaps),
                old=100 * old.mean,
                new=100 * (old.mean + gap.mean),
                difference=100 * gap.mean,
                interval=ends and (100 * ends[0], 100 * ends[1]),
                better=sum(each > 0 for each in gaps),
                worse=sum(each < 0 for each in gaps),
                p=min(1, p * tests),
                p_worse=min(1, p / 2 * tests) if gap.mean < 0 else 1,
                smallest_loss=_smallest_loss(gap, len(gaps), ALPHA / tests),
            )


def _smallest_loss(gap: Interval, items: int, alpha: float) -> float | None:
    clusters = gap.clusters or 1
    if gap.stderr is None or 0.5**clusters >= alpha:
        return None
    t = gap.critical(alpha)
    # Runs that hardly differ have no noise to go by. The test then needs this many lost items.
    lost = t**2 * clusters / (clusters - 1 + t**2)
    return 100 * loss if (loss := max(t * gap.stderr, lost / items)) <= 1 else None


def differing(first: RunResult, second: RunResult, keys: Iterable[str]) -> str:
    a, b = first.public_signature, second.public_signature
    return "; ".join(
        f"{key} is {a.get(key, 'unset')} against {b.get(key, 'unset')}"
        for key in sorted(keys)
        if first.signature.get(key) != second.signature.get(key)
    )


def compare(old: Given, new: Given) -> Comparison:
    before, after = _tasks(old, "OLD"), _tasks(new, "NEW")
    pairings, missing, notes = [], {}, []
    for name, first in before.items():
        second = after.get(name)
        if lacking := len(first.ids - (second.ids if second else frozenset())):
            missing[name] = lacking
            notes.append(f"{name}: NEW lacks {lacking:,} of OLD's {first.size:,} items.")
        if second is None:
            continue
        if why := differing(first, second, first.measure | second.measure):
            raise IdiomAlignError(f"The runs of {name} cannot be compared: {why}.")
        if why := differing(first, second, first.how_run | second.how_run):
            notes.append(f"{name}: {why}.")
        notes += [f"{name}: {caveat}" for caveat in first.task.caveats(first.signature)]
        # A gain falls when the score without the gloss rises, which is no loss.
        metrics = [each for each in first.task.scorer.compared if not first.task.metrics[each].is_difference]
        pairings += [Pairing(first, second, metric) for metric in metrics]
    tests = sum(each.tests for each in pairings)
    if not (differences := [found for each in pairings for found in each.differences(tests)]):
        raise IdiomAlignError(
            f"The runs share no scored item. OLD has {', '.join(before)}, and NEW has {', '.join(after)}."
        )
    return Comparison(differences, [flip for each in pairings for flip in each.flips()], missing, notes)


def _tasks(given: Given, name: str) -> dict[str, RunResult]:
    found = by_task(run_from(given, Path(name)) if isinstance(given, Mapping) else only_run(Path(given)))
    for result in found.values():
        result.load(Sources(), scores_only=True)
    return found
