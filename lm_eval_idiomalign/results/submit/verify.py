"""Recomputing a submission's scores from its evidence, with the tasks' own code."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from tqdm import tqdm

from lm_eval_idiomalign.catalogue.slicing import leaves_under
from lm_eval_idiomalign.catalogue.sources import Sources
from lm_eval_idiomalign.catalogue.table import TASKS
from lm_eval_idiomalign.catalogue.task import Rows, Scorer, Task, TaskData
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.lines import is_blank, one_line
from lm_eval_idiomalign.core.replies import thinking
from lm_eval_idiomalign.core.signature import RUN_FIELDS, Signature, with_scoring_version
from lm_eval_idiomalign.results.read.scored import Leaves, Scored, interval
from lm_eval_idiomalign.results.submit import submission as files
from lm_eval_idiomalign.results.submit.submission import Figure, Submission, TaskEntry

Figures = dict[str, dict[str, Figure]]
"""By group or leaf, then by metric."""
Scoring = Literal["checked", "rescored", "outdated"]
"""The last two were made under older scoring. An outdated task keeps its own figures, and has no leaves."""
_FEWSHOT = re.compile(r"0|([1-9][0-9]{0,2}),seed=\w+(?:,turns)?")


@dataclass
class VerifiedTask:
    """One task of a submission, as the verifier finds it."""

    task: Task
    rows: Rows
    signature: Signature
    """Without the run's own settings. Runs are the same measure only if these are equal."""
    scorer: Scorer | None
    examples: int
    standing: Scoring
    leaves: Leaves
    scores: Figures
    thought: float
    """The share of replies that hold a think block."""

    @property
    def unchecked(self) -> list[str]:
        if self.standing == "outdated":
            return [
                "These are the submitter's figures under older scoring, so they are not ranked. What scored "
                "them is not at hand to rescore them."
            ]
        return self.task.unchecked(self.signature, self.scorer)


@dataclass
class Verified:
    folder: Path
    submission: Submission
    tasks: list[VerifiedTask]

    def summary(self) -> str:
        lines = [f"{self.folder}: verified ({self.submission.model.name})"]
        for found in self.tasks:
            name, metric = found.task.name, found.task.shown[0]
            items = sum(map(len, found.rows.values()))
            mark = ", rescored with today's scoring" if found.standing == "rescored" else ""
            lines.append(f"{name}: {metric} {found.scores[name][metric].value:.4f} on {items:,} items{mark}")
            lines += [f"Not checked. {text}" for text in found.unchecked]
        return "\n  ".join(map(one_line, lines))


@contextmanager
def within(place: object) -> Iterator[None]:
    """Say where a fault lies, on one line: its message may quote a stranger's text."""
    try:
        yield
    except IdiomAlignError as error:
        raise IdiomAlignError(one_line(f"{place}: {error}")[:1500]) from None


def check_name(name: str) -> None:
    if is_blank(name):
        raise IdiomAlignError("the model's name is blank. Give one with `idiomalign submit --name`.")


def verify(folder: Path, sources: Sources) -> Verified:
    with within(folder):
        submission = files.read_submission(folder)
        check_name(submission.model.name)
        tasks = []
        for name, entry in submission.tasks.items():
            with within(name):
                if name not in TASKS:
                    raise IdiomAlignError("there is no such task")
                if entry.signature.get("version") != submission.versions.get("lm_eval_idiomalign"):
                    raise IdiomAlignError("its signature's version is not the one in versions")
                tasks.append(rescore(folder, TASKS[name].as_signed(entry.signature), entry, sources))
                if tasks[-1].standing == "checked":
                    compare(entry.scores, tasks[-1].scores)
        expected = {files.evidence_file(folder, leaf) for task in tasks for leaf in task.rows}
        if stray := {path for path in (folder / files.EVIDENCE).iterdir() if path.name[0] != "."} - expected:
            raise IdiomAlignError(f"{min(stray).relative_to(folder)} belongs to none of its tasks")
        return Verified(folder, submission, tasks)


def find_data(task: Task, claimed: Signature, sources: Sources) -> TaskData:
    """Open the dataset whose hash the signature claims, and check the rest of the signature against it."""
    others = []
    for settings in task.candidates(sources, claimed):
        try:
            data = task.open(settings)
        except IdiomAlignError as error:  # The verifier's next dataset may be the one.
            others.append(f"none ({error})")
            continue
        if data.signature[task.hash_key] == claimed.get(task.hash_key):
            _check_signature(task, data, claimed)
            return data
        others.append(data.signature[task.hash_key])
    raise IdiomAlignError(
        f"it was scored on a different dataset: its hash is {claimed.get(task.hash_key)}, and the data here "
        f"has {' or '.join(dict.fromkeys(others))}. Name the dataset with {task.data_option}."
    )


def _check_signature(task: Task, data: TaskData, claimed: Signature) -> None:
    """Raises unless each claimed field is the task's own. An old signature lacks the later fields."""
    if reason := task.unsubmittable(claimed):
        raise IdiomAlignError(reason)
    due = task.signature(data, claimed)
    replaced = () if task.scored_as_today(claimed) else task.scoring(claimed)
    for key in sorted(claimed.keys() - {*RUN_FIELDS, *replaced}):
        if claimed[key] != due.get(key):
            change = "the prompt was changed: " if key == "prompt" else ""
            raise IdiomAlignError(
                f"{change}its signature has {key} {claimed[key]!r}, but the task gives {due.get(key)!r}"
            )
    if claimed.get("system") != "none":
        raise IdiomAlignError("the prompt was changed by a system instruction")
    if claimed.get("chat") not in ("yes", "no"):
        raise IdiomAlignError("its signature's chat is neither yes nor no")


