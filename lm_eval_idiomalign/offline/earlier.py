"""An earlier run or a submission, under today's scoring."""

import json
import logging
from collections.abc import Callable, Collection, Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from lm_eval_idiomalign import __version__
from lm_eval_idiomalign.catalogue.sources import DATA_KEYS, Sources
from lm_eval_idiomalign.catalogue.table import TASKS
from lm_eval_idiomalign.catalogue.task import Settings, TaskData
from lm_eval_idiomalign.catalogue.wordings import DEFAULT
from lm_eval_idiomalign.core import judge_check
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.secrets import hider, secrets_in
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature, with_scoring_version
from lm_eval_idiomalign.data.benchmark import DEMO
from lm_eval_idiomalign.lotbench import transcripts
from lm_eval_idiomalign.offline.job import Part
from lm_eval_idiomalign.offline.saving import LoggedLeaf, LoggedTask, arguments_of
from lm_eval_idiomalign.offline.scorers import SCORER_KEYS, Scorers, has_scorer
from lm_eval_idiomalign.results.read.outcomes import Outcome, outcomes_of
from lm_eval_idiomalign.results.read.privacy import public_settings
from lm_eval_idiomalign.results.read.runs import Run
from lm_eval_idiomalign.results.submit.submission import Submission, read_evidence
from lm_eval_idiomalign.results.submit.verify import VerifiedTask, in_order, verify

Earlier = tuple[list[LoggedTask], dict[str, Any]]
"""The tasks, and the keys of the results that describe the model."""

_SCORES = (
    "results",
    "groups",
    "group_subtasks",
    "configs",
    "versions",
    "n-shot",
    "higher_is_better",
    "n-samples",
    "samples",
)
_log = logging.getLogger("lm_eval.idiomalign")


def from_run(run: Run, only: Collection[str], scorers: Scorers) -> Earlier:
    """A run's tasks, or only the leaves in `only` if it names any. No key is copied from its files."""
    about = {key: value for key, value in json.loads(run.path.read_bytes()).items() if key not in _SCORES}
    hide = hider(secrets_in("", [run.raw.config, run.raw.configs]))
    tasks = []
    for outcome in outcomes_of(run):
        if names := [leaf for leaf in outcome.leaves if leaf in only or not only]:
            task, own = outcome.task, outcome.task.members(outcome.leaves)
            members = {name: direct for name, direct in run.raw.group_subtasks.items() if name in own}
            recorded = {key: value for key in DATA_KEYS if (value := run.metadata(names[0]).get(key))}
            leaves = {name: _run_leaf(outcome, name, hide) for name in names}
            logged = LoggedTask(task, _each_text(outcome.signature, hide), members, leaves)
            if scorers.settings.get(task.data_setting):  # Otherwise the samples' own rows serve.
                _check_data(logged, scorers.settings)
            _check_no_faults(run, logged)
            tasks.append(_as_today(logged, "run", scorers, recorded))
    if not tasks:
        raise IdiomAlignError(f"{run.path} holds no scores of G-IdiomAlign or LoTbench")
    return tasks, _each_text(about, hide)


def _run_leaf(outcome: Outcome, name: str, hide: Callable[[str], str]) -> LoggedLeaf:
    run, samples = outcome.run, outcome.run.samples(name)
    rows, evidence = outcome.recall(name, samples)
    return LoggedLeaf(
        _each_text(run.raw.configs[name], hide),
        run.raw.counts[name].original,
        [sample.doc_id for sample in samples],
        rows,
        _each_text([sample.arguments for sample in samples], hide),
        # The samples log the replies as they were scored.
        _each_text([sample.resps for sample in samples], outcome.redactor()),
        evidence,
    )


def _each_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of decoded JSON with `change` applied to every string value."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, dict):
        return {key: _each_text(inner, change) for key, inner in value.items()}
    return [_each_text(inner, change) for inner in value] if isinstance(value, list) else value


def _check_data(logged: LoggedTask, settings: Settings) -> None:
    task = logged.task
    found, due = task.open(settings).signature[task.hash_key], logged.signature.get(task.hash_key)
    if found != due:
        raise IdiomAlignError(
            f"The replies are for other data: {task.name} was run on data with the hash {due}, and the data "
            f"here has {found}. Name it with {task.data_option}."
        )


def _check_no_faults(run: Run, logged: LoggedTask) -> None:
    replies = (r for leaf in logged.leaves.values() for e in leaf.evidence for r in logged.task.replies(e))
    if run.may_hold_faults and (empty := sum(not reply.strip() for reply in replies)):
        _log.warning(
            "%s: %d replies are empty. The release that made this run kept a server's faults as empty "
            "replies, so the scores may be too low.",
            logged.task.name,
            empty,
        )


