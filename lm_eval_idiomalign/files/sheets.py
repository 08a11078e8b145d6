"""Writing tables for people to fill in. Text stays text: no cell becomes a formula or a link."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.files.folders import replacing

Cell = str | int | float | None
MAX_CELL = 32_767
_SEPARATORS = {".csv": ",", ".tsv": "\t"}
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


class SheetColumn(NamedTuple):
    heading: str
    width: int = 30
    to_fill: bool = False
    """Shaded, and formatted as text so that what is typed there stays as it is."""
    choices: Sequence[str] = ()
    """Offered in a drop-down list."""
    hint: str = ""
    """A note on the heading."""


class Sheet(NamedTuple):
    columns: Sequence[SheetColumn]
    rows: Iterable[Sequence[Cell]]


def write_table(path: Path, title: str, sheet: Sheet) -> None:
    """Write xlsx, CSV or TSV, as the suffix says. In the last two, an apostrophe disarms a formula."""
    suffix = path.suffix.lower()
    if suffix == ".xlsx":
        write_workbook(path, {title: sheet})
    elif suffix in _SEPARATORS:
        # Without the byte order mark, Excel does not read UTF-8.
        with replacing(path) as draft, draft.open("w", encoding="utf-8-sig", newline="") as file:
            writer = csv.writer(file, delimiter=_SEPARATORS[suffix])
            writer.writerow(column.heading for column in sheet.columns)
            writer.writerows(map(_disarmed, row) for row in sheet.rows)
    else:
        raise IdiomAlignError(f"{path} must end in .xlsx, .csv or .tsv.")


def write_workbook(path: Path, sheets: Mapping[str, Sheet]) -> None:
    import xlsxwriter

    with replacing(path) as draft, xlsxwriter.Workbook(draft, {"tmpdir": draft.parent}) as book:
        for title, sheet in sheets.items():
            _fill(book, book.add_worksheet(title), sheet, f"{path}, sheet {title!r}")


def _fill(book: Any, page: Any, sheet: Sheet, place: str) -> None:
    text = {"num_format": "@", "valign": "top", "text_wrap": True}
    bold, plain = book.add_format({"bold": True}), book.add_format(text)
    shaded = book.add_format(text | {"bg_color": "#FFF6D5"})
    number = book.add_format({"valign": "top"})
    for index, column in enumerate(sheet.columns):
        page.set_column(index, index, column.width, shaded if column.to_fill else plain)
        page.write_string(0, index, column.heading, bold)
        if column.hint:
            page.write_comment(0, index, column.hint, {"x_scale": 2.5, "y_scale": 1.5})
    row = 0
    for row, cells in enumerate(sheet.rows, 1):
        if row >= page.xls_rowmax:
            raise IdiomAlignError(f"{place} would have more rows than a sheet holds. Ask for fewer.")
        for index, cell in enumerate(cells):
            if isinstance(cell, int | float):
                page.write_number(row, index, cell, number)
            elif cell and len(cell) > MAX_CELL:
                raise IdiomAlignError(
                    f"{place}, row {row + 1}: '{sheet.columns[index].heading}' is longer than the "
                    f"{MAX_CELL:,} characters that a cell holds."
                )
            elif cell:
                page.write_string(row, index, cell)
    for index, column in enumerate(sheet.columns):
        if column.choices and row:
            page.data_validation(1, index, row, index, {"validate": "list", "source": list(column.choices)})
    page.freeze_panes(1, 0)
    page.autofilter(0, 0, row, len(sheet.columns) - 1)


def _disarmed(cell: Cell) -> Cell:
    return f"'{cell}" if isinstance(cell, str) and cell.startswith(_FORMULA_STARTS) else cell
