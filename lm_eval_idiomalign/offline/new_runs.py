"""A new run, under today's scoring, from the replies to an export, an earlier run or a submission."""

import json
import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from datetime import datetime, timezone
from functools import partial
from pathlib import Path
from typing import Any

from lm_eval_idiomalign import __version__
from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.secrets import hider, secrets_in
from lm_eval_idiomalign.core.settings import KEYS, setting
from lm_eval_idiomalign.data.benchmark import DEMO
from lm_eval_idiomalign.models.decoding import gives_cap
from lm_eval_idiomalign.models.model import Session
from lm_eval_idiomalign.models.tally import Tally
from lm_eval_idiomalign.offline.forms import SHOWN
from lm_eval_idiomalign.offline.job import Part, check_data
from lm_eval_idiomalign.offline.requests import Order
from lm_eval_idiomalign.results.privacy import public_settings
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.run_result import results_of
from lm_eval_idiomalign.results.runs import Run
from lm_eval_idiomalign.results.saving import SCORES, Arguments, Log, NewRun, arguments_of
from lm_eval_idiomalign.results.submission import Submission
from lm_eval_idiomalign.results.verify import unchecked, verify
from lm_eval_idiomalign.tasks.record import Framing, run_record, usage_record
from lm_eval_idiomalign.tasks.sources import DATA_KEYS, Sources
from lm_eval_idiomalign.tasks.task import Settings, TaskData

SCORER_KEYS = tuple(key for key in KEYS if re.match("idiomalign_.*(embedder|judge)", key))
_as_json = json.JSONEncoder(ensure_ascii=False).encode


class Scorers:
    """The embedder and the judge of one `score`. `command` names it, so that a repeat resumes the judging."""

    def __init__(self, settings: Settings, command: object) -> None:
        self.settings, self._command = settings, command
        self._session: Session | None = None

    @property
    def chosen(self) -> bool:
        """Whether the user named an embedder or a judge."""
        return any(setting(key, self.settings) for key in SCORER_KEYS)

    def measure(self, result: TaskResult, logs: Mapping[str, Log], settings: Settings) -> None:
        """Score a result's replies with the tools that `settings` name. They name the dataset too."""
        task = result.task
        rows = [row for own in result.rows.values() for row in own]
        scorer = task.scorer.configured(settings).opened(task, settings, rows)
        if not scorer.judged:
            result.rescore(scorer)
            return
        # Late, because the harness takes seconds to import.
        from lm_eval_idiomalign.harness.back_ends import adapter

        name = "score", self._command, [str(setting(key, settings)) for key in SCORER_KEYS]
        session = self._session = self._session or Session.named(adapter, name, settings)
        session.subtask = next(iter(result.rows))
        result.rescore(scorer.with_judge(session), partial(setattr, session, "subtask"))
        for subtask in result.rows:
            logs[subtask].config["metadata"] |= usage_record(
                subtask, "judge_usage", [session.models[0].tally]
            )

    def finish(self) -> None:
        """Marks the judge's run as finished. Call it once the results are saved."""
        if self._session:
            self._session.store.finish()


def from_export(order: Order, replies: Mapping[int, Reply], shown: str | None, scorers: Scorers) -> NewRun:
    job, origin = order.job, "batch" if order.is_batch else "table"
    tally = Tally(job.model, job.metadata, is_server=True)
    tally.cap_given = gives_cap(job.gen_kwargs)
    for number, reply in replies.items():
        tally.count(reply, order.origins[number][1], order.settings)
    tally.report()
    tally.check()
    config = {"model_args": {"model": job.model}, "limit": job.limit, "gen_kwargs": job.gen_kwargs}
    about = {"config": {"model": origin, **config, "fewshot_seed": job.seed}, "date": time.time()}
    named = {"model_source": origin, "model_name": job.model, "system_instruction": job.system_instruction}
    run = NewRun(about | named)
    for part in order.parts:
        result = _result(order, part, replies, tally, run.logs)
        if result.rows:
            asked = (n for subtask in part.rows for numbers in order.numbers[subtask] for n in numbers)
            result.signature["replies_from"] = origin if replies.keys() >= set(asked) else f"{origin},partial"
            result.signature |= {} if order.is_batch else {"decoding": "unknown", "shown": shown or SHOWN[0]}
            scorers.measure(result, run.logs, job.metadata)
            run.results.append(result)
            run.groups |= part.task.members(part.data.rows)
    if not run.results:
        raise IdiomAlignError("No item has all of its replies, so there is nothing to score.")
    return run


def _result(
    order: Order, part: Part, replies: Mapping[int, Reply], tally: Tally, logs: dict[str, Log]
) -> TaskResult:
    """The whole units that have all their replies, not yet measured. Their logs are added to `logs`."""
    job, task, chat = order.job, part.task, order.is_batch
    framing = Framing(job.system_instruction, _as_json if chat else None, chat, True, part.examples, job.seed)
    result, settings = TaskResult(task, task.signature(part.data)), order.settings if chat else {}

    def arguments(numbers: Sequence[int]) -> Arguments:
        # The harness logs a chat API's messages as JSON in a list.
        turns = (order.turns[n] for n in numbers)
        return arguments_of([([_as_json(job.messages(t))] if chat else t[0], settings) for t in turns])

    config = {"num_fewshot": part.examples, "output_type": "generate_until", "generation_kwargs": settings}
    for name, rows in part.rows.items():
        numbers, unit = order.numbers[name], task.data.unit
        gaps = {at // unit for at, own in enumerate(numbers) if not all(n in replies for n in own)}
        if not (positions := [at for at in range(len(rows)) if at // unit not in gaps]):
            continue
        signed, metadata = run_record(name, framing, settings or None, tally, ())
        result.signature |= signed
        said = [[replies[n].logged for n in numbers[at]] for at in positions]
        result.rows[name] = [rows[at] for at in positions]
        result.evidence[name] = list(map(task.scorer.evidence.of, result.rows[name], said))
        logs[name] = Log(
            config | {"metadata": job.metadata | metadata | {"local": False}},
            len(part.data.rows[name]),
            positions,
            map(arguments, [numbers[at] for at in positions]),
            [[[reply] for reply in own] for own in said],
        )
    return result


def from_run(run: Run, only: Collection[str], scorers: Scorers) -> NewRun:
    """A run's tasks, or only the subtasks in `only` if it names any. No key is copied from its files."""
    saved = json.loads(run.path.read_bytes())
    about = {key: value for key, value in saved.items() if key not in (*SCORES, "samples")}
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
            log.warning(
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
    check_data(task, task.open(settings), result.signature.get(task.data.hash_key), "run on")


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
            log.warning("Not checked. %s", note)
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
            log.warning("%s is now scored without a judge. Give --judge to have verdicts again.", task.name)
    source = old.get("replies_from", origin)
    result.signature = result.signature | {"replies_from": source, "version": __version__}
    new.results.append(result)
