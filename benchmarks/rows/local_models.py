"""Four tasks on a local model with `idiomalign-hf`, against plain YAML tasks with `hf` and llama-server.

Each takes the first items of two directions of IDIOMALIGN_DATA, from a loaded model to scores. All but the
cloze task use the chat template. Replies are greedy and capped at 32 tokens on both sides. Against `hf` in
float32, replies must be equal and log-likelihoods within 0.001; the other rows say how close they are.
Our `_gen` also embeds and scores its replies; the baselines do not.

IDIOMALIGN_BENCHMARK_MODEL_ARGS adds to the model's arguments, and IDIOMALIGN_BENCHMARK_BATCH_SIZES sets
those of `hf`. IDIOMALIGN_BENCHMARK_GGUF adds the rows of llama-server, which must be on PATH. It names a
folder with files such as SmolLM2-135M-Instruct-f32.gguf.
"""

import json
import os
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from benchmarks.measure import Row, scratch
from benchmarks.rows import _plain_tasks as plain
from benchmarks.rows._llama_server import served
from idiomalign_tasks import TASK_FOLDER

DIRECTIONS = ("ja_en", "de_zh")
REPLY_TOKENS = 32
AUTO_BATCH_SIZE = 64
LETTER, CLOZE, CHOICE, WRITTEN = (f"gidiomalign_{name}" for name in ("mcq_ll", "match_cloze", "mcq", "gen"))
TARGETS = {LETTER: 4, CLOZE: 4, CHOICE: 3.5, WRITTEN: 3.5}
SERVER_TARGET = 2
_DRAFTS = (
    "--spec-type ngram-mod --spec-ngram-mod-n-match 8 --spec-ngram-mod-n-min 1 --spec-ngram-mod-n-max 18"
)
# The fastest slots and options of llama-server that were found on the machine of docs/measurements.md.
SERVER_SETTINGS = {
    LETTER: (1, "-cram 0"),
    CHOICE: (4, f"-cram 0 -kvu {_DRAFTS}"),
    WRITTEN: (16, "-cram 0 -kvu"),
}


class Setup(NamedTuple):
    size: str
    dtype: str
    items: int  # In each direction.
    batch_sizes: dict[str, int]  # Of `hf`.

    @property
    def model(self) -> str:
        return f"SmolLM2-{self.size}-Instruct"


SETUPS = (
    Setup("135M", "float32", 32, {LETTER: 4, CLOZE: 16, CHOICE: 8, WRITTEN: 32}),
    Setup("135M", "bfloat16", 32, {LETTER: 4, CLOZE: 16, CHOICE: 16, WRITTEN: 32}),
    Setup("1.7B", "bfloat16", 8, {LETTER: 4, CLOZE: 16, CHOICE: 8, WRITTEN: 16}),
)


def _write_baseline(folder: Path, task: str, limit: int) -> None:
    from lm_eval_idiomalign.core.rows import with_original_wording
    from lm_eval_idiomalign.generation.prompts import CONDITIONS, build_prompt
    from lm_eval_idiomalign.match.task import ClozePrompt
    from lm_eval_idiomalign.tasks.sampling import fair_order

    if task in plain.CHOICE_TASKS:
        items = plain.benchmark().directions("mcq")
        subtasks = {name: plain.choice_docs(fair_order(items[name])[:limit]) for name in DIRECTIONS}
    elif task == CLOZE:
        items = plain.benchmark().directions("match")
        subtasks = {
            name: [
                {"prompt": ClozePrompt().texts(item)[0], "options": item.options, "answer": item.answer}
                for item in items[name][:limit]
            ]
            for name in DIRECTIONS
        }
    else:
        pairs = plain.benchmark().directions("pairs")
        subtasks = {
            f"{condition}_{name}": [
                {
                    "prompt": build_prompt(with_original_wording(pair), condition).text,
                    "target": pair.target_idiom,
                }
                for pair in fair_order(pairs[name])[:limit]
            ]
            for name in DIRECTIONS
            for condition in CONDITIONS
        }
    plain.write_tasks(
        folder, {**plain.CHOICE_TASKS, CLOZE: plain.CLOZE, WRITTEN: plain.WRITTEN}[task], subtasks
    )


