"""A person's games, and the folder that holds them."""

import json
import shutil
import threading
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.lotbench.game import play
from lm_eval_idiomalign.lotbench.items import open_items
from lm_eval_idiomalign.lotbench.play.progress import PlayFolder, claimed
from lm_eval_idiomalign.lotbench.play.sitting import Sitting
from lm_eval_idiomalign.lotbench.play.view import render
from lm_eval_idiomalign.lotbench.saved import read_runs
from lm_eval_idiomalign.lotbench.scoring import score_transcript
from tests.lotbench import table
from tests.lotbench.table import Recorded, match, move, sit
from tests.stored import stored  # noqa: F401


def test_a_person_and_a_model_with_the_same_moves_get_the_same_scores(items, tmp_path):
    for text in (
        "mobile phone",
        "flea",
        "Does it ring?",
        "drum",
        "Is it older than 2 years?",
        "mobile phone",
    ):
        move(sit(items, tmp_path), text)  # A new sitting for every move: each is saved, and resumed.
    expected = play(match(items, repeats=1), items.items[:2], Recorded(table.player), "human")
    assert list(map(score_transcript, read_runs([tmp_path])[0].transcripts)) == list(
        map(score_transcript, expected)
    )


@pytest.mark.parametrize("moves", [[], ["flea"], ["flea", "Does it ring?"]])
def test_giving_up_is_recorded_as_that(items, tmp_path, moves):
    sitting = sit(items, tmp_path)
    for text in moves:
        move(sitting, text)
    move(sitting, action="give_up")
    [done] = read_runs([tmp_path])[0].transcripts
    assert (done.episodes[0].gave_up, len(done.episodes[0].rounds)) == (True, min(len(moves), 1))
    scores = score_transcript(done)
    assert [scores[m] for m in ("creativity", "gave_up_rate", "invalid_rate", "rounds")] == [0, 1, 0, 15]
    assert sit(items, tmp_path).position == 1


def test_another_game_never_overwrites_a_folder(items, tmp_path):
    move(sit(items, tmp_path), "alarm clock")
    saved = (tmp_path / "transcripts.jsonl").read_bytes()
    with pytest.raises(IdiomAlignError, match="player is 'human', not 'Ada'"):
        sit(items, tmp_path, player="Ada")
    with pytest.raises(IdiomAlignError, match="rounds is '15', not '3'"):
        sit(items, tmp_path, rounds=3)
    with claimed(tmp_path), pytest.raises(IdiomAlignError, match="Another game is open"), claimed(tmp_path):
        pass
    (tmp_path / "progress.json").unlink()
    with pytest.raises(IdiomAlignError, match=r"no progress\.json"):
        sit(items, tmp_path)
    assert (tmp_path / "transcripts.jsonl").read_bytes() == saved


def test_a_game_resumes_under_new_check_figures_but_not_under_another_judge(items, tmp_path):
    def folder(**changed):
        fields = {"judge_id": "a", "judge_check": "recall=39/40,false_accept=0/40,rejected=40/40"} | changed
        return PlayFolder(tmp_path, replace(match(items, repeats=1), judge_fields=fields), "Ada")

    move(Sitting(folder(), items.items), "mobile phone")
    move(
        Sitting(folder(judge_check="recall=38/40,false_accept=0/40,rejected=40/40"), items.items),
        "mobile phone",
    )
    assert [len(run.transcripts) for run in read_runs([tmp_path])] == [2]
    for key in ("judge_id", "judge_check"):
        with pytest.raises(IdiomAlignError, match=f"{key} .*is .*, not 'off'"):
            folder(**{key: "off"})


def test_a_late_verdict_on_a_move_that_was_taken_back_is_dropped(items, tmp_path):
    release = threading.Event()
    sitting = sit(
        items,
        tmp_path,
        Recorded(lambda p: ('words: "mobile' not in p or release.wait(60)) and table.judge(p)),
    )
    sitting.act(sitting.turn, "play", "mobile phone")
    asking = sitting._asking
    move(sitting, action="take_back")
    move(sitting, "flea")
    release.set()
    asking.join(60)
    assert [(r.answer, r.verdict) for r in sitting.game.rounds] == [("flea", "wrong_function")]


def test_a_move_that_awaited_the_judge_is_judged_after_a_restart(items, tmp_path, capsys):
    sitting = sit(items, tmp_path, Recorded(lambda _: {}["the alarm clock"]))
    move(sitting, "mobile phone")
    assert "Ask the judge again" in render(sitting)
    assert "alarm" not in render(sitting)
    assert "the alarm clock" in capsys.readouterr().err
    sitting = sit(items, tmp_path)
    sitting.wait(60)
    assert sitting.game.episode.k == 1


def test_a_folder_of_the_released_code_opens_whole_and_can_be_finished(stored, tmp_path):  # noqa: F811
    out, items = shutil.copytree(stored / "play", tmp_path / "play"), open_items(stored / "items")
    before, saved = (out / "transcripts.jsonl").read_bytes(), json.loads((out / "progress.json").read_bytes())
    signature = saved["signature"]
    rules = {rule: int(signature[rule]) for rule in ("rounds", "repeats", "clue_every")}
    today = replace(
        match(items, Recorded(lambda _: "No"), signature["input"] == "picture", **rules),
        judge_fields={"judge": signature["judge"], "judge_id": "a", "judge_check": "off"},
    )

    def resumed():
        return Sitting(PlayFolder(out, today, "human"), items.items)

    begun = resumed().game.rounds
    assert (out / "transcripts.jsonl").read_bytes() == before
    assert (
        [played.reply for played in begun] == [played["reply"] for played in saved["rounds"]["eraser"]] != []
    )
    if resumed().game.step == "question":
        move(resumed(), "Is it soft. Like rubber?")
    move(resumed(), items.items[3].answer)
    [run] = read_runs([out])
    assert (out / "transcripts.jsonl").read_bytes().startswith(before)
    assert (run.transcripts[3].k, run.transcripts[3].signature) == ((len(begun) + 1,), signature)
    assert "older protocol" in render(resumed())


ACTS = st.tuples(
    st.sampled_from(["play"] * 6 + ["skip", "take_back", "give_up", "ask_again", "next"]),
    st.sampled_from(["flea", "mobile phone", "hedge", "fault", " ", "a, b", "Does it ring?", "What is it?"]),
)


@settings(max_examples=25, derandomize=True, deadline=None)
@given(st.lists(ACTS, max_size=25))
def test_whatever_a_person_does_the_folder_holds_what_the_page_shows(items, tmp_path_factory, acts):
    def judge(prompt):
        return {}[0] if '"fault"' in prompt else "Hm" if '"hedge"' in prompt else table.judge(prompt)

    out = tmp_path_factory.mktemp("out")
    sitting = sit(items, out, Recorded(judge), rounds=3, clue_every=1)
    for action, text in acts:
        move(sitting, text, action)
        assert render(sitting)
        assert PlayFolder(out, sitting.match, "human").games == sitting.folder.games
    if done := sitting.folder.transcripts():
        assert read_runs([out])[0].transcripts == done
        assert {score_transcript(each)[m] for each in done for m in ("invalid_rate", "void_rate")} == {0}
