"""Which pairs are too close in meaning to share a set, by their glosses or by the graph of all pairs."""

from collections.abc import Iterable, Sequence
from itertools import compress

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from idiomalign_builder.alignment.vectors import Glosses
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import fix_mojibake
from lm_eval_idiomalign.embedding import DEFAULT_MODEL, Embedder
from lm_eval_idiomalign.shortcuts.matchers import spelling
from lm_eval_idiomalign.shortcuts.picking import Floats

Flags = NDArray[np.bool_]

TOO_CLOSE = 0.45
"""On the scale of `GlossScale`, for the closest glosses of two pairs under any embedder."""
TOO_LOOSE = 0.6
"""On the same scale, for a pair's own two glosses, as a mean over the embedders."""
STEPS = 4
"""Two pairs are too close if a chain of so many pairs, or fewer, links them."""
_HIGHEST_ZERO = {DEFAULT_MODEL: 0.3}
"""In a dataset on one theme, even typical glosses are related. Only a known scale can show that."""


class GlossScale(Glosses):
    """One embedder's cosines, rescaled: 0 is typical of unrelated glosses, and 1 of a pair's own two."""

    def __init__(self, embedder: Embedder, pairs: Sequence[Pair]) -> None:
        super().__init__(embedder)
        self.prepare(gloss for pair in pairs for gloss in (pair.source_gloss, pair.target_gloss))
        unrelated, own = self.typical_cosines(pairs)
        self._zero = min(unrelated, _HIGHEST_ZERO.get(embedder.name, 1))
        self._unit = max(own - self._zero, 0.01)

    def within(self, pairs: Sequence[Pair]) -> Floats:
        sources, targets = self.sides(pairs)
        return ((sources * targets).sum(axis=1) - self._zero) / self._unit

    def between(self, pairs: Sequence[Pair]) -> Floats:
        sides = self.sides(pairs)
        return (np.max([a @ b.T for a in sides for b in sides], axis=0) - self._zero) / self._unit


class PairGraph:
    """Idioms, linked by every pair of the dataset. It finds synonyms whose glosses share no wording."""

    def __init__(self, pairs: Iterable[Pair]) -> None:
        self._nodes: dict[tuple[str, str], int] = {}
        ends = self._ends(pairs)
        self._links = self._touched(ends).T @ self._touched(ends)

    def linked(self, pairs: Sequence[Pair]) -> Flags:
        reached = touched = self._touched(self._ends(pairs))
        for _ in range(STEPS):
            reached = reached @ self._links
        return (reached @ touched.T).toarray()

    def witnesses(self, pairs: Sequence[Pair]) -> NDArray[np.intp]:
        """How many other idioms are paired with both of each pair's."""
        ends = self._ends(pairs)
        return (self._links[ends[::2]] * self._links[ends[1::2]]).sum(axis=1) - 2

    def _ends(self, pairs: Iterable[Pair]) -> list[int]:
        return [
            self._nodes.setdefault((lang, spelling(fix_mojibake(idiom))), len(self._nodes))
            for pair in pairs
            for lang, idiom in ((pair.source_lang, pair.source_idiom), (pair.target_lang, pair.target_idiom))
        ]

    def _touched(self, ends: Sequence[int]) -> sparse.csr_array:
        """A row for each pair, which marks its two idioms."""
        places = (np.arange(len(ends)) // 2, ends)
        return sparse.csr_array((np.ones(len(ends), bool), places), (len(ends) // 2, len(self._nodes)))


def firm_pairs(pairs: Sequence[Pair], scales: Sequence[GlossScale], graph: PairGraph) -> list[Pair]:
    """A pair whose own glosses agree badly is often wrong. It needs two witnesses, or somebody's word."""
    agree = np.mean([scale.within(pairs) for scale in scales], axis=0) >= TOO_LOOSE
    witnesses = graph.witnesses(pairs)
    accepted = np.array([pair.confirmed for pair in pairs]) & (witnesses == 0)
    stated = np.array([pair.stated for pair in pairs])
    return list(compress(pairs, agree | accepted | stated | (witnesses > 1)))


def clashes(pairs: Sequence[Pair], scales: Sequence[GlossScale], graph: PairGraph) -> Flags:
    """Whether each two pairs must be kept apart."""
    close = np.any([scale.between(pairs) > TOO_CLOSE for scale in scales], axis=0)
    return close | close.T | graph.linked(pairs)
