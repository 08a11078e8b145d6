"""Building from a user's own table."""

import csv
import io

import msgspec
import pytest
from PIL import Image
from typer.testing import CliRunner

from idiomalign_builder.lotbench.build import ItemOptions, build_items
from lm_eval_idiomalign.cli.main import app
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import CUT_MARK
from lm_eval_idiomalign.lotbench.items import open_items
from tests.lotbench_items.made_up import BY_PEOPLE, ITEM, Scripted, good_reply, picture, read_lines, step_of
from tests.support.server import Raw

WHOLE = {
    "id": "clock",
    "picture": "a.png",
    "caption": ITEM.caption,
    "response": "What a lively alarm clock!",
    "answer": "alarm clock",
    "explanation": ITEM.explanation,
    "chain": ITEM.chain,
    "clues": "It is loud. | It wakes you.",
    "weaker": "drum\nfish\ncomma",
}


@pytest.fixture
def table(tmp_path):
    def write(*rows):
        for name, colour in (("a.png", "red"), ("b.png", "blue")):
            (tmp_path / name).write_bytes(picture(colour))
        with (tmp_path / "mine.csv").open("w", newline="", encoding="utf-8") as file:
            writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
            writer.writeheader()
            writer.writerows(rows)
        return str(tmp_path / "mine.csv")

    return write


@pytest.fixture
def build(table, tmp_path):
    def run(*rows, writer=None, **options):
        built = build_items(table(*rows), tmp_path / "set", ItemOptions(**options), writer)
        dropped = read_lines(tmp_path / "set" / "dropped.jsonl")
        items = open_items(tmp_path / "set").items
        assert len(items) + len(dropped) == built.rows == len(rows)
        return items, dropped

    return run


def test_a_whole_row_needs_no_model_and_is_kept_word_for_word(build):
    writer = Scripted()
    (item,), _ = build(WHOLE, writer=writer)
    assert msgspec.structs.replace(item, picture="a.png") == ITEM
    assert writer.hints == []
    assert build(WHOLE)[0] == (item,)


@pytest.mark.parametrize("field", ["caption", "answer", "explanation", "clues", "chain", "weaker"])
def test_the_writer_adds_only_what_is_missing_and_is_credited(build, field):
    writer = Scripted(answer=['Key words: "Alarm clock".'])
    (item,), _ = build(WHOLE | {field: ""}, writer=writer)
    assert writer.steps == [field]
    assert (writer.questions[0].picture is not None) == (writer.hints != [None]) == (field == "caption")
    assert item.written_by == msgspec.structs.replace(BY_PEOPLE, **{field: "model"})
    kept = {"picture": "a.png", "written_by": BY_PEOPLE, field: getattr(ITEM, field)}
    assert msgspec.structs.replace(item, **kept) == ITEM


def test_without_a_model_the_missing_fields_are_named(build, tmp_path):
    with pytest.raises(IdiomAlignError, match=r"lack clues, chain \(the first: mine.csv, line 2\).*--model"):
        build(WHOLE | {"clues": "", "chain": ""})
    assert not (tmp_path / "set").exists()


def test_a_table_can_say_what_a_model_wrote(build, tmp_path):
    (item,), _ = build(WHOLE | {"model_written": "response, clues"})
    assert item.written_by == msgspec.structs.replace(BY_PEOPLE, response="model", clues="model")
    assert open_items(tmp_path / "set").origin == "model-written"


def test_numbered_columns_and_mapped_headings(build):
    row = WHOLE | {
        "clues": "",
        "Clue 1": "One.",
        "Clue 2": "Two.",
        "caption": WHOLE["response"],
        "Scene": "A fish.",
    }
    del row["response"]
    (item,), _ = build(row, columns={"response": "caption", "caption": "Scene"})
    assert (item.clues, item.caption, item.response) == (("One.", "Two."), "A fish.", ITEM.response)


