"""Train a whole model on labelled rows. `train_model` is the way in.

The steps are to fit the ensembles and the guard, to rank and blend the ensembles, to make a rule of
their out-of-bag answers, and to set that rule's dial or certify it.
"""

from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from demur.core.arrays import Flags
from demur.core.calibration.certification import Goal, certify_rules
from demur.core.calibration.setting import at_rate
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.datasets.provenance import Provenance
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.answers import Answers
from demur.core.deciding.cascade import with_cascade
from demur.core.deciding.cases import Cases
from demur.core.deciding.policy import Policy
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import Rule, situation_of
from demur.core.deciding.thresholds import ThresholdSearch
from demur.core.ensembles.base import COMMITTEE
from demur.core.errors import InputError, OptionError
from demur.core.guard.fitting import fit_guard, with_unknowns
from demur.core.guard.fitting_known_words import with_known_words
from demur.core.guard.guard import Guard
from demur.core.model import Model
from demur.core.predictor import Predictor
from demur.core.training.histograms import fit_histograms
from demur.core.training.lineup import (
    Lineup,
    OutOfBag,
    line_up,
    out_of_bag_answers,
    ranked_ensembles,
)
from demur.core.training.plan import Plan
from demur.core.training.rounds import Round, fit_backtest, fit_round
from demur.core.training.search import Progress
from demur.core.training.splits import clusters_of, split_for_certificate
from demur.core.training.ties import with_ties_restored
from demur.core.training.trend import with_trend_chosen

_DRIFT_RATIO = 1.1  # forecasts this much worse show a drift, so they rank and blend the ensembles
_TEMPERATURE_RANGE = (1e-6, 1)  # it is divided by, and 1 gives eq. 12 as printed


def train_model(data: TrainingSet, plan: Plan, progress: Progress | None = None) -> Model:
    """Train the plan's ensembles on the rows, and return a model that is set to the plan's dials.

    `progress` is called with the number of members fitted so far, and the number in all.
    """
    plan.check(data)
    rng = np.random.default_rng(plan.seed)
    if plan.dials.certifies:
        return _train_and_certify(data, plan, rng, progress)
    predictor, rule = _train(data, data.provenance, plan, rng, progress)
    return _set_reject_rate(predictor, rule, plan)


def _train(
    data: TrainingSet,
    provenance: Provenance,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress | None,
) -> tuple[Predictor, Rule]:
    """Fit the ensembles and the guard. Return them, with a rule whose dial is still to be set.

    `provenance` records the rows that must not later pass as fresh.
    """
    with threadpool_limits(1):  # the result must not depend on how many threads BLAS has
        data = with_trend_chosen(data)
        trained = fit_round(data, plan, rng, progress)
        guard, unfamiliar = _fit_guard(data, rng)
        backtest = fit_backtest(trained, plan, rng, progress) if data.timeline else None
        lineup, judged = _choose_lineup(trained, backtest, plan)
        out_of_bag = out_of_bag_answers(lineup, judged)
        ensembles = ranked_ensembles(lineup, trained, out_of_bag, provenance)
    predictor = Predictor(
        data.schema,
        data.target,
        ensembles,
        guard,
        dependence=data.dependence,
        provenance=provenance,
        histograms=fit_histograms(data),
    )
    return predictor, _first_rule(predictor, data, plan, out_of_bag, unfamiliar)


def _fit_guard(data: TrainingSet, rng: np.random.Generator) -> tuple[Guard, Flags]:
    """Return the guard, and a mask [rows] of those that it would call unfamiliar if new."""
    guard, unfamiliar = fit_guard(data.schema, data.cells, data.groups, rng, data.timeline)
    guard, has_strange_text = with_known_words(with_unknowns(guard, data), data)
    return guard, unfamiliar | has_strange_text


def _choose_lineup(trained: Round, backtest: Round | None, plan: Plan) -> tuple[Lineup, Round]:
    """Rank and blend the ensembles. Return the lineup, and the round that its figures come from.

    One period may have been calm, and the whole record may hide a drift. So with a backtest, the
    figures come from whichever round is worse.
    """
    lineup = line_up(trained, plan)
    if backtest is None:
        return lineup, trained
    usual_loss = lineup.leader_loss(trained)
    forecast_loss = lineup.leader_loss(backtest)
    if forecast_loss > _DRIFT_RATIO * usual_loss:
        lineup = line_up(backtest, plan)
    return lineup, backtest if forecast_loss > usual_loss else trained


