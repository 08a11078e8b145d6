"""The judge of generated idioms. The catalogue cannot open a back end, so it is added to the scorer here."""

import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from lm_eval_idiomalign.asking.judges import CheckSample
from lm_eval_idiomalign.catalogue.generation import Generation
from lm_eval_idiomalign.catalogue.meaning import open_lexicon
from lm_eval_idiomalign.catalogue.task import Scorer, Settings, Task
from lm_eval_idiomalign.core.judges import Decider
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.data.benchmark import DEMO, Benchmark, open_benchmark
from lm_eval_idiomalign.generation.checking import checks_on, judge_sample
from lm_eval_idiomalign.generation.judging import Case, IdiomJudge, ask_judge
from lm_eval_idiomalign.generation.measuring import Measurer
from lm_eval_idiomalign.harness.compat.evaluator import Request
from lm_eval_idiomalign.harness.models.judge import JudgeRole, check_not_split, read_judge
from lm_eval_idiomalign.harness.models.model import Model, Session

ROLE = JudgeRole("Generation", "idiomalign_judge")
_vouched: dict[Model, tuple[IdiomJudge, Signature]] = {}
"""The leaves of a run share one judge and one check. Only the latest is kept."""


def with_judge(task: Task, scorer: Any, settings: Settings, session: Session) -> Scorer:
    """`scorer` with the checked judge that `settings` name. Unchanged for a task that has no such judge."""
    if not (isinstance(task, Generation) and task.judged):
        return scorer
    check_not_split(sys.argv, ROLE)
    spec = read_judge(settings, ROLE)
    model = spec.open(session)
    if model not in _vouched:
        decider = spec.decider(model)
        signed = spec.vouch(model, lambda: _sample(task.benchmark(settings), scorer.measurer, decider))
        _vouched.clear()
        _vouched[model] = IdiomJudge(decider), signed
    judge, signed = _vouched[model]
    return replace(scorer, signature=scorer.signature | signed, judge=judge)


def _sample(benchmark: Benchmark, measurer: Measurer, judge: Decider) -> CheckSample[Case]:
    """The labelled answers for a judge's check: the release's, or on another dataset the demo set's."""
    if not checks_on(benchmark.pairs(), "tune"):
        benchmark = open_benchmark(DEMO)
    cases, labels = judge_sample(
        replace(measurer, lexicon=open_lexicon(benchmark)), checks_on(benchmark.pairs(), "tune")
    )

    def accepts(asked: Sequence[Case]) -> list[bool | None]:
        return [None if each == "unreadable" else each == "equivalent" for each in ask_judge(judge, asked)]

    return CheckSample(cases, labels, [case.prompt for case in cases], accepts)


def ask_judges(session: Session, requests: Sequence[Request], replies: Sequence[str]) -> None:
    """Have the replies judged now, so that the calls count as the run's. Scoring reuses the verdicts."""
    by_leaf: dict[Any, dict[str, list[str]]] = {}
    for request, reply in zip(requests, replies, strict=True):
        if getattr(request.task.scorer, "judge", None):
            by_leaf.setdefault(request.task, {}).setdefault(request.doc["id"], []).append(reply)
    for leaf, own in by_leaf.items():
        session.task = leaf.task_name
        leaf.task.measure([leaf.rows[item] for item in own], list(own.values()), leaf.scorer)
