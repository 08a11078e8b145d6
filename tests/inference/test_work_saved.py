"""What the back end computes, and what it keeps."""

from types import SimpleNamespace

import pytest
import torch

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.harness import fast_hf
from lm_eval_idiomalign.inference.cohort import Cohort
from lm_eval_idiomalign.inference.drafts import Drafter
from tests.inference.shapes import OPENING, PROMPTS, assert_close, ours, scoring, stock, tiny_model, writing

pytestmark = pytest.mark.slow


def watch(lm):
    """For each packed pass from now on, the tokens that it runs and the rows that it projects."""
    assert lm.prefiller is not None
    passes = []

    def note(_, __, arguments, output):
        if "layout" in arguments:
            passes.append((arguments["input_ids"].numel(), output.logits.shape[1]))

    lm.model.register_forward_hook(note, with_kwargs=True)
    return passes


@pytest.fixture
def no_drafts(monkeypatch):
    monkeypatch.setattr(Drafter, "draft", lambda *_: iter(()))


def distinct_prefixes(lm, prompts):
    return len({tuple(tokens[: i + 1]) for tokens in map(lm.tok_encode, prompts) for i in range(len(tokens))})


def test_each_prefix_runs_once_and_only_read_positions_are_projected():
    lm, prompts = ours(tiny_model()), [f"{OPENING}Item {number}:" for number in range(400)]
    passes = watch(lm)
    lm.loglikelihood(scoring(prompts, "ABCD"))
    assert len(passes) > 1
    assert [sum(column) for column in zip(*passes, strict=True)] == [distinct_prefixes(lm, prompts), 400]


def test_a_later_round_runs_only_its_new_tokens():
    lm, first = ours(tiny_model()), [f"{OPENING}Item {number}:" for number in range(9)]
    lm.generate_until(writing(first))
    passes = watch(lm)
    lm.generate_until(writing([prompt + " No." for prompt in first], max_gen_toks=1))
    assert sum(tokens for tokens, _ in passes) == 9 * len(" No.")


def test_a_higher_cap_continues_a_greedy_reply(no_drafts):
    model = tiny_model()
    model.generation_config.suppress_tokens = [2]
    lm, plain = ours(model), stock(model)
    lm.generate_until(writing("abc", max_gen_toks=20))
    passes = watch(lm)
    assert lm.generate_until(writing("abc", max_gen_toks=25)) == plain.generate_until(
        writing("abc", max_gen_toks=25)
    )
    assert len(passes) == 6
    for settings in ({"max_gen_toks": 7}, {"repetition_penalty": 3.0}, {"until": list("aeiou0123")}):
        requests = writing("abc", **{"max_gen_toks": 30} | settings)
        assert lm.generate_until(requests) == plain.generate_until(requests)


def test_a_sampled_reply_starts_afresh():
    lm, requests = ours(tiny_model()), writing("a", temperature=5.0, max_gen_toks=20)
    assert lm.generate_until(requests)[0][:8] != lm.generate_until(requests)[0][:8]


def test_finished_replies_leave_the_batch_and_others_join(no_drafts):
    model = tiny_model()
    model.generation_config.suppress_tokens = [2]
    lm, limits = ours(model), [30, 2, 2, 2, 2, 2, 2, 2]
    passes = watch(lm)
    lm.generate_until(
        [writing([letter], max_gen_toks=n)[0] for letter, n in zip("abcdefgh", limits, strict=True)]
    )
    assert sum(rows for _, rows in passes) == sum(limits)
    assert max(rows for _, rows in passes) == 4
    assert len(passes) == 29 + 3  # The longest reply's steps, and three groups of prompts.


def test_a_reply_that_others_have_written_is_checked_with_its_prompt():
    model = tiny_model()
    model.generation_config.suppress_tokens = [2]
    lm, requests = ours(model), writing([OPENING] * 40, max_gen_toks=12)
    passes = watch(lm)
    assert lm.generate_until(requests) == stock(model).generate_until(requests[:1]) * 40
    assert len(passes) < 40  # Without drafts, ten batches take twelve passes each.


