"""Multiple choice, generation and a judge against llama.cpp's real server.

It runs when `llama-server` is on PATH and LLAMA_TEST_MODEL names a GGUF file of SmolLM2-135M-Instruct.
"""

import os
import shutil
import socket
import subprocess

import pytest

from tests.builder.helpers import WordEmbedder
from tests.support.harness import evaluate
from tests.support.players import ScriptedLM
from tests.support.served import DEMO, TASK, metadata

pytestmark = pytest.mark.skipif(not shutil.which("llama-server"), reason="llama-server is not on PATH")


@pytest.fixture(scope="module")
def arguments():
    """`--model_args` for a server of our own on loopback."""
    if not (model := os.environ.get("LLAMA_TEST_MODEL")):
        pytest.skip("LLAMA_TEST_MODEL names no GGUF file")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    command = [
        "llama-server",
        "-m",
        model,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
        "-c",
        "4096",
        "-np",
        "2",
    ]
    with subprocess.Popen(
        [*command, "-t", "1"], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    ) as server:
        # No wait for it to load: our client has to see that through.
        yield f"model=smol,base_url=http://127.0.0.1:{port}/v1/chat/completions"
        server.terminate()


def run(arguments, task, settings=None, **options):
    settings = DEMO | {"idiomalign_wait": 120} | (settings or {})
    options |= {"model_args": arguments, "gen_kwargs": "max_gen_toks=16", "apply_chat_template": True}
    return evaluate("local-chat-completions", task, settings, **options)


def test_multiple_choice_and_its_reuse(arguments, tmp_path):
    first, second = (run(arguments, TASK, limit=3, use_cache=str(tmp_path / "db")) for _ in range(2))
    usage = metadata(first)["usage"]
    assert usage["replies"] == 3
    assert usage["input_tokens"] > 300
    assert 3 <= usage["output_tokens"] <= 48
    assert metadata(first)["signature"]["decoding"] == "greedy,max_gen_toks=16"
    assert metadata(first)["served_as"]
    assert metadata(second)["usage"] == usage | {"reused": 3}
    assert second["results"] == first["results"]


def test_generation(arguments, monkeypatch):
    monkeypatch.setattr("lm_eval_idiomalign.generation.scorer.load_embedder", lambda spec: WordEmbedder())
    task = "gidiomalign_gen_nogloss_zh_en"
    results = run(arguments, task, limit=2)
    assert [bool(sample["resps"][0][0].strip()) for sample in results["samples"][task]] == [True, True]
    assert metadata(results, task)["usage"]["output_tokens"] >= 2


def test_a_judge(arguments):
    judge = {
        "lotbench_judge": "local-chat-completions",
        "lotbench_judge_args": f"{arguments},max_gen_toks=16",
    }
    rules = {"lotbench_rounds": 1, "lotbench_repeats": 1, "lotbench_judge_check": "no"}
    results = evaluate(ScriptedLM(lambda request: "a teapot"), "lotbench_text", judge | rules, limit=1)
    recorded = metadata(results, "lotbench_text")
    assert recorded["signature"]["judge"] == "smol"
    assert recorded["judge_usage"]["replies"] >= 2
    assert recorded["judge_usage"]["input_tokens"] > 300
