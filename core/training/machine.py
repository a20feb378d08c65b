"""From a labelled table to a whole model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from demur.core.arrays import Array, Floats, Ints
from demur.core.changes.calibration import at_rate
from demur.core.changes.certification import certify
from demur.core.data.fingerprints import Fingerprints
from demur.core.data.groups import hold_out
from demur.core.data.rows import Rows
from demur.core.data.target import Target
from demur.core.data.training_set import TrainingSet
from demur.core.deciding.decision import Answers
from demur.core.deciding.profiles import profile_of
from demur.core.deciding.reference import Reference, reference_size
from demur.core.ensembles.kinds import COMMITTEE, Committee, Ensemble, Profile
from demur.core.errors import InputError, OptionError
from demur.core.model import Model
from demur.core.training.bootstraps import RESIDUAL, draw_replicas, redraw_residuals
from demur.core.training.committee import blend_weights, blended
from demur.core.training.guard import fit_guard
from demur.core.training.members import Bags
from demur.core.training.plan import Plan
from demur.core.training.recipes import default_recipes
from demur.core.training.search import Fitted, Progress, Recipe, train_ensembles
from demur.core.training.votes import Votes, served_spreads

_CERTIFYING_SHARE = 0.25
_PILOT_MEMBERS = 20


def train_model(data: TrainingSet, plan: Plan, progress: Progress | None = None) -> Model:
    plan.check(data)
    rng = np.random.default_rng(plan.seed)
    if plan.max_error is not None:
        return _train_certified(data, plan, plan.max_error, rng, progress)
    model = _train(data, plan, rng, progress)
    if plan.ensemble_reject_rate is not None:
        return model.calibrate(ensemble_reject_rate=plan.ensemble_reject_rate)
    if model.out_of_bag is not None:
        return at_rate(model, plan.reject_rate, model.out_of_bag)
    if plan.reject_rate != "auto":
        raise OptionError(
            "reject_rate is set on rows that two or more members left out, and there are none. "
            "Train more members, or calibrate the model on fresh rows."
        )
    return model


def _train_certified(
    data: TrainingSet,
    plan: Plan,
    max_error: float,
    rng: np.random.Generator,
    progress: Progress | None,
) -> Model:
    held = hold_out(data.groups, _CERTIFYING_SHARE, rng)
    if not held.any():
        raise InputError("There are too few rows, or groups, to hold any out for max_error.")
    # The held rows are fresh for certain, however many of them repeat a training row.
    model = replace(_train(data.take(~held), plan, rng, progress), fingerprints=None)
    model = certify(model, Rows(data.cells[held]), data.y[held], max_error, data.groups[held])
    return replace(model, fingerprints=Fingerprints.of(data.cells))


def _train(
    data: TrainingSet, plan: Plan, rng: np.random.Generator, progress: Progress | None
) -> Model:
    counts: Ints = np.ones((plan.n_members, len(data)), np.int32)
    if plan.bootstrap and plan.bootstrap not in RESIDUAL:
        counts = draw_replicas(data.groups, plan.n_members, rng)
    bags = Bags(counts, np.sort(rng.permutation(len(data))[: reference_size(data.target)]))
    recipes, seed = plan.recipes(data), int(rng.integers(2**63))
    with threadpool_limits(1):  # the result must not depend on how many threads BLAS has
        if plan.bootstrap in RESIDUAL:
            recipes, bags = _on_residuals(data, plan, recipes, bags, rng)
        fitted = train_ensembles(data, list(recipes.values()), bags, seed, plan.n_jobs, progress)
        guard, unfamiliar = fit_guard(data.schema, data.cells, data.groups, rng)
        ensembles, means, variance = _combine(data, plan, bags, recipes, fitted)
    usable = (counts[:, bags.scored] == 0).sum(axis=0) >= 2
    order, reference = tuple(ensembles), None
    if usable.any():
        seen = Answers(means, variance, unfamiliar[bags.scored][usable])
        reference = Reference.of(order, seen, data.y[bags.scored][usable])
    policy = plan.open_policy(order, data.target)
    if reference is not None:  # a scale on which variances differ, which eq. 12 as printed lacks
        typical = float(reference.variance.mean()) / data.target.spread**2
        policy = replace(policy, temperature=float(np.clip(typical, 1e-6, 1)))
    fingerprints = Fingerprints.of(data.cells)
    return Model(
        data.schema,
        data.target,
        ensembles,
        policy,
        guard,
        out_of_bag=reference,
        fingerprints=fingerprints,
    )


def _on_residuals(
    data: TrainingSet,
    plan: Plan,
    recipes: Mapping[str, Recipe],
    bags: Bags,
    rng: np.random.Generator,
) -> tuple[dict[str, Recipe], Bags]:
    """Eq. 5. A bagged pilot chooses the settings, and its out-of-bag errors are the residuals."""
    ((name, recipe),) = recipes.items()
    every = Bags(draw_replicas(data.groups, _PILOT_MEMBERS, rng), np.arange(len(data)))
    (pilot,) = train_ensembles(data, [recipe], every, int(rng.integers(2**63)), plan.n_jobs)
    smooth, targets = plan.bootstrap == "smoothed_residual", data.target.matrix(data.y)
    drawn = redraw_residuals(targets, pilot.votes, plan.n_members, smooth, rng)
    return {name: replace(recipe, learner=pilot.learner, stages=())}, bags._replace(targets=drawn)


def _combine(
    data: TrainingSet, plan: Plan, bags: Bags, recipes: Mapping[str, Recipe], fitted: list[Fitted]
) -> tuple[dict[str, Ensemble], Floats, Floats]:
    """The ensembles in rank order, committee included, and their out-of-bag answers."""
    y, weights = data.y[bags.scored], data.weights[bags.scored]
    targets, names = data.target.matrix(y), list(recipes)
    losses = [one.votes.loss(targets, weights, plan.n_members) for one in fitted]
    ranked = np.argsort(losses, kind="stable").tolist()
    blend = None
    if plan.committee and len(fitted) > 1:
        prior = np.array([recipe.prior for recipe in recipes.values()])
        blend = blend_weights([one.votes for one in fitted], targets, weights, prior / prior.sum())
        if plan.recipes is default_recipes:  # a user's own ensembles all stay
            ranked = [k for k in ranked if blend[k] > 0 or k in ranked[:4]]
    votes = [fitted[k].votes for k in ranked]
    if blend is not None:
        votes.insert(0, blended([one.votes for one in fitted], blend))
    means, variance, profiles = _summarise(votes, data.target, y)
    own = profiles[-len(ranked) :]
    trained = {k: replace(fitted[k].ensemble, profile=p) for k, p in zip(ranked, own, strict=True)}
    ensembles: dict[str, Ensemble] = {}
    if blend is not None:
        parts: dict[str, float] = {}
        for k in np.flatnonzero(blend).tolist():
            parts[trained[k].digest] = parts.get(trained[k].digest, 0.0) + float(blend[k])
        ensembles[COMMITTEE] = Committee(data.schema, data.target, profiles[0], parts)
    return ensembles | {names[k]: one for k, one in trained.items()}, means, variance


def _summarise(
    votes: list[Votes], target: Target, y: Array
) -> tuple[Floats, Floats, list[Profile]]:
    """On the rows that at least two members left out."""
    usable = votes[0].counts >= 2
    means = np.stack([one.mean.T[usable] for one in votes], axis=1, dtype=np.float64)
    means = means * target.spread + target.mean
    variance = served_spreads(votes)[usable].astype(np.float64)
    variance *= target.spread**2 if target.regression else 2
    each = range(len(votes))
    return (
        means,
        variance,
        [profile_of(means[:, k], variance[:, k], y[usable], target) for k in each],
    )
