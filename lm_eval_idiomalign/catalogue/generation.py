"""Writing the equivalent idiom, without the gloss, with it, or both ways."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from lm_eval_idiomalign.catalogue import meaning
from lm_eval_idiomalign.catalogue.evidence import Evidence, ReplyText, Strict
from lm_eval_idiomalign.catalogue.idioms import IdiomTask
from lm_eval_idiomalign.catalogue.meaning import MeaningScorer
from lm_eval_idiomalign.catalogue.metric import REFUSED, Metric
from lm_eval_idiomalign.catalogue.sources import Sources
from lm_eval_idiomalign.catalogue.task import Metrics, Responses, Scorer, Settings, Task, variant
from lm_eval_idiomalign.catalogue.wordings import WITH_GLOSS
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.judge_check import check_fault
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.data.benchmark import DEMO, Benchmark
from lm_eval_idiomalign.data.rows import Pair
from lm_eval_idiomalign.generation import metrics
from lm_eval_idiomalign.generation.judging import Verdict
from lm_eval_idiomalign.generation.meaning import Meaning
from lm_eval_idiomalign.generation.measuring import Attempt, Measured
from lm_eval_idiomalign.generation.pairs import fair_order, original_wording
from lm_eval_idiomalign.generation.prompts import (
    CONDITIONS,
    OPENING,
    PROMPT_VERSION,
    Condition,
    as_shown,
    build_prompt,
)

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


def in_fair_order(benchmark: Benchmark, pairs: list[Pair]) -> list[Pair]:
    return fair_order(pairs)


def lite_pairs(benchmark: Benchmark, pairs: list[Pair]) -> list[Pair]:
    return fair_order([pair for pair in pairs if pair.confirmed])[:LITE_PAIRS]


def asked_as_choice(benchmark: Benchmark, pairs: list[Pair]) -> list[Pair]:
    """Only the pairs that are multiple-choice items too, which keeps the demo short."""
    asked = {item.id for item in benchmark.mcq()}
    return [pair for pair in pairs if pair.id in asked]


@dataclass(frozen=True, eq=False, kw_only=True)
class Generation(IdiomTask):
    config: str = "pairs"
    select: Callable[[Benchmark, list[Any]], list[Any]] | None = in_fair_order
    conditions: tuple[Condition, ...] = CONDITIONS
    judged: bool = False

    protocol = "generation"
    row_type = Pair
    form = WITH_GLOSS
    evidence = GenerationEvidence
    scoring_version = 2
    facts = (*IdiomTask.facts, *meaning.FIELDS, "judge", "judge_id")

    def configured(self, settings: Settings) -> Task:
        task = super().configured(settings)
        return variant(task, judged=True) if setting("idiomalign_judge", settings) else task

    def as_signed(self, signature: Signature) -> Task:
        task = super().as_signed(signature)
        return variant(task, judged=True) if "judge" in signature else task

    @property
    def paired(self) -> bool:
        return len(self.conditions) > 1

    def why_empty(self) -> str:
        if self.select is lite_pairs:
            return (
                "the dataset has no confirmed pairs. A third language or `idiomalign review` confirms them."
            )
        return super().why_empty()

    def examples(self, rows: Sequence[Pair], settings: Settings) -> Sequence[Pair]:
        positions = _positions(self.benchmark(settings), self.config)
        return sorted(rows, key=lambda row: positions[row.id])

    def target_idioms(self, row: Pair) -> tuple[str, ...]:
        return (row.target_idiom,)

    def prompts(self, row: Pair, signature: Signature) -> list[str]:
        if not self.wording:
            return [build_prompt(row, condition).text for condition in self.conditions]
        idiom, shown = as_shown(row.source_idiom), {"nogloss": None, "gloss": as_shown(row.source_gloss)}
        return [self.wording.fill(row, source_idiom=idiom, gloss=shown[each]) for each in self.conditions]

    def target(self, row: Pair) -> str:
        return original_wording(row.target_idiom)

    def stop_text(self, row: Pair, examples: int) -> str | None:
        return self.wording.opening(row) if self.wording else OPENING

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

    def open_scorer(self, settings: Settings) -> MeaningScorer:
        return meaning.open_scorer(self.benchmark(settings), self.config, settings)

    def find_scorer(self, signature: Signature, sources: Sources) -> Scorer | None:
        scorer = meaning.find_scorer(
            self._find_benchmark(signature, sources), self.config, signature, sources
        )
        return scorer if scorer.is_whole or self.scored_as_today(signature) else None

    def _find_benchmark(self, signature: Signature, sources: Sources) -> Benchmark | None:
        data = signature.get("data")
        # With no data named the release is downloaded, which helps only if it is the one.
        specs = [spec for spec in sources.specs(self.data_setting) if spec or data == "release"]
        for spec in [DEMO] if self.data or data == DEMO else specs:
            with suppress(IdiomAlignError):  # The reader's next dataset may be the one.
                benchmark = self.benchmark({self.data_setting: spec})
                if benchmark.digest(self.config) == signature.get(self.hash_key):
                    return benchmark
        return None

    def attempts(self, row: Pair, replies: Sequence[str]) -> list[Attempt]:
        if len(replies) != len(self.conditions):
            raise IdiomAlignError(f"item {row.id} has {len(replies)} answers, not {len(self.conditions)}")
        return [Attempt(row, *each) for each in zip(self.conditions, replies, strict=True)]

    def measure(self, rows: Sequence[Pair], responses: Sequence[Responses], scorer: Any) -> list[Any]:
        attempts = [one for each in zip(rows, responses, strict=True) for one in self.attempts(*each)]
        measured = iter(scorer.measurer.measure(attempts, scorer.judge))
        return [
            GenerationEvidence(row.id, [Generated(reply, *next(measured)) for reply in replies])
            for row, replies in zip(rows, responses, strict=True)
        ]

    def measure_again(self, rows: Sequence[Pair], evidence: Sequence[Any], scorer: Scorer) -> list[Any]:
        return self.measure(rows, [self.replies(given) for given in evidence], scorer)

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

    def recall(self, row: Pair, responses: Responses, readings: Sequence[Any]) -> GenerationEvidence:
        answers = []
        for reply, fields in zip(responses, map(msgspec.json.decode, readings), strict=True):
            kept = {name: fields[name] for name in Generated.__struct_fields__ if name in fields}
            answers.append(
                msgspec.structs.replace(msgspec.convert(kept | {"reply": ""}, Generated), reply=reply)
            )
        return GenerationEvidence(row.id, answers)

    def replies(self, evidence: GenerationEvidence) -> list[str]:
        return [answer.reply for answer in evidence.answers]

    def answers(self, row: Pair, evidence: GenerationEvidence) -> Sequence[object]:
        attempts = self.attempts(row, self.replies(evidence))
        return [comparison_form(attempt.idiom, row.target_lang) for attempt in attempts]

    def _measured(self, row: Pair, evidence: GenerationEvidence) -> list[tuple[Attempt, Measured]]:
        found = []
        for attempt, given in zip(self.attempts(row, self.replies(evidence)), evidence.answers, strict=True):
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

    def audit(self, rows: Sequence[Pair], evidence: Sequence[Any], scorer: Any, tolerance: float) -> None:
        found = [one for each in zip(rows, evidence, strict=True) for one in self._measured(*each)]
        scorer.audit(*zip(*found, strict=True), tolerance)
        verdicts: dict[tuple[str, str], Verdict] = {}
        for attempt, (_, _, verdict) in found:
            key = attempt.pair.id, comparison_form(attempt.idiom, attempt.pair.target_lang)
            if verdict and verdicts.setdefault(key, verdict) != verdict:
                raise IdiomAlignError(f"item {attempt.pair.id} has two verdicts on one answer")

    def unchecked(self, signature: Signature, scorer: Any) -> list[str]:
        verdicts = ["The verdicts are the submitter's own: the judge was not asked again."]
        return scorer.unchecked() + (verdicts if self.judged else [])

    def unsubmittable(self, signature: Signature) -> str | None:
        if self.judged and not self.scored_as_today(signature):
            return "it names a judge, which its scoring version did not have"
        return check_fault(signature) if self.judged else None

    def caveats(self, signature: Signature) -> list[str]:
        fault = check_fault(signature) if self.judged else None
        return super().caveats(signature) + ([fault] if fault else [])

    def asking(self, chosen: Signature) -> Signature:
        return {"prompt": PROMPT_VERSION}

    def scoring(self, chosen: Signature) -> Signature:
        named = {key: chosen[key] for key in (*meaning.FIELDS, "judge", "judge_id") if key in chosen}
        return {"scoring": self.template, **named, **metrics.LIBRARIES, **super().scoring(chosen)}


@lru_cache(maxsize=4)
def _positions(benchmark: Benchmark, config: str) -> dict[str, int]:
    return {row.id: position for position, row in enumerate(benchmark.rows(config))}
