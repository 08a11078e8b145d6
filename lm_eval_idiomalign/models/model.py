"""Asks a model for what the reply store lacks. Every reply passes through here."""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any, Protocol

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Ask, Question, Reply, opens_thinking
from lm_eval_idiomalign.core.settings import ASKING_KEYS
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.models import decoding
from lm_eval_idiomalign.models.back_end import BackEnd, Context, context_text
from lm_eval_idiomalign.models.budget import Call, Meter, TokenBudget
from lm_eval_idiomalign.models.decoding import Likelihood, Query
from lm_eval_idiomalign.models.dispatch import Unanswered
from lm_eval_idiomalign.models.identity import Identity, identify
from lm_eval_idiomalign.models.old_cache import OldCache
from lm_eval_idiomalign.models.recall import Recall
from lm_eval_idiomalign.models.store import ReplyStore, reuse_setting
from lm_eval_idiomalign.models.swaps import SwapCheck
from lm_eval_idiomalign.models.tally import Tally, TooManyLost

Render = Callable[[str], Context]

_SECONDS_BETWEEN_SAVES = 1.0


class Adapter(Protocol):
    """What is needed of the harness. `harness.back_ends.adapter` gives it."""

    def read_arguments(self, given: Any, name: str) -> dict[str, Any]: ...

    def load(self, name: str, arguments: Mapping[str, Any], role: str) -> Any: ...

    def connect(self, back_end: BackEnd, given: Mapping[str, Any], role: str, seed: int) -> Call: ...


@dataclass
class Session:
    """What the models of one run share."""

    adapter: Adapter
    store: ReplyStore
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int = decoding.STOCK_SEED
    old_cache: MutableMapping[str, Any] = field(default_factory=dict)
    ranks: int = 1
    subtask: str = ""
    """The one whose questions are being asked. A query with an origin names its own."""
    models: list["Model"] = field(default_factory=list)
    judges: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.settings = {key: self.settings.get(key) for key in ASKING_KEYS}
        self.budget = TokenBudget.from_settings(self.settings, self.ranks)

    @classmethod
    def named(cls, adapter: Adapter, name: object, settings: Mapping[str, Any] | None = None) -> "Session":
        """For a command of our own. Repeating it under the same `name` resumes it."""
        return cls(adapter, ReplyStore(digest(name), reuse_setting(settings)), settings or {})

    def open_model(self, back_end: str, arguments: Mapping[str, Any], role: str) -> "Model":
        return Model(self.adapter.load(back_end, arguments, role), self, arguments, role)


