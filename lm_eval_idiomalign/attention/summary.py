"""summary.json: an analysis's settings and results. It can be read without torch."""

from typing import Literal

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.signature import Signature

SUMMARY = "summary.json"
FORMAT_VERSION = 1
_LEAST = {"limit": 0, "seed": 0, "controls": 0, "max_new_tokens": 1, "batch_size": 1}


class Settings(msgspec.Struct, frozen=True):
    directions: tuple[str, ...] = ()
    """Empty for all."""
    limit: int = 10
    """Pairs drawn from each direction; 0 for all."""
    seed: int = 0
    salient_share: float = 0.2
    blocked_share: float = 0.1
    controls: int = 2
    """Random sets of heads for each pair; 0 leaves out the ablation."""
    max_new_tokens: int = 48
    batch_size: int = 32

    def __post_init__(self) -> None:
        for name, least in _LEAST.items():
            if getattr(self, name) < least:
                raise IdiomAlignError(f"--{name.replace('_', '-')} must be at least {least}.")
        if not 0 < self.salient_share < 1:
            raise IdiomAlignError("--salient-share must lie between 0 and 1, as in 0.2.")
        if not 0 < self.blocked_share < 0.5:
            raise IdiomAlignError(
                "--blocked-share must lie between 0 and 0.5, to leave as many other heads to draw from."
            )


class Bounded(msgspec.Struct, frozen=True):
    """An estimate with its 95% interval, clustered by pair. The bounds are None with too few pairs."""

    value: float
    low: float | None = None
    high: float | None = None

    def __format__(self, spec: str) -> str:
        bounds = "" if self.low is None else f" (95% interval {self.low:{spec}} to {self.high:{spec}})"
        return f"{self.value:{spec}}{bounds}"


class Overlap(msgspec.Struct, frozen=True):
    """The Jaccard overlap of the two conditions' salient heads, or layers."""

    salient: int
    of: int
    chance: float
    overall: float
    """The overlap of the sets chosen by the mean anchoring over all items."""
    per_item: Bounded
    """The mean over items of the overlap of each item's own sets."""


class Correlation(msgspec.Struct, frozen=True):
    """Spearman's correlation over the pairs answered with the gloss. None if either side never varies."""

    anchoring: str
    score: str
    pairs: int
    pooled: Bounded | None
    within_language: Bounded | None
    """With each target language's mean rank taken out."""


class Ablation(msgspec.Struct, frozen=True):
    """Drops in the reference's log-likelihood, in nats, when heads cannot see the gloss."""

    blocked: list[tuple[int, int]]
    """The top heads, as (layer, head)."""
    intact: Bounded
    """The log-likelihood with nothing blocked."""
    top: Bounded
    random: Bounded
    all: Bounded
    top_minus_random: Bounded
    top_minus_random_unleaked: Bounded | None = None
    """Without the pairs whose gloss contains the reference, where a head need only copy."""


class Summary(msgspec.Struct, frozen=True, kw_only=True):
    format: Literal["idiomalign-attention"] = "idiomalign-attention"
    version: int = FORMAT_VERSION
    model: str
    pairs: int
    signature: Signature
    settings: Settings
    means: dict[str, dict[str, Bounded]]
    """By condition, then by column of items.parquet."""
    heads: Overlap
    layers: Overlap
    correlations: list[Correlation]
    ablation: Ablation | None
    findings: list[str] = []
    figures: dict[str, str] = {}
    """Captions by file name."""


def findings(summary: Summary) -> list[str]:
    """The main results in words."""
    without, given = summary.means["nogloss"], summary.means["gloss"]
    lines = [
        f"While it answers, the mean head puts {given['gloss'].value:.1%} of its attention on the gloss, "
        f"{given['gloss_relative'].value:.2f} times the gloss's share of the prompt. On the idiom it puts "
        f"{without['idiom'].value:.1%} without the gloss and {given['idiom'].value:.1%} with it."
    ]
    for name, overlap in (("heads", summary.heads), ("layers", summary.layers)):
        lines.append(
            f"The two conditions' salient {name} ({overlap.salient} of {overlap.of}) overlap by "
            f"{overlap.overall:.2f} overall and {overlap.per_item:.2f} item by item; "
            f"chance is {overlap.chance:.2f}."
        )
    if (found := next((each for each in summary.correlations if each.pooled), None)) is None:
        lines.append(
            "Gloss anchoring has no correlation with a score to report, as one of them never varies."
        )
    else:
        within = found.within_language
        also = "" if within is None else f", and at {within:.2f} within target languages"
        lines.append(
            f"Over {found.pairs:,} pairs with an answer, relative gloss anchoring correlates with "
            f"{found.score} at {found.pooled:.2f}{also}."
        )
    if ablation := summary.ablation:
        lines.append(
            f"Hiding the gloss from the top {len(ablation.blocked)} heads lowers the reference's "
            f"log-likelihood by {ablation.top.value:.2f} nats, and from as many random heads by "
            f"{ablation.random.value:.2f}: a difference of {ablation.top_minus_random:.2f}."
        )
        if (unleaked := ablation.top_minus_random_unleaked) and unleaked != ablation.top_minus_random:
            lines.append(f"Where the gloss does not contain the reference, the difference is {unleaked:.2f}.")
    if unlocated := 1 - (without["located"].value + given["located"].value) / 2:
        lines.append(
            f"In {unlocated:.1%} of replies no answer was found. They are measured whole and left out of the "
            "correlations. If the model needs more room to answer, raise --max-new-tokens."
        )
    return lines
