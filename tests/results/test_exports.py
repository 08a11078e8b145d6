"""What `--tables` writes: LaTeX that really compiles and fits, figures, and whole replies."""

import csv
import random
import re
import shutil
import subprocess
from xml.etree import ElementTree

import pytest

from lm_eval_idiomalign.report import blocks
from lm_eval_idiomalign.report.blocks import Listing
from lm_eval_idiomalign.report.tables import Number, Table, to_latex
from tests.results.making import chooser, idiomalign, save

pytestmark = pytest.mark.slow

NAME = "an-organisation/" + "WMW_$x$_Large-Model-" * 7
MIDDLE = "Well. " * 80 + "The middle. " + "So. " * 80


@pytest.fixture(scope="module")
def exports(world, tmp_path_factory):
    root = tmp_path_factory.mktemp("exports")
    long = save(root / "run", chooser(NAME, 0.5, f"<think>{MIDDLE}</think>{{}}"), "gidiomalign_mcq")
    runs = [world.runs[name] for name in ("strong", "gen", "game", "recognition")]
    steps = ["--step", "org/strong=100", "--step", f"{long}=200"]
    idiomalign("report", long, *runs, *steps, "--out", root / "r.html", "--tables", root / "tables")
    return root / "tables"


def overflows(tables, folder):
    if not shutil.which("pdflatex"):
        pytest.skip("pdflatex is not on PATH")
    body = "\n\\bigskip\n".join(tables)
    (folder / "paper.tex").write_text(
        f"\\documentclass{{article}}\n\\begin{{document}}\n{body}\\end{{document}}\n", "utf-8"
    )
    command = ["pdflatex", "-interaction=nonstopmode", "-halt-on-error", "paper.tex"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stdout[-2000:]
    return re.findall(r"Overfull .*", done.stdout)


def test_the_latex_tables_fit_a_plain_article(exports, tmp_path):
    tables = [path.read_text("utf-8") for path in sorted(exports.glob("*.tex"))]
    assert len(tables) > 15
    assert overflows(tables, tmp_path) == []


def test_tables_of_any_shape_fit(tmp_path):
    rng = random.Random(0)

    def text():
        return "".join(rng.choices("aeinorstlmwMWQ_-/ 0189%&[]", k=rng.choice([0, 3, 12, 40, 160])))

    def number():
        value = rng.uniform(-100, 100)
        return Number(value, rng.choice([0, 1, 3]), rng.choice([None, (value - 9, value + 9)]), signed=True)

    tables = []
    for _ in range(30):
        kinds = [text, *rng.choices([text, number, number], k=rng.randrange(14))]
        rows = [[kind() for kind in kinds] for _ in range(rng.choice([1, 4, 72]))]
        tables.append(to_latex(Table("t", [text() for _ in kinds], rows)))
    assert overflows(tables, tmp_path) == []


def test_each_figure_is_written_as_svg_and_pdf(exports):
    figures = {path.stem for path in exports.glob("*.svg")}
    assert figures == {path.stem for path in exports.glob("*.pdf") if path.read_bytes().startswith(b"%PDF")}
    heat = "gidiomalign-mcq-accuracy-by-direction-org-strong-step-100"
    assert figures > {
        heat,
        "gidiomalign-mcq-errors-by-target-language-org-strong-step-100",
        "gidiomalign-mcq-acc-by-training-step",
        "gidiomalign-mcq-acc-by-language",
        "lotbench-text-solved-by-round",
    }
    drawn = set(ElementTree.parse(exports / f"{heat}.svg").getroot().itertext())
    assert {*re.findall(r"\d+\.\d", (exports / f"{heat}.md").read_text("utf-8")), "Chinese"} < drawn
    (long,) = exports.glob("*accuracy-by-direction-an-org*.svg")
    assert "WMW_$x$_Large" in long.read_text("utf-8")


def test_a_wrong_answer_is_exported_whole_with_its_languages(exports):
    with (exports / "gidiomalign-mcq-wrong-answers.csv").open(encoding="utf-8-sig") as file:
        row = next(row for row in csv.DictReader(file) if row["Run"].startswith("an-org"))
    assert MIDDLE in row["Reply"]
    assert (row["From"], row["Into"]) == ("German", "English")
    assert row["Reference"] in row["Options"]
    assert row["Options"].startswith("A. ")
    assert row["Item"]


def test_replies_too_large_for_a_page_are_cut_there_and_it_says_so(monkeypatch):
    listing = Listing("Wrong", ["Reply"], [["short"], ["a" * 3000 + "z"]])
    assert listing.for_page() is listing
    monkeypatch.setattr(blocks, "MAX_LISTED", 1000)
    cut = listing.for_page()
    assert cut.rows == [["short"], ["a" * 375 + " […] " + "a" * 374 + "z"]]
    assert "cut to 750 characters" in cut.note
    assert len(listing.table().rows[1][0]) == 3001
