"""Scores generated idioms by the answer key, the paper's embedder and perhaps a judge."""

import json
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache, partial
from importlib.util import find_spec
from typing import Annotated, Any

import msgspec
from msgspec import Meta

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.data.answers import AnswerKey, answer_key, shipped_key
from lm_eval_idiomalign.data.benchmark import DEMO, Benchmark
from lm_eval_idiomalign.embedding.embedder import Embedder
from lm_eval_idiomalign.embedding.loading import NO_EMBEDDER, load_embedder
from lm_eval_idiomalign.generation import audit, metrics
from lm_eval_idiomalign.generation.judge import Case, IdiomJudge, check_sample, read_judge
from lm_eval_idiomalign.generation.metrics import GAINS, Attempt, Generated, contrast, score_attempt
from lm_eval_idiomalign.generation.prompts import CONDITIONS, Condition
from lm_eval_idiomalign.judge.check import JUDGE_FIELDS, check_fault
from lm_eval_idiomalign.judge.opening import Judge, open_judge
from lm_eval_idiomalign.models.model import Session
from lm_eval_idiomalign.tasks.evidence import Evidence
from lm_eval_idiomalign.tasks.idiom_data import IdiomData, sliced
from lm_eval_idiomalign.tasks.sources import Sources
from lm_eval_idiomalign.tasks.task import Metric, Metrics, Scorer, Settings

_PARTIAL = ",partial"
"""Follows the hash of a key that does not cover the task."""
EMBEDDER_FIELDS = ("embedder", "embedder_revision")
_UNRANKED = (
    "No answer key covers these items, and nearness to the reference does not tell a right idiom from a "
    "wrong one, so these scores have no rank. For one, run gidiomalign_gen_lite or name a judge."
)
_FIELDS = ("answers", *EMBEDDER_FIELDS, "cosines", "verdicts", *JUDGE_FIELDS)
_REMOVED_FIELDS = ("sim_embedder", "sim_embedder_revision", "lexicon")
"""Of scoring version 2. Rescoring drops them."""


class GenerationEvidence(Evidence):
    """One answer to a condition, the one without the gloss first."""

    answers: Annotated[list[Generated], Meta(min_length=1, max_length=2)]

    @classmethod
    def of(cls, row: Pair, responses: Sequence[Any], readings: Sequence[Any] = ()) -> "GenerationEvidence":
        if not readings:  # Not measured yet.
            return cls(row.id, [Generated(reply) for reply in responses])
        answers = []
        for reply, fields in zip(responses, map(msgspec.json.decode, readings), strict=True):
            kept = {name: fields[name] for name in Generated.__struct_fields__ if name in fields}
            answer = msgspec.convert(kept | {"reply": ""}, Generated)
            answers.append(msgspec.structs.replace(answer, reply=reply))
        return cls(row.id, answers)

    @property
    def replies(self) -> list[str]:
        return [answer.reply for answer in self.answers]


