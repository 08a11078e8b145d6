import shutil
import subprocess
import sys
from contextlib import nullcontext

import openpyxl
import pytest

from idiomalign_builder.alignment import vectors
from idiomalign_builder.build import build, convert
from idiomalign_builder.workbook.apply import apply_review
from idiomalign_builder.workbook.export import export_review
from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.data.repo import Reviewer
from lm_eval_idiomalign.files.folders import LEDGER
from tests.builder.helpers import WordEmbedder, contents, demo_lexicon, idiomalign, italian, write_table
from tests.builder.test_distract import run as distract

pytestmark = pytest.mark.slow

ENGLISH = [idiom for _, idiom, _ in demo_lexicon("en")]
ITALIAN = [
    *italian(),
    ("it", "=fare nulla", "purple orange"),
    ("it", "fare la luna", f"{italian(14)[13][2]} yes"),
]
NO_IDIOMS = (
    "N/A",
    "No equivalent.",
    "no good English idiom",
    True,
    "not sure",
    "kick it / bite it",
    "a b; c d",
)


class Workbook:
    """A person with the exported file."""

    def __init__(self, folder, *languages):
        self.folder, self.path = folder, folder.parent / "review.xlsx"
        self.path.unlink(missing_ok=True)
        export_review(folder, self.path, languages, WordEmbedder())
        self.book = openpyxl.load_workbook(self.path)

    def rows(self, sheet="pairs"):
        header, *rows = self.book[sheet].values
        return [dict(zip(header, row, strict=True)) for row in rows]

    def row(self, idiom):
        return next(row for row in self.rows() if row["idiom"] == idiom)

    def fill(self, name, sheet="pairs", **cells):
        """In the first row with this idiom or id."""
        place, row = next(
            (n, r) for n, r in enumerate(self.rows(sheet), 2) if name in (r["idiom"], r.get("id"))
        )
        for column, value in cells.items():
            self.book[sheet].cell(place, list(row).index(column) + 1, value)
        return self

    def apply(self, credit="A linguist"):
        self.book.save(self.path)
        return apply_review(self.folder, self.path, credit, WordEmbedder())


@pytest.fixture
def extend(dataset, tmp_path):
    def extend(rows=ITALIAN, **options):
        table = write_table(tmp_path / "it.csv", rows)
        return build([table], tmp_path / "out", WordEmbedder(), ["it", "en"], extend=dataset, **options)

    return extend


@pytest.fixture
def book(extend, tmp_path):
    extend()
    return Workbook(tmp_path / "out", "it", "en")


def partners(folder):
    return {p.source_idiom: p.target_idiom for p in open_benchmark(folder).directions("pairs")["it_en"]}


def test_each_idiom_has_a_row_and_the_doubtful_come_first(book):
    rows = book.rows()
    assert sorted(row["idiom"] for row in rows) == sorted(idiom for _, idiom, _ in ITALIAN)
    assert (rows[0]["idiom"], rows[0]["partner"], rows[0]["confirmed"]) == ("fare la luna", ENGLISH[13], "no")
    assert (rows[-1]["idiom"], rows[-1]["partner"]) == ("=fare nulla", None)
    assert rows[0]["score"] > rows[0]["rival_1_score"] >= rows[0]["rival_2_score"]
    assert all(cell.data_type != "f" for row in book.book["pairs"].rows for cell in row)
    with pytest.raises(IdiomAlignError, match="may hold decisions"):
        export_review(book.folder, book.path)


