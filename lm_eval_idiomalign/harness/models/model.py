"""Asks a model for what the reply store lacks. Every reply passes through here."""

import math
import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, MutableMapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import PurePath
from typing import Any

import msgspec
from lm_eval.api.instance import Instance

from lm_eval_idiomalign.asking.dispatch import Unanswered
from lm_eval_idiomalign.asking.spending import TokenBudget
from lm_eval_idiomalign.asking.store import ReplyStore, reuse_setting
from lm_eval_idiomalign.asking.tally import ShareLimits, TooManyRefused, usage_of
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.questions import Ask, Question
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.harness.models import decoding, pictures
from lm_eval_idiomalign.harness.models.backends import BackEnd, Context, context_text
from lm_eval_idiomalign.harness.models.batched import Likelihood
from lm_eval_idiomalign.harness.models.calling import Caller
from lm_eval_idiomalign.harness.models.identity import Identity, identify
from lm_eval_idiomalign.harness.models.old_cache import OldCache
from lm_eval_idiomalign.harness.models.prompts import Prompt
from lm_eval_idiomalign.harness.models.recall import Recall

Render = Callable[[str], Context]

_SECONDS_BETWEEN_SAVES = 1.0


@dataclass
class Session:
    """What the models of one run share."""

    store: ReplyStore
    settings: Mapping[str, Any] = field(default_factory=dict)
    seed: int = decoding.STOCK_SEED
    old_cache: MutableMapping[str, Any] = field(default_factory=dict)
    ranks: int = 1
    task: str = ""
    """The task whose questions are being asked. A prompt with an origin names its own."""
    models: list["Model"] = field(default_factory=list)
    judges: dict[str, "Model"] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.budget = TokenBudget.from_settings(self.settings, self.ranks)

    @classmethod
    def named(cls, *name: object) -> "Session":
        """For a command that takes its settings from the environment."""
        return cls(ReplyStore(digest(name), reuse_setting()))


