"""The two tables: our side against its baseline, and our side against itself on a larger input."""

from collections.abc import Sequence
from typing import NamedTuple

from benchmarks.measure import Row, Timing, measure

COMPARISON = ("Job", "Baseline (CPU)", "Ours (CPU)", "Ratio (CPU)", "Peak MB, baseline / ours", "Target", "")
GROWTH = ("Job", "Usual size", "Larger", "Time grew", "Peak MB, usual / larger", "")

# Timings of one job differ by this much from run to run.
_NOISE = 1.2


class Line(NamedTuple):
    cells: Sequence[str]
    ok: bool


def markdown(cells: Sequence[str]) -> str:
    return "| " + " | ".join(cells) + " |"


def _seconds(seconds: float) -> str:
    return f"{seconds * 1000:.1f} ms" if seconds < 0.1 else f"{seconds:.2f} s"


def _times(timing: Timing) -> str:
    return f"{_seconds(timing.wall)} ({_seconds(timing.cpu)})"


def _ratio(baseline: float, ours: float) -> str:
    """Rounded down, so that a near miss never reads as the target."""
    return f"{int(100 * baseline / ours) / 100:.2f}x" if ours else "-"


def _targets(row: Row, ours: Timing, baseline: Timing | None) -> dict[str, bool]:
    targets = {}
    if baseline and row.target:
        targets[f"{row.target:g}x"] = baseline.wall / ours.wall >= row.target
    if baseline and row.max_added_seconds:
        added = ours.wall - baseline.wall
        targets[f"under {_seconds(row.max_added_seconds)} added"] = added < row.max_added_seconds
    if row.max_seconds:
        targets[f"under {_seconds(row.max_seconds)}"] = ours.wall < row.max_seconds
    if row.max_megabytes:
        targets[f"under {row.max_megabytes:g} MB"] = ours.megabytes < row.max_megabytes
    return targets


def compare(module: str, scale: int, index: int, row: Row) -> Line:
    baselines = {label: measure(module, scale, index, label) for label in row.baselines}
    ours = measure(module, scale, index)
    label = min(baselines, key=lambda label: baselines[label].wall, default="")
    baseline = baselines.get(label)
    targets = _targets(row, ours, baseline)
    verdict = "met" if all(targets.values()) else "**missed**"
    if baseline and not row.same(baseline.result, ours.result):
        verdict = "**results differ**"
    cells = (
        row.name,
        _times(baseline) + (label and f", {label}") if baseline else "",
        _times(ours),
        f"{_ratio(baseline.wall, ours.wall)} ({_ratio(baseline.cpu, ours.cpu)})" if baseline else "",
        (f"{baseline.megabytes:.0f} / " if baseline else "") + f"{ours.megabytes:.0f}",
        ", ".join(targets),
        verdict if targets or verdict != "met" else "",
    )
    return Line(cells, verdict == "met")


def grow(module: str, scale: int, index: int, row: Row) -> Line:
    usual, larger = measure(module, 1, index), measure(module, scale, index)
    growth = larger.wall / usual.wall
    memory_limit = row.max_megabytes or usual.megabytes * scale
    ok = growth <= scale * _NOISE and larger.megabytes <= memory_limit
    cells = (
        row.name,
        _seconds(usual.wall),
        _seconds(larger.wall),
        f"{growth:.1f}x",
        f"{usual.megabytes:.0f} / {larger.megabytes:.0f}",
        "met" if ok else "**missed**",
    )
    return Line(cells, ok)
