"""Changes a request that the server refused: drops a field that we added, or lowers the token cap."""

import json
import re
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from msgspec.structs import replace as replace_fields

from lm_eval_idiomalign.core.errors import log
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.models.chat import CAP_NAMES, Body, ChatRequest
from lm_eval_idiomalign.models.decoding import STOP_NAMES
from lm_eval_idiomalign.models.faults import Fault

_ADDED = frozenset({"temperature", "seed", *STOP_NAMES})
_LEAST_CAP = 16
_OUTPUT_LIMIT = re.compile(
    r"at most (\d+) completion tokens|> (\d+), which is the maximum allowed number of output"
    r"|tokens`? must be less than or equal to `?(\d+)"
)
_WINDOW = re.compile(r"context (?:length|size) (?:is only|is|of) (\d+)|\d \+ \d+ > (\d+)|max_model_len=(\d+)")
_PROMPT = re.compile(
    r"(\d+) (?:in the messages|in your prompt|tokens from the input)|has (\d+) input|(\d+) \+ \d+ >"
)


class ReplyAttempt(NamedTuple):
    """How a request is sent."""

    cap: int
    refused: frozenset[str]

    def capped(self, request: ChatRequest) -> ChatRequest:
        if self.cap == request.cap:
            return request
        return replace(request, settings={**request.settings, "max_gen_toks": self.cap})

    def applied(self, body: Body) -> Body:
        """`body` without the refused fields. A cap whose name was refused goes under its other name."""
        names = {name: name for name in body if name not in self.refused}
        if not self.refused.isdisjoint(CAP_NAMES):
            names |= zip(CAP_NAMES, reversed(CAP_NAMES), strict=True)
        return {names[name]: value for name, value in body.items() if name in names}

    def noted(self, reply: Reply) -> Reply:
        """`reply` with this cap and the fields that were left out, so that a resumed run signs them too."""
        dropped = sorted(self.refused.difference(CAP_NAMES).union(reply.decoding.get("dropped", ())))
        decoding = reply.decoding | {"dropped": dropped} if dropped else reply.decoding
        return replace_fields(reply, cap=self.cap, decoding=decoding)


class Adjuster:
    """Knows what one server has refused in this run. Threads may share it."""

    def __init__(self) -> None:
        self._refused: frozenset[str] = frozenset()
        self._output_limit: int | None = None
        self._window = 0
        self._told: set[str] = set()

    def send(self, request: ChatRequest, call: Callable[[ChatRequest, ReplyAttempt], Reply]) -> Reply:
        """The reply, with how it was asked for. Raises any `Fault` that no change to the request mends."""
        cap = min(request.cap, self._output_limit or request.cap)
        if 0 < self._window <= cap:  # No prompt leaves room for this cap, so it is not tried.
            cap = _room(request, self._window, cap) or cap
        attempt: ReplyAttempt | Reply = ReplyAttempt(cap, self._refused - request.chosen)
        while isinstance(attempt, ReplyAttempt):
            try:
                reply = call(attempt.capped(request), attempt)
            except Fault as fault:
                attempt = self.mend(request, attempt, fault)
            else:
                # Only a change that led to a reply is kept for the next request.
                self._refused |= attempt.refused
                return attempt.noted(reply)
        return attempt

    def mend(self, request: ChatRequest, attempt: ReplyAttempt, fault: Fault) -> ReplyAttempt | Reply:
        """What to try after `fault`, or the ending that it stands for. Raises it if it is neither."""
        if fault.kind == "filtered":
            return Reply("", "refused", attempt.cap)
        if fault.kind == "spent":
            return Reply("", "cut", attempt.cap)
        if fault.kind == "length":
            cap = self._lower(request, attempt.cap, str(fault))
            if cap < _LEAST_CAP:
                self._tell("A prompt leaves no room for a reply", fault)
                return Reply("", "cut", 0)
            self._tell("Lowering the token cap where it does not fit", fault)
            return ReplyAttempt(cap, attempt.refused)
        if fault.kind == "rejected" and (field := _refused_field(str(fault), request, attempt.refused)):
            action = "Sending the token cap under its other name" if field in CAP_NAMES else ""
            self._tell(action or f"Leaving out `{field}`", fault)
            return ReplyAttempt(attempt.cap, attempt.refused | {field})
        raise fault

    def _lower(self, request: ChatRequest, cap: int, words: str) -> int:
        """The cap to try after an error about length: the room that the error states, or else half."""
        if (limit := _number(_OUTPUT_LIMIT, words)) and limit < cap:
            self._output_limit = limit
            return limit
        if cap == request.cap and (window := _number(_WINDOW, words)):
            if (prompt := _number(_PROMPT, words)) and window - prompt < cap:
                return window - prompt
            self._window = window
            return _room(request, window, cap) or cap // 2
        return cap // 2

    def _tell(self, action: str, fault: Fault) -> None:
        if action not in self._told:
            self._told.add(action)
            log.warning("%s. The server said: %s", action, fault)


def _room(request: ChatRequest, window: int, cap: int) -> int | None:
    """What the window leaves for certain, if that is worth trying. A prompt's bytes bound its tokens."""
    room = window - len(json.dumps(request.messages, ensure_ascii=False).encode())
    return room if min(window, cap) // 2 < room < cap else None


def _refused_field(words: str, request: ChatRequest, refused: frozenset[str]) -> str | None:
    """The first field that the error names and that we may change."""
    ours = set(_ADDED - request.chosen)
    if refused.isdisjoint(CAP_NAMES):
        ours.update(CAP_NAMES)
    named = (word.removeprefix("random_") for word in re.findall(r"\w+", words.lower()))
    return next((word for word in named if word in ours - refused), None)


def _number(pattern: re.Pattern[str], words: str) -> int | None:
    found = pattern.search(words)
    return int(next(filter(None, found.groups()))) if found else None
