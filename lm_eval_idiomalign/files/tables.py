"""Reading people's tables: CSV, TSV, xlsx and JSON Lines, as they are really saved."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec
import regex

from lm_eval_idiomalign.core.errors import IdiomAlignError, log
from lm_eval_idiomalign.files.columns import (
    HEADER_WITHIN,
    MAX_ROWS,
    Columns,
    NumberedRows,
    Record,
    TableHeader,
    find_header,
    nearest_header,
    too_many_rows,
)
from lm_eval_idiomalign.files.failures import failing

MAX_BYTES = 256 << 20
ERROR_VALUE = regex.compile(r"#[¡¿]?\p{Lu}[\p{Lu}\d/_]+[!?]?|\p{L}+ ?[:：] ?5[0-4]\d")
"""A whole cell with Excel's #VALUE! or LibreOffice's Err:509. Both programs translate the words."""
_SHEET_ROWS = 1 << 20


def read_table(
    path: Path,
    required: Sequence[str],
    optional: Sequence[str] = (),
    aliases: Mapping[str, str] | None = None,
) -> list[Record]:
    """The rows of a table, at least one. `aliases` maps other headings to the columns asked for."""
    return list(read_records(path, Columns(required, optional, aliases or {})))


def read_records(path: Path, *kinds: Columns) -> Iterator[Record]:
    """`read_table`, a row at a time. The file, or each of its sheets, is the first of `kinds` that fits."""
    if not path.is_file():
        raise IdiomAlignError(f"{path} is not a file." if path.exists() else f"{path} does not exist.")
    with path.open("rb") as file:
        return parse_records(file.read(MAX_BYTES + 1), str(path), *kinds)


def parse_records(data: bytes, name: str, *kinds: Columns) -> Iterator[Record]:
    """`read_records` for a file's contents, which tell the format."""
    _check_size(len(data), name)
    if data.startswith(b"PK\x03\x04"):
        read = _workbook
    else:
        _check_text(data, name)
        is_json = name.lower().endswith((".jsonl", ".ndjson", ".json"))
        read = _json if is_json or re.match(r'[\s\[]*\{\s*"', _lines(data).read(4096)) else _delimited
    count = 0
    for count, record in enumerate(read(data, name, kinds), 1):
        if count > MAX_ROWS:
            raise too_many_rows(name)
        yield record
    if not count:
        raise IdiomAlignError(f"{name} has no rows.")


def _check_size(size: int, name: str) -> None:
    if size > MAX_BYTES:
        raise IdiomAlignError(f"{name} is larger than {MAX_BYTES >> 20} MB, the limit for a table. Split it.")


def _check_text(data: bytes, name: str) -> None:
    for line, raw in enumerate(io.BytesIO(data), 1):
        try:
            raw.decode()
        except UnicodeDecodeError:
            raise IdiomAlignError(
                f"{name}, line {line}: not UTF-8 text. Save the table as 'CSV UTF-8' or as xlsx."
            ) from None
    if not any(line.strip() for line in _lines(data)):
        raise IdiomAlignError(f"{name} is empty.")


def _lines(data: bytes) -> io.TextIOWrapper:
    return io.TextIOWrapper(io.BytesIO(data), "utf-8-sig")


def _delimited(data: bytes, name: str, kinds: Sequence[Columns]) -> Iterator[Record]:
    where = f"{name}, line"
    csv.field_size_limit(MAX_BYTES)  # a model's reply can pass the default
    tried = []
    for separator in ",\t;|":
        tried.append(find_header(_split(data, separator, where), kinds, where))
        if tried[-1].complete:
            break
    else:
        raise nearest_header(tried).incomplete(name)
    header = tried[-1]
    if _quotes_are_sound(data, separator, header, name):
        rows = _split(data, separator, where)
    else:
        rows = ((line, row.rstrip("\n").split("\t")) for line, row in enumerate(_lines(data), 1))
    width = header.width
    for line, cells in rows:
        if line <= header.line:
            continue
        if any(cell.strip() for cell in cells[width:]):
            raise IdiomAlignError(
                f"{where} {line}: more cells than the header's {width}. "
                f"Put quotation marks around text that holds {separator!r}."
            )
        yield from header.records(cells, where, line)


def _split(data: bytes, separator: str, where: str, strict: bool = False) -> NumberedRows:
    reader = csv.reader(_lines(data), delimiter=separator, skipinitialspace=True, strict=strict)
    line = 1
    try:
        for cells in reader:
            yield line, cells
            line = reader.line_num + 1
    except csv.Error as error:
        if strict:
            raise csv.Error(f"{where} {line}: check the quotation marks ({error}).") from None


