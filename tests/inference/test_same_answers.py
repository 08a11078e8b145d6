"""`idiomalign-hf` answers as `hf` does."""

import random

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.inference import prefill
from lm_eval_idiomalign.inference.drafts import Drafter
from lm_eval_idiomalign.inference.support import MODEL_TYPES
from tests.inference.shapes import PROMPTS, assert_close, ours, scoring, stock, tiny_model, writing

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def never_the_stock_path(caplog):
    yield
    assert not [record for record in caplog.get_records("call") if "--model hf" in record.getMessage()]


def chats(lm):
    return [lm.apply_chat_template([{"role": "user", "content": prompt}]) for prompt in PROMPTS]


@pytest.mark.parametrize("chat", [False, True])
@pytest.mark.parametrize("model_type", MODEL_TYPES)
def test_each_architecture(model_type, chat):
    model = tiny_model(model_type)
    fast, plain = ours(model), stock(model)
    prompts = chats(plain) if chat else PROMPTS
    assert fast.prefiller is not None
    assert_close(fast.loglikelihood(scoring(prompts)), plain.loglikelihood(scoring(prompts)))
    replies = fast.generate_until(writing(prompts))
    assert replies == plain.generate_until(writing(prompts))
    assert len(set(replies)) > 1


@pytest.mark.parametrize(
    "rope",
    [
        {"rope_type": "linear", "factor": 2.0},
        {"rope_type": "yarn", "factor": 64.0, "original_max_position_embeddings": 32},
        {
            "rope_type": "llama3",
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 32,
        },
    ],
)
def test_scaled_positions(rope):
    model = tiny_model(rope_parameters=rope | {"rope_theta": 10000.0})
    assert_close(ours(model).loglikelihood(scoring()), stock(model).loglikelihood(scoring()))


@pytest.mark.parametrize("sizes", [prefill._CPU, prefill._ACCELERATOR])
@pytest.mark.parametrize("model_type", ["llama", "gemma3_text", "gemma2"])
def test_long_prompts_and_replies_of_uneven_length(model_type, sizes, monkeypatch):
    monkeypatch.setattr(prefill, "_CPU", sizes)
    model = tiny_model(model_type)
    prompts = [*PROMPTS, "".join(PROMPTS) * 3]
    requests = [writing([prompt], max_gen_toks=3 + 47 * (i % 3))[0] for i, prompt in enumerate(prompts)]
    fast, plain = ours(model), stock(model)
    assert fast.generate_until(requests) == plain.generate_until(requests)
    assert_close(fast.loglikelihood(scoring(prompts)), plain.loglikelihood(scoring(prompts)))


@pytest.mark.parametrize(
    "arguments",
    [
        {"add_bos_token": False},
        {"add_bos_token": True},
        {"max_length": 40},
        {"prefix_token_id": 2},
        {"think_end_token": "e"},
        {"logits_cache": False, "truncation": True},
    ],
    ids=str,
)
def test_model_arguments(arguments):
    model = tiny_model()
    fast, plain = ours(model, **arguments), stock(model, **arguments)
    requests = scoring([*PROMPTS, ""]) + scoring([""], ["<s>Hello", "</s>Hello"])
    assert_close(fast.loglikelihood(requests), plain.loglikelihood(requests))
    assert fast.generate_until(writing(max_gen_toks=25)) == plain.generate_until(writing(max_gen_toks=25))


def draft_from(replies, monkeypatch):
    """Drafts of any length that follow `replies`, the tokens by prompt, but for one token in ten."""
    rng = random.Random(0)

    class Spoilt:
        def __init__(self, habits, prompt, written):
            self.rest = replies[tuple(prompt)][len(written) :]

        def learn(self, token):
            del self.rest[:1]

        def draft(self, least_chance):
            length = rng.choice([0, 3, 99])
            return (token if rng.random() < 0.9 else 77 for token in self.rest[:length])

    monkeypatch.setattr("lm_eval_idiomalign.inference.decoding.Drafter", Spoilt)


@pytest.mark.parametrize(
    ("model_type", "asked"),
    [
        *((model_type, {}) for model_type in MODEL_TYPES),
        ("llama", {"repetition_penalty": 1.8}),
        ("llama", {"until": list("aeiou")}),
    ],
    ids=str,
)
def test_drafts_never_change_a_reply(model_type, asked, monkeypatch):
    model, prompts = tiny_model(model_type), PROMPTS[1:4]
    plain, replies = stock(model), {}
    generate = plain._model_generate

    def noting(context, **arguments):
        output = generate(context, **arguments)
        # A draft may run past the reply's end.
        replies[tuple(context[0].tolist())] = output[0, context.shape[1] :].tolist() + [77] * 9
        return output

    plain._model_generate = noting
    requests = writing(prompts, max_gen_toks=45, **asked)  # Past the point where a sliding layer wraps round.
    expected = plain.generate_until(requests)
    draft_from(replies, monkeypatch)
    assert ours(model).generate_until(requests) == expected


@pytest.mark.parametrize("batch_size", [1, 5, 40])
def test_a_model_that_repeats_itself(batch_size, monkeypatch):
    model, drafted, draft = tiny_model("qwen2"), [], Drafter.draft
    model.generation_config.suppress_tokens = list(range(3, 70)) + list(range(73, 259))
    monkeypatch.setattr(Drafter, "draft", lambda *given: (drafted.append(t) or t for t in draft(*given)))
    requests = writing([f"{PROMPTS[0]} {number % 9}" for number in range(36)], max_gen_toks=40)
    expected = stock(model, batch_size=36).generate_until(requests)
    assert ours(model, batch_size=batch_size).generate_until(requests) == expected
    assert drafted


