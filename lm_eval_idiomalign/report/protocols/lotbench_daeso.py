"""A model as LoTbench's judge."""

from collections.abc import Iterator, Sequence

from lm_eval_idiomalign.lotbench.daeso import VerdictEvidence, score_triples
from lm_eval_idiomalign.lotbench.triples import Triple
from lm_eval_idiomalign.report import views
from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.results.result import Baselines
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.tasks.task import Metrics, Rows, Task

FACTS = ("protocol", "triples", "labels", "data")


def baselines(task: Task, rows: Rows) -> Baselines:
    return {
        "Chance": lambda triples: [{"acc": 0.5, "balanced_acc": 0.5}] * len(triples),
        "Always no": lambda triples: score_triples(triples, ["wrong_both"] * len(triples)),
        "Always yes": lambda triples: score_triples(triples, ["daeso"] * len(triples)),
    }


def blocks(task: Task, outcomes: Sequence[RunResult]) -> list[Block]:
    columns = ["Response", "Hidden words", "Candidate", "Kind", "Label", "Verdict"]
    wrong = views.listing(outcomes, _wrong, "Wrong verdicts", columns, ["Kind"])
    return [views.score_table(outcomes, baselines), views.metric_table(outcomes), *wrong]


def _wrong(row: Triple, given: VerdictEvidence, scores: Metrics) -> Iterator[views.Listed]:
    if not scores["acc"]:
        label = "daeso" if row.daeso else "not daeso"
        yield [row.item.response, row.item.answer, row.candidate, row.kind, label, given.verdict], []
