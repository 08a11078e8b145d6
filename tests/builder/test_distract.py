import json
import os
import random
import re
import subprocess
import sys
from collections import Counter
from contextlib import nullcontext

import numpy as np
import pytest

from idiomalign_builder.alignment.records import ITEM_REJECTS
from idiomalign_builder.distractors.distract import DistractOptions, distract
from idiomalign_builder.writer import Writer, open_writer
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_code
from lm_eval_idiomalign.core.text import simplified
from lm_eval_idiomalign.data import repo
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.files.folders import LEDGER
from lm_eval_idiomalign.shortcuts.audit import audit
from lm_eval_idiomalign.shortcuts.classifier import classifier_scores
from lm_eval_idiomalign.shortcuts.form import uniform_option
from tests.builder.helpers import (
    WordEmbedder,
    contents,
    demo_lexicon,
    embedding_server,
    idiomalign,
    write_table,
)
from tests.support.harness import run_lm_eval, saved_results
from tests.support.server import Raw

LEXICON = demo_lexicon("de", "en", "zh")


def write_options(prompt):
    """A writer whose options are halves of two real idioms, so they look like the right answer."""
    if '"same"' in prompt:
        return '{"same": []}'
    lang, rng = language_code(re.search(r"asks for the (\w+)", prompt)[1]), random.Random(prompt)
    idioms = [list(idiom) if lang == "zh" else idiom.split() for code, idiom, _ in LEXICON if code == lang]

    def blend():
        a, b = rng.sample(idioms, 2)
        return ("" if lang == "zh" else " ").join(a[: (len(a) + 1) // 2] + b[(len(b) + 1) // 2 :])

    options = {"lt": blend(), "lc": blend(), "lc_meaning": "purple", "ca": blend(), "ca_meaning": "orange"}
    return f"<think>{{hm}}</think>```json\n{json.dumps(options)}\n```"


def writer(reply=write_options, name="scripted"):
    return nullcontext(Writer(name, lambda questions: [reply(question.text) for question in questions]))


def run(folder, reply=write_options, **options):
    return distract(folder, writer(reply), WordEmbedder(), DistractOptions(**options))


def test_items_are_sound_balanced_and_labelled(dataset):
    pairs = open_benchmark(dataset).pairs()
    run(dataset)
    data = open_benchmark(dataset)
    assert data.pairs() == pairs
    assert audit({name: data.rows(name) for name in ("pairs", "mcq", "mcq_clean")}, classifier=False).passed
    references = {pair.id: uniform_option(pair.target_idiom, pair.target_lang) for pair in pairs}
    assert len(data.mcq()) > 0.8 * len(pairs)
    assert all(item.options[item.answer] == references[item.id] for item in data.mcq())
    assert all(item.options[0] in item.prompt and item.source_idiom in item.prompt for item in data.mcq())
    assert np.ptp(list(Counter(item.answer for item in data.directions("mcq")["zh_en"]).values())) <= 1
    assert "**model-written**, by `scripted`" in (dataset / "README.md").read_text()
    assert "kept" in idiomalign("explain", dataset, pairs[0].source_idiom)


def test_the_seed_decides_the_order_of_options(dataset):
    runs = []
    for seed in (1, 1, 2):
        run(dataset, seed=seed, directions=["zh-en"], select=False)
        runs.append(open_benchmark(dataset).mcq())
    assert runs[0] == runs[1] != runs[2]
    assert [sorted(item.options) for item in runs[0]] == [sorted(item.options) for item in runs[2]]


def field(prompt, name):
    return re.search(rf"{name}: (.+)", prompt)[1]


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (
            lambda options, prompt: {"lt": simplified(field(prompt, "Right answer")) + "。"},
            "repeats_reference",
        ),
        (lambda options, prompt: {"lc": options["ca"]}, "repeats_distractor"),
        (lambda options, prompt: {"ca": "on thin ice"}, "wrong_language"),
        (lambda options, prompt: {"lc_meaning": field(prompt, "Meaning")}, "same_meaning"),
        (lambda options, prompt: {"lc": None}, "unreadable"),
    ],
)
def test_a_bad_option_is_asked_for_again_and_then_rejected(dataset, spoil, reason):
    hopeless = open_benchmark(dataset).directions("pairs")["en_zh"][0].source_idiom

    def reply(prompt):
        text = write_options(prompt)
        if '"same"' in prompt or ("Earlier tries" in prompt and hopeless not in prompt):
            return text
        options = json.loads(text.split("\n")[1])
        return json.dumps(options | spoil(options, prompt)) if hopeless in prompt or len(prompt) % 2 else text

    manifest = run(dataset, reply, directions=["en_zh"], select=False)
    rejects = [json.loads(line) for line in (dataset / ITEM_REJECTS).read_text("utf-8").splitlines()]
    assert [(reject["idiom"], reject["reason"]) for reject in rejects] == [(hopeless, reason)]
    assert (manifest.configs["mcq"].rows, manifest.distractors.rejected) == (39, {reason: 1})


