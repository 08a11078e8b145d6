"""Reads the replies that version 0.1.0 left as bare text in a `--use_cache` file."""

import hashlib
import re
from collections.abc import MutableMapping
from functools import cached_property
from typing import Any

from lm_eval_idiomalign.core.replies import CUT_MARK, Reply
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.models import decoding
from lm_eval_idiomalign.models.back_end import BackEnd, model_preferences
from lm_eval_idiomalign.models.decoding import Query


class OldCache:
    def __init__(self, table: MutableMapping[str, Any], back_end: BackEnd, identity: str, seed: int) -> None:
        self.table, self.back_end, self.identity, self.seed = table, back_end, identity, seed
        self._game = ""

    def begin_game(self, signature: Signature, judge: str, seed: int | None) -> None:
        """That version tagged a player's prompts with the game's signature, the judge and the seed."""
        signed = {key: value for key, value in signature.items() if not key.startswith("judge_")}
        self._game = digest([signed | {"protocol": "lotbench-1"}, f"{judge}:{seed}"])

    def reply(self, prompt: Query) -> Reply | None:
        """None for a reply that was cut off, since a fault may have lowered its cap, or decoded otherwise."""
        if not self._keys or (key := self._reply_key(prompt)) not in self._keys:
            return None
        text = self.table[key]
        if text.endswith(CUT_MARK) or not self._would_be_sent_alike(prompt):
            return None
        cap = self.table.get(self._key("cap", prompt.cap), prompt.cap)
        return Reply(text, cap=cap, decoding={"temperature": self._temperature(prompt)})

    def likelihood(self, query: Query) -> tuple[float, bool] | None:
        if not self._keys:
            return None
        key = self._key("likelihood", self.back_end.stored_as(query.context)) + query.continuation
        return self.table[key] if key in self._keys else None

    def forget(self, prompt: Query) -> None:
        if (key := self._reply_key(prompt)) in self._keys:
            self._keys.remove(key)
            del self.table[key]

    @cached_property
    def _keys(self) -> set[Any]:
        return set(self.table)

    def _key(self, *parts: object) -> str:
        return digest([self.identity, *parts], 32)

    def _reply_key(self, prompt: Query) -> str:
        picture = prompt.picture and hashlib.sha256(prompt.picture).hexdigest()
        tag = prompt.tag and f"{self._game}:{prompt.tag.partition(':')[2]}"  # Only a game's prompts have one.
        draw = [prompt.repeat, tag, self.back_end.seed if prompt.settings.get("do_sample") else None]
        return self._key(self.back_end.stored_as(prompt.context), prompt.settings, picture, draw)

    def _would_be_sent_alike(self, prompt: Query) -> bool:
        """That version ignored `--seed` on servers, and let an `hf` model add its own penalties."""
        if not self.back_end.is_a("HFLM"):
            return not decoding.is_sampled(prompt.settings) or self.seed == decoding.STOCK_SEED
        idle = {"do_sample", "temperature", "max_new_tokens"}
        if not decoding.is_sampled(prompt.settings):
            idle |= {"top_k", "top_p", "min_p"}
        return model_preferences(self.back_end.lm).keys() <= idle | prompt.settings.keys()

    def _temperature(self, prompt: Query) -> float:
        """That version let the OpenAI back end set temperature 1 for a model with a 5 in its name."""
        forced = self.back_end.is_a("OpenAIChatCompletion") and re.search("5|o[134]", self.back_end.name)
        return 1.0 if forced else float(prompt.settings.get("temperature", 0))
