"""Counts a model's requests against the run's token budget, on any back end."""

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from typing import Any, TypeVar

from lm_eval_idiomalign.asking.spending import Claims, TokenBudget
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.harness.models import pictures
from lm_eval_idiomalign.harness.models.backends import BackEnd, context_text
from lm_eval_idiomalign.harness.models.prompts import OnReply, Prompt

Asked = TypeVar("Asked")
Result = TypeVar("Result")

_PICTURE = 50_000
"""Allowed for a picture that only the server can count."""
_TEMPLATE = 32
"""Allowed for the chat template that a server puts around the messages."""


class Meter:
    def __init__(self, back_end: BackEnd, budget: TokenBudget) -> None:
        self.back_end, self.budget = back_end, budget

    def claims(self, prompts: Sequence[Prompt]) -> Claims:
        return Claims(self.budget, [self._input(prompt) + prompt.cap for prompt in prompts])

    def likelihood_claims(self, requests: Iterable[Any]) -> Claims:
        # A server writes one token to give the likelihoods of the prompt.
        texts = (context_text(request.args[0]) + request.args[1] for request in requests)
        return Claims(self.budget, [self._count(text) + self.back_end.is_server for text in texts])

    def charge(self, prompt: Prompt, reply: Reply) -> None:
        """Charge a reply to the budget: the tokens that the server reported, or else our own count."""
        if reply.tokens and (used := reply.tokens.input + reply.tokens.output):
            self.budget.charge(used, self._input(prompt) + prompt.cap)
        else:
            written = prompt.cap if reply.ending == "cut" else min(prompt.cap, self._count(reply.text))
            self.budget.charge(self._input(prompt) + written)

    def charging(self, prompts: Sequence[Prompt], on_reply: OnReply) -> OnReply:
        def charged(index: int, reply: Reply) -> None:
            self.charge(prompts[index], reply)
            on_reply(index, reply)

        return charged

    def _input(self, prompt: Prompt) -> int:
        text = context_text(prompt.context)
        if prompt.picture and self.back_end.is_a("HFMultimodalLM"):
            return pictures.count_tokens(self.back_end, text, prompt.picture)
        template = _TEMPLATE if self.back_end.is_chat_only else 0
        return self._count(text) + template + (_PICTURE if prompt.picture else 0)

    @cached_property
    def _count(self) -> Callable[[str], int]:
        """Counts a text's tokens. Without the model's tokenizer it counts bytes, an upper bound."""
        if self.back_end.window is None or self.back_end.is_chat_only:
            return lambda text: len(text.encode())
        return self.back_end.count_tokens


def in_stretches(
    call: Callable[[Sequence[Asked], Callable[[int, Result], None]], None],
    asked: Sequence[Asked],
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
