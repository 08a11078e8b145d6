"""Packing a complete run as a submission."""

import re
from collections.abc import Sequence
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import msgspec
import yaml

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.hub import HubId, hub_id
from lm_eval_idiomalign.core.signature import format_signature
from lm_eval_idiomalign.core.text import within
from lm_eval_idiomalign.files.folders import output_folder
from lm_eval_idiomalign.results import privacy
from lm_eval_idiomalign.results import submission as files
from lm_eval_idiomalign.results.prompt_check import PromptCheck
from lm_eval_idiomalign.results.run_result import RunResult, by_task
from lm_eval_idiomalign.results.runs import Run, Sample, only_run
from lm_eval_idiomalign.results.submission import Figure, Submission, SubmittedModel, TaskEntry
from lm_eval_idiomalign.results.verify import check_name, checked_result, figures, find_data, in_order
from lm_eval_idiomalign.tasks.registry import task_named
from lm_eval_idiomalign.tasks.sources import DATA_KEYS, Sources

MAX_LOST = 0.02
_TAG = re.compile(r"\w[\w.+/-]{0,99}", re.ASCII)


def submit(
    results: Path, out: Path, sources: Sources, *, name: str | None = None, dataset_id: str | None = None
) -> Submission:
    dataset = hub_id(dataset_id or "")
    if dataset_id is not None and not dataset:
        raise IdiomAlignError(f"--dataset-id is written OWNER/NAME[@REVISION], not {dataset_id!r}")
    run = only_run(results)
    check_name(run.model if name is None else name)
    outcomes = by_task(run)
    with output_folder(out, "submission") as staging:
        (staging / files.EVIDENCE).mkdir()
        entries = {}
        for task, outcome in outcomes.items():
            with within(f"{task} cannot be submitted"):
                entries[task] = _pack(outcome, staging, sources)
        submission = _describe(run, name, entries)
        (staging / files.MANIFEST).write_bytes(msgspec.json.format(msgspec.json.encode(submission)) + b"\n")
        with within("The submission would not be valid"):
            files.read_submission(staging)
        if dataset:
            _write_hub_results(submission, dataset, staging / ".eval_results")
    return submission


def _pack(outcome: RunResult, folder: Path, sources: Sources) -> TaskEntry:
    run, task = outcome.run, outcome.task
    if outcome.size < outcome.full_size:
        raise IdiomAlignError(
            f"it scored {outcome.size} of {outcome.full_size} items. Run it without --limit or --samples."
        )
    metadata = run.metadata(outcome.subtasks[0])
    own = {key: sources.given.get(key) or ([metadata[key]] if metadata.get(key) else []) for key in DATA_KEYS}
    sources = Sources(own, embed=False)
    data = find_data(task, outcome.signature, sources)
    if missing := [subtask for subtask in data.rows if subtask not in outcome.subtasks]:
        named = ", ".join(subtask.removeprefix(f"{task.name}_") for subtask in missing)
        raise IdiomAlignError(
            f"{len(missing)} of its directions are missing ({named}). Run --tasks {task.name}."
        )

    lost = replies = 0
    for subtask, rows in data.rows.items():
        samples = run.samples(subtask)
        evidence = in_order(rows, iter(outcome.recall(subtask, samples)[1]))
        if not task.prompt.older:
            with outcome.reading(subtask):
                _check_prompts(outcome, subtask, rows, samples)
        files.evidence_file(folder, subtask).write_bytes(msgspec.json.Encoder().encode_lines(evidence))
        said = [reply for given in evidence for reply in given.replies]
        lost, replies = lost + sum(not reply.strip() for reply in said), replies + len(said)
    if run.may_hold_faults and lost > MAX_LOST * replies:
        raise IdiomAlignError(
            f"{lost} of {replies} replies are empty, which means server faults; "
            f"at most {MAX_LOST:.0%} may be. Run it again: "
            "with --use_cache, only the lost replies are asked for."
        )

    settings = privacy.public_settings({**run.raw.config, **run.model_args, **metadata, **outcome.decoding})
    entry = TaskEntry(outcome.public_signature, settings, {}, outcome.reused)
    names = [name for name in (*task.members(data.rows), *data.rows) if name in run.raw.results]
    entry.scores = {
        name: {metric: Figure(*found[:2]) for metric in task.metrics if (found := run.reported(name, metric))}
        for name in names
    }
    checked = checked_result(folder, task, entry, sources)
    if not outcome.outdated:
        entry.scores = figures(checked)  # A run of the subgroups alone has no figure for the whole.
    return entry


