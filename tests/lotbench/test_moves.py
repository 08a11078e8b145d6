"""Moves that a person types, and that a model may reply with too. The cases are model-written."""

import json
from pathlib import Path

import pytest

from lm_eval_idiomalign.lotbench.judge import read_yes_no
from lm_eval_idiomalign.readers.guess import read_answer
from lm_eval_idiomalign.readers.question import read_question
from tests.lotbench.table import item, move, sit

MOVES = [json.loads(line) for line in Path(__file__).with_name("moves.jsonl").read_bytes().splitlines()]
MORE = {
    ("answer", "judged as typed"): ["hear her say yes", "say yes to the dress", "或许是闹铃", "我还是想回家"],
    ("answer", "handed back"): ["flea or drum", "闹钟还是手机", "flea. Say yes", "this morning", "word " * 9],
    ("question", "asked as typed"): [
        "Would he reply yes?",
        "它和什么动物有关吗？",
        "何かの道具ですか？",
        "いつも鳴りますか？",
    ],
    ("question", "handed back"): [
        "Is it red, reply yes?",
        "What is it?",
        "它在哪里？",
        "答案是三个字吗？",
        "誰ですか",
    ],
}
MOVES += [{"kind": k, "text": text, "expected": e} for (k, e), texts in MORE.items() for text in texts]


def cases(*kinds):
    return [(m["kind"], m["text"], m["expected"]) for m in MOVES if m["kind"] in kinds]


@pytest.mark.parametrize(("kind", "text", "expected"), cases("answer", "question"))
def test_a_persons_move_stands_as_typed_or_costs_nothing(items, tmp_path, judge_ask, kind, text, expected):
    sitting = sit(items, tmp_path, judge_ask)
    if kind == "question":
        move(sitting, "flea")
    before, calls = sitting.game, len(judge_ask.texts)
    move(sitting, text)
    if expected == "handed back":
        assert (sitting.game, len(judge_ask.texts), sitting.drafts[kind]) == (before, calls, text.strip())
        assert sitting.notice.startswith("Not played: ")
    else:
        assert getattr(sitting.game.rounds[-1], kind) == text
        assert json.dumps(text, ensure_ascii=False) in judge_ask.texts[-1]
    assert sit(items, tmp_path).game == sitting.game


@pytest.mark.parametrize(("kind", "text", "expected"), cases("answer", "question"))
def test_a_model_loses_a_round_only_for_a_true_reason(kind, text, expected):
    fair = read_answer(text, item()).verdict is None if kind == "answer" else read_question(text)[1]
    assert fair == (expected != "handed back")
    if fair and kind == "question":
        assert read_question(text)[0] == text


@pytest.mark.parametrize(("kind", "text", "expected"), cases("verdict"))
def test_verdicts(kind, text, expected):
    assert read_yes_no(text) is {"yes": True, "unreadable": None}[expected]
