"""Balanced sets, by letter and by likelihood."""

from collections.abc import Sequence

from lm_eval_idiomalign.match.task import score_credits
from lm_eval_idiomalign.report import answers, views
from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.results.scored import Scored, Subtasks
from lm_eval_idiomalign.shortcuts import picking
from lm_eval_idiomalign.shortcuts.matchers import SURFACE_MATCHERS, matcher_tables
from lm_eval_idiomalign.tasks.task import Rows, Task

_SHOWN_MATCHERS = ("overlap of character pairs", "length")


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
    found: list[Block] = [views.score_table(outcomes, baselines)]
    for maps in views.heat_maps(outcomes, {"acc": "Accuracy by direction"}).values():
        found += maps
    return [*found, views.metric_table(outcomes), *answers.wrong_choices(outcomes)]
