"""Counting what is wrong with a config's rows."""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from itertools import compress
from typing import Literal, TypeVar

import msgspec
import regex

from lm_eval_idiomalign.core.authors_prompt import LETTERS
from lm_eval_idiomalign.core.rows import Item, MatchItem, Pair, Row, firsts, repaired
from lm_eval_idiomalign.core.text import comparison_form, fix_mojibake
from lm_eval_idiomalign.shortcuts import flaws
from lm_eval_idiomalign.shortcuts.flaws import gloss_leaks, unbalanced_items

R = TypeVar("R", bound=Row)
Severity = Literal["error", "warning"]

_POINTER = regex.compile(r"(?:synonym|alternative (?:form|spelling)) of\b", regex.I)
_EXAMPLES = 3


class Defect(msgspec.Struct, frozen=True):
    name: str
    description: str
    severity: Severity
    """An error fails the audit."""
    count: int
    of: int
    unit: str
    examples: list[str]
    """Ids of the first rows that have it."""


def _counted(
    rows: Sequence[R], unit: str, *checks: tuple[str, Severity, str, Callable[[R], object]]
) -> list[Defect]:
    # A row meets all checks at once, while its folded texts are still in the cache.
    results = [tuple(bool(has_it(row)) for _, _, _, has_it in checks) for row in rows]
    found = []
    for (name, severity, description, _), hits in zip(checks, zip(*results, strict=True), strict=False):
        ids = [row.id for row in compress(rows, hits)]
        found.append(Defect(name, description, severity, len(ids), len(rows), unit, ids[:_EXAMPLES]))
    return found


def _repeats(key: Callable[[R], Hashable]) -> Callable[[R], bool]:
    """A test that holds for each row whose key it has met before."""
    seen: Counter[Hashable] = Counter()

    def is_repeat(row: R) -> bool:
        seen[key(row)] += 1
        return seen[key(row)] > 1

    return is_repeat


def _garbled(*texts: str) -> bool:
    return any(fix_mojibake(text) != text for text in texts)


def _same_idiom(pair: Pair) -> bool:
    lang = "zh" if "zh" in (pair.source_lang, pair.target_lang) else pair.target_lang
    return comparison_form(pair.source_idiom, lang) == comparison_form(pair.target_idiom, lang)


def pair_defects(rows: Sequence[Pair]) -> list[Defect]:
    """`rows` hold each pair in both directions."""
    found = _counted(
        rows,
        "rows",
        ("repeated_id", "error", "The id is an earlier row's", _repeats(lambda row: row.id)),
        (
            "repeated_idiom",
            "error",
            "The idiom appears twice in one language pair",
            _repeats(lambda row: (row.direction, row.source_idiom)),
        ),
        ("gloss_leak", "warning", "The source gloss gives the answer away (folded)", gloss_leaks),
    )
    found += _counted(
        [row for row in rows if row.target_lang == "en"],
        "rows into English",
        (
            "gloss_holds_answer",
            "warning",
            "The source gloss holds the English answer word for word",
            lambda row: row.target_idiom.lower() in row.source_gloss.lower(),
        ),
    )
    found += _counted(
        firsts(rows, lambda row: row.pair_id),
        "pairs",
        (
            "blank",
            "error",
            "An idiom or a gloss is blank",
            lambda p: (
                not all(map(str.strip, (p.source_idiom, p.target_idiom, p.source_gloss, p.target_gloss)))
            ),
        ),
        (
            "mojibake",
            "error",
            "Text is garbled (mojibake)",
            lambda p: repaired(p) != p,
        ),
        (
            "page_title",
            "error",
            'An idiom is a wiki page\'s title ("Citations:...")',
            lambda p: flaws.is_page_title(p.source_idiom) or flaws.is_page_title(p.target_idiom),
        ),
        ("same_idiom", "warning", "Source equals target", lambda p: p.source_idiom == p.target_idiom),
        ("same_idiom_folded", "warning", "Source equals target (folded)", _same_idiom),
    )
    found += _counted(
        firsts(rows, lambda row: (row.source_lang, row.source_idiom, row.source_gloss)),
        "entries",
        (
            "pointer_gloss",
            "warning",
            'The gloss is a pointer ("Synonym of...", "Alternative form of...")',
            lambda row: _POINTER.match(row.source_gloss),
        ),
    )
    return found


def set_defects(items: Sequence[MatchItem]) -> list[Defect]:
    """The first check is the proof of balance."""
    unbalanced = set(unbalanced_items(items))

    def idioms(item: MatchItem) -> list[str]:
        return [comparison_form(text, "zh") for text in (item.source_idiom, *item.options)]

    return _counted(
        items,
        "items",
        (
            "unbalanced",
            "error",
            "It is not one of four items that share their options, each right once",
            lambda item: item in unbalanced,
        ),
        ("repeated_id", "error", "The id is an earlier row's", _repeats(lambda item: item.id)),
        (
            "repeated_text",
            "error",
            "Two of its five idioms are the same (folded)",
            lambda item: len(set(idioms(item))) < len(idioms(item)),
        ),
        ("mojibake", "error", "Text is garbled (mojibake)", lambda i: _garbled(i.source_idiom, *i.options)),
    )


def _prompt_differs(item: Item) -> bool:
    shown = [f"{letter}. {option}" for letter, option in zip(LETTERS, item.options, strict=True)]
    return not all(text in item.prompt for text in (item.source_idiom, *shown))


def item_defects(items: Sequence[Item]) -> list[Defect]:
    return _counted(
        items,
        "items",
        (
            "repeated_reference",
            "error",
            "The reference's text is also a distractor",
            lambda item: item.options.count(item.reference) > 1,
        ),
        (
            "repeated_reference_folded",
            "error",
            "The reference's text is also a distractor (folded)",
            flaws.repeats_reference,
        ),
        (
            "key_names_duplicate",
            "error",
            "The key names that duplicate, not the reference",
            lambda item: item.option_types[item.answer] != "reference",
        ),
        ("repeated_distractor", "error", "Two distractors are the same (folded)", flaws.repeats_distractor),
        (
            "source_is_option",
            "error",
            "The source idiom is one of the options",
            lambda item: item.source_idiom in item.options,
        ),
        (
            "source_is_option_folded",
            "error",
            "The source idiom is one of the options (folded)",
            flaws.offers_source,
        ),
        (
            "repeated_question",
            "error",
            "The source idiom is asked twice in one direction",
            _repeats(flaws.question),
        ),
        ("repeated_id", "error", "The id is an earlier item's", _repeats(lambda item: item.id)),
        ("blank", "error", "The source idiom or an option is blank", flaws.has_blank),
        ("mojibake", "error", "Text is garbled (mojibake)", lambda i: _garbled(i.source_idiom, *i.options)),
        ("page_title", "error", 'An idiom is a wiki page\'s title ("Citations:...")', flaws.has_page_title),
        ("writers_note", "error", "A distractor carries its writer's note", flaws.has_note),
        ("mixed_alphabets", "error", "A distractor is partly in another alphabet", flaws.mixes_alphabets),
        ("prompt_differs", "error", "The prompt does not show the item's idiom and options", _prompt_differs),
        (
            "stray_space",
            "warning",
            "An option starts or ends with a space",
            lambda item: any(option != option.strip() for option in item.options),
        ),
    )
