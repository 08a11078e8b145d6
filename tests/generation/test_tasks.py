import json
from collections import Counter
from statistics import fmean, stdev

import msgspec
import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.embedding import DEFAULT_MODEL, DEFAULT_REVISION
from lm_eval_idiomalign.readers.idiom.cues import PROMPT_OPENING
from lm_eval_idiomalign.tasks.registry import task_named
from tests.support.harness import evaluate, run_lm_eval, saved_results, saved_samples
from tests.support.players import ScriptedLM

DEMO = {"idiomalign_data": "demo"}
METRICS, PAIRED_METRICS = task_named("gidiomalign_gen_gloss").metrics, task_named("gidiomalign_gen").metrics


def needs_the_gloss():
    """Copies the source, unless it is shown the meaning."""
    return ScriptedLM(lambda r: r.doc["target_idiom" if "\nMeaning: " in r.args[0] else "source_idiom"])


def metric_names(row):
    return {key.split(",")[0] for key in row if key.endswith(",none") and "_stderr" not in key} - {
        "keyed_items"
    }


def test_the_demo_asks_its_pairs_in_both_conditions_whatever_the_data_setting(run, embedder, tmp_path):
    player = needs_the_gloss()
    results = run(player, "gidiomalign_demo_gen", {"idiomalign_data": str(tmp_path / "missing")})
    row = results["results"]["gidiomalign_demo_gen"]
    assert row["sample_len"] == 320
    assert (
        metric_names(row) == set(PAIRED_METRICS) == set(results["higher_is_better"]["gidiomalign_demo_gen"])
    )
    assert row["exact_match_gloss,none"] == row["mean_sim_gloss,none"] == 1
    assert row["key_acc_nogloss,none"] == 0
    assert row["key_acc_gain,none"] > 0.95
    assert max(Counter(embedder.seen).values()) == 1


def test_one_condition_gives_the_figures_that_it_has_in_the_paired_task(run):
    tasks = [f"gidiomalign_gen{name}_zh_en" for name in ("", "_nogloss", "_gloss")]
    results = run(needs_the_gloss(), tasks, DEMO)
    both, without, given = (results["results"][task] for task in tasks)
    assert metric_names(without) == metric_names(given) == set(METRICS)
    assert (without["copy_rate,none"], given["exact_match,none"]) == (1, 1)
    for metric in METRICS:
        assert both[f"{metric}_nogloss,none"] == without[f"{metric},none"]
        assert both[f"{metric}_gloss,none"] == given[f"{metric},none"]


def test_the_gains_error_is_paired_and_the_log_reproduces_it(run):
    player = ScriptedLM(lambda r: r.doc["target_idiom"] if len(r.args[0]) % 2 else "no idea")
    results = run(player, "gidiomalign_gen_zh_en", DEMO)
    gains = []
    for sample in results["samples"]["gidiomalign_gen_zh_en"]:
        read = [json.loads(text) for text in sample["filtered_resps"]]
        assert [one["condition"] for one in read] == ["nogloss", "gloss"]
        replies = [replies[0] for replies in sample["resps"]]
        task, pair = task_named("gidiomalign_gen"), msgspec.convert(sample["doc"], Pair)
        (scores,) = task.scorer.score(
            [pair], [task.scorer.evidence.of(pair, replies, sample["filtered_resps"])], {}
        )
        assert scores == {metric: sample[metric] for metric in PAIRED_METRICS}
        gains.append(scores["key_acc_gain"])
    row = results["results"]["gidiomalign_gen_zh_en"]
    assert row["key_acc_gain,none"] == pytest.approx(fmean(gains))
    assert row["key_acc_gain_stderr,none"] == pytest.approx(stdev(gains) / len(gains) ** 0.5)
    assert row["key_acc_gain_stderr,none"] > 0


@pytest.mark.parametrize("chat", [False, True])
def test_examples_keep_the_condition_and_share_no_idiom_with_the_item(run, chat):
    player = needs_the_gloss()
    run(player, "gidiomalign_demo_gen", num_fewshot=40, limit=12, apply_chat_template=chat)
    assert len(player.requests) == 24
    for request in player.requests:
        prompt, doc = request.args[0], request.doc
        assert prompt.count("\nMeaning: ") == (41 if doc["condition"] == "gloss" else 0)
        assert prompt.count(f"{doc['source_idiom']}\n") == 1
        assert f"idiom: {doc['target_idiom']}\n" not in prompt
        assert request.args[1]["until"] == ([] if chat else [f"\n\n{PROMPT_OPENING}"])


def test_a_bad_embedder_fails_before_any_generation(tmp_path):
    player = needs_the_gloss()
    with pytest.raises(IdiomAlignError, match="embedder"):
        evaluate(player, ["gidiomalign_demo"], {"idiomalign_embedder": str(tmp_path / "missing")})
    assert not player.requests


def test_the_release_has_72_directions_and_the_extra_languages_are_pooled(run, release):
    def right_into_english(request):
        return request.doc["target_idiom"] if request.doc["target_lang"] == "en" else "…"

    data = {"idiomalign_data": str(release)}
    results = run(ScriptedLM(right_into_english), "gidiomalign_gen", data, limit=2)
    assert len(results["configs"]) == 72
    assert results["results"]["gidiomalign_gen"]["exact_match_gloss,none"] == pytest.approx(8 / 72)
    rows = run(ScriptedLM(right_into_english), "gidiomalign_gen_extra", data)["results"]
    assert rows["gidiomalign_gen_extra"]["sample_len"] == 2 * 1014
    share = rows["gidiomalign_gen_extra_en"]["sample_len"] / (2 * 1014)
    assert rows["gidiomalign_gen_extra"]["exact_match_gloss,none"] == pytest.approx(share)


@pytest.mark.slow
def test_the_command_scores_a_chat_server_with_the_default_embedder(serve, tmp_path):
    server = serve(lambda call: '<think>Hm.</think>\n\nThe idiom is "Spill the beans".')
    run_lm_eval(
        *("--model", "local-chat-completions", "--model_args", server.chat_args(), "--apply_chat_template"),
        *("--tasks", "gidiomalign_gen_zh_en", "--limit", 3, "--log_samples", "--output_path", tmp_path),
        env={"IDIOMALIGN_DATA": "demo"},
    )
    results = saved_results(tmp_path)
    signature = results["configs"]["gidiomalign_gen_zh_en"]["metadata"]["signature"]
    assert (signature["embedder"], signature["embedder_revision"]) == (DEFAULT_MODEL, DEFAULT_REVISION)
    assert {"chrf", "prompt", "data"} <= set(signature)
    row = results["results"]["gidiomalign_gen_zh_en"]
    assert 0 < row["mean_sim_gloss,none"] == row["mean_sim_nogloss,none"] < 1
    sample = saved_samples(tmp_path, "gidiomalign_gen_zh_en")[0]
    assert sample["resps"][1][0].startswith("<think>")
    assert json.loads(sample["filtered_resps"][1])["answer"] == "Spill the beans"