def test_think_end_token_by_number():
    model = tiny_model()
    whole = stock(model).generate_until(writing(max_gen_toks=25))
    letter = max(filter(str.isalnum, (c for c in "".join(whole) if c.isascii())), key="".join(whole).count)
    (end,) = stock(model).tok_encode(letter, add_special_tokens=False)
    replies = ours(model, think_end_token=end).generate_until(writing(max_gen_toks=25))
    assert replies == stock(model, think_end_token=end).generate_until(writing(max_gen_toks=25)) != whole


@pytest.mark.parametrize(
    ("asked", "configured"),
    [
        ({"until": list("aeiou0123")}, {}),
        ({"until": "\ufffd\ufffd"}, {}),
        ({"repetition_penalty": 1.8}, {}),
        ({}, {"repetition_penalty": 1.8}),
        ({}, {"eos_token_id": list(range(2, 40))}),
        ({}, {"suppress_tokens": list(range(100, 259))}),
        ({}, {"max_new_tokens": 3}),
    ],
    ids=lambda settings: ",".join(settings),
)
def test_generation_settings(asked, configured):
    model = tiny_model()
    usual = ours(model).generate_until(writing(max_gen_toks=20))
    model.generation_config.update(**configured)
    requests = writing(max_gen_toks=20, **asked)
    assert ours(model).generate_until(requests) == stock(model).generate_until(requests) != usual


def test_greedy_overrides_a_model_that_samples():
    model = tiny_model()
    greedy = stock(model).generate_until(writing())
    model.generation_config.update(do_sample=True, temperature=5.0)
    assert ours(model).generate_until(writing()) == greedy


@pytest.mark.parametrize("asked", [{}, {"top_k": 5}, {"top_k": 0, "top_p": 0.6}, {"min_p": 0.2}], ids=str)
def test_one_seed_gives_one_sample(asked):
    model = tiny_model()
    requests = writing(PROMPTS[:1], do_sample=True, temperature=1.3, max_gen_toks=30, **asked)
    replies = []
    for lm in (ours(model), stock(model)):
        torch.manual_seed(1)
        replies.append(lm.generate_until(requests))
    assert replies[0] == replies[1]


def test_repeats_of_a_sampled_prompt_differ():
    assert len(set(ours(tiny_model()).generate_until(writing(["x"] * 6, temperature=1.0)))) == 6


def test_the_greedy_continuation_is_flagged():
    model = tiny_model()
    with torch.no_grad():
        model.lm_head.weight[97:] = 0  # Printable ASCII is left, which survives decoding.
    (reply,) = stock(model).generate_until(writing(["x"], max_gen_toks=3))
    flags = [
        greedy for _, greedy in ours(model).loglikelihood(scoring(["x"], [reply, "é" + reply, reply + "é"]))
    ]
    assert flags == [True, False, False]


@pytest.mark.parametrize("mixed", [False, True])
def test_half_precision(mixed):
    model = tiny_model(initializer_range=0.1).to(torch.float32 if mixed else torch.bfloat16)
    arguments = {"softmax_dtype": "float32", "mixed_precision_dtype": "bfloat16" if mixed else None}
    fast, requests = ours(model, **arguments), scoring(endings="AB")
    assert_close(fast.loglikelihood(requests), stock(model, **arguments).loglikelihood(requests), 0.05)
    assert all(fast.generate_until(writing()))


def test_lora():
    peft = pytest.importorskip("peft")
    adapter = peft.LoraConfig(
        task_type="CAUSAL_LM", target_modules=["q_proj", "v_proj"], init_lora_weights=False
    )
    model = peft.get_peft_model(tiny_model(), adapter)
    fast, plain = ours(model), stock(model)
    assert_close(fast.loglikelihood(scoring()), plain.loglikelihood(scoring()))
    assert fast.generate_until(writing()) == plain.generate_until(writing())


def test_requests_without_tokens_are_refused():
    lm = ours(tiny_model(), add_bos_token=False)
    with pytest.raises(IdiomAlignError, match="the continuation 0"):
        lm.loglikelihood(scoring(["x"], [""]))
    with pytest.raises(IdiomAlignError, match="no tokens"):
        lm.generate_until(writing([""]))
    assert lm.loglikelihood([]) == lm.generate_until([]) == []


@pytest.mark.parametrize("megabytes", [0, 0.005, 1])
def test_any_calls_through_any_cache(megabytes):
    model = tiny_model("gemma3_text", sliding_window=4)
    # With its logits cache, `hf` reads the wrong position for ("aa", "a") when it also has ("a", "ab").
    fast, plain = ours(model, prefix_cache_mb=megabytes, batch_size=3), stock(model, logits_cache=False)

    @settings(max_examples=15, deadline=None, derandomize=True)
    @given(st.lists(st.text("ab", min_size=1, max_size=14), min_size=1, max_size=7), st.integers(1, 4))
    def check(prompts, limit):
        requests = scoring(prompts, ["a", "ab", "bab"])
        assert_close(fast.loglikelihood(requests), plain.loglikelihood(requests))
        requests = writing(prompts, max_gen_toks=limit)
        assert fast.generate_until(requests) == plain.generate_until(requests)

    check()
