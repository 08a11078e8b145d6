"""What a report found, as plain sentences for the page and as a short table for the terminal."""

from collections.abc import Sequence

from lm_eval_idiomalign.report import views
from lm_eval_idiomalign.report.blocks import Section
from lm_eval_idiomalign.report.comparisons import RunComparison
from lm_eval_idiomalign.report.protocols.index import PRESENTATIONS
from lm_eval_idiomalign.report.tables import Number, p_text
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.run_result import RunResult

MAX_LINES = 24
_MOST_NAMED = 3


def strongest_baselines(outcomes: Sequence[RunResult]) -> dict[RunResult, TaskResult]:
    """For each run that has one, the highest baseline on its own items. Its blind control counts as one."""
    task, strongest = outcomes[0].task, {}
    by_items: dict[frozenset[str], RunResult] = {}
    for outcome in outcomes:
        found = by_items.setdefault(outcome.ids, outcome).baselines(PRESENTATIONS[task.protocol].baselines)
        if outcome.control:
            found = [*found, TaskResult(task, {}, scored=outcome.control.scored, label="Source withheld")]
        if found := [each for each in found if each.over(task.headline)]:
            strongest[outcome] = max(found, key=lambda baseline: headline(baseline).value)
    return strongest


def headline(result: TaskResult) -> Number:
    number = views.cell(result, result.task.headline)
    assert isinstance(number, Number), "a run without its first metric is refused when it is read"
    return number


def _level(baseline: TaskResult) -> str:
    return f"{headline(baseline).point} ({baseline.label})"


def _directions(outcome: RunResult) -> str:
    """The words that follow the count of items, for a run of only some directions."""
    return f" in {len(outcome.subtasks)} of the task's directions" if outcome.is_part else ""


def sentences(
    leader: RunResult, runs: int, baseline: TaskResult | None, compared: Sequence[RunComparison]
) -> str:
    """The leader's score, and how it compares with the strongest baseline and with the other runs."""
    task, score = leader.task, headline(leader)
    metric = task.headline
    items = f"{'a sample of ' if leader.size < leader.full_size else ''}{leader.size:,} items"
    items += _directions(leader)
    ends = score.range.strip("[]").replace(", ", " to ")
    scores = (
        f"{leader.label} scores {score.point} ({metric} on {items}{f'; 95% interval {ends}' if ends else ''})"
    )
    told = [f"On {leader.title}, {scores}{f', the highest of {runs} runs' if runs > 1 else ''}."]
    if baseline:
        gap = leader.minus(baseline, metric).over(metric)
        relation = (
            ("above" if gap.mean > 0 else "below") if gap and gap.significant else "too close to tell from"
        )
        told.append(f"That is {relation} the strongest baseline, {_level(baseline)}.")
    rivals = [each for each in compared if each.metric == metric and leader in (each.first, each.second)]
    close = [each for each in rivals if not each.clear or (each.gap.mean > 0) != (each.first is leader)]
    if close:
        names = [
            f"{(each.second if each.first is leader else each.first).label} ({p_text(each.adjusted)})"
            for each in close
        ]
        more = f" or {len(names) - _MOST_NAMED} more" if len(names) > _MOST_NAMED else ""
        told.append(f"It is not clearly ahead of {' or '.join(names[:_MOST_NAMED])}{more}.")
    elif rivals:
        others = "the other run" if runs == 2 else "every other run" if len(rivals) == runs - 1 else ""
        told.append(f"It is clearly ahead of {others or 'the runs that it can be compared with'}.")
    return " ".join(told)


def summary_row(outcome: RunResult, baseline: TaskResult | None) -> list[str]:
    level = _level(baseline) if baseline else ""
    items = f"{outcome.size:,}" + (f" of {outcome.full_size:,}" if outcome.size < outcome.full_size else "")
    items += _directions(outcome)
    return [outcome.title, outcome.label, items, f"{outcome.task.headline} {headline(outcome)}", level]


def summary(sections: Sequence[Section]) -> list[str]:
    """At most `MAX_LINES` lines. If runs must be left out, each task keeps its best."""
    rows = [(place, row) for section in sections for place, row in enumerate(section.summary)]
    if not rows:
        return []
    room = len(rows) if len(rows) < MAX_LINES else MAX_LINES - 2
    kept = sorted(sorted(range(len(rows)), key=lambda n: rows[n][0])[:room])
    table = [
        ["Task", "Run", "Items", "Score [95% interval]", "Strongest baseline"],
        *(rows[n][1] for n in kept),
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    return lines + ([f"{len(rows) - room} more are in the page."] if room < len(rows) else [])
