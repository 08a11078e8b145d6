"""How a reply ended and how it was asked for reach the score and the signature, on every kind of back end."""

import sys
import traceback
from collections import Counter
from types import SimpleNamespace

import pytest
import requests

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Question, Reply, spoken
from lm_eval_idiomalign.harness.back_ends import ranks
from lm_eval_idiomalign.judge.opening import judge_spec, open_judge
from lm_eval_idiomalign.lotbench.judge import YES_OR_NO
from lm_eval_idiomalign.models.back_end import BackEnd
from lm_eval_idiomalign.models.decoding import merged
from lm_eval_idiomalign.models.tally import Tally
from tests.support.harness import evaluate, new_session, other_model, task_manager
from tests.support.players import ScriptedLM, picks
from tests.support.served import DEMO, TASK, metadata, over_chat, right, score
from tests.support.server import FAULTS, REFUSALS, Cut, completion, error

SHORT_WAIT = DEMO | {"idiomalign_wait": 2}
TOO_LONG = error(400, "This model's maximum context length is exceeded")
QUESTIONS = [Question(str(number)) for number in range(200)]


def over_completions(server, **options):
    arguments = f"model=m,base_url={server.url}/v1/completions,tokenizer_backend=None,num_concurrent=1"
    return evaluate("local-completions", TASK, SHORT_WAIT, model_args=arguments, **options)


def over_subclass(server, **options):
    from lm_eval.models.openai_completions import OpenAIChatCompletion

    class Gateway(OpenAIChatCompletion):
        api_key = ""

    return evaluate(Gateway(model="qwen2.5", base_url=server.url), TASK, SHORT_WAIT, **options)


def over_sdk(server, **options):
    return over_chat(server, settings=SHORT_WAIT, **options)


on_every_api = pytest.mark.parametrize("over", [over_sdk, over_completions, over_subclass])


def player(call):
    """Without a chat template, the prompt ends in a cue."""
    return right(SimpleNamespace(text=call.text.removesuffix('\n{"Answer": "')))


def second_model(server, **settings):
    session = new_session(settings=settings)
    return other_model("local-chat-completions", server.chat_args(num_concurrent=1), session)


@pytest.mark.slow
@on_every_api
def test_no_fault_is_scored(serve, over):
    faults, seen = list(FAULTS.values()), Counter()

    def reply(call):
        seen[call.text] += 1
        return faults.pop() if faults and seen[call.text] == 1 and len(seen) % 3 else player(call)

    results = over(serve(reply))
    assert (score(results), faults) == (1, [])
    assert metadata(results)["signature"]["decoding"] == "greedy,max_gen_toks=8192"


@on_every_api
def test_refused_cut_and_empty_replies_are_counted_with_their_tokens(serve, over):
    usage = {"prompt_tokens": 7, "completion_tokens": 3, "completion_tokens_details": {"reasoning_tokens": 2}}
    replies = [*REFUSALS.values(), completion("So", "model_length"), completion("", usage=usage, model="m-1")]
    results = over(serve(lambda call: replies.pop() if replies else player(call)), limit=10)
    assert [score(results, name) for name in ("acc", "refused_rate")] == [0.5, 0.3]
    counts = {"replies": 10, "reused": 0, "refused": 3, "cut": 1, "empty": 1}
    tokens = {"input_tokens": 7, "output_tokens": 3, "reasoning_tokens": 2}
    assert (metadata(results)["usage"], metadata(results)["served_as"]) == (counts | tokens, ["m-1"])


@on_every_api
def test_greedy_is_sent_whatever_the_name_and_signed_as_dropped_where_it_is_forbidden(
    serve, over, monkeypatch
):
    monkeypatch.setenv("IDIOMALIGN_REUSE", "yes")
    forbidden = error(400, "Unsupported value: 'temperature' does not support 0 with this model")
    server = serve(lambda call: forbidden if "temperature" in call.body else player(call))
    for _ in range(2):  # The second time from the store.
        signature = metadata(over(server, limit=2))["signature"]
        assert signature["decoding"] == "temperature=provider's,max_gen_toks=8192"
        assert signature["dropped"] == "temperature"
    assert server.calls[0].body["temperature"] == 0


@on_every_api
def test_another_seed_gives_other_samples_even_with_a_cache(serve, over, tmp_path, monkeypatch):
    monkeypatch.setenv("IDIOMALIGN_REUSE", "yes")
    server = serve(player)
    for seed in (1, 2, 1):
        options = {
            "gen_kwargs": "temperature=1",
            "use_cache": str(tmp_path / "db"),
            "fewshot_random_seed": seed,
        }
        over(server, limit=1, **options)
    assert len({call.body["seed"] for call in server.calls}) == len(server.calls) == 2


