"""The commands that open docs/builder.md, run as they are written."""

import csv
import re
import shlex
from pathlib import Path

import openpyxl

from idiomalign_builder.alignment import vectors
from idiomalign_builder.build import build
from lm_eval_idiomalign.data.benchmark import open_benchmark
from tests.builder.helpers import WordEmbedder, idiomalign, write_table
from tests.support.harness import evaluate

PAGE = (Path(__file__).parents[2] / "docs/builder.md").read_text("utf-8")
IDIOMS, READY_MADE = re.findall(r"```csv\n(.+?)```", PAGE, re.S)
SCRIPT = "".join(re.findall(r"```bash\n(.+?)```", PAGE, re.S)).replace("\\\n", "")


def test_from_a_spreadsheet_to_a_score(tmp_path, monkeypatch):
    """A small folder named `release`, the word embedder and the dummy model stand in for the downloads."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(vectors, "load_embedder", lambda spec: WordEmbedder())
    Path("italian.csv").write_text(IDIOMS, "utf-8")
    *paired, unpaired = csv.DictReader(IDIOMS.splitlines())
    english = ["cost the earth", "kick the bucket", "leave in the lurch", "shoot the breeze", "walk on air"]
    rows = [("en", idiom, row["gloss"]) for idiom, row in zip(english, paired, strict=True)]
    rows += [
        ("de", "ins Gras beißen", "To die."),
        ("en", "see red", "Furious."),
        ("en", "red tape", "Forms."),
    ]
    build([write_table(tmp_path / "t.csv", rows)], Path("release"))
    extend, export, apply, score, explain = map(shlex.split, SCRIPT.splitlines())

    printed = idiomalign(*extend[1:])
    assert "Italian (it)" in printed
    assert " ".join(export) in printed
    idiomalign(*export[1:])
    book = openpyxl.load_workbook("review.xlsx")
    header = [cell.value for cell in book["pairs"][1]]
    for cells in book["pairs"].iter_rows(min_row=2):
        row = dict(zip(header, cells, strict=True))
        if row["idiom"].value == unpaired["idiom"]:
            row["new_partner"].value = "break the ice"
        else:
            row["decision"].value = "accept"
    book.save("review.xlsx")
    assert "by Your name: 6 pairs accepted" in idiomalign(*apply[1:])
    assert "break the ice = rompere il ghiaccio: accepted" in idiomalign(*explain[1:])
    assert "accepted" in idiomalign("explain", explain[2], "break the ice")

    for assignment in score[: score.index("lm_eval")]:
        monkeypatch.setenv(*assignment.split("="))
    task = score[score.index("--tasks") + 1]
    counts = evaluate("dummy", task)["n-samples"]
    assert {subtask: count["effective"] for subtask, count in counts.items()} == {
        f"{task}_en_it": 4,
        f"{task}_it_en": 4,
    }


def test_a_private_set_of_ready_made_pairs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(vectors, "load_embedder", lambda spec: WordEmbedder())
    Path("private.csv").write_text(READY_MADE, "utf-8")
    make, score = map(shlex.split, re.findall(r"```sh\n(.+?)```", PAGE, re.S)[0].splitlines())
    idiomalign(*make[1:])
    assert [pair.confirmed for pair in open_benchmark("private").pairs()] == [True] * 8
    monkeypatch.setenv(*score[0].split("="))
    assert [count["effective"] for count in evaluate("dummy", score[-1])["n-samples"].values()] == [4, 4]
