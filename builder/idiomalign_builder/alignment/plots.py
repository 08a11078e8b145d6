"""Each language pair's mutual scores, with its cut-off."""

import math
from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

from idiomalign_builder.alignment.align import MutualScores, histogram

PLOTS = "plots"
_COLUMNS = 6
_PER_PAGE = 36


def plot_scores(folder: Path, scores: Mapping[str, MutualScores], earlier_pages: int) -> None:
    (folder / PLOTS).mkdir()
    names = list(scores)
    for page, start in enumerate(range(0, len(names), _PER_PAGE), earlier_pages + 1):
        shown = names[start : start + _PER_PAGE]
        columns, rows = min(_COLUMNS, len(shown)), math.ceil(len(shown) / _COLUMNS)
        width, height = max(5.0, 2.1 * columns), 1.6 * rows + 0.7
        # Margins by hand: a layout engine would draw everything twice.
        margins = {"left": 0.5 / width, "right": 1 - 0.2 / width, "top": 1 - 0.75 / height}
        figure = Figure(figsize=(width, height))
        grid = figure.add_gridspec(rows, columns, bottom=0.35 / height, hspace=0.6, wspace=0.3, **margins)
        figure.suptitle("Gloss cosines of mutual neighbours; blue reach the cut-off", y=1 - 0.1 / height)
        for place, name in enumerate(shown):
            values, limit, _ = scores[name]
            edges = histogram(values)[1]
            if edges[0] == edges[-1]:
                edges = np.array([edges[0], edges[0] + 0.01])
            counts = np.histogram(values, edges)[0]
            axes = figure.add_subplot(grid[place])
            axes.stairs(counts, edges, fill=True, color="#bbbbbb")
            axes.stairs(np.histogram(values[values >= limit], edges)[0], edges, fill=True, color="#4477aa")
            axes.axvline(limit, color="#cc3311")
            axes.set_title(f"{name}, cut-off {limit:.2f}", fontsize=9, y=1)
            axes.set_xticks(edges[[0, -1]], [f"{edge:.2f}" for edge in edges[[0, -1]]], fontsize=8)
            axes.set_yticks([counts.max()], [str(counts.max())], fontsize=8)
        figure.savefig(folder / PLOTS / f"scores-{page:02}.png", dpi=100)
