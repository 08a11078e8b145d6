"""All multiple-choice leaves with `--model dummy`, against plain YAML tasks on the same items.

The time runs from indexing the tasks to the results with their samples. It leaves out the harness's own
start-up: its imports, the index of its built-in tasks and its list of installed versions.
We read and hash IDIOMALIGN_DATA and give seven
metrics with clustered errors; the baseline reads a warm Arrow cache and gives one. At a larger scale the
items are copied under new source idioms into a built dataset.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.measure import Row, scratch
from benchmarks.rows import _plain_tasks as plain
from lm_eval_idiomalign.data.rows import Item, by_direction
from lm_eval_idiomalign.harness.registration import TASK_FOLDER


def _copy(item: Item, number: int) -> Item:
    idiom = f"{item.source_idiom} {number}"
    return msgspec.structs.replace(
        item,
        id=f"{item.id}{number}",
        pair_id=f"{item.pair_id}{number}",
        source_idiom=idiom,
        prompt=item.prompt.replace(item.source_idiom, idiom),
    )


def _write_inputs(folder: Path, scale: int) -> None:
    from idiomalign_builder.writing import write_repo
    from lm_eval_idiomalign.data.repo import NO_LICENCE, Manifest

    (folder / "data").mkdir(parents=True)
    items = plain.benchmark().mcq()
    if scale > 1:
        items = [_copy(item, number) for item in items for number in range(scale)]
        write_repo(
            folder / "data", Manifest(written_by="benchmarks", licence=NO_LICENCE, sources=[]), {"mcq": items}
        )
    leaves = {name: plain.choice_docs(group) for name, group in by_direction(items).items()}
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
    folder = scratch() / f"dummy-{scale}"
    if not folder.exists():
        _write_inputs(folder, scale)
    for task in plain.CHOICE_TASKS:
        yield Row(
            f"All of `{task}` with `--model dummy`",
            ours=partial(_ours, task, folder / "data" if scale > 1 else None),
            baseline=partial(_baseline, folder / task),
            target=2,
            # The dummy's likelihoods are random, so the sides are compared on what they asked.
            same=lambda baseline, ours: baseline.keys() == ours.keys(),
            max_megabytes=1500 * scale,
        )
