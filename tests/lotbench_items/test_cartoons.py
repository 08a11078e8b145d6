"""The ready set of cartoons, on a made-up repository and, where it is at hand, on the real one.

The tests of the whole set need CARTOONS_CLONE to name a clone. `pytest -s` prints the blind rules' figures.
"""

import csv
import hashlib
import io
import math
import os
import re
from collections import Counter
from itertools import pairwise
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from msgspec.structs import replace
from PIL import Image
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.lotbench import contest
from lm_eval_idiomalign.lotbench.choice import choice_questions
from lm_eval_idiomalign.lotbench.contest import Span, fetched
from lm_eval_idiomalign.lotbench.items import item_faults, open_items
from lm_eval_idiomalign.lotbench.leaks import gives_away
from lm_eval_idiomalign.lotbench.triples import open_triples
from lm_eval_idiomalign.readers.guess import read_answer
from lm_eval_idiomalign.tasks.registry import task_named
from tests.lotbench import table
from tests.lotbench_items.test_headlines_blind import accuracy, held_out, pairs
from tests.results.making import idiomalign, save
from tests.support.harness import evaluate, run_lm_eval, saved_results, saved_samples
from tests.support.players import ScriptedLM
from tests.support.server import LoopbackServer, QuietHandler

NOTES = contest.read_notes()
CARTOONS = {"lotbench_data": "cartoons"}
CAPTIONS = ['“Say  "{x}",\nzork{id} — now.”', "Second, on {id}.", "Third is a blip{id}.", "Fourth."]
LIMIT = 0.33
"""Chance, and about 2.3 standard errors."""


def sha(data):
    return hashlib.sha256(data).hexdigest()


@pytest.fixture
def files(monkeypatch):
    """A repository of three contests, with notes that pin it."""
    found, notes = {}, []
    for shade, note in enumerate(NOTES[:3]):
        text, starts, picture = io.StringIO(), [], io.BytesIO()
        rows = csv.writer(text)
        rows.writerow(["rank", "caption"])
        for row, caption in enumerate([*CAPTIONS, "Never needed."]):
            rows.writerow([row, caption.replace("{id}", note.id)])
            starts.append((row, len(text.getvalue().encode()), sha(text.getvalue().encode())))
        Image.new("L", (2048, 1024), shade * 100).save(picture, "JPEG")
        found |= {f"contests/summaries/{note.summary}": text.getvalue().encode()}
        found |= {note.cartoon.path: picture.getvalue()}
        spans = {"caption": Span(0, 1, 26), "answer": Span(0, 12, 19), "ranked": shade != 1}
        spans["rivals"] = tuple(Span(row, 0, 99) for row in (1, 2, 3))
        spans["triples"] = (("daeso", Span(2, 11, 18)), ("idea_only", "a model's words"))
        notes.append(replace(note, starts=tuple(starts[:4]), picture=sha(picture.getvalue()), **spans))
    monkeypatch.setattr(contest, "read_notes", lambda: notes)
    return found


class Handler(QuietHandler):
    def do_GET(self):
        self.server.asked.append(self.path.rpartition("/")[2])
        body = self.server.files[self.path[1:]]
        if ranged := self.server.ranges and self.headers["Range"]:
            body = body[: int(ranged.removeprefix("bytes=0-")) + 1]
        self.respond(206 if ranged else 200, body, len(body))


@pytest.fixture
def mirror(files, monkeypatch):
    server = LoopbackServer(Handler)
    server.files, server.asked, server.ranges = files, [], True
    monkeypatch.setenv("IDIOMALIGN_RELEASE_URL", server.url)
    monkeypatch.setattr("pooch.core.time", SimpleNamespace(sleep=lambda seconds: None))
    yield server
    server.close()


@pytest.fixture
def judge(serve, monkeypatch):
    monkeypatch.setenv("LOTBENCH_JUDGE", "local-chat-completions")
    monkeypatch.setenv("LOTBENCH_JUDGE_ARGS", serve(lambda call: table.judge(call.text)).chat_args("referee"))
    return CARTOONS | {"lotbench_rounds": 1, "lotbench_repeats": 1}


@pytest.mark.parametrize("ranges", [True, False])
def test_an_item_is_joined_from_the_start_of_its_table(mirror, cache, ranges):
    mirror.ranges, items, note = ranges, open_items("cartoons"), NOTES[1]
    assert (items.origin, items.has_pictures, mirror.asked) == ("human-written", True, [])
    [item] = fetched(items.items[1:2])
    assert (item.response, item.answer) == ('Say "{x}", ____ — now.', f"zork{note.id}")
    assert item.chain == note.chain.replace("{answer}", item.answer)
    assert not list(item_faults(item))
    assert (open_items("cartoons").items[1].answer, mirror.asked) == (item.answer, [note.summary])
    assert not any(b"Second" in path.read_bytes() for path in cache.rglob("*.csv*"))


