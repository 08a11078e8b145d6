"""Scoring generations: from replies to all ten metrics, with the default embedder already loaded.

The input is 1,000 multiple-choice items per scale, drawn from IDIOMALIGN_DATA (without it, the demo set's
320), each with a reply in both conditions. A reply is one of the item's three distractors (70%), its
reference (15%) or its source idiom (15%); about three in ten pairs get the same answer twice. We score a
direction at a time, as the tasks do. The baseline is a plain task per condition: for each reply, one `encode`
call on its distinct texts and one sacrebleu call. Both sides read replies and apply guards with our code.
"""

import os
import random
from collections.abc import Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any

from benchmarks.measure import Row

if TYPE_CHECKING:
    from lm_eval_idiomalign.data.rows import Pair

_ITEMS = 1000
_WRAPPERS = ("{}", "{}", "{}", '"{}"', "**{}**", "Idiom: {}")
Scores = list[dict[str, float]]


def rows(scale: int) -> Iterator[Row]:
    yield Row("Scoring generations", partial(_ours, scale), partial(_per_item, scale), target=6, same=_same)


def _leaves(scale: int) -> list[tuple[list["Pair"], list[str]]]:
    from lm_eval_idiomalign.data.benchmark import open_benchmark
    from lm_eval_idiomalign.data.rows import by_direction
    from lm_eval_idiomalign.generation.language import off_target

    benchmark = open_benchmark(os.environ.get("IDIOMALIGN_DATA") or "demo")
    pairs = {pair.id: pair for pair in benchmark.pairs()}
    items = [item for item in benchmark.mcq() if item.id in pairs]
    rng = random.Random(scale)
    leaves = []
    for chosen in by_direction(rng.sample(items, min(len(items), _ITEMS * scale))).values():
        replies = []
        for item in chosen:
            texts = [*item.options, item.source_idiom]
            weights = [*(15 if kind == "reference" else 70 / 3 for kind in item.option_types), 15]
            first, second = (rng.choice(_WRAPPERS).format(text) for text in rng.choices(texts, weights, k=2))
            replies += [first, first if rng.random() < 0.1 else second]
        leaves.append(([pairs[item.id] for item in chosen for _ in range(2)], replies))
    off_target("loads the language model", "es", "en")
    return leaves


def _ours(scale: int) -> Callable[[], Scores]:
    from lm_eval_idiomalign.embedding import load_embedder
    from lm_eval_idiomalign.generation.metrics import score_reply
    from lm_eval_idiomalign.generation.similarity import measure

    leaves, embedder = _leaves(scale), load_embedder(None)
    return lambda: [
        score_reply(*one)
        for pairs, replies in leaves
        for one in zip(pairs, replies, measure(embedder, pairs, replies), strict=True)
    ]


def _per_item(scale: int) -> Callable[[], Scores]:
    from sentence_transformers import SentenceTransformer

    from lm_eval_idiomalign.embedding import DEFAULT_MODEL, DEFAULT_REVISION
    from lm_eval_idiomalign.generation.metrics import score_reply
    from lm_eval_idiomalign.generation.similarity import Cosines, compared_texts

    leaves, model = _leaves(scale), SentenceTransformer(DEFAULT_MODEL, revision=DEFAULT_REVISION)
    model.encode(["idiom"])

    def score(pair: "Pair", reply: str) -> dict[str, float]:
        compared = compared_texts(pair, reply)
        texts = list({text for two in compared if two[0] for text in two})
        vectors = dict(zip(texts, model.encode(texts, normalize_embeddings=True), strict=True))
        cosines = Cosines(*(float(vectors[a] @ vectors[b]) if a else 0.0 for a, b in compared))
        return score_reply(pair, reply, cosines)  # This calls sacrebleu.

    return lambda: [score(*one) for pairs, replies in leaves for one in zip(pairs, replies, strict=True)]


def _same(baseline: Any, ours: Any) -> bool:
    return len(baseline) == len(ours) and all(
        abs(theirs[metric] - own[metric]) < 1e-4
        for theirs, own in zip(baseline, ours, strict=True)
        for metric in theirs
    )
