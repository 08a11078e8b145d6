import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from lm_eval_idiomalign.core.authors_prompt import render_prompt
from lm_eval_idiomalign.core.replies import CUT_MARK
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.readers.choice import read_choice

OPTIONS = ("break the ice", "spill the beans", "a piece of cake", "bite the bullet")
PROMPT = render_prompt("小菜一碟", "zh", "en", OPTIONS)
OTHER_PROMPT = render_prompt(
    "对牛弹琴", "zh", "en", ["cast pearls", "play the lute", "cash cow", "face the music"]
)
CASES = [json.loads(line) for line in Path(__file__).with_name("replies.jsonl").read_bytes().splitlines()]

REVIEW = "\n".join(f"{x}. {text}: a common saying" for x, text in zip("ABCD", OPTIONS, strict=True))

# {X} is the letter and {T} its text.
CHOOSING = [
    *("{X}", "{X}.", "[{X}]", "({X}) {T}", "{X}) {T}", "{X}: {T}", "{X} - {T}", "**{X}. {T}**", "Option {X}"),
    *(
        '{"Answer": "{X}"}',
        '{"Answer": {X}}',
        "{Answer: {X}}",
        '{"Answer": ["{X}"]}',
        '{"Answer":"Option {X}"}',
    ),
    *("{“Answer”: “{X}”}", '{\\"Answer\\": \\"{X}\\"}', '{"final_answer": "{X}"}', '"Answer": "({X})",'),
    *('{"Answer": "{T}"}', '{"Answer": "{T} ({X})"}', '{"Answer": "{X}", "Reason": "Option D is wrong."}'),
    *("Answer: {X}", "**Answer:** {X}", "**Answer**: **{X}**", "### Answer\n\n{X}", "<answer>{X}</answer>"),
    *("The answer is ({X}).", "The correct answer is option {X}, since it fits.", "ANSWER = {X}"),
    *(
        "The correct answer is:\n\n{X}. {T}",
        "The final answer is $\\boxed{\\text{{X}}}$",
        "I would choose {X}.",
    ),
    *("{X} is correct.", 'Option {X} ("{T}") is the best match.', "I think it's {X}.", "It is clearly {X}"),
    *("{X}, because it is figurative.", "{X}\n\nThe other options do not fit.", "Hard to say.\n\n{X}"),
    *("{T}", '"{T}."', "I would say {T}.", "The answer is {T}, not the others."),
    *("Die richtige Antwort ist {X}.", "La respuesta correcta es la {X}.", "La opción correcta es {X}"),
    *("Poprawna odpowiedź to {X}.", "Oikea vastaus on {X}.", "A alternativa correta é a {X}.", "C'est {X}."),
    *(
        "正确答案是{X}",
        "答案：（{X}）",
        "应该选{X}。",
        "选项{X}正确。",
        "答えは「{X}」です。",
        "정답은 {X}입니다.",
    ),
    *("[THINK]A or B?[/THINK]{X}", "analysisA? B?assistantfinal{X}", "{X}<|im_end|>", "<think></think>{T}"),
    REVIEW + "\n\nTherefore, the answer is {X}.",
    REVIEW + "\n\nSo option {X} best conveys the meaning.",
    REVIEW + "\n\n**{X}**",
    "The correct answer is {X}.\n\nExplanation:\n" + REVIEW,
    "Let me work out the answer:\n" + REVIEW + '\n{"Answer": "{X}"}',
    "Answer: {X}\n\nWhy not the others? If the answer is D, it would be about courage.",
    "The answer is not D. The answer is {X}.",
    "At first I thought the answer is D. On reflection, the answer is {X}.",
    'The format is {"Answer": "(A, B, C, or D)"}, so:\n{"Answer": "{X}"}',
    PROMPT + '{"Answer": "{X}"}',
    '{"Answer": "{X}"}\n\n' + OTHER_PROMPT + '{"Answer": "D"}',
    "{X}\n\n" + OTHER_PROMPT + '{"Answer": "D"}' + CUT_MARK,
    '{"Answer": "{X}"}\n' * 30 + '{"Ans' + CUT_MARK,
    "The correct answer is {X}. This idiom is often used when a" + CUT_MARK,
]

