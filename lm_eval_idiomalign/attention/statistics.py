"""Salient heads and their overlap, and correlations, each with what it should be set against."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import stats

from lm_eval_idiomalign.attention.summary import Bounded
from lm_eval_idiomalign.core.stats import Scores, mean_interval

Values = NDArray[np.floating[Any]]
RESAMPLES = 1000
MIN_CLUSTERS = 10
"""With fewer clusters a bootstrap interval is too coarse, so none is given."""


def salient(values: Values, share: float) -> NDArray[np.bool_]:
    """The top share of the values, and at least one. Of equals, the earlier is taken."""
    chosen = np.zeros(len(values), dtype=bool)
    chosen[np.argsort(-values, kind="stable")[: max(1, round(share * len(values)))]] = True
    return chosen


def by_layer(values: Values, layer_of: NDArray[np.int_]) -> Values:
    """The mean over each layer's heads."""
    counts = np.bincount(layer_of)
    return np.bincount(layer_of, values)[counts > 0] / counts[counts > 0]


def jaccard(first: Values, second: Values, share: float) -> float:
    a, b = salient(first, share), salient(second, share)
    return float((a & b).sum() / (a | b).sum())


def chance_jaccard(size: int, of: int) -> float:
    """The expected overlap of two sets of this size that are drawn at random."""
    common = np.arange(size + 1)
    return float(stats.hypergeom.pmf(common, of, size, size) @ (common / (2 * size - common)))


def mean(values: Any, clusters: Sequence[str]) -> Bounded:
    """The mean and t interval of the values that are not NaN. There must be at least one."""
    found = mean_interval([Scores(values, clusters)])
    assert found is not None
    centre, margin = float(found.mean), found.margin
    return Bounded(centre) if margin is None else Bounded(centre, centre - margin, centre + margin)


def correlation(
    x: Values, y: Values, clusters: Sequence[str], groups: Sequence[str] | None = None, seed: int = 0
) -> Bounded | None:
    """Spearman's correlation, within `groups` if given, with a bootstrap interval over clusters."""
    if not len(x):
        return None
    cluster_of = np.unique(clusters, return_inverse=True)[1]
    group_of = np.zeros(len(x), dtype=int) if groups is None else np.unique(groups, return_inverse=True)[1]
    levels = [np.unique(values, return_inverse=True)[1] for values in (x, y)]

    # A resample is a weight for each item, so its ranks come from counts and need no sorting.
    def spearman(weights: Values) -> float:
        centred = []
        for level_of in levels:
            counts = np.bincount(level_of, weights)
            ranks = (counts.cumsum() - counts / 2)[level_of]
            centres = np.bincount(group_of, weights * ranks) / np.bincount(group_of, weights).clip(min=1)
            centred.append(ranks - centres[group_of])
        a, b = centred
        spread = np.sqrt((weights @ a**2) * (weights @ b**2))
        return float(weights @ (a * b) / spread) if spread else np.nan

    value = spearman(np.ones(len(x)))
    if np.isnan(value):
        return None
    n = cluster_of.max() + 1
    if n < MIN_CLUSTERS:
        return Bounded(value)
    random = np.random.default_rng(seed)
    draws = (np.bincount(random.integers(n, size=n), minlength=n)[cluster_of] for _ in range(RESAMPLES))
    low, high = np.nanquantile([spearman(draw.astype(float)) for draw in draws], [0.025, 0.975])
    return Bounded(value, float(low), float(high))