def test_a_large_picture_is_scaled_down_once(mirror, cache):
    items = open_items("cartoons")
    [picture] = items.pictures(items.items[:1]).values()
    assert Image.open(io.BytesIO(picture)).size == (1024, 512)
    next(cache.rglob(f"{NOTES[0].id}.jpg")).unlink()
    assert list(items.pictures(items.items[:1]).values()) == [picture]
    assert mirror.asked == [f"{NOTES[0].id}.jpg"]


def test_a_changed_file_is_refused_from_a_server_and_from_a_clone(mirror, files, tmp_path, monkeypatch):
    name = f"contests/summaries/{NOTES[0].summary}"
    files[name] = files[name].replace(b"zork", b"zorK")
    with pytest.raises(IdiomAlignError, match=r"checksum.*LOTBENCH_CARTOONS"):
        fetched(open_items("cartoons").items)
    monkeypatch.setenv("LOTBENCH_CARTOONS", str(tmp_path))
    mirror.asked.clear()
    with pytest.raises(IdiomAlignError, match=r"is not a file. LOTBENCH_CARTOONS must name a clone"):
        fetched(open_items("cartoons").items)
    for path, data in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_bytes(data)
    with pytest.raises(IdiomAlignError, match=r"checksum.*line ends"):
        fetched(open_items("cartoons").items)
    assert (open_items("cartoons").items[1].answer, mirror.asked) == (f"zork{NOTES[1].id}", [])


def test_the_questions_and_triples_quote_other_readers(mirror):
    first, second, _ = map(fetched, choice_questions(open_items("cartoons")))
    assert (len(first), {question.kind for question in second}, len(second)) == (8, {"choice"}, 4)
    id = NOTES[0].id
    best_first = [option for _, option in sorted(zip(first[0].ranks, first[0].options, strict=True))]
    assert best_first == [f'Say "{{x}}", zork{id} — now.', *(c.replace("{id}", id) for c in CAPTIONS[1:])]
    reader, model = fetched(open_triples(None, "cartoons").triples[:2])
    assert (reader.candidate, reader.daeso, reader.item.answer) == (f"blip{id}", True, f"zork{id}")
    assert (model.daeso, model.same_idea, model.same_function) == (False, True, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "limit", "field"),
    [("lotbench_text", 2, "answer"), ("lotbench_choice", 9, "prompt"), ("lotbench_daeso", 3, "item")],
)
def test_a_limit_bounds_the_download_and_leaves_the_hash_alone(mirror, judge, task, limit, field):
    results = evaluate(ScriptedLM(lambda _: "No", lambda _: -9.0), task, judge, limit=limit)
    assert sorted(mirror.asked) == sorted(note.summary for note in NOTES[:2])
    assert f"zork{NOTES[1].id}" in str(results["samples"][task][-1]["doc"][field])
    metadata = results["configs"][task]["metadata"]
    assert task_named(task).open(CARTOONS).signature.items() <= metadata["signature"].items()
    assert task == "lotbench_daeso" or "Readers of The New Yorker" in metadata["note"]


@pytest.mark.slow
def test_a_game_with_pictures_is_reported_and_verified_without_them(
    mirror, judge, serve, tmp_path, monkeypatch
):
    player = serve(lambda call: f"zork{NOTES[0].id}")
    run = save(tmp_path / "run", "local-chat-completions", "lotbench", judge, model_args=player.chat_args())
    assert saved_results(tmp_path / "run")["results"]["lotbench"]["creativity,none"] == pytest.approx(1 / 6)
    assert len({call.body["messages"][0]["content"][0]["image_url"]["url"] for call in player.calls}) == 3
    idiomalign("submit", run, "--out", tmp_path / "submission")
    idiomalign("report", run, "--out", tmp_path / "report.html")
    assert (tmp_path / "report.html").read_text("utf-8").count("/9j/4AAQ") == 3  # How a JPEG file starts.

    monkeypatch.setenv("IDIOMALIGN_CACHE", str(tmp_path / "the verifier's"))
    mirror.asked.clear()
    assert "verified" in idiomalign("verify", tmp_path / "submission")
    assert sorted(mirror.asked) == sorted(note.summary for note in NOTES[:3])


def test_the_notes_are_many_and_each_its_own():
    assert open_items("cartoons").digest == "c5e5b3d0ff77fa0b"  # Stored scores depend on it.
    for field in ("id", "scene", "explanation", "chain", "clues"):
        assert len({getattr(note, field) for note in NOTES}) == len(NOTES) >= 150
    assert not {"591", "592", "599", "600"} & {note.id for note in NOTES}
    assert len(choice_questions(open_items("cartoons"))) >= 150
    assert len(open_triples("cartoons").triples) >= 300


@pytest.fixture
def real(request, monkeypatch):
    """The notes on the contests that are at hand, with the rows of their tables."""
    clone = Path(
        os.environ.get("CARTOONS_CLONE") or request.getfixturevalue("shared_data") / "caption-contest"
    )
    monkeypatch.setenv("LOTBENCH_CARTOONS", str(clone))
    paths = {note: clone / "contests" / "summaries" / note.summary for note in NOTES}
    texts = {note: path.read_bytes().decode() for note, path in paths.items() if path.exists()}
    assert texts
    return {note: list(csv.DictReader(io.StringIO(text, newline=""))) for note, text in texts.items()}


