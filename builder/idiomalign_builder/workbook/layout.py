"""The workbook's two sheets."""

import re
import unicodedata
from collections.abc import Mapping, Sequence

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import OPTION_TYPES
from lm_eval_idiomalign.core.text import comparison_form, digest
from lm_eval_idiomalign.files.columns import Record
from lm_eval_idiomalign.files.sheets import SheetColumn

Layout = tuple[SheetColumn, ...]

RIVALS = ("1", "2", "3")
WRONG_OPTIONS = OPTION_TYPES[1:]
_UNSEEN = re.compile(r"[\s\x00-\x1f\x7f\ufeff]")
_SEAL = SheetColumn("seal", 12, hint="Shows that the row's white cells are as they were exported. Leave it.")

PAIR_COLUMNS = (
    SheetColumn("lang", 6),
    SheetColumn("idiom", 26),
    SheetColumn("gloss", 36),
    SheetColumn("partner_lang", 6),
    SheetColumn("partner", 26),
    SheetColumn("partner_gloss", 36),
    SheetColumn(
        "decision",
        10,
        to_fill=True,
        choices=("accept", "reject", *RIVALS),
        hint="accept or reject the partner, or give a rival's number to take that one instead.",
    ),
    SheetColumn("new_partner", 24, to_fill=True, hint="An idiom to take instead, if no rival is right."),
    SheetColumn("new_gloss", 24, to_fill=True, hint="Its meaning in English. Default: the row's gloss."),
    SheetColumn("score", 7, hint="The cosine of the two glosses."),
    SheetColumn("confirmed", 14, hint="By a third language's idiom, by a person, or stated by a gloss."),
    SheetColumn("model_check", 16, hint="What the model of `build --check-model` said."),
    SheetColumn("decided", 16, hint="Earlier decisions about this idiom."),
    *(
        SheetColumn(f"rival_{number}{part}", width)
        for number in RIVALS
        for part, width in (("", 24), ("_gloss", 32), ("_score", 7))
    ),
    _SEAL,
)

ITEM_COLUMNS = (
    SheetColumn("id", 18),
    SheetColumn("idiom", 26),
    SheetColumn("gloss", 36),
    SheetColumn("reference", 26, hint="The right answer. Correct it on the sheet of pairs."),
    SheetColumn("lt", 26, hint="A literal translation."),
    SheetColumn("lc", 26, hint="An idiom that shares a word or image, with another meaning."),
    SheetColumn("ca", 26, hint="An idiom from a related situation, with another meaning."),
    SheetColumn("decision", 10, to_fill=True, choices=("accept", "reject"), hint="reject drops the item."),
    *(SheetColumn(f"new_{kind}", 24, to_fill=True, hint=f"Replaces {kind}.") for kind in WRONG_OPTIONS),
    SheetColumn("flaws", 20, hint="What the audit finds wrong with the item."),
    SheetColumn("decided", 12),
    _SEAL,
)


_SEALED_BY_020: dict[Layout, Sequence[str]] = {
    PAIR_COLUMNS: (*(column.heading for column in PAIR_COLUMNS[:6]), *(f"rival_{n}" for n in RIVALS)),
    ITEM_COLUMNS: ("id", "reference", *WRONG_OPTIONS),
}


def seal(cells: Mapping[str, object], columns: Layout) -> str:
    """Changes if a white cell is typed over, or a sort parts the row. The letter keeps it text."""
    white = (cells.get(column.heading) for column in columns[:-1] if not column.to_fill)
    text = "|".join("" if cell in (None, "") else str(cell or 0).removesuffix(".0") for cell in white)
    # Saving may change spaces, invisible characters and how a number is written, such as -0.0.
    return "w" + digest(_UNSEEN.sub("", unicodedata.normalize("NFC", text)).replace(",", "."), 8)


def check_seal(record: Record, columns: Layout, instead: str) -> None:
    """Refuse a row whose white cells were changed. A row that a person added has no seal, and passes."""
    found, expected = record["seal"].lower(), seal(record.values, columns)
    if found.startswith("s"):
        expected = "s" + digest([comparison_form(record[name], "") for name in _SEALED_BY_020[columns]], 8)
    if found and found != expected:
        raise IdiomAlignError(
            f"{record.place} is not a row that was exported: a white cell was changed or removed. "
            f"Undo that. {instead}"
        )
