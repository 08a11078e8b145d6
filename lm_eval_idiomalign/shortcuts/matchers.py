"""Players that see the source idiom but know no idioms. Each scores every source against every option."""

import unicodedata
from collections.abc import Callable, Sequence
from functools import lru_cache, partial

import numpy as np
import regex

from lm_eval_idiomalign.core.rows import MatchItem, in_sets
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.embedding import Embedder
from lm_eval_idiomalign.shortcuts.picking import Floats

Matcher = Callable[[Sequence[str], Sequence[str]], Floats]

_ACCENTS = regex.compile(r"(?<=\p{Latin})\p{M}+")
_HAN = regex.compile(r"\p{Han}")


def spelling(idiom: str) -> str:
    """Without what differs between cognates as a rule: accents, and Traditional or Simplified characters."""
    return _ACCENTS.sub("", unicodedata.normalize("NFD", comparison_form(idiom, "zh")))


@lru_cache(maxsize=1 << 15)
def _pieces(idiom: str, run: int) -> frozenset[str]:
    text = f" {spelling(idiom)} ".ljust(run)
    runs = (text[start : start + run] for start in range(len(text) - run + 1))
    return frozenset([*runs, *_HAN.findall(text)])


def overlap(sources: Sequence[str], options: Sequence[str], run: int) -> Floats:
    """The share that two idioms have in common (Dice) of their runs of characters and Chinese characters."""
    asked, offered = ([_pieces(text, run) for text in texts] for texts in (sources, options))
    # Each piece is looked up in an index, which is faster than intersecting every two idioms.
    holders: dict[str, list[int]] = {}
    for column, pieces in enumerate(offered):
        for piece in pieces:
            holders.setdefault(piece, []).append(column)
    shared = [[0] * len(offered) for _ in asked]
    for row, pieces in zip(shared, asked, strict=True):
        for piece in pieces & holders.keys():
            for column in holders[piece]:
                row[column] += 1
    return 2 * np.array(shared) / np.add.outer([*map(len, asked)], [*map(len, offered)])


def length(sources: Sequence[str], options: Sequence[str]) -> Floats:
    """Highest for equal lengths. Picked one to one, it pairs sources and options by their rank in length."""
    a, b = (np.log1p([len(text) for text in texts]) for texts in (sources, options))
    return -(np.subtract.outer(a, b) ** 2)


SURFACE_MATCHERS: dict[str, Matcher] = {
    "overlap of character pairs": partial(overlap, run=2),
    "overlap of character triples": partial(overlap, run=3),
    "length": length,
}


def matcher_tables(items: Sequence[MatchItem], matcher: Matcher) -> Floats:
    """A table for each set, as `picking` takes them."""
    return np.array(
        [
            matcher([item.source_idiom for item in own], [item.options[item.answer] for item in own])
            for own in in_sets(items)
        ]
    )


def embedder_matcher(embedder: Embedder, items: Sequence[MatchItem]) -> Matcher:
    """By the cosine of the idioms of `items`, which are all embedded at once."""
    texts = sorted({text for item in items for text in (item.source_idiom, *item.options)})
    vectors = dict(zip(texts, embedder.embed(texts), strict=True))

    def cosines(sources: Sequence[str], options: Sequence[str]) -> Floats:
        a, b = (np.array([vectors[text] for text in side], dtype=float) for side in (sources, options))
        return a @ b.T

    return cosines
