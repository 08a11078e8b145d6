"""Settles each request of an export from the lines that came back, as a live run would."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.rows import grouped_by
from lm_eval_idiomalign.core.text import one_line
from lm_eval_idiomalign.models.adjusting import Adjuster, ReplyAttempt
from lm_eval_idiomalign.models.faults import Fault
from lm_eval_idiomalign.offline.requests import Order

_NAMED = 5


class Incomplete(IdiomAlignError):
    """Some requests have no reply. `pending` names the files that hold them."""

    def __init__(self, message: str, pending: Sequence[Path]) -> None:
        super().__init__(message)
        self.pending = list(pending)


class Returned(NamedTuple):
    """One line of a batch's output, or one filled-in row."""

    number: int
    attempt: ReplyAttempt
    place: str
    outcome: Reply | Fault


@dataclass
class Settled:
    replies: dict[int, Reply] = field(default_factory=dict)
    pending: dict[int, ReplyAttempt] = field(default_factory=dict)
    """How to send each request that has no reply."""
    failed: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    @property
    def gaps(self) -> str:
        total = len(self.replies) + len(self.pending)
        lines = [f"{len(self.pending):,} of {total:,} requests have no reply."]
        for kind, names in (("failed", self.failed), ("missing", self.missing)):
            lines += _listed(f"{len(names):,} {kind}", names) if names else []
        return "\n".join(lines)


def settle(order: Order, lines: Iterable[Returned]) -> Settled:
    """The order of the lines does not matter. A reply wins over a failure, and over a filter's refusal."""
    by_request = grouped_by(lines, lambda line: line.number)
    settled, adjuster = Settled(), Adjuster()
    repeated, differing = list[str](), list[str]()
    for number in range(len(order.turns)):
        own = by_request.get(number, [])
        replies = [(line, line.outcome) for line in own if isinstance(line.outcome, Reply)]
        replies = [each for each in replies if each[1].ending != "refused"] or replies
        if replies[1:]:
            same = len({reply.logged for _, reply in replies}) == 1
            places = " and ".join(line.place for line, _ in replies[:3])
            (repeated if same else differing).append(f"{order.name(number)}: {places}")
            replies.sort(key=lambda each: _progress(each[0]), reverse=True)
        if replies:
            line, reply = replies[0]
            settled.replies[number] = line.attempt.noted(reply)
        elif own:
            _settle_failure(order, max(own, key=_progress), adjuster, settled)
        else:
            settled.pending[number] = order.first_attempt
            settled.missing.append(order.name(number))
    if differing:
        heading = f"{len(differing):,} requests are repeated with different replies. Keep one line for each"
        raise IdiomAlignError("\n".join(_listed(heading, differing)))
    if repeated:
        heading = f"{len(repeated):,} requests are repeated with the same reply, and count once"
        log.warning("\n".join(_listed(heading, repeated)))
    return settled


def _settle_failure(order: Order, line: Returned, adjuster: Adjuster, settled: Settled) -> None:
    assert isinstance(line.outcome, Fault)
    try:
        found = adjuster.mend(order.request(line.number), line.attempt, line.outcome)
    except Fault:
        found = line.attempt
    if isinstance(found, Reply) and found.had_no_room:
        found = line.attempt
    if isinstance(found, Reply):
        settled.replies[line.number] = found
    else:
        settled.pending[line.number] = found
        settled.failed.append(f"{order.name(line.number)}, {line.place}: {line.outcome}")


def _progress(line: Returned) -> tuple[object, ...]:
    """Orders a request's lines by how much each attempt was changed. A filter's refusal ranks highest."""
    kind = line.outcome.kind if isinstance(line.outcome, Fault) else ""
    mendable = kind in ("length", "rejected")
    return kind == "filtered", len(line.attempt.refused), -line.attempt.cap, mendable, str(line.outcome)


def _listed(heading: str, names: Sequence[str]) -> list[str]:
    more = [f"  and {len(names) - _NAMED:,} more"] if names[_NAMED:] else []
    return [f"{heading}:", *(f"  {one_line(name)}" for name in names[:_NAMED]), *more]
