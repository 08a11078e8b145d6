"""From dictionary entries to idioms with one gloss each (steps 2 and 3 of the method)."""

import unicodedata
from collections.abc import Container, Iterable
from functools import lru_cache
from typing import NamedTuple

import msgspec

from idiomalign_builder.sources.glosses import MAX_LENGTH, core_gloss, is_literal_use, read_pointer
from lm_eval_idiomalign.core.rows import Pair, both_directions, grouped_by
from lm_eval_idiomalign.core.text import comparison_form, fix_mojibake
from lm_eval_idiomalign.shortcuts.flaws import is_page_title

IdiomKey = tuple[str, str]
PairKey = tuple[IdiomKey, IdiomKey]
"""The keys of a pair's two idioms, in order."""
Seat = tuple[IdiomKey, str]
"""An idiom, with its partner's language. Two pairs that share a seat conflict."""


class Sense(NamedTuple):
    definition: str
    form_of: str = ""


class LexiconEntry(NamedTuple):
    """A line of a source. One headword can have several."""

    lang: str
    idiom: str
    senses: tuple[Sense, ...]
    more_senses: bool = False
    """Whether the dictionary also defines the headword on lines that are not idioms."""


class Idiom(msgspec.Struct, frozen=True, order=True, omit_defaults=True, gc=False):
    lang: str
    text: str = msgspec.field(name="idiom")
    gloss: str = ""
    """In a decision, set only where the decision itself brought the idiom into the dataset."""

    @property
    def key(self) -> IdiomKey:
        return idiom_key(self.lang, self.text)


class Reject(msgspec.Struct, frozen=True, order=True):
    lang: str
    idiom: str
    reason: str
    detail: str = ""


def headword(text: str) -> str:
    return unicodedata.normalize("NFC", " ".join(fix_mojibake(text).split()))


@lru_cache(maxsize=1 << 17)
def idiom_key(lang: str, text: str) -> IdiomKey:
    """The same for all spellings of one idiom."""
    return lang, comparison_form(headword(text), lang)


def both_keys(a: IdiomKey, b: IdiomKey) -> PairKey:
    return (a, b) if a < b else (b, a)


def pair_key(pair: Pair) -> PairKey:
    return both_keys(
        idiom_key(pair.source_lang, pair.source_idiom), idiom_key(pair.target_lang, pair.target_idiom)
    )


def seats(key: PairKey) -> set[Seat]:
    first, second = key
    return {(first, second[0]), (second, first[0])}


def paired(a: Idiom, b: Idiom, score: float | None = None) -> tuple[Pair, Pair]:
    return both_directions((a.lang, b.lang), (a.text, b.text), (a.gloss, b.gloss), score)


def single_senses(entries: Iterable[LexiconEntry]) -> tuple[list[Idiom], list[Reject]]:
    """Each headword as an idiom or a reject, sorted, so that the order of `entries` leaves no trace."""
    headwords = grouped_by(entries, lambda entry: (entry.lang, headword(entry.idiom)))
    found = [_single_sense(lang, text, lines, headwords) for (lang, text), lines in sorted(headwords.items())]
    spellings = grouped_by((each for each in found if isinstance(each, Idiom)), lambda idiom: idiom.key)
    idioms, rejects = [], [each for each in found if isinstance(each, Reject)]
    # Headwords that differ only in case, punctuation or Chinese script are one idiom to every task.
    for first, *others in spellings.values():
        if all(comparison_form(other.gloss, "en") == comparison_form(first.gloss, "en") for other in others):
            idioms.append(first)
            rejects += [Reject(other.lang, other.text, "variant_spelling", first.text) for other in others]
        else:
            detail = " | ".join(f"{idiom.text}: {idiom.gloss}" for idiom in (first, *others[:9]))
            rejects += [
                Reject(idiom.lang, idiom.text, "several_senses", detail) for idiom in (first, *others)
            ]
    return idioms, sorted(rejects)


def _single_sense(
    lang: str, text: str, lines: list[LexiconEntry], headwords: Container[tuple[str, str]]
) -> Idiom | Reject:
    if is_page_title(text) or not comparison_form(text, lang):
        return Reject(lang, text, "not_an_idiom")
    senses = sorted({sense for line in lines for sense in line.senses})
    if any(len(sense.definition) > MAX_LENGTH for sense in senses):
        return Reject(lang, text, "gloss_too_long", f"over {MAX_LENGTH} characters")
    glosses = _distinct_glosses(senses)
    if not glosses:
        return Reject(lang, text, "no_gloss")
    if len(glosses) > 1 or any(line.more_senses for line in lines):
        shown = [gloss for gloss, _ in glosses] + ["(another part of speech or etymology)"]
        return Reject(lang, text, "several_senses", " | ".join(shown[: max(2, len(glosses))]))
    pointer = read_pointer(*glosses[0])
    # Where the named entry is an idiom too, it already stands for this meaning.
    if pointer and (not pointer.gloss or (lang, pointer.target) in headwords):
        return Reject(lang, text, "pointer", glosses[0].definition)
    return Idiom(lang, text, pointer.gloss if pointer else glosses[0].definition)


def _distinct_glosses(senses: list[Sense]) -> list[Sense]:
    cleaned = (Sense(core_gloss(fix_mojibake(sense.definition)), sense.form_of) for sense in senses)
    glosses = [sense for sense in cleaned if sense.definition and not is_literal_use(sense.definition)]
    if len(glosses) < 2:
        return glosses
    return list({comparison_form(sense.definition, "en"): sense for sense in glosses}.values())
