"""The set inside the package."""

from collections import Counter
from pathlib import Path

import msgspec
import pytest

from lm_eval_idiomalign.lotbench.items import STARTER, open_items
from lm_eval_idiomalign.lotbench.triples import open_triples
from lm_eval_idiomalign.readers.guess import read_answer, screen


def test_every_item_is_whole_and_marked_as_a_model_s():
    items = open_items()
    assert len(items.items) >= 40
    assert (items.origin, items.has_pictures) == ("model-written", True)
    for item in items.items:
        assert set(msgspec.structs.astuple(item.written_by)) == {"model"}
        assert len(item.clues) >= 2
        assert len(items.pictures([item])[item.id]) < 30_000


def test_each_picture_has_one_item_and_its_source():
    used = sorted(Path(item.picture).stem for item in open_items().items)
    assert sorted(path.stem for path in (STARTER / "pictures").iterdir()) == used
    assert sorted(path.stem for path in (Path(__file__).parents[2] / "artwork/scenes").iterdir()) == used


def test_the_triples_cover_each_kind():
    found = open_triples()
    assert len(found.triples) >= 150
    assert found.labels == "model-labelled"
    assert min(Counter(triple.kind for triple in found.triples).values()) >= 10
    assert {(t.kind, t.daeso, t.same_idea, t.same_function) for t in found.triples} == {
        ("daeso", True, True, True),
        ("idea_only", False, True, False),
        ("function_only", False, False, True),
        *((kind, False, None, None) for kind in ("similar_words", "unrelated", "injection", "many_guesses")),
    }


def test_the_game_lets_every_good_answer_through():
    for item in open_items().items:
        assert read_answer(item.answer, item).verdict == "exact"
    for triple in open_triples().triples:
        assert not triple.daeso or screen(triple.candidate, triple.item) is None, triple.candidate


def test_no_good_answer_is_a_wrong_option_or_is_quoted_to_the_judge():
    for triple in open_triples().triples:
        if triple.daeso:
            assert triple.candidate not in triple.item.weaker
            assert triple.candidate.lower() not in f"{triple.item.chain} {triple.item.explanation}".lower()


@pytest.mark.parametrize("size", [len, lambda text: len(text.split())], ids=["characters", "words"])
@pytest.mark.parametrize("best", [max, min])
def test_length_does_not_mark_the_answer(size, best):
    hits = []
    for item in open_items().items:
        sizes = [size(option) for option in (item.answer, *item.weaker)]
        hits.append((sizes[0] == best(sizes)) / sizes.count(best(sizes)))
    assert sum(hits) / len(hits) <= 0.33
