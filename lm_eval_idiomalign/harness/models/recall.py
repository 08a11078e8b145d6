"""Which of the stored replies and likelihoods a model may be given again, and under which keys."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from functools import cache

import msgspec
from lm_eval.api.instance import Instance

from lm_eval_idiomalign.asking.store import ReplyStore
from lm_eval_idiomalign.asking.swaps import SwapCheck
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.harness.models import decoding
from lm_eval_idiomalign.harness.models.backends import context_text
from lm_eval_idiomalign.harness.models.batched import Likelihood
from lm_eval_idiomalign.harness.models.calling import Caller
from lm_eval_idiomalign.harness.models.identity import Identity
from lm_eval_idiomalign.harness.models.old_cache import OldCache
from lm_eval_idiomalign.harness.models.prompts import Prompt

_log = logging.getLogger("lm_eval.idiomalign")
_read_reply = msgspec.json.Decoder(Reply).decode
_read_likelihood = msgspec.json.Decoder(Likelihood).decode


class Recall:
    """Finds a model's stored replies. They count against the budget, so a restart cannot spend it twice."""

    def __init__(
        self, name: str, identity: Identity, caller: Caller, store: ReplyStore, old: OldCache
    ) -> None:
        self.identity, self.caller, self.back_end, self.store = identity.key, caller, caller.back_end, store
        self._reuses = identity.certain or store.permanent or store.reuse is not None
        self._swaps = SwapCheck(name) if self.back_end.is_server and store.reuse is None else None
        self._old = old
        self._window_grew: bool | None = None
        if not self._reuses:
            _log.warning(
                "Nothing tells which model is behind %s, so its stored replies are reused only with "
                "idiomalign_reuse=yes.",
                name,
            )

    def reply_key(self, prompt: Prompt) -> str:
        text = self.back_end.undated(context_text(prompt.context))
        picture = prompt.picture and hashlib.sha256(prompt.picture).hexdigest()
        seeds = [self.caller.seed, self.back_end.seed if decoding.is_sampled(prompt.settings) else None]
        return digest([self.identity, text, prompt.settings, picture, prompt.repeat, prompt.tag, seeds], 32)

    def likelihood_keys(self, requests: Sequence[Instance]) -> list[str]:
        # A context is hashed once for all its continuations.
        context_key = cache(lambda text: digest([self.identity, self.back_end.undated(text)], 32))
        return [context_key(context_text(request.args[0])) + request.args[1] for request in requests]

    def replies(self, wanted: Mapping[str, Prompt]) -> dict[str, Reply]:
        if not (wanted and self._reuses):
            return {}
        found = {key: _read_reply(body) for key, body in self.store.find(self.identity, wanted).items()}
        old = {key: reply for key in wanted if key not in found and (reply := self._old.reply(wanted[key]))}
        stored = {key: reply for key, reply in (old | found).items() if self._holds(wanted[key], reply)}
        pairs = [(wanted[key], reply) for key, reply in stored.items()]
        if meter := self.caller.meter:
            for pair in pairs:
                meter.charge(*pair)
        if self._swaps:
            self._swaps.replies(pairs, lambda _, reply: reply.decoding.get("temperature") == 0, self._ask)
        return stored

    def likelihoods(self, wanted: Mapping[str, Instance]) -> dict[str, Likelihood]:
        if not (wanted and self._reuses):
            return {}
        stored = {key: _read_likelihood(body) for key, body in self.store.find(self.identity, wanted).items()}
        for key, request in wanted.items():
            if key not in stored and (old := self._old.likelihood(*request.args)):
                stored[key] = old
        if meter := self.caller.meter:
            meter.budget.charge(sum(meter.likelihood_claims(wanted[key] for key in stored).worst_cases))
        if self._swaps:
            self._swaps.likelihoods([(wanted[key], found[0]) for key, found in stored.items()], self._weigh)
        return stored

    def forget(self, prompts: Sequence[Prompt]) -> None:
        self.store.forget(map(self.reply_key, prompts))
        for prompt in prompts:
            self._old.forget(prompt)

    def _holds(self, prompt: Prompt, reply: Reply) -> bool:
        """Whether a stored reply still stands: a window may have grown, or a hidden fault passed."""
        if self.back_end.is_local or self.store.reuse:
            return True
        if reply.ending != "cut":
            return reply.ending == "refused" or bool(reply.text.strip() or reply.tokens)
        if reply.room >= prompt.cap:
            return True
        if self._window_grew is None:  # One such prompt, asked again, tells for them all.
            self._window_grew = self._ask([prompt])[0].room > reply.room
        return not self._window_grew

    def _ask(self, prompts: list[Prompt]) -> list[Reply]:
        replies: dict[int, Reply] = {}
        self.caller.write(prompts, replies.__setitem__)
        return [replies[index] for index in range(len(prompts))]

    def _weigh(self, requests: list[Instance]) -> list[float]:
        results: dict[int, Likelihood] = {}
        self.caller.weigh(requests, results.__setitem__)
        return [results[index][0] for index in range(len(requests))]
