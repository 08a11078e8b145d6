"""Each way in which the stock harness gives a silently wrong score, and that it is closed."""

import json
import shutil

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import CUT_MARK, Question
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.tasks.sampling import fair_order
from tests.support.harness import evaluate, other_model
from tests.support.players import picks
from tests.support.served import DEMO, TASK, metadata, over_chat, right, score
from tests.support.server import Cut, Raw
from tests.support.tiny import byte_tokenizer, save_tiny_model


def over_completions(server, tokenizer, task=TASK, max_length=2048, **options):
    arguments = (
        f"model=m,base_url={server.url}/v1/completions,tokenizer={tokenizer},tokenizer_backend=huggingface,"
        f"max_length={max_length}"
    )
    return evaluate("local-completions", task, DEMO, model_args=arguments, **options)


@pytest.mark.parametrize("chat", [False, True])
def test_the_cap_is_fitted_to_the_window_and_the_prompt_arrives_whole(serve, tiny_model, chat):
    server = serve(lambda call: "A")
    results = over_completions(server, tiny_model, limit=3, apply_chat_template=chat)
    sent = {byte_tokenizer().decode(call.text[0]) for call in server.calls}
    assert sent == {sample["arguments"][0][0] for sample in results["samples"][TASK]}
    assert all(1024 < call.body["max_tokens"] < 2048 - len(call.text[0]) for call in server.calls)
    assert metadata(results)["token_cap"] == min(call.body["max_tokens"] for call in server.calls)


@pytest.mark.parametrize("task", [TASK, "gidiomalign_mcq_ll_zh_en"])
def test_a_prompt_that_would_be_cut_fails_before_any_call(serve, tiny_model, task):
    server = serve(lambda call: "A")
    with pytest.raises(IdiomAlignError, match="window of 1023"):
        over_completions(server, tiny_model, task, max_length=1024, num_fewshot=2)
    assert not server.calls
    with pytest.raises(IdiomAlignError, match="window of 512"):
        evaluate("hf", task, DEMO, model_args=f"pretrained={tiny_model},max_length=512", device="cpu")


def test_a_reasoning_model_gets_room_and_no_stop_string(serve):
    server = serve(lambda call: f"<think>A?\n\nOr B?</think>\n\n{right(call)}")
    assert score(over_chat(server, apply_chat_template=True)) == 1
    assert {(call.body["max_tokens"], *call.body.get("stop", ())) for call in server.calls} == {(8192,)}


def test_a_reply_that_the_server_cut_off_is_unfinished_and_not_retried(serve):
    replies = iter([Cut("Let me see. Option B fits, so the answer is B"), Cut(None), "C"])
    server = serve(lambda call: next(replies))
    results = over_chat(server, limit=3)
    assert score(results, "unfinished_rate") == pytest.approx(2 / 3)
    assert len(server.calls) == 3


@pytest.mark.parametrize("task", [TASK, "gidiomalign_mcq_ll_zh_en"])
def test_a_shared_cache_never_gives_one_model_another_ones_replies(tmp_path, task):
    players = [picks("reference"), picks("lt"), picks("reference")]
    scores = [
        evaluate(player, task, DEMO, use_cache=str(tmp_path / "db"))["results"][task] for player in players
    ]
    assert [each["acc,none"] for each in scores] == [1, 0, 1]
    assert not players[2].requests


def test_a_checkpoint_overwritten_under_the_same_name_is_another_model(tmp_path):
    def likelihoods(seed):
        task, folder = "gidiomalign_mcq_ll_zh_en", save_tiny_model(tmp_path / "model", seed)
        options = {"model_args": f"pretrained={folder}", "use_cache": str(tmp_path / "db"), "device": "cpu"}
        return evaluate("hf", task, DEMO, limit=1, **options)["samples"][task][0]["resps"]

    assert likelihoods(0) != likelihoods(1)


def test_cached_requests_are_never_stale(release, tmp_path, monkeypatch):
    monkeypatch.setattr("lm_eval.caching.cache.PATH", str(tmp_path))
    evaluate(picks("reference"), TASK, DEMO, cache_requests=True, limit=2)
    player = picks("reference")
    data = {"idiomalign_data": str(release)}
    evaluate(player, TASK, data, cache_requests=True, limit=2, gen_kwargs="max_gen_toks=99")
    items = fair_order(open_benchmark(release).directions("mcq")["zh_en"])[:2]
    assert [(r.args[0], r.args[1]["max_gen_toks"]) for r in player.requests] == [
        (i.prompt, 99) for i in items
    ]