class Model:
    """A back end behind the reply store. `arguments` are those that the user gave it.

    `role` starts the names of a judge's or writer's variables. It is empty for the model under test.
    """

    def __init__(
        self,
        lm: Any,
        session: Session,
        arguments: Mapping[str, Any] | None = None,
        role: str = "",
        identity: Identity | None = None,
    ) -> None:
        self.lm, self.session, self.role = lm, session, role
        self.back_end = BackEnd(lm)
        identity = identity or identify(lm)
        self.identity = identity.key
        self.limits = ShareLimits(self.name, session.settings)
        self.cap_given = bool(role)
        """Whether a cap in the settings is the user's even if it equals the default."""
        self.usage: dict[str, Counter[str]] = defaultdict(Counter)
        """By task."""
        self.served_as: set[str] = set()
        self.sent_by_settings: dict[tuple[int, float], decoding.Sent] = defaultdict(decoding.Sent)
        self._afresh = False
        self._replies: dict[str, Reply] = {}
        self._likelihoods: dict[str, Likelihood] = {}
        given = {**session.settings, **(arguments or {})}
        self._store = session.store
        self._caller = Caller(self.back_end, given, role, session.seed, session.budget)
        old_table = {} if self._store.reuse is False else session.old_cache
        self.old_cache = OldCache(old_table, self.back_end, self.identity, session.seed)
        self._recall = Recall(self.name, identity, self._caller, self._store, self.old_cache)
        session.models.append(self)

    @cached_property
    def name(self) -> str:
        """The model's name, without the local path that it may have been loaded from."""
        name = self.back_end.name
        return PurePath(name).name if os.path.isabs(name) or os.path.exists(name) else name

    def render(self, text: str) -> Context:
        """`text` as a user's turn, if the model has a chat template."""
        if self.back_end.has_chat_template:
            return self.lm.apply_chat_template([{"role": "user", "content": text}])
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
        self._recall.forget(prompts)
        for prompt in prompts:
            self._replies.pop(self._recall.reply_key(prompt), None)

    @contextmanager
    def afresh(self) -> Iterator[None]:
        """Meanwhile no reply is taken from the store. The new replies are still stored."""
        self._afresh = True
        try:
            yield
        finally:
            self._afresh = False

    def generate(self, prompts: Sequence[Prompt]) -> list[Reply]:
        keys = [self._recall.reply_key(prompt) for prompt in prompts]
        wanted = {key: prompt for key, prompt in zip(keys, prompts, strict=True) if key not in self._replies}
        for key, reply in self._recall.replies({} if self._afresh else wanted).items():
            self._note(key, wanted.pop(key), reply, reused=True)
        missing = list(wanted)

        def keep(index: int, reply: Reply) -> None:
            key = missing[index]
            if reply.ending == "cut" and context_text(wanted[key].context).rstrip().endswith("<think>"):
                reply = msgspec.structs.replace(reply, text="<think>" + reply.text)
            if not reply.had_no_room:  # That cost nothing, and the window may grow.
                self._store.keep({key: reply})
            self._note(key, wanted[key], reply, reused=False)
            self.limits.check()

        try:
            self.limits.check()
            if wanted:
                self._caller.write(list(wanted.values()), keep)
        except TooManyRefused:
            # The user may relax the filter, and must not meet the same refusals in the store.
            self._store.forget(key for key, reply in self._replies.items() if reply.ending == "refused")
            raise
        except IdiomAlignError as error:
            if self.role and "HTTP 401" in str(error):
                raise IdiomAlignError(f"{error} (its key is read from {self.role}_API_KEY)") from None
            raise
        replies = [self._replies[key] for key in keys]
        self._check_room(prompts, replies)
        return replies

    def loglikelihood(self, requests: Sequence[Instance]) -> list[Likelihood]:
        """For requests whose arguments are a context and its continuation."""
        keys = self._recall.likelihood_keys(requests)
        wanted = {key: r for key, r in zip(keys, requests, strict=True) if key not in self._likelihoods}
        stored = self._recall.likelihoods(wanted)
        for key, request in wanted.items():
            usage = self.usage[request.task_name or self.session.task]
            usage["replies"] += 1
            usage["reused"] += key in stored
        self._likelihoods |= stored
        if missing := {key: request for key, request in wanted.items() if key not in stored}:
            self._weigh(missing)
        if keys[1:] and self.back_end.is_server and not any(self._likelihoods[key][0] for key in keys):
            raise IdiomAlignError(
                f"The server of {self.name} gives every text a log-likelihood of 0, as one does that ignores "
                "`echo`. Use a task that is scored by the reply."
            )
        return [self._likelihoods[key] for key in keys]

    def likelihoods(self, continuations: Sequence[tuple[Context, str]]) -> list[float]:
        requests = [Instance("loglikelihood", {}, tuple(arguments), 0) for arguments in continuations]
        return [likelihood for likelihood, _ in self.loglikelihood(requests)]

    def sent(self, settings: Mapping[str, Any]) -> decoding.Sent:
        """How the requests with this cap and temperature went out, over all of the run's tasks."""
        return self.sent_by_settings[Prompt("", settings).cap, settings.get("temperature", 0)]

    @property
    def dropped(self) -> set[str]:
        return {name for sent in self.sent_by_settings.values() for name in sent.dropped}

    def _prompts(
        self, questions: Sequence[Question], gen_kwargs: Mapping[str, Any] | None, render: Render | None
    ) -> list[Prompt]:
        settings = decoding.merged({"until": []}, gen_kwargs or {})
        render = render or self.render
        texts = (pictures.with_placeholder(self.back_end, q.text, q.picture is not None) for q in questions)
        return [
            Prompt(render(text), settings, question.picture, question.repeat, question.tag)
            for text, question in zip(texts, questions, strict=True)
        ]

    def _check_room(self, prompts: Sequence[Prompt], replies: Sequence[Reply]) -> None:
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

    def _note(self, key: str, prompt: Prompt, reply: Reply, *, reused: bool) -> None:
        self._replies[key] = reply
        task = prompt.origin.task_name if prompt.origin else None
        self.usage[task or self.session.task].update(usage_of(reply, reused))
        self.sent(prompt.settings).add(reply)
        if reply.model:
            self.served_as.add(reply.model)
        chosen = prompt.cap != decoding.DEFAULT_CAP or (self.cap_given and "max_gen_toks" in prompt.settings)
        imposed = not chosen or reply.room < prompt.cap
        self.limits.count(reply, imposed_cap=self.back_end.is_server and imposed)

    def _weigh(self, requests: Mapping[str, Instance]) -> None:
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
