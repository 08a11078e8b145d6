"""The parts of a report that several protocols share."""

import math
import re
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.rows import Row
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import one_line, shortened
from lm_eval_idiomalign.judge.check import FIELD, OFF, judge_figures
from lm_eval_idiomalign.report.blocks import Block, Chart, Listing
from lm_eval_idiomalign.report.naming import MAX_NAME, framing_gap
from lm_eval_idiomalign.report.tables import Cell, Columns, Number, Table, count, figure, meaning, percent
from lm_eval_idiomalign.results.comparing import ALL, SIDES, language_parts
from lm_eval_idiomalign.results.result import Players, TaskResult
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.results.scored import Keep, between, everything
from lm_eval_idiomalign.tasks.task import Metric, Metrics, Task

_LEAST_SPAN = 40
_MOST_DRAWN = 6
IDIOM_FACTS = ("data", "data_hash", "answers", "embedder", "embedder_revision", "judge", "judge_id")
RUN_FACTS = {
    "mixture": "Mixture of models",
    "replies_from": "Replies from",
    "shown": "Shown",
    "server_defaults": "Server's defaults",
}
"""The fields of a single run that a reader must see beside its score, and their headings."""
JUDGE_METRICS = {
    "chance_creativity": Metric(
        "The creativity of unrelated answers, under this judge.", scale=1, decimals=3, highest=0.5
    ),
    "judge_recall": Metric("Good answers that the judge accepted in its check on labelled answers."),
    "judge_false_accept_rate": Metric("Bad answers that the judge accepted in that check.", False),
}

Listed = tuple[list[str], list[list[str]]]
"""A row of a searchable table, and the rows of its detail."""


def by_target(outcome: RunResult) -> dict[str, Keep]:
    """The directions into each language, by its name."""
    targets = sorted({target for _, target in outcome.directions if target}, key=language_name)
    return {language_name(target): between(target=target) for target in targets}


def cell(result: TaskResult, metric: str, keep: Keep = everything, *, by_items: bool = False) -> Cell:
    return figure(result.over(metric, keep, by_items=by_items), result.task.metrics[metric])


def scores(results: Sequence[TaskResult], keep: Keep = everything) -> Columns:
    return {metric: [cell(each, metric, keep) for each in results] for metric in results[0].task.scorer.shown}


def players(outcomes: Sequence[RunResult], baselines: Players) -> list[TaskResult]:
    """The runs, their blind controls and the baselines on the largest run's items."""
    found: list[TaskResult] = [*outcomes]
    for run in outcomes:
        if run.control:
            label = ", ".join([run.label, "source withheld", *framing_gap(run, run.control)])
            found.append(TaskResult(run.control.task, {}, scored=run.control.scored, label=label))
    return found + max(outcomes, key=lambda outcome: (bool(outcome.rows), outcome.size)).baselines(baselines)


def score_table(outcomes: Sequence[RunResult], baselines: Players) -> Table:
    rows = players(outcomes, baselines)
    names: Columns = {"Run": [each.label for each in rows], "Items": [count(each.size) for each in rows]}
    muted = set(range(len(outcomes), len(rows)))
    return Table.of("Scores", names | scores(rows) | beside(rows), muted=muted)


def beside(results: Sequence[TaskResult]) -> Columns:
    """The columns that a reader must see beside these scores: on the judge, and on the replies' origin."""
    columns: Columns = {}
    for name in JUDGE_METRICS:
        if name != "chance_creativity" or "creativity" in results[0].task.metrics:
            columns[name] = [_judge_cell(each.signature, name) for each in results]
    if any(each.reused for each in results):
        columns["Replies reused, %"] = [percent(each.reused) for each in results]
    for key, heading in RUN_FACTS.items():
        columns[heading] = [shortened(each.signature.get(key, ""), MAX_NAME) for each in results]
    return {heading: cells for heading, cells in columns.items() if any(cells)}


