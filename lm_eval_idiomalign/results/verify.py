"""Recomputing a submission's scores from its evidence, with the tasks' own code."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.signature import RUN_FIELDS, Signature, with_scoring_version
from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.core.text import is_blank, one_line, within
from lm_eval_idiomalign.judge.check import judge_figures
from lm_eval_idiomalign.results import submission as files
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.scored import progress
from lm_eval_idiomalign.results.submission import Figure, Submission, TaskEntry
from lm_eval_idiomalign.tasks.registry import task_named
from lm_eval_idiomalign.tasks.slicing import subtasks_under
from lm_eval_idiomalign.tasks.sources import Sources
from lm_eval_idiomalign.tasks.task import Task, TaskData

Figures = dict[str, dict[str, Figure]]
"""By group or subtask, then by metric."""


@dataclass
class Verified:
    folder: Path
    submission: Submission
    results: list[TaskResult]

    def summary(self) -> str:
        lines = [f"{self.folder}: verified ({self.submission.model.name})"]
        for result in self.results:
            metric, items = result.task.headline, sum(map(len, result.rows.values()))
            mean = (result.over(metric) or Interval(math.nan)).mean
            mark = ", rescored with today's scoring" if result.rescored else ""
            if chance := judge_figures(result.signature).get("chance_creativity"):
                mark += f", where chance is {chance.mean:.4f}"
            if result.reused:
                mark += f", with {result.reused:.1%} of the replies reused"
            lines.append(f"{result.task.name}: {metric} {mean:.4f} on {items:,} items{mark}")
            lines += [f"Not checked. {text}" for text in unchecked(result)]
        return "\n  ".join(map(one_line, lines))


def unchecked(result: TaskResult) -> list[str]:
    return result.task.scorer.unchecked(result.signature)


def check_name(name: str) -> None:
    if is_blank(name):
        raise IdiomAlignError("the model's name is blank. Give one with `idiomalign submit --name`.")


def verify(folder: Path, sources: Sources) -> Verified:
    with within(folder):
        submission = files.read_submission(folder)
        check_name(submission.model.name)
        results = []
        for name, entry in submission.tasks.items():
            with within(name):
                task = task_named(name).as_signed(entry.signature)
                if entry.signature.get("version") != submission.versions.get("lm_eval_idiomalign"):
                    raise IdiomAlignError("its signature's version is not the one in versions")
                results.append(checked_result(folder, task, entry, sources))
        expected = {files.evidence_file(folder, subtask) for each in results for subtask in each.rows}
        if stray := {path for path in (folder / files.EVIDENCE).iterdir() if path.name[0] != "."} - expected:
            raise IdiomAlignError(f"{min(stray).relative_to(folder)} belongs to none of its tasks")
        return Verified(folder, submission, results)


def find_data(task: Task, claimed: Signature, sources: Sources) -> TaskData:
    """Open the dataset whose hash the signature claims, and check the rest of the signature against it."""
    others = []
    for settings in task.data.candidates(sources, claimed):
        try:
            data = task.open(settings)
        except IdiomAlignError as error:  # The verifier's next dataset may be the one.
            others.append(f"none ({error})")
            continue
        if data.signature[task.data.hash_key] == claimed.get(task.data.hash_key):
            _check_signature(task, data, claimed)
            return data
        others.append(data.signature[task.data.hash_key])
    raise IdiomAlignError(
        f"it was scored on a different dataset: its hash is {claimed.get(task.data.hash_key)}, and the "
        f"data here has {' or '.join(dict.fromkeys(others))}. Name the dataset with {task.data.option}."
    )


def _check_signature(task: Task, data: TaskData, claimed: Signature) -> None:
    """Raises unless each claimed field is the task's own. An old signature lacks the later fields."""
    if reason := task.scorer.unsubmittable(claimed):
        raise IdiomAlignError(reason)
    due = task.signature(data)
    replaced = task.scorer.signed if TaskResult(task, claimed).outdated else {}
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


def checked_result(folder: Path, task: Task, entry: TaskEntry, sources: Sources) -> TaskResult:
    """Score one task's evidence with today's code. Scores that claim today's scoring must come out."""
    result = TaskResult(task, with_scoring_version(entry.signature), reused=entry.reused)
    data, _ = find_data(task, result.signature, sources), result.examples
    if current := not result.outdated:
        result.task = replace(task, scorer=task.scorer.found(task, result.signature, sources))
    for subtask, rows in progress(data.rows.items(), f"Verifying {task.name}"):
        with within(subtask if subtask != task.name else files.EVIDENCE):
            result.add(
                subtask, rows, in_order(rows, files.read_evidence(folder, subtask, task.scorer.evidence))
            )
            if current:
                result.task.scorer.audit(rows, result.evidence[subtask], sources.tolerance)
    result.update(sources)
    if current:
        check_scores(entry.scores, figures(result))
    # An old signature lacks the later fields.
    result.signature = result.task.signature(data) | result.signature
    return result


def figures(result: TaskResult) -> Figures:
    """Every metric of each group and subtask."""
    members = result.task.members(result.scored)
    found = {name: result.figures(subtasks_under(name, members)) for name in (*members, *result.scored)}
    return {
        name: {m: Figure(each.mean, each.stderr) for m, each in own.items()} for name, own in found.items()
    }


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


def check_scores(claimed: Mapping[str, Mapping[str, Figure]], recomputed: Figures) -> None:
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
        else:
            _slim(listed[-1])
    return listed, faults


def _slim(verified: Verified) -> None:
    """Keep only what a leaderboard shows, since it holds every submission at once."""
    for result in verified.results:
        _, result.evidence = result.thought, {}
        for scored in result.scored.values():
            scored.values = {metric: scored.values[metric] for metric in result.task.scorer.shown}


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
