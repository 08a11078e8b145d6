"""Reads which option a reply chooses. A reply with no single clear choice has none: we never guess.

In order of trust: the last stated answer ("Answer": "B", "the answer is B", 答案是B); a letter or an
option's text that opens the reply or is alone on its last line; the only option that the reply names.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence

from lm_eval_idiomalign.data.rows import LETTERS
from lm_eval_idiomalign.mcq import cues
from lm_eval_idiomalign.replies import spoken
from lm_eval_idiomalign.text import fold, repaired

Choice = frozenset[int]
"""The options that a passage names; one outside the range stands for a letter such as E."""

_BARE = re.compile(r"[\W_]*([A-Da-d])[\W_]*")
_ESCAPE = re.compile(r"(?:\\u(?![dD][89a-fA-F])[0-9a-fA-F]{4})")
_LATEX = re.compile(r"\\(?:text(?:bf|it|tt|rm)?|math(?:bf|rm|it))\b|\\(?=[\"'()\[\]])")
_LONG_RUN = re.compile(r"([\W_])\1{3,}")
_MAX_VALUE = 400
"""How far past a cue its answer may reach; keeps reading linear in the reply's length."""


def read_choice(reply: str, options: Sequence[str]) -> int | None:
    """The index of the chosen option, or None."""
    said = spoken(reply)
    if bare := _BARE.fullmatch(said.text):
        return LETTERS.index(bare[1].upper())
    choice = _Reader(options).read(said.text, said.cut)
    # Options with the same text are one choice.
    if choice and max(choice) < len(options) and len({options[i].strip() for i in choice}) == 1:
        return min(choice)
    return None


def _tidy(text: str) -> str:
    text = _ESCAPE.sub(lambda escape: chr(int(escape[0][2:], 16)), text)
    return _LONG_RUN.sub(r"\1\1\1", _LATEX.sub("", unicodedata.normalize("NFKC", repaired(text))))


def _key(text: str) -> str:
    # Folding as Chinese lets a Simplified reply name a Traditional option, and harms no other script.
    return fold(text, "zh")


