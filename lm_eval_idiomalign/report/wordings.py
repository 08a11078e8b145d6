"""Runs that differ only in the prompt's wording, shown together."""

from collections.abc import Iterator, Sequence

from lm_eval_idiomalign.core.rows import grouped_by
from lm_eval_idiomalign.core.signature import Signature, format_signature
from lm_eval_idiomalign.core.text import one_line
from lm_eval_idiomalign.report import comparisons, views
from lm_eval_idiomalign.report.blocks import Section
from lm_eval_idiomalign.report.naming import whole_name
from lm_eval_idiomalign.report.protocols import facts
from lm_eval_idiomalign.report.tables import Cell, Columns, Number, Table, count
from lm_eval_idiomalign.results.comparing import differing
from lm_eval_idiomalign.results.run_result import FRAMING, RunResult
from lm_eval_idiomalign.results.scored import among, interval

_OWN = "default"
Answers = dict[tuple[str, int], object]
"""By item and prompt."""


def sections(outcomes: Sequence[RunResult]) -> Iterator[Section]:
    """One for each model and task that has runs in several wordings."""
    # Of two runs in one wording the larger counts, and then the later.
    by_size = (sorted(own, key=lambda each: each.size) for own in grouped_by(outcomes, family).values())
    families = [{_wording(run): run for run in own} for own in by_size]
    for runs in families:
        ordered = sorted(runs.values(), key=lambda each: (_wording(each) != _OWN, _wording(each)))
        alone = (run for own in families if len(own) == 1 for run in own.values())
        left_out = [note for run in alone if _wording(run) not in runs for note in _apart(ordered[0], run)]
        if len(runs) > 1 or (left_out and _OWN in runs):
            yield _section(ordered, left_out)


def _apart(first: RunResult, other: RunResult) -> Iterator[str]:
    """Why a run of a model with the same name is not counted among the wordings of `first`."""
    if len({(run.task.name, whole_name(run.run, [first.run, other.run])) for run in (first, other)}) == 1:
        keys = {*FRAMING, "decoding", *measure_but_wording(first), *measure_but_wording(other)}
        why = differing(other, first, keys) or "it ran at another address, so it may be another model"
        yield f"The wording {_wording(other)} of {other.label} is not counted here: {why}."


def measure_but_wording(outcome: RunResult) -> Signature:
    return {key: value for key, value in outcome.measure.items() if key not in ("prompt", "wording")}


def family(outcome: RunResult) -> tuple[object, ...]:
    """Equal for runs that differ only in wording."""
    measure = format_signature(measure_but_wording(outcome))
    return outcome.task.name, outcome.run.identity, outcome.asking, measure


def _wording(outcome: RunResult) -> str:
    return one_line(outcome.signature.get("wording", _OWN))


def _section(runs: Sequence[RunResult], left_out: list[str]) -> Section:
    task, model = runs[0].task, runs[0].model
    scores: Columns = {
        "Wording": [*map(_wording, runs)],
        **views.scores(runs),
        "Items": [count(run.size) for run in runs],
    }
    section = Section(
        f"Wordings: {model} on {task.name}",
        [Table.of("Scores by wording", scores | views.beside(runs))],
        "These runs differ only in the wording of the prompt.",
        views.caveats(task, [(_wording(run), run.as_run | {"prompt": ""}) for run in runs]) + left_out,
        [fact for fact in facts(task, runs[0].public_signature) if fact[0] != "wording"],
        task,
    )
    sampled = [run for run in runs if run.scored]
    if lacking := [_wording(run) for run in runs if not run.scored]:
        section.warnings.append(
            f"Not compared, having no sample files (--log_samples): {', '.join(lacking)}."
        )
    if len(sampled) < 2:
        return section
    answers = {run: _answers(run) for run in sampled}
    if shared := frozenset.intersection(*(run.ids for run in sampled)):
        spread, finding = _spread(answers, shared)
        section.blocks.append(spread)
        section.findings.append(f"Across {len(sampled)} wordings of {task.name}, {model} {finding}")
    else:
        section.warnings.append("No item was scored in every wording, so there is no spread.")
    if pairs := comparisons.compare(sampled):
        flips = [_flips([answers[pair.new], answers[pair.old]]) for pair in pairs]
        section.blocks.append(comparisons.table(pairs, _wording, {"Answers that flip, %": flips}))
    return section


def _answers(run: RunResult) -> Answers:
    return {
        (row.id, number): answer
        for row, evidence, _ in run.items()
        for number, answer in enumerate(run.task.scorer.answers(row, evidence))
    }


def _flips(answers: Sequence[Answers]) -> Number:
    """The share of the questions that all the runs answered, and not all alike."""
    first, *others = answers
    shared = set(first).intersection(*others)
    flipped = sum(any(other[key] != first[key] for other in others) for key in shared)
    return Number(100 * flipped / max(len(shared), 1))


def _spread(answers: dict[RunResult, Answers], shared: frozenset[str]) -> tuple[Table, str]:
    task = next(iter(answers)).task
    flips = _flips(list(answers.values()))
    parts = [among(run.scored, shared) for run in answers]
    rows: list[list[Cell]] = []
    for name in task.scorer.compared:
        found = [interval(part, name, by_items=task.data.slicing.by_items) for part in parts]
        metric = task.metrics[name]
        if means := [each.mean * metric.scale for each in found if each]:
            ends = min(means), max(means), max(means) - min(means)
            rows.append([name, *(Number(end, metric.decimals) for end in ends), flips, count(len(shared))])
    columns = ["Metric", "Lowest", "Highest", "Spread", "Answers that flip, %", "Shared items"]
    note = "On the items that every run scored. An answer flips if it is not the same in every wording."
    first, low, high, *_ = rows[0]
    finding = f"scores from {low} to {high} ({first}), and {flips}% of its answers change with the wording."
    return Table("Spread", columns, rows, note, cards=True), finding
