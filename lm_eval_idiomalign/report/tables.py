"""Tables, and their export as Markdown, LaTeX and CSV. Whatever a cell's text holds, it stays text."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

from lm_eval_idiomalign.core.stats import Interval
from lm_eval_idiomalign.core.text import one_line
from lm_eval_idiomalign.report import latex
from lm_eval_idiomalign.tasks.task import Metric


@dataclass(frozen=True)
class Number:
    value: float
    decimals: int = 1
    bounds: tuple[float, float] | None = None
    signed: bool = False
    shade: int | None = None
    """A heat map's step, from 0 to 9."""
    text: str = ""
    """Replaces the usual form, except in CSV."""

    def _format(self, value: float) -> str:
        return f"{round(value, self.decimals) + 0.0:{'+' if self.signed else ''},.{self.decimals}f}"

    @property
    def point(self) -> str:
        return self.text or self._format(self.value)

    @property
    def range(self) -> str:
        return "[{}, {}]".format(*map(self._format, self.bounds)) if self.bounds else ""

    def __str__(self) -> str:
        return f"{self.point} {self.range}".strip()


Cell = str | Number
Columns = dict[str, Sequence[Cell]]
"""Each column's cells, by its heading."""


@dataclass
class Table:
    title: str
    columns: Sequence[str]
    rows: list[list[Cell]]
    note: str = ""
    muted: set[int] = field(default_factory=set)
    """The rows that are baselines, not runs."""
    bars: list[list[float]] = field(default_factory=list)
    """For each row, the shares of a stacked bar that the page draws beside it."""
    heat: bool = False
    half: bool = False
    """Whether it is narrow enough to stand beside another."""
    prose: bool = False
    cards: bool = False
    """Whether a phone shows each row as a list of its cells, so that the last columns stay in view."""
    aside: bool = False
    """Whether the page shows the last column under the second, folded if it has several lines."""
    folded: bool = False
    """Whether the page shows it only on demand, with the section's other such tables."""
    terms: dict[str, str] = field(default_factory=dict)
    """What its metrics mean."""

    @classmethod
    def of(cls, title: str, columns: Columns, **options: Any) -> "Table":
        """A short column is filled with empty cells."""
        return cls(
            title, [*columns], [[*row] for row in zip_longest(*columns.values(), fillvalue="")], **options
        )

    def explain(self, metrics: Mapping[str, Metric]) -> None:
        """Add to `terms` each metric that is named in the title, the header or the column "Metric"."""
        if "Meaning" in self.columns:
            return
        named = [str(row[n]) for n, name in enumerate(self.columns) if name == "Metric" for row in self.rows]
        for word in re.findall(r"\w+", " ".join([self.title.partition(":")[0], *self.columns, *named])):
            if word in metrics:
                self.terms.setdefault(word, meaning(metrics[word]))

    @property
    def numeric(self) -> list[bool]:
        return [any(isinstance(row[n], Number) for row in self.rows) for n in range(len(self.columns))]


def figure(found: Interval | None, metric: Metric, *, difference: bool = False, bare: bool = False) -> Cell:
    """A metric's value with its interval, on the scale on which it is shown."""
    if found is None:
        return ""
    signed = difference or metric.is_difference
    highest = metric.highest * (2 if difference and metric.is_difference else 1)
    ends = None if bare else found.bounds(-highest if signed or found.mean < 0 else 0, highest)
    bounds = ends and (ends[0] * metric.scale, ends[1] * metric.scale)
    return Number(found.mean * metric.scale, metric.decimals, bounds, signed)


def meaning(metric: Metric) -> str:
    return metric.about if metric.higher_is_better else f"{metric.about} Lower is better."


def count(value: int) -> Number:
    return Number(value, 0)


def percent(share: float | None) -> Cell:
    return "" if share is None else Number(100 * share)


def p_value(p: float | None) -> Cell:
    return "" if p is None else Number(p, 3, text="< 0.001" if p < 0.001 else "")


def p_text(p: float | None) -> str:
    """For a sentence."""
    return "too few items to test" if p is None else "p < 0.001" if p < 0.001 else f"p = {p:.2g}"


def _markdown_cell(cell: Cell) -> str:
    if isinstance(cell, Number):
        return str(cell)
    # The last three stop a bare address from becoming a link.
    return re.sub(r"[\\`*_\[\]<>|&~$!#@]|:(?=//)|(?<=www)\.", r"\\\g<0>", one_line(cell))


def to_markdown(table: Table) -> str:
    rule = ["---:" if numeric else "---" for numeric in table.numeric]
    header, *body = ([_markdown_cell(cell) for cell in row] for row in [table.columns, *table.rows])
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, rule, *body])


def to_latex(table: Table) -> str:
    rows = [[(c, "") if isinstance(c, str) else (c.point, c.range) for c in row] for row in table.rows]
    return latex.tabulars(table.columns, rows, table.numeric)


def _csv_text(text: str) -> str:
    text = one_line(text)
    formula = unicodedata.normalize("NFKC", text).startswith(("=", "+", "-", "@"))
    # A spreadsheet set to semicolons starts a new cell at each, even inside quotes.
    return re.sub(r";(?=[\s\"]{0,9}[=+@-])", ";'", f"'{text}" if formula else text)


def to_csv(table: Table) -> str:
    """Numbers are not rounded as on the page, and an interval's ends have columns of their own."""
    ranged = [
        any(getattr(row[column], "bounds", None) for row in table.rows)
        for column in range(len(table.columns))
    ]

    def fields(cell: Cell, with_bounds: bool) -> list[str | float]:
        if isinstance(cell, str):
            return [_csv_text(cell), "", ""] if with_bounds else [_csv_text(cell)]
        numbers = [float(f"{n:.8g}") if cell.decimals else int(n) for n in (cell.value, *(cell.bounds or ()))]
        return [*numbers, "", ""] if with_bounds and not cell.bounds else [*numbers]

    out = io.StringIO()
    writer = csv.writer(out, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(
        _csv_text(name + end)
        for name, with_bounds in zip(table.columns, ranged, strict=True)
        for end in (("", " low", " high") if with_bounds else ("",))
    )
    for row in table.rows:
        writer.writerow(item for pair in zip(row, ranged, strict=True) for item in fields(*pair))
    return out.getvalue()


FORMATS: dict[str, tuple[str, Callable[[Table], str]]] = {
    "md": ("Markdown", to_markdown),
    "tex": ("LaTeX", to_latex),
    "csv": ("CSV", to_csv),
}


def export(table: Table, suffix: str) -> bytes:
    # Without a byte order mark, Excel reads Chinese as Windows-1252.
    return FORMATS[suffix][1](table).encode("utf-8-sig" if suffix == "csv" else "utf-8", "replace")


def slug(text: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", text.lower()).strip("-")[:120]
