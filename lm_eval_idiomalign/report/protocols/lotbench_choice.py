"""LoTbench's items as choice and ranking questions."""

from collections.abc import Iterator, Sequence

from lm_eval_idiomalign.lotbench.choice import CHANCE, ChoiceQuestion
from lm_eval_idiomalign.report import views
from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.results.result import Baselines
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.tasks.evidence import ReplyEvidence
from lm_eval_idiomalign.tasks.task import Metrics, Rows, Task

FACTS = ("items", "data")


def baselines(task: Task, rows: Rows) -> Baselines:
    return {"Chance": lambda questions: [CHANCE] * len(questions)}


def blocks(task: Task, outcomes: Sequence[RunResult]) -> list[Block]:
    columns = ["Question", "Right reply", "Reply"]
    wrong = views.listing(outcomes, _wrong, "Wrong answers", columns, ["Question"])
    return [views.score_table(outcomes, baselines), *wrong]


def _wrong(row: ChoiceQuestion, given: ReplyEvidence, scores: Metrics) -> Iterator[views.Listed]:
    if not scores["choice_acc" if row.kind == "choice" else "rank_exact"]:
        yield [row.kind, row.target, given.reply], []
