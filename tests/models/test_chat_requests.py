"""What is sent to a chat server, and how its replies are read."""

import os
import sys

import pytest
from lm_eval.api.registry import get_model
from lm_eval.models.openai_completions import LocalChatCompletion

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply, Tokens
from lm_eval_idiomalign.models.chat import ChatRequest, anthropic_body, read_anthropic, read_openai
from lm_eval_idiomalign.models.faults import Fault
from lm_eval_idiomalign.models.identity import identify
from lm_eval_idiomalign.models.tally import Tally
from tests.models.chatting import OwnCall, Subclass, ask, client_for, numbered, request
from tests.support.harness import run_lm_eval
from tests.support.server import Cut, Raw, anthropic_message, completion, error

AZURE = "azure-openai-chat-completions"


@pytest.fixture(autouse=True)
def _keys(monkeypatch):
    for provider in ("OPENAI", "ANTHROPIC", "AZURE_OPENAI"):
        monkeypatch.setenv(f"{provider}_API_KEY", "sk-0123456789")


@pytest.mark.parametrize("model", ["gpt-4o-2024-05-13", "qwen2.5-7b", "o3-like"])
def test_greedy_is_greedy_whatever_the_name_and_the_reply_records_it(serve, model):
    usage = {"prompt_tokens": 9, "completion_tokens": 7, "completion_tokens_details": {"reasoning_tokens": 4}}
    server = serve(lambda _: completion("B", model="named", usage=usage))
    [reply] = ask(client_for(server, "openai-chat-completions", model=model))
    decoding = {"temperature": 0, "seed": 1234}
    messages = [{"role": "user", "content": "?"}]
    assert (
        server.calls[0].body
        == {"model": model, "messages": messages, "max_completion_tokens": 8192} | decoding
    )
    assert reply == Reply("B", "answered", 8192, decoding, Tokens(9, 7, 4), "named")


def refusing(field, response):
    return lambda call: response if field in call.body else "B"


@pytest.mark.parametrize(
    ("field", "response"),
    [
        ("stop", error(400, "Unsupported parameter: 'stop' is not supported with this model.")),
        ("temperature", error(400, "Unsupported value: 'temperature' does not support 0 with this model.")),
        ("temperature", error(400, "`temperature` may only be set to 1 when thinking is enabled.")),
        ("seed", Raw([{"error": {"message": 'Invalid JSON payload received. Unknown name "seed"'}}], 400)),
        ("seed", Raw({"detail": [{"type": "extra_forbidden", "loc": ["body", "seed"]}]}, 422)),
    ],
)
def test_a_refused_field_is_dropped_if_we_added_it(serve, field, response):
    server = serve(refusing(field, response))
    client = client_for(server, num_concurrent=1)
    replies = ask(client, *[request(until=["\n\n"])] * 3)
    assert [(reply.cap, set(reply.decoding)) for reply in replies] == [
        (8192, {"stop", "seed", "temperature", "dropped", "neutral"} - {field})
    ] * 3
    assert (replies[-1].decoding["dropped"], len(server.calls)) == ([field], 5)
    with pytest.raises(IdiomAlignError, match=field):
        ask(client, request(stop=["\n\n"], seed=1, temperature=0.5))


@pytest.mark.parametrize(
    ("back_end", "name", "other"),
    [
        ("local-chat-completions", "max_tokens", "max_completion_tokens"),
        ("openai-chat-completions", "max_completion_tokens", "max_tokens"),
    ],
)
def test_the_cap_goes_under_its_other_name_and_is_never_dropped(serve, back_end, name, other):
    server = serve(refusing(name, error(400, f"Unsupported parameter: '{name}'. Use '{other}' instead.")))
    client = client_for(server, back_end)
    [reply] = ask(client)
    assert reply.cap == server.calls[-1].body[other] == 8192
    assert "dropped" not in reply.decoding
    server.reply = lambda _: error(400, f"Unsupported parameters: {name}, {other}")
    with pytest.raises(IdiomAlignError, match="Unsupported parameters"):
        ask(client_for(server, back_end))
    assert all(call.cap == 8192 for call in server.calls)


