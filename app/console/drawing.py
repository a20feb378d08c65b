"""Coordinates for the pages' SVG, from 0 to 100 across and down."""

from collections.abc import Iterable, Sequence
from datetime import datetime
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
            "rejected": formatting.percent(point.reject_rate),
            "accepted": formatting.percent(1 - point.reject_rate),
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


def timeline(
    times: Sequence[str], points: Sequence[dict[str, Any]], promised: float | None, share: bool
) -> dict[str, Any]:
    """Estimates with their ranges. A wide range is cut off, or it would flatten the rest."""
    seconds = np.array([datetime.fromisoformat(time).timestamp() for time in times] or [0])
    across = 3 + 94 * (seconds - seconds[0]) / np.ptp(seconds) if np.ptp(seconds) else [50.0]
    known = [k for k, point in enumerate(points) if point["estimate"] is not None]
    highest = max([promised or 0, *(points[k]["estimate"] for k in known)])
    top = max([1.2 * highest, *(min(points[k]["upper"], 2 * highest) for k in known)])
    up = ticks(min(top, 1) if share else top or 1)
    show = formatting.percent if share else formatting.figure

    def down(value: float) -> float:
        return round(max(100 - 100 * value / up[-1], 0), 2)

    placed: list[dict[str, Any]] = [
        {"x": round(float(across[k]), 2), "time": times[k], "text": show(points[k]["estimate"])}
        | {name: down(points[k][name]) for name in ("estimate", "lower", "upper")}
        for k in known
    ]
    return {
        "points": placed,
        "path": _path([one["x"] for one in placed], [one["estimate"] for one in placed]),
        "promised": None if promised is None else down(promised),
        "up": [(down(tick), f"{100 * tick:g}%" if share else show(tick)) for tick in up],
        "ends": list(dict.fromkeys([*times[:1], *times[-1:]])),
    }
