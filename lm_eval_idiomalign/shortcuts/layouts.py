"""The order in which an item's four types of option are shown."""

from collections.abc import Iterable, Iterator
from itertools import chain, count, permutations

from msgspec.structs import replace

from lm_eval_idiomalign.core.authors_prompt import render_prompt
from lm_eval_idiomalign.core.rows import OPTION_TYPES, Item, OptionType
from lm_eval_idiomalign.core.text import digest

Layout = tuple[OptionType, ...]

# Six Latin squares that together hold each of the 24 layouts once.
SQUARES = [
    [tuple(first[place ^ row] for place in range(4)) for row in range(4)]
    for first in ((OPTION_TYPES[0], *rest) for rest in permutations(OPTION_TYPES[1:]))
]


def shuffled_squares(seed: str) -> Iterator[list[Layout]]:
    for lap in count():
        for square in sorted(SQUARES, key=lambda square: digest([seed, lap, square[0]])):
            yield sorted(square, key=lambda layout: digest([seed, lap, "row", layout]))


def layouts(seed: str) -> Iterator[Layout]:
    """Endless layouts. Each run of four puts each type at each letter once, so any `--limit` is balanced.

    The order is shuffled, so taking every nth item does not meet the same key each time.
    """
    return chain.from_iterable(shuffled_squares(seed))


def arranged(item: Item, layout: Layout) -> Item:
    """`item` with its options in the order of `layout`, and the prompt that shows them so."""
    options = tuple(item.options[item.option_types.index(kind)] for kind in layout)
    prompt = render_prompt(item.source_idiom, item.source_lang, item.target_lang, options)
    return replace(
        item, options=options, option_types=layout, answer=layout.index("reference"), prompt=prompt
    )


def laid_out(items: Iterable[Item], seed: str) -> Iterator[Item]:
    """One direction's items with balanced positions."""
    return map(arranged, items, layouts(seed))
