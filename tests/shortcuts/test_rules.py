import random

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import OPTION_TYPES, subgroup
from lm_eval_idiomalign.shortcuts.classifier import classifier_scores, fitted, folds, ngram_features
from lm_eval_idiomalign.shortcuts.rules import SCRIPT_RULE, blind_baselines
from tests.shortcuts import made
from tests.shortcuts.independent import narrowings

OPTIONS = st.lists(st.text("abcB 馬𠮶", min_size=1, max_size=8).filter(str.strip), min_size=4, max_size=4)


def test_ties_are_split_and_an_empty_pick_is_a_guess():
    scores = blind_baselines([made.item(["ab", "cd", "to efg", "to hijk"])])
    assert scores["pick the lowest length in characters"] == [1 / 2]
    assert scores["avoid the highest length in characters"] == [1 / 3]
    assert scores['avoid an option that starts with "to"'] == [1 / 2]
    assert scores['pick an option that starts with "to"'] == [0]
    assert scores["pick an option that has a comma"] == [1 / 4]
    assert scores["always answer A"] == [1]


def test_script_rule_falls_back_on_the_option_without_simplified_characters():
    rest = ["画龙点睛", "隔靴搔痒", "没有尽头"]
    items = [made.item([first, *rest], langs=("en", "zh")) for first in ("半途而廢", "似是而非", "半途而废")]
    assert blind_baselines(items)[SCRIPT_RULE].tolist() == [1, 1, 1 / 4]


def test_rarity_is_counted_within_a_direction():
    items = [
        made.item([first, "x", "y", "z"], langs=(lang, "en"))
        for first, lang in zip("abc", ["de", "de", "fi"], strict=True)
    ]
    assert blind_baselines(items)["pick the lowest frequency in its direction"].tolist() == [1, 1, 1 / 4]


@given(st.lists(OPTIONS, min_size=1, max_size=4))
def test_overlap_rules_agree_with_plain_sets(rows):
    items = [made.item(options) for options in rows]
    scores = blind_baselines(items)
    for row, item in enumerate(items):
        plain = dict(narrowings(item, {(item.direction, text): 1 for text in item.options}))
        for ours, theirs in [
            ("lowest count of character pairs found in another option", "pairs any 0"),
            ("second lowest sum of character pairs shared with each other option", "pairs each 1"),
            ("highest count of character triples found in another option", "triples any 3"),
        ]:
            marks = plain[f"pick {theirs}"]
            assert scores[f"pick the {ours}"][row] == marks[0] / sum(marks)


@given(OPTIONS)
def test_every_rule_scores_chance_when_each_option_is_the_key_once(options):
    items = [
        made.item(options[turn:] + options[:turn], layout=OPTION_TYPES[-turn:] + OPTION_TYPES[:-turn])
        for turn in range(4)
    ]
    assert all(scores.mean() == pytest.approx(0.25) for scores in blind_baselines(items).values())


def test_no_items_give_no_scores():
    assert all(not len(scores) for scores in blind_baselines([]).values())
    assert not classifier_scores([]).size


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        (SCRIPT_RULE, {"zh_target": 90.9}),
        ("pick the lowest length in characters", {"en_target": 41.1}),
        ('avoid an option that starts with "to"', {"en_target": 44.2}),
        ("pick an option that starts in lower case", {"en_target": 33.6}),
        ("pick the lowest count of case-sensitive pairs found in another option", {"en_target": 44.7}),
        ("pick the lowest frequency in its direction", {"zh_target": 35.8}),
    ],
)
def test_the_release_can_be_gamed(real_baselines, rule, expected):
    groups, scores = real_baselines
    assert {name: round(100 * scores[rule][groups == name].mean(), 1) for name in expected} == expected


@pytest.fixture(scope="module")
def real_baselines(real):
    return np.array([subgroup(item.target_lang) for item in real.mcq()]), blind_baselines(real.mcq())


def test_classifier_finds_a_planted_style_only_among_the_types_that_have_it():
    items = made.items(300, plant=lambda options, rng: [options[0], f"zz {options[1]}", *options[2:]])
    assert classifier_scores(items, ("reference", "lt")).mean() == 1
    assert classifier_scores(items, ("lc", "ca", "reference")).mean() == pytest.approx(1 / 3, abs=0.08)


def test_classifier_cannot_memorise_a_recurring_reference():
    references = [item.reference for item in made.items(150, seed=1)]
    items = made.items(600, plant=lambda options, rng: [rng.choice(references), *options[1:]])
    assert len({(item.reference, place) for item, place in zip(items, folds(items), strict=True)}) == len(
        {item.reference for item in items}
    )
    assert classifier_scores(items).mean() < 0.35


def test_style_only_is_not_misled_by_references_that_are_also_distractors():
    pool = [item.reference for item in made.items(400, seed=1)]
    items = [made.item([pool[n - step] for step in (0, 7, 19, 41)], source=str(n)) for n in range(400)]
    misled, by_style = classifier_scores(items, style_only=(False, True))
    assert misled.mean() < 0.17
    assert by_style.mean() == pytest.approx(0.25, abs=0.07)
    assert [misled.tolist()] == classifier_scores(items).tolist()


def test_classifier_scores_follow_the_items_and_need_no_minimum():
    items = made.items(40, langs=[("pt", "en"), ("en", "fi")])
    assert classifier_scores(items[::-1])[0].tolist() == classifier_scores(items)[0].tolist()[::-1]
    assert classifier_scores(items[:1]).tolist() == [[0.25]]


@pytest.mark.parametrize("types", [("reference",), ("lt", "lc"), ("reference", "literal")])
def test_classifier_refuses_types_that_make_no_choice(types):
    with pytest.raises(IdiomAlignError, match="types must be"):
        classifier_scores(made.items(5), types)


def test_ngram_features_are_those_of_scikit_learn():
    from sklearn.feature_extraction.text import TfidfVectorizer

    rng = random.Random(0)
    texts = ["".join(rng.choices("aAb^ \t破🙂", k=rng.randrange(7))) for _ in range(300)]
    vectoriser = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), lowercase=False)
    for some in (texts, [""]):
        ours, theirs = ngram_features(some), vectoriser.fit_transform(f"^{text}$" for text in some)
        assert (ours @ ours.T).toarray() == pytest.approx((theirs @ theirs.T).toarray())


@pytest.mark.parametrize("seed", range(6))
def test_the_fit_is_that_of_scikit_learn(seed):
    from scipy import sparse
    from sklearn.linear_model import LogisticRegression

    rng = random.Random(seed)
    # Few distinct texts and a plain tell make the weights large, where Newton's steps could overshoot.
    pool = ["".join(rng.choices("abcdef ", k=rng.randrange(1, 9))) for _ in range(rng.choice([3, 40, 900]))]
    labels = np.arange(rng.choice([8, 400, 4000])) % 4 == 0
    features = ngram_features(
        [rng.choice(pool) + "z" * (right and rng.random() < seed / 5) for right in labels.tolist()]
    )
    padded = sparse.hstack([features, np.ones((len(labels), 1))], "csr")
    due = LogisticRegression(solver="newton-cg", tol=1e-10).fit(features, labels).decision_function(features)
    assert padded @ fitted(padded, labels) == pytest.approx(due, abs=0.02)
