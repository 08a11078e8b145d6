"""The pace against simulated servers, on a clock of our own."""

import heapq
import random

import pytest

from lm_eval_idiomalign.models.pace import Pace


def simulate(pace, slots, seconds, count, timeout=2000.0):
    """Replies a second and the longest wait, from a server that queues what its slots cannot take."""
    free, in_flight, now, longest = [0.0] * slots, [], 0.0, 0.0
    for _ in range(count):
        while len(in_flight) < pace.limit:
            end = max(now, heapq.heappop(free)) + seconds()
            heapq.heappush(free, end)
            heapq.heappush(in_flight, (end, now))
        now, sent = heapq.heappop(in_flight)
        longest = max(longest, now - sent)
        pace.answered(now, now - sent, timeout, backlog=True)
        assert 1 <= pace.limit <= pace.ceiling
    return count / now, longest


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("slots", [1, 4, 16, 64])
def test_it_fills_the_slots_even_when_replies_vary_in_length(slots, seed):
    draw = random.Random(seed)
    rate, _ = simulate(Pace(), slots, lambda: draw.expovariate(1), 8000)
    assert rate > 0.8 * slots


def test_it_stops_growing_when_throughput_does():
    _, longest = simulate(Pace(), 1, lambda: 1.0, 1000)
    assert longest <= 10


@pytest.mark.parametrize("timeout", [6, 10, 40])
def test_a_one_slot_server_never_times_out(timeout):
    draw = random.Random(0)
    _, longest = simulate(Pace(), 1, lambda: draw.uniform(0.5, 1.5), 2000, timeout)
    assert longest < timeout


def test_it_keeps_to_the_users_ceiling():
    pace = Pace(5)
    assert simulate(pace, 64, lambda: 1.0, 500)[0] == pytest.approx(5, rel=0.05)


def test_it_backs_off_on_overload_and_recovers():
    pace = Pace()
    simulate(pace, 64, lambda: 1.0, 500)
    for _ in range(100):
        pace.overloaded(0.0)
    assert pace.limit == 1
    simulate(pace, 64, lambda: 1.0, 500)
    assert pace.limit == 64
