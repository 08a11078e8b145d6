"""A pretrained model, and the real command."""

import numpy as np
import pytest
from lm_eval.models.huggingface import HFLM

from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.generation.prompts import CONDITIONS, build_prompt
from lm_eval_idiomalign.harness.fast_hf import PrefixSharingLM
from tests.inference.shapes import assert_close, scoring, writing
from tests.support.harness import evaluate, run_lm_eval, saved_samples

pytestmark = pytest.mark.slow
SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(scope="module")
def smol():
    arguments = {"device": "cpu", "dtype": "float32", "batch_size": 4}
    fast = PrefixSharingLM(SMOL, **arguments)
    assert fast.prefiller is not None
    return fast, HFLM(SMOL, **arguments)


@pytest.mark.parametrize("chat", [False, True])
def test_smollm2(smol, chat):
    fast, plain = smol
    prompts = [build_prompt(pair, c).text for pair in open_benchmark("demo").pairs()[:2] for c in CONDITIONS]
    if chat:
        prompts = [plain.apply_chat_template([{"role": "user", "content": prompt}]) for prompt in prompts]
    requests = scoring(prompts[:2], [" A", " B", " a piece of cake"])
    assert_close(fast.loglikelihood(requests), plain.loglikelihood(requests))
    requests = writing(prompts, until=["\n"], max_gen_toks=8)
    assert fast.generate_until(requests) == plain.generate_until(requests)


def test_bfloat16_rounds_as_hf_does():
    items = open_benchmark("demo").mcq()[:12]
    requests = [r for i in items for r in scoring([f"{i.source_idiom} means"], [f" {o}" for o in i.options])]
    arguments = {"device": "cpu", "dtype": "bfloat16", "softmax_dtype": "float32"}
    fast, alone, batched = (
        np.array([score for score, _ in back_end(SMOL, batch_size=size, **arguments).loglikelihood(requests)])
        for back_end, size in ((PrefixSharingLM, 16), (HFLM, 1), (HFLM, 16))
    )
    assert abs(fast - batched).mean() <= abs(alone - batched).mean() + 0.07


def test_the_command_gives_the_replies_of_hf(tiny_model, tmp_path):
    task, arguments = "gidiomalign_demo_mcq", f"pretrained={tiny_model}"
    done = run_lm_eval(
        *("--model", "idiomalign-hf", "--model_args", arguments, "--device", "cpu", "--batch_size", "auto"),
        *("--tasks", task, "--limit", 5, "--gen_kwargs", "max_gen_toks=12", "--apply_chat_template"),
        *("--log_samples", "--output_path", tmp_path),
    )
    assert "as --model hf does" not in done.stderr
    options = {"limit": 5, "gen_kwargs": "max_gen_toks=12", "apply_chat_template": True}
    expected = evaluate("hf", task, model_args=arguments, device="cpu", **options)["samples"][task]
    assert [sample["resps"] for sample in saved_samples(tmp_path, task)] == [s["resps"] for s in expected]
