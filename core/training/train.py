"""Train a whole model on labelled rows. `train_model` is the way in.

The steps are to fit and judge the ensembles for each situation, to fit the guard, to make a rule of
each situation's out-of-bag answers, and to set those rules' dials or certify them.
"""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np
from threadpoolctl import threadpool_limits

from demur.core.arrays import Flags
from demur.core.calibration.calibrate import turn_dials
from demur.core.calibration.certification import Goal, Sample, certify_rules, scored_sample
from demur.core.calibration.dials import Dials
from demur.core.calibration.monotonic import check_monotonic
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.answers import Answers
from demur.core.deciding.cascade import with_cascade
from demur.core.deciding.policy import Policy
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import Rule, Rules
from demur.core.deciding.situations import SITUATIONS
from demur.core.deciding.thresholds import ThresholdSearch
from demur.core.ensembles.base import COMMITTEE, Ensemble
from demur.core.errors import InputError, OptionError
from demur.core.guard.fitting import guard_for_training_set
from demur.core.model import Model
from demur.core.predictor import Predictor, unranked_parts
from demur.core.training.encoding import with_embeddings
from demur.core.training.histograms import fit_histograms
from demur.core.training.lineup import (
    OutOfBag,
    ranked_ensembles,
)
from demur.core.training.monotonic import checked_effects, picks_situation
from demur.core.training.notes import notes_on
from demur.core.training.plan import Plan
from demur.core.training.situations import SituationFit, fit_situations, learn_situations, rows_for
from demur.core.training.splits import clusters_of, split_for_certificate
from demur.core.training.ties import with_ties_restored
from demur.core.training.trainer import Progress

_TEMPERATURE_RANGE = (1e-6, 1)  # it is divided by, and 1 gives eq. 12 as printed


def train_model(data: TrainingSet, plan: Plan, progress: Progress | None = None) -> Model:
    """Train the plan's ensembles on the rows, and return a model that is set to the plan's dials.

    `progress` is called with the number of members fitted so far, and the number in all.
    """
    plan.check(data)
    if plan.encoder:
        data = with_embeddings(data, plan.encoder, plan.n_jobs)
    rng = np.random.default_rng(plan.seed)
    if plan.dials.certifies:
        return _train_and_certify(data, plan, rng, progress)
    predictor, rules = _train(data, data, plan, rng, progress)
    return Model.of(predictor, *_with_dials_set(predictor, rules, plan.dials))


def _train(
    data: TrainingSet,
    all_rows: TrainingSet,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress | None,
) -> tuple[Predictor, list[Rule]]:
    """Fit the ensembles and the guard. Return them, with rules whose dials are still to be set.

    `all_rows` has all the rows that must not later pass as fresh, which include those of `data`.
    """
    situations = learn_situations(data)
    monotonic = checked_effects(data, plan.monotonic)
    if monotonic:
        plan = replace(plan, recipes=plan.recipes_for)
    if monotonic and picks_situation(monotonic, data):
        situations = None
        data = replace(data, dependence=replace(data.dependence, knows_entities=False))
    with threadpool_limits(1):  # the result must not depend on how many threads BLAS has
        fits = fit_situations(data, situations, plan, rng, progress)
        guard, unfamiliar = guard_for_training_set(data, rng)
        answers = [fit.verdict.answers() for fit in fits]
        ensembles = [
            ranked_ensembles(
                fit.verdict.lineup,
                fit.trained,
                out_of_bag,
                rows_for(all_rows, fit.situation).provenance,
            )
            for fit, out_of_bag in zip(fits, answers, strict=True)
        ]
    ranked = ensembles[0]
    stand_ins = [by_name[name] for by_name in ensembles for name in ranked if name in by_name]
    available = {each.digest: each for by_name in ensembles for each in by_name.values()}
    predictor = Predictor(
        data.schema,
        data.target,
        ranked,
        guard,
        parts=unranked_parts(ranked, stand_ins, available),
        dependence=data.dependence,
        provenance=all_rows.provenance,
        histograms=fit_histograms(data),
        situations=situations,
        monotonic=monotonic,
    ).with_encoders([plan.encoder] if plan.encoder else [])
    for ensemble in predictor.by_digest.values():  # the promise must not rest on the learners alone
        check_monotonic(predictor, ensemble.kind, ensemble)
    rules = [
        _first_rule(predictor, data, plan, fit, by_name, out_of_bag, unfamiliar)
        for fit, by_name, out_of_bag in zip(fits, ensembles, answers, strict=True)
    ]
    if plan.cascade and COMMITTEE in ranked and plan.strategy == "cra" and not monotonic:
        rules = _with_cascade(predictor, rules, plan.dials.budget)
    return predictor, rules


