import tracemalloc
from fractions import Fraction
from unittest.mock import patch

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from idiomalign_builder.alignment import align
from idiomalign_builder.alignment.vectors import gloss_vectors
from idiomalign_builder.sources.lexicon import Idiom
from lm_eval_idiomalign.core.errors import IdiomAlignError
from tests.builder.helpers import WordEmbedder, word_vector


def brute_force(first, second):
    def cosine(a, b):
        u, v = word_vector(a.gloss), word_vector(b.gloss)
        return round(u @ v / np.linalg.norm(u) / np.linalg.norm(v), 9)

    def best(idiom, others):
        return min(others, key=lambda other: (-cosine(idiom, other), other.text))

    mutual = [(a, b) for a in first for b in [best(a, second)] if best(b, first) == a]
    scores = [Fraction(f"{cosine(a, b):.5f}") for a, b in mutual]
    low, span = min(scores), max(scores) - min(scores)
    bins = [min(9, int((score - low) / span * 10)) if span else 0 for score in scores]
    fullest = max(bins, key=lambda place: (bins.count(place), place))
    return {(a.text, b.text) for (a, b), place in zip(mutual, bins, strict=True) if place >= fullest}


_GLOSSES = st.lists(
    st.lists(st.sampled_from("abcdefg"), min_size=1, max_size=4).map(" ".join), min_size=1, max_size=12
)


@given(_GLOSSES, _GLOSSES, st.randoms())
def test_alignment_is_that_of_brute_force_in_any_order(german, english, random):
    first = [Idiom("de", f"de {n}", gloss) for n, gloss in enumerate(german)]
    second = [Idiom("en", f"en {n}", gloss) for n, gloss in enumerate(english)]
    with patch.object(align, "ENOUGH_SCORES", 1):
        idioms = random.sample(first + second, len(first + second))
        (aligned,) = align.align_all(idioms, WordEmbedder(), paper_rule=True)
    found = {(pair.source_idiom, pair.target_idiom) for pair in aligned.pairs() if pair.source_lang == "de"}
    assert found == brute_force(first, second)


def unit_rows(count, seed):
    rows = np.random.default_rng(seed).normal(size=(count, 16)).astype(np.float32)
    return rows / np.linalg.norm(rows, axis=1, keepdims=True)


@pytest.mark.parametrize("keys", [1, 9, 64, 100, 5001])
def test_the_top_ten_are_exact(keys):
    queries, candidates = unit_rows(500, 1), unit_rows(keys, 2)
    scores = queries @ candidates.T
    found = align.nearest(queries, candidates)
    np.testing.assert_allclose(found.scores, -np.sort(-scores)[:, :10], atol=3e-6)
    np.testing.assert_allclose(np.take_along_axis(scores, found.indexes, 1), found.scores, atol=1e-6)


def test_the_score_matrix_is_never_whole():
    queries, keys = unit_rows(6000, 1), unit_rows(6000, 2)
    tracemalloc.start()
    align.nearest(queries, keys)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 6000 * 6000 * 4 / 10


@pytest.mark.parametrize(
    ("scores", "edge"),
    [
        ([0.0, 0.31, 0.32, 0.33, 0.8, 1.0], 0.3),
        ([0.0, 0.01, 0.71, 0.72, 1.0], 0.7),
        ([0.1, 0.34, 0.34, 0.9], 0.34),
        ([0.6, 0.6], 0.6),
    ],
)
def test_the_cutoff_is_the_lower_edge_of_the_highest_fullest_bin(scores, edge):
    assert align.cutoff(np.array(scores)) == edge


def test_few_scores_get_a_cutoff_that_does_not_depend_on_them():
    long = "a b c d e f g h i j k l m n o p q r s t"
    english = [Idiom("en", "1", long), Idiom("en", "2", "u v w x y z"), Idiom("en", "3", "wedding day off")]
    german = [
        Idiom("de", "1", f"{long} more"),
        Idiom("de", "2", "u v w x y"),
        Idiom("de", "3", "wedding at sea"),
    ]
    (whole,) = align.align_all(english + german, WordEmbedder())
    (part,) = align.align_all(english + german[2:], WordEmbedder())
    assert list(whole.outcomes.values()) == ["kept", "kept", "below_cutoff"]
    assert whole.scores.is_fixed
    assert whole.scores.cutoff == part.scores.cutoff


def test_equal_glosses_are_kept_and_play_no_part_in_the_cutoff():
    def kept(equal, **options):
        glosses = [(f"a{n} b{n} c{n} d{n}", f"a{n} b{n} c{n} e{n}") for n in range(120)]
        glosses += [(f"To f{n}.", f"to f{n}") for n in range(equal)]
        idioms = [
            Idiom(lang, str(n), gloss)
            for n, two in enumerate(glosses)
            for lang, gloss in zip(("de", "en"), two, strict=True)
        ]
        (aligned,) = align.align_all(idioms, WordEmbedder(), **options)
        return list(aligned.outcomes.values()).count("kept")

    assert kept(60, paper_rule=True) == 60
    assert kept(60) == 60 + kept(0) > 100


def test_a_gloss_is_embedded_once_for_each_model_even_across_an_interruption():
    glosses = [f"gloss {n}" for n in range(2500)]
    interrupted, resumed, other = WordEmbedder(fail_after=1), WordEmbedder(), WordEmbedder(revision="2")
    with pytest.raises(KeyboardInterrupt):
        gloss_vectors(interrupted, glosses * 2)
    vectors = gloss_vectors(resumed, glosses * 2)
    assert interrupted.seen
    assert sorted(interrupted.seen + resumed.seen) == sorted(glosses)
    np.testing.assert_array_equal(vectors, gloss_vectors(other, glosses * 2))
    assert len(other.seen) == 2500


def test_a_damaged_cache_is_named(cache):
    gloss_vectors(WordEmbedder(), ["a"])
    next(cache.rglob("*.sqlite")).write_bytes(b"not a database" * 100)
    with pytest.raises(IdiomAlignError, match=r"gloss cache .* Delete it"):
        gloss_vectors(WordEmbedder(), ["a"])
