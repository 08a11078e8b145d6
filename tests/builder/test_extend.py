import shutil
from contextlib import nullcontext

import pytest
from huggingface_hub import DatasetCard

from idiomalign_builder.alignment.checking import read_verdict
from idiomalign_builder.alignment.funnel import funnel_lines
from idiomalign_builder.build import build
from idiomalign_builder.sets import making
from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.core.errors import IdiomAlignError, require
from lm_eval_idiomalign.data.benchmark import open_benchmark
from tests.builder.helpers import (
    WordEmbedder,
    contents,
    demo_lexicon,
    embedding_server,
    idiomalign,
    italian,
    write_table,
)
from tests.support.harness import evaluate

CONFIGS = ("pairs", "pairs_extra", "mcq", "mcq_clean", "match")
READY_MADE = ("Source language", "Source idiom", "Target language", "Target idiom", "Meaning")


def extend(base, tmp_path, rows, header=("lang", "idiom", "gloss"), **options):
    table = write_table(tmp_path / "new.csv", rows, header)
    return build([table], tmp_path / "out", WordEmbedder(), extend=base, **options), open_benchmark(
        tmp_path / "out"
    )


def partners(data, direction):
    return {pair.source_idiom: pair.target_idiom for pair in data.directions("pairs")[direction]}


def without(lang, rows):
    return [row for row in rows if lang not in (row.source_lang, row.target_lang)]


def test_a_new_language_gets_pairs_and_sets_and_the_rest_stays(dataset, tmp_path):
    before = open_benchmark(dataset)
    manifest, after = extend(dataset, tmp_path, italian())
    assert all(without("it", after.rows(config)) == before.rows(config) for config in CONFIGS)
    english = [idiom for _, idiom, _ in demo_lexicon("en")]
    assert partners(after, "it_en") == dict(zip((row[1] for row in italian()), english, strict=False))
    assert all(pair.confirmed for pair in after.directions("pairs")["it_en"])
    assert after.directions("match")["it_en"]
    assert list(manifest.extensions[0].alignments) == ["de-it", "en-it", "it-zh"]
    printed = "\n".join(funnel_lines(manifest.extensions[0]))
    assert "Italian (it)" in printed
    assert "(fixed)" in printed
    assert all(
        f"{lang}  1 1.000 kept" in idiomalign("explain", tmp_path / "out", english[0])
        for lang in ("de", "it")
    )


def test_lang_chooses_what_is_aligned_and_the_rest_can_follow(dataset, tmp_path):
    manifest, first = extend(dataset, tmp_path, italian(), languages=["it", "en"])
    assert [name for name in manifest.configs if "-" in name] == ["de-en", "de-zh", "en-it", "en-zh"]
    assert manifest.unconfirmed == ["en-it"]
    assert "too few confirmed pairs" in (tmp_path / "out/README.md").read_text()
    pairs = first.pairs()
    build([], tmp_path / "out", WordEmbedder(), ["it", "de"], extend=tmp_path / "out")
    later = open_benchmark(tmp_path / "out")
    assert [pair for pair in later.pairs() if pair.language_pair != "de-it"] == pairs
    assert len(partners(later, "it_de")) == 12


def test_a_new_idiom_cannot_take_a_partner_or_change_a_gloss(dataset, tmp_path):
    (_, idiom, gloss), *_ = demo_lexicon("en")
    rows = [("en", "a rival", gloss), ("en", idiom.upper(), "another gloss")]
    rows += [("en", "see stars", "to be dazed"), ("de", "Sterne sehen", "to be dazed")]
    before = open_benchmark(dataset).pairs()
    manifest, after = extend(dataset, tmp_path, rows)
    assert {pair.source_idiom for pair in set(after.pairs()) ^ set(before)} == {"see stars", "Sterne sehen"}
    assert manifest.extensions[0].rejected == {"already_in_dataset": 1}
    with pytest.raises(IdiomAlignError, match=r"Nothing is new.*4 already_in_dataset"):
        extend(tmp_path / "out", tmp_path, rows)


