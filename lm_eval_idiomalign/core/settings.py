"""Settings: each is a key of `lm_eval --metadata` and an environment variable, and the flag wins."""

import os
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import platformdirs

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.secrets import ALREADY_LOGGED, holds_secret

ASKING_KEYS = (
    "idiomalign_wait",
    "idiomalign_max_refused",
    "idiomalign_max_cut",
    "idiomalign_reuse",
    "idiomalign_mixture",
    "idiomalign_budget",
)
"""These say how a run waits, stops and resumes. They change no request."""
KEYS = (
    "idiomalign_data",
    "idiomalign_embedder",
    "idiomalign_languages",
    "idiomalign_prompt",
    "idiomalign_judge",
    "idiomalign_judge_args",
    "idiomalign_judge_check",
    *ASKING_KEYS,
    "lotbench_data",
    "lotbench_triples",
    "lotbench_judge",
    "lotbench_judge_args",
    "lotbench_judge_check",
    "lotbench_judge_threshold",
    "lotbench_max_void",
    "lotbench_rounds",
    "lotbench_repeats",
    "lotbench_clue_every",
)


def setting(key: str, metadata: Mapping[str, Any] | None = None) -> Any:
    """The setting's value, or None where the user gave none."""
    value = (metadata or {}).get(key)
    return os.environ.get(key.upper()) or None if value in (None, "") else value


def switch(key: str, metadata: Mapping[str, Any] | None = None) -> bool | None:
    """A setting that is yes or no."""
    if (given := setting(key, metadata)) is None:
        return None
    word = str(given).lower()
    if word not in ("yes", "true", "on", "1", "no", "false", "off", "0"):
        raise IdiomAlignError(f"{key} must be yes or no, not {given!r}.")
    return word in ("yes", "true", "on", "1")


def number(
    key: str, metadata: Mapping[str, Any] | None, what: str, fits: Callable[[float], bool] = lambda _: True
) -> float | None:
    """A setting that is a number from 0 up. `what` describes those that fit."""
    if (given := setting(key, metadata)) is None:
        return None
    with suppress(TypeError, ValueError):
        if not isinstance(given, bool) and float(given) >= 0 and fits(float(given)):
            return float(given)
    raise IdiomAlignError(f"{key} must be {what}, not {given!r}.")


def share(key: str, metadata: Mapping[str, Any] | None = None) -> float | None:
    return number(key, metadata, "a share from 0 to 1", lambda value: value <= 1)


def cache_dir() -> Path:
    return Path(os.environ.get("IDIOMALIGN_CACHE") or platformdirs.user_cache_dir("lm-eval-idiomalign"))


def check_metadata(metadata: Mapping[str, Any]) -> None:
    """The harness saves `--model_args` and `--metadata` with the results, and ignores misspelt keys."""
    for key, value in metadata.items():
        if holds_secret(key, value):
            raise IdiomAlignError(
                f"'{key}' in --model_args or --metadata holds a secret, which the harness would save with "
                "the results. Put it in the environment instead: OPENAI_API_KEY or HF_TOKEN for the model, "
                "IDIOMALIGN_JUDGE_API_KEY or LOTBENCH_JUDGE_API_KEY for a judge, IDIOMALIGN_EMBEDDER_API_KEY "
                f"for the embedder, IDIOMALIGN_HEADERS for a gateway. {ALREADY_LOGGED}"
            )
        if key.lower().startswith(("idiomalign_", "gidiomalign_", "lotbench_")) and key not in KEYS:
            raise IdiomAlignError(f"'{key}' in --metadata is not a setting. They are: {', '.join(KEYS)}.")


def json_form(judge: str) -> str:
    """How a judge and its arguments are given in `--metadata`."""
    arguments = "model=gpt-4o-mini,num_concurrent=16"
    return f"""--metadata '{{"{judge}": "openai-chat-completions", "{judge}_args": "{arguments}"}}'"""
