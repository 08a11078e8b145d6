import bz2
import gzip
import json
import lzma

import pyarrow
import pytest

from idiomalign_builder.sources import wiktextract
from idiomalign_builder.sources.entries import read_sources
from idiomalign_builder.sources.lexicon import single_senses
from lm_eval_idiomalign.core.errors import IdiomAlignError
from tests.builder.helpers import dump_line, write_dump, write_table
from tests.support.server import LoopbackServer, QuietHandler

MANY = "".join(dump_line(f"idiom {n}", f"meaning {n * n}") for n in range(3000)).encode()
PACKERS = [
    gzip.compress,
    bz2.compress,
    lzma.compress,
    lambda data: pyarrow.compress(data, "zstd", asbytes=True),
]


def outcomes(*sources):
    found = read_sources(sources)
    idioms, rejects = single_senses([*found.from_dumps, *found.from_tables])
    return {i.text: i.gloss for i in idioms} | {r.idiom: r.reason for r in (*rejects, *found.rejects)}


def test_idioms_are_selected_however_they_are_marked(tmp_path):
    as_object = {"name": "English idioms", "kind": "other", "parents": [], "source": "w"}
    dump = write_dump(
        tmp_path / "dump.jsonl",
        '{"title": "Foo", "redirect": "foo", "pos": "hard-redirect"}\n',
        dump_line("on the entry", "a"),
        dump_line("on a sense", {"glosses": ["b"], "categories": ["English idioms"]}, idiom=False),
        dump_line("as an object", {"glosses": ["c"], "categories": [as_object]}, idiom=False),
        dump_line("tagged", {"glosses": ["d"], "tags": ["idiomatic"]}, idiom=False),
        dump_line("nested", {"glosses": ["Of things:", "e"]}),
        dump_line("raw", {"raw_glosses": ["(slang) f"]}),
        dump_line("form", {"glosses": ["plural of raw"], "form_of": [{"word": "raw"}]}),
        dump_line("守株待兔", "g", lang="Chinese", code="zh", categories=["Chinese chengyu"]),
        dump_line("一石二鳥", "h", lang="Japanese", code="ja", categories=["Japanese yojijukugo"]),
        dump_line("*x", "i", lang="Proto-Slavic", code="sla-pro"),
        dump_line("a word", "l", lang="Unlisted", code="", idiom=False),
        '{"word": "tagged", "senses": [{"glosses": ["m"]}], "source": "thesaurus"}\n',
        "\n",
        dump_line("idiom", "an expression, as in English idioms", idiom=False),
        dump_line("derived", "j", categories=["English terms derived from idioms"]),
        dump_line("-th", {"glosses": ["k"], "tags": ["idiomatic"]}, pos="suffix", idiom=False),
        dump_line("画", {"tags": ["no-gloss"]}, lang="Chinese", code="zh", pos="soft-redirect", idiom=False),
    )
    assert outcomes(dump) == {
        **{"on the entry": "a", "on a sense": "b", "as an object": "c", "tagged": "d", "nested": "e"},
        **{"raw": "f", "form": "pointer", "守株待兔": "g", "一石二鳥": "h", "*x": "no_iso_code"},
    }


@pytest.mark.parametrize("step", [1, -1])
def test_senses_on_distant_lines_count(tmp_path, monkeypatch, step):
    monkeypatch.setattr(wiktextract, "_SPILL_EVERY", 4)
    lines = [
        dump_line("take off", "a jump", pos="noun", idiom=False),
        dump_line("hot dog", "Used other than figuratively or idiomatically: see hot, dog.", idiom=False),
        dump_line("hot dog", {"tags": ["no-gloss"]}, idiom=False),
        dump_line("hot dog", "a sausage", lang="French", code="fr", idiom=False),
        *(dump_line(f"word {n}", "thing", idiom=False) for n in range(20)),
        dump_line("take off", "to succeed"),
        dump_line("hot dog", "hooray"),
    ]
    dump = write_dump(tmp_path / "dump.jsonl", *lines[::step])
    assert outcomes(dump) == {"take off": "several_senses", "hot dog": "hooray"}


