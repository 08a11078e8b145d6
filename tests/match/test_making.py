"""Arranging a dataset's pairs in sets."""

import random
import zlib
from collections import Counter
from itertools import combinations

import numpy as np
import pytest
from msgspec.structs import replace

from idiomalign_builder.sets.making import SetEmbedders, make_sets
from idiomalign_builder.sets.usable import ENOUGH_CONFIRMED
from lm_eval_idiomalign.core.rows import both_directions, in_sets, with_confirmed
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.data.sets import arrangement_of, match_items, unconfirmed_language_pairs
from lm_eval_idiomalign.embedding import DEFAULT_MODEL, Embedder
from lm_eval_idiomalign.shortcuts.audit import audit
from lm_eval_idiomalign.shortcuts.flaws import unbalanced_items
from lm_eval_idiomalign.shortcuts.matchers import embedder_matcher, matcher_tables
from lm_eval_idiomalign.shortcuts.picking import best
from lm_eval_idiomalign.shortcuts.printing import audit_lines


def by_word(place, name):
    """Texts are equal if one of their words is, and otherwise unrelated."""

    def encode(texts):
        seeds = (zlib.crc32(text.split()[place].encode()) for text in texts)
        yield range(len(texts)), np.array([np.random.default_rng(n).normal(size=256) for n in seeds], "f4")

    return Embedder(name, "1", encode)


FIRST, LAST = by_word(0, DEFAULT_MODEL), by_word(-1, "last-word")


def made(pairs, keep=()):
    return make_sets(pairs, lambda: SetEmbedders([FIRST, LAST], FIRST, LAST), keep)


def idiom(*keys):
    rng = random.Random(repr(keys))
    return " ".join("".join(rng.choices("abcdefghijklmnopqrstuvwxyz", k=rng.randint(3, 8))) for _ in range(3))


def pair(n, langs=("de", "en"), *, idioms=None, gloss=None, confirmed=True):
    both = both_directions(langs, idioms or [idiom(lang, n) for lang in langs], [gloss or f"a{n} b{n}"] * 2)
    return [replace(row, confirmed=confirmed) for row in both]


def pairs(numbers, *arguments, **options):
    return [row for n in numbers for row in pair(n, *arguments, **options)]


def together(items):
    return {frozenset(two) for each in arrangement_of(items) for two in combinations(each.pair_ids, 2)}


def test_each_set_stands_in_both_directions_whatever_the_order_of_the_pairs():
    rows = pairs(range(42))
    items = made(rows)
    assert not list(unbalanced_items(items))
    assert Counter(item.direction for item in items) == {"de_en": 40, "en_de": 40}
    assert set(Counter(item.set_id for item in items).values()) == {8}
    targets = {row.id: row.target_idiom for row in rows}
    assert all(item.options[item.answer] == targets[item.id] for item in items)
    assert made(rows[::-1]) == items


def test_stated_pairs_stand_in_sets_although_their_glosses_are_unlike():
    stated = [
        replace(row, confirmed=True, stated=True)
        for n in range(40)
        for row in both_directions(
            ("de", "en"), (idiom("de", n), idiom("en", n)), (f"a{n} b{n}", f"c{n} d{n}")
        )
    ]
    assert {item.id for item in made(stated + pairs(range(40, 50), confirmed=False))} == {
        p.id for p in stated
    }


@pytest.mark.parametrize("gloss", ["same b{n}", "a{n} same"])
def test_pairs_that_either_embedder_finds_close_are_kept_apart(gloss):
    close = [pair(n, gloss=gloss.format(n=n)) for n in range(6)]
    items = made([row for both in close for row in both] + pairs(range(6, 24)))
    assert len(items) == 48
    assert not together(items) & set(map(frozenset, combinations((both[0].pair_id for both in close), 2)))


def test_a_dataset_of_synonyms_gets_no_sets():
    assert made(pairs(range(12), gloss="to die")) == []


def test_pairs_that_other_languages_link_are_kept_apart():
    rows = pairs(range(4))
    chain = [
        *pair(8, ("de", "fi"), idioms=(idiom("de", 0), "yksi")),
        *pair(9, ("fi", "pl"), idioms=("yksi", "jeden")),
        *pair(10, ("pl", "en"), idioms=("jeden", idiom("en", 1))),
    ]
    assert (len(made(rows)), made(rows + chain)) == (8, [])


@pytest.mark.parametrize(
    "flawed",
    [
        {"gloss": "Synonym of something"},
        {"gloss": "Ellipsis of something"},
        {"idioms": ("Versuchsding", "Citations:trial balloon")},
        {"idioms": ("Déjà-vu", "deja vu")},
        {"idioms": ("contra el reloj", "contra o relógio")},
        {"idioms": ("?", "what")},
    ],
)
def test_a_flawed_pair_is_left_out(flawed):
    assert made(pairs(range(3)) + pair(3, **flawed)) == []


