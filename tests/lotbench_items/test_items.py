import json

import msgspec
import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.lotbench import items as module
from lm_eval_idiomalign.lotbench.items import open_items, with_blank
from tests.lotbench_items.made_up import BY_PEOPLE, ITEM, changed, picture, save_set


def test_a_set_reads_back_as_written(tmp_path):
    save_set(tmp_path)
    found = open_items(str(tmp_path))
    assert (found.items, found.origin, found.has_pictures) == ((ITEM,), "human-written", True)
    assert found.pictures([ITEM]) == {ITEM.id: picture()}
    assert ITEM.filled() == "What a lively alarm clock!"


def test_a_set_saved_on_windows_is_the_same_set(tmp_path):
    before = save_set(tmp_path).digest
    for name in ("items.jsonl", "lotbench.json"):
        path = tmp_path / name
        path.write_bytes(b"\xef\xbb\xbf" + path.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert open_items(tmp_path).digest == before


def test_the_digest_covers_pictures_and_chains_but_not_the_place(tmp_path):
    first = save_set(tmp_path / "a").digest
    assert save_set(tmp_path / "b").digest == first
    (tmp_path / "b" / "a.png").write_bytes(picture("blue"))
    assert open_items(tmp_path / "b").digest != first
    assert save_set(tmp_path / "c", changed(chain="another chain")).digest != first


def test_one_response_by_a_model_makes_the_set_mixed(tmp_path):
    other = changed(id="b", written_by=msgspec.structs.replace(BY_PEOPLE, response="model"))
    assert save_set(tmp_path, ITEM, other).origin == "mixed"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"caption": "A fish among alarm clocks."}, "caption gives the answer away"),
        ({"clues": ("Loud.", "An Alarm-Clock.")}, "clue 2 gives the answer away"),
        ({"response": "My alarm clock is a ____"}, "response gives the answer away"),
        ({"response": "No blank"}, "must hold the blank"),
        ({"response": "____ and ____"}, "must hold the blank"),
        ({"response": "A _____!"}, "must hold the blank"),
        ({"chain": " "}, "chain is empty"),
        ({"clues": ()}, "clues must hold"),
        ({"caption": "x" * 4001}, "longer than 4000"),
        ({"weaker": ("a", "b")}, "hold 3 answers"),
        ({"weaker": ("a", "b", "Alarm clock")}, "repeats an answer"),
        ({"picture": None}, "written_by.picture"),
        ({"picture": "../outside.png"}, "leaves the folder"),
        ({"picture": "link.png"}, "leaves the folder"),
        ({"picture": "/a.png"}, "relative path"),
        ({"picture": "gone.png"}, "is not in"),
        ({"picture": "x" * 300}, "is not in"),
        ({"picture": "lotbench.json"}, "not a readable PNG"),
        ({"id": "first"}, "used twice"),
    ],
)
def test_a_faulty_item_is_refused_with_its_line(tmp_path, fields, message):
    (tmp_path / "outside.png").write_bytes(picture())
    (tmp_path / "set").mkdir()
    (tmp_path / "set" / "link.png").symlink_to(tmp_path / "outside.png")
    with pytest.raises(IdiomAlignError, match=f"items.jsonl, line 2: .*{message}"):
        save_set(tmp_path / "set", changed(id="first"), changed(**fields))


@pytest.mark.parametrize(
    ("limit", "message"),
    [("MAX_PICTURE_BYTES", "larger than"), ("MAX_PIXELS", "pixels"), ("MAX_ITEMS_BYTES", "larger than")],
)
def test_size_limits(tmp_path, monkeypatch, limit, message):
    monkeypatch.setattr(module, limit, 10)
    with pytest.raises(IdiomAlignError, match=message):
        save_set(tmp_path)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("lotbench.json", json.dumps({"format": 2, "new": 1}), "has format version 2"),
        ("lotbench.json", "{", "lotbench.json"),
        ("items.jsonl", "\n", "holds no items"),
        ("items.jsonl", '{"id": "a", "clue": []}', "line 1: .*unknown field `clue`"),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, content, message):
    save_set(tmp_path)
    (tmp_path / name).write_text(content)
    with pytest.raises(IdiomAlignError, match=message):
        open_items(tmp_path)


def test_a_folder_that_is_no_set(tmp_path):
    with pytest.raises(IdiomAlignError, match="not a LoTbench item set"):
        open_items(tmp_path / "typo")


@pytest.mark.parametrize(
    ("response", "answer", "expected"),
    [
        ("The catalogue has a Cat.", "cat", ("The catalogue has a ____.", "Cat")),
        ("It’s Bob’s  hat", "bob's hat", ("It’s ____", "Bob’s  hat")),
        ("好活泼的闹钟啊", "闹钟", ("好活泼的____啊", "闹钟")),
        ("A lively ________!", "drum", ("A lively ____!", "drum")),
        ("Only $5 (each)", "$5 (each)", ("Only ____", "$5 (each)")),
    ],
)
def test_blanking(response, answer, expected):
    assert with_blank(response, answer) == expected


@pytest.mark.parametrize(("response", "message"), [("A dog", "nowhere"), ("cat, cat", "more than once")])
def test_blanking_needs_one_place(response, message):
    with pytest.raises(IdiomAlignError, match=message):
        with_blank(response, "cat")