def _first_rule(
    predictor: Predictor, data: TrainingSet, plan: Plan, out_of_bag: OutOfBag, unfamiliar: Flags
) -> Rule:
    """Return a rule that holds the out-of-bag answers, and any cascade that they allow.

    `unfamiliar` marks those of all the training rows that the guard would reject.
    """
    order = tuple(predictor.ensembles)
    rule = Rule(situation_of(data.dependence), plan.open_policy(order, data.target))
    rows = out_of_bag.rows
    if not len(rows):
        return rule
    answers = Answers(out_of_bag.means, out_of_bag.variance, unfamiliar[rows])
    if not data.schema.signal:  # traces do not tie, and are slow to score
        answers = with_ties_restored(answers, data.rows[rows], predictor.scorer(rule), data.target)
    reference = Reference.of(order, answers, data.y[rows], clusters_of(data, rows))
    policy = _with_temperature(rule.policy, predictor, reference)
    if plan.cascade and COMMITTEE in order and plan.strategy == "cra":
        policy = _with_cascade(policy, predictor, reference, plan.dials.budget)
    harmonic_mean_voters = float(1 / np.mean(1 / out_of_bag.voters))
    reference = replace(reference, backtest=out_of_bag.is_backtest, voters=harmonic_mean_voters)
    return replace(rule, policy=policy, out_of_bag=reference)


def _with_temperature(policy: Policy, predictor: Predictor, reference: Reference) -> Policy:
    """Set the policy's temperature to the typical variance.

    The weighted strategy needs such a scale, or its weights (eq. 12) would barely differ.
    """
    typical_variance = float(reference.variance.mean()) / predictor.target.spread**2
    return replace(policy, temperature=float(np.clip(typical_variance, *_TEMPERATURE_RANGE)))


def _with_cascade(
    policy: Policy, predictor: Predictor, reference: Reference, reject_rate: float | None
) -> Policy:
    """Rank cheap ensembles before the committee, where they answer as it would at this rate.

    A `reject_rate` of None stands for the automatic one.
    """
    search = ThresholdSearch.of(policy, predictor.target, reference)
    if reject_rate is None:
        reject_rate = search.automatic_rate()
    return with_cascade(
        search.at(reject_rate),
        predictor.target,
        reference,
        predictor.ensembles,
        predictor.by_digest,
    )


def _set_reject_rate(predictor: Predictor, rule: Rule, plan: Plan) -> Model:
    """Return the model whose thresholds reject the plan's share of the out-of-bag answers."""
    ensemble_rate = plan.dials.ensemble_reject_rate
    if ensemble_rate is not None:
        return Model.of(predictor, rule).calibrate(ensemble_reject_rate=ensemble_rate)
    rate = plan.dials.budget
    if rule.out_of_bag is not None:
        rule = at_rate(predictor, rule, "auto" if rate is None else rate, rule.out_of_bag)
    elif rate is not None:
        raise OptionError(
            "reject_rate is set on rows that two or more members left out, and there are none. "
            "Train more members, or calibrate the model on fresh rows."
        )
    return Model.of(predictor, rule)


def _train_and_certify(
    data: TrainingSet, plan: Plan, rng: np.random.Generator, progress: Progress | None
) -> Model:
    """Train on some of the rows, and certify the plan's limits on rows that were held out."""
    for_training, held_out = split_for_certificate(data, rng)
    if not held_out.any() or not for_training.any():
        raise InputError("There are too few rows, or groups, to hold any out for a certificate.")
    # The held-out rows choose the policy, so they cannot serve as fresh ones later either.
    predictor, rule = _train(data.take(for_training), data.provenance, plan, rng, progress)
    clusters = clusters_of(data, np.flatnonzero(held_out))
    labelled = LabelledRows(data.rows[held_out], data.y[held_out], clusters)
    answers = predictor.scorer(rule).local(labelled.rows, plan.n_jobs)
    cases = Cases(answers, labelled.y, labelled.clusters)
    goal = Goal(plan.dials.limits(data.target), plan.dials.budget)
    return Model(predictor, certify_rules(predictor, rule, labelled, cases, goal))
