import json
import subprocess
import sys
from itertools import permutations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from typer.testing import CliRunner

from lm_eval_idiomalign.cli.main import app
from lm_eval_idiomalign.results import compare
from lm_eval_idiomalign.results.comparing import Comparison, Pairing
from lm_eval_idiomalign.results.result import TaskResult
from lm_eval_idiomalign.results.scored import Scored
from lm_eval_idiomalign.tasks.registry import task_named
from lm_eval_idiomalign.tasks.task import Place
from tests.results.making import DEMO, chooser, copy, edit_json, save, weak_in
from tests.results.test_report import MCQ
from tests.support.harness import evaluate

FOUR = ("de", "en", "ja", "zh")
NINE = (*FOUR, "es", "fi", "fr", "pl", "pt")


def command(*arguments):
    done = CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False)
    return done.exit_code, done.output


def layout(languages, sets):
    """Balanced sets, which the two directions of a language pair share."""
    return {
        (a, b): [Place(f"{a}{b}{n}", f"{sorted((a, b))}{n // 4}", a, b) for n in range(4 * sets)]
        for a, b in permutations(languages, 2)
    }


def compared(places, old, new):
    def result(values):
        scored = {
            str(key): Scored(places[key], {"acc": own}) for key, own in zip(places, values, strict=True)
        }
        return TaskResult(task_named("gidiomalign_match"), {}, scored=scored)

    pairing = Pairing(result(np.array(old, float).tolist()), result(np.array(new, float).tolist()), "acc")
    return Comparison(list(pairing.differences(pairing.tests)), list(pairing.flips()), {}, [])


