"""Means over directions, with standard errors that respect shared pairs and items."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

ALPHA = 0.05


class Scores(NamedTuple):
    """One metric on one subtask. A value is None where the metric does not apply to the item."""

    values: Sequence[float | None]
    clusters: Sequence[str]
    own_centre: bool = True
    """Whether its spread is measured from its own mean. Otherwise it is from the overall one."""


class Interval(NamedTuple):
    """A mean with its t interval and t test, which have one degree of freedom less than the clusters."""

    mean: float
    stderr: float | None = None
    clusters: int | None = None
    """None where a run kept no items. The normal approximation is then used."""

    @property
    def margin(self) -> float | None:
        """Half the width of the 95% interval."""
        return None if self.stderr is None else self.stderr * self.critical(ALPHA / 2)

    def critical(self, tail: float) -> float:
        """How many standard errors chance alone exceeds, in one direction, with the probability `tail`."""
        from scipy.special import stdtrit

        return float(stdtrit(self._freedom, 1 - tail))

    def bounds(self, lowest: float, highest: float) -> tuple[float, float] | None:
        """The 95% interval, within the possible values. None if it has no width."""
        margin = self.margin or 0
        return (max(self.mean - margin, lowest), min(self.mean + margin, highest)) if margin > 1e-12 else None

    @property
    def p(self) -> float | None:
        """The two-sided p-value against a mean of zero."""
        from scipy.special import stdtr

        if self.stderr is None:
            return None
        if abs(self.mean) < 1e-12:
            return 1.0
        # Without spread t is infinite, however few the items, so the sign test is used.
        if self.stderr < 1e-12:
            return 0.5**self._freedom
        return float(2 * stdtr(self._freedom, -abs(self.mean) / self.stderr))

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < ALPHA

    @property
    def _freedom(self) -> float:
        return 1e9 if self.clusters is None else self.clusters - 1


def mean_interval(subtasks: Sequence[Scores], *, by_items: bool = False) -> Interval | None:
    """The mean of the subtasks' means (or of all items), with a cluster-robust standard error.

    Each item's weighted residual is summed within its cluster, across subtasks, before squaring. With one
    item to a cluster and one subtask, this is the usual standard error of a mean. None without values.
    """
    codes, size = _numbered(tuple(tuple(subtask.clusters) for subtask in subtasks))
    strata = []
    for subtask, clusters in zip(subtasks, codes, strict=True):
        values = np.array(subtask.values, dtype=float)
        known = ~np.isnan(values)
        if known.any():
            strata.append((values[known], clusters[known], subtask.own_centre))
    if not strata:
        return None
    weights = [len(values) if by_items else 1 for values, *_ in strata]
    total = sum(weights)
    mean = math.fsum(w * values.mean() for w, (values, *_) in zip(weights, strata, strict=True)) / total
    n_clusters = _distinct(np.concatenate([clusters for _, clusters, _ in strata]))
    if n_clusters < 2:
        return Interval(mean, None, n_clusters)
    residuals = np.zeros(size)
    for weight, (values, clusters, own_centre) in zip(weights, strata, strict=True):
        own = _distinct(clusters)
        # A subtask of one cluster has no spread of its own, so it is measured from the overall mean.
        centre, n = (values.mean(), own) if own_centre and own > 1 else (mean, n_clusters)
        scale = weight / total / len(values) * math.sqrt(n / (n - 1))
        np.add.at(residuals, clusters, (values - centre) * scale)
    return Interval(mean, math.sqrt(np.square(residuals).sum()), n_clusters)


@lru_cache(maxsize=32)
def _numbered(subtasks: tuple[tuple[str, ...], ...]) -> tuple[list[NDArray[np.intp]], int]:
    """Each item's cluster as a number, and how many there are. Cached, since every metric has the same."""
    codes: dict[str, int] = {}
    return [
        np.array([codes.setdefault(c, len(codes)) for c in subtask], np.intp) for subtask in subtasks
    ], len(codes)


def _distinct(codes: NDArray[np.intp]) -> int:
    return int(np.count_nonzero(np.bincount(codes)))
