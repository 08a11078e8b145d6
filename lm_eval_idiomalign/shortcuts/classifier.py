"""How well a classifier that sees only the options finds the reference."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from lm_eval_idiomalign.data.rows import OPTION_TYPES, Item, OptionType
from lm_eval_idiomalign.errors import IdiomAlignError
from lm_eval_idiomalign.shortcuts.overlap import coded
from lm_eval_idiomalign.text import digest, fold

FOLDS = 5


def classifier_scores(
    items: Sequence[Item], types: Sequence[OptionType] = OPTION_TYPES
) -> NDArray[np.float64]:
    """Each item's cross-validated score when choosing among the options of `types`; chance is 1 / len(types).

    One logistic regression on character n-grams is trained per target language, never on a text
    that it is tested on. A language with a single reference has nothing to learn from, and scores chance.
    """
    if not {"reference"} < set(types) <= set(OPTION_TYPES):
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

    options = [item.options[item.option_types.index(kind)] for item in items for kind in types]
    vectoriser = TfidfVectorizer(analyzer="char", ngram_range=(1, 3), lowercase=False)
    features = vectoriser.fit_transform(f"^{option}$" for option in options)
    is_reference = np.arange(len(options)) % len(types) == 0
    texts = coded(fold(option, items[0].target_lang) for option in options)
    places = np.repeat(folds(items), len(types))
    margins = np.zeros(len(options))
    for place in np.unique(places):
        held_out = places == place
        # An idiom can be one item's reference and another's distractor. Having learnt it in its other role,
        # the classifier would score below chance and hide a real difference in style.
        seen = ~np.isin(texts, texts[held_out])
        if len(set(is_reference[seen])) == 2:
            model = LogisticRegression(solver="liblinear", dual=True, random_state=0)
            model.fit(features[seen], is_reference[seen])
            margins[held_out] = model.decision_function(features[held_out])
    by_item = margins.reshape(-1, len(types))
    best = by_item == by_item.max(axis=1, keepdims=True)
    return best[:, 0] / best.sum(axis=1)
