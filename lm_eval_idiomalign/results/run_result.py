"""One stored run's result on one task, from its samples or, failing those, from its results file."""

import math
import os
import re
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.signature import Signature, format_signature, with_scoring_version
from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.core.text import digest, one_line, original_wording
from lm_eval_idiomalign.data.benchmark import DEMO, Benchmark, open_benchmark
from lm_eval_idiomalign.results import privacy
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.runs import Run, Sample, refusing
from lm_eval_idiomalign.results.scored import Keep, Scored, everything, interval
from lm_eval_idiomalign.tasks.registry import task_of
from lm_eval_idiomalign.tasks.slicing import subtasks_under
from lm_eval_idiomalign.tasks.sources import Sources

FRAMING = ("fewshot", "chat", "system")
_DIRECTION = re.compile("[a-z]{2,3}_[a-z]{2,3}|_")


@dataclass(eq=False, kw_only=True)
class RunResult(TaskResult):
    """It has no items until `load`, and none for a run without samples."""

    run: Run
    subtasks: list[str] = field(default_factory=list)
    model: str = ""
    """In a report, the model's name."""
    control: "RunResult | None" = None
    """The same model on the same items with the source idiom withheld, if a report has that run too."""
    sources: Sources = field(default_factory=Sources)
    """The reader's data and embedders, from `load`."""

    @property
    def title(self) -> str:
        """The task, with the wording that the user chose."""
        wording = self.signature.get("wording")
        return one_line(f"{self.task.name}, wording {wording}" if wording else self.task.name)

    @property
    def measure(self) -> Signature:
        """The languages only choose items, and runs are compared on those that they share."""
        return {key: value for key, value in super().measure.items() if key != "languages"}

    @property
    def asking(self) -> tuple[str | None, ...]:
        """The run's own settings that can change a reply."""
        return tuple(self.signature.get(key) for key in (*FRAMING, "decoding"))

    @cached_property
    def ids(self) -> frozenset[str]:
        """The items that it scored. Empty without samples. Read it only after `load`."""
        return frozenset(row.id for rows in self.rows.values() for row in rows)

    @property
    def decoding(self) -> dict[str, Any]:
        return self.run.raw.configs[self.subtasks[0]].get("generation_kwargs") or {}

    @property
    def public_signature(self) -> Signature:
        return privacy.public_signature(self.signature, self.decoding)

    @property
    def size(self) -> int:
        return sum(self.run.raw.counts[subtask].effective for subtask in self.subtasks)

    @property
    def full_size(self) -> int:
        return sum(self.run.raw.counts[subtask].original for subtask in self.subtasks)

    @property
    def is_part(self) -> bool:
        """Whether it ran only some directions, so that its figure is not that of the whole task."""
        return self.task.name not in self.run.raw.results or "languages" in self.signature

    @property
    def directions(self) -> set[tuple[str, str]]:
        return super().directions or set(map(self._languages, self.subtasks))

    def redactor(self) -> Callable[[str], str]:
        # Kept apart, since they share keys such as `model`.
        metadata = self.run.metadata(self.subtasks[0])
        return privacy.redactor(
            {"model": self.run.model_args, "subtask": metadata, "decoding": self.decoding}
        )

    def recall(self, subtask: str, samples: list[Sample]) -> tuple[list[Any], list[Any]]:
        """The rows and the evidence in a subtask's samples, without the run's keys, addresses and paths."""
        redact, rows = self.redactor(), self._rows(subtask, samples)
        with self.reading(subtask):
            return rows, [
                self.task.scorer.evidence.of(row, sample.responses(redact), sample.filtered_resps)
                for row, sample in zip(rows, samples, strict=True)
            ]

    def load(self, sources: Sources, *, scores_only: bool = False) -> None:
        """Read the samples, and score them again if their scoring is older than today's.

        For `scores_only` the run must have samples, and only the compared metrics are read.
        """
        self.sources = sources
        if not (scores_only or all(map(self.run.sample_file, self.subtasks))):
            return
        metrics = self.task.scorer.compared if scores_only else self.task.metrics
        for subtask in self.subtasks:
            samples = self.run.samples(subtask, metrics)
            if scores_only and not self.outdated:
                self.rows[subtask] = self._rows(subtask, samples)
            else:
                self.rows[subtask], self.evidence[subtask] = self.recall(subtask, samples)
            values = dict(
                zip(metrics, zip(*(sample.values for sample in samples), strict=True), strict=False)
            )
            self.scored[subtask] = Scored(list(map(self.task.data.place, self.rows[subtask])), values)
            if not all(_DIRECTION.fullmatch("_".join(ends)) for ends in self.scored[subtask].directions):
                raise IdiomAlignError(
                    f"{self.run.sample_file(subtask)} has an item without its language codes"
                )
            metric = self.task.headline
            found, due = interval({subtask: self.scored[subtask]}, metric), self.run.reported(subtask, metric)
            if found and due and not math.isclose(found.mean, due.mean, abs_tol=1e-9):
                raise IdiomAlignError(
                    f"{self.run.sample_file(subtask)} does not give the {metric} in {self.run.path}"
                )
        self.update(sources)

    def reading(self, subtask: str) -> AbstractContextManager[None]:
        return refusing(f"{self.run.sample_file(subtask)} does not hold samples of {self.task.name}")

    def over(self, metric: str, keep: Keep = everything, *, by_items: bool = False) -> Interval | None:
        """The metric over the directions that `keep` chooses: from the samples, or else as reported."""
        if self.scored:
            return super().over(metric, keep, by_items=by_items)
        weighted = by_items or self.task.data.slicing.by_items
        subtasks = {subtask for subtask in self.subtasks if keep(*self._languages(subtask))}
        if weighted == self.task.data.slicing.by_items:
            for name in (*subtasks, *self.run.raw.group_subtasks):
                under = set(subtasks_under(name, self.run.raw.group_subtasks))
                if under == subtasks and (found := self.run.reported(name, metric)):
                    return found
        # Subtasks share pairs, so their errors cannot be combined without the items.
        means = {subtask: found.mean for subtask in subtasks if (found := self.run.reported(subtask, metric))}
        weights = {subtask: self.run.raw.counts[subtask].effective if weighted else 1 for subtask in means}
        total = math.fsum(means[k] * weights[k] for k in means)
        return Interval(total / sum(weights.values())) if means else None

    def own_folder(self, setting: str) -> list[str]:
        """The folder that the run names, if any. It may be a stranger's run, so it names nothing to fetch."""
        own = str(self.run.metadata(self.subtasks[0]).get(setting) or "")
        return [own] if os.path.isdir(own) else []

    def gloss(self, language: str, idiom: str) -> str:
        """Empty if the dataset has none, or is not at hand."""
        return self._glosses.get((language, original_wording(idiom)), "")

    @cached_property
    def _glosses(self) -> Mapping[tuple[str, str], str]:
        label = self.signature.get("data")
        named = [DEMO] if label == DEMO else self.own_folder("idiomalign_data")
        for spec in (*named, *self.sources.specs("idiomalign_data")):
            if spec or label == "release":
                with suppress(IdiomAlignError, OSError):
                    return _glosses(open_benchmark(spec))
        return {}

    def _rows(self, subtask: str, samples: list[Sample]) -> list[Any]:
        with self.reading(subtask):
            return [msgspec.convert(sample.doc, self.task.data.row_type) for sample in samples]

    def _languages(self, subtask: str) -> tuple[str, str]:
        return self.task.languages(subtask) or ("", "")