def test_the_top_response_wins_its_scene_and_poorer_ones_become_its_weaker_answers(build):
    def row(answer, rating, picture="a.png"):
        return {"picture": picture, "response": "A lively ___!", "answer": answer, "rating": rating}

    rows = [row("flea", "2,5"), row("phone", 9), row("clock", 10), row("drum", 4), row("gong", 4)]
    items, dropped = build(*rows, row("kettle", 20, "b.png"), writer=Scripted(), min_rating=5)
    assert [(item.answer, item.weaker, item.written_by.weaker) for item in items] == [
        ("kettle", ("nearly", "literally", "unrelatedly"), "model"),
        ("clock", ("drum", "flea", "literally"), "both"),
    ]
    assert [(drop["row"], drop["reason"]) for drop in dropped[:2]] == [
        ("mine.csv, line 3", "another response to its scene is rated as high or higher"),
        ("mine.csv, line 5", "rated under 5"),
    ]


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"response": ""}, "it has no response"),
        ({"answer": "kettle"}, "the key words occur nowhere in the response"),
        ({"response": "___ ___"}, "it has several blanks"),
        ({"response": "A ___", "answer": ""}, "it has a blank but no answer"),
        ({"caption": "Alarm clocks."}, "its caption gives the answer away"),
        ({"clues": "Loud|An alarm clock"}, "its clue 2 gives the answer away"),
        ({"explanation": "x" * 5000}, "a text is too long"),
        ({"picture": "gone.png"}, "its picture cannot be used"),
        ({"picture": "mine.csv"}, "its picture cannot be used"),
        ({"picture": "../b.png"}, "its picture cannot be used"),
        ({"picture": "x" * 300}, "its picture cannot be used"),
        ({"picture": ""}, "it has no picture, though other rows do (--text keeps it)"),
        ({"picture": "a.png"}, "it repeats another row"),
        ({"id": "clock"}, "its id is used twice"),
    ],
)
def test_an_unusable_row_is_listed_with_its_reason(build, fields, reason):
    _, dropped = build(WHOLE, WHOLE | {"id": "other", "picture": "b.png"} | fields)
    assert [drop["reason"] for drop in dropped] == [reason]


def test_limit_and_text(build):
    rows = WHOLE | {"rating": 1}, WHOLE | {"id": "text", "picture": "", "rating": 2}
    items, dropped = build(*rows, text=True, limit=1)
    assert ([item.id for item in items], dropped[0]["reason"]) == (["text"], "beyond --limit")


@pytest.mark.parametrize(
    ("fields", "options", "message"),
    [
        ({"rating": "1,234"}, {}, "line 2: .*decimals or thousands"),
        ({"rating": "good"}, {}, "line 2: .*must be a number"),
        ({"rating": "nan"}, {}, "line 2: .*must be a number"),
        ({"lang": "not a language"}, {}, "line 2: .*not a language"),
        ({"model_written": "yes"}, {}, "line 2: 'model_written' names 'yes'"),
        ({}, {"columns": {"rating": "stars"}}, "no column 'stars'"),
        ({}, {"columns": {"stars": "id"}}, "'stars' is not one of"),
        ({"picture": "gone.png"}, {}, "(?s)None of the 1 rows.*gone.png"),
    ],
)
def test_bad_input_leaves_the_earlier_set(build, tmp_path, fields, options, message):
    before, _ = build(WHOLE)
    with pytest.raises(IdiomAlignError, match=message):
        build(WHOLE | fields, **options)
    assert open_items(tmp_path / "set").items == before


@pytest.mark.parametrize(
    ("field", "bad"),
    [
        ("caption", "A fish that acts as an alarm clock."),
        ("answer", "kettle"),
        ("answer", "What a lively alarm clock!"),
        ("explanation", "It is witty because" + CUT_MARK),
        ("explanation", "What a lively alarm clock!"),
        ("clues", "1. An alarm clock.\n2. Alarm clocks.\n3. It rings."),
        ("clues", "Sorry, I cannot."),
    ],
)
def test_a_refused_reply_is_asked_for_once_more_and_then_drops_the_row(build, tmp_path, field, bad):
    rows = WHOLE, WHOLE | {"id": "other", "picture": "b.png", field: ""}
    writer = Scripted(**{field: [bad]})
    _, (drop,) = build(*rows, writer=writer)
    assert drop["reason"] == f"the writer gave no usable {field}"
    assert writer.steps == [field] * 2
    assert drop["detail"] in writer.questions[1].text
    assert len(list((tmp_path / "set" / "pictures").iterdir())) == 1
    assert build(*rows, writer=Scripted(**{field: [bad, good_reply(writer.questions[0].text)]}))[1] == []


