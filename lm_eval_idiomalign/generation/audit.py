"""Checks what a submission says was measured of its answers, as far as that can be done again."""

from collections.abc import Sequence
from statistics import fmean

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.data.answers import AnswerKey
from lm_eval_idiomalign.embedding.embedder import Embedder
from lm_eval_idiomalign.generation.metrics import Attempt, Generated

Claimed = Sequence[tuple[Attempt, Generated]]


def check_key(given: Claimed, key: AnswerKey) -> None:
    for attempt, claimed in given:
        if claimed.in_key != (due := attempt.is_among(key.accepted.get(attempt.pair.id, ()))):
            raise IdiomAlignError(
                f"item {attempt.pair.id} has in_key {claimed.in_key}, but its reply gives {due}"
            )


def check_verdicts(given: Claimed) -> None:
    verdicts: dict[tuple[str, str], str] = {}
    for attempt, claimed in given:
        if claimed.verdict:
            item, said = attempt.pair.id, comparison_form(attempt.idiom, attempt.pair.target_lang)
            if attempt.verdict(msgspec.structs.replace(claimed, verdict=None)):
                raise IdiomAlignError(f"item {item} has a verdict on an answer that no judge is asked about")
            if verdicts.setdefault((item, said), claimed.verdict) != claimed.verdict:
                raise IdiomAlignError(f"item {item} has two verdicts on one answer")


def check_cosines(given: Claimed, embedder: Embedder | None, tolerance: float) -> None:
    texts = [attempt.compared_texts for attempt, _ in given]
    # Any embedder gives 0 for a blank text and 1 for equal texts.
    evident = [0.0 if not (a.strip() and b.strip()) else 1.0 if a == b else None for a, b in texts]
    gaps: dict[str, list[float]] = {}
    for (attempt, claimed), due in zip(given, embedder.cosines(texts) if embedder else evident, strict=True):
        if claimed.cosine is None:
            raise IdiomAlignError(f"item {attempt.pair.id} has an answer without its cosine")
        gap = 0 if due is None else claimed.cosine - due
        if abs(gap) > tolerance:
            raise IdiomAlignError(
                f"item {attempt.pair.id} has a cosine of {claimed.cosine:.4f}, but its reply gives {due:.4f} "
                f"(tolerance {tolerance:g})"
            )
        gaps.setdefault(attempt.condition, []).append(gap)
    # Rounding errors cancel out. Numbers that were each nudged upwards do not.
    for own in gaps.values():
        if abs(drift := fmean(own)) > tolerance * max(0.1, len(own) ** -0.5):
            raise IdiomAlignError(f"a cosine lies {drift:+.5f} from that of its reply, on average")
