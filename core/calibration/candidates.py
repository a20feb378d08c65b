"""The sequence of policies that a certificate is tested along, strictest first.

It is made from reference rows alone, before the certifying rows are looked at.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.calibration.reference_rows import threshold_search
from demur.core.deciding.certificate import Count, Limits
from demur.core.deciding.decision import Rule
from demur.core.deciding.policy import Policy
from demur.core.deciding.reference import Reference
from demur.core.predictor import Predictor

RATES = (*np.linspace(0.95, 0.32, 22).round(2).tolist(), *np.linspace(0.3, 0, 31).round(2).tolist())

_WEIGHT_STEP, _MOST_STEPS = 1.2, 150
_BUDGET_SHARE = 0.95  # out-of-bag answers are a little unlike served ones
_BUDGET_MARGIN = 2.5  # standard errors of the reference's reject rate


class Candidate(NamedTuple):
    rate: float
    policy: Policy
    expected: list[Count]  # on the reference rows


def candidates(
    model: Predictor, reference: Reference, limits: Limits, budget: float | None
) -> list[Candidate]:
    """`budget` is the most that may be referred."""
    model = replace(model, policy=replace(model.policy, class_weights={}))
    if limits.max_miss:
        return list(_tightening(model, reference, limits, budget))[::-1]
    dial = threshold_search(model, reference)
    return [_judged(model, reference, limits, rate, dial.at(rate)) for rate in RATES]


def _judged(
    model: Predictor, reference: Reference, limits: Limits, rate: float, policy: Policy
) -> Candidate:
    decision = Rule(policy, model.ensembles, model.target)(reference.answers(policy.order))
    counts = limits.counts(model.target, decision, reference.y, reference.clusters)
    return Candidate(rate, policy, counts)


def _tightening(
    model: Predictor, reference: Reference, limits: Limits, budget: float | None
) -> Iterator[Candidate]:
    """From the plain policy on, each step mends the limit that is furthest from being met.

    A class's misses fall as its weight rises. The error falls only as more rows are referred, and
    so do the misses when every class has a limit.
    """
    keys, weights = list(limits.max_miss), dict[str, float]()
    rate = 0.0 if limits.max_error else threshold_search(model, reference).automatic_rate()
    rate = rate if budget is None else _within(model, reference, budget)
    every, previous = len(keys) == model.target.outputs, None
    for _ in range(_MOST_STEPS):
        weighted = replace(model, policy=replace(model.policy, class_weights=weights))
        policy = threshold_search(weighted, reference).at(rate, at_most=budget is not None)
        yield (candidate := _judged(model, reference, limits, rate, policy))
        rows, errors = np.array(candidate.expected).T
        worst = int(np.argmax((errors + 0.5 * (errors > 0)) / np.maximum(rows, 1) / limits.values))
        if errors[worst] == 0:
            if max(weights.values(), default=1) > 1e3 or every or limits.max_error:
                return
            worst = 0  # other rows may hold what these lack: a case that the model is sure about
        if worst == len(keys) or (every and previous not in (None, worst)):
            if budget is not None or rate >= RATES[0]:
                return
            rate, previous = min(higher for higher in RATES if higher > rate), None
            continue
        raised = keys if errors[worst] == 0 else [keys[worst]]
        weights = weights | {key: weights.get(key, 1) * _WEIGHT_STEP for key in raised}
        previous = worst
        if max(weights.values()) > 1e8:
            return


def _within(model: Predictor, reference: Reference, budget: float) -> float:
    """A rate so far under the budget that the error of the reference will not take it over."""
    policy = threshold_search(model, reference).at(budget, at_most=True)
    rejected = Rule(policy, model.ensembles, model.target)(reference.answers(policy.order)).rejected
    spread = (budget * (1 - budget) / reference.clusters.effective_rows(rejected)) ** 0.5
    return max(round(_BUDGET_SHARE * budget - _BUDGET_MARGIN * spread, 4), 0.0)
