"""One evaluation: hands the model to each kind of task, and records how it was asked."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.settings import ASKING_KEYS, KEYS, setting
from lm_eval_idiomalign.core.signature import format_signature
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.harness.back_ends import adapter, ranks
from lm_eval_idiomalign.harness.compat import back_ends as compat
from lm_eval_idiomalign.harness.compat.evaluation import finish_when_safe
from lm_eval_idiomalign.harness.compat.evaluator import Request, allow_idle_ranks
from lm_eval_idiomalign.models.back_end import BackEnd, context_text
from lm_eval_idiomalign.models.decoding import STOCK_SEED, Query, is_sampled
from lm_eval_idiomalign.models.dispatch import Unanswered
from lm_eval_idiomalign.models.identity import Identity, identify
from lm_eval_idiomalign.models.model import Model, Session
from lm_eval_idiomalign.models.store import ReplyStore, reuse_setting
from lm_eval_idiomalign.tasks.task import Dialogue


def answer_requests(wrapped: Any, requests: list[Request]) -> list[Any]:
    lm, own_file, old_cache = compat.unwrap(wrapped)
    subtasks = list(dict.fromkeys(request.task for request in requests))
    for subtask in subtasks:
        _check_back_end(subtask, BackEnd(lm))
    if lm.world_size > 1:
        allow_idle_ranks(lm)
    first, identity = subtasks[0], identify(lm)
    metadata, seed = first.config.metadata, first.sampler.seed if first.sampler.seed_given else STOCK_SEED
    store = ReplyStore(_run_name(lm, identity, subtasks, requests), reuse_setting(metadata), own_file)
    session = Session(adapter, store, metadata, seed, old_cache, lm.world_size)
    model = Model(lm, session, metadata, identity=identity)
    model.tally.cap_given = any(subtask.cap_given for subtask in subtasks)
    if all(is_sampled(subtask.config.generation_kwargs or {}) for subtask in subtasks):
        model.recall.expect_samples()

    for subtask in subtasks:
        session.subtask = subtask.task_name
        subtask.task = subtask.task.with_judge(session)
        subtask.framing = replace(subtask.framing, chat=subtask.framing.chat or model.back_end.is_chat_only)
    notes = (" ".join(each.task.caveats(each.task.signature(each.data))) for each in subtasks)
    for note in filter(None, dict.fromkeys(notes)) if lm.rank == 0 else ():
        log.warning(note)
    responses = _responses(model, [request for request in requests if not request.filler])
    for subtask in subtasks:
        session.subtask = subtask.task_name
        subtask.measure(responses)
    ranks.wait_for_others(model.back_end)

    tallies = [each.tally for each in session.models]
    runs, by_rank = zip(*ranks.gathered(lm, (store.run, tallies)), strict=True)
    for others in by_rank[1:]:
        for tally, other in zip(tallies, others, strict=True):
            tally.merge(other)
    for subtask in subtasks:
        subtask.record(model, tallies[1:])
    for signature in dict.fromkeys(format_signature(subtask.result.signature) for subtask in subtasks):
        log.info("Signature: %s", signature)
    for tally in tallies:
        tally.report()
    finish_when_safe(lambda: store.finish(runs))
    return [responses.get(id(request)) for request in requests]


def _check_back_end(subtask: Any, back_end: BackEnd) -> None:
    if subtask.OUTPUT_TYPE == "multiple_choice" and back_end.is_chat_only:
        raise IdiomAlignError(
            f"{subtask.task_name} needs log-likelihoods, which chat APIs do not give. "
            "Use the task without _ll or _cloze."
        )
    if subtask.OUTPUT_TYPE == "multiple_choice" and back_end.thinks_after(""):
        raise IdiomAlignError(f"{subtask.task_name} needs log-likelihoods: leave out enable_thinking.")
    if subtask.task.prompt.kind == "game":
        back_end.check_stays_loaded()
    if subtask.task.prompt.pictures:
        back_end.check_takes_pictures("Use --tasks lotbench_text, which sends each picture's caption.")


def _run_name(lm: Any, identity: Identity, tasks: Sequence[Any], requests: Sequence[Request]) -> str:
    """The same for two runs if they ask one model the same things. The judges stand after a slash."""
    undated = BackEnd(lm).undated
    contexts = dict.fromkeys(context_text(request.args[0]) for request in requests)
    judging = [key for key in KEYS if "_judge" in key]
    keys = [key for key in KEYS if key not in (*ASKING_KEYS, *judging)]

    def chosen(keys: Sequence[str]) -> list[list[str]]:
        return [[str(setting(key, task.config.metadata)) for key in keys] for task in tasks]

    setups = [[task.task_name, task.config.generation_kwargs] for task in tasks]
    asked = [identity.key, tasks[0].sampler.seed, setups, chosen(keys), [undated(text) for text in contexts]]
    return f"{digest(asked, 32)}/{digest(chosen(judging))}"


def _responses(model: Model, requests: Sequence[Request]) -> dict[int, Any]:
    """By each request's id. A few requests that keep failing hold up no other batch."""
    batches: dict[Any, list[Request]] = defaultdict(list)
    for request in requests:
        batches[request.task if isinstance(request.task.task.prompt, Dialogue) else request.kind].append(
            request
        )
    responses: dict[int, Any] = {}
    set_aside = []
    for batch in batches.values():
        try:
            responses.update(zip(map(id, batch), _ask(model, batch), strict=True))
        except Unanswered as error:
            if not error.set_aside:
                raise
            set_aside.append(error)
    if set_aside:
        raise set_aside[0]
    return responses


def _ask(model: Model, batch: Sequence[Request]) -> Sequence[Any]:
    subtask = batch[0].task
    if isinstance(prompt := subtask.task.prompt, Dialogue):
        model.session.subtask = subtask.task_name
        rows = [subtask.rows[request.doc["id"]] for request in batch]
        return prompt.converse(model, rows, subtask.config.generation_kwargs, subtask.framing)
    if batch[0].kind == "generate_until":
        queries = [Query(r.args[0], r.args[1], origin=r, read=partial(r.task.answer_in, r)) for r in batch]
        return [reply.logged for reply in model.generate(queries)]
    return model.loglikelihood([Query(r.args[0], {}, origin=r, continuation=r.args[1]) for r in batch])
