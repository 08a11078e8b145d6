"""Scores evidence, and writes results and samples in the form that the harness gives them."""

import hashlib
import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import Any

import msgspec
from tqdm import tqdm

from lm_eval_idiomalign.catalogue.slicing import leaves_under
from lm_eval_idiomalign.catalogue.task import Metrics, Task
from lm_eval_idiomalign.core.judge_check import judge_figures
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.stats import Estimate
from lm_eval_idiomalign.harness.tasks.columns import FILTER, columns
from lm_eval_idiomalign.results.read.scored import Leaves, Scored
from lm_eval_idiomalign.results.submit.verify import figures

Arguments = dict[str, dict[str, Any]]

_encode = msgspec.json.Encoder().encode


@dataclass
class LoggedLeaf:
    """What is saved of one leaf. Each list has an entry for each scored item."""

    config: dict[str, Any]
    """As in the harness's results, less what `save` adds."""
    full_size: int
    positions: Sequence[int]
    rows: Sequence[Any]
    arguments: Iterable[Arguments]
    """Read once, so they can be made as they are written: they hold a copy of every prompt."""
    resps: Sequence[list[list[Any]]]
    evidence: Sequence[Any] = ()


@dataclass
class LoggedTask:
    task: Task
    signature: Signature
    members: dict[str, list[str]]
    """The groups, with all their members. One gets a figure only if all of its leaves are here."""
    leaves: dict[str, LoggedLeaf] = field(default_factory=dict)


def arguments_of(requests: Sequence[tuple[Any, Any]]) -> Arguments:
    return {f"gen_args_{n}": {"arg_0": first, "arg_1": second} for n, (first, second) in enumerate(requests)}


def save(tasks: Sequence[LoggedTask], about: Mapping[str, Any], out: Path) -> dict[str, Any]:
    """Write results and samples, and return the results with their `path`. `about` describes the model."""
    parts = ("results", "groups", "group_subtasks", "configs", "versions", "n-shot", "higher_is_better")
    results: dict[str, Any] = {key: {} for key in (*parts, "n-samples")}
    # The harness's own rule, and no name may lead out of the folder.
    name = (
        re.sub(r'["<>:/|\\?*\[\]\x00-\x1f]+', "__", str(about.get("model_name"))).strip(". ")[:100] or "model"
    )
    folder, stamp = out / name, datetime.now().isoformat(timespec="microseconds").replace(":", "-")
    folder.mkdir(parents=True, exist_ok=True)
    hashes = {}
    # Each file waits here, so that a failure leaves no part of a run.
    with tempfile.TemporaryDirectory(dir=folder, prefix=".idiomalign-") as draft:
        for logged in tasks:
            task, scored = logged.task, {}
            for leaf, own in tqdm(
                logged.leaves.items(), f"Saving {task.name}", delay=3, leave=False, disable=None
            ):
                scores = task.score(own.rows, own.evidence, logged.signature)
                hashes[leaf] = _write_samples(task, own, scores, Path(draft, f"samples_{leaf}_{stamp}.jsonl"))
                scored[leaf] = Scored.of(task, own.rows, scores)
            _add_figures(logged, scored, results)
        results |= {**about, "task_hashes": hashes, "model_name_sanitized": name}
        path = Path(draft, f"results_{stamp}.json")
        samples = list(Path(draft).iterdir())
        path.write_bytes(msgspec.json.format(_encode(results)))
        for each in (*samples, path):  # Readers find a run by its results, so they come last.
            each.replace(folder / each.name)
    return results | {"path": str(folder / path.name)}


def _add_figures(logged: LoggedTask, scored: Leaves, results: dict[str, Any]) -> None:
    """Add a task's scores to `results`, with each leaf's config and counts."""
    task, leaves = logged.task, logged.leaves
    found = figures(task, scored)
    upwards = {name: metric.higher_is_better for name, metric in task.metrics.items()}
    for name in (*logged.members, *leaves):
        under = leaves_under(name, logged.members)
        if not leaves.keys() >= set(under):
            continue
        alias = name.removeprefix(f"{task.name}_") if name in leaves else name
        size = sum(len(leaves[leaf].rows) for leaf in under)
        estimates = {metric: Estimate(each.value, each.stderr) for metric, each in found[name].items()}
        estimates |= judge_figures(logged.signature)
        results["results"][name] = {"name": name, "alias": alias, "sample_len": size, **columns(estimates)}
        results["higher_is_better"][name], results["versions"][name] = upwards, 1
        results["n-shot"][name] = leaves[under[0]].config.get("num_fewshot") or 0
        if name not in leaves:
            results["groups"][name] = results["results"][name]
            results["group_subtasks"][name] = logged.members[name]
            continue
        config = leaves[name].config
        results["configs"][name] = (
            {"task": name, "task_alias": alias, "dataset_path": task.name}
            | config
            | {
                "metric_list": [
                    {"metric": metric, "aggregation": "mean", "higher_is_better": up}
                    for metric, up in upwards.items()
                ],
                "metadata": config["metadata"] | {"protocol": task.protocol, "signature": logged.signature},
            }
        )
        results["n-samples"][name] = {"original": leaves[name].full_size, "effective": size}


def _write_samples(task: Task, leaf: LoggedLeaf, scores: Sequence[Metrics], path: Path) -> str:
    """Returns the harness's hash of the leaf's samples."""
    lines, hashes = [], list[str]()
    conditions = getattr(task, "conditions", None)
    asked_with = {"condition": conditions[0]} if conditions else {}
    items = zip(leaf.positions, leaf.rows, leaf.arguments, leaf.resps, leaf.evidence, scores, strict=True)
    for position, row, arguments, resps, evidence, own in items:
        doc, target, options = task.doc(row), task.target(row), task.continuations(row)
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
                "filtered_resps": task.readings(row, evidence) or [first for first, *_ in resps],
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
