"""Add, replace and remove ensembles. The others keep their weights and their thresholds."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.changes.evidence import answers_on, check_enough, read_rows, settle
from demur.core.changes.policy import DEFAULT_OWN_RATE, with_open_leader
from demur.core.data.rows import Rows
from demur.core.deciding.decision import reference_conf
from demur.core.deciding.policy import check_known
from demur.core.deciding.profiles import profile_of
from demur.core.deciding.quality import Quality
from demur.core.deciding.reference import Reference
from demur.core.deciding.thresholds import lower_quantile
from demur.core.ensembles.kinds import (
    Committee,
    Ensemble,
    Onnx,
    Remote,
    Trained,
    check_ensemble_name,
)
from demur.core.errors import InputError, MismatchError, OptionError
from demur.core.model import MAX_ENSEMBLES, Model, model_of
from demur.core.options import share
from demur.core.scorer import AskRemote

_SEEN = (
    "The model was trained on many of these rows, so thresholds and figures taken from them are "
    "too optimistic. Prefer rows that no ensemble has seen."
)


class Addition(NamedTuple):
    """With labelled rows: how the model did on them before and after, and a rank to consider."""

    model: Model
    before: Quality | None = None
    after: Quality | None = None
    suggested_rank: int | None = None
    notes: tuple[str, ...] = ()


def add(
    model: Model,
    name: str,
    newcomer: Any,
    X: Any = None,
    y: Any = None,
    rank: int | None = None,
    ensemble_reject_rate: float | None = None,
    ask: AskRemote | None = None,
) -> Addition:
    check_ensemble_name(name)
    rate = DEFAULT_OWN_RATE if ensemble_reject_rate is None else ensemble_reject_rate
    rate = share("ensemble_reject_rate", rate)
    ensemble, parts = _unwrap(newcomer)
    wider = _joined(model, name, ensemble, parts, rank)
    rows, outcomes = read_rows(wider, X, y)
    if rows is None:
        return Addition(_at_threshold(wider, name, _own_conf(wider, name), rate, None))
    reference = answers_on(wider, rows, outcomes, ask)
    check_enough(wider, reference, rate)
    if not len(ensemble.profile.conf):
        wider = _profiled(wider, name, reference)
    wider = _at_threshold(wider, name, reference.conf(name, model.target), rate, reference)
    notes = (_SEEN,) if model.was_trained_on(rows) else ()
    if outcomes is None:
        return Addition(wider, notes=notes)
    before, after = (_quality_on(one, rows, outcomes, ask) for one in (model, wider))
    return Addition(wider, before, after, _suggest_rank(wider, name, after), notes)


def remove(model: Model, name: str) -> Model:
    order = model.policy.order
    check_known([name], order)
    if len(order) == 1 or name == model.policy.ultimate:
        role = "only" if len(order) == 1 else "ultimate"
        raise OptionError(f"{name!r} is the model's {role} ensemble, so it cannot be removed.")
    narrower = _without(model, name)
    narrower = with_open_leader(settle(narrower, narrower.policy, None))
    return settle(narrower, narrower.policy, narrower.reference)


def _unwrap(newcomer: Any) -> tuple[Ensemble, tuple[Trained, ...]]:
    """Of a whole model, its first-ranked ensemble joins."""
    if isinstance(newcomer, Ensemble):
        newcomer.check()
        return newcomer, ()
    source = model_of(newcomer)
    return source.ensembles[source.policy.order[0]], tuple(source.trained.values())


def _without(model: Model, name: str) -> Model:
    def others(values: dict[str, Any]) -> dict[str, Any]:
        return {key: value for key, value in values.items() if key != name}

    policy = replace(
        model.policy,
        order=tuple(other for other in model.policy.order if other != name),
        thresholds=others(model.policy.thresholds),
        priors=others(model.policy.priors),
    )
    out_of_bag, sample = (r and r.without(name) for r in (model.out_of_bag, model.sample))
    narrower = replace(model, policy=policy, out_of_bag=out_of_bag, sample=sample)
    return _holding(narrower, others(model.ensembles), ())


def _holding(model: Model, ensembles: dict[str, Ensemble], more: tuple[Trained, ...]) -> Model:
    """With these ensembles, and whichever parts their committees still need."""
    known = model.trained | {part.digest: part for part in more}
    needed = {d for e in ensembles.values() if isinstance(e, Committee) for d in e.weights}
    needed -= {ensemble.digest for ensemble in ensembles.values()}
    return replace(model, ensembles=ensembles, parts=tuple(known[d] for d in sorted(needed)))


def _joined(
    model: Model, name: str, ensemble: Ensemble, parts: tuple[Trained, ...], rank: int | None
) -> Model:
    model.target.locate(ensemble.target)
    schema = model.schema.widened(ensemble.schema)
    rest = _without(model, name)
    order = list(rest.policy.order)
    if len(order) >= MAX_ENSEMBLES:
        raise OptionError(f"A model holds at most {MAX_ENSEMBLES} ensembles. Remove one first.")
    if rank is None:
        rank = 1 + (model.policy.order.index(name) if name in model.ensembles else len(order))
    if not isinstance(rank, int | np.integer) or not 1 <= rank <= len(order) + 1:
        raise OptionError(f"rank must be from 1 to {len(order) + 1}, not {rank!r}.")
    order.insert(rank - 1, name)
    thresholds = rest.policy.thresholds | {name: 0.0}
    policy = replace(model.policy, order=tuple(order), thresholds=thresholds)
    wider = _holding(replace(rest, schema=schema), rest.ensembles | {name: ensemble}, parts)
    return settle(wider, policy, None)


def _own_conf(model: Model, name: str) -> Floats:
    if not len(model.ensembles[name].profile.conf):
        raise InputError(
            f"The ensemble {name!r} brings no reference distribution of its CONF, so it needs "
            "rows to set its threshold on. They may be unlabelled."
        )
    return reference_conf(model.ensembles[name], model.target)


def _at_threshold(
    model: Model, name: str, conf: Floats, rate: float, reference: Reference | None
) -> Model:
    if rate and len(np.unique(conf[conf > 0])) == 1 and not _has_members(model, name):
        raise MismatchError(
            f"The ensemble {name!r} has one CONF for every row, as a lone regressor or tree has, "
            "so it would answer all that the others reject. Give several members, or allow it "
            "with an ensemble_reject_rate of 0."
        )
    threshold = lower_quantile(conf, rate * len(conf))
    policy = replace(model.policy, thresholds=model.policy.thresholds | {name: threshold})
    return settle(replace(model, sample=reference), policy, reference)


def _has_members(model: Model, name: str) -> bool:
    """Several, which may yet disagree on other rows. Of a remote ensemble that is not known."""
    ensemble = model.ensembles[name]
    if not isinstance(ensemble, Onnx):
        return model.member_count(name) > 1
    from demur.core.foreign.runtime import open_votes

    no_rows = Rows(np.empty((0, len(model.schema.names))))
    return bool(open_votes(ensemble, model.schema)(no_rows).shape[1] > 1)


def _profiled(model: Model, name: str, reference: Reference) -> Model:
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


def _quality_on(model: Model, rows: Rows, y: Array, ask: AskRemote | None) -> Quality:
    """Remote ensembles are asked about every row, or their errors would be on the hard ones."""
    return model.measure(model.scorer.from_all(rows, ask), y)


def _suggest_rank(model: Model, name: str, quality: Quality) -> int:
    """Just ahead of the first ensemble that errs more on these rows."""
    errors = {
        other: np.inf if q.error is None else q.error for other, q in quality.ensembles.items()
    }
    others = [other for other in model.policy.order if other != name]
    place = next((k for k, other in enumerate(others) if errors[other] > errors[name]), len(others))
    return 1 + max(place, int(isinstance(model.ensembles[name], Remote)))
