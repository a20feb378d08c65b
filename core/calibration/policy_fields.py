"""Change a rule's policy field by field, as `Model.with_policy` and the policy route do."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from demur.core.calibration.calibrate import turn_dials, with_strategy
from demur.core.calibration.dials import Dials
from demur.core.calibration.setting import (
    threshold_search,
    with_cascade_derived,
    with_open_leader,
    with_policy,
)
from demur.core.data.validation import in_range
from demur.core.deciding.policy import FACTOR_RANGE, THRESHOLD_RANGE, Policy, by_class
from demur.core.deciding.rule import Rule
from demur.core.errors import OptionError
from demur.core.predictor import Predictor
from demur.core.tasks import Target

_DERIVED_FIELDS = (
    "early",
    "hands_over",
)  # these follow from training, and are not the user's to set
# The type that a field must have, and how a message asks for it.
_FIELD_TYPES: dict[str, tuple[Any, str]] = {
    "order": (list | tuple, "a list of ensembles' names"),
    "thresholds": (Mapping, "numbers by ensemble name"),
    "priors": (Mapping, "numbers by ensemble name"),
    "strategy": (str, "cra, wta or weighted"),
    "ultimate": (str | None, "an ensemble's name, or null"),
    "guard": (bool, "true or false"),
}


def change_policy(predictor: Predictor, rule: Rule, values: Mapping[str, Any]) -> Rule:
    """Return the rule with some of its policy's fields changed.

    `thresholds` and `priors` change only the ensembles that they name. Thresholds and a floor that
    are not given are derived anew where the other changes call for it.
    """
    settable = [field.name for field in fields(Policy) if field.name not in _DERIVED_FIELDS]
    if not values or not values.keys() <= set(settable):
        raise OptionError(f"Give one or more of the policy's fields: {', '.join(settable)}.")
    target, before = predictor.target, rule
    changes = {name: _checked(name, value, rule.policy, target) for name, value in values.items()}
    strategy = changes.pop("strategy", rule.policy.strategy)
    thresholds, floor = changes.pop("thresholds", None), changes.pop("floor", None)

    reordered = rule.policy.reordered(changes.pop("order", rule.policy.order))
    rule = with_policy(predictor, rule, replace(reordered, **changes), reference=None)
    if strategy != rule.policy.strategy:
        rule = with_strategy(predictor, rule, strategy)
        rule = turn_dials(predictor, rule, Dials(), rule.reference)
    elif "order" in values:
        rule = with_open_leader(predictor, rule)

    policy = rule.policy
    if floor is not None:
        policy = replace(policy, floor=floor)
    elif policy.floor and (policy.weights(target) != before.policy.weights(target)).any():
        policy = replace(policy, floor=_floor_at_same_rate(predictor, rule, before))
    if thresholds is not None:
        policy = replace(policy, thresholds=policy.thresholds | thresholds)
    if thresholds is not None or floor is not None:  # the dial does not say where those stand
        rule = replace(rule, reject_rate=None)
    return with_cascade_derived(predictor, rule, policy, rule.reference)


def _floor_at_same_rate(predictor: Predictor, rule: Rule, before: Rule) -> float:
    """Return the floor at which `rule` rejects as many rows as `before` did.

    The floor applies to probabilities times costs, so other costs would move the reject rate.
    """
    search = threshold_search(predictor, rule.policy, rule.reference)
    assert rule.reference is not None  # or `threshold_search` would have refused
    rejected = predictor.decider(before)(rule.reference.answers(before.policy.order)).rejected
    return search.floor_at(rejected.mean())


def _checked(name: str, value: Any, policy: Policy, target: Target) -> Any:
    """Check the type of a user's value for a field, and return it as a policy stores it."""
    expected_type, description = _FIELD_TYPES.get(name, (object, ""))
    fits = isinstance(value, expected_type)
    if fits and name == "order":
        fits = all(type(item) is str for item in value)
    if not fits:
        raise OptionError(f"{name} must be {description}, not {value!r}.")
    match name:
        case "costs" | "class_weights":
            return by_class(name, value, target)
        case "thresholds":
            return _by_ensemble(name, value)
        case "priors":
            return policy.priors | _by_ensemble(name, value)
        case "floor":
            return in_range(name, value, 0, 1)
        case "temperature":
            return in_range(name, value, 0, FACTOR_RANGE[1])
        case "order":
            return tuple(value)
    return value


def _by_ensemble(option: str, numbers: Mapping[str, Any]) -> dict[str, float]:
    """Return an option's numbers by ensemble name as floats, after checking their range."""
    return {
        name: in_range(f"{option}[{name!r}]", number, *THRESHOLD_RANGE)
        for name, number in numbers.items()
    }
