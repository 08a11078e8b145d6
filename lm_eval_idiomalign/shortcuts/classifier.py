"""How well a classifier that sees only the options finds the reference."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lm_eval_idiomalign.data.rows import OPTION_TYPES, Item, OptionType
from lm_eval_idiomalign.errors import IdiomAlignError
from lm_eval_idiomalign.text import digest, fold

FOLDS = 5


def classifier_scores(
    items: Sequence[Item], types: Sequence[OptionType] = OPTION_TYPES
) -> NDArray[np.float64]:
    """Each item's cross-validated score when choosing among the options of `types`; chance is 1 / len(types).

    One logistic regression on character n-grams is trained per target language. A language with a
    single reference has nothing to learn from, and scores chance.
    """
    if "reference" not in types or not {"reference"} < set(types) <= set(OPTION_TYPES):
        raise IdiomAlignError(f"types must be 'reference' and some of lt, lc and ca, not {list(types)}")
    distractors = [kind for kind in OPTION_TYPES[1:] if kind in types]
    scores = np.empty(len(items))
    for lang in {item.target_lang for item in items}:
        rows = sorted(
            (n for n, item in enumerate(items) if item.target_lang == lang), key=lambda n: items[n].id
        )
        scores[rows] = _cross_validate([items[n] for n in rows], ["reference", *distractors])
    return scores


def folds(items: Sequence[Item]) -> NDArray[np.int64]:
    """Items with the same reference share a fold. So does a pair: within a language it has one reference."""
    keys = [digest(fold(item.reference, item.target_lang)) for item in items]
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    return np.array([places[key] % FOLDS for key in keys])


def _cross_validate(items: Sequence[Item], types: Sequence[OptionType]) -> NDArray[np.float64]:
    from sklearn.feature_extraction.text import TfidfVectorizer
    from sklearn.linear_model import LogisticRegression

    texts = [f"^{item.options[item.option_types.index(kind)]}$" for item in items for kind in types]
    features = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), lowercase=False).fit_transform(texts)
    is_reference = np.arange(len(texts)) % len(types) == 0
    places = np.repeat(folds(items), len(types))
    margins = np.zeros(len(texts))
    for place in np.unique(places):
        held_out = places == place
        if not held_out.all():
            model = LogisticRegression(solver="liblinear", dual=True, random_state=0)
            model.fit(features[~held_out], is_reference[~held_out])
            margins[held_out] = model.decision_function(features[held_out])
    by_item = margins.reshape(-1, len(types))
    best = by_item == by_item.max(axis=1, keepdims=True)
    return best[:, 0] / best.sum(axis=1)
