"""Tables for the terminal."""

from collections.abc import Iterator, Sequence

from lm_eval_idiomalign.core.rows import grouped_by
from lm_eval_idiomalign.core.stats import ALPHA
from lm_eval_idiomalign.core.text import one_line
from lm_eval_idiomalign.report.tables import Number
from lm_eval_idiomalign.results.comparing import Comparison, Difference

_COLUMNS = ["Items", "OLD", "NEW", "NEW - OLD [95% interval]", "Better", "Worse", "Smallest loss", ""]


def aligned(table: Sequence[Sequence[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]


def points(found: Difference) -> Number:
    return Number(found.difference, bounds=found.interval, signed=True)


def _row(found: Difference) -> list[str]:
    least = "too few items" if found.smallest_loss is None else f"{found.smallest_loss:.1f}"
    finding = "worse" if found.p_worse < ALPHA else "better" if found.p < ALPHA else ""
    scores = f"{found.old:.1f}", f"{found.new:.1f}", str(points(found))
    return [found.part, f"{found.items:,}", *scores, f"{found.better:,}", f"{found.worse:,}", least, finding]


def comparison_lines(found: Comparison, limit: float | None) -> Iterator[str]:
    """`limit` is the loss in points that fails the check, if there is a check."""
    for title, own in grouped_by(found.differences, lambda each: f"{each.task} {each.metric}").items():
        yield from [*aligned([[title, *_COLUMNS], *map(_row, own)]), ""]
    yield "Better and Worse count flipped items. A loss under the smallest cannot be told from noise."
    yield from map(one_line, found.notes)
    if limit is None:
        return
    if losses := found.losses(limit):
        worst = min(losses, key=lambda each: each.difference)
        yield f"Failed: a clear loss of {limit:g} points or more in {len(losses)} row(s)."
        yield f"The largest is {points(worst)}, in {worst.task} {worst.metric}: {worst.part}."
        return
    yield f"Passed: no clear loss of {limit:g} points or more."
    if unseen := sum((each.smallest_loss or 100) > limit for each in found.differences):
        yield f"But {unseen} of {len(found.differences)} rows have too few items to show such a loss."
