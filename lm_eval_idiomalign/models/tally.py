"""What a model's replies cost and how they were asked for. A run stops here if too many are lost."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.replies import Reply, spoken
from lm_eval_idiomalign.core.settings import share, switch
from lm_eval_idiomalign.core.text import one_line
from lm_eval_idiomalign.models.decoding import DEFAULT_CAP, NEUTRAL, STOP_NAMES, stop_strings

USAGE = ("replies", "reused", "refused", "cut", "empty", "input_tokens", "output_tokens", "reasoning_tokens")
_DEFAULTS = {"max_refused": 0.1, "max_cut": 0.05}
_ENOUGH = 100
_ENOUGH_IF_ALL = 10
_NOTES = {
    "reused": "were reused from earlier runs.",
    "refused": "were refused by the provider's filter.",
    "empty": "were empty.",
    "cut": "looped or ran into the token cap. To give a reasoning model more room, raise max_gen_toks in {}, "
    "and the model's window.",
}


class TooManyLost(IdiomAlignError):
    """More replies were `refused`, or `empty`, than the limit allows."""

    def __init__(self, message: str, loss: str) -> None:
        super().__init__(message)
        self.loss = loss


class Tally:
    """One model's replies in one run, live or from a batch."""

    def __init__(self, model: str, settings: Mapping[str, Any], *, is_server: bool) -> None:
        self.model, self.is_server, self.hides_window = model, is_server, is_server
        self._may_mix = switch("idiomalign_mixture", settings)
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
        self._replies = self._refused = self._cut = self._empty = 0

    def count(self, reply: Reply, subtask: str, settings: Mapping[str, Any], *, reused: bool = False) -> None:
        self._admit({reply.model} if reply.model else set())
        usage = self.usage[subtask]
        usage.update(replies=1, reused=int(reused))
        if reply.loss:
            usage[reply.loss] += 1
        if used := reply.tokens:
            usage.update(input_tokens=used.input, output_tokens=used.output, reasoning_tokens=used.reasoning)
        self.sent(settings).add(reply, self.is_server)
        self._replies += 1
        self._refused += reply.ending == "refused"
        self._empty += self.is_server and reply.loss == "empty"
        if self.hides_window and reply.ending == "cut" and not spoken(reply.logged).text:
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
        self._admit(other.served_as)

    def _admit(self, names: set[str]) -> None:
        if len(together := self.served_as | names) > 1 and not self._may_mix:
            raise IdiomAlignError(
                f"The replies of {self.model} name several models: {one_line(', '.join(sorted(together)))}. "
                "Get them all from one, or set idiomalign_mixture=yes to score them as one and sign that; "
                "the replies so far are kept."
            )
        self.served_as = together

    def check(self) -> None:
        if self._replies < (_ENOUGH_IF_ALL if self._empty == self._replies else _ENOUGH):
            return
        if self._refused > self.limits["max_refused"] * self._replies:
            raise TooManyLost(
                f"The provider's filter refused {self._refused} of {self._replies} requests to {self.model}, "
                "so a score would measure the filter. Relax it and run again, or set "
                "idiomalign_max_refused=1 to score refusals as wrong; the replies so far are kept.",
                "refused",
            )
        if self._cut + self._empty <= self.limits["max_cut"] * self._replies:
            return
        if self._empty > self._cut:
            raise TooManyLost(
                f"{self._empty} of {self._replies} replies of {self.model} were empty, as when a server's "
                "reasoning parser does not suit the model and leaves the answer in `reasoning`. Mend that "
                "and run again, or set idiomalign_max_cut=1 to score them as unfinished.",
                "empty",
            )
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
                log.warning("%d of %d replies of %s %s", counts[name], counts["replies"], self.model, told)


@dataclass
class Sent:
    """How the requests that were made with one set of settings really went out."""

    temperatures: set[float | None] = field(default_factory=set)
    """None where the provider forbade one, and used its own."""
    least_cap: int | None = None
    dropped: set[str] = field(default_factory=set)
    fields: dict[str, Any] = field(default_factory=dict)
    """As they stood in a body."""
    server_defaults: bool = False
    """Whether a server may have added settings of its own, such as a repetition penalty."""

    def add(self, reply: Reply, is_server: bool) -> None:
        if reply.decoding:  # A request that got no further than a filter has none.
            self.server_defaults |= is_server and NEUTRAL not in reply.decoding
            self.temperatures.add(reply.decoding.get("temperature"))
            self.dropped.update(reply.decoding.get("dropped", ()))
            self.fields |= reply.decoding
        if reply.cap and (self.least_cap is None or reply.cap < self.least_cap):
            self.least_cap = reply.cap

    def merge(self, other: "Sent") -> None:
        self.temperatures |= other.temperatures
        self.dropped |= other.dropped
        self.fields |= other.fields
        self.server_defaults |= other.server_defaults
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
