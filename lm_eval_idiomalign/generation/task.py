"""Writing the equivalent idiom, without the gloss, with it, or both ways."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.data.benchmark import DEMO, Benchmark
from lm_eval_idiomalign.generation.prompts import CONDITIONS, Condition, IdiomPrompt
from lm_eval_idiomalign.generation.scorer import IdiomScorer
from lm_eval_idiomalign.tasks.idiom_data import IdiomData
from lm_eval_idiomalign.tasks.sampling import fair_order
from lm_eval_idiomalign.tasks.slicing import BY_DIRECTION, BY_TARGET
from lm_eval_idiomalign.tasks.task import Settings, Task

LITE_PAIRS = 17
"""In each direction. The release's 72 then have 1,224."""


def lite_pairs(benchmark: Benchmark, pairs: list[Pair]) -> list[Pair]:
    return fair_order([pair for pair in pairs if pair.confirmed])[:LITE_PAIRS]


def asked_as_choice(benchmark: Benchmark, pairs: list[Pair]) -> list[Pair]:
    """Only the pairs that are multiple-choice items too, which keeps the demo short."""
    asked = {item.id for item in benchmark.mcq()}
    return [pair for pair in pairs if pair.id in asked]


@dataclass(frozen=True)
class Pairs(IdiomData):
    config: str = "pairs"
    select: Callable[[Benchmark, list[Any]], list[Any]] | None = lambda _, pairs: fair_order(pairs)

    def examples(self, rows: Sequence[Pair], settings: Settings) -> Sequence[Pair]:
        positions = _positions(self.benchmark(settings), self.config)
        return sorted(rows, key=lambda row: positions[row.id])

    def caveats(self, signature: Signature) -> list[str]:
        wrong = (
            "Many references of the additional languages are wrong: 10 of 18 sampled pairs into Korean were "
            "model-labelled so. Use a judge, and do not rely on a metric that compares with the reference."
        )
        return super().caveats(signature) + [wrong] * (
            self.config == "pairs_extra" and signature.get("data") == "release"
        )


@lru_cache(maxsize=4)
def _positions(benchmark: Benchmark, config: str) -> dict[str, int]:
    return {row.id: position for position, row in enumerate(benchmark.rows(config))}


def _task(name: str, about: str, data: Pairs, conditions: tuple[Condition, ...] = CONDITIONS) -> Task:
    scorer = IdiomScorer(conditions, made_for_key=data.select in (lite_pairs, asked_as_choice))
    parts = data, IdiomPrompt(conditions), scorer
    return Task(f"gidiomalign_{name}", f"Writing the idiom {about}.", "generation", *parts)


_BOTH, _ALL = "without the gloss and with it", Pairs(slicing=BY_DIRECTION)
_UNCONFIRMED = "confirmed pairs. A third language or `idiomalign review` confirms them."

TASKS = (
    _task("gen", _BOTH, _ALL),
    _task("gen_nogloss", "without the gloss", _ALL, ("nogloss",)),
    _task("gen_gloss", "with the gloss", _ALL, ("gloss",)),
    _task(
        "gen_lite",
        f"{_BOTH}, on a fixed sample of the confirmed pairs",
        replace(_ALL, select=lite_pairs, lacking=_UNCONFIRMED),
    ),
    _task("gen_extra", f"{_BOTH}, on the paper's additional languages", Pairs("pairs_extra", BY_TARGET)),
    _task("demo_gen", f"{_BOTH}, on the demo set", Pairs(pinned=DEMO, select=asked_as_choice)),
)
