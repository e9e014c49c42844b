"""Works out a line plot's geometry. `templates/sweep.html` draws it as SVG."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

WIDTH, HEIGHT = 400, 250
TOP, RIGHT, BOTTOM = 12, 378, 206
_CHARACTER_WIDTH = 7.2


class Point(NamedTuple):
    """`y` is None for a run that gave no number. A `flagged` one failed, or has a marked statement."""

    x: float
    y: float | None
    flagged: bool = False


@dataclass(frozen=True)
class Plot:
    """All places are in the drawing's own units. A tick is a place and its label."""

    left: float
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    is_logarithmic: bool
    # For each series: an SVG path, and its points.
    series: list[tuple[str, list[Point]]]


def is_number(value: object) -> bool:
    """Return whether a value can be plotted. The bound keeps the arithmetic finite, and is false for NaN."""
    return isinstance(value, int | float) and not isinstance(value, bool) and abs(value) < 1e100


def plot(series: Mapping[str, Sequence[Point]]) -> Plot:
    points = list(itertools.chain(*series.values()))
    xs = sorted({point.x for point in points})
    is_logarithmic = len(xs) > 2 and xs[0] > 0 and xs[-1] >= 100 * xs[0] and xs[len(xs) // 2] < xs[-1] / 5
    stretch = math.log10 if is_logarithmic else float
    y_ticks = _ticks([point.y for point in points if point.y is not None])
    y_labels = _labels(y_ticks)
    left = 14 + _CHARACTER_WIDTH * max(map(len, y_labels))

    def across(x: float) -> float:
        share = (stretch(x) - stretch(xs[0])) / (stretch(xs[-1]) - stretch(xs[0]) or 1)
        return round(left + 10 + share * (RIGHT - left - 10), 1)

    def up(y: float) -> float:
        return round(BOTTOM - (y - y_ticks[0]) / (y_ticks[-1] - y_ticks[0]) * (BOTTOM - TOP), 1)

    drawn = []
    for each in series.values():
        ordered = sorted(each, key=lambda point: point.x)
        placed = [Point(across(x), None if y is None else up(y), flagged) for x, y, flagged in ordered]
        drawn.append((_path(placed), [point for point in placed if point.y is not None]))
    marked = xs if is_logarithmic or len(xs) <= 8 else [x for x in _ticks(xs) if xs[0] <= x <= xs[-1]]
    x_ticks = _spaced([(across(x), f"{x:.10g}") for x in marked])
    return Plot(left, x_ticks, list(zip(map(up, y_ticks), y_labels, strict=True)), is_logarithmic, drawn)


def _path(points: list[Point]) -> str:
    """Join the points, with a gap at each run that gave no number."""
    parts = itertools.groupby(points, lambda point: point.y is not None)
    return " ".join("M" + " L".join(f"{x} {y}" for x, y, _ in part) for has_number, part in parts if has_number)


def _ticks(values: Sequence[float]) -> list[float]:
    """Return about five round numbers that enclose the values."""
    low, high = min(values), max(values)
    if high - low <= max(abs(high) * 1e-9, 1e-100):
        margin = max(abs(high) / 10, 1e-100) if high else 1
        low, high = low - margin, high + margin
    unit = 10.0 ** math.floor(math.log10((high - low) / 5))
    step = next(unit * factor for factor in (1, 2, 5, 10, 20) if (high - low) / (unit * factor) <= 5)
    return [count * step for count in range(math.floor(low / step), math.ceil(high / step) + 1)]


def _labels(ticks: list[float]) -> list[str]:
    decimals = max(0, -math.floor(math.log10(ticks[1] - ticks[0]) + 1e-6))
    labels = [f"{tick:,.{decimals}f}" for tick in ticks]
    return labels if max(map(len, labels)) <= 14 else [f"{tick:.10g}" for tick in ticks]


def _spaced(ticks: list[tuple[float, str]]) -> list[tuple[float, str]]:
    """Leave out the ticks whose labels would touch the one before."""
    kept = ticks[:1]
    for place, label in ticks[1:]:
        if place - kept[-1][0] > _CHARACTER_WIDTH * (len(label) + len(kept[-1][1]) + 2) / 2:
            kept.append((place, label))
    return kept