def _quotes_are_sound(data: bytes, separator: str, header: TableHeader, name: str) -> bool:
    """A quick first pass. False for a TSV whose quotation marks are text: spreadsheets quote correctly."""
    # A comma before a space is prose, unless the header is written so too.
    spaced = separator == "\t" or f"{separator} " in next(islice(_lines(data), header.line - 1, None))
    between_cells = re.compile(re.escape(separator) + ("" if spaced else "(?! )"))
    per_row = max([1, *(header.positions[column] for column in header.columns.required)])
    try:
        for count, (line, cells) in enumerate(_split(data, separator, f"{name}, line", strict=True)):
            if count > MAX_ROWS + header.line and any(cells):
                raise too_many_rows(name)
            parts = separator.join(cells).split("\n")
            if len(parts) == 1:
                continue
            filled = [part for part in parts if part.strip()]
            if len(filled) > 1 and all(len(between_cells.findall(part)) >= per_row for part in filled):
                raise IdiomAlignError(
                    f"{name}, lines {line} to {line + len(parts) - 1} look like separate rows, but quotation "
                    "marks join them. Remove stray marks and write out ditto marks. If it is one row, "
                    "save the table as xlsx."
                )
    except csv.Error as error:
        if separator != "\t":
            raise IdiomAlignError(str(error)) from None
        return False
    return True


def _workbook(data: bytes, name: str, kinds: Sequence[Columns]) -> Iterator[Record]:
    """The rows of each sheet that has the columns."""
    import openpyxl

    with failing(f"{name} is not a readable xlsx workbook"):
        parts = zipfile.ZipFile(io.BytesIO(data)).infolist()
        _check_size(sum(part.file_size for part in parts if part.filename.endswith(".xml")), name)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about styles that it could not save again
            book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
    sheets = {f"{name}, sheet {s.title!r}": s for s in book.worksheets}
    headers = {
        place: find_header(_sheet_rows(sheet, name, 1, HEADER_WITHIN), kinds, f"{place}, row")
        for place, sheet in sheets.items()
    }
    for place, header in list(headers.items()):
        if sheets[place].sheet_state != "visible":
            # It may be finished work that was tidied away, or an old copy.
            if header.complete and any(_sheet_records(sheets[place], header, name, f"{place}, row")):
                raise IdiomAlignError(
                    f"{place} is hidden, but holds rows. Unhide it to use them, or delete it."
                )
            del headers[place]
        elif not header.complete and header.misspelt:
            raise header.incomplete(place)
    if not any(header.complete for header in headers.values()):
        raise nearest_header([*headers.values(), find_header(iter(()), kinds, name)]).incomplete(name)
    for place, header in headers.items():
        if header.complete:
            yield from _sheet_records(sheets[place], header, name, f"{place}, row")
        elif header.cells:
            log.warning("%s is not read: it has no header with %s.", place, ", ".join(header.absent))


def _sheet_records(sheet: Any, header: TableHeader, name: str, where: str) -> Iterator[Record]:
    # Without a width, a row is as long as its last formatted cell, which can be in column XFD.
    width = max(header.positions.values()) + 1
    for line, cells in _sheet_rows(sheet, name, header.line + 1, _SHEET_ROWS, width):
        for record in header.records(cells, where, line):
            for column, value in record.values.items():
                if ERROR_VALUE.fullmatch(value):
                    raise IdiomAlignError(f"{record.place}: '{column}' holds the error {value}.")
            yield record


def _sheet_rows(sheet: Any, name: str, first: int, last: int, width: int | None = None) -> NumberedRows:
    from openpyxl.utils.escape import unescape

    sheet.reset_dimensions()  # exporters often state a wrong size
    with failing(f"{name} is not a readable xlsx workbook"):
        for line, cells in enumerate(sheet.iter_rows(first, last, 1, width, values_only=True), first):
            if cells.count(None) < len(cells):
                yield line, [unescape(cell) if isinstance(cell, str) else cell for cell in cells]


def _json(data: bytes, name: str, kinds: Sequence[Columns]) -> Iterator[Record]:
    is_array = _lines(data).read(4096).lstrip().startswith("[")
    where = f"{name}, {'record' if is_array else 'line'}"
    texts: Iterable[Any] = _decode(_lines(data).read(), list[msgspec.Raw], name) if is_array else _lines(data)
    headers: dict[tuple[str, ...], TableHeader] = {}
    for line, text in enumerate(texts, 1):
        if not (is_array or text.strip()) or not (row := _decode(text, dict[str, Any], f"{where} {line}")):
            continue
        if (keys := tuple(row)) not in headers:
            headers[keys] = find_header(iter([(line, keys)]), kinds, where)
        if not headers[keys].positions:
            raise IdiomAlignError(f"{where} {line} has none of the keys {', '.join(kinds[0].all)}.")
        yield from headers[keys].records(list(row.values()), where, line)
    # A row may leave a key out, but some row must have it.
    found = {column for header in headers.values() for column in header.positions}
    for header in headers.values():
        if not found.issuperset(header.absent):
            raise header.incomplete(name)


def _decode(text: str | msgspec.Raw, shape: Any, place: str) -> Any:
    try:
        return msgspec.json.decode(text, type=shape)
    except (msgspec.DecodeError, RecursionError) as error:
        raise IdiomAlignError(f"{place}: expected one JSON object to a line ({error}).") from None
