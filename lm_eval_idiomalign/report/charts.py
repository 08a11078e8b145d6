"""Line charts. The page and the exported figures draw the same data."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from lm_eval_idiomalign.report.tables import Number

_TICKS = 6


@dataclass
class Chart:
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
        return {x: tick_text(x) for x in _ticks([x for line in self.lines.values() for x, _ in line], 1)}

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


def tick_text(value: float) -> str:
    for size, suffix in ((1e9, "B"), (1e6, "M"), (1e4, "k")):
        if abs(value) >= size:
            return f"{value / (1e3 if suffix == 'k' else size):g}{suffix}"
    return f"{value:,g}"
