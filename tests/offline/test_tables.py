"""Tables that a person or a translation system fills in."""

import openpyxl
import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.offline import Incomplete, export, score
from tests.offline.batching import rows_of, signature, write_rows
from tests.results.making import DEMO, idiomalign
from tests.support.served import TASK, right
from tests.support.server import Call


def letter(prompt):
    return right(Call({"prompt": prompt}, {}))


def filled(path):
    return [row | {"reply": letter(row["prompt"])} for row in rows_of(path)]


def accuracy(results):
    return results["results"][TASK]["acc,none"]


@pytest.fixture
def form(tmp_path):
    return export(TASK, "Ana", tmp_path / "form.csv", metadata=DEMO)[0]


@pytest.mark.parametrize(
    ("change", "dialect"),
    [
        (lambda row: row, {"delimiter": ";"}),
        (lambda row: row, {"delimiter": "\t"}),
        (lambda row: {"Answer": f" {row['reply']} ", "ID": row["id"].upper(), "Notes": "hard"}, {}),
        (lambda row: row | {"prompt": " ".join(row["prompt"].split()).replace('"', "”")}, {}),
    ],
)
def test_it_may_come_back_in_any_shape(change, dialect, form, tmp_path):
    results = score(
        write_rows(tmp_path / "back.txt", list(map(change, filled(form)[::-1])), **dialect), tmp_path
    )
    assert accuracy(results) == 1
    assert {"replies_from": "table", "shown": "unstated", "decoding": "unknown"}.items() <= signature(
        results
    ).items()


def test_a_workbook_holds_text_and_comes_back(tmp_path):
    template = tmp_path / "template.txt"
    template.write_text("=1+1 {source_idiom}\n{options}")
    settings = DEMO | {"idiomalign_prompt": template}
    [path] = export(TASK, "Ana", tmp_path / "form.xlsx", metadata=settings)
    book = openpyxl.load_workbook(path)
    for row in book.active.iter_rows(min_row=2):
        assert (row[4].data_type, row[4].value[:4]) == ("s", "=1+1")
        row[5].value = "A"
    book.save(path)
    in_workbook = accuracy(score(path, tmp_path / "out"))
    rows = rows_of(export(TASK, "Ana", tmp_path / "form.tsv", metadata=settings)[0])
    assert rows[0]["prompt"].startswith("'=1+1")
    back = write_rows(tmp_path / "back.csv", [row | {"reply": "A"} for row in rows])
    answers = [item.answer for item in open_benchmark("demo").mcq() if item.direction == "zh_en"]
    assert accuracy(score(back, tmp_path / "out")) == in_workbook == answers.count(0) / 20


def test_empty_and_deleted_rows_are_asked_again_and_no_table_is_replaced(form, tmp_path):
    rows = filled(form)
    write_rows(form, [rows[2] | {"reply": " "}, *rows[3:]])
    with pytest.raises(Incomplete, match="3 missing") as stopped:
        score(form, tmp_path / "out")
    [second] = stopped.value.pending
    assert [row["id"] for row in rows_of(second)] == [row["id"] for row in rows[:3]]
    write_rows(second, rows[:2])
    with pytest.raises(Incomplete, match="1 missing") as stopped:
        score([form, second], tmp_path / "out")
    third = write_rows(stopped.value.pending[0], [rows[2] | {"reply": "?"}])
    assert accuracy(score([form, second, third], tmp_path / "out")) == 0.95
    with pytest.raises(IdiomAlignError, match="exists"):
        export(TASK, "Ana", form, metadata=DEMO)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda rows: rows[0].update(id=rows[1]["id"]), "line 2: 'source_idiom' is not the one"),
        (lambda rows: rows[0].update(prompt=rows[0]["prompt"] + " Hint: B"), "'prompt' is not the one"),
        (lambda rows: rows[0].update(source_idiom="????"), "another encoding"),
        (lambda rows: rows[0].update(reply="#NAME?"), "holds the error #NAME"),
        (lambda rows: rows[5].update(id=""), "'id' is empty"),
        (lambda rows: rows[5].update(id="6"), "'6' is not an id"),
        (lambda rows: rows.append(rows[0] | {"reply": "none"}), "repeated with different replies"),
    ],
)
def test_a_damaged_table_is_refused(change, cause, form, tmp_path):
    rows = filled(form)
    change(rows)
    with pytest.raises(IdiomAlignError, match=cause):
        score(write_rows(form, rows), tmp_path / "out")


@pytest.mark.parametrize("text", ["蛇足", "발이 넓다", "對，錯", "rzucać słowa na wiatr", "być w łaskach"])
def test_a_table_saved_in_a_western_code_page_is_refused(text, form, tmp_path):
    rows = [{"id": row["id"], "reply": row["reply"]} for row in filled(form)]
    rows[3]["reply"] = text
    form.write_bytes(write_rows(form, rows).read_text("utf-8").encode("cp1252", "replace"))
    with pytest.raises(IdiomAlignError, match=r"line 5: 'reply' has .*'CSV UTF-8' or as xlsx"):
        score(form, tmp_path / "out")


@pytest.mark.parametrize(
    "value", ["#WERT!", "#NV", "#¿NOMBRE?", "#Н/Д", "#DZIEL/0!", "#NENÍ_K_DISPOZICI", "Err:509", "エラー:502"]
)
def test_an_error_value_is_refused_in_any_language(value, form, tmp_path):
    rows = filled(form)
    rows[0]["reply"] = value
    with pytest.raises(IdiomAlignError, match="line 2: 'reply' holds the error"):
        score(write_rows(form, rows), tmp_path / "out")


@pytest.mark.parametrize("reply", ["?", "N/A", "k.A.", "B??", "A? No idea", "¿qué?", "#1"])
def test_not_knowing_is_scored_as_no_answer(reply, form, tmp_path):
    results = score(write_rows(form, [row | {"reply": reply} for row in rows_of(form)]), tmp_path / "out")
    assert results["results"][TASK]["invalid_rate,none"] == 1


@pytest.mark.slow
def test_a_translation_system_is_signed_as_given_the_idiom_alone(embedder, tmp_path):
    task = "gidiomalign_gen_nogloss"
    [path] = export(task, "a translator", tmp_path / "form.csv", metadata=DEMO)
    known = {(p.source_idiom, p.target_lang): p.target_idiom for p in open_benchmark("demo").pairs()}
    write_rows(
        path,
        [{"id": r["id"], "translation": known[r["source_idiom"], r["target_lang"]]} for r in rows_of(path)],
    )
    results = score(path, tmp_path / "out", metadata={"idiomalign_embedder": embedder}, shown="idiom")
    assert results["results"][task]["exact_match,none"] == 1
    assert signature(results)["shown"] == "idiom"
    idiomalign("submit", tmp_path / "out", "--out", tmp_path / "submission")
    assert "verified" in idiomalign(
        "verify", tmp_path / "submission", "--data", "demo", "--embedder", embedder
    )


def test_options_cannot_have_been_chosen_from_the_idiom_alone(form, tmp_path):
    with pytest.raises(IdiomAlignError, match="cannot be answered from the idiom alone"):
        score(write_rows(form, filled(form)), tmp_path / "out", shown="idiom")


def test_the_control_shows_no_idiom(tmp_path):
    [path] = export("gidiomalign_mcq_blind", "Ana", tmp_path / "form.csv", metadata=DEMO)
    assert {row["source_idiom"] for row in rows_of(path)} == {""}
