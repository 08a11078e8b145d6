"""Finds an item's options in a reply by their text."""

import re
from collections.abc import Sequence
from functools import cached_property

from lm_eval_idiomalign.core.text import comparison_form, fix_mojibake

Choice = frozenset[int]
"""The options that a passage names. An index out of range stands for a letter such as E."""

NOTHING: Choice = frozenset()
_WORD_EDGE = "(?!(?<=[a-zà-ɏ])[a-zà-ɏ])"  # Anywhere but between two Latin letters.
_WRAPPING = " \n\"'`*{}.“”「」。"


def option_key(text: str) -> str:
    # Folding as Chinese lets a Simplified reply name a Traditional option, and harms no other script.
    return comparison_form(fix_mojibake(text), "zh")


class Options:
    def __init__(self, texts: Sequence[str]) -> None:
        self.texts = [text.strip() for text in texts]

    @cached_property
    def _keys(self) -> list[str]:
        return [option_key(text) for text in self.texts]

    def _with_key(self, key: str) -> Choice:
        return frozenset(i for i, own in enumerate(self._keys) if own and own == key)

    def one_of(self, choice: Choice) -> int | None:
        """The option that `choice` stands for. Options with the same text are one."""
        if choice and max(choice) < len(self.texts) and len({self.texts[i] for i in choice}) == 1:
            return min(choice)
        return None

    def spelled_by(self, text: str) -> Choice:
        """The options that are the whole of `text`; the exact spelling if several fold alike."""
        alike = self._with_key(option_key(text))
        return frozenset(i for i in alike if self.texts[i].strip(_WRAPPING) == text.strip(_WRAPPING)) or alike

    def agree(self, letters: Choice, text: str) -> bool:
        """Whether `text` is the text of the option with one of these letters."""
        return any(own == option_key(text) for i, own in enumerate(self._keys) if i in letters)

    def opening(self, text: str) -> bool:
        return any(own and option_key(text).startswith(own) for own in self._keys)

    def within(self, text: str) -> tuple[Choice, str]:
        """The options that `text` quotes, and its other words, folded."""
        rest, named = option_key(text), NOTHING
        # Longest first, so that an option inside another is not counted with it.
        for own in sorted({own for own in self._keys if own and own in rest}, key=lambda k: (-len(k), k)):
            rest, count = re.subn(_WORD_EDGE + re.escape(own) + _WORD_EDGE, "|", rest)
            alike = self._with_key(own) if count else NOTHING
            named |= frozenset(i for i in alike if self.texts[i] in text) or alike
        return named, rest

    def surround(self, text: str, start: int, word: str) -> bool:
        """Whether `word`, at `start` in `text`, is part of a quoted option such as "the answer is no"."""
        return any(
            len(option) > len(word)
            and text.find(option, max(0, start - len(option) + 1), start + len(option)) >= 0
            for option in self.texts
        )

    def removed_from(self, text: str) -> str:
        """So that the B of an option such as "plan B" is not taken for a letter."""
        for option in self.texts:
            text = text.replace(option, " ") if len(option) > 1 else text
        return text
