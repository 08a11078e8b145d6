"""Log-likelihoods from a completions server that fails, is swapped or cannot give them."""

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from tests.support.harness import evaluate
from tests.support.served import DEMO
from tests.support.server import FAULTS, Raw, error

TASK = "gidiomalign_mcq_ll_zh_en"


def scored(logprobs):
    scores = {"token_logprobs": logprobs, "top_logprobs": [{"x": -0.5}] * len(logprobs)}
    return Raw({"choices": [{"index": 0, "logprobs": scores}]})


def echo(call, scale=1.0):
    return scored([-scale * (1 + token % 7) for token in (*call.text[0], 0)])


@pytest.fixture
def run(tiny_model):
    def likelihoods(server):
        arguments = f"model=m,base_url={server.url},tokenizer={tiny_model},max_length=4096,max_retries=1"
        results = evaluate("local-completions", TASK, DEMO, model_args=arguments, limit=4)
        return [sample["resps"] for sample in results["samples"][TASK]]

    return likelihoods


@pytest.mark.parametrize("fault", ["error under 200", "429", "hang-up"])
def test_a_fault_changes_no_likelihood(serve, run, fault):
    server = serve(lambda call: FAULTS[fault] if len(server.calls) == 6 else echo(call))
    assert run(server) == run(serve(echo))


def test_stored_likelihoods_are_reused_only_for_the_same_model(serve, run):
    server = serve(lambda call: echo(call) if len(server.calls) <= 12 else error(401, "Expired"))
    with pytest.raises(IdiomAlignError, match="Expired"):
        run(server)
    server.reply = lambda call: echo(call, 2.0)
    with pytest.raises(IdiomAlignError, match="another model's: 12 of 12"):
        run(server)
    server.reply, server.calls = echo, []
    assert run(server) == run(serve(echo))
    assert len(server.calls) == 4 + 12


def test_a_server_that_ignores_echo_is_not_scored_and_leaves_nothing_in_the_store(serve, run):
    server = serve(lambda _: scored([-1.0]))
    with pytest.raises(IdiomAlignError, match="ignores `echo`"):
        run(server)
    server.reply = echo
    assert run(server) == run(serve(echo))
