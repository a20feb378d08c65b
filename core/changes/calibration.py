"""Turn a dial: the reject rate, the certified error, or each ensemble's own rate."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from demur.core.changes.certification import certify
from demur.core.changes.evidence import answers_on, check_enough, dial_of, read_rows, settle
from demur.core.deciding.decision import reference_conf
from demur.core.deciding.policy import CLOSED, check_known
from demur.core.deciding.reference import Reference
from demur.core.deciding.thresholds import own_rates
from demur.core.errors import OptionError
from demur.core.model import Model
from demur.core.options import share
from demur.core.scorer import AskRemote


def calibrate(
    model: Model,
    X: Any,
    y: Any,
    reject_rate: float | str | None = None,
    max_error: float | None = None,
    ensemble_reject_rate: float | Mapping[str, float] | None = None,
    *,
    strategy: Any = None,
    groups: Any = None,
    ask: AskRemote | None = None,
) -> Model:
    dials = sum(dial is not None for dial in (reject_rate, max_error, ensemble_reject_rate))
    if dials > 1 or not (dials or strategy):
        raise OptionError("Give exactly one of reject_rate, max_error and ensemble_reject_rate.")
    if strategy is not None:
        model = _with_strategy(model, strategy)
    rows, outcomes = read_rows(model, X, y)
    if max_error is not None:
        return certify(model, rows, outcomes, max_error, groups)
    if rows and model.reference and model.was_trained_on(rows):
        rows = None  # in-bag answers are too confident to set thresholds by
    reference = answers_on(model, rows, outcomes, ask) if rows else model.reference
    if reference and not (model.out_of_bag and model.out_of_bag.covers(model.policy.order)):
        model = replace(model, sample=reference)
    if ensemble_reject_rate is not None:
        rates = _own_rates(model, ensemble_reject_rate)
        check_enough(model, reference, *rates.values())
        return _at_own_rates(model, rates, reference)
    rate = model.reject_rate if reject_rate is None else reject_rate
    if rate is None:
        return settle(model, model.policy, reference)
    model = at_rate(model, rate, reference)
    check_enough(model, reference, model.reject_rate or 0)
    return model


def _with_strategy(model: Model, strategy: Any) -> Model:
    """With thresholds still to derive: those of another strategy prove no credibility."""
    policy = replace(model.policy, strategy=strategy)
    policy.check(model.ensembles, model.target)
    if strategy != model.policy.strategy and model.reject_rate is not None:
        policy = replace(policy, thresholds=dict.fromkeys(policy.order, CLOSED))
    return replace(model, policy=policy)


def at_rate(model: Model, rate: float | str, reference: Reference | None) -> Model:
    dial = dial_of(model, reference)
    chosen = dial.automatic_rate() if rate == "auto" else share("reject_rate", rate)
    return settle(replace(model, reject_rate=chosen), dial.at(chosen), reference)


def _own_rates(model: Model, rates: float | Mapping[str, float]) -> dict[str, float]:
    given = rates if isinstance(rates, Mapping) else dict.fromkeys(model.policy.order, rates)
    check_known(given, model.ensembles)
    return {name: share("ensemble_reject_rate", rate) for name, rate in given.items()}


def _at_own_rates(model: Model, rates: dict[str, float], reference: Reference | None) -> Model:
    if reference is None:
        conf = {name: reference_conf(model.ensembles[name], model.target) for name in rates}
    else:
        conf = {name: reference.conf(name, model.target) for name in rates}
    return settle(replace(model, reject_rate=None), own_rates(model.policy, conf, rates), reference)
