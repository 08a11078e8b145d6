"""Sends many requests at the server's pace, waits out its faults, and hands over each reply as it arrives."""

import heapq
import math
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar

from tqdm import tqdm

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.settings import number
from lm_eval_idiomalign.models.budget import Claims, TokenBudget
from lm_eval_idiomalign.models.faults import Fault, fault_of
from lm_eval_idiomalign.models.pace import CEILING, Pace

Item = TypeVar("Item")
Result = TypeVar("Result")

DEFAULT_WAIT = 600.0
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
_BENEFIT_OF_DOUBT = 20.0
"""Seconds for which a 400 in unknown words is waited out before a server's first reply."""
_NAMED = 5
_KEPT = "the replies so far are kept, so run the same command again to go on"


class Unanswered(IdiomAlignError):
    """Requests got no reply in time. `set_aside` says that others did, so the run's other tasks can go on."""

    def __init__(self, message: str, set_aside: bool = False) -> None:
        super().__init__(message)
        self.set_aside = set_aside


def wait_setting(metadata: Mapping[str, Any] | None = None) -> float:
    seconds = number("idiomalign_wait", metadata, "a number of seconds")
    return DEFAULT_WAIT if seconds is None else seconds


class Dispatcher:
    """Sends batches to one server, and keeps the pace that it found from one batch to the next."""

    def __init__(self, server: str, wait: float = DEFAULT_WAIT, ceiling: int = CEILING) -> None:
        self.server = server
        self.wait = wait
        self.pace = Pace(ceiling)
        self.has_answered = False

    def run(
        self,
        items: Sequence[Item],
        send: Callable[[Item], Result],
        on_reply: Callable[[int, Result], None],
        name: Callable[[Item], str] = lambda _: "",
        timeout: Callable[[Item], float] = lambda _: math.inf,
        claims: Claims | None = None,
    ) -> None:
        """Call `send` in other threads, and `on_reply(index, result)` in this one.

        An error from either ends the run, after the replies in flight have been handed over.
        With `claims`, `on_reply` must charge each reply to their budget.
        """
        budget, most = claims or (None, [0] * len(items))
        jobs = [
            _Sending(n, item, name(item) or f"request {n + 1}", timeout(item), most[n])
            for n, item in enumerate(items)
        ]
        with closing(AskingProgress(self.server, len(jobs))) as progress:
            _Batch(self, jobs, send, on_reply, progress, budget).finish()


class AskingProgress:
    """A batch's bar: rate, requests in flight, waits and tokens."""

    def __init__(self, server: str, total: int) -> None:
        # A game sends many short batches, which would each leave a bar.
        self._bar = tqdm(
            desc=f"Asking {server}", total=total, unit=" replies", delay=1, miniters=0, smoothing=0
        )
        self.waits = self._input = self._output = 0

    def close(self) -> None:
        self.show(0, 0)
        self._bar.close()

    def count(self, result: object) -> None:
        if isinstance(result, Reply) and result.tokens:
            self._input += result.tokens.input
            self._output += result.tokens.output
        self._bar.update()

    def clear(self) -> None:
        """Free the bar's line for a message. The next `show` draws it again."""
        self._bar.clear()

    def show(self, in_flight: int, pause: float) -> None:
        activity = f"waiting {pause:.0f} s" if pause > 0 and not in_flight else f"{in_flight} in flight"
        tokens = f"tokens {self._input:,} in, {self._output:,} out"
        self._bar.set_postfix_str(f"{activity}, {self.waits} waits, {tokens}", refresh=False)
        self._bar.update(0)


@dataclass
class _Sending:
    index: int
    item: Any
    name: str
    timeout: float
    most_tokens: int
    started: float = 0.0
    due: float = 0.0


