"""How a model does on a set of rows. Answers of the ultimate ensemble count as accepted."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from demur.core.arrays import Array, Flags, Floats
from demur.core.deciding.decision import Answers
from demur.core.deciding.policy import Policy
from demur.core.ranges import Clusters, Range, mean_range, share_range
from demur.core.records import Record
from demur.core.tasks import Target
from demur.core.tasks.decision import REASONS, Decision
from demur.core.tasks.figures import ClassQuality

Source = Literal["out_of_bag", "backtest", "rows"]

_TRAINING_ROW = 0.7  # of a fresh row's evidence, since the model was shaped by the same rows


@dataclass(frozen=True)
class EnsembleQuality(Record):
    error: float | None  # answering every row alone, under the policy's costs
    wins: float  # the share of all rows that it answered
    ranges: dict[str, Range] = field(default_factory=dict)


@dataclass(frozen=True)
class Quality(Record):
    """An error is a share of wrong labels, or a root mean squared error; None without labels."""

    source: Source
    rows: int
    reject_rate: float
    reasons: dict[str, float]
    ensembles: dict[str, EnsembleQuality]
    classes: dict[str, ClassQuality]
    error: float | None = None
    accepted_error: float | None = None
    baseline: float | None = None  # of always answering the majority class, or the mean
    interval_coverage: float | None = None
    # The mean cost of a row's miss, if the policy has costs.
    cost: float | None = None
    accepted_cost: float | None = None
    baseline_cost: float | None = None  # of the cheapest answer
    auc: float | None = None  # the mean over the classes
    ranges: dict[str, Range] = field(default_factory=dict)  # 95%, by name
    # From `evaluate`: what these rows contradict, and the figures by column and value.
    warnings: tuple[str, ...] = ()
    slices: dict[str, dict[str, "Quality"]] = field(default_factory=dict)


class _Figures:
    """Collects a record's figures, and their ranges."""

    def __init__(self, clusters: Clusters, worth: float) -> None:
        self._clusters, self._worth, self.ranges = clusters, worth, dict[str, Range]()
        self.fields: dict[str, Any] = {"ranges": self.ranges}

    def add(self, name: str, values: Array, among: Flags | None = None, root: bool = False) -> None:
        """The mean of `values` where they are not NaN. Flags make a share."""
        among = ~np.isnan(values) if among is None else among & ~np.isnan(values)
        values, clusters, power = values[among], self._clusters.take(among), 0.5 if root else 1
        self.fields[name] = float(values.mean()) ** power if len(values) else None
        if ends := (share_range if values.dtype == np.bool_ else mean_range)(
            values, clusters, self._worth
        ):
            self.ranges[name] = tuple(end**power for end in ends)


def losses(means: Floats, y: Array, weights: Floats) -> Array:
    """For each row: whether the label is wrong, or without class `weights` the squared error."""
    if not len(weights):
        return np.asarray(np.square(means[:, 0] - y))
    return np.asarray((means * weights).argmax(axis=1) != y)


def measure(
    source: Source,
    policy: Policy,
    target: Target,
    answers: Answers,
    decision: Decision,
    y: Array | None,
    clusters: Clusters,
) -> Quality:
    figures = partial(_Figures, clusters, 1 if source == "rows" else _TRAINING_ROW)
    rows, accepted, totals = len(decision), ~decision.rejected, figures()
    reasons = np.bincount(decision.reason_index, minlength=len(REASONS)) / rows
    shares = {name: float(s) for name, s in zip(REASONS, reasons, strict=True) if name}
    totals.add("reject_rate", decision.rejected)
    classes = {}
    if y is not None and decision.regression:
        squares = np.square(decision.value - y)
        totals.add("error", squares, root=True)
        totals.add("accepted_error", squares, accepted, root=True)
        inside = (decision.lower <= y) & (y <= decision.upper)
        totals.add("interval_coverage", inside, ~np.isnan(decision.lower))
        totals.fields["baseline"] = float(y.std())
    elif y is not None:
        label, y = decision.label_index, y.astype(np.int64)
        totals.add("error", label != y)
        totals.add("accepted_error", label != y, accepted)
        for c, key in enumerate(target.keys):
            own = _of_class(y == c, label == c, accepted, figures())
            classes[key] = replace(own, auc=_auc(decision.means[:, c], y == c))
        areas = [one.auc for one in classes.values() if one.auc is not None]
        totals.fields["auc"] = float(np.mean(areas)) if areas else None
        totals.fields["baseline"] = 1 - max(one.rows for one in classes.values()) / rows
        if policy.costs:
            costs = np.array([policy.costs.get(key, 1.0) for key in target.keys])[y]
            totals.add("cost", costs * (label != y))
            totals.add("accepted_cost", costs * (label != y), accepted)
            totals.fields["baseline_cost"] = float(costs.sum() - np.bincount(y, costs).max()) / rows
    ensembles = _of_ensembles(policy, target, answers, decision, y, figures)
    return Quality(
        source, rows, reasons=shares, ensembles=ensembles, classes=classes, **totals.fields
    )


def _of_ensembles(
    policy: Policy,
    target: Target,
    answers: Answers,
    decision: Decision,
    y: Array | None,
    figures: Callable[[], _Figures],
) -> dict[str, EnsembleQuality]:
    result, weights = {}, policy.weights(target)
    for k, name in enumerate(policy.order):
        own = figures()
        own.fields["error"] = None
        if y is not None:
            lost = losses(answers.means[:, k], y, weights)
            own.add("error", lost, ~np.isnan(answers.variance[:, k]), root=target.regression)
        won = decision.shares[:, k] * ~decision.rejected
        result[name] = EnsembleQuality(wins=float(won.mean()), **own.fields)
    return result


def _of_class(actual: Flags, predicted: Flags, accepted: Flags, own: _Figures) -> ClassQuality:
    missed, given = accepted & ~predicted, accepted & predicted
    own.add("miss_rate", missed, actual)
    own.add("reject_rate", ~accepted, actual)
    own.add("precision", actual, given)
    own.add("recall", predicted, accepted & actual)
    return ClassQuality(
        int(actual.sum()),
        int(given.sum()),
        int(missed[actual].sum()),
        own.fields["reject_rate"],
        false_alarms=int(given[~actual].sum()),
        precision=own.fields["precision"],
        recall=own.fields["recall"],
        ranges=own.ranges,
    )


def _auc(scores: Floats, actual: Flags) -> float | None:
    """The chance that a row of the class scores above one of another. A tie counts half."""
    scored = ~np.isnan(scores)
    own, others = scores[scored & actual], np.sort(scores[scored & ~actual])
    if not len(own) or not len(others):
        return None
    below = others.searchsorted(own, "left") + others.searchsorted(own, "right")
    return float(below.mean() / (2 * len(others)))