NOT_CHOOSING = [
    *("A or B", "A/C", "Answer: A, B", "Both A and C are correct.", "The answer is either A or C.", "B?"),
    *('{"Answer": ["A", "C"]}', '{"Answer": "A, B, C, D"}', '{"Answer": ""}', '{"Answer": null}', "AB"),
    *('{"Answer": "A"}\n{"Answer": "B"}', "Answer: A\nAnswer: C", "A\nB\nC\nD", "答案是A或B", "Answer: E"),
    *('{"Answer": "B. bite the bullet"}', "A. bite the bullet", "break the ice or spill the beans"),
    *(
        '"Answer": "(A, B, C, or D)"',
        "(A, B, C, or D)",
        '{"Answer": "A, B, C, or D"}',
        "Answer: B (or maybe C)",
    ),
    *(
        "It is not B.",
        "The answer is not B.",
        "B is incorrect.",
        "I don't think the answer is B.",
        "Is it B?",
    ),
    *("None of the options is right.", "A native speaker would know.", "The answer is a matter of taste."),
    *(
        "C'est difficile.",
        "A resposta não é clara.",
        "Answer: A tricky one.",
        "答案不是B",
        "I need more context.",
    ),
    *("The answer is B unless", "The answer is B. Wait, that is too literal and", "<think>Answer: B"),
    "Options A and B are close, and so is bite the bullet.",
    "Option A is literal. Option B is about secrets. Option C",
    "Let us see. The answer is B, as it" + CUT_MARK,
    "Answer: B\nHmm, but what about" + CUT_MARK,
    "Let us look at break the ice, which" + CUT_MARK,
    "Answer:\nA. break the ice\nB. spill the beans\nC. a piece of cake",
    "break the ice\nspill the beans\na piece of cake\nbite the bullet",
    "A. break the ice B. spill the beans C. a piece of cake D. bite the bullet",
    REVIEW,
    PROMPT,
    OTHER_PROMPT + '{"Answer": "D"}',
]


def letter(reply, options=OPTIONS):
    choice = read_choice(reply, tuple(options))
    return None if choice is None else "ABCD"[choice]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["kind"])
def test_kinds_of_reply(case):
    assert letter(case["reply"], case["options"]) == case["choice"]


@pytest.mark.parametrize("form", CHOOSING, ids=lambda form: ascii(form[-40:]))
def test_each_way_of_choosing_is_read_for_every_option(form):
    replies = [form.replace("{X}", x).replace("{T}", text) for x, text in zip("ABCD", OPTIONS, strict=True)]
    assert [letter(reply) for reply in replies] == list("ABCD")


@pytest.mark.parametrize("reply", NOT_CHOOSING, ids=lambda reply: ascii(reply[-40:]))
def test_no_single_choice_is_never_a_guess(reply):
    assert letter(reply) is None


@pytest.mark.parametrize(
    ("reply", "options", "expected"),
    [
        ("对牛弹琴", ["一石二鸟", "對牛彈琴", "牛刀小试", "心领神会"], "B"),
        ("对牛弹琴", ["對牛彈琴", "对牛弹琴", "牛刀小试", "心领神会"], "B"),
        ('{"Answer": "\\u725b\\u5200\\u5c0f\\u8bd5"}', ["一石二鸟", "對牛彈琴", "牛刀小试", "心领神会"], "C"),
        ("I would say 對牛彈琴 here", ["一石二鸟", "對牛彈琴", "牛刀小试", "心领神会"], "B"),
        ("It is like plan B here", ["plan B", "last straw", "first aid", "dead end"], "A"),
        ("I would say break the ice", ["ice", "break the ice", "break", "thin ice"], "B"),
        ("acte manqué", ["coup dur", "faux pas", "acte manquÃ©", "acte final"], "C"),
        ("last straw", ["dead end", "last straw", "first aid", "last straw"], "B"),
        ("Answer: D. last straw", ["dead end", "last straw", "first aid", "last straw"], "D"),
    ],
)
def test_options_are_found_by_their_text(reply, options, expected):
    assert letter(reply, options) == expected


@pytest.mark.parametrize("form", ["{T}", '{"Answer": "{X}. {T}"}', "The answer is {X}: {T}"])
def test_every_real_reference_can_be_named_by_its_text(release, form):
    def named(item):
        reply = form.replace("{X}", "ABCD"[item.answer]).replace("{T}", item.reference)
        choice = read_choice(reply, item.options)
        return choice is not None and item.options[choice].strip() == item.reference.strip()

    assert [item.reference for item in open_benchmark(release).mcq() if not named(item)] == []


def test_no_echo_of_a_real_items_options_is_a_choice(release):
    def echo(item):
        return item.prompt.split("Options:\n")[1].split("\n\nQuestion")[0]

    assert [
        echo(i) for i in open_benchmark(release).mcq() if read_choice(echo(i), i.options) is not None
    ] == []


def test_a_cue_inside_an_option_states_nothing():
    options = ["mówić jak najęty", "mieć na wszystko odpowiedź", "milczeć jak grób", "Answer"]
    assert letter("\n".join(f"{x}. {text}" for x, text in zip("ABCD", options, strict=True)), options) is None
    assert letter("Let me think. Answer: B", options) == "B"


@given(st.text(), st.sampled_from(CHOOSING[:50]), st.sampled_from(range(4)))
def test_reasoning_never_changes_the_answer(thought, form, index):
    reply = form.replace("{X}", "ABCD"[index]).replace("{T}", OPTIONS[index])
    assert read_choice(f"<think>{thought} the answer is B</think>\n{reply}", OPTIONS) == index


@given(st.lists(st.sampled_from([*CHOOSING, *NOT_CHOOSING]) | st.text(), max_size=4).map(" ".join))
def test_any_text_gives_an_option_or_none(reply):
    assert read_choice(reply, OPTIONS) in (None, 0, 1, 2, 3)
