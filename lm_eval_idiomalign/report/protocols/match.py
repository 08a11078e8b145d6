"""Balanced sets, by letter and by likelihood."""

from collections.abc import Sequence
from functools import partial

from lm_eval_idiomalign.core.rows import MatchItem
from lm_eval_idiomalign.match.task import score_credits
from lm_eval_idiomalign.report import answers, views
from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.results.result import Baselines
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.shortcuts import picking
from lm_eval_idiomalign.shortcuts.matchers import SURFACE_MATCHERS, matcher_tables
from lm_eval_idiomalign.tasks.task import Metrics, Rows, Task

FACTS = views.IDIOM_FACTS
_SHOWN_MATCHERS = ("overlap of character pairs", "length")


def baselines(task: Task, rows: Rows) -> Baselines:
    """The matchers pick as a model does: after centring, in the cloze form."""
    pick = picking.best if task.prompt.kind == "reply" else picking.centred

    def matching(name: str, items: Sequence[MatchItem]) -> Sequence[Metrics]:
        return score_credits(items, pick(matcher_tables(items, SURFACE_MATCHERS[name])).ravel().tolist())

    matchers = {f"Matching by {name}": partial(matching, name) for name in _SHOWN_MATCHERS}
    return {"Chance": lambda items: score_credits(items, [picking.CHANCE] * len(items)), **matchers}


def blocks(task: Task, outcomes: Sequence[RunResult]) -> list[Block]:
    maps = views.heat_maps(outcomes, {"acc": "Accuracy by direction"})
    tables = [views.score_table(outcomes, baselines), views.metric_table(outcomes)]
    return [*tables, *maps, *answers.wrong_choices(outcomes)]
