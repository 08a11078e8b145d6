"""What can be seen of an option without knowing what it means.

Arrays have a row an item and a column an option. All is counted in integers, which no machine rounds.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import regex
from numpy.typing import NDArray

from lm_eval_idiomalign.core.rows import Item, subgroup
from lm_eval_idiomalign.core.text import simplified, traditional
from lm_eval_idiomalign.shortcuts.overlap import Ints, characters, coded, runs, shared_tokens, words

Bools = NDArray[np.bool_]
Measure = tuple[str, Ints]
"""A name, and each option's value."""

_HAN = regex.compile(r"\p{Han}")
_NOT_LETTERS = regex.compile(r"\W+")
_PLACEHOLDER = (
    r"\b(?:one's|oneself|some(?:one|body|thing)|jemand\w*|etwas|alguien|algo|alguém|quelqu\w+"
    r"|ktoś|kogoś|komuś|coś|czegoś|joku|jonkun|jota[ik]\w+)\b|某|…|\.\.\."
)
_SEARCHES = {
    name: regex.compile(pattern).search
    for name, pattern in {
        "starts in lower case": r"^\p{Ll}",
        "starts in upper case": r"^\p{Lu}",
        "has a capital after its first letter": r".\p{Lu}",
        'starts with "to"': r"(?i)^to ",
        "starts with an English article": r"(?i)^(?:an?|the) ",
        "has an English article": r"(?i)\b(?:an?|the)\b",
        "has punctuation": r"\p{P}",
        "has punctuation other than an apostrophe": r"[^\P{P}'’]",
        "ends in punctuation": r"(?r)\p{P}\s*$",
        "has a comma": r"[,，、]",
        "has a hyphen or dash": r"\p{Pd}",
        "has an apostrophe": r"['’]",
        "has a bracket or slash": r"[\p{Ps}/]",
        "has a stray space": r"^\s|\s$|\s\s",
        "is one word": r"^\S+$",
        "is four characters long": r"^.{4}$",
        "has a digit": r"\d",
        "has a character outside ASCII": r"[^\x00-\x7f]",
        "has a placeholder": f"(?i){_PLACEHOLDER}",
        'has "one\'s"': r"(?i)\bone's",
        'has "someone" or "something"': r"(?i)\bsome(?:one|body|thing)",
        'has "you" or "your"': r"(?i)\byou(?:rs?|rself)?\b",
        "has hiragana": r"\p{Hiragana}",
        "has katakana": r"\p{Katakana}",
    }.items()
}


def _table(values: Iterable[int]) -> Ints:
    return np.fromiter(values, np.int64).reshape(-1, 4)


def _has_uncommon(text: str) -> bool:
    """Whether it has a character outside the 6,763 everyday Simplified ones, as Cantonese idioms do."""
    return not all(han.encode("gb2312", "ignore") for han in _HAN.findall(text))


def frequencies(codes: Ints, kept: Bools) -> Ints:
    """How often each of `codes` occurs in the kept items."""
    return np.bincount(codes[kept].ravel(), minlength=codes.size)[codes]


class Traits:
    """The options of one set of items."""

    def __init__(self, items: Sequence[Item]) -> None:
        self._items = items
        self._texts = [option for item in items for option in item.options]
        # A third of the options recur, so the slower tests run once for each text.
        self._distinct, self._copies = list(dict.fromkeys(self._texts)), coded(self._texts)
        self._lower = [text.lower() for text in self._texts]
        letters = [_NOT_LETTERS.sub("", text.lower()) for text in self._distinct]
        self._letters = [letters[place] for place in self._copies.tolist()]
        self._words = [text.split() for text in self._lower]

    def _in_chinese(self, test: Callable[[str], bool]) -> Bools:
        """Options that have Chinese characters and pass `test`."""
        passing = (not text.isascii() and _HAN.search(text) and test(text) for text in self._distinct)
        return np.fromiter(passing, bool)[self._copies].reshape(-1, 4)

    @cached_property
    def scripts(self) -> tuple[Bools, Bools]:
        """Options with a Traditional character, and options with a Simplified one."""
        return self._in_chinese(lambda t: simplified(t) != t), self._in_chinese(lambda t: traditional(t) != t)

    def flags(self) -> Iterator[tuple[str, Bools]]:
        # `False` keeps the interpreter's lock, which takes longer to hand over than a short text to search.
        found = (search(text, 0, None, False) for text in self._distinct for search in _SEARCHES.values())
        table = np.fromiter(found, bool).reshape(-1, len(_SEARCHES))[self._copies]
        yield from zip(_SEARCHES, table.T.reshape(len(_SEARCHES), -1, 4), strict=True)
        yield "has a Traditional character", self.scripts[0]
        yield "has a Simplified character", self.scripts[1]
        yield "has an uncommon Chinese character", self._in_chinese(_has_uncommon)

    def lengths(self) -> Iterator[Measure]:
        yield "length in characters", _table(map(len, self._texts))
        yield "length in letters", _table(map(len, self._letters))
        yield "length in words", _table(map(len, self._words))

    def _run_overlaps(self, unit: str, texts: Sequence[str], length: int = 2) -> Iterator[Measure]:
        with_any, with_each, jaccard = shared_tokens(runs(texts, length), len(self._items))
        yield f"count of {unit} found in another option", with_any
        yield f"sum of {unit} shared with each other option", with_each
        yield f"Jaccard likeness to the others in {unit}", jaccard

    def overlaps(self) -> Iterator[Measure]:
        yield from self._run_overlaps("character pairs", self._lower)
        with_any, *_ = shared_tokens(words(self._words), len(self._items))
        yield "count of words found in another option", with_any

    @cached_property
    def overlap_variants(self) -> list[Measure]:
        """Other readings of "shares characters", so that the selection does not fit just one."""
        return [
            *self._run_overlaps("case-sensitive pairs", self._texts),
            *self._run_overlaps("letter pairs", self._letters),
            *self._run_overlaps("space-padded pairs", [f" {text} " for text in self._lower]),
            *self._run_overlaps("character triples", self._lower, 3),
        ]

    def in_direction(self) -> Ints:
        """A number for each option, which it shares with its copies in the same direction."""
        return self._within((item.direction for item in self._items), self._lower)

    def others(self) -> Iterator[Measure]:
        """Measures that are only reported: balancing them would drop most of the authors' items."""
        lengths = _table(map(len, self._texts))
        yield "distance from the mean length", abs(4 * lengths - lengths.sum(1, keepdims=True))
        with_any, *_ = shared_tokens(characters(self._letters), len(self._items))
        yield "count of letters found in another option", with_any
        everything = np.ones(len(self._items), bool)
        codes = self._within((subgroup(item.target_lang) for item in self._items), self._lower)
        yield "frequency in its subgroup", frequencies(codes, everything)
        first_words = (text.lstrip().partition(" ")[0] for text in self._lower)
        codes = self._within((item.direction for item in self._items), first_words)
        yield "frequency of its first word in its direction", frequencies(codes, everything)

    @staticmethod
    def _within(groups: Iterable[str], texts: Iterable[str]) -> Ints:
        """The same number for options with one text in one group. `groups` has a name for each item."""
        codes = coded(texts).reshape(-1, 4)
        return np.unique(coded(groups)[:, None] * codes.size + codes, return_inverse=True)[1].reshape(-1, 4)