@pytest.mark.parametrize("pack", PACKERS)
def test_archives_are_read_and_a_cut_one_fails(tmp_path, pack):
    path, packed = tmp_path / "dump", pack(MANY)
    path.write_bytes(packed)
    assert len(read_sources([str(path)]).from_dumps) == 3000
    for end in (len(packed) // 2, -3):
        path.write_bytes(packed[:end])
        with pytest.raises(IdiomAlignError, match=r"dump is cut short or damaged after line \d"):
            read_sources([str(path)])


@pytest.mark.parametrize(
    "line",
    [
        dump_line("cat", "an animal", idiom=False)[:-9],
        dump_line("cat", "an animal", idiom=False, forms=[1]).replace("[1]", "[1,,]"),
        dump_line("cat", "a", idiom=False).strip() * 2,
        '{"word": "cat", "senses": [{"glosses": ["a"]}]}',
        '{"word": "cat", "lang_code": "en", "senses": "none"}',
        "{}",
        "<html>",
        '{"forms": ' + "[" * 100_000,
    ],
    ids=lambda line: line[-12:],
)
def test_a_malformed_line_is_named_though_it_is_no_idiom(tmp_path, line):
    dump = write_dump(tmp_path / "dump.jsonl", dump_line("a b", "c"), line + "\n", dump_line("d e", "f"))
    with pytest.raises(IdiomAlignError, match=r"dump\.jsonl, line 2 is not a Wiktextract entry"):
        read_sources([dump])


def test_a_line_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(wiktextract, "MAX_LINE", 300)
    with pytest.raises(IdiomAlignError, match=r"line 2 .* longer than"):
        read_sources([write_dump(tmp_path / "d", dump_line("a b", "c"), dump_line("d e", "f" * 400))])


class _Files(QuietHandler):
    def do_GET(self):
        body = gzip.compress(MANY) if ".gz" in self.path else MANY
        cut = body[: body.index(b"\n", 99_999) + 1] if "cut" in self.path else body
        self.respond(404 if "gone" in self.path else 200, cut, len(body))


def test_a_url_is_streamed_and_a_broken_download_fails():
    server = LoopbackServer(_Files)
    found = read_sources([f"{server.url}/dumps/raw.jsonl.gz?signature=s3cret"])
    assert (len(found.from_dumps), found.sources[0].name) == (3000, "raw.jsonl.gz")
    for path, message in (("cut", "cut short"), ("gone", "HTTP 404")):
        with pytest.raises(IdiomAlignError, match=message) as caught:
            read_sources([f"{server.url}/{path}?signature=s3cret"])
        assert "s3cret" not in str(caught.value)
    server.close()


def test_tables_take_language_names_and_numbered_senses(tmp_path):
    rows = [("Dutch", "a b", "w"), ("ZH-tw", "c d", "1. y 2. z"), ("deu", "e f", "")]
    table = write_table(tmp_path / "t.csv", rows)
    assert [entry.lang for entry in read_sources([table]).from_tables] == ["nl", "zh", "de"]
    assert outcomes(table) == {"a b": "w", "c d": "several_senses", "e f": "no_gloss"}
    with pytest.raises(IdiomAlignError, match=r"t\.csv, line 2: .* is not a language"):
        outcomes(write_table(tmp_path / "t.csv", [("Elvish 2", "a", "b")]))


@pytest.mark.parametrize(
    "gloss", ["N/A", "#N/A", "n.a.", "TODO", "TODO: ask", "NULL", "nan", "[tbd]", "???", "0"]
)
def test_a_placeholder_is_no_gloss(tmp_path, gloss):
    rows = [("es", "a b", gloss), ("es", "todo", "none at all"), ("es", "N/A", "to do one's best")]
    found = outcomes(write_table(tmp_path / "t.csv", rows))
    assert found == {"a b": "placeholder", "todo": "none at all", "N/A": "placeholder"}


@pytest.mark.parametrize(
    ("gloss", "outcome"),
    [
        ("to leave\nto succeed", "several_senses"),
        ("- to leave\r\n- to succeed", "several_senses"),
        ("to leave\nTo leave.\n", "to leave"),
        ("to leave\n(informal)\nExample: he took off", "to leave"),
    ],
)
def test_each_line_of_a_cell_is_a_sense(tmp_path, gloss, outcome):
    assert outcomes(write_table(tmp_path / "t.csv", [("en", "take off", gloss)])) == {"take off": outcome}


@pytest.mark.parametrize(
    ("row", "message"),
    [
        (("kr", "a", "b"), "Korean or Kanuri"),
        (("SE", "a", "b"), "Swedish or Northern Sami"),
        (("br", "a", "b"), "Portuguese or Breton"),
        (("ua", "a", "b"), "Ukrainian or Abu' Arapesh"),
        (("it", "a", '"'), "'gloss' holds a ditto mark"),
        (("it", "a\nb", "c"), "'idiom' has several lines"),
        (("it", "a", "ditto"), "'gloss' holds a ditto mark"),
    ],
)
def test_an_ambiguous_cell_is_asked_about(tmp_path, row, message):
    with pytest.raises(IdiomAlignError, match=f"line 3: .*{message}"):
        outcomes(write_table(tmp_path / "t.csv", [("Breton", "c", "d"), row]))


def test_a_jsonl_table_is_not_taken_for_a_dump(tmp_path):
    row = {"categories": ["animals"], "pos": "verb", "lang": "en", "idiom": "rat out", "gloss": "to betray"}
    assert outcomes(write_dump(tmp_path / "t.jsonl", json.dumps(row))) == {"rat out": "to betray"}
    templates = [{"name": "m", "args": {"gloss": "x"}}]
    dump = write_dump(tmp_path / "d.jsonl", dump_line("rat out", "to betray", etymology_templates=templates))
    assert outcomes(dump) == {"rat out": "to betray"}


def test_real_lines(shared_data):
    assert outcomes(str(shared_data / "wiktextract/fr-en-extract.jsonl")) == {"prendre": "several_senses"}
    with pytest.raises(IdiomAlignError, match="not from the English Wiktionary"):
        outcomes(str(shared_data / "wiktextract/pl-pl-extract.jsonl"))
    for path in (shared_data / "wiktextract").glob("*-en-*"):
        if not path.name.startswith("fr"):
            with pytest.raises(IdiomAlignError, match="holds no idioms"):
                outcomes(str(path))