def _first_rule(
    predictor: Predictor,
    data: TrainingSet,
    plan: Plan,
    fit: SituationFit,
    ensembles: Mapping[str, Ensemble],
    out_of_bag: OutOfBag,
    unfamiliar: Flags,
) -> Rule:
    """Return a situation's rule, with its `ensembles` and their answers but no thresholds yet.

    `unfamiliar` marks the training rows that the guard would reject in the most cautious situation.
    """
    order = tuple(predictor.ensembles)
    rule = Rule(fit.situation, plan.open_policy(order, data.target), notes=notes_on(fit, data))
    if predictor.situations:
        stand_ins = {name: ensembles[name].digest for name in order if name in ensembles}
        levels = fit.verdict.levels
        rule = replace(
            rule, stand_ins=stand_ins, levels=levels if levels and levels.matter else None
        )
    rows = out_of_bag.rows
    if not len(rows):
        return rule
    unfamiliar = unfamiliar[rows]
    if predictor.situations and predictor.guard and fit.situation == "known":
        unfamiliar &= predictor.guard.inspect(data.cells[rows])
    answers = Answers(out_of_bag.means, out_of_bag.variance, unfamiliar, stretch=out_of_bag.stretch)
    clusters = clusters_of(fit.trained.data, rows)
    reference = _in_order(Reference.of(list(ensembles), answers, data.y[rows], clusters), order)
    if not data.schema.signal:  # traces do not tie, and are slow to score
        scorer = predictor.scorer(rule)
        answers = with_ties_restored(reference.answers(order), data.rows[rows], scorer, data.target)
        reference = Reference.of(order, answers, data.y[rows], clusters)
    reference = replace(
        reference,
        backtest=out_of_bag.is_backtest,
        voters=float(1 / np.mean(1 / out_of_bag.voters)),
        naive_error=fit.verdict.naive_error(),
        weights=data.weights[rows].astype(np.float64) if data.has_weights else None,
    )
    policy = _with_temperature(rule.policy, predictor, reference)
    return replace(rule, policy=policy, out_of_bag=reference)


def _in_order(reference: Reference, order: tuple[str, ...]) -> Reference:
    """Return a reference of just the ensembles in `order`. One that it lacks is silent."""
    for name in order:
        if name not in reference.names:
            reference = reference.with_silent(name)
    return Reference.of(order, reference.answers(order), reference.outcomes, reference.tied)


def _with_temperature(policy: Policy, predictor: Predictor, reference: Reference) -> Policy:
    """Set the policy's temperature to the typical variance.

    The weighted strategy needs such a scale, or its weights (eq. 12) would barely differ.
    """
    variance = reference.answers(policy.order).variance
    typical_variance = float(np.nanmean(variance)) / predictor.target.spread**2
    return replace(policy, temperature=float(np.clip(typical_variance, *_TEMPERATURE_RANGE)))


def _with_cascade(predictor: Predictor, rules: list[Rule], reject_rate: float | None) -> list[Rule]:
    """Rank cheap ensembles before the committee, where they answer as it would at this rate.

    The most cautious rule chooses them for all. A `reject_rate` of None is the automatic one.
    """
    cautious, target = rules[0], predictor.target
    if cautious.out_of_bag is None:
        return rules
    search = ThresholdSearch.of(cautious.policy, target, cautious.out_of_bag)
    policy = search.at(search.automatic_rate() if reject_rate is None else reject_rate)
    policy = with_cascade(
        policy, target, cautious.out_of_bag, predictor.ensembles, predictor.by_digest
    )
    return [
        replace(rule, policy=replace(policy, temperature=rule.policy.temperature)) for rule in rules
    ]


def _with_dials_set(predictor: Predictor, rules: list[Rule], dials: Dials) -> list[Rule]:
    """Set each rule on its out-of-bag answers. With no dial given, the reject rate is automatic."""
    if not dials.any_set:
        dials = Dials(reject_rate="auto")
    if dials.reject_rate is not None and rules[0].out_of_bag is None:
        if dials.budget is None:  # nothing was asked for, so the model may reject nothing
            return rules
        raise OptionError(
            "reject_rate is set on rows that two or more members left out, and there are none. "
            "Train more members, or calibrate the model on fresh rows."
        )
    return [turn_dials(predictor, rule, dials, rule.out_of_bag) for rule in rules]


def _train_and_certify(
    data: TrainingSet, plan: Plan, rng: np.random.Generator, progress: Progress | None
) -> Model:
    """Train on some of the rows, and certify each situation that the held-out rows allow."""
    for_training, held_out = split_for_certificate(data, rng)
    if not held_out.any() or not for_training.any():
        raise InputError("There are too few rows, or groups, to hold any out for a certificate.")
    # The held-out rows choose the policy, so they cannot serve as fresh ones later either.
    predictor, rules = _train(data.take(for_training), data, plan, rng, progress)
    situations = predictor.situations_of(data.cells)
    samples: dict[str, Sample] = {}
    for rule in rules:
        rows = np.flatnonzero(held_out & (situations == SITUATIONS.index(rule.name)))
        if len(rows):
            clusters = clusters_of(rows_for(data, SITUATIONS[situations[rows[0]]]), rows)
            labelled = LabelledRows(data.rows[rows], data.y[rows], clusters)
            samples[rule.name] = scored_sample(predictor, rule, labelled, plan.n_jobs)
    if len(rules) > 1:  # a rule that fails still needs thresholds, for its best guesses
        rules = _with_dials_set(predictor, rules, Dials(reject_rate=plan.dials.budget))
    goal = Goal(plan.dials.limits(data.target), plan.dials.budget)
    by_name: Rules = {rule.name: rule for rule in rules}
    return Model(predictor, certify_rules(predictor, by_name, samples, goal))
