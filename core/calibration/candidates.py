"""The sequence of policies that a certificate is tested along, strictest first.

It is made from reference rows alone, before the certifying rows are looked at.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from demur.core.calibration.stricter import StricterSearch
from demur.core.deciding.certificate import Count, Limits
from demur.core.deciding.policy import Policy
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import Rule
from demur.core.deciding.thresholds import ThresholdSearch
from demur.core.predictor import Predictor
from demur.core.tasks.decision import Decision

# The reject rates that are tried, falling: by 3 points, and by 1 where most models end up.
RATES = (*np.linspace(0.95, 0.32, 22).round(2).tolist(), *np.linspace(0.3, 0, 31).round(2).tolist())
_WEIGHT_STEP = 1.2  # a coarser step would cost coverage, and a finer one time
_MOST_STEPS = 150
_ENOUGH_WEIGHT = 1e3  # for a class of which the reference shows no miss
_MOST_WEIGHT = 1e8  # stays within the range that a policy allows
_BUDGET_SHARE = 0.95  # out-of-bag answers are a little unlike served ones
_BUDGET_MARGIN = 2.5  # standard errors of the reference's reject rate


class Candidate(NamedTuple):
    """A policy, the reject rate that it was set for, and its counts on the reference rows."""

    rate: float
    policy: Policy
    expected: list[Count]


def candidates(
    predictor: Predictor, rule: Rule, reference: Reference, limits: Limits, budget: float | None
) -> list[Candidate]:
    """Return the policies to test, strictest first. `budget` is the most that may be rejected."""
    maker = _CandidateMaker(predictor, rule, reference, limits)
    if limits.max_miss:
        return list(_ever_stricter(maker, budget))[::-1]
    assert limits.max_error is not None
    sequence = maker.at_each_rate(class_weights={})
    is_within_reach = any(candidate.expected[0].passes(limits.max_error) for candidate in sequence)
    if is_within_reach or reference is rule.out_of_bag:
        return sequence
    # On rows that are unlike training, the model may be sure and wrong of only some answers.
    search = StricterSearch(predictor, rule, reference, limits.max_error)
    return maker.at_each_rate(search.class_weights())


@dataclass(frozen=True)
class _CandidateMaker:
    """Makes variants of a rule's policy, and tries them on the reference."""

    predictor: Predictor
    rule: Rule
    reference: Reference
    limits: Limits

    def search(self, class_weights: dict[str, float]) -> ThresholdSearch:
        """Return the search for thresholds under these class weights."""
        policy = replace(self.rule.policy, class_weights=class_weights)
        return ThresholdSearch.of(policy, self.predictor.target, self.reference)

    def at_each_rate(self, class_weights: dict[str, float]) -> list[Candidate]:
        """Return a candidate for each of `RATES`, under these class weights."""
        search = self.search(class_weights)
        return [self.candidate(rate, search.at(rate)) for rate in RATES]

    def decide(self, policy: Policy) -> Decision:
        """Decide the reference rows under a policy."""
        decider = self.predictor.decider(replace(self.rule, policy=policy))
        return decider(self.reference.answers(policy.order))

    def candidate(self, rate: float, policy: Policy) -> Candidate:
        """Return a policy together with the errors that it makes on the reference rows."""
        counts = self.limits.counts(
            self.predictor.target, self.decide(policy), self.reference.y, self.reference.clusters
        )
        return Candidate(rate, policy, counts)


def _ever_stricter(maker: _CandidateMaker, budget: float | None) -> Iterator[Candidate]:
    """Yield policies from the plain one on. Each mends the limit that is furthest from being met.

    A class's misses fall as its weight rises. The error falls only as more rows are rejected, and
    so do the misses when every class has a limit.
    """
    limits = maker.limits
    classes = list(limits.max_miss)
    every_class_is_limited = len(classes) == maker.predictor.target.outputs
    weights: dict[str, float] = {}
    rate = _first_rate(maker, budget)
    last_mended = None
    for _ in range(_MOST_STEPS):
        policy = maker.search(weights).at(rate, at_most=budget is not None)
        candidate = maker.candidate(rate, policy)
        yield candidate

        worst = _furthest_limit(candidate.expected, limits)
        has_errors = candidate.expected[worst].errors > 0
        if not has_errors:
            # Fresh rows may hold what these lack, a miss that the model is sure of. So go on.
            heavy_enough = max(weights.values(), default=1) > _ENOUGH_WEIGHT
            if heavy_enough or every_class_is_limited or limits.max_error:
                return
            worst = 0
        is_error_limit = worst == len(classes)
        weights_only_trade_misses = every_class_is_limited and last_mended not in (None, worst)
        if is_error_limit or weights_only_trade_misses:
            if budget is not None or rate >= RATES[0]:
                return
            rate = min(higher for higher in RATES if higher > rate)
            last_mended = None
            continue
        raised = [classes[worst]] if has_errors else classes
        weights = weights | {key: weights.get(key, 1) * _WEIGHT_STEP for key in raised}
        last_mended = worst
        if max(weights.values()) > _MOST_WEIGHT:
            return


def _furthest_limit(counts: list[Count], limits: Limits) -> int:
    """Return the position of the limit that these counts exceed by the largest factor."""
    rows, errors = np.array(counts).T
    rates = (errors + 0.5 * (errors > 0)) / np.maximum(rows, 1)
    return int(np.argmax(rates / limits.values))


def _first_rate(maker: _CandidateMaker, budget: float | None) -> float:
    """Return the reject rate that the search for class weights starts from.

    With a budget, it lies so far below it that the reference's sampling error will not breach it.
    """
    search = maker.search(class_weights={})
    if budget is None:
        return 0.0 if maker.limits.max_error else search.automatic_rate()
    rejected = maker.decide(search.at(budget, at_most=True)).rejected
    rows = maker.reference.clusters.effective_rows(rejected)
    standard_error = (budget * (1 - budget) / rows) ** 0.5
    return max(round(_BUDGET_SHARE * budget - _BUDGET_MARGIN * standard_error, 4), 0.0)