class _Reader:
    def __init__(self, options: Sequence[str]) -> None:
        self._options = options

    def read(self, text: str, cut: bool) -> Choice:
        text, went_on = cues.own_turn(_tidy(text))
        if whole := self._by_text(text):
            return whole
        if cut and not went_on:
            return self._opening_of_unfinished(text)
        stated = list(self._stated(text))
        if stated:
            # "A is tempting, but the answer..." may follow a JSON answer without replacing it.
            _, choice, end = max(stated, key=lambda found: (found[0], found[2]))
            return frozenset() if cues.RETRACTION.search(text, end) else choice
        return self._unstated(text)

    def _opening_of_unfinished(self, text: str) -> Choice:
        """A model that answers at once and then runs on has answered; one stopped on its way has not."""
        first, *rest = text.lstrip("`json{ \n").split("\n")
        stated = list(self._stated(text))
        answers_first = stated and cues.OPENS_WITH_ANSWER.match(text)
        choice = stated[0][1] if answers_first else self._whole_line(first) if rest else frozenset()
        changed = any(other != choice for _, other, _ in stated) or cues.SECOND_THOUGHT.search(text)
        return frozenset() if changed or self._lists_options(text) else choice

    def _stated(self, text: str) -> Iterator[tuple[int, Choice, int]]:
        """Each stated answer: how firmly it is stated, what it names and where it ends."""
        for cue in cues.CUE.finditer(text):
            before = text[max(0, cue.start() - 40) : cue.start()]
            if cues.NOT_ASSERTED.search(before):
                continue
            after = text[cue.end() : cue.end() + _MAX_VALUE]
            if cue["field"] and (quoted := cues.QUOTED_VALUE.match(after)):
                choice = self._value(quoted[2]) or self._unstated(quoted[2])
            else:
                choice = self._value(after.lstrip())
                if len(choice) == 1 and self._lists_options(after):
                    choice |= self._listed(after) if cues.LIST_AHEAD.match(after) else frozenset()
            if choice:
                firm = not cue["weak"] or cues.FINALLY.search(before) is not None
                yield int(firm), choice, cue.end()
        for found in cues.LETTER_THEN_CUE.finditer(text):
            before = text[max(0, found.start() - 40) : found.start()]
            if not cues.NOT_ASSERTED.search(before):
                yield int(cues.FINALLY.search(before) is not None), self._letters(found[1]), found.end()

    def _value(self, text: str) -> Choice:
        """What the passage that starts `text` names."""
        line = text.split("\n", 1)[0]
        if whole := self._by_text(line):
            return whole
        if bare := _BARE.fullmatch(line) or cues.BRACKETED_SMALL.match(line):
            return self._letters(bare[1].upper())
        if (found := cues.LEADING_LETTERS.match(text)) and not cues.is_word(text, found.start(1)):
            rest = text[found.end() :].split("\n", 1)[0]
            if cues.DENIED.match(rest):
                return frozenset()
            letters = self._letters(found[1])
            # "B. <the text of C>" names two options.
            by_text = self._by_text(rest)
            agree = any(_key(self._options[i]) == _key(rest) for i in letters if i < len(self._options))
            return letters if agree else letters | by_text | self._alternative(rest)
        opening = _key(line)
        named = self._mentioned_texts(cues.first_sentence(line))
        return named if any(opening.startswith(self._keys[i]) for i in named) else frozenset()

    def _alternative(self, rest: str) -> Choice:
        found = cues.ALTERNATIVE.search(cues.first_sentence(rest.lstrip(".) ")))
        return self._letters(found[1]) if found else frozenset()

    def _unstated(self, text: str) -> Choice:
        lines = [line for line in text.splitlines() if any(c.isalnum() for c in line)]
        if not lines:
            return frozenset()
        if len(lines) > 1 and _BARE.fullmatch(lines[-1]) and not _BARE.fullmatch(lines[-2]):
            return self._whole_line(lines[-1])
        if cues.RETRACTION.search(text):
            return frozenset()
        alone = [choice for line in lines if (choice := self._whole_line(line))]
        if len(set(alone)) == 1 and (self._whole_line(lines[0]) or self._whole_line(lines[-1])):
            if not self._lists_options(text) or _BARE.fullmatch(lines[0]):
                return alone[0]
        if cues.OPENS_WITH_LETTER.match(text) and not self._lists_options(text):
            return self._value(text)
        named = self._mentioned_letters(text) | self._mentioned_texts(text)
        return frozenset() if self._denies(text) else named

    def _whole_line(self, line: str) -> Choice:
        """A line that holds a letter, an option's text or both, and nothing else."""
        if bare := _BARE.fullmatch(line):
            return self._letters(bare[1].upper())
        if (found := cues.LEADING_LETTERS.match(line)) and self._by_text(line[found.end() :]):
            return self._value(line)
        return self._by_text(line)

    def _listed(self, text: str) -> Choice:
        return self._letters("".join(cues.LIST_ENTRY.findall(text)))

    def _lists_options(self, text: str) -> bool:
        return len(self._listed(text)) > 1

    def _denies(self, text: str) -> bool:
        """Whether a sentence that names an option also doubts or negates."""
        for sentence in cues.sentences(text):
            if self._mentioned_letters(sentence) or self._mentioned_texts(sentence):
                rest = _key(sentence)
                for key in self._keys:
                    rest = rest.replace(key, " ") if key else rest
                if cues.DOUBT.search(rest) or sentence.rstrip().endswith("?"):
                    return True
        return False

    @property
    def _keys(self) -> list[str]:
        return [_key(_tidy(option)) for option in self._options]

    def _by_text(self, text: str) -> Choice:
        """The options that `text` spells out, by the closest match that finds any."""
        if len(text) > _MAX_VALUE:
            return frozenset()
        bare = text.strip(" \n\"'`*{}.)“”「」。")
        exact = frozenset(i for i, option in enumerate(self._options) if _tidy(option).strip(" .。") == bare)
        key = _key(text)
        return exact or frozenset(i for i, own in enumerate(self._keys) if own and own == key)

    def _mentioned_texts(self, text: str) -> Choice:
        rest, named = _key(text), set()
        keys = self._keys
        # Longest first, so that an option inside another is not counted with it.
        for key in sorted(set(filter(None, keys)), key=lambda key: (-len(key), key)):
            rest, count = cues.without_phrase(rest, key)
            same = {i for i, own in enumerate(keys) if own == key and count}
            named |= {i for i in same if self._options[i].strip() in text} or same
        return frozenset(named)

    def _mentioned_letters(self, text: str) -> Choice:
        for option in self._options:
            text = text.replace(option.strip(), " ") if len(option.strip()) > 1 else text
        found = (m for m in cues.LETTER.finditer(text) if not cues.is_word(text, m.start()))
        return self._letters("".join(m[0] for m in found))

    @staticmethod
    def _letters(text: str) -> Choice:
        return frozenset(ord(letter) - ord("A") for letter in re.findall("[A-Z]", text))
