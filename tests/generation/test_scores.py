import unicodedata

import pytest
from sacrebleu import sentence_chrf

from lm_eval_idiomalign.core.rows import both_directions
from lm_eval_idiomalign.generation.metrics import PAPER_METRICS, Attempt, Generated, score_attempt
from lm_eval_idiomalign.generation.prompts import build_prompt
from lm_eval_idiomalign.readers.idiom.guards import FAULTS
from lm_eval_idiomalign.shortcuts.flaws import gloss_leaks
from lm_eval_idiomalign.tasks.registry import task_named

METRICS = tuple(task_named("gidiomalign_gen_gloss").metrics)
PAIRED_METRICS = tuple(task_named("gidiomalign_gen").metrics)


def pair(direction, source, reference, gloss="to keep a secret; to stay silent (about a plan), keep mum"):
    return both_directions(tuple(direction.split("_")), (source, reference), (gloss, "TARGET GLOSS"))[0]


def ours(scores):
    return {metric: value for metric, value in scores.items() if metric not in PAPER_METRICS}


INTO_SPANISH = pair("de_es", "den Mund halten", "morderse la lengua")
INTO_ENGLISH = pair("zh_en", "守口如瓶", "hold one's tongue")


def test_the_prompts_differ_only_in_the_gloss_line():
    without, given = (build_prompt(INTO_SPANISH, condition) for condition in ("nogloss", "gloss"))
    assert given.text.replace(f"Meaning: {INTO_SPANISH.source_gloss}\n", "") == without.text
    assert "morderse" not in given.text
    assert "TARGET GLOSS" not in given.text
    assert without.gloss_span is None


def test_spans_hold_the_idiom_and_the_gloss_even_where_the_instruction_has_the_same_words():
    prompt = build_prompt(pair("en_es", "idiom", "x", "same\nmeaning"), "gloss")
    assert prompt.text[: prompt.idiom_span[1]].endswith("English idiom: idiom")
    assert prompt.text[slice(*prompt.idiom_span)] == "idiom"
    assert prompt.text[slice(*prompt.gloss_span)] == "same meaning"


@pytest.mark.parametrize(
    ("row", "reply", "rate"),
    [
        (INTO_SPANISH, "Den Mund halten!", "copy_rate"),
        (pair("zh_en", "畫蛇添足", "gild the lily"), "画蛇添足", "copy_rate"),
        (pair("en_de", "gild the lily", "zu viel des Guten"), "to gild the lily", "copy_rate"),
        (INTO_SPANISH, INTO_SPANISH.source_gloss, "gloss_copy_rate"),
        (INTO_ENGLISH, INTO_ENGLISH.source_gloss, "gloss_copy_rate"),
        (INTO_ENGLISH, "Keep a secret.", "gloss_copy_rate"),
        (INTO_ENGLISH, "stay silent about a plan", "gloss_copy_rate"),
        (INTO_ENGLISH, "to stay silent", "gloss_copy_rate"),
        (INTO_ENGLISH, "keep mum, keep a secret", "gloss_copy_rate"),
        (INTO_SPANISH, "keep something to yourself", "off_target_rate"),
        (INTO_SPANISH, "tenir sa langue dans sa poche", "off_target_rate"),
        (INTO_SPANISH, "守口如瓶", "off_target_rate"),
        (INTO_ENGLISH, "morderse la lengua", "off_target_rate"),
        (pair("en_zh", "hush", "守口如瓶"), "shǒu kǒu rú píng", "off_target_rate"),
        (pair("en_zh", "hush", "守口如瓶"), "口が堅い", "off_target_rate"),
        (pair("en_ja", "hush", "口が堅い"), "开门见山", "off_target_rate"),
        (pair("en_ru", "hush", "держать язык за зубами"), "zip it", "off_target_rate"),
    ],
)
def test_a_fault_scores_nothing_by_the_key_and_is_counted_once(score, row, reply, rate):
    scores = score(row, reply)
    assert {metric for metric in METRICS if metric.endswith("_rate") and scores[metric]} == {rate}
    assert scores["key_acc"] == 0 < scores["mean_sim"]
    assert scores["key_acc"] == 0


