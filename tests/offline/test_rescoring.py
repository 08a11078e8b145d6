"""Earlier runs and submissions."""

import json

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.offline import score
from lm_eval_idiomalign.results.verify import verify
from lm_eval_idiomalign.tasks.sources import Sources
from tests.offline.batching import figures, signature
from tests.results.making import (
    DEMO,
    copy,
    draw,
    edit_json,
    edit_lines,
    everything_in,
    idiomalign,
    refusal,
    save,
    writer,
)
from tests.support.harness import saved_samples
from tests.support.server import Raw, completion

RUNS = ["weak", "shots", "ll", "gen", "game", "recognition"]


def evidence(submission):
    return {path.name: path.read_bytes() for path in (submission / "evidence").iterdir()}


@pytest.mark.parametrize("name", RUNS)
def test_a_run_keeps_its_scores_and_samples(name, world, tmp_path):
    path = world.runs[name]
    results, live = score(path.parent, tmp_path), json.loads(path.read_bytes())
    assert figures(results) == figures(path)
    assert results["config"] == live["config"]
    for subtask, config in live["configs"].items():
        due = config["metadata"]["signature"] | {"replies_from": "run"}
        assert results["configs"][subtask]["metadata"]["signature"] == due
        assert saved_samples(tmp_path, subtask) == saved_samples(path.parent, subtask)


@pytest.mark.parametrize("name", RUNS)
def test_a_submission_becomes_a_run_that_gives_it_again(name, world, tmp_path):
    data = {"idiomalign_data": "demo"} | (
        {"lotbench_data": world.game["lotbench_data"]} if name == "game" else {}
    )
    results = score(world.submissions / name, tmp_path / "run", metadata=data)
    assert figures(results) == figures(world.runs[name])
    assert signature(results)["replies_from"] == "submission"
    idiomalign("report", tmp_path / "run", "--out", tmp_path / "report.html")
    idiomalign("submit", tmp_path / "run", "--out", tmp_path / "again", *world.data)
    assert evidence(tmp_path / "again") == evidence(world.submissions / name)


def test_another_embedder_gives_other_scores_under_its_own_signature(world, serve, tmp_path):
    flat = serve(
        lambda c: Raw({"data": [{"index": n, "embedding": [1, 2]} for n in range(len(c.body["input"]))]})
    )
    for given in (world.runs["gen"], world.submissions / "gen"):
        results = score(given, tmp_path, metadata={"idiomalign_embedder": f"{flat.url}/v1#flat"})
        assert "flat" in signature(results)["embedder"]
        assert figures(results)["gidiomalign_demo_gen", "mean_sim_gloss,none"] > 0.9999
    back = score(results["path"], tmp_path, metadata={"idiomalign_embedder": world.endpoint})
    assert figures(back) == figures(world.runs["gen"])


def test_a_sample_file_stands_for_its_subtask_and_needs_its_results(world, tmp_path):
    folder = copy(world.runs["weak"].parent, tmp_path / "run")
    [samples] = folder.glob("samples_gidiomalign_mcq_zh_en_*")
    assert "gidiomalign_mcq" not in score(samples, tmp_path / "out")["results"]
    edit_lines(samples, lambda lines: lines.pop())
    assert "holds 19 samples" in refusal("score", samples, "--out", tmp_path / "out")
    next(folder.glob("results_*")).unlink()
    assert "beside it" in refusal("score", samples, "--out", tmp_path / "out")


def test_no_key_in_a_runs_files_is_copied(world, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-in-the-environment")
    folder, headers = copy(world.runs["weak"].parent, tmp_path / "run"), {"X-Api-Key": "sk-in-an-argument"}

    def leak_in_results(results):
        results["config"]["gen_kwargs"] = {"extra_headers": headers}
        for config in results["configs"].values():
            config["generation_kwargs"]["extra_headers"] = headers
            config["metadata"]["signature"]["decoding"] += f",extra_headers={headers}"

    def leak_in_samples(lines):
        lines[0]["resps"] = [["Wrong key: sk-in-the-environment, sk-in-an-argument"]]
        lines[0]["arguments"]["gen_args_0"]["arg_1"]["extra_headers"] = headers

    edit_json(next(folder.glob("results_*")), leak_in_results)
    edit_lines(next(folder.glob("samples_*")), leak_in_samples)
    score(folder, tmp_path / "out")
    written = everything_in(tmp_path / "out")
    assert "sk-in" not in written
    assert "Wrong key: [removed], [removed]" in written


def test_a_forged_submission_is_refused(world, tmp_path):
    folder = copy(world.submissions / "weak", tmp_path / "submission")
    edit_json(
        folder / "submission.json", lambda s: s["tasks"]["gidiomalign_mcq"]["signature"].update(prompt="x")
    )
    assert "the prompt was changed" in refusal("score", folder, "--data", "demo", "--out", tmp_path / "out")


def test_a_game_takes_no_other_judge(world, tmp_path):
    for key in ("lotbench_judge", "idiomalign_judge"):
        with pytest.raises(IdiomAlignError, match="recorded verdicts"):
            score(world.runs["game"], tmp_path, metadata={key: "dummy"})


def test_a_judge_is_added_as_in_a_live_run_and_resumes_within_a_budget(world, serve, tmp_path):
    usage = {"prompt_tokens": 300, "completion_tokens": 2}
    judge = serve(lambda call: completion("Literal" if draw(call.text) < 0.5 else "Paraphrase", usage=usage))
    settings = {
        "idiomalign_embedder": world.endpoint,
        "idiomalign_judge": "local-chat-completions",
        "idiomalign_judge_args": judge.chat_args("referee", max_gen_toks=10),
        "idiomalign_judge_check": "no",
    }
    with pytest.raises(IdiomAlignError, match="raise idiomalign_budget"):
        score(world.runs["gen"], tmp_path / "out", metadata=settings | {"idiomalign_budget": 4000})
    assert 0 < 302 * len(judge.calls) <= 4000
    results = score(world.runs["gen"], tmp_path / "out", metadata=settings)
    assert results["configs"]["gidiomalign_demo_gen"]["metadata"]["judge_usage"]["reused"] > 0

    live = save(tmp_path / "live", writer("org/writer"), "gidiomalign_demo_gen", DEMO | settings)
    assert figures(results) == figures(live) == figures(score(live, tmp_path / "out"))
    assert figures(results)["gidiomalign_demo_gen", "literal_rate_gloss,none"] > 0
    assert signature(results) == signature(json.loads(live.read_bytes())) | {"replies_from": "run"}


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["runs", "submissions"])
@pytest.mark.parametrize("name", ["mcq", "mcq_ll", "gen", "game", "choice", "daeso"])
def test_what_the_released_code_stored_gets_todays_scoring(kind, name, stored, tmp_path):
    data = DEMO | ({"lotbench_data": str(stored / "items")} if name in ("game", "choice") else {})
    results = score(stored / kind / name, tmp_path / "run", metadata=data)
    [found] = verify(
        stored / "submissions" / name, Sources({key: [each] for key, each in data.items()})
    ).results
    assert signature(results)["scoring_version"] == str(found.task.scorer.version)
    for metric, figure in found.figures(found.scored).items():
        assert figures(results)[found.task.name, f"{metric},none"] == pytest.approx(figure.mean, abs=1e-4)
    idiomalign("report", tmp_path / "run", "--out", tmp_path / "report.html")
