"""Coordinates for the pages' SVG. `x` runs from 0 to 100 across, and `y` from 0 to 100 down."""

import math
from collections.abc import Iterable, Sequence
from datetime import datetime
from typing import NamedTuple

import numpy as np

from demur.app import formatting
from demur.app.formatting import Show
from demur.app.schemas.monitor import Estimate
from demur.core.analysis.curves import RiskPoint

TRACE_POINTS = 1600  # more than a page has pixels across
_TRACE_MARGIN = 4  # above and below a trace, so that its peaks are not cut off
_TIME_MARGIN = 3  # beside the first and the last point of a timeline, for the same reason
_STEPS = 6  # an axis gets about so many steps at most, or its labels would crowd
_SLACK = 0.2  # of a step, by which six steps may fall short before a coarser step is chosen
_OVERHANG = 0.1  # of a step, by which a value may pass the last tick without adding another
_EMPTY_AXIS_TOP = 0.01  # gives an axis a length even if all its values are 0
_CURVE_HEADROOM = 1.1  # room above the risk curve for its label
_TIMELINE_HEADROOM = 1.2  # room above the highest estimate
_RANGE_HEADROOM = 2  # ranges are cut off at this many times the highest estimate


class Tick(NamedTuple):
    """A mark on an axis."""

    position: float
    label: str


class Stop(NamedTuple):
    """A setting of the dial, with its place on the curve and its figures as they are shown."""

    dial: float
    x: float
    y: float
    rejected: str
    accepted: str
    error: str


class RiskCurve(NamedTuple):
    """The error among accepted rows, drawn against the reject rate."""

    stops: list[Stop]
    now: Stop  # where the model stands
    path: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]


class TimePoint(NamedTuple):
    """One period's estimate, with the `y` of the estimate and of both ends of its range."""

    time: str
    text: str
    x: float
    y: float
    lower_y: float
    upper_y: float


class Timeline(NamedTuple):
    """One figure, drawn over time."""

    title: str
    points: list[TimePoint]
    path: str
    promised_y: float | None
    y_ticks: list[Tick]
    ends: list[str]  # the first and the last time, or the only one


def trace(samples: Iterable[float | None], points: int = TRACE_POINTS) -> str:
    """Return the SVG path of a trace, with at most so many points.

    A longer trace keeps each stretch's lowest and highest sample, so that no spike is lost.
    """
    values = np.array(list(samples), np.float64)
    if len(values) > points:
        starts = np.linspace(0, len(values), points // 2, endpoint=False).astype(np.int64)
        extremes = [np.fmin.reduceat(values, starts), np.fmax.reduceat(values, starts)]
        values = np.stack(extremes, axis=1).ravel()
    low, high = np.fmin.reduce(values), np.fmax.reduce(values)
    if high > low:
        heights = (values - low) / (high - low)
    else:
        heights = np.where(np.isnan(values), np.nan, 0.5)
    y = 100 - _TRACE_MARGIN - (100 - 2 * _TRACE_MARGIN) * heights
    return _path(np.linspace(0, 100, len(values)), y)


def risk_curve(points: Sequence[RiskPoint], now: RiskPoint, show_error: Show) -> RiskCurve:
    """Lay out the dial's settings and the model's present point. `show_error` writes an error."""
    all_points = [*points, now]
    rates = _round_steps(max(point.reject_rate for point in all_points))
    errors = _round_steps(_CURVE_HEADROOM * max(point.accepted_error or 0 for point in all_points))

    def stop_at(point: RiskPoint) -> Stop:
        """Place a point between the axes, which end at their last ticks."""
        return Stop(
            dial=point.dial,
            x=round(min(100, 100 * point.reject_rate / rates[-1]), 2),
            y=round(100 - 100 * (point.accepted_error or 0) / errors[-1], 2),
            rejected=formatting.percent(point.reject_rate),
            accepted=formatting.percent(1 - point.reject_rate),
            error=show_error(point.accepted_error),
        )

    stops = [stop_at(point) for point in points]
    return RiskCurve(
        stops=stops,
        now=stop_at(now),
        path=_path([stop.x for stop in stops], [stop.y for stop in stops]),
        x_ticks=[Tick(100 * rate / rates[-1], _label(rate, formatting.percent)) for rate in rates],
        y_ticks=[
            Tick(100 - 100 * error / errors[-1], _label(error, show_error)) for error in errors
        ],
    )


def timeline(
    title: str,
    times: Sequence[str],
    estimates: Sequence[Estimate],
    promised: float | None,
    show: Show,
) -> Timeline:
    """Lay out an estimate for each ISO 8601 time, leaving out those that are unknown.

    `show` writes the figure. A wide range is cut off, or it would flatten the rest.
    """
    known = [period for period in estimates if period.estimate is not None]
    highest = max([promised or 0, *(period.estimate or 0 for period in known)])
    range_tops = [min(period.upper or 0, _RANGE_HEADROOM * highest) for period in known]
    top = max([_TIMELINE_HEADROOM * highest, *range_tops])
    steps = _round_steps(min(top, 1) if show is formatting.percent else top or 1)

    def y_of(value: float | None) -> float:
        """Place a value on the axis, or at its top if the value lies beyond."""
        return round(max(100 - 100 * (value or 0) / steps[-1], 0), 2)

    points = [
        TimePoint(
            time=time,
            text=show(period.estimate),
            x=x,
            y=y_of(period.estimate),
            lower_y=y_of(period.lower),
            upper_y=y_of(period.upper),
        )
        for time, x, period in zip(times, _spread_times(times), estimates, strict=True)
        if period.estimate is not None
    ]
    return Timeline(
        title=title,
        points=points,
        path=_path([point.x for point in points], [point.y for point in points]),
        promised_y=None if promised is None else y_of(promised),
        y_ticks=[Tick(y_of(step), _label(step, show)) for step in steps],
        ends=[times[0], times[-1]] if len(times) > 1 else list(times),
    )


def _spread_times(times: Sequence[str]) -> list[float]:
    """Return the `x` of each of some rising ISO 8601 times. A lone time stands in the middle."""
    seconds = [datetime.fromisoformat(time).timestamp() for time in times]
    if len(set(seconds)) < 2:
        return [50.0] * len(seconds)
    width = 100 - 2 * _TIME_MARGIN
    duration = seconds[-1] - seconds[0]
    return [round(_TIME_MARGIN + width * (second - seconds[0]) / duration, 2) for second in seconds]


def _round_steps(top: float) -> list[float]:
    """Return an axis's values from 0 to about `top`, in steps of 1, 2 or 5 times a power of ten."""
    top = top or _EMPTY_AXIS_TOP
    power_of_ten = 10.0 ** np.floor(np.log10(top / _STEPS))
    candidates = [power_of_ten * factor for factor in (1, 2, 5, 10)]
    step = next(size for size in candidates if size * (_STEPS + _SLACK) >= top)
    count = math.ceil(top / step - _OVERHANG)
    return [float(step * index) for index in range(count + 1)]


def _label(value: float, show: Show) -> str:
    """Write a tick's value as `show` does, but a percentage without needless decimals."""
    return f"{100 * value:g}%" if show is formatting.percent else show(value)


def _path(xs: Iterable[float], ys: Iterable[float]) -> str:
    """Return an SVG path through some points, with a break wherever `y` is NaN."""
    commands = []
    pen_is_down = False
    for x, y in zip(xs, ys, strict=True):
        if math.isnan(y):
            pen_is_down = False
            continue
        commands.append(f"{'L' if pen_is_down else 'M'}{x:.2f} {y:.1f}")
        pen_is_down = True
    return "".join(commands)