def test_decisions_change_the_pairs_and_sets_and_outlive_a_rebuild(book, extend):
    before, rival = open_benchmark(book.folder).rows("match"), book.row("fare il pane")["rival_1"]
    book.fill("fare il gatto", decision="Accept").fill("fare il cane", decision="reject")
    book.fill("fare il pane", decision=1).fill("=fare nulla", new_partner="twiddle one's thumbs")
    applied = book.apply()
    found, data = partners(book.folder), open_benchmark(book.folder)
    assert (found["fare il gatto"], found["fare il pane"]) == (ENGLISH[0], rival)
    assert (found["=fare nulla"], "fare il cane" in found) == ("twiddle one's thumbs", False)
    assert len(set(found.values())) == len(found)
    confirmed = {pair.source_idiom for pair in data.directions("pairs")["it_en"] if pair.confirmed}
    assert confirmed == {"fare il gatto", "fare il pane", "=fare nulla"}
    assert {item.id for item in data.rows("match")} <= {pair.id for pair in data.pairs()}
    assert all(item in data.rows("match") for item in before if item.language_pair != "en-it")
    assert applied.manifest.reviewers == [Reviewer("A linguist", pairs_accepted=3, pairs_rejected=2)]
    assert "| `A linguist` | 3 | 2 | 0 | 0 | 0 |" in (book.folder / "README.md").read_text()

    files = contents(book.folder)
    assert book.apply("Somebody else").decisions == 0
    assert partners(book.folder) == found
    assert contents(book.folder)["decisions.jsonl"] == files["decisions.jsonl"]
    assert extend().reviewers == applied.manifest.reviewers
    assert open_benchmark(book.folder).pairs() == data.pairs()


def test_a_decision_waits_while_its_idiom_is_gone_and_can_be_reversed(book, extend):
    book.fill("fare il gatto", decision="accept").fill("fare il cane", decision="reject").apply()
    extend(ITALIAN[1:])
    assert "fare il gatto" not in partners(book.folder)
    assert extend().reviewers[0].pairs_accepted == 1
    again = Workbook(book.folder, "it", "en")
    assert again.row("fare il cane")["decided"] == f"rejected {ENGLISH[1]}"
    again.fill("fare il cane", new_partner=ENGLISH[1].upper()).apply()
    assert partners(book.folder)["fare il cane"] == ENGLISH[1]


def test_an_accepted_pair_unseats_the_embedders_but_not_a_persons(book):
    applied = book.fill("=fare nulla", new_partner=ENGLISH[0]).apply()
    assert applied.unseated == [f"{ENGLISH[0]} = fare il gatto"]
    with pytest.raises(IdiomAlignError, match=r"row \d+ and an earlier decision .* two Italian partners"):
        Workbook(book.folder, "it", "en").fill("fare il cane", new_partner=ENGLISH[0]).apply()


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ({"decision": "maybe"}, "'decision' is one of accept, reject, 1, 2, 3"),
        ({"gloss": "typed over"}, "correct a gloss in its source"),
        ({"partner": "typed over"}, "is not a row that was exported"),
        ({"idiom": "sconosciuto", "seal": "", "decision": "accept"}, "has no Italian idiom 'sconosciuto'"),
        ({"decision": "accept", "new_partner": "a b"}, "both accepts the partner and types another"),
        ({"decision": 2, "new_partner": "a b"}, "both picks rival 2"),
        ({"gloss": f"{ITALIAN[-1][2].upper()}!"}, "a white cell was changed"),
        *(
            ({column: "reject"}, "a white cell")
            for column in ("decided", "confirmed", "score", "rival_1_gloss")
        ),
        *(({"new_partner": text}, "take one idiom") for text in NO_IDIOMS),
        ({"new_partner": ENGLISH[20], "new_gloss": "purple"}, "'new_gloss' says otherwise"),
        ({"new_partner": ENGLISH[0]}, "two Italian partners"),
    ],
)
def test_a_bad_row_is_named_and_nothing_is_applied(book, cells, message):
    before = contents(book.folder)
    book.fill("fare il gatto", decision="accept").fill("fare la luna", **cells)
    with pytest.raises(IdiomAlignError, match=f"sheet 'pairs', row 2.*{message}"):
        book.apply()
    assert contents(book.folder) == before


def typed(folder, idiom):
    """Its English partner with that one's gloss."""
    pairs = open_benchmark(folder).direction("pairs", "it_en")
    return [(pair.target_idiom, pair.target_gloss) for pair in pairs if pair.source_idiom == idiom]


def test_a_changed_row_replaces_its_own_reviewers_choice(book):
    rival = book.row("fare il pane")["rival_1"]
    book.fill("fare il pane", decision=1).apply()
    book.fill("fare il pane", decision="reject")
    with pytest.raises(IdiomAlignError, match=r"row \d+ goes against .* --credit 'A linguist'"):
        book.apply("Somebody else")
    assert list(map(str, book.apply().replaced)) == [f"{rival} = fare il pane"]
    assert (typed(book.folder, "fare il pane"), book.apply().decisions) == ([], 0)
    book.fill("fare il pane", decision=1).apply()
    book.fill("fare il pane", decision="accept").apply()
    assert [idiom for idiom, _ in typed(book.folder, "fare il pane")] == [ENGLISH[2]]