@pytest.mark.slow
def test_the_real_items_can_be_played_and_the_package_holds_none_of_their_words(real):
    items = open_items("cartoons")
    by_id = {item.id: item for item in items.items}
    for note in real:
        [item] = fetched([by_id[note.id]])
        assert not list(item_faults(item)), item.id
        assert read_answer(item.answer, item).verdict == "exact"
        assert item.response.count('"') % 2 == 0
        assert max(Image.open(io.BytesIO(items.pictures([item])[item.id])).size) <= 1024
        words = re.findall(r"\w+", item.filled().lower())
        runs = [f" {' '.join(words[at : at + 5])} " for at in range(len(words) - 4)]
        written = [candidate for _, candidate in note.triples if isinstance(candidate, str)]
        for text in (note.scene, note.explanation, note.chain, *note.clues, *written):
            assert not gives_away(text.replace("{answer}", " "), item.answer), item.id
            said = " ".join(["", *re.findall(r"\w+", text.lower()), ""])
            assert not any(run in said for run in runs), item.id


def rating(row):
    """The mean vote, and its variance. One more vote of each extreme gives a unanimous caption one too."""
    votes = np.array([float(row[kind]) for kind in ("unfunny", "somewhat_funny", "funny")])
    padded = np.repeat([1, 2, 3], (votes + np.array([1, 0, 1])).astype(int))
    return votes @ [1, 2, 3] / votes.sum(), padded.var() / votes.sum()


@pytest.mark.slow
def test_the_votes_support_each_gap(real):
    def errors_apart(higher, lower):
        return (higher[0] - lower[0]) / math.sqrt(higher[1] + lower[1])

    for note, rows in real.items():
        best, *rivals = (rating(rows[span.row]) for span in (note.caption, *note.rivals))
        assert note.caption.row < 60
        assert all(errors_apart(best, rival) >= 3 for rival in rivals), note.id
        assert not note.ranked or all(errors_apart(*pair) >= 2 for pair in pairwise(rivals)), note.id


@pytest.mark.slow
def test_the_real_command_asks_real_questions(real, tmp_path):
    options = ("--tasks", "lotbench_choice", "--limit", 16, "--log_samples", "--output_path", tmp_path)
    run_lm_eval("--model", "dummy", *options, env={"LOTBENCH_DATA": "cartoons"})
    doc, note = saved_samples(tmp_path, "lotbench_choice")[-1]["doc"], NOTES[1]
    assert doc["options"][doc["ranks"].index(0)] == real[note][note.caption.row]["caption"]


@pytest.mark.slow
@pytest.mark.skipif("CARTOONS_CLONE" not in os.environ, reason="needs all the contests")
def test_blind_rules_stay_near_chance(real):
    def words(text):
        return re.findall(r"[a-z]+", text.lower())

    own = {n.id: Counter(w for row in rows for w in set(words(row["caption"]))) for n, rows in real.items()}
    everywhere, scenes = sum(own.values(), Counter()), {note.id: note.scene.lower() for note in NOTES}
    questions = fetched([each[0] for each in choice_questions(open_items("cartoons"))])
    shown = {
        q.item: [option for _, option in sorted(zip(q.ranks, q.options, strict=True))] for q in questions
    }

    def measured(id, text):
        letters = pairs(text.lower())
        return {
            "characters": len(text),
            "words": len(text.split()),
            "capitals": sum(map(str.isupper, text)),
            "punctuation": len(re.findall(r"[^\w\s]", text)),
            **{f"the mark {mark}": text.count(mark) for mark in ".,?!'’"},
            "alphabet": ord(words(text)[0][0]),
            "rarest word": math.log(min(everywhere[word] for word in words(text))),
            "words common in the contest": np.mean([math.log(own[id][word]) for word in words(text)]),
            "letter pairs of the scene": len(letters & pairs(scenes[id])) / len(letters),
            "letter pairs of the others": sum(len(letters & pairs(o.lower())) for o in shown[id])
            / len(letters),
        }

    found = [measured(id, text) for id, options in shown.items() for text in options]
    measures = np.array([list(each.values()) for each in found], float)
    for name, values in zip(found[0], measures.T.reshape(len(found[0]), -1, 4), strict=True):
        assert max(accuracy(f"most {name}", values), accuracy(f"least {name}", -values)) <= LIMIT, name
    best, texts = np.arange(len(found)) % 4 == 0, [text for options in shown.values() for text in options]
    together = make_pipeline(StandardScaler(), LogisticRegression())
    spelling = make_pipeline(TfidfVectorizer(analyzer="char_wb", ngram_range=(2, 4)), LogisticRegression())
    assert accuracy("together", held_out(together, measures, best)) <= LIMIT
    # The captions were not matched against this one, which learns from the ratings.
    assert accuracy("character n-grams", held_out(spelling, texts, best)) <= 0.36
