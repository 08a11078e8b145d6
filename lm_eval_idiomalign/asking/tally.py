"""Counts a model's replies, and stops a run whose score would measure a filter or a token cap."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply, thinking
from lm_eval_idiomalign.core.settings import share

USAGE = ("replies", "reused", "refused", "cut", "empty", "input_tokens", "output_tokens", "reasoning_tokens")
_DEFAULTS = {"max_refused": 0.1, "max_cut": 0.05}
_ENOUGH = 100


def usage_of(reply: Reply, reused: bool) -> Counter[str]:
    usage = Counter(replies=1, reused=int(reused))
    if reply.ending != "answered":
        usage[reply.ending] = 1
    elif not reply.text.strip():
        usage["empty"] = 1
    if tokens := reply.tokens:
        usage.update(
            input_tokens=tokens.input, output_tokens=tokens.output, reasoning_tokens=tokens.reasoning
        )
    return usage


class TooManyRefused(IdiomAlignError):
    """The provider's filter withheld more replies than the limit allows."""


class ShareLimits:
    """Stops a run with too many refused or cut replies. `cap_option` is where the user sets the cap."""

    def __init__(
        self, model: str, metadata: Mapping[str, Any] | None = None, cap_option: str = "--gen_kwargs"
    ) -> None:
        self.model, self.cap_option = model, cap_option
        self._given = {
            name: limit for name in _DEFAULTS if (limit := share(f"idiomalign_{name}", metadata)) is not None
        }
        self._limits = _DEFAULTS | self._given
        self._replies = self._refused = self._cut = 0

    @property
    def signed(self) -> str:
        """The limits that the user set."""
        return ",".join(f"{name}={limit:g}" for name, limit in self._given.items())

    def count(self, reply: Reply, *, imposed_cap: bool) -> None:
        """Count a reply. `imposed_cap` says that a server wrote it under a cap not of the user's choice."""
        self._replies += 1
        self._refused += reply.ending == "refused"
        self._cut += (
            imposed_cap and reply.ending == "cut" and (not reply.text.strip() or thinking(reply.text))
        )

    def check(self) -> None:
        if self._replies < _ENOUGH:
            return
        if self._refused > self._limits["max_refused"] * self._replies:
            raise TooManyRefused(
                f"The provider's filter refused {self._refused} of {self._replies} requests to {self.model}, "
                "so a score would measure the filter. Relax it and run again, or set "
                "idiomalign_max_refused=1 to score refusals as wrong; the replies so far are kept."
            )
        if self._cut > self._limits["max_cut"] * self._replies:
            raise IdiomAlignError(
                f"{self._cut} of {self._replies} replies of {self.model} ran out of tokens before they "
                f"answered. Give it more with max_gen_toks=32768 in {self.cap_option} and a window that "
                "holds them, or set idiomalign_max_cut=1 to score them as unfinished; the replies so far are "
                "kept."
            )
