"""A reply is paid for once, and never scored as another model's."""

import random
import shutil
import sqlite3
import subprocess
import threading
from collections import Counter
from contextlib import closing
from datetime import datetime, timedelta
from pathlib import Path
from unittest.mock import patch

import pytest
import requests

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Question
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.harness.back_ends import served
from lm_eval_idiomalign.models.model import Session
from lm_eval_idiomalign.models.store import ReplyStore
from lm_eval_idiomalign.models.transport import Transport
from lm_eval_idiomalign.tasks.registry import task_named
from tests.support.harness import (
    evaluate,
    lm_eval_command,
    new_session,
    other_model,
    run_lm_eval,
    saved_results,
)
from tests.support.players import ScriptedLM, picks
from tests.support.served import DEMO, TASK, metadata, over_chat, right, score, wrong
from tests.support.server import FAULTS, REFUSALS, Cut, completion, error

NO_QUOTA = error(429, "You exceeded your quota", code="insufficient_quota")
REUSE, FRESH = {"idiomalign_reuse": "yes"}, {"idiomalign_reuse": "no"}


def crash_after(server, replies, reply=right, **options):
    server.reply, server.calls = lambda call: reply(call) if len(server.calls) <= replies else NO_QUOTA, []
    with pytest.raises(IdiomAlignError, match="exceeded your quota"):
        over_chat(server, **options)
    server.reply, server.calls = reply, []


def paid(results):
    usage = metadata(results)["usage"]
    return usage["replies"] - usage["reused"]


@pytest.mark.slow
@pytest.mark.parametrize("cached", [False, True])
def test_a_short_check_after_a_crash_costs_the_rerun_nothing(serve, tmp_path, cached):
    server, options = serve(right), {"use_cache": str(tmp_path / "db")} if cached else {}
    crash_after(server, 15, **options)
    over_chat(server, limit=2, **options)
    server.calls = []
    results = over_chat(server, concurrent=4, **options)
    assert (score(results), paid(results), len(server.calls)) == (1, 5, 5 + 15)


def test_adding_a_task_keeps_the_replies_and_repeating_the_finished_run_asks_afresh(serve):
    server, tasks = serve(right), [TASK, "gidiomalign_mcq_en_zh"]
    crash_after(server, 15)
    assert [paid(over_chat(server, task=tasks)) for _ in range(2)] == [5, 20]


def test_lost_results_are_had_again_without_a_call(serve):
    server = serve(right)
    over_chat(server, limit=3)
    server.reply, server.calls = wrong, []
    assert (score(over_chat(server, limit=3, settings=REUSE)), server.calls) == (1, [])
    assert score(over_chat(server, limit=3)) == 0


def test_a_failure_after_the_replies_keeps_them(serve):
    server = serve(right)
    with patch("lm_eval.evaluator._process_results", side_effect=MemoryError), pytest.raises(MemoryError):
        over_chat(server)
    assert paid(over_chat(server)) == 0


@pytest.mark.slow
def test_the_command_finishes_a_run_only_once_its_results_are_saved(serve, tmp_path):
    server = serve(right)
    (tmp_path / "file").touch()

    def run(output):
        model = ["--model", "local-chat-completions", "--model_args", server.chat_args()]
        task = ["--tasks", TASK, "--limit", 3, "--log_samples", "--output_path", tmp_path / output]
        return run_lm_eval(*model, *task, env={"IDIOMALIGN_DATA": "demo"})

    assert "mend --output_path" in run("file/out").stderr
    run("out")
    assert paid(saved_results(tmp_path / "out")) == 0
    server.calls = []
    run("again")
    assert paid(saved_results(tmp_path / "again")) == len(server.calls) == 3


def test_a_full_disk_stops_the_run_at_once(serve, monkeypatch):
    server, keep = serve(lambda call: "A" * 10_000), ReplyStore.keep

    def keep_on_full_disk(store, entries):
        store._db.execute("PRAGMA max_page_count = 1")
        keep(store, entries)

    monkeypatch.setattr(ReplyStore, "keep", keep_on_full_disk)
    with pytest.raises(IdiomAlignError, match="disk is full"):
        over_chat(server)
    assert len(server.calls) == 1


@pytest.mark.parametrize(("choice", "acc", "calls"), [(REUSE, 0.75, 5), (FRESH, 0, 20)])
def test_another_model_under_the_same_name_stops_the_run_until_the_user_chooses(serve, choice, acc, calls):
    server = serve(right)
    crash_after(server, 15)
    server.reply = wrong
    for _ in range(2):
        with pytest.raises(IdiomAlignError, match=r"15 of 15 prompts.*REUSE=yes.*REUSE=no"):
            over_chat(server)
    server.calls = []
    assert (score(over_chat(server, settings=choice)), len(server.calls)) == (acc, calls)


def test_another_name_from_the_server_stops_the_run(serve):
    server = serve(right)
    crash_after(server, 3, lambda call: completion(right(call), model="m-may"))
    server.reply = lambda call: completion(right(call), model="m-june")
    with pytest.raises(IdiomAlignError, match="now names 'm-june', not 'm-may'"):
        over_chat(server)
    with pytest.raises(IdiomAlignError, match="name several models: m-june, m-may"):
        over_chat(server, settings=REUSE)


