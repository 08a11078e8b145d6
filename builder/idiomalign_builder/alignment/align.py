"""Mutual nearest neighbours and their cut-off (steps 5 to 7 of the method)."""

from collections.abc import Callable, Container, Iterator, Sequence
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from idiomalign_builder.alignment.vectors import gloss_vectors
from idiomalign_builder.sources.lexicon import Idiom, paired
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.embedding import Embedder, Vectors

CANDIDATES = 10
BINS = 10
ENOUGH_SCORES = 100
"""With fewer than ten to a bin, chance decides which is the fullest."""
TIE = 2e-6
"""Cosines this close are equal: their last digits depend on the batch and the processor."""

_SCORES_AT_ONCE = 1 << 20
_GROUPS = 64
_PLACES = 5
_FIXED_SHARE = 0.8
_UNRELATED = (
    "To work late into the night.",
    "A person who cannot be trusted.",
    "In very good health.",
    "To waste money on useless things.",
    "Used to express surprise.",
    "A remote place.",
    "To rain heavily.",
    "Easy to understand.",
    "To get married.",
    "A long time ago.",
    "To lose one's temper.",
    "Without any preparation.",
)

Indexes = NDArray[np.intp]
Scores = NDArray[np.float64]


class Neighbours(NamedTuple):
    """Each query's candidates, best first."""

    indexes: Indexes
    scores: Vectors


class MutualScores(NamedTuple):
    values: Scores
    cutoff: float
    is_fixed: bool


class Aligned(NamedTuple):
    """One language pair. The first language, by code, is the direction in which scores are taken."""

    first: Sequence[Idiom]
    second: Sequence[Idiom]
    forward: Neighbours
    backward: Neighbours
    outcomes: dict[int, str]
    """For each row of `first` that is the best candidate of its own best. The scores have the same order."""
    scores: MutualScores

    @property
    def name(self) -> str:
        return f"{self.first[0].lang}-{self.second[0].lang}"

    def pairs(self) -> Iterator[Pair]:
        for (row, outcome), score in zip(self.outcomes.items(), self.scores.values.tolist(), strict=True):
            if outcome == "kept":
                yield from paired(self.first[row], self.second[self.forward.indexes[row, 0]], score)


def align_all(
    idioms: Sequence[Idiom],
    embedder: Embedder,
    wanted: Container[str] | None = None,
    is_open: Callable[[Idiom, Idiom], bool] = lambda a, b: True,
    paper_rule: bool = False,
) -> Iterator[Aligned]:
    """Every pair of languages, or those `wanted`, such as `de-en`, in the order of their codes.

    `is_open` says whether two idioms may become a pair. If not, an earlier build or a gloss has settled them.
    """
    every = combinations(sorted({idiom.lang for idiom in idioms}), 2)
    chosen = [langs for langs in every if wanted is None or "-".join(langs) in wanted]
    needed = {lang for langs in chosen for lang in langs}
    idioms = sorted(idiom for idiom in idioms if idiom.lang in needed)
    vectors = gloss_vectors(embedder, [idiom.gloss for idiom in idioms])
    glosses = np.array([comparison_form(idiom.gloss, "en") for idiom in idioms], dtype=object)
    starts = [row for row, idiom in enumerate(idioms) if row == 0 or idiom.lang != idioms[row - 1].lang]
    languages = {idioms[start].lang: slice(start, end) for start, end in pairwise([*starts, len(idioms)])}
    for first, second in tqdm(chosen, desc="Aligning", unit="pair", delay=2, leave=False):
        a, b = languages[first], languages[second]
        forward, backward = nearest(vectors[a], vectors[b]), nearest(vectors[b], vectors[a])
        best = forward.indexes[:, 0]
        mutual = np.flatnonzero(backward.indexes[best, 0] == np.arange(len(best)))
        scores = _cosines(vectors[a][mutual], vectors[b][best[mutual]])
        # Equal glosses can fill the top bin, and its edge would then keep little else.
        equal = (glosses[a][mutual] == glosses[b][best[mutual]]) & (not paper_rule)
        is_fixed = bool((~equal).sum() < ENOUGH_SCORES)
        limit = fixed_cutoff(embedder) if is_fixed else cutoff(scores[~equal])
        reached = np.where(equal | (scores >= limit), "kept", "below_cutoff").tolist()
        outcomes = {
            row: outcome if is_open(idioms[a.start + row], idioms[b.start + best[row]]) else "settled"
            for row, outcome in zip(mutual.tolist(), reached, strict=True)
        }
        yield Aligned(
            idioms[a], idioms[b], forward, backward, outcomes, MutualScores(scores, limit, is_fixed)
        )


def nearest(queries: Vectors, keys: Vectors) -> Neighbours:
    """An exact search, a block of queries at a time. Of the keys that tie for best, the first wins."""
    count = min(CANDIDATES, len(keys))
    indexes = np.empty((len(queries), count), dtype=np.intp)
    scores = np.empty((len(queries), count), dtype=np.float32)
    step = max(128, _SCORES_AT_ONCE // len(keys))
    for start in range(0, len(queries), step):
        block = slice(start, start + step)
        indexes[block], scores[block] = _best(queries[block] @ keys.T, count)
    return Neighbours(indexes, scores)


def _best(block: Vectors, count: int) -> Neighbours:
    # The tenth best of some groups' maxima is a floor that few scores reach, so only those few are sorted.
    height, width = block.shape
    groups = min(_GROUPS, width)
    maxima = block[:, : width - width % groups].reshape(height, -1, groups).max(axis=1)
    floors = np.sort(maxima, axis=1)[:, -count] - TIE
    rows, columns = np.divmod(np.flatnonzero(block >= floors[:, None]), width)
    scores = block[rows, columns]
    starts = np.searchsorted(rows, np.arange(height))
    tops = np.maximum.reduceat(scores, starts)[rows]
    # Cosines span less than 4, so one stable sort orders by row, then score, then column.
    order = np.argsort(4.0 * rows - np.where(scores >= tops - TIE, tops, scores), kind="stable")
    chosen = order[starts[:, None] + np.arange(count)]
    return Neighbours(columns[chosen], scores[chosen])


def _cosines(a: Vectors, b: Vectors) -> Scores:
    """Rounded, so that equal glosses all score exactly 1."""
    cosines: Scores = np.einsum("ij,ij->i", a, b, dtype=np.float64).round(_PLACES).clip(-1, 1)
    return cosines


def cutoff(scores: Scores) -> float:
    """The lower edge of the fullest of ten equal bins; of several, the highest."""
    counts, edges = histogram(scores)
    return float(edges[np.flatnonzero(counts == counts.max())[-1]])


def fixed_cutoff(embedder: Embedder) -> float:
    """A set share of the way from unrelated glosses to equal ones, since each embedder has its own scale."""
    vectors = gloss_vectors(embedder, _UNRELATED)
    unrelated = float(np.median((vectors @ vectors.T)[np.triu_indices(len(vectors), 1)]))
    return round(unrelated + _FIXED_SHARE * (1 - unrelated), 2)


def histogram(scores: Scores) -> tuple[Indexes, Scores]:
    """Counted in whole numbers, so that a score on an edge is in the bin above it on any machine."""
    whole = np.rint(scores * 10**_PLACES).astype(np.int64)
    low, span = whole.min(), np.ptp(whole)
    bins = np.minimum((whole - low) * BINS // max(span, 1), BINS - 1)
    edges = (low * BINS + span * np.arange(BINS + 1)) / (BINS * 10**_PLACES)
    return np.bincount(bins, minlength=BINS), edges