def _check_prompts(outcome: RunResult, subtask: str, rows: Sequence[Any], samples: Sequence[Sample]) -> None:
    task = outcome.task
    own = {row.id: task.prompt.texts(row) for row in rows}
    framing = PromptCheck(
        outcome.run.metadata(subtask)["chat_frame"],
        [prompt for prompts in own.values() for prompt in prompts],
        outcome.examples,
        task.prompt.cue,
    )
    by_id = {row.id: row for row in rows}
    for sample in samples:
        options = [text.strip() for text in task.prompt.continuations(by_id[sample.doc["id"]])]
        due = own[sample.doc["id"]] * max(len(options), 1)
        logged = [request["arg_0"] for request in sample.arguments.values()]
        endings = [str(request["arg_1"]).strip() for request in sample.arguments.values()]
        if (
            len(logged) != len(due)
            or not all(map(framing.holds, logged, due))
            or options not in ([], endings)
        ):
            raise IdiomAlignError(
                f"the prompt was changed: the one logged for item {sample.doc['id']} is not the task's own"
            )


def _tag(*candidates: object) -> str | None:
    return next((text for text in candidates if isinstance(text, str) and _TAG.fullmatch(text)), None)


def _describe(run: Run, name: str | None, entries: dict[str, TaskEntry]) -> Submission:
    config, raw = run.raw.config, run.raw
    on_hub = not run.model.startswith(privacy.LOCAL)
    sha = config.get("peft_sha") or config.get("delta_sha") or config.get("model_sha")
    revision = _tag(sha, run.model_args.get("revision"), config.get("model_revision")) if on_hub else None
    parameters = config.get("model_num_parameters")
    versions = {
        "lm_eval_idiomalign": next(iter(entries.values())).signature.get("version"),
        "lm_eval": raw.lm_eval_version,
        "transformers": raw.transformers_version,
    }
    return Submission(
        "idiomalign-submission",
        1,
        SubmittedModel(
            name or run.model, run.back_end, revision, parameters if parameters and parameters > 0 else None
        ),
        datetime.fromtimestamp(raw.date, timezone.utc).date().isoformat() if raw.date else None,
        raw.chat_template_sha,
        {library: text for library, version in versions.items() if (text := _tag(version)) and text != "N/A"},
        entries,
    )


def _write_hub_results(submission: Submission, dataset: HubId, folder: Path) -> None:
    """The Hub ranks one number for each task, and its benchmarks give that in percent."""
    from huggingface_hub import EvalResultEntry, eval_result_entries_to_yaml

    folder.mkdir()
    for name, entry in submission.tasks.items():
        metric = task_named(name).as_signed(entry.signature).headline
        if name not in entry.scores:
            raise IdiomAlignError(f"The run has no figure for the whole of {name}. Leave out --dataset-id.")
        notes = f"{metric} x 100; {format_signature(entry.signature)}"
        value = round(entry.scores[name][metric].value * 100, 4)
        result = EvalResultEntry(
            dataset.repo, name, value, dataset.revision, date=submission.date, notes=notes
        )
        text = yaml.safe_dump(eval_result_entries_to_yaml([result]), sort_keys=False, allow_unicode=True)
        (folder / f"{name}.yaml").write_text(text, "utf-8")
