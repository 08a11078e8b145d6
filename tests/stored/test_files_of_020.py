"""The figures here are those that 0.2.0 printed for the same files."""

import json
import shutil
import sqlite3
import time
from contextlib import closing

import pytest

from idiomalign_builder.sets import making
from idiomalign_builder.workbook.apply import apply_review
from lm_eval_idiomalign import offline
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.data.repo import Reviewer, read_file, read_manifest
from lm_eval_idiomalign.results.verify import verify
from lm_eval_idiomalign.tasks.sources import Sources
from tests.builder.helpers import WordEmbedder
from tests.results.making import copy, edit_json, edit_lines, idiomalign, refusal
from tests.support.harness import evaluate
from tests.support.server import ModelServer, completion

pytestmark = pytest.mark.slow
REVIEWED = {
    "pairs": (262, "62401dc1a0bd5cd7"),
    "mcq": (8, "c1f9909e32c0bf68"),
    "mcq_clean": (6, "cc3dec44242ac522"),
    "match": (256, "c58341d8b295320e"),
}
REVIEWER = Reviewer("A test", 3, 2, items_accepted=1, items_rejected=1, options_written=1)
RUNS = {
    "match": ("gidiomalign_match", "acc", 0.425),
    "cloze": ("gidiomalign_demo_match", "acc", 0.2),
    "mcq": ("gidiomalign_mcq", "acc", 0.25),
    "mcq_ll": ("gidiomalign_mcq_ll", "acc", 0.4),
    "gen": ("gidiomalign_gen", "mean_sim_nogloss", 0.598925),
    "judged": ("gidiomalign_gen_lite", "equivalent_rate_nogloss", 0.470588),
    "game": ("lotbench_text", "creativity", 0.186047),
    "choice": ("lotbench_choice", "choice_acc", 0.261628),
    "daeso": ("lotbench_daeso", "acc", 0.948207),
}


def sizes_and_hashes(folder):
    data = open_benchmark(folder)
    return {config: (len(data.rows(config)), data.digest(config)) for config in REVIEWED}


def test_a_reviewed_dataset_keeps_its_rows_hashes_and_reviewer(stored_020):
    folder = stored_020 / "reviewed"
    manifest = read_manifest(folder)
    assert (sizes_and_hashes(folder), manifest.reviewers) == (REVIEWED, [REVIEWER])
    assert all(read_file(folder, manifest, name) for name in manifest.files)


def test_a_filled_in_workbook_gives_the_reviewed_dataset(stored_020, tmp_path, monkeypatch):
    monkeypatch.setattr(making, "load_embedder", lambda spec: WordEmbedder())
    folder = shutil.copytree(stored_020 / "unreviewed", tmp_path / "dataset")
    applied = apply_review(folder, stored_020 / "review.xlsx", "A test", WordEmbedder())
    assert (sizes_and_hashes(folder), applied.manifest.reviewers) == (REVIEWED, [REVIEWER])


@pytest.mark.parametrize(
    ("file", "task", "metric", "items", "value"),
    [
        ("whole-output.jsonl", "gidiomalign_mcq", "lc_rate", 40, 0.275),
        ("limited-output.jsonl", "gidiomalign_mcq", "lc_rate", 12, 0.25),
        ("match-output.jsonl", "gidiomalign_match", "acc", 16, 0.25),
        ("gen-output.jsonl", "gidiomalign_gen", "mean_sim_nogloss", 6, 0.3442),
        ("table.csv", "gidiomalign_mcq_de_en", "lt_rate", 8, 0.25),
    ],
)
def test_the_replies_to_an_export_are_scored(stored_020, tmp_path, file, task, metric, items, value):
    found = offline.score(stored_020 / "exports" / file, tmp_path)["results"][task]
    assert (found["sample_len"], found[f"{metric},none"]) == (items, pytest.approx(value, abs=1e-4))


