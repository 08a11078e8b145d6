"""One run's outcome on one task, from its samples or, failing those, from its results file."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from lm_eval_idiomalign.catalogue.slicing import leaves_under
from lm_eval_idiomalign.catalogue.sources import Sources
from lm_eval_idiomalign.catalogue.table import task_of
from lm_eval_idiomalign.catalogue.task import Metrics, Rows, Task
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.lines import one_line
from lm_eval_idiomalign.core.signature import RUN_FIELDS, Signature, format_signature, with_scoring_version
from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.results.read import privacy
from lm_eval_idiomalign.results.read.runs import Run, Sample
from lm_eval_idiomalign.results.read.scored import Keep, Leaves, Scored, everything, interval, only

CHOICES = ("languages", "wording")
"""The settings with which a user changes what a task measures, as fields of the signature."""
FRAMING = ("fewshot", "chat", "system")


@dataclass(eq=False)
class Outcome:
    run: Run
    task: Task
    signature: Signature
    leaves: list[str] = field(default_factory=list)
    model: str = ""
    label: str = ""
    """In a report, the model's name, and that name with a number if the model ran the task twice."""
    scored: dict[str, Scored] = field(default_factory=dict)
    """Empty, like the next two, until `load`, and for a run without samples."""
    rows: dict[str, list[Any]] = field(default_factory=dict)
    evidence: dict[str, list[Any]] = field(default_factory=dict)
    rescored: bool = False
    """Whether it was made under older scoring, and now has today's figures and signature."""
    control: "Outcome | None" = None
    """The same model on the same items with the source idiom withheld, if a report has that run too."""
    sources: Sources = field(default_factory=Sources)
    """The reader's data and embedders, from `load`."""
    _baselines: Mapping[str, Leaves] | None = None

    @property
    def outdated(self) -> bool:
        """Whether its figures are those of an older scoring version."""
        return not self.task.scored_as_today(self.signature)

    @property
    def measure(self) -> Signature:
        """The signature without the run's own settings. Two runs can be compared only if this is equal."""
        return {key: value for key, value in sorted(self.signature.items()) if key not in RUN_FIELDS}

    @property
    def title(self) -> str:
        """The task, with the languages and the wording that the user chose."""
        chosen = (f"{key} {self.signature[key]}" for key in CHOICES if key in self.signature)
        return one_line(", ".join([self.task.name, *chosen]))

    @property
    def how_run(self) -> Signature:
        return {key: value for key, value in self.signature.items() if key in RUN_FIELDS}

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
        return self.run.raw.configs[self.leaves[0]].get("generation_kwargs") or {}

    @property
    def public_signature(self) -> Signature:
        return privacy.public_signature(self.signature, self.decoding)

    @property
    def size(self) -> int:
        return sum(self.run.raw.counts[leaf].effective for leaf in self.leaves)

    @property
    def full_size(self) -> int:
        return sum(self.run.raw.counts[leaf].original for leaf in self.leaves)

    @property
    def is_part(self) -> bool:
        """Whether it ran single leaves or subgroups, so that its figure is not that of the whole task."""
        return self.task.name not in self.run.raw.results

    @property
    def directions(self) -> set[tuple[str, str]]:
        found = {direction for leaf in self.scored.values() for direction in leaf.directions}
        return found or set(map(self._languages, self.leaves))

    def items(self) -> Iterator[tuple[Any, Any, Metrics]]:
        """Each item's row, evidence and scores."""
        for leaf, rows in self.rows.items():
            yield from zip(rows, self.evidence[leaf], self.scored[leaf].items(), strict=True)

    def baselines(self, players: Callable[[Any, Rows, None], Mapping[str, Leaves]]) -> Mapping[str, Leaves]:
        """What its protocol's `players` score on its items, computed once. Empty without samples."""
        if self._baselines is None:
            self._baselines = players(self.task, self.rows, None) if self.rows else {}
        return self._baselines

    def redactor(self) -> Callable[[str], str]:
        # Kept apart, since they share keys such as `model`.
        metadata = self.run.metadata(self.leaves[0])
        return privacy.redactor({"model": self.run.model_args, "leaf": metadata, "decoding": self.decoding})

    def recall(self, leaf: str, samples: list[Sample]) -> tuple[list[Any], list[Any]]:
        """The rows and the evidence in a leaf's samples, without the run's keys, addresses and paths."""
        redact = self.redactor()
        with self.reading(leaf):
            rows = [self.task.row(sample.doc) for sample in samples]
            return rows, [
                self.task.recall(row, sample.responses(redact), sample.filtered_resps)
                for row, sample in zip(rows, samples, strict=True)
            ]

    def load(self, sources: Sources) -> None:
        """Read the samples, and score them again if their scoring is older than today's."""
        self.sources = sources
        if not all(map(self.run.sample_file, self.leaves)):
            return
        for leaf in self.leaves:
            samples = self.run.samples(leaf)
            self.rows[leaf], self.evidence[leaf] = self.recall(leaf, samples)
            self.scored[leaf] = Scored.of(self.task, self.rows[leaf], [sample.scores for sample in samples])
            metric = self.task.shown[0]
            found, due = interval({leaf: self.scored[leaf]}, metric), self.run.reported(leaf, metric)
            if found and due and not math.isclose(found.mean, due.mean, abs_tol=1e-9):
                raise IdiomAlignError(
                    f"{self.run.sample_file(leaf)} does not give the {metric} in {self.run.path}"
                )
        if self.outdated and (scorer := self.task.find_scorer(self.signature, sources)):
            self.signature = self.signature | self.task.scoring(scorer.signature)
            self.rescored = True
            for leaf, rows in self.rows.items():
                evidence = self.evidence[leaf] = self.task.measure_again(rows, self.evidence[leaf], scorer)
                self.scored[leaf] = Scored.of(
                    self.task, rows, self.task.score(rows, evidence, self.signature)
                )

    @contextmanager
    def reading(self, leaf: str) -> Iterator[None]:
        try:
            yield
        except IdiomAlignError:
            raise
        except (ValueError, LookupError, TypeError) as error:
            path = self.run.sample_file(leaf)
            raise IdiomAlignError(f"{path} does not hold samples of {self.task.name}: {error!r}") from None

    def over(self, metric: str, keep: Keep = everything, *, by_items: bool = False) -> Interval | None:
        """The metric over the directions that `keep` chooses: from the samples, or else as reported."""
        weighted = by_items or self.task.slicing.by_items
        if self.scored:
            return interval(only(self.scored, keep), metric, by_items=weighted)
        leaves = {leaf for leaf in self.leaves if keep(*self._languages(leaf))}
        if weighted == self.task.slicing.by_items:
            for name in (*leaves, *self.run.raw.group_subtasks):
                under = set(leaves_under(name, self.run.raw.group_subtasks))
                if under == leaves and (found := self.run.reported(name, metric)):
                    return found
        # Leaves share pairs, so their errors cannot be combined without the items.
        means = {leaf: found.mean for leaf in leaves if (found := self.run.reported(leaf, metric))}
        weights = {leaf: self.run.raw.counts[leaf].effective if weighted else 1 for leaf in means}
        return Interval(sum(means[k] * weights[k] for k in means) / sum(weights.values())) if means else None

    def _languages(self, leaf: str) -> tuple[str, str]:
        return self.task.languages(leaf) or ("", "")


