"""Finds how many requests a server should have in flight."""

import math

CEILING = 64
_START = 2
_STEP = 8
_REST = 4
"""Rounds without growth after a step back."""
_COST_OF_REFUSAL = 2 / 3
"""Places lost for each refusal. Refusals come in bursts, so a whole place each would overshoot."""
_WORTHWHILE = 0.25
"""The share of a step's ideal gain in throughput that it must bring."""


class Pace:
    """Works in rounds of `limit` replies. A round that is faster than the last earns another step up."""

    def __init__(self, ceiling: int = CEILING) -> None:
        self.ceiling = ceiling
        self.limit = min(_START, ceiling)
        self._step = _STEP
        self._rest = 0
        self._owed = self._latency = 0.0
        self._before: tuple[int, float] | None = None
        """The limit and throughput before the step that is on trial."""
        self.start_round(0.0)

    @property
    def gap(self) -> float:
        """Seconds between two starts that spread a round's requests without slowing it."""
        return self._latency / self.limit / 2

    def start_round(self, now: float) -> None:
        self._started, self._replies, self._strain = now, 0, 0.0

    def answered(self, now: float, latency: float, timeout: float, *, backlog: bool) -> None:
        """Count a reply. `backlog` says that more requests are waiting to be sent."""
        self._latency += (latency - self._latency) / 5
        self._replies += 1
        self._strain = max(self._strain, latency / timeout)
        if self._replies >= self.limit and now > self._started:
            self._judge(self._replies / (now - self._started), backlog)
            self.start_round(now)

    def overloaded(self, now: float) -> None:
        """Count a request that the server had no room for."""
        self._owed += _COST_OF_REFUSAL
        lost = round(self._owed)
        self._owed -= lost
        self._step_back(self.limit - lost)
        self._step = 1
        self.start_round(now)

    def _judge(self, throughput: float, backlog: bool) -> None:
        if self._before:
            limit, earlier = self._before
            if throughput >= earlier * (1 + _WORTHWHILE * (self.limit / limit - 1)):
                self._step = min(2 * self._step, max(_STEP, self.limit // 2))
            elif backlog:
                self._step_back(limit)
                return
            else:  # The round was slow because the work ran out.
                return
            self._before = None
        if self._rest:
            self._rest -= 1
            return
        # If the server only queues them, more requests make each wait longer in proportion.
        safe = math.floor(self.limit / (2 * self._strain)) if self._strain else self.ceiling
        grown = min(self.limit + self._step, safe, self.ceiling)
        if grown > self.limit:
            self._before, self.limit = (self.limit, throughput), grown

    def _step_back(self, limit: int) -> None:
        self.limit, self._before, self._rest = max(1, limit), None, _REST
