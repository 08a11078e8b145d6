import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.core.replies import CUT_MARK
from lm_eval_idiomalign.core.rows import both_directions
from lm_eval_idiomalign.core.text import comparison_form
from lm_eval_idiomalign.readers.idiom.reading import LONGEST_ANSWER, read_answer, read_idiom

CASES = [
    json.loads(line) for line in Path(__file__).with_name("replies.jsonl").read_text("utf-8").splitlines()
]


def pair_into(lang, reference="unrelated"):
    """The reference is none of the answers below, so it cannot help the reader."""
    if lang == "en":
        return both_directions(("zh", lang), ("守口如瓶", reference), ("to keep a secret", ""))[0]
    return both_directions(("en", lang), ("cut to the chase", reference), ("to get to the point", ""))[0]


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["reply"][:30])
def test_sample_replies(case):
    lang = case["target_lang"]
    assert read_idiom(case["reply"], pair_into(lang)).lower() == case["idiom"].lower()


WRAPPERS = [
    "@",
    " @.\n",
    '"@"',
    "'@'",
    "‘@’",
    "“@”.",
    "« @ »",
    "„@“",
    "「@」",
    "**@**",
    "*@*",
    "_@_",
    "`@`",
    '**"@"**',
    '"**@**"',
    "[@]",
    "<b>@</b>",
    "# @",
    "- @",
    "1. @\n2. something else",
    "```\n@\n```",
    "```text\n@\n```",
    "@ 😊",
    "@ (literally: to go to the grain)",
    '@ (literally "to the grain"; informal).',
    "@ [informal]",
    "@ - to be direct",
    '@ — "to be direct"',
    "@: to be direct",
    "**@**: to be direct",
    "**@** – a common idiom",
    "@, which means to be direct.",
    '@ means "to be direct".',
    "@. This idiom is used when time is short.",
    "@\n\nMeaning: to be direct",
    "@\n(to be direct)",
    '@\n\nExplanation:\nThe idiom is "very common".',
    "@ / something else",
    '"@" or "something else"',
    "Idiom: @",
    "Answer: @",
    "**Answer:** @",
    "**Idiom**: *@*",
    "{T} idiom: @",
    '{T} idiom: "@"',
    "{T}: @",
    "### {T} idiom\n\n@",
    "**{T} idiom:**\n@",
    "Sure! @",
    "Sure!\n\n@",
    "Sure! Here it is:\n\n**@**\n\nLet me know if you need more.",
    "Here is the {T} idiom with the same meaning:\n\n> @",
    "Here is the {T} idiom with the same meaning: @",
    'The {T} equivalent of "{src}" is:\n\n"@"',
    'The {T} equivalent of "{src}" is "@".',
    "The {T} equivalent of {src} is @.",
    'The {T} equivalent of "{src}" is @.',
    "The equivalent idiom in {T} is @.",
    'The {T} idiom is "@", which means "to be direct".',
    'The {T} idiom is "@", which means: to be direct.',
    'The {T} idiom that means "{gloss}" is "@".',
    '"@" is the {T} equivalent of "{src}".',
    "@ is the {T} equivalent.",
    '"{src}" translates to "@" in {T}.',
    'The {S} idiom "{src}" (informal) means "be brief". In {T}, you would say "@".',
    'The idiom "{src}" means to be brief.\n\nA close {T} equivalent is **@**.',
    'The literal translation is "chop the hunt", but the idiom is "@".',
    "In {T}, you would say @.",
    'You could use "@".',
    '"{src}" means "@".',
    "{src} means @.",
    '"{src}" in {T} is @',
    "It would be @",
    "Assistant: @",
    "Great question!\n\n@",
    "Step 1: Understand the source.\nStep 2: Find its like.\nAnswer: @",
    "{T}: @, {S}: {src}",
    "@, a common {T} idiom",
    "@. This idiom is common.",
    '@ "{gloss}"',
    "{idiom: @}",
    "{src} → @",
    "{src}: @",
    "{src}\n@",
    "{S} idiom: {src}\nMeaning: {gloss}\n{T} idiom: @",
    "Target language: {T}\n{S} idiom: {src}\n{T} idiom: @",
    "Meaning: {gloss}\nIdiom: @",
    'One option is "something else", but that is rare.\n\nFinal answer: @',
    " @\n\nGive the idiom in the target language.\n\nTarget language: {T}\n{T} idiom: something else",
    "@\n\nYour answer must contain exactly 3 bullet points.",
    '{"idiom": "@"}',
    '["@", "something else"]',
    '```json\n{\n  "source_idiom": "{src}",\n  "meaning": "be direct",\n  "target_idiom": "@"\n}\n```',
    '{"translation": "to the grain", "idiom": "@"}',
    '{"result": {"language": "{T}", "idioms": ["@"]}}',
    'Here you go: {"answer": "@ (informal)"}',
    '{"idiom": "@", "explanation": "It is us' + CUT_MARK,
    "<answer>@</answer>",
    "So we get $\\boxed{\\text{@}}$",
    '<think>Perhaps "something else".</think>@',
    'Perhaps "something else".\n</think>\n\n@',
    "@<|im_end|>\nuser",
    "@\n\nThis idiom is used wh" + CUT_MARK,
    "@ (literally, to go to" + CUT_MARK,
]
IDIOMS = [
    ("es", "ir al grano"),
    ("en", "hold one's tongue"),
    ("en", "easy come, easy go"),
    ("fr", "ce n'est pas la mer à boire"),
    ("zh", "一寸光阴一寸金，寸金难买寸光阴"),
    ("ja", "猿も木から落ちる"),
    ("ko", "식은 죽 먹기"),
]


