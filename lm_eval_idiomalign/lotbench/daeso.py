"""Measuring a judge on labelled triples, with the prompts and the reading that the game uses."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import was_refused
from lm_eval_idiomalign.core.settings import setting, share
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.judge.check import THRESHOLD_FIELD
from lm_eval_idiomalign.judge.decider import Decider
from lm_eval_idiomalign.judge.opening import as_judge, signed_threshold
from lm_eval_idiomalign.lotbench.contest import fetched
from lm_eval_idiomalign.lotbench.items import Joke
from lm_eval_idiomalign.lotbench.judge import (
    CONDITIONS,
    THRESHOLD,
    ask_for_chains,
    condition_prompts,
    judge_answers,
    read_chain,
)
from lm_eval_idiomalign.lotbench.rules import PROTOCOL, ItemSetData, is_first, is_older, protocol_caveats
from lm_eval_idiomalign.lotbench.triples import Triple, open_triples
from lm_eval_idiomalign.models.model import Model
from lm_eval_idiomalign.tasks.evidence import Evidence, Text
from lm_eval_idiomalign.tasks.record import Framing
from lm_eval_idiomalign.tasks.sources import Sources
from lm_eval_idiomalign.tasks.task import (
    REFUSED,
    Dialogue,
    Metric,
    Metrics,
    Place,
    Scorer,
    Settings,
    Task,
    TaskData,
)

PROTOCOL_NAME = "lotbench-daeso"
_METRICS = {
    "acc": Metric("Verdicts that agree with the label."),
    "balanced_acc": Metric(
        "The mean of the accuracies on good and on bad answers. Any constant judge gets half."
    ),
    "always_no_acc": Metric("What a judge that always says no would score."),
    "recall": Metric("Good answers that were accepted."),
    "false_accept_rate": Metric("Bad answers that were accepted.", False),
    "near_miss_acc": Metric("Answers that meet only one of the two conditions, and were rejected."),
    "idea_acc": Metric("Right on whether the answer has the same creative idea."),
    "function_acc": Metric("Right on whether the answer has the same function in the scene."),
    "idea_balanced_acc": Metric("`idea_acc` with each label given half the weight."),
    "function_balanced_acc": Metric("`function_acc` with each label given half the weight."),
    "invalid_rate": Metric("Triples that got no readable verdict. They count as wrong.", False),
    "refused_rate": REFUSED,
}
_HIDDEN = ("always_no_acc", "idea_acc", "function_acc", "refused_rate")
_BALANCED = {
    "balanced_acc": ("daeso", "acc"),
    "idea_balanced_acc": ("same_idea", "idea_acc"),
    "function_balanced_acc": ("same_function", "function_acc"),
}
_VERDICTS: dict[Any, tuple[Any, Any]] = CONDITIONS | dict.fromkeys(("unreadable", "refused"), (None, None))


def judge_triples(judge: Decider, triples: Sequence[Triple]) -> list[str]:
    """Each triple's verdict, even for a candidate that the game's rules would settle without the judge.

    Where an item has no causal chain the judge writes one. If it does not, the item gets no verdicts.
    """
    bare = list(dict.fromkeys(t.item for t in triples if not t.item.chain))
    written = dict(zip(bare, ask_for_chains(bare, judge.ask, judge.forget), strict=True))
    chains = {joke: read_chain(reply) for joke, reply in written.items()}
    cases = [
        (msgspec.structs.replace(t.item, chain=t.item.chain or chains[t.item]), t.candidate) for t in triples
    ]
    asked = [case for case in cases if case[0].chain]
    found = dict(zip(asked, judge_answers(judge, asked), strict=True))

    def why_none(joke: Joke, candidate: str) -> str:
        last = [judge.unreadable.get(prompt, "") for prompt in condition_prompts(joke, candidate)]
        return "refused" if any(map(was_refused, last if joke.chain else [written[joke]])) else "unreadable"

    return [found.get(case) or why_none(*case) for case in cases]


def score_triple(triple: Triple, verdict: str) -> dict[str, float | None]:
    """None where a metric does not apply to the triple. With no verdict, the triple is wrong in every way."""
    if verdict not in _VERDICTS:
        raise IdiomAlignError(f"triple {triple.id!r}: {verdict[:80]!r} is not one of {', '.join(_VERDICTS)}")
    idea, function = _VERDICTS[verdict]
    accepted = idea and function
    near_miss = {triple.same_idea, triple.same_function} == {True, False}
    return {
        "acc": float(accepted == triple.daeso),
        "always_no_acc": float(not triple.daeso),
        "recall": float(accepted is True) if triple.daeso else None,
        "false_accept_rate": None if triple.daeso else float(accepted is True),
        "near_miss_acc": float(accepted is False) if near_miss else None,
        "idea_acc": None if triple.same_idea is None else float(idea == triple.same_idea),
        "function_acc": None if triple.same_function is None else float(function == triple.same_function),
        "invalid_rate": float(accepted is None),
        "refused_rate": float(verdict == "refused"),
    }


def score_triples(
    triples: Sequence[Triple], verdicts: Sequence[str], among: Sequence[Triple] = ()
) -> list[Metrics]:
    """With the balanced metrics, whose means over `among`, or else `triples`, give yes and no half each."""
    scores = list(map(score_triple, triples, verdicts))
    for metric, (label, unbalanced) in _BALANCED.items():
        counts = Counter(getattr(triple, label) for triple in among or triples)
        for triple, own in zip(triples, scores, strict=True):
            own[metric] = None
            if (right := own[unbalanced]) is not None and counts[True] and counts[False]:
                weight = (counts[True] + counts[False]) / (2 * counts[getattr(triple, label)])
                # The mistakes carry the weights, so that a judge with none has no spread.
                own[metric] = 1 - (1 - right) * weight
    return list(scores)


class VerdictEvidence(Evidence):
    """The judge's verdict on a labelled triple."""

    verdict: Text

    def logged(self, row: Triple, signature: Signature, player: str) -> Sequence[Any]:
        return [self.verdict]


