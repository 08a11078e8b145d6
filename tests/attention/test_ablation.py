import msgspec
import numpy as np
import pytest
import torch

from lm_eval_idiomalign.attention import ablation
from lm_eval_idiomalign.attention.model import Subject
from lm_eval_idiomalign.attention.spans import encode
from lm_eval_idiomalign.core.errors import IdiomAlignError
from tests.attention import tiny

pytestmark = pytest.mark.slow

PAIRS = tiny.PAIRS[:4]


def run(model, pairs):
    top = np.arange(len(model.layer_of)) % 5 == 1
    sets = np.stack([ablation.head_sets(top, pair, 1, 0) for pair in pairs])
    return sets, ablation.likelihoods(model, pairs, sets, 3)


def plain(model, pair, heads, monkeypatch):
    """One pass over the whole text, with the weights zeroed and renormalised after each softmax."""
    prompt = encode(model.tokenizer, pair, "gloss", chat=model.chat, answered=True)
    layers = iter(torch.tensor(heads).split(model.head_counts))
    softmax = torch.nn.functional.softmax

    def without_gloss(scores, *args, **kwargs):
        if scores.ndim == 4:
            scores = scores.clone()
            scores[0, next(layers), prompt.gloss.stop :, prompt.gloss.start : prompt.gloss.stop] = -torch.inf
        return softmax(scores, *args, **kwargs)

    with monkeypatch.context() as patch:
        patch.setattr(torch.nn.functional, "softmax", without_gloss)
        logits, _ = tiny.plain_weights(model, prompt.ids)
    assert next(layers, None) is None
    return sum(float(logits[i - 1].log_softmax(-1)[prompt.ids[i]]) for i in prompt.reference)


@pytest.mark.parametrize(("shape", "chat"), [*((shape, True) for shape in tiny.SHAPES), ("gpt2", False)])
def test_likelihoods_equal_a_plain_pass(shape, chat, monkeypatch):
    model = tiny.subject(shape, chat)
    ablation.check_blocking(model)
    sets, found = run(model, PAIRS)
    expected = [
        [plain(model, pair, heads, monkeypatch) for heads in own]
        for pair, own in zip(PAIRS, sets, strict=True)
    ]
    np.testing.assert_allclose(found, expected, atol=2e-3)
    assert np.abs(found[:, ablation.TOP] - found[:, ablation.INTACT]).max() > 0.01


def test_with_all_heads_blocked_the_gloss_does_not_matter():
    model = tiny.subject()
    pairs = [msgspec.structs.replace(PAIRS[0], source_gloss=gloss) for gloss in ("To 1 2", "To 7 9")]
    _, (first, second) = run(model, pairs)
    assert first[ablation.ALL] == pytest.approx(second[ablation.ALL], abs=1e-4)
    assert first[ablation.INTACT] != pytest.approx(second[ablation.INTACT], abs=1e-2)


def test_random_sets_are_as_large_as_the_top_and_drawn_anew_for_each_pair():
    top = np.arange(100) < 10
    sets = np.concatenate([ablation.head_sets(top, pair, 2, 0)[ablation.RANDOM] for pair in PAIRS])
    assert sets.sum(1).tolist() == [10] * 8
    assert not (sets & top).any()
    assert len(np.unique(sets, axis=0)) == 8
    assert (sets[:2] == ablation.head_sets(top, PAIRS[0], 2, 0)[ablation.RANDOM]).all()


def test_a_model_that_takes_no_mask_by_head_is_refused():
    model = Subject(tiny.network("xglm", ffn_dim=32), tiny.tokenizer(), "xglm")
    with pytest.raises(IdiomAlignError, match="--controls 0"):
        ablation.check_blocking(model)


def test_blocking_that_has_no_effect_is_noticed():
    model = tiny.subject()
    model.modules[1] = torch.nn.Identity()
    with pytest.raises(IdiomAlignError, match="cannot be blocked"):
        ablation.check_blocking(model)
