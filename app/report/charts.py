"""The report's charts, as data URLs. Users' text stays out of them: it goes in the tables."""

import base64
import io
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from demur.core.analysis.curves import Bin, RiskPoint
from demur.core.analysis.members import Extrapolation
from demur.core.deciding.quality import Quality
from demur.core.ranges import Range
from demur.core.tasks import Target

BLUE = "#1f5fa8"
ORANGE = "#c2410c"
_GREY = "#9aa3ad"
_GRID = "#eceff2"
_INCHES = (5.2, 3.2)  # two charts of this size stand side by side on the page
_LEAST_TOP_SHARE = 0.01  # gives the axis a height even if no row is wrong


class _TaskAxes(NamedTuple):
    """What the axes are called for one task, and whether its error is a share."""

    error: str
    predicted: str
    observed: str
    loss: str
    error_is_share: bool


_AXES = {
    "classification": _TaskAxes(
        error="Error",
        predicted="Stated probability",
        observed="Observed share",
        loss="Brier loss, summed over classes",
        error_is_share=True,
    ),
    "regression": _TaskAxes(
        error="RMSE",
        predicted="Predicted",
        observed="Observed",
        loss="Squared error",
        error_is_share=False,
    ),
}


def risk(points: Sequence[RiskPoint], quality: Quality, target: Target) -> str:
    """Draw the error among accepted rows against the reject rate, with a dot for `quality`."""
    axes = _new_axes("Reject rate", f"{_AXES[target.task].error} among accepted rows")
    _, rates, errors = np.array(points, np.float64).T
    axes.plot(rates, errors, ".-", color=BLUE, label="other reject rates", clip_on=False)
    if quality.accepted_error is not None:
        position = (quality.reject_rate, quality.accepted_error)
        axes.plot(*position, "o", color=ORANGE, label="this model", clip_on=False)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    _scale_error_axis(axes, target)
    return as_url(axes)


def calibration(bins: Sequence[Bin], ranges: Sequence[Range], target: Target) -> str:
    """Draw what was observed in each bin, with any range, against what was predicted."""
    axes = _new_axes(_AXES[target.task].predicted, _AXES[target.task].observed)
    _, predicted, observed = np.array(bins).T
    diagonal = [min(predicted.min(), observed.min()), max(predicted.max(), observed.max())]
    axes.plot(diagonal, diagonal, "--", color=_GREY)
    axes.plot(predicted, observed, "o-", color=BLUE)
    if ranges:
        axes.vlines(predicted, *np.array(ranges).T, color=BLUE, linewidth=1)
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    return as_url(axes)


def conf(bins: Sequence[Bin], target: Target) -> str:
    """Draw each bin's error against its CONF, on a scale of whole powers of ten."""
    axes = _new_axes("CONF", _AXES[target.task].error)
    _, levels, errors = np.array(bins).T
    axes.semilogx(levels, errors, "o-", color=BLUE, clip_on=False)
    axes.set_xlim(10 ** np.floor(np.log10(levels[0])), 10 ** np.floor(np.log10(levels[-1]) + 1))
    axes.minorticks_off()
    _scale_error_axis(axes, target)
    return as_url(axes)


def members(law: Extrapolation, target: Target) -> str:
    """Draw the expected loss of an ensemble of Q members, which is a straight line in 1/Q."""
    axes = _new_axes("Members Q, on a scale of 1/Q", _AXES[target.task].loss)
    sizes = np.array([np.inf, 10, 5, 3, 2, 1])
    axes.plot(1 / sizes, law.at(sizes), color=BLUE, label="expected")
    axes.plot(1 / law.members, law.loss, "o", color=ORANGE, label="this model")
    axes.set_xticks(1 / sizes, ["∞", *(f"{size:.0f}" for size in sizes[1:])])
    axes.legend(frameon=False)
    return as_url(axes)


def as_url(axes: Axes) -> str:
    """Return the whole figure that `axes` belongs to as the data URL of an SVG image."""
    figure = axes.get_figure(root=True)
    assert figure is not None
    buffer = io.BytesIO()
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _new_axes(x_label: str, y_label: str) -> Axes:
    """Return the empty axes of a new figure, in the report's style."""
    axes = Figure(_INCHES, layout="constrained").subplots()
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color=_GRID)
    return axes


def _scale_error_axis(axes: Axes, target: Target) -> None:
    """Start the y axis at 0, and label it in percent if the error is a share."""
    if _AXES[target.task].error_is_share:
        axes.set_ylim(0, max(axes.get_ylim()[1], _LEAST_TOP_SHARE))
        axes.yaxis.set_major_formatter(PercentFormatter(1))
    else:
        axes.set_ylim(0, None)
