"""The heat maps and the two plots, as PNG files."""

from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.colors import Normalize, PowerNorm
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from lm_eval_idiomalign.attention.summary import Ablation, Summary
from lm_eval_idiomalign.attention.tables import Columns

_BLUE, _GREY = "#2166ac", "#8c8c8c"


def draw(summary: Summary, heads: Columns, items: Columns, folder: Path) -> dict[str, str]:
    """Write the figures, and give their captions by file name. `items` are the correlated ones."""
    drawn = {
        "anchoring.png": (
            _heat_maps(heads),
            "Each head's mean attention on the idiom and on the gloss while the model answers. Dots mark "
            "each condition's salient heads and, on the gloss's map, the heads that the ablation blocks.",
        ),
        "correlation.png": (
            _scatter(summary, items),
            "Each answered pair's gloss anchoring, as a mean over heads, against its with-gloss score.",
        ),
    }
    if summary.ablation:
        drawn["ablation.png"] = (
            _bars(summary.ablation),
            "The drop in the reference's log-likelihood when heads cannot see the gloss, with 95% intervals.",
        )
    for name, (figure, _) in drawn.items():
        figure.suptitle(f"{summary.model}, {summary.pairs:,} pairs", parse_math=False, fontsize=10)
        figure.savefig(folder / name, dpi=120)
    return {name: caption for name, (_, caption) in drawn.items()}


def _heat_maps(heads: Columns) -> Figure:
    figure = Figure(figsize=(11, 5), layout="constrained")
    panels = figure.subplots(1, 4, sharey=True)
    without, given, gloss = heads["idiom_nogloss"], heads["idiom_gloss"], heads["gloss_gloss"]
    # A few heads hold most of the attention, and on a linear scale the rest would look alike.
    mass = PowerNorm(0.5, 0, max(without.max(), given.max(), gloss.max()))
    reach = np.abs(given - without).max()
    maps: tuple[tuple[str, Any, Any, Normalize, str], ...] = (
        ("On the idiom, no gloss", without, heads["salient_nogloss"], mass, "Blues"),
        ("On the idiom, with gloss", given, heads["salient_gloss"], mass, "Blues"),
        ("On the gloss", gloss, heads["blocked"], mass, "Blues"),
        ("On the idiom: change with gloss", given - without, [], Normalize(-reach, reach), "RdBu"),
    )
    layer, head = heads["layer"], heads["head"]
    for panel, (title, values, marked, scale, colours) in zip(panels, maps, strict=True):
        grid = np.full((layer.max() + 1, head.max() + 1), np.nan)
        grid[layer, head] = values
        panel.imshow(grid, origin="lower", aspect="auto", norm=scale, cmap=colours, interpolation="nearest")
        panel.scatter(head[marked], layer[marked], s=9, color="#e66101", linewidths=0)
        panel.set_title(title, fontsize=10)
        panel.set_xlabel("Head")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, nbins=8))
    panels[0].set_ylabel("Layer")
    figure.colorbar(
        panels[0].images[0], ax=panels[:3], label="Share of the head's attention", pad=0.015, aspect=35
    )
    figure.colorbar(panels[3].images[0], ax=panels[3], aspect=35)
    return figure


def _scatter(summary: Summary, items: Columns) -> Figure:
    figure = Figure(figsize=(9, 3.8), layout="constrained")
    found = {each.score: each.pooled for each in summary.correlations if each.anchoring == "gloss_relative"}
    scores = {"key_acc": "key_acc (in the answer key)", "mean_sim": "mean_sim (plain cosine)"}
    opacity = float(np.clip(200 / summary.pairs, 0.05, 0.6))
    for panel, (score, label) in zip(figure.subplots(1, 2), scores.items(), strict=True):
        panel.scatter(items["gloss_relative"], items[score], s=14, alpha=opacity, color=_BLUE, linewidths=0)
        panel.set_title(
            "No correlation to compute" if found[score] is None else f"Spearman {found[score]:.2f}",
            fontsize=10,
        )
        panel.set(
            xlabel=f"Relative gloss anchoring ({np.isfinite(items[score]).sum():,} answered pairs)",
            ylabel=label,
        )
        panel.spines[["top", "right"]].set_visible(False)
    return figure


def _bars(ablation: Ablation) -> Figure:
    figure = Figure(figsize=(6.5, 2.6), layout="constrained")
    panel = figure.subplots()
    count = len(ablation.blocked)
    bars = (
        ("All heads", ablation.all, _GREY),
        (f"{count} random heads", ablation.random, _GREY),
        (f"Top {count} heads", ablation.top, _BLUE),
    )
    for label, drop, colour in bars:
        panel.barh(
            label,
            drop.value,
            xerr=None if drop.high is None else drop.high - drop.value,
            color=colour,
            capsize=3,
        )
    panel.axvline(0, color="black", linewidth=0.8)
    panel.set_xlabel("Drop in the reference's log-likelihood (nats)")
    panel.spines[["top", "right"]].set_visible(False)
    return figure
