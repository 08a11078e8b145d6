"""Which pairs a short run gets, and with which examples."""

import random
from collections import Counter
from statistics import fmean

from lm_eval_idiomalign.data.benchmark import RELEASE_DIGESTS, open_benchmark
from lm_eval_idiomalign.generation.judge import checks_on
from lm_eval_idiomalign.tasks.registry import task_named
from tests.support.players import ScriptedLM


def test_a_prefix_is_not_the_start_of_the_dictionary(release):
    data = task_named("gidiomalign_gen").open({"idiomalign_data": str(release)})
    assert data.signature["data_hash"] == RELEASE_DIGESTS["pairs"]
    places = []
    for rows in data.rows.values():
        stored = open_benchmark(release).directions("pairs")[rows[0].direction]
        assert set(rows) == set(stored)
        places += [stored.index(row) / len(stored) for row in rows[:10]]
    assert abs(fmean(places) - 0.5) < 0.04


def test_the_lite_task_has_17_confirmed_pairs_in_each_direction(release):
    rows = task_named("gidiomalign_gen_lite").open({"idiomalign_data": str(release)}).rows
    assert [len(own) for own in rows.values()] == [17] * 72
    assert all(row.confirmed for own in rows.values() for row in own)


def test_examples_are_drawn_from_the_stored_order(run):
    player = ScriptedLM(lambda request: "x")
    run(player, "gidiomalign_gen_nogloss_zh_en", {"idiomalign_data": "demo"}, num_fewshot=2)
    stored = open_benchmark("demo").directions("pairs")["zh_en"]
    drawn = random.Random(1234).sample(stored, len(stored))
    for request in player.requests:
        first, second, *_ = (row for row in drawn if row.id != request.doc["id"])
        assert request.args[0].index(first.source_idiom) < request.args[0].index(second.source_idiom)


def test_each_half_of_the_check_set_covers_the_nine_languages_evenly(release):
    tune, held_out = (checks_on(open_benchmark(release), split) for split in ("tune", "held_out"))
    assert not tune.keys() & held_out.keys()
    for half in (tune, held_out):
        assert list(Counter(pair.target_lang for pair in half).values()) == [20] * 9
