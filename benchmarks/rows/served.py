"""Our own cost in a served run: `gidiomalign_mcq` against a loopback server that answers at once.

The job is `simple_evaluate` on a tenth of each direction's items, times the scale, up to all of them. The
server has a process of its own, whose CPU time counts on both sides. The baseline is a plain YAML task under
`--use_cache`, which keeps its replies as we do. To time a resumption, another process first gets every reply
and stops short of finishing.
"""

import multiprocessing
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from unittest.mock import patch

import datasets

from benchmarks.measure import Row, scratch
from benchmarks.rows import _instant_server
from benchmarks.rows import _plain_tasks as plain
from lm_eval_idiomalign.tasks.sampling import fair_order
from tests.support.server import Call

TASK = "gidiomalign_mcq"
CONCURRENT = (16, 64)

Job = Callable[[], plain.Answers]


def _reply(call: Call) -> str:
    return f'{{"Answer": "{"ABCD"[zlib.crc32(call.text.encode()) % 4]}"}}'


def _back_end(**more: int) -> Any:
    url = _instant_server.start(_reply)
    from lm_eval.models.openai_completions import LocalChatCompletion

    return LocalChatCompletion(model="scripted", base_url=url, **more)


def _job(model: Any, folder: Path, task: str, scale: int, **options: Any) -> Job:
    limit = scale / 10 if scale < 10 else None
    return plain.evaluation(model, folder, [task], limit=limit, apply_chat_template=True, **options)


def _ours(scale: int) -> Job:
    from idiomalign_tasks import TASK_FOLDER

    return _job(_back_end(), Path(TASK_FOLDER), TASK, scale)


def _stock(scale: int, concurrent: int) -> Job:
    cache = os.path.join(mkdtemp(dir=scratch()), "cache")
    return _job(_back_end(num_concurrent=concurrent), scratch() / "served", "plain", scale, use_cache=cache)


def _resumed(side: Callable[[], Job]) -> Job:
    job = side()

    def unfinished() -> None:
        with patch("lm_eval_idiomalign.models.store.ReplyStore.finish"):
            job()

    first = multiprocessing.get_context("fork").Process(target=unfinished)
    first.start()
    first.join()
    assert first.exitcode == 0
    return job


def rows(scale: int) -> Iterator[Row]:
    if not (folder := scratch() / "served").exists():
        subtasks: dict[str, list[dict[str, Any]]] = defaultdict(list)
        for item in fair_order(plain.benchmark().mcq()):
            subtasks[item.direction] += plain.choice_docs([item])
        plain.write_tasks(folder, plain.CHOICE_TASKS[TASK], subtasks)
        datasets.disable_progress_bars()
        plain.warm_cache(folder)
    ours = partial(_ours, scale)
    stock = {f"num_concurrent={n}": partial(_stock, scale, n) for n in CONCURRENT}
    yield Row("A served run, replies at once", ours, stock)
    yield Row("A served run, resumed", partial(_resumed, ours), partial(_resumed, partial(_stock, scale, 16)))
