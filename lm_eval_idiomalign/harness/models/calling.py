"""Sends a model's requests by the call that suits its back end, within the run's token budget."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from lm_eval.api.instance import Instance

from lm_eval_idiomalign.asking.spending import TokenBudget
from lm_eval_idiomalign.harness.compat import models as compat
from lm_eval_idiomalign.harness.models import decoding, servers
from lm_eval_idiomalign.harness.models.backends import BackEnd
from lm_eval_idiomalign.harness.models.batched import BatchCall, Likelihood
from lm_eval_idiomalign.harness.models.metering import Meter, in_stretches
from lm_eval_idiomalign.harness.models.prompts import OnReply, Prompt
from lm_eval_idiomalign.harness.models.served import ApiCall, SdkCall


class Caller:
    """Sends one model's requests. `given` holds the user's arguments and settings.

    `role` starts the names of a judge's or writer's variables. It is empty for the model under test.
    """

    def __init__(
        self, back_end: BackEnd, given: Mapping[str, Any], role: str, seed: int, budget: TokenBudget | None
    ) -> None:
        self.back_end, self.lm, self.seed = back_end, back_end.lm, seed
        self.meter = budget and Meter(back_end, budget)
        self._batch_call = BatchCall(back_end, given, self._seed)
        self._call = self._choose_call(given, role)

    def write(self, prompts: Sequence[Prompt], on_reply: OnReply) -> None:
        if meter := self.meter:
            self._call.write(prompts, meter.charging(prompts, on_reply), meter.claims(prompts))
        else:
            self._call.write(prompts, on_reply, None)

    def weigh(self, requests: Sequence[Instance], on_result: Callable[[int, Likelihood], None]) -> None:
        claims = self.meter.likelihood_claims(requests) if self.meter else None

        def charged(index: int, result: Likelihood) -> None:
            if claims:
                claims.budget.charge(claims.worst_cases[index])
            on_result(index, result)

        in_stretches(self._batch_call.weigh, requests, charged, claims)

    def _choose_call(self, given: Mapping[str, Any], role: str) -> SdkCall | ApiCall | BatchCall:
        if not self.back_end.is_api:
            return self._batch_call
        headers = f"{role}_HEADERS" if role else servers.HEADERS_VARIABLE
        if client := servers.chat_client(self.lm, given, headers):
            return SdkCall(self.back_end, client, self._seed)
        if self.lm.generate_until.__qualname__ == "TemplateAPI.generate_until":
            return ApiCall(self.back_end, given, self._seed, headers, own_key=bool(role))
        return self._batch_call

    def _seed(self, prompt: Prompt) -> int:
        own = compat.own_seed(self.lm, decoding.STOCK_SEED)
        return decoding.request_seed(prompt.settings, self.seed, own) + prompt.repeat
