"""Balanced sets, by a reply that names a letter and by the likelihood of the options' text.

Whatever scores them takes whole sets, with a set's four items side by side.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.replies import was_refused
from lm_eval_idiomalign.core.rows import SET_SIZE, MatchItem, by_direction, in_sets
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.data.benchmark import DEMO, Benchmark
from lm_eval_idiomalign.data.sets import unconfirmed_language_pairs
from lm_eval_idiomalign.mcq.task import ChoiceScorer, LetterPrompt
from lm_eval_idiomalign.shortcuts.flaws import unbalanced_items
from lm_eval_idiomalign.shortcuts.picking import Floats, centre, shares
from lm_eval_idiomalign.tasks.evidence import LikelihoodEvidence
from lm_eval_idiomalign.tasks.idiom_data import IdiomData
from lm_eval_idiomalign.tasks.slicing import BY_SUBGROUP
from lm_eval_idiomalign.tasks.task import (
    REFUSED,
    Metric,
    Metrics,
    Place,
    Prompt,
    Scorer,
    Settings,
    Task,
    TaskData,
)

LITE_SETS = 4
"""In each direction."""
_NAMED_LANGUAGE_PAIRS = 100
"""A submission's signature has room for no more."""

_METRICS = {
    "acc": Metric("Chose the equivalent idiom. Without the source idiom, any player gets 25%."),
    "set_acc": Metric("Got all four items of a set."),
    "acc_opaque": Metric("Accuracy in the sets of which a word-level matcher gets at most one item."),
}


@dataclass(frozen=True)
class BalancedSets(IdiomData):
    config: str = "match"
    lacking: str = (
        "balanced sets. `idiomalign build --extend DATASET --out NEW` adds them to an older one. A language "
        "pair needs four pairs with different meanings."
    )

    unit = SET_SIZE

    def open(self, task: str, settings: Settings) -> TaskData:
        data, benchmark = super().open(task, settings), self.benchmark(settings)
        unconfirmed = "none" if benchmark.is_pinned(self.config) else _checked_unconfirmed(benchmark)
        return TaskData(data.rows, data.signature | {"unconfirmed": unconfirmed})

    def place(self, row: Any) -> Place:
        return Place(row.id, row.set_id, row.source_lang, row.target_lang)

    def idioms(self, row: Any) -> set[str]:
        """Not the source idiom, so that a set's four items get the same examples."""
        return {comparison_form(option, row.target_lang) for option in row.options}

    def caveats(self, signature: Signature) -> list[str]:
        notes = super().caveats(signature)
        if (unconfirmed := signature.get("unconfirmed", "none")) != "none":
            notes.append(
                f"Too few pairs are confirmed in {unconfirmed}, so more of the keys there are wrong."
            )
        return notes


@lru_cache(maxsize=4)
def _checked_unconfirmed(benchmark: Benchmark) -> str:
    """The language pairs that use unconfirmed pairs. Sets that are not balanced are refused."""
    items = benchmark.match()
    if item := next(unbalanced_items(items), None):
        raise IdiomAlignError(
            f"The dataset's match is not balanced: {item.id} does not stand in a set of four items that "
            "share their options, with each option right once. `idiomalign audit` counts them all."
        )
    names = unconfirmed_language_pairs(items, benchmark.pairs())
    if len(names) > _NAMED_LANGUAGE_PAIRS:
        names[_NAMED_LANGUAGE_PAIRS:] = [f"+{len(names) - _NAMED_LANGUAGE_PAIRS}"]
    return ",".join(names) or "none"


def lite_sets(benchmark: Benchmark, rows: list[MatchItem]) -> list[MatchItem]:
    return rows[: LITE_SETS * SET_SIZE]


def sets_into_english(benchmark: Benchmark, rows: list[MatchItem]) -> list[MatchItem]:
    """One set of each direction in turn, so that `--limit` meets every language."""
    directions = [in_sets(own) for own in by_direction(rows).values() if own[0].target_lang == "en"]
    return [row for turn in zip(*directions, strict=False) for four in turn for row in four]


