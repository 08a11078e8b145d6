"""`idiomalign_budget`: the tokens that a run may use. A request is sent only if its worst case fits."""

from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol, TypeVar

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.settings import number
from lm_eval_idiomalign.models.back_end import BackEnd, context_text
from lm_eval_idiomalign.models.decoding import Likelihood, OnLikelihood, OnReply, Query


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
        what = "a whole number of tokens, such as 2000000 or 2e6"
        tokens = number("idiomalign_budget", metadata, what, float.is_integer)
        return None if tokens is None else cls(int(tokens), ranks)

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


Result = TypeVar("Result")

_PICTURE = 50_000
"""Allowed for a picture that only the server can count."""
_TEMPLATE = 32
"""Allowed for the chat template that a server puts around the messages."""


class Call(Protocol):
    """Sends one back end's queries. Each result is handed over with its index as soon as it arrives."""

    outages: int
    """How often it has found its server down."""

    def write(self, queries: Sequence[Query], on_reply: OnReply, claims: Claims | None = None) -> None: ...

    def weigh(self, queries: Sequence[Query], on_result: OnLikelihood) -> None: ...

    def picture_tokens(self, query: Query) -> int | None: ...


class Meter:
    """Sends a model's queries within the run's budget, if it has one."""

    def __init__(self, back_end: BackEnd, call: Call, budget: TokenBudget | None) -> None:
        self.back_end, self.call, self.budget = back_end, call, budget

    def write(self, queries: Sequence[Query], on_reply: OnReply) -> None:
        def charged(index: int, reply: Reply) -> None:
            self.charge(queries[index], reply)
            on_reply(index, reply)

        self.call.write(queries, charged, self._claims(queries))

    def weigh(self, queries: Sequence[Query], on_result: OnLikelihood) -> None:
        def charged(index: int, result: Likelihood) -> None:
            self.charge(queries[index])
            on_result(index, result)

        in_stretches(self.call.weigh, queries, charged, self._claims(queries))

    def charge(self, query: Query, reply: Reply | None = None) -> None:
        """Charge the tokens that the server reported, or else our own count."""
        if not self.budget:
            return
        if reply is None:
            self.budget.charge(self._most(query))
        elif reply.tokens and (used := reply.tokens.input + reply.tokens.output):
            self.budget.charge(used, self._most(query))
        else:
            unused = 0 if reply.ending == "cut" else max(0, query.cap - self._count(reply.text))
            self.budget.charge(self._most(query) - unused)

    def _claims(self, queries: Sequence[Query]) -> Claims | None:
        return Claims(self.budget, list(map(self._most, queries))) if self.budget else None

    def _most(self, query: Query) -> int:
        text = context_text(query.context)
        if query.continuation:  # A server writes one token to give the likelihoods of the prompt.
            return self._count(text + query.continuation) + self.back_end.is_server
        added = (_TEMPLATE if self.back_end.is_chat_only else 0) + (_PICTURE if query.picture else 0)
        return (self.call.picture_tokens(query) or self._count(text) + added) + query.cap

    @cached_property
    def _count(self) -> Callable[[str], int]:
        """Counts a text's tokens. Without the model's tokenizer it counts bytes, an upper bound."""
        if self.back_end.window is None or self.back_end.is_chat_only:
            return lambda text: len(text.encode())
        return self.back_end.count_tokens


def in_stretches(
    call: Callable[[Sequence[Query], Callable[[int, Result], None]], None],
    asked: Sequence[Query],
    on_result: Callable[[int, Result], None],
    claims: Claims | None,
) -> None:
    """Give `call`, which cannot be stopped midway, only as many requests at a time as fit the budget."""
    start = 0

    def shifted(index: int, result: Result) -> None:
        on_result(start + index, result)

    while start < len(asked):
        end = claims.budget.room_for(claims.worst_cases, start) if claims else len(asked)
        call(asked[start:end], shifted)
        start = end
