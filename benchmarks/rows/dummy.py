"""All multiple-choice leaves with `--model dummy`, against plain YAML tasks on the same items.

The time runs from indexing the tasks to the results with their samples. It leaves out the harness's own
start-up: its imports, the index of its built-in tasks and its list of installed versions.
We read and hash IDIOMALIGN_DATA and give seven metrics with clustered errors; the baseline reads a warm
Arrow cache and gives one. At a larger scale the items are copied, with new idioms, to a built dataset.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import Row, scratch
from benchmarks.rows import _plain_tasks as plain
from benchmarks.rows._enlarged import enlarged
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.harness.registration import TASK_FOLDER


def _write_baselines(folder: Path, data: Path | None) -> None:
    items = (open_benchmark(data) if data else plain.benchmark()).directions("mcq")
    leaves = {name: plain.choice_docs(group) for name, group in items.items()}
    folder.mkdir()
    for task, config in plain.CHOICE_TASKS.items():
        plain.write_tasks(folder / task, config, leaves)


def _baseline(folder: Path) -> Callable[[], Any]:
    plain.warm_cache(folder)
    return plain.evaluation("dummy", folder, ["plain"])


def _ours(task: str, data: Path | None) -> Callable[[], Any]:
    if data:
        os.environ["IDIOMALIGN_DATA"] = str(data)
    return plain.evaluation("dummy", TASK_FOLDER, [task])


def rows(scale: int) -> Iterator[Row]:
    folder, data = scratch() / f"dummy-{scale}", enlarged(scale) if scale > 1 else None
    if not folder.exists():
        _write_baselines(folder, data)
    for task in plain.CHOICE_TASKS:
        yield Row(
            f"All of `{task}` with `--model dummy`",
            ours=partial(_ours, task, data),
            baseline=partial(_baseline, folder / task),
            target=2,
            # The dummy's likelihoods are random, so the sides are compared on what they asked.
            same=lambda baseline, ours: baseline.keys() == ours.keys(),
            max_megabytes=1500 * scale,
        )
