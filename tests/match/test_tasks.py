"""Both forms through the harness, the report and a submission."""

import json
import math
from collections import Counter

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from idiomalign_builder.repo.dataset import WRITTEN_BY, write_repo
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import in_sets
from lm_eval_idiomalign.core.stats import Scores, mean_interval
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.data.repo import Manifest
from lm_eval_idiomalign.tasks.registry import task_named
from tests.results.making import DEMO, draw, edit_lines, idiomalign, refusal, save
from tests.support.harness import evaluate, run_lm_eval, saved_samples
from tests.support.players import ScriptedLM

LETTER, CLOZE = FORMS = ("gidiomalign_match", "gidiomalign_match_cloze")
TWO = DEMO | {"idiomalign_languages": "de+en"}


def blind(seed):
    """Any function of all that it is sent, once the item's source idiom is taken out."""

    def luck(request):
        context, option = request.args[0], str(request.args[1])
        return draw(seed, "".join(context.rsplit(request.doc["source_idiom"], 1)), option)

    return ScriptedLM(lambda r: "ABCD"[int(luck(r) * 4)], lambda r: -50 * luck(r), f"blind-{seed}")


def knowing(skill, name=None):
    def choice(doc):
        return doc["answer"] if draw(doc["pair_id"]) < skill else int(draw(doc["id"], 1) * 4)

    return ScriptedLM(
        lambda r: "ABCD"[choice(r.doc)],
        lambda r: -1.0 if r.args[1].strip() == r.doc["options"][choice(r.doc)] else -9.0,
        name or f"knows-{skill}",
    )


def repo(folder, items, pairs=None):
    configs = {"pairs": pairs or open_benchmark("demo").pairs(), "match": items}
    write_repo(folder, Manifest(written_by=WRITTEN_BY, licence="MIT", sources=[]), configs)
    return {"idiomalign_data": str(folder)}


@pytest.mark.parametrize("task", FORMS)
@settings(max_examples=12, suppress_health_check=[HealthCheck.differing_executors])
@given(
    seed=st.integers(0, 10**6),
    limit=st.none() | st.integers(1, 60) | st.floats(0.01, 0.99),
    examples=st.integers(0, 3),
    chat=st.booleans(),
)
def test_a_player_that_ignores_the_source_gets_exactly_a_quarter(task, seed, limit, examples, chat):
    results = evaluate(blind(seed), task, TWO, limit=limit, num_fewshot=examples, apply_chat_template=chat)
    assert {scores["acc,none"] for scores in results["results"].values()} == {0.25}
    for subtask, samples in results["samples"].items():
        assert set(Counter(sample["doc"]["set_id"] for sample in samples).values()) == {4}
        size = results["n-samples"][subtask]
        assert size["effective"] == len(samples)
        if isinstance(limit, int):
            assert len(samples) == min(size["original"], math.ceil(limit / 4) * 4)


@pytest.mark.parametrize("task", FORMS)
def test_a_player_that_knows_every_idiom_gets_everything(task):
    scores = evaluate(knowing(1), task, TWO)["results"][task]
    assert [scores[f"{name},none"] for name in ("acc", "set_acc", "invalid_rate")] == [1, 1, 0]


def test_errors_are_clustered_by_set_over_both_directions():
    results = evaluate(knowing(0.5), LETTER, TWO)
    subtasks = [
        Scores([sample["acc"] for sample in samples], [sample["doc"]["set_id"] for sample in samples])
        for samples in results["samples"].values()
    ]
    assert set(subtasks[0].clusters) == set(subtasks[1].clusters)
    assert results["results"][LETTER]["acc_stderr,none"] == pytest.approx(mean_interval(subtasks).stderr)


def test_the_cloze_form_takes_no_examples_and_signs_a_chat_template():
    def run(**options):
        player = knowing(1)
        results = evaluate(player, f"{CLOZE}_de_en", DEMO, limit=1, num_fewshot=2, **options)
        signature = results["configs"][f"{CLOZE}_de_en"]["metadata"]["signature"]
        return player.requests[0], (signature["fewshot"], signature["chat"])

    request, signed = run()
    prompt = f"German idiom: {request.doc['source_idiom']}\nEnglish idiom with the same meaning:"
    assert (request.args, signed) == ((prompt, " " + request.doc["options"][0]), ("0", "no"))
    request, signed = run(apply_chat_template=True)
    assert (request.args, signed) == ((f"<user>{prompt}<assistant>", request.doc["options"][0]), ("0", "yes"))


