"""What a report found, as plain sentences for the page and as a short table for the terminal."""

from collections.abc import Iterator, Sequence

from lm_eval_idiomalign.core.stats import ALPHA
from lm_eval_idiomalign.report import views
from lm_eval_idiomalign.report.blocks import Section
from lm_eval_idiomalign.report.comparisons import RunComparison
from lm_eval_idiomalign.report.protocols import presentation
from lm_eval_idiomalign.report.tables import Number, p_text
from lm_eval_idiomalign.report.terminal import aligned
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.run_result import RunResult

MAX_LINES = 24
_CEILING = 90
_HARDER = {"match": "gidiomalign_gen_lite", "mcq": "gidiomalign_gen_lite", "lotbench_choice": "lotbench"}
"""By protocol."""


def strongest_baselines(outcomes: Sequence[RunResult]) -> dict[RunResult, TaskResult]:
    """For each run that has one, the highest baseline on its own items. Its blind control counts as one."""
    task, strongest = outcomes[0].task, {}
    by_items: dict[frozenset[str], RunResult] = {}
    for outcome in outcomes:
        found = by_items.setdefault(outcome.ids, outcome).baselines(presentation(task).baselines)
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


def extent(outcome: RunResult) -> str:
    """Its items, and what part of the task they are."""
    whole = f" of {outcome.full_size:,}" if outcome.size < outcome.full_size else ""
    part = f" in {len(outcome.directions)} of the task's directions" if outcome.is_part else ""
    return f"{outcome.size:,}{whole} items{part}"


def sentences(
    ranked: Sequence[RunResult], baseline: TaskResult | None, rivals: Sequence[RunComparison]
) -> str:
    """The first run's score, and how it compares with the strongest baseline and with the other runs."""
    leader, task = ranked[0], ranked[0].task
    score, metric = headline(leader), task.headline
    ends = score.range and f"; 95% interval {score.range.strip('[]').replace(', ', ' to ')}"
    # Scores on different items say nothing of which run is better.
    alike = len(ranked) > 1 and len({(frozenset(each.subtasks), each.size) for each in ranked}) == 1
    best = f", the highest of {len(ranked)} runs" if alike and task.scorer.ranked else ""
    told = [
        f"On {leader.title}, {leader.label} scores {score.point} ({metric} on {extent(leader)}{ends}){best}."
    ]
    if baseline:
        gap = leader.minus(baseline, metric).over(metric)
        relation = (
            ("above" if gap.mean > 0 else "below") if gap and gap.significant else "too close to tell from"
        )
        told.append(f"That is {relation} the strongest baseline, {_level(baseline)}.")
    for name in task.scorer.compared:
        if task.metrics[name].is_difference and (gain := views.cell(leader, name)):
            told.append(f"The gloss, which defines the idiom, adds {gain} ({name}).")
    return " ".join([*told, *(_against(leader, rivals[0]) if rivals else ())])


def _against(leader: RunResult, nearest: RunComparison) -> Iterator[str]:
    rival, lead, gap = nearest.old, nearest.gap, nearest.shown_gap
    side = "ahead of" if lead.mean > 0 else "behind"
    relation = f"clearly {side}" if nearest.clear else "not clearly apart from"
    shared = f" on the {nearest.gaps.size:,} items that they share" if leader.ids != rival.ids else ""
    yield f"It is {relation} its nearest rival, {rival.label}: {gap}{shared} ({p_text(nearest.adjusted)})."
    clear = [each for each in nearest.languages if each.p < ALPHA]
    # A clear difference by language is news only where the overall one does not lead one to expect it.
    for word, way in (("behind", -1), ("ahead", 1)):
        found = [each for each in clear if each.difference * way > 0]
        if found and not (nearest.clear and lead.mean * way > 0):
            most = min(found, key=lambda each: each.p)
            where = f"{most.side.lower()} {most.language}"
            yield f"But {where} it is clearly {word}, by {abs(most.difference):.1f}."


def worn_out(outcomes: Sequence[RunResult]) -> list[str]:
    """A warning if the task is too easy for some of the runs."""
    task = outcomes[0].task
    high = [each.label for each in outcomes if headline(each).value > _CEILING]
    harder = f" The harder task is {_HARDER[task.protocol]}." if task.protocol in _HARDER else ""
    said = "So near the top, differences mean little, since flawed items make up much of what is left."
    return [f"Above {_CEILING}%: {', '.join(high)}. {said}{harder}"] if high else []


def summary_row(outcome: RunResult, baseline: TaskResult | None) -> list[str]:
    items, score = extent(outcome).replace(" items", ""), f"{outcome.task.headline} {headline(outcome)}"
    return [outcome.title, outcome.label, items, score, _level(baseline) if baseline else ""]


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
    return aligned(table) + ([f"{len(rows) - room} more are in the page."] if room < len(rows) else [])
