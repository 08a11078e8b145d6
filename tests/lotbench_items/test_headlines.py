"""The ready set of people's jokes, on a made-up table and, where it is at hand, on the real one."""

import csv
import hashlib
import io
import json
import re
from collections import Counter
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.data import humicroedit
from lm_eval_idiomalign.lotbench import headlines
from lm_eval_idiomalign.lotbench.items import item_faults, open_items, write_items
from lm_eval_idiomalign.lotbench.leaks import gives_away
from lm_eval_idiomalign.lotbench.triples import open_triples
from lm_eval_idiomalign.readers.guess import read_answer, screen
from lm_eval_idiomalign.results.verify import find_data
from lm_eval_idiomalign.tasks.registry import task_named
from lm_eval_idiomalign.tasks.sources import Sources
from tests.lotbench_items.made_up import ABOUT, ITEM
from tests.support.harness import evaluate
from tests.support.server import LoopbackServer, QuietHandler

NOTES = headlines.read_notes()


@pytest.fixture
def table(monkeypatch):
    text = io.StringIO()
    rows = csv.writer(text)
    rows.writerow(["id", "original", "edit"])
    for note in NOTES:
        for id in (note.id, *note.weaker_edits):
            rows.writerow([id, "Mayor 's {plan} for <parks/> &amp; roads , explained", f"zork{id}"])
    body = text.getvalue().encode()
    monkeypatch.setattr(humicroedit, "SHA256", hashlib.sha256(body).hexdigest())
    return body


