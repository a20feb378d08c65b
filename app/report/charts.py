"""The report's charts, as data URLs. Users' text stays out of them: it goes in the tables."""

import base64
import io
from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from demur.core.analysis.curves import Bin, RiskPoint
from demur.core.analysis.members import Extrapolation
from demur.core.deciding.quality import Quality

_INK, _MARK, _FAINT = "#1f5fa8", "#c2410c", "#9aa3ad"


def _axes(across: str, up: str) -> Axes:
    axes = Figure((5.2, 3.2), layout="constrained").subplots()
    axes.set(xlabel=across, ylabel=up)
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="#eceff2")
    return axes


def as_url(axes: Axes) -> str:
    figure, buffer = axes.get_figure(root=True), io.BytesIO()
    assert figure is not None
    figure.savefig(buffer, format="svg", metadata={"Date": None})
    return "data:image/svg+xml;base64," + base64.b64encode(buffer.getvalue()).decode()


def _error_scale(axes: Axes, regression: bool) -> None:
    axes.set_ylim(0, None if regression else max(axes.get_ylim()[1], 0.01))
    if not regression:
        axes.yaxis.set_major_formatter(PercentFormatter(1))


def risk(points: Sequence[RiskPoint], quality: Quality, regression: bool) -> str:
    axes = _axes("Reject rate", f"{'RMSE' if regression else 'Error'} among accepted rows")
    _, rates, errors = np.array(points, np.float64).T
    axes.plot(rates, errors, ".-", color=_INK, label="other reject rates", clip_on=False)
    if quality.accepted_error is not None:
        here = (quality.reject_rate, quality.accepted_error)
        axes.plot(*here, "o", color=_MARK, label="this model", clip_on=False)
    axes.xaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    _error_scale(axes, regression)
    return as_url(axes)


def calibration(bins: Sequence[Bin], regression: bool) -> str:
    labels = ("Predicted", "Observed") if regression else ("Stated probability", "Share right")
    axes, (_, said, found) = _axes(*labels), np.array(bins).T
    ends = [min(said.min(), found.min()), max(said.max(), found.max())]
    axes.plot(ends, ends, "--", color=_FAINT)
    axes.plot(said, found, "o-", color=_INK)
    return as_url(axes)


def conf(bins: Sequence[Bin], regression: bool) -> str:
    axes, (_, levels, errors) = _axes("CONF", "RMSE" if regression else "Error"), np.array(bins).T
    axes.semilogx(levels, errors, "o-", color=_INK, clip_on=False)
    axes.set_xlim(10 ** np.floor(np.log10(levels[0])), 10 ** np.floor(np.log10(levels[-1]) + 1))
    axes.minorticks_off()
    _error_scale(axes, regression)
    return as_url(axes)


def members(law: Extrapolation, regression: bool) -> str:
    axes = _axes("Members Q, on a scale of 1/Q", "Squared error" if regression else "Brier loss")
    sizes = np.array([np.inf, 10, 5, 3, 2, 1])
    axes.plot(1 / sizes, law.at(sizes), color=_INK, label="expected")
    axes.plot(1 / law.members, law.loss, "o", color=_MARK, label="this model")
    axes.set_xticks(1 / sizes, ["∞", *(f"{size:.0f}" for size in sizes[1:])])
    axes.legend(frameon=False)
    return as_url(axes)
