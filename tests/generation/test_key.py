"""The answer key, and what `key_acc` accepts."""

import json
import lzma
import sys
from importlib.resources import files

import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from lm_eval_idiomalign.core.rows import both_directions
from lm_eval_idiomalign.data.answers import answer_key, shipped_key
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.generation import scorer
from lm_eval_idiomalign.generation.forms import is_form_of
from lm_eval_idiomalign.generation.metrics import Attempt, contrast
from lm_eval_idiomalign.generation.prompts import CONDITIONS
from lm_eval_idiomalign.readers.idiom.guards import FAULTS
from lm_eval_idiomalign.report.page import build_report
from lm_eval_idiomalign.tasks.registry import task_named
from tests.results.making import copy, edit_lines, idiomalign, refusal, save, writer
from tests.support.harness import evaluate
from tests.support.players import ScriptedLM

DEMO = {"idiomalign_data": "demo", "idiomalign_embedder": "none"}
TASK = "gidiomalign_demo_gen"
DIE, _ = both_directions(
    ("de", "en"), ("ins Gras beißen", "buy the farm"), ("to die; to bite the dust", "To die.")
)
ACCEPTED = ("kick the bucket", "bite the dust", "c'est la fin", "ins Gras beißen")


@pytest.mark.parametrize(
    ("lang", "first", "second", "same"),
    [
        ("en", "rack one's brain", "to rack your brains", True),
        ("en", "bite the dust", "bit the dust", True),
        ("en", "thick skin", "have a thick skin", True),
        ("en", "thick skin", "thin skin", False),
        ("en", "give a damn", "not give a damn", False),
        ("en", "in the air", "on the air", False),
        ("en", "have it", "be it", False),
        ("de", "jemandem auf den Keks gehen", "auf den Keks gehen", True),
        ("es", "tomar el pelo", "tomarle el pelo a alguien", True),
        ("es", "estirar la pata", "estiró la pata", True),
        ("fr", "s'en laver les mains", "en laver les mains", True),
        ("pl", "rzucać perły przed wieprze", "rzucić perły przed wieprze", True),
        ("ja", "腹が立つ", "腹が立った", True),
        ("ja", "腹が立つ", "腹が立たない", False),
        ("zh", "畫蛇添足", "画蛇添足", True),
        ("zh", "不屈不挠", "屈不挠", False),
        ("ja", "サバを読む", "さばを読んだ", True),
        ("ja", "足を洗う", "手を洗う", False),
        ("en", "get cold feet", "got a cold foot", True),
        ("en", "put the cart before the horse", "put the horse before the cart", False),
        ("de", "den Bock zum Gärtner machen", "macht den Bock zum Gärtner", True),
        ("de", "den Bock zum Gärtner machen", "den Gärtner zum Bock machen", False),
        ("de", "kein Blatt vor den Mund nehmen", "ein Blatt vor den Mund nehmen", False),
        ("es", "no tener pelos en la lengua", "tener pelos en la lengua", False),
        ("es", "romper el corazón", "romper el corazón de alguien", True),
        ("fr", "ne pas avoir froid aux yeux", "avoir froid aux yeux", False),
        ("fi", "ei olla kaikki muumit laaksossa", "olla kaikki muumit laaksossa", False),
        ("pl", "nie mieć głowy", "mieć głowy", False),
        ("pt", "não dar o braço a torcer", "dar o braço a torcer", False),
    ],
)
def test_forms_of_one_idiom(lang, first, second, same):
    assert is_form_of(first, [second], lang) == is_form_of(second, [first], lang) == same


@given(st.data())
def test_an_idiom_with_a_content_word_swapped_is_never_accepted(data):
    pair = data.draw(st.sampled_from([p for p in open_benchmark("demo").pairs() if " " in p.target_idiom]))
    words = data.draw(st.sampled_from(accepted := shipped_key().accepted[pair.id])).split()
    assume(len(words) > 1)
    words[data.draw(st.integers(0, len(words) - 1))] = "zebra"
    assert not is_form_of(" ".join(words), accepted, pair.target_lang)


@pytest.mark.parametrize(
    ("reply", "accepted", "fault"),
    [
        ("kicked the bucket", 1, None),
        ('The idiom is "kick the bucket". It means to die.', 1, None),
        ("to bite the dust", 1, None),
        ("c'est la fin", 1, None),
        ("buy the farm", 0, None),
        ("to die", 0, "gloss_copy"),
        ("ins Gras beißen", 0, "copy"),
        ("estirar la pata y no volver", 0, "off_target"),
        ("kick the bucket, go west", 0, None),
        ("kick the bucket or go west", 0, None),
        ("kick the bucket / go west", 0, None),
        ('"kick the bucket" or "go west"', 0, None),
        ("1. kick the bucket\n2. go west", 0, None),
        ("", 0, "empty"),
    ],
)
def test_only_the_key_decides_and_what_it_holds_has_no_fault(score, reply, accepted, fault):
    scores = score(DIE, reply, accepted=ACCEPTED)
    assert scores["key_acc"] == accepted
    assert [name for name in FAULTS if scores[f"{name}_rate"]] == ([fault] if fault else [])


def test_only_a_gloss_that_was_shown_is_a_copy(score):
    assert [score(DIE, "to die", each)["gloss_copy_rate"] for each in CONDITIONS] == [0, 1]


