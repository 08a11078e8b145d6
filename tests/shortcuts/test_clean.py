import os
import random
import subprocess
import sys
from collections import Counter
from itertools import islice
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_idiomalign.core.authors_prompt import render_prompt
from lm_eval_idiomalign.core.rows import OPTION_TYPES, by_direction, subgroup
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.shortcuts.audit import audit
from lm_eval_idiomalign.shortcuts.clean import clean_items
from lm_eval_idiomalign.shortcuts.form import uniform_option
from lm_eval_idiomalign.shortcuts.layouts import laid_out, layouts
from lm_eval_idiomalign.shortcuts.rules import blind_baselines
from tests.shortcuts import made
from tests.shortcuts.independent import rule_scores

SHORTEST = "pick the lowest length in characters"


def assert_faithful(clean, items):
    originals = {item.id: item for item in items}
    assert len({item.id for item in clean}) == len(clean)
    for item in clean:
        original = originals[item.id]
        assert (item.pair_id, item.direction) == (original.pair_id, original.direction)
        assert item.option_types[item.answer] == "reference"
        for kind, option in zip(original.option_types, original.options, strict=True):
            assert item.options[item.option_types.index(kind)] == uniform_option(option, item.target_lang)
        assert item.prompt == render_prompt(
            item.source_idiom, item.source_lang, item.target_lang, item.options
        )


def assert_balanced_at_any_limit(clean):
    for items in by_direction(clean).values():
        for start in range(0, len(items), 4):
            shown = Counter(
                spot for item in items[start : start + 4] for spot in enumerate(item.option_types)
            )
            assert max(shown.values()) == 1


def test_the_real_set_is_pinned(real):
    assert (len(real.mcq_clean()), digest(real.mcq_clean())) == (13_300, "151ada27051dead9")


def test_the_real_set_keeps_seven_tenths_of_each_subgroup_and_half_of_each_direction(real):
    for key, share in [(lambda item: subgroup(item.target_lang), 0.7), (lambda item: item.direction, 0.5)]:
        kept = Counter(map(key, real.mcq_clean()))
        assert all(kept[name] >= share * size for name, size in Counter(map(key, real.mcq())).items())


def test_the_real_set_is_faithful_and_balanced(real):
    assert_faithful(real.mcq_clean(), real.mcq())
    assert_balanced_at_any_limit(real.mcq_clean())


@pytest.mark.slow
def test_independent_rules_stay_under_the_limit_on_the_real_set(real):
    scores = rule_scores(real.mcq_clean())
    fours = {key for key in scores if "fours" in key[1]}
    assert {key: score for key, score in scores.items() if score > 0.28 and key not in fours} == {}
    assert max(scores[key] for key in fours) < 0.283


@pytest.mark.slow
def test_selection_removes_a_planted_shortcut():
    items = made.items(3000, plant=made.short_reference(0.1))
    clean = clean_items(items)
    assert blind_baselines(items)[SHORTEST].mean() > 0.31
    assert blind_baselines(clean)[SHORTEST].mean() <= 0.27
    assert len(clean) > 0.8 * len(items)


@pytest.mark.slow
def test_a_shortcut_in_one_small_direction_is_held_in_the_mean_over_directions():
    small = made.items(400, seed=1, langs=[("fi", "en")], plant=made.short_reference(0.25))
    clean = clean_items(made.items(4000, langs=[("pt", "en")]) + small)
    means = [blind_baselines(items)[SHORTEST].mean() for items in by_direction(clean).values()]
    assert sum(means) / 2 <= 0.28


def test_a_shortcut_that_selection_cannot_remove_stops_at_the_floor_and_fails_the_audit():
    clean = clean_items(made.items(200, plant=made.short_reference(1)))
    assert len(clean) == 140
    assert not audit({"mcq_clean": clean}, classifier=False).passed


@pytest.mark.parametrize("count", [30, 320, 2000])
def test_a_fair_set_loses_little_to_luck(count):
    assert len(clean_items(made.items(count))) >= 0.85 * count


@pytest.mark.slow
@given(st.integers(0, 40), st.integers(0, 99), st.sampled_from([0, 1]))
def test_small_sets_keep_most_items_whatever_their_order(count, seed, share):
    langs = [("pt", "en"), ("pl", "en"), ("en", "sw"), ("sw", "fi"), ("en", "zh")]
    items = made.items(count, seed, langs, made.short_reference(share))
    clean = clean_items(items)
    assert len(clean) >= 0.7 * count
    assert_faithful(clean, items)
    assert_balanced_at_any_limit(clean)
    assert clean_items(list(laid_out(random.Random(seed).sample(items, count), "other"))) == clean


def test_the_demo_set_comes_out_sound():
    demo = open_benchmark("demo")
    assert len(demo.mcq_clean()) >= 0.7 * len(demo.mcq())
    assert audit({"mcq_clean": demo.mcq_clean()}, classifier=False).passed


@pytest.mark.slow
def test_the_hash_seed_changes_nothing():
    code = (
        "from tests.shortcuts.made import *; from lm_eval_idiomalign.shortcuts.clean import *;"
        "print(digest(clean_items(items(500, plant=short_reference(0.2)))))"
    )
    expected = digest(clean_items(made.items(500, plant=made.short_reference(0.2))))
    for seed in "12":
        env = {**os.environ, "PYTHONHASHSEED": seed}
        printed = subprocess.check_output(
            [sys.executable, "-c", code], env=env, cwd=Path(__file__).parents[2]
        )
        assert printed.decode().strip() == expected


@pytest.mark.parametrize(
    ("options", "source", "lang"),
    [
        (["hit the sack", "To hit the sack.", "sack race", "rise early"], "ir dormir", "en"),
        (["半途而廢", "半途而废", "抛砖引玉", "坚持到底"], "desistir", "zh"),
        (["hit the sack", "go to bed", "sack race", "Sack race!"], "ir dormir", "en"),
        (["hit the sack", "Ir dormir", "sack race", "rise early"], "ir dormir", "en"),
        (["Citations:trial balloon", "test ball", "ball park", "done deal"], "balão de ensaio", "en"),
        (["hit the sack", "...", "sack race", "rise early"], "ir dormir", "en"),
        (["hit the sack", "ir dormir → go to sleep", "sack race", "rise early"], "ir dormir", "en"),
        (["束之高阁", "后 burner", "后来居上", "当务之急"], "adiar", "zh"),
    ],
)
def test_broken_items_are_dropped(options, source, lang):
    sound = made.item(["kick the bucket", "hit the boots", "boot camp", "alive and well"], "bater as botas")
    assert [item.id for item in clean_items([made.item(options, source, ("pt", lang)), sound])] == [sound.id]


def test_a_source_idiom_is_repaired_and_asked_once():
    first = made.item(["slip up", "missed act", "act up", "on purpose"], "acte manquÃ©", ("fr", "en"))
    second = made.item(["trip over", "failed deed", "good deed", "by design"], "acte manqué", ("fr", "en"))
    assert [item.source_idiom for item in clean_items([first, second])] == ["acte manqué"]


def test_layouts_use_every_order_and_follow_no_cycle():
    first = list(islice(layouts("zh_en"), 2400))
    assert len(set(first[:24])) == 24
    assert all(sorted(layout) == sorted(OPTION_TYPES) for layout in first)
    for stride in (2, 4, 8):
        keys = Counter(layout.index("reference") for layout in first[::stride])
        assert max(keys.values()) < 0.32 * keys.total()