def test_a_name_that_changes_in_a_run_stops_it_and_its_replies_block_no_rerun(serve):
    server = serve(
        lambda call: completion(right(call), model="m-june" if len(server.calls) > 12 else "m-may")
    )
    with pytest.raises(IdiomAlignError, match=r"several models: m-june, m-may.*idiomalign_mixture=yes"):
        over_chat(server)
    server.reply = lambda call: completion(right(call), model="m-may")
    results = over_chat(server)
    assert (paid(results), "mixture" in metadata(results)["signature"]) == (8, False)


def test_a_mixture_that_the_user_allows_is_signed(serve):
    names = ["m-may", "m-june"]
    server = serve(lambda call: completion(right(call), model=names.pop()))
    recorded = metadata(over_chat(server, limit=2, settings={"idiomalign_mixture": "yes"}))
    assert (recorded["signature"]["mixture"], recorded["served_as"]) == ("model=2", ["m-june", "m-may"])


def test_a_few_other_answers_are_no_swap(serve):
    server = serve(right)
    crash_after(server, 15)
    server.reply = lambda call: wrong(call) if len(server.calls) <= 2 else right(call)
    assert score(over_chat(server)) == 1


@pytest.mark.parametrize(("choice", "calls"), [(REUSE, 5), (FRESH, 20)])
def test_a_servers_samples_are_reused_only_when_the_user_chooses(serve, choice, calls):
    server, sampled = serve(right), {"gen_kwargs": "temperature=0.7"}
    crash_after(server, 15, **sampled)
    for limit in (None, 4):  # Its own replies, and borrowed ones.
        with pytest.raises(IdiomAlignError, match=r"were sampled.*REUSE=yes.*REUSE=no"):
            over_chat(server, limit=limit, **sampled)
    assert not server.calls
    assert paid(over_chat(server, settings=choice, **sampled)) == len(server.calls) == calls


def test_a_game_that_cannot_resume_stops_before_it_opens_and_checks_its_judge(serve):
    server = serve(right)
    judge = {"lotbench_judge": "dummy", "lotbench_judge_check": "no"}
    game = {"task": "lotbench_text", "limit": 2, "settings": judge}
    crash_after(server, 1, lambda _: "a teapot", **game)
    with patch.object(Session, "open_model") as opened, pytest.raises(IdiomAlignError, match="were sampled"):
        over_chat(server, **game)
    assert (server.calls, opened.called) == ([], False)


def test_a_local_models_samples_and_a_writers_resume(serve, tiny_model):
    def write(back_end, arguments, role):
        session = new_session()
        model = session.open_model(back_end, session.adapter.read_arguments(arguments, ""), role)
        return model.asker({"temperature": 1, "max_gen_toks": 4})([Question("?")]), model.tally.usage[""][
            "reused"
        ]

    server = serve(lambda _: "A")
    for given in (
        ("hf", f"pretrained={tiny_model}", "OTHER"),
        ("local-chat-completions", server.chat_args(), "IDIOMALIGN_WRITER"),
    ):
        first, _ = write(*given)
        assert write(*given) == (first, 1)


@pytest.mark.parametrize("damage", [b'{"text": "A', b"\xff", "[1]", None])
def test_a_damaged_row_is_asked_again(serve, cache, damage):
    server = serve(right)
    crash_after(server, 15)
    with closing(sqlite3.connect(cache / "replies.sqlite")) as store, store:
        store.execute("UPDATE idiomalign_replies_v1 SET body = ? WHERE rowid = 3", (damage,))
    results = over_chat(server)
    assert (score(results), paid(results)) == (1, 6)


@pytest.mark.parametrize("comes_back", [right, wrong])
def test_a_server_that_was_down_must_come_back_with_the_same_model(serve, monkeypatch, comes_back):
    monkeypatch.setattr("lm_eval_idiomalign.models.dispatch._SHORTEST_PAUSE", 0.001)
    server, post, outage = serve(right), Transport.post, [requests.ConnectionError("refused")]

    def restarting(*arguments, **options):
        if len(server.calls) == 10 and outage:
            server.reply = comes_back
            raise outage.pop()
        return post(*arguments, **options)

    monkeypatch.setattr(Transport, "post", restarting)
    if comes_back is right:
        assert (score(over_chat(server)), len(server.calls)) == (1, 30)
    else:
        with pytest.raises(IdiomAlignError, match="another model's: 10 of 10"):
            over_chat(server)


def test_a_reply_cut_at_a_lowered_cap_is_not_reused_once_the_window_has_grown(serve, tmp_path):
    small = error(400, "This model's maximum context length is exceeded")
    server = serve(lambda call: small if call.cap > 1024 else Cut("<think>Hmm"))
    first = over_chat(server, limit=2, use_cache=str(tmp_path / "db"))
    assert metadata(first)["signature"]["decoding"] == "greedy,lowered_to=1024,max_gen_toks=8192"
    server.reply, server.calls = right, []
    assert score(over_chat(server, limit=2, use_cache=str(tmp_path / "db"))) == 1
    assert [call.cap for call in server.calls] == [8192] * 3


