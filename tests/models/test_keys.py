"""Keys go to their own server and nowhere else."""

import os
import subprocess
import sys

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.secrets import hide, holds_secret
from tests.models.chatting import ask, client_for, numbered
from tests.results.making import idiomalign, save
from tests.support.served import DEMO, right
from tests.support.server import anthropic_message, error

KEY = "sk-live-0123456789"
NAMES = "key api_key api_token bearer_token access_key token auth_token client_secret aws_secret_access_key"
HEADERS = "Authorization X-Auth-Token Ocp-Apim-Subscription-Key Helicone-Auth api-key x-goog-api-key Cookie"


@pytest.mark.parametrize(
    "arguments",
    [
        *({name: KEY} for name in NAMES.split()),
        *({"judge_args": f"model=m,{name}={KEY}"} for name in NAMES.split()),
        *({"header": {name: KEY}} for name in HEADERS.split()),
        *({"header": f'{{"{name}": "{KEY}"}}'} for name in HEADERS.split()),
        *({"base_url": f"http://host/v1?a=1&{name}={KEY}"} for name in ("code", "key", "sig", "api-key")),
        {"base_url": f"http://user:{KEY}@host/v1"},
        {"extra_body": {"fallbacks": [{"api_key": KEY}]}},
    ],
)
def test_a_secret_is_found(arguments):
    assert holds_secret("", arguments)


def test_harmless_arguments_are_not_secrets():
    assert not holds_secret(
        "",
        {
            "api_key": "EMPTY",
            "header": {"Authorization": "Bearer EMPTY", "X-Title": "idioms"},
            "args": "eos_token=</s>,think_end_token=</think>,max_tokens=5,trust_remote_code=yes,token=True",
            "prompt_cache_key": "idioms",
            "base_url": "http://host:8000/v1?api-version=1",
        },
    )


def test_a_key_that_is_a_word_stays_in_a_reply(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "whatever")
    monkeypatch.setenv("HF_TOKEN", KEY)
    assert hide(f"whatever {KEY} /home/someone", ["/home/someone"]) == "whatever [removed] [removed]"


@pytest.mark.parametrize("end", ["\r", "\n", "\r\n"])
def test_a_line_end_after_a_key_is_ignored(serve, monkeypatch, end):
    monkeypatch.setenv("OPENAI_API_KEY", KEY + end)
    server = serve(lambda _: "B")
    ask(client_for(server))
    assert server.calls[0].header("Authorization") == f"Bearer {KEY}"


def test_a_key_that_cannot_be_sent_is_not_quoted(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", f"{KEY}\nsecond line")
    with pytest.raises(IdiomAlignError, match="a character that no key has") as caught:
        client_for(serve(str))
    assert KEY not in str(caught.value)


@pytest.mark.parametrize("key", [KEY, "sk-12", "sesame"])
@pytest.mark.parametrize("status", [401, 500])
def test_a_failure_with_several_in_flight_shows_no_key(serve, monkeypatch, caplog, status, key):
    monkeypatch.setenv("OPENAI_API_KEY", key)
    server = serve(lambda call: error(status, f"Failed with {call.header('Authorization')}"))
    with caplog.at_level("DEBUG"), pytest.raises(IdiomAlignError, match="Failed with Bearer") as caught:
        ask(client_for(server, wait=0.05), *numbered(8))
    assert key not in f"{caught.getrepr(style='native')}{caplog.text}"


def test_a_gateways_header_is_sent_and_its_echo_is_hidden(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    monkeypatch.setenv(
        "IDIOMALIGN_HEADERS", "X-Gate: pass-0123456789\r\n\nHelicone-Auth: Bearer sk-h-0123456\n"
    )
    server = serve(lambda call: " ".join(map(call.header, ("Authorization", "X-Gate", "Helicone-Auth"))))
    assert ask(client_for(server))[0].text == "Bearer [removed] [removed] Bearer [removed]"
    assert server.calls[0].header("X-Gate") == "pass-0123456789"
    monkeypatch.setenv("IDIOMALIGN_HEADERS", KEY)
    with pytest.raises(
        IdiomAlignError, match=r"^Line 1 of IDIOMALIGN_HEADERS must be written `Name: value`.$"
    ):
        client_for(server)


@pytest.mark.parametrize("back_end", ["local-chat-completions", "anthropic-chat"])
def test_the_sdks_take_nothing_from_the_environment(serve, monkeypatch, back_end):
    other = serve(str)
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{provider}_BASE_URL", other.url)
        monkeypatch.setenv(f"{provider}_CUSTOM_HEADERS", "X-Extra: unasked")
        for name in ("ORG_ID", "PROJECT_ID", "AUTH_TOKEN", "ADMIN_KEY"):
            monkeypatch.setenv(f"{provider}_{name}", "unasked")
    monkeypatch.setenv("ANTHROPIC_API_KEY", KEY)
    server = serve(lambda _: anthropic_message("B") if back_end == "anthropic-chat" else "B")
    ask(client_for(server, back_end))
    assert "unasked" not in str(server.calls[0].headers)
    assert server.calls[0].header("Authorization") is None
    assert not other.calls


def test_other_libraries_logs_and_tracebacks_show_no_key():
    code = """
import logging, os
from lm_eval_idiomalign.core.secrets import hide_in_logs, raise_hidden
hide_in_logs()
error = ValueError(f"Invalid header {os.environ['OPENAI_API_KEY']!r}")
logging.getLogger("asyncio").error("Never retrieved: %r", error, exc_info=error)
last = KeyError("the end")
last.__cause__ = error
raise_hidden(last)
"""
    env = os.environ | {"OPENAI_API_KEY": KEY + "\r"}
    shown = subprocess.run([sys.executable, "-c", code], env=env, capture_output=True, text=True).stderr
    assert (shown.count("[removed]"), KEY in shown, "KeyError: 'the end'" in shown) == (3, False, True)


@pytest.mark.slow
def test_a_variable_that_only_sounds_secret_changes_no_reply_and_no_submission(serve, monkeypatch, tmp_path):
    monkeypatch.setenv("THINK_END_TOKEN", "</think>")
    monkeypatch.setenv("ANSWER_KEY", "The answer is ")
    server = serve(lambda call: f"<think>A or B?</think>The answer is {right(call)}.")
    save(tmp_path / "run", "local-chat-completions", "gidiomalign_mcq", DEMO, model_args=server.chat_args())
    idiomalign("submit", tmp_path / "run", "--out", tmp_path / "packed")
    assert "acc 1.0000" in idiomalign("verify", tmp_path / "packed", "--data", "demo")
