"""Idiom entries from Wiktextract's JSON Lines (kaikki.org), read in constant memory."""

import codecs
import io
import re
from array import array
from collections.abc import Iterator
from functools import partial
from typing import IO

import msgspec
import numpy as np
from stringzilla import contains

from idiomalign_builder.sources.glosses import is_literal_use
from idiomalign_builder.sources.lexicon import LexiconEntry, Sense
from idiomalign_builder.sources.streams import BROKEN, broken
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import CORE, EXTRA, language_name

MAX_LINE = 32 << 20
_SPILL_EVERY = 1 << 18
_IDIOM_CATEGORY = re.compile(r" (?:(?:four-character )?idioms|chengyu|yojijukugo)")
_NOT_PHRASES = frozenset(
    ("affix", "character", "circumfix", "infix", "interfix", "prefix", "romanization", "root", "suffix")
)


class _BareSense(msgspec.Struct, gc=False):
    glosses: msgspec.Raw = msgspec.Raw()


class _Outline(msgspec.Struct, gc=False):
    """The only fields decoded from most lines. The decoder checks the rest as it skips it."""

    word: str = ""
    lang_code: str | None = None
    """Empty for a language that Wiktextract does not know."""
    senses: tuple[_BareSense, ...] = ()
    redirect: str | None = None
    source: str = ""


class _Category(msgspec.Struct):
    name: str


class _Link(msgspec.Struct):
    word: str = ""


class _Tagged(msgspec.Struct):
    # The raw dump names a category with a string, the per-language downloads with an object.
    categories: list[str | _Category] = []
    tags: list[str] = []


class _Sense(_Tagged):
    glosses: list[str] = []
    raw_glosses: list[str] = []
    alt_of: list[_Link] = []
    form_of: list[_Link] = []


class _DumpLine(_Tagged):
    word: str = ""
    lang: str = ""
    lang_code: str = ""
    pos: str = ""
    senses: list[_Sense] = []


_outline = msgspec.json.Decoder(_Outline).decode
_line = msgspec.json.Decoder(_DumpLine).decode


class Dumps:
    """Reads any number of dumps, and then gives their entries, with Wiktionary's language codes.

    An idiom's other senses can stand on any line, before or after it. So the hash of each other line's
    headword goes to the temporary file `others`, which is searched at the end.
    """

    def __init__(self, others: IO[bytes]) -> None:
        self._entries: list[LexiconEntry] = []
        self._others = others

    def read(self, lines: Iterator[bytes], name: str) -> int:
        """Read one dump, and return how many of its lines hold an idiom."""
        before, number, others = len(self._entries), 0, array("q")
        try:
            for number, text in enumerate(lines, 1):
                try:
                    outline = _outline(text)
                except msgspec.DecodeError:
                    # Files that were joined can have a byte order mark on any line.
                    text = text.removeprefix(codecs.BOM_UTF8)
                    if len(text) < MAX_LINE and not text.strip():
                        continue
                    outline = _outline(text)
                if outline.source == "thesaurus":  # a list of synonyms for a word that has no entry
                    continue
                if not outline.word or outline.lang_code is None:
                    if outline.senses or not (outline.word or outline.redirect):
                        raise ValueError("it lacks a word or a lang_code, and is no redirect")
                    continue
                if contains(text, b"idiom") or contains(text, b"chengyu") or contains(text, b"yojijukugo"):
                    if self._take(_line(text)):
                        continue
                elif number == 1:
                    _check_edition(_line(text))
                for sense in outline.senses:
                    if sense.glosses:
                        others.append(hash((outline.lang_code, outline.word)))
                        break
                if len(others) == _SPILL_EVERY:
                    others.tofile(self._others)
                    del others[:]
        except (ValueError, RecursionError) as error:
            cause = f"it is longer than {MAX_LINE >> 20} MB" if len(text) >= MAX_LINE else error
            raise IdiomAlignError(f"{name}, line {number:,} is not a Wiktextract entry: {cause}") from None
        except BROKEN as error:
            raise broken(name, number, error) from None
        others.tofile(self._others)
        return len(self._entries) - before

    def entries(self) -> list[LexiconEntry]:
        wanted = np.array([hash((entry.lang, entry.idiom)) for entry in self._entries], dtype=np.int64)
        found = np.zeros(len(wanted), dtype=bool)
        self._others.seek(0)
        while block := self._others.read(8 * _SPILL_EVERY):
            hashes = np.sort(np.frombuffer(block, dtype=np.int64))
            found |= hashes.take(hashes.searchsorted(wanted), mode="clip") == wanted
        return [
            entry._replace(more_senses=True) if more else entry
            for entry, more in zip(self._entries, found, strict=True)
        ]

    def _take(self, line: _DumpLine) -> bool:
        """Whether the line is dealt with: it is an idiom, or it defines nothing."""
        _check_edition(line)
        senses = tuple(filter(None, map(_sense, line.senses)))
        if line.pos not in _NOT_PHRASES and any(
            _marks_idiom(part, line.lang) for part in (line, *line.senses)
        ):
            self._entries.append(LexiconEntry(line.lang_code, line.word, senses))
            return True
        return all(is_literal_use(sense.definition) for sense in senses)


def lines_of(stream: io.BufferedReader) -> Iterator[bytes]:
    """The stream's lines. One that is too long comes in pieces, which then fail as JSON."""
    return iter(partial(stream.readline, MAX_LINE), b"")


def _marks_idiom(part: _Tagged, language: str) -> bool:
    # The tag comes from the same label as the category, which the per-language downloads can leave out.
    if "idiomatic" in part.tags and "in-compounds" not in part.tags:
        return True
    names = (category if isinstance(category, str) else category.name for category in part.categories)
    return any(name.startswith(language) and _IDIOM_CATEGORY.fullmatch(name, len(language)) for name in names)


def _sense(sense: _Sense) -> Sense | None:
    glosses = sense.glosses or sense.raw_glosses
    if not glosses:
        return None
    # A subsense repeats its parents' glosses before its own.
    if links := sense.alt_of or sense.form_of:
        return Sense(" ".join(glosses), links[0].word)
    return Sense(glosses[-1])


def _check_edition(line: _DumpLine) -> None:
    """Refuse a dump of a Wiktionary other than the English one, whose glosses would not be English."""
    if line.lang and line.lang_code in (*CORE, *EXTRA) and line.lang != language_name(line.lang_code):
        raise ValueError(
            f"it calls {language_name(line.lang_code)} {line.lang!r}, so it is not from the English "
            "Wiktionary. Only that one has English glosses: see https://kaikki.org/dictionary/rawdata.html"
        )
