"""One evaluation: hands the model to each kind of task, and records how it was asked."""

import logging
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

from lm_eval_idiomalign.asking.dispatch import Unanswered
from lm_eval_idiomalign.asking.store import ReplyStore, reuse_setting
from lm_eval_idiomalign.asking.tally import USAGE
from lm_eval_idiomalign.core.settings import ASKING_KEYS, KEYS, setting
from lm_eval_idiomalign.core.signature import format_signature
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.harness.compat import evaluator
from lm_eval_idiomalign.harness.compat import models as compat
from lm_eval_idiomalign.harness.models import ranks
from lm_eval_idiomalign.harness.models.backends import BackEnd, context_text
from lm_eval_idiomalign.harness.models.decoding import STOCK_SEED
from lm_eval_idiomalign.harness.models.identity import Identity, identify
from lm_eval_idiomalign.harness.models.model import Model, Session

Usage = dict[tuple[str, str], Counter[str]]
"""By task and by `usage` or `judge_usage`."""

_log = logging.getLogger("lm_eval.idiomalign")


def answer_requests(wrapped: Any, requests: list[evaluator.Request]) -> list[Any]:
    compat.expect_no_results()
    lm, own_file, old_cache = compat.unwrap(wrapped)
    tasks = list(dict.fromkeys(request.task for request in requests))
    for task in tasks:
        task.check_model(lm)
    if lm.world_size > 1:
        evaluator.allow_idle_ranks(lm)
    metadata, identity = tasks[0].config.metadata, identify(lm)
    store = ReplyStore(_run_name(lm, identity, tasks, requests), reuse_setting(metadata), own_file)
    asking = {key: metadata.get(key) for key in ASKING_KEYS}
    seed = tasks[0].sampler.seed if tasks[0].sampler.seed_given else STOCK_SEED
    session = Session(store, asking, seed, old_cache, lm.world_size)
    model = Model(lm, session, metadata, identity=identity)
    model.cap_given = any(task.cap_given for task in tasks)

    for task in tasks:
        session.task = task.task_name
        task.prepare(session)
    answers = _answers(model, requests)
    ranks.wait_for_others(lm, model.back_end.as_message("."))

    own = store.run, _usage(session), [dict(each.sent_by_settings) for each in session.models]
    runs, usages, sendings = zip(*ranks.gathered(lm, own), strict=True)
    for by_model in sendings[1:]:
        for each, by_settings in zip(session.models, by_model, strict=True):
            for settings, sent in by_settings.items():
                each.sent_by_settings[settings].merge(sent)
    for task in tasks:
        task.record(model)
        _record_asking(task, model, usages)
    for signature in dict.fromkeys(format_signature(task.config.metadata["signature"]) for task in tasks):
        _log.info("Signature: %s", signature)
    for asked in session.models:
        _report(asked)
    compat.when_results_are_safe(lambda: store.finish(runs))
    return [answers.get(id(request)) for request in requests]


def _run_name(
    lm: Any, identity: Identity, tasks: Sequence[Any], requests: Sequence[evaluator.Request]
) -> str:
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


def _answers(model: Model, requests: Sequence[evaluator.Request]) -> dict[int, Any]:
    """By each request's id. A few requests that keep failing hold up no other kind of task."""
    by_class: dict[Any, list[evaluator.Request]] = defaultdict(list)
    for request in requests:
        if not request.filler:
            by_class[type(request.task)].append(request)
    answers: dict[int, Any] = {}
    set_aside = []
    for kind, batch in by_class.items():
        try:
            answers.update(zip(map(id, batch), kind.answer(model, batch), strict=True))
        except Unanswered as error:
            if not error.set_aside:
                raise
            set_aside.append(error)
    if set_aside:
        raise set_aside[0]
    return answers


def _usage(session: Session) -> Usage:
    usage: Usage = {}
    for model in session.models:
        for task, counts in model.usage.items():
            usage.setdefault((task, "judge_usage" if model.role else "usage"), Counter()).update(counts)
    return usage


def _record_asking(task: Any, model: Model, usages: Sequence[Usage]) -> None:
    """Add what was really sent, and what it cost, to the metadata that the harness saves."""
    metadata, judges = task.config.metadata, [each for each in model.session.models if each.role]
    signed = {"limits": model.limits.signed}
    dropped = [f"judge.{name}" for judge in judges if task.task_name in judge.usage for name in judge.dropped]
    if (settings := task.config.generation_kwargs) is not None:
        sent = model.sent(settings)
        signed["decoding"] = sent.describe(settings)
        metadata["token_cap"] = sent.least_cap or settings.get("max_gen_toks")
        dropped += sent.dropped
    signed["dropped"] = ",".join(sorted(dropped))
    version = {"version": metadata["signature"].pop("version")}
    metadata["signature"] |= {key: value for key, value in signed.items() if value} | version
    metadata |= {"local": model.back_end.is_local, "model": model.name}
    if model.served_as:
        metadata["served_as"] = sorted(model.served_as)
    for part in ("usage", "judge_usage"):
        if counts := sum((usage.get((task.task_name, part), Counter()) for usage in usages), Counter[str]()):
            metadata[part] = {name: counts[name] for name in USAGE}


def _report(model: Model) -> None:
    counts = sum(model.usage.values(), Counter[str]())
    notes = {
        "reused": "were reused from earlier runs.",
        "refused": "were refused by the provider's filter.",
        "empty": "were empty.",
        "cut": "looped or ran into the token cap. To give a reasoning model more room, raise max_gen_toks in "
        f"{model.limits.cap_option}, and the model's window.",
    }
    for name, note in notes.items():
        if counts[name]:
            _log.warning("%d of %d replies of %s %s", counts[name], counts["replies"], model.name, note)
    if len(model.served_as) > 1:
        names = ", ".join(sorted(model.served_as))
        _log.warning("The replies of %s name several models, and are scored as one: %s.", model.name, names)
