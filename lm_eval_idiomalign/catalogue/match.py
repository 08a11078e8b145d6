"""Balanced sets, by a reply that names a letter and by the likelihood of the options' text."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, ClassVar

from lm_eval_idiomalign.catalogue.evidence import LikelihoodEvidence
from lm_eval_idiomalign.catalogue.idioms import IdiomTask
from lm_eval_idiomalign.catalogue.mcq import ChoiceByReply
from lm_eval_idiomalign.catalogue.metric import REFUSED, Metric
from lm_eval_idiomalign.catalogue.task import Metrics, Place, Responses, Settings, TaskData
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import was_refused
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.data.benchmark import Benchmark
from lm_eval_idiomalign.data.rows import MatchItem, by_direction
from lm_eval_idiomalign.data.sets import SET_SIZE, unconfirmed_language_pairs
from lm_eval_idiomalign.match import metrics
from lm_eval_idiomalign.match.balance import unbalanced_items
from lm_eval_idiomalign.match.metrics import in_sets
from lm_eval_idiomalign.match.prompts import cloze_prompt, letter_prompt

LITE_SETS = 4
"""In each direction."""
_NAMED_LANGUAGE_PAIRS = 100
"""A submission's signature has room for no more."""

_METRICS = {
    "acc": Metric("Chose the equivalent idiom. Without the source idiom, any player gets 25%."),
    "set_acc": Metric("Got all four items of a set."),
    "acc_opaque": Metric("Accuracy in the sets of which a word-level matcher gets at most one item."),
}


def lite_sets(benchmark: Benchmark, rows: list[MatchItem]) -> list[MatchItem]:
    return rows[: LITE_SETS * SET_SIZE]


def sets_into_english(benchmark: Benchmark, rows: list[MatchItem]) -> list[MatchItem]:
    """One set of each direction in turn, so that `--limit` meets every language."""
    directions = [in_sets(own) for own in by_direction(rows).values() if own[0].target_lang == "en"]
    return [row for turn in zip(*directions, strict=False) for four in turn for row in four]


@dataclass(frozen=True, eq=False, kw_only=True)
class BalancedTask(IdiomTask):
    config: str = "match"

    protocol = "match"
    row_type: ClassVar[Any] = MatchItem
    scoring_version = 1
    unit = SET_SIZE

    def open(self, settings: Settings) -> TaskData:
        data = super().open(settings)
        benchmark = self.benchmark(settings)
        unconfirmed = "none" if benchmark.is_pinned(self.config) else _checked_unconfirmed(benchmark)
        return TaskData(data.rows, data.signature | {"unconfirmed": unconfirmed})

    def why_empty(self) -> str:
        return (
            "the dataset has no balanced sets. `idiomalign build --extend DATASET --out NEW` adds them to an "
            "older one. A language pair needs four pairs with different meanings."
        )

    def place(self, row: Any) -> Place:
        return Place(row.id, row.set_id, row.source_lang, row.target_lang)

    def idioms(self, row: Any) -> set[str]:
        """Not the source idiom, so that a set's four items get the same examples."""
        return {comparison_form(option, row.target_lang) for option in row.options}

    @property
    def shown(self) -> Sequence[str]:
        return (*_METRICS, "invalid_rate")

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


@dataclass(frozen=True, eq=False, kw_only=True)
class MatchByReply(BalancedTask, ChoiceByReply):
    def prompts(self, row: Any, signature: Signature) -> list[str]:
        return [self.reworded(row) or letter_prompt(row)]

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return _METRICS | {"invalid_rate": super().metrics["invalid_rate"], "refused_rate": REFUSED}

    def score(self, rows: Sequence[Any], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        choices = [self.choice(row, given) for row, given in zip(rows, evidence, strict=True)]
        scores = zip(metrics.score_choices(rows, choices), evidence, strict=True)
        return [own | {"refused_rate": float(was_refused(given.reply))} for own, given in scores]


class MatchByCloze(BalancedTask):
    template = "likelihood"
    evidence = LikelihoodEvidence
    takes_examples = False

    def prompts(self, row: MatchItem, signature: Signature) -> list[str]:
        return [cloze_prompt(row)]

    def continuations(self, row: MatchItem) -> Sequence[str]:
        return row.options

    def target(self, row: MatchItem) -> str:
        return row.options[row.answer]

    @property
    def metrics(self) -> Mapping[str, Metric]:
        return _METRICS | {"invalid_rate": Metric("The set has a likelihood that is not finite.", False)}

    def recall(self, row: MatchItem, responses: Responses, readings: Sequence[Any]) -> LikelihoodEvidence:
        a, b, c, d = (value if value is not None and math.isfinite(value) else None for value in responses)
        return LikelihoodEvidence(row.id, (a, b, c, d))

    def score(self, rows: Sequence[Any], evidence: Sequence[Any], signature: Signature) -> list[Metrics]:
        return list(metrics.score_likelihoods(rows, [given.loglikelihoods for given in evidence]))

    def asking(self, chosen: Signature) -> Signature:
        return {"prompt": "cloze", "scoring": "centred"}

    def caveats(self, signature: Signature) -> list[str]:
        return [
            *super().caveats(signature),
            "Centring lets a set's other items help with each one, so these scores cannot be ranked with "
            "those of the letter form.",
        ]
