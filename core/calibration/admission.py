"""Set the threshold of an ensemble that has just joined, and say what it changes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats
from demur.core.calibration.by_situation import rows_by_rule
from demur.core.calibration.freshness import fresh_part
from demur.core.calibration.monotonic import check_monotonic
from demur.core.calibration.setting import (
    DEFAULT_ENSEMBLE_RATE,
    check_enough,
    reference_on_rows,
    stored_conf,
    with_policy,
)
from demur.core.data.validation import share
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.cases import Cases
from demur.core.deciding.policy import CLOSED, LEADER_ALONE, Policy
from demur.core.deciding.profiles import profile_in
from demur.core.deciding.quality import Quality
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import Rule, Rules, row_rule_of
from demur.core.deciding.thresholds import credible_from, lower_quantile
from demur.core.ensembles.base import AskRemote
from demur.core.errors import InputError, MismatchError, OptionError
from demur.core.predictor import Predictor
from demur.core.tasks import Regression

_ROWS_NOT_USED = "An ensemble was trained on many of these rows, so they were not used."


class Admission(NamedTuple):
    """A predictor and its rules, once a newcomer has its thresholds.

    `fresh` has, by rule, the user's rows that set them. `earned` names the rules under which those
    rows' labels did.
    """

    predictor: Predictor
    rules: Rules
    fresh: dict[str, LabelledRows]
    earned: set[str]
    notes: tuple[str, ...]


class Effect(NamedTuple):
    """What a newcomer changes on some labelled rows, and a rank to consider for it."""

    before: Quality | None = None
    after: Quality | None = None
    suggested_rank: int | None = None
    notes: tuple[str, ...] = ()


def admit(
    predictor: Predictor,
    rules: Rules,
    name: str,
    labelled: LabelledRows | None,
    reject_rate: float | None,
    ask: AskRemote | None,
) -> Admission:
    """Set the thresholds of the ensemble `name`, which the predictor and the rules already hold.

    With labelled rows it earns its threshold in each situation that they are in, and takes no rows
    in the others. Without them, or if the user chose its `reject_rate`, it rejects that rate or a
    default one by its own CONF.
    """
    check_monotonic(predictor, name, predictor.ensembles[name])
    rate = DEFAULT_ENSEMBLE_RATE if reject_rate is None else reject_rate
    rate = share("ensemble_reject_rate", rate)
    fresh_rows = None if labelled is None else fresh_part(predictor, labelled)
    fresh = {} if fresh_rows is None else rows_by_rule(predictor, rules, fresh_rows)
    notes: tuple[str, ...] = (_ROWS_NOT_USED,) if labelled is not None and not fresh else ()
    policy = row_rule_of(rules).policy
    if not policy.hands_over and name != policy.leader:
        if reject_rate is not None:
            raise OptionError(f"{name!r} can take no rows at its rank. {LEADER_ALONE}")
        closed: Rules = {rule.name: _closed_to(predictor, rule, name) for rule in rules.values()}
        notes += (f"{name!r} takes no rows until it is moved to rank 1. {LEADER_ALONE}",)
        return Admission(predictor, closed, fresh, set(), notes)
    must_earn = reject_rate is None and any(rows.y is not None for rows in fresh.values())
    if predictor.ensembles[name].foreign and reject_rate is None and not must_earn:
        raise InputError(
            f"{' '.join([*notes, 'Nothing'])} shows yet that {name!r} can be trusted with a row. "
            "Give fresh rows with their labels, on which it earns its rows, or set its "
            "ensemble_reject_rate yourself."
        )

    admitted, earned = dict(rules), set()
    for rule_name, rows in fresh.items():
        rule = rules[rule_name]
        reference = reference_on_rows(predictor, rule, rows, ask)
        check_enough(rule, reference, rate)
        predictor = _with_profile(predictor, name, reference)
        threshold = _earned_threshold(predictor, rule, name, reference) if must_earn else None
        if threshold is None:
            conf = reference.conf(name, predictor.target)
            threshold = _threshold_at_rate(predictor, name, conf, rate)
        else:
            earned.add(rule_name)
        admitted[rule_name] = _with_threshold(predictor, rule, name, threshold, reference)
    for rule_name in rules.keys() - fresh.keys():
        rule = rules[rule_name]
        if must_earn and name not in (rule.policy.leader, rule.policy.ultimate):
            admitted[rule_name] = _closed_to(predictor, rule, name)
        else:
            conf = _conf_without_rows(predictor, rule, name)
            threshold = _threshold_at_rate(predictor, name, conf, rate)
            admitted[rule_name] = _with_threshold(predictor, rule, name, threshold, None)
    return Admission(predictor, admitted, fresh, earned, notes)


def _with_threshold(
    predictor: Predictor, rule: Rule, name: str, threshold: float, reference: Reference | None
) -> Rule:
    """Return the rule with a newcomer's threshold, keeping the reference that it was set on."""
    policy = rule.policy.with_threshold(name, threshold)
    return with_policy(predictor, replace(rule, sample=reference), policy, reference)


def _closed_to(predictor: Predictor, rule: Rule, name: str) -> Rule:
    """Return the rule with a newcomer that takes no rows, so that the rule's figures still hold."""
    rule = replace(
        rule,
        out_of_bag=rule.out_of_bag.with_silent(name) if rule.out_of_bag else None,
        sample=rule.sample.with_silent(name) if rule.sample else None,
    )
    return with_policy(predictor, rule, rule.policy.with_threshold(name, CLOSED), rule.reference)


