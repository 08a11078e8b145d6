"""llama.cpp's server on loopback, asked directly: no harness, sorted prompts and every slot busy."""

import atexit
import os
import socket
import subprocess
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import requests

from benchmarks.rows._plain_tasks import Answers
from lm_eval_idiomalign.core.authors_prompt import LETTERS

_SLOT_TOKENS = 512
_TOP_TOKENS = 100  # The server cannot score a given text, so the letters are read from the likeliest tokens.
# It sends no likelihoods if it writes part of a character. The bias prevents that, and leaves them unchanged.
_ONE_TOKEN = {"n_predict": 1, "n_probs": _TOP_TOKENS, "logit_bias": [[" A", 100]]}


def _start(weights: Path, slots: int, options: str) -> str:
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    usual = f"--host 127.0.0.1 --port {port} -t {os.cpu_count()} -np {slots} -c {slots * _SLOT_TOKENS}"
    server = subprocess.Popen(["llama-server", "-m", str(weights), *usual.split(), *options.split()])
    atexit.register(server.kill)
    address = f"http://127.0.0.1:{port}"
    while server.poll() is None:
        try:
            requests.get(f"{address}/health", timeout=60).raise_for_status()
            return address
        except requests.RequestException:
            time.sleep(0.1)
    raise RuntimeError("llama-server ended before it was ready.")


def served(
    weights: Path, slots: int, options: str, prompts: dict[str, list[int]], reply_tokens: int | None
) -> Callable[[], Answers]:
    """The job: a greedy reply to each prompt, or with no `reply_tokens` the likelihood of each letter."""
    address = _start(weights, slots, options)
    asked = {"n_predict": reply_tokens} if reply_tokens else _ONE_TOKEN

    def ask(text: str) -> Answers:
        body: dict[str, Any] = {"prompt": prompts[text], "temperature": 0, "cache_prompt": True, **asked}
        response = requests.post(f"{address}/completion", json=body, timeout=600)
        response.raise_for_status()
        answer: dict[str, Any] = response.json()
        if reply_tokens:
            return {(text, ""): answer["content"]}
        top = {row["token"]: row["logprob"] for row in answer["completion_probabilities"][0]["top_logprobs"]}
        return {(text, f" {letter}"): top[f" {letter}"] for letter in LETTERS}

    def job() -> Answers:
        with ThreadPoolExecutor(slots) as pool:
            return {key: value for found in pool.map(ask, sorted(prompts)) for key, value in found.items()}

    return job
