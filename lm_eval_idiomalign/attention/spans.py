"""Which tokens are the idiom, the gloss and the answer. Found by offsets, never by matching token ids."""

from bisect import bisect_left
from collections.abc import Sequence
from typing import Any, NamedTuple

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import spoken
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.generation.prompts import Condition, Span, build_prompt


class Encoded(NamedTuple):
    ids: list[int]
    idiom: range
    gloss: range
    """Empty without the gloss."""
    reference: range
    """Empty unless the reference follows the prompt."""


def encode(
    tokenizer: Any, pair: Pair, condition: Condition, *, chat: bool, answered: bool = False
) -> Encoded:
    """The prompt's tokens and, if `answered`, the reference's after them."""
    prompt = build_prompt(pair, condition)
    framed, messages = prompt.text, [{"role": "user", "content": prompt.text}]
    if chat:
        framed = tokenizer.apply_chat_template(
            messages, tokenize=False, add_generation_prompt=True, enable_thinking=False
        )
    shift = framed.find(prompt.text)
    if shift < 0:
        raise IdiomAlignError(
            f"The model's chat template rewrites the prompt of {pair.id}, so its idiom and gloss cannot be "
            "found. Pass --no-chat-template."
        )
    reference = ("" if chat else " ") + pair.target_idiom if answered else ""
    # A template writes its own special tokens.
    tokens = tokenizer(framed + reference, add_special_tokens=not chat, return_offsets_mapping=True)
    offsets = tokens["offset_mapping"]
    while offsets[-1] == (0, 0):  # An end-of-text token that the tokenizer appends would end the prompt.
        offsets.pop()

    def covering(name: str, span: Span | None, shift: int) -> range:
        if span is None:
            return range(0)
        start, end = span[0] + shift, span[1] + shift
        inside = [i for i, (first, last) in enumerate(offsets) if first < end and last > start]
        if start == end or not inside:
            raise IdiomAlignError(f"The {name} of {pair.id} is empty to the model's tokenizer.")
        return range(inside[0], inside[-1] + 1)

    return Encoded(
        tokens["input_ids"][: len(offsets)],
        covering("source idiom", prompt.idiom_span, shift),
        covering("source gloss", prompt.gloss_span, shift),
        covering("target idiom", (0, len(reference)) if answered else None, len(framed)),
    )


def decode(tokenizer: Any, ids: Sequence[int]) -> str:
    return tokenizer.decode(ids, skip_special_tokens=True, clean_up_tokenization_spaces=False)


def answer_tokens(tokenizer: Any, ids: Sequence[int], answer: str) -> range | None:
    """The tokens of a reply that spell `answer`, after any reasoning. None if it is not there verbatim."""
    reply = decode(tokenizer, ids)
    start = reply.find(answer, max(0, reply.rfind(spoken(reply).text))) if answer else -1
    if start < 0:
        return None

    # A token may hold part of a character, so tokens have no text of their own: only prefixes do.
    def first_to_write(prefix: str, more: int) -> int:
        def written(index: int) -> bool:
            text = decode(tokenizer, ids[: index + 1])
            return text.startswith(prefix) and len(text) >= len(prefix) + more

        return bisect_left(range(len(ids)), True, key=written)

    return range(first_to_write(reply[:start], 1), first_to_write(reply[: start + len(answer)], 0) + 1)
