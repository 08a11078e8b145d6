"""The one way in which texts are compared and fingerprinted."""

import hashlib
import unicodedata
from functools import cache, lru_cache

import ftfy
import msgspec
import opencc
import regex

_APOSTROPHES = regex.compile(r"(?<=\p{L})[’‘ʼ´`](?=\p{L})")
_INVISIBLE = regex.compile(r"[\p{Cf}\p{Variation_Selector}]")
_SEPARATORS = regex.compile(r"(?:(?!(?<=\p{L})'\p{L})[\p{P}\s~`])+")
_TRIMMED_A_GRAVE = regex.compile(r"(?<=\p{Ll})Ã$")
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}ー]"
_NEEDLESS_SPACE = regex.compile(rf"(?<={_UNSPACED}) | (?={_UNSPACED})")


@cache
def _converter(config: str) -> opencc.OpenCC:
    return opencc.OpenCC(config)


def simplified(text: str) -> str:
    return _converter("t2s").convert(text)


def traditional(text: str) -> str:
    return _converter("s2t").convert(text)


def repaired(text: str) -> str:
    """`text` without mojibake: the release spells many French idioms like `acte manquÃ©`."""
    # A garbled "à" ends in a no-break space, which trimming has removed from the end of a text.
    return text if text.isascii() else ftfy.fix_encoding(_TRIMMED_A_GRAVE.sub("Ã\xa0", text))


@lru_cache(maxsize=1 << 17)
def fold(text: str, lang: str) -> str:
    """`text` without differences of Unicode form, width, case, punctuation and, in Chinese, script."""
    text = _APOSTROPHES.sub("'", _INVISIBLE.sub("", text))
    text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold())
    text = _NEEDLESS_SPACE.sub("", _SEPARATORS.sub(" ", text).strip())
    return simplified(text) if lang == "zh" else text


def digest(value: object, length: int = 16) -> str:
    """A fingerprint of anything JSON can hold; the same on every machine."""
    return hashlib.sha256(msgspec.json.encode(value, order="sorted")).hexdigest()[:length]
