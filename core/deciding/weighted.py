"""The main figures once more, with each row counted by its weight, as a survey's rows are."""

from dataclasses import dataclass, field

import numpy as np

from demur.core.arrays import Array, Flags, Floats
from demur.core.ranges import Clusters, Range, binomial_range, gamma_range
from demur.core.records import Record
from demur.core.tasks import Target
from demur.core.tasks.decision import Decision


@dataclass(frozen=True)
class WeightedQuality(Record):
    """A model's figures on rows that count by their weights. No dial goes by these.

    Attributes
    ----------
    effective_rows : float
        How many rows of equal weight would tell as much, by Kish's formula.
    reject_rate : float
        The share of the weight that was rejected.
    error, accepted_error : float or None
        The weighted error on all rows, and on the accepted ones.
    ranges : dict
        The 95% range of each of those three, by its name.
    """

    effective_rows: float
    reject_rate: float
    error: float | None = None
    accepted_error: float | None = None
    ranges: dict[str, Range] = field(default_factory=dict)


def measure_weighted(
    decision: Decision,
    y: Array | None,
    weights: Floats,
    clusters: Clusters,
    target: Target,
    row_worth: float,
) -> WeightedQuality | None:
    """Return the weighted figures of a decision, or None if its rows have no weight at all."""
    has_weight = weights > 0
    if not has_weight.any():
        return None

    def mean_among(rows: Flags, values: Array) -> tuple[float, Range]:
        return _mean(values[rows], weights[rows], clusters.take(rows), row_worth)

    reject_rate, reject_range = mean_among(has_weight, decision.rejected)
    errors: dict[str, float] = {}
    ranges = {"reject_rate": reject_range}
    if y is not None:
        losses = target.loss(target.outcomes_of(decision), y)
        answered = has_weight & ~np.isnan(losses)
        for name, rows in (("error", answered), ("accepted_error", answered & ~decision.rejected)):
            if rows.any():
                loss, ends = mean_among(rows, losses)
                errors[name] = target.error_of(loss)
                ranges[name] = tuple(target.error_of(end) for end in ends)
    return WeightedQuality(_kish_rows(weights), reject_rate, ranges=ranges, **errors)


def _kish_rows(weights: Floats) -> float:
    """Return how many rows of equal weight would tell a mean as well, if weights say nothing."""
    shares = weights / weights.sum()
    return float(1 / (shares @ shares))


def _mean(
    values: Array, weights: Floats, clusters: Clusters, row_worth: float
) -> tuple[float, Range]:
    """Return the weighted mean of flags, or of values that are never negative, and its range."""
    shares = weights / weights.sum()
    mean = float(np.average(values, weights=weights))
    deviations = values - mean
    variance = float(shares @ np.square(deviations))
    rows = _kish_rows(weights)
    if variance:  # where the heavy rows vary most, they tell even less than Kish's formula says
        rows = min(rows, variance / float(np.square(shares * deviations).sum()))
    rows *= row_worth * clusters.effective_rows(shares * deviations) / len(values)
    if values.dtype == np.bool_:
        return mean, binomial_range(min(mean, 1.0), rows)
    if not mean:
        return mean, (mean, mean)
    return mean, gamma_range(mean, variance / mean**2, rows)
