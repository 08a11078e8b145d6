"""Anthropic, gateways and keys, in whole runs of the harness."""

import json
from itertools import count

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from tests.support.harness import evaluate, run_lm_eval
from tests.support.served import TASK, right
from tests.support.server import anthropic_message, error

pytestmark = pytest.mark.slow

KEY = "sk-live-0123456789"


@pytest.fixture(autouse=True)
def _set_up(monkeypatch):
    monkeypatch.setenv("IDIOMALIGN_DATA", "demo")
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)


def run(server, back_end="local-chat-completions", arguments=None, **options):
    model_args = server.chat_args(**arguments or {})
    return evaluate(back_end, TASK, model_args=model_args, **options)["results"][TASK]


def test_anthropic_with_thinking_blocks(serve):
    server = serve(
        lambda call: anthropic_message({"type": "thinking", "thinking": "A?"}, "Answer: ", right(call))
    )
    assert run(server, "anthropic-chat", limit=4)["acc,none"] == 1
    assert "stop_sequences" not in server.calls[0].body


def test_a_key_in_gen_kwargs_is_refused_before_any_call(serve):
    server = serve(right)
    with pytest.raises(IdiomAlignError, match="logged it already") as caught:
        run(server, gen_kwargs=f"api_key={KEY}")
    assert KEY not in str(caught.value)
    assert not server.calls


def test_an_echoed_key_reaches_no_file_or_log(serve, tmp_path, cache):
    calls = count()
    server = serve(lambda call: error(500, str(call.headers)) if next(calls) < 2 else str(call.headers))
    done = run_lm_eval(
        *("--model", "local-chat-completions", "--model_args", server.chat_args(), "--tasks", TASK),
        *("--limit", 3, "--log_samples", "--output_path", tmp_path),
        env={"IDIOMALIGN_HEADERS": f"X-Gate: {KEY[::-1]}"},
    )
    files = [
        path.read_bytes() for folder in (tmp_path, cache) for path in folder.rglob("*") if path.is_file()
    ]
    everything = b"".join([*files, (done.stdout + done.stderr).encode()])
    assert b"Bearer [removed]" in everything
    assert KEY.encode() not in everything
    assert KEY[::-1].encode() not in everything


def test_another_tasks_failure_shows_no_key(serve, tmp_path):
    (tmp_path / "rows.json").write_text(json.dumps([{"text": str(n)} for n in range(8)]))
    task = {
        "task": "another",
        "dataset_path": "json",
        "dataset_kwargs": {"data_files": {"test": str(tmp_path / "rows.json")}, "cache_dir": str(tmp_path)},
        "test_split": "test",
        "output_type": "generate_until",
        "doc_to_text": "text",
        "doc_to_target": "text",
    }
    (tmp_path / "another.yaml").write_text(json.dumps(task))
    server = serve(lambda call: error(500, "Down") if call.text.isdigit() else right(call))
    done = run_lm_eval(
        *("--model", "local-chat-completions", "--model_args", server.chat_args(num_concurrent=4)),
        *("--tasks", f"another,{TASK}", "--include_path", tmp_path, "--apply_chat_template"),
        check=False,
    )
    assert done.returncode
    assert "Bearer [removed]" in done.stderr
    assert KEY not in done.stdout + done.stderr


def test_a_back_end_with_its_own_call_sends_a_gateways_header_too(serve, monkeypatch):
    monkeypatch.setenv("IDIOMALIGN_HEADERS", "X-Gate: pass-0123456789")
    server = serve(right)
    arguments = {"tokenizer_backend": None, "tokenized_requests": False}
    assert run(server, "local-completions", arguments, limit=2)["acc,none"] == 1
    assert {(call.header("X-Gate"), call.header("Authorization")) for call in server.calls} == {
        ("pass-0123456789", f"Bearer {KEY}")
    }