class _Batch(Generic[Result]):
    """One call of `Dispatcher.run`. A request that fails goes to the back of the queue.

    Its place stays empty for the length of the pause, so a server that refuses everything gets nothing.
    """

    def __init__(
        self,
        dispatcher: Dispatcher,
        jobs: list[_Sending],
        send: Callable[[Any], Result],
        on_reply: Callable[[int, Result], None],
        progress: AskingProgress,
        budget: TokenBudget | None,
    ) -> None:
        self.dispatcher = dispatcher
        self.server, self.wait, self.pace = dispatcher.server, dispatcher.wait, dispatcher.pace
        self.send, self.on_reply, self.progress = send, on_reply, progress
        self.budget, self.held = budget, 0
        """The worst case of the requests in flight."""
        self.fresh = deque(jobs)
        self.failed: deque[_Sending] = deque()
        self.arrivals: SimpleQueue[tuple[_Sending, Any, BaseException | None]] = SimpleQueue()
        self.pauses: list[tuple[float, bool]] = []
        """A heap: when each empty place opens again, and whether overload emptied it."""
        self.in_flight = self.answered = self.rejected = 0
        self.spread = False
        """Whether to space out requests: a server that has refused some may allow no bursts."""
        self.next_start = 0.0
        self.failing_since: float | None = None
        self.out_of_time = False
        self.fault: Fault | None = None
        self.told: set[str] = set()
        self.error: BaseException | None = None

    def finish(self) -> None:
        self.pace.start_round(time.monotonic())
        try:
            while self.in_flight or ((self.fresh or self.failed) and not self._stopping):
                now = time.monotonic()
                self._end_pauses(now)
                while job := self._admit(now):
                    self._start(job)
                self.progress.show(self.in_flight, self.pauses[0][0] - now if self.pauses else 0)
                self._receive_next(self._patience(now))
        except KeyboardInterrupt:
            while not self.arrivals.empty():
                self._receive_next(0)
            raise
        if self.error:
            raise self.error
        if self.fresh or self.failed:
            raise self._unanswered()

    @property
    def _stopping(self) -> bool:
        return self.error is not None or self.out_of_time

    def _admit(self, now: float) -> _Sending | None:
        """The next request, if one may be sent now. Every request passes here, each time it is sent."""
        if self._stopping or now < self.next_start or self.in_flight + len(self.pauses) >= self.pace.limit:
            return None
        queue = self.fresh or self.failed
        if not queue or queue[0].due > now:
            return None
        if self.budget and not self.budget.fits(self.held + queue[0].most_tokens, self.in_flight + 1):
            if not self.in_flight:
                raise self.budget.refusal(queue[0].most_tokens)
            return None
        return queue.popleft()

    def _start(self, job: _Sending) -> None:
        def work() -> None:
            try:
                self.arrivals.put((job, self.send(job.item), None))
            except BaseException as error:
                self.arrivals.put((job, None, error))

        job.started = time.monotonic()
        self.in_flight += 1
        self.held += job.most_tokens
        if self.spread:
            self.next_start = job.started + self.pace.gap
        # A pool's threads would keep the process alive after Ctrl-C until the slowest reply came.
        threading.Thread(target=work, daemon=True).start()

    def _end_pauses(self, now: float) -> None:
        while self.pauses and self.pauses[0][0] <= now:
            if heapq.heappop(self.pauses)[1]:
                self.pace.overloaded(now)

    def _patience(self, now: float) -> float:
        """Seconds until something other than an arrival needs attention."""
        moments = (now + 1, self.next_start, self.pauses[0][0] if self.pauses else 0)
        return min(moment for moment in moments if moment > now) - now

    def _receive_next(self, patience: float) -> None:
        try:
            job, result, error = self.arrivals.get(timeout=max(0.0, patience))
        except Empty:
            return
        self.in_flight -= 1
        self.held -= job.most_tokens
        now = time.monotonic()
        if error is None:
            self._deliver(job, result, now)
        elif (fault := fault_of(error)) is None:
            self.error = self.error or error
        elif self._is_fatal(fault, now):
            self.error = self.error or IdiomAlignError(f"{self.server} refused {job.name}: {fault}")
        elif (fault.retry_after or 0) > self.wait:
            pause = f"a pause of {fault.retry_after:g} s, longer than idiomalign_wait"
            self.error = self.error or Unanswered(f"{self.server} asks for {pause} ({fault}); {_KEPT}.")
        else:
            self._put_back(job, fault, now)

    def _is_fatal(self, fault: Fault, now: float) -> bool:
        """Whether to stop. One rejection may concern one prompt; two before any reply concern them all."""
        if fault.kind in ("passing", "overload"):
            return False
        if fault.kind == "unclear":
            return not self.dispatcher.has_answered and now - (self.failing_since or now) > _BENEFIT_OF_DOUBT
        self.rejected += 1
        alone = not (self.fresh or self.failed or self.in_flight)
        return fault.kind == "fatal" or (not self.answered and (self.rejected > 1 or alone))

    def _deliver(self, job: _Sending, result: Result, now: float) -> None:
        self.answered += 1
        self.dispatcher.has_answered = True
        self.failing_since, self.out_of_time = None, False
        if any(overload for _, overload in self.pauses):
            self.pace.start_round(now)  # No growth while the server asks for less.
        else:
            self.pace.answered(now, now - job.started, job.timeout, backlog=bool(self.fresh))
        self.progress.count(result)
        try:
            self.on_reply(job.index, result)
        except Exception as error:
            self.error = self.error or error

    def _put_back(self, job: _Sending, fault: Fault, now: float) -> None:
        if self.budget:
            self.budget.charge(job.most_tokens if fault.tokens is None else fault.tokens)
        if self.failing_since is None:
            self.failing_since = now
        failing = now - self.failing_since
        left = self.wait - failing
        pause = min(max(failing / 2, min(_SHORTEST_PAUSE, self.wait / 20)), _LONGEST_PAUSE, left)
        pause = max(pause, fault.retry_after or 0)
        self.out_of_time = left <= 0
        job.due, self.fault = now + pause, fault
        self.failed.append(job)
        heapq.heappush(self.pauses, (job.due, fault.kind == "overload"))
        self.spread |= fault.kind == "overload"
        if failing > _LONGEST_PAUSE:  # Neighbours may share a flaw, so try another part of the batch.
            self.fresh.rotate(len(self.fresh) // 3)
        self.progress.waits += 1
        if (cause := str(fault)[:24]) not in self.told:
            self.told.add(cause)
            self.progress.clear()
            log.warning("%s failed on %s, which will be asked again later: %s", self.server, job.name, fault)

    def _unanswered(self) -> Unanswered:
        cause = f"for {self.wait:g} s ({self.fault})"
        if self.fresh or (len(self.failed) > _NAMED and len(self.failed) > self.answered):
            return Unanswered(f"{self.server} gave no reply {cause}; {_KEPT}.")
        names = [job.name for job in sorted(self.failed, key=lambda job: job.index)]
        listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if names[_NAMED:] else "")
        return Unanswered(f"{self.server} kept failing on {listed} {cause}; {_KEPT}.", self.answered > 0)
