"""A model that the back end loaded itself runs through oneDNN, and must stay the same model."""

import pytest
import torch

from lm_eval_idiomalign.inference.support import MODEL_TYPES
from lm_eval_idiomalign.models.identity import identify
from tests.inference.shapes import assert_close, ours, scoring, stock, tiny_model, writing
from tests.support.harness import evaluate

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("model_type", "tied"), [("llama", True), *((name, False) for name in MODEL_TYPES if name != "gemma3")]
)
def test_the_answers_the_weights_and_their_file_stay_the_same(model_type, tied, tmp_path):
    model = tiny_model(model_type, tie_word_embeddings=tied)
    model.save_pretrained(tmp_path)
    saved = (tmp_path / "model.safetensors").read_bytes()
    fast, plain = ours(str(tmp_path), device="cpu"), stock(model)

    assert fast.prefiller is not None
    assert_close(fast.loglikelihood(scoring()), plain.loglikelihood(scoring()))
    requests = writing(max_gen_toks=3)[:2]
    assert fast.generate_until(requests) == plain.generate_until(requests)
    torch.testing.assert_close(fast.model.state_dict(), model.state_dict(), rtol=0, atol=0)
    assert (tmp_path / "model.safetensors").read_bytes() == saved


@pytest.mark.parametrize("saved_as", [torch.bfloat16, torch.float32])
def test_bfloat16_gives_the_likelihoods_of_the_model_without_onednn(saved_as, tmp_path):
    model = tiny_model().to(saved_as)
    model.save_pretrained(tmp_path)
    loaded = {"device": "cpu", "dtype": "bfloat16"}
    # The back end leaves a model that is passed in as it is.
    fast, untouched = ours(str(tmp_path), **loaded), ours(stock(str(tmp_path), **loaded).model)
    found, expected = ([score for score, _ in lm.loglikelihood(scoring())] for lm in (fast, untouched))
    assert found == pytest.approx(expected, rel=0.02)


@pytest.mark.parametrize("dora", [False, True])
def test_an_adapter_loaded_by_name(dora, tmp_path):
    peft = pytest.importorskip("peft")
    model = tiny_model()
    model.save_pretrained(tmp_path / "base")
    adapter = peft.LoraConfig(target_modules=["q_proj", "down_proj"], init_lora_weights=False, use_dora=dora)
    peft.get_peft_model(model, adapter).save_pretrained(tmp_path / "adapter")
    arguments = {"device": "cpu", "peft": str(tmp_path / "adapter")}
    fast, plain = (back_end(str(tmp_path / "base"), **arguments) for back_end in (ours, stock))
    assert fast.prefiller is not None
    assert_close(fast.loglikelihood(scoring()), plain.loglikelihood(scoring()))


def test_a_model_serves_a_second_evaluation_as_the_same_model(tmp_path):
    tiny_model().save_pretrained(tmp_path)
    lm = ours(str(tmp_path), device="cpu")
    before = identify(lm)
    first, second = (evaluate(lm, "gidiomalign_demo_match", limit=4) for _ in range(2))
    assert identify(lm) == before
    assert first["results"] == second["results"]
    assert first["config"]["model_num_parameters"] == tiny_model().num_parameters()
