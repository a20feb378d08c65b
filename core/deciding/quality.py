"""How a model does on a set of rows. Answers of the ultimate ensemble count as accepted."""

from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from demur.core.deciding.cases import Cases
from demur.core.deciding.policy import Policy
from demur.core.deciding.weighted import WeightedQuality, measure_weighted
from demur.core.ranges import Range
from demur.core.records import Record
from demur.core.tasks import Target
from demur.core.tasks.decision import REASONS, UNCERTIFIED, Decision
from demur.core.tasks.figures import ClassQuality, Figures

Source = Literal["out_of_bag", "backtest", "rows"]
# Training rows also chose the settings, the blend and the thresholds. So for a figure's range,
# each tells only this much of what a fresh row would.
_WORTH_OF_TRAINING_ROW = 0.7
# The coming period will differ from the usual as much as the tested one did, which doubles the
# variance of the gap between them.
_ROW_WORTH = {
    "rows": 1,
    "out_of_bag": _WORTH_OF_TRAINING_ROW,
    "backtest": _WORTH_OF_TRAINING_ROW / 2,
}


@dataclass(frozen=True)
class EnsembleQuality(Record):
    """How one ensemble does. `ranges` has the 95% range of its error."""

    error: float | None  # if it answered every row alone, under the policy's costs
    wins: float  # the share of all rows that it answered
    ranges: dict[str, Range] = field(default_factory=dict)


@dataclass(frozen=True)
class Quality(Record):
    """A model's figures on some rows, or groups. Those that need labels are None without them.

    An error is a share of wrong labels, or a root mean squared error.

    Attributes
    ----------
    source : {"out_of_bag", "backtest", "rows"}
        Whether the rows were left out in training, forecast in training, or given later.
    rows : int
        How many there were.
    reject_rate : float
        The share that was rejected. `reasons` has the share for each reason.
    error, accepted_error : float
        The error on all rows, counting best guesses, and on the accepted ones.
    baseline : float
        The error of always answering the commonest class, or the mean.
    interval_coverage : float
        For regression, the share of outcomes inside their 90% interval.
    cost, accepted_cost, baseline_cost : float
        If the policy has costs, a row's mean cost: on all rows, on the accepted ones, and of the
        cheapest constant answer.
    auc : float
        The mean over the classes of the area under the ROC curve.
    ensembles, classes : dict
        The figures of each ensemble, and of each class.
    ranges : dict
        The 95% range of each figure, by its name.
    weighted : WeightedQuality or None
        If the rows had weights, the reject rate and the errors with each row counted by its weight.
        All the other figures count each row once.
    warnings : tuple of str
        From `evaluate`, where these rows contradict what the model promised.
    slices : dict
        From `evaluate(by=...)`, the same figures for each value of each of those columns.
    situations : dict
        From `evaluate`, the same figures for the rows of each situation, if the model has any.
    """

    source: Source
    rows: int
    reject_rate: float
    reasons: dict[str, float]
    ensembles: dict[str, EnsembleQuality]
    classes: dict[str, ClassQuality] = field(default_factory=dict)
    error: float | None = None
    accepted_error: float | None = None
    baseline: float | None = None
    interval_coverage: float | None = None
    cost: float | None = None
    accepted_cost: float | None = None
    baseline_cost: float | None = None
    auc: float | None = None
    ranges: dict[str, Range] = field(default_factory=dict)
    warnings: tuple[str, ...] = ()
    slices: dict[str, dict[str, "Quality"]] = field(default_factory=dict)
    situations: dict[str, "Quality"] = field(default_factory=dict)
    weighted: WeightedQuality | None = None


def measure(
    cases: Cases, decision: Decision, policy: Policy, target: Target, source: Source
) -> Quality:
    """Return the figures of a decision that `policy` made on these cases."""
    figures = Figures(cases.clusters, _ROW_WORTH[source])
    figures.add_mean("reject_rate", decision.rejected)
    if cases.y is not None:
        losses = target.loss(target.outcomes_of(decision), cases.y)
        target.add_error(figures, "error", losses, among=None)
        target.add_error(figures, "accepted_error", losses, among=~decision.rejected)
        target.add_figures(figures, decision, cases.y, policy.costs)

    shares = np.bincount(decision.reason_index, minlength=len(REASONS)) / len(decision)
    reasons = {name: float(share) for name, share in zip(REASONS, shares, strict=True) if name}
    if not reasons[UNCERTIFIED]:  # few models can give this reason at all
        del reasons[UNCERTIFIED]
    weighted = None
    if cases.weights is not None:
        weighted = measure_weighted(
            decision, cases.y, cases.weights, cases.clusters, target, _ROW_WORTH[source]
        )
    return Quality(
        source,
        rows=len(decision),
        reasons=reasons,
        ensembles=_measure_ensembles(cases, decision, policy, target, figures),
        ranges=figures.ranges,
        weighted=weighted,
        **figures.values,
    )


def _measure_ensembles(
    cases: Cases, decision: Decision, policy: Policy, target: Target, totals: Figures
) -> dict[str, EnsembleQuality]:
    """Return each ensemble's error on the cases that it answered, and its share of the wins."""
    answers, weights = cases.answers, policy.weights(target)
    qualities = {}
    for rank, name in enumerate(policy.order):
        figures = totals.blank()
        if cases.y is not None:
            losses = target.loss_of_means(answers.means[:, rank], cases.y, weights)
            target.add_error(figures, "error", losses, among=~np.isnan(answers.variance[:, rank]))
        wins = float((decision.shares[:, rank] * ~decision.rejected).mean())
        qualities[name] = EnsembleQuality(figures.values.get("error"), wins, figures.ranges)
    return qualities
