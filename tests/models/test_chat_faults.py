"""What goes wrong between us and a server is waited out, set aside or reported, and never becomes a reply."""

import random
import time
from collections import Counter
from email.utils import formatdate
from itertools import count

import pytest
import requests

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.models.dispatch import Dispatcher, Unanswered, wait_setting
from lm_eval_idiomalign.models.faults import fault_of, read_error
from lm_eval_idiomalign.models.transport import default_timeout
from tests.models.chatting import HTTP_BACK_ENDS, ask, client_for, numbered, request
from tests.support.server import FAULTS, REFUSALS, Raw, anthropic_message, error


@pytest.fixture(autouse=True)
def _short_pauses(monkeypatch):
    monkeypatch.setattr("lm_eval_idiomalign.models.dispatch._SHORTEST_PAUSE", 0.005)
    monkeypatch.setenv("OPENAI_API_KEY", "sk-0123456789")
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-0123456789")


@pytest.mark.slow
@pytest.mark.parametrize("back_end", HTTP_BACK_ENDS)
@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_asked_again_unchanged(serve, fault, back_end):
    calls, anthropic = count(), back_end == "anthropic-chat"
    server = serve(
        lambda _: FAULTS[fault] if next(calls) < 2 else anthropic_message("B") if anthropic else "B"
    )
    [reply] = ask(client_for(server, back_end, wait=60))
    assert (reply.text, reply.ending, reply.cap) == ("B", "answered", 8192)
    assert [call.body for call in server.calls] == [server.calls[0].body] * 3


@pytest.mark.parametrize("seed", range(3))
def test_any_mix_of_faults_gives_each_request_its_own_reply_once(serve, seed):
    draw = random.Random(seed)
    scripts = {str(n): [str(n), *draw.choices(list(FAULTS.values()), k=draw.randrange(3))] for n in range(30)}
    expected = sum(map(len, scripts.values()))
    server = serve(lambda call: scripts[call.text].pop())
    assert [reply.text for reply in ask(client_for(server, wait=60), *numbered(30))] == list(scripts)
    assert len(server.calls) == expected


def test_an_outage_ends_in_one_sentence_after_the_replies_so_far(serve):
    calls, got = count(), []
    server = serve(lambda call: "B" if next(calls) < 3 else FAULTS["error under 200"])
    client = client_for(server, wait=0.2, num_concurrent=1)
    with pytest.raises(Unanswered, match=r"no reply for 0.2 s .*Provider returned error.*kept") as caught:
        client.write(numbered(500), lambda n, _: got.append(n))
    assert (got, caught.value.set_aside) == ([0, 1, 2], False)
    assert len(server.calls) < 30


def test_a_server_that_is_down_is_waited_for(serve):
    server = serve(lambda _: "B")
    server.close()
    with pytest.raises(Unanswered, match="no connection"):
        ask(client_for(server, wait=0.05))


@pytest.mark.slow
@pytest.mark.parametrize("failure", [FAULTS["500"], error(400, "Invalid image")])
@pytest.mark.parametrize("bad", [0, 3])
def test_one_failing_request_is_named_after_the_rest_have_finished(serve, failure, bad):
    server, got = serve(lambda call: failure if call.text == str(bad) else "B"), []
    with pytest.raises(Unanswered, match=f"kept failing on test item {bad} for") as caught:
        client_for(server, wait=0.5, num_concurrent=1).write(numbered(12), lambda n, _: got.append(n))
    assert got == [n for n in range(12) if n != bad]
    assert caught.value.set_aside


def test_nothing_is_sent_during_retry_after(serve):
    times = []

    def reply(_):
        times.append(time.monotonic())
        return error(429, "Slow down", {"Retry-After": "0.3"}) if len(times) <= 2 else "B"

    ask(client_for(serve(reply), wait=60), *numbered(6))
    assert times[2] - times[0] >= 0.3


def test_a_pause_longer_than_the_wait_stops_at_once(serve):
    server = serve(lambda _: error(429, "Daily limit", {"Retry-After": "86400"}))
    with pytest.raises(Unanswered, match="pause of 86400 s"):
        ask(client_for(server, wait=600))
    assert len(server.calls) == 1


