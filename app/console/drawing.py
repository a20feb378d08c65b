"""Coordinates for the pages' SVG, from 0 to 100 across and down."""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from demur.app import formatting
from demur.core.analysis.curves import RiskPoint


def _path(x: Iterable[float], y: Iterable[float]) -> str:
    """An SVG path, with a break at each missing value."""
    steps, pen = [], "M"
    for across, down in zip(x, y, strict=True):
        if down == down:
            steps.append(f"{pen}{across:.2f} {down:.1f}")
        pen = "L" if down == down else "M"
    return "".join(steps)


def trace(samples: Iterable[float | None], points: int = 1600) -> str:
    """A long trace keeps each stretch's lowest and highest sample, so no spike is lost."""
    values = np.array(list(samples), np.float64)
    if len(values) > points:
        starts = np.linspace(0, len(values), points // 2, endpoint=False).astype(np.int64)
        values = np.stack([f.reduceat(values, starts) for f in (np.fmin, np.fmax)], 1).ravel()
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    heights = (values - low) / (high - low) if high > low else values * 0 + 0.5
    return _path(np.linspace(0, 100, len(values)), 96 - 92 * heights)


def ticks(top: float) -> list[float]:
    """Round steps from 0 to `top` or just past it."""
    top = top or 0.01
    unit = 10.0 ** np.floor(np.log10(top / 6))
    step = next(unit * m for m in (1, 2, 5, 10) if unit * m * 6.2 >= top)
    return [float(step * k) for k in range(int(np.ceil(top / step - 0.1)) + 1)]


def curve(points: Sequence[RiskPoint], now: RiskPoint, regression: bool) -> dict[str, Any]:
    every = [*points, now]
    across = ticks(max(point.reject_rate for point in every))
    up = ticks(1.1 * max(point.accepted_error or 0 for point in every))

    def placed(point: RiskPoint) -> dict[str, Any]:
        return {
            "dial": point.dial,
            "x": round(min(100, 100 * point.reject_rate / across[-1]), 2),
            "y": round(100 - 100 * (point.accepted_error or 0) / up[-1], 2),
            "referred": formatting.percent(point.reject_rate),
            "answered": formatting.percent(1 - point.reject_rate),
            "error": formatting.error(point.accepted_error, regression),
        }

    stops = list(map(placed, points))
    return {
        "stops": stops,
        "now": placed(now),
        "path": _path([stop["x"] for stop in stops], [stop["y"] for stop in stops]),
        "across": [(100 * tick / across[-1], f"{100 * tick:g}%") for tick in across],
        "up": [
            (
                100 - 100 * tick / up[-1],
                formatting.figure(tick) if regression else f"{100 * tick:g}%",
            )
            for tick in up
        ],
    }
