"""The idioms that scoring knows: the dataset's, the English ones that its glosses name, and the user's."""

import codecs
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import language_code
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import original_wording
from lm_eval_idiomalign.generation.forms import idiom_key
from lm_eval_idiomalign.readers.idiom import glosses

Relation = Literal["reference", "listed", "bridged", "other"]

BUILT_LEXICON = "review/lexicon.jsonl"
_HOW_TO_WRITE = (
    "`idiomalign lexicon SOURCE... --out FILE.jsonl` writes one from tables and Wiktextract dumps."
)
_PLACE_WORDS = frozenset({"at", "in", "on"})


class Entry(msgspec.Struct, frozen=True, order=True, gc=False):
    lang: str
    idiom: str
    gloss: str


def read_entries(file: Path) -> list[Entry]:
    """A file that `idiomalign lexicon` or a build wrote."""
    try:
        lines = file.read_bytes().removeprefix(codecs.BOM_UTF8).splitlines()
    except OSError as error:
        raise IdiomAlignError(f"Cannot read the lexicon {file}: {error.strerror}. {_HOW_TO_WRITE}") from None
    entries = []
    for number, line in enumerate(lines, 1):
        try:
            if line.strip():
                entry = msgspec.json.decode(line, type=Entry)
                entries.append(Entry(language_code(entry.lang), entry.idiom, entry.gloss))
                if not (glosses.core(entry.idiom) and glosses.parts(entry.gloss)):
                    raise IdiomAlignError("its idiom or its gloss is blank")
        except (msgspec.DecodeError, UnicodeError, RecursionError, IdiomAlignError) as error:
            cause = str(error).rstrip(".")[:200]
            raise IdiomAlignError(f"{file}, line {number}: {cause}. {_HOW_TO_WRITE}") from None
    if not entries:
        raise IdiomAlignError(f"The lexicon {file} holds no idioms.")
    return entries


class Lexicon:
    def __init__(self, pairs: Sequence[Pair], added: Sequence[Entry] = (), label: str = "dataset") -> None:
        self.label = label
        """Its name in a signature."""
        self._added = added
        self._glosses: dict[tuple[str, str], str] = {}
        self._partners: dict[tuple[str, str], dict[tuple[str, str], None]] = defaultdict(dict)
        for pair in pairs:
            source, target = (pair.source_lang, pair.source_idiom), (pair.target_lang, pair.target_idiom)
            self._glosses.setdefault(source, pair.source_gloss)
            self._glosses.setdefault(target, pair.target_gloss)
            self._partners[source][target] = self._partners[target][source] = None
        self._by_key = cache(self._index)
        self.meaning_texts = cache(self._meaning_texts)

    def find(self, text: str, lang: str) -> list[Entry]:
        """The entries that `text` is a form of. One that is spelt like it shuts out the others."""
        found = self._by_key(lang).get(idiom_key(text, lang), [])
        if len(found) < 2:
            return found
        return [each for each in found if glosses.core(each.idiom, lang) == glosses.core(text, lang)] or found

    def bridged(self, pair: Pair) -> list[Entry]:
        """The target's idioms one third-language idiom from the source. Longer chains join anything."""
        partners = self._partners.get((pair.source_lang, pair.source_idiom), ())
        found = (far for near in partners if near[0] != pair.target_lang for far in self._partners[near])
        return [self._entry(each) for each in dict.fromkeys(found) if each[0] == pair.target_lang]

    def listed(self, pair: Pair) -> list[Entry]:
        """The idioms that the source's gloss lists. Glosses are English, so only an English answer is one."""
        return self._listed(original_wording(pair.source_gloss), "en") if pair.target_lang == "en" else []

    def relation(self, pair: Pair, answer: str) -> Relation | None:
        """How the lexicon ties an answer to its pair. None if it does not know the answer."""
        lang, reference = pair.target_lang, original_wording(pair.target_idiom)
        if glosses.core(answer, lang) == glosses.core(reference, lang):
            return "reference"
        found = set(self.find(answer, lang))
        if not found:
            return None
        if any(entry.idiom == reference for entry in found):
            return "reference"
        if not found.isdisjoint(self.listed(pair)):
            return "listed"
        return "other" if found.isdisjoint(self.bridged(pair)) else "bridged"

    def _meaning_texts(self, gloss: str, lang: str) -> tuple[str, ...]:
        """The parts of a gloss of a `lang` idiom, and the gloss of each idiom that it lists or points to."""
        named = self._listed(gloss, lang if glosses.pointer(gloss) else "en")
        return tuple(dict.fromkeys(t for g in (gloss, *(e.gloss for e in named)) for t in glosses.parts(g)))

    def _listed(self, gloss: str, lang: str) -> list[Entry]:
        return [entry for phrase in glosses.listed(gloss) for entry in self.find(phrase, lang)]

    def _entry(self, headword: tuple[str, str]) -> Entry:
        lang, idiom = headword
        return Entry(lang, original_wording(idiom), original_wording(self._glosses[headword]))

    @cached_property
    def _entries(self) -> list[Entry]:
        return [*map(self._entry, self._glosses), *self._added]

    def _index(self, lang: str) -> dict[str, list[Entry]]:
        index: dict[str, list[Entry]] = {}
        for entry in self._entries:
            if entry.lang == lang:
                index.setdefault(idiom_key(entry.idiom, lang), []).append(entry)
        if lang == "en":
            for entry in list(self._named_in_glosses(index)):
                index.setdefault(idiom_key(entry.idiom, lang), [entry])
        return index

    def _named_in_glosses(self, english: dict[str, list[Entry]]) -> Iterator[Entry]:
        """Wiktionary glosses a foreign idiom with an English one, which often has no entry in the dataset.

        A phrase counts as an idiom if an English entry points to it, if it is an English entry with another
        "at", "in" or "on", or if one gloss explains it in brackets and another language's lists it too.
        """
        listing: dict[str, list[Entry]] = defaultdict(list)
        for entry in self._entries:
            if entry.lang != "en":
                for phrase in glosses.listed(entry.gloss):
                    listing[glosses.core(phrase)].append(entry)
            elif named := glosses.pointer(entry.gloss):
                yield Entry("en", named, named)
        loose = {_placeless(found[0].idiom): found[0] for found in english.values()}
        for phrase, entries in listing.items():
            if phrase.count(" ") >= 3 and (near := loose.get(_placeless(phrase))):
                yield Entry("en", phrase, near.gloss)
            elif " " in phrase:
                yield from (
                    Entry("en", phrase, explained)
                    for one in entries
                    if any(other.lang != one.lang and other.gloss != one.gloss for other in entries)
                    and (explained := glosses.explanation(one.gloss))
                )


def _placeless(phrase: str) -> tuple[str, ...]:
    return tuple("in" if word in _PLACE_WORDS else word for word in glosses.core(phrase).split())
