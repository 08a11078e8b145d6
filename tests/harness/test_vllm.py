"""The harness's real `vllm` back end, over a scripted engine: vLLM itself needs a GPU."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Question
from lm_eval_idiomalign.models.model import Model
from tests.support.harness import evaluate, new_session
from tests.support.tiny import byte_tokenizer

WINDOW = 2048


class Engine:
    llm_engine = SimpleNamespace(model_config=SimpleNamespace(max_model_len=WINDOW))

    def __init__(self, **arguments):
        self.tokenizer, self.prompts, self.seeds = byte_tokenizer(), [], []

    def generate(self, prompts, sampling_params, **options):
        for prompt, params in zip(prompts, sampling_params, strict=True):
            ids = prompt["prompt_token_ids"]
            assert len(ids) + params["max_tokens"] <= WINDOW
            self.prompts.append(self.tokenizer.decode(ids))
            self.seeds.append(params.get("seed"))
            # Every other reply is still reasoning when it reaches the cap.
            text = "<think>A?\n\nNo.</think>B" if len(self.prompts) % 2 else ("So the answer is B? " * 200)
            logprobs = [{token: -1.0 if self.tokenizer.decode(token) == "B" else -2.0} for token in ids]
            yield SimpleNamespace(
                outputs=[SimpleNamespace(text=text[: params["max_tokens"]])], prompt_logprobs=logprobs
            )


@pytest.fixture
def vllm(monkeypatch, tiny_model):
    import lm_eval.models.huggingface  # noqa: F401  (so that no library finds the stand-in while importing)

    stand_in = ModuleType("vllm")
    vars(stand_in).update(
        __spec__=ModuleSpec("vllm", None),
        LLM=Engine,
        SamplingParams=dict,
        TokensPrompt=dict,
        LoRARequest=None,
        get_tokenizer=lambda *args, **kwargs: byte_tokenizer(),
        resolve_chat_template=lambda **kwargs: None,
    )
    for name in ("vllm", "vllm.lora.request", "vllm.renderers.hf", "vllm.tokenizers"):
        monkeypatch.setitem(sys.modules, name, stand_in)
    version = importlib.metadata.version
    monkeypatch.setattr(
        "importlib.metadata.version", lambda name: "0.18.0" if name == "vllm" else version(name)
    )
    return importlib.import_module("lm_eval.models.vllm_causallms").VLLM(str(tiny_model))


@pytest.mark.parametrize("chat", [False, True])
def test_prompts_arrive_whole_and_cut_replies_are_unfinished(vllm, chat):
    task = "gidiomalign_mcq_zh_en"
    results = evaluate(vllm, task, {"idiomalign_data": "demo"}, limit=4, apply_chat_template=chat)
    samples = results["samples"][task]
    assert sorted(vllm.model.prompts) == sorted(sample["arguments"][0][0] for sample in samples)
    assert sorted(sample["filtered_resps"][0] for sample in samples) == ["B", "B", "unfinished", "unfinished"]


def test_each_repeat_and_each_seed_of_the_run_sends_its_own_seed(vllm):
    for seed in (1, 2):
        session = new_session()
        session.seed = seed
        Model(vllm, session, {}).asker({"temperature": 1}, str)([Question("?", repeat=n) for n in range(2)])
    assert len(set(vllm.model.seeds) - {None}) == 4


def test_likelihoods(vllm):
    task = "gidiomalign_mcq_ll_zh_en"
    samples = evaluate(vllm, task, {"idiomalign_data": "demo"})["samples"][task]
    assert [sample["acc"] for sample in samples] == [sample["doc"]["answer"] == 1 for sample in samples]


def test_a_game_or_a_judge_that_would_load_the_model_in_each_round_is_refused(vllm):
    vllm.data_parallel_size = 2
    judge = {"lotbench_judge": "dummy", "lotbench_judge_check": "no"}
    with pytest.raises(IdiomAlignError, match="vllm serve"):
        evaluate(vllm, "lotbench_text", judge, limit=1)
    with pytest.raises(IdiomAlignError, match="vllm serve"):
        Model(vllm, new_session(), {}, "LOTBENCH_JUDGE")
    assert not vllm.model.prompts
