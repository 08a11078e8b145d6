"""A report's paired differences between runs: overall, by language and item by item."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations
from typing import Any

from lm_eval_idiomalign.core.rows import grouped_by
from lm_eval_idiomalign.core.stats import ALPHA
from lm_eval_idiomalign.report import answers
from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.report.tables import Cell, Columns, Table, count, figure, p_value
from lm_eval_idiomalign.report.terminal import points
from lm_eval_idiomalign.results.comparing import SIDES, Difference, Pairing, differing
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.results.scored import holm

_NOTE = (
    "On the items that both runs scored. p is how often chance alone would give so large a difference. "
    "Holm's p allows for the number of rows, and a difference is clear if it is under 0.05."
)
_MOST_IN_DETAIL = 3


@dataclass
class RunComparison(Pairing):
    """A page calls the new run A, and the old one B."""

    adjusted: float | None = None
    """The p-value after Holm's correction."""

    @cached_property
    def gap(self) -> Any:
        """None only for runs that share no item, which `compare` leaves out."""
        return self.gaps.over(self.metric)

    @property
    def clear(self) -> bool:
        return self.adjusted is not None and self.adjusted < ALPHA

    @cached_property
    def languages(self) -> list[Difference]:
        return [each for each in self.differences(self.tests) if each.language and self.tests > 1]

    @property
    def shown_gap(self) -> Cell:
        return figure(self.gap, self.new.task.metrics[self.metric], difference=True)


def _higher(difference: float) -> str:
    return f"{'A' if difference > 0 else 'B'} is higher"


def compare(outcomes: Sequence[RunResult]) -> list[RunComparison]:
    """Each two runs that share items, on each of the task's compared metrics."""
    pairs = [
        RunComparison(b, a, name) for a, b in combinations(outcomes, 2) for name in a.task.scorer.compared
    ]
    found = [pair for pair in pairs if pair.gap]
    for comparison, adjusted in zip(found, holm([each.gap.p for each in found]), strict=True):
        comparison.adjusted = adjusted
    return found


def rivals(comparisons: Sequence[RunComparison], leader: RunResult) -> list[RunComparison]:
    """The first run's pairs on the first metric, from its smallest lead to its largest."""
    own = [each for each in comparisons if each.metric == leader.task.headline and each.new is leader]
    return sorted(own, key=lambda each: each.gap.mean)


def table(pairs: Sequence[RunComparison], name: Callable[[RunResult], str], last: Columns) -> Table:
    columns: Columns = {
        "A": [name(pair.new) for pair in pairs],
        "B": [name(pair.old) for pair in pairs],
        "Metric": [pair.metric for pair in pairs],
        "Shared items": [count(pair.gaps.size) for pair in pairs],
        "A − B": [pair.shown_gap for pair in pairs],
        "p": [p_value(pair.gap.p) for pair in pairs],
        "p, Holm": [p_value(pair.adjusted) for pair in pairs],
        "Finding": [
            _higher(pair.gap.mean) if pair.clear else "No clear difference overall" for pair in pairs
        ],
    }
    return Table.of("Paired differences", columns | last, note=_NOTE, cards=True)


def blocks(comparisons: Sequence[RunComparison], leader: RunResult) -> list[Block]:
    """The table of all pairs, then the details of each pair or, of many runs, of the leader's nearest."""
    if not comparisons:
        return []
    settings = [differing(each.new, each.old, each.new.how_run | each.old.how_run) for each in comparisons]
    overall = table(comparisons, lambda run: run.label, {"Settings that differ": settings})
    pairs = [each for each in comparisons if each.metric == leader.task.headline]
    if len(pairs) > _MOST_IN_DETAIL:
        pairs = rivals(pairs, leader)[:_MOST_IN_DETAIL]
    tables = [_by_language(pair) for pair in pairs if pair.languages]
    return [overall, *tables, *(listing for pair in pairs for listing in answers.flipped(pair))]


def _by_language(pair: RunComparison) -> Table:
    rows: list[list[Cell]] = []
    for language, own in grouped_by(pair.languages, lambda each: each.language).items():
        gaps = {each.side: points(each) for each in own}
        counts = map(count, (own[-1].items, own[-1].better, own[-1].worse))
        clear = own[-1:] if own[-1].p < ALPHA else [each for each in own if each.p < ALPHA]
        finding = "; ".join(f"{_higher(each.difference)} {each.side.lower()} it" for each in clear)
        rows.append([language, *(gaps.get(side, "") for side in SIDES), *counts, finding])
    return Table(
        f"{pair.metric} by language: {pair.new.label} (A) against {pair.old.label} (B)",
        ["Language", *SIDES, "Shared items", "A higher on", "B higher on", "Finding"],
        rows,
        "A − B. The counts are of the items from or into the language. A finding needs a p-value under 0.05, "
        f"after correcting for {pair.tests} tests.",
        cards=True,
    )
