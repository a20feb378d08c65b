"""Change the policy: by turning a dial, or field by field."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from demur.core.calibration.certification import certify
from demur.core.calibration.dials import Dials
from demur.core.calibration.per_group import groups_at_rate
from demur.core.calibration.reference_rows import (
    answers_on,
    apply_policy,
    check_enough,
    fresh_part,
    threshold_search,
)
from demur.core.data.validation import in_range, share
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.cascade import with_early_cuts
from demur.core.deciding.decision import reference_conf
from demur.core.deciding.policy import CLOSED, Policy, by_class, check_known
from demur.core.deciding.reference import Reference
from demur.core.deciding.thresholds import lower_quantile, own_rates
from demur.core.ensembles.base import COMMITTEE, AskRemote
from demur.core.errors import InputError, OptionError
from demur.core.predictor import M, Predictor


def calibrate(
    model: M,
    dials: Dials,
    given: LabelledRows | None = None,
    strategy: Any = None,
    ask: AskRemote | None = None,
    per_group: bool = False,
) -> M:
    limits, own = dials.limits(model.target), dials.ensemble_reject_rate
    if not (limits or strategy) and dials.reject_rate is None and own is None:
        raise OptionError("Give one of reject_rate, max_error, max_miss and ensemble_reject_rate.")
    if per_group and (strategy or own is not None):
        raise OptionError("per_group goes with reject_rate, max_error and max_miss.")
    if strategy is not None:
        model = _with_strategy(model, strategy)
    if limits:
        return certify(model, given, limits, dials.budget, per_group)
    # In-bag answers are too confident to set thresholds by.
    fresh = given and fresh_part(model, given)
    if given and not fresh and not model.reference:
        raise InputError(
            "The model was trained on many of these rows. Give rows that are new to it."
        )
    if per_group:
        return groups_at_rate(model, fresh or None, dials.budget)
    reference = answers_on(model, fresh, ask) if fresh else model.reference
    if reference and not (model.out_of_bag and model.out_of_bag.covers(model.policy.order)):
        model = replace(model, sample=reference)
    if own is not None:
        rates = _own_rates(model, own)
        check_enough(model, reference, *rates.values())
        return _at_own_rates(model, rates, reference)
    rate = model.reject_rate if dials.reject_rate is None else dials.reject_rate
    if rate is None:
        return _with_cascade_derived(model, model.policy, reference)
    model = at_rate(model, rate, reference)
    check_enough(model, reference, model.reject_rate or 0)
    return model


def _with_strategy(model: M, strategy: Any) -> M:
    """With thresholds still to derive: those of another strategy prove no credibility."""
    policy = replace(model.policy, strategy=strategy)
    policy.check(model.ensembles, model.target)
    if strategy != model.policy.strategy and model.reject_rate is not None:
        policy = replace(policy, thresholds=dict.fromkeys(policy.order, CLOSED))
    return replace(model, policy=policy)


def at_rate(model: M, rate: float | str, reference: Reference | None) -> M:
    dial = threshold_search(model, reference)
    chosen = dial.automatic_rate() if rate == "auto" else share("reject_rate", rate)
    return apply_policy(replace(model, reject_rate=chosen), dial.at(chosen), reference)


def _own_rates(model: Predictor, rates: float | Mapping[str, float]) -> dict[str, float]:
    given = rates if isinstance(rates, Mapping) else dict.fromkeys(model.policy.order, rates)
    check_known(given, model.ensembles)
    return {name: share("ensemble_reject_rate", rate) for name, rate in given.items()}


def _at_own_rates(model: M, rates: dict[str, float], reference: Reference | None) -> M:
    if reference is None:
        conf = {name: reference_conf(model.ensembles[name], model.target) for name in rates}
    else:
        conf = {name: reference.conf(name, model.target) for name in rates}
    return _with_cascade_derived(
        replace(model, reject_rate=None), own_rates(model.policy, conf, rates), reference
    )


DEFAULT_OWN_RATE = 0.2

_KINDS: dict[str, tuple[Any, str]] = {
    "order": (list | tuple, "a list of ensembles' names"),
    "thresholds": (Mapping, "numbers by ensemble name"),
    "priors": (Mapping, "numbers by ensemble name"),
    "strategy": (str, "cra, wta or weighted"),
    "ultimate": (str | None, "an ensemble's name, or null"),
    "guard": (bool, "true or false"),
}


def change_policy(model: M, given: Mapping[str, Any]) -> M:
    """`thresholds` and `priors` change the named ensembles only; other fields are replaced."""
    known = [field.name for field in fields(Policy) if field.name != "early"]
    if not given or not given.keys() <= set(known):
        raise OptionError(f"Give one or more of the policy's fields: {', '.join(known)}.")
    changes = {key: _read(model, key, value) for key, value in given.items()}
    strategy = changes.pop("strategy", model.policy.strategy)
    by_hand = {key: changes.pop(key) for key in ("thresholds", "floor") if key in changes}
    policy = model.policy.reordered(changes.pop("order", model.policy.order))
    earlier, model = model, apply_policy(model, replace(policy, **changes), None)
    if strategy != model.policy.strategy:
        model = calibrate(model, Dials(), strategy=strategy)
    elif "order" in given:
        model = with_open_leader(model)
    reweighted = (model.policy.weights(model.target) != earlier.policy.weights(model.target)).any()
    if reweighted and model.policy.floor and "floor" not in by_hand:
        model = _at_same_rate(model, earlier)
    if by_hand:  # the dial no longer says where the thresholds stand
        by_hand["thresholds"] = model.policy.thresholds | by_hand.get("thresholds", {})
        model = replace(model, reject_rate=None)
    return _with_cascade_derived(model, replace(model.policy, **by_hand), model.reference)


def _with_cascade_derived(model: M, policy: Policy, reference: Reference | None) -> M:
    policy.check(model.ensembles, model.target)
    stored = filter(None, (reference, model.out_of_bag, model.sample))
    own = next((one for one in stored if one.covers([*policy.early, COMMITTEE])), None)
    return apply_policy(model, with_early_cuts(policy, model.target, own), reference)


def _at_same_rate(model: M, earlier: Predictor) -> M:
    """The floor applies to probabilities times costs, so other costs would move the rate."""
    dial = threshold_search(model, model.reference)
    assert model.reference is not None  # or `threshold_search` would have refused
    rejected = earlier.rule(model.reference.answers(earlier.policy.order)).rejected
    return replace(model, policy=replace(model.policy, floor=dial.floor_at(rejected.mean())))


def _read(model: Predictor, key: str, value: Any) -> Any:
    """The value as a policy stores it. Ranges and names are the policy's to check."""
    kind, wanted = _KINDS.get(key, (object, ""))
    if not isinstance(value, kind) or (key == "order" and not {*map(type, value)} <= {str}):
        raise OptionError(f"{key} must be {wanted}, not {value!r}.")
    if key in ("costs", "class_weights"):
        return by_class(key, value, model.target)
    if key in ("thresholds", "priors"):
        named = {n: in_range(f"{key}[{n!r}]", number, 0, 1e300) for n, number in value.items()}
        return model.policy.priors | named if key == "priors" else named
    if key in ("floor", "temperature"):
        return in_range(key, value, 0, 1 if key == "floor" else 1e12)
    return tuple(value) if key == "order" else value


def with_open_leader(model: M) -> M:
    """An ensemble that took no rows further down must take some once it is ranked first."""
    policy = model.policy
    leader = policy.leader
    if policy.thresholds[leader] < CLOSED:
        return model
    if model.reference and model.reject_rate is not None:
        opened = at_rate(model, model.reject_rate, model.reference).policy.thresholds[leader]
    else:
        conf = reference_conf(model.ensembles[leader], model.target)
        opened = lower_quantile(conf, DEFAULT_OWN_RATE * len(conf))
    return replace(model, policy=replace(policy, thresholds=policy.thresholds | {leader: opened}))
