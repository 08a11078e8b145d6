import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_idiomalign.lotbench.leaks import gives_away


@pytest.mark.parametrize(
    ("text", "answer", "lang"),
    [
        ("Two ALARM CLOCKS ring.", "an alarm clock", "en"),
        ("An alarm-clock's bell", "alarm clock", "en"),
        ("an alarmclock", "alarm clock", "en"),
        ("a tooth brush", "toothbrush", "en"),
        ("the alarm on a clock", "alarm clock", "en"),
        ("She danced.", "dancing", "en"),
        ("three ponies", "Pony", "en"),
        ("two mice", "mouse", "en"),
        ("ｍｏｕｓｅ", "mouse", "en"),
        ("mou\u200bse", "mouse", "en"),
        ("a cafe", "café", "en"),
        ("zwei Katzen", "die Katze", "de"),
        ("l'horloge sonne", "une horloge", "fr"),
        ("dwa koty", "kot", "pl"),
        ("床边的鬧鐘响了", "闹钟", "zh"),
        ("他买了iPhone手机", "iphone", "zh"),
        ("ネコがいる", "ねこ", "ja"),
        ("踊っている", "踊る", "ja"),
        ("고양이가 잔다", "고양이", "ko"),
        ("it is 💩", "💩", "en"),
    ],
)
def test_finds_the_answer(text, answer, lang):
    assert gives_away(text, answer, lang)


@pytest.mark.parametrize(
    ("text", "answer", "lang"),
    [
        ("It is a kind of clock.", "alarm clock", "en"),
        ("a catalogue", "cat", "en"),
        ("the cat", "the dog", "en"),
        ("What a lively ____!", "alarm clock", "en"),
        ("He got to the top.", "toto the dog", "en"),
        ("钟声", "闹钟", "zh"),
        ("anything", "", "en"),
    ],
)
def test_a_hint_is_not_the_answer(text, answer, lang):
    assert not gives_away(text, answer, lang)


@given(st.text(max_size=20), st.from_regex(r"[a-zé]{1,9}( [a-z]{1,9}){0,3}|[一-鿋]{1,4}", fullmatch=True))
def test_a_text_that_quotes_the_answer_gives_it_away(before, answer):
    assert gives_away(f"{before} ({answer.upper()}).", answer)
