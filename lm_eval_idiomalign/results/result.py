"""One task's scored items. A live run, `score`, `report` and `verify` all hold them in this type."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from statistics import fmean
from typing import TYPE_CHECKING, Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import thinking
from lm_eval_idiomalign.core.signature import RUN_FIELDS, Signature
from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.judge.check import judge_figures
from lm_eval_idiomalign.results.scored import Keep, Scored, differences, everything, interval, only, progress
from lm_eval_idiomalign.tasks.task import Metrics, Rows, Scorer, Task

if TYPE_CHECKING:
    from lm_eval_idiomalign.tasks.sources import Sources

FILTER = "none"
"""The harness files each score under a filter's name."""
Baselines = Mapping[str, Callable[[Sequence[Any]], Sequence[Metrics]]]
"""By name, what gives a baseline's scores on a subtask's rows."""
Players = Callable[[Task, Rows], Baselines]
_FEWSHOT = re.compile(r"0|([1-9][0-9]{0,2}),seed=\w+(?:,turns)?")


@dataclass(eq=False)
class TaskResult:
    task: Task
    signature: Signature
    rows: dict[str, Sequence[Any]] = field(default_factory=dict)
    """By subtask, like the next two."""
    evidence: dict[str, Sequence[Any]] = field(default_factory=dict)
    scored: dict[str, Scored] = field(default_factory=dict)
    rescored: bool = False
    """Whether it was made under older scoring, and now has today's figures and signature."""
    label: str = ""
    """Its name on a page: a baseline's, or the model's, with a number if the model ran the task twice."""
    reused: float | None = None
    """The share of its replies that came from the reply store. None if the run did not count them."""
    _baselines: "list[TaskResult] | None" = None

    def add(self, subtask: str, rows: Sequence[Any], evidence: Sequence[Any]) -> None:
        """Score a subtask's evidence. That of older scoring waits for `update`."""
        self.rows[subtask], self.evidence[subtask] = rows, evidence
        if not self.outdated:
            self.scored[subtask] = Scored.of(
                self.task, rows, self.task.scorer.score(rows, evidence, self.signature)
            )

    def update(self, sources: "Sources") -> None:
        """Rescore evidence of older scoring, with those of its tools that `sources` has."""
        if self.outdated:
            self.rescore(self.task.scorer.found(self.task, self.signature, sources))
            self.rescored = True

    def rescore(self, scorer: Scorer, before_each: Callable[[str], object] = str) -> None:
        """Measure the evidence again with `scorer`, and sign that in place of the last one."""
        gone = self.task.scorer.signed.keys() - scorer.signed.keys()
        self.signature = {
            key: value for key, value in self.signature.items() if key not in gone
        } | scorer.signed
        self.task = replace(self.task, scorer=scorer)
        for subtask, rows in progress(self.rows.items(), f"Scoring {self.task.name}"):
            before_each(subtask)
            self.add(subtask, rows, scorer.measure(rows, self.evidence[subtask]))

    @property
    def outdated(self) -> bool:
        """Whether its signature is of an older scoring version."""
        version, today = self.signature.get("scoring_version", "1"), self.task.scorer.version
        if version not in map(str, range(1, today + 1)):
            raise IdiomAlignError(
                f"{self.task.name} was scored under scoring version {version[:20]!r}, and this program knows "
                f"versions up to {today}. Upgrade lm-eval-idiomalign."
            )
        return version != str(today)

    @property
    def measure(self) -> Signature:
        """The signature without the run's own settings. Two runs can be compared only if this is equal."""
        left_out = (*RUN_FIELDS, "absent", *self.task.scorer.incidental)
        return {key: value for key, value in sorted(self.as_run.items()) if key not in left_out}

    @property
    def as_run(self) -> Signature:
        """The signature, with those of its `languages` in which it has no item moved to `absent`."""
        asked = self.signature.get("languages", "").split("+")
        held = {code for direction in self.directions for code in direction}
        if "" in (*asked, *held) or held >= set(asked):
            return self.signature
        sides = {"languages": held.intersection(asked), "absent": set(asked) - held}
        return self.signature | {key: "+".join(sorted(codes)) for key, codes in sides.items()}

    @property
    def how_run(self) -> Signature:
        return {key: value for key, value in self.signature.items() if key in RUN_FIELDS}

    @property
    def examples(self) -> int:
        found = _FEWSHOT.fullmatch(self.signature.get("fewshot", ""))
        if not found or (found[1] and not self.task.prompt.takes_examples):
            raise IdiomAlignError(f"its signature's fewshot cannot be {self.signature.get('fewshot')!r}")
        return int(found[1] or 0)

    @property
    def replies(self) -> list[str]:
        return [reply for own in self.evidence.values() for given in own for reply in given.replies]

    @cached_property
    def thought(self) -> float:
        """The share of replies that hold a think block. A chat template may hold its opening tag."""
        return fmean([thinking(each) or not thinking(f"<think>{each}") for each in self.replies] or [0])

    def items(self) -> Iterator[tuple[Any, Any, Metrics]]:
        """Each item's row, evidence and scores."""
        for subtask, rows in self.rows.items():
            yield from zip(rows, self.evidence[subtask], self.scored[subtask].items(), strict=True)

    @property
    def size(self) -> int:
        return sum(len(subtask.places) for subtask in self.scored.values())

    @property
    def directions(self) -> set[tuple[str, str]]:
        return {direction for subtask in self.scored.values() for direction in subtask.directions}

    def over(self, metric: str, keep: Keep = everything, *, by_items: bool = False) -> Interval | None:
        """The metric over the directions that `keep` chooses."""
        part = only(self.scored, keep)
        needs_all = metric in self.task.metrics and self.task.metrics[metric].in_every_subtask
        if needs_all and any(set(own.values[metric]) == {None} for own in part.values()):
            return None
        return interval(part, metric, by_items=by_items or self.task.data.slicing.by_items)

    def minus(self, other: "TaskResult", metric: str) -> "TaskResult":
        return TaskResult(self.task, {}, scored=differences(self.scored, other.scored, metric))

    def baselines(self, players: Players) -> list["TaskResult"]:
        """What its protocol's `players` score on its items, computed once. Empty without items."""
        if self._baselines is None:
            self._baselines = []
            for name, play in players(self.task, self.rows).items() if self.rows else ():
                scored = {subtask: Scored.of(self.task, own, play(own)) for subtask, own in self.rows.items()}
                self._baselines.append(TaskResult(self.task, {}, scored=scored, label=name))
        return self._baselines

    def figures(self, subtasks: Iterable[str]) -> dict[str, Interval]:
        """Every metric over these subtasks."""
        part = TaskResult(self.task, {}, scored={name: self.scored[name] for name in subtasks})
        return {metric: found for metric in self.task.metrics if (found := part.over(metric))}

    def columns(self, subtasks: Collection[str]) -> dict[str, Any]:
        """A subtask's or a group's row in the harness's results."""
        row: dict[str, Any] = {"sample_len": sum(len(self.scored[name].places) for name in subtasks)}
        for metric, (mean, stderr, _) in (self.figures(subtasks) | judge_figures(self.signature)).items():
            row |= {
                f"{metric},{FILTER}": mean,
                f"{metric}_stderr,{FILTER}": "N/A" if stderr is None else stderr,
            }
        counts = sum(
            (Counter(self.task.scorer.counts(self.scored[name].values)) for name in subtasks), Counter[str]()
        )
        return row | {f"{name},{FILTER}": count for name, count in counts.items()}

    @property
    def metadata(self) -> dict[str, Any]:
        """Its part of each subtask's metadata in the harness's results."""
        note = " ".join(self.task.caveats(self.signature))
        return {"protocol": self.task.protocol, "signature": self.signature} | (
            {"note": note} if note else {}
        )
