"""Which of the stored replies and likelihoods a model may be given again, and under which keys."""

import hashlib
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from typing import Any

import msgspec

from lm_eval_idiomalign.core.errors import log
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.models import decoding
from lm_eval_idiomalign.models.budget import Meter
from lm_eval_idiomalign.models.decoding import Likelihood, Query
from lm_eval_idiomalign.models.identity import Identity
from lm_eval_idiomalign.models.old_cache import OldCache
from lm_eval_idiomalign.models.store import ReplyStore
from lm_eval_idiomalign.models.swaps import SwapCheck


class Recall:
    """Finds a model's stored replies. They count against the budget, so a restart cannot spend it twice."""

    def __init__(
        self, swaps: SwapCheck, identity: Identity, caller: Meter, store: ReplyStore, old: OldCache, seed: int
    ) -> None:
        self.identity, self.caller, self.back_end, self.store = identity.key, caller, caller.back_end, store
        self._reuses = identity.certain or store.permanent or store.reuse is not None
        self._swaps = swaps if self.back_end.is_server and store.reuse is None else None
        self._old, self.seed = old, seed
        self._window_grew: bool | None = None
        self._said: list[tuple[int, Query, Reply]] = []
        """The greedy replies in use, each after the count of outages before it."""
        if not self._reuses:
            log.warning(
                "Nothing tells which model is behind %s, so its stored replies are reused only with "
                "idiomalign_reuse=yes.",
                swaps.model,
            )

    def reply_key(self, prompt: Query) -> str:
        text = self.back_end.undated(self.back_end.stored_as(prompt.context))
        picture = prompt.picture and hashlib.sha256(prompt.picture).hexdigest()
        seeds = [self.seed, self.back_end.seed if decoding.is_sampled(prompt.settings) else None]
        return digest([self.identity, text, prompt.settings, picture, prompt.repeat, prompt.tag, seeds], 32)

    def likelihood_keys(self, requests: Sequence[Query]) -> list[str]:
        # A context is hashed once for all its continuations.
        context_key = cache(lambda text: digest([self.identity, self.back_end.undated(text)], 32))
        return [context_key(self.back_end.stored_as(each.context)) + each.continuation for each in requests]

    def expect_samples(self) -> None:
        """For a run that only samples: stop now if it cannot resume, before its judge is paid for a check."""
        if self._swaps and self._reuses and self.store.has_samples():
            self._swaps.only_samples()

    def replies(self, wanted: Mapping[str, Query]) -> dict[str, Reply]:
        if not (wanted and self._reuses):
            return {}
        found = self._find(wanted, Reply)
        old = {key: reply for key in wanted if key not in found and (reply := self._old.reply(wanted[key]))}
        stored = {key: reply for key, reply in (old | found).items() if self._holds(wanted[key], reply)}
        pairs = [(wanted[key], reply) for key, reply in stored.items()]
        for pair in pairs:
            self.caller.charge(*pair)
        if self._swaps:
            self._swaps.replies(pairs, self._ask)
        return stored

    def likelihoods(self, wanted: Mapping[str, Query]) -> dict[str, Likelihood]:
        if not (wanted and self._reuses):
            return {}
        stored = self._find(wanted, Likelihood)
        for key, request in wanted.items():
            if key not in stored and (old := self._old.likelihood(request)):
                stored[key] = old
        for key in stored:
            self.caller.charge(wanted[key])
        if self._swaps:
            self._swaps.likelihoods([(wanted[key], found[0]) for key, found in stored.items()], self._weigh)
        return stored

    def note(self, prompt: Query, reply: Reply) -> None:
        if self.back_end.is_server and not self.store.reuse and reply.decoding.get("temperature") == 0:
            self._said.append((self.caller.call.outages, prompt, reply))

    def check_restart(self, model: str) -> None:
        """Check that a server which was down has come back with the same model."""
        now = self.caller.call.outages
        if self._said and self._said[0][0] < now:
            SwapCheck(model).replies([(query, reply) for n, query, reply in self._said if n < now], self._ask)
            self._said = [(now, query, reply) for _, query, reply in self._said]

    def forget(self, prompts: Sequence[Query]) -> None:
        self.store.forget(map(self.reply_key, prompts))
        for prompt in prompts:
            self._old.forget(prompt)

    def _find(self, wanted: Mapping[str, Query], kind: Any) -> dict[str, Any]:
        found, read = {}, msgspec.json.Decoder(kind).decode
        for key, body in self.store.find(self.identity, wanted).items():
            with suppress(ValueError, TypeError):  # A damaged row is asked again.
                found[key] = read(body)
        return found

    def _holds(self, prompt: Query, reply: Reply) -> bool:
        """Whether a stored reply still stands: a window may have grown, or a hidden fault passed."""
        # The harness once cut sglang's replies at a window that it guessed.
        if (self.back_end.is_local and not self.back_end.is_a("SGLangLM")) or self.store.reuse:
            return True
        if reply.ending != "cut":
            return reply.ending == "refused" or bool(reply.text.strip() or reply.tokens)
        if reply.room >= prompt.cap:
            return True
        if self._window_grew is None:  # One such prompt, asked again, tells for them all.
            self._window_grew = self._ask([prompt])[0].room > reply.room
        return not self._window_grew

    def _ask(self, prompts: list[Query]) -> list[Reply]:
        replies: dict[int, Reply] = {}
        self.caller.write(prompts, replies.__setitem__)
        return [replies[index] for index in range(len(prompts))]

    def _weigh(self, requests: list[Query]) -> list[float]:
        results: dict[int, Likelihood] = {}
        self.caller.weigh(requests, results.__setitem__)
        return [results[index][0] for index in range(len(requests))]
