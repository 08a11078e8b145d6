"""Runs and submissions that the released code wrote open whole, and are rescored where needed."""

import json

import pytest

from lm_eval_idiomalign.report.leaderboard import ALL, build_boards
from lm_eval_idiomalign.report.page import build_report
from lm_eval_idiomalign.results.run_result import results_of
from lm_eval_idiomalign.results.runs import find_results, read_run
from lm_eval_idiomalign.results.verify import figures, verify
from lm_eval_idiomalign.tasks.sources import Sources
from tests.results.making import chooser, copy, edit_json, edit_lines, idiomalign, refusal, save

MCQ, GEN = "gidiomalign_demo_mcq", "gidiomalign_demo_gen"
NAMES = ["mcq", "mcq_ll", "gen", "game", "choice", "daeso"]


@pytest.fixture
def given(stored):
    return {"idiomalign_data": ["demo"], "lotbench_data": [str(stored / "items"), "starter"]}


def unchanged(task, figures):
    """Rescoring may move a figure only where the task's scoring was redefined."""
    redefined = ("sim_", "known_idiom", "gloss_copy", "off_target") if task.protocol == "generation" else ()
    return {name: figure for name, figure in figures.items() if not name.startswith(redefined)}


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_stored_submission_gives_its_own_figures(stored, given, name):
    verified = verify(stored / "submissions" / name, Sources(given))
    (found,) = verified.results
    assert not found.outdated
    for part, claimed in verified.submission.tasks[found.task.name].scores.items():
        for metric, figure in unchanged(found.task, claimed).items():
            assert figures(found)[part][metric].value == pytest.approx(figure.value, abs=1e-4), (part, metric)


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_a_stored_run_is_reported_and_can_be_submitted(stored, given, name, tmp_path):
    (outcome,) = results_of(read_run(*find_results([stored / "runs" / name])))
    outcome.load(Sources(given))
    assert not outcome.outdated
    assert len(list(outcome.items())) == outcome.size
    reported = {metric: outcome.run.reported(outcome.task.name, metric) for metric in outcome.task.metrics}
    for metric, due in unchanged(outcome.task, reported).items():
        assert due is None or outcome.over(metric).mean == pytest.approx(due.mean, abs=1e-4), metric
    idiomalign("report", stored / "runs" / name, "--out", tmp_path / "report.html")
    data = ["--data", "demo", "--lotbench-data", "starter", "--lotbench-data", stored / "items"]
    idiomalign("submit", stored / "runs" / name, "--out", tmp_path / "again", *data)
    assert "verified" in idiomalign("verify", tmp_path / "again", *data)


def test_an_older_submission_is_ranked_by_its_evidence_beside_a_new_one(stored, given, tmp_path):
    old = copy(stored / "submissions" / "mcq", tmp_path / "old")
    edit_json(old / "submission.json", lambda d: d["tasks"][MCQ]["scores"][MCQ]["acc"].update(value=1.0))
    edit_lines(old / "evidence" / f"{MCQ}.jsonl", lambda lines: [line.update(reply="?") for line in lines])
    idiomalign("submit", save(tmp_path / "run", chooser("org/new", 0.5), MCQ), "--out", tmp_path / "new")
    (board,) = build_boards([verify(tmp_path / name, Sources(given)) for name in ("old", "new")])
    table = board.views[ALL]
    first, last = (row for place, row in enumerate(table.rows) if place not in table.muted)
    assert (first[0].value, first[1]) == (1, "org/new")
    assert (last[0].value, last[2].value) == (2, 0)
    assert last[1].endswith("(rescored)")


def test_under_the_same_version_claims_are_checked_but_none_is_needed(stored, tmp_path):
    task, folder = "gidiomalign_mcq_ll", copy(stored / "submissions" / "mcq_ll", tmp_path / "ll")
    edit_json(folder / "submission.json", lambda d: d["tasks"][task]["scores"][task].pop("lt_rate"))
    assert "rescored" not in idiomalign("verify", folder, "--data", "demo")
    edit_json(folder / "submission.json", lambda d: d["tasks"][task]["scores"][task]["acc"].update(value=1))
    assert "is given as 1" in refusal("verify", folder, "--data", "demo")


def test_without_its_embedder_an_older_submission_is_ranked_by_the_key(stored, given):
    verified = verify(stored / "submissions" / "gen", Sources(given, embed=False))
    (board,) = build_boards([verified])
    table = board.views[ALL]
    ((rank, _, shown, *_),) = (row for place, row in enumerate(table.rows) if place not in table.muted)
    assert rank.value == 1
    assert shown.value == pytest.approx(100 * verified.results[0].over("key_acc_nogloss").mean)
    assert verified.results[0].signature["cosines"] == "version 1"


def test_an_older_game_is_scored_from_its_verdicts_and_ranked_apart(stored, given, tmp_path):
    folder = copy(stored / "submissions" / "game", tmp_path / "game")
    evidence = folder / "evidence" / "lotbench_text.jsonl"
    edit_lines(evidence, lambda lines: lines[0]["episodes"][0][0].update(reply="read otherwise today"))
    (board,) = build_boards([verify(folder, Sources(given))])
    assert ("protocol", "lotbench-1") in board.facts
    assert any("older protocol" in warning for warning in board.warnings)
    edit_lines(evidence, lambda lines: lines[0]["episodes"][0].append(lines[0]["episodes"][0][-1]))
    assert "follows one that was the last" in refusal("verify", folder, "--lotbench-data", stored / "items")


def test_a_report_never_pairs_two_scoring_versions(stored, tmp_path):
    new = save(tmp_path / "new", chooser("org/new", 0.5), MCQ)
    sections = build_report([new, stored / "runs" / "mcq", stored / "runs" / "no_samples"])
    today, older = (section for section in sections if section.title == MCQ)
    assert any("rescored from the samples" in warning for warning in today.warnings)
    assert any("with the figures of older scoring" in warning for warning in older.warnings)
    titles = [[block.title for block in section.blocks] for section in (today, older)]
    assert ["Paired differences" in each for each in titles] == [True, False]
    (path,) = find_results([stored / "runs" / "no_samples"])
    due = json.loads(path.read_bytes())["results"][MCQ]["acc,none"]
    assert older.blocks[0].rows[0][1].value == pytest.approx(100 * due)