@pytest.mark.parametrize("wrapper", WRAPPERS)
def test_an_idiom_is_found_in_each_wrapping(wrapper):
    for lang, idiom in IDIOMS:
        pair = pair_into(lang)
        reply = wrapper.replace("@", idiom).replace("{src}", pair.source_idiom)
        reply = reply.replace("{T}", language_name(lang)).replace("{S}", language_name(pair.source_lang))
        reply = reply.replace("{gloss}", pair.source_gloss)
        assert read_answer(reply, pair) == (idiom, None), reply


@pytest.mark.parametrize(
    ("lang", "reply", "idiom"),
    [
        ("zh", "开门见山 kāi mén jiàn shān", "开门见山"),
        ("zh", "kāi mén jiàn shān (开门见山)", "开门见山"),
        ("zh", "**开门见山** (*kāi mén jiàn shān*)", "开门见山"),
        ("zh", "Pinyin: kāi mén jiàn shān\nChinese: 开门见山", "开门见山"),
        ("zh", "开门见山，意思是直截了当。", "开门见山"),
        ("zh", "开门见山：比喻说话直截了当。", "开门见山"),
        ("zh", "开门见山。这个成语的意思是直接。", "开门见山"),
        ("zh", "对应的成语是开门见山。", "开门见山"),
        ("zh", "开门见山/单刀直入", "开门见山"),
        ("zh", "A good idiom for this would perhaps be 开门见山 in most cases.", "开门见山"),
        ("zh", "和尚打伞——无法无天", "和尚打伞——无法无天"),
        ("zh", '{"idiom": "\\u5f00\\u95e8\\u89c1\\u5c71"}', "开门见山"),
        ("ja", "単刀直入（たんとうちょくにゅう）", "単刀直入"),
        ("ja", "日本語の慣用句は「単刀直入」です。", "単刀直入"),
        ("ja", "<ruby>単刀直入<rt>たんとうちょくにゅう</rt></ruby>", "単刀直入"),
        ("es", "{'idiom': 'ir al grano'}", "ir al grano"),
        ("es", "El modismo equivalente es ir al grano.", "ir al grano"),
        ("es", "¡Al grano!", "¡Al grano!"),
        ("de", "Die passende Redewendung lautet: zur Sache kommen", "zur Sache kommen"),
        ("fr", "L'expression équivalente est « aller droit au but ».", "aller droit au but"),
        ("fi", "piste i:n päällä", "piste i:n päällä"),
        ("fi", "(heittää) mäkeen", "(heittää) mäkeen"),
        *(
            ("en", idiom, idiom)
            for idiom in (
                "by all means",
                "a means to an end",
                "pardon my French",
                "it's all Greek to me",
                "rock 'n' roll",
                "sink or swim",
                "of course",
                "meet one's match",
                "not take no for an answer",
                "on the Q.T.",
                "Mr. Right",
                "time is money",
                "go behind (someone's) back",
            )
        ),
    ],
)
def test_replies_particular_to_a_language(lang, reply, idiom):
    assert read_answer(reply, pair_into(lang)) == (idiom, None)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        " \n",
        "...",
        '""',
        "Spanish idiom:",
        "Here is the idiom:",
        '{"idiom": ""}',
        '{"idiom": null}',
        '<think>It could be "ir al grano"',
        '<think>It could be "ir al grano"' + CUT_MARK,
        'Okay, the user wants Spanish. One idiom is "ir al grano". But wait' + CUT_MARK,
        'The Spanish equivalent of "cut to the chase" is' + CUT_MARK,
        'The Spanish equivalent is "ir al' + CUT_MARK,
        '{"idiom": "ir al' + CUT_MARK,
        "la otra otra otra otra" + CUT_MARK,
    ],
)
def test_a_reply_without_a_finished_answer_is_empty(reply):
    assert read_answer(reply, pair_into("es")) == ("", "empty")


