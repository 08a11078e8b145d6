"""A model that the back end loaded itself is rearranged in memory, and must stay the same model."""

import pytest
import torch

from lm_eval_idiomalign.inference.support import MODEL_TYPES
from tests.inference.shapes import assert_close, ours, scoring, stock, tiny_model, writing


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
    assert fast.model.get_input_embeddings().weight.is_contiguous()
    assert (tmp_path / "model.safetensors").read_bytes() == saved
