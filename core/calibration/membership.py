"""Put an ensemble into a model, or take one out. The others keep their weights and thresholds."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from demur.core.calibration.setting import with_open_leader, with_policy
from demur.core.deciding.policy import Policy, check_known
from demur.core.deciding.rule import Rule
from demur.core.encoders.encoder import Encoder
from demur.core.ensembles.base import COMMITTEE, Ensemble
from demur.core.errors import OptionError
from demur.core.predictor import MAX_ENSEMBLES, Predictor, unranked_parts


class Newcomer(NamedTuple):
    """An ensemble that is to join under `name`, with any parts and encoders that it needs."""

    name: str
    ensemble: Ensemble
    parts: tuple[Ensemble, ...] = ()
    encoders: tuple[Encoder, ...] = ()


def insert(
    predictor: Predictor, rules: list[Rule], newcomer: Newcomer, rank: int | None
) -> tuple[Predictor, list[Rule]]:
    """Put a newcomer at a rank, in place of any ensemble of its name, with a threshold of 0.

    Ranks count from 1. By default it takes the place of the one that it replaces, or else the last.
    """
    name, ensemble, parts, encoders = newcomer
    predictor.target.locate(ensemble.target)
    schema = predictor.schema.widened(ensemble.schema)
    order = [other for other in rules[0].policy.order if other != name]
    if len(order) >= MAX_ENSEMBLES:
        raise OptionError(f"A model holds at most {MAX_ENSEMBLES} ensembles. Remove one first.")
    if rank is None:
        rank = _default_rank(rules[0].policy, name)
    if not isinstance(rank, int | np.integer) or not 1 <= rank <= len(order) + 1:
        raise OptionError(f"rank must be from 1 to {len(order) + 1}, not {rank!r}.")
    order.insert(rank - 1, name)

    others = {other: value for other, value in predictor.ensembles.items() if other != name}
    cleared = [_without(rule, name) for rule in rules]
    offered = replace(predictor, schema=schema, encoders=(*encoders, *predictor.encoders))
    wider = _holding(offered, others | {name: ensemble}, cleared, parts)
    joined = []
    for before, rule in zip(rules, cleared, strict=True):
        policy = replace(rule.policy, order=tuple(order), priors=before.policy.priors)
        policy = policy.with_threshold(name, 0.0).reordered(policy.order)
        joined.append(with_policy(wider, rule, policy, reference=None))
    return wider, joined


def remove(predictor: Predictor, rules: list[Rule], name: str) -> tuple[Predictor, list[Rule]]:
    """Take an ensemble out of the ranking. A committee that is made of it keeps it as a part."""
    policy = rules[0].policy
    check_known([name], policy.order)
    if len(policy.order) == 1 or name == policy.ultimate:
        role = "only" if len(policy.order) == 1 else "ultimate"
        raise OptionError(f"{name!r} is the model's {role} ensemble, so it cannot be removed.")
    others = {other: value for other, value in predictor.ensembles.items() if other != name}
    cleared = [_without(rule, name) for rule in rules]
    narrower = _holding(predictor, others, cleared, ())
    remaining = []
    for rule in cleared:
        rule.policy.check(others, predictor.target)
        rule = with_open_leader(narrower, rule)
        remaining.append(with_policy(narrower, rule, rule.policy, rule.reference))
    return narrower, remaining


def _default_rank(policy: Policy, name: str) -> int:
    """Return the rank, from 1, of a newcomer for which the user gave none."""
    if name in policy.early:  # it has not shown that it may go first, so it follows the committee
        return policy.order.index(COMMITTEE) + 1
    return policy.order.index(name) + 1 if name in policy.order else len(policy.order) + 1


def _without(rule: Rule, name: str) -> Rule:
    """Drop all that a rule holds about an ensemble, if it has one of that name."""

    def others(by_name: dict[str, Any]) -> dict[str, Any]:
        return {other: value for other, value in by_name.items() if other != name}

    policy = rule.policy.reordered(tuple(other for other in rule.policy.order if other != name))
    return replace(
        rule,
        policy=replace(policy, thresholds=others(policy.thresholds), priors=others(policy.priors)),
        out_of_bag=rule.out_of_bag.without(name) if rule.out_of_bag else None,
        sample=rule.sample.without(name) if rule.sample else None,
        profiles=others(rule.profiles),
        stand_ins=others(rule.stand_ins),
    )


def _holding(
    predictor: Predictor,
    ensembles: dict[str, Ensemble],
    rules: list[Rule],
    new_parts: Iterable[Ensemble],
) -> Predictor:
    """Return the predictor with these ensembles, and the parts and encoders that are needed."""
    available = predictor.by_digest | {part.digest: part for part in new_parts}
    stand_ins = [available[digest] for rule in rules for digest in rule.stand_ins.values()]
    parts = unranked_parts(ensembles, stand_ins, available)
    return replace(predictor, ensembles=ensembles, parts=parts).with_encoders(predictor.encoders)