@pytest.mark.parametrize(
    ("reply", "fault"),
    [
        ("Cut to the chase.", "copy"),
        ("English idiom: cut to the chase", "copy"),
        ('Cut to the chase\n\nSpanish idiom: "cut to the chase" means "be brief" and is common.', "copy"),
        ('The Spanish idiom is "cut to the chase".', "copy"),
        ("Meaning: to get to the point", "gloss_copy"),
        ('The Spanish equivalent of "cut to the chase" is "stop wasting time".', "off_target"),
    ],
)
def test_a_faulty_answer_is_read_as_given(reply, fault):
    assert read_answer(reply, pair_into("es")).fault == fault


@pytest.mark.parametrize(
    ("langs", "source", "reply"),
    [
        (("ja", "zh"), "水をあける", "水をあける"),
        (("ja", "zh"), "水をあける", "Japanese idiom: 水をあける (mizu o akeru)"),
        (("zh", "ja"), "不識時務", "不識時務（ふしきじむ）"),
        (("zh", "en"), "守口如瓶", "守口如瓶\n(shou kou ru ping)"),
    ],
)
def test_a_piece_or_a_reading_of_a_copy_is_no_answer(langs, source, reply):
    pair = both_directions(langs, (source, "unrelated"), ("a gloss", ""))[0]
    assert read_answer(reply, pair) == (source, "copy")


def test_listing_several_idioms_earns_only_the_first():
    pair = pair_into("es", reference="ir al grano")
    for reply in ("andarse sin rodeos / ir al grano", '"andarse sin rodeos" or "ir al grano"'):
        assert read_idiom(reply, pair) == "andarse sin rodeos"


PIECES = [
    *"\"'“”«»「」*_`()（）[]{}:：,.;-—/\n <>\\",
    "idiom",
    " is ",
    "守",
    "の",
    "grano",
    "\ud800",
    CUT_MARK,
]


@pytest.mark.slow
@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join), st.sampled_from(["es", "zh", "en"]))
def test_any_reply_gives_one_short_line_or_is_empty(reply, lang):
    idiom, fault = read_answer(reply, pair_into(lang))
    assert len(idiom.encode().decode()) <= LONGEST_ANSWER
    assert "\n" not in idiom
    assert (fault == "empty") == (not comparison_form(idiom, lang))


def test_an_endless_reply_gives_a_bounded_answer():
    assert len(read_idiom("grano " * 500_000, pair_into("es"))) <= LONGEST_ANSWER


@pytest.mark.parametrize("link", ["means", "is a phrase that means", "is a Chinese idiom that means"])
@pytest.mark.parametrize("second", ["", ' or "say nothing"'])
def test_of_the_meanings_given_for_the_source_the_first_is_the_answer(link, second):
    assert read_idiom(f'"守口如瓶" {link} "button it"{second}.', pair_into("en")) == "button it"