def test_an_unchanged_row_leaves_a_later_choice(book):
    book.fill("fare il pane", decision="reject").apply()
    Workbook(book.folder, "it", "en").fill("fare il pane", new_partner="sit idle", new_gloss="a").apply()
    assert (book.apply().decisions, typed(book.folder, "fare il pane")) == (0, [("sit idle", "a")])


def test_two_rows_that_type_one_idiom_each_keep_their_gloss(dataset):
    book, glosses = Workbook(dataset, "en"), {"de": "to wait", "zh": "to laze"}
    for lang, gloss in glosses.items():
        book.fill(demo_lexicon(lang)[0][1], new_partner="sit idle", new_gloss=gloss)
    book.apply()
    pairs = open_benchmark(dataset).pairs()
    assert {p.source_lang: p.target_gloss for p in pairs if p.target_idiom == "sit idle"} == glosses


def test_a_changed_row_of_a_workbook_that_020_applied_is_named(stored_020, tmp_path):
    folder, book = (
        shutil.copytree(stored_020 / "reviewed", tmp_path / "old"),
        openpyxl.load_workbook(stored_020 / "review.xlsx"),
    )
    assert apply_review(folder, stored_020 / "review.xlsx", "A test", WordEmbedder()).decisions == 0
    header = [cell.value for cell in book["pairs"][1]]
    cells = (row[header.index("decision")] for row in book["pairs"].iter_rows())
    next(cell for cell in cells if str(cell.value) in "123").value = "reject"
    book.save(tmp_path / "changed.xlsx")
    with pytest.raises(IdiomAlignError, match="goes against"):
        apply_review(folder, tmp_path / "changed.xlsx", "A test", WordEmbedder())


def test_a_typed_partner_its_spelling_and_its_gloss_can_be_corrected(book, extend):
    for text, gloss in [("sit idel", ""), ("sit idle", ""), ("Sit idle", ""), ("Sit idle", "to do nothing")]:
        applied = book.fill("=fare nulla", new_partner=text, new_gloss=gloss).apply()
        expected = [(text, gloss or "purple orange")]
        assert [(idiom.text, idiom.gloss) for idiom in applied.typed] == expected
        assert (book.apply().decisions, typed(book.folder, "=fare nulla")) == (0, expected)
    assert "sit idel" not in (book.folder / "review/lexicon.jsonl").read_text()
    Workbook(book.folder, "it", "en").fill("=fare nulla", new_partner="sit idle").apply()
    extend()
    assert typed(book.folder, "=fare nulla") == [("sit idle", "to do nothing")]


def test_apply_lists_what_it_added_and_took_back(book, monkeypatch):
    monkeypatch.setattr(vectors, "load_embedder", lambda spec: WordEmbedder())
    for text in ("no great shakes", "sit idle"):
        book.fill("=fare nulla", new_partner=text).book.save(book.path)
        printed = idiomalign("review", "apply", book.folder, book.path)
        assert f"New idiom (en): {text}: purple orange" in printed
    assert "says otherwise: no great shakes = =fare nulla" in printed


def test_applying_a_workbook_twice_spares_an_idioms_other_partner(tmp_path):
    rows = [("it", "vedere rosso", "en", idiom, "to be angry") for idiom in ("see red", "blow up")]
    header = ("source_lang", "source_idiom", "target_lang", "target_idiom", "gloss")
    build([write_table(tmp_path / "t.csv", rows, header)], tmp_path / "out", WordEmbedder())
    book = Workbook(tmp_path / "out").fill("vedere rosso", decision="accept")
    kept = book.row("vedere rosso")["partner"]
    book.apply()
    book = Workbook(tmp_path / "out")
    book.book["pairs"].delete_rows(2)
    book.fill("vedere rosso", decision="reject")
    assert (book.apply().decisions, book.apply().decisions) == (1, 0)
    assert partners(book.folder) == {"vedere rosso": kept}