def from_submission(folder: Path, scorers: Scorers) -> Earlier:
    # Cosines that are about to be replaced need no check.
    verified = verify(folder, _sources(scorers.settings, embed=not scorers.chosen))
    submission, tasks = verified.submission, []
    for found in verified.tasks:
        logged = _submitted_task(folder, submission, found, scorers.settings)
        tasks.append(_as_today(logged, "submission", scorers, {}))
        for note in found.unchecked if found.standing == "checked" and not scorers.chosen else ():
            _log.warning("Not checked. %s", note)
    model, day = submission.model, submission.date
    config = {
        "model_args": {"model": model.name},
        "model_revision": model.revision,
        "model_num_parameters": model.parameters,
    }
    return tasks, {
        "config": {"model": model.back_end, **config},
        "date": day and datetime.fromisoformat(day).replace(tzinfo=timezone.utc).timestamp(),
        "model_source": model.back_end,
        "model_name": model.name,
        "chat_template_sha": submission.chat_template_sha,
        "lm_eval_version": submission.versions.get("lm_eval"),
        "transformers_version": submission.versions.get("transformers"),
    }


def _submitted_task(folder: Path, submission: Submission, found: VerifiedTask, data: Settings) -> LoggedTask:
    """A submitted task as a run would log it. A submission keeps no prompts, so the task's own stand in."""
    task, entry = found.task, submission.tasks[found.task.name]
    signature = with_scoring_version(entry.signature)
    seed = signature["fewshot"].partition("seed=")[2].partition(",")[0]
    part = Part(
        task,
        TaskData(found.rows, signature),
        found.rows,
        found.examples,
        int(seed) if seed.isdecimal() else None,
        data,
    )
    named = [each.partition("=")[0] for each in signature.get("decoding", "").split(",")[1:]]
    settings: Any = {key: entry.settings.get(key, "…") for key in named}
    config = {
        "num_fewshot": found.examples,
        "generation_kwargs": settings,
        "metadata": {**public_settings(entry.settings), "chat_frame": "{prompt}", "local": False},
    }
    logged = LoggedTask(task, signature, task.members(found.rows))
    for name, rows in found.rows.items():
        evidence = in_order(rows, read_evidence(folder, name, task.evidence))
        arguments = [
            arguments_of(
                [
                    (" ".join(filter(None, [*turns, task.answer_cue])), ending)
                    for turns in conversations
                    for ending in [f" {text}" for text in task.continuations(row)] or [settings]
                ]
            )
            for row, conversations in zip(rows, part.turns(name), strict=True)
        ]
        resps = [
            [[response] for response in _responses(task, row, given, signature, submission.model.name)]
            for row, given in zip(rows, evidence, strict=True)
        ]
        logged.leaves[name] = LoggedLeaf(
            config, len(rows), range(len(rows)), rows, arguments, resps, evidence
        )
    return logged


def _responses(task: Any, row: Any, evidence: Any, signature: Signature, player: str) -> Sequence[Any]:
    """What the harness logs of each of an item's requests."""
    if task.template == "likelihood":
        return [["-inf" if value is None else str(value), "False"] for value in evidence.loglikelihoods]
    if task.template == "judging":
        return [evidence.verdict]
    if task.template == "game":
        return [transcripts.encode(task.transcript(row, evidence, signature, player))]
    return list(task.replies(evidence))


def _as_today(logged: LoggedTask, origin: str, scorers: Scorers, recorded: Settings) -> LoggedTask:
    """`logged` with its evidence made again, if the user chose a scorer or its scoring is outdated."""
    task, old = logged.task, logged.signature
    demo = {task.data_setting: DEMO} if old.get("data") == DEMO else {}
    settings = {**demo, **recorded, **scorers.settings}
    if scorers.chosen and has_scorer(task):
        _measure_anew(logged, scorers, settings)
    elif not task.scored_as_today(old):
        if scorer := task.find_scorer(old, _sources(settings)):
            logged.signature = old | task.scoring(old | scorer.signature)
            for leaf in logged.leaves.values():
                leaf.evidence = task.measure_again(leaf.rows, leaf.evidence, scorer)
        else:
            _measure_anew(logged, scorers, settings)
    stamp = {"replies_from": old.get("replies_from", origin), "version": __version__}
    logged.signature = {key: value for key, value in logged.signature.items() if key != "version"} | stamp
    return logged


def _measure_anew(logged: LoggedTask, scorers: Scorers, settings: Settings) -> None:
    """Measure the replies with the scorers in `settings`. A run's own files may not load any."""
    task, old = logged.task, logged.signature
    _check_data(logged, settings)
    asked = {"idiomalign_languages": old.get("languages"), "idiomalign_prompt": DEFAULT}
    logged.task = TASKS[task.name].configured({**settings, **asked})
    for leaf in logged.leaves.values():
        kept = {k: v for k, v in leaf.config["metadata"].items() if k not in (*SCORER_KEYS, "judge_usage")}
        leaf.config = leaf.config | {"metadata": kept}
    replies = {name: list(map(task.replies, leaf.evidence)) for name, leaf in logged.leaves.items()}
    scorer = scorers.measure(logged.task, logged.leaves, replies, settings)
    replaced = {*task.scoring(old), judge_check.FIELD}
    logged.signature = {key: value for key, value in old.items() if key not in replaced}
    logged.signature |= logged.task.scoring(scorer.signature) | scorer.signature
    if "judge" in old and "judge" not in logged.signature:
        _log.warning("%s is now scored without a judge. Give --judge to have verdicts again.", task.name)


def _sources(settings: Settings, *, embed: bool = True) -> Sources:
    given = {key: [value] for key in (*DATA_KEYS, *SCORER_KEYS) if (value := setting(key, settings))}
    return Sources(given, embed=embed)
