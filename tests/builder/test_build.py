import json

import pyarrow.parquet as pq
import pytest
from huggingface_hub import DatasetCard

from idiomalign_builder import build as builder
from idiomalign_builder.build import build, convert
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import PAIR_TEXTS
from lm_eval_idiomalign.data import repo
from lm_eval_idiomalign.data.benchmark import open_benchmark
from tests.builder.helpers import (
    WordEmbedder,
    contents,
    demo_lexicon,
    dump_line,
    idiomalign,
    write_dump,
    write_table,
)

ROWS = [
    ("en", "kick the bucket", "to die"),
    ("en", "spill the beans", "to tell a secret"),
    ("en", "carpe diem", "seize today"),
    ("en", "white marriage", "an unconsummated wedding"),
    ("en", "buy the farm", "to die in battle"),
    ("en", "take off", "1. to leave 2. to succeed"),
    ("nl", "de pijp uitgaan", "to die"),
    ("nl", "uit de school klappen", "to tell a secret"),
    ("nl", "Carpe diem", "seize today"),
    ("nl", "eerste nacht", "wedding night"),
]


def test_the_funnel_and_the_reasons(tmp_path):
    out = tmp_path / "out"
    funnel = build([write_table(tmp_path / "t.csv", ROWS)], out, WordEmbedder()).build
    assert (funnel.entries, funnel.single_sense) == ({"en": 6, "nl": 4}, {"en": 5, "nl": 4})
    assert (funnel.alignments["en-nl"].mutual, funnel.alignments["en-nl"].kept) == (4, 3)
    assert {(pair.target_idiom, pair.score) for pair in open_benchmark(out).directions("pairs")["nl_en"]} == {
        ("kick the bucket", 1.0),
        ("spill the beans", 1.0),
        ("carpe diem", 1.0),
    }
    assert (out / "plots/scores-01.png").read_bytes().startswith(b"\x89PNG")
    for idiom, outcome in {
        "Kick the bucket": "kept",
        "eerste nacht": "below_cutoff",
        "buy the farm": "not_mutual",
        "take off": "several_senses",
    }.items():
        assert outcome in idiomalign("explain", out, idiom, "--ranks", 1)


@pytest.mark.slow
def test_the_files_do_not_depend_on_the_order_of_the_input(tmp_path):
    rows = demo_lexicon("de", "en", "zh")
    for name, step in (("a", 1), ("b", -1)):
        tables = [
            write_table(tmp_path / "1.csv", rows[:50][::step]),
            write_table(tmp_path / "2.csv", rows[50:][::step]),
        ]
        build(tables[::step], tmp_path / name, WordEmbedder())
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_a_new_language_costs_only_its_glosses(tmp_path):
    build([write_table(tmp_path / "t.csv", ROWS)], tmp_path / "out", WordEmbedder())
    added, embedder = (
        write_table(tmp_path / "sv.csv", [("sv", "ta ner skylten", "To die.")]),
        WordEmbedder(),
    )
    manifest = build(
        [str(tmp_path / "out/review/lexicon.jsonl"), added], tmp_path / "out", embedder, extra=["Swedish"]
    )
    assert embedder.seen == ["To die."]
    assert list(manifest.configs) == ["pairs", "pairs_extra", "en-nl", "en-sv", "nl-sv"]
    assert all("sv" in pair.direction for pair in open_benchmark(tmp_path / "out").pairs_extra())


