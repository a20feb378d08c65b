"""Change the policy's fields directly."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from demur.core.changes.calibration import Dials, at_rate, calibrate
from demur.core.changes.evidence import dial_of, settle
from demur.core.deciding.decision import reference_conf
from demur.core.deciding.policy import CLOSED, Policy, by_class
from demur.core.deciding.thresholds import lower_quantile
from demur.core.errors import OptionError
from demur.core.model import Model
from demur.core.options import in_range

DEFAULT_OWN_RATE = 0.2

_KINDS: dict[str, tuple[Any, str]] = {
    "order": (list | tuple, "a list of ensembles' names"),
    "thresholds": (Mapping, "numbers by ensemble name"),
    "priors": (Mapping, "numbers by ensemble name"),
    "strategy": (str, "cra, wta or weighted"),
    "ultimate": (str | None, "an ensemble's name, or null"),
    "guard": (bool, "true or false"),
}


def change_policy(model: Model, given: Mapping[str, Any]) -> Model:
    """`thresholds` and `priors` change the named ensembles only; other fields are replaced."""
    known = [field.name for field in fields(Policy)]
    if not given or not given.keys() <= set(known):
        raise OptionError(f"Give one or more of the policy's fields: {', '.join(known)}.")
    changes = {key: _read(model, key, value) for key, value in given.items()}
    strategy = changes.pop("strategy", model.policy.strategy)
    by_hand = {key: changes.pop(key) for key in ("thresholds", "floor") if key in changes}
    earlier, model = model, settle(model, replace(model.policy, **changes), None)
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
    return settle(model, replace(model.policy, **by_hand), model.reference)


def _at_same_rate(model: Model, earlier: Model) -> Model:
    """The floor applies to probabilities times costs, so other costs would move the rate."""
    dial = dial_of(model, model.reference)
    assert model.reference is not None  # or `dial_of` would have refused
    rejected = earlier.rule(model.reference.answers(earlier.policy.order)).rejected
    return replace(model, policy=replace(model.policy, floor=dial.floor_at(rejected.mean())))


def _read(model: Model, key: str, value: Any) -> Any:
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


def with_open_leader(model: Model) -> Model:
    """An ensemble that took no rows further down must take some once it is ranked first."""
    policy = model.policy
    leader = policy.order[0]
    if policy.thresholds[leader] < CLOSED:
        return model
    if model.reference and model.reject_rate is not None:
        opened = at_rate(model, model.reject_rate, model.reference).policy.thresholds[leader]
    else:
        conf = reference_conf(model.ensembles[leader], model.target)
        opened = lower_quantile(conf, DEFAULT_OWN_RATE * len(conf))
    return replace(model, policy=replace(policy, thresholds=policy.thresholds | {leader: opened}))