class Model:
    """A back end behind the reply store. `arguments` are those that the user gave it.

    `role` starts the names of a judge's or writer's variables. It is empty for the model under test.
    """

    def __init__(
        self,
        lm: Any,
        session: Session,
        arguments: Mapping[str, Any],
        role: str = "",
        identity: Identity | None = None,
    ) -> None:
        self.back_end = BackEnd(lm, arguments)
        self.session, self.arguments, self.role = session, arguments, role
        identity = identity or identify(lm)
        self.identity, self._store = identity.key, session.store
        self.tally = Tally(self.name, session.settings, is_server=self.back_end.is_server)
        self.tally.cap_given, self.tally.hides_window = bool(role), self.back_end.hides_window
        self._afresh = False
        self._replies: dict[str, Reply] = {}
        self._likelihoods: dict[str, Likelihood] = {}
        call = session.adapter.connect(self.back_end, {**session.settings, **arguments}, role, session.seed)
        self._caller = Meter(self.back_end, call, session.budget)
        old_table = {} if self._store.reuse is False else session.old_cache
        self.old_cache = OldCache(old_table, self.back_end, self.identity, session.seed)
        swaps = SwapCheck(self.name, scored=not role.endswith("WRITER"))
        self.recall = Recall(swaps, identity, self._caller, self._store, self.old_cache, session.seed)
        session.models.append(self)

    @cached_property
    def name(self) -> str:
        """The model's name, without the local path that it may have been loaded from."""
        name = self.back_end.name
        return PurePath(name).name if os.path.isabs(name) or os.path.exists(name) else name

    def render(self, text: str) -> Context:
        """`text` as a user's turn, if the model has a chat template."""
        if self.back_end.has_chat_template:
            return self.back_end.lm.apply_chat_template([{"role": "user", "content": text}])
        return text

    def asker(self, gen_kwargs: Mapping[str, Any] | None = None, render: Render | None = None) -> Ask:
        return lambda questions: [
            r.logged for r in self.generate(self._prompts(questions, gen_kwargs, render))
        ]

    def forget(
        self,
        questions: Sequence[Question],
        gen_kwargs: Mapping[str, Any] | None = None,
        render: Render | None = None,
    ) -> None:
        """Drop the stored replies of an `asker` with these arguments, so that they are asked for again."""
        prompts = self._prompts(questions, gen_kwargs, render)
        self.recall.forget(prompts)
        for prompt in prompts:
            self._replies.pop(self.recall.reply_key(prompt), None)

    @contextmanager
    def afresh(self) -> Iterator[None]:
        """Meanwhile no reply is taken from the store. The new replies are still stored."""
        self._afresh = True
        try:
            yield
        finally:
            self._afresh = False

    def generate(self, prompts: Sequence[Query]) -> list[Reply]:
        keys = [self.recall.reply_key(prompt) for prompt in prompts]
        wanted = {key: prompt for key, prompt in zip(keys, prompts, strict=True) if key not in self._replies}
        for key, reply in self.recall.replies({} if self._afresh else wanted).items():
            self._note(key, wanted.pop(key), reply, reused=True)
        missing = list(wanted)

        def keep(index: int, reply: Reply) -> None:
            key = missing[index]
            if reply.ending == "cut" and opens_thinking(context_text(wanted[key].context)):
                reply = msgspec.structs.replace(reply, text="<think>" + reply.text)
            # First, so that a stranger among the replies never keeps the run from resuming.
            self._note(key, wanted[key], reply, reused=False)
            if not reply.had_no_room:  # That cost nothing, and the window may grow.
                self._store.keep({key: reply})
            self.tally.check()

        try:
            self.tally.check()
            if wanted:
                self._caller.write(list(wanted.values()), keep)
            self.recall.check_restart(self.name)
        except TooManyLost as error:
            # The user may mend the server, and must not meet the same replies in the store.
            self._store.forget(key for key, reply in self._replies.items() if reply.loss == error.loss)
            raise
        except IdiomAlignError as error:
            if self.role and "HTTP 401" in str(error):
                raise IdiomAlignError(f"{error} (its key is read from {self.role}_API_KEY)") from None
            raise
        replies = [self._replies[key] for key in keys]
        self._check_room(prompts, replies)
        return replies

    def loglikelihood(self, requests: Sequence[Query]) -> list[Likelihood]:
        if self.role and requests and self.back_end.thinks_after(requests[0].context):
            return [(-math.inf, False)] * len(requests)  # No verdict opens its reply, so it is asked instead.
        keys = self.recall.likelihood_keys(requests)
        wanted = {key: r for key, r in zip(keys, requests, strict=True) if key not in self._likelihoods}
        stored = self.recall.likelihoods(wanted)
        for key, request in wanted.items():
            self.tally.usage[self._subtask(request)].update(replies=1, reused=int(key in stored))
        self._likelihoods |= stored
        if missing := {key: request for key, request in wanted.items() if key not in stored}:
            self._weigh(missing)
        if keys[1:] and self.back_end.is_server and not any(self._likelihoods[key][0] for key in keys):
            raise IdiomAlignError(
                f"The server of {self.name} gives every text a log-likelihood of 0, as one does that ignores "
                "`echo`. Use a task that is scored by the reply."
            )
        return [self._likelihoods[key] for key in keys]

    def _prompts(
        self, questions: Sequence[Question], gen_kwargs: Mapping[str, Any] | None, render: Render | None
    ) -> list[Query]:
        settings = decoding.merged({"until": []}, gen_kwargs or {})
        render = render or self.render
        texts = (self.back_end.with_placeholder(q.text, q.picture is not None) for q in questions)
        return [
            Query(render(text), settings, question.picture, question.repeat, question.tag)
            for text, question in zip(texts, questions, strict=True)
        ]

    def _check_room(self, prompts: Sequence[Query], replies: Sequence[Reply]) -> None:
        """Raise if an item's own prompt, or every prompt, is too long. A game may outgrow the window."""
        unseen = [prompt for prompt, reply in zip(prompts, replies, strict=True) if reply.had_no_room]
        if unseen and (unseen[0].origin or all(reply.had_no_room for reply in self._replies.values())):
            more = f", like {len(unseen) - 1} more" if unseen[1:] else ""
            raise Unanswered(
                f"The prompt of {unseen[0].name or 'a request'} leaves no room for a reply in the window of "
                f"{self.name}{more}. Give the server a larger window, or use fewer examples; the replies so "
                "far are kept.",
                set_aside=True,
            )

    def _note(self, key: str, prompt: Query, reply: Reply, *, reused: bool) -> None:
        self.tally.count(reply, self._subtask(prompt), prompt.settings, reused=reused)
        self._replies[key] = reply
        self.recall.note(prompt, reply)

    def _subtask(self, query: Query) -> str:
        return str(query.origin.task_name if query.origin else self.session.subtask)

    def _weigh(self, requests: Mapping[str, Query]) -> None:
        """Get likelihoods and store them: a server's one by one, and a local model's once a second."""
        keys, unsaved, due = list(requests), dict[str, Likelihood](), 0.0

        def keep(index: int, result: Likelihood) -> None:
            nonlocal due
            self._likelihoods[keys[index]] = result
            if result[0] and math.isfinite(result[0]):  # JSON holds no infinity, and 0 may be a fault.
                unsaved[keys[index]] = result
            if self.back_end.is_server or time.monotonic() >= due:
                self._store.keep(unsaved)
                unsaved.clear()
                due = time.monotonic() + _SECONDS_BETWEEN_SAVES

        try:
            self._caller.weigh(list(requests.values()), keep)
        finally:
            self._store.keep(unsaved)
