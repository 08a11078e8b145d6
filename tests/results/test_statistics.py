import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from lm_eval_idiomalign.results.scored import Scored, differences, holm, interval, only, standings
from lm_eval_idiomalign.tasks.task import Place


def subtasks(values, clusters=None, name="subtask"):
    places = [Place(f"{name}{n}", str(cluster)) for n, cluster in enumerate(clusters or range(len(values)))]
    return {name: Scored(places, {"x": list(values)})}


def paired(first, second):
    return interval(differences(first, second, "x"), "x")


def test_with_independent_items_it_is_the_paired_t_test():
    a, b = np.random.default_rng(0).random((2, 30))
    found, due = paired(subtasks(a), subtasks(b)), stats.ttest_rel(a, b)
    assert found.p == pytest.approx(due.pvalue)
    assert (found.mean - found.margin, found.mean + found.margin) == pytest.approx(due.confidence_interval())


def test_a_pairs_reverse_adds_no_certainty():
    a, b = np.random.default_rng(1).random((2, 30))
    both = [subtasks(values) | subtasks(values, name="reverse") for values in (a, b)]
    assert paired(*both) == pytest.approx(paired(subtasks(a), subtasks(b)))


def test_one_in_twenty_true_ties_is_called_a_difference():
    rng = np.random.default_rng(2)

    def run():
        knows = rng.random(60) < 0.5
        return subtasks(knows * 1.0) | subtasks((knows ^ (rng.random(60) < 0.1)) * 1.0, name="reverse")

    assert 0.03 < np.mean([paired(run(), run()).p < 0.05 for _ in range(800)]) < 0.07


def test_items_are_paired_by_id_and_only_where_both_have_a_value():
    first, second = subtasks([1, 2, None, 4]), subtasks([0, 1, 5])
    second["subtask"] = Scored(second["subtask"].places[::-1], {"x": [5, 1, 0]})
    assert differences(first, second, "x")["subtask"].values == {"x": [1, 1]}


def test_a_constant_difference_on_few_items_is_not_significant():
    assert paired(subtasks([1, 1, 1]), subtasks([0, 0, 0])).p == 0.25
    assert paired(subtasks([1, 0]), subtasks([1, 0])).p == 1
    assert paired(subtasks([1]), subtasks([0])).p is None


def test_holm():
    assert holm([0.04, None, 0.01, 0.03]) == pytest.approx([0.06, None, 0.03, 0.06])


def test_directions_are_chosen_within_a_subtask():
    places = [Place("1", "1", "zh", "en"), Place("2", "2", "en", "zh")]
    assert only({"all": Scored(places, {"x": [1, 0]})}, lambda _, to: to == "zh")["all"].values == {"x": [0]}


def test_a_small_steady_lead_outranks_although_the_intervals_overlap():
    base = np.random.default_rng(3).random((3, 200))
    runs = [
        subtasks(base[0]),
        subtasks(base[0] + 0.02 * base[1]),
        subtasks(base[0][::-1]),
        subtasks(base[2] - 1),
    ]
    found = standings(runs, "x")
    assert [each.rank for each in found] == [2, 1, 1, 4]
    assert [set(each.ties) for each in found] == [{2}, {2}, {0, 1}, set()]


@given(st.lists(st.lists(st.sampled_from([0.0, 1.0]), min_size=12, max_size=12), min_size=1, max_size=5))
def test_a_rank_counts_the_runs_that_are_significantly_better(table):
    runs = [subtasks(values) for values in table]
    gaps = [[paired(other, run) for other in runs] for run in runs]
    for own, (found, row) in enumerate(zip(standings(runs, "x"), gaps, strict=True)):
        assert found.rank == 1 + sum(gap.mean > 0 and gap.p < 0.05 for gap in row)
        assert found.ties == pytest.approx(
            {n: gap.p for n, gap in enumerate(row) if n != own and gap.p >= 0.05}
        )
