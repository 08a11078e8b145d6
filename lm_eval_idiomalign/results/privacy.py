"""What of a run may be published. Settings pass by an allow-list, so a new one stays private."""

import json
import os
import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from lm_eval_idiomalign.core.secrets import hider, secrets_in
from lm_eval_idiomalign.core.signature import Signature

Setting = str | bool | int | float
LOCAL = "local/"

_PUBLIC = frozenset(
    """add_bos_token batch_size budget_tokens do_sample dtype effort enable_thinking fewshot_seed
    frequency_penalty load_in_4bit load_in_8bit max_completion_tokens max_gen_toks max_length max_model_len
    max_new_tokens max_tokens min_p num_beams presence_penalty quantization random_seed reasoning_effort
    repetition_penalty seed temperature thinking thinking_budget token_cap top_k top_p
    torch_seed type""".split()  # noqa: SIM905
)
_NESTED = ("chat_template_args", "chat_template_kwargs", "extra_body", "reasoning", "thinking")
_WORD = re.compile(r"[\w.:-]{1,24}", re.ASCII)
_PATH = re.compile(r"[/.~\\]|[A-Za-z]:[/\\]|\w+://")


def public_settings(arguments: Mapping[str, Any], prefix: str = "") -> dict[str, Setting]:
    found: dict[str, Setting] = {}
    for key, value in arguments.items():
        if isinstance(value, Mapping) and key in _NESTED:
            found |= public_settings(value, f"{prefix}{key}.")
        elif key in _PUBLIC and isinstance(value, Setting) and _WORD.fullmatch(str(value)):
            found[prefix + key] = value
        elif key == "think_end_token" and value:  # It hides the reasoning from the replies.
            found[key] = True
    return found


def public_signature(signature: Signature, decoding: Mapping[str, Any]) -> Signature:
    """The signature without the values of private generation arguments, or a judge's path or address."""
    public = dict(signature)
    if "decoding" in public:
        known = public_settings(decoding)
        rest = (
            key for key in sorted(decoding) if key not in ("do_sample", "temperature") and decoding[key] != []
        )
        listed = (f"{key}={known.get(key, '…')}" for key in rest if _WORD.fullmatch(key))
        public["decoding"] = ",".join([public["decoding"].split(",")[0], *listed])
    if "judge" in public:
        public["judge"] = public_name(public["judge"])
    return public


def public_name(name: str, *, loaded_here: bool = False) -> str:
    """Hides a path or an address. A server's names may hold slashes, a Hub id only one."""
    is_folder = loaded_here and (name.count("/") > 1 or "\\" in name or os.path.exists(name))
    if not (is_folder or _PATH.match(name)):
        return name
    if "://" in name:
        return "remote model"
    return LOCAL + re.split(r"[/\\]", name.rstrip("/\\"))[-1]


def redactor(arguments: Mapping[str, Any]) -> Callable[[str], str]:
    """Removes the keys, addresses and paths of this machine and run, which a server's error can quote."""
    private = [*secrets_in("", arguments), *_paths_and_hosts(arguments), f"{Path.home()}{os.sep}"]
    # A transcript is JSON, which spells a backslash twice.
    return hider(private + [json.dumps(text, ensure_ascii=False)[1:-1] for text in private])


def _paths_and_hosts(arguments: Mapping[str, Any]) -> Iterator[str]:
    for value in arguments.values():
        if isinstance(value, Mapping):
            yield from _paths_and_hosts(value)
        elif isinstance(value, str):
            for part in filter(_PATH.match, re.split(r"[,=]", value)):
                yield part
                yield from re.findall(r"://([^/]+)", part)
