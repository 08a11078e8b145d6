"""An arrangement says which four pairs form each balanced set. The rows of `match` follow from it."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from lm_eval_idiomalign.core.rows import SET_SIZE, MatchItem, Pair, by_direction, grouped_by
from lm_eval_idiomalign.core.text import digest, fix_mojibake


class BalancedSet(NamedTuple):
    pair_ids: tuple[str, ...]
    """Sorted."""
    opaque_from: tuple[str, ...]
    """The source languages of the directions in which the set is opaque."""

    @property
    def language_pair(self) -> str:
        return self.pair_ids[0].partition(":")[0]

    @property
    def id(self) -> str:
        return f"{self.language_pair}:set-{digest(self.pair_ids, 10)}"


def match_items(sets: Iterable[BalancedSet], pairs: Iterable[Pair]) -> list[MatchItem]:
    """The rows by direction, with a set's four side by side. A set that lacks a pair is left out.

    The sets are shuffled, so any prefix is a fair sample. The two directions go through them from opposite
    ends, so their prefixes hold different pairs.
    """
    by_languages = grouped_by(sets, lambda each: each.language_pair)
    items: list[MatchItem] = []
    for rows in by_direction(pairs).values():
        by_id = {pair.pair_id: pair for pair in reversed(rows)}
        own = sorted(by_languages.get(rows[0].language_pair, []), key=lambda each: each.id)
        for each in own if rows[0].source_lang < rows[0].target_lang else reversed(own):
            if all(pair_id in by_id for pair_id in each.pair_ids):
                items += _items(each, [by_id[pair_id] for pair_id in each.pair_ids])
    return items


def _items(arranged: BalancedSet, pairs: Sequence[Pair]) -> Iterator[MatchItem]:
    # Two separate shuffles, so an item's place in its set says nothing of its answer.
    offered = sorted(pairs, key=lambda pair: digest(["option", pair.id]))
    a, b, c, d = (fix_mojibake(pair.target_idiom) for pair in offered)
    set_id = arranged.id
    for pair in sorted(pairs, key=lambda pair: digest(["item", pair.id])):
        yield MatchItem(
            pair.id,
            pair.pair_id,
            pair.source_lang,
            pair.target_lang,
            fix_mojibake(pair.source_idiom),
            set_id,
            (a, b, c, d),
            offered.index(pair),
            pair.source_lang in arranged.opaque_from,
        )


def arrangement_of(items: Iterable[MatchItem]) -> list[BalancedSet]:
    return [
        BalancedSet(
            tuple(sorted({item.pair_id for item in own})),
            tuple(sorted({item.source_lang for item in own if item.opaque})),
        )
        for own in grouped_by(items, lambda item: item.set_id).values()
    ]


def unconfirmed_language_pairs(items: Iterable[MatchItem], pairs: Iterable[Pair]) -> list[str]:
    """The language pairs, such as `de-nl`, whose sets hold pairs that are not confirmed."""
    confirmed = {pair.pair_id for pair in pairs if pair.confirmed}
    return sorted({item.language_pair for item in items if item.pair_id not in confirmed})


@cache
def shipped_arrangement(name: str) -> Sequence[BalancedSet]:
    """The arrangement of `release` or of `demo`."""
    lines = files(__package__).joinpath(f"{name}.sets").read_text("utf-8").splitlines()
    fields = (line.split() for line in lines if not line.startswith("#"))
    return [BalancedSet(tuple(own[:SET_SIZE]), tuple(own[SET_SIZE:])) for own in fields]


def arrangement_lines(sets: Iterable[BalancedSet]) -> list[str]:
    """As `shipped_arrangement` reads them."""
    return [" ".join((*each.pair_ids, *each.opaque_from)) for each in sorted(sets)]
