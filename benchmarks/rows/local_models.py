"""Four tasks on a local model with `idiomalign-hf`, against plain YAML tasks with `hf` and llama-server.

Each goes from a loaded model to scores, on the first items of two directions of IDIOMALIGN_DATA, or of all 72
in generation. All but the cloze task use the chat template. Replies are greedy and capped at 32 tokens on
both sides. Against `hf` in float32, replies must be equal and log-likelihoods within 0.001; the other rows
say how close they are. Our generation also scores its replies by the key; the baselines do not.

IDIOMALIGN_BENCHMARK_MODEL_ARGS adds to the model's arguments, and IDIOMALIGN_BENCHMARK_BATCH_SIZES sets
those of `hf`. IDIOMALIGN_BENCHMARK_GGUF adds the rows of llama-server, which must be on PATH. It names a
folder with files such as SmolLM2-135M-Instruct-f32.gguf.
"""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from benchmarks.measure import Row, scratch
from benchmarks.rows import _plain_tasks as plain
from benchmarks.rows._llama_server import served
from idiomalign_tasks import TASK_FOLDER
from lm_eval_idiomalign.tasks.registry import task_named

DIRECTIONS = ("ja_en", "de_zh")
REPLY_TOKENS = 32
AUTO_BATCH_SIZE = 64
SMALL, LARGE = "SmolLM2-135M-Instruct", "SmolLM3-3B"
LIKELIEST, CLOZE, LETTER, WRITTEN = (
    f"gidiomalign_{name}" for name in ("mcq_ll", "match_cloze", "match", "gen_lite")
)
_PLAIN = {LETTER: plain.CHOICE_TASKS["gidiomalign_mcq"], CLOZE: plain.CLOZE, WRITTEN: plain.WRITTEN}
SERVER_TARGET = 2
_DRAFTS = (
    "--spec-type ngram-mod --spec-ngram-mod-n-match 8 --spec-ngram-mod-n-min 1 --spec-ngram-mod-n-max 18"
)
# The fastest slots and options of llama-server that were found on two CPU cores.
SERVER_SETTINGS = {
    LIKELIEST: (1, "-cram 0"),
    LETTER: (4, f"-cram 0 -kvu {_DRAFTS}"),
    WRITTEN: (16, "-cram 0 -kvu"),
}