def test_the_review_rejects_what_the_model_takes_for_a_right_answer(dataset):
    def reply(prompt):
        return '{"same": [2]}' if '"same"' in prompt else write_options(prompt)

    before = contents(dataset)
    with pytest.raises(IdiomAlignError, match=r"No pair got three sound options.*same_meaning"):
        run(dataset, reply, limit=3)
    assert contents(dataset) == before
    assert run(dataset, reply, limit=3, review=False).configs["mcq"].rows == 18


def test_options_that_always_give_the_answer_away_are_refused(dataset):
    def reply(prompt):
        return re.sub(
            r'("(?:lt|lc|ca)": "[^"]+)',
            r"\1 from the morning until the very late evening",
            write_options(prompt),
        )

    with pytest.raises(IdiomAlignError, match="give the answer away"):
        run(dataset, reply, directions=["zh_en", "de_en"])


def test_a_model_that_cannot_do_the_task_is_stopped_early(dataset):
    asked = []
    with pytest.raises(IdiomAlignError, match="first 32 replies"):
        run(dataset, lambda prompt: asked.append(prompt) or "Sure!")
    assert len(asked) == 32


@pytest.mark.slow
def test_real_idioms_cannot_be_told_from_the_reference(dataset):
    run(dataset, real_idioms=True)
    data = open_benchmark(dataset)
    real = {uniform_option(idiom, lang) for lang, idiom, _ in LEXICON}
    drawn = [
        o
        for item in data.mcq()
        for o, kind in zip(item.options, item.option_types, strict=True)
        if kind != "lt"
    ]
    assert len(data.mcq()) > 60
    assert set(drawn) <= real
    assert classifier_scores(data.mcq(), ("reference", "lc", "ca"), style_only=[True]).mean() <= 0.4
    assert audit({"mcq": data.mcq()}, classifier=False).passed


def test_a_downloaded_conversion_keeps_its_no_licence_mark(dataset):
    path = dataset / repo.MANIFEST
    path.write_text(json.dumps(json.loads(path.read_text()) | {"licence": repo.NO_LICENCE}))
    (dataset / LEDGER).unlink()
    (dataset / "README.md").write_text("My own card")
    with pytest.raises(IdiomAlignError, match="may hold edits"):
        run(dataset, limit=2)
    (dataset / "README.md").unlink()
    assert run(dataset, limit=2).licence == repo.NO_LICENCE
    with pytest.raises(IdiomAlignError, match="no licence"):
        idiomalign("publish", dataset, "me/idioms", "--public", "--dry-run")


def test_the_items_of_another_direction_are_dropped_only_when_asked(dataset):
    run(dataset, directions=["zh_en"], limit=4, select=False)
    with pytest.raises(IdiomAlignError, match="has items in zh_en, which this run would drop"):
        run(dataset, directions=["de_en"], limit=4, select=False)
    assert {item.direction for item in repo.read_config(dataset, "mcq")} == {"zh_en"}
    run(dataset, directions=["de_en"], limit=4, select=False, replace=True)
    assert {item.direction for item in repo.read_config(dataset, "mcq")} == {"de_en"}