def test_data_changed_in_place_is_read_again_and_labelled(release, tmp_path):
    folder = shutil.copytree(release, tmp_path / "copy", copy_function=shutil.copyfile)
    data = {"idiomalign_data": str(folder)}
    before = metadata(evaluate(picks("lt"), TASK, data, limit=1))["signature"]
    path = next(folder.rglob("mcq*Chinese_English.json"))
    path.write_text(json.dumps(json.loads(path.read_text("utf-8-sig"))[1:]))
    after = metadata(evaluate(picks("lt"), TASK, data, limit=1))["signature"]
    assert (before["data"], after["data"]) == ("release", "modified-release")
    assert before["data_hash"] != after["data_hash"]


def test_examples_share_no_idiom_with_their_item(release):
    player = picks("reference")
    task = "gidiomalign_mcq_fr_zh"
    evaluate(player, task, {"idiomalign_data": str(release)}, num_fewshot=20)
    items = {item.prompt: item for item in open_benchmark(release).directions("mcq")["fr_zh"]}
    for request in player.requests:
        *examples, own = request.args[0].split("\n\nYou are")
        shown = [item for prompt, item in items.items() if prompt in request.args[0][: -len(own)]]
        assert len(examples) == len(shown) == 20
        idioms = {
            comparison_form(text, "zh") for item in shown for text in (item.source_idiom, *item.options)
        }
        assert not idioms & {
            comparison_form(text, "zh") for text in (request.doc["source_idiom"], *request.doc["options"])
        }


def test_too_few_examples_is_an_error():
    with pytest.raises(IdiomAlignError, match="lower --num_fewshot"):
        evaluate(picks("lt"), TASK, DEMO, num_fewshot=20)


def test_examples_are_turns_under_a_chat_template_and_end_the_reply_without_one():
    chat, plain = picks("reference"), picks("reference")
    evaluate(chat, TASK, DEMO, num_fewshot=2, limit=1, apply_chat_template=True)
    evaluate(plain, TASK, DEMO, num_fewshot=2, limit=1)
    assert chat.requests[0].args[0].count('<assistant>{"Answer": "') == 2
    assert chat.requests[0].args[1]["until"] == []
    assert plain.requests[0].args[1]["until"] == ["\n\nYou are a cross lingual expert."]


@pytest.mark.parametrize(
    "given",
    [
        {"api_key": "sk-123"},
        {"token": "hf_123"},
        {"header": {"Authorization": "Bearer sk-123"}},
        {"header": {"x-api-key": "sk-123"}},
        {"base_url": "http://user:sk-123@127.0.0.1/v1"},
        {"base_url": "http://127.0.0.1/v1?key=sk-123"},
        {"lotbench_judge_args": "model=m,api_key=sk-123"},
    ],
)
def test_a_secret_that_the_harness_would_save_is_refused(given):
    with pytest.raises(IdiomAlignError, match="holds a secret") as caught:
        evaluate(picks("lt"), "gidiomalign_mcq", DEMO | given)
    assert "123" not in str(caught.value)


def test_harmless_arguments_pass_and_a_misspelt_setting_does_not():
    harmless = {"api_key": "EMPTY", "think_end_token": "</think>", "add_bos_token": True, "tokenizer": "a/b"}
    assert score(evaluate(picks("reference"), TASK, DEMO | harmless, limit=1)) == 1
    with pytest.raises(IdiomAlignError, match="'idiomalign_date' in --metadata is not a setting"):
        evaluate(picks("lt"), TASK, {"idiomalign_date": "demo"})


def test_the_flag_wins_over_the_variable(monkeypatch):
    monkeypatch.setenv("IDIOMALIGN_DATA", "/no/such/folder")
    assert score(evaluate(picks("reference"), TASK, DEMO, limit=1)) == 1
    with pytest.raises(IdiomAlignError, match="no folder /no/such/folder"):
        evaluate(picks("reference"), TASK)


@pytest.mark.parametrize(
    ("given", "sent", "signed"),
    [
        ("temperature=0.7", (True, 0.7, 8192), "temperature=0.7,max_gen_toks=8192"),
        ("do_sample=True", (True, 1.0, 8192), "temperature=1,max_gen_toks=8192"),
        ("do_sample=False,temperature=0.7", (False, 0.0, 8192), "greedy,max_gen_toks=8192"),
        ("max_new_tokens=64", (False, 0.0, 64), "greedy,max_gen_toks=64"),
    ],
)
def test_the_users_decoding_is_followed_and_signed(given, sent, signed):
    player = picks("lt")
    results = evaluate(player, TASK, DEMO, limit=1, gen_kwargs=given)
    assert player.requests[0].args[1] == dict(
        zip(("do_sample", "temperature", "max_gen_toks"), sent, strict=True), until=[]
    )
    assert metadata(results)["signature"]["decoding"] == signed


