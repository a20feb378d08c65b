"""Add, replace and remove ensembles. The others keep their weights and their thresholds."""

from dataclasses import replace
from typing import Any, Generic, NamedTuple

import numpy as np

from demur.core.arrays import Floats
from demur.core.calibration.calibrate import DEFAULT_OWN_RATE, with_open_leader
from demur.core.calibration.reference_rows import answers_on, apply_policy, check_enough, fresh_part
from demur.core.data.validation import share
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.datasets.provenance import Provenance
from demur.core.deciding.decision import Rule, reference_conf
from demur.core.deciding.policy import CLOSED, check_known
from demur.core.deciding.quality import Quality, losses
from demur.core.deciding.reference import Reference, profile_of
from demur.core.deciding.thresholds import credible_from, lower_quantile
from demur.core.ensembles.base import COMMITTEE, AskRemote, Ensemble, check_ensemble_name
from demur.core.errors import InputError, MismatchError, OptionError
from demur.core.predictor import MAX_ENSEMBLES, M, Predictor

_SEEN = "An ensemble was trained on many of these rows, so they were not used."


class Addition(NamedTuple, Generic[M]):
    """With labelled rows: how the model did on them before and after, and a rank to consider."""

    model: M
    before: Quality | None = None
    after: Quality | None = None
    suggested_rank: int | None = None
    notes: tuple[str, ...] = ()


def add(
    model: M,
    name: str,
    newcomer: Any,
    X: Any = None,
    y: Any = None,
    rank: int | None = None,
    ensemble_reject_rate: float | None = None,
    ask: AskRemote | None = None,
    fresh: bool = False,
    groups: Any = None,
) -> Addition[M]:
    check_ensemble_name(name)
    chosen = ensemble_reject_rate is not None
    rate = share("ensemble_reject_rate", ensemble_reject_rate if chosen else DEFAULT_OWN_RATE)
    ensemble, parts = _unwrap(newcomer)
    wider = _joined(model, name, ensemble, parts, rank)
    offered = wider.evidence(X, y, groups, fresh=fresh)
    given = offered and fresh_part(wider, offered)
    notes = [_SEEN] * bool(offered and not given)
    if ensemble.foreign and not chosen and (given is None or given.y is None):
        raise InputError(
            f"{' '.join([*notes, 'Nothing'])} shows yet that {name!r} can be trusted with a row. "
            "Give fresh rows with their labels, on which it earns its rows, or set its "
            "ensemble_reject_rate yourself."
        )
    if given is None:
        wider = _at_own_rate(wider, name, _own_conf(wider, name), rate, None)
        return Addition(wider, notes=tuple(notes))
    reference = answers_on(wider, given, ask)
    check_enough(wider, reference, rate)
    if not len(ensemble.profile.conf):
        wider = _profiled(wider, name, reference)
    earned = None if chosen else _earned(wider, name, reference)
    if earned is None:
        wider = _at_own_rate(wider, name, reference.conf(name, model.target), rate, reference)
    else:
        wider = _at_threshold(wider, name, earned, reference)
    if given.y is None:
        return Addition(wider)
    before, after = (_quality_on(one, given, ask) for one in (model, wider))
    notes = _verdict(name, earned, before, after)
    return Addition(wider, before, after, _suggest_rank(wider, name, after), tuple(notes))


def _earned(model: Predictor, name: str, reference: Reference) -> float | None:
    """The CONF above which it has proved as reliable as the rows that the others accept.

    None without labels, or if the others accept no row to measure it against.
    """
    y, policy, target = reference.outcomes, model.policy, model.target
    closed = replace(policy, thresholds=policy.thresholds | {name: CLOSED}, ultimate=None)
    answers, k = reference.answers(policy.order), policy.order.index(name)
    without = Rule(closed, model.ensembles, target)(answers)
    if y is None or without.rejected.all():
        return None
    accepted, opened = ~without.rejected, model.rule(answers)
    theirs, own = (
        losses(means, y, policy.weights(target)) for means in (without.means, answers.means[:, k])
    )
    usual = theirs[accepted].mean()
    harm = own - np.where(accepted, theirs, usual)
    if target.regression:  # a miss is an error beyond the median error of the accepted rows
        theirs, own = (lost > np.median(theirs[accepted]) for lost in (theirs, own))
    offered = opened.accepted_by[:, k] & ~opened.rejected
    if policy.strategy == "cra":
        offered &= opened.winner_index == k
    conf = reference.conf(name, target)[offered]
    return credible_from(conf, own[offered], float(theirs[accepted].mean()), harm[offered])


def _verdict(name: str, earned: float | None, before: Quality, after: Quality) -> list[str]:
    if earned == CLOSED:
        return [
            f"{name!r} takes no rows: on those that reach it, it did not prove as reliable as "
            "the rows accepted so far. More labelled rows may show that it is."
        ]
    if earned is None and (after.accepted_error or 0) > (before.accepted_error or 0):
        return ["At this ensemble_reject_rate the error among accepted rows rises. See `effect`."]
    return []


def remove(model: M, name: str) -> M:
    order = model.policy.order
    check_known([name], order)
    if len(order) == 1 or name == model.policy.ultimate:
        role = "only" if len(order) == 1 else "ultimate"
        raise OptionError(f"{name!r} is the model's {role} ensemble, so it cannot be removed.")
    narrower = _without(model, name)
    narrower = with_open_leader(apply_policy(narrower, narrower.policy, None))
    return apply_policy(narrower, narrower.policy, narrower.reference)


