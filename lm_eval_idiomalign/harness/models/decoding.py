"""Generation settings, made to mean the same on every back end."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.secrets import ALREADY_LOGGED, holds_secret
from lm_eval_idiomalign.core.text import digest

DEFAULT_CAP = 8192
STOCK_SEED = 1234
"""The harness's, for its API back ends and for few-shot examples."""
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


def gives_cap(given: Mapping[str, Any]) -> bool:
    return not given.keys().isdisjoint(("max_gen_toks", *_CAP_NAMES))


def is_sampled(settings: Mapping[str, Any]) -> bool:
    return bool(settings.get("do_sample") or settings.get("temperature"))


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
class Sent:
    """How the requests that were made with one set of settings really went out."""

    temperatures: set[float | None] = field(default_factory=set)
    """None where the provider forbade one, and used its own."""
    least_cap: int | None = None
    dropped: set[str] = field(default_factory=set)

    def add(self, reply: Reply) -> None:
        if reply.decoding:  # A request that got no further than a filter has none.
            self.temperatures.add(reply.decoding.get("temperature"))
            self.dropped.update(reply.decoding.get("dropped", ()))
        if reply.cap and (self.least_cap is None or reply.cap < self.least_cap):
            self.least_cap = reply.cap

    def merge(self, other: "Sent") -> None:
        self.temperatures |= other.temperatures
        self.dropped |= other.dropped
        self.least_cap = min(filter(None, (self.least_cap, other.least_cap)), default=None)

    def describe(self, settings: Mapping[str, Any]) -> str:
        """For a signature."""
        rest = {k: v for k, v in settings.items() if k not in ("do_sample", "temperature") and v != []}
        if "stop" in self.dropped or "stop_sequences" in self.dropped:
            rest.pop("until", None)
        if self.least_cap and self.least_cap < rest.get("max_gen_toks", 0):
            rest["lowered_to"] = self.least_cap
        methods = sorted(map(_method, self.temperatures or [settings.get("temperature", 0)]))
        return ",".join(["+".join(methods), *(f"{key}={value!r}" for key, value in sorted(rest.items()))])


def _method(temperature: float | None) -> str:
    if temperature is None:
        return "temperature=provider's"
    return f"temperature={temperature:g}" if temperature else "greedy"
