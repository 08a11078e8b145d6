"""From a dataset's pairs to the rows of its config `match`."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
from tqdm import tqdm

from idiomalign_builder.alignment.vectors import EmbedderSpec, gloss_embedder, gloss_vectors
from idiomalign_builder.sets.closeness import Flags, GlossScale, PairGraph, clashes, firm_pairs
from idiomalign_builder.sets.grouping import grouped
from idiomalign_builder.sets.usable import usable_pairs
from lm_eval_idiomalign.core.rows import SET_SIZE, MatchItem, Pair, by_direction
from lm_eval_idiomalign.data.sets import BalancedSet, arrangement_of, match_items
from lm_eval_idiomalign.embedding import Embedder, load_embedder
from lm_eval_idiomalign.shortcuts.matchers import SURFACE_MATCHERS
from lm_eval_idiomalign.shortcuts.picking import Floats, best

MATCHER = "sentence-transformers/LaBSE"
_BLOCK = 1000
"""The most pairs that are arranged together. Time and memory grow with the square of this."""


class SetEmbedders(NamedTuple):
    glosses: Sequence[Embedder]
    """Pairs are kept apart if any of these finds their English glosses close."""
    lure: Embedder
    """A multilingual one. The sets are arranged to mislead it."""
    matcher: Embedder
    """Another multilingual one, which only marks the opaque sets."""


def set_embedders(spec: EmbedderSpec) -> SetEmbedders:
    """`spec` is the user's --embedder, or else the default for a dictionary's glosses."""
    glosses, multilingual = gloss_embedder(spec), load_embedder(None)
    return SetEmbedders([glosses, multilingual], multilingual, load_embedder(MATCHER))


def make_sets(
    pairs: Sequence[Pair], load: Callable[[], SetEmbedders], keep: Sequence[MatchItem] = ()
) -> list[MatchItem]:
    """`pairs` hold both directions. `load` is called only if there is something to arrange.

    A language pair in `keep` keeps its sets as they are, except those that have lost a pair.
    """
    done = {item.language_pair for item in keep}
    new = [pair for pair in pairs if pair.source_lang < pair.target_lang and pair.language_pair not in done]
    usable = [own for own in map(usable_pairs, by_direction(new).values()) if len(own) >= SET_SIZE]
    sets = arrangement_of(keep)
    if usable:
        embedders = load()
        measured = [pair for own in usable for pair in own]
        if all(pair.stated for pair in measured):  # They give no scale, so the unconfirmed pairs must.
            measured += [pair for pair in new if not pair.stated]
        scales = [GlossScale(each, measured) for each in embedders.glosses]
        graph = PairGraph(pairs)
        for own in tqdm(usable, desc="Balanced sets", unit="language pair", delay=2, leave=False):
            for block in _blocks(firm_pairs(own, scales, graph)):
                sets += _arranged(block, clashes(block, scales, graph), embedders)
    return match_items(sets, pairs)


def _blocks(pairs: Sequence[Pair]) -> list[Sequence[Pair]]:
    count = -(-len(pairs) // _BLOCK)
    return [pairs[start::count] for start in range(count)]


def _arranged(pairs: Sequence[Pair], apart: Flags, embedders: SetEmbedders) -> Iterator[BalancedSet]:
    sources, targets = [pair.source_idiom for pair in pairs], [pair.target_idiom for pair in pairs]

    def cosines(embedder: Embedder) -> Floats:
        return (gloss_vectors(embedder, sources) @ gloss_vectors(embedder, targets).T).astype(float)

    surfaces = [matcher(sources, targets) for matcher in SURFACE_MATCHERS.values()]
    matched = cosines(embedders.matcher)
    for group in grouped(apart, cosines(embedders.lure), surfaces):
        table = matched[np.ix_(group, group)]
        tables = {pairs[0].source_lang: table, pairs[0].target_lang: table.T}
        opaque_from = tuple(lang for lang, own in tables.items() if best(own).sum() <= 1)
        yield BalancedSet(tuple(sorted(pairs[index].pair_id for index in group)), opaque_from)
