"""Pace against loopback servers: two that allow 30 requests a second at 0.5 s each, and one with one slot.

The rows time our defaults beside the stock harness at the best `num_concurrent`, which a user must guess.
`python -m benchmarks.rows.pace [PYTHON]` prints what the servers saw, from first request to last reply.
PYTHON is an interpreter that has inspect-ai and openai; with it, the table includes Inspect.
"""

import subprocess
import sys
import tempfile
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks.measure import Row
from tests.support.server import ModelServer, completion, error

RATE, LATENCY, REQUESTS = 30, 0.5, 600
SLOT_LATENCY, SLOT_TIMEOUT, SLOT_REQUESTS = 0.25, 2, 60
GOAL = 0.95

_INSPECT = """
import sys
from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
url, count, logs = sys.argv[1:]
task = Task([Sample(f"Question {n}") for n in range(int(count))])
[log] = eval(task, model="openai-api/local/scripted", model_base_url=url, model_args={"api_key": "unused"},
             log_dir=logs, display="none")
sys.exit(log.status != "success")
"""


class _Limited(ModelServer):
    """`kind` is `window` (30 in any second), `bucket` (refilled at 30 a second, holding 30) or `slot`."""

    def __init__(self, kind: str) -> None:
        super().__init__(self._reply)
        self.kind = kind
        self.refusals = self.late = 0
        self.starts: list[float] = []
        self.ends: list[float] = []
        self._lock, self._slot = threading.Lock(), threading.Lock()
        self._admitted: deque[float] = deque(maxlen=RATE)
        self._level, self._filled = float(RATE), time.monotonic()

    @property
    def share(self) -> float:
        """Replies a second, over the most that the server can keep up."""
        limit = 1 / SLOT_LATENCY if self.kind == "slot" else RATE
        return len(self.ends) / (max(self.ends) - min(self.starts)) / limit

    def _reply(self, _: Any) -> Any:
        with self._lock:
            self.starts.append(start := time.monotonic())
            if not self._admits(start):
                self.refusals += 1
                return error(429, "Rate limit reached", {"Retry-After": "1"})
        if self.kind == "slot":
            with self._slot:
                time.sleep(SLOT_LATENCY)
        else:
            time.sleep(LATENCY)
        self.ends.append(end := time.monotonic())
        self.late += end - start > SLOT_TIMEOUT
        reply = completion("B", id="0", model="scripted", object="chat.completion", created=0)
        reply.body["choices"][0]["message"]["role"] = "assistant"
        return reply

    def _admits(self, now: float) -> bool:
        if self.kind == "bucket":
            self._level, self._filled = min(RATE, self._level + RATE * (now - self._filled)), now
            admitted = self._level >= 1
            self._level -= admitted
            return admitted
        if self.kind == "window" and len(self._admitted) == RATE and now - self._admitted[0] < 1:
            return False
        self._admitted.append(now)
        return True


def _back_end(server: _Limited, more: dict[str, int]) -> Any:
    from lm_eval.models.openai_completions import LocalChatCompletion

    timeout = {"timeout": SLOT_TIMEOUT} if server.kind == "slot" else {}
    return LocalChatCompletion(
        model="scripted", base_url=f"{server.url}/v1/chat/completions", **timeout, **more
    )


def _turns(count: int) -> list[list[dict[str, str]]]:
    return [[{"role": "user", "content": f"Question {n}"}] for n in range(count)]


def _ours(server: _Limited, count: int) -> Callable[[], list[str]]:
    from lm_eval_idiomalign.harness.back_ends import adapter
    from lm_eval_idiomalign.models.back_end import BackEnd
    from lm_eval_idiomalign.models.decoding import STOCK_SEED, Query

    lm = _back_end(server, {})
    call = adapter.connect(BackEnd(lm), {}, "", STOCK_SEED)
    queries = [Query(lm.apply_chat_template(turns), {"max_gen_toks": 256}) for turns in _turns(count)]

    def job() -> list[str]:
        texts: list[str] = []
        call.write(queries, lambda _, reply: texts.append(reply.text))
        return texts

    return job


def _stock(server: _Limited, count: int, **more: int) -> Callable[[], list[str]]:
    from lm_eval.api.instance import Instance

    lm = _back_end(server, more)
    requests = [Instance("generate_until", {}, (lm.apply_chat_template(t), {}), 0) for t in _turns(count)]
    return lambda: lm.generate_until(requests)


def _inspect(python: str, server: _Limited, count: int) -> Callable[[], None]:
    def job() -> None:
        with tempfile.TemporaryDirectory() as logs:
            subprocess.run(
                [python, "-c", _INSPECT, f"{server.url}/v1", str(count), logs], check=True, cwd=logs
            )

    return job


def rows(scale: int) -> Iterator[Row]:
    count = REQUESTS * scale
    yield Row(
        f"Pace, {count} requests at {RATE} a second",
        ours=lambda: _ours(_Limited("bucket"), count),
        baseline=lambda: _stock(_Limited("bucket"), count, num_concurrent=int(RATE * LATENCY)),
        max_seconds=count / RATE / GOAL,
    )


def main(inspect_python: str | None = None) -> None:
    clients: dict[str, Callable[[_Limited, int], Callable[[], Any]]] = {
        "ours": _ours,
        "stock harness": lambda server, _: _stock(server, 12),  # One at a time, so a few show its rate.
        "stock harness, num_concurrent=64": partial(_stock, num_concurrent=64),
    }
    if inspect_python:
        clients["Inspect"] = partial(_inspect, inspect_python)
    print(f"| Server | Client | Share of the limit | Refusals | Replies slower than {SLOT_TIMEOUT} s |")
    print("| --- | --- | --- | --- | --- |")
    for kind in ("bucket", "window", "slot"):
        for name, client in clients.items():
            server = _Limited(kind)
            try:
                client(server, SLOT_REQUESTS if kind == "slot" else REQUESTS)()
                share = f"{server.share:.0%}"
            except Exception as failure:
                share = f"dies ({type(failure).__name__})"
            print(f"| {kind} | {name} | {share} | {server.refusals} | {server.late} |", flush=True)
            server.close()


if __name__ == "__main__":
    main(*sys.argv[1:])
