"""The game inside the harness."""

import base64
import io
import json
import re
import subprocess
import threading
from collections import Counter
from itertools import count

import pytest
from PIL import Image

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.lotbench.prompts import PLAIN_STOPS
from lm_eval_idiomalign.lotbench.saved import read_runs
from lm_eval_idiomalign.lotbench.transcripts import decode
from lm_eval_idiomalign.models.swaps import MOST_PROBES
from tests.lotbench import table
from tests.support.harness import (
    evaluate,
    evaluate_on_ranks,
    lm_eval_command,
    run_lm_eval,
    saved_results,
    saved_samples,
)
from tests.support.players import ScriptedLM
from tests.support.server import Raw

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("game")]

CREATIVITY = pytest.approx(sum(table.CREATIVITY.values()) / 4)
CHAT = "local-chat-completions"


def scripted(name="scripted"):
    return ScriptedLM(lambda request: table.player(request.args[0]), name=name)


def creativity(results, task="lotbench_text"):
    return results["results"][task]["creativity,none"]


def bodies(server):
    return Counter(json.dumps(call.body, sort_keys=True) for call in server.calls)


def test_the_real_command_gives_the_formulas_scores(player, judge, tmp_path):
    keys = {"OPENAI_API_KEY": "player-key", "LOTBENCH_JUDGE_API_KEY": "judge-key"}
    done = run_lm_eval(
        *("--model", CHAT, "--model_args", player.chat_args(num_concurrent=4), "--apply_chat_template"),
        *("--tasks", "lotbench,lotbench_text", "--log_samples", "--output_path", tmp_path),
        env=keys,
    )
    results = saved_results(tmp_path)
    for task, shown in (("lotbench", "picture"), ("lotbench_text", "caption")):
        samples = saved_samples(tmp_path, task)
        assert [s["creativity"] for s in samples] == pytest.approx(list(table.CREATIVITY.values()))
        assert [decode(s["resps"][0][0]).k[0] for s in samples] == [1, 3, 6, None]
        scores = [
            results["results"][task][f"{m},none"] for m in ("solved_rate", "solved_at_1", "solved_at_5")
        ]
        assert (creativity(results, task), scores) == (CREATIVITY, [0.75, 0.25, 0.5])
        assert results["results"][task]["rounds,none"] == 25 / 4
        metadata = results["configs"][task]["metadata"]
        wanted = {
            "judge": "referee",
            "input": shown,
            "origin": "model-written",
            "rounds": "15",
            "repeats": "3",
        }
        assert wanted.items() <= metadata["signature"].items()
        assert "not the LoTbench paper's" in metadata["note"]

    assert [run.as_json()["metrics"]["creativity"]["mean"] for run in read_runs([tmp_path])] == [
        CREATIVITY
    ] * 2
    assert {call.header("Authorization") for call in player.calls} == {"Bearer player-key"}
    assert {call.header("Authorization") for call in judge.calls} == {"Bearer judge-key"}
    assert "judge-key" not in done.stderr + "".join(p.read_text() for p in tmp_path.rglob("*.json*"))
    assert {call.body["temperature"] for call in player.calls} == {1}
    assert len({call.body["seed"] for call in player.calls}) == 3
    assert {call.body["temperature"] for call in judge.calls} == {0}
    assert max(bodies(judge).values()) == 1


def test_a_killed_run_resumes_without_repeating_a_call(serve, judge, tmp_path):
    process, numbers, killed = None, count(1), threading.Event()

    def reply(call):
        if next(numbers) == 26:  # In the middle of a batch of the second round.
            process.kill()
            killed.set()
        return table.player(call.text)

    player = serve(reply)
    arguments = (
        "--model",
        CHAT,
        "--model_args",
        player.chat_args(num_concurrent=1),
        "--tasks",
        "lotbench_text",
    )
    process = subprocess.Popen(lm_eval_command(*arguments), cwd=tmp_path, stderr=subprocess.DEVNULL)
    process.wait(600)
    assert killed.is_set()
    assert judge.calls
    run_lm_eval(*arguments, "--output_path", tmp_path, env={"IDIOMALIGN_REUSE": "yes"})
    assert creativity(saved_results(tmp_path)) == CREATIVITY
    # Only the call that was in flight is made again, and those that check for a swapped model.
    assert len(player.calls) == 3 * (1 + 5 + 11 + 29) + 1
    assert len(judge.calls) - len(bodies(judge)) <= MOST_PROBES


def test_the_picture_reaches_a_chat_api_without_the_template_flag(player, items):
    results = evaluate(CHAT, "lotbench", {"lotbench_repeats": 1}, model_args=player.chat_args(), limit=2)
    assert creativity(results, "lotbench") == (1 / 2 + 1 / 4) / 2
    for call in player.calls:
        url = call.body["messages"][0]["content"][0]["image_url"]["url"]
        picture = Image.open(io.BytesIO(base64.b64decode(url.partition(",")[2])))
        assert picture.getpixel((0, 0)) == (0 if "(first)" in call.text else 50, 160, 90)
        assert "frog" not in call.text