def test_likelihoods_from_a_chat_api_are_refused_before_any_call(serve):
    server = serve(right)
    with pytest.raises(IdiomAlignError, match="without _ll"):
        over_chat(server, task=[TASK, "gidiomalign_mcq_ll_zh_en"], apply_chat_template=True)
    assert not server.calls


@pytest.mark.parametrize("back_end", ["local-chat-completions", "openai-chat-completions"])
def test_a_second_model_gets_only_its_own_key(serve, monkeypatch, back_end):
    monkeypatch.setenv("OPENAI_API_KEY", "players")
    server = serve(lambda call: "yes")
    other_model(back_end, server.chat_args()).asker()([Question("?")])
    monkeypatch.setenv("OTHER_API_KEY", "judges")
    other_model(back_end, server.chat_args()).asker()([Question("?")])
    assert [call.header("Authorization") for call in server.calls] == [None, "Bearer judges"]


def test_each_repeat_has_its_own_seed_and_equal_questions_are_paid_once(serve):
    server = serve(lambda call: str(call.body["seed"]))
    ask = other_model("local-chat-completions", server.chat_args()).asker({"temperature": 1.0})
    assert ask([Question("?", repeat=repeat) for repeat in (0, 1, 2, 1)]) == ["1234", "1235", "1236", "1235"]
    assert len(server.calls) == 3


def test_a_local_reply_gets_more_room_only_while_it_is_getting_somewhere(tiny_model):
    import random

    model = other_model("hf", f"pretrained={tiny_model}")
    thought = "<think>" + "".join(random.Random(0).choices("abcdefghij ", k=2000)) + "</think>B"
    whole = {"short": "B", "loop": "again " * 2000, "long": thought}
    caps = {name: [] for name in whole}

    def generate(requests):
        for request in requests:
            caps[request.args[0]].append(request.args[1]["max_gen_toks"])
        return [whole[request.args[0]][: request.args[1]["max_gen_toks"]] for request in requests]

    model.back_end.lm.generate_until = generate
    replies = model.asker(render=str)([Question(name) for name in whole])
    assert replies == ["B", whole["loop"][:256] + CUT_MARK, thought]
    assert caps == {"short": [256], "loop": [256], "long": [256, 3840]}


def test_reasoning_opened_by_the_template_and_cut_off_is_not_an_answer(tiny_model):
    model = other_model("hf", f"pretrained={tiny_model},think_end_token=</think>")
    model.back_end.lm.generate_until = lambda requests: ["Answer: B" + "x" * 55]
    [reply] = model.asker({"max_gen_toks": 64}, lambda text: text + "<think>\n")([Question("?")])
    assert reply.startswith("<think>Answer")


def test_a_cache_does_not_replay_samples_drawn_with_another_seed(tiny_model, tmp_path):
    def sampled(seed):
        options = {
            "model_args": f"pretrained={tiny_model}",
            "use_cache": str(tmp_path / "db"),
            "device": "cpu",
        }
        decoding = "temperature=1,max_gen_toks=16"
        results = evaluate("hf", TASK, DEMO, limit=1, gen_kwargs=decoding, torch_random_seed=seed, **options)
        return results["samples"][TASK][0]["resps"]

    assert sampled(1) != sampled(2)


@pytest.mark.parametrize("chat", [False, True])
def test_likelihoods_from_a_completions_api(serve, tiny_model, chat):
    def echo(call):
        tokens = [byte_tokenizer().decode(token) for token in call.text[0][-2:]]
        logprobs = [-3.0] * (len(call.text[0]) - 1) + [-1.0 if tokens == [" ", "C"] else -2.0, -9.0]
        scores = {"token_logprobs": logprobs, "top_logprobs": [{"x": -0.5}] * len(logprobs)}
        return Raw({"choices": [{"index": 0, "logprobs": scores}]})

    task = "gidiomalign_mcq_ll_zh_en"
    results = over_completions(serve(echo), tiny_model, task, limit=8, apply_chat_template=chat)
    samples = results["samples"][task]
    assert [sample["acc"] for sample in samples] == [sample["doc"]["answer"] == 2 for sample in samples]


def test_a_models_own_token_limit_does_not_undercut_the_cap(tiny_model):
    model = other_model("hf", f"pretrained={tiny_model}")
    model.back_end.lm.model.generation_config.max_new_tokens = 2
    [reply] = model.asker({"max_gen_toks": 24, "min_new_tokens": 24})([Question("?")])
    assert len(reply.removesuffix(CUT_MARK)) > 12
    assert model.back_end.lm.model.generation_config.max_new_tokens == 2
