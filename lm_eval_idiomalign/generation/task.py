"""Writing the equivalent idiom, without the gloss, with it, or both ways."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import comparison_form, original_wording
from lm_eval_idiomalign.data.benchmark import DEMO, Benchmark
from lm_eval_idiomalign.generation import metrics, scorer_parts
from lm_eval_idiomalign.generation.judge import ROLE, IdiomJudge, Verdict
from lm_eval_idiomalign.generation.judge_sample import check_sample
from lm_eval_idiomalign.generation.meaning import Meaning
from lm_eval_idiomalign.generation.measuring import Attempt, Measured
from lm_eval_idiomalign.generation.prompts import (
    CONDITIONS,
    PROMPT_VERSION,
    Condition,
    as_shown,
    build_prompt,
)
from lm_eval_idiomalign.judge.check import JUDGE_FIELDS, check_fault
from lm_eval_idiomalign.judge.opening import open_judge
from lm_eval_idiomalign.models.model import Session
from lm_eval_idiomalign.readers.idiom.cues import PROMPT_OPENING
from lm_eval_idiomalign.tasks.evidence import Evidence, ReplyText, Strict
from lm_eval_idiomalign.tasks.idiom_data import IdiomData
from lm_eval_idiomalign.tasks.sampling import fair_order
from lm_eval_idiomalign.tasks.slicing import BY_DIRECTION, BY_TARGET
from lm_eval_idiomalign.tasks.sources import Sources
from lm_eval_idiomalign.tasks.task import REFUSED, Metric, Metrics, Prompt, Scorer, Settings, Task
from lm_eval_idiomalign.tasks.wordings import WITH_GLOSS, Wording, open_wording

Cosine = Annotated[float, Meta(ge=-1.001, le=1.001)]
LITE_PAIRS = 17
"""In each direction. The release's 72 then have 1,224."""

_JUDGED_METRICS = {
    "equivalent_rate": Metric(
        "Answers that are an idiom with the source's meaning, by the lexicon or the judge."
    ),
    "paraphrase_rate": Metric("Answers that the judge calls the right meaning in plain words.", False),
    "literal_rate": Metric("Answers that the judge calls a word-for-word rendering of the source.", False),
    "wrong_rate": Metric("All other answers, those with a fault among them.", False),
    "unjudged_rate": Metric("Answers on which the judge gave no verdict. They count as wrong too.", False),
}
_METRICS = {
    "mean_sim": Metric("The paper's MeanSim: the cosine of the answer and the reference."),
    "acc_70": Metric("The paper's Acc@.70: answers whose cosine is at least 0.70."),
    "acc_80": Metric("The paper's Acc@.80: answers whose cosine is at least 0.80."),
    "sim": Metric("How well the answer carries the source's meaning. A known equivalent gets full marks."),
    "known_idiom_rate": Metric("Answers that the lexicon holds as an idiom, whatever it means."),
    "chrf": Metric("The overlap of the answer's and the reference's character sequences."),
    "exact_match": Metric("Answers that are the reference, apart from case, punctuation and script."),
    "empty_rate": Metric("Replies that give no idiom.", False),
    "copy_rate": Metric("Answers that copy the source idiom.", False),
    "gloss_copy_rate": Metric("Answers that copy a gloss that was shown, and are no known idiom.", False),
    "off_target_rate": Metric("Answers in another language than the target.", False),
    "refused_rate": REFUSED,
}
_GAIN = "What the gloss adds to {}. An item counts 0 if either answer occurs in the gloss."
_JUDGED_GAINS = {"equivalent_rate_gain": Metric(_GAIN.format("equivalent_rate"), is_difference=True)}
_GAINS = {
    "sim_gain": Metric(_GAIN.format("sim"), is_difference=True),
    "sim_gain_unleaked": Metric("sim_gain where the gloss does not hold the reference.", is_difference=True),
    "mean_sim_gain": Metric("What the gloss adds to mean_sim.", is_difference=True),
}


