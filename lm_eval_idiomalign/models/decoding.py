"""A query to a back end, and generation settings that mean the same on every one."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.secrets import ALREADY_LOGGED, holds_secret
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.models.back_end import Context

DEFAULT_CAP = 8192
STOCK_SEED = 1234
"""The harness's, for its API back ends and for few-shot examples."""
STOP_NAMES = ("stop", "stop_sequences")
NEUTRAL = "neutral"
"""In a reply's `decoding`: the server was told to apply no settings of its own, and listened."""
_CAP_NAMES = ("max_new_tokens", "max_tokens", "max_completion_tokens")


def merged(defaults: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    """The settings with one name for the cap, and with `do_sample` and `temperature` in agreement."""
    if holds_secret("", given):
        raise IdiomAlignError(
            f"--gen_kwargs holds a secret, which would be saved with the results. Put it in the environment "
            f"instead. {ALREADY_LOGGED}"
        )
    settings = {**defaults, **given}
    for name in _CAP_NAMES:
        if name in settings:
            settings["max_gen_toks"] = settings.pop(name)
    temperature = float(settings.get("temperature", 0))
    sampling = given.get("do_sample", temperature > 0) and given.get("temperature") != 0
    return settings | {"do_sample": bool(sampling), "temperature": (temperature or 1.0) if sampling else 0.0}


def stop_strings(settings: Mapping[str, Any]) -> list[str]:
    until = settings.get("until") or []
    return [until] if isinstance(until, str) else list(filter(None, until))


def gives_cap(given: Mapping[str, Any]) -> bool:
    return not given.keys().isdisjoint(("max_gen_toks", *_CAP_NAMES))


def is_sampled(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("do_sample") or settings.get("temperature"))


def neutral_fields(settings: Mapping[str, Any]) -> dict[str, float]:
    """The values that switch off what a server would take from the model's generation_config."""
    penalties = {"repetition_penalty": 1, "repeat_penalty": 1, "presence_penalty": 0, "frequency_penalty": 0}
    return {**penalties, **({"top_p": 1, "top_k": -1, "min_p": 0} if is_sampled(settings) else {})}


def chosen_fields(settings: Mapping[str, Any]) -> frozenset[str]:
    """The fields of a request that the user chose, and that we may therefore not drop."""
    return frozenset(settings) - (set() if is_sampled(settings) else {"temperature"})


def request_seed(settings: Mapping[str, Any], run_seed: int, own_seed: int = STOCK_SEED) -> int:
    """The seed that a server is sent. `own_seed` is the back end's."""
    if "seed" in settings:
        return int(settings["seed"])
    # Hashed, or the second repeat under one --seed would be the first under the next.
    return own_seed if run_seed == STOCK_SEED else int(digest([own_seed, run_seed], 7), 16)


@dataclass
class Query:
    context: Context
    settings: Mapping[str, Any]
    picture: bytes | None = None
    repeat: int = 0
    tag: str = ""
    origin: Any = field(default=None, repr=False)
    """The harness's request, if it stands for one."""
    continuation: str = ""
    """The text whose likelihood is asked for, in place of a reply."""
    read: Callable[[str], object] | None = field(default=None, repr=False)
    """The answer that its task finds in a reply."""

    @property
    def cap(self) -> int:
        """The token cap that was asked for."""
        return int(self.settings.get("max_gen_toks", DEFAULT_CAP))

    @property
    def name(self) -> str:
        """What an error calls this prompt; empty if it has no name."""
        return f"{self.origin.task_name} item {self.origin.doc_id}" if self.origin else ""

    def settings_with(self, cap: int) -> dict[str, Any]:
        # A list of its own, because back ends append to it.
        return {**self.settings, "until": stop_strings(self.settings), "max_gen_toks": cap}


OnReply = Callable[[int, Reply], None]
"""Takes a prompt's index and its reply, as soon as that arrives."""
Likelihood = tuple[float, bool]
OnLikelihood = Callable[[int, Likelihood], None]
SeedOf = Callable[[Query], int]
