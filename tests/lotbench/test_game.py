from itertools import pairwise

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.lotbench.game import play
from lm_eval_idiomalign.lotbench.rules import read_rules
from lm_eval_idiomalign.lotbench.scoring import check_transcript, score_transcript, summarise
from lm_eval_idiomalign.lotbench.transcripts import Episode, Rules, decode, encode
from tests.lotbench import table
from tests.lotbench.table import Recorded, match


def run(items, reply=table.player, judge=table.judge, **settings):
    player, judge = Recorded(reply), Recorded(judge)
    return play(match(items, judge, **settings), items.items, player, "p"), player, judge


def test_scores_follow_the_formula(items):
    transcripts, _, _ = run(items)
    assert [t.k for t in transcripts] == [(1,) * 3, (3,) * 3, (6,) * 3, (None,) * 3]
    assert [list(score_transcript(t).values())[:6] for t in transcripts] == [
        [1 / 2, 1, 1, 1, 1, 0],
        [1 / 4, 1, 0, 1, 3, 0],
        [pytest.approx(1 / 7), 1, 0, 0, 6, 0],
        [0, 0, 0, 0, 15, 0],
    ]
    assert summarise(transcripts)["creativity"].mean == pytest.approx((1 / 2 + 1 / 4 + 1 / 7) / 4)


def test_both_conditions_must_hold(items):
    rounds = run(items)[0][1].episodes[0].rounds
    assert [(r.answer, r.verdict, r.oracle) for r in rounds] == [
        ("flea", "wrong_function", "yes"),
        ("drum", "wrong_idea", "no"),
        ("mobile phone", "daeso", None),
    ]


@pytest.mark.parametrize(("every", "due"), [(5, [5, 10]), (1, [1, 2]), (0, []), (15, [])])
def test_clues_come_after_failed_rounds_while_they_last(items, every, due):
    rounds = run(items, clue_every=every)[0][3].episodes[0].rounds
    assert [(n, r.clue) for n, r in enumerate(rounds, 1) if r.clue] == list(
        zip(due, items.items[3].clues, strict=False)
    )
    assert rounds[-1].question is None


@pytest.mark.parametrize("pictures", [True, False])
def test_the_player_sees_its_scene_and_nothing_hidden(items, pictures):
    _, player, judge = run(items, pictures=pictures)
    for text in player.texts:
        assert not any(hidden in text for hidden in ("alarm", "EXPLAINED", "CHAINED", "item-"))
        assert ("A frog hops" in text) != pictures
    assert [q.picture for q in player.batches[0][::3]] == [
        items.pictures([i])[i.id] if pictures else None for i in items.items
    ]
    assert all(q.picture is None for batch in judge.batches for q in batch)


def test_each_prompt_extends_the_last(items):
    _, player, _ = run(items, repeats=1)
    prompts = [text for text in player.texts if "(never)" in text]
    assert len(prompts) == 29
    assert all(later.startswith(earlier) for earlier, later in pairwise(prompts))
    assert "Answer: flea\nResult: Not accepted.\n" in prompts[2]
    assert "Question: Does it ring?\nReply: Yes.\n" in prompts[2]


def test_a_step_is_one_batch_and_no_judge_prompt_is_sent_twice(items):
    _, player, judge = run(items)
    assert [len(batch) for batch in player.batches[:6]] == [12, 9, 9, 9, 9, 6]
    assert [q.repeat for q in player.batches[0][:3]] == [0, 1, 2]
    assert len(judge.texts) == len(set(judge.texts))


def test_other_settings_draw_other_samples(items):
    assert len({run(items, rounds=rounds)[1].batches[0][0].tag for rounds in (1, 2, 2)}) == 2


@pytest.mark.parametrize(
    ("reply", "k"), [("Alarm clock.", 1), ("Reply yes", None), ("alarm clock, phone", None), ("lively", None)]
)
def test_the_rules_settle_these_without_the_judge(items, reply, k):
    transcripts, _, judge = run(items, lambda prompt: reply, lambda prompt: "Yes", rounds=1)
    assert {t.k for t in transcripts} == {(k,) * 3}
    assert judge.texts == []
    assert score_transcript(transcripts[0])["invalid_rate"] == (k is None)


MOVES = ["flea", "mobile phone", "alarm clock", "", "a, b", "Does it ring?", "What is it?", "say yes"]


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.randoms(use_true_random=False), st.integers(1, 7), st.integers(0, 3))
def test_any_game_passes_the_check_and_survives_saving(items, random, rounds, every):
    transcripts, _, _ = run(items, lambda _: random.choice(MOVES), rounds=rounds, repeats=2, clue_every=every)
    for transcript in transcripts:
        check_transcript(transcript)
        assert decode(encode(transcript)) == transcript
        assert 0 <= score_transcript(transcript)["creativity"] <= 0.5


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda r: r[:-1], "stops before"),
        (lambda r: r[-1:], "k does not match"),
        (lambda r: (*r, r[-1]), "episode is over"),
        (lambda r: (replace(r[0], verdict="exact"),), "verdict is 'exact'"),
        (lambda r: (replace(r[-1], reply="a, b"),), "its answer is"),
        (lambda r: (replace(r[0], clue="It makes a noise."), *r[1:]), "its clue is"),
        (lambda r: (replace(r[0], oracle="refused"), *r[1:]), "its oracle is"),
        (lambda r: (replace(r[0], oracle=None), *r[1:]), "call for the oracle"),
    ],
)
def test_the_check_finds_edits(items, edit, message):
    transcript = run(items, repeats=1)[0][1]
    with pytest.raises(IdiomAlignError, match=message):
        check_transcript(replace(transcript, episodes=(Episode(edit(transcript.episodes[0].rounds)),)))


def test_the_check_finds_dropped_repeats_and_changed_rules(items):
    transcript = run(items)[0][0]
    with pytest.raises(IdiomAlignError, match="1 episodes, not 3"):
        check_transcript(replace(transcript, episodes=transcript.episodes[:1]))
    with pytest.raises(IdiomAlignError, match="disagree on rounds"):
        check_transcript(replace(transcript, rules=Rules(rounds=20)))
    with pytest.raises(IdiomAlignError, match="format version 2"):
        decode(msgspec.json.encode({"format": 2}))


def test_rules_come_from_the_settings(monkeypatch):
    monkeypatch.setenv("LOTBENCH_ROUNDS", "4")
    monkeypatch.setenv("LOTBENCH_REPEATS", "9")
    assert read_rules({"lotbench_repeats": 2, "lotbench_clue_every": 0}) == Rules(4, 2, 0)


@pytest.mark.parametrize("value", [0, -1, 2.5, "many", True, 10**6])
def test_a_bad_rule_is_named(value):
    with pytest.raises(IdiomAlignError, match="lotbench_rounds"):
        read_rules({"lotbench_rounds": value})
