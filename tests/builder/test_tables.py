import csv
import datetime
import io
import json
import tracemalloc

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.files import tables
from lm_eval_idiomalign.files.columns import Columns
from lm_eval_idiomalign.files.sheets import Sheet, SheetColumn, write_table

COLUMNS = ("lang", "idiom", "gloss")
ROWS = [("fr", "poser un lapin", "to stand up, not to come"), ("en", "007", "NA")]
CLEAN = 'lang,idiom,gloss\nfr,poser un lapin,"to stand up, not to come"\nen,007,NA\n'
OBJECTS = [dict(zip(COLUMNS, row, strict=True)) for row in ROWS]


def read(data, name="t.csv", **options):
    saved = data.encode() if isinstance(data, str) else data
    records = tables.parse_records(saved, name, Columns(COLUMNS, **options))
    return [tuple(record.values.values()) for record in records]


def workbook(*sheets, hidden=()):
    book, file = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    for title in hidden:
        book[title].sheet_state = "hidden"
    book.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "My idioms\n\n" + CLEAN + ",,\n  \n",
        CLEAN.replace("en,007", "lang,idiom,gloss\nen,007"),
        CLEAN.replace("poser un", "poser\xa0un"),
        "sep=;\n Lang ;IDIOM;Gloss;\nfr;poser un lapin;to stand up, not to come;\nen;007;NA;",
        "gloss\tnote\tidiom\tlang\nto stand up, not to come\t\tposer un lapin\tfr\nNA\tx\t007\ten",
        'lang, idiom, gloss\nfr, poser un lapin, "to stand up, not to come"\nen, 007, NA',
        "\n".join(map(json.dumps, OBJECTS)),
        json.dumps(OBJECTS, indent=1),
        workbook([["Notes"]], [["Title"], [], [None, *COLUMNS], *([None, *row] for row in ROWS)]),
        workbook([COLUMNS, ROWS[0]], [COLUMNS, ROWS[1]]),
    ],
    ids=lambda saved: "text" if isinstance(saved, str) else "xlsx",
)
def test_each_way_of_saving_gives_the_same_rows(saved):
    assert read(saved) == ROWS


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ("", "is empty"),
        ("lang,idiom,gloss\n", "has no rows"),
        ("lang;phrase;gloss\nen;a;b", "no column 'idiom'.*'phrase'"),
        ('{"lang": "en", "idiom": "a"}', "no column 'gloss'"),
        ("lang,idiom,gloss,Gloss\nen,a,b,c", "two columns could be 'gloss'"),
        (CLEAN + "en,a,to die, to pass\n", "line 4: more cells"),
        (CLEAN + 'en,a,"to die\nen,b,to live\n', "line 4: check the quotation marks"),
        (CLEAN + 'en,a,"to die\nen,b,to live, long\nen,c,to fly"\n', "lines 4 to 6 look like separate rows"),
        ('lang\tidiom\tgloss\nen\ta\tb\n"\tc\td\n"\te\tf', "lines 3 to 4 look like separate rows"),
        (workbook([COLUMNS, *ROWS], [["lang", "idiom", "glos"]]), "sheet 'Sheet2' has no column 'gloss'"),
        (workbook([COLUMNS, *ROWS], [["lng", "idioms", "gloss"]]), "no column 'lang' or 'idiom'"),
        (CLEAN.encode() + "fr,été,x".encode("cp1252"), "line 4: not UTF-8"),
        (json.dumps(OBJECTS[0]) + '\n{"lang": ', "line 2: expected one JSON object"),
        ('{"lang": "en", "idiom": {"a": 1}, "gloss": "b"}', "'idiom' must be text"),
        (workbook([COLUMNS, ["en", datetime.date(2026, 7, 24), "always"]]), "row 2.*made a date of 'idiom'"),
        (workbook([COLUMNS, ["en", "ish", "#NAME?"]]), "row 2: 'gloss' holds the error"),
        (workbook([COLUMNS, *ROWS])[:900], "not a readable xlsx"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_a_bad_table_is_refused_with_its_place(saved, message):
    with pytest.raises(IdiomAlignError, match=message):
        read(saved)


def test_quotation_marks_in_a_plain_tsv_are_text():
    assert read('lang\tidiom\tgloss\nen\tahem\t"listen", said softly') == [
        ("en", "ahem", '"listen", said softly')
    ]


def test_lines_count_from_the_top_of_the_file():
    saved = b'Title\nlang,idiom,gloss\nen,a,"b\nc"\n\nen,,d'
    records = list(tables.parse_records(saved, "t.csv", Columns(COLUMNS)))
    assert [record.line for record in records] == [3, 6]
    with pytest.raises(IdiomAlignError, match=r"t\.csv, line 6: 'idiom' is empty"):
        records[1].need("idiom")


def test_optional_columns_aliases_and_lists():
    saved = '{"Language": "en", "idiom": 7, "meaning": "x", "gloss": "y", "clues": ["a", "b"]}'
    aliases = {"language": "lang", "meaning": "gloss"}
    assert read(saved, optional=("clues", "note"), aliases=aliases) == [("en", "7", "y", "a\nb", "")]


def test_a_table_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 10)
    with pytest.raises(IdiomAlignError, match="limit for a table"):
        read(CLEAN)


