"""Whole groups of the release through the harness with `--model dummy`, so that only the tasks are timed.

The balanced sets take 8 items a unit of scale from each of the 72 directions. Their baseline is a plain YAML
task for each direction, with the same prompts. Both sides must ask the same requests.

Generation takes 8 pairs a unit of scale from each of six directions, with the embedders already loaded.
Every answer is another pair's reference, so it is looked up, embedded and, with a judge, judged. The judge
is a scripted loopback server that answers at once.
"""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.measure import Row, scratch
from benchmarks.rows import _plain_tasks as plain
from idiomalign_tasks import TASK_FOLDER
from lm_eval_idiomalign.core.authors_prompt import LETTERS
from lm_eval_idiomalign.tasks.registry import task_named

LETTER, CLOZE = "gidiomalign_match", "gidiomalign_match_cloze"
_ITEMS = 8
_PAIRS = 8
_LANGUAGES = "en+es+pl"


def _write_baseline(folder: Path, task: str) -> None:
    texts = task_named(task).prompt.texts
    subtasks = {
        name: [
            {"prompt": texts(i)[0], "options": i.options, "answer": i.answer, "target": LETTERS[i.answer]}
            for i in items
        ]
        for name, items in plain.benchmark().directions("match").items()
    }
    plain.write_tasks(
        folder, plain.CLOZE if task == CLOZE else plain.CHOICE_TASKS["gidiomalign_mcq"], subtasks
    )


def _dummy(folder: Path, task: str, **options: Any) -> Callable[[], plain.Answers]:
    from lm_eval.models.dummy import DummyLM

    if folder != TASK_FOLDER:
        plain.warm_cache(folder)
    return plain.evaluation(DummyLM(), folder, [task], **options)


def _generation(limit: int, *, judged: bool) -> Callable[[], plain.Answers]:
    from lm_eval.models.dummy import DummyLM

    from lm_eval_idiomalign.embedding import load_embedder
    from tests.support.server import ModelServer

    class Mistaken(DummyLM):
        def generate_until(self, requests: Any) -> list[str]:
            references = [request.doc["target_idiom"] for request in requests]
            return references[3:] + references[:3]

    load_embedder()
    metadata = {"idiomalign_languages": _LANGUAGES}
    if judged:
        metadata |= {
            "idiomalign_judge": "local-chat-completions",
            "idiomalign_judge_args": ModelServer(lambda call: "Wrong").chat_args(num_concurrent=8),
            "idiomalign_judge_check": "no",
        }
    return plain.evaluation(Mistaken(), TASK_FOLDER, ["gidiomalign_gen"], limit=limit, metadata=metadata)


def rows(scale: int) -> Iterator[Row]:
    for task in (LETTER, CLOZE):
        folder, limit = scratch() / f"tasks-{task}", _ITEMS * scale
        if not folder.exists():
            _write_baseline(folder, task)
        yield Row(
            f"`{task}`, dummy model",
            partial(_dummy, TASK_FOLDER, task, limit=limit),
            partial(_dummy, folder, "plain", limit=limit),
            target=2,
            same=lambda baseline, ours: baseline.keys() == ours.keys(),
        )
    yield Row("`gidiomalign_gen`, scripted model", partial(_generation, _PAIRS * scale, judged=False))
    yield Row(
        "`gidiomalign_gen`, scripted model and judge", partial(_generation, _PAIRS * scale, judged=True)
    )
