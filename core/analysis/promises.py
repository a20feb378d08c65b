"""What a model promises of new rows, in the form that the sequential test needs."""

from typing import Literal, NamedTuple

import numpy as np

from demur.core.deciding.quality import Quality
from demur.core.model import Model
from demur.core.ranges import Clusters, binomial_range, gamma_range

_NOMINAL_COVERAGE = 0.9
_CAP = 10  # times the promised mean, at which a squared error stops counting for more


class Promise(NamedTuple):
    """Of a loss: a share of rows, or a root mean squared error."""

    value: float
    limit: float  # what is tested: a certified value, or the upper end of an expected one's range
    source: Literal["certificate", "expected"]


class Promises(NamedTuple):
    error: Promise | None  # among accepted rows
    misses: dict[int, Promise]  # by the class's position
    outside: Promise | None  # the share of outcomes outside their interval
    largest_loss: float  # 1 for a wrong label; for a squared error, in the target's variances
    design_effect: float  # how many rows' errors tell as much as one independent row's


def promises_of(model: Model) -> Promises:
    held, target = model.certificate, model.target
    error = _expected_error(model.quality, target.regression) if model.quality else None
    if held and held.max_error:
        error = Promise(held.max_error, held.max_error, "certificate")
    misses = {
        position: Promise(most, most, "certificate")
        for position, key in enumerate(target.keys)
        if held and (most := held.max_miss.get(key))
    }
    largest = _CAP * (error.limit / target.spread) ** 2 if error and target.regression else 1
    return Promises(
        error, misses, _expected_outside(model.quality), largest or 1, _design_effect(model)
    )


def _expected_error(quality: Quality, regression: bool) -> Promise | None:
    """A file of format 1 has no ranges, so they are worked out from its rows."""
    if (error := quality.accepted_error) is None:
        return None
    if ends := quality.ranges.get("accepted_error"):
        return Promise(error, ends[1], "expected")
    rows = max(quality.rows * (1 - quality.reject_rate), 1)
    if regression:  # the square of a normal error has a relative variance of 2
        return Promise(error, gamma_range(error**2, 2, rows)[1] ** 0.5, "expected")
    return Promise(error, binomial_range(error, rows)[1], "expected")


def _expected_outside(quality: Quality | None) -> Promise | None:
    if quality is None or quality.interval_coverage is None:
        return None
    coverage = min(quality.interval_coverage, _NOMINAL_COVERAGE)
    ends = quality.ranges.get("interval_coverage") or binomial_range(coverage, quality.rows)
    return Promise(1 - coverage, 1 - min(ends[0], coverage), "expected")


def _design_effect(model: Model) -> float:
    reference = model.row_rule.reference
    if reference is None or reference.outcomes is None or reference.clusters.groups is None:
        return 1.0
    decision, y = model.decider()(reference.answers(model.policy.order)), reference.outcomes
    losses = np.square(decision.value - y) if decision.regression else decision.label_index != y
    accepted = ~decision.rejected
    rows = Clusters(reference.clusters.groups).take(accepted).effective_rows(losses[accepted])
    return max(int(accepted.sum()) / rows, 1.0) if rows else 1.0
