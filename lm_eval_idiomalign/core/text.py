"""Texts: folding them for comparison, repairing them, hashing them, and making them safe to show."""

import hashlib
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, lru_cache

import ftfy
import msgspec
import opencc
import regex

from lm_eval_idiomalign.core.errors import IdiomAlignError

_PLAIN_WORDS = regex.compile(r"[A-Za-z]++(?:[ '][A-Za-z]++)*+")
_APOSTROPHES = regex.compile(r"(?<=\p{L})[’‘ʼ´`](?=\p{L})")
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}]")
_SEPARATORS = regex.compile(r"(?:(?!(?<=\p{L})'\p{L})[\p{P}\s~`])+")
_MISREAD_LEAD_BYTE = regex.compile(r"Ã|[Â-ô][^\x00-\x7f]")
_TRIMMED_A_GRAVE = regex.compile(r"(?<=\p{Ll})Ã$")
_HIRAGANA = {code: code - 0x60 for code in range(ord("ァ"), ord("ヶ") + 1)}
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー"
"""The scripts that put no space between words, for use inside a character class."""
_NEEDLESS_SPACE = regex.compile(rf"(?<=[{UNSPACED}]) | (?=[{UNSPACED}])")


@cache
def _converter(config: str) -> opencc.OpenCC:
    return opencc.OpenCC(config)


def simplified(text: str) -> str:
    return text if text.isascii() else _converter("t2s").convert(text)


def traditional(text: str) -> str:
    return _converter("s2t").convert(text)


def fix_mojibake(text: str) -> str:
    """`text` without mojibake: the release spells many French idioms like `acte manquÃ©`."""
    if not _MISREAD_LEAD_BYTE.search(text):
        return text
    # A garbled "à" ends in a no-break space, which trimming has removed from the end of a text.
    return ftfy.fix_encoding(_TRIMMED_A_GRAVE.sub("Ã\xa0", text))


@lru_cache(maxsize=1 << 17)
def comparison_form(text: str, lang: str) -> str:
    """`text` without differences of Unicode form, width, case, punctuation and, in Chinese, script."""
    if _PLAIN_WORDS.fullmatch(text):
        return text.lower()
    text = _APOSTROPHES.sub("'", unicodedata.normalize("NFC", _INVISIBLE.sub("", text)))
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    text = _NEEDLESS_SPACE.sub("", _SEPARATORS.sub(" ", text).strip())
    # Twice, because OpenCC keeps a character in some Traditional phrases and converts it in Simplified ones.
    return simplified(simplified(text)) if lang == "zh" else text


def digest(value: object, length: int = 16) -> str:
    """A fingerprint of anything JSON can hold; the same on every machine."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:length]


_BREAKS = regex.compile(r"[\s\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]+")
# No script sets more than five marks on a letter.
_STACKED = regex.compile(r"([\p{Mn}\p{Me}]{5})[\p{Mn}\p{Me}]+")
_VISIBLE = regex.compile(r"[^\s\p{C}\p{M}\p{Default_Ignorable_Code_Point}\N{BRAILLE PATTERN BLANK}]")


def one_line(text: str) -> str:
    """`text` without line breaks, terminal escapes, towers of accents or marks that reorder what follows."""
    return _STACKED.sub(r"\1", _BREAKS.sub(" ", text)).strip()


def shortened(text: str, most: int) -> str:
    """`text` on one line of at most `most` characters. The middle goes, since names differ at their ends."""
    text, half = one_line(text), (most - 1) // 2
    return text if len(text) <= most else f"{text[:half]}…{text[-half:]}"


def is_blank(text: str) -> bool:
    """Whether a reader would see nothing of `text`."""
    return not _VISIBLE.search(text)


@lru_cache(maxsize=1 << 16)
def original_wording(text: str) -> str:
    """`text` as its author wrote it: no mojibake, and no Wiktionary namespace before a headword."""
    return fix_mojibake(text).removeprefix("Citations:")


@contextmanager
def within(place: object) -> Iterator[None]:
    """Say where a fault lies, on one line: its message may quote a stranger's text."""
    try:
        yield
    except IdiomAlignError as error:
        raise IdiomAlignError(one_line(f"{place}: {error}")[:1500]) from None


def hiragana(text: str) -> str:
    return text.translate(_HIRAGANA)
