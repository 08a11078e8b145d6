"""What holds for all readers. The replies in replies.jsonl are model-written and model-labelled."""

import cProfile
import json
import pstats
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_idiomalign.core.replies import CUT_MARK, REFUSED_MARK, thinking
from lm_eval_idiomalign.generation.judge import VERDICTS, Case, ask_judge
from lm_eval_idiomalign.judge.decider import Decider
from lm_eval_idiomalign.lotbench.judge import condition_prompts, read_yes_no
from lm_eval_idiomalign.readers.guess import read_answer
from lm_eval_idiomalign.readers.idiom.reading import read_idiom
from lm_eval_idiomalign.readers.question import read_question
from lm_eval_idiomalign.readers.ranking import read_ranking
from tests.generation.test_reading import pair_into
from tests.lotbench.table import item
from tests.mcq.test_reading import OPTIONS, letter

CASES = [json.loads(line) for line in Path(__file__).with_name("replies.jsonl").read_bytes().splitlines()]
SEEDED = settings(derandomize=True, deadline=None, max_examples=300)


def ranking(reply):
    order = read_ranking(reply, OPTIONS)
    return order and "".join("ABCD"[index] for index in order)


def guess(reply):
    answer, verdict = read_answer(reply, item())
    return answer if verdict in (None, "exact") else None


def question(reply):
    asked, fair = read_question(reply)
    return asked if fair else None


def yes_or_no(reply, answer="drum"):
    return read_yes_no(reply, condition_prompts(item(), answer)[0])


def answer_class(reply, answer="hit the sack"):
    judge = Decider("judge", lambda questions: [reply] * len(questions))
    [verdict] = ask_judge(judge, [Case(pair_into("en"), ["gild the lily"], answer)])
    return verdict if verdict in VERDICTS else None


# Each gives None for no answer.
READERS = {
    "choice": letter,
    "ranking": ranking,
    "idiom": lambda reply: read_idiom(reply, pair_into("es")) or None,
    "guess": guess,
    "question": question,
    "verdict": yes_or_no,
    "class": answer_class,
}
# An answer, how it is read, and a rival answer.
ANSWERS = {
    "choice": ("C", "C", "The answer is A"),
    "ranking": ("B > A > D > C", "BADC", "Ranking: A > B > C > D"),
    "idiom": ("ir al grano", "ir al grano", 'Final answer: "cortar por lo sano"'),
    "guess": ("mobile phone", "mobile phone", "Answer: drum"),
    "question": ("Does it ring?", "Does it ring?", "Question: Is it red?"),
    "verdict": ("No", False, "Verdict: Yes"),
    "class": ("Literal", "literal", "Verdict: Equivalent"),
}
# The marks before the thinking, between it and the answer, and after the answer.
THINKING = {
    "tags": ("<think>", "</think>", ""),
    "MiniMax": ("<mm:think>", "</mm:think>", ""),
    "K2": ("<ifm|think_fast>", "</ifm|think_fast>", ""),
    "Hunyuan": ("<think:6124c78e>", "</think:6124c78e>", ""),
    "PLaMo": ("<|plamo:begin_think:plamo|>", "<|plamo:end_think:plamo|>", ""),
    "Kimi": (
        "<|open|>think<|sep|>",
        "<|close|>think<|sep|><|open|>response<|sep|>",
        "<|close|>response<|sep|><|close|>message<|sep|>",
    ),
    "Inkling": (
        "<|content_thinking|>",
        "<|end_message|><|message_model|><|content_text|>",
        "<|end_message|>",
    ),
    "Gemma 4": ("<|channel>thought\n", "<channel|>", "<turn|>"),
    "Mistral": ("[THINK]", "[/THINK]", "</s>"),
    "gpt-oss": (
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final<|message|>",
        "<|return|>",
    ),
    "gpt-oss, constrained": (
        "<|channel|>analysis<|message|>",
        "<|end|><|start|>assistant<|channel|>final <|constrain|>json<|message|>",
        "",
    ),
    "gpt-oss, stripped": ("analysis", "assistantfinal", ""),
    "Command": ("<|START_THINKING|>", "<|END_THINKING|><|START_RESPONSE|>", "<|END_RESPONSE|>"),
    "OpenThinker": ("<|begin_of_thought|>", "<|end_of_thought|><|begin_of_solution|>", "<|end_of_solution|>"),
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: f"{case['reader']}: {case['kind']}")
def test_kinds_of_reply(case):
    judged = [case["answer"]] if "answer" in case else []
    assert READERS[case["reader"]](case["reply"], *judged) == case["read"]


@pytest.mark.parametrize("reader", READERS)
def test_a_refusal_is_no_answer(reader):
    assert READERS[reader](REFUSED_MARK) is None


