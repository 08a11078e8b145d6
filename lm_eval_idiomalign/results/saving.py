"""Writes results and samples in the form that the harness gives them."""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from lm_eval_idiomalign.results.result import FILTER, TaskResult
from lm_eval_idiomalign.results.scored import progress
from lm_eval_idiomalign.tasks.slicing import subtasks_under

Arguments = dict[str, dict[str, Any]]

SCORES = (
    "results",
    "groups",
    "group_subtasks",
    "configs",
    "versions",
    "n-shot",
    "higher_is_better",
    "n-samples",
)
# The harness's own rule, and no name may lead out of the folder.
_UNSAFE = re.compile(r'["<>:/|\\?*\[\]\x00-\x1f]+')
_encode = msgspec.json.Encoder().encode


class Log(NamedTuple):
    """What is saved of one subtask beside its scored items. Each list has an entry for each of those."""

    config: dict[str, Any]
    """As in the harness's results, less what `save` adds."""
    full_size: int
    positions: Sequence[int]
    arguments: Iterable[Arguments]
    """Read once, so they can be made as they are written: they hold a copy of every prompt."""
    resps: Sequence[list[list[Any]]]


@dataclass
class NewRun:
    about: dict[str, Any]
    """The keys of the results that describe the model."""
    results: list[TaskResult] = field(default_factory=list)
    logs: dict[str, Log] = field(default_factory=dict)
    groups: dict[str, list[str]] = field(default_factory=dict)
    """With all their members. One gets a figure only if all of its subtasks were scored."""


def arguments_of(requests: Sequence[tuple[Any, Any]]) -> Arguments:
    return {f"gen_args_{n}": {"arg_0": first, "arg_1": second} for n, (first, second) in enumerate(requests)}


def save(run: NewRun, out: Path) -> dict[str, Any]:
    """Write results and samples, and return the results with their `path`."""
    results: dict[str, Any] = {key: {} for key in SCORES}
    name = _UNSAFE.sub("__", str(run.about.get("model_name"))).strip(". ")[:100] or "model"
    folder, stamp = out / name, datetime.now().isoformat(timespec="microseconds").replace(":", "-")
    folder.mkdir(parents=True, exist_ok=True)
    hashes = {}
    # Each file waits here, so that a failure leaves no part of a run.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".idiomalign-") as draft:
        for result in run.results:
            for subtask in progress(result.rows, f"Saving {result.task.name}"):
                path = Path(draft, f"samples_{subtask}_{stamp}.jsonl")
                hashes[subtask] = _write_samples(result, subtask, run.logs[subtask], path)
            _add_figures(result, run, results)
        results |= {**run.about, "task_hashes": hashes, "model_name_sanitized": name}
        path = Path(draft, f"results_{stamp}.json")
        samples = list(Path(draft).iterdir())
        path.write_bytes(msgspec.json.format(_encode(results)))
        for each in (*samples, path):  # Readers find a run by its results, so they come last.
            each.replace(folder / each.name)
    return results | {"path": str(folder / path.name)}


def _add_figures(result: TaskResult, run: NewRun, results: dict[str, Any]) -> None:
    """Add a task's scores to `results`, with each subtask's config and counts."""
    task = result.task
    upwards = {name: metric.higher_is_better for name, metric in task.metrics.items()}
    listed = [{"metric": name, "aggregation": "mean", "higher_is_better": up} for name, up in upwards.items()]
    for name in (*run.groups, *result.rows):
        under = subtasks_under(name, run.groups)
        if not result.rows.keys() >= set(under):
            continue
        alias = name if name in run.groups else name.removeprefix(f"{task.name}_")
        row = results["results"][name] = {"name": name, "alias": alias, **result.columns(under)}
        results["higher_is_better"][name], results["versions"][name] = upwards, 1
        config, full_size, *_ = run.logs[under[0]]
        results["n-shot"][name] = config.get("num_fewshot") or 0
        if name in run.groups:
            results["groups"][name], results["group_subtasks"][name] = row, run.groups[name]
            continue
        ours = {"metric_list": listed, "metadata": config["metadata"] | result.metadata}
        results["configs"][name] = (
            {"task": name, "task_alias": alias, "dataset_path": task.name} | config | ours
        )
        results["n-samples"][name] = {"original": full_size, "effective": row["sample_len"]}


def _write_samples(result: TaskResult, subtask: str, log: Log, path: Path) -> str:
    """Returns the harness's hash of the subtask's samples."""
    task, lines, hashes = result.task, [], list[str]()
    asked_with = {"condition": task.prompt.conditions[0]} if task.prompt.conditions else {}
    scored = result.rows[subtask], result.evidence[subtask], result.scored[subtask].items()
    items = zip(log.positions, log.arguments, log.resps, *scored, strict=True)
    for position, arguments, resps, row, evidence, own in items:
        doc, target, options = task.data.doc(row), task.prompt.target(row), task.prompt.continuations(row)
        target = str(options.index(target)) if options else target
        prompt = arguments["gen_args_0"]["arg_0"]
        prompt = prompt[0] if isinstance(prompt, list) else prompt
        signed = {
            "doc_hash": _sha(msgspec.json.format(_encode(doc | asked_with))),
            "prompt_hash": _sha(str(prompt).encode()),
            "target_hash": _sha(target.encode()),
        }
        lines.append(
            {
                "doc_id": position,
                "doc": doc,
                "target": target,
                "arguments": arguments,
                "resps": resps,
                "filtered_resps": task.scorer.readings(row, evidence) or [first for first, *_ in resps],
                "filter": FILTER,
                "metrics": list(own),
                **signed,
                **own,
            }
        )
        hashes += signed.values()
    path.write_bytes(msgspec.json.Encoder().encode_lines(lines))
    return _sha("".join(hashes).encode())


def _sha(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