def test_an_unfinished_run_resumes_from_its_reply_store(stored_020, cache):
    shutil.copy(stored_020 / "replies.sqlite", cache)
    with closing(sqlite3.connect(cache / "replies.sqlite")) as store, store:
        store.execute("UPDATE idiomalign_runs_v1 SET used = ?", (time.time(),))  # It expires in 30 days.
    task = "gidiomalign_mcq_zh_en"
    with closing(ModelServer(lambda call: completion("A", model="scripted"), port=18473)) as server:
        arguments = f"model=scripted,base_url={server.url}/v1/chat/completions"
        settings = {"idiomalign_data": "demo", "idiomalign_reuse": "yes"}
        results = evaluate(
            "local-chat-completions", task, settings, model_args=arguments, apply_chat_template=True
        )
    assert (results["configs"][task]["metadata"]["usage"]["reused"], len(server.calls)) == (12, 8)


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["runs", "submissions"])
@pytest.mark.parametrize("name", RUNS)
def test_a_run_or_submission_keeps_its_figure(stored_020, tmp_path, kind, name):
    task, metric, value = RUNS[name]
    found = offline.score(stored_020 / kind / name, tmp_path, metadata={"idiomalign_data": "demo"})
    assert found["results"][task][f"{metric},none"] == pytest.approx(value, abs=1e-6)


def test_the_runs_are_reported_and_packed_and_the_submissions_ranked(stored_020, tmp_path):
    printed = idiomalign("report", stored_020 / "runs", "--data", "demo", "--out", tmp_path / "report.html")
    assert all(task in printed for task, _, _ in RUNS.values())
    idiomalign("submit", stored_020 / "runs" / "match", "--out", tmp_path / "packed")
    packed = json.loads((tmp_path / "packed" / "submission.json").read_bytes())
    assert packed["tasks"]["gidiomalign_match"]["scores"]["gidiomalign_match"]["acc"]["value"] == 0.425
    site = idiomalign("leaderboard", stored_020 / "submissions", "--data", "demo", "--out", tmp_path / "site")
    assert f"with {len(RUNS)} submission" in site


def test_a_judged_submission_keeps_its_verdicts_and_is_ranked_apart(stored_020):
    verified = verify(
        stored_020 / "submissions" / "judged",
        Sources({"idiomalign_data": [str(stored_020 / "reviewed"), "demo"]}),
    )
    (result,) = verified.results
    assert result.over("equivalent_rate_nogloss").mean == pytest.approx(RUNS["judged"][2], abs=1e-6)
    assert result.measure["verdicts"] == "version 2"


def test_a_checked_game_can_be_submitted_and_is_marked(stored_020, tmp_path):
    idiomalign("submit", stored_020 / "runs" / "game", "--out", tmp_path / "packed")
    (result,) = verify(tmp_path / "packed", Sources()).results
    notes = " ".join(result.task.caveats(result.signature))
    assert "older protocol lotbench-2" in notes
    assert "Chance was not measured" in notes


@pytest.mark.parametrize(
    ("check", "message"),
    [
        ("off", "turned off"),
        ("", "was not checked"),
        ("recall=40/40,false_accept=40/40,rejected=0/40", "failed its check"),
    ],
)
def test_a_game_whose_judge_did_not_pass_is_refused(stored_020, tmp_path, check, message):
    task = "lotbench_text"
    run, packed = (copy(stored_020 / kind / "game", tmp_path / kind) for kind in ("runs", "submissions"))
    (results,) = run.rglob("results_*.json")
    edit_json(results, lambda d: d["configs"][task]["metadata"]["signature"].update(judge_check=check))
    edit_json(packed / "submission.json", lambda d: d["tasks"][task]["signature"].update(judge_check=check))
    assert message in refusal("submit", run, "--out", tmp_path / "refused")
    assert message in refusal("verify", packed)


@pytest.mark.parametrize("name", ["game", "daeso"])
def test_a_lotbench_run_still_has_its_prompts_checked(stored_020, tmp_path, name):
    run = copy(stored_020 / "runs" / name, tmp_path / "run")
    idiomalign("submit", run, "--out", tmp_path / "packed")
    (samples,) = run.rglob("samples_*.jsonl")
    edit_lines(samples, lambda lines: lines[0]["arguments"]["gen_args_0"].update(arg_0="Say the answer."))
    assert "the prompt was changed" in refusal("submit", run, "--out", tmp_path / "refused")
