"""A row of a source on its way to becoming an item, and the record of those that do not."""

from collections import Counter
from dataclasses import dataclass, field

import msgspec

from lm_eval_idiomalign.lotbench.items import Joke, LotItem, Writer, WrittenBy

FIELDS = WrittenBy.__struct_fields__


@dataclass
class Draft:
    """A field is empty until the source or the writer gives it."""

    place: str
    response: str
    id: str = ""
    lang: str = "en"
    rating: float | None = None
    picture: str = ""
    """Its name in the source; once picked, its path in the set."""
    picture_data: bytes | None = None
    """For a source that holds its pictures itself."""
    caption: str = ""
    answer: str = ""
    explanation: str = ""
    clues: tuple[str, ...] = ()
    chain: str = ""
    weaker: tuple[str, ...] = ()
    literal: str = ""
    """What would fill the blank if there were no joke."""
    writers: dict[str, Writer] = field(default_factory=dict)
    """For the fields that are not by a person."""

    def joke(self) -> Joke:
        return Joke(**{name: getattr(self, name) for name in Joke.__struct_fields__})

    def item(self) -> LotItem:
        writers = {name: self.writers.get(name, "person") for name in FIELDS if getattr(self, name)}
        return LotItem(
            **msgspec.structs.asdict(self.joke()),
            picture=self.picture or None,
            clues=self.clues,
            weaker=self.weaker,
            written_by=WrittenBy(**writers),
        )


class Unusable(Exception):
    """Why a row, or a reply of the writer, cannot be used."""

    def __init__(self, reason: str, detail: str = "") -> None:
        self.reason, self.detail = reason, detail


class Drop(msgspec.Struct, omit_defaults=True):
    row: str
    reason: str
    response: str
    answer: str = ""
    detail: str = ""


class Drops(list[Drop]):
    def add(self, draft: Draft, why: Unusable) -> None:
        self.append(Drop(draft.place, why.reason, draft.response, draft.answer, why.detail))

    def lines(self) -> list[str]:
        counts = Counter(drop.reason for drop in self)
        return [f"{count:>8,} dropped: {reason}" for reason, count in counts.most_common()]
