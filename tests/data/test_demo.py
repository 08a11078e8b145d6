from collections import Counter

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import CORE
from lm_eval_idiomalign.core.rows import by_direction
from lm_eval_idiomalign.core.text import comparison_form, simplified
from lm_eval_idiomalign.data.demo import read_config

PAIRS = read_config("pairs")
ITEMS = read_config("mcq")


def test_every_direction_has_forty_distinct_meanings():
    directions = by_direction(PAIRS)
    assert set(directions) == {f"{a}_{b}" for a in CORE for b in CORE if a != b}
    for pairs in directions.values():
        assert len({pair.source_idiom for pair in pairs}) == len(pairs) == 40
    assert len({pair.id for pair in PAIRS}) == len(PAIRS)
    assert set(Counter(pair.pair_id for pair in PAIRS).values()) == {2}


def test_glosses_differ_between_languages_and_do_not_hold_the_answer():
    for pair in PAIRS:
        assert comparison_form(pair.source_gloss, "en") != comparison_form(pair.target_gloss, "en")
        assert comparison_form(pair.target_idiom, "en") not in comparison_form(pair.source_gloss, "en")


def test_chinese_is_simplified():
    texts = [pair.target_idiom for pair in PAIRS if pair.target_lang == "zh"]
    texts += [option for item in ITEMS if item.target_lang == "zh" for option in item.options]
    assert texts == [simplified(text) for text in texts]


def test_each_item_asks_about_its_pair():
    pairs = {pair.id: pair for pair in PAIRS}
    for item in ITEMS:
        pair = pairs[item.id]
        assert (item.pair_id, item.source_idiom, item.reference) == (
            pair.pair_id,
            pair.source_idiom,
            pair.target_idiom,
        )
        assert (
            len({comparison_form(text, item.target_lang) for text in (*item.options, item.source_idiom)}) == 5
        )
        assert all(text in item.prompt for text in (*item.options, item.source_idiom))
    assert len({item.pair_id for item in ITEMS}) == len(ITEMS) == 320


def test_keys_are_balanced_in_each_direction():
    directions = by_direction(ITEMS)
    assert len(directions) == 16
    for items in directions.values():
        assert Counter(item.answer for item in items) == dict.fromkeys(range(4), 5)


@pytest.mark.parametrize("rank", range(4))
def test_length_does_not_give_the_answer_away(rank):
    for into_english in (True, False):
        items = [item for item in ITEMS if (item.target_lang == "en") == into_english]
        hits = sum(sorted(item.options, key=len)[rank] == item.reference for item in items)
        assert hits / len(items) < 0.35


def test_the_first_rows_cover_every_direction():
    assert len(by_direction(PAIRS[:72])) == 72
    assert len(by_direction(ITEMS[:16])) == 16


def test_other_configs():
    assert read_config("pairs_extra") == []
    with pytest.raises(IdiomAlignError, match="no config 'en-zh'"):
        read_config("en-zh")