def test_repeats_are_independent_samples_under_the_cache(tmp_path):
    def answers(lm, metadata=None, **options):
        metadata = {"lotbench_rounds": 1} | (metadata or {})
        results = evaluate(lm, "lotbench_text", metadata, use_cache=str(tmp_path / "db"), limit=1, **options)
        transcript = decode(results["samples"]["lotbench_text"][0]["filtered_resps"][0])
        return [episode.rounds[0].answer for episode in transcript.episodes]

    def sampler(name="scripted"):
        return ScriptedLM(lambda _: f"guess {next(numbers)}", name=name)

    numbers = count()
    assert answers(sampler()) == answers(sampler()) == ["guess 0", "guess 1", "guess 2"]
    assert answers(sampler("another"))[0] == "guess 3"
    assert answers(sampler(), {"lotbench_clue_every": 2})[0] == "guess 6"
    assert answers(sampler(), fewshot_random_seed=7)[0] == "guess 9"


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (Raw({"error": "overloaded"}, 503), "The judge referee failed"),
        (Raw({"error": "overloaded"}), "The judge referee failed"),
    ],
)
def test_a_failing_judge_fails_the_run_and_is_asked_anew(judge, monkeypatch, fault, message):
    monkeypatch.setenv("IDIOMALIGN_WAIT", "0.2")
    healthy, first, second = judge.reply, scripted(), scripted()
    judge.reply = lambda call: fault if 'words: "drum"' in call.text else healthy(call)
    with pytest.raises(IdiomAlignError, match=message):
        evaluate(first, "lotbench_text")
    judge.reply = healthy
    assert creativity(evaluate(second, "lotbench_text")) == CREATIVITY
    assert len(first.requests) + len(second.requests) == 3 * (1 + 5 + 11 + 29)


def test_a_short_outage_is_retried_and_its_log_holds_no_key(judge, monkeypatch, caplog):
    monkeypatch.setenv("LOTBENCH_JUDGE_API_KEY", "judge-key")
    healthy, numbers = judge.reply, count()
    judge.reply = lambda call: Raw({}, 503) if next(numbers) == 1 else healthy(call)
    metadata = {"lotbench_judge_args": judge.chat_args(max_retries=2, num_concurrent=2)}
    assert creativity(evaluate(scripted(), "lotbench_text", metadata, limit=1)) == 0.5
    assert "503" in caplog.text
    assert "judge-key" not in caplog.text


def test_without_a_judge_nothing_starts(monkeypatch):
    monkeypatch.delenv("LOTBENCH_JUDGE")
    lm = scripted()
    with pytest.raises(IdiomAlignError, match="export LOTBENCH_JUDGE="):
        evaluate(lm, "lotbench_text")
    with pytest.raises(IdiomAlignError, match=r"judge \(nonesuch\) could not be loaded"):
        evaluate(lm, "lotbench_text", {"lotbench_judge": "nonesuch"})
    assert lm.requests == []


def test_a_back_end_without_pictures_is_refused(player, judge):
    arguments = player.chat_args(tokenizer_backend=None, tokenized_requests=False)
    for model, model_args in (("dummy", None), ("local-completions", arguments)):
        with pytest.raises(IdiomAlignError, match="Use --tasks lotbench_text"):
            evaluate(model, "lotbench", model_args=model_args)
    assert player.calls == judge.calls == []


def test_judge_arguments_that_the_harness_splits_are_refused(judge):
    split = f"lotbench_judge={CHAT},lotbench_judge_args=model=x,base_url={judge.url},lotbench_rounds=1"
    done = run_lm_eval("--model", "dummy", "--tasks", "lotbench_text", "--metadata", split, check=False)
    assert done.returncode == 1
    assert re.search(r"so base_url would not reach(?s:.*)JSON form", done.stderr)


def test_judge_arguments_can_be_json(judge):
    arguments = {"model": "in-json", "base_url": judge.url}
    for given in (arguments, json.dumps(arguments)):
        results = evaluate(scripted(), "lotbench_text", {"lotbench_judge_args": given}, limit=1)
        assert results["configs"]["lotbench_text"]["metadata"]["signature"]["judge"] == "in-json"


def test_the_template_and_system_instruction_frame_the_player_alone(judge):
    lm = ScriptedLM(lambda request: table.player(request.args[0].removesuffix("<assistant>")))
    evaluate(
        lm, "lotbench_text", apply_chat_template=True, system_instruction="Be witty.", limit=2, num_fewshot=2
    )
    assert all(r.args[0].startswith("<system>Be witty.<user>This is a game") for r in lm.requests)
    assert lm.requests[0].args[1]["until"] == []
    assert not any("witty." in call.text for call in judge.calls)


def test_a_plain_model_is_stopped_before_it_plays_the_other_side():
    lm = scripted()
    evaluate(lm, "lotbench_text", limit=1)
    assert lm.requests[0].args[1]["until"] == list(PLAIN_STOPS)


def test_a_completions_judge_is_cued_and_capped(serve):
    judge = serve(lambda call: " " + table.judge(call.text))
    arguments = judge.chat_args(tokenizer_backend=None, tokenized_requests=False)
    metadata = {
        "lotbench_judge": "local-completions",
        "lotbench_judge_args": arguments,
        "lotbench_repeats": 1,
    }
    assert creativity(evaluate(scripted(), "lotbench_text", metadata)) == CREATIVITY
    assert {(call.text[-7:], call.body["max_tokens"]) for call in judge.calls} == {("\nReply:", 64)}


@pytest.mark.parametrize(("world_size", "limit"), [(2, 3), (2, 1)])
def test_ranks_that_end_in_different_rounds_agree_with_one(world_size, limit):
    results = evaluate_on_ranks(world_size, scripted, "lotbench_text", {"lotbench_repeats": 2}, limit=limit)
    alone = evaluate(scripted(), "lotbench_text", {"lotbench_repeats": 2}, limit=limit)
    assert results["results"]["lotbench_text"] == pytest.approx(alone["results"]["lotbench_text"])
    played = [sorted(s["resps"] for s in run["samples"]["lotbench_text"]) for run in (results, alone)]
    assert played[0] == played[1]
