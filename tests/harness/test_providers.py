"""A perfect player behind real providers' habits keeps its score, or the run stops and says why."""

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from tests.harness import providers
from tests.harness.providers import FILTERS, HARMLESS, HOPELESS, Provider, at_first, vllm_window, without
from tests.support.harness import evaluate
from tests.support.served import DEMO, TASK, metadata, score

EVERY_DIRECTION = "gidiomalign_mcq"
"""Over 100 items."""
GAME = {"lotbench_judge": "local-chat-completions", "lotbench_judge_check": "no", "lotbench_rounds": 2}


@pytest.fixture(autouse=True)
def _set_up(monkeypatch):
    monkeypatch.setattr("lm_eval_idiomalign.models.dispatch._SHORTEST_PAUSE", 0.001)
    monkeypatch.setattr("lm_eval_idiomalign.models.dispatch._LONGEST_PAUSE", 0.005)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-ant-0123456789")


def run(provider, task=TASK, limit=5, back_end="local-chat-completions", settings=None, **options):
    settings = DEMO | {"idiomalign_wait": 60} | (settings or {})
    return evaluate(back_end, task, settings, model_args=provider.arguments, limit=limit, **options)


@pytest.mark.slow
@pytest.mark.parametrize("name", HARMLESS)
def test_a_habit_costs_no_score_and_no_second_payment(name):
    with Provider(*HARMLESS[name]) as provider:
        assert (score(run(provider)), len(provider.paid)) == (1, 5)


@pytest.mark.parametrize("window", [8000, 8192])
def test_a_window_alone_in_the_error_gives_more_than_half_of_it_and_is_learnt_once(window):
    words = "max_tokens={} cannot be greater than max_model_len=8000. Please request fewer output tokens."
    beyond = providers.over(8000, lambda cap: providers.vllm(words.format(cap)))
    with Provider(beyond if window == 8000 else vllm_window(window)) as provider:
        assert 6000 < metadata(run(provider, limit=10))["token_cap"] < window - providers.PROMPT_TOKENS
    assert sum(provider.tries.values()) <= 10 + 2  # Two are in flight at first.


@pytest.mark.parametrize("name", FILTERS)
def test_a_filter_costs_its_own_item_alone(name):
    with Provider(at_first(FILTERS[name], [2], 10**6)) as provider:
        results = run(provider)
    assert (score(results), score(results, "refused_rate"), max(provider.tries.values())) == (0.8, 0.2, 1)


@pytest.mark.parametrize("name", HOPELESS)
def test_a_wrong_request_or_a_spent_quota_is_not_waited_for(name):
    with Provider(lambda _: HOPELESS[name]) as provider, pytest.raises(IdiomAlignError, match="refused"):
        run(provider)
    assert len(provider.tries) <= 3


def test_a_400_in_unknown_words_is_not_waited_out_if_the_server_has_never_answered(monkeypatch):
    monkeypatch.setattr("lm_eval_idiomalign.models.dispatch._BENEFIT_OF_DOUBT", 0)
    with Provider(at_first((400, "Nope"), [4], 3)) as provider:
        assert score(run(provider)) == 1
        provider.habits = [lambda _: (400, "Nope")]
        with pytest.raises(IdiomAlignError, match=r"refused .*HTTP 400: Nope"):
            run(provider)


def test_an_error_in_place_of_a_cut_reply_is_a_cut_reply():
    with Provider(at_first(providers.OUT_OF_TOKENS, [2], 10**6)) as provider:
        results = run(provider)
    assert (score(results), metadata(results)["usage"]["cut"], max(provider.tries.values())) == (0.8, 1, 1)


@pytest.mark.parametrize("task", [TASK, "lotbench_text"])
def test_prompts_that_do_not_fit_the_window_are_never_scored_as_zero(task):
    with Provider(vllm_window(100)) as provider, Provider() as judge:
        settings = GAME | {"lotbench_judge_args": judge.arguments}
        with pytest.raises(IdiomAlignError, match="no room"):
            run(provider, task, 1, settings=settings)


def test_one_prompt_that_does_not_fit_is_named_and_the_rest_are_kept():
    too_long = vllm_window(100)
    with Provider(lambda asked: asked.place == 4 and too_long(asked)) as provider:
        with pytest.raises(IdiomAlignError, match=rf"{TASK} item \d leaves no room"):
            run(provider)
        provider.habits = []
        results = run(provider)
    assert (score(results), metadata(results)["usage"]["reused"]) == (1, 4)


@pytest.mark.slow
@pytest.mark.parametrize("cap", [None, "max_gen_toks=32768"])
def test_a_window_that_cuts_without_an_error_stops_the_run_whatever_the_cap(cap):
    with Provider(window=1024) as provider:
        with pytest.raises(IdiomAlignError, match="ran out of tokens"):
            run(provider, EVERY_DIRECTION, 8, gen_kwargs=cap)
        provider.window = 4096
        results = run(provider, EVERY_DIRECTION, 8, gen_kwargs=cap)
    assert results["groups"][EVERY_DIRECTION]["acc,none"] == 1


