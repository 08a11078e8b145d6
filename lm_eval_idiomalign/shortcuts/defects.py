"""Counting what is wrong with a config's rows."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from typing import Any, Literal, TypeVar

import msgspec
import regex

from lm_eval_idiomalign.core.authors_prompt import LETTERS
from lm_eval_idiomalign.core.rows import PAIR_TEXTS, Item, MatchItem, Pair, Row, firsts, repaired
from lm_eval_idiomalign.core.text import comparison_form, fix_mojibake
from lm_eval_idiomalign.shortcuts import flaws

R = TypeVar("R", bound=Row)

_POINTER = regex.compile(r"(?:synonym|alternative (?:form|spelling)) of\b", regex.I)
_EXAMPLES = 3
_ERRORS = {
    "repeated_id": "The id is an earlier row's",
    "repeated_idiom": "The idiom appears twice in one language pair",
    "blank": "An idiom, a gloss or an option is blank",
    "mojibake": "Text is garbled (mojibake)",
    "page_title": 'An idiom is a wiki page\'s title ("Citations:...")',
    "unbalanced": "It is not one of four items that share their options, each right once",
    "repeated_text": "Two of its five idioms are the same (folded)",
    "repeated_reference": "The reference's text is also a distractor",
    "repeated_reference_folded": "The reference's text is also a distractor (folded)",
    "key_names_duplicate": "The key names that duplicate, not the reference",
    "repeated_distractor": "Two distractors are the same (folded)",
    "source_is_option": "The source idiom is one of the options",
    "source_is_option_folded": "The source idiom is one of the options (folded)",
    "repeated_question": "The source idiom is asked twice in one direction",
    "writers_note": "A distractor carries its writer's note",
    "mixed_alphabets": "A distractor is partly in another alphabet",
    "prompt_differs": "The prompt does not show the item's idiom and options",
}
_WARNINGS = {
    "gloss_leak": "The source gloss gives the answer away (folded)",
    "gloss_holds_answer": "The source gloss holds the English answer word for word",
    "same_idiom": "Source equals target",
    "same_idiom_folded": "Source equals target (folded)",
    "pointer_gloss": 'The gloss is a pointer ("Synonym of...", "Alternative form of...")',
    "stray_space": "An option starts or ends with a space",
}


class Defect(msgspec.Struct, frozen=True):
    name: str
    description: str
    severity: Literal["error", "warning"]
    """An error fails the audit."""
    count: int
    of: int
    unit: str
    examples: list[str]
    """Ids of the first rows that have it."""


def _counted(rows: Sequence[R], unit: str, **checks: Callable[[R], object]) -> list[Defect]:
    # A row meets all checks at once, while its folded texts are still in the cache.
    results = [tuple(bool(has_it(row)) for has_it in checks.values()) for row in rows]
    found = []
    for name, hits in zip(checks, zip(*results, strict=True), strict=False):
        ids, told = [row.id for row in compress(rows, hits)], (_ERRORS | _WARNINGS)[name]
        severity: Any = "error" if name in _ERRORS else "warning"
        found.append(Defect(name, told, severity, len(ids), len(rows), unit, ids[:_EXAMPLES]))
    return found


def _repeats(key: Callable[[R], Hashable]) -> Callable[[R], bool]:
    """A test that holds for each row whose key it has met before."""
    seen: Counter[Hashable] = Counter()

    def is_repeat(row: R) -> bool:
        seen[key(row)] += 1
        return seen[key(row)] > 1

    return is_repeat


def _garbled(item: Item | MatchItem) -> bool:
    return any(fix_mojibake(text) != text for text in (item.source_idiom, *item.options))


def _same_idiom(pair: Pair) -> bool:
    lang = "zh" if "zh" in (pair.source_lang, pair.target_lang) else pair.target_lang
    return comparison_form(pair.source_idiom, lang) == comparison_form(pair.target_idiom, lang)


def pair_defects(rows: Sequence[Pair]) -> list[Defect]:
    """`rows` hold each pair in both directions."""
    found = _counted(
        rows,
        "rows",
        repeated_id=_repeats(lambda row: row.id),
        repeated_idiom=_repeats(lambda row: (row.direction, row.source_idiom)),
        gloss_leak=flaws.gloss_leaks,
    )
    found += _counted(
        [row for row in rows if row.target_lang == "en"],
        "rows into English",
        gloss_holds_answer=lambda row: row.target_idiom.lower() in row.source_gloss.lower(),
    )
    found += _counted(
        firsts(rows, lambda row: row.pair_id),
        "pairs",
        blank=lambda pair: not all(getattr(pair, text).strip() for text in PAIR_TEXTS),
        mojibake=lambda pair: repaired(pair) != pair,
        page_title=lambda pair: any(map(flaws.is_page_title, (pair.source_idiom, pair.target_idiom))),
        same_idiom=lambda pair: pair.source_idiom == pair.target_idiom,
        same_idiom_folded=_same_idiom,
    )
    entries = firsts(rows, lambda row: (row.source_lang, row.source_idiom, row.source_gloss))
    return found + _counted(entries, "entries", pointer_gloss=lambda row: _POINTER.match(row.source_gloss))


def _repeats_text(item: MatchItem) -> bool:
    idioms = [comparison_form(text, "zh") for text in (item.source_idiom, *item.options)]
    return len(set(idioms)) < len(idioms)


def set_defects(items: Sequence[MatchItem]) -> list[Defect]:
    """The first check is the proof of balance."""
    unbalanced = set(flaws.unbalanced_items(items))
    return _counted(
        items,
        "items",
        unbalanced=lambda item: item in unbalanced,
        repeated_id=_repeats(lambda item: item.id),
        repeated_text=_repeats_text,
        mojibake=_garbled,
    )


def _prompt_differs(item: Item) -> bool:
    shown = [f"{letter}. {option}" for letter, option in zip(LETTERS, item.options, strict=True)]
    return not all(text in item.prompt for text in (item.source_idiom, *shown))


def item_defects(items: Sequence[Item]) -> list[Defect]:
    return _counted(
        items,
        "items",
        repeated_reference=lambda item: item.options.count(item.reference) > 1,
        repeated_reference_folded=flaws.repeats_reference,
        key_names_duplicate=lambda item: item.option_types[item.answer] != "reference",
        repeated_distractor=flaws.repeats_distractor,
        source_is_option=lambda item: item.source_idiom in item.options,
        source_is_option_folded=flaws.offers_source,
        repeated_question=_repeats(flaws.question),
        repeated_id=_repeats(lambda item: item.id),
        blank=flaws.has_blank,
        mojibake=_garbled,
        page_title=flaws.has_page_title,
        writers_note=flaws.has_note,
        mixed_alphabets=flaws.mixes_alphabets,
        prompt_differs=_prompt_differs,
        stray_space=lambda item: any(option != option.strip() for option in item.options),
    )
