"""Put an ensemble into a model, or take one out. The others keep their weights and thresholds."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.calibration.setting import with_open_leader, with_policy
from demur.core.deciding.policy import Policy, check_known
from demur.core.deciding.rule import Rule
from demur.core.ensembles.base import COMMITTEE, Ensemble
from demur.core.errors import OptionError
from demur.core.predictor import MAX_ENSEMBLES, Predictor


class Newcomer(NamedTuple):
    """An ensemble that is to join under `name`, and any others that it is made of."""

    name: str
    ensemble: Ensemble
    parts: tuple[Ensemble, ...] = ()


def insert(
    predictor: Predictor, rule: Rule, newcomer: Newcomer, rank: int | None
) -> tuple[Predictor, Rule]:
    """Put a newcomer at a rank, in place of any ensemble of its name, with a threshold of 0.

    Ranks count from 1. By default it takes the place of the one that it replaces, or else the last.
    """
    name, ensemble, parts = newcomer
    predictor.target.locate(ensemble.target)
    schema = predictor.schema.widened(ensemble.schema)
    others, their_rule = _without(predictor, rule, name)
    order = list(their_rule.policy.order)
    if len(order) >= MAX_ENSEMBLES:
        raise OptionError(f"A model holds at most {MAX_ENSEMBLES} ensembles. Remove one first.")
    if rank is None:
        rank = _default_rank(rule.policy, name)
    if not isinstance(rank, int | np.integer) or not 1 <= rank <= len(order) + 1:
        raise OptionError(f"rank must be from 1 to {len(order) + 1}, not {rank!r}.")
    order.insert(rank - 1, name)

    wider = _holding(replace(others, schema=schema), others.ensembles | {name: ensemble}, parts)
    policy = replace(
        rule.policy,
        order=tuple(order),
        thresholds=their_rule.policy.thresholds | {name: 0.0},
        early=their_rule.policy.early,
    )
    return wider, with_policy(wider, their_rule, policy, reference=None)


def remove(predictor: Predictor, rule: Rule, name: str) -> tuple[Predictor, Rule]:
    """Take an ensemble out of the ranking. A committee that is made of it keeps it as a part."""
    order = rule.policy.order
    check_known([name], order)
    if len(order) == 1 or name == rule.policy.ultimate:
        role = "only" if len(order) == 1 else "ultimate"
        raise OptionError(f"{name!r} is the model's {role} ensemble, so it cannot be removed.")
    predictor, rule = _without(predictor, rule, name)
    rule.policy.check(predictor.ensembles, predictor.target)
    rule = with_open_leader(predictor, rule)
    return predictor, with_policy(predictor, rule, rule.policy, rule.reference)


def _default_rank(policy: Policy, name: str) -> int:
    """Return the rank, from 1, of a newcomer for which the user gave none."""
    if name in policy.early:  # it has not shown that it may go first, so it follows the committee
        return policy.order.index(COMMITTEE) + 1
    return policy.order.index(name) + 1 if name in policy.order else len(policy.order) + 1


def _without(predictor: Predictor, rule: Rule, name: str) -> tuple[Predictor, Rule]:
    """Drop an ensemble, if there is one of that name, and all that the rule holds about it."""
    order = tuple(other for other in rule.policy.order if other != name)
    policy = rule.policy.reordered(order)
    policy = replace(
        policy,
        thresholds={other: value for other, value in policy.thresholds.items() if other != name},
        priors={other: value for other, value in policy.priors.items() if other != name},
    )
    rule = replace(
        rule,
        policy=policy,
        out_of_bag=rule.out_of_bag.without(name) if rule.out_of_bag else None,
        sample=rule.sample.without(name) if rule.sample else None,
    )
    ensembles = {other: value for other, value in predictor.ensembles.items() if other != name}
    return _holding(predictor, ensembles, ()), rule


def _holding(
    predictor: Predictor, ensembles: dict[str, Ensemble], new_parts: Iterable[Ensemble]
) -> Predictor:
    """Return the predictor with these ensembles, and the unranked parts that committees need."""
    available = predictor.by_digest | {part.digest: part for part in new_parts}
    needed = {digest for ensemble in ensembles.values() for digest in ensemble.part_digests}
    needed -= {ensemble.digest for ensemble in ensembles.values()}
    parts = tuple(available[digest] for digest in sorted(needed))
    return replace(predictor, ensembles=ensembles, parts=parts)
