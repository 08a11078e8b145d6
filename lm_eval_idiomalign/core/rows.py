"""The rows of a dataset. Their fields are the columns of a dataset repo."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, Literal, TypeVar

import msgspec

from lm_eval_idiomalign.core.authors_prompt import LETTERS, render_prompt
from lm_eval_idiomalign.core.text import digest, fix_mojibake, original_wording

CONFIGS = ("pairs", "pairs_extra", "mcq", "mcq_clean", "match")
PAIR_TEXTS = ("source_idiom", "target_idiom", "source_gloss", "target_gloss")
SET_SIZE = len(LETTERS)
OptionType = Literal["reference", "lt", "lc", "ca"]
OPTION_TYPES: tuple[OptionType, ...] = ("reference", "lt", "lc", "ca")


class Row(msgspec.Struct, frozen=True, gc=False):
    id: str
    pair_id: str
    source_lang: str
    target_lang: str
    source_idiom: str

    @property
    def direction(self) -> str:
        return f"{self.source_lang}_{self.target_lang}"

    @property
    def language_pair(self) -> str:
        """`de-en`, in either direction."""
        return "-".join(sorted((self.source_lang, self.target_lang)))


class Pair(Row, frozen=True, gc=False):
    """One direction of an alignment."""

    target_idiom: str
    source_gloss: str
    target_gloss: str
    score: float | None = None
    confirmed: bool = False
    """A third language's idiom is paired with both, a person accepted the pair, or it is `stated`."""
    stated: bool = False
    """The builder paired them because a gloss names the partner, or both name one English idiom."""


class Item(Row, frozen=True, gc=False):
    """A multiple-choice question."""

    options: tuple[str, str, str, str]
    option_types: tuple[OptionType, OptionType, OptionType, OptionType]
    answer: int
    """The key. In the authors' release it may name a duplicate of the reference."""
    prompt: str

    def __post_init__(self) -> None:
        if len(set(self.option_types)) != len(OPTION_TYPES):
            raise ValueError("option_types must hold reference, lt, lc and ca once each")
        if self.answer not in range(len(LETTERS)) or self.options[self.answer] != self.reference:
            raise ValueError("the answer does not name the reference option")

    @property
    def reference(self) -> str:
        return self.options[self.option_types.index("reference")]


class MatchItem(Row, frozen=True, gc=False):
    """One of the four items of a balanced set, in one of the set's two directions."""

    set_id: str
    """The same in both directions."""
    options: tuple[str, str, str, str]
    answer: int
    opaque: bool
    """A matcher that works word for word gets at most one of the set's items in this direction."""

    def __post_init__(self) -> None:
        if self.answer not in range(len(LETTERS)):
            raise ValueError("the answer does not name an option")

    @property
    def prompt(self) -> str:
        return render_prompt(self.source_idiom, self.source_lang, self.target_lang, self.options)


class Answers(msgspec.Struct, frozen=True, gc=False):
    """The idioms that count as right for the pair's row with this id."""

    id: str
    accepted: tuple[str, ...]


R = TypeVar("R", bound=Row)
T = TypeVar("T")
K = TypeVar("K")


_ROW_COLUMNS = ("id", "pair_id", "source_lang", "target_lang", "source_idiom")
_HASHED_COLUMNS = {
    Pair: (*_ROW_COLUMNS, "target_idiom", "source_gloss", "target_gloss", "score"),
    Item: (*_ROW_COLUMNS, "options", "option_types", "answer", "prompt"),
    MatchItem: (*_ROW_COLUMNS, "set_id", "options", "answer", "opaque"),
}


def row_type(config: str) -> type[Any]:
    """The type of a config's rows. A config that is named after a language pair holds pairs."""
    types: dict[str, type] = {"mcq": Item, "mcq_clean": Item, "match": MatchItem, "answers": Answers}
    return types.get(config, Pair)