def example_count(task: Task, signature: Signature) -> int:
    found = _FEWSHOT.fullmatch(signature.get("fewshot", ""))
    if not found or (found[1] and not task.takes_examples):
        raise IdiomAlignError(f"its signature's fewshot cannot be {signature.get('fewshot')!r}")
    return int(found[1] or 0)


def rescore(folder: Path, task: Task, entry: TaskEntry, sources: Sources) -> VerifiedTask:
    """Score one task's evidence with today's code. The caller compares that with the claimed scores."""
    claimed = with_scoring_version(entry.signature)
    data, examples = find_data(task, claimed, sources), example_count(task, claimed)
    scorer, as_today = task.find_scorer(claimed, sources), task.scored_as_today(claimed)
    signature = task.signature(data, claimed | scorer.signature if scorer else claimed)
    leaves = {}
    thought = replies = 0
    for leaf, rows in tqdm(data.rows.items(), f"Verifying {task.name}", delay=3, leave=False, disable=None):
        with within(leaf if leaf != task.name else files.EVIDENCE):
            evidence = in_order(rows, files.read_evidence(folder, leaf, task.evidence))
            if scorer and not as_today:
                evidence = task.measure_again(rows, evidence, scorer)
            if scorer or as_today:
                leaves[leaf] = Scored.of(task, rows, task.score(rows, evidence, signature))
            if as_today:
                task.audit(rows, evidence, scorer, sources.tolerance)
        for reply in (reply for given in evidence for reply in task.replies(given)):
            replies += 1
            # A chat template may hold the opening tag, so a closing one is enough.
            thought += thinking(reply) or not thinking(f"<think>{reply}")
    scores = figures(task, leaves) if leaves else entry.scores
    if not leaves:
        if task.shown[0] not in scores.get(task.name, {}):
            raise IdiomAlignError(f"the score {task.shown[0]} of {task.name} is missing")
        signature = signature | {"scoring_version": claimed["scoring_version"]}
    for scored in leaves.values():  # To save memory: a leaderboard holds every submission's at once.
        scored.values = {metric: scored.values[metric] for metric in task.shown}
    standing: Scoring = "checked" if as_today else "rescored" if scorer else "outdated"
    thought_share = thought / max(replies, 1)
    return VerifiedTask(task, data.rows, signature, scorer, examples, standing, leaves, scores, thought_share)


def figures(task: Task, leaves: Leaves) -> Figures:
    """Every metric of each group and leaf."""
    members = task.members(leaves)
    totals: Figures = {}
    for name in (*members, *leaves):
        part = {leaf: leaves[leaf] for leaf in leaves_under(name, members)}
        found = {metric: interval(part, metric, by_items=task.slicing.by_items) for metric in task.metrics}
        totals[name] = {metric: Figure(each.mean, each.stderr) for metric, each in found.items() if each}
    return totals


def in_order(rows: Sequence[Any], evidence: Iterator[Any]) -> list[Any]:
    """One piece of evidence for each row. Reading stops at the first that is out of place."""
    found: dict[str, Any] = dict.fromkeys(row.id for row in rows)
    for given in evidence:
        if given.id not in found:
            raise IdiomAlignError(f"item {given.id} is not in the dataset")
        if found[given.id] is not None:
            raise IdiomAlignError(f"item {given.id} is repeated")
        found[given.id] = given
    if missing := [item for item, given in found.items() if given is None]:
        more = f", with {len(missing) - 1} more" if len(missing) > 1 else ""
        raise IdiomAlignError(f"item {missing[0]} is missing{more}")
    return list(found.values())


def compare(claimed: Mapping[str, Mapping[str, Figure]], recomputed: Figures) -> None:
    """Raises unless each claimed figure is the recomputed one. A metric added later need not be claimed."""
    for name, theirs in claimed.items():
        ours = recomputed.get(name, {})
        for metric in theirs:
            if metric not in ours:
                raise IdiomAlignError(f"there is no score {metric} of {name}")
            for part, label in (("value", "score"), ("stderr", "standard error of")):
                said, due = getattr(theirs[metric], part), getattr(ours[metric], part)
                if said != due and (None in (said, due) or not math.isclose(said, due, abs_tol=1e-9)):
                    raise IdiomAlignError(
                        f"the {label} {metric} of {name} is given as {said}, but the evidence gives {due}"
                    )


def verify_all(paths: Sequence[Path], sources: Sources) -> tuple[list[Verified], list[str]]:
    """The submissions that hold, and the first fault of each of the others."""
    listed, faults = [], []
    for folder in _submissions(paths):
        try:
            listed.append(verify(folder, sources))
        except IdiomAlignError as error:
            faults.append(str(error))
    return listed, faults


def _submissions(paths: Sequence[Path]) -> list[Path]:
    """Each path is a submission, or a folder of them."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.is_dir():
            raise IdiomAlignError(f"{path} is not a folder. Give the --out of `idiomalign submit`.")
        is_one = any((path / name).exists() for name in (files.MANIFEST, files.EVIDENCE))
        inner = [] if is_one else sorted(p for p in path.iterdir() if p.is_dir() and p.name[0] != ".")
        for folder in inner or [path]:
            found.setdefault(folder.resolve(), folder)
    return list(found.values())
