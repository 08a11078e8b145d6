"""Asks a back end through its own batch methods: local models, and users' own classes."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from lm_eval.api.instance import Instance

from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.secrets import hider
from lm_eval_idiomalign.harness.back_ends import caps, pictures, ranks
from lm_eval_idiomalign.harness.compat import back_ends as compat
from lm_eval_idiomalign.models import decoding
from lm_eval_idiomalign.models.back_end import BackEnd, context_text
from lm_eval_idiomalign.models.budget import Claims, in_stretches
from lm_eval_idiomalign.models.decoding import OnLikelihood, OnReply, Query, SeedOf
from lm_eval_idiomalign.models.dispatch import Dispatcher, wait_setting
from lm_eval_idiomalign.models.faults import Fault, fault_of
from lm_eval_idiomalign.models.pace import CEILING


@dataclass
class _Writing:
    index: int
    prompt: Query
    cap: int = 0
    last_stage: bool = True
    done: bool = False


class BatchCall:
    def __init__(self, back_end: BackEnd, given: Mapping[str, Any], seed_of: SeedOf) -> None:
        self.back_end, self.lm, self.given, self.seed_of = back_end, back_end.lm, given, seed_of
        self.outages = 0

    def write(self, prompts: Sequence[Query], on_reply: OnReply, claims: Claims | None = None) -> None:
        in_stretches(self._write, prompts, on_reply, claims)

    def _write(self, prompts: Sequence[Query], on_reply: OnReply) -> None:
        jobs = [_Writing(index, prompt) for index, prompt in enumerate(prompts)]
        for job in jobs:
            self._set_cap(job, caps.FIRST_STAGE if self._staged(job.prompt) else None)
        while jobs := [job for job in jobs if not job.done]:
            batches = defaultdict(list)
            for job in jobs:
                batches[repr(self._settings(job)), job.prompt.picture is None].append(job)
            for batch in batches.values():
                self._send(batch, on_reply)

    def weigh(self, queries: Sequence[Query], on_result: OnLikelihood) -> None:
        for query in queries:
            caps.check_fits(self.back_end, context_text(query.context) + query.continuation)
        requests = [compat.instance("loglikelihood", (q.context, q.continuation), q.origin) for q in queries]
        self._call(
            "loglikelihood", requests, lambda n, found: on_result(n, (float(found[0]), bool(found[1])))
        )

    def picture_tokens(self, query: Query) -> int | None:
        """The length of a prompt with its picture. None if only the server can count it."""
        if not (query.picture and self.back_end.is_a("HFMultimodalLM")):
            return None
        return pictures.count_tokens(self.back_end, context_text(query.context), query.picture)

    def dispatcher(self, threads: bool = False) -> Dispatcher:
        """Sends one request at a time, unless `threads` says that the call is safe in several."""
        concurrent = compat.asked_concurrency(self.lm)
        ceiling = concurrent if concurrent > 1 or "num_concurrent" in self.given else CEILING
        host = urlsplit(str(getattr(self.lm, "base_url", None) or "")).netloc.rpartition("@")[2]
        name = str(getattr(self.lm, "model", None) or "the model") + (f" at {host}" if host else "")
        return Dispatcher(name, wait_setting(self.given), ceiling if threads else 1)

    def _staged(self, prompt: Query) -> bool:
        """Whether to start with a low cap and raise it only for the replies that use it up.

        `hf` runs a batch until its longest reply ends, so one reply in a loop would hold up them all. It
        works for greedy replies, unless `think_end_token` hides the reasoning and so the reply's length.
        """
        hides_reasoning = getattr(self.lm, "think_end_token", None)
        return self.back_end.is_a("HFLM") and not decoding.is_sampled(prompt.settings) and not hides_reasoning

    def _fitted(self, prompt: Query, cap: int) -> int:
        return caps.fit_cap(self.back_end, prompt.context, prompt.picture, cap)

    def _set_cap(self, job: _Writing, stage: int | None) -> None:
        wanted = job.prompt.cap
        job.cap = self._fitted(job.prompt, min(wanted, stage or wanted))
        job.last_stage = job.cap == wanted or job.cap != stage

    def _settings(self, job: _Writing) -> dict[str, Any]:
        settings = job.prompt.settings_with(job.cap)
        if decoding.is_sampled(settings) and self.back_end.is_a("VLLM", "LocalCompletionsAPI"):
            settings["seed"] = self.seed_of(job.prompt)
        return settings

    def _request(self, job: _Writing) -> Instance:
        context, visual = self.back_end.as_message(job.prompt.context), None
        if job.prompt.picture is not None:
            context, visual = pictures.attach(self.back_end, context, job.prompt.picture)
        arguments = (context, self._settings(job), *([visual] if visual else []))
        return compat.instance("generate_until", arguments, job.prompt.origin)

    def _send(self, jobs: list[_Writing], on_reply: OnReply) -> None:
        """Ask for jobs that share their settings. Each ends up done, or with a higher cap to try next."""
        settings = jobs[0].prompt.settings
        sent = {"temperature": 0.0} | {
            k: v for k, v in settings.items() if k not in ("max_gen_toks", "until")
        }
        hide = str if self.back_end.is_local else hider()

        def receive(index: int, text: str) -> None:
            job, text = jobs[index], hide(text.encode(errors="replace").decode())  # No lone surrogates.
            cut = self.back_end.is_local and caps.used_up(
                self.back_end, text, job.cap, roughly=not job.last_stage
            )
            if cut and not job.last_stage and (stage := caps.next_stage(text, job.cap)):
                self._set_cap(job, stage)
                return
            job.done = True
            # A reply that ended in an early stage would have been the same under the whole cap.
            cap = job.cap if job.last_stage else self._fitted(job.prompt, job.prompt.cap)
            on_reply(job.index, Reply(text, "cut" if cut else "answered", cap, sent))

        is_hf = self.back_end.is_a("HFLM")
        with compat.decoding_as_asked(self.lm, decoding.is_sampled(settings)) if is_hf else nullcontext():
            self._call("generate_until", [self._request(job) for job in jobs], receive)

    def _call(self, method: str, requests: Sequence[Instance], receive: Callable[[int, Any], None]) -> None:
        """Pass each request's index and result to `receive` once, as early as the back end tells it."""
        waiting = dict(enumerate(requests))
        places = defaultdict(list)
        for index, request in waiting.items():
            places[_reported(request.args)].append(index)

        def take(index: int, result: Any) -> None:
            if index in waiting and not self._is_missing(result):
                del waiting[index]
                receive(index, result)

        def take_reported(arguments: tuple[Any, ...], result: Any) -> None:
            # Back ends report only the context, which several pictures or samples may share.
            if len(same := places.get(_reported(arguments), [])) == 1:
                take(same[0], result)

        ranks.anyone(self.lm, True)
        try:
            results = self._run(method, requests, take_reported)
            for index, result in zip(range(len(requests)), results, strict=True):
                take(index, result)
        except Exception as error:
            if self.back_end.is_local or fault_of(error) is None:
                raise
        if waiting:
            self._call_singly(method, dict(waiting), take)

    def _call_singly(
        self, method: str, requests: dict[int, Instance], take: Callable[[int, Any], None]
    ) -> None:
        """After a server's fault, ask for the rest one by one and wait the fault out."""

        def send(request: Instance) -> Any:
            [result] = self._run(method, [request], lambda arguments, result: None)
            if self._is_missing(result):
                raise Fault("passing", "no reply")
            return result

        indices = list(requests)
        self.dispatcher().run(list(requests.values()), send, lambda n, result: take(indices[n], result))

    def _run(self, method: str, requests: Sequence[Instance], report: Callable[[Any, Any], None]) -> Any:
        contexts = len({context_text(request.args[0]) for request in requests})
        with compat.reporting_to(self.lm, report), compat.mended(self.back_end, contexts):
            return getattr(self.lm, method)(list(requests))

    def _is_missing(self, result: Any) -> bool:
        """Whether a result stands for a fault, which the harness's API classes turn into an empty reply."""
        return result is None or (self.back_end.is_server and isinstance(result, str) and not result.strip())


def _reported(arguments: tuple[Any, ...]) -> tuple[str, str]:
    """The context, and the continuation if there is one."""
    return context_text(arguments[0]), arguments[1] if isinstance(arguments[1], str) else ""