@pytest.mark.parametrize(
    ("words", "caps"),
    [
        (
            "This model's maximum context length is 4096 tokens. However, you requested {total} tokens "
            "({prompt} in the messages, {cap} in the completion).",
            [3996, 1096, 0, 3996],
        ),
        (
            "input length and `max_tokens` exceed context limit: {prompt} + {cap} > 4096",
            [3996, 1096, 0, 3996],
        ),
        ("The request exceeds the available context size", [2048, 1024, 0, 2048]),
    ],
)
def test_each_prompt_gets_the_room_that_it_leaves_and_one_that_leaves_none_is_cut(serve, words, caps):
    def reply(call):
        total = len(call.text) + call.cap
        return (
            error(400, words.format(total=total, prompt=len(call.text), cap=call.cap))
            if total > 4096
            else "B"
        )

    replies = ask(
        client_for(serve(reply), num_concurrent=1), *(request("x" * n) for n in (100, 3000, 5000, 100))
    )
    assert [reply.cap for reply in replies] == caps
    assert [reply.ending for reply in replies] == ["answered", "answered", "cut", "answered"]


def test_a_models_limit_on_output_is_learnt_once_in_a_run_and_not_kept(serve):
    too_large = error(
        400, "max_tokens is too large: 8192. This model supports at most 4096 completion tokens"
    )
    server = serve(lambda call: too_large if call.cap > 4096 else "B")
    assert {reply.cap for reply in ask(client_for(server, num_concurrent=1), *numbered(3))} == {4096}
    assert len(server.calls) == 4
    server.reply = lambda _: "B"
    assert ask(client_for(server))[0].cap == 8192


def test_anthropic_gets_a_valid_request_by_default(serve):
    server = serve(lambda _: anthropic_message("B"))
    ask(client_for(server, "anthropic-chat"))
    [call] = server.calls
    assert set(call.body) == {"model", "messages", "max_tokens", "temperature"}
    assert (call.header("x-api-key"), call.header("anthropic-version")) == ("sk-0123456789", "2023-06-01")


def test_anthropics_form_of_system_prompts_pictures_and_stops():
    picture = {"type": "image_url", "image_url": {"url": "data:image/png;base64,AAAA"}}
    messages = [{"role": "system", "content": "Be brief"}, {"role": "user", "content": [picture]}]
    body = anthropic_body("m", ChatRequest(messages, request(until=["END"]).settings))
    assert (body["system"], body["stop_sequences"]) == ([{"type": "text", "text": "Be brief"}], ["END"])
    source = {"type": "base64", "media_type": "image/png", "data": "AAAA"}
    assert body["messages"] == [{"role": "user", "content": [{"type": "image", "source": source}]}]


def test_azure_gets_its_address_its_header_and_its_arguments(serve):
    server = serve(lambda _: "B")
    client = client_for(server, AZURE, base_url=server.url, api_version="1", num_concurrent=3, timeout=7)
    ask(client)
    assert server.calls[0].path == "/openai/deployments/scripted/chat/completions?api-version=1"
    assert server.calls[0].header("api-key") == "sk-0123456789"
    assert (client._dispatcher.pace.ceiling, client._timeout) == (3, 7)


def test_azure_finds_the_replies_that_0_2_0_stored():
    assert (
        identify(get_model(AZURE)(model="m", base_url="https://a.invalid")).key
        == "22d22df2ddef9b742c9c70455957025d"
    )


@pytest.mark.slow
def test_azure_plays_and_judges_from_the_command_without_the_openai_package(serve, tmp_path):
    player, judge = serve(lambda _: "a teapot"), serve(lambda _: "No")
    (tmp_path / "openai.py").write_text("raise ModuleNotFoundError('openai')")
    env = {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]),
        "AZURE_OPENAI_ENDPOINT": player.url,
        "LOTBENCH_JUDGE": AZURE,
        "LOTBENCH_JUDGE_ARGS": f"model=judge,base_url={judge.url},seed=5",
        "LOTBENCH_JUDGE_API_KEY": "the-judges-key",
        "LOTBENCH_JUDGE_CHECK": "no",
        "LOTBENCH_ROUNDS": "1",
    }
    run_lm_eval(
        "--model", AZURE, "--model_args", "model=m", "--tasks", "lotbench_text", "--limit", 1, env=env
    )
    assert {call.header("api-key") for call in player.calls} == {"sk-0123456789"}
    assert {(call.header("api-key"), call.body["seed"]) for call in judge.calls} == {("the-judges-key", 5)}


@pytest.mark.parametrize(
    "place", [lambda fields: fields, lambda fields: {"provider_specific_fields": fields}]
)
def test_a_gateways_stop_does_not_hide_how_a_reply_ended(place):
    def read(native):
        body = completion("So it is A").body
        body["choices"][0] |= place({"native_finish_reason": native})
        return read_openai(body).ending

    assert [read(native) for native in ("end_turn", "STOP", "repetition")] == ["answered", "answered", "cut"]
    for native in ("error", "abort", "insufficient_system_resource"):
        with pytest.raises(Fault, match="broke off"):
            read(native)