@dataclass(frozen=True)
class IdiomScorer(Scorer):
    conditions: tuple[Condition, ...] = CONDITIONS
    made_for_key: bool = False
    """Whether the package's key was written for all of the task's items."""
    judged: bool = False
    named: Signature | None = None
    """The fields that name its tools, once they are known. A reader of stored scores may lack any tool."""
    key: AnswerKey | None = None
    embedder: Embedder | None = None
    judge: IdiomJudge | None = None
    open_judge: Callable[[Session], Judge] | None = None

    evidence = GenerationEvidence
    first_version = 3
    has_tools = True
    readers = ("idiom", "verdict")

    # Its tools

    def configured(self, settings: Settings) -> "IdiomScorer":
        return replace(self, judged=bool(setting("idiomalign_judge", settings)))

    def as_signed(self, signature: Signature) -> "IdiomScorer":
        named = {key: signature[key] for key in (*_FIELDS, *_REMOVED_FIELDS) if key in signature}
        return replace(self, judged="judge" in signature, named=named)

    def opened(self, task: Any, settings: Settings, rows: Sequence[Any]) -> "IdiomScorer":
        benchmark, spec = task.data.benchmark(settings), setting("idiomalign_embedder", settings)
        named = {"answers": _key_field(task.data, task.name, benchmark, self.made_for_key)}
        # The harness turns `idiomalign_embedder=none` into None.
        declined = settings.get("idiomalign_embedder", "") is None or str(spec or "").lower() == NO_EMBEDDER
        needless = not spec and replace(self, named=named).ranked and not find_spec("sentence_transformers")
        embedder = None if declined or needless else load_embedder(spec)
        named |= {"embedder": embedder.name, "embedder_revision": embedder.revision} if embedder else {}

        def judge(session: Session) -> Judge:
            return open_judge(read_judge(settings), session, partial(check_sample, benchmark))

        return replace(self, named=named, key=answer_key(benchmark), embedder=embedder, open_judge=judge)

    def with_judge(self, session: Session) -> "IdiomScorer":
        if not (self.judged and self.open_judge):
            return self
        judge = self.open_judge(session)
        # The subtasks of a run share their verdicts, and one limit on those that cannot be read.
        shared = session.judges.setdefault(f"{judge.model.identity} on idioms", IdiomJudge(judge.decider))
        return replace(self, named=(self.named or {}) | judge.signed, judge=shared)

    def found(self, task: Any, signature: Signature, sources: Sources) -> Scorer:
        """Older scores get today's key. They keep their verdicts, and cosines that cannot be made again."""
        named = {key: signature[key] for key in _FIELDS if key in signature}
        if benchmark := _named_benchmark(task.data, signature, sources):
            key = answer_key(benchmark)
            signed = _key_field(task.data, task.name, benchmark, self.made_for_key)
        else:
            covered = signature.get("data") in ((DEMO, "release") if self.made_for_key else (DEMO,))
            key, signed = shipped_key(), shipped_key().digest + ("" if covered else _PARTIAL)
        embedder = sources.embedder(*(named.get(name, "") for name in EMBEDDER_FIELDS))
        if (version := signature["scoring_version"]) != str(self.version):
            kept = {"verdicts": self.judged, "cosines": "embedder" in named and not embedder}
            named = {name: f"version {version}" for name in kept if kept[name]} | named | {"answers": signed}
        return replace(
            self, named=named, key=key if named.get("answers") == signed else None, embedder=embedder
        )

    @property
    def signed(self) -> Signature:
        return {"scoring": "reply"} | (self.named or {}) | metrics.LIBRARIES | super().signed

    # Its metrics

    @property
    def by_key(self) -> bool:
        """Whether the key covers the task."""
        if self.named is None:
            return self.made_for_key
        return not self.named.get("answers", _PARTIAL).endswith(_PARTIAL)

    @property
    def embeds(self) -> bool:
        return self.named is None or "embedder" in self.named

    @property
    def ranked(self) -> bool:
        return self.judged or self.by_key

    @property
    def incidental(self) -> tuple[str, ...]:
        return (*EMBEDDER_FIELDS, "cosines") if self.ranked else ()

    def in_conditions(self, *names: str) -> list[str]:
        """A task with both conditions reports each metric twice."""
        return (
            [f"{name}_{each}" for name in names for each in CONDITIONS] if self.conditions[1:] else [*names]
        )

    @cached_property
    def metrics(self) -> Mapping[str, Metric]:
        own = metrics.described(judged=self.judged, embeds=self.embeds)
        gains = {f"{name}_gain": gain for name, gain in GAINS.items() if name in own and self.conditions[1:]}
        return {each: metric for name, metric in own.items() for each in self.in_conditions(name)} | gains

    @property
    def compared(self) -> Sequence[str]:
        unranked = "mean_sim" if self.embeds else "chrf"
        first = "equivalent_rate" if self.judged else "key_acc" if self.by_key else unranked
        return [name for name in (*self.in_conditions(first), f"{first}_gain") if name in self.metrics]

    @property
    def shown(self) -> Sequence[str]:
        beside = (
            "literal_rate" if self.judged else "acc_80" if self.embeds and not self.by_key else "copy_rate"
        )
        return [*self.compared, *self.in_conditions(beside)]

    def counts(self, values: Mapping[str, Sequence[float | None]]) -> dict[str, int]:
        return {"keyed_items": sum(value is not None for value in values[self.in_conditions("key_acc")[0]])}

    # Scoring

    def attempts(self, row: Pair, evidence: GenerationEvidence) -> list[tuple[Attempt, Generated]]:
        if len(answers := evidence.answers) != len(self.conditions):
            raise IdiomAlignError(f"item {row.id} has {len(answers)} answers, not {len(self.conditions)}")
        return [
            (Attempt(row, at, given.reply), given) for at, given in zip(self.conditions, answers, strict=True)
        ]

    @property
    def known_key(self) -> AnswerKey | None:
        """The key of stored scores, if it was found or is the package's."""
        is_shipped = self.signed.get("answers", "").startswith(shipped_key().digest)
        return self.key or (shipped_key() if is_shipped else None)

    def accepted(self, row: Pair) -> Sequence[str]:
        return self.key.accepted.get(row.id, ()) if self.key else ()

    def measure(self, rows: Sequence[Pair], evidence: Sequence[Any]) -> list[Any]:
        given = [one for each in zip(rows, evidence, strict=True) for one in self.attempts(*each)]
        cosines: Sequence[float | None] = [old.cosine if self.embeds else None for _, old in given]
        if self.embedder:
            cosines = self.embedder.cosines([attempt.compared_texts for attempt, _ in given])
        unsettled, found = [], []
        for (attempt, old), cosine in zip(given, cosines, strict=True):
            found.append(new := Generated(old.reply, cosine, attempt.is_among(self.accepted(attempt.pair))))
            if self.judged and not self.judge:
                settled = old.in_key or (old.meaning and old.meaning.is_equivalent)
                new.verdict = old.verdict or ("equivalent" if settled else "wrong")
            elif self.judge and not attempt.verdict(new):
                unsettled.append((new, Case(attempt.pair, self.accepted(attempt.pair), attempt.idiom)))
        if self.judge:
            verdicts = self.judge.verdicts([case for _, case in unsettled])
            for (new, _), verdict in zip(unsettled, verdicts, strict=True):
                new.verdict = verdict
        size = len(self.conditions)
        return [GenerationEvidence(row.id, found[n * size : (n + 1) * size]) for n, row in enumerate(rows)]

    def readings(self, row: Pair, evidence: GenerationEvidence) -> list[str]:
        """JSON, because the harness logs a filter's result as text."""
        fields = (
            {"condition": attempt.condition, "answer": attempt.idiom, "fault": attempt.fault(given)}
            | {"in_key": given.in_key, "cosine": given.cosine, "verdict": given.verdict}
            for attempt, given in self.attempts(row, evidence)
        )
        return [json.dumps(each, ensure_ascii=False) for each in fields]

    def answers(self, row: Pair, evidence: GenerationEvidence) -> Sequence[Any]:
        return [
            comparison_form(attempt.idiom, row.target_lang) for attempt, _ in self.attempts(row, evidence)
        ]

    def score(self, rows: Sequence[Pair], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        scores: list[Metrics] = []
        for both in map(self.attempts, rows, evidence):
            own = [score_attempt(*each, judged=self.judged) for each in both]
            scores.append(contrast([attempt for attempt, _ in both], own) if own[1:] else own[0])
        return scores

    # Checking stored scores

    def audit(self, rows: Sequence[Pair], evidence: Sequence[Any], tolerance: float) -> None:
        if not self.key:
            raise IdiomAlignError(
                "it was scored by another answer key. Name the dataset that holds it with --data."
            )
        given = [one for each in zip(rows, evidence, strict=True) for one in self.attempts(*each)]
        audit.check_key(given, self.key)
        if "verdicts" not in self.signed:
            audit.check_verdicts(given)
        if self.embeds and "cosines" not in self.signed:
            audit.check_cosines(given, self.embedder, tolerance)

    def unchecked(self, signature: Signature) -> list[str]:
        notes = ["The verdicts are the submitter's own: the judge was not asked again."] * self.judged
        if self.embeds and ("cosines" in signature or not self.embedder):
            name = signature.get("embedder")
            notes.append(f"The cosines are the submitter's own: they were not embedded again with {name}.")
        return notes

    def unsubmittable(self, signature: Signature) -> str | None:
        if self.judged and signature.get("scoring_version", "1") == "1":
            return "it names a judge, which its scoring version did not have"
        return check_fault(signature) if self.judged else None

    def caveats(self, signature: Signature) -> list[str]:
        notes = [] if self.ranked else [_UNRANKED]
        notes += [] if self.embeds else ["There is no embedder, so the paper's three metrics are left out."]
        kept = (name for name in ("verdicts", "cosines") if name in signature)
        notes += [
            f"The {name} are those of scoring {signature[name][:20]}, and were not made again."
            for name in kept
        ]
        return notes + ([fault] if self.judged and (fault := check_fault(signature)) else [])


@lru_cache(maxsize=32)
def _key_field(data: IdiomData, task: str, benchmark: Benchmark, made_for_key: bool) -> str:
    """The key must reach every direction. The package's counts only for the tasks that it was made for."""
    key = answer_key(benchmark)
    counts = key.accepted if made_for_key or benchmark.label(data.config) == DEMO else key.own
    rows = [row for own in sliced(data, task, benchmark).rows.values() for row in own]
    keyed = {row.direction for row in rows if row.id in counts and key.accepted[row.id]}
    return key.digest + ("" if keyed == {row.direction for row in rows} else _PARTIAL)


def _named_benchmark(data: IdiomData, signature: Signature, sources: Sources) -> Benchmark | None:
    """The dataset of stored scores, if the reader names it. Only such a one can have a key of its own."""
    for spec in filter(None, sources.specs(data.setting)):
        with suppress(IdiomAlignError):  # The reader's next dataset may be the one.
            benchmark = data.benchmark({data.setting: spec})
            if benchmark.digest(data.config) == signature.get(data.hash_key):
                return benchmark
    return None
