"""Balanced sets, by letter and by likelihood."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import Any

from lm_eval_idiomalign.core.authors_prompt import LETTERS
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.rows import MatchItem
from lm_eval_idiomalign.match.task import cloze_choices, score_credits
from lm_eval_idiomalign.report import views
from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.report.tables import Table
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.results.scored import Scored, Subtasks
from lm_eval_idiomalign.shortcuts import picking
from lm_eval_idiomalign.shortcuts.matchers import SURFACE_MATCHERS, matcher_tables
from lm_eval_idiomalign.tasks.task import Metrics, Rows, Task

_SHOWN_MATCHERS = ("overlap of character pairs", "length")
_COLUMNS = ["Source idiom", "Reference", "Chosen", "Opaque"]


def baselines(task: Task, rows: Rows) -> dict[str, Subtasks]:
    """The matchers pick as a model does: after centring, in the cloze form."""
    pick = picking.best if task.prompt.kind == "reply" else picking.centred
    found: dict[str, dict[str, Scored]] = {}
    for subtask, items in rows.items():
        credits = {"Chance": [picking.CHANCE] * len(items)} | {
            f"Matching by {name}": pick(matcher_tables(items, SURFACE_MATCHERS[name])).ravel().tolist()
            for name in _SHOWN_MATCHERS
        }
        for name, own in credits.items():
            found.setdefault(name, {})[subtask] = Scored.of(task, items, score_credits(items, own))
    return dict(found)


def blocks(task: Task, outcomes: Sequence[RunResult]) -> list[Block]:
    found: list[Block] = [views.score_table(outcomes, baselines), *_by_target(task, outcomes)]
    for maps in views.heat_maps(outcomes, {"acc": "Accuracy by direction"}).values():
        found += maps
    wrong = _wrong_replies(task, outcomes) if task.prompt.kind == "reply" else _wrong_likelihoods(outcomes)
    return [*found, views.metric_table(outcomes), *wrong]


def _by_target(task: Task, outcomes: Sequence[RunResult]) -> list[Block]:
    targets = sorted({target for outcome in outcomes for target in views.targets(outcome)}, key=language_name)
    table = Table("Accuracy by target language", ["Into", *(outcome.label for outcome in outcomes)], [])
    table.half = len(outcomes) == 1
    table.terms = {"Accuracy": task.metrics["acc"].about}
    for target in targets:
        cells = [views.cell(outcome, "acc", views.into(target)) for outcome in outcomes]
        table.rows.append([language_name(target), *cells])
    return [table] if len(targets) > 1 else []


def _wrong_replies(task: Task, outcomes: Sequence[RunResult]) -> list[Block]:
    def wrong(row: Any, given: Any, scores: Metrics) -> Iterator[views.Listed]:
        if scores["acc"] != 1:
            choice = task.scorer.answers(row, given)[0]
            yield [*_cells(row, [] if choice is None else [choice]), given.reply], []

    return views.listing(outcomes, wrong, "Wrong answers", [*_COLUMNS, "Reply"], ["Opaque"])


def _wrong_likelihoods(outcomes: Sequence[RunResult]) -> list[Block]:
    # A choice depends on the whole set, and the listing asks for one item at a time.
    choices = {
        id(given): list(compress(range(len(LETTERS)), shares))
        for outcome in outcomes
        for subtask in outcome.evidence.values()
        for given, shares in zip(subtask, cloze_choices([e.values for e in subtask]).tolist(), strict=True)
    }

    def wrong(row: MatchItem, given: Any, scores: Metrics) -> Iterator[views.Listed]:
        if scores["acc"] != 1:
            said = ", ".join(f"{each:.2f}" if math.isfinite(each) else "not finite" for each in given.values)
            yield [*_cells(row, choices[id(given)]), said], []

    last = "Log-likelihoods before centring"
    return views.listing(outcomes, wrong, "Wrong answers", [*_COLUMNS, last], ["Opaque"], folded=[last])


def _cells(row: MatchItem, chosen: Sequence[int]) -> list[str]:
    def options(indices: Sequence[int]) -> str:
        return "\n".join(f"{LETTERS[index]}. {row.options[index]}" for index in indices)

    return [row.source_idiom, options([row.answer]), options(chosen), "yes" if row.opaque else "no"]
