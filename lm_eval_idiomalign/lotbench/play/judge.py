"""The judge of a person's game. It may be asked a new move while an abandoned one is still with it."""

import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import cache_dir, setting
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.judge.check import CHANCE_FIELD
from lm_eval_idiomalign.judge.decider import Decider
from lm_eval_idiomalign.judge.opening import Judge, JudgeSpec, decider_of, open_judge
from lm_eval_idiomalign.lotbench.chance import signed_with_chance
from lm_eval_idiomalign.lotbench.items import LotItem
from lm_eval_idiomalign.lotbench.judge import check_sample
from lm_eval_idiomalign.lotbench.play.progress import PlayFolder
from lm_eval_idiomalign.models.model import Adapter, Model, Session

_PERSONS_WAIT = 20
"""Seconds for which a server's faults are waited out before the page offers to ask again."""


def with_judge(folder: PlayFolder, items: Sequence[LotItem], spec: JudgeSpec, adapter: Adapter) -> PlayFolder:
    """`folder`, which was opened without a judge, with the checked one."""

    def session() -> Session:
        waiting = {"idiomalign_wait": setting("idiomalign_wait") or _PERSONS_WAIT}
        return Session.named(adapter, ("play", str(folder.path.resolve())), waiting)

    address, kept = _address(spec, adapter), _address_file(folder.signature)
    if kept.is_file() and (earlier := kept.read_text("utf-8")) != address:
        raise IdiomAlignError(
            f"{folder.path} holds a game whose judge was at {earlier}, not at {address}. The address is part "
            "of what names a judge: serve it there again to resume, or choose another --out."
        )
    judge = open_judge(spec, session(), check_sample)
    # A game that was begun without that check can be finished without it.
    chance = not folder.last_played or CHANCE_FIELD in folder.signature
    signed = signed_with_chance(judge, items, folder.match.rules) if chance else judge.signed
    match = replace(folder.match, judge=_for_threads(judge, session), judge_fields=signed)
    with suppress(OSError):
        (kept := _address_file(judge.signed)).parent.mkdir(parents=True, exist_ok=True)
        kept.write_text(address, "utf-8")
    return PlayFolder(folder.path, match, folder.player)


def _address_file(signature: Signature) -> Path:
    """Not in the folder itself, which people share."""
    return cache_dir() / "play" / f"{digest(signature.get('judge_id'))}.judge"


def _address(spec: JudgeSpec, adapter: Adapter) -> str:
    """Without the parts that can hold a key."""
    url = urlsplit(str(adapter.read_arguments(spec.arguments, "lotbench_judge_args").get("base_url", "")))
    return url.netloc.rpartition("@")[2] or f"the default address of {spec.back_end}"


def _for_threads(judge: Judge, session: Callable[[], Session]) -> Decider:
    model, lock = judge.model, threading.Lock()

    def call(name: str, *arguments: Any) -> Any:
        if model.back_end.is_server:
            # A model serves one thread, so each call gets its own, and one that hangs holds up no other.
            own = decider_of(Model(model.back_end.lm, session(), model.arguments, model.role))
            return getattr(own, name)(*arguments)
        with lock:
            return getattr(judge.decider, name)(*arguments)

    ask, weigh, forget = (partial(call, name) for name in ("ask", "weigh", "forget"))
    return replace(judge.decider, ask=ask, weigh=judge.decider.weigh and weigh, forget=forget)
