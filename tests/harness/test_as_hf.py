"""Every back end gives the model the tokens and the room that `hf` gives it."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import pytest
import torch
from lm_eval.utils import RemoteTokenizer

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Question
from lm_eval_idiomalign.judge.opening import decider_of
from lm_eval_idiomalign.lotbench.judge import YES_OR_NO
from lm_eval_idiomalign.models.back_end import BackEnd
from lm_eval_idiomalign.models.identity import identify
from lm_eval_idiomalign.models.model import Model
from tests.inference import shapes
from tests.support.harness import evaluate, evaluate_on_ranks, new_session, other_model
from tests.support.players import picks
from tests.support.served import DEMO, TASK, right, score
from tests.support.server import Raw
from tests.support.tiny import CHAT_TEMPLATE

pytestmark = pytest.mark.slow
CLOZE = "gidiomalign_match_cloze_zh_en"
OPENS_THINKING = CHAT_TEMPLATE.replace("<|assistant|>\n", "<|assistant|>\n<think>\n")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A model whose tokenizer adds a first token."""
    folder = tmp_path_factory.mktemp("first_token")
    shapes.tiny_model().save_pretrained(folder)
    shapes.tokenizer().save_pretrained(folder)
    return folder


def likelihoods(results):
    return [float(given[0][0]) for sample in results["samples"][CLOZE] for given in sample["resps"]]


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("more", ["", ",add_bos_token=True", ",add_bos_token=False"])
def test_a_completions_server_gives_the_likelihoods_of_hf(serve, folder, chat, more):
    network = shapes.tiny_model()

    def echo(call):
        ids = torch.tensor(call.text[0])
        own = network(ids[None]).logits[0, :-1].log_softmax(-1).gather(1, ids[1:, None])[:, 0].tolist()
        scores = {"token_logprobs": [None, *own, 0], "top_logprobs": [{"x": 0}] * (len(ids) + 1)}
        return Raw({"choices": [{"index": 0, "logprobs": scores}]})

    options = {"limit": 4, "apply_chat_template": chat}
    arguments = f"model=m,base_url={serve(echo).url},tokenizer={folder},tokenizer_backend=huggingface{more}"
    served = evaluate("local-completions", CLOZE, DEMO, model_args=arguments, **options)
    local = evaluate("hf", CLOZE, DEMO, model_args=f"pretrained={folder}{more}", device="cpu", **options)
    assert likelihoods(served) == pytest.approx(likelihoods(local), abs=1e-3)


@pytest.mark.parametrize(("chat", "asked"), [(False, False), (True, False), (True, True)])
def test_a_prompt_to_complete_has_one_first_token_and_replies_to_other_tokens_are_not_found(
    serve, folder, chat, asked
):
    server = serve(lambda _: "A")
    arguments = f"model=m,base_url={server.url},tokenizer={folder},tokenizer_backend=huggingface"
    model = other_model("local-completions", arguments + ",add_bos_token=True" * asked)
    prompt = model.render("?") if chat else "?"
    model.asker(render=str)([Question(prompt)])
    assert server.calls[0].text == [shapes.stock(shapes.tiny_model()).tok_encode(prompt)]
    harness_was_right = model.back_end.lm.tok_encode(prompt) == server.calls[0].text[0]
    assert (model.back_end.stored_as(prompt) == prompt) == harness_was_right


def test_a_servers_own_tokenizer_adds_its_first_token(serve, monkeypatch):
    def tokenize(call):
        if call.path == "/detokenize":
            return Raw({"prompt": shapes.tokenizer().decode(call.body["tokens"])})
        return Raw(
            {
                "tokens": shapes.tokenizer().encode(
                    call.text, add_special_tokens=call.body["add_special_tokens"]
                )
            }
        )

    monkeypatch.setattr(RemoteTokenizer, "_validate_server", lambda _: None)
    monkeypatch.setattr(RemoteTokenizer, "tokenizer_info", {"bos_token": "<s>"})
    model = other_model(
        "local-completions", f"model=m,base_url={serve(tokenize).url},tokenizer_backend=remote"
    )
    assert model.back_end.encode("Hi") == model.back_end.encode("<s>Hi") == shapes.tokenizer().encode("Hi")


class Engine:
    """sglang's, around a perfect player that thinks for 3,000 tokens."""

    def __init__(self, **arguments):
        self.prompts, config = [], SimpleNamespace(context_len=32768)
        self.tokenizer_manager = SimpleNamespace(tokenizer=shapes.tokenizer(), model_config=config)

    def generate(self, input_ids, sampling_params, **options):
        self.prompts += input_ids
        for ids, params in zip(input_ids, sampling_params, strict=True):
            text = shapes.tokenizer().decode(ids).removesuffix("</s>[assistant] ")
            yield {
                "text": f"<think>{'?' * 3000}</think>{right(SimpleNamespace(text=text))}"[
                    : params["max_new_tokens"]
                ]
            }


