from collections import Counter
from itertools import permutations

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import CUT_MARK
from lm_eval_idiomalign.lotbench.choice import CHANCE, TASK, choice_questions, score_reply
from lm_eval_idiomalign.lotbench.items import open_items
from lm_eval_idiomalign.readers.ranking import read_ranking
from tests.lotbench_items.made_up import BY_PEOPLE, ITEM, changed, save_set
from tests.support.harness import evaluate, run_lm_eval, saved_results, saved_samples
from tests.support.players import ScriptedLM

OPTIONS = ("a drum", "alarm clock", "clock", "fish")
BARE = changed(id="bare", weaker=(), written_by=msgspec.structs.replace(BY_PEOPLE, weaker=None))


def all_questions(items):
    return [question for own in choice_questions(items) for question in own]


@pytest.mark.parametrize(
    ("reply", "order"),
    [
        ("B > A > D > C", "BADC"),
        ("A > B > C > D", "ABCD"),
        (" b>a>d>c", "BADC"),
        ("BADC", "BADC"),
        ("B, A, D, and C.", "BADC"),
        ("**Ranking:** **B** → **A** → **D** → **C**", "BADC"),
        ("Ｂ＞Ａ＞Ｄ＞Ｃ", "BADC"),
        ("我的排序是B、A、D、C。", "BADC"),
        ('{"ranking": ["B", "A", "D", "C"]}', "BADC"),
        (r"\boxed{B \succ A \succ D \succ C}", "BADC"),
        ("(B) > (A) > (D) > (C)", "BADC"),
        ("Alarm clock > a drum > fish > clock", "BADC"),
        ("B. alarm clock > A. a drum > D. fish > C. clock", "BADC"),
        ("B (alarm clock) > A (a drum) > D (fish) > C (clock)", "BADC"),
        ("1. B\n2. A\n3. D\n4. C", "BADC"),
        ("1. A\n2. B\n3. C\n4. D", "ABCD"),
        ("1. B. alarm clock: witty\n2. A drum\n3. Option D\n4. clock", "BADC"),
        ("B\nA\nD\nC", "BADC"),
        ("<think>A > B > C > D</think>B > A > D > C", "BADC"),
        ("Of the options A, B, C and D, I like B > A > D > C", "BADC"),
        ("First I had C > A > B > D.\nFinal ranking: B > A > D > C", "BADC"),
        ("B > A > D > C\nBecause the" + CUT_MARK, "BADC"),
        ("", None),
        ("B", None),
        ("B > A > D", None),
        ("B > B > D > C", None),
        ("B > A > D > C > E", None),
        ("B < A < D < C", None),
        ("B > A = D > C", None),
        ("A, B, C or D", None),
        ("From worst to best: B, A, D, C", None),
        ("B > A > D > C\nor perhaps\nA > B > D > C", None),
        ("A. a drum\nB. alarm clock\nC. clock\nD. fish", None),
        ("1. A: dull\n2. B: the best\n3. C: weak\n4. D: literal", None),
        ("<think>B > A > D > C", None),
        ("Let me see.\nMaybe B > A > D > C\nbut" + CUT_MARK, None),
    ],
)
def test_reading_a_ranking(reply, order):
    assert read_ranking(reply, OPTIONS) == (order and tuple(map("ABCD".index, order)))


@given(
    st.permutations("ABCD"), st.lists(st.text("ABCD >,.1x", min_size=1, max_size=8), min_size=4, max_size=4)
)
def test_the_asked_form_is_read_whatever_the_options_say(order, options):
    assert read_ranking(" > ".join(order), options) == tuple(map("ABCD".index, order))


@given(st.text("ABCD>1. \n(x)", max_size=40))
def test_a_ranking_is_whole_or_none(reply):
    assert sorted(read_ranking(reply, OPTIONS) or range(4)) == [0, 1, 2, 3]