_CELL = st.text("ab ,;\t|\"'\né画", min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(_CELL, _CELL, _CELL), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_what_a_spreadsheet_writes_is_read_back(rows, separator):
    file = io.StringIO()
    csv.writer(file, delimiter=separator).writerows([COLUMNS, *rows])
    if not any(all(separator in line for line in separator.join(r).split("\n")[:2]) for r in _tall(rows)):
        assert read(file.getvalue()) == rows


def _tall(rows):
    """Only a row of several lines can be taken for several rows."""
    return [row for row in rows if "\n" in "".join(row)]


def test_prose_on_several_lines_is_one_cell():
    reply = "Well, first, this.\nThen, maybe, that.\n" + "x" * 200_000
    assert read(f'lang,idiom,gloss\nen,N/A,"{reply}"') == [("en", "N/A", reply)]


def test_a_sheet_that_is_not_read_is_named(caplog):
    assert read(workbook([COLUMNS, *ROWS], [["it", "a b", "c"]])) == ROWS
    assert [message.partition(" is not read")[0] for message in caplog.messages] == ["t.csv, sheet 'Sheet2'"]


def test_a_hidden_sheet_is_passed_over_only_if_it_holds_no_rows_of_the_table():
    table = [COLUMNS, *ROWS]
    assert read(workbook(table, [COLUMNS], [["lang", "idiom"]], hidden=["Sheet2", "Sheet3"])) == ROWS
    with pytest.raises(IdiomAlignError, match="sheet 'Sheet2' is hidden, but holds rows"):
        read(workbook(table, table, hidden=["Sheet2"]))


def test_formatting_in_the_last_column_costs_no_memory():
    book, file = openpyxl.Workbook(), io.BytesIO()
    for line, row in enumerate([COLUMNS, *ROWS * 300], 1):
        book.active.append(row)
        book.active.cell(line, 16_384).number_format = "0.0"
    book.save(file)
    tracemalloc.start()
    rows = read(file.getvalue())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert rows == ROWS * 300
    assert peak < 600 * 16_384


@pytest.mark.parametrize("saved", [CLEAN * 3, workbook([COLUMNS, *ROWS * 3])], ids=["text", "xlsx"])
def test_too_many_rows_are_refused(saved, monkeypatch):
    monkeypatch.setattr(tables, "MAX_ROWS", 4)
    with pytest.raises(IdiomAlignError, match="rows, the limit for a table"):
        read(saved)


def write(path, rows):
    write_table(path, "table", Sheet(list(map(SheetColumn, COLUMNS)), rows))


@pytest.mark.parametrize(("suffix", "mark"), [("xlsx", ""), ("csv", "'"), ("tsv", "'")])
def test_written_text_stays_text(tmp_path, suffix, mark):
    path = tmp_path / f"t.{suffix}"
    write(path, [("=1+1", "http://a.example", 'a, "b"\n画'), ("-ish", 7, None)])
    assert read(path.read_bytes()) == [
        (f"{mark}=1+1", "http://a.example", 'a, "b"\n画'),
        (f"{mark}-ish", "7", ""),
    ]


def test_a_cell_that_a_sheet_would_cut_is_refused_and_the_earlier_file_stays(tmp_path):
    path = tmp_path / "t.xlsx"
    path.write_text("earlier")
    with pytest.raises(IdiomAlignError, match="row 2: 'gloss' is longer"):
        write(path, [("en", "a", "x" * 40_000)])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]
