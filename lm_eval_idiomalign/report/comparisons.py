"""Paired differences between runs, in all and by direction."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations

from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.stats import ALPHA, Interval
from lm_eval_idiomalign.report.tables import Cell, Table, count, figure, p_value
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.results.scored import Subtasks, between, holm, interval, only

HOLM = (
    "p is how often chance alone would give so large a difference. "
    "Holm's p allows for the number of rows, and a difference is clear if it is under 0.05."
)
_MOST_BY_DIRECTION = 5


@dataclass
class RunComparison:
    first: RunResult
    second: RunResult
    metric: str
    paired: TaskResult
    gap: Interval
    adjusted: float | None = None
    """The p-value after Holm's correction."""

    @property
    def clear(self) -> bool:
        return self.adjusted is not None and self.adjusted < ALPHA

    def cells(self) -> list[Cell]:
        """The values under `COLUMNS`."""
        finding = f"{'A' if self.gap.mean > 0 else 'B'} is higher" if self.clear else "No clear difference"
        gap = figure(self.gap, self.first.task.metrics[self.metric], difference=True)
        return [
            self.metric,
            count(self.paired.size),
            gap,
            p_value(self.gap.p),
            p_value(self.adjusted),
            finding,
        ]


COLUMNS = ["Metric", "Shared items", "A − B", "p", "p, Holm", "Finding"]


def compare(outcomes: Sequence[RunResult]) -> list[RunComparison]:
    """Each two runs that share items, on each of the task's compared metrics."""
    found = []
    for first, second in combinations(outcomes, 2):
        for metric in first.task.scorer.compared:
            paired = first.minus(second, metric)
            if gap := paired.over(metric):
                found.append(RunComparison(first, second, metric, paired, gap))
    for comparison, adjusted in zip(found, holm([each.gap.p for each in found]), strict=True):
        comparison.adjusted = adjusted
    return found


def differing(first: RunResult, second: RunResult, keys: set[str]) -> str:
    a, b = first.public_signature, second.public_signature
    return "; ".join(
        f"{key} is {a.get(key, 'unset')} against {b.get(key, 'unset')}"
        for key in sorted(keys)
        if a.get(key) != b.get(key)
    )


def tables(comparisons: Sequence[RunComparison], leader: RunResult) -> list[Table]:
    """The table of all pairs, then one by direction for each pair or, of many runs, for the leader's."""
    if not comparisons:
        return []
    rows: list[list[Cell]] = [
        [a.label, b.label, *each.cells(), differing(a, b, {*a.how_run, *b.how_run})]
        for each in comparisons
        for a, b in [(each.first, each.second)]
    ]
    note = f"On the items that both runs scored. {HOLM}"
    overall = Table(
        "Paired differences", ["A", "B", *COLUMNS, "Settings that differ"], rows, note, cards=True
    )
    pairs = [each for each in comparisons if each.metric == leader.task.headline]
    if len(pairs) > _MOST_BY_DIRECTION:
        rivals = [each for each in pairs if leader in (each.first, each.second)]
        pairs = sorted(rivals, key=lambda each: abs(each.gap.mean))[:_MOST_BY_DIRECTION]
    return [overall, *filter(None, map(_by_direction, pairs))]


def _by_direction(pair: RunComparison) -> Table | None:
    metric, first, second = pair.metric, pair.first, pair.second
    if len(directions := set(filter(all, pair.paired.directions))) < 2:
        return None
    parts: dict[tuple[str, str], Subtasks] = {
        (language_name(source), language_name(target)): only(pair.paired.scored, between(source, target))
        for source, target in directions
    }
    gaps = {names: interval(parts[names], metric, by_items=True) for names in sorted(parts)}
    rows: list[list[Cell]] = []
    adjusted = holm([gap.p if gap else None for gap in gaps.values()])
    for (names, gap), p in zip(gaps.items(), adjusted, strict=True):
        values = [value or 0 for subtask in parts[names].values() for value in subtask.values[metric]]
        counts = len(values), sum(value > 0 for value in values), sum(value < 0 for value in values)
        shown = figure(gap, first.task.metrics[metric], difference=True)
        rows.append([*names, shown, p_value(p), *map(count, counts)])
    return Table(
        f"{metric} by direction: {first.label} (A) against {second.label} (B)",
        ["From", "Into", "A − B", "p, Holm", "Shared items", "A higher on", "B higher on"],
        rows,
        f"The last two columns count items. {HOLM}",
    )
