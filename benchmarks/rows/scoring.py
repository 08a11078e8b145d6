"""Scoring generations: from replies to all metrics, with the default embedder already loaded.

The input is 60 multiple-choice items per scale from IDIOMALIGN_DATA or the release, filling one direction
after another, each with a reply in both conditions. A reply is one of the item's three distractors (70%), its
reference (15%) or its source idiom (15%); about three in ten pairs get the same answer twice. We score a
direction at a time, as the tasks do. The baseline is a plain task per condition: for each reply, one `encode`
call and one sacrebleu call. Both sides read replies and look them up in the key with our code.

The second row scores all of `gidiomalign_gen_lite` by its key alone, once for each unit of scale. One answer
in four is the reference, and the others are other pairs' references.

The other rows run whole tasks through the harness, with no embedder and a model that answers at once in the
same way. They take a tenth of each subtask for each unit of scale, so `--scale 10` runs all of it.
"""

import os
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from benchmarks.measure import Row
from benchmarks.rows import _plain_tasks
from idiomalign_tasks import TASK_FOLDER

if TYPE_CHECKING:
    from lm_eval_idiomalign.generation.metrics import Attempt

_ITEMS = 60
_WRAPPERS = ("{}", "{}", "{}", '"{}"', "**{}**", "Idiom: {}")
_RUNS = ("gidiomalign_gen_lite", "gidiomalign_match_lite", "gidiomalign_gen_extra", "gidiomalign_gen")
Scores = list[Mapping[str, float | None]]


def rows(scale: int) -> Iterator[Row]:
    yield Row("Scoring generations", partial(_ours, scale), partial(_per_item, scale), target=6, same=_same)
    yield Row("Scoring `gidiomalign_gen_lite` by key", partial(_by_key, scale), max_seconds=scale)
    for task in _RUNS:
        yield Row(f"`{task}`, scripted run", partial(_run, task, scale))


def _data() -> str | None:
    return os.environ.get("IDIOMALIGN_DATA")


def _subtasks(scale: int) -> list[list["Attempt"]]:
    from lm_eval_idiomalign.core.rows import by_direction
    from lm_eval_idiomalign.data.benchmark import open_benchmark
    from lm_eval_idiomalign.generation.metrics import Attempt
    from lm_eval_idiomalign.readers.idiom.language import off_target

    benchmark = open_benchmark(_data())
    pairs = {pair.id: pair for pair in benchmark.pairs()}
    items = [item for item in benchmark.mcq() if item.id in pairs]
    rng = random.Random(scale)
    subtasks = []
    shuffled = [item for own in by_direction(rng.sample(items, len(items))).values() for item in own]
    for chosen in by_direction(shuffled[: _ITEMS * scale]).values():
        attempts = []
        for item in chosen:
            texts = [*item.options, item.source_idiom]
            weights = [*(15 if kind == "reference" else 70 / 3 for kind in item.option_types), 15]
            first, second = (rng.choice(_WRAPPERS).format(text) for text in rng.choices(texts, weights, k=2))
            second = first if rng.random() < 0.1 else second
            attempts += [Attempt(pairs[item.id], "nogloss", first), Attempt(pairs[item.id], "gloss", second)]
        subtasks.append(attempts)
    off_target("loads the language model", "es", "en")
    return subtasks


def _scorer() -> Any:
    from lm_eval_idiomalign.tasks.registry import task_named

    return task_named("gidiomalign_gen_gloss").opened({"idiomalign_data": _data()}, ()).scorer


def _scores(scorer: Any, attempts: Sequence["Attempt"]) -> Scores:
    from lm_eval_idiomalign.generation.scorer import GenerationEvidence

    pairs = [attempt.pair for attempt in attempts]
    evidence = [GenerationEvidence.of(attempt.pair, [attempt.reply]) for attempt in attempts]
    return list(scorer.score(pairs, scorer.measure(pairs, evidence), {}))


def _ours(scale: int) -> Callable[[], Scores]:
    subtasks, scorer = _subtasks(scale), _scorer()
    return lambda: [scores for attempts in subtasks for scores in _scores(scorer, attempts)]


def _by_key(scale: int) -> Callable[[], int]:
    from lm_eval_idiomalign.generation.scorer import GenerationEvidence
    from lm_eval_idiomalign.readers.idiom.language import off_target
    from lm_eval_idiomalign.tasks.registry import task_named

    task = task_named("gidiomalign_gen_lite")
    settings = {"idiomalign_data": _data(), "idiomalign_embedder": "none"}
    scorer, rng, subtasks = task.opened(settings, ()).scorer, random.Random(scale), []
    for pairs in [*task.open(settings).rows.values()] * scale:
        references = [pair.target_idiom for pair in pairs]
        replies = ([_answer(pair.target_idiom, references, rng) for _ in range(2)] for pair in pairs)
        subtasks.append((pairs, list(map(GenerationEvidence.of, pairs, replies))))
    off_target("loads the language model", "es", "en")
    return lambda: sum(len(scorer.score(rows, scorer.measure(rows, given), {})) for rows, given in subtasks)


def _answer(reference: str, references: Sequence[str], rng: random.Random) -> str:
    return rng.choice(_WRAPPERS).format(reference if rng.random() < 0.25 else rng.choice(references))


def _run(task: str, scale: int) -> Callable[[], int]:
    from lm_eval.models.dummy import DummyLM

    class Scripted(DummyLM):
        def generate_until(self, requests: Any) -> list[str]:
            rng, references = random.Random(scale), defaultdict(list)
            if "options" in requests[0].doc:
                return [f'{{"Answer": "{rng.choice("ABCD")}"}}' for _ in requests]
            for request in requests:
                references[request.task_name].append(request.doc["target_idiom"])
            return [_answer(r.doc["target_idiom"], references[r.task_name], rng) for r in requests]

    settings = {"idiomalign_data": _data(), "idiomalign_embedder": "none"}
    limit = scale / 10 if scale < 10 else None
    job = _plain_tasks.evaluation(Scripted(), TASK_FOLDER, [task], limit=limit, metadata=settings)
    return lambda: len(job())


def _per_item(scale: int) -> Callable[[], Scores]:
    from sentence_transformers import SentenceTransformer

    from lm_eval_idiomalign.embedding import DEFAULT_MODEL, DEFAULT_REVISION, Embedder

    class Plain(Embedder):
        def remember(self, texts: Iterable[str]) -> Mapping[str, Any]:
            distinct = list(dict.fromkeys(texts))
            return dict(zip(distinct, self.embed(distinct), strict=True))

    model = SentenceTransformer(DEFAULT_MODEL, revision=DEFAULT_REVISION)
    plain = Plain(DEFAULT_MODEL, DEFAULT_REVISION, lambda t: iter([(list(range(len(t))), model.encode(t))]))
    subtasks, scorer = _subtasks(scale), replace(_scorer(), embedder=plain)
    return lambda: [scores for attempts in subtasks for one in attempts for scores in _scores(scorer, [one])]


def _same(baseline: Any, ours: Any) -> bool:
    return len(baseline) == len(ours) and all(
        abs((theirs[metric] or 0) - (own[metric] or 0)) < 1e-4
        for theirs, own in zip(baseline, ours, strict=True)
        for metric in theirs
    )