@pytest.fixture
def sglang(monkeypatch):
    stand_in = ModuleType("sglang")
    stand_in.__spec__, stand_in.Engine = ModuleSpec("sglang", None), Engine
    monkeypatch.setitem(sys.modules, "sglang", stand_in)
    module = importlib.import_module("lm_eval.models.sglang_causallms")
    monkeypatch.setattr(module, "sgl", stand_in, raising=False)
    return module.SGLangLM


@pytest.mark.parametrize(("name", "chat"), [("m", False), ("gemma", True)])
def test_sglang_has_its_real_window_and_one_first_token(sglang, name, chat):
    lm = sglang(name)
    before = identify(lm)
    assert score(evaluate(lm, TASK, DEMO, limit=3, apply_chat_template=chat)) == 1
    assert [(ids[0], ids.count(1)) for ids in lm.model.prompts] == [(1, 1)] * 3
    assert identify(lm) == before


def test_a_window_that_is_only_the_harnesss_fallback_cannot_cut_many_replies(sglang, monkeypatch):
    monkeypatch.setattr(BackEnd, "window", sglang._DEFAULT_MAX_LENGTH)
    with pytest.raises(IdiomAlignError, match=r"100 of 100 .* ran out of tokens"):
        evaluate(sglang("m"), "gidiomalign_mcq", DEMO)


def test_options_are_scored_outside_a_think_block_that_the_template_opens(tiny_model):
    lm = other_model("hf", f"pretrained={tiny_model}").back_end.lm
    usual = evaluate(lm, CLOZE, DEMO, limit=4, apply_chat_template=True)
    lm.tokenizer.chat_template = OPENS_THINKING
    assert lm.apply_chat_template([{"role": "user", "content": "?"}]).endswith("<think>\n")
    results = evaluate(lm, CLOZE, DEMO, limit=4, apply_chat_template=True)
    assert results["samples"][CLOZE][0]["arguments"][0][0].endswith("<|assistant|>\n")
    assert likelihoods(results) == likelihoods(usual)


@pytest.mark.parametrize("told", [False, True])
def test_a_local_judge_that_thinks_is_asked_and_not_weighed(tiny_model, told):
    judge = other_model(
        "hf", f"pretrained={tiny_model}" + ",enable_thinking=True,think_end_token=</think>" * told
    )
    lm = judge.back_end.lm
    lm.generate_until = lambda requests: ["No"] * len(requests)
    if not told:
        lm.tokenizer.chat_template = OPENS_THINKING
        lm.loglikelihood = lambda requests: [(-9.0 * (r.args[1] != "Yes"), False) for r in requests]
    assert decider_of(judge).decide(["Well?"], YES_OR_NO) == [False]


def test_a_player_that_thinks_is_refused_likelihoods_before_any_call():
    player = picks("reference")
    player.enable_thinking = True
    with pytest.raises(IdiomAlignError, match="leave out enable_thinking"):
        evaluate(player, [TASK, CLOZE], DEMO)
    assert not player.requests


def test_quantised_weights_tell_models_apart():
    quantization = pytest.importorskip("torchao.quantization")

    def quantised(scale):
        network = shapes.tiny_model()
        network.model.layers[0].mlp.up_proj.weight.data *= scale
        quantization.quantize_(network, quantization.Int8WeightOnlyConfig())
        return network

    keys = [identify(shapes.stock(quantised(scale))).key for scale in (1, 1, 2)]
    assert keys[0] == keys[1] != keys[2]
    found = [evaluate(kind(quantised(1)), CLOZE, DEMO, limit=4) for kind in (shapes.stock, shapes.ours)]
    assert likelihoods(found[1]) == pytest.approx(likelihoods(found[0]), abs=1e-2)


def test_weights_that_cannot_be_flattened_are_told_apart_by_their_parts():
    def key(scale):
        parts = {"scale": torch.tensor([scale]), "__tensor_flatten__": lambda: (["scale"], None)}
        weight = SimpleNamespace(shape=(2, 2), dtype="int8", is_meta=False, **parts)
        return identify(SimpleNamespace(model=SimpleNamespace(named_parameters=lambda: [("w", weight)]))).key

    assert key(1.0) == key(1.0) != key(2.0)


def with_automatic_batches():
    network = shapes.tiny_model()

    def at_most_two(module, inputs):
        assert len(inputs[0]) <= 2

    network.get_input_embeddings().register_forward_pre_hook(at_most_two)
    return shapes.stock(network, batch_size="auto:4", max_batch_size=2, max_length=256)


def test_an_idle_rank_does_not_set_the_batch_size():
    alone = evaluate(shapes.stock(shapes.tiny_model()), CLOZE, DEMO, limit=4)
    results = evaluate_on_ranks(2, with_automatic_batches, CLOZE, DEMO, limit=4)
    assert likelihoods(results) == pytest.approx(likelihoods(alone), abs=1e-3)


def test_automatic_batches_take_fewer_prompts_than_their_schedule():
    assert decider_of(Model(with_automatic_batches(), new_session(), {})).weigh(["?"], ["A", "B"])[0][0] > 0
