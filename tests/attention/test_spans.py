import copy

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from tokenizers import processors

from lm_eval_idiomalign.attention.spans import answer_tokens, decode, encode
from lm_eval_idiomalign.core.errors import IdiomAlignError
from tests.attention import tiny

pytestmark = pytest.mark.slow

WORDS = (
    st.text("ab é拍马屁の😀", min_size=1, max_size=8).map(lambda text: " ".join(text.split())).filter(bool)
)
quick = settings(max_examples=60, derandomize=True, deadline=None)


def text_of(prompt, span):
    return decode(tiny.tokenizer(), prompt.ids[span.start : span.stop]).strip()


@quick
@given(WORDS, WORDS, WORDS, st.booleans())
def test_spans_hold_just_their_texts(idiom, gloss, reference, chat):
    pair = msgspec.structs.replace(
        tiny.PAIRS[0], source_idiom=idiom, source_gloss=gloss, target_idiom=reference
    )
    prompt = encode(tiny.tokenizer(), pair, "gloss", chat=chat, answered=True)
    assert [text_of(prompt, span) for span in prompt[1:]] == [idiom, gloss, reference]
    assert prompt.reference.stop == len(prompt.ids)


def test_an_idiom_that_is_also_in_the_instruction_is_found_in_its_own_place():
    pair = msgspec.structs.replace(
        tiny.PAIRS[0], source_idiom="target language", source_gloss="target language"
    )
    prompt = encode(tiny.tokenizer(), pair, "gloss", chat=True)
    assert text_of(prompt, range(prompt.idiom.stop, prompt.gloss.start)) == "Meaning:"


def test_thinking_is_turned_off():
    prompt = encode(tiny.tokenizer(), tiny.PAIRS[0], "nogloss", chat=True)
    assert text_of(prompt, range(len(prompt.ids))).endswith("</think>")
    assert not prompt.gloss


def test_a_start_token_is_kept_and_an_end_token_is_not():
    tokenizer = copy.deepcopy(tiny.tokenizer())
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        single="<|im_start|> $A <|im_end|>", special_tokens=[("<|im_end|>", 0), ("<|im_start|>", 1)]
    )
    prompt = encode(tokenizer, tiny.PAIRS[0], "gloss", chat=False)
    assert prompt.ids == [1, *encode(tiny.tokenizer(), tiny.PAIRS[0], "gloss", chat=False).ids]
    assert text_of(prompt, prompt.idiom) == tiny.PAIRS[0].source_idiom


def test_a_template_that_rewrites_the_prompt_is_refused():
    tokenizer = copy.deepcopy(tiny.tokenizer())
    tokenizer.chat_template = "{{ messages[0].content | upper }}"
    with pytest.raises(IdiomAlignError, match="--no-chat-template"):
        encode(tokenizer, tiny.PAIRS[0], "gloss", chat=True)


@quick
@given(st.sampled_from(["", "它是：", "<think>{}?</think>"]), WORDS, st.sampled_from(["", "。", "（x）"]))
def test_the_answers_tokens_are_found_when_characters_span_tokens(before, answer, after):
    parts = [tiny.tokenizer().encode(text) for text in (before.format(answer), answer, after)]
    found = answer_tokens(tiny.tokenizer(), [token for part in parts for token in part], answer)
    assert found == range(len(parts[0]), len(parts[0]) + len(parts[1]))
