"""The two tables: our side against its baseline, and our side against itself on a larger input."""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from benchmarks.measure import Row, Side, Timing, measure, middle

COMPARISON = (
    "Job",
    "Baseline (CPU)",
    "Ours (CPU)",
    "Ratio (CPU)",
    "Range",
    "Peak MB, baseline / ours",
    "Target",
    "",
)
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
    if baseline and row.no_more_memory:
        targets["no more memory"] = ours.megabytes <= baseline.megabytes
    if row.max_seconds:
        targets[f"under {_seconds(row.max_seconds)}"] = ours.wall < row.max_seconds
    if row.max_megabytes:
        targets[f"under {row.max_megabytes:g} MB"] = ours.megabytes < row.max_megabytes
    return targets


class Timer:
    """Times each side `repeats` times, in turn with the other, and gives the medians."""

    def __init__(self, scale: int, repeats: int) -> None:
        self._scale, self._repeats = scale, repeats
        self._ours: dict[Side, list[Timing]] = {}  # Rows that set one job against two baselines time it once.

    def compare(self, module: str, index: int, row: Row) -> Line:
        time = partial(measure, module, self._scale, index)
        trials = {label: time(label) for label in row.baselines}
        label = min(trials, key=lambda label: trials[label].wall, default="")
        theirs = [trials[label]] if trials else []
        ours = self._ours.setdefault(row.ours, [])
        for _ in range(self._repeats):
            if len(ours) < self._repeats:
                ours.append(time())
            if 0 < len(theirs) < self._repeats:
                theirs.append(time(label))
        line = _compared(row, label, theirs, ours)
        if row.agreement and len(trials) > 1:  # How far the baseline's own variants lie apart.
            among = row.agreement(*(trial.result for trial in list(trials.values())[:2]))
            return Line([*line.cells[:-1], f"{line.cells[-1]}; between the baselines, {among}"], line.ok)
        return line

    def grow(self, module: str, index: int, row: Row) -> Line:
        runs = [[measure(module, size, index) for size in (1, self._scale)] for _ in range(self._repeats)]
        usual, larger = map(middle, zip(*runs, strict=True))
        growth = larger.wall / usual.wall
        memory_limit = row.max_megabytes or usual.megabytes * self._scale
        ok = growth <= self._scale * _NOISE and larger.megabytes <= memory_limit
        cells = (
            row.name,
            _seconds(usual.wall),
            _seconds(larger.wall),
            f"{growth:.1f}x",
            f"{usual.megabytes:.0f} / {larger.megabytes:.0f}",
            "met" if ok else "**missed**",
        )
        return Line(cells, ok)


def _compared(row: Row, label: str, baseline_runs: list[Timing], our_runs: list[Timing]) -> Line:
    ours, baseline = middle(our_runs), middle(baseline_runs) if baseline_runs else None
    pairs = list(zip(baseline_runs, our_runs, strict=False))
    ratios = sorted(theirs.wall / own.wall for theirs, own in pairs)
    targets = _targets(row, ours, baseline)
    verdict = "met" if all(targets.values()) else "**missed**"
    if not all(row.same(theirs.result, own.result) for theirs, own in pairs):
        verdict = "**results differ**"
    notes = (
        verdict if targets or verdict != "met" else "",
        row.agreement(baseline.result, ours.result) if baseline and row.agreement else "",
    )
    cells = (
        row.name,
        _times(baseline) + (label and f", {label}") if baseline else "",
        _times(ours),
        f"{_ratio(baseline.wall, ours.wall)} ({_ratio(baseline.cpu, ours.cpu)})" if baseline else "",
        f"{_ratio(ratios[0], 1)} to {_ratio(ratios[-1], 1)}" if len(ratios) > 1 else "",
        (f"{baseline.megabytes:.0f} / " if baseline else "") + f"{ours.megabytes:.0f}",
        ", ".join(targets),
        "; ".join(filter(None, notes)),
    )
    return Line(cells, verdict == "met")