def test_another_writers_items_are_replaced_only_when_asked(dataset):
    run(dataset, limit=2)
    with pytest.raises(IdiomAlignError, match="already has items by scripted"):
        distract(dataset, writer(name="other"), WordEmbedder(), DistractOptions(limit=2))
    with pytest.raises(IdiomAlignError, match="no direction fi_en"):
        run(dataset, directions=["fi_en"])


def test_a_failed_run_resumes_and_sends_only_its_own_key(dataset, serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "for-another-host")
    monkeypatch.setenv("IDIOMALIGN_WRITER_API_KEY", "for-the-writer")
    server = serve(lambda call: Raw({}, 402) if len(server.calls) == 8 else write_options(call.text))

    def attempt():
        model = open_writer("local-chat-completions", server.chat_args(num_concurrent=1), "")
        return distract(dataset, model, WordEmbedder(), DistractOptions(limit=2))

    with pytest.raises(IdiomAlignError, match="HTTP 402"):
        attempt()
    assert attempt().configs["mcq"].rows == 12
    answered = [call.text for number, call in enumerate(server.calls, 1) if number != 8]
    assert len(answered) - len(set(answered)) == 7  # The check that it is the same model.
    assert {call.header("Authorization") for call in server.calls} == {"Bearer for-the-writer"}


def test_unusable_replies_are_not_replayed(dataset, serve):
    server = serve(lambda call: "I would rather not.")

    def attempt():
        model = open_writer("local-chat-completions", server.chat_args(), "")
        return distract(dataset, model, WordEmbedder(), DistractOptions(limit=2))

    with pytest.raises(IdiomAlignError, match="No pair got three sound options"):
        attempt()
    server.reply = lambda call: write_options(call.text)
    assert attempt().configs["mcq"].rows == 12


@pytest.mark.slow
def test_build_distract_load_dataset_and_lm_eval_with_a_new_language(tmp_path, serve):
    dutch = [("nl", f"de {word} buiten zetten", gloss) for word, (_, _, gloss) in zip(
        ("bloemetjes", "kat", "vuilnis", "stoelen", "fiets", "hond"), demo_lexicon("en"), strict=False
    )]  # fmt: skip
    table, out = write_table(tmp_path / "t.csv", [*demo_lexicon("en"), *dutch]), tmp_path / "out"
    embeddings, model = embedding_server(), serve(lambda call: write_options(call.text))
    embedder = ("--embedder", f"{embeddings.url}/v1#words")
    idiomalign("build", table, "--out", out, *embedder)
    writing = ("--model", "local-chat-completions", "--model_args", model.chat_args(), "--direction", "nl_en")
    idiomalign("distract", out, *writing, *embedder)
    embeddings.close()

    script = (
        "import sys; sys.modules['lm_eval_idiomalign'] = sys.modules['idiomalign_builder'] = None\n"
        "import json; from datasets import load_dataset\n"
        "print(json.dumps([load_dataset(sys.argv[1], *config, split='test').to_list()"
        " for config in ([], ['pairs'], ['en-nl'], ['mcq'])]))"
    )
    environment = os.environ | {"HF_DATASETS_CACHE": str(tmp_path / "datasets"), "HF_HUB_OFFLINE": "1"}
    printed = subprocess.check_output([sys.executable, "-c", script, out], env=environment, cwd=tmp_path)
    default, pairs, both, items = json.loads(printed)
    assert default == pairs == both
    assert (len(pairs), len(items)) == (12, 6)

    keys = {item["prompt"]: "ABCD"[item["answer"]] for item in items}
    player = serve(lambda call: keys[call.text])
    run_lm_eval(
        *("--model", "local-chat-completions", "--model_args", player.chat_args(), "--apply_chat_template"),
        *("--tasks", "gidiomalign_mcq", "--output_path", tmp_path / "results"),
        env={"IDIOMALIGN_DATA": str(out)},
    )
    assert saved_results(tmp_path / "results")["results"]["gidiomalign_mcq_nl_en"]["acc,none"] == 1
