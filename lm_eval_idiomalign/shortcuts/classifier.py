"""How well a classifier that sees only the options finds the reference."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray
from threadpoolctl import threadpool_limits

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import OPTION_TYPES, Item, OptionType, grouped_by
from lm_eval_idiomalign.core.text import comparison_form, digest
from lm_eval_idiomalign.shortcuts.overlap import Ints, coded, runs

FOLDS = 5
_MOST_STEPS = 30
_FLAT = 1e-5
"""A fit ends when no weight has a larger slope, per example."""
_SPACES = re.compile(r"\s\s+")


def classifier_scores(
    items: Sequence[Item], types: Sequence[OptionType] = OPTION_TYPES, style_only: Sequence[bool] = (False,)
) -> NDArray[np.float64]:
    """Each item's cross-validated score in choosing among the options of `types`. Chance is 1 / len(types).

    One logistic regression on character n-grams is trained per target language, and for each of `style_only`,
    which gives a row. It may learn which distractors recur, unless `style_only` keeps the tested texts out of
    training. Use that where references are also distractors: having learnt them so, it scores below chance.
    """
    if not {"reference"} < set(types) <= set(OPTION_TYPES):
        raise IdiomAlignError(f"types must be 'reference' and some of lt, lc and ca, not {list(types)}")
    reference_first = [kind for kind in OPTION_TYPES if kind in types]
    in_order = sorted(range(len(items)), key=lambda row: items[row].id)
    scores = np.empty((len(style_only), len(items)))
    with threadpool_limits(1):  # On vectors this short, BLAS's threads only wait for each other.
        for rows in grouped_by(in_order, lambda row: items[row].target_lang).values():
            scores[:, rows] = _cross_validate([items[row] for row in rows], reference_first, style_only)
    return scores


def folds(items: Sequence[Item]) -> Ints:
    """Items with the same reference share a fold. So does a pair: within a language it has one reference."""
    keys = [digest(comparison_form(item.reference, item.target_lang)) for item in items]
    places = {key: place for place, key in enumerate(sorted(set(keys)))}
    return np.array([places[key] % FOLDS for key in keys])


def ngram_features(texts: Sequence[str]) -> Any:
    """A sparse TF-IDF row of character 1- to 3-grams for each text.

    The values are those of scikit-learn's `TfidfVectorizer`, which takes several times as long.
    """
    from scipy import sparse

    distinct = [_SPACES.sub(" ", f"^{text}$") for text in dict.fromkeys(texts)]
    bits = len(distinct).bit_length()
    keys = [n << 60 | codes << bits | rows for n in (1, 2, 3) for codes, rows in [runs(distinct, n)]]
    # Sorted by n-gram and then by text, the keys are the matrix's cells, column by column.
    cells, counts = np.unique(np.concatenate(keys), return_counts=True)
    columns = np.flatnonzero(np.diff(cells >> bits, prepend=0, append=0))
    found = sparse.csc_matrix((counts, cells & (1 << bits) - 1, columns), dtype=float).tocsr()[coded(texts)]
    found.data *= (np.log((1 + len(texts)) / (1 + np.bincount(found.indices))) + 1)[found.indices]
    found.data /= np.repeat(np.sqrt(np.add.reduceat(found.data**2, found.indptr[:-1])), np.diff(found.indptr))
    return found


def _cross_validate(items: Sequence[Item], types: Sequence[OptionType], style_only: Sequence[bool]) -> Any:
    from scipy import sparse

    options = [item.options[item.option_types.index(kind)] for item in items for kind in types]
    features = sparse.hstack([ngram_features(options), sparse.csr_matrix(np.ones((len(options), 1)))], "csr")
    is_reference = np.arange(len(options)) % len(types) == 0
    texts = coded(comparison_form(option, items[0].target_lang) for option in options if any(style_only))
    places = np.repeat(folds(items), len(types))
    margins = np.zeros((len(style_only), len(options)))

    def score(row: int, place: int) -> None:
        held_out = places == place
        training = ~np.isin(texts, texts[held_out]) if style_only[row] else ~held_out
        # With nothing to learn from, all options tie and the item scores chance.
        if 0 < is_reference[training].sum() < training.sum():
            margins[row, held_out] = features[held_out] @ fitted(features[training], is_reference[training])

    with ThreadPoolExecutor(2) as pool:  # Sparse products release the interpreter's lock.
        list(pool.map(lambda job: score(*job), np.ndindex(len(style_only), FOLDS)))
    by_item = margins.reshape(len(style_only), -1, len(types))
    best = by_item == by_item.max(axis=2, keepdims=True)
    return best[..., 0] / best.sum(axis=2)


def fitted(features: Any, labels: NDArray[np.bool_]) -> NDArray[np.float64]:
    """A logistic regression's weights, by Newton's method. The last feature is 1, for the intercept.

    They are those of scikit-learn's `LogisticRegression`, which takes longer to import than this to run.
    """
    from scipy.sparse.linalg import LinearOperator, cg
    from scipy.special import expit

    size, transposed = features.shape[1], features.T
    weights, penalised = np.zeros(size), np.arange(size) < size - 1
    weights[-1] = np.log(labels.sum() / (~labels).sum())
    for _ in range(_MOST_STEPS):
        chance = expit(features @ weights)
        slope = transposed @ (chance - labels) + penalised * weights
        if abs(slope).max() <= _FLAT * len(labels):
            break

        def curvature(way: Any, spread: Any = chance * (1 - chance)) -> Any:
            return transposed @ (spread * (features @ way)) + penalised * way

        weights -= cg(
            LinearOperator((size, size), curvature, dtype=float), slope, atol=np.linalg.norm(slope) / 10
        )[0]
    return weights
