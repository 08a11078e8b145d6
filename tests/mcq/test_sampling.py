"""Which items a short run gets, and with which examples."""

import random
from statistics import fmean

import pytest

from lm_eval_idiomalign.data.benchmark import RELEASE_DIGESTS, open_benchmark
from lm_eval_idiomalign.tasks.registry import task_named
from tests.support.harness import evaluate
from tests.support.players import ScriptedLM


@pytest.mark.slow
def test_a_prefix_is_not_the_start_of_the_dictionary(release):
    data = task_named("gidiomalign_mcq").open({"idiomalign_data": str(release)})
    assert data.signature["data_hash"] == RELEASE_DIGESTS["mcq"]
    places = []
    for rows in data.rows.values():
        stored = open_benchmark(release).direction("mcq", rows[0].direction)
        assert set(rows) == set(stored)
        places += [stored.index(row) / len(stored) for row in rows[:20]]
    assert abs(fmean(places) - 0.5) < 0.04


def test_a_prefix_of_the_demo_task_meets_most_directions():
    [rows] = task_named("gidiomalign_demo_mcq").open({}).rows.values()
    assert len({row.direction for row in rows[:20]}) >= 10


def test_the_control_and_the_likelihood_task_ask_the_same_items():
    usual, *others = (
        task_named(f"gidiomalign_mcq{kind}")
        .open({"idiomalign_data": "demo"})
        .rows[f"gidiomalign_mcq{kind}_zh_en"]
        for kind in ("", "_blind", "_ll")
    )
    assert others == [usual, usual]
    assert usual != open_benchmark("demo").direction("mcq", "zh_en")


def test_examples_are_drawn_from_the_stored_order():
    player = ScriptedLM(lambda request: "A")
    evaluate(player, "gidiomalign_mcq_zh_en", {"idiomalign_data": "demo"}, num_fewshot=1, limit=5)
    stored = open_benchmark("demo").direction("mcq", "zh_en")
    drawn, idioms = random.Random(1234).sample(stored, len(stored)), task_named("gidiomalign_mcq").data.idioms
    for request in player.requests:
        own = next(row for row in stored if row.id == request.doc["id"])
        assert request.args[0].startswith(next(row for row in drawn if not idioms(row) & idioms(own)).prompt)