def test_the_writer_s_lists_are_tidied(build):
    clues = "Here you are:\n1. **Faint:** It is loud.\n2. It is an alarm clock.\n**Clue 3:** It wakes you."
    writer = Scripted(clues=[f"<think>1. no</think>{clues}"], weaker=['1. "Drum."\n2) Fish\n3. NASA'])
    (item,), _ = build(WHOLE | {"clues": "", "weaker": ""}, writer=writer)
    assert (item.clues, item.weaker) == (("It is loud.", "It wakes you."), ("Drum", "Fish", "NASA"))


def test_an_item_without_weaker_answers_is_kept_for_the_game(build):
    (item,), _ = build(WHOLE | {"weaker": ""}, writer=Scripted(weaker=["1. alarm clocks\n2. fish\n3. comma"]))
    assert (item.weaker, item.written_by.weaker) == ((), None)


def test_a_photo_is_turned_upright_shrunk_and_loses_its_metadata(build, tmp_path):
    exif = Image.Exif()
    exif[0x0112], exif[0x013B] = 6, "A Private Name"
    (tmp_path / "photo.jpg").write_bytes(picture(kind="JPEG", size=(2048, 1024), exif=exif))
    (item,), _ = build(WHOLE | {"picture": "photo.jpg"})
    data = open_items(tmp_path / "set").pictures([item])[item.id]
    assert Image.open(io.BytesIO(data)).size == (512, 1024)
    assert b"Private" not in data


def command(source, out, *arguments):
    return CliRunner().invoke(app, ["lotbench", "build", source, "--out", str(out), *arguments])


def test_the_command_resumes_after_an_outage_and_pays_once(table, tmp_path, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "the-player-s")
    monkeypatch.setenv("IDIOMALIGN_WRITER_API_KEY", "the-writer-s")
    monkeypatch.setenv("IDIOMALIGN_WAIT", "0")
    source = table({"image": "a.png", "response": "What a lively kettle!"})
    server = serve(lambda call: Raw({}, 500) if step_of(call.text) == "chain" else good_reply(call.text))
    model = "--model", "local-chat-completions", "--model_args", server.chat_args()
    assert "run the same command again" in str(command(source, tmp_path / "set", *model).exception)
    assert "image_url" in str(server.calls[0].body)
    assert {call.header("Authorization") for call in server.calls} == {"Bearer the-writer-s"}
    monkeypatch.setenv("IDIOMALIGN_REUSE", "yes")  # No check of the model, which would ask again.
    server.calls.clear()
    server.reply = lambda call: good_reply(call.text)
    done = command(source, tmp_path / "set", *model)
    assert "1 items" in done.output
    assert [step_of(call.text) for call in server.calls] == ["chain", "weaker"]
    found = open_items(tmp_path / "set")
    assert (found.items[0].response, found.about.writer, found.origin) == (
        ITEM.response,
        "scripted",
        "human-written",
    )


@pytest.mark.parametrize("step", ["explanation", "chain"])
def test_unusable_replies_are_not_replayed(table, tmp_path, serve, step):
    source = table({"image": "a.png", "response": "What a lively kettle!"})
    server = serve(lambda call: "?" if step_of(call.text) == step else good_reply(call.text))
    model = "--model", "local-chat-completions", "--model_args", server.chat_args()
    assert f"no usable {step}" in str(command(source, tmp_path / "set", *model).exception)
    server.reply = lambda call: good_reply(call.text)
    assert "1 items" in command(source, tmp_path / "set", *model).output


def test_a_writer_that_cannot_see_is_not_asked_for_captions(table, tmp_path):
    done = command(table(WHOLE | {"caption": ""}), tmp_path / "set", "--model", "dummy")
    assert "cannot take pictures" in str(done.exception)
