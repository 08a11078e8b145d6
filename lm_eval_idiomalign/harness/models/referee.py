"""LoTbench's judge, loaded and checked, for a model's game or a person's."""

import threading
from functools import partial
from typing import Any

from lm_eval_idiomalign.asking.judges import CheckSample
from lm_eval_idiomalign.core.judges import Decider
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.harness.models.judge import JudgeSpec
from lm_eval_idiomalign.harness.models.model import Model, Session
from lm_eval_idiomalign.lotbench.check import accepts, check_triples
from lm_eval_idiomalign.lotbench.judge import condition_prompts
from lm_eval_idiomalign.lotbench.triples import Triple

_PERSONS_WAIT = 20
"""Seconds for which a server's faults are waited out before the page offers to ask again."""


def open_referee(spec: JudgeSpec, session: Session) -> tuple[Decider, Signature]:
    """The judge, and the fields that sign it."""
    model = spec.open(session)
    judge = spec.decider(model)
    return judge, spec.vouch(model, partial(_sample, judge))


def _sample(judge: Decider) -> CheckSample[Triple]:
    triples = check_triples()
    prompts = [prompt for triple in triples for prompt in condition_prompts(triple.item, triple.candidate)]
    return CheckSample(triples, [triple.daeso for triple in triples], prompts, partial(accepts, judge))


def open_referee_for_a_person(spec: JudgeSpec, game: str) -> tuple[Decider, Signature]:
    """Like `open_referee`, but the judge may be asked a new move while an abandoned one is still with it."""

    def session() -> Session:
        opened = Session.named("play", game)
        opened.settings = {"idiomalign_wait": setting("idiomalign_wait") or _PERSONS_WAIT}
        return opened

    judge, signed = open_referee(spec, first := session())
    model = spec.open(first)
    if model.back_end.is_server:
        # A model serves one thread, so each call gets its own, and one that hangs holds up no other.
        def own() -> Decider:
            return spec.decider(Model(model.lm, session(), spec.arguments, model.role))

        return Decider(
            judge.name, lambda asked: own().ask(asked), None, lambda asked: own().forget(asked)
        ), signed
    lock = threading.Lock()

    def in_turn(call: Any) -> Any:
        def locked(*arguments: Any) -> Any:
            with lock:
                return call(*arguments)

        return call and locked

    return Decider(judge.name, *map(in_turn, (judge.ask, judge.weigh, judge.forget))), signed