def test_an_empty_answer_scores_nothing(score):
    assert score(INTO_SPANISH, "<think>hm") == dict.fromkeys(METRICS, 0) | {"empty_rate": 1}


@pytest.mark.parametrize(
    ("row", "reply"),
    [
        (INTO_SPANISH, "no decir ni pío"),
        (INTO_ENGLISH, "keep it under your hat"),
        (pair("en_ja", "hush", "口が堅い"), "他言無用"),
        (pair("en_ru", "hush", "держать язык за зубами"), "молчать как рыба"),
        (pair("en_it", "hush", "acqua in bocca"), "tenere la bocca chiusa"),
        (pair("en_haw", "hush", "hāmau"), "paʻa ka waha"),
        (pair("zh_en", "歲月如梭", "time flies", "time flies; time passes"), "Time flies."),
        (pair("de_en", "zur Sache", "cut to the chase", "to cut to the chase"), "to cut to the chase"),
        (pair("zh_ja", "一石二鳥", "一石二鳥"), "一石二鳥"),
        (pair("en_de", "the best", "Crème de la Crème"), "crème de la crème"),
    ],
)
def test_a_real_answer_passes_the_guards(score, row, reply):
    scores = score(row, reply)
    assert not any(scores[f"{fault}_rate"] for fault in FAULTS)


@pytest.mark.parametrize(
    ("row", "spellings"),
    [
        (pair("en_zh", "gild the lily", "畫蛇添足"), ["畫蛇添足", "画蛇添足", "画蛇添足！"]),
        (pair("en_zh", "gild the lily", "畫蛇添足"), ["多此一舉", "多此一举。"]),
        (INTO_SPANISH, ["ni pío", "NI PÍO!", unicodedata.normalize("NFD", "ni pío"), "ｎｉ ｐíｏ"]),
        (INTO_ENGLISH, ["hold one's tongue", "Hold one’s tongue?"]),
    ],
)
def test_spelling_moves_only_the_papers_metrics(score, row, spellings):
    first, *others = (score(row, reply) for reply in spellings)
    assert all(ours(other) == ours(first) and other["mean_sim"] != first["mean_sim"] for other in others)


def test_japanese_is_not_converted(score):
    assert score(pair("en_ja", "two birds", "一石二鳥"), "一石二鸟")["exact_match"] == 0


@pytest.mark.parametrize(("cosine", "expected"), [(0.699999, (0, 0)), (0.7, (1, 0)), (0.8, (1, 1))])
def test_the_thresholds_include_their_value(cosine, expected):
    scores = score_attempt(Attempt(INTO_SPANISH, "gloss", "ni pío"), Generated("ni pío", cosine))
    assert (scores["acc_70"], scores["acc_80"]) == expected


def test_chrf_is_sacrebleus_on_a_scale_of_one(score):
    expected = sentence_chrf("morder la lengua", ["morderse la lengua"]).score / 100
    assert score(INTO_SPANISH, "Morder la lengua")["chrf"] == expected


@pytest.mark.parametrize(
    ("reference", "gloss", "leaks"),
    [
        ("wild-goose chase", "to go on a Wild Goose Chase", True),
        ("rush hour", "rush hours", True),
        ("ace", "first place", False),
        ("hold one's tongue", "to keep a secret", False),
    ],
)
def test_a_gloss_that_holds_the_reference_leaks_it(reference, gloss, leaks):
    assert gloss_leaks(pair("zh_en", "守口如瓶", reference, gloss)) == leaks


def test_garbled_text_is_neither_asked_nor_scored_against(score):
    assert "acte manqué\n" in build_prompt(pair("fr_en", "acte manquÃ©", "Freudian slip"), "gloss").text
    for garbled, right in [("acte manquÃ©", "acte manqué"), ("jusque-lÃ", "jusque-là")]:
        scores = score(pair("en_fr", "Freudian slip", garbled), right)
        assert scores["exact_match"] == scores["mean_sim"] == scores["key_acc"] == 1
    assert score(pair("de_en", "Versuchsballon", "Citations:trial balloon"), "trial balloon")["key_acc"] == 1
