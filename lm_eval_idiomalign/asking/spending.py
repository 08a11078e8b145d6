"""`idiomalign_budget`: the tokens that a run may use. A request is sent only if its worst case fits."""

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import setting


class OverBudget(IdiomAlignError):
    """The next request might not fit the budget."""


class TokenBudget:
    """The tokens that a run's models may use together. Each of several ranks gets an equal part."""

    def __init__(self, tokens: int, ranks: int = 1) -> None:
        self.limit, self.ranks = tokens // ranks, ranks
        self.spent = 0
        self._excess = 0
        """The most by which a reply has passed its worst case, as under a server's own system prompt."""

    @classmethod
    def from_settings(cls, metadata: Mapping[str, Any] | None = None, ranks: int = 1) -> "TokenBudget | None":
        given = setting("idiomalign_budget", metadata)
        if given is None:
            return None
        try:
            tokens = float(given)
        except (TypeError, ValueError):
            tokens = math.nan
        if isinstance(given, bool) or not (tokens >= 0 and tokens.is_integer()):
            raise IdiomAlignError(
                f"idiomalign_budget must be a whole number of tokens, such as 2000000 or 2e6, not {given!r}."
            )
        return cls(int(tokens), ranks)

    def fits(self, most: int, requests: int = 1) -> bool:
        """Whether there is room for so many requests, which take `most` tokens together at worst."""
        return self.spent + most + requests * self._excess <= self.limit

    def charge(self, tokens: int, most: int | None = None) -> None:
        self.spent += tokens
        if most is not None:
            self._excess = max(self._excess, tokens - most)

    def room_for(self, worst_cases: Sequence[int], start: int) -> int:
        """The end of the longest stretch of requests from `start` that fits. It holds at least one."""
        end, total = start, 0
        while end < len(worst_cases) and self.fits(total := total + worst_cases[end], end - start + 1):
            end += 1
        if end == start:
            raise self.refusal(worst_cases[start])
        return end

    def refusal(self, most: int) -> OverBudget:
        whose = "this rank's part of idiomalign_budget" if self.ranks > 1 else "idiomalign_budget"
        return OverBudget(
            f"The run has used {self.spent:,} of the {self.limit:,} tokens in {whose}, and its next request "
            f"could take {most + self._excess:,} with its token cap. The replies so far are kept: raise "
            "idiomalign_budget and run the same command again to go on."
        )


class Claims(NamedTuple):
    """What each request of a batch takes from a budget at worst."""

    budget: TokenBudget
    worst_cases: Sequence[int]