class Handler(QuietHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.respond(200, self.server.body, len(self.server.body))


@pytest.fixture
def mirror(table, monkeypatch):
    server = LoopbackServer(Handler)
    server.body, server.asked = table, []
    monkeypatch.setenv("IDIOMALIGN_RELEASE_URL", server.url)
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    yield server
    server.close()


def test_the_table_is_downloaded_once_and_joined_to_the_notes(mirror):
    items = open_items("humicroedit")
    assert open_items("humicroedit") == items
    assert mirror.asked == ["/data/humicroedit/task-1/train.csv"]
    assert len(items.items) >= 150
    assert (items.origin, items.has_pictures) == ("human-written", False)
    for item, note in zip(items.items, NOTES, strict=True):
        assert item.response == "Mayor's {plan} for ____ & roads, explained"
        assert item.caption.endswith("“parks” in this real news headline: " + item.filled("parks"))
        assert item.answer == f"zork{note.id}"
        assert item.answer in item.explanation
        assert item.answer in item.chain
        assert item.weaker == (*(f"zork{id}" for id in note.weaker_edits), *note.weaker)
        by = item.written_by
        assert {by.caption, by.response, by.answer} == {"person"}
        assert {by.explanation, by.chain, by.clues} == {"model"}
        assert by.weaker == ("both" if note.weaker_edits else "model")


def test_a_changed_download_is_refused_and_not_kept(mirror, cache):
    mirror.body += b"\n"
    with pytest.raises(IdiomAlignError, match=r"humicroedit.*checksum.*LOTBENCH_HUMICROEDIT"):
        open_items("humicroedit")
    assert not list(cache.rglob("*.csv"))


@pytest.mark.parametrize(
    ("saved", "named"), [("jokes.csv", "jokes.csv"), ("train.csv", ""), (humicroedit.FILE, "")]
)
def test_a_local_copy_gives_the_same_set_with_no_download(mirror, tmp_path, monkeypatch, saved, named):
    (tmp_path / saved).parent.mkdir(parents=True, exist_ok=True)
    (tmp_path / saved).write_bytes(mirror.body)
    monkeypatch.setenv("LOTBENCH_HUMICROEDIT", str(tmp_path / named))
    local = open_items("humicroedit")
    assert not mirror.asked
    monkeypatch.delenv("LOTBENCH_HUMICROEDIT")
    assert local.digest == open_items("humicroedit").digest


def test_a_missing_or_changed_local_copy_is_refused(mirror, tmp_path, monkeypatch):
    monkeypatch.setenv("LOTBENCH_HUMICROEDIT", str(tmp_path))
    with pytest.raises(IdiomAlignError, match=r"train\.csv is not a file"):
        open_items("humicroedit")
    (tmp_path / "train.csv").write_bytes(mirror.body.replace(b"\r\n", b"\n"))
    with pytest.raises(IdiomAlignError, match=r"checksum.*line ends"):
        open_items("humicroedit")
    assert not mirror.asked


def test_a_folder_of_the_same_name_is_never_mistaken_for_it(tmp_path, monkeypatch):
    (tmp_path / "humicroedit").mkdir()
    item = replace(ITEM, picture=None, written_by=replace(ITEM.written_by, picture=None))
    write_items(tmp_path / "humicroedit", ABOUT, [item])
    monkeypatch.chdir(tmp_path)
    with pytest.raises(IdiomAlignError, match=r"Write \./humicroedit"):
        open_items("humicroedit")
    assert open_items("./humicroedit").items == (item,)


@pytest.mark.slow
def test_the_triples_are_balanced_and_follow_the_item_set(mirror):
    found = open_triples(None, "humicroedit")
    assert found == open_triples("humicroedit")
    assert (found.name, found.labels) == ("humicroedit", "model-labelled")
    kinds = Counter((t.kind, t.daeso, t.same_idea, t.same_function) for t in found.triples)
    good = kinds.pop(("daeso", True, True, True))
    assert good == kinds.total() >= 150
    assert kinds.keys() == {("idea_only", False, True, False), ("function_only", False, False, True)}
    assert min(kinds.values()) >= 100
    assert open_triples("starter", "humicroedit") == open_triples()


def test_the_harness_asks_it_and_its_signature_is_accepted(mirror):
    results = evaluate("dummy", "lotbench_choice", {"lotbench_data": "humicroedit"}, limit=8)
    signature = results["configs"]["lotbench_choice"]["metadata"]["signature"]
    assert (signature["items"], signature["origin"]) == ("humicroedit", "human-written")
    found = find_data(task_named("lotbench_choice"), signature, Sources())
    assert found.signature["data"] == open_items("humicroedit").digest


@pytest.mark.parametrize("name", ["lotbench_text", "lotbench_choice", "lotbench_daeso"])
@pytest.mark.parametrize(("scored", "readers"), [("humicroedit", ""), ("starter", "humicroedit")])
def test_a_reader_need_not_name_a_ready_set(mirror, monkeypatch, name, scored, readers):
    task = task_named(name)
    signature = task.open({"lotbench_data": scored}).signature
    monkeypatch.setenv("LOTBENCH_DATA", readers)
    assert signature in [
        task.open(settings).signature for settings in task.data.candidates(Sources(), signature)
    ]


@pytest.mark.parametrize("name", ["lotbench_text", "lotbench_choice"])
def test_its_scores_say_who_wrote_what(mirror, name):
    signature = task_named(name).open({"lotbench_data": "humicroedit"}).signature
    assert re.search("People wrote these jokes.*clues.*model-written", task_named(name).caveats(signature)[0])


def test_each_note_is_its_own():
    for texts in ([n.explanation for n in NOTES], [n.chain for n in NOTES], [n.clues for n in NOTES]):
        assert len(set(texts)) == len(NOTES)
    assert max(Counter(word for note in NOTES for word in note.weaker).values()) <= 2


def test_the_real_items_can_be_played(real_headlines):
    items = open_items("humicroedit")
    assert items.digest == "3b076e78817b2305"  # Stored scores depend on it.
    assert len({item.caption.partition(": ")[2] for item in items.items}) == len(items.items)
    for item in items.items:
        assert not list(item_faults(item)), item.id
        assert read_answer(item.answer, item).verdict == "exact"
    for triple in open_triples("humicroedit").triples:
        assert screen(triple.candidate, triple.item) is None, triple.candidate
        if triple.daeso:
            told = " ".join([triple.item.chain, triple.item.explanation, *triple.item.weaker])
            assert not re.search(rf"\b{re.escape(triple.candidate)}\b", told, re.I), triple.candidate


def test_the_jokes_are_graded_highly_and_above_their_weaker_edits(real_headlines):
    for note in NOTES:
        joke = real_headlines[note.id]
        edits = [real_headlines[id] for id in note.weaker_edits]
        grades = [float(row["meanGrade"]) for row in (joke, *edits)]
        assert grades[0] >= 2
        assert grades == sorted(grades, reverse=True)
        assert all(grades[0] - grade > 0.39 for grade in grades[1:])
        assert all(edit["original"] == joke["original"] for edit in edits)


def test_the_package_holds_no_joke_and_no_headline(real_headlines):
    lines = (headlines.FOLDER / "triples.jsonl").read_text("utf-8").splitlines()
    triples = [json.loads(line) for line in lines]
    for note in NOTES:
        row = real_headlines[note.id]
        words = re.findall(r"\w+", row["original"].lower())
        runs = [f" {' '.join(words[at : at + 4])} " for at in range(len(words) - 3)]
        candidates = [triple["candidate"] for triple in triples if triple["item"] == note.id]
        for text in (note.explanation, note.chain, *note.clues, *note.weaker, *candidates):
            assert not gives_away(text, row["edit"]), note.id
            said = " ".join(["", *re.findall(r"\w+", text.lower()), ""])
            assert not any(run in said for run in runs), note.id