@dataclass(frozen=True)
class ClozePrompt(Prompt):
    kind = "likelihood"

    def texts(self, row: MatchItem) -> list[str]:
        source, target = language_name(row.source_lang), language_name(row.target_lang)
        return [f"{source} idiom: {row.source_idiom}\n{target} idiom with the same meaning:"]

    def continuations(self, row: MatchItem) -> Sequence[str]:
        return row.options

    def target(self, row: MatchItem) -> str:
        return row.options[row.answer]

    @property
    def signed(self) -> Signature:
        return {"prompt": "cloze", "scoring": "centred"}


class LetterScorer(ChoiceScorer):
    first_version = 1
    metrics = _METRICS | {"invalid_rate": ChoiceScorer.metrics["invalid_rate"], "refused_rate": REFUSED}
    shown = (*_METRICS, "invalid_rate")

    def score(self, rows: Sequence[Any], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        chosen = ((row, self.answers(row, given)[0]) for row, given in zip(rows, evidence, strict=True))
        credits = [None if own is None else float(own == row.answer) for row, own in chosen]
        scores = zip(score_credits(rows, credits), evidence, strict=True)
        return [{**own, "refused_rate": float(was_refused(given.reply))} for own, given in scores]


@dataclass(frozen=True)
class ClozeScorer(Scorer):
    evidence = LikelihoodEvidence
    metrics = _METRICS | {"invalid_rate": Metric("The set has a likelihood that is not finite.", False)}

    def score(self, rows: Sequence[Any], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        chosen = zip(rows, cloze_choices([given.values for given in evidence]).tolist(), strict=True)
        return score_credits(rows, [own[row.answer] if any(own) else None for row, own in chosen])

    def caveats(self, signature: Signature) -> list[str]:
        return [
            "Centring lets a set's other items help with each one, so these scores cannot be ranked with "
            "those of the letter form."
        ]


def score_credits(items: Sequence[MatchItem], credits: Sequence[float | None]) -> list[Metrics]:
    """A credit is None where the item is invalid. Each item carries its set's `set_acc`."""
    earned = [credit or 0.0 for credit in credits]
    all_four = [math.prod(own) for own in in_sets(earned)]
    return [
        {
            "acc": earned[n],
            "set_acc": all_four[n // SET_SIZE],
            "acc_opaque": earned[n] if item.opaque else None,
            "invalid_rate": float(credits[n] is None),
        }
        for n, item in enumerate(items)
    ]


def cloze_choices(likelihoods: Sequence[Sequence[float]]) -> Floats:
    """Each item's share in each of its options, after centring. An invalid set chooses nothing."""
    tables = np.array(likelihoods, dtype=float).reshape(-1, SET_SIZE, SET_SIZE)
    valid = np.isfinite(tables).all(axis=(1, 2))
    chosen = np.zeros_like(tables)
    chosen[valid] = shares(centre(tables[valid]))
    return chosen.reshape(-1, SET_SIZE)


_LETTER = "Balanced sets: the model replies with a letter."
_CLOZE = "Balanced sets, scored by the centred likelihood of the idioms' text."
_FOUR = "Four sets in each direction."
_ALL, _LITE = BalancedSets(slicing=BY_SUBGROUP), BalancedSets(slicing=BY_SUBGROUP, select=lite_sets)
_DEMO = BalancedSets(pinned=DEMO, select=sets_into_english)
_BY_LETTER, _BY_CLOZE = (LetterPrompt(), LetterScorer()), (ClozePrompt(), ClozeScorer())

TASKS = (
    Task("gidiomalign_match", _LETTER, "match", _ALL, *_BY_LETTER),
    Task("gidiomalign_match_lite", f"{_LETTER} {_FOUR}", "match", _LITE, *_BY_LETTER),
    Task("gidiomalign_match_cloze", _CLOZE, "match", _ALL, *_BY_CLOZE),
    Task("gidiomalign_match_cloze_lite", f"{_CLOZE} {_FOUR}", "match", _LITE, *_BY_CLOZE),
    Task("gidiomalign_demo_match", f"{_CLOZE} The demo set, into English.", "match", _DEMO, *_BY_CLOZE),
)
