from copy import deepcopy

import pytest

from lm_eval_idiomalign.report.leaderboard import ALL, build_boards
from lm_eval_idiomalign.results.verify import verify_all
from lm_eval_idiomalign.tasks.sources import Sources
from tests.results.making import copy, edit_json, idiomalign, refusal


@pytest.fixture
def boards(world):
    def build(*folders):
        given = {"idiomalign_data": ["demo"], "lotbench_data": ["starter", world.game["lotbench_data"]]}
        sources = Sources(given | {"idiomalign_embedder": [world.endpoint]})
        listed, faults = verify_all(folders, sources)
        assert not faults
        return {board.title: board for board in build_boards(listed)}

    return build


def column(board, name, view=ALL):
    table = board.views[view]
    return {row[1]: str(row[table.columns.index(name)]) for row in table.rows}


def test_close_runs_share_a_rank_and_baselines_have_none(world, boards):
    found = boards(world.submissions)
    board = found["gidiomalign_mcq"]
    baselines = dict.fromkeys(["Chance", "Best blind rule", "Options-only classifier"], "")
    assert column(board, "Rank") == {"org/strong": "1", "org/twin": "1", "org/weak": "3", **baselines}
    ties = column(board, "Tied with")
    assert [ties[name].partition(" (p = ")[0] for name in ("org/strong", "org/twin", "org/weak")] == [
        "org/twin",
        "org/strong",
        "",
    ]
    assert "equivalent idiom" in board.views[ALL].terms["acc"]
    assert column(board, "Thinking")["org/twin"] == "on"
    assert column(board, "Chat template").items() >= {"org/weak": "yes", "org/strong": "no"}.items()
    assert column(board, "acc", "Into Chinese")["org/weak"] != column(board, "acc")["org/weak"]
    assert column(found["gidiomalign_mcq, 2-shot"], "Rank") == {"org/shots": "1", **baselines}
    assert column(found["lotbench_text"], "judge_recall")["org/player"] != ""
    assert "Always no" in column(found["lotbench_daeso"], "acc")
    assert any(name.startswith("Chance") for name in column(found["gidiomalign_demo_gen"], "Rank"))


@pytest.mark.parametrize(
    ("name", "task", "change", "apart"),
    [
        ("gen", "gidiomalign_demo_gen", {"embedder": "other"}, False),
        ("game", "lotbench_text", {"judge": "other"}, True),
        ("shots", "gidiomalign_mcq", {"fewshot": "3,seed=1234"}, True),
        ("shots", "gidiomalign_mcq", {"fewshot": "2,seed=7,turns", "chat": "yes", "decoding": "mine"}, False),
    ],
)
def test_only_what_changes_the_measure_makes_another_ranking(
    world, boards, tmp_path, name, task, change, apart
):
    other = copy(world.submissions / name, tmp_path / "other")
    edit_json(other / "submission.json", lambda document: document["tasks"][task]["signature"].update(change))
    found = list(boards(other, world.submissions / name).values())
    assert len(found) == 1 + apart
    if name == "gen":
        assert ["not embedded again" in " ".join(board.warnings) for board in found] == [True]


def test_a_submission_that_fails_is_never_listed(world, tmp_path):
    forged, site = copy(world.submissions / "weak", tmp_path / "forged"), tmp_path / "site"
    score = {"value": 1, "stderr": 0}
    edit_json(
        forged / "submission.json",
        lambda d: d["tasks"]["gidiomalign_mcq"]["scores"]["gidiomalign_mcq"].update(acc=score),
    )
    command = ("leaderboard", world.submissions / "strong", forged, "--out", site, *world.data)
    assert f"{forged}: gidiomalign_mcq: the score acc" in refusal(*command)
    assert not site.exists()
    assert f"Left out {forged}" in idiomalign(*command, "--skip-invalid")
    page = (site / "index.html").read_text("utf-8")
    assert "org/strong" in page
    assert "org/weak" not in page


@pytest.mark.parametrize("name", ["", "  ", "\u200b\u202e", "\u3164\u2800", "\u0301"])
def test_a_blank_name_is_refused(world, tmp_path, name):
    assert "name is blank" in refusal("submit", world.runs["weak"], "--out", tmp_path / "new", "--name", name)
    edited = copy(world.submissions / "weak", tmp_path / "edited")
    edit_json(edited / "submission.json", lambda document: document["model"].update(name=name or " "))
    assert "name is blank" in refusal("leaderboard", edited, "--out", tmp_path / "site", *world.data)


def test_a_tie_across_ranks_is_pointed_out(world):
    (verified,), _ = verify_all([world.submissions / "weak"], Sources({"idiomalign_data": ["demo"]}))

    def entry(name, right):
        found = deepcopy(verified, {id(verified.results[0].task): verified.results[0].task})
        found.submission.model.name = name
        numbers = iter(range(320))
        for subtask in found.results[0].scored.values():
            subtask.values["acc"] = [float(next(numbers) < right) for _ in subtask.places]
        return found

    (board,) = build_boards([entry("a", 106), entry("b", 103), entry("c", 100)])
    assert [column(board, "Rank")[name] for name in "abc"] == ["1", "1", "2"]
    assert column(board, "Tied with")["c"].startswith("b (p = 0.083)")
    assert "b (rank 1) and c (rank 2) are tied" in board.views[ALL].note
