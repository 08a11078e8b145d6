"""The proof that the rows of `match` are balanced: what each set must satisfy."""

from collections.abc import Iterator, Sequence

from lm_eval_idiomalign.data.rows import MatchItem, by_direction
from lm_eval_idiomalign.data.sets import SET_SIZE
from lm_eval_idiomalign.match.metrics import in_sets


def is_balanced(items: Sequence[MatchItem]) -> bool:
    """Whether these items differ only in the source idiom, and each of their options is right once."""
    shared = {(item.set_id, item.direction, item.options, item.opaque) for item in items}
    return (
        len(shared) == 1
        and sorted(item.answer for item in items) == list(range(SET_SIZE))
        and len(set(items[0].options)) == len({item.source_idiom for item in items}) == SET_SIZE
    )


def unbalanced_items(items: Sequence[MatchItem]) -> Iterator[MatchItem]:
    """Those that do not stand with their neighbours in a balanced set."""
    for own in by_direction(items).values():
        for four in in_sets(own):
            if not is_balanced(four):
                yield from four
