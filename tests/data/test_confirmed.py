"""The column `confirmed` of `pairs`."""

import msgspec

from lm_eval_idiomalign.core.rows import both_directions, with_confirmed
from lm_eval_idiomalign.data.benchmark import open_benchmark


def pairs(*links):
    """`"de:a en:b"` pairs the German idiom a with the English idiom b."""
    sides = [zip(*(side.split(":") for side in link.split()), strict=True) for link in links]
    return [pair for langs, idioms in sides for pair in both_directions(langs, idioms, ("gloss", "gloss"))]


def marks(rows):
    assert [row.confirmed for row in rows[::2]] == [row.confirmed for row in rows[1::2]]
    return [row.confirmed for row in rows[::2]]


def test_a_triangle_confirms_its_sides_and_a_path_confirms_nothing():
    triangle = pairs("de:a en:a", "en:a fi:a", "de:a fi:a")
    path = pairs("de:b en:b", "en:b fi:b", "de:c fi:b")
    assert marks(with_confirmed(triangle + path)) == [True] * 3 + [False] * 3


def test_a_persons_mark_stays():
    accepted = [msgspec.structs.replace(pair, confirmed=True) for pair in pairs("de:a en:a")]
    assert marks(with_confirmed(accepted + pairs("de:b en:b"))) == [True, False]


def test_every_demo_pair_is_confirmed():
    assert all(pair.confirmed for pair in open_benchmark("demo").pairs())


def test_the_release_has_8985_confirmed_pairs(release):
    assert sum(pair.confirmed for pair in open_benchmark(release).pairs()) == 2 * 8985
