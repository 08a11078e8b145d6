"""What every protocol does with a reply before it reads it: set aside the model's reasoning."""

import re
from typing import NamedTuple

CUT_MARK = "\n[cut off at the token limit]"
"""Ends a reply that the model did not finish. It is text, so that logs and submissions keep it."""

_TAGS = r"think|thinking|thought|reasoning|reflection|seed:think"
_OPEN = re.compile(rf"<(?:{_TAGS})>|\[THINK\]|◁think▷|<\|channel\|>analysis|<\|channel>thought", re.I)
_CLOSE = re.compile(
    rf"</(?:{_TAGS})>|\[/THINK\]|◁/think▷|<\|channel\|>final<\|message\|>|assistantfinal|<channel\|>", re.I
)
_END_OF_TURN = re.compile(r"<\|(?:im_end|eot_id|end|return|endoftext|end_of_text)\|>|<end_of_turn>|</s>")


class Spoken(NamedTuple):
    text: str
    """What the model said after thinking; empty if it never stopped thinking."""
    cut: bool
    """Whether it was stopped before it had finished."""


def thinking(text: str) -> bool:
    """Whether `text` ends inside a think block."""
    return bool(_OPEN.search(_CLOSE.split(text)[-1]))


def spoken(reply: str) -> Spoken:
    text = reply.removesuffix(CUT_MARK)
    if thinking(text):
        return Spoken("", True)
    # A closing tag may stand alone, because chat templates put the opening one in the prompt.
    said, *after_turn = _END_OF_TURN.split(_CLOSE.split(text)[-1], maxsplit=1)
    return Spoken(said.strip(), text != reply and not after_turn)
