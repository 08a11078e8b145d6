"""What a model's replies cost and how they were asked for. A run stops here if too many are lost."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply, thinking
from lm_eval_idiomalign.core.settings import share
from lm_eval_idiomalign.core.text import one_line
from lm_eval_idiomalign.models.decoding import DEFAULT_CAP, STOP_NAMES, stop_strings

_log = logging.getLogger("lm_eval.idiomalign")

USAGE = ("replies", "reused", "refused", "cut", "empty", "input_tokens", "output_tokens", "reasoning_tokens")
_DEFAULTS = {"max_refused": 0.1, "max_cut": 0.05}
_ENOUGH = 100
_NOTES = {
    "reused": "were reused from earlier runs.",
    "refused": "were refused by the provider's filter.",
    "empty": "were empty.",
    "cut": "looped or ran into the token cap. To give a reasoning model more room, raise max_gen_toks in {}, "
    "and the model's window.",
}


class TooManyRefused(IdiomAlignError):
    """The provider's filter withheld more replies than the limit allows."""


class Tally:
    """One model's replies in one run, live or from a batch."""

    def __init__(self, model: str, settings: Mapping[str, Any], *, is_server: bool) -> None:
        self.model, self.is_server = model, is_server
        given = {name: share(f"idiomalign_{name}", settings) for name in _DEFAULTS}
        self.chosen_limits = {name: limit for name, limit in given.items() if limit is not None}
        self.limits = _DEFAULTS | self.chosen_limits
        self.cap_option = "--gen_kwargs"
        self.cap_given = False
        """Whether a cap in the settings is the user's even if it equals the default."""
        self.usage: dict[str, Counter[str]] = defaultdict(Counter)
        """By subtask."""
        self.served_as: set[str] = set()
        self._sent: dict[str, Sent] = defaultdict(Sent)
        self._replies = self._refused = self._cut = 0

    def count(self, reply: Reply, subtask: str, settings: Mapping[str, Any], *, reused: bool = False) -> None:
        usage, blank = self.usage[subtask], not reply.text.strip()
        usage.update(replies=1, reused=int(reused))
        if reply.ending != "answered" or blank:
            usage["empty" if reply.ending == "answered" else reply.ending] += 1
        if used := reply.tokens:
            usage.update(input_tokens=used.input, output_tokens=used.output, reasoning_tokens=used.reasoning)
        self.sent(settings).add(reply)
        self.served_as |= {reply.model} if reply.model else set()
        self._replies += 1
        self._refused += reply.ending == "refused"
        if self.is_server and reply.ending == "cut" and (blank or thinking(reply.text)):
            cap = settings.get("max_gen_toks", DEFAULT_CAP)
            chosen = cap != DEFAULT_CAP or (self.cap_given and "max_gen_toks" in settings)
            self._cut += not chosen or reply.room < cap

    def sent(self, settings: Mapping[str, Any]) -> "Sent":
        """How the requests with these settings went out, over all of the run's tasks."""
        return self._sent[repr(sorted(each for each in settings.items() if each[0] != "until"))]

    @property
    def dropped(self) -> set[str]:
        return {name for sent in self._sent.values() for name in sent.dropped}

    def merge(self, other: "Tally") -> None:
        """Add another rank's."""
        for subtask, counts in other.usage.items():
            self.usage[subtask].update(counts)
        for key, sent in other._sent.items():
            self._sent[key].merge(sent)
        self.served_as |= other.served_as

    def check(self) -> None:
        if self._replies < _ENOUGH:
            return
        if self._refused > self.limits["max_refused"] * self._replies:
            raise TooManyRefused(
                f"The provider's filter refused {self._refused} of {self._replies} requests to {self.model}, "
                "so a score would measure the filter. Relax it and run again, or set "
                "idiomalign_max_refused=1 to score refusals as wrong; the replies so far are kept."
            )
        if self._cut > self.limits["max_cut"] * self._replies:
            raise IdiomAlignError(
                f"{self._cut} of {self._replies} replies of {self.model} ran out of tokens before they "
                f"answered. Give it more with max_gen_toks=32768 in {self.cap_option} and a window that "
                "holds them, or set idiomalign_max_cut=1 to score them as unfinished; the replies so far are "
                "kept."
            )

    def report(self) -> None:
        counts = sum(self.usage.values(), Counter[str]())
        for name, note in _NOTES.items():
            if counts[name]:
                told = note.format(self.cap_option)
                _log.warning("%d of %d replies of %s %s", counts[name], counts["replies"], self.model, told)
        if len(self.served_as) > 1:
            names = one_line(", ".join(sorted(self.served_as)[:5]))
            _log.warning(
                "The replies of %s name several models, and are scored as one: %s.", self.model, names
            )


@dataclass
class Sent:
    """How the requests that were made with one set of settings really went out."""

    temperatures: set[float | None] = field(default_factory=set)
    """None where the provider forbade one, and used its own."""
    least_cap: int | None = None
    dropped: set[str] = field(default_factory=set)
    fields: dict[str, Any] = field(default_factory=dict)
    """As they stood in a body."""

    def add(self, reply: Reply) -> None:
        if reply.decoding:  # A request that got no further than a filter has none.
            self.temperatures.add(reply.decoding.get("temperature"))
            self.dropped.update(reply.decoding.get("dropped", ()))
            self.fields |= reply.decoding
        if reply.cap and (self.least_cap is None or reply.cap < self.least_cap):
            self.least_cap = reply.cap

    def merge(self, other: "Sent") -> None:
        self.temperatures |= other.temperatures
        self.dropped |= other.dropped
        self.fields |= other.fields
        self.least_cap = min(filter(None, (self.least_cap, other.least_cap)), default=None)

    def describe(self, settings: Mapping[str, Any]) -> str:
        """For a signature: each of the settings as it was sent."""
        stops = stop_strings(settings)
        sent = self.fields.get("stop", self.fields.get("stop_sequences", stops))
        kept = [stop for stop in stops if stop in sent] if self.dropped.isdisjoint(STOP_NAMES) else []
        # Each repeat of a game has a seed of its own.
        changed = {k: v for k, v in self.fields.items() if k != "seed" and v != settings.get(k, v)}
        rest = {**settings, **changed, **({} if kept == stops else {"until": kept})}
        unsigned = {"do_sample", "temperature", *self.dropped}
        rest = {key: value for key, value in rest.items() if key not in unsigned and value != []}
        if self.least_cap and self.least_cap < rest.get("max_gen_toks", 0):
            rest["lowered_to"] = self.least_cap
        methods = sorted(map(_method, self.temperatures or [settings.get("temperature", 0)]))
        return ",".join(["+".join(methods), *(f"{key}={value!r}" for key, value in sorted(rest.items()))])


def _method(temperature: float | None) -> str:
    if temperature is None:
        return "temperature=provider's"
    return f"temperature={temperature:g}" if temperature else "greedy"
