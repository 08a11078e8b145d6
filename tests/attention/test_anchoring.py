import numpy as np
import pytest
import torch

from lm_eval_idiomalign.attention.anchoring import anchor, finished, read_reply
from lm_eval_idiomalign.attention.model import Subject
from lm_eval_idiomalign.attention.spans import encode
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import CUT_MARK
from lm_eval_idiomalign.generation.prompts import CONDITIONS
from tests.attention import tiny

pytestmark = pytest.mark.slow

QUESTIONS = [(pair, condition) for pair in tiny.PAIRS[:4] for condition in CONDITIONS]


def plain(model, pair, prompt, limit):
    reply = []
    while len(reply) < limit and not (reply and finished(model, reply)):
        logits, weights = tiny.plain_weights(model, prompt.ids + reply)
        reply.append(int(logits[-1].argmax()))
    rows = weights[:, len(prompt.ids) - 1 :]
    masses = np.stack([rows[:, :, list(span)].sum(2) for span in (prompt.idiom, prompt.gloss)], 2)
    return read_reply(model, pair, prompt, reply, masses.transpose(1, 0, 2))


@pytest.mark.parametrize(("shape", "chat"), [*((shape, True) for shape in tiny.SHAPES), ("gpt2", False)])
def test_values_equal_the_models_own_attention(shape, chat):
    model = tiny.subject(shape, chat)
    model.end_tokens |= set(range(0, 600, 6))  # so that replies end at different steps
    results = anchor(model, QUESTIONS, max_new_tokens=5, batch_size=5)
    for (pair, condition), result in zip(QUESTIONS, results, strict=True):
        expected = plain(model, pair, result.prompt, 5)
        assert result.reply == expected.reply
        np.testing.assert_allclose(result.idiom, expected.idiom, atol=1e-4)
        np.testing.assert_allclose(result.gloss, expected.gloss, atol=1e-4)
        assert condition == "gloss" or not result.gloss.any()
    assert min(np.max([(result.idiom, result.gloss) for result in results], axis=(0, 2))) > 0.1


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_the_shared_start_is_computed_once(dtype):
    network = tiny.network("llama").to(getattr(torch, dtype))
    model, tokens = Subject(network, tiny.tokenizer(), "llama"), []
    network.get_input_embeddings().register_forward_pre_hook(lambda _, args: tokens.append(args[0].numel()))
    results = anchor(model, QUESTIONS[:1] * 8, max_new_tokens=1, batch_size=8)
    assert sum(tokens) < 2 * len(results[0].prompt.ids)


def test_a_hybrid_keeps_its_own_layer_numbers():
    model = tiny.subject("hybrid")
    assert model.layer_of.tolist() == [1] * 4 + [2] * 4
    assert model.head_of.tolist() == [0, 1, 2, 3] * 2


def read(text, ended=True, chat=True):
    model = tiny.subject(chat=chat)
    pair = next(pair for pair in tiny.PAIRS if pair.direction == "de_en")
    ids = model.tokenizer.encode(text) + [0] * ended
    masses = np.arange(len(ids), dtype=np.float32)[:, None, None] * np.ones((1, 12, 2), dtype=np.float32)
    return read_reply(model, pair, encode(model.tokenizer, pair, "gloss", chat=chat), ids, masses), len(ids)


def test_only_the_positions_that_write_the_answer_count():
    result, _ = read('The English idiom is "kick the bucket".')
    first, end = (
        len(tiny.tokenizer().encode('The English idiom is "' + more)) for more in ("", "kick the bucket")
    )
    assert (result.answer, result.located) == ("kick the bucket", True)
    assert result.gloss[0] == np.mean(range(first, end))


def test_a_reply_with_no_answer_is_measured_whole():
    result, steps = read("<think>Let me see", ended=False)
    assert (result.answer, result.located, result.idiom[0]) == ("", False, (steps - 1) / 2)
    assert result.reply.endswith(CUT_MARK)


def test_a_base_models_reply_ends_with_its_first_line():
    model = tiny.subject(chat=False)
    ends = [finished(model, model.tokenizer.encode(text)) for text in ("\n", "\n hit it", " hit it\n")]
    assert ends == [False, False, True]


def test_a_prompt_is_never_cut():
    model = Subject(tiny.network("gpt2", max_position_embeddings=40), tiny.tokenizer(), "short")
    with pytest.raises(IdiomAlignError, match="short holds 40"):
        anchor(model, QUESTIONS, max_new_tokens=5, batch_size=5)


def test_overflow_is_an_error():
    model = tiny.subject()
    model.modules[0].q_proj.weight.data.fill_(float("nan"))
    with pytest.raises(IdiomAlignError, match="--dtype float32"):
        anchor(model, QUESTIONS, max_new_tokens=2, batch_size=5)


def test_a_model_without_attention_is_refused():
    with pytest.raises(IdiomAlignError, match="no attention weights"):
        Subject(tiny.network("mamba"), tiny.tokenizer(), "mamba")
