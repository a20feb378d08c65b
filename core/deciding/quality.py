"""How a model does on a set of rows. Answers of the ultimate ensemble count as accepted."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from demur.core.arrays import Array, Flags
from demur.core.data.target import Target
from demur.core.deciding.decision import REASONS, Answers, Classification, Estimate
from demur.core.deciding.profiles import error_of
from demur.core.kernels.decision import LABEL, REASON, WINNER
from demur.core.records import Record

Source = Literal["out_of_bag", "rows"]


@dataclass(frozen=True)
class ClassQuality(Record):
    rows: int
    predicted: int  # accepted rows that were given this label
    missed: int  # accepted rows of this class that were given another
    reject_rate: float | None


@dataclass(frozen=True)
class EnsembleQuality(Record):
    error: float | None  # answering every row alone
    wins: float  # the share of all rows that it answered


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


def _mean(values: Array) -> float | None:
    return float(values.mean()) if len(values) else None


def measure(
    source: Source,
    order: tuple[str, ...],
    target: Target,
    answers: Answers,
    decision: Classification | Estimate,
    y: Array | None,
) -> Quality:
    rows, accepted = len(decision), ~decision.rejected
    reasons = np.bincount(decision.codes[REASON], minlength=len(REASONS)) / rows
    wins = decision.shares[accepted].clip(0).sum(axis=0)
    wins += np.bincount(decision.codes[WINNER][decision.reason == "ultimate"], minlength=len(order))
    ensembles = {}
    for k, name in enumerate(order):
        spoke = ~np.isnan(answers.variance[:, k])
        error = None
        if y is not None and spoke.any():
            error = error_of(answers.means[spoke, k], y[spoke], target)
        ensembles[name] = EnsembleQuality(error, float(wins[k] / rows))
    shares = {name: float(s) for name, s in zip(REASONS, reasons, strict=True) if name}
    common = (source, rows, float(decision.rejected.mean()), shares, ensembles)
    if y is None:
        return Quality(*common, {})
    if isinstance(decision, Estimate):
        squares = np.square(decision.value - y)
        means = _mean(squares[~np.isnan(squares)]), _mean(squares[accepted])
        error, kept = (None if mean is None else mean**0.5 for mean in means)
        inside = _mean(((decision.lower <= y) & (y <= decision.upper))[~np.isnan(decision.lower)])
        return Quality(*common, {}, error, kept, float(y.std()), inside)
    label = decision.codes[LABEL]
    classes = {key: _of_class(y == c, label == c, accepted) for c, key in enumerate(target.keys)}
    baseline = 1 - max(one.rows for one in classes.values()) / rows
    return Quality(*common, classes, _mean(label != y), _mean((label != y)[accepted]), baseline)


def _of_class(actual: Flags, predicted: Flags, accepted: Flags) -> ClassQuality:
    missed = int((actual & accepted & ~predicted).sum())
    counts = int(actual.sum()), int((predicted & accepted).sum()), missed
    return ClassQuality(*counts, _mean(~accepted[actual]))
