import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import sem

from lm_eval_idiomalign.core.stats import Scores, mean_interval

values = st.lists(st.floats(0, 1), min_size=2, max_size=30)


def apart(numbers, prefix=""):
    return Scores(numbers, [f"{prefix}{i}" for i in range(len(numbers))])


@given(values, values)
def test_independent_subtasks_give_the_textbook_error(first, second):
    assert mean_interval([apart(first)])[:2] == pytest.approx((np.mean(first), sem(first)), abs=1e-9)
    macro = ((np.mean(first) + np.mean(second)) / 2, np.hypot(sem(first), sem(second)) / 2)
    assert mean_interval([apart(first, "a"), apart(second, "b")])[:2] == pytest.approx(macro, abs=1e-9)
    assert mean_interval([apart(first, "a"), apart(second, "b")], by_items=True).mean == pytest.approx(
        np.mean(first + second)
    )


@given(values)
def test_a_reverse_that_always_agrees_adds_no_certainty(numbers):
    assert mean_interval([apart(numbers)] * 2) == pytest.approx(mean_interval([apart(numbers)]), abs=1e-9)


def test_the_error_matches_the_spread_of_simulated_runs():
    random = np.random.default_rng(0)
    runs = []
    for _ in range(600):
        ease = random.random(60)
        runs.append(
            mean_interval(
                [apart(ease + random.normal(0, 0.1, 60)), apart(ease[:20] + 1), apart(random.random(5), "x")]
            )
        )
    assert np.sqrt(np.mean([run.stderr**2 for run in runs])) == pytest.approx(
        np.std([run.mean for run in runs]), rel=0.1
    )


def test_missing_values_are_left_out():
    assert mean_interval([apart([None, 1.0, 0.0]), apart([None])])[:2] == (0.5, 0.5)
    assert mean_interval([apart([None])]) is None
    assert mean_interval([apart([1.0])])[:2] == (1.0, None)
