"""What a rule promises of new rows, in the form that the sequential test needs."""

from typing import Literal, NamedTuple

from demur.core.deciding.quality import Quality
from demur.core.deciding.rule import Rule
from demur.core.model import Model
from demur.core.ranges import Clusters, binomial_range, gamma_range
from demur.core.tasks import Regression, Target

NORMAL_RELATIVE_VARIANCE = 2  # the variance of a normal error's square, over its mean squared
_NOMINAL_COVERAGE = 0.9  # what intervals are made to cover; more than that is luck, not a promise
_LOSS_CAP = 10  # times the promised mean square, so that one wild outcome cannot raise the alarm


class Promise(NamedTuple):
    """A bound on a loss, which is a share of rows or a root mean squared error."""

    value: float  # what is certified or expected
    limit: float  # what is tested: a certified value, or the upper end of an expected one's range
    source: Literal["certificate", "expected"]


class Promises(NamedTuple):
    """All that one rule promises, and how its outcomes are to be weighed."""

    error: Promise | None  # among accepted rows
    misses: dict[int, Promise]  # by the class's position; only certified ones
    outside: Promise | None  # the share of outcomes outside their interval
    largest_loss: float  # 1 for a wrong label; for a squared error, in the target's variances
    design_effect: float  # how many rows' errors tell as much as one independent row's


def promises_of(model: Model, rule: Rule) -> Promises:
    """Return what one of a model's rules promises: its certificate, or else what is expected."""
    error = _promised_error(rule, model.target)
    return Promises(
        error=error,
        misses=_certified_misses(rule, model.target),
        outside=_expected_outside(rule.quality),
        largest_loss=_largest_loss(error, model.target),
        design_effect=_design_effect(model, rule),
    )


def _promised_error(rule: Rule, target: Target) -> Promise | None:
    """Return the certified error among accepted rows, or else the expected one, if there is any."""
    certificate, quality = rule.certificate, rule.quality
    if certificate and certificate.max_error:
        return Promise(certificate.max_error, certificate.max_error, "certificate")
    if quality is None or quality.accepted_error is None:
        return None
    error = quality.accepted_error
    if ends := quality.ranges.get("accepted_error"):
        return Promise(error, ends[1], "expected")
    # With no stored range, one is worked out as if the accepted rows were independent.
    rows = max(quality.rows * (1 - quality.reject_rate), 1)
    if isinstance(target, Regression):
        _, largest_square = gamma_range(error**2, NORMAL_RELATIVE_VARIANCE, rows)
        return Promise(error, largest_square**0.5, "expected")
    return Promise(error, binomial_range(error, rows)[1], "expected")


def _certified_misses(rule: Rule, target: Target) -> dict[int, Promise]:
    """Return the certified share of misses of each class that has one, by the class's position."""
    max_miss = rule.certificate.max_miss if rule.certificate else {}
    return {
        position: Promise(max_miss[key], max_miss[key], "certificate")
        for position, key in enumerate(target.keys)
        if max_miss.get(key)
    }


def _expected_outside(quality: Quality | None) -> Promise | None:
    """Return the expected share of outcomes outside their interval, if there are intervals."""
    if quality is None or quality.interval_coverage is None:
        return None
    coverage = min(quality.interval_coverage, _NOMINAL_COVERAGE)
    lowest, _ = quality.ranges.get("interval_coverage") or binomial_range(coverage, quality.rows)
    return Promise(1 - coverage, 1 - min(lowest, coverage), "expected")


def _largest_loss(error: Promise | None, target: Target) -> float:
    """Return the most that one outcome's loss counts for in the sequential test. It is never 0."""
    if error is None or not isinstance(target, Regression):
        return 1
    return _LOSS_CAP * (error.limit / target.spread) ** 2 or 1


def _design_effect(model: Model, rule: Rule) -> float:
    """Return how many accepted rows tell as much as one independent row does. It is at least 1.

    It is measured on the rule's reference rows, from how alike the losses within a group are.
    """
    reference = rule.reference
    if reference is None or reference.outcomes is None or reference.clusters.groups is None:
        return 1.0
    decision = model.decider(rule.name)(reference.answers(rule.policy.order))
    losses = model.target.loss(model.target.outcomes_of(decision), reference.outcomes)
    accepted = ~decision.rejected
    groups = Clusters(reference.clusters.groups).take(accepted)
    independent_rows = groups.effective_rows(losses[accepted])
    if not independent_rows:
        return 1.0
    return max(int(accepted.sum()) / independent_rows, 1.0)