@pytest.mark.parametrize("decision", ["accept", "reject", 1])
def test_a_decision_on_another_meaning_is_refused(book, extend, decision):
    extend([("it", "fare il gatto", "to purr"), *ITALIAN[1:]])
    with pytest.raises(IdiomAlignError, match=r"row \d+: in the dataset 'fare il gatto' means 'to purr'"):
        book.fill("fare il gatto", decision=decision).apply()


def test_the_originals_later_word_reaches_an_extension_but_not_its_own_decisions(book, tmp_path, caplog):
    def extended():
        build([], tmp_path / "b", WordEmbedder(), extend=book.folder)
        return partners(tmp_path / "b")

    book.fill("fare il gatto", decision="accept").fill("fare il cane", decision="accept").apply()
    extended()
    own = Workbook(tmp_path / "b", "it", "en").fill("fare il cane", decision="accept")
    own.fill("=fare nulla", new_partner="sit idle").apply()
    build([], tmp_path / "b", WordEmbedder(), extend=tmp_path / "b")
    book.fill("fare il gatto", decision="reject").fill("fare il cane", decision="reject")
    book.fill("=fare nulla", new_partner="loaf about").apply()
    found = extended()
    assert ("fare il gatto" in found, found["fare il cane"]) == (False, ENGLISH[1])
    assert typed(tmp_path / "b", "=fare nulla") == [("sit idle", "purple orange")]
    assert [message.partition(" on ")[2] for message in caplog.messages if "overrules" in message] == [
        "loaf about = =fare nulla.",
        f"{ENGLISH[1]} = fare il cane.",
    ]


@pytest.mark.parametrize("downloaded", [False, True])
def test_a_killed_apply_can_be_repeated(book, downloaded):
    if downloaded:
        (book.folder / LEDGER).unlink()
    book.fill("fare il cane", decision="reject").book.save(book.path)
    script = (
        "import os, sys, pathlib; from lm_eval_idiomalign.files import folders; move = folders._move\n"
        "from idiomalign_builder.repo.dataset import rewriting\n"
        "folders._move = lambda name, *to: (move(name, *to), name == 'idiomalign.json' and os._exit(1))\n"
        "with rewriting(pathlib.Path(sys.argv[1])): pass"
    )
    subprocess.run([sys.executable, "-c", script, book.folder], check=False)
    assert not (book.folder / "idiomalign.json").exists()
    assert (book.apply().decisions, "fare il cane" in partners(book.folder)) == (1, False)


def test_two_rows_that_disagree_are_both_named(book):
    book.fill("fare la luna", decision="accept")
    book.book["pairs"].append(list((book.row("fare la luna") | {"decision": "reject"}).values()))
    with pytest.raises(IdiomAlignError, match=r"row 16 contradicts .* row 2\."):
        book.apply()


def test_a_models_verdicts_are_shown_and_a_person_overrules_them(extend, tmp_path):
    def checker():
        return nullcontext(
            Writer("m", lambda asked: ["opposite" if "gatto" in q.text else "same" for q in asked])
        )

    extend(checker=checker())
    book = Workbook(tmp_path / "out", "it", "en")
    assert (book.rows()[0]["idiom"], book.rows()[0]["model_check"]) == ("fare il gatto", "rival 1: opposite")
    assert book.row("fare il cane")["model_check"] == "same"
    book.fill("fare il gatto", decision="1").apply()
    extend(checker=checker())
    assert partners(book.folder)["fare il gatto"] == ENGLISH[0]