def test_each_table_keeps_its_credit_and_licence(tmp_path):
    table = write_table(tmp_path / "first.csv", demo_lexicon("de", "en"))
    build([table], tmp_path / "base", WordEmbedder(), licence="CC BY 4.0", credit="The first team")
    extend(tmp_path / "base", tmp_path, italian(), licence="mit", credit="<b>The second</b>")
    card = DatasetCard.load(tmp_path / "out/README.md")
    assert card.data.license == "other"
    assert "`first.csv` are by `The first team`,\nunder the licence `cc-by-4.0`" in card.text
    assert "`new.csv` are by `<b>The second</b>`,\nunder the licence `mit`" in card.text


def test_ready_made_pairs_are_confirmed_whatever_their_glosses(dataset, tmp_path):
    known = demo_lexicon("en")[0][1]
    rows = [
        ("Italian", "fare il gatto", "en", known, "a loose gloss"),
        ("it", "N/A", "en", "see stars", "dazed"),
    ]
    rows += [
        ("en", "see red", "it", "vedere rosso", "to be angry"),
        ("en", "see red", "it", "dare di matto", "rage"),
    ]
    manifest, data = extend(dataset, tmp_path, rows, READY_MADE, languages=["it", "en"])
    assert partners(data, "it_en") == {
        "fare il gatto": known,
        "vedere rosso": "see red",
        "dare di matto": "see red",
    }
    assert all(pair.confirmed for pair in data.directions("pairs")["it_en"])
    assert (manifest.sources[-1].pairs, manifest.reviewers) == (3, [])
    with pytest.raises(IdiomAlignError, match="line 2: the pair has no English meaning"):
        extend(dataset, tmp_path, [("it", "a b", "en", "c d", "TODO")], READY_MADE)


def test_a_table_brings_an_additional_language_into_pairs_unless_it_is_extra(tmp_path):
    base, table = tmp_path / "base", write_table(tmp_path / "t.csv", demo_lexicon("de", "en", "zh"))
    build([table], base, WordEmbedder(), extra=["zh"])
    old = open_benchmark(base).direction("pairs_extra", "zh_en")[0]
    rows = [
        ("zh", "眼冒金星", "en", "see stars", "dazed"),
        ("zh", old.source_idiom, "en", old.target_idiom, "its meaning"),
    ]
    _, data = extend(base, tmp_path, rows, READY_MADE, languages=["zh", "en"])
    assert partners(data, "zh_en") == {"眼冒金星": "see stars", old.source_idiom: old.target_idiom}
    assert data.pairs_extra() == [p for p in open_benchmark(base).pairs_extra() if p.pair_id != old.pair_id]
    _, data = extend(base, tmp_path, rows, READY_MADE, languages=["en"], extra=["zh"])
    assert data.pairs() == open_benchmark(base).pairs()


def test_ready_made_korean_pairs_reach_the_tasks(release, tmp_path, monkeypatch):
    rows = [
        ("ko", f"관용구 {n}", "en", idiom, gloss) for n, (_, idiom, gloss) in enumerate(demo_lexicon("en"))
    ]
    _, data = extend(release, tmp_path, rows, READY_MADE, languages=["ko", "en"])
    assert data.label("pairs_extra") == "release"
    monkeypatch.setenv("IDIOMALIGN_DATA", str(tmp_path / "out"))
    assert evaluate("dummy", "gidiomalign_match_ko_en")["n-samples"]["gidiomalign_match_ko_en"]["effective"]
    assert len(partners(data, "ko_en")) >= len(rows)


def test_a_stored_dataset_keeps_its_hashes_and_gains_sets(stored, tmp_path):
    old = shutil.copytree(stored / "dataset", tmp_path / "old")
    hashes = {config: open_benchmark(old).digest(config) for config in CONFIGS[:4]}
    build([], old, WordEmbedder(), extend=old)
    assert {config: open_benchmark(old).digest(config) for config in hashes} == hashes
    assert open_benchmark(old).rows("match")
    glossed = [*open_benchmark(old).pairs(), *open_benchmark(old).pairs_extra()]
    rows = [("it", f"idioma {n}", pair.source_gloss) for n, pair in enumerate(glossed)]
    _, data = extend(stored / "dataset", tmp_path, rows)
    assert without("it", data.pairs()) == open_benchmark(old).pairs()
    assert data.digest("mcq_clean") == hashes["mcq_clean"]
    assert any("it" in pair.direction for pair in data.pairs_extra())


