"""Aligning 36 language pairs, against sentence-transformers' `encode` and `semantic_search`.

The lexicon is a third of the release's idioms at scale 1 (about 5,000 glosses in nine languages), with
all-MiniLM-L6-v2. Larger scales add the rest, and then glosses joined from halves of real ones. Both sides
start with the model loaded, take the top 10 in each direction and end with the kept pairs. The baseline
encodes each language once, at its best batch size. The language that is added is the one of median size;
our cache then holds the other eight, and the plain script, which has none, runs again.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial
from itertools import combinations
from typing import Any

from benchmarks.measure import Row

_MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_IDIOMS = 5000
_BATCH_SIZES = (16, 32, 64)

Kept = set[tuple[str, str, str, str]]
"""Two languages and their glosses. Idioms with the same gloss tie, and the baseline has no rule for that."""


def _lexicon(scale: int) -> list[Any]:
    from benchmarks.recovery import release_lexicon
    from idiomalign_builder.sources.lexicon import Idiom

    rng = random.Random(0)
    real = [Idiom(row["lang"], row["idiom"], row["gloss"]) for row in release_lexicon()]
    idioms = rng.sample(real, min(len(real), _IDIOMS * scale))
    for number in range(_IDIOMS * scale - len(idioms)):
        first, second = rng.sample(real, 2)
        a, b = first.gloss.split(), second.gloss.split()
        idioms.append(Idiom(first.lang, f"idiom {number}", " ".join(a[: len(a) // 2] + b[len(b) // 2 :])))
    return sorted(idioms)


def _plain_script(scale: int, batch_size: int) -> Callable[[], Kept]:
    import numpy as np
    from sentence_transformers import SentenceTransformer, util

    from idiomalign_builder.alignment.align import ENOUGH_SCORES, fixed_cutoff
    from idiomalign_builder.alignment.vectors import gloss_embedder

    fixed = fixed_cutoff(gloss_embedder(_MODEL))
    model = SentenceTransformer(_MODEL)
    model.encode(["idiom"])
    glosses: dict[str, list[str]] = {}
    for idiom in _lexicon(scale):
        glosses.setdefault(idiom.lang, []).append(idiom.gloss)

    def job() -> Kept:
        vectors = {
            lang: model.encode(texts, batch_size=batch_size, convert_to_tensor=True)
            for lang, texts in glosses.items()
        }
        kept: Kept = set()
        for a, b in combinations(glosses, 2):
            forward = util.semantic_search(vectors[a], vectors[b], query_chunk_size=1000, top_k=10)
            backward = util.semantic_search(vectors[b], vectors[a], query_chunk_size=1000, top_k=10)
            best = [(row, hits[0]["corpus_id"], hits[0]["score"]) for row, hits in enumerate(forward)]
            mutual = [match for match in best if backward[match[1]][0]["corpus_id"] == match[0]]
            counts, edges = np.histogram([score for _, _, score in mutual], 10)
            cutoff = edges[9 - counts[::-1].argmax()] if len(mutual) >= ENOUGH_SCORES else fixed
            kept |= {(a, b, glosses[a][i], glosses[b][j]) for i, j, score in mutual if score >= cutoff}
        return kept

    return job


def _ours(scale: int, adding: bool) -> Callable[[], Kept]:
    from idiomalign_builder.alignment.align import align_all
    from idiomalign_builder.alignment.vectors import gloss_embedder, gloss_vectors

    embedder, idioms = gloss_embedder(_MODEL), _lexicon(scale)
    if adding:
        ninth = Counter(idiom.lang for idiom in idioms).most_common()[4][0]
        gloss_vectors(embedder, [idiom.gloss for idiom in idioms if idiom.lang != ninth])

    def job() -> Kept:
        pairs = (pair for aligned in align_all(idioms, embedder, paper_rule=True) for pair in aligned.pairs())
        return {
            (pair.source_lang, pair.target_lang, pair.source_gloss, pair.target_gloss)
            for pair in pairs
            if pair.source_lang < pair.target_lang
        }

    return job


def _same(theirs: Kept, ours: Kept) -> bool:
    """But for the few that hang on a tie, or on a score that rounding moves across a bin's edge."""
    a, b = ({tuple(map(str.lower, pair)) for pair in kept} for kept in (theirs, ours))
    return len(a ^ b) <= 0.005 * len(a)


def rows(scale: int) -> Iterator[Row]:
    baselines = {f"batch {size}": partial(_plain_script, scale, size) for size in _BATCH_SIZES}
    for name, adding, target in (("cold", False, 2), ("a ninth language added", True, 6)):
        yield Row(
            f"Aligning 36 language pairs, {name}",
            ours=partial(_ours, scale, adding),
            baseline=baselines,
            target=target,
            same=_same,
        )
