"""All that a protocol knows of a model: a function from a batch of questions to a batch of replies."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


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
