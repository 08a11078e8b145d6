"""Scoring generations: from replies to all metrics, with the default embedders already loaded.

The input is 60 multiple-choice items per scale from IDIOMALIGN_DATA or the demo set, filling one direction
after another, each with a reply in both conditions. A reply is one of the item's three distractors (70%), its
reference (15%) or its source idiom (15%); about three in ten pairs get the same answer twice. We score a
direction at a time, as the tasks do. The baseline is a plain task per condition: for each reply, one `encode`
call to each embedder on its distinct texts, and one sacrebleu call. Both sides read replies, look idioms up
and compute `sim` with our code.
"""

import os
import random
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from typing import TYPE_CHECKING, Any

from benchmarks.measure import Row

if TYPE_CHECKING:
    from lm_eval_idiomalign.data.benchmark import Benchmark
    from lm_eval_idiomalign.generation.measuring import Attempt

_ITEMS = 60
_WRAPPERS = ("{}", "{}", "{}", '"{}"', "**{}**", "Idiom: {}")
Scores = list[dict[str, float]]


def rows(scale: int) -> Iterator[Row]:
    yield Row("Scoring generations", partial(_ours, scale), partial(_per_item, scale), target=6, same=_same)


def _benchmark() -> "Benchmark":
    from lm_eval_idiomalign.data.benchmark import open_benchmark

    return open_benchmark(os.environ.get("IDIOMALIGN_DATA") or "demo")


def _subtasks(scale: int) -> list[list["Attempt"]]:
    from lm_eval_idiomalign.core.rows import by_direction
    from lm_eval_idiomalign.generation.measuring import Attempt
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


def _ours(scale: int) -> Callable[[], Scores]:
    from lm_eval_idiomalign.generation.metrics import score_attempt
    from lm_eval_idiomalign.generation.scorer_parts import open_scorer

    subtasks, measurer = _subtasks(scale), open_scorer(_benchmark(), "pairs", {}).measurer
    return lambda: [
        scores for attempts in subtasks for scores in map(score_attempt, attempts, measurer.measure(attempts))
    ]


def _per_item(scale: int) -> Callable[[], Scores]:
    from sentence_transformers import SentenceTransformer

    from lm_eval_idiomalign.embedding import PINNED, Embedder
    from lm_eval_idiomalign.generation.measuring import Measurer
    from lm_eval_idiomalign.generation.metrics import score_attempt
    from lm_eval_idiomalign.generation.scorer_parts import open_lexicon

    class Plain(Embedder):
        def __init__(self, name: str, revision: str) -> None:
            model = SentenceTransformer(name, revision=revision)
            super().__init__(name, revision, lambda t: iter([(list(range(len(t))), model.encode(t))]))

        def remember(self, texts: Iterable[str]) -> Mapping[str, Any]:
            distinct = list(dict.fromkeys(texts))
            return dict(zip(distinct, self.embed(distinct), strict=True))

    subtasks = _subtasks(scale)
    measurer = Measurer(open_lexicon(_benchmark()), *(Plain(*each) for each in PINNED.items()))
    return lambda: [score_attempt(one, *measurer.measure([one])) for attempts in subtasks for one in attempts]


def _same(baseline: Any, ours: Any) -> bool:
    return len(baseline) == len(ours) and all(
        abs(theirs[metric] - own[metric]) < 1e-4
        for theirs, own in zip(baseline, ours, strict=True)
        for metric in theirs
    )