class Job(NamedTuple):
    setup: Setup
    task: str
    limit: int

    @property
    def folder(self) -> Path:
        return scratch() / f"local-{self.task}-{self.limit}"

    def ours(self) -> Callable[[], plain.Answers]:
        from lm_eval_idiomalign.embedding import load_embedder
        from lm_eval_idiomalign.readers.idiom.language import off_target

        if self.task == WRITTEN:
            load_embedder().embed(["Loading a model is not timed."])
            off_target("Nor is loading the language identifier.", "es", "en")
        subtasks = [f"{self.task}_{name}" for name in DIRECTIONS]
        # Multiple choice is also compared by memory, so both sides write as many replies at once.
        batch_size = self.setup.batch_sizes[CHOICE] if self.task == CHOICE else AUTO_BATCH_SIZE
        return self._evaluation("idiomalign-hf", batch_size, TASK_FOLDER, subtasks)

    def hf(self, batch_size: int) -> Callable[[], plain.Answers]:
        plain.warm_cache(self.folder)
        return self._evaluation("hf", batch_size, self.folder, ["plain"])

    def server(self, weights: Path) -> Callable[[], plain.Answers]:
        from transformers import AutoTokenizer

        tokenizer = AutoTokenizer.from_pretrained(f"HuggingFaceTB/{self.setup.model}")
        chat = partial(tokenizer.apply_chat_template, tokenize=False, add_generation_prompt=True)
        opening, reply_tokens = ("Answer:", None) if self.task == LETTER else ("", REPLY_TOKENS)
        lines = (line for data in self.folder.glob("*.jsonl") for line in data.read_text().splitlines())
        texts = [f"{chat([{'role': 'user', 'content': json.loads(x)['prompt']}])}{opening}" for x in lines]
        prompts = {text: tokenizer.encode(text) for text in texts}
        return served(weights, *SERVER_SETTINGS[self.task], prompts, reply_tokens)

    def _evaluation(
        self, back_end: str, batch_size: int, folder: Path, tasks: list[str]
    ) -> Callable[[], plain.Answers]:
        from lm_eval.api.registry import get_model

        usual = f"pretrained=HuggingFaceTB/{self.setup.model},device=cpu,dtype={self.setup.dtype}"
        arguments = f"{usual},{os.environ.get('IDIOMALIGN_BENCHMARK_MODEL_ARGS', '')},batch_size={batch_size}"
        model = get_model(back_end).create_from_arg_string(arguments)
        model.get_model_info = dict  # It asks the Hub for the revision.
        options: dict[str, Any] = {"limit": self.limit, "gen_kwargs": {"max_gen_toks": REPLY_TOKENS}}
        return plain.evaluation(model, folder, tasks, apply_chat_template=self.task != CLOZE, **options)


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
    return f"largest difference {max(abs(theirs - own) for theirs, own in pairs):.1g}"


def _rows(job: Job) -> Iterator[Row]:
    setup, task = job.setup, job.task
    name = f"`{task}`, {setup.size} in {setup.dtype}, against"
    sizes = os.environ.get("IDIOMALIGN_BENCHMARK_BATCH_SIZES", str(setup.batch_sizes[task])).split(",")
    has_targets = setup == SETUPS[0]
    ours = partial(job.ours)
    yield Row(
        f"{name} `hf`",
        ours,
        {f"batch {size}": partial(job.hf, int(size)) for size in sizes},
        target=TARGETS[task] if has_targets else None,
        no_more_memory=has_targets and task == CHOICE,
        same=_same if setup.dtype == "float32" else _same_requests,
        agreement=_agreement,
    )
    if (folder := os.environ.get("IDIOMALIGN_BENCHMARK_GGUF")) and task in SERVER_SETTINGS:
        weights = Path(folder, f"{setup.model}-{'f32' if setup.dtype == 'float32' else 'bf16'}.gguf")
        yield Row(
            f"{name} `llama-server`",
            ours,
            partial(job.server, weights),
            target=SERVER_TARGET if has_targets else None,
            same=_same_requests,
            agreement=_agreement,
        )


def rows(scale: int) -> Iterator[Row]:
    for job in (Job(setup, task, setup.items * scale) for setup in SETUPS for task in TARGETS):
        if not job.folder.exists():
            _write_baseline(job.folder, job.task, job.limit)
        yield from _rows(job)