def _judge_cell(signature: Signature, name: str) -> Cell:
    lacking = "off" if signature.get(FIELD) == OFF else "not checked" if "judge" in signature else ""
    return figure(judge_figures(signature).get(name), JUDGE_METRICS[name]) or lacking


def _outside_caveats(signature: Signature) -> Iterator[str]:
    """On languages that the run lacks, and on replies of several models or from elsewhere."""
    for who, number in re.findall(r"(model|judge)=(\d+)", signature.get("mixture", "")):
        yield f"{'The verdicts' if who == 'judge' else 'These replies'} came from {number} models."
    if absent := signature.get("absent"):
        yield f"Asked for, but missing from the items: {', '.join(map(language_name, absent.split('+')))}."
    if signature.get("replies_from", "").endswith(",partial"):
        yield "Items without a reply were left out, so whole directions may be missing."
    if signature.get("shown") == "idiom":
        yield "The answers were written from the idiom alone, without the task's prompt."
    if signature.get("shown") == "unstated":
        yield "The answers come from a table, and may have been written without the task's prompt."


def caveats(task: Task, signatures: Sequence[tuple[str, Signature]]) -> list[str]:
    """The task's warnings on each named run. One that does not hold for every run starts with their names."""
    named: dict[str, list[str]] = {}
    for name, signature in signatures:
        for caveat in (*task.as_signed(signature).caveats(signature), *_outside_caveats(signature)):
            named.setdefault(caveat, []).append(name)
    return [
        text if len(names) == len(signatures) else f"{', '.join(names)}: {text}"
        for text, names in named.items()
    ]


def by_language(outcomes: Sequence[RunResult]) -> list[Block]:
    """A chart of the first runs' scores in each language, and a table of all of them."""
    directions = {direction for outcome in outcomes for direction in outcome.directions}
    if len(directions) < 2:
        return []
    metric, parts = outcomes[0].task.headline, language_parts(directions)
    cells = {part: [cell(outcome, metric, keep) for outcome in outcomes] for part, keep in parts.items()}
    rows: list[list[Cell]] = [[" ".join(part).strip(), *own] for part, own in cells.items() if any(own)]
    pooled = {name or "All": own for (side, name), own in cells.items() if side in (ALL, SIDES[-1])}
    chart = Chart(f"{metric} by language", "Directions from or into", metric, {}, x_names=list(pooled))
    drawn = outcomes[:_MOST_DRAWN]
    for n, outcome in enumerate(drawn):
        shift = 0.12 * (n - (len(drawn) - 1) / 2)
        scores = enumerate(own[n] for own in pooled.values())
        chart.lines[outcome.label] = [(x + shift, y) for x, y in scores if isinstance(y, Number)]
    columns = ["Directions", *(outcome.label for outcome in outcomes)]
    return [chart, Table(f"{metric} from and into each language", columns, rows, folded=True)]


def metric_table(outcomes: Sequence[RunResult], without: Container[str] = ()) -> Table:
    """Every metric, as the harness reports it and weighted by items."""
    task = outcomes[0].task
    both = not task.data.slicing.by_items and any(len(outcome.subtasks) > 1 for outcome in outcomes)
    kinds = [(o, by_items) for o in outcomes for by_items in ((False, True) if both else (False,))]
    note = "“By items” weights each direction by its size; other figures are means over directions."
    headings = [f"{outcome.label}, by items" if by_items else outcome.label for outcome, by_items in kinds]
    rows: list[list[Cell]] = [
        [name, *(cell(outcome, name, by_items=by_items) for outcome, by_items in kinds), meaning(metric)]
        for name, metric in task.metrics.items()
        if name not in without
    ]
    columns = ["Metric", *headings, "Meaning"]
    return Table("All metrics", columns, rows, note if both else "", prose=True, cards=True)


