"""Whether an answer is plainly not in the target language. In doubt, it passes."""

import copy
from functools import cache, lru_cache

import langcodes
import regex
from py3langid.langid import MODEL_FILE, LanguageIdentifier

from lm_eval_idiomalign.core.languages import CORE, EXTRA
from lm_eval_idiomalign.core.text import comparison_form, traditional

# How far, in log-likelihood, a rival must lead. English is the likeliest, and the easiest to tell.
_MARGIN = 6.0
_ENGLISH_MARGIN = 2.0

_LETTER = regex.compile(r"\p{L}")
_SCRIPTS = {"Hans": "Han", "Hant": "Han", "Jpan": "Han Hiragana Katakana", "Kore": "Hangul Han"}
# Wiktionary lists some Vietnamese idioms in Han characters; Serbian has two alphabets.
_SECOND_SCRIPT = {"vi": "Han", "sr": "Latn"}
_HAN = regex.compile(r"\p{Han}")
_KANA = regex.compile(r"[\p{Hiragana}\p{Katakana}]")


@cache
def script_pattern(lang: str) -> str:
    """A character class for the letters that `lang` is written in."""
    script = langcodes.Language.get(lang).maximize().script or "Latn"
    names = f"{_SCRIPTS.get(script, script)} {_SECOND_SCRIPT.get(lang, '')}".split()
    return "[" + "".join(rf"\p{{scx={name}}}" for name in names) + "]"


@cache
def _own_letter(lang: str) -> regex.Pattern[str]:
    return regex.compile(rf"(?=\p{{L}}){script_pattern(lang)}")


@cache
def written_in_latin(lang: str) -> bool:
    return bool(_own_letter(lang).match("a"))


@lru_cache(maxsize=1 << 16)
def off_target(answer: str, target_lang: str, source_lang: str) -> bool:
    text = comparison_form(answer, target_lang)
    letters, own = len(_LETTER.findall(text)), len(_own_letter(target_lang).findall(text))
    # One Han character says as much as three letters do.
    if not own or own * (1 if written_in_latin(target_lang) else 3) < letters - own:
        return True
    if target_lang == "zh":
        return bool(_KANA.search(text))
    if target_lang in ("ja", "ko", "vi") and len(_HAN.findall(text)) == letters:
        return _only_chinese(text)
    return _outscored(text, target_lang, source_lang)


def _only_chinese(text: str) -> bool:
    """Han characters alone fit several languages, unless one is a simplification that only China made."""
    return any(not char.encode("shift_jis_2004", "ignore") and traditional(char) != char for char in text)


def _outscored(text: str, target_lang: str, source_lang: str) -> bool:
    identifier = _identifier(target_lang, source_lang)
    if identifier is None:
        return False
    scores = dict(identifier.rank(f" {text} "))
    own = scores[target_lang]
    return any(score - own > (_ENGLISH_MARGIN if lang == "en" else _MARGIN) for lang, score in scores.items())


@cache
def _model() -> LanguageIdentifier:
    return LanguageIdentifier.from_model_file(MODEL_FILE)


@cache
def _identifier(target_lang: str, source_lang: str) -> LanguageIdentifier | None:
    """It chooses among the benchmark's languages in the target's script; None if there is no choice."""
    known = set(_model().labels)
    script = script_pattern(target_lang)
    rivals = {
        lang
        for lang in {*CORE, *EXTRA, source_lang, target_lang} & known
        if script_pattern(lang) == script or (written_in_latin(lang) and written_in_latin(target_lang))
    }
    return _restricted(frozenset(rivals)) if target_lang in known and len(rivals) > 1 else None


@cache
def _restricted(langs: frozenset[str]) -> LanguageIdentifier:
    identifier = copy.copy(_model())
    identifier.set_languages(sorted(langs))
    return identifier
