"""`sim`: how well an answer carries the meaning of the source's gloss."""

import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Annotated, NamedTuple

import msgspec
import numpy as np

from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import comparison_form, original_wording
from lm_eval_idiomalign.embedding import Embedder
from lm_eval_idiomalign.embedding.embedder import Vectors
from lm_eval_idiomalign.generation.lexicon import Lexicon, Relation
from lm_eval_idiomalign.generation.unrelated import UNRELATED
from lm_eval_idiomalign.readers.idiom.glosses import negated

Closeness = Annotated[float, msgspec.Meta(ge=-1, le=1)]
"""A cosine, rescaled so that 0 is what unrelated meanings get and 1 is the same text."""

# These were chosen on the tune halves of the check set and of PETCI.
CLOSE_GLOSS = 0.5
PARAPHRASE_CAP = 0.8
_KNOWN = (0.35, 0.08)
_UNKNOWN = (0.4, 0.15)
_LITERAL = (0.65, 0.04)
"""These three are each the middle and the width of a logistic step."""
_NEGATION_LOSS = 0.15
_LITERAL_LEAD = 0.05
_LITERAL_LOSS = 0.95


class Meaning(msgspec.Struct, frozen=True, forbid_unknown_fields=True, omit_defaults=True, gc=False):
    """All that an answer's `sim` is computed from."""

    relation: Relation | None = None
    gloss: Closeness = 0.0
    """To the source's gloss: of the answer's own gloss if the lexicon has it, otherwise of the answer."""
    source: Closeness = 0.0
    """Of an answer that the lexicon lacks, to the source idiom's words."""

    @property
    def is_equivalent(self) -> bool:
        close = self.relation == "bridged" and self.gloss >= CLOSE_GLOSS
        return close or self.relation in ("reference", "listed")

    @property
    def literalness(self) -> float:
        """From 0 to 1. A right answer that is near the source's words is as near the gloss."""
        middle, width = _LITERAL
        return 0.0 if self.relation else _step(self.source, max(middle, self.gloss + _LITERAL_LEAD), width)

    @property
    def sim(self) -> float:
        if self.is_equivalent:
            return 1.0
        if self.relation:
            return _step(self.gloss, *_KNOWN)
        return PARAPHRASE_CAP * _step(self.gloss, *_UNKNOWN) * (1 - _LITERAL_LOSS * self.literalness)


def _step(value: float, middle: float, width: float) -> float:
    return 1 / (1 + math.exp((middle - value) / width))


class Comparison(NamedTuple):
    """The texts behind a `Meaning`."""

    relation: Relation | None
    said: Sequence[str] = ()
    meant: Sequence[str] = ()
    source: Sequence[str] = ()

    @property
    def texts(self) -> Iterable[str]:
        return (*self.said, *self.meant, *self.source)

    @property
    def opposed(self) -> bool:
        """Whether just one of two glosses is negated. An embedder puts opposites close together."""
        return bool(self.relation) and negated(self.said) != negated(self.meant)


def comparison(lexicon: Lexicon, pair: Pair, answer: str) -> Comparison:
    relation, lang = lexicon.relation(pair, answer), pair.target_lang
    if relation in ("reference", "listed"):
        return Comparison(relation)
    meant = lexicon.meaning_texts(original_wording(pair.source_gloss), pair.source_lang)
    if relation:
        said = [
            text for entry in lexicon.find(answer, lang) for text in lexicon.meaning_texts(entry.gloss, lang)
        ]
        return Comparison(relation, said, meant)
    source = comparison_form(original_wording(pair.source_idiom), pair.source_lang)
    return Comparison(None, [comparison_form(answer, lang)], meant, [source])


@lru_cache(maxsize=4)
def _unrelated(embedder: Embedder) -> Vectors:
    return embedder.embed(UNRELATED).mean(axis=0)


def meanings(embedder: Embedder, comparisons: Sequence[Comparison]) -> list[Meaning]:
    """Give many at once: their texts are embedded in batches."""
    vectors = embedder.remember(text for each in comparisons for text in each.texts)

    def closeness(said: Sequence[str], others: Sequence[str], loss: float = 0) -> float:
        if not (said and others):
            return 0.0
        rows = np.array([vectors[text] for text in said])
        cosines = (rows @ np.array([vectors[text] for text in others]).T).ravel().tolist()
        chance = float((rows @ _unrelated(embedder)).sum()) / len(said)
        # The best clause finds a shared sense, and the mean keeps one stray clause from deciding.
        cosine = (max(cosines) + sum(cosines) / len(cosines)) / 2
        return round(min(1.0, max(-1.0, (cosine - chance) / max(1 - chance, 0.05) - loss)), 6)

    return [
        Meaning(
            each.relation,
            closeness(each.said, each.meant, _NEGATION_LOSS if each.opposed else 0),
            closeness(each.said, each.source),
        )
        for each in comparisons
    ]
