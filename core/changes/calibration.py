"""Turn a dial: the reject rate, a certified error or miss rate, or each ensemble's own rate."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from demur.core.changes.certification import certify
from demur.core.changes.evidence import answers_on, check_enough, dial_of, fresh_part, settle
from demur.core.data.target import Target
from demur.core.deciding.certificate import Limits
from demur.core.deciding.decision import reference_conf
from demur.core.deciding.evidence import Evidence
from demur.core.deciding.policy import CLOSED, by_class, check_known
from demur.core.deciding.reference import Reference
from demur.core.deciding.thresholds import own_rates
from demur.core.errors import InputError, OptionError
from demur.core.model import Model
from demur.core.options import in_range, is_auto, share
from demur.core.scorer import AskRemote


@dataclass(frozen=True)
class Dials:
    """As a user gave them."""

    reject_rate: float | str | None = None
    max_error: float | None = None
    max_miss: Mapping[Any, float] | None = None
    ensemble_reject_rate: float | Mapping[str, float] | None = None

    def limits(self, target: Target) -> Limits:
        """What is to be certified. Refuses dials that exclude each other."""
        given = (self.reject_rate, self.max_error, self.ensemble_reject_rate)
        if sum(dial is not None for dial in given) > 1 or (self.max_miss and given[2] is not None):
            raise OptionError(
                "Give only one of reject_rate, max_error and ensemble_reject_rate. max_miss goes "
                "alone, or with one of the first two."
            )
        if target.regression and (self.max_error is not None or self.max_miss):
            raise OptionError(
                "max_error and max_miss are for classification. For regression, set reject_rate."
            )
        error = self.max_error
        error = None if error is None else in_range("max_error", error, 1e-6, 0.999)
        return Limits(error, by_class("max_miss", self.max_miss, target, 1e-6, 0.999))

    @property
    def budget(self) -> float | None:
        rate = self.reject_rate
        return None if rate is None or is_auto(rate) else share("reject_rate", rate)


def calibrate(
    model: Model,
    dials: Dials,
    given: Evidence | None = None,
    strategy: Any = None,
    ask: AskRemote | None = None,
) -> Model:
    limits, own = dials.limits(model.target), dials.ensemble_reject_rate
    if not (limits or strategy) and dials.reject_rate is None and own is None:
        raise OptionError("Give one of reject_rate, max_error, max_miss and ensemble_reject_rate.")
    if strategy is not None:
        model = _with_strategy(model, strategy)
    if limits:
        return certify(model, given, limits, dials.budget)
    # In-bag answers are too confident to set thresholds by.
    fresh = given and fresh_part(model, given)
    if given and not fresh and not model.reference:
        raise InputError(
            "The model was trained on many of these rows. Give rows that are new to it."
        )
    reference = answers_on(model, fresh, ask) if fresh else model.reference
    if reference and not (model.out_of_bag and model.out_of_bag.covers(model.policy.order)):
        model = replace(model, sample=reference)
    if own is not None:
        rates = _own_rates(model, own)
        check_enough(model, reference, *rates.values())
        return _at_own_rates(model, rates, reference)
    rate = model.reject_rate if dials.reject_rate is None else dials.reject_rate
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
