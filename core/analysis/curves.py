"""Error against rejection, probability and CONF. Nothing here needs scikit-learn."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.calibration.setting import threshold_search
from demur.core.deciding.answers import Answers
from demur.core.deciding.decider import Decider
from demur.core.deciding.reference import Reference
from demur.core.model import Model
from demur.core.tasks.decision import Decision

RATES = (0.0, 0.01, 0.02, 0.035, 0.05, 0.075, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5, 0.6)


class RiskPoint(NamedTuple):
    dial: float  # the reject_rate asked for
    reject_rate: float  # the share of rows that it rejected
    accepted_error: float | None  # None without labels, or if no row was accepted


class Bin(NamedTuple):
    rows: int
    level: float  # the median CONF, or the mean prediction
    observed: float


def losses(decision: Decision, y: Array) -> Floats:
    """For each row: 1 for a wrong label, or the squared error."""
    if decision.regression:
        return np.asarray(np.square(decision.value - y))
    return np.asarray(decision.label_index != y, np.float64)


def _error(row_losses: Floats, decision: Decision) -> float:
    return float(row_losses.mean() ** (0.5 if decision.regression else 1))


def risk_coverage(
    model: Model, rates: Sequence[float] = RATES, rows: Reference | None = None
) -> list[RiskPoint]:
    """What `calibrate(reject_rate=rate)` would do to `rows`, by default `model.row_rule.reference`.

    The labels of `rows` never choose a threshold unless they are the model's own reference.
    Raises OptionError if there are no rows of either kind.
    """
    order, stored = model.policy.order, model.row_rule.reference
    blind = rows and Reference.of(order, rows.answers(order), None)
    dial, judged = threshold_search(model.predictor, model.policy, stored or blind), rows or stored
    assert judged is not None  # or `threshold_search` would have refused
    answers, y = judged.answers(order), judged.outcomes
    return [
        RiskPoint(
            rate,
            *_risk(
                model.predictor.decider(replace(model.row_rule, policy=dial.at(rate))), answers, y
            ),
        )
        for rate in rates
    ]


def _risk(rule: Decider, answers: Answers, y: Array | None) -> tuple[float, float | None]:
    decision = rule(answers)
    rate, accepted = float(decision.rejected.mean()), ~decision.rejected
    if y is None or not accepted.any():
        return rate, None
    return rate, _error(losses(decision, y)[accepted], decision)


def _even_bins(values: Floats) -> list[Array]:
    """Rows in up to ten rising groups of like size. Equal values stay together."""
    count = int(np.clip(len(values) // 20, 2, 10))
    places = np.searchsorted(np.quantile(values, np.arange(1, count) / count), values)
    return [np.flatnonzero(places == place) for place in np.unique(places)]


def calibration(decision: Decision, y: Array) -> list[Bin]:
    """The label's probability against how often it is right, or the value against the truth."""
    if decision.regression:
        said, found = decision.value, y
    else:
        label = decision.label_index
        said, found = decision.probabilities[np.arange(len(y)), label], label == y
    return [Bin(len(b), float(said[b].mean()), float(found[b].mean())) for b in _even_bins(said)]


def error_by_conf(decision: Decision, y: Array) -> list[Bin]:
    """Section 4.1.3's check: error should fall as CONF rises, or the members share a bias."""
    conf, lost = decision.conf, losses(decision, y)
    return [
        Bin(len(b), float(np.median(conf[b])), _error(lost[b], decision)) for b in _even_bins(conf)
    ]


def conf_correlation(decision: Decision, y: Array) -> float | None:
    """The rank correlation of CONF with error; None if either is the same for every row."""
    ranks = []
    for values in (decision.conf, losses(decision, y)):
        _, places, counts = np.unique(values, return_inverse=True, return_counts=True)
        if len(counts) < 2:
            return None
        ranks.append((counts.cumsum() - counts / 2)[places])
    return float(np.corrcoef(ranks)[0, 1])
