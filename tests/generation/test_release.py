"""On the authors' pairs."""

from collections import defaultdict
from statistics import fmean

import pytest

from lm_eval_idiomalign.core.text import comparison_form, original_wording, simplified
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.readers.idiom.language import off_target
from lm_eval_idiomalign.shortcuts.flaws import gloss_leaks


@pytest.fixture(scope="module")
def pairs(release):
    benchmark = open_benchmark(release)
    return benchmark.pairs() + benchmark.pairs_extra()


@pytest.fixture(scope="module")
def one_per_reference(pairs):
    return list({(pair.target_lang, pair.target_idiom): pair for pair in pairs}.values())


def is_the_source(pair, text):
    return len({comparison_form(original_wording(each), "") for each in (text, pair.source_idiom)}) == 1


@pytest.mark.slow
def test_every_reference_scores_one(one_per_reference, score):
    for pair in one_per_reference:
        for reply in (pair.target_idiom, f'Idiom: "{original_wording(pair.target_idiom)}"'):
            scores = score(pair, reply)
            assert scores["exact_match"] == scores["chrf"] == 1, reply
            is_list = " / " in reply
            assert scores["key_acc"] == (not (is_list or is_the_source(pair, pair.target_idiom))), reply
        assert score(pair, pair.target_idiom)["mean_sim"] == 1, pair.target_idiom


def test_every_chinese_reference_scores_one_in_simplified(one_per_reference, score):
    for pair in one_per_reference:
        if pair.target_lang == "zh":
            scores = score(pair, simplified(pair.target_idiom))
            assert scores["exact_match"] == scores["chrf"] == 1, pair.target_idiom
            assert scores["key_acc"] == (not is_the_source(pair, simplified(pair.target_idiom)))


def test_the_detector_rejects_at_most_one_percent_of_each_languages_references(one_per_reference):
    rejected = defaultdict(list)
    for pair in one_per_reference:
        lang = pair.target_lang
        rejected[lang].append(off_target(original_wording(pair.target_idiom), lang, pair.source_lang))
    assert len(rejected) == 13
    assert max(map(fmean, rejected.values())) <= 0.01


def test_the_detector_catches_an_english_paraphrase_of_the_gloss(one_per_reference):
    others = [pair for pair in one_per_reference if pair.target_lang != "en"]
    assert (
        fmean(off_target(p.target_gloss.split(";")[0], p.target_lang, p.source_lang) for p in others) > 0.98
    )


def test_the_leak_rule_covers_every_verbatim_leak(release):
    pairs = [pair for pair in open_benchmark(release).pairs() if pair.target_lang == "en"]
    verbatim = [pair for pair in pairs if pair.target_idiom.lower() in pair.source_gloss.lower()]
    assert len(verbatim) == 930
    assert all(map(gloss_leaks, verbatim))
    assert sum(map(gloss_leaks, pairs)) == 951