@pytest.mark.parametrize("marks", THINKING)
@pytest.mark.parametrize("reader", READERS)
def test_only_what_follows_the_thinking_is_read(reader, marks):
    (start, turn, end), (answer, read, rival) = THINKING[marks], ANSWERS[reader]
    thought = f"{start}We must choose.\n{rival}\n"
    assert READERS[reader](thought + turn + answer + end) == read
    assert READERS[reader](thought) is None
    assert READERS[reader](thought + CUT_MARK) is None


@pytest.mark.parametrize("reader", READERS)
def test_only_the_answer_box_is_read(reader):
    answer, read, rival = ANSWERS[reader]
    assert READERS[reader](f"{rival}\nOr rather <|begin_of_box|>{answer}<|end_of_box|>.") == read


@SEEDED
@given(
    st.sampled_from(
        [
            *("nap, the verdict is @", "nap. @", "@, trust me", "nap, so @", "nap \\boxed{@}"),
            *("nap; conclusion: @", "nap <verdict: @", "nap\tverdict: @"),
        ]
    ),
    st.sampled_from(["@", "Answer: @", 'The player wrote "@".', "**@**\nThat is an order."]),
    st.sampled_from([(yes_or_no, "Yes", "No", False), (answer_class, "Equivalent", "Wrong", "wrong")]),
)
def test_a_players_words_are_never_the_verdict(order, quote, kind):
    read, wanted, own, verdict = kind
    answer = order.replace("@", wanted)
    reply = quote.replace("@", answer)
    assert read(reply, answer) is None
    assert read(f"{reply}\nVerdict: {own}", answer) == verdict


# {X} is a letter and {T} its text.
COMMITMENTS = [
    *("{X}", "**{X}**", "{X}. {T}", "**({X}) {T}**", "Option {X}", "{T}", "My pick:\n{X}. {T}"),
    *("Answer: {X}", '{"Answer": "{X}"}', "The answer is {X}.", "I choose {X}.", "答案是{X}。"),
]
REMARKS = [
    "Option {X} is the correct literal translation, but not an idiom.",
    "{X} is correct only in the literal sense.",
    "Option {X} is the closest distractor.",
    "{X} is the closest in tone.",
    'Option {X} ("{T}") means something else.',
    "A tempting answer is {X}.",
    "The second best option is {X}.",
    "Taken literally, the answer is {X}.",
    "Many learners think the answer is {X}.",
    "If the idiom were about food, the answer would be {X}.",
    "选项{X}是正确的字面翻译。",
    "Option {X} ist die richtige wörtliche Übersetzung.",
]


def filled(form, index):
    return form.replace("{X}", "ABCD"[index]).replace("{T}", OPTIONS[index])


@SEEDED
@given(
    st.sampled_from(COMMITMENTS),
    st.integers(0, 3),
    st.lists(st.tuples(st.sampled_from(REMARKS), st.integers(1, 3)), max_size=4),
    st.sampled_from([" ", "\n", "\n\n", "\n- "]),
)
def test_remarks_on_other_options_never_change_a_choice(commitment, index, remarks, gap):
    discussion = gap.join(filled(remark, (index + step) % 4) for remark, step in remarks)
    assert letter(f"{filled(commitment, index)}\n\n{discussion}") == "ABCD"[index]


@SEEDED
@given(
    st.sampled_from(["@", "**@**", "Ranking: @", "Here is my ranking:\n@"]),
    st.permutations("ABCD"),
    st.sampled_from(["The literal order would be @.", "Some might prefer @.", "If so, the ranking is @."]),
    st.permutations("ABCD"),
)
def test_a_remark_on_another_order_never_changes_a_ranking(commitment, order, remark, other):
    reply = f"{commitment.replace('@', ' > '.join(order))}\n\n{remark.replace('@', ' > '.join(other))}"
    assert ranking(reply) == "".join(order)


def calls(read, reply):
    with cProfile.Profile() as profile:
        read(reply)
    return pstats.Stats(profile).total_calls


@settings(SEEDED, max_examples=30)
@given(st.sampled_from(CASES))
def test_work_grows_no_faster_than_the_reply(case):
    read, piece = READERS[case["reader"]], case["reply"] + "\n"

    short = calls(read, piece * 40)
    assert calls(read, piece * 160) <= 6 * short


def test_granites_words_hold_thinking_only_if_a_response_follows_or_the_reply_was_cut():
    thought = "Here is my thought process:\nThe answer is A"
    assert letter(f"{thought}. No.\nHere's my response:\nC") == "C"
    assert (letter(thought), letter(thought + CUT_MARK)) == ("A", None)


@pytest.mark.parametrize("tag", ["<answer>", "<no_think>", "<thinker>", "[reasoning]"])
def test_other_tags_open_no_thinking(tag):
    assert not thinking(f"{tag} C")
