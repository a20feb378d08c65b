"""Change the policy's fields directly."""

from collections.abc import Mapping
from dataclasses import fields, replace
from typing import Any

from demur.core.changes.calibration import at_rate, calibrate, settle
from demur.core.deciding.decision import reference_conf
from demur.core.deciding.policy import CLOSED, Policy, class_costs
from demur.core.deciding.thresholds import lower_quantile
from demur.core.errors import OptionError
from demur.core.model import Model

DEFAULT_OWN_RATE = 0.2


def change_policy(model: Model, given: Mapping[str, Any]) -> Model:
    """`thresholds` and `priors` change the named ensembles only; other fields are replaced."""
    known = [field.name for field in fields(Policy)]
    if not given or not given.keys() <= set(known):
        raise OptionError(f"Give one or more of the policy's fields: {', '.join(known)}.")
    changes = dict(given)
    strategy = changes.pop("strategy", model.policy.strategy)
    thresholds, floor = changes.pop("thresholds", {}), changes.pop("floor", None)
    changes["order"] = tuple(changes.get("order", model.policy.order))
    changes["priors"] = model.policy.priors | dict(changes.get("priors", {}))
    changes["costs"] = class_costs(changes.get("costs", model.policy.costs), model.target)
    changes["guard"] = bool(changes.get("guard", model.policy.guard))
    model = settle(model, replace(model.policy, **changes), None)
    if strategy != model.policy.strategy:
        model = calibrate(model, None, None, strategy=strategy)
    elif "order" in given:
        model = with_open_leader(model)
    policy = replace(model.policy, thresholds=model.policy.thresholds | dict(thresholds))
    return settle(model, policy if floor is None else replace(policy, floor=floor), model.reference)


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