def effect_of(
    admission: Admission, name: str, predictor: Predictor, rules: Rules, ask: AskRemote | None
) -> Effect:
    """Compare an admission with the `predictor` and `rules` from before it.

    The figures are for its fresh rows in the situation that most of them are in.
    """
    rule_name, rows = next(iter(admission.fresh.items()), ("", None))
    if rows is None or rows.y is None:
        return Effect(notes=admission.notes)
    before = _quality_on(predictor, rules[rule_name], rows, ask)
    after = _quality_on(admission.predictor, admission.rules[rule_name], rows, ask)
    policy, earned = admission.rules[rule_name].policy, rule_name in admission.earned
    notes = admission.notes
    if earned and policy.thresholds[name] == CLOSED:
        notes = (
            f"{name!r} takes no rows: on those that reach it, it did not prove as reliable as "
            "the rows accepted so far. More labelled rows may show that it is.",
        )
    elif not earned and (after.accepted_error or 0) > (before.accepted_error or 0):
        notes = ("At this ensemble_reject_rate the error among accepted rows rises. See `effect`.",)
    is_remote = admission.predictor.ensembles[name].remote
    return Effect(before, after, _suggested_rank(policy, name, is_remote, after), notes)


def _earned_threshold(
    predictor: Predictor, rule: Rule, name: str, reference: Reference
) -> float | None:
    """Return the CONF above which a newcomer proves as reliable as the rows accepted without it.

    Return None without labels, or if the others accept no row to measure it against.
    """
    y, policy, target = reference.outcomes, rule.policy, predictor.target
    answers, rank = reference.answers(policy.order), policy.order.index(name)
    closed_policy = replace(policy.with_threshold(name, CLOSED), ultimate=None)
    without_it = predictor.decider(replace(rule, policy=closed_policy))(answers)
    if y is None or without_it.rejected.all():
        return None
    with_it = predictor.decider(rule)(answers)
    offered = with_it.accepted_by[:, rank] & ~with_it.rejected
    if policy.strategy == "cra":
        offered &= with_it.winner_index == rank

    accepted = ~without_it.rejected
    weights = policy.weights(target)
    present_losses = target.loss_of_means(without_it.means, y, weights)
    newcomer_losses = target.loss_of_means(answers.means[:, rank], y, weights)
    usual_losses = present_losses[accepted]
    # On a row that was rejected, it is held to the mean loss of the accepted ones.
    harm = newcomer_losses - np.where(accepted, present_losses, usual_losses.mean())
    wrong = target.misses(newcomer_losses, usual_losses)
    standard = float(target.misses(usual_losses, usual_losses).mean())
    conf = reference.conf(name, target)
    return credible_from(conf[offered], wrong[offered], standard, harm[offered])


def _conf_without_rows(predictor: Predictor, rule: Rule, name: str) -> Floats:
    """Return the quantiles of CONF that a newcomer brought, or ask for rows if it has none."""
    if not len(predictor.ensembles[name].profile.conf):
        raise InputError(
            f"The ensemble {name!r} brings no reference distribution of its CONF, so it needs "
            "rows to set its threshold on. They may be unlabelled."
        )
    return stored_conf(predictor, rule, name)


def _threshold_at_rate(predictor: Predictor, name: str, conf: Floats, rate: float) -> float:
    """Return the threshold that rejects `rate` of a newcomer's CONF, if that varies at all."""
    is_constant = len(np.unique(conf[conf > 0])) == 1
    if rate and is_constant and not predictor.ensembles[name].has_spread(predictor.by_digest):
        raise MismatchError(
            f"The ensemble {name!r} has one CONF for every row, as a lone regressor or tree has, "
            "so it would answer all that the others reject. Give several members, convert it with "
            "from_sklearn, or allow it with an ensemble_reject_rate of 0."
        )
    return lower_quantile(conf, rate * len(conf))


def _with_profile(predictor: Predictor, name: str, reference: Reference) -> Predictor:
    """Give a newcomer that has met no rows yet the profile that the reference shows."""
    ensemble, target = predictor.ensembles[name], predictor.target
    if len(ensemble.profile.conf):
        return predictor
    if isinstance(target, Regression):
        if reference.outcomes is None:
            raise InputError(f"To give intervals, {name!r} needs fresh rows with their targets.")
        ensemble = replace(ensemble, target=replace(ensemble.target, spread=target.spread))
    ensemble = replace(ensemble, profile=profile_in(reference, name, target))
    return replace(predictor, ensembles=predictor.ensembles | {name: ensemble})


def _quality_on(
    predictor: Predictor, rule: Rule, labelled: LabelledRows, ask: AskRemote | None
) -> Quality:
    """Measure a rule on labelled rows.

    Remote ensembles are asked about every row, or their errors would be those on the hard ones.
    """
    answers = predictor.scorer(rule).from_all(labelled.rows, ask)
    return predictor.measure(rule, Cases(answers, labelled.y, labelled.clusters))


def _suggested_rank(policy: Policy, name: str, is_remote: bool, quality: Quality) -> int:
    """Return the rank just ahead of the first ensemble, outside the cascade, that errs more."""
    errors = {
        other: np.inf if figures.error is None else figures.error
        for other, figures in quality.ensembles.items()
    }
    others = [other for other in policy.order if other != name]
    worse = [
        other for other in others if errors[other] > errors[name] and other not in policy.early
    ]
    place = others.index(worse[0]) if worse else len(others)
    if is_remote:  # it may not go before the leader
        place = max(place, others.index(policy.leader) + 1)
    return place + 1
