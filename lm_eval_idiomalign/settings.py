"""Settings: each is a key of `lm_eval --metadata` and an environment variable, and the flag wins."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import platformdirs

from lm_eval_idiomalign.errors import IdiomAlignError

KEYS = (
    "idiomalign_data",
    "idiomalign_embedder",
    "lotbench_data",
    "lotbench_triples",
    "lotbench_judge",
    "lotbench_judge_args",
    "lotbench_rounds",
    "lotbench_repeats",
    "lotbench_clue_every",
)

_SECRET_NAME = (
    r"(?:[\w-]{0,40}(?:api[-_]?key|secret|password)|(?:auth_|hf_|access_|use_auth_)?token|authorization)"
)
_SECRET_KEY = re.compile(_SECRET_NAME, re.I)
_SECRET_IN_TEXT = re.compile(
    rf"""(?:^|[,?&{{\s"'-])(?:{_SECRET_NAME}|key)["']?\s*[=:]\s*(?!["']?(?:empty|none|true|false)\b)[^\s,]"""
    r"|://[^/\s@]+:[^/\s@]+@",
    re.I,
)


def setting(key: str, metadata: Mapping[str, Any] | None = None) -> Any:
    """The setting's value, or None where the user gave none."""
    value = (metadata or {}).get(key)
    return os.environ.get(key.upper()) or None if value in (None, "") else value


def cache_dir() -> Path:
    return Path(os.environ.get("IDIOMALIGN_CACHE") or platformdirs.user_cache_dir("lm-eval-idiomalign"))


def holds_secret(name: str, value: object) -> bool:
    """Whether an argument is, or contains, a key or a password."""
    if isinstance(value, Mapping):
        return any(holds_secret(str(key), inner) for key, inner in value.items())
    if value is None or isinstance(value, bool) or str(value).lower() in ("", "empty", "none"):
        return False
    return bool(_SECRET_KEY.fullmatch(name) or (isinstance(value, str) and _SECRET_IN_TEXT.search(value)))


def check_metadata(metadata: Mapping[str, Any]) -> None:
    """The harness saves `--model_args` and `--metadata` with the results, and ignores misspelt keys."""
    for key, value in metadata.items():
        if holds_secret(key, value):
            raise IdiomAlignError(
                f"'{key}' in --model_args or --metadata holds a secret, which the harness would save with "
                "the results. Put it in the environment instead: OPENAI_API_KEY or HF_TOKEN for the model, "
                "LOTBENCH_JUDGE_API_KEY for the judge, IDIOMALIGN_EMBEDDER_API_KEY for the embedder."
            )
        if key.lower().startswith(("idiomalign_", "gidiomalign_", "lotbench_")) and key not in KEYS:
            raise IdiomAlignError(f"'{key}' in --metadata is not a setting. They are: {', '.join(KEYS)}.")
