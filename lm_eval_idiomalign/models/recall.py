"""Which of the stored replies and likelihoods a model may be given again, and under which keys."""

import hashlib
import logging
from collections.abc import Mapping, Sequence
from functools import cache

import msgspec

from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.models import decoding
from lm_eval_idiomalign.models.back_end import context_text
from lm_eval_idiomalign.models.budget import Meter
from lm_eval_idiomalign.models.decoding import Likelihood, Query
from lm_eval_idiomalign.models.identity import Identity
from lm_eval_idiomalign.models.old_cache import OldCache
from lm_eval_idiomalign.models.store import ReplyStore
from lm_eval_idiomalign.models.swaps import SwapCheck

_log = logging.getLogger("lm_eval.idiomalign")
_read_reply = msgspec.json.Decoder(Reply).decode
_read_likelihood = msgspec.json.Decoder(Likelihood).decode


class Recall:
    """Finds a model's stored replies. They count against the budget, so a restart cannot spend it twice."""

    def __init__(
        self, name: str, identity: Identity, caller: Meter, store: ReplyStore, old: OldCache, seed: int
    ) -> None:
        self.identity, self.caller, self.back_end, self.store = identity.key, caller, caller.back_end, store
        self._reuses = identity.certain or store.permanent or store.reuse is not None
        self._swaps = SwapCheck(name) if self.back_end.is_server and store.reuse is None else None
        self._old, self.seed = old, seed
        self._window_grew: bool | None = None
        if not self._reuses:
            _log.warning(
                "Nothing tells which model is behind %s, so its stored replies are reused only with "
                "idiomalign_reuse=yes.",
                name,
            )

    def reply_key(self, prompt: Query) -> str:
        text = self.back_end.undated(context_text(prompt.context))
        picture = prompt.picture and hashlib.sha256(prompt.picture).hexdigest()
        seeds = [self.seed, self.back_end.seed if decoding.is_sampled(prompt.settings) else None]
        return digest([self.identity, text, prompt.settings, picture, prompt.repeat, prompt.tag, seeds], 32)

    def likelihood_keys(self, requests: Sequence[Query]) -> list[str]:
        # A context is hashed once for all its continuations.
        context_key = cache(lambda text: digest([self.identity, self.back_end.undated(text)], 32))
        return [context_key(context_text(request.context)) + request.continuation for request in requests]

    def replies(self, wanted: Mapping[str, Query]) -> dict[str, Reply]:
        if not (wanted and self._reuses):
            return {}
        found = {key: _read_reply(body) for key, body in self.store.find(self.identity, wanted).items()}
        old = {key: reply for key in wanted if key not in found and (reply := self._old.reply(wanted[key]))}
        stored = {key: reply for key, reply in (old | found).items() if self._holds(wanted[key], reply)}
        pairs = [(wanted[key], reply) for key, reply in stored.items()]
        for pair in pairs:
            self.caller.charge(*pair)
        if self._swaps:
            self._swaps.replies(pairs, lambda _, reply: reply.decoding.get("temperature") == 0, self._ask)
        return stored

    def likelihoods(self, wanted: Mapping[str, Query]) -> dict[str, Likelihood]:
        if not (wanted and self._reuses):
            return {}
        stored = {key: _read_likelihood(body) for key, body in self.store.find(self.identity, wanted).items()}
        for key, request in wanted.items():
            if key not in stored and (old := self._old.likelihood(request)):
                stored[key] = old
        for key in stored:
            self.caller.charge(wanted[key])
        if self._swaps:
            self._swaps.likelihoods([(wanted[key], found[0]) for key, found in stored.items()], self._weigh)
        return stored

    def forget(self, prompts: Sequence[Query]) -> None:
        self.store.forget(map(self.reply_key, prompts))
        for prompt in prompts:
            self._old.forget(prompt)

    def _holds(self, prompt: Query, reply: Reply) -> bool:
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

    def _ask(self, prompts: list[Query]) -> list[Reply]:
        replies: dict[int, Reply] = {}
        self.caller.write(prompts, replies.__setitem__)
        return [replies[index] for index in range(len(prompts))]

    def _weigh(self, requests: list[Query]) -> list[float]:
        results: dict[int, Likelihood] = {}
        self.caller.weigh(requests, results.__setitem__)
        return [results[index][0] for index in range(len(requests))]