def rerun(rng, places, noise, shift=lambda ends: 0):
    """`noise` is the share of answers that flip by chance. A set's chance flips tend to go the same way."""
    shape = len(places), len(next(iter(places.values())))
    change = np.array([[shift(ends)] for ends in places])
    lean = np.repeat(rng.uniform(0, 1, (shape[0], shape[1] // 4)), 4, axis=1)
    draws = rng.random(shape)
    up = draws < noise * lean + np.maximum(change, 0)
    down = draws > 1 - noise * (1 - lean) + np.minimum(change, 0)
    same = (rng.random(shape) < 0.6) & ~up & ~down
    return compared(places, same | down, same | up)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("languages", "sets", "noise"), [(FOUR, 2, 0.4), (FOUR, 16, 0.02), (FOUR, 16, 0.3), (NINE, 4, 0.1)]
)
def test_a_rerun_with_noise_alone_fails_at_most_one_time_in_twenty(languages, sets, noise):
    rng, places = np.random.default_rng(0), layout(languages, sets)
    assert np.mean([bool(rerun(rng, places, noise).losses(0)) for _ in range(200)]) <= 0.05


@pytest.mark.slow
def test_a_loss_in_one_language_is_caught_although_the_others_make_up_for_it():
    rng, places = np.random.default_rng(1), layout(FOUR, 16)
    found = [rerun(rng, places, 0.1, lambda ends: -0.12 if "ja" in ends else 0.11) for _ in range(100)]
    assert np.mean([each.differences[0].p < 0.05 for each in found]) < 0.1
    assert np.mean([any(loss.language == "Japanese" for loss in each.losses(5)) for each in found]) > 0.9


def test_with_one_direction_it_is_the_one_sided_t_test_on_the_sets():
    places = {("ja", "en"): layout(("ja", "en"), 30)["ja", "en"]}
    old, new = np.random.default_rng(2).random((2, 1, 120)) < [[[0.7]], [[0.5]]]
    found = compared(places, old, new).differences[0]
    sets = [each.reshape(30, 4).mean(axis=1) * 100 for each in (new, old)]
    assert found.p_worse == pytest.approx(stats.ttest_rel(*sets, alternative="less").pvalue)
    assert found.interval == pytest.approx(stats.ttest_rel(*sets).confidence_interval())
    assert (found.new, found.old) == pytest.approx([each.mean() for each in sets])
    assert (found.better, found.worse) == ((new > old).sum(), (new < old).sum())


@given(st.integers(1, 6), st.floats(0, 1), st.floats(0, 1), st.integers(0, 99))
def test_intervals_are_possible_and_no_clear_loss_is_under_the_smallest(sets, before, after, seed):
    places, rng = layout(("de", "en", "ja"), sets), np.random.default_rng(seed)
    found = compared(places, rng.random((6, 4 * sets)) < before, rng.random((6, 4 * sets)) < after)
    for each in found.differences:
        assert each.interval is None or -100 <= each.interval[0] <= each.difference <= each.interval[1] <= 100
    assert all(loss.smallest_loss and -loss.difference > 0.9 * loss.smallest_loss for loss in found.losses(0))
    assert len(found.flips) == found.differences[0].better + found.differences[0].worse


def test_equal_runs_say_how_many_lost_items_it_would_have_taken():
    places, right = {("ja", "en"): layout(("ja", "en"), 50)["ja", "en"]}, np.ones((1, 200))
    least = compared(places, right, right).differences[0].smallest_loss

    def fails(lost):
        return bool(
            compared(places, right, [[n % 4 or n >= 4 * lost for n in range(200)]] > np.zeros(1)).losses(0)
        )

    lost = int(least / 100 * 200)
    assert (fails(lost), fails(lost + 1)) == (False, True)
    one_set = {("ja", "en"): places["ja", "en"][:4]}
    assert compared(one_set, right[:, :4], right[:, :4] * 0).differences[0].smallest_loss is None


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("compared")
    old = chooser("org/old", 0.7)
    return {
        "old": save(root / "old", old, MCQ),
        "new": save(root / "new", weak_in("org/new", "ja"), MCQ),
        "sample": save(root / "sample", old, MCQ, limit=5),
        "two": save(root / "two", old, MCQ, DEMO | {"idiomalign_languages": "ja+en"}),
        "other": save(root / "other", old, f"{MCQ}_ll_ja_en"),
        "bare": save(root / "bare", old, MCQ, log_samples=False),
        "worded": save(root / "worded", old, MCQ, DEMO | {"idiomalign_prompt": "source_language"}, limit=2),
    }


@pytest.mark.slow
def test_the_real_command_fails_on_a_loss_in_one_language(runs):
    program = Path(sys.executable).with_name("idiomalign")
    arguments = [program, "compare", runs["old"].parent, runs["new"], "--fail-if-worse", "5"]
    done = subprocess.run(arguments, capture_output=True, text=True)
    assert done.returncode == 1
    assert "Failed: a clear loss of 5 points or more in 3 row(s)." in done.stdout
    assert done.stdout.endswith(" Japanese.\n")
    assert (
        command(runs["old"], runs["new"])[0]
        == command(runs["old"], runs["new"], "--fail-if-worse", 99)[0]
        == 0
    )
    status, said = command(runs["old"], runs["old"], "--fail-if-worse", 1)
    assert (status, "have too few items to show such a loss" in said) == (0, True)


@pytest.mark.slow
def test_json_has_the_harnesss_figures_and_each_flip(runs):
    status, said = command(runs["old"], runs["new"], "--json", "--fail-if-worse", 5)
    found = json.loads(said)
    row = next(
        each for each in found["differences"] if (each["side"], each["language"]) == ("From", "Japanese")
    )
    due = [
        json.loads(runs[name].read_bytes())["results"][f"{MCQ}_ja_en"]["acc,none"] for name in ("old", "new")
    ]
    assert [row["old"], row["new"]] == pytest.approx([100 * each for each in due])
    flips = [(flip["old"], flip["new"]) for flip in found["flips"] if flip["source"] == "ja"]
    assert flips == [(1, 0)] * row["worse"] == [(1, 0)] * round(20 * due[0])
    assert (status, row in found["losses"]) == (1, True)


@pytest.mark.slow
def test_the_dicts_of_simple_evaluate_compare_as_their_files_do(runs):
    old, new = (evaluate(model, MCQ, DEMO) for model in (chooser("org/old", 0.7), weak_in("org/new", "ja")))
    assert compare(old, new) == compare(old, str(runs["new"])) == compare(runs["old"], runs["new"])
    likely = evaluate(chooser("org/old", 0.7), f"{MCQ}_ll_ja_en", DEMO)
    assert compare(likely, runs["other"]).differences[0].items == 20
    with pytest.raises(ValueError, match="NEW is not a results file"):
        compare(old, new["results"])


@pytest.mark.slow
@pytest.mark.parametrize(("name", "items"), [("sample", 80), ("two", 40)])
def test_a_gate_needs_all_of_the_old_runs_items(runs, name, items):
    assert compare(runs["old"], runs[name]).differences[0].items == items
    assert f"NEW lacks {320 - items} of OLD's 320 items" in command(runs["old"], runs[name])[1]
    status, said = command(runs["old"], runs[name], "--fail-if-worse", 5)
    assert (status, f"({320 - items} of {MCQ})" in said) == (2, True)
    assert command(runs[name], runs["old"], "--fail-if-worse", 5)[0] == 0


@pytest.mark.slow
def test_runs_that_cannot_be_compared_give_status_2_and_the_reason(runs, tmp_path):
    changed = copy(runs["new"].parent, tmp_path / "changed") / runs["new"].name
    edit_json(changed, lambda run: run["configs"][f"{MCQ}_ja_en"]["metadata"]["signature"].update(chat="yes"))
    for arguments, reason in [
        ([runs["other"]], "share no scored item"),
        ([runs["bare"]], "--log_samples"),
        ([runs["worded"]], "wording is unset against source_language"),
        ([changed], "different settings"),
        ([runs["old"].parents[2]], "holds 7 runs"),
        ([tmp_path / "nowhere"], "does not exist"),
        ([runs["new"], "--fail-if-worse", "nan"], "between 0 and 100"),
    ]:
        status, said = command(runs["old"], *arguments)
        assert (status, reason in said) == (2, True), said


def test_every_protocol_compares_and_a_gain_is_never_gated_on(world):
    for path in world.runs.values():
        found = compare(path, path)
        assert (found.flips, found.losses(0)) == ([], [])
    metrics = {each.metric for each in compare(world.runs["gen"], world.runs["gen"]).differences}
    assert sorted(name.rpartition("_")[2] for name in metrics) == ["gloss", "nogloss"]
    assert compare(world.runs["strong"], world.runs["weak"]).notes[0] == f"{MCQ}: chat is no against yes."


def test_a_run_under_older_scoring_is_rescored_first(stored, tmp_path):
    new = save(tmp_path, chooser("org/new", 0.5), "gidiomalign_demo_mcq")
    assert compare(stored / "runs" / "mcq", new).differences[0].items > 0