def test_a_set_cannot_be_split_by_samples():
    with pytest.raises(IdiomAlignError, match=r"Add \[2, 3\]"):
        evaluate(knowing(1), f"{CLOZE}_de_en", DEMO, samples={f"{CLOZE}_de_en": [0, 1]})


def test_the_demo_asks_whole_sets_of_every_language_in_turn():
    (rows,) = task_named("gidiomalign_demo_match").open({}).rows.values()
    assert all(len({row.set_id for row in four}) == 1 for four in in_sets(rows))
    assert len({row.source_lang for row in rows[:32]}) == 8
    assert {row.target_lang for row in rows} == {"en"}


@pytest.mark.parametrize("task", FORMS)
def test_the_lite_set_is_equal_in_each_direction_and_repeats_no_pair(task, release):
    data = task_named(f"{task}_lite").open({"idiomalign_data": str(release)})
    assert Counter(map(len, data.rows.values())) == {16: 72}
    assert len({row.pair_id for rows in data.rows.values() for row in rows}) == 1152
    assert (data.signature["data"], data.signature["unconfirmed"]) == ("release", "none")


def test_the_command_scores_the_demo_as_hf_does(tiny_model, tmp_path):
    task, arguments = "gidiomalign_demo_match", f"pretrained={tiny_model}"
    run_lm_eval(
        *("--model", "idiomalign-hf", "--model_args", arguments, "--device", "cpu", "--batch_size", "auto"),
        *("--tasks", task, "--limit", 30, "--log_samples", "--output_path", tmp_path),
    )
    expected = evaluate("hf", task, model_args=arguments, device="cpu", limit=30)["samples"][task]
    found = [sample["acc"] for sample in saved_samples(tmp_path, task)]
    assert found == [sample["acc"] for sample in expected]
    assert (len(found), set(found)) == (32, {0, 1})


def test_a_dataset_without_sets_says_how_to_get_them(tmp_path):
    with pytest.raises(IdiomAlignError, match="idiomalign build --extend"):
        task_named(CLOZE).open(repo(tmp_path, []))


def test_a_dataset_whose_sets_are_not_balanced_is_refused(tmp_path):
    first, *others = open_benchmark("demo").match()
    with pytest.raises(IdiomAlignError, match=f"not balanced: {first.id}"):
        task_named(LETTER).open(repo(tmp_path, [replace(first, answer=others[0].answer), *others]))


def test_the_signature_names_the_language_pairs_that_are_not_confirmed(tmp_path):
    demo = open_benchmark("demo")
    pairs = [replace(pair, confirmed=pair.language_pair != "de-fi") for pair in demo.pairs()]
    signature = task_named(LETTER).open(repo(tmp_path, demo.match(), pairs)).signature
    assert signature["unconfirmed"] == "de-fi"
    assert any("de-fi" in note for note in task_named(LETTER).caveats(signature))


def test_both_forms_are_reported_submitted_verified_and_ranked_apart(tmp_path):
    tasks = [f"{form}_lite" for form in FORMS]
    player = knowing(0.6)
    sound = player.likelihood
    broken = open_benchmark("demo").directions("match")["de_en"][0].id
    player.likelihood = lambda request: math.nan if request.doc["id"] == broken else sound(request)
    path = save(tmp_path / "run", player, tasks, TWO, num_fewshot=2)
    scores = json.loads(path.read_bytes())["results"]
    assert scores[tasks[1]]["invalid_rate,none"] == 1 / 8

    idiomalign("report", tmp_path / "run", "--out", tmp_path / "report.html")
    report = (tmp_path / "report.html").read_text("utf-8")
    assert all(text in report for text in (*tasks, "Matching by length", "not finite", "cannot be ranked"))

    submission = tmp_path / "all" / "one"
    idiomalign("submit", path, "--out", submission, "--data", "demo")
    said = idiomalign("verify", submission, "--data", "demo")
    assert all(f"{task}: acc {scores[task]['acc,none']:.4f} on 32 items" in said for task in tasks)
    idiomalign("leaderboard", tmp_path / "all", "--out", tmp_path / "site", "--data", "demo")
    board = (tmp_path / "site" / "index.html").read_text("utf-8")
    assert all(task in board for task in tasks)

    def forget(lines):
        for line in lines:
            line["loglikelihoods"] = [-1, -1, -1, -1]

    edit_lines(submission / "evidence" / f"{tasks[1]}_en_de.jsonl", forget)
    assert "but the evidence gives" in refusal("verify", submission, "--data", "demo")
