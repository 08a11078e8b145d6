"""A question to a model, its reply and how that ended, and the part of it that a protocol reads."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import msgspec

CUT_MARK = "\n[cut off at the token limit]"
"""Ends a reply that the model did not finish. It is text, so that logs and submissions keep it."""
REFUSED_MARK = "[refused by the provider's filter]"
"""Stands for a reply that the provider withheld."""

Ending = Literal["answered", "cut", "refused"]
"""A fault of the server or the network is no ending: it is never a reply."""

# A family of tags: `<think>`, `<mm:think>`, `<ifm|think_fast>`, `<think:6124c78e>`, `<|begin_of_thought|>`.
_TAG = r"(?:\w{{1,20}}[:|])?{}(?:think|thinking|thought|reasoning|reflection)(?:[:_][^\s<>|]{{1,40}})?\|?>"
_STARTING, _ENDING = r"(?:begin|start|content)_(?:of_)?", r"end_(?:of_)?"
_OPEN = re.compile(
    rf"<{_TAG.format('')}|<\|{_TAG.format(f'(?:{_STARTING})?')}|\[THINK\]|◁think▷"
    r"|<\|open\|> ?think ?<\|sep\|>|<\|channel\|>analysis|<\|channel>thought"
    # gpt-oss without its special tokens: the channel's name runs into the first word.
    r"|\Aanalysis(?-i:(?![a-z])(?=\w))",
    re.I,
)
# Granite's opening words. Any model may say them and go on to answer, so alone they open no block.
_OPENING_WORDS = r"\A\s*Here(?: is|'s) my thought process:"
_CLOSE = re.compile(
    rf"</{_TAG.format('')}|<\|{_TAG.format(f'(?:/|{_ENDING})')}|\[/THINK\]|◁/think▷|assistantfinal|<channel\|>"
    r"|<\|(?:close\|> ?think|open\|> ?response) ?<\|sep\|>"
    r"|<\|channel\|>final(?: ?<\|constrain\|> ?\w{1,20})?<\|message\|>"
    r"|<\|(?:start_response|begin_of_solution|content_text)\|>"
    rf"|{_OPENING_WORDS}(?s:.*?)Here(?: is|'s) my response:",
    re.I,
)
_PARTS_OF_MARKS = (
    "<|channel|>",
    "<|constrain|>",
    "<|message|>",
    "<|channel>",
    "<|open|>",
    "<|close|>",
    "<|sep|>",
)
_END_OF_TURN = re.compile(
    r"<\|(?:im_end|eot_id|end|return|endoftext|end_of_text|END_RESPONSE|END_OF_TURN_TOKEN|end_of_solution)\|>"
    r"|<end_of_turn>|<turn\|>|</s>|<\|close\|> ?(?:response|message)|<\|end_message\|>"
)


class Tokens(msgspec.Struct, frozen=True):
    input: int = 0
    output: int = 0
    reasoning: int = 0
    """The part of `output` that the model spent on thinking."""


class Reply(msgspec.Struct, frozen=True, omit_defaults=True):
    text: str
    ending: Ending = "answered"
    cap: int | None = None
    """The token cap that was really sent."""
    decoding: dict[str, Any] = {}
    """The other generation settings that were really sent."""
    tokens: Tokens | None = None
    model: str | None = None
    """The model that the server named."""

    @property
    def room(self) -> int:
        """The tokens that it was allowed: its cap, or fewer if a server cut it where its window ended."""
        cap, written = self.cap or 0, self.tokens.output if self.tokens else 0
        # Servers count a few tokens differently from their own cap.
        return written if self.ending == "cut" and 0 < written < 0.9 * cap else cap

    @property
    def had_no_room(self) -> bool:
        """Whether the prompt alone filled the server's window, so that the model never saw it."""
        return self.cap == 0

    @property
    def loss(self) -> str:
        """`cut`, `refused` or `empty`; nothing for a whole reply."""
        return self.ending if self.ending != "answered" else "" if self.text.strip() else "empty"

    @property
    def logged(self) -> str:
        """The form in samples, transcripts and submissions. All scoring reads this form."""
        return {"answered": self.text, "cut": self.text + CUT_MARK, "refused": REFUSED_MARK}[self.ending]


def was_refused(logged: str) -> bool:
    return logged == REFUSED_MARK


class Spoken(NamedTuple):
    text: str
    """What the model said after thinking; empty if it never stopped thinking."""
    cut: bool
    """Whether it was stopped before it had finished."""


def thinking(text: str) -> bool:
    """Whether `text` ends inside a think block."""
    return bool(_OPEN.search(_CLOSE.split(text)[-1]))


def opens_thinking(prompt: str) -> bool:
    """Whether a chat template has opened a think block at the very end of `prompt`."""
    end = prompt[-200:].rstrip()
    return any(mark.end() == len(end) for mark in _OPEN.finditer(end))


def marks_thinking(token: str) -> bool:
    """Whether a special token is, or is part of, a mark that opens or closes a think block."""
    return token in _PARTS_OF_MARKS or bool(_OPEN.fullmatch(token) or _CLOSE.fullmatch(token))


def spoken(reply: str) -> Spoken:
    if was_refused(reply):
        return Spoken("", False)
    text = reply.removesuffix(CUT_MARK)
    # A closing tag may stand alone, because chat templates put the opening one in the prompt.
    last = _CLOSE.split(text)[-1]
    if _OPEN.search(last) or (text != reply and re.match(_OPENING_WORDS, last)):
        return Spoken("", True)
    said, *after_turn = _END_OF_TURN.split(last, maxsplit=1)
    return Spoken(said.strip(), text != reply and not after_turn)


@dataclass(frozen=True)
class Question:
    text: str
    picture: bytes | None = None
    """An image file's contents."""
    repeat: int = 0
    """Equal questions share one reply; another `repeat` draws another sample, with its own seed."""
    tag: str = ""
    """Like `repeat`, but with no seed of its own, so the question stays in its batch."""


Ask = Callable[[Sequence[Question]], list[str]]
Forget = Callable[[Sequence[Question]], None]
"""Drops the stored replies to questions, so that the next run asks them again."""


def forget_nothing(questions: Sequence[Question]) -> None:
    """For a model whose replies are not stored."""