def heat_maps(outcomes: Sequence[RunResult], titles: Mapping[str, str]) -> list[Block]:
    """Each run's maps of the metrics in `titles`, all on one scale."""
    cells = {
        (outcome, metric, direction): found.mean * 100
        for outcome in outcomes
        for metric in titles
        for direction in filter(all, outcome.directions)
        if (found := outcome.over(metric, between(*direction)))
    }
    low, high = min(cells.values(), default=0), max(cells.values(), default=0)
    # A narrower scale would paint noise as contrast.
    low = min(math.floor(low / 10) * 10, 100 - _LEAST_SPAN)
    high = max(math.ceil(high / 10) * 10, low + _LEAST_SPAN)

    def shaded(value: float | None) -> Cell:
        return "" if value is None else Number(value, shade=min(9, int((value - low) / (high - low) * 10)))

    def table(outcome: RunResult, metric: str) -> Table:
        sources, targets = (
            sorted(set(side), key=language_name) for side in zip(*outcome.directions, strict=True)
        )
        columns: Columns = {"From": [*map(language_name, sources)]}
        columns |= {to: [shaded(cells.get((outcome, metric, (s, to)))) for s in sources] for to in targets}
        note = f"From the row's language into the column's. Shades run from {low} to {high}."
        terms = {metric: meaning(outcome.task.metrics[metric])}
        title = f"{titles[metric]}: {outcome.label}"
        return Table.of(title, columns, note=note, heat=True, folded=True, terms=terms)

    return [table(o, metric) for o in outcomes for metric in titles if all(map(all, o.directions))]


def _lettered(outcome: RunResult, row: Any) -> str:
    """The options, each with its gloss if it has one."""
    glosses = (outcome.gloss(row.target_lang, text) if isinstance(row, Row) else "" for text in row.options)
    options = zip(ascii_uppercase, row.options, glosses, strict=False)
    return "\n".join(
        f"{letter}. {text}{gloss and f' ({one_line(gloss)})'}" for letter, text, gloss in options
    )


def listing(
    outcomes: Sequence[RunResult],
    listed: Callable[[Any, Any, Metrics], Iterator[Listed]],
    title: str,
    columns: list[str],
    filters: Sequence[str],
    detail_columns: Sequence[str] = (),
    *,
    folded: Sequence[str] = (),
    pictures: Mapping[str, bytes] | None = None,
) -> list[Block]:
    """A searchable table of what `listed` yields for each item's row, evidence and scores.

    The run, the two languages, the item's id and its options are added, unless `columns` has them.
    `folded` columns show when a row is opened. Give texts whole: the page shortens them until then.
    """
    first = next((outcome for outcome in outcomes if outcome.scored), None)
    if first is None:
        return []
    place, example = first.task.data.place, next(first.items())[0]
    before: dict[str, Callable[[RunResult, Any], str]] = {}
    if len(outcomes) > 1:
        before["Run"] = lambda outcome, _: outcome.label
    if place(example).source:
        before["From"] = lambda _, row: language_name(place(row).source)
        before["Into"] = lambda _, row: language_name(place(row).target)
    after: dict[str, Callable[[Any], str]] = {}
    if "Item" not in columns:
        after["Item"] = lambda row: row.id
    if "Options" not in columns and hasattr(example, "options"):
        after["Options"] = lambda row: _lettered(first, row)

    found = Listing(title, [*before, *columns, *after], [], pictures=dict(pictures or {}))
    found.filters = [n for n, name in enumerate(found.columns) if name in (*before, *filters)]
    found.folded = [n for n, name in enumerate(found.columns) if name in (*after, *folded)]
    found.detail_columns = list(detail_columns)
    for outcome in outcomes:
        for row, evidence, scores in outcome.items():
            for texts, detail in listed(row, evidence, scores):
                leading = [text(outcome, row) for text in before.values()]
                found.rows.append([*leading, *texts, *(text(row) for text in after.values())])
                if detail_columns:
                    found.details.append(detail)
    return [found]
