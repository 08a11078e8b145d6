from contextlib import nullcontext

import pytest
from hypothesis import given
from hypothesis import strategies as st

from idiomalign_builder.alignment import vectors
from idiomalign_builder.alignment.stated import stated_pairs
from idiomalign_builder.build import build
from idiomalign_builder.sources.lexicon import Idiom
from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.data.benchmark import open_benchmark
from tests.builder.helpers import WordEmbedder, idiomalign, write_table
from tests.builder.test_review import Workbook

ENGLISH = [
    Idiom("en", "sell like hot cakes", "To be bought quickly."),
    Idiom("en", "on the one hand", "From one point of view."),
    Idiom("en", "icing on the cake", "A bonus."),
    Idiom("en", "at all costs", "By any means."),
    Idiom("en", "out of the frying pan, into the fire", "From bad to worse."),
    Idiom("en", "lemon", "A faulty car."),
]
ROWS = [
    *((idiom.lang, idiom.text, idiom.gloss) for idiom in ENGLISH),
    ("en", "fly off the shelves", "to sell like hot cakes"),
    ("it", "andare a ruba", "(idiomatic) to sell like hot cakes"),
    ("it", "di male in peggio", "From bad to worse."),
    ("de", "weggehen wie warme Semmeln", "to find buyers; to sell like hot cakes"),
]


def stated(*others):
    found = stated_pairs([*ENGLISH, *others], {"de-en", "de-it", "en-it"}, lambda a, b: True)
    return {(a.text, b.text) for a, b in found}


@pytest.mark.parametrize(
    ("gloss", "named"),
    [
        ("To sell like hot cakes.", "sell like hot cakes"),
        ("to be in demand; to sell like hot cakes (of goods; wares)", "sell like hot cakes"),
        ("the icing on the cake", "icing on the cake"),
        ("regardless, at all costs, anyhow", "at all costs"),
        ("out of the frying pan, into the fire", "out of the frying pan, into the fire"),
        ("to have on one's hands", None),
        ("on one hand", None),
        ("not to sell like hot cakes", None),
        ("to win at all costs", None),
        ("(to win) at all costs", None),
        ("to win (that is, at all costs, always)", None),
        ("someone who wins, at all costs, and gloats", None),
        ("a lemon", None),
    ],
)
def test_a_gloss_names_an_idiom_only_word_for_word(gloss, named):
    assert stated(Idiom("it", "x", gloss)) == ({(named, "x")} if named else set())


def test_the_earlier_name_wins_then_the_shorter_gloss_then_the_first_idiom():
    later, longer = Idiom("it", "a", "anyhow; at all costs"), Idiom("it", "b", "at all costs; anyhow")
    rivals = [later, longer, Idiom("it", "d", "at all costs"), Idiom("it", "c", "at all costs")]
    assert [stated(*rivals[:count]) for count in (2, 3, 4)] == [{("at all costs", text)} for text in "bdc"]


_GLOSSES = st.lists(st.sampled_from([idiom.text for idiom in ENGLISH]), min_size=1, max_size=3).map("; ".join)


@given(st.lists(st.tuples(st.sampled_from(["de", "it"]), _GLOSSES), max_size=10), st.randoms())
def test_an_idiom_has_one_partner_in_a_language_in_any_order(rows, random):
    idioms = [Idiom(lang, f"{lang} {n}", gloss) for n, (lang, gloss) in enumerate(rows)]
    found = stated(*idioms)
    langs = {idiom.text: idiom.lang for idiom in (*ENGLISH, *idioms)}
    seats = [(own, langs[other]) for two in found for own, other in (two, two[::-1])]
    assert len(seats) == len(set(seats))
    assert stated(*random.sample(idioms, len(idioms))) == found


def pairs(folder):
    rows = [pair for pair in open_benchmark(folder).pairs() if pair.source_lang < pair.target_lang]
    return {(pair.source_idiom, pair.target_idiom): (pair.stated, pair.confirmed) for pair in rows}


@pytest.mark.slow
def test_a_stated_pair_wins_and_is_shown_unless_the_papers_rule_is_asked_for(tmp_path, monkeypatch):
    monkeypatch.setattr(vectors, "load_embedder", lambda spec: WordEmbedder())
    table, out = write_table(tmp_path / "t.csv", ROWS), tmp_path / "out"
    printed = idiomalign("build", table, "--out", out)
    assert pairs(out) == {
        ("sell like hot cakes", "andare a ruba"): (True, True),
        ("weggehen wie warme Semmeln", "sell like hot cakes"): (True, True),
        ("weggehen wie warme Semmeln", "andare a ruba"): (True, True),
        ("out of the frying pan, into the fire", "di male in peggio"): (False, False),
    }
    assert "English-Italian 1 1 1 " in " ".join(printed.split())
    card = (out / "README.md").read_text()
    assert "| en-it | 1 | 1 | 1 |" in card
    assert "In 2 of the 8 rows of `pairs`, the source gloss gives the reference away" in card
    assert "andare a ruba = sell like hot cakes: stated" in idiomalign("explain", out, "andare a ruba")
    assert Workbook(out, "it", "en").row("andare a ruba")["confirmed"] == "stated"

    idiomalign("build", table, "--out", out, "--paper-rule")
    assert ("fly off the shelves", "andare a ruba") in pairs(out)
    assert not any(is_stated for is_stated, _ in pairs(out).values())
    assert "A pair is *stated*" not in (out / "README.md").read_text()


@pytest.mark.slow
def test_a_stated_pair_unseats_no_existing_or_reviewed_one(tmp_path):
    table, out = write_table(tmp_path / "t.csv", ROWS), tmp_path / "out"
    build([table], out, WordEmbedder(), ["it", "en"], paper_rule=True)
    before = pairs(out)
    rows = [("it", "a", "out of the frying pan, into the fire"), ("it", "b", "at all costs")]
    build([write_table(tmp_path / "new.csv", rows)], tmp_path / "more", WordEmbedder(), extend=out)
    assert pairs(tmp_path / "more") == before | {("at all costs", "b"): (True, True)}

    Workbook(out, "it", "en").fill("andare a ruba", decision="accept").apply()
    build([table], out, WordEmbedder(), ["it", "en"])
    assert pairs(out).keys() == before.keys()


def test_a_model_checks_stated_pairs_too(tmp_path):
    model = Writer("m", lambda asked: ["unrelated" if "ruba" in q.text else "same" for q in asked])
    table = write_table(tmp_path / "t.csv", ROWS)
    built = build([table], tmp_path / "out", WordEmbedder(), ["it", "en"], checker=nullcontext(model))
    funnel = built.build.alignments["en-it"]
    assert (funnel.stated, funnel.kept, funnel.refused) == (0, 1, 1)


def test_the_italian_table_names_the_releases_idioms(shared_data, release, tmp_path):
    table = str(shared_data / "wiktionary-idioms/it.csv")
    build([table], tmp_path / "out", WordEmbedder(), ["it", "en"], extend=release)
    rows = open_benchmark(tmp_path / "out").direction("pairs", "it_en")
    found = {pair.source_idiom: pair.target_idiom for pair in rows if pair.stated}
    assert (len(found), found["andare a ruba"]) == (115, "sell like hot cakes")