def _unwrap(newcomer: Any) -> tuple[Ensemble, tuple[Ensemble, ...]]:
    """Of a whole model, its leader joins: the committee, if it has one."""
    if isinstance(newcomer, Ensemble):
        newcomer.check()
        return newcomer, ()
    source = getattr(newcomer, "model_", newcomer)
    if not isinstance(source, Predictor):
        raise OptionError(
            f"This {type(newcomer).__name__} is not a demur model. Give a fitted demur estimator, "
            "a loaded model, or the result of from_sklearn."
        )
    first = source.ensembles[source.policy.leader]
    if source.fingerprints and not (first.foreign or first.provenance):
        first = replace(first, provenance=Provenance(source.fingerprints))
    return first, tuple(source.by_digest.values())


def _without(model: M, name: str) -> M:
    def others(values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key != name}

    policy = model.policy.reordered(tuple(other for other in model.policy.order if other != name))
    policy = replace(policy, thresholds=others(policy.thresholds), priors=others(policy.priors))
    out_of_bag, sample = (r and r.without(name) for r in (model.out_of_bag, model.sample))
    narrower = replace(
        model, policy=policy, out_of_bag=out_of_bag, sample=sample, tied_by=model.dependence
    )
    return _holding(narrower, others(model.ensembles), ())


def _holding(model: M, ensembles: dict[str, Ensemble], more: tuple[Ensemble, ...]) -> M:
    """With these ensembles, and whichever parts their committees still need."""
    known = model.by_digest | {part.digest: part for part in more}
    needed = {d for e in ensembles.values() for d in e.part_digests}
    needed -= {ensemble.digest for ensemble in ensembles.values()}
    return replace(model, ensembles=ensembles, parts=tuple(known[d] for d in sorted(needed)))


def _joined(
    model: M, name: str, ensemble: Ensemble, parts: tuple[Ensemble, ...], rank: int | None
) -> M:
    model.target.locate(ensemble.target)
    schema = model.schema.widened(ensemble.schema)
    rest = _without(model, name)
    order = list(rest.policy.order)
    if len(order) >= MAX_ENSEMBLES:
        raise OptionError(f"A model holds at most {MAX_ENSEMBLES} ensembles. Remove one first.")
    if rank is None and name in model.policy.early:  # it has not shown that it may go first
        rank = order.index(COMMITTEE) + 2
    elif rank is None:
        rank = 1 + (model.policy.order.index(name) if name in model.ensembles else len(order))
    if not isinstance(rank, int | np.integer) or not 1 <= rank <= len(order) + 1:
        raise OptionError(f"rank must be from 1 to {len(order) + 1}, not {rank!r}.")
    order.insert(rank - 1, name)
    thresholds = rest.policy.thresholds | {name: 0.0}
    policy = replace(
        model.policy, order=tuple(order), thresholds=thresholds, early=rest.policy.early
    )
    wider = _holding(replace(rest, schema=schema), rest.ensembles | {name: ensemble}, parts)
    return apply_policy(wider, policy, None)


def _own_conf(model: Predictor, name: str) -> Floats:
    if not len(model.ensembles[name].profile.conf):
        raise InputError(
            f"The ensemble {name!r} brings no reference distribution of its CONF, so it needs "
            "rows to set its threshold on. They may be unlabelled."
        )
    return reference_conf(model.ensembles[name], model.target)


def _at_own_rate(model: M, name: str, conf: Floats, rate: float, reference: Reference | None) -> M:
    if (
        rate
        and len(np.unique(conf[conf > 0])) == 1
        and not model.ensembles[name].has_spread(model.by_digest)
    ):
        raise MismatchError(
            f"The ensemble {name!r} has one CONF for every row, as a lone regressor or tree has, "
            "so it would answer all that the others reject. Give several members, convert it with "
            "from_sklearn, or allow it "
            "with an ensemble_reject_rate of 0."
        )
    return _at_threshold(model, name, lower_quantile(conf, rate * len(conf)), reference)


def _at_threshold(model: M, name: str, threshold: float, reference: Reference | None) -> M:
    policy = replace(model.policy, thresholds=model.policy.thresholds | {name: threshold})
    return apply_policy(replace(model, sample=reference), policy, reference)


def _profiled(model: M, name: str, reference: Reference) -> M:
    ensemble, y = model.ensembles[name], reference.outcomes
    if model.target.regression:
        if y is None:
            raise InputError(f"To give intervals, {name!r} needs fresh rows with their targets.")
        ensemble = replace(ensemble, target=replace(ensemble.target, spread=model.target.spread))
    means, variance = (part[:, 0] for part in reference.answers([name])[:2])
    spoke = ~np.isnan(variance)
    profile = profile_of(
        means[spoke], variance[spoke], None if y is None else y[spoke], model.target
    )
    return replace(model, ensembles=model.ensembles | {name: replace(ensemble, profile=profile)})


def _quality_on(model: Predictor, given: LabelledRows, ask: AskRemote | None) -> Quality:
    """Remote ensembles are asked about every row, or their errors would be on the hard ones."""
    return model.measure(model.scorer.from_all(given.rows, ask), given.y, clusters=given.clusters)


def _suggest_rank(model: Predictor, name: str, quality: Quality) -> int:
    """Just ahead of the first ensemble that errs more on these rows."""
    errors = {
        other: np.inf if q.error is None else q.error for other, q in quality.ensembles.items()
    }
    others = [other for other in model.policy.order if other != name]
    worse = (errors[other] > errors[name] and other not in model.policy.early for other in others)
    place = next((k for k, errs_more in enumerate(worse) if errs_more), len(others))
    remote = model.ensembles[name].remote
    return 1 + (max(place, others.index(model.policy.leader) + 1) if remote else place)