def test_the_release_stays_whole_and_unlicensed(release, tmp_path, monkeypatch):
    monkeypatch.setenv("IDIOMALIGN_DATA", str(release))
    gloss = open_benchmark(release).directions("pairs")["en_de"][40].source_gloss
    manifest, data = extend(
        "release", tmp_path, [("it", "a b", gloss)], languages=["it", "en"], licence="mit"
    )
    assert all(without("it", data.rows(config)) == open_benchmark(release).rows(config) for config in CONFIGS)
    assert (data.label("mcq"), data.label("pairs"), manifest.licence) == ("release", "built", "none")
    card = (tmp_path / "out/README.md").read_text()
    assert "Its glosses\nare by the contributors of the [English Wiktionary]" in card
    with pytest.raises(IdiomAlignError, match="no licence"):
        idiomalign("publish", tmp_path / "out", "me/idioms", "--public", "--dry-run")


def test_a_model_rejects_opposites_through_a_back_end(dataset, tmp_path, serve):
    replies = {"fare il gatto": "**Opposite**", "fare il cane": "unrelated.", "fare il pane": "Hm."}
    model = serve(lambda call: next((said for idiom, said in replies.items() if idiom in call.text), "same"))
    embeddings, out = embedding_server(), tmp_path / "out"
    printed = idiomalign(
        *("build", write_table(tmp_path / "it.csv", italian()), "--extend", dataset, "--lang", "it,en"),
        *("--out", out, "--embedder", f"{embeddings.url}/v1#words"),
        *("--check-model", "local-chat-completions", "--model_args", model.chat_args()),
    )
    embeddings.close()
    assert "rejected 2 pairs, and gave no verdict on 1" in printed
    assert set(partners(open_benchmark(out), "it_en")) == {row[1] for row in italian()[2:]}
    assert ": opposite" in idiomalign("explain", out, "fare il gatto")
    assert "model-checked" in (out / "README.md").read_text()


@pytest.mark.parametrize(
    ("reply", "fault"),
    [("Sure!", "first 32 replies gave no verdict"), ("opposite", "accepted none of the first 32 pairs")],
)
def test_a_model_that_cannot_check_fails_the_build(dataset, tmp_path, reply, fault):
    before, table = contents(dataset), write_table(tmp_path / "it.csv", italian())
    checker = nullcontext(Writer("vague", lambda questions: [reply] * len(questions)))
    with pytest.raises(IdiomAlignError, match=fault):
        build([table], dataset, WordEmbedder(), extend=dataset, checker=checker)
    assert contents(dataset) == before


@pytest.mark.parametrize(
    ("reply", "verdict"),
    [
        ("<think>same?</think>Opposite: one is not the same as the other", "opposite"),
        ("These are opposites.", "opposite"),
        ("They do not mean the same.", "unreadable"),
        ("same or close", "unreadable"),
        ("Verdict: close", "close"),
    ],
)
def test_a_verdict_is_read_only_where_it_is_plain(reply, verdict):
    assert read_verdict(reply) == verdict


def test_without_local_models_the_pairs_are_written_and_the_sets_can_follow(
    dataset, tmp_path, monkeypatch, caplog
):
    with monkeypatch.context() as patch:
        patch.setattr(
            making, "load_embedder", lambda spec: require("not_installed", "hf", "A local embedder")
        )
        _, data = extend(dataset, tmp_path, italian())
    assert len(partners(data, "it_en")) == 12
    assert data.rows("match") == open_benchmark(dataset).rows("match")
    assert "No new balanced sets" in caplog.text
    build([], tmp_path / "out", WordEmbedder(), extend=tmp_path / "out")
    assert open_benchmark(tmp_path / "out").directions("match")["it_en"]
