"""Writing the equivalent idiom, without the gloss, with it, or both ways."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import original_wording
from lm_eval_idiomalign.data.benchmark import DEMO, Benchmark
from lm_eval_idiomalign.generation.prompts import (
    CONDITIONS,
    PROMPT_VERSION,
    Condition,
    as_shown,
    build_prompt,
)
from lm_eval_idiomalign.generation.scorer import IdiomScorer
from lm_eval_idiomalign.readers.idiom.cues import PROMPT_OPENING
from lm_eval_idiomalign.tasks.idiom_data import IdiomData
from lm_eval_idiomalign.tasks.sampling import fair_order
from lm_eval_idiomalign.tasks.slicing import BY_DIRECTION, BY_TARGET
from lm_eval_idiomalign.tasks.task import Prompt, Settings, Task
from lm_eval_idiomalign.tasks.wordings import WITH_GLOSS, Wording, open_wording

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


@dataclass(frozen=True)
class IdiomPrompt(Prompt):
    conditions: tuple[Condition, ...] = CONDITIONS
    wording: Wording | None = None

    takes_examples = True

    def configured(self, settings: Settings) -> "IdiomPrompt":
        return replace(self, wording=open_wording(setting("idiomalign_prompt", settings), WITH_GLOSS))

    def texts(self, row: Pair) -> list[str]:
        if not self.wording:
            return [build_prompt(row, condition).text for condition in self.conditions]
        idiom, shown = as_shown(row.source_idiom), {"nogloss": None, "gloss": as_shown(row.source_gloss)}
        return [self.wording.fill(row, source_idiom=idiom, gloss=shown[each]) for each in self.conditions]

    def target(self, row: Pair) -> str:
        return original_wording(row.target_idiom)

    def stop_text(self, row: Pair, examples: int) -> str | None:
        return self.wording.opening(row) if self.wording else PROMPT_OPENING

    @property
    def signed(self) -> Signature:
        return {"prompt": PROMPT_VERSION} | (self.wording.signed if self.wording else {})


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