def test_a_whole_dump_gives_the_papers_languages_under_wiktionarys_licence(tmp_path, monkeypatch):
    monkeypatch.setattr(builder, "WHOLE_DUMP", 3)
    names = {"en": "English", "de": "German", "ko": "Korean", "nl": "Dutch"}
    dump = write_dump(
        tmp_path / "d.jsonl", *(dump_line(f"x {c}", "to die", lang=n, code=c) for c, n in names.items())
    )
    manifest = build([dump], tmp_path / "out", WordEmbedder())
    assert list(manifest.configs) == ["pairs", "pairs_extra", "de-en", "de-ko", "en-ko"]
    assert manifest.build.rejected == {"language_not_chosen": 1}
    card = DatasetCard.load(tmp_path / "out/README.md")
    assert card.data.license == "cc-by-sa-4.0"
    assert "English Wiktionary" in card.text
    assert str(tmp_path) not in card.content
    with pytest.raises(IdiomAlignError, match="must be cc-by-sa"):
        build([dump], tmp_path / "out", WordEmbedder(), licence="mit")


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        (ROWS, {"languages": ["en", "nl", "fi"]}, r"Finnish \(fi\) has no idioms"),
        ([*ROWS, ("fi", "a b", "")], {}, r"Finnish \(fi\) has no idioms.*1 no_gloss.*--lang en,nl"),
        (ROWS, {"licence": "cc-by-4"}, "no licence 'cc-by-4'.* cc-by-4.0"),
        (ROWS, {"languages": ["en", "se"]}, "Swedish or Northern Sami"),
        (ROWS[:3], {}, "needs two languages"),
        (ROWS, {"extra": ["nl"]}, "No pair is left"),
        ([*ROWS, ("en", "", "x")], {}, "line 12: 'idiom' is empty"),
    ],
)
def test_a_failed_build_says_why_and_leaves_the_earlier_one(dataset, tmp_path, rows, options, message):
    before = contents(dataset)
    with pytest.raises(IdiomAlignError, match=message):
        build([write_table(tmp_path / "t.csv", rows)], dataset, WordEmbedder(), **options)
    assert contents(dataset) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format_version": 2, "configs": 0}, "format version 2"),
        ({"files": {}}, "does not match its hash"),
        ({"configs": {"pairs": {"path": "../x.parquet", "rows": 1}}}, "is damaged"),
        ({"configs": {"pairs": {"path": "data/x.parquet", "rows": 1}}}, "is missing"),
    ],
)
def test_a_damaged_repo_is_refused(dataset, change, message):
    assert repo.read_config(dataset, "mcq") == []
    path = dataset / repo.MANIFEST
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(IdiomAlignError, match=message):
        repo.read_config(dataset, "pairs")


def test_a_conversion_has_the_rows_of_the_release(release, tmp_path, monkeypatch):
    monkeypatch.setenv("IDIOMALIGN_DATA", str(release))
    manifest = convert(None, tmp_path)
    for config in ("pairs", "pairs_extra", "mcq", "mcq_clean", "match"):
        assert open_benchmark(tmp_path).rows(config) == open_benchmark(release).rows(config)
    assert open_benchmark(tmp_path).label("mcq") == "release"
    assert (manifest.licence, len(manifest.configs)) == (repo.NO_LICENCE, 6 + 36 + 42)
    assert "answers" in manifest.configs
    assert open_benchmark(tmp_path).label("pairs") == "release"
    card = (tmp_path / "README.md").read_text()
    assert all(text in card for text in ("has no licence", "`mcq` keeps the authors' prompts", "look worse"))
    for config in ("pairs", "pairs_extra", "en-fr"):
        rows = pq.read_table(tmp_path / f"data/{config}.parquet").to_pylist()
        assert not any("Ã" in row[column] for row in rows for column in PAIR_TEXTS)
    shown = {row["source_idiom"]: row["unrepaired"] for row in rows}
    assert shown["aux abonnés absents"][0] == "aux abonnÃ©s absents"


def test_convert_refuses_another_folder(dataset, tmp_path):
    with pytest.raises(IdiomAlignError, match="not a copy of the authors' release"):
        convert(dataset, tmp_path / "out")


def test_convert_reads_the_variable_and_its_argument_wins(dataset, tmp_path, monkeypatch):
    monkeypatch.setenv("IDIOMALIGN_DATA", "demo")
    with pytest.raises(IdiomAlignError, match=r"^IDIOMALIGN_DATA \(demo\) is not a copy"):
        convert(None, tmp_path / "out")
    with pytest.raises(IdiomAlignError, match=f"{dataset.name} is not a copy"):
        convert(dataset, tmp_path / "out")
