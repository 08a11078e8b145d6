"""Chance is a property of the construction, and a set is scored as a whole."""

import math
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_idiomalign.core.rows import in_sets
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.match.task import ClozeScorer, LetterScorer
from lm_eval_idiomalign.shortcuts import picking
from lm_eval_idiomalign.shortcuts.matchers import length, matcher_tables, overlap
from lm_eval_idiomalign.tasks.evidence import LikelihoodEvidence, ReplyEvidence

ITEMS = open_benchmark("demo").match()
SETS = list(in_sets(ITEMS))
FOUR = SETS[0]


def score_choices(items, choices):
    replies = ["?" if choice is None else "ABCD"[choice] for choice in choices]
    return LetterScorer().score(items, [ReplyEvidence("id", reply) for reply in replies], {})


def score_likelihoods(items, likelihoods):
    return ClozeScorer().score(items, [LikelihoodEvidence("id", tuple(own)) for own in likelihoods], {})


def column(scores, metric="acc"):
    return [item[metric] for item in scores]


def by_option(table):
    """A table with the right options on its diagonal, in the order in which FOUR shows the options."""
    place = {item.answer: n for n, item in enumerate(FOUR)}
    return [[row[place[option]] for option in range(4)] for row in table]


@given(st.sampled_from(SETS), st.lists(st.floats(-1e300, 1e300), min_size=4, max_size=4))
def test_any_likelihoods_that_ignore_the_source_get_a_quarter(items, likelihoods):
    assert column(score_likelihoods(items, [likelihoods] * 4)) == [0.25] * 4


@given(st.sampled_from(SETS), st.integers(0, 3))
def test_any_option_is_right_once(items, choice):
    assert sorted(column(score_choices(items, [choice] * 4))) == [0, 0, 0, 1]


@given(st.randoms(use_true_random=True))
def test_rounding_does_not_break_a_tie(rng):
    options, sources = ([rng.uniform(-90, 0) for _ in range(4)] for _ in range(2))
    assert column(score_likelihoods(FOUR, [[a + b for a in options] for b in sources])) == [0.25] * 4


def test_centring_removes_what_an_option_gets_after_any_source():
    table = [[(row == col) - 20 * col for col in range(4)] for row in range(4)]
    scores = score_likelihoods(FOUR, by_option(table))
    assert column(scores) == column(scores, "set_acc") == [1] * 4


def test_three_known_items_give_away_the_fourth():
    table = [[5 * (row == col) - 9 for col in range(4)] for row in range(3)] + [[-9] * 4]
    assert column(score_likelihoods(FOUR, by_option(table))) == [1] * 4


def test_ties_share_the_credit():
    table = [[1, 1, 0, 0], [1, 1, 0, 0], [0, 0, 2, 0], [0, 0, 0, 2]]
    scores = score_likelihoods(FOUR, by_option(table))
    assert (column(scores), column(scores, "set_acc")) == ([0.5, 0.5, 1, 1], [0.25] * 4)


@pytest.mark.parametrize("bad", [None, math.nan, math.inf, -math.inf])
def test_one_likelihood_that_is_not_finite_makes_only_its_set_invalid(bad):
    items = ITEMS[:8]
    likelihoods = [[float(option == item.answer) for option in range(4)] for item in items]
    likelihoods[5][0] = bad
    scores = score_likelihoods(items, likelihoods)
    assert column(scores) == column(scores, "set_acc") == [1] * 4 + [0] * 4
    assert column(scores, "invalid_rate") == [0] * 4 + [1] * 4


def test_an_unreadable_reply_costs_its_item_and_the_set():
    scores = score_choices(FOUR, [None, *(item.answer for item in FOUR[1:])])
    assert (column(scores), column(scores, "invalid_rate")) == ([0, 1, 1, 1], [1, 0, 0, 0])
    assert column(scores, "set_acc") == [0] * 4


def test_only_opaque_sets_count_in_acc_opaque():
    choices = random.Random(0).choices(range(4), k=len(ITEMS))
    scores = zip(ITEMS, score_choices(ITEMS, choices), strict=True)
    assert all(own["acc_opaque"] == (own["acc"] if item.opaque else None) for item, own in scores)
    assert {item.opaque for item in ITEMS} == {True, False}


def test_length_picked_one_to_one_pairs_by_rank():
    sources, options = ["a", "aa", "aaa", "aaaa"], ["b" * 10, "b" * 20, "b" * 40, "b" * 30]
    assert picking.one_to_one(length(sources, options)).tolist() == [1, 1, 0, 0]
    assert picking.best(length(sources, options)).tolist() == [1, 0, 0, 0]


def test_overlap_sees_through_accents_case_and_chinese_script():
    assert overlap(["Rubicão", "兩面"], ["rubicao", "两面"], run=2).tolist() == [[1, 0], [0, 1]]


def test_a_table_has_the_right_options_on_its_diagonal():
    right = {item.source_idiom: item.options[item.answer] for item in FOUR}
    tables = matcher_tables(
        FOUR, lambda sources, options: [[right[a] == b for b in options] for a in sources]
    )
    assert tables[0].diagonal().all()