def rows_digest(rows: Iterable[Row]) -> str:
    """The hash that signatures record. Never add to its columns: stored results would lose their data."""

    def hashed(row: Row) -> dict[str, object]:
        columns = next(names for kind, names in _HASHED_COLUMNS.items() if isinstance(row, kind))
        return {name: getattr(row, name) for name in columns}

    return digest([hashed(row) for row in rows])


def row_ids(source_lang: str, source_idiom: str, target_lang: str, target_idiom: str) -> tuple[str, str]:
    """A row's `id` and `pair_id`. They come from its content, so they survive a rebuild."""
    first, second = sorted([(source_lang, source_idiom), (target_lang, target_idiom)])
    key = digest([first, second], 10)
    return f"{source_lang}_{target_lang}:{key}", f"{first[0]}-{second[0]}:{key}"


def both_directions(
    langs: tuple[str, str], idioms: tuple[str, str], glosses: tuple[str, str], score: float | None = None
) -> tuple[Pair, Pair]:
    row_id, pair_id = row_ids(langs[0], idioms[0], langs[1], idioms[1])
    reverse_id = f"{langs[1]}_{langs[0]}:{row_id.partition(':')[2]}"
    return (
        Pair(row_id, pair_id, *langs, *idioms, *glosses, score),
        Pair(reverse_id, pair_id, *langs[::-1], *idioms[::-1], *glosses[::-1], score),
    )


def with_confirmed(pairs: Sequence[Pair]) -> list[Pair]:
    """Mark each pair whose idioms are both paired with one idiom of a third language. Earlier marks stay."""
    partners: defaultdict[tuple[str, str], set[tuple[str, str]]] = defaultdict(set)
    for pair in pairs:
        source, target = (pair.source_lang, pair.source_idiom), (pair.target_lang, pair.target_idiom)
        partners[source].add(target)
        partners[target].add(source)
    return [
        msgspec.structs.replace(pair, confirmed=True)
        if partners[pair.source_lang, pair.source_idiom] & partners[pair.target_lang, pair.target_idiom]
        else pair
        for pair in pairs
    ]


def with_unique_ids(rows: Iterable[R]) -> list[R]:
    """Number the later copies of a repeated row."""
    seen: dict[str, int] = {}
    unique = []
    for row in rows:
        copy = seen[row.id] = seen.get(row.id, 0) + 1
        unique.append(row if copy == 1 else msgspec.structs.replace(row, id=f"{row.id}.{copy}"))
    return unique


def grouped_by(values: Iterable[T], key: Callable[[T], K]) -> dict[K, list[T]]:
    groups: dict[K, list[T]] = {}
    for value in values:
        groups.setdefault(key(value), []).append(value)
    return groups


def firsts(values: Iterable[T], key: Callable[[T], Hashable]) -> list[T]:
    """The first value with each key."""
    return [group[0] for group in grouped_by(values, key).values()]


def by_direction(rows: Iterable[R]) -> dict[str, list[R]]:
    return dict(sorted(grouped_by(rows, lambda row: row.direction).items()))


def subgroup(target_lang: str) -> str:
    """The paper's three groups of directions."""
    return f"{target_lang}_target" if target_lang in ("en", "zh") else "other_target"


def in_sets(values: Sequence[T]) -> Iterator[Sequence[T]]:
    return (values[start : start + SET_SIZE] for start in range(0, len(values), SET_SIZE))


def repaired(pair: Pair) -> Pair:
    """Without mojibake. Its id stays that of the dataset's row."""
    return msgspec.structs.replace(pair, **{name: fix_mojibake(getattr(pair, name)) for name in PAIR_TEXTS})


def with_original_wording(pair: Pair) -> Pair:
    """The pair that is asked and scored. Its id stays that of the dataset's row."""
    return msgspec.structs.replace(
        pair,
        source_idiom=original_wording(pair.source_idiom),
        target_idiom=original_wording(pair.target_idiom),
        source_gloss=original_wording(pair.source_gloss),
    )
