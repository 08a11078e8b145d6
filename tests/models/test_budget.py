"""`idiomalign_budget` on every kind of back end."""

import random
import threading

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Question
from lm_eval_idiomalign.models.budget import Claims, OverBudget, TokenBudget
from lm_eval_idiomalign.models.dispatch import Dispatcher
from lm_eval_idiomalign.models.faults import Fault
from tests.lotbench import table
from tests.support.harness import evaluate, other_model
from tests.support.players import picks
from tests.support.served import DEMO, TASK, metadata, over_chat, right, score
from tests.support.server import HANG_UP, completion, error


def billing(reply, output):
    return lambda call: completion(reply(call), usage={"prompt_tokens": 150, "completion_tokens": output})


def test_a_run_stops_within_its_budget_and_goes_on_under_a_higher_one(serve):
    server = serve(billing(right, 1000))

    def run(tokens):
        return over_chat(server, 16, settings={"idiomalign_budget": tokens}, gen_kwargs="max_gen_toks=1000")

    with pytest.raises(OverBudget, match="used 9,200 of the 10,000 tokens"):
        run(10_000)
    assert len(server.calls) == 8
    with pytest.raises(OverBudget):  # A job that is restarted must not spend it again.
        run(10_000)
    assert len(server.calls) == 8
    results = run("1e5")
    assert score(results) == 1
    assert metadata(results)["usage"]["reused"] == 8


@pytest.mark.parametrize("seed", range(20))
def test_what_is_spent_and_in_flight_never_passes_the_budget(seed):
    chance, lock = random.Random(seed), threading.Lock()
    most = [chance.randint(1, 100) for _ in range(60)]
    used = [chance.randint(0, each) for each in most]
    budget, owed, peaks = TokenBudget(chance.randrange(sum(used))), {}, [0]

    def send(n):
        with lock:
            owed[n] = most[n]
            peaks.append(sum(owed.values()))

    def on_reply(n, _):
        with lock:
            owed[n] = used[n]
        budget.charge(used[n])

    with pytest.raises(OverBudget):
        Dispatcher("test").run(range(60), send, on_reply, claims=Claims(budget, most))
    assert max(peaks) <= budget.limit
    assert budget.spent == sum(used[: len(owed)]) > budget.limit - most[len(owed)]


def test_a_request_that_timed_out_counts_at_its_worst():
    sent = []

    def send(n):
        sent.append(n)
        raise Fault("passing", "timeout", tokens=None)

    with pytest.raises(OverBudget, match="used 300 of"):
        Dispatcher("test", wait=1, ceiling=1).run([0], send, print, claims=Claims(TokenBudget(350), [100]))
    assert len(sent) == 3


def test_a_server_that_bills_more_than_the_worst_case_is_believed(serve):
    server = serve(billing(right, 5000))
    with pytest.raises(OverBudget, match="used 10,300 of"):
        over_chat(server, settings={"idiomalign_budget": 14_000}, gen_kwargs="max_gen_toks=10")


def test_the_judge_and_the_player_share_it(serve, tmp_path):
    player = serve(billing(lambda call: table.player(call.text), 50))
    judge = serve(billing(lambda call: table.judge(call.text), 50))
    settings = {
        "lotbench_data": str(table.item_set(tmp_path / "items").folder),
        "lotbench_judge": "local-chat-completions",
        "lotbench_judge_args": judge.chat_args("referee", max_gen_toks=50),
        "idiomalign_budget": 6000,
    }
    with pytest.raises(IdiomAlignError, match="raise idiomalign_budget"):
        over_chat(player, task="lotbench_text", settings=settings, gen_kwargs="max_gen_toks=50")
    assert judge.calls
    assert 200 * (len(player.calls) + len(judge.calls)) <= 6000


@pytest.mark.parametrize("task", [TASK, "gidiomalign_mcq_ll_zh_en"])
def test_a_back_end_that_reports_nothing_is_counted_in_bytes(task):
    model = picks("reference")
    with pytest.raises(OverBudget):
        evaluate(model, task, DEMO | {"idiomalign_budget": 8000}, gen_kwargs="max_gen_toks=20")
    assert 7000 < sum(len(request.args[0].encode()) for request in model.requests) <= 8000
    results = evaluate(model, task, DEMO, gen_kwargs="max_gen_toks=20")
    assert results["results"][task]["acc,none"] == 1
    assert len(model.requests) == (20 if task == TASK else 80)


def test_a_local_model_is_counted_by_its_tokenizer(tiny_model, monkeypatch):
    monkeypatch.setenv("IDIOMALIGN_BUDGET", "400")
    model = other_model("hf", f"pretrained={tiny_model}")
    with pytest.raises(OverBudget):
        model.asker({"max_gen_toks": 8}, str)([Question(f"Question {n:03}?") for n in range(100)])
    each = model.back_end.count_tokens("Question 000?") + 8
    assert 400 - each <= model.session.budget.spent <= 400
    assert 400 // each <= model.tally.usage[""]["replies"] < 100


@pytest.mark.parametrize("given", ["lots", -1, 1.5, "nan", True, "$5"])
def test_a_budget_is_a_count_of_tokens(given):
    with pytest.raises(IdiomAlignError, match="whole number of tokens"):
        TokenBudget.from_settings({"idiomalign_budget": given})


@pytest.mark.parametrize("fault", [*(error(status, "Too slow") for status in (408, 504, 524)), HANG_UP])
def test_a_request_that_may_have_been_billed_counts_at_its_worst(serve, monkeypatch, fault):
    monkeypatch.setattr("lm_eval_idiomalign.models.dispatch._SHORTEST_PAUSE", 0.001)
    server = serve(lambda _: fault)
    with pytest.raises(OverBudget):
        over_chat(server, settings={"idiomalign_budget": 50_000, "idiomalign_wait": 60})
    assert len(server.calls) == 5


def test_a_server_that_is_down_costs_nothing(serve):
    server = serve(right)
    server.close()
    with pytest.raises(IdiomAlignError, match="no connection"):
        over_chat(server, settings={"idiomalign_budget": 10_000, "idiomalign_wait": 0.1})
