"""The clean set: multiple-choice items with their known surface shortcuts removed."""

import math
from collections.abc import Iterator, Sequence
from fractions import Fraction

from msgspec.structs import replace

from lm_eval_idiomalign.core.rows import OPTION_TYPES, Item, by_direction, firsts
from lm_eval_idiomalign.core.text import digest, fix_mojibake
from lm_eval_idiomalign.shortcuts.flaws import item_flaws, question
from lm_eval_idiomalign.shortcuts.form import uniform_option
from lm_eval_idiomalign.shortcuts.layouts import arranged
from lm_eval_idiomalign.shortcuts.positions import fair_layouts
from lm_eval_idiomalign.shortcuts.selection import selection
from lm_eval_idiomalign.shortcuts.tally import by_subgroup

KEEP_AT_LEAST = Fraction(7, 10)
"""Selection stops at this share of a subgroup's items, even if a shortcut remains."""


def clean_items(items: Sequence[Item]) -> list[Item]:
    """The clean set of `items`, by direction and then in hashed order, whatever order they came in."""
    clean = (item for group in by_subgroup(items).values() for item in _clean_subgroup(group))
    return [item for rows in by_direction(clean).values() for item in rows]


def _clean_subgroup(items: Sequence[Item]) -> Iterator[Item]:
    # Hashed order makes the first items of a direction, which `--limit` takes, a fair sample of it.
    shuffled = sorted(
        map(_with_uniform_options, items), key=lambda item: (item.direction, digest(item.id), item.options)
    )
    sound = firsts((item for item in shuffled if not item_flaws(item)), question)
    if sound:
        kept, close_calls = selection(sound, at_least=math.ceil(KEEP_AT_LEAST * len(items)))
        yield from map(arranged, kept, fair_layouts([item.direction for item in kept], close_calls))


def _with_uniform_options(item: Item) -> Item:
    """With the options in the order of their types, so that nothing depends on where they stood."""
    by_type = dict(zip(item.option_types, item.options, strict=True))
    options = tuple(uniform_option(by_type[kind], item.target_lang) for kind in OPTION_TYPES)
    source = " ".join(fix_mojibake(item.source_idiom).split())
    return replace(item, source_idiom=source, options=options, option_types=OPTION_TYPES, answer=0)