@pytest.mark.slow
def test_the_default_cap_is_the_users_own_once_they_give_it(monkeypatch):
    monkeypatch.setattr(providers, "THINKING_TOKENS", 9000)
    with Provider() as provider:
        with pytest.raises(IdiomAlignError, match="ran out of tokens"):
            run(provider, EVERY_DIRECTION, 8)
        results = run(provider, EVERY_DIRECTION, 8, gen_kwargs="max_gen_toks=8192")
    assert results["groups"][EVERY_DIRECTION]["acc,none"] == 0


@pytest.mark.slow
@pytest.mark.parametrize("silent", [False, True])
def test_replies_that_a_window_cut_are_paid_for_again_only_once_it_has_grown(silent, tmp_path):
    with Provider(window=1024) if silent else Provider(vllm_window(1024)) as provider:
        options = {"limit": 20, "use_cache": str(tmp_path / "db")}
        assert score(run(provider, **options)) == 0
        provider.paid.clear()
        assert metadata(run(provider, **options))["usage"]["reused"] == 20
        assert len(provider.paid) <= 21
        provider.habits, provider.window = [], None
        assert score(run(provider, **options)) == 1


@pytest.mark.parametrize(
    ("back_end", "given", "field"),
    [("anthropic-chat", {"seed": 5}, "seed"), ("local-chat-completions", {"stop": ["END"]}, "stop")],
)
def test_a_field_that_the_user_gave_is_never_left_out(back_end, given, field):
    refusal = providers.anthropic(f"{field}: Extra inputs are not permitted")
    with Provider(without(field, refusal)) as provider, pytest.raises(IdiomAlignError, match="Extra inputs"):
        run(provider, back_end=back_end, gen_kwargs=given)


@pytest.mark.parametrize("back_end", ["anthropic-chat", "local-chat-completions"])
def test_the_signed_stop_strings_are_those_that_were_sent(back_end):
    stops, sent = ["\n\n", *"VWXYZ"], []
    with Provider(lambda a: sent.append(a.body.get("stop") or a.body["stop_sequences"])) as provider:
        results = run(provider, limit=1, back_end=back_end, gen_kwargs={"until": stops})
    assert f"until={sent[0]!r}" in metadata(results)["signature"]["decoding"]


def test_a_prompt_that_always_gets_nothing_is_refused_but_an_outage_is_waited_out():
    nothing = 200, {"choices": []}
    with Provider(at_first(nothing, [2], 10**6)) as provider:
        results = run(provider)
    assert (score(results), score(results, "refused_rate")) == (0.8, 0.2)
    with Provider(lambda _: nothing if 3 <= sum(provider.tries.values()) < 60 else None) as provider:
        assert score(run(provider)) == 1


@pytest.mark.slow
@pytest.mark.parametrize(("every", "stopped_at"), [(1, "10 of 10"), (10, "10 of 100")])
def test_answers_that_a_reasoning_parser_swallows_stop_the_run_and_are_asked_again(every, stopped_at):
    choice = {"message": {"content": None, "reasoning": "B"}, "finish_reason": "stop"}
    swallowed = 200, {"choices": [choice], **({"usage": {"completion_tokens": 2}} if every > 1 else {})}
    with Provider(lambda asked: asked.place % every == 0 and swallowed) as provider:
        provider.arguments += ",num_concurrent=1"
        with pytest.raises(IdiomAlignError, match=f"{stopped_at} replies of m were empty.*reasoning parser"):
            run(provider, EVERY_DIRECTION, 8)
        provider.habits = []
        assert run(provider, EVERY_DIRECTION, 8)["groups"][EVERY_DIRECTION]["acc,none"] == 1


@pytest.mark.parametrize("temperature", [0, 0.7])
def test_a_server_is_told_not_to_apply_the_models_own_settings(temperature):
    bodies = []
    with Provider(lambda asked: bodies.append(asked.body)) as provider:
        results = run(provider, limit=1, gen_kwargs={"temperature": temperature, "presence_penalty": 0.5})
    sent = [bodies[0].get(name) for name in ("repetition_penalty", "presence_penalty", "top_k", "top_p")]
    assert sent == ([1, 0.5, -1, 1] if temperature else [1, 0.5, None, None])
    assert "server_defaults" not in metadata(results)["signature"]


@pytest.mark.parametrize("words", ["Unrecognized request argument supplied: repetition_penalty", "Nope"])
def test_a_server_that_refuses_neutral_values_is_signed_as_keeping_its_own(words):
    with Provider(
        without("repetition_penalty", providers.openai(words) if words != "Nope" else (400, words))
    ) as provider:
        results = run(provider, limit=10)
    signature = metadata(results)["signature"]
    assert (score(results), signature["server_defaults"], "dropped" in signature) == (1, "yes", False)
    assert sum(provider.tries.values()) <= 10 + 2