@pytest.mark.parametrize(
    ("read", "fingerprint", "stops"),
    [(512, None, True), (100, "fp_ollama", True), (1000, "fp_ollama", False), (100, None, False)],
)
def test_a_server_that_shortens_the_prompt_stops_the_run(serve, read, fingerprint, stops):
    usage = {"prompt_tokens": read, "completion_tokens": 1}
    server, prompt = (
        serve(lambda _: completion("B", usage=usage, system_fingerprint=fingerprint)),
        request("a b. " * 330),
    )
    if stops:
        with pytest.raises(IdiomAlignError, match=f"read only {read} tokens of a prompt of at least 990"):
            ask(client_for(server), prompt)
    [reply] = ask(client_for(server, **({"idiomalign_max_cut": 1} if stops else {})), prompt)
    assert (reply.text, "neutral" in reply.decoding) == ("B", not fingerprint)


def test_thinking_chunks_are_left_out_and_text_chunks_are_joined():
    thought = {"type": "thinking", "thinking": [{"type": "text", "text": "A?"}]}
    assert read_openai(completion([thought, {"type": "text", "text": "B"}]).body).text == "B"
    blocks = ({"type": "thinking", "thinking": "A?"}, {"type": "redacted_thinking"}, "It is ", "B")
    assert read_anthropic(anthropic_message(*blocks).body).text == "It is B"


@pytest.mark.parametrize(
    "reason", ["length", "model_length", "max_tokens", "model_context_window_exceeded", "repetition"]
)
def test_every_name_for_a_cut(reason):
    assert read_openai(completion(None, reason).body) == Reply("", "cut")
    assert read_anthropic(anthropic_message("It is", reason=reason).body).ending == "cut"


def test_silence_is_an_answer_only_if_the_model_spent_a_token_on_it():
    assert read_openai(completion("", usage={"completion_tokens": 1}).body).ending == "answered"
    with pytest.raises(Fault):
        read_openai(completion("", usage={"completion_tokens": 0}).body)


def test_a_lone_surrogate_can_be_logged():
    assert read_openai(completion("B\ud83d").body).text == "B?"


def test_think_end_token_hides_reasoning_also_when_it_was_cut(serve):
    server = serve(lambda call: "A?</r> B" if call.text == "0" else Cut("The answer is A, or"))
    replies = ask(client_for(server, think_end_token="</r>"), *numbered(2))
    assert [(reply.text, reply.ending) for reply in replies] == [("B", "answered"), ("", "cut")]


@pytest.mark.parametrize(("back_end", "sent"), [("local-chat-completions", 6), (Subclass, 6), (OwnCall, 4)])
def test_the_signature_names_the_stop_strings_that_were_sent(serve, back_end, sent):
    server, asked = serve(lambda _: "B"), request(until=list("uvwxyz"))
    tally = Tally("m", {}, is_server=True)
    tally.count(*ask(client_for(server, back_end), asked), "", asked.settings)
    assert server.calls[0].body["stop"] == list("uvwxyz")[:sent]
    assert tally.sent(asked.settings).describe(asked.settings).endswith(f"until={list('uvwxyz')[:sent]}")


def test_a_setting_that_a_users_body_leaves_out_or_changes_is_signed_so(serve):
    class Stubborn(LocalChatCompletion):
        def _create_payload(self, messages, **options):
            return {"model": "m", "messages": messages, "top_p": 0.5}

    asked, tally = request(top_p=0.9, top_k=5, until=["x"]), Tally("m", {}, is_server=True)
    tally.count(*ask(client_for(serve(lambda _: "B"), Stubborn), asked), "", asked.settings)
    signed = tally.sent(asked.settings).describe(asked.settings)
    assert signed == "temperature=provider's,max_gen_toks=8192,top_p=0.5"
    assert tally.dropped == {"temperature", "top_k", "stop"}


def test_a_users_own_call_is_made_from_one_thread(serve):
    assert client_for(serve(str), OwnCall)._dispatcher.pace.ceiling == 1


def test_a_missing_address_is_named_and_none_is_taken_from_the_environment(serve, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", serve(lambda _: "B").url)
    with pytest.raises(IdiomAlignError, match="need a base_url"):
        client_for(serve(str), base_url=None)


@pytest.mark.parametrize(
    ("given", "ceiling"), [({}, 64), ({"num_concurrent": 1}, 1), ({"num_concurrent": 99}, 99)]
)
def test_num_concurrent_is_the_ceiling(serve, given, ceiling):
    assert client_for(serve(str), **given)._dispatcher.pace.ceiling == ceiling