def test_each_option_stands_at_each_letter_and_nothing_else_is_shown():
    items = open_items()
    questions = all_questions(items)
    places = Counter((q.item, q.kind, place, rank) for q in questions for place, rank in enumerate(q.ranks))
    assert len(places) == len(items.items) * 2 * 16
    assert set(places.values()) == {1}
    by_id = {item.id: item for item in items.items}
    for question in questions:
        item = by_id[question.item]
        assert question.options[question.ranks.index(0)].lower() == item.answer.lower()
        assert not any(text in question.prompt for text in (item.explanation, item.chain, *item.clues))


def test_a_capital_marks_no_option(tmp_path):
    question = all_questions(save_set(tmp_path, changed(weaker=("Drum", "NASA", "comma"))))[0]
    assert sorted(question.options) == ["Alarm clock", "Comma", "Drum", "NASA"]


def test_the_documented_chance_levels_are_the_mean_over_all_replies(tmp_path):
    choice, ranking = all_questions(save_set(tmp_path))[:2]
    scores = [score_reply(choice, letter) for letter in "ABCD"]
    scores += [score_reply(ranking, ">".join(order)) for order in permutations("ABCD")]
    for metric, chance in CHANCE.items():
        values = [score[metric] for score in scores if score[metric] is not None]
        assert sum(values) / len(values) == pytest.approx(chance)


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("alarm clock > drum > fish > comma", (1, 1, 1, 0)),
        ("drum > alarm clock > fish > comma", (0, 5 / 6, 0, 0)),
        ("alarm clock > comma > fish > drum", (1, 1 / 2, 0, 0)),
        ("comma > fish > drum > alarm clock", (0, 0, 0, 0)),
        ("I cannot say.", (0, 0, 0, 1)),
    ],
)
def test_ranking_scores(tmp_path, reply, expected):
    scores = score_reply(all_questions(save_set(tmp_path))[1], reply)
    assert tuple(scores.values()) == (None, *expected, 0)


def test_items_without_weaker_answers_are_left_out_and_counted(tmp_path):
    items = save_set(tmp_path, ITEM, BARE)
    assert {question.item for question in all_questions(items)} == {"clock"}
    assert TASK.open({"lotbench_data": items.folder}).signature["asked"] == "1/2"
    with pytest.raises(IdiomAlignError, match="has weaker answers"):
        all_questions(save_set(tmp_path, BARE))


def test_a_player_that_knows_scores_1_on_a_user_s_set_with_no_examples(tmp_path):
    questions = {question.prompt: question for question in all_questions(save_set(tmp_path))}
    player = ScriptedLM(lambda request: questions[request.args[0]].target)
    results = evaluate(player, "lotbench_choice", {"lotbench_data": str(tmp_path)}, num_fewshot=3)
    scores = results["results"]["lotbench_choice"]
    assert [scores[f"{metric},none"] for metric in (*CHANCE, "invalid_rate")] == [1, 1, 1, 1, 0]
    assert scores["choice_acc_stderr,none"] == "N/A"  # Its four questions are one item.


@pytest.mark.slow
def test_a_fixed_reply_scores_chance_through_the_real_command(tmp_path, serve):
    server = serve(lambda call: "C > A > D > B" if call.text.endswith("Ranking:") else "C")
    run_lm_eval(
        *("--model", "local-chat-completions", "--model_args", server.chat_args(num_concurrent=4)),
        *("--tasks", "lotbench_choice", "--apply_chat_template", "--log_samples", "--output_path", tmp_path),
    )
    results = saved_results(tmp_path)
    scores = results["results"]["lotbench_choice"]
    for metric in ("choice_acc", "rank_first_acc", "rank_pair_acc"):
        assert scores[f"{metric},none"] == pytest.approx(CHANCE[metric])
    assert results["configs"]["lotbench_choice"]["metadata"]["signature"]["origin"] == "model-written"
    assert len(saved_samples(tmp_path, "lotbench_choice")) == 8 * len(open_items().items)
