"""Scoring generations: from replies to all metrics, with the default embedder already loaded.

The input is 60 multiple-choice items per scale from IDIOMALIGN_DATA or the demo set, filling one direction
after another, each with a reply in both conditions. A reply is one of the item's three distractors (70%), its
reference (15%) or its source idiom (15%); about three in ten pairs get the same answer twice. We score a
direction at a time, as the tasks do. The baseline is a plain task per condition: for each reply, one `encode`
call and one sacrebleu call. Both sides read replies and look them up in the key with our code.

The second row scores `gidiomalign_gen_lite` by its key alone: each pair's reference, and another pair's.
"""

import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

from benchmarks.measure import Row

if TYPE_CHECKING:
    from lm_eval_idiomalign.data.benchmark import Benchmark
    from lm_eval_idiomalign.generation.metrics import Attempt

_ITEMS = 60
_WRAPPERS = ("{}", "{}", "{}", '"{}"', "**{}**", "Idiom: {}")
Scores = list[Mapping[str, float | None]]


def rows(scale: int) -> Iterator[Row]:
    yield Row("Scoring generations", partial(_ours, scale), partial(_per_item, scale), target=6, same=_same)
    yield Row("Scoring `gidiomalign_gen_lite` by key", _by_key)


def _benchmark() -> "Benchmark":
    from lm_eval_idiomalign.data.benchmark import open_benchmark

    return open_benchmark(os.environ.get("IDIOMALIGN_DATA") or "demo")


def _subtasks(scale: int) -> list[list["Attempt"]]:
    from lm_eval_idiomalign.core.rows import by_direction
    from lm_eval_idiomalign.generation.metrics import Attempt
    from lm_eval_idiomalign.readers.idiom.language import off_target

    benchmark = _benchmark()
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


def _scorer(embedder: str | None = None) -> Any:
    from lm_eval_idiomalign.tasks.registry import task_named

    settings = {
        "idiomalign_data": os.environ.get("IDIOMALIGN_DATA") or "demo",
        "idiomalign_embedder": embedder,
    }
    return task_named("gidiomalign_gen_gloss").opened(settings, ()).scorer


def _scores(scorer: Any, attempts: Sequence["Attempt"]) -> Scores:
    from lm_eval_idiomalign.generation.scorer import GenerationEvidence

    pairs = [attempt.pair for attempt in attempts]
    evidence = [GenerationEvidence.of(attempt.pair, [attempt.reply]) for attempt in attempts]
    return list(scorer.score(pairs, scorer.measure(pairs, evidence), {}))


def _ours(scale: int) -> Callable[[], Scores]:
    subtasks, scorer = _subtasks(scale), _scorer()
    return lambda: [scores for attempts in subtasks for scores in _scores(scorer, attempts)]


def _by_key() -> Callable[[], Scores]:
    from lm_eval_idiomalign.generation.metrics import Attempt
    from lm_eval_idiomalign.tasks.registry import task_named

    _subtasks(1)
    data = task_named("gidiomalign_gen_lite").open(
        {"idiomalign_data": os.environ.get("IDIOMALIGN_DATA") or "demo"}
    )
    scorer, attempts = _scorer("none"), []
    for pairs in data.rows.values():
        for pair, other in zip(pairs, pairs[::-1], strict=True):
            attempts += [Attempt(pair, "gloss", each.target_idiom) for each in (pair, other)]
    return lambda: _scores(scorer, attempts)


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
