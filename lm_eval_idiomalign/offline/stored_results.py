"""An earlier run or a submission, under today's scoring."""

import json
import logging
from collections.abc import Callable, Collection, Iterator
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from lm_eval_idiomalign import __version__
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.secrets import hider, secrets_in
from lm_eval_idiomalign.data.benchmark import DEMO
from lm_eval_idiomalign.offline.job import Part
from lm_eval_idiomalign.offline.scorers import SCORER_KEYS, Scorers
from lm_eval_idiomalign.results.privacy import public_settings
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.run_result import results_of
from lm_eval_idiomalign.results.runs import Run
from lm_eval_idiomalign.results.saving import SCORES, Log, NewRun, arguments_of
from lm_eval_idiomalign.results.submission import Submission
from lm_eval_idiomalign.results.verify import unchecked, verify
from lm_eval_idiomalign.tasks.sources import DATA_KEYS, Sources
from lm_eval_idiomalign.tasks.task import Settings, TaskData

_log = logging.getLogger("lm_eval.idiomalign")


def from_run(run: Run, only: Collection[str], scorers: Scorers) -> NewRun:
    """A run's tasks, or only the subtasks in `only` if it names any. No key is copied from its files."""
    about = {
        key: value
        for key, value in json.loads(run.path.read_bytes()).items()
        if key not in (*SCORES, "samples")
    }
    hide = hider(secrets_in("", [run.raw.config, run.raw.configs]))
    new = NewRun(_each_text(about, hide))
    for result in results_of(run):
        if not (names := [subtask for subtask in result.subtasks if subtask in only or not only]):
            continue
        result.signature, own = _each_text(result.signature, hide), result.task.members(result.subtasks)
        new.groups |= {name: direct for name, direct in run.raw.group_subtasks.items() if name in own}
        for name in names:
            samples = run.samples(name)
            result.add(name, *result.recall(name, samples))
            new.logs[name] = Log(
                _each_text(run.raw.configs[name], hide),
                run.raw.counts[name].original,
                [sample.doc_id for sample in samples],
                _each_text([sample.arguments for sample in samples], hide),
                # The samples log the replies as they were scored.
                _each_text([sample.resps for sample in samples], result.redactor()),
            )
        if scorers.settings.get(result.task.data.setting):  # Otherwise the samples' own rows serve.
            _check_data(result, scorers.settings)
        if run.may_hold_faults and (empty := sum(not reply.strip() for reply in result.replies)):
            _log.warning(
                "%s: %d replies are empty. The release that made this run kept a server's faults as empty "
                "replies, so the scores may be too low.",
                result.task.name,
                empty,
            )
        recorded = {key: value for key in DATA_KEYS if (value := run.metadata(names[0]).get(key))}
        _add(new, result, "run", scorers, recorded)
    if not new.results:
        raise IdiomAlignError(f"{run.path} holds no scores of G-IdiomAlign or LoTbench")
    return new


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of decoded JSON with `change` applied to every string value."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: _each_text(inner, change) for key, inner in value.items()}
    return [_each_text(inner, change) for inner in value] if isinstance(value, list) else value


def _check_data(result: TaskResult, settings: Settings) -> None:
    task = result.task
    found, due = task.open(settings).signature[task.data.hash_key], result.signature.get(task.data.hash_key)
    if found != due:
        raise IdiomAlignError(
            f"The replies are for other data: {task.name} was run on data with the hash {due}, and the data "
            f"here has {found}. Name it with {task.data.option}."
        )


def from_submission(folder: Path, scorers: Scorers) -> NewRun:
    # Cosines that are about to be replaced need no check.
    verified = verify(folder, Sources.of(scorers.settings, embed=not scorers.chosen))
    submission = verified.submission
    model, day = submission.model, submission.date
    config = {"model_revision": model.revision, "model_num_parameters": model.parameters}
    new = NewRun(
        {
            "config": {"model": model.back_end, "model_args": {"model": model.name}, **config},
            "date": day and datetime.fromisoformat(day).replace(tzinfo=timezone.utc).timestamp(),
            "model_source": model.back_end,
            "model_name": model.name,
            "chat_template_sha": submission.chat_template_sha,
            "lm_eval_version": submission.versions.get("lm_eval"),
            "transformers_version": submission.versions.get("transformers"),
        }
    )
    for result in verified.results:
        for note in () if result.rescored or scorers.chosen else unchecked(result):
            _log.warning("Not checked. %s", note)
        new.logs |= _submitted_logs(result, submission, scorers.settings)
        new.groups |= result.task.members(result.rows)
        _add(new, result, "submission", scorers, {})
    return new


def _submitted_logs(result: TaskResult, submission: Submission, data: Settings) -> Iterator[tuple[str, Log]]:
    """As a run would log them. A submission keeps no prompts, so the task's own stand in."""
    task, signature, given = result.task, result.signature, submission.tasks[result.task.name].settings
    seed = signature["fewshot"].partition("seed=")[2].partition(",")[0]
    whole = TaskData(result.rows, signature)
    part = Part(task, whole, result.rows, result.examples, int(seed) if seed.isdecimal() else None, data)
    named = [each.partition("=")[0] for each in signature.get("decoding", "").split(",")[1:]]
    settings: Any = {key: given.get(key, "…") for key in named}
    metadata = {**public_settings(given), "chat_frame": "{prompt}", "local": False}
    for name, rows in result.rows.items():
        arguments = [
            arguments_of(
                [
                    (" ".join(filter(None, [*turns, task.prompt.cue])), ending)
                    for turns in conversations
                    for ending in [f" {text}" for text in task.prompt.continuations(row)] or [settings]
                ]
            )
            for row, conversations in zip(rows, part.turns(name), strict=True)
        ]
        items = zip(rows, result.evidence[name], strict=True)
        resps = [[[each] for each in own.logged(row, signature, submission.model.name)] for row, own in items]
        config = {"num_fewshot": result.examples, "generation_kwargs": settings, "metadata": dict(metadata)}
        yield name, Log(config, len(rows), range(len(rows)), arguments, resps)


def _add(new: NewRun, result: TaskResult, origin: str, scorers: Scorers, recorded: Settings) -> None:
    """Add `result`, measured again if the user chose a tool or its scoring is outdated."""
    task, old = result.task, result.signature
    demo = {task.data.setting: DEMO} if old.get("data") == DEMO else {}
    settings = {**demo, **recorded, **scorers.settings}
    if not (chosen := scorers.chosen and task.scorer.has_tools):
        result.update(Sources.of(settings))
    if chosen or result.outdated:  # A run's own files may not load any tool.
        _check_data(result, settings)
        for name in result.rows:
            for key in (*SCORER_KEYS, "judge_usage", "note"):
                new.logs[name].config["metadata"].pop(key, None)
        scorers.measure(result, new.logs, settings)
        if "judge" in old and "judge" not in result.signature:
            _log.warning("%s is now scored without a judge. Give --judge to have verdicts again.", task.name)
    result.signature = result.signature | {
        "replies_from": old.get("replies_from", origin),
        "version": __version__,
    }
    new.results.append(result)
