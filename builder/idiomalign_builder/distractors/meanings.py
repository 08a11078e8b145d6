"""How close in meaning an option is to the right answer, by the cosine of English glosses."""

from collections.abc import Sequence

import numpy as np

from idiomalign_builder.alignment.vectors import Glosses
from idiomalign_builder.sources.glosses import MAX_LENGTH, core_gloss
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.embedding import Embedder, Vectors
from lm_eval_idiomalign.shortcuts.form import uniform_option

_MOST_FOR_SAME = 0.95


class Meanings(Glosses):
    """Each embedder has its own scale, so the two limits are measured on the dataset's pairs."""

    def __init__(self, pairs: Sequence[Pair], embedder: Embedder) -> None:
        super().__init__(embedder, lambda gloss: core_gloss(gloss[:MAX_LENGTH]) or gloss)
        self._glosses = {_key(pair.target_idiom, pair.target_lang): pair.target_gloss for pair in pairs}
        unrelated, aligned = self.typical_cosines(pairs)
        self.spread = max(aligned - unrelated, 0.01)
        self.same = min(aligned, unrelated + _MOST_FOR_SAME * (1 - unrelated))
        """As close as a typical aligned pair. Opposites, which make good options, mostly stay below it."""
        self.distinct = (aligned + unrelated) / 2
        """Halfway down to unrelated glosses: the limit where a program, not a writer, picks the option."""

    def glosses_of(self, option: str, lang: str, stated: str) -> list[str]:
        """What the writer says an option means, and what the dataset does."""
        return list(filter(None, (stated, self._glosses.get(_key(option, lang)))))

    def closeness(self, pair: Pair, vectors: Vectors) -> Vectors:
        """Of each vector to the nearer of the pair's glosses."""
        a, b = self.vectors([pair.source_gloss, pair.target_gloss])
        return np.maximum(vectors @ a, vectors @ b)


def _key(idiom: str, lang: str) -> tuple[str, str]:
    return lang, comparison_form(uniform_option(idiom, lang), lang)