def test_an_unknown_model_with_hidden_state_is_not_resumed():
    first = ScriptedLM(lambda request: "no idea" if request.doc_id != 2 else 1 / 0)
    second = picks("reference", name="scripted")
    first.client = second.client = object()
    with pytest.raises(ZeroDivisionError):
        evaluate(first, TASK, DEMO)
    assert score(evaluate(second, TASK, DEMO)) == 1


def test_a_reply_outlives_the_date_in_its_chat_template(tiny_model):
    def ask(day, reply):
        model = other_model("hf", f"pretrained={tiny_model}")
        model.back_end.lm.tokenizer.chat_template = (
            'Today: {{ strftime_now("%d %b %Y") }}\n{{ messages[0].content }}'
        )
        assert model.render("?") == f"Today: {datetime.now():%d %b %Y}\n?"
        model.back_end.lm.generate_until = lambda requests: [reply]
        return model.asker(render=lambda text: f"Today: {day:%d %b %Y}\n{text}")([Question("?")])

    assert ask(datetime.now() - timedelta(days=1), "first") == ask(datetime.now(), "second") == ["first"]


def test_a_cache_file_of_version_0_1_0_serves_its_finished_replies(serve, tmp_path, monkeypatch):
    """That version wrote it from a scripted server. The second of its three answers was cut off."""
    shutil.copyfile(Path(__file__).parent / "stored" / "cache_0.1.0_rank0.db", tmp_path / "old_rank0.db")
    server = serve(lambda call: "No" if call.body["model"] == "judge" else "Answer: C")
    # The address is part of the stored keys, so it stays and only the client is sent to our server.
    monkeypatch.setattr(served, "Transport", lambda url, *rest: Transport(server.url, *rest))
    address = "base_url=http://127.0.0.1:9/v1/chat/completions"
    judge = {"lotbench_judge": "local-chat-completions", "lotbench_judge_args": f"model=judge,{address}"}
    settings = DEMO | judge | {"lotbench_rounds": 2, "lotbench_repeats": 1, "lotbench_judge_check": "no"}

    # That version's `--limit 3` took the first three items in the stored order.
    order = task_named("gidiomalign_mcq").open(DEMO).rows[TASK]
    first = [order.index(row) for row in open_benchmark("demo").direction("mcq", "zh_en")[:3]]

    def run(task, limit, choice):
        options = {"model_args": f"model=player,{address}", "use_cache": str(tmp_path / "old")}
        options |= {"samples": {TASK: first}} if task == TASK else {"limit": limit}
        return evaluate("local-chat-completions", task, settings | choice, **options)["samples"][task]

    with pytest.raises(IdiomAlignError, match="another model's"):
        run(TASK, 3, {})
    server.calls = []
    assert sorted(sample["filtered_resps"][0] for sample in run(TASK, 3, REUSE)) == ["B", "B", "C"]
    assert len(server.calls) == 1
    run("lotbench_text", 1, REUSE)
    # The judge's prompts are not those of 0.1.0, so only the player's replies can be found.
    assert {call.body["model"] for call in server.calls[1:]} == {"judge"}


@pytest.mark.slow
@pytest.mark.parametrize("seed", [0, 1])
def test_faults_kills_and_restarts_give_the_undisturbed_score(serve, tmp_path, seed):
    chance, in_flight, lock = random.Random(seed), 3, threading.Lock()
    kills = sorted(chance.sample(range(10, 45), 2))
    probed = sum(kills)  # Each restart asks the stored prompts again, which are fewer than 64.
    tasks = [TASK, "gidiomalign_mcq_en_zh", "gidiomalign_mcq_ja_en"]

    def undisturbed(call):
        own = random.Random(f"{seed}{call.text}")
        ending = own.choices(
            [right(call), wrong(call), Cut("So it is"), *REFUSALS.values()], [20, 9, 3, 1, 1, 1]
        )
        return ending[0]

    server = serve(undisturbed)
    expected = over_chat(server, task=tasks)["results"]
    answered, process = Counter(), None

    def disturbed(call):
        with lock:
            if chance.random() < 0.15:
                return chance.choice(list(FAULTS.values()))
            answered[call.text] += 1
            if kills and len(answered) >= kills[0]:
                kills.pop(0)
                process.kill()
            return undisturbed(call)

    server.reply = disturbed
    command = lm_eval_command(
        *("--model", "local-chat-completions", "--model_args", server.chat_args(num_concurrent=in_flight)),
        *("--tasks", ",".join(tasks), "--output_path", tmp_path, "--metadata", "idiomalign_data=demo"),
    )
    codes = []
    while 0 not in codes and len(codes) < 3:
        process = subprocess.Popen(
            command, cwd=tmp_path, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        )
        codes.append(process.wait())
    assert [code == 0 for code in codes] == [False, False, True]
    assert saved_results(tmp_path)["results"] == expected
    assert answered.total() - len(answered) <= 2 * in_flight + probed
