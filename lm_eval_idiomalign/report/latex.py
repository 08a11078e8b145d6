"""A table as LaTeX that needs no package and fits the page of a plain article.

Widths are estimated in ems of the small type in which the table is set.
"""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from math import ceil
from typing import NamedTuple

from lm_eval_idiomalign.core.text import shortened

Text = tuple[str, str]
"""A cell's text, and the interval that follows it."""

_WIDTH = 40.0  # An article's 345 pt are 40.6 em.
_LINES = 50
_GAP = 0.8
_LEAST_TEXT = 7.0
_LEAST_PROSE = 12.0
_LONGEST_CELL = 500
_PIECE = 4

_ESCAPES = str.maketrans(
    {
        **{char: f"\\{char}" for char in "&%$#_{}"},
        # After \\, a row that starts with one of these would be read as its argument.
        **{char: f"{{{char}}}" for char in "[]*"},
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
        "→": r"$\rightarrow$",
        "−": "$-$",
    }
)
_EMS = {
    **dict.fromkeys(" .,:;'![]|il", 0.34),
    **dict.fromkeys("()-fjrst_I", 0.42),
    **dict.fromkeys("0123456789aceogzkqvxy/*", 0.53),
    **dict.fromkeys("bdhnpu", 0.56),
    **dict.fromkeys("ABCDEFGHJKLNOPQRSTUVXYZw+=<>−&#@", 0.79),
}


def _width(text: str) -> float:
    return sum(_EMS.get(char) or (0 if unicodedata.combining(char) else 1.03) for char in text)


def _joined(text: Text) -> str:
    return " ".join(text).strip()


class _Column(NamedTuple):
    numeric: bool
    least: float
    full: float
    """The width at which nothing wraps."""

    @classmethod
    def of(cls, name: str, cells: set[Text], *, numeric: bool) -> "_Column":
        full = max(map(_width, [name, *map(_joined, cells)]))
        if not numeric:
            return cls(numeric, min(full, _LEAST_PROSE if full > 2 * _WIDTH else _LEAST_TEXT), full)
        word = max(map(_width, re.split(r"(?<=[_/-])| ", name)))
        figures = [_width(part) for cell in cells for part in cell]
        return cls(numeric, min(full, max(min(word, _LEAST_TEXT), *figures) + 0.1), full)


def tabulars(header: Sequence[str], rows: Sequence[Sequence[Text]], numeric: Sequence[bool]) -> str:
    """One `tabular` if that fits. Otherwise text wraps, intervals move down, and the table is split."""
    names = [shortened(name, _LONGEST_CELL) for name in header]
    cells = [[(shortened(text, _LONGEST_CELL), interval) for text, interval in row] for row in rows]
    columns = [
        _Column.of(name, {row[n] for row in cells}, numeric=numeric[n]) for n, name in enumerate(names)
    ]
    tables: list[str] = []
    for part in _split(columns):
        tables += _pages([[(name, "") for name in names], *cells], columns, _widths(columns, part))
    return "{\\footnotesize\\setlength{\\tabcolsep}{0.4em}\n" + "\\medskip\n".join(tables) + "}\n"


def _split(columns: Sequence[_Column]) -> list[list[int]]:
    """The columns of each part. Each part repeats the first, and the second if both name the row."""
    names = [0, 1] if len(columns) > 2 and not columns[1].numeric else [0]
    parts = [list(names)]
    for n in range(len(names), len(columns)):
        if sum(columns[k].least + _GAP for k in (*parts[-1], n)) > _WIDTH and parts[-1] != names:
            parts.append(list(names))
        parts[-1].append(n)
    return parts


def _widths(columns: Sequence[_Column], part: Sequence[int]) -> dict[int, float]:
    """Spare room goes to the texts first, in equal shares, and then to the figures."""
    widths = {n: columns[n].least for n in part}
    for numeric in (False, True):
        wanting = sorted((n for n in part if columns[n].numeric == numeric), key=lambda n: columns[n].full)
        for done, n in enumerate(wanting):
            spare = max(0, _WIDTH - sum(widths.values()) - _GAP * len(part))
            widths[n] = min(columns[n].full, widths[n] + spare / (len(wanting) - done))
    return widths


def _pages(
    rows: Sequence[Sequence[Text]], columns: Sequence[_Column], widths: dict[int, float]
) -> Iterator[str]:
    """A `tabular` cannot break across pages, so a long table becomes several. The first row is the header."""
    wrapped = {n: width for n, width in widths.items() if width < columns[n].full}
    layout = "".join(
        f"p{{{wrapped[n]:.2f}em}}" if n in wrapped else "r" if columns[n].numeric else "l" for n in widths
    )

    def cell(n: int, text: str, interval: str) -> str:
        if n not in wrapped:
            return _joined((text, interval)).translate(_ESCAPES)
        words = [_breakable(word, wrapped[n]) for word in text.split(" ")]
        if interval:
            words.append(rf"\mbox{{{interval.translate(_ESCAPES)}}}")
        return " ".join([r"\raggedleft" if columns[n].numeric else r"\raggedright", *words])

    def line(row: Sequence[Text]) -> tuple[str, int]:
        # Ragged lines are not full.
        heights = (ceil(1.2 * _width(_joined(row[n])) / width) for n, width in wrapped.items())
        end = r" \tabularnewline" if wrapped else r" \\"
        return " & ".join(cell(n, *row[n]) for n in widths) + end, max([1, *heights])

    (header, used), *body = map(line, rows)
    pages: list[list[str]] = [[]]
    room = _LINES - used
    for text, height in body:
        if height > room and pages[-1]:
            pages.append([])
            room = _LINES - used
        pages[-1].append(text)
        room -= height
    for page in pages:
        lines = [rf"\noindent\begin{{tabular}}{{{layout}}}", r"\hline", header, r"\hline", *page, r"\hline"]
        yield "\n".join([*lines, r"\end{tabular}\par", ""])


def _breakable(word: str, width: float) -> str:
    """A word that is wider than its column may break after a separator or, failing that, anywhere."""
    if _width(word) <= width:
        return word.translate(_ESCAPES)
    pieces = []
    for part in filter(None, re.split(r"(?<=[_/-])", word)):
        pieces += (
            [part] if _width(part) <= width else [part[n : n + _PIECE] for n in range(0, len(part), _PIECE)]
        )
    return r"\allowbreak{}".join(piece.translate(_ESCAPES) for piece in pieces)
