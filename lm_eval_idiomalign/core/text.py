"""Folding texts for comparison, repairing mojibake, and hashing."""

import hashlib
import unicodedata
from functools import cache, lru_cache

import ftfy
import msgspec
import opencc
import regex

_PLAIN_WORDS = regex.compile(r"[A-Za-z]++(?:[ '][A-Za-z]++)*+")
_APOSTROPHES = regex.compile(r"(?<=\p{L})[’‘ʼ´`](?=\p{L})")
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}]")
_SEPARATORS = regex.compile(r"(?:(?!(?<=\p{L})'\p{L})[\p{P}\s~`])+")
_MISREAD_LEAD_BYTE = regex.compile(r"Ã|[Â-ô][^\x00-\x7f]")
_TRIMMED_A_GRAVE = regex.compile(r"(?<=\p{Ll})Ã$")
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