def test_options_are_corrected_and_a_later_writer_leaves_them(dataset):
    distract(dataset, directions=["de_en"], limit=6, select=False)
    book = Workbook(dataset, "de", "en")
    first, second, third = book.rows("options")[:3]
    with pytest.raises(IdiomAlignError, match="sheet 'options', row 2: the four options must differ"):
        book.fill(first["id"], "options", new_lc=first["reference"].lower()).apply()
    book.fill(first["id"], "options", new_lc="to walk the plank.").fill(
        second["id"], "options", decision="reject"
    )
    assert book.fill(third["idiom"], decision="reject").apply().manifest.reviewers == [
        Reviewer("A linguist", 0, 1, 1, 1, 1)
    ]
    for _ in range(2):
        data = open_benchmark(dataset)
        items = {item.id: item for item in data.mcq()}
        assert "Walk the plank" in items[first["id"]].options
        assert "Walk the plank" in items[first["id"]].prompt
        assert {second["id"], third["id"]}.isdisjoint([*items, *(item.id for item in data.mcq_clean())])
        distract(dataset, directions=["de_en"], limit=6, select=False, seed=5)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        *(({column: "typed over"}, "a white cell") for column in ("idiom", "gloss", "flaws", "decided")),
        ({"gloss": "another meaning", "seal": "", "decision": "accept"}, "'gloss' says otherwise"),
        ({"new_lt": True}, "takes one phrase"),
    ],
)
def test_a_bad_row_of_options_is_named(dataset, cells, message):
    distract(dataset, directions=["de_en"], limit=2, select=False)
    book = Workbook(dataset, "de", "en")
    with pytest.raises(IdiomAlignError, match=f"sheet 'options', row 2.*{message}"):
        book.fill(book.rows("options")[0]["id"], "options", **cells).apply()


def test_options_that_the_person_never_saw_are_not_accepted(dataset):
    distract(dataset, directions=["de_en"], limit=6, select=False)
    first, second = Workbook(dataset, "de", "en"), Workbook(dataset, "de", "en")
    id = first.rows("options")[0]["id"]
    first.fill(id, "options", new_lc="walk the plank").apply()
    assert first.apply().decisions == 0
    with pytest.raises(IdiomAlignError, match="sheet 'options', row 2: the item now has other options"):
        second.fill(id, "options", decision="accept").apply()


def test_a_dataset_that_lost_its_decisions_is_not_rewritten_without_them(book, tmp_path):
    book.fill("fare il cane", decision="reject").apply()
    (book.folder / "decisions.jsonl").unlink()
    with pytest.raises(IdiomAlignError, match=r"decisions\.jsonl is missing"):
        build([], tmp_path / "later", WordEmbedder(), extend=book.folder)


def test_decisions_on_the_release_do_not_pass_to_a_licensed_dataset(dataset, tmp_path):
    manifest = dataset / "idiomalign.json"
    manifest.write_text(manifest.read_text().replace('"licence": "unknown"', '"licence": "none"'))
    out = tmp_path / "out"
    build([], out, WordEmbedder(), extend=dataset)
    book = Workbook(out, "de", "en")
    book.fill(book.rows()[0]["idiom"], decision="accept").apply()
    before, table = contents(out), write_table(tmp_path / "own.csv", [*italian(), *demo_lexicon("en")])
    with pytest.raises(IdiomAlignError, match="quote the authors' release"):
        build([table], out, WordEmbedder(), licence="cc-by-4.0")
    assert contents(out) == before


@pytest.mark.parametrize("downloaded", [False, True])
def test_a_stored_dataset_can_be_reviewed(stored, tmp_path, downloaded):
    folder = shutil.copytree(stored / "dataset", tmp_path / "old")
    if downloaded:
        shutil.rmtree(folder / "review")
        (folder / LEDGER).unlink()
        (folder / "README.md").unlink()
    before = open_benchmark(folder).pairs()
    book = Workbook(folder, "en", "zh")
    row = next(row for row in book.rows() if row["partner"])
    book.fill(row["idiom"], decision="reject").apply()
    data = open_benchmark(folder)
    assert (len(data.pairs()), len(data.pairs_extra())) == (len(before) - 2, 78)


def test_a_converted_release_can_be_reviewed_and_converted_again(release, tmp_path, monkeypatch):
    monkeypatch.setattr("idiomalign_builder.sets.making.gloss_embedder", lambda spec: WordEmbedder())
    folder = tmp_path / "release"
    convert(release, folder)
    book = Workbook(folder, "fr", "pt")
    row = next(row for row in book.rows() if row["partner"] and "é" in row["idiom"] + row["partner"])
    manifest = book.fill(row["idiom"], decision="reject").apply().manifest
    assert manifest.configs["pairs"].rows == len(open_benchmark(release).pairs()) - 2
    assert open_benchmark(folder).label("pairs") == "built"
    assert convert(release, folder).files == manifest.files
