"""The judge of a person's game. It may be asked a new move while an abandoned one is still with it."""

import threading
from typing import Any

from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.judge.decider import Decider
from lm_eval_idiomalign.judge.opening import JudgeSpec, decider_of, open_judge
from lm_eval_idiomalign.lotbench.judge import check_sample
from lm_eval_idiomalign.models.model import Adapter, Model, Session

_PERSONS_WAIT = 20
"""Seconds for which a server's faults are waited out before the page offers to ask again."""


def open_judge_for_a_person(spec: JudgeSpec, game: str, adapter: Adapter) -> tuple[Decider, Signature]:
    def session() -> Session:
        waiting = {"idiomalign_wait": setting("idiomalign_wait") or _PERSONS_WAIT}
        return Session.named(adapter, ("play", game), waiting)

    model, judge, signed = open_judge(spec, session(), check_sample)
    if model.back_end.is_server:
        # A model serves one thread, so each call gets its own, and one that hangs holds up no other.
        def own() -> Decider:
            return decider_of(Model(model.back_end.lm, session(), model.arguments, model.role))

        return Decider(judge.name, lambda qs: own().ask(qs), None, lambda qs: own().forget(qs)), signed
    lock = threading.Lock()

    def in_turn(call: Any) -> Any:
        def locked(*arguments: Any) -> Any:
            with lock:
                return call(*arguments)

        return call and locked

    return Decider(judge.name, *map(in_turn, (judge.ask, judge.weigh, judge.forget))), signed
