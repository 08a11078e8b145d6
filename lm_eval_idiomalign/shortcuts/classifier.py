"""How well a classifier that sees only the options finds the reference."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import OPTION_TYPES, Item, OptionType, grouped_by
from lm_eval_idiomalign.core.text import comparison_form, digest
from lm_eval_idiomalign.shortcuts.overlap import Ints, coded, runs

FOLDS = 5
_SPACES = re.compile(r"\s\s+")


def classifier_scores(
    items: Sequence[Item], types: Sequence[OptionType] = OPTION_TYPES, *, style_only: bool = False
) -> NDArray[np.float64]:
    """Each item's cross-validated score in choosing among the options of `types`. Chance is 1 / len(types).

    One logistic regression on character n-grams is trained per target language. It may learn which
    distractors recur, unless `style_only` keeps each text that it is tested on out of its training. Use that
    where references are also other items' distractors: having learnt them as such, it scores below chance.
    """
    if not {"reference"} < set(types) <= set(OPTION_TYPES):
        raise IdiomAlignError(f"types must be 'reference' and some of lt, lc and ca, not {list(types)}")
    reference_first = [kind for kind in OPTION_TYPES if kind in types]
    in_order = sorted(range(len(items)), key=lambda row: items[row].id)
    scores = np.empty(len(items))
    for rows in grouped_by(in_order, lambda row: items[row].target_lang).values():
        scores[rows] = _cross_validate([items[row] for row in rows], reference_first, style_only)
    return scores


def folds(items: Sequence[Item]) -> Ints:
    """Items with the same reference share a fold. So does a pair: within a language it has one reference."""
    keys = [digest(comparison_form(item.reference, item.target_lang)) for item in items]
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    return np.array([places[key] % FOLDS for key in keys])


def ngram_features(texts: Sequence[str]) -> Any:
    """A sparse TF-IDF row of character 1- to 3-grams for each text.

    The values are those of scikit-learn's `TfidfVectorizer`, which counts several times more slowly.
    """
    from scipy import sparse
    from sklearn.feature_extraction.text import TfidfTransformer

    distinct = [_SPACES.sub(" ", f"^{text}$") for text in dict.fromkeys(texts)]
    counts = []
    for length in (1, 2, 3):
        codes, rows = runs(distinct, length)
        ngrams, columns = np.unique(codes, return_inverse=True)
        counts.append(sparse.csr_matrix((np.ones(len(rows)), (rows, columns)), (len(distinct), len(ngrams))))
    return TfidfTransformer().fit_transform(sparse.hstack(counts, "csr")[coded(texts)])


def _cross_validate(
    items: Sequence[Item], types: Sequence[OptionType], style_only: bool
) -> NDArray[np.float64]:
    from sklearn.linear_model import LogisticRegression

    options = [item.options[item.option_types.index(kind)] for item in items for kind in types]
    features = ngram_features(options)
    is_reference = np.arange(len(options)) % len(types) == 0
    texts = coded(comparison_form(option, items[0].target_lang) for option in options) if style_only else None
    places = np.repeat(folds(items), len(types))
    margins = np.zeros(len(options))
    for place in np.unique(places):
        held_out = places == place
        training = ~held_out if texts is None else ~np.isin(texts, texts[held_out])
        # With nothing to learn from, all options tie and the item scores chance.
        if len(set(is_reference[training])) == 2:
            # It reads the rows in order. liblinear jumps about, which is slow once they outgrow the cache.
            model = LogisticRegression(solver="newton-cg")
            model.fit(features[training], is_reference[training])
            margins[held_out] = model.decision_function(features[held_out])
    by_item = margins.reshape(-1, len(types))
    best = by_item == by_item.max(axis=1, keepdims=True)
    return best[:, 0] / best.sum(axis=1)