@pytest.mark.parametrize(
    ("without", "given", "accepted", "gain"),
    [
        ("hum along", "kick the bucket", ACCEPTED, 1),
        ("kick the bucket", "", ACCEPTED, -1),
        ("hum along", "bit the dust", ACCEPTED, 0),
        ("to die", "kick the bucket", ACCEPTED, 0),
        ("hum along", "kick the bucket", (), None),
    ],
)
def test_an_answer_in_the_gloss_makes_no_gain(score, without, given, accepted, gain):
    attempts = [Attempt(DIE, *each) for each in zip(CONDITIONS, (without, given), strict=True)]
    scores = contrast(attempts, [score(DIE, one.reply, one.condition, accepted) for one in attempts])
    assert scores.get("key_acc_gain") == gain


def test_the_packaged_key_covers_the_demo_and_opens_with_its_canary():
    text = lzma.decompress(files("lm_eval_idiomalign.data").joinpath("answers.jsonl.xz").read_bytes())
    assert b"SHOULD NEVER APPEAR IN TRAINING" in text.partition(b"\n")[0]
    assert all(shipped_key().accepted[pair.id] for pair in open_benchmark("demo").pairs())


def knowing(request):
    return (shipped_key().accepted.get(request.doc["id"]) or ["?"])[-1]


def test_lite_is_ranked_by_the_key_and_the_whole_task_is_not(release, caplog):
    settings = DEMO | {"idiomalign_data": str(release)}
    lite = evaluate(ScriptedLM(knowing), "gidiomalign_gen_lite", settings)["results"]["gidiomalign_gen_lite"]
    rows = [row for own in task_named("gidiomalign_gen_lite").open(settings).rows.values() for row in own]
    assert all(row.id in shipped_key().accepted for row in rows)
    assert (lite["sample_len"], lite["keyed_items,none"]) == (
        1224,
        sum(bool(shipped_key().accepted[r.id]) for r in rows),
    )
    assert lite["key_acc_nogloss,none"] > 0.99
    assert "no rank" not in caplog.text

    def warned_first(request):
        assert "run gidiomalign_gen_lite" in caplog.text
        return knowing(request)

    whole = evaluate(ScriptedLM(warned_first), "gidiomalign_gen", settings, limit=1)
    assert whole["configs"]["gidiomalign_gen_de_en"]["metadata"]["signature"]["answers"].endswith(",partial")
    # Some first items have a key and some have none, so the group has no figure.
    assert 0 < whole["results"]["gidiomalign_gen"]["keyed_items,none"] < 72
    assert "key_acc_nogloss,none" not in whole["results"]["gidiomalign_gen"]


@pytest.mark.slow
def test_without_the_extra_a_keyed_task_needs_no_embedder_and_verifies_exactly(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(scorer, "find_spec", lambda name: None)
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    run = save(tmp_path / "run", writer("w"), TASK)
    assert caplog.text.count("the paper's three metrics are left out") == 1
    assert "mean_sim" not in str(json.loads(run.read_bytes())["results"])
    idiomalign("submit", run, "--out", tmp_path / "out")
    printed = idiomalign("verify", tmp_path / "out")
    assert "key_acc_nogloss" in printed
    assert "Not checked" not in printed

    def claim(lines):
        next(one for line in lines for one in line["answers"] if not one["in_key"])["in_key"] = True

    edit_lines(copy(tmp_path / "out", tmp_path / "edited") / "evidence" / f"{TASK}.jsonl", claim)
    assert "has in_key True, but its reply gives False" in refusal("verify", tmp_path / "edited")


@pytest.mark.slow
def test_runs_with_and_without_an_embedder_are_compared_and_their_misses_listed(run, tmp_path):
    runs = [save(tmp_path / "a", writer("a", 0.9), TASK, DEMO), save(tmp_path / "b", writer("b"), TASK)]
    (section,) = (each for each in build_report(runs) if each.title == TASK)
    listing = next(block for block in section.blocks if block.title == "Answers that were not accepted")
    rows = [dict(zip(listing.columns, row, strict=True)) for row in listing.rows]
    assert {row["Run"] for row in rows} == {"a", "b"}
    assert all(row["Gloss"] and row["Key"] and row["Answer"] not in row["Key"].split("; ") for row in rows)


@pytest.mark.slow
def test_a_conversion_holds_the_key_and_a_user_can_add_to_it(release, tmp_path):
    folder, table = tmp_path / "data", tmp_path / "key.csv"
    idiomalign("convert", release, "--out", folder)
    data = open_benchmark(folder)
    assert {row.id for row in data.rows("answers")} == {pair.id for pair in data.pairs()} & {
        *shipped_key().accepted
    }
    assert answer_key(data) == shipped_key()

    firsts = [rows[0].id for rows in data.directions("pairs").values()]
    table.write_text("id,accepted\n" + "".join(f"{each},my own idiom\n" for each in firsts))
    idiomalign("build", "--extend", folder, "--answers", table, "--out", folder)
    settings = DEMO | {"idiomalign_data": str(folder)}
    run = save(
        tmp_path / "run", ScriptedLM(lambda request: "my own idiom"), "gidiomalign_gen_de_en", settings
    )
    results = json.loads(run.read_bytes())
    row = results["results"]["gidiomalign_gen_de_en"]
    assert row["key_acc_gloss,none"] == pytest.approx(1 / row["keyed_items,none"])
    signed = results["configs"]["gidiomalign_gen_de_en"]["metadata"]["signature"]["answers"]
    assert signed == answer_key(open_benchmark(folder)).digest != shipped_key().digest

    table.write_text("id,accepted\nde_en:0,my own idiom\n")
    message = refusal("build", "--extend", folder, "--answers", table, "--out", folder)
    assert "key.csv, line 2: the dataset has no pair with the id de_en:0" in message
