"""An export with its replies, as a run."""

import json
import logging
import time
from collections import Counter
from collections.abc import Mapping
from typing import Any

from lm_eval_idiomalign import __version__
from lm_eval_idiomalign.asking.tally import USAGE, ShareLimits, usage_of
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.harness.models import decoding
from lm_eval_idiomalign.harness.tasks.framing import Framing
from lm_eval_idiomalign.offline.job import Part, Turns
from lm_eval_idiomalign.offline.orders import Order
from lm_eval_idiomalign.offline.saving import LoggedLeaf, LoggedTask, arguments_of
from lm_eval_idiomalign.offline.scorers import Scorers

SHOWN = ("unstated", "prompt", "idiom")
"""What the filler of a table was given."""

_log = logging.getLogger("lm_eval.idiomalign")


class AnsweredOrder:
    def __init__(self, order: Order, replies: Mapping[int, Reply], shown: str | None) -> None:
        self.order, self.job, self.replies, self.shown = order, order.job, replies, shown
        self.origin = "batch" if order.is_batch else "table"
        self.sent, self.limits = decoding.Sent(), ShareLimits(self.job.model, self.job.metadata)
        self.usage = {leaf: Counter[str]() for leaf in order.numbers}
        wanted, chosen = order.first_attempt.cap, decoding.gives_cap(self.job.gen_kwargs)
        for number, reply in replies.items():
            self.sent.add(reply)
            self.limits.count(reply, imposed_cap=not chosen or reply.room < wanted)
            self.usage[order.origins[number].leaf].update(usage_of(reply, reused=False))
        self.served_as = sorted({reply.model for reply in replies.values() if reply.model})
        if self.served_as[1:]:
            _log.warning("The replies name several models: %s.", ", ".join(map(repr, self.served_as[:5])))
        self.limits.check()

    @property
    def about(self) -> dict[str, Any]:
        job = self.job
        config = {"model_args": {"model": job.model}, "limit": job.limit, "gen_kwargs": job.gen_kwargs}
        return {
            "config": {"model": self.origin, **config, "fewshot_seed": job.seed},
            "date": time.time(),
            "model_source": self.origin,
            "model_name": job.model,
            "system_instruction": job.system_instruction,
        }

    def logged(self, scorers: Scorers) -> list[LoggedTask]:
        found = list(filter(None, (self._task(part, scorers) for part in self.order.parts)))
        if not found:
            raise IdiomAlignError("No item has all of its replies, so there is nothing to score.")
        return found

    def _task(self, part: Part, scorers: Scorers) -> LoggedTask | None:
        leaves = {name: leaf for name in part.rows if (leaf := self._leaf(part, name)).rows}
        if not leaves:
            return None
        responses = {name: [[r for [r] in own] for own in leaf.resps] for name, leaf in leaves.items()}
        scorer = scorers.measure(part.task, leaves, responses, self.job.metadata)
        signature = (
            part.task.signature(part.data, scorer.signature) | scorer.signature | self._run_fields(part)
        )
        return LoggedTask(part.task, signature, part.task.members(part.data.rows), leaves)

    def _leaf(self, part: Part, name: str) -> LoggedLeaf:
        """The whole units that have all their replies."""
        order, numbers, unit = self.order, self.order.numbers[name], part.task.unit
        gaps = {at // unit for at, own in enumerate(numbers) if not all(n in self.replies for n in own)}
        positions = [at for at in range(len(numbers)) if at // unit not in gaps]
        settings = order.settings if order.is_batch else {}
        frame = self._context(("{prompt}",))
        metadata = self.job.metadata | {
            "chat_frame": frame if isinstance(frame, str) else frame[0],
            "local": False,
            "model": self.job.model,
            "usage": {key: self.usage[name][key] for key in USAGE},
        }
        if order.is_batch:
            metadata |= {
                "token_cap": self.sent.least_cap or order.first_attempt.cap,
                "served_as": self.served_as,
            }
        return LoggedLeaf(
            {
                "num_fewshot": part.examples,
                "output_type": "generate_until",
                "generation_kwargs": settings,
                "metadata": metadata,
            },
            len(part.data.rows[name]),
            positions,
            [part.rows[name][at] for at in positions],
            (
                arguments_of([(self._context(order.turns[n]), settings) for n in numbers[at]])
                for at in positions
            ),
            [[[self.replies[n].logged] for n in numbers[at]] for at in positions],
        )

    def _context(self, turns: Turns) -> str | list[str]:
        """The harness logs a chat API's messages as JSON in a list."""
        return [_as_json(self.job.messages(turns))] if self.order.is_batch else turns[0]

    def _run_fields(self, part: Part) -> Signature:
        order, chat = self.order, self.order.is_batch
        framing = Framing(self.job.system_instruction, chat, True, None)
        asked = (n for leaf in part.rows for numbers in order.numbers[leaf] for n in numbers)
        fields = framing.signature(part.examples, self.job.seed, chat=chat) | {
            "decoding": self.sent.describe(order.settings) if chat else "unknown",
            "dropped": ",".join(sorted(self.sent.dropped)),
            "limits": self.limits.signed,
            "replies_from": self.origin + ("" if all(n in self.replies for n in asked) else ",partial"),
            "shown": "" if chat else self.shown or SHOWN[0],
            "version": __version__,
        }
        return {key: value for key, value in fields.items() if value}


def check_shown(order: Order, shown: str | None) -> None:
    if shown is None:
        return
    if order.is_batch or shown not in SHOWN:
        raise IdiomAlignError(f"--shown is for a table, and is one of: {', '.join(SHOWN)}.")
    for part in order.parts if shown == "idiom" else ():
        if getattr(part.task, "conditions", None) != ("nogloss",):
            raise IdiomAlignError(
                f"{part.task.name} cannot be answered from the idiom alone. For a translation system, export "
                "gidiomalign_gen_nogloss."
            )


_as_json = json.JSONEncoder(ensure_ascii=False).encode