class Generated(Strict, omit_defaults=True):
    reply: ReplyText
    cosine: Cosine
    meaning: Meaning | None = None
    """Scoring version 1 had `folded_cosine` in its place."""
    verdict: Verdict | None = None
    folded_cosine: Cosine | None = None


class GenerationEvidence(Evidence):
    """One answer to a condition, the one without the gloss first."""

    answers: Annotated[list[Generated], Meta(min_length=1, max_length=2)]

    @classmethod
    def of(cls, row: Pair, responses: Sequence[Any], readings: Sequence[Any] = ()) -> "GenerationEvidence":
        if not readings:  # Not measured yet.
            return cls(row.id, [Generated(reply, 0.0) for reply in responses])
        answers = []
        for reply, fields in zip(responses, map(msgspec.json.decode, readings), strict=True):
            kept = {name: fields[name] for name in Generated.__struct_fields__ if name in fields}
            answer = msgspec.convert(kept | {"reply": ""}, Generated)
            answers.append(msgspec.structs.replace(answer, reply=reply))
        return cls(row.id, answers)

    @property
    def replies(self) -> list[str]:
        return [answer.reply for answer in self.answers]


def lite_pairs(benchmark: Benchmark, pairs: list[Pair]) -> list[Pair]:
    return fair_order([pair for pair in pairs if pair.confirmed])[:LITE_PAIRS]


def asked_as_choice(benchmark: Benchmark, pairs: list[Pair]) -> list[Pair]:
    """Only the pairs that are multiple-choice items too, which keeps the demo short."""
    asked = {item.id for item in benchmark.mcq()}
    return [pair for pair in pairs if pair.id in asked]


@dataclass(frozen=True)
class Pairs(IdiomData):
    config: str = "pairs"
    select: Callable[[Benchmark, list[Any]], list[Any]] | None = lambda _, pairs: fair_order(pairs)

    def examples(self, rows: Sequence[Pair], settings: Settings) -> Sequence[Pair]:
        positions = _positions(self.benchmark(settings), self.config)
        return sorted(rows, key=lambda row: positions[row.id])


@lru_cache(maxsize=4)
def _positions(benchmark: Benchmark, config: str) -> dict[str, int]:
    return {row.id: position for position, row in enumerate(benchmark.rows(config))}


@dataclass(frozen=True)
class IdiomPrompt(Prompt):
    conditions: tuple[Condition, ...] = CONDITIONS
    wording: Wording | None = None

    takes_examples = True

    def configured(self, settings: Settings) -> "IdiomPrompt":
        return replace(self, wording=open_wording(setting("idiomalign_prompt", settings), WITH_GLOSS))

    def texts(self, row: Pair) -> list[str]:
        if not self.wording:
            return [build_prompt(row, condition).text for condition in self.conditions]
        idiom, shown = as_shown(row.source_idiom), {"nogloss": None, "gloss": as_shown(row.source_gloss)}
        return [self.wording.fill(row, source_idiom=idiom, gloss=shown[each]) for each in self.conditions]

    def target(self, row: Pair) -> str:
        return original_wording(row.target_idiom)

    def stop_text(self, row: Pair, examples: int) -> str | None:
        return self.wording.opening(row) if self.wording else PROMPT_OPENING

    @property
    def signed(self) -> Signature:
        return {"prompt": PROMPT_VERSION} | (self.wording.signed if self.wording else {})