def test_a_bare_evaluate_sends_the_back_ends_own_seed(serve):
    from lm_eval import evaluate as bare_evaluate
    from lm_eval.models.openai_completions import LocalChatCompletion

    server = serve(right)
    lm = LocalChatCompletion(model="m", base_url=f"{server.url}/v1/chat/completions", seed=7)
    bare_evaluate(lm, task_manager(DEMO).load(TASK), limit=1)
    assert [call.body["seed"] for call in server.calls] == [7]


@pytest.mark.parametrize("over", [over_sdk, over_completions])
def test_a_key_with_a_line_end_and_a_gateways_header_are_sent(serve, over, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-12345678\r\n")
    monkeypatch.setenv("IDIOMALIGN_HEADERS", "X-Auth-Token: gate-12345678")
    server = serve(lambda call: call.header("Authorization") + call.header("X-Auth-Token"))
    [sample] = over(server, limit=1)["samples"][TASK]
    assert sample["resps"] == [["Bearer [removed][removed]"]]


def test_a_completions_server_and_not_the_harness_says_how_long_a_reply_may_be(serve, tiny_model):
    server = serve(lambda call: TOO_LONG if call.cap > 5000 else "A")
    arguments = f"model=m,base_url={server.url},tokenizer={tiny_model},tokenizer_backend=huggingface"
    results = evaluate("local-completions", TASK, DEMO, model_args=arguments, limit=1)
    assert [call.cap for call in server.calls] == [8192, 4096]
    assert metadata(results)["token_cap"] == 4096


def test_a_game_whose_prompts_outgrow_the_window_ends(serve):
    server = serve(lambda call: TOO_LONG if "banana" in call.text else "banana")
    judge = {
        "lotbench_judge": "local-chat-completions",
        "lotbench_judge_args": serve(lambda _: "No").chat_args(),
        "lotbench_judge_check": "no",
    }
    results = over_chat(server, task="lotbench_text", limit=1, settings=judge | {"lotbench_rounds": 2})
    recorded = metadata(results, "lotbench_text")
    assert 0 < recorded["usage"]["cut"] < recorded["usage"]["replies"]
    assert recorded["judge_usage"]["replies"] == 2


@pytest.mark.slow
@pytest.mark.parametrize(
    ("bad", "every", "setting"),
    [
        (REFUSALS["400 content_filter"], 8, "idiomalign_max_refused"),
        (Cut("<think>So"), 15, "idiomalign_max_cut"),
    ],
)
def test_too_large_a_share_stops_the_run_at_the_hundredth_reply_unless_lifted(serve, bad, every, setting):
    server = serve(lambda call: "A" if int(call.text) % every else bad)
    second_model(server).asker()(QUESTIONS[:99])
    with pytest.raises(IdiomAlignError, match=f"of 100 .*{setting}=1"):
        second_model(server).asker()(QUESTIONS)
    assert len({call.text for call in server.calls}) == 100
    assert second_model(server, **{setting: 1}).asker()(QUESTIONS).count("A") == 200 - len(QUESTIONS[::every])


def test_a_second_models_wrong_key_is_named(serve):
    with pytest.raises(IdiomAlignError, match=r"Incorrect API key.*OTHER_API_KEY"):
        second_model(serve(lambda call: error(401, "Incorrect API key"))).asker()(QUESTIONS)


def test_a_relaxed_filter_is_asked_again(serve):
    server = serve(lambda call: REFUSALS["400 content_filter"])
    with pytest.raises(IdiomAlignError, match="refused 100 of 100"):
        second_model(server).asker()(QUESTIONS)
    server.reply = lambda call: "A"
    assert second_model(server).asker()(QUESTIONS[:3]) == ["A"] * 3


def test_a_cap_that_the_user_chose_may_cut_every_reply(serve):
    assert len(second_model(serve(lambda call: Cut(None))).asker({"max_gen_toks": 9})(QUESTIONS[:101])) == 101


def test_the_signature_covers_what_other_ranks_sent(serve, monkeypatch):
    theirs, settings = Tally("m", {}, is_server=True), merged({"max_gen_toks": 8192}, {"temperature": 0})
    theirs.count(Reply("A", cap=512, decoding={"dropped": ["temperature"]}), TASK, settings)
    monkeypatch.setattr(ranks, "gathered", lambda _, own: [own, ("run", [theirs])])
    signature = metadata(over_chat(serve(right), limit=1))["signature"]
    assert signature["decoding"] == "greedy+temperature=provider's,lowered_to=512,max_gen_toks=8192"
    assert signature["dropped"] == "temperature"


def test_an_error_leaves_an_evaluation_without_its_key(monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "sk-12345678")
    with pytest.raises(RuntimeError, match=r"ValueError: .*\[removed\]") as caught:
        evaluate(ScriptedLM(lambda _: int(key)), TASK, DEMO, limit=1)
    assert key not in "".join(traceback.format_exception(caught.value))


def test_a_limit_that_the_user_set_is_checked_and_signed():
    results = evaluate(picks("lt"), TASK, DEMO | {"idiomalign_max_cut": 1}, limit=1)
    assert metadata(results)["signature"]["limits"] == "max_cut=1"
    with pytest.raises(IdiomAlignError, match="idiomalign_max_refused must be a share"):
        evaluate(picks("lt"), TASK, DEMO | {"idiomalign_max_refused": 20}, limit=1)


def test_a_key_among_the_generation_settings_is_refused():
    with pytest.raises(IdiomAlignError, match="--gen_kwargs holds a secret"):
        evaluate(picks("lt"), TASK, DEMO, gen_kwargs="api_key=sk-123")


def test_a_users_own_back_end_is_asked_again_after_a_network_fault():
    perfect, failures = picks("reference"), [requests.ConnectionError(), requests.ConnectionError()]

    def reply(request):
        if request.doc_id == 3 and failures:
            raise failures.pop()
        return perfect.reply(request)

    flaky = ScriptedLM(reply)
    assert (score(evaluate(flaky, TASK, SHORT_WAIT)), len(flaky.requests)) == (1, 22)


def test_litellm_gets_the_judges_address_and_key_and_drops_nothing_unseen(monkeypatch):
    calls = []

    def complete(**arguments):
        calls.append((arguments["api_base"], arguments["api_key"], litellm.drop_params))
        return SimpleNamespace(model_dump=lambda: completion("Yes").body)

    litellm = SimpleNamespace(completion=complete)
    monkeypatch.setitem(sys.modules, "litellm", litellm)
    monkeypatch.setenv("OPENAI_API_KEY", "players")
    monkeypatch.setenv("MY_JUDGE_API_KEY", "judges")
    settings = {"my_judge": "litellm", "my_judge_args": "model=openai/m,base_url=http://127.0.0.1/v1"}
    spec = judge_spec("Mine", "my_judge", settings | {"my_judge_check": "no"})
    assert open_judge(spec, new_session(), None).decider.decide(["Well?"], YES_OR_NO) == [True]
    assert calls == [("http://127.0.0.1/v1", "judges", False)]


def test_sglang_is_named_after_its_model():
    assert BackEnd(SimpleNamespace(model=object(), model_args={"model_path": "org/name"})).name == "org/name"


@pytest.mark.parametrize("back_end", ["hf", "idiomalign-hf"])
@pytest.mark.parametrize("temperature", [0, 1])
def test_a_models_generation_config_changes_no_reply(tiny_model, back_end, temperature):
    import torch

    def reply(**preferences):
        model = other_model(back_end, f"pretrained={tiny_model}", new_session(preferences))
        vars(model.back_end.lm.model.generation_config).update(preferences)
        torch.manual_seed(0)
        [said] = model.asker({"max_gen_toks": 32, "temperature": temperature})([Question("aaaa" * 9)])
        assert preferences.items() <= vars(model.back_end.lm.model.generation_config).items()
        return said

    assert reply(repetition_penalty=9.0, top_k=2, top_p=0.2, do_sample=True, max_new_tokens=2) == reply()


@pytest.mark.parametrize("back_end", ["hf", "idiomalign-hf"])
@pytest.mark.parametrize(
    ("opens", "closes"), [("[THINK]", "[/THINK]"), ("<|START_THINKING|>", "<|END_THINKING|>")]
)
def test_thinking_marks_that_are_special_tokens_are_kept(tiny_model, back_end, opens, closes):
    model = other_model(back_end, f"pretrained={tiny_model}")
    tokenizer, network = model.back_end.lm.tokenizer, model.back_end.lm.model
    tokenizer.add_special_tokens({"additional_special_tokens": [opens, closes, "<pad>"]})
    network.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    script = tokenizer.encode(f"{opens} hm{closes}<pad>B<eos>")
    prompt = tokenizer.encode("?")
    following = dict(zip(prompt + script, script, strict=False))
    # One-hot weights make the network write the script: each of its tokens is followed by one other.
    for weight in network.parameters():
        weight.data.fill_(1 if weight.ndim == 1 else 0)
    unique = {token: place for place, token in enumerate(following)}
    for token, after in following.items():
        network.get_input_embeddings().weight.data[token, unique[token]] = 1
        network.get_output_embeddings().weight.data[after, unique[token]] = 1
    [reply] = model.asker({"max_gen_toks": 40}, str)([Question("?")])
    assert (reply, spoken(reply).text) == (f"{opens} hm{closes}B", "B")
