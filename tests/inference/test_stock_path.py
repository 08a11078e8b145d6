"""What cannot be guaranteed on packed tokens runs as `hf` runs it."""

import pytest
import torch
import transformers
from lm_eval.api.instance import Instance

from lm_eval_idiomalign.inference.attention import Layer
from tests.inference.shapes import PROMPTS, VOCABULARY, ours, scoring, stock, tiny_config, tiny_model, writing

pytestmark = pytest.mark.slow


class OwnCode(transformers.LlamaForCausalLM):
    pass


def t5():
    sizes = {"d_model": 16, "d_kv": 4, "d_ff": 16, "num_layers": 1, "num_heads": 2}
    config = transformers.T5Config(vocab_size=VOCABULARY, decoder_start_token_id=0, **sizes)
    return transformers.T5ForConditionalGeneration(config)


def prompt_tuned():
    peft = pytest.importorskip("peft")
    return peft.get_peft_model(
        tiny_model(), peft.PromptTuningConfig(task_type="CAUSAL_LM", num_virtual_tokens=2)
    )


MODELS = {
    "encoder-decoder": t5,
    "architecture is mamba": lambda: tiny_model("mamba"),
    "architecture is bloom": lambda: tiny_model("bloom"),
    "own code": lambda: OwnCode(tiny_config("llama")),
    "not a plain LoRA": prompt_tuned,
    "not causal": lambda: tiny_model("gemma3_text", use_bidirectional_attention=True),
    "sliding window that": lambda: tiny_model(sliding_window=12),
    "depends on the length": lambda: tiny_model(
        rope_parameters={"rope_type": "dynamic", "factor": 2.0, "rope_theta": 10000.0}
    ),
}


def assert_runs_as_hf(model):
    fast, plain = ours(model, batch_size=1), stock(model)
    assert fast.loglikelihood(scoring(PROMPTS[-2:])) == plain.loglikelihood(scoring(PROMPTS[-2:]))
    assert fast.generate_until(writing(PROMPTS[-2:])) == plain.generate_until(writing(PROMPTS[-2:]))


@pytest.mark.parametrize("reason", MODELS)
def test_other_models(reason, caplog):
    assert_runs_as_hf(MODELS[reason]())
    assert caplog.text.count(reason) == 1


@pytest.mark.parametrize(
    ("attend", "reason"),
    [(lambda self, query, *_: torch.zeros_like(query), "other logits"), (lambda self: None, "TypeError")],
)
def test_a_failed_trial(attend, reason, monkeypatch, caplog):
    monkeypatch.setattr(Layer, "__call__", attend)
    assert_runs_as_hf(tiny_model())
    assert reason in caplog.text


@pytest.mark.parametrize(
    "asked",
    [
        {"num_beams": 2},
        {"no_repeat_ngram_size": 1},
        {"min_new_tokens": 5},
        {"max_length": 30},
        {"max_time": 60},
    ],
    ids=str,
)
def test_other_generation_settings(asked, caplog):
    model = tiny_model()
    requests = writing(PROMPTS[-2:], **asked) + writing(PROMPTS[-2:])
    assert ours(model, batch_size=1).generate_until(requests) == stock(model).generate_until(requests)
    assert caplog.text.count("these generation settings") == 1


def test_an_unknown_setting_fails_as_in_hf():
    with pytest.raises(ValueError, match="temprature"):
        ours(tiny_model()).generate_until(writing(temprature=1))


def test_perplexity():
    model, requests = tiny_model(), [Instance("loglikelihood_rolling", {}, (PROMPTS[1],), 0)]
    assert ours(model).loglikelihood_rolling(requests) == stock(model).loglikelihood_rolling(requests)
