"""The blocks of a page, and rendering them as one HTML file that loads nothing and runs only our script."""

import base64
import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from importlib.resources import files
from itertools import chain
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup

from lm_eval_idiomalign import __version__
from lm_eval_idiomalign.core.text import one_line
from lm_eval_idiomalign.report import tables
from lm_eval_idiomalign.report.tables import Number, Table
from lm_eval_idiomalign.tasks.task import Task

MAX_LISTED = 50_000_000
"""Characters in one listing of a page."""
_LEAST_KEPT = 400
_TICKS = 6
TERMS = {
    "Gloss": "A dictionary's definition of the source idiom, in English.",
    "Opaque": "Matching word for word gets at most one of the four items of this set.",
    "Oracle": "The judge's answer to the player's yes/no question.",
    "daeso": "Different approach, equally satisfactory outcome: other words that work as the hidden ones do.",
}


@dataclass
class Listing:
    """A table too long to draw at once. The page searches it and shows a part at a time."""

    title: str
    columns: list[str]
    rows: list[list[str]]
    note: str = ""
    filters: list[int] = field(default_factory=list)
    """The columns that get a menu of their values."""
    detail_columns: list[str] = field(default_factory=list)
    details: list[list[list[str]]] = field(default_factory=list)
    """For each row, the rows of an inner table that opens on demand."""
    folded: list[int] = field(default_factory=list)
    """The columns that are shown only when a row is opened."""
    pictures: dict[str, bytes] = field(default_factory=dict)
    """Small JPEG files, by the value in the column Item."""

    @property
    def terms(self) -> dict[str, str]:
        """The words in its header and its cells that a new reader cannot know."""
        words = {*self.columns, *self.detail_columns}.union(*self.rows, *chain(*self.details))
        return {word: meaning for word, meaning in TERMS.items() if word in words or f"not {word}" in words}

    def table(self) -> Table:
        if not self.details:
            return Table(self.title, self.columns, [[*row] for row in self.rows])
        pairs = zip(self.rows, self.details, strict=True)
        rows: list[list[tables.Cell]] = [[*row, *inner] for row, detail in pairs for inner in detail]
        return Table(self.title, self.columns + self.detail_columns, rows)

    def for_page(self) -> "Listing":
        """The listing itself or, if it would make the page too large, one with its long texts cut."""
        rows = [*self.rows, *(inner for detail in self.details for inner in detail)]
        lengths = [len(text) for row in rows for text in row]
        most = longest = max(lengths, default=0)
        while most > _LEAST_KEPT and sum(min(length, most) for length in lengths) > MAX_LISTED:
            most = max(most // 2, _LEAST_KEPT)
        if most == longest:
            return self

        def cut(row: list[str]) -> list[str]:
            return [t if len(t) <= most else f"{t[: most // 2]} […] {t[-most // 2 :]}" for t in row]

        note = f"To fit the page, texts are cut to {most:,} characters. --tables writes them whole."
        return replace(
            self,
            rows=list(map(cut, self.rows)),
            details=[list(map(cut, detail)) for detail in self.details],
            note=note,
        )


@dataclass
class Chart:
    """The page and the exported figures draw the same data."""

    title: str
    x_label: str
    y_label: str
    lines: dict[str, list[tuple[float, Number]]]
    """Each line's points, from left to right. A number's interval is drawn as a bar."""
    levels: dict[str, float] = field(default_factory=dict)
    """Dashed lines across the chart."""
    y_range: tuple[float, ...] = ()
    """Values that the axis must reach."""
    x_names: Sequence[str] = ()
    """Names for the places 0, 1, 2 and so on. The points are then not joined."""

    @property
    def x_labels(self) -> dict[float, str]:
        if self.x_names:
            return {-0.5: "", **dict(enumerate(self.x_names)), len(self.x_names) - 0.5: ""}
        return {x: _tick_text(x) for x in _ticks([x for line in self.lines.values() for x, _ in line], 1)}

    @property
    def y_ticks(self) -> list[float]:
        numbers = [number for line in self.lines.values() for _, number in line]
        values = [y for number in numbers for y in (number.value, *(number.bounds or ()))]
        return _ticks([*values, *self.levels.values(), *self.y_range], least=10 ** -numbers[0].decimals)


def _ticks(values: list[float], least: float) -> list[float]:
    """Round numbers that enclose `values`, at least `least` apart."""
    low, high = min(values), max(values)
    rough = max((high - low) / _TICKS, least)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * times for times in (1, 2, 5, 10) if power * times >= rough)
    first = math.floor(low / step)
    return [round(n * step, 9) for n in range(first, max(math.ceil(high / step), first + 1) + 1)]


def _tick_text(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):g}{suffix}"
    return f"{value:,g}"


@dataclass
class Picture:
    title: str
    png: bytes


Block = Table | Listing | Chart | Picture


@dataclass
class Section:
    title: str
    blocks: list[Block]
    intro: str = ""
    warnings: list[str] = field(default_factory=list)
    facts: list[tuple[str, str]] = field(default_factory=list)
    task: Task | None = None
    findings: list[str] = field(default_factory=list)
    """For the top of the page."""
    summary: list[list[str]] = field(default_factory=list)
    """For the terminal: a row on each run, the best first."""


def _data_url(content: bytes, kind: str) -> str:
    return f"data:{kind};base64,{base64.b64encode(content).decode()}"


def _inert_json(value: object) -> Markup:
    return Markup(msgspec.json.encode(value).replace(b"<", rb"\u003c").decode())


def _static(name: str) -> tuple[Markup, str]:
    """A file's text, and the hash by which the content security policy admits it."""
    text = (files(__package__) / "static" / name).read_text("utf-8")
    return Markup(text), f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def render(template: str, **values: Any) -> str:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        data_url=_data_url,
        line=one_line,
        tick=_tick_text,
        inert_json=_inert_json,
        slug=tables.slug,
        export=tables.export,
    )
    environment.globals.update(formats=tables.FORMATS, kind=lambda block: type(block).__name__)
    (style, style_hash), (script, script_hash) = _static("page.css"), _static("page.js")
    policy = (
        f"default-src 'none'; img-src data:; style-src {style_hash}; script-src {script_hash}; "
        "base-uri 'none'; form-action 'none'"
    )
    return environment.get_template(template).render(
        style=style, script=script, policy=policy, version=__version__, **values
    )
