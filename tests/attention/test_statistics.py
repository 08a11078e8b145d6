from itertools import combinations

import numpy as np
import pytest
from scipy import stats

from lm_eval_idiomalign.attention import statistics
from lm_eval_idiomalign.attention.summary import Bounded

pytestmark = pytest.mark.slow


def names(count):
    return [str(i) for i in range(count)]


def test_overlap_of_the_top_shares():
    assert statistics.jaccard(np.array([4.0, 3, 2, 1]), np.array([1.0, 3, 4, 2]), 0.5) == 1 / 3
    assert statistics.salient(np.array([1.0, 2, 2]), 0.01).tolist() == [False, True, False]
    assert statistics.by_layer(np.array([1.0, 3, 5]), np.array([1, 1, 4])).tolist() == [2, 5]


@pytest.mark.parametrize(("size", "of"), [(1, 1), (1, 5), (3, 7), (5, 6)])
def test_chance_is_the_mean_over_all_draws(size, of):
    first = set(range(size))
    overlaps = [len(first & {*other}) / len(first | {*other}) for other in combinations(range(of), size)]
    assert statistics.chance_jaccard(size, of) == pytest.approx(np.mean(overlaps))


def test_a_means_interval_is_students():
    values = np.random.default_rng(0).normal(size=12)
    found = statistics.mean(values, names(12))
    assert (found.low, found.high) == pytest.approx(tuple(stats.ttest_1samp(values, 0).confidence_interval()))
    assert statistics.mean([*values, np.nan], names(13)) == found
    assert statistics.mean([1.0, 3.0], ["a", "a"]) == Bounded(2.0)


def test_the_correlation_is_spearmans_also_with_ties():
    x, noise = np.random.default_rng(0).normal(size=(2, 150))
    y = (x + noise).clip(min=0)
    found = statistics.correlation(x, y, names(150))
    assert found.value == pytest.approx(stats.spearmanr(x, y).statistic)
    expected = stats.bootstrap(
        (x, y),
        lambda a, b: stats.spearmanr(a, b).statistic,
        paired=True,
        method="percentile",
        n_resamples=1000,
        random_state=0,
    )
    assert (found.low, found.high) == pytest.approx(tuple(expected.confidence_interval), abs=0.025)


def test_copies_within_a_cluster_do_not_narrow_the_interval():
    x, y = np.random.default_rng(0).normal(size=(2, 40))
    once = statistics.correlation(x, y, names(40))
    twice = statistics.correlation(np.tile(x, 2), np.tile(y, 2), names(40) * 2)
    assert (twice.low, twice.high) == pytest.approx((once.low, once.high))


def test_a_difference_between_groups_is_not_a_correlation_within_them():
    groups = np.arange(200) % 2
    x, y = np.random.default_rng(0).normal(size=(2, 200)) + 10 * groups
    assert statistics.correlation(x, y, names(200)).low > 0.5
    within = statistics.correlation(x, y, names(200), groups.astype(str))
    assert within.low < 0 < within.high


def test_too_little_to_go_on():
    x = np.arange(5.0)
    assert statistics.correlation(x, np.zeros(5), names(5)) is None
    assert statistics.correlation(x[:0], x[:0], []) is None
    assert statistics.correlation(x, x, names(5)) == Bounded(1.0)
