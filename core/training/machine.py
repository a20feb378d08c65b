"""From a labelled table to a whole model."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from demur.core.arrays import Ints
from demur.core.calibration.certification import Goal, Sample, certify_rules
from demur.core.calibration.setting import at_rate
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.datasets.provenance import Provenance
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.answers import Answers
from demur.core.deciding.cascade import with_cascade
from demur.core.deciding.cases import Cases
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import Rule, situation_of
from demur.core.deciding.thresholds import ThresholdSearch
from demur.core.ensembles.base import COMMITTEE
from demur.core.errors import InputError, OptionError
from demur.core.guard.fitting import fit_guard, with_unknowns
from demur.core.guard.fitting_known_words import with_known_words
from demur.core.model import Model
from demur.core.predictor import Predictor
from demur.core.training.bootstraps import RESIDUAL, draw_replicas, redraw_residuals
from demur.core.training.histograms import fit_histograms
from demur.core.training.lineup import assemble, line_up, loss_of, with_ties_kept
from demur.core.training.members import Bags
from demur.core.training.plan import Plan
from demur.core.training.search import Fitted, Progress, Recipe, train_ensembles
from demur.core.training.splits import (
    backtest,
    clusters_of,
    rows_to_score,
    split_for_certificate,
)
from demur.core.training.trend import with_trend_chosen

_PILOT_MEMBERS = 20
_DRIFT = 1.1  # with forecasts this much worse, the committee is blended by them


def train_model(data: TrainingSet, plan: Plan, progress: Progress | None = None) -> Model:
    plan.check(data)
    rng = np.random.default_rng(plan.seed)
    if plan.dials.limits(data.target):
        return _train_certified(data, plan, rng, progress)
    model = _train(data, data.provenance, plan, rng, progress)
    if plan.ensemble_reject_rate is not None:
        return model.calibrate(ensemble_reject_rate=plan.ensemble_reject_rate)
    rule = model.row_rule
    if rule.out_of_bag is not None:
        return Model.of(
            model.predictor, at_rate(model.predictor, rule, plan.reject_rate, rule.out_of_bag)
        )
    if plan.reject_rate != "auto":
        raise OptionError(
            "reject_rate is set on rows that two or more members left out, and there are none. "
            "Train more members, or calibrate the model on fresh rows."
        )
    return model


def _train_certified(
    data: TrainingSet, plan: Plan, rng: np.random.Generator, progress: Progress | None
) -> Model:
    trained, held = split_for_certificate(data, rng)
    if not held.any() or not trained.any():
        raise InputError("There are too few rows, or groups, to hold any out for a certificate.")
    # The held rows choose the policy, so they cannot serve as fresh ones later either.
    model = _train(data.take(trained), data.provenance, plan, rng, progress)
    given = LabelledRows(data.rows[held], data.y[held], clusters_of(data, np.flatnonzero(held)))
    answers, dials = model.scorer.local(given.rows, plan.n_jobs), plan.dials
    cases, goal = (
        Cases(answers, given.y, given.clusters),
        Goal(dials.limits(data.target), dials.budget),
    )
    return Model(
        model.predictor,
        certify_rules(
            model.predictor, model.rules, {model.row_rule.name: Sample(given, cases)}, goal
        ),
    )


def _train(
    data: TrainingSet,
    provenance: Provenance,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress | None,
) -> Model:
    with threadpool_limits(1):  # the result must not depend on how many threads BLAS has
        data = with_trend_chosen(data)
        recipes, bags, fitted = _fit(data, plan, rng, progress)
        guard, unfamiliar = fit_guard(data.schema, data.cells, data.groups, rng, data.timeline)
        guard, strange = with_known_words(with_unknowns(guard, data), data)
        unfamiliar |= strange
        lineup = line_up(data, plan, bags, recipes, fitted)
        votes, backtested = lineup.votes(fitted), False
        if data.timeline:
            later, forecasts = _forecast(data, plan, recipes, fitted, rng, progress)
            # One period may have been calm, and the whole record may hide a drift: take the worse.
            usual = loss_of(data, bags, votes[0])
            forecast = loss_of(data, later, lineup.votes(forecasts)[0])
            if forecast > _DRIFT * usual:
                lineup = line_up(data, plan, later, recipes, forecasts)
            if backtested := forecast > usual:
                bags, votes = later, lineup.votes(forecasts)
        ensembles, means, variance = assemble(data, provenance, lineup, fitted, bags, votes)
    order, rows = tuple(ensembles), bags.scored[votes[0].counts >= 2]
    policy = plan.open_policy(order, data.target)
    predictor = Predictor(
        data.schema,
        data.target,
        ensembles,
        guard,
        dependence=data.dependence,
        provenance=provenance,
        histograms=fit_histograms(data),
    )
    situation = situation_of(data.dependence)
    model = Model.of(predictor, Rule(situation, policy))
    if not len(rows):
        return model
    seen = with_ties_kept(model, Answers(means, variance, unfamiliar[rows]), data.rows[rows])
    reference = Reference.of(order, seen, data.y[rows], clusters_of(data, rows))
    # A scale on which variances differ, which eq. 12 as printed lacks.
    typical = float(reference.variance.mean()) / data.target.spread**2
    policy = replace(policy, temperature=float(np.clip(typical, 1e-6, 1)))
    if plan.cascade and COMMITTEE in ensembles and plan.strategy == "cra":
        search, rate = ThresholdSearch.of(policy, data.target, reference), plan.dials.budget
        plain = search.at(search.automatic_rate() if rate is None else rate)
        policy = with_cascade(plain, data.target, reference, ensembles, predictor.by_digest)
    voters = float(1 / np.mean(1 / votes[0].counts[votes[0].counts >= 2]))
    reference = replace(reference, backtest=backtested, voters=voters)
    return Model.of(predictor, Rule(situation, policy, out_of_bag=reference))


def _fit(
    data: TrainingSet, plan: Plan, rng: np.random.Generator, progress: Progress | None
) -> tuple[Mapping[str, Recipe], Bags, list[Fitted]]:
    counts: Ints = np.ones((plan.members(data), len(data)), np.int32)
    if plan.bootstrap and plan.bootstrap not in RESIDUAL:
        counts = plan.draw(data, len(counts), rng)
    bags = Bags(counts, rows_to_score(data, rng))
    recipes, seed = plan.recipes(data), int(rng.integers(2**63))
    if plan.bootstrap in RESIDUAL:
        recipes, bags = _on_residuals(data, plan, recipes, bags, rng)
    fitted = train_ensembles(data, list(recipes.values()), bags, seed, plan.n_jobs, progress)
    return recipes, bags, fitted


def _forecast(
    data: TrainingSet,
    plan: Plan,
    recipes: Mapping[str, Recipe],
    fitted: list[Fitted],
    rng: np.random.Generator,
    progress: Progress | None,
) -> tuple[Bags, list[Fitted]]:
    """The votes of the same ensembles, trained anew on the earlier rows, on the later ones."""
    earlier, bags = backtest(data, lambda rows: plan.draw(rows, plan.members(data), rng), rng)
    chosen = [
        replace(
            recipe,
            learner=one.learner,
            stages=(),
            inverse_temperature=one.ensemble.inverse_temperature,
        )
        for recipe, one in zip(recipes.values(), fitted, strict=True)
    ]
    again = train_ensembles(earlier, chosen, bags, int(rng.integers(2**63)), plan.n_jobs, progress)
    return bags, again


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
    drawn = redraw_residuals(targets, pilot.votes, len(bags.counts), smooth, rng)
    return {name: replace(recipe, learner=pilot.learner, stages=())}, bags._replace(targets=drawn)
