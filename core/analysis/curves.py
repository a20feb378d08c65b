"""Error against rejection, probability and CONF. Nothing here needs scikit-learn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.calibration.setting import threshold_search
from demur.core.deciding.reference import Reference
from demur.core.model import Model
from demur.core.ranges import Clusters, Range, share_range
from demur.core.tasks import Classification, Target
from demur.core.tasks.decision import Decision

# The reject rates on a curve. They lie closest where the error falls fastest.
RATES = (0.0, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6)
_FEWEST_ROWS_PER_BIN = 20  # the mean of fewer is mostly noise
_MOST_BINS = 10  # deciles are as much as a small chart can show


class RiskPoint(NamedTuple):
    """What one setting of the dial does to some rows."""

    dial: float  # the reject_rate asked for
    reject_rate: float  # the share of rows that it rejected
    accepted_error: float | None  # None without labels, or if no row was accepted


class Bin(NamedTuple):
    """Rows that have a similar CONF or prediction, and how they turned out."""

    rows: int
    level: float  # their median CONF, or their mean prediction
    observed: float  # their error, or their mean outcome


def losses(decision: Decision, y: Array, target: Target) -> Floats:
    """Return each row's loss against its outcome: 1 for a wrong label, or the squared error."""
    return np.asarray(target.loss(target.outcomes_of(decision), y), np.float64)


def risk_coverage(
    model: Model, rates: Sequence[float] = RATES, rows: Reference | None = None
) -> list[RiskPoint]:
    """Return what `calibrate(reject_rate=rate)` would do to `rows`, for each of the rates.

    By default the rows are the model's own reference. The labels of any others never choose a
    threshold. Raises `OptionError` if there are no rows of either kind.

    The curve is that of the most cautious situation. For another, pass `model.under(name)`.
    """
    order = model.policy.order
    setting_rows = model.row_rule.reference
    if setting_rows is None and rows is not None:
        setting_rows = Reference.of(order, rows.answers(order), None)
    dial = threshold_search(model.predictor, model.policy, setting_rows)
    judged_rows = rows or model.row_rule.reference
    assert judged_rows is not None  # or `threshold_search` would have refused
    answers, y = judged_rows.answers(order), judged_rows.outcomes

    points = []
    for rate in rates:
        decide = model.predictor.decider(replace(model.row_rule, policy=dial.at(rate)))
        decision = decide(answers)
        accepted = ~decision.rejected
        error = None
        if y is not None and accepted.any():
            error = _error(losses(decision, y, model.target)[accepted], model.target)
        points.append(
            RiskPoint(dial=rate, reject_rate=float(decision.rejected.mean()), accepted_error=error)
        )
    return points


def calibration(
    decision: Decision, y: Array, target: Target, of_class: int | None = None
) -> list[Bin]:
    """Set the label's probability against how often it is right, or the value against the truth.

    With the position of a class, set its probability against how often it occurs.
    """
    predicted, observed = _predicted_and_observed(decision, y, target, of_class)
    return [
        Bin(len(rows), float(predicted[rows].mean()), float(observed[rows].mean()))
        for rows in _even_bins(predicted)
    ]


def calibration_ranges(
    decision: Decision, y: Array, target: Classification, clusters: Clusters, of_class: int | None
) -> list[Range]:
    """Return the 95% range of the observed share in each of the bins that `calibration` gives."""
    predicted, observed = _predicted_and_observed(decision, y, target, of_class)
    ranges = (share_range(observed[rows], clusters.take(rows)) for rows in _even_bins(predicted))
    return [ends for ends in ranges if ends]  # no bin is empty


def _predicted_and_observed(
    decision: Decision, y: Array, target: Target, of_class: int | None
) -> tuple[Floats, Array]:
    """Return each row's value and outcome, or a probability and whether that class is the row's."""
    if not isinstance(target, Classification):
        return decision.value, y
    positions = decision.label_index if of_class is None else np.full(len(y), of_class)
    return decision.probabilities[np.arange(len(y)), positions], positions == y


def error_by_conf(decision: Decision, y: Array, target: Target) -> list[Bin]:
    """Return the error at each level of CONF, from the lowest.

    As section 4.1.3 of the paper says, it should fall as CONF rises, or the members share a bias.
    """
    row_losses = losses(decision, y, target)
    return [
        Bin(
            rows=len(rows),
            level=float(np.median(decision.conf[rows])),
            observed=_error(row_losses[rows], target),
        )
        for rows in _even_bins(decision.conf)
    ]


def conf_correlation(decision: Decision, y: Array, target: Target) -> float | None:
    """Return the rank correlation of CONF with loss, or None if either is the same in every row."""
    ranks = []
    for values in (decision.conf, losses(decision, y, target)):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            return None
        middle_ranks = counts.cumsum() - counts / 2  # equal values share one
        ranks.append(middle_ranks[places])
    return float(np.corrcoef(ranks)[0, 1])


def _error(row_losses: Floats, target: Target) -> float:
    """Return the error of some rows: their share of wrong labels, or their RMSE."""
    return float(target.error_of(row_losses.mean()))


def _even_bins(values: Floats) -> list[Ints]:
    """Sort rows into bins of like size by rising value, and return each bin's positions.

    Equal values stay together.
    """
    count = int(np.clip(len(values) // _FEWEST_ROWS_PER_BIN, 2, _MOST_BINS))
    edges = np.quantile(values, np.arange(1, count) / count)
    bin_of_row = np.searchsorted(edges, values)
    return [np.flatnonzero(bin_of_row == number) for number in np.unique(bin_of_row)]