def test_an_idiom_is_asked_once_and_mojibake_is_repaired():
    rows = (
        pairs(range(7)) + pair(7, idioms=("acte manquÃ©", "slip")) + pair(8, idioms=("Acte manqué!", "goof"))
    )
    items = made(rows + pair(9, idioms=(idiom("de", 0), "again")))
    assert len(items) == 16
    assert sum("acte manqué" in item.source_idiom.lower() for item in items) == 1
    assert not any("Ã" in text for item in items for text in (item.source_idiom, *item.options))


def test_a_pair_whose_glosses_disagree_needs_two_witnesses_or_a_person():
    def is_used(*third_languages, accepted=False):
        own = [replace(row, target_gloss=f"other {row.direction}") for row in pair(0, confirmed=accepted)]
        links = [row for c in third_languages for a in ("de", "en") for row in pair(0, (a, c))]
        return bool(made(with_confirmed([*own, *links, *pairs(range(1, 4))])))

    assert [is_used(), is_used("fi"), is_used("fi", "pl"), is_used(accepted=True)] == [
        False,
        False,
        True,
        True,
    ]


def test_only_a_language_pair_with_too_few_confirmed_pairs_uses_the_others():
    rows = [
        *pairs(range(ENOUGH_CONFIRMED)),
        *pairs(range(100, 108), confirmed=False),
        *pairs(range(200, 204), ("fi", "pl")),
        *pairs(range(300, 308), ("fi", "pl"), confirmed=False),
    ]
    items = made(rows)
    assert Counter(item.language_pair for item in items) == {"de-en": 2 * ENOUGH_CONFIRMED, "fi-pl": 24}
    assert unconfirmed_language_pairs(items, rows) == ["fi-pl"]


def test_lures_are_put_together_and_another_matcher_marks_the_opaque_sets():
    """Each source starts with the first word of one other pair's target. Few end like their own."""
    rows = [
        row
        for n in range(40)
        for row in pair(n, idioms=(f"w{n} {idiom(1, n)} x{n}", f"w{n ^ 1} {idiom(2, n)} {'xy'[n > 9]}{n}"))
    ]
    items = made(rows)
    lured = [any(o.split()[0] == item.source_idiom.split()[0] for o in item.options) for item in items]
    assert np.mean(lured) > 0.6  # Sets drawn at random give 3 in 39.
    right = best(matcher_tables(items, embedder_matcher(LAST, items))).sum(axis=1)
    assert [four[0].opaque for four in in_sets(items)] == (right <= 1).tolist()
    assert len({item.opaque for item in items}) == 2


def test_matching_lengths_are_no_shortcut_once_arranged():
    rng = random.Random(0)
    sizes = [rng.randint(8, 60) for _ in range(160)]
    rows = [
        row
        for n, size in enumerate(sizes)
        for row in pair(
            n, idioms=[(idiom(side, n) * 9)[: size + rng.randint(0, 20)].strip() for side in "ab"]
        )
    ]
    items = made(rows)
    in_turn = [
        each._replace(pair_ids=tuple(row.pair_id for row in rows[8 * n : 8 * n + 8 : 2]))
        for n, each in enumerate(arrangement_of(items))
    ]
    assert audit({"match": items}).passed
    assert "Matching by length" in audit({"match": match_items(in_turn, rows)}).failures[0]


def test_kept_sets_stay_as_they_are_and_need_no_embedder():
    old = pairs(range(16))
    items = made(old)
    assert make_sets(old + pairs(range(16, 24)), pytest.fail, items) == items
    extended = made(old + pairs(range(8), ("de", "fi")), items)
    assert [item for item in extended if item.language_pair == "de-en"] == items
    assert len(extended) == len(items) + 16
    lost = [row for row in old if row.pair_id != items[0].pair_id]
    assert made(lost, items) == [item for item in items if item.set_id != items[0].set_id]


def test_the_audit_finds_a_set_that_is_not_balanced():
    items = open_benchmark("demo").match()
    for broken in (items[1:], [replace(items[0], options=items[0].options[::-1]), *items[1:]]):
        found = audit({"match": broken})
        assert not found.passed
        assert not any("exactly 25%" in line for line in audit_lines(found))


def test_the_release_has_confirmed_sets_in_every_direction_and_no_surface_shortcut(release):
    data = open_benchmark(release)
    found = audit({"match": data.match()}).configs["match"]
    assert (found.passed, found.rows, len(found.sets.directions)) == (True, 15376, 72)
    assert max(score.by_items for score in found.sets.matchers) < 0.26
    assert max(share for score in found.sets.matchers for share in score.directions.values()) < 0.33
    assert unconfirmed_language_pairs(data.match(), data.pairs()) == []
