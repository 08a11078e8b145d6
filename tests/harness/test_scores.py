"""Scripted players get exactly the scores that they should."""

import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.stats import Scores, mean_interval
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.tasks.registry import task_named
from tests.support.harness import evaluate, evaluate_on_ranks
from tests.support.players import ScriptedLM, picks

DEMO = {"idiomalign_data": "demo"}


METRICS = tuple(task_named("gidiomalign_mcq").metrics)


def always_a():
    return ScriptedLM(lambda request: "A", lambda request: -float(request.idx))


@pytest.mark.parametrize("task", ["gidiomalign_mcq", "gidiomalign_mcq_ll"])
def test_the_reference_player_is_perfect_on_the_release(release, task):
    results = evaluate(picks("reference"), task, {"idiomalign_data": str(release)}, log_samples=False)
    group = results["groups"][task]
    assert (group["sample_len"], group["acc,none"], group["invalid_rate,none"]) == (18999, 1, 0)
    assert len(results["configs"]) == 30
    assert results["group_subtasks"][task] == [f"{task}_{name}_target" for name in ("en", "other", "zh")]
    # The key of 48 items names a copy of the reference.
    strict = [results["results"][subtask] for subtask in results["configs"]]
    assert round(sum((1 - subtask["acc_strict,none"]) * subtask["sample_len"] for subtask in strict)) == 48
    assert results["configs"][f"{task}_zh_en"]["metadata"]["signature"]["data"] == "release"


def test_the_literal_player_is_wrong_except_where_the_literal_option_is_the_reference(release):
    player = picks("lt")
    results = evaluate(player, "gidiomalign_mcq", {"idiomalign_data": str(release)}, log_samples=False)
    directions = open_benchmark(release).directions("mcq").values()
    same = [
        sum(i.options[i.option_types.index("lt")].strip() == i.reference.strip() for i in items) / len(items)
        for items in directions
    ]
    group = results["groups"]["gidiomalign_mcq"]
    assert group["acc,none"] == pytest.approx(sum(same) / 30)
    assert group["lt_rate,none"] == pytest.approx(1 - group["acc,none"])
    assert group["lt_rate,none"] > 0.99
    assert {request.args[0] for request in player.requests} == {
        i.prompt for items in directions for i in items
    }


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["lt", "lc", "ca"])
@pytest.mark.parametrize("variant", ["", "_ll", "_clean", "_clean_ll", "_blind", "_clean_blind"])
def test_errors_are_attributed_to_their_type(kind, variant):
    task = f"gidiomalign_mcq{variant}"
    group = evaluate(picks(kind), task, DEMO, limit=2)["groups"][task]
    metrics = task_named(task).metrics
    assert {name: group[f"{name},none"] for name in metrics} == {m: m == f"{kind}_rate" for m in metrics}


def test_a_group_is_the_mean_of_its_directions_with_an_error_clustered_by_pair(release):
    results = evaluate(always_a(), "gidiomalign_mcq", {"idiomalign_data": str(release)}, limit=0.02)
    subtasks = [
        Scores([s["acc"] for s in samples], [s["doc"]["pair_id"] for s in samples])
        for samples in results["samples"].values()
    ]
    group = results["groups"]["gidiomalign_mcq"]
    assert group["acc,none"] == pytest.approx(sum(sum(x.values) / len(x.values) for x in subtasks) / 30)
    assert group["acc_stderr,none"] == mean_interval(subtasks).stderr
    assert sum(group[f"{name},none"] for name in METRICS[:5]) == pytest.approx(1)


def test_single_item_subtasks_leave_the_group_an_error():
    results = evaluate(always_a(), "gidiomalign_mcq", DEMO, limit=1)
    assert results["results"]["gidiomalign_mcq_zh_en"]["acc_stderr,none"] == "N/A"
    assert results["groups"]["gidiomalign_mcq"]["acc_stderr,none"] > 0


def test_a_group_takes_its_subtasks_from_the_dataset():
    results = evaluate(always_a(), "gidiomalign_mcq", DEMO, limit=1)
    assert set(results["configs"]) == {
        f"gidiomalign_mcq_{d}" for d in open_benchmark("demo").directions("mcq")
    }
    assert results["configs"]["gidiomalign_mcq_en_fi"]["metadata"]["signature"]["data"] == "demo"
    with pytest.raises(IdiomAlignError, match=r"no rows for de_fr. It has: de_en, .*zh_en"):
        evaluate(always_a(), "gidiomalign_mcq_de_fr", DEMO)


def test_the_blind_task_withholds_the_source_also_from_its_examples():
    player = always_a()
    evaluate(player, "gidiomalign_mcq_blind_zh_en", DEMO, num_fewshot=2)
    assert len(player.requests) == 20
    assert all(request.args[0].count("Source Idiom: (withheld)") == 3 for request in player.requests)


def test_unfinished_replies_are_part_of_the_invalid_ones():
    replies = iter(["<think>The answer is A", "no idea", "A", "B"])
    task = "gidiomalign_mcq_zh_en"
    results = evaluate(ScriptedLM(lambda request: next(replies)), task, DEMO, limit=4)
    assert [s["filtered_resps"] for s in results["samples"][task]] == [
        ["unfinished"],
        ["invalid"],
        ["A"],
        ["B"],
    ]
    assert results["results"][task]["invalid_rate,none"] == 0.5
    assert results["results"][task]["unfinished_rate,none"] == 0.25


def test_equal_likelihoods_are_no_choice_and_nan_is_an_error():
    task = "gidiomalign_mcq_ll_zh_en"
    flat = evaluate(ScriptedLM(likelihood=lambda request: -1.0), task, DEMO)
    assert flat["results"][task]["invalid_rate,none"] == 1
    with pytest.raises(IdiomAlignError, match="NaN"):
        evaluate(ScriptedLM(likelihood=lambda request: float("nan")), task, DEMO)


def test_chosen_samples_and_predict_only():
    task = "gidiomalign_mcq_zh_en"
    results = evaluate(picks("reference"), task, DEMO, samples={task: [3, 7]})
    assert [sample["doc_id"] for sample in results["samples"][task]] == [3, 7]
    predicted = evaluate(always_a(), "gidiomalign_mcq", DEMO, predict_only=True, limit=1)
    assert predicted["samples"][task][0]["resps"] == [["A"]]


@pytest.mark.slow
def test_several_ranks_score_as_one_even_when_a_rank_has_no_item():
    tasks = ["gidiomalign_mcq", "gidiomalign_mcq_ll_zh_en"]
    samples = {
        "gidiomalign_mcq_zh_en": [4],
        "gidiomalign_mcq_de_en": [0, 1, 2],
        "gidiomalign_mcq_ll_zh_en": [1],
    }
    alone = evaluate(always_a(), tasks, DEMO, samples=samples, num_fewshot=1)
    shared = evaluate_on_ranks(2, always_a, tasks, DEMO, samples=samples, num_fewshot=1)
    for name, scores in alone["results"].items():
        assert shared["results"][name] == pytest.approx(scores)
    for name, logged in alone["samples"].items():
        assert sorted(s["prompt_hash"] for s in shared["samples"][name]) == sorted(
            s["prompt_hash"] for s in logged
        )
