"""The `lm_eval` command against real servers of SmolLM2-135M-Instruct. Each runs if its program is there."""

import os
import shutil
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import pytest
import requests

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import CUT_MARK, Question
from lm_eval_idiomalign.models.budget import OverBudget
from tests.support.harness import evaluate, other_model, run_lm_eval, saved_results, saved_samples
from tests.support.served import DEMO, TASK, metadata, right, score
from tests.support.server import HANG_UP, completion
from tests.support.smol import smol_folder, write_gguf

pytestmark = pytest.mark.slow
WINDOW = 768
GENERATION = "gidiomalign_gen_nogloss_zh_en"


class Served(NamedTuple):
    back_end: str
    arguments: str
    takes_neutral_values: bool = False


@pytest.fixture(autouse=True)
def _litellm_stays_on_loopback(monkeypatch):
    monkeypatch.setenv("LITELLM_LOCAL_MODEL_COST_MAP", "True")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-for-the-loopback-server")


def need(*modules, program=None):
    if missing := [name for name in modules if not find_spec(name)]:
        pytest.skip(f"{missing[0]} is not installed")
    if program and not shutil.which(program):
        pytest.skip(f"{program} is not on PATH")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def running(command, port, env=None):
    """The chat address of a server of our own, once it listens."""
    options = {"env": os.environ | (env or {}), "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(list(map(str, command)), **options) as server:
        try:
            while server.poll() is None:
                with suppress(requests.ConnectionError):
                    requests.get(f"http://127.0.0.1:{port}/", timeout=60)
                    break
                time.sleep(0.2)
            assert server.poll() is None, f"{command[0]} has ended"
            yield f"http://127.0.0.1:{port}/v1/chat/completions"
        finally:
            server.terminate()


@pytest.fixture(scope="module")
def gguf(tmp_path_factory):
    need("gguf")
    return write_gguf(smol_folder(), tmp_path_factory.mktemp("gguf") / "smol.gguf")


@pytest.fixture(scope="module")
def llama_server(request):
    need(program="llama-server")
    port, weights = free_port(), request.getfixturevalue("gguf")
    options = f"--host 127.0.0.1 --port {port} -c {WINDOW} -np 1 -t 1 --offline"
    with running(["llama-server", "-m", weights, *options.split()], port) as url:
        yield Served("local-chat-completions", f"model=smol,base_url={url}", takes_neutral_values=True)


@pytest.fixture(scope="module")
def ollama(request, tmp_path_factory):
    need(program="ollama")
    port, home = free_port(), tmp_path_factory.mktemp("ollama")
    env = {"OLLAMA_HOST": f"127.0.0.1:{port}", "OLLAMA_NO_CLOUD": "1", "OLLAMA_CONTEXT_LENGTH": str(WINDOW)}
    env |= {"HOME": str(home), "OLLAMA_MODELS": str(home / "models")}
    (home / "Modelfile").write_text(f"FROM {request.getfixturevalue('gguf')}\nPARAMETER num_thread 1\n")
    with running(["ollama", "serve"], port, env) as url:
        subprocess.run(["ollama", "create", "smol"], cwd=home, env=os.environ | env, check=True)
        yield Served("local-chat-completions", f"model=smol,base_url={url}")


@pytest.fixture(scope="module")
def transformers_serve():
    need("fastapi", "uvicorn", "openai")
    port, folder = free_port(), smol_folder()
    options = f"--host 127.0.0.1 --port {port} --max-model-len {WINDOW} --dtype float32"
    command = [Path(sys.executable).with_name("transformers"), "serve", folder, *options.split()]
    with running(command, port, {"HF_HUB_OFFLINE": "1"}) as url:
        yield Served("local-chat-completions", f"model={folder},base_url={url}")


@pytest.fixture(scope="module")
def litellm(request):
    need("litellm")
    return Served(
        "litellm", request.getfixturevalue("llama_server").arguments.replace("=smol", "=openai/smol")
    )


@pytest.fixture(params=["llama_server", "litellm", "ollama", "transformers_serve"])
def served(request):
    return request.getfixturevalue(request.param)


def test_multiple_choice_generation_and_a_judge(served, tmp_path):
    env = {
        "IDIOMALIGN_DATA": "demo",
        "IDIOMALIGN_WAIT": "60",
        "IDIOMALIGN_EMBEDDER": "none",
        "LOTBENCH_JUDGE": served.back_end,
        "LOTBENCH_JUDGE_ARGS": f"{served.arguments},max_gen_toks=8",
        "LOTBENCH_JUDGE_CHECK": "no",
        "LOTBENCH_MAX_VOID": "1",
        "LOTBENCH_ROUNDS": "1",
        "LOTBENCH_REPEATS": "1",
    }
    run_lm_eval(
        *("--model", served.back_end, "--model_args", served.arguments, "--apply_chat_template"),
        *("--tasks", f"{TASK},{GENERATION}", "--limit", 2, "--log_samples"),
        *("--gen_kwargs", "max_gen_toks=32,temperature=0", "--output_path", tmp_path),
        env=env,
    )
    results = saved_results(tmp_path)
    for task in (TASK, GENERATION):
        usage, signature = metadata(results, task)["usage"], metadata(results, task)["signature"]
        assert (usage["replies"], usage["empty"], signature["decoding"]) == (2, 0, "greedy,max_gen_toks=32")
        assert usage["input_tokens"] > 80
        assert 2 <= usage["output_tokens"] <= 64
        assert ("server_defaults" not in signature) == served.takes_neutral_values
        assert all(
            each["resps"][0][0].removesuffix(CUT_MARK).strip() for each in saved_samples(tmp_path, task)
        )
    # This player's answers always reach the judge.
    game = ("--tasks", "lotbench_text", "--limit", 1, "--output_path", tmp_path / "game")
    run_lm_eval("--model", "dummy", *game, env=env)
    assert metadata(saved_results(tmp_path / "game"), "lotbench_text")["judge_usage"]["input_tokens"] > 100


def test_the_same_model_passes_the_check_before_its_replies_are_reused(served, tmp_path):
    options = {"gen_kwargs": "max_gen_toks=8", "use_cache": str(tmp_path / "db"), "limit": 3}
    first, second = (
        evaluate(served.back_end, TASK, DEMO, model_args=served.arguments, **options) for _ in "12"
    )
    assert metadata(second)["usage"] == metadata(first)["usage"] | {"reused": 3}


def test_examples_that_do_not_fit_the_window_stop_the_run(served):
    options = {"model_args": served.arguments, "apply_chat_template": True, "fewshot_as_multiturn": True}
    with pytest.raises(IdiomAlignError, match=r"shortened the prompt|leaves no room"):
        evaluate(served.back_end, TASK, DEMO, limit=1, num_fewshot=8, gen_kwargs="max_gen_toks=32", **options)


def test_a_reply_for_which_ollama_forgot_the_prompts_start_is_cut(ollama):
    ask = other_model(ollama.back_end, ollama.arguments).asker({"max_gen_toks": 200, "until": [".", "!"]})
    assert ask([Question("so " * (WINDOW - 12) + "Who are you?")]) == [CUT_MARK]


def over_litellm(server, **settings):
    need("litellm")
    arguments = server.chat_args("openai/m", num_concurrent=1)
    return evaluate("litellm", TASK, DEMO | settings, model_args=arguments, limit=3)


def test_litellm_hides_no_reply_that_broke_off(serve):
    endings = ["error", "abort", "insufficient_system_resource"]
    server = serve(lambda call: completion("No idea, but", endings.pop()) if endings else right(call))
    assert (score(over_litellm(server)), len(server.calls)) == (1, 6)


def test_litellm_hides_no_cut_line_from_the_budget(serve):
    server = serve(lambda _: HANG_UP)
    with pytest.raises(OverBudget):
        over_litellm(server, idiomalign_budget=20_000)
    assert len(server.calls) == 2
