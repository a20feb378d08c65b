"""Set the threshold of an ensemble that has just joined, and say what it changes."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats
from demur.core.calibration.freshness import fresh_part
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
from demur.core.deciding.policy import CLOSED, Policy
from demur.core.deciding.profiles import profile_in
from demur.core.deciding.quality import Quality
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import Rule
from demur.core.deciding.thresholds import credible_from, lower_quantile
from demur.core.ensembles.base import AskRemote
from demur.core.errors import InputError, MismatchError
from demur.core.predictor import Predictor
from demur.core.tasks import Regression

_ROWS_NOT_USED = "An ensemble was trained on many of these rows, so they were not used."


class Admission(NamedTuple):
    """A predictor and its rule, once a newcomer has its threshold.

    `fresh` has the user's rows that set it, and `earned` says whether their labels did.
    """

    predictor: Predictor
    rule: Rule
    fresh: LabelledRows | None = None
    earned: bool = False
    notes: tuple[str, ...] = ()


class Effect(NamedTuple):
    """What a newcomer changes on some labelled rows, and a rank to consider for it."""

    before: Quality | None = None
    after: Quality | None = None
    suggested_rank: int | None = None
    notes: tuple[str, ...] = ()


def admit(
    predictor: Predictor,
    rule: Rule,
    name: str,
    labelled: LabelledRows | None,
    reject_rate: float | None,
    ask: AskRemote | None,
) -> Admission:
    """Set the threshold of the ensemble `name`, which the predictor and the rule already hold.

    With labelled rows it earns its threshold, unless the user chose its `reject_rate`. Otherwise
    it rejects that rate, or a default one, by its own CONF.
    """
    rate = share(
        "ensemble_reject_rate", DEFAULT_ENSEMBLE_RATE if reject_rate is None else reject_rate
    )
    fresh = None if labelled is None else fresh_part(predictor, labelled)
    notes = (_ROWS_NOT_USED,) if labelled is not None and fresh is None else ()
    has_labels = fresh is not None and fresh.y is not None
    if predictor.ensembles[name].foreign and reject_rate is None and not has_labels:
        raise InputError(
            f"{' '.join([*notes, 'Nothing'])} shows yet that {name!r} can be trusted with a row. "
            "Give fresh rows with their labels, on which it earns its rows, or set its "
            "ensemble_reject_rate yourself."
        )

    reference, earned = None, None
    if fresh is None:
        conf = _conf_without_rows(predictor, name)
    else:
        reference = reference_on_rows(predictor, rule, fresh, ask)
        check_enough(rule, reference, rate)
        predictor = _with_profile(predictor, name, reference)
        conf = reference.conf(name, predictor.target)
        if reject_rate is None:
            earned = _earned_threshold(predictor, rule, name, reference)
    threshold = _threshold_at_rate(predictor, name, conf, rate) if earned is None else earned
    policy = rule.policy.with_threshold(name, threshold)
    rule = with_policy(predictor, replace(rule, sample=reference), policy, reference)
    return Admission(predictor, rule, fresh, earned is not None, notes)


def effect_of(
    admission: Admission, name: str, predictor: Predictor, rule: Rule, ask: AskRemote | None
) -> Effect:
    """Compare an admission with the `predictor` and `rule` from before it, on its fresh rows."""
    fresh = admission.fresh
    if fresh is None or fresh.y is None:
        return Effect(notes=admission.notes)
    before = _quality_on(predictor, rule, fresh, ask)
    after = _quality_on(admission.predictor, admission.rule, fresh, ask)
    policy = admission.rule.policy
    notes: tuple[str, ...] = ()
    if admission.earned and policy.thresholds[name] == CLOSED:
        notes = (
            f"{name!r} takes no rows: on those that reach it, it did not prove as reliable as "
            "the rows accepted so far. More labelled rows may show that it is.",
        )
    elif not admission.earned and (after.accepted_error or 0) > (before.accepted_error or 0):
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


def _conf_without_rows(predictor: Predictor, name: str) -> Floats:
    """Return the quantiles of CONF that a newcomer brought, or ask for rows if it has none."""
    if not len(predictor.ensembles[name].profile.conf):
        raise InputError(
            f"The ensemble {name!r} brings no reference distribution of its CONF, so it needs "
            "rows to set its threshold on. They may be unlabelled."
        )
    return stored_conf(predictor, name)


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
