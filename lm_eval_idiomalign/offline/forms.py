"""The table that a person or a translation system fills in."""

from collections.abc import Iterable, Iterator
from pathlib import Path

import regex

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import Reply
from lm_eval_idiomalign.core.secrets import hider
from lm_eval_idiomalign.core.text import comparison_form, original_wording
from lm_eval_idiomalign.files.columns import Record
from lm_eval_idiomalign.files.sheets import Sheet, SheetColumn, write_table
from lm_eval_idiomalign.files.tables import ERROR_VALUE, read_table
from lm_eval_idiomalign.offline.replies import Returned
from lm_eval_idiomalign.offline.requests import Order

SUFFIXES = (".csv", ".tsv", ".xlsx")
SHOWN = ("unstated", "prompt", "idiom")
"""What the filler of a table was given."""
_COLUMNS = (
    SheetColumn("id", 20),
    SheetColumn("source_lang", 12),
    SheetColumn("target_lang", 12),
    SheetColumn("source_idiom"),
    SheetColumn("prompt", 80),
    SheetColumn(
        "reply", to_fill=True, hint="Write ? if you do not know. An empty cell counts as not yet asked."
    ),
)
_ALIASES = {"answer": "reply", "response": "reply", "translation": "reply"}
_NOT_WORDS = regex.compile(r"[^\p{L}\p{N}]+")

# A code page turns each letter that it lacks into "?". One alone, or any after a word, is punctuation.
_LOST_TEXT = regex.compile(r"(?<![\w?])\?(?:[^\w?]?\?)+|\w{0,10}(?:\?(?=\p{L})|\ufffd)\w{0,10}")


def write_form(order: Order, numbers: Iterable[int], path: Path) -> None:
    rows = ([order.id(number), *_shown(order, number).values(), ""] for number in numbers)
    write_table(path, "requests", Sheet(_COLUMNS, rows))


def read_form(path: Path) -> list[Record]:
    return read_table(path, ("id", "reply"), ("source_idiom", "prompt"), _ALIASES)


def filled_in(order: Order, records: Iterable[Record]) -> Iterator[Returned]:
    hide = hider()
    for record in records:
        number, attempt = order.locate(record.need("id"), record.place)
        for column, due in _shown(order, number).items():
            if (text := record.values.get(column)) and text != due.strip() and _words(text) != _words(due):
                raise IdiomAlignError(
                    f"{record.place}: '{column}' is not the one that {record['id']} asked, so the reply is "
                    "for another prompt. Was it edited, sorted apart from its id, or saved in another "
                    "encoding?"
                )
        if ERROR_VALUE.fullmatch(record["reply"]):
            raise IdiomAlignError(
                f"{record.place}: 'reply' holds the error {record['reply']}. Retype or empty it."
            )
        if lost := _LOST_TEXT.search(record["reply"]):
            raise IdiomAlignError(
                f"{record.place}: 'reply' has {lost[0][:20]!r}, so it seems to have lost letters when it was "
                "saved. Save the original as 'CSV UTF-8' or as xlsx. If the marks are meant, write a single "
                "?, with a space before the next word."
            )
        if record["reply"]:
            yield Returned(number, attempt, record.place, Reply(hide(record["reply"])))


def check_shown(order: Order, shown: str) -> None:
    if order.is_batch or shown not in SHOWN:
        raise IdiomAlignError(f"--shown is for a table, and is one of: {', '.join(SHOWN)}.")
    for part in order.parts if shown == "idiom" else ():
        if part.task.prompt.conditions != ("nogloss",):
            raise IdiomAlignError(
                f"{part.task.name} cannot be answered from the idiom alone. For a translation system, export "
                "gidiomalign_gen_nogloss."
            )


def _shown(order: Order, number: int) -> dict[str, str]:
    """A request's columns in the table. They show nothing that its prompt withholds."""
    (part, _, row), [prompt] = order.origins[number], order.turns[number]
    place, blind = part.task.data.place(row), getattr(part.task.prompt, "blind", False)
    idiom = "" if blind else original_wording(getattr(row, "source_idiom", ""))
    return {"source_lang": place.source, "target_lang": place.target, "source_idiom": idiom, "prompt": prompt}


def _words(text: str) -> str:
    """The letters and digits of `text`, since a spreadsheet may change its spaces and quotation marks."""
    return _NOT_WORDS.sub("", comparison_form(text, ""))
