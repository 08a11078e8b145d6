"""Blind rules stay near chance on the ready set's choices. `pytest -s` prints the figures."""

import re
from collections import Counter, defaultdict

import numpy as np
import pytest
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GroupKFold, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lm_eval_idiomalign.lotbench.choice import choice_questions
from lm_eval_idiomalign.lotbench.headlines import read_notes
from lm_eval_idiomalign.lotbench.items import open_items

LIMIT = 0.33
"""Chance, and about 2.5 standard errors."""


def pairs(text):
    return {text[at : at + 2] for at in range(len(text) - 1)}


@pytest.fixture
def shown(real_headlines):
    """Each item's id, and its options as they are shown, the answer first."""
    questions = [own[0] for own in choice_questions(open_items("humicroedit"))]
    return {q.item: [option for _, option in sorted(zip(q.ranks, q.options, strict=True))] for q in questions}


@pytest.fixture
def measures(shown, real_headlines):
    """For each measure, an array of items by options."""
    edits = defaultdict(list)
    for row in real_headlines.values():
        edits[row["edit"].lower()].append(row)
    average = np.mean([float(row["meanGrade"]) for row in real_headlines.values()])
    news = Counter(re.findall(r"\w+", " ".join({row["original"] for row in real_headlines.values()}).lower()))
    in_set = Counter(option.lower() for options in shown.values() for option in options)

    def measured(option, headline):
        word = option.lower()
        grades = [float(row["meanGrade"]) for row in edits[word] if row["original"] != headline]
        return {
            "characters": len(option),
            "words": len(option.split()),
            "capitals": sum(map(str.isupper, option)),
            "alphabet": ord(word[0]),
            "plural": word.endswith("s"),
            "in the headline": word in re.findall(r"\w+", headline.lower()),
            "letter pairs shared with it": len(pairs(word) & pairs(headline.lower())) / len(pairs(word)),
            "frequency in the news": np.log1p(news[word]),
            "frequency in the set": in_set[word],
            "used in other jokes": bool(grades),
            "frequency in other jokes": np.log1p(len(grades)),
            "grade in other jokes": np.mean([average, *grades]),
        }

    found = [measured(o, real_headlines[id]["original"]) for id, options in shown.items() for o in options]
    return {name: np.array([each[name] for each in found], float).reshape(-1, 4) for name in found[0]}


def accuracy(name, values):
    """Of taking the option with the highest value. Ties are shared."""
    best = values == values.max(axis=1, keepdims=True)
    score = np.mean(best[:, 0] / best.sum(axis=1))
    print(f"{name}: {score:.3f}")
    return score


def held_out(model, options, labels):
    items = np.arange(len(labels)) // 4
    scores = cross_val_predict(model, options, labels, groups=items, cv=GroupKFold(5), method="predict_proba")
    return scores[:, 1].reshape(-1, 4)


def test_no_single_measure_marks_the_answer(measures):
    for name, values in measures.items():
        assert accuracy(f"most {name}", values) <= LIMIT, name
        assert accuracy(f"least {name}", -values) <= LIMIT, name


def test_nor_do_all_of_them_together(measures):
    options = np.column_stack([values.ravel() for values in measures.values()])
    model = make_pipeline(StandardScaler(), LogisticRegression())
    assert accuracy("together", held_out(model, options, np.arange(len(options)) % 4 == 0)) <= LIMIT


def test_spelling_does_not_tell_a_person_s_option_from_a_model_s(shown):
    options = [option for each in shown.values() for option in each]
    by_person = [place <= len(note.weaker_edits) for note in read_notes() for place in range(4)]
    model = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4)), LogisticRegression())
    assert accuracy("most like a person's", held_out(model, options, by_person)) <= LIMIT
