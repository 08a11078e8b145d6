"""How often the check tells another checkpoint from a server that varies by itself."""

import random
from collections import Counter
from types import SimpleNamespace

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.models.decoding import Query
from lm_eval_idiomalign.models.swaps import SwapCheck
from tests.support.served import over_chat, right, wrong
from tests.support.server import error

GREEDY = {"temperature": 0}
REASONS = "Let me weigh each of the four options against the idiom's figurative meaning, one at a time. " * 3
STORED = [
    (
        Query(str(n), {}, origin=SimpleNamespace(task_name=f"subtask {n // 76}"), read=lambda text: text[-1]),
        Reply("A", decoding=GREEDY),
    )
    for n in range(2000)
]
"""A run of 30 subtasks that was killed in the 27th."""


def stops(share, seed, calls):
    """Whether a server stops the run if it answers each prompt otherwise with this chance."""
    chance = random.Random(seed)

    def ask(queries):
        calls[:] = queries
        return [Reply("B" if chance.random() < share else "A") for _ in queries]

    try:
        SwapCheck("m").replies(STORED, ask)
    except IdiomAlignError:
        return True
    return False


@pytest.mark.slow
def test_one_answer_in_ten_is_caught_and_one_in_a_hundred_resumes():
    calls, seeds = [], range(2000)
    assert sum(stops(0.1, seed, calls) for seed in seeds) >= 0.95 * len(seeds)
    assert sum(not stops(0.01, seed, calls) for seed in seeds) >= 0.9 * len(seeds)
    by_subtask = Counter(query.origin.task_name for query in calls)
    assert (len(calls), len(by_subtask), set(by_subtask.values())) == (64, 27, {2, 3})


def test_a_run_has_64_probes_over_all_its_batches():
    check, calls = SwapCheck("m"), []
    for batch in (STORED[:50], STORED[50:]):
        check.replies(batch, lambda queries: calls.extend(queries) or [Reply("A")] * len(queries))
    assert len(calls) == 64


@pytest.mark.parametrize(
    ("old", "changed", "caught"), [("Yes", 3, True), (REASONS, 30, False), (REASONS, 33, True)]
)
def test_without_a_reader_short_replies_must_agree_and_most_long_ones(old, changed, caught):
    stored = [(Query(str(n), {}), Reply(old, decoding=GREEDY)) for n in range(64)]
    again = [Reply(f"No. {old}" if n < changed else old) for n in range(64)]
    if caught:
        with pytest.raises(IdiomAlignError, match=f"{changed} of 64"):
            SwapCheck("m").replies(stored, lambda _: again)
    else:
        assert SwapCheck("m").replies(stored, lambda _: again) is None


@pytest.mark.slow
def test_a_run_compares_the_scored_answers_and_not_their_wording(serve):
    def first(call):
        return f"{REASONS}The answer is {right(call)}." if len(server.calls) <= 100 else error(401, "Expired")

    def worse(call):
        return f"{REASONS}The answer is {(wrong if len(server.calls) % 10 == 0 else right)(call)}."

    server = serve(first)
    with pytest.raises(IdiomAlignError, match="Expired"):
        over_chat(server, task="gidiomalign_mcq")
    server.reply, server.calls = worse, []
    with pytest.raises(IdiomAlignError, match="another model's: 6 of 64"):
        over_chat(server, task="gidiomalign_mcq")
    server.reply = lambda call: f"Answer: {right(call)}"
    assert over_chat(server, task="gidiomalign_mcq")["groups"]["gidiomalign_mcq"]["acc,none"] == 1