class Job(NamedTuple):
    model: str
    dtype: str
    task: str
    limit: int  # Items in each direction.
    batch_sizes: str  # Of `hf`.
    target: float

    @property
    def folder(self) -> Path:
        return scratch() / f"local-{self.task}-{self.limit}"

    @property
    def subtasks(self) -> list[str]:
        if self.task == WRITTEN:
            return task_named(WRITTEN).data.released(WRITTEN)
        return [f"{self.task}_{name}" for name in DIRECTIONS]

    def write_baseline(self) -> None:
        task = task_named(self.task)
        rows = task.open({}).rows
        docs = {
            name: [
                {"prompt": text, "target": task.prompt.target(row)}
                | ({} if self.task == WRITTEN else {"options": row.options, "answer": row.answer})
                for row in rows[name][: self.limit]
                for text in task.prompt.texts(row)
            ]
            for name in self.subtasks
        }
        plain.write_tasks(self.folder, (plain.CHOICE_TASKS | _PLAIN)[self.task], docs)

    def ours(self) -> Callable[[], plain.Answers]:
        tasks = [WRITTEN] if self.task == WRITTEN else self.subtasks
        options = {"limit": self.limit, "metadata": {"idiomalign_embedder": "none"}}
        return self._evaluation("idiomalign-hf", AUTO_BATCH_SIZE, TASK_FOLDER, tasks, **options)

    def hf(self, batch_size: int) -> Callable[[], plain.Answers]:
        plain.warm_cache(self.folder)
        return self._evaluation("hf", batch_size, self.folder, ["plain"])

    def server(self, weights: Path) -> Callable[[], plain.Answers]:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(f"HuggingFaceTB/{self.model}")
        chat = partial(
            tokenizer.apply_chat_template, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
        opening, reply_tokens = ("Answer:", None) if self.task == LIKELIEST else ("", REPLY_TOKENS)
        lines = (line for data in self.folder.glob("*.jsonl") for line in data.read_text().splitlines())
        texts = [f"{chat([{'role': 'user', 'content': json.loads(x)['prompt']}])}{opening}" for x in lines]
        prompts = {text: tokenizer.encode(text) for text in texts}
        return served(weights, *SERVER_SETTINGS[self.task], prompts, reply_tokens)

    def _evaluation(
        self, back_end: str, batch_size: int, folder: Path, tasks: list[str], **options: Any
    ) -> Callable[[], plain.Answers]:
        from lm_eval.api.registry import get_model

        usual = f"pretrained=HuggingFaceTB/{self.model},device=cpu,dtype={self.dtype},enable_thinking=False"
        arguments = f"{usual},{os.environ.get('IDIOMALIGN_BENCHMARK_MODEL_ARGS', '')},batch_size={batch_size}"
        model = get_model(back_end).create_from_arg_string(arguments)
        model.get_model_info = dict  # It asks the Hub for the revision.
        for weight in model.model.parameters():  # Loading only maps the file, so read it before the timing.
            weight.sum()
        options |= {"apply_chat_template": self.task != CLOZE, "gen_kwargs": {"max_gen_toks": REPLY_TOKENS}}
        return plain.evaluation(model, folder, tasks, **options)


JOBS = (
    Job(SMALL, "float32", LIKELIEST, 32, "4", 4),
    Job(SMALL, "float32", CLOZE, 32, "16", 4),
    Job(SMALL, "float32", LETTER, 32, "8", 3.5),
    Job(SMALL, "float32", WRITTEN, 4, "32", 3.5),
    Job(LARGE, "bfloat16", CLOZE, 100, "16,32", 2.2),
    Job(LARGE, "bfloat16", LETTER, 48, "8,16", 3),
)


def _same_requests(baseline: plain.Answers, ours: plain.Answers) -> bool:
    return baseline.keys() == ours.keys()


def _same(baseline: plain.Answers, ours: plain.Answers) -> bool:
    return _same_requests(baseline, ours) and all(
        answer == ours[key] if isinstance(answer, str) else abs(answer - ours[key]) < 1e-3
        for key, answer in baseline.items()
    )


def _agreement(baseline: plain.Answers, ours: plain.Answers) -> str:
    pairs = [(answer, ours[key]) for key, answer in baseline.items() if key in ours]
    if all(isinstance(answer, str) for answer, _ in pairs):
        return f"{sum(theirs == own for theirs, own in pairs)} of {len(baseline)} replies equal"
    gaps = [abs(theirs - own) for theirs, own in pairs]
    return f"mean difference {fmean(gaps):.2g}, largest {max(gaps):.2g}"


def _rows(job: Job) -> Iterator[Row]:
    name = f"`{job.task}`, {job.model} in {job.dtype}, against"
    sizes = os.environ.get("IDIOMALIGN_BENCHMARK_BATCH_SIZES", job.batch_sizes).split(",")
    ours, exact = partial(job.ours), job.dtype == "float32"
    yield Row(
        f"{name} `hf`",
        ours,
        {f"batch {size}": partial(job.hf, int(size)) for size in sizes},
        target=job.target,
        no_more_memory=job.task == WRITTEN,
        same=_same if exact else _same_requests,
        agreement=_agreement,
    )
    if (folder := os.environ.get("IDIOMALIGN_BENCHMARK_GGUF")) and job.task in SERVER_SETTINGS:
        yield Row(
            f"{name} `llama-server`",
            ours,
            partial(job.server, Path(folder, f"{job.model}-{'f32' if exact else 'bf16'}.gguf")),
            target=SERVER_TARGET,
            same=_same_requests,
            agreement=_agreement,
        )


def rows(scale: int) -> Iterator[Row]:
    for job in (job._replace(limit=job.limit * scale) for job in JOBS):
        if not job.folder.exists():
            job.write_baseline()
        yield from _rows(job)