@dataclass(frozen=True)
class IdiomScorer(Scorer):
    conditions: tuple[Condition, ...] = CONDITIONS
    judged: bool = False
    named: Signature = field(default_factory=dict)
    """The fields that name its embedders, its lexicon and its judge."""
    tools: Any = None
    run: tuple[Any, Settings] = (None, ())  # type: ignore[assignment]
    """The task and the settings with which it was opened."""
    judge: IdiomJudge | None = None

    evidence = GenerationEvidence
    first_version = 2
    has_tools = True
    readers = ("idiom",)

    def configured(self, settings: Settings) -> "IdiomScorer":
        return replace(self, judged=bool(setting("idiomalign_judge", settings)))

    def as_signed(self, signature: Signature) -> "IdiomScorer":
        named = {key: signature[key] for key in (*scorer_parts.FIELDS, *JUDGE_FIELDS) if key in signature}
        return replace(self, judged="judge" in signature, named=named)

    def opened(self, task: Any, settings: Settings, rows: Sequence[Any]) -> "IdiomScorer":
        tools = scorer_parts.open_scorer(task.data.benchmark(settings), task.data.config, settings)
        return replace(self, tools=tools, named=tools.signature, run=(task, settings))

    def with_judge(self, session: Session) -> "IdiomScorer":
        if not self.judged:
            return self
        task, settings = self.run
        sample = partial(check_sample, task.data.benchmark(settings), self.tools.measurer)
        judge = open_judge(ROLE.read(settings), session, sample)
        # The subtasks of a run share their verdicts, and one limit on those that cannot be read.
        shared = session.judges.setdefault(f"{judge.model.identity} on idioms", IdiomJudge(judge.decider))
        return replace(self, named=self.named | judge.signed, judge=shared)

    def found(self, task: Any, signature: Signature, sources: Sources) -> Scorer | None:
        benchmark = _find_benchmark(task.data, signature, sources)
        tools = scorer_parts.find_scorer(benchmark, task.data.config, signature, sources)
        usable = tools.is_whole or signature["scoring_version"] == str(self.version)
        return replace(self, tools=tools, named=self.named | tools.signature) if usable else None

    @property
    def signed(self) -> Signature:
        return {"scoring": "reply"} | self.named | metrics.LIBRARIES | super().signed

    @property
    def paired(self) -> bool:
        return len(self.conditions) > 1

    @property
    def metrics(self) -> Mapping[str, Metric]:
        own = _JUDGED_METRICS | _METRICS if self.judged else _METRICS
        if not self.paired:
            return own
        both = {f"{name}_{condition}": metric for name, metric in own.items() for condition in CONDITIONS}
        return both | (_JUDGED_GAINS if self.judged else {}) | _GAINS

    @property
    def shown(self) -> Sequence[str]:
        if self.paired and self.judged:
            return (*self.compared, "literal_rate_nogloss", "literal_rate_gloss", "sim_nogloss", "sim_gloss")
        if self.paired:
            return (*self.compared, "sim_gain_unleaked", "mean_sim_nogloss", "mean_sim_gloss")
        first = ("equivalent_rate", "literal_rate", "sim") if self.judged else ("sim", "known_idiom_rate")
        return (*first, *metrics.PAPER_METRICS, "exact_match")

    @property
    def compared(self) -> Sequence[str]:
        headline = "equivalent_rate" if self.judged else "sim"
        return [f"{headline}_{part}" for part in (*CONDITIONS, "gain")] if self.paired else [headline]

    def attempts(self, row: Pair, replies: Sequence[str]) -> list[Attempt]:
        if len(replies) != len(self.conditions):
            raise IdiomAlignError(f"item {row.id} has {len(replies)} answers, not {len(self.conditions)}")
        return [Attempt(row, *each) for each in zip(self.conditions, replies, strict=True)]

    def measure(self, rows: Sequence[Pair], evidence: Sequence[Any]) -> list[Any]:
        responses = [given.replies for given in evidence]
        attempts = [one for each in zip(rows, responses, strict=True) for one in self.attempts(*each)]
        measured = iter(self.tools.measurer.measure(attempts, self.judge))
        return [
            GenerationEvidence(row.id, [Generated(reply, *next(measured)) for reply in replies])
            for row, replies in zip(rows, responses, strict=True)
        ]

    def readings(self, row: Pair, evidence: GenerationEvidence) -> list[str]:
        """JSON, because the harness logs a filter's result as text."""
        readings = []
        for attempt, measured in self._measured(row, evidence):
            fields = {
                "condition": attempt.condition,
                "answer": attempt.idiom,
                "fault": attempt.fault(known=bool(measured.meaning.relation)),
                "reason": metrics.reason(attempt, measured.meaning),
                **msgspec.to_builtins(measured._asdict()),
            }
            readings.append(json.dumps(fields, ensure_ascii=False))
        return readings

    def answers(self, row: Pair, evidence: GenerationEvidence) -> Sequence[object]:
        attempts = self.attempts(row, evidence.replies)
        return [comparison_form(attempt.idiom, row.target_lang) for attempt in attempts]

    def _measured(self, row: Pair, evidence: GenerationEvidence) -> list[tuple[Attempt, Measured]]:
        found = []
        for attempt, given in zip(self.attempts(row, evidence.replies), evidence.answers, strict=True):
            if given.meaning is None:
                raise IdiomAlignError(f"item {row.id} has an answer without its meaning")
            found.append((attempt, Measured(given.cosine, given.meaning, given.verdict)))
        return found

    def score(self, rows: Sequence[Pair], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        scores: list[Metrics] = []
        for row, given in zip(rows, evidence, strict=True):
            both = self._measured(row, given)
            own = [metrics.score_attempt(*each, judged=self.judged) for each in both]
            scores.append(metrics.contrast([attempt for attempt, _ in both], own) if self.paired else own[0])
        return scores

    def audit(self, rows: Sequence[Pair], evidence: Sequence[Any], tolerance: float) -> None:
        found = [one for each in zip(rows, evidence, strict=True) for one in self._measured(*each)]
        self.tools.audit(*zip(*found, strict=True), tolerance)
        verdicts: dict[tuple[str, str], Verdict] = {}
        for attempt, (_, _, verdict) in found:
            key = attempt.pair.id, comparison_form(attempt.idiom, attempt.pair.target_lang)
            if verdict and verdicts.setdefault(key, verdict) != verdict:
                raise IdiomAlignError(f"item {attempt.pair.id} has two verdicts on one answer")

    def unchecked(self, signature: Signature) -> list[str]:
        verdicts = ["The verdicts are the submitter's own: the judge was not asked again."]
        return list(self.tools.unchecked()) + (verdicts if self.judged else [])

    def unsubmittable(self, signature: Signature) -> str | None:
        if self.judged and signature.get("scoring_version", "1") == "1":
            return "it names a judge, which its scoring version did not have"
        return check_fault(signature) if self.judged else None

    def caveats(self, signature: Signature) -> list[str]:
        return [fault] if self.judged and (fault := check_fault(signature)) else []


def _find_benchmark(data: IdiomData, signature: Signature, sources: Sources) -> Benchmark | None:
    label = signature.get("data")
    # With no data named the release is downloaded, which helps only if it is the one.
    specs = [spec for spec in sources.specs(data.setting) if spec or label == "release"]
    for spec in [DEMO] if data.pinned or label == DEMO else specs:
        with suppress(IdiomAlignError):  # The reader's next dataset may be the one.
            benchmark = data.benchmark({data.setting: spec})
            if benchmark.digest(data.config) == signature.get(data.hash_key):
                return benchmark
    return None


def _task(name: str, about: str, data: Pairs, conditions: tuple[Condition, ...] = CONDITIONS) -> Task:
    parts = IdiomPrompt(conditions), IdiomScorer(conditions)
    return Task(f"gidiomalign_{name}", f"Writing the idiom {about}.", "generation", data, *parts)


_BOTH, _ALL = "without the gloss and with it", Pairs(slicing=BY_DIRECTION)
_UNCONFIRMED = "confirmed pairs. A third language or `idiomalign review` confirms them."

TASKS = (
    _task("gen", _BOTH, _ALL),
    _task("gen_nogloss", "without the gloss", _ALL, ("nogloss",)),
    _task("gen_gloss", "with the gloss", _ALL, ("gloss",)),
    _task(
        "gen_lite",
        f"{_BOTH}, on a fixed sample of the confirmed pairs",
        replace(_ALL, select=lite_pairs, lacking=_UNCONFIRMED),
    ),
    _task("gen_extra", f"{_BOTH}, on the paper's additional languages", Pairs("pairs_extra", BY_TARGET)),
    _task("demo_gen", f"{_BOTH}, on the demo set", Pairs(pinned=DEMO, select=asked_as_choice)),
)