def test_replies_hold_their_shared_opening_once(monkeypatch):
    columns, admit = [], Cohort.admit

    def noting(self, paths):
        admit(self, paths)
        columns.extend(buffer.shape[3] for buffer in self.buffers)

    monkeypatch.setattr(Cohort, "admit", noting)
    model, requests = tiny_model(), writing([OPENING * 9 + letter for letter in "abcd"])
    assert ours(model).generate_until(requests) == stock(model).generate_until(requests)
    assert 0 < max(columns) < len(OPENING)


def test_the_default_cache_fills_up_only_once_calls_repeat():
    lm, requests = ours(tiny_model()), scoring([f"{number} {OPENING}" for number in range(99)], "A")
    passes, tokens = watch(lm), []
    for _ in range(3):
        lm.loglikelihood(requests)
        tokens.append(sum(count for count, _ in passes))
        passes.clear()
    assert tokens[0] > tokens[1] > 10 * tokens[2]


def test_a_sliding_layer_keeps_only_its_window(monkeypatch):
    model, columns = tiny_model("gemma3_text"), {}
    model.generation_config.suppress_tokens = [2]
    with_room = Cohort.with_room

    def noting(self, layer, length):
        buffer = with_room(self, layer, length)
        columns[layer.window] = buffer.shape[3]
        return buffer

    monkeypatch.setattr(Cohort, "with_room", noting)
    ours(model).generate_until(writing(["x"], max_gen_toks=300))
    assert columns[12] < 50
    assert 300 <= columns[None] < 400


def test_the_cache_keeps_its_size_over_many_chunks(monkeypatch):
    monkeypatch.setattr(fast_hf, "_CHUNK", 7)
    model, requests = tiny_model(), scoring([f"{OPENING}{n**5}" for n in range(60)], "AB")
    lm = ours(model, prefix_cache_mb=0.02)
    assert_close(lm.loglikelihood(requests), stock(model, batch_size=32).loglikelihood(requests))
    assert sum(layer.nbytes for layer in lm.prefiller.cache) <= 20_000


def test_a_bad_cache_size_is_named():
    with pytest.raises(IdiomAlignError, match="prefix_cache_mb"):
        ours(tiny_model(), prefix_cache_mb="2GB")


def test_automatic_batch_size_fits_the_free_memory(monkeypatch, no_drafts):
    model = tiny_model()
    lm = ours(model, batch_size="auto")
    passes = watch(lm)
    monkeypatch.setattr(fast_hf, "free_bytes", lambda _: 2 * 3 * 11 * lm.prefiller.bytes_per_token)
    assert lm.generate_until(writing("abcdef")) == stock(model).generate_until(writing("abcdef"))
    assert max(rows for _, rows in passes) == 3


def test_training_between_calls_empties_the_cache():
    model = tiny_model()
    lm = ours(model)
    lm.loglikelihood(scoring())
    model.model.layers[0].self_attn.k_proj.weight.data.mul_(-1)
    assert_close(lm.loglikelihood(scoring()), stock(model).loglikelihood(scoring()))


def test_an_interrupted_pass_leaves_nothing_behind():
    model = tiny_model()
    lm = ours(model)
    assert lm.prefiller is not None

    def interrupt(_, arguments):
        if arguments[0].shape[1] > 10:
            raise KeyboardInterrupt

    hook = model.model.layers[0].mlp.register_forward_pre_hook(interrupt)
    with pytest.raises(KeyboardInterrupt):
        lm.generate_until(writing())
    hook.remove()
    assert not torch.is_inference_mode_enabled()
    assert_close(lm.loglikelihood(scoring()), stock(model).loglikelihood(scoring()))


@pytest.mark.parametrize("method", ["loglikelihood", "generate_until"])
def test_each_result_is_reported_as_it_arrives(method):
    lm, reports = ours(tiny_model()), []
    prompts = [f"{number} {PROMPTS[1]}" for number in range(20)]
    requests = scoring(prompts, "A") if method == "loglikelihood" else writing(prompts)
    passes = watch(lm)
    lm.set_cache_hook(SimpleNamespace(add_partial=lambda *report: reports.append((report, len(passes)))))
    results = getattr(lm, method)(requests)
    expected = [(method, request.args, result) for request, result in zip(requests, results, strict=True)]
    assert sorted((report for report, _ in reports), key=str) == sorted(expected, key=str)
    assert reports[0][1] < len(passes)
