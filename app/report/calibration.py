"""What a model card says about calibration: do things happen as often as the model says?"""

from typing import NamedTuple

import numpy as np

from demur.app.report import charts
from demur.core.analysis import curves
from demur.core.arrays import Array
from demur.core.ranges import Clusters, Range
from demur.core.tasks import Classification, Target
from demur.core.tasks.decision import Decision


class Calibration(NamedTuple):
    """Rows in bins by what the model says of them, beside what was observed."""

    bins: list[curves.Bin]
    ranges: list[Range]  # of each bin's observed share; empty for regression
    chart: str
    brier: float | None  # the mean squared error of the probabilities; None for regression
    mean_gap: float  # between what was said and what was observed, over the bins' rows


def calibration_of(
    decision: Decision, y: Array, target: Target, clusters: Clusters, of_class: int | None
) -> Calibration:
    """Judge the probability of the class at a position, or else of each label, or the value."""
    bins = curves.calibration(decision, y, target, of_class)
    rows, said, observed = np.array(bins).T
    ranges: list[Range] = []
    brier = None
    if isinstance(target, Classification):
        ranges = curves.calibration_ranges(decision, y, target, clusters, of_class)
        squares = np.square(decision.probabilities - (y[:, None] == np.arange(target.outputs)))
        brier = float((squares.sum(axis=1) if of_class is None else squares[:, of_class]).mean())
    mean_gap = float(np.average(np.abs(said - observed), weights=rows))
    return Calibration(bins, ranges, charts.calibration(bins, ranges, target), brier, mean_gap)
