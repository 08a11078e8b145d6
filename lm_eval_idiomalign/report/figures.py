"""A page's figures as SVG and PDF files."""

import io
import warnings
from itertools import cycle
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.image import imread

from lm_eval_idiomalign.report.blocks import Block, Chart, Picture
from lm_eval_idiomalign.report.tables import Number, Table

_COLOURS = ("#2f74b8", "#d9622b", "#e8b339", "#9668b8", "#98a1ae", "#2b9a7b")
_SHADES = 10
_STYLE = {
    "text.parse_math": False,  # A name may hold dollar signs.
    "text.usetex": False,
    "svg.fonttype": "none",
    "pdf.fonttype": 42,  # Publishers refuse Type 3 fonts.
    "font.size": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


def write_figure(block: Block, stem: Path) -> None:
    """Writes nothing for a block that has no figure."""
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph .* missing")
        if figure := _draw(block):
            for suffix in ("svg", "pdf"):
                figure.savefig(f"{stem}.{suffix}", bbox_inches="tight")


def _draw(block: Block) -> Figure | None:
    if isinstance(block, Chart):
        return _chart(block)
    if isinstance(block, Picture):
        return _picture(block)
    if isinstance(block, Table) and block.heat:
        return _heat_map(block)
    return _bars(block) if isinstance(block, Table) and block.bars else None


def _chart(chart: Chart) -> Figure:
    figure = Figure((max(4.8, 0.7 * len(chart.x_names)), 3))
    axes = figure.subplots()
    drawn = []
    for line, colour in zip(chart.lines.values(), cycle(_COLOURS)):
        drawn += axes.plot(
            [x for x, _ in line], [y.value for _, y in line], "o" if chart.x_names else ".-", color=colour
        )
        for x, y in line:
            if y.bounds:
                axes.vlines(x, *y.bounds, color=colour, linewidth=1)
    drawn += [
        axes.axhline(level, color="grey", linestyle="--", linewidth=1) for level in chart.levels.values()
    ]
    axes.set(title=chart.title, xlabel=chart.x_label, ylabel=chart.y_label, yticks=chart.y_ticks)
    axes.set_xticks(list(chart.x_labels), chart.x_labels.values())
    axes.legend(
        drawn, [*chart.lines, *chart.levels], loc="upper center", bbox_to_anchor=(0.5, -0.16), frameon=False
    )
    return figure


def _heat_map(table: Table) -> Figure:
    figure = Figure((0.45 * len(table.columns), 0.3 * len(table.rows) + 0.3))
    axes = figure.subplots()
    shades = np.full((len(table.rows), len(table.columns) - 1), np.nan)
    for y, (_, *cells) in enumerate(table.rows):
        for x, cell in enumerate(cells):
            if isinstance(cell, Number) and cell.shade is not None:
                shades[y, x] = cell.shade
                colour = "white" if cell.shade > _SHADES / 2 else "black"
                axes.text(x + 0.5, y + 0.5, cell.point, ha="center", va="center", color=colour)
    colours = ListedColormap(matplotlib.colormaps["Blues"](np.linspace(0.05, 0.95, _SHADES)))
    axes.pcolormesh(shades, cmap=colours, vmin=-0.5, vmax=_SHADES - 0.5, edgecolors="white")
    axes.set_xticks(np.arange(shades.shape[1]) + 0.5, table.columns[1:])
    axes.set_yticks(np.arange(shades.shape[0]) + 0.5, [str(row[0]) for row in table.rows])
    axes.set(title=table.title, xlabel="Into", ylabel="From", frame_on=False)
    axes.invert_yaxis()
    return figure


def _bars(table: Table) -> Figure:
    figure = Figure((4.8, 0.25 * len(table.rows) + 0.6))
    axes = figure.subplots()
    shares = np.array(table.bars) * 100
    names = [str(row[0]) for row in table.rows]
    for part, (label, colour) in enumerate(zip(table.columns[1:], cycle(_COLOURS))):
        axes.barh(names, shares[:, part], left=shares[:, :part].sum(axis=1), color=colour, label=label)
    axes.set(title=table.title, xlabel="%", ylabel=table.columns[0], xlim=(0, 100))
    axes.invert_yaxis()
    axes.legend(loc="center left", bbox_to_anchor=(1, 0.5), frameon=False)
    return figure


def _picture(picture: Picture) -> Figure:
    pixels = imread(io.BytesIO(picture.png))
    figure = Figure((pixels.shape[1] / 120, pixels.shape[0] / 120))
    axes = figure.add_axes((0, 0, 1, 1))
    axes.imshow(pixels, interpolation="none")
    axes.set_axis_off()
    return figure