def outcomes_of(run: Run) -> list[Outcome]:
    """Leaves of one task that were run with different settings are different outcomes."""
    found: dict[tuple[str, str], Outcome] = {}
    for leaf in run.raw.configs:
        task, signature = task_of(leaf), run.metadata(leaf).get("signature")
        predict_only = "bypass,none" in run.raw.results.get(leaf, {})
        if task and signature and not predict_only:
            task = task.as_signed(signature)
            if not run.reported(leaf, task.shown[0]):
                raise IdiomAlignError(f"{run.path}: the {task.shown[0]} of {leaf} is not a number")
            if signature.get("prompt") == "custom" and "wording" not in signature:
                signature = signature | {"wording": _saved_wording(run, leaf)}
            key = (task.name, format_signature(signature))
            found.setdefault(key, Outcome(run, task, with_scoring_version(signature))).leaves.append(leaf)
    return list(found.values())


def _saved_wording(run: Run, leaf: str) -> str:
    """A name for a prompt from the user's own YAML: a hash of its template in the run's saved config."""
    config = run.raw.configs[leaf]
    text = config.get("doc_to_text")
    # Where the harness finds no source for a function, it saves only the function's name and address.
    known = isinstance(text, str) and not text.startswith(("<function ", "functools.partial(", "<bound "))
    parts = [config.get(key) for key in ("doc_to_text", "doc_to_choice", "description", "gen_prefix")]
    return f"yaml-{digest(parts, 8)}" if known else f"unknown-{digest(str(run.path.resolve()), 8)}"