def test_retry_after_in_each_of_its_forms():
    def pause(**headers):
        return read_error(429, "", {k.replace("_", "-"): v for k, v in headers.items()}).retry_after

    assert (pause(Retry_After="7"), pause(retry_after_ms="250"), pause(Retry_After="soon")) == (7, 0.25, None)
    assert pause(Retry_After=formatdate(time.time() + 5000, usegmt=True)) == pytest.approx(5000, abs=60)


@pytest.mark.slow
def test_a_slow_reply_is_asked_again_and_the_default_timeout_allows_for_the_cap(serve):
    calls = count()
    server = serve(lambda _: time.sleep(3) if next(calls) == 0 else "B")
    assert ask(client_for(server, wait=60, timeout=1))[0].text == "B"
    assert client_for(server)._timeout is None
    assert client_for(server, timeout=300)._timeout == 300
    assert default_timeout(8192) > 8192 / 5


@pytest.mark.parametrize(
    "response",
    [
        error(401, "Incorrect API key provided"),
        error(400, "API key not valid. Please pass a valid API key."),
        error(403, "Project has no access"),
        error(404, "The model `gpt-9` does not exist"),
        error(400, "gpt-9 is not a valid model ID"),
        error(429, "You exceeded your current quota", code="insufficient_quota"),
        error(400, "Your credit balance is too low to access the Anthropic API"),
        error(200, "Insufficient credits", code=402),
        error(400, "Unrecognized request argument supplied: top_q"),
    ],
)
def test_what_no_wait_can_mend_stops_at_once_in_the_servers_words(serve, response):
    server = serve(lambda _: response)
    with pytest.raises(IdiomAlignError) as caught:
        ask(client_for(server, wait=600), *numbered(20))
    assert response.body["error"]["message"] in str(caught.value)
    assert len({call.text for call in server.calls}) <= 3  # Two in flight, and one after a first rejection.


def test_a_redirect_is_reported_and_the_key_does_not_follow_it(serve):
    other = serve(lambda _: "B")
    with pytest.raises(IdiomAlignError, match=f"moved to {other.url}"):
        ask(client_for(serve(lambda _: Raw({}, 307, {"Location": other.url}))))
    assert not other.calls


@pytest.mark.parametrize("refusal", REFUSALS)
def test_a_filtered_prompt_is_refused_and_the_run_goes_on(serve, refusal):
    server = serve(lambda call: REFUSALS[refusal] if call.text == "0" else "B")
    replies = ask(client_for(server), *numbered(2))
    assert [(reply.text, reply.ending) for reply in replies] == [("", "refused"), ("B", "answered")]
    assert len(server.calls) == 2


def test_an_error_in_the_callback_sends_no_more_and_loses_no_reply_in_flight(serve):
    server, got = serve(lambda _: "B"), []

    def save(n, _):
        got.append(n)
        raise OSError(f"disk full {len(got)}")

    with pytest.raises(OSError, match="disk full 1"):
        client_for(server).write(numbered(20), save)
    assert len(got) == len(server.calls) == 2


def test_another_clients_errors_go_through_the_same_loop(serve):
    seen, got = Counter(), {}

    def reply(call):
        seen[call.text] += 1
        return "B" if seen[call.text] > 2 else FAULTS["429" if seen[call.text] == 1 else "hang-up"]

    def send(text):
        response = requests.post(server.url, json={"prompt": text})
        response.raise_for_status()
        return text

    server = serve(reply)
    Dispatcher("own", 60).run("abc", send, got.__setitem__)
    assert got == dict(enumerate("abc"))


def test_a_bug_is_not_waited_out():
    assert fault_of(KeyError("x")) is None
    with pytest.raises(ZeroDivisionError):
        Dispatcher("own").run([0], lambda n: 1 / n, print)


@pytest.mark.parametrize("given", ["soon", -1, "nan"])
def test_the_wait_is_a_number_of_seconds(given):
    assert (wait_setting(), wait_setting({"idiomalign_wait": 0})) == (600, 0)
    with pytest.raises(IdiomAlignError, match="idiomalign_wait must be"):
        wait_setting({"idiomalign_wait": given})


@pytest.mark.slow
def test_progress_shows_rate_waits_and_tokens(serve, capsys):
    responses = [anthropic_message("B"), error(429, "Slow down", {"Retry-After": "1.1"})]
    ask(client_for(serve(lambda _: responses.pop()), "anthropic-chat", wait=60), request())
    shown = capsys.readouterr().err
    assert "1 waits, tokens 10 in, 5 out" in shown
    assert "s/ replies" in shown
