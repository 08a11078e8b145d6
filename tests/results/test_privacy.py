import pytest

from lm_eval_idiomalign.report.leaderboard import thinking_mode
from lm_eval_idiomalign.results.privacy import public_name, public_settings


@pytest.mark.parametrize(
    ("name", "loaded_here", "public"),
    [
        ("Qwen/Qwen3-8B", True, "Qwen/Qwen3-8B"),
        ("/data/me/run-3/", False, "local/run-3"),
        ("~/run-3", False, "local/run-3"),
        ("../run-3", False, "local/run-3"),
        ("C:\\Users\\me\\run-3", False, "local/run-3"),
        ("models\\me\\run-3", True, "local/run-3"),
        ("data/me/run-3", True, "local/run-3"),
        ("accounts/fireworks/models/llama", False, "accounts/fireworks/models/llama"),
        ("http://gpu-4.internal:8000/v1", False, "remote model"),
        ("s3://bucket/run-3", True, "remote model"),
    ],
)
def test_names(name, loaded_here, public):
    assert public_name(name, loaded_here=loaded_here) == public


def test_only_listed_settings_with_plain_values_pass():
    given = {
        "dtype": "bfloat16",
        "quantization": "/opt/q.json",
        "cache_dir": "cache",
        "base_url": "http://gpu-4:8000",
        "extra_body": {"chat_template_kwargs": {"enable_thinking": False}, "user": "me"},
    }
    assert public_settings(given) == {
        "dtype": "bfloat16",
        "extra_body.chat_template_kwargs.enable_thinking": False,
    }


@pytest.mark.parametrize(
    ("thought", "arguments", "mode"),
    [
        (0, {}, "not seen"),
        (0, {"enable_thinking": False}, "off"),
        (0, {"enable_thinking": False, "think_end_token": "</think>"}, "off"),
        (0, {"think_end_token": "</think>"}, "on"),
        (0, {"reasoning_effort": "high"}, "on"),
        (0, {"thinking": {"type": "disabled"}}, "off"),
        (0.9, {"enable_thinking": False}, "on"),
        (0.2, {}, "in 20% of replies"),
    ],
)
def test_thinking_mode(thought, arguments, mode):
    assert thinking_mode(thought, public_settings(arguments)) == mode
