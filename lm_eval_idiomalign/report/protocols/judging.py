"""A model as LoTbench's judge."""

from collections.abc import Iterator, Sequence

from lm_eval_idiomalign.lotbench.daeso import VerdictEvidence, score_triples
from lm_eval_idiomalign.lotbench.triples import Triple
from lm_eval_idiomalign.report import views
from lm_eval_idiomalign.report.blocks import Block
from lm_eval_idiomalign.results.run_result import RunResult
from lm_eval_idiomalign.results.scored import Scored, Subtasks, scored_by
from lm_eval_idiomalign.tasks.task import Metrics, Rows, Task


def baselines(task: Task, rows: Rows) -> dict[str, Subtasks]:
    def always(verdict: str) -> Subtasks:
        return {
            subtask: Scored.of(task, own, score_triples(own, [verdict] * len(own)))
            for subtask, own in rows.items()
        }

    return {
        "Chance": scored_by(task, rows, lambda _: {"acc": 0.5, "balanced_acc": 0.5}),
        "Always no": always("wrong_both"),
        "Always yes": always("daeso"),
    }


def blocks(task: Task, outcomes: Sequence[RunResult]) -> list[Block]:
    columns = ["Response", "Hidden words", "Candidate", "Kind", "Label", "Verdict"]
    wrong = views.listing(outcomes, _wrong, "Wrong verdicts", columns, ["Kind"])
    return [views.score_table(outcomes, baselines), views.metric_table(outcomes), *wrong]


def _wrong(row: Triple, given: VerdictEvidence, scores: Metrics) -> Iterator[views.Listed]:
    if not scores["acc"]:
        label = "daeso" if row.daeso else "not daeso"
        yield [row.item.response, row.item.answer, row.candidate, row.kind, label, given.verdict], []