@lru_cache(maxsize=2)
def _glosses(benchmark: Benchmark) -> dict[tuple[str, str], str]:
    return {(p.source_lang, original_wording(p.source_idiom)): p.source_gloss for p in benchmark.pairs()}


def results_of(run: Run) -> list[RunResult]:
    """Subtasks of one task that were run with different settings are different outcomes."""
    found: dict[tuple[str, str], RunResult] = {}
    for subtask in run.raw.configs:
        task, signature = task_of(subtask), run.metadata(subtask).get("signature")
        predict_only = "bypass,none" in run.raw.results.get(subtask, {})
        if task and signature and not predict_only:
            task = task.as_signed(signature)
            if not run.reported(subtask, task.headline):
                raise IdiomAlignError(f"{run.path}: the {task.headline} of {subtask} is not a number")
            if signature.get("prompt") == "custom" and "wording" not in signature:
                signature = signature | {"wording": _saved_wording(run, subtask)}
            key = (task.name, format_signature(signature))
            found.setdefault(key, RunResult(task, with_scoring_version(signature), run=run)).subtasks.append(
                subtask
            )
    for result in found.values():
        usage = [run.metadata(subtask).get("usage", {}) for subtask in result.subtasks]
        replies, reused = (sum(own.get(key, 0) for own in usage) for key in ("replies", "reused"))
        result.reused = reused / replies if replies else None
    return list(found.values())


def by_task(run: Run) -> dict[str, RunResult]:
    """For a command that needs one result to a task, and at least one."""
    found: dict[str, RunResult] = {}
    for result in results_of(run):
        if found.setdefault(name := result.task.name, result) is not result:
            raise IdiomAlignError(f"{run.path}: the directions of {name} were run with different settings")
    if not found:
        raise IdiomAlignError(f"{run.path} holds no scores of G-IdiomAlign or LoTbench")
    return found


def _saved_wording(run: Run, subtask: str) -> str:
    """A name for a prompt from the user's own YAML: a hash of its template in the run's saved config."""
    config = run.raw.configs[subtask]
    text = config.get("doc_to_text")
    # Where the harness finds no source for a function, it saves only the function's name and address.
    known = isinstance(text, str) and not text.startswith(("<function ", "functools.partial(", "<bound "))
    parts = [config.get(key) for key in ("doc_to_text", "doc_to_choice", "description", "gen_prefix")]
    return f"yaml-{digest(parts, 8)}" if known else f"unknown-{digest(str(run.path.resolve()), 8)}"