class Triples(ItemSetData):
    row_type = Triple
    setting = "lotbench_triples"
    option = "--lotbench-triples"
    name_key = "triples"

    def open(self, task: str, settings: Settings) -> TaskData:
        found = open_triples(setting(self.setting, settings), setting("lotbench_data", settings))
        chains = "given" if found.has_chains else "by-judge"
        signed = {"triples": found.name, "labels": found.labels, "data": found.digest, "chains": chains}
        return TaskData({task: found.triples}, signed)

    def candidates(self, sources: Sources, claimed: Signature) -> list[Settings]:
        triples, items = super().candidates(sources, claimed), sources.specs("lotbench_data")
        return [{**each, "lotbench_data": spec} for each in triples for spec in items]

    def fields_of(self, row: Triple) -> dict[str, Any]:
        doc = super().fields_of(row)
        return doc | {"item": {field: doc["item"][field] for field in Joke.__struct_fields__}}

    def place(self, row: Triple) -> Place:
        return Place(row.id, digest([row.item.caption, row.item.response, row.item.answer]))


@dataclass(frozen=True)
class JudgePrompt(Dialogue):
    protocol: str = f"{PROTOCOL_NAME}-{PROTOCOL}"
    older: bool = False
    threshold: float | None = None

    kind = "judging"

    def configured(self, settings: Settings) -> "JudgePrompt":
        return replace(self, threshold=share(THRESHOLD, settings))

    def as_signed(self, signature: Signature) -> "JudgePrompt":
        protocol = signature["protocol"] if is_older(signature, PROTOCOL_NAME) else self.protocol
        given = signature.get(THRESHOLD_FIELD)
        threshold = None if given is None else share(THRESHOLD, {THRESHOLD: given})
        return JudgePrompt(protocol, is_first(signature, PROTOCOL_NAME), threshold)

    @property
    def signed(self) -> Signature:
        return {"protocol": self.protocol} | signed_threshold(self.threshold)

    def texts(self, row: Triple) -> list[str]:
        return [condition_prompts(row.item, row.candidate)[0]]

    def target(self, row: Triple) -> str:
        return "yes" if row.daeso else "no"

    def converse(self, model: Model, rows: Sequence[Any], settings: Any, framing: Framing) -> list[str]:
        judge = as_judge(model, settings, framing.render, chat=framing.chat)
        return judge_triples(replace(judge, threshold=self.threshold), rows)

    def caveats(self, signature: Signature) -> list[str]:
        return protocol_caveats(signature, PROTOCOL_NAME)


@dataclass(frozen=True)
class VerdictScorer(Scorer):
    among: Sequence[Triple] = ()
    """The triples of all ranks."""

    evidence = VerdictEvidence
    metrics = _METRICS
    shown = tuple(name for name in _METRICS if name not in _HIDDEN)

    def opened(self, task: Task, settings: Settings, rows: Sequence[Any]) -> "VerdictScorer":
        return VerdictScorer(rows)

    def score(self, rows: Sequence[Triple], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        return score_triples(fetched(rows), [given.verdict for given in evidence], self.among)


_ABOUT = "How well the model does as LoTbench's judge."
TASK = Task("lotbench_daeso", _ABOUT, "lotbench_daeso", Triples(), JudgePrompt(), VerdictScorer())
