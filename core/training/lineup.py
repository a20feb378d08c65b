"""Rank the fitted ensembles, blend them, and sum up their out-of-bag votes."""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.datasets.provenance import Provenance
from demur.core.deciding.intervals import symmetric
from demur.core.deciding.profiles import profile_of
from demur.core.ensembles.base import COMMITTEE, Ensemble, Profile
from demur.core.ensembles.trained import Committee
from demur.core.kernels.decision import variance_of
from demur.core.training.committee import blend_weights, blended
from demur.core.training.plan import Plan
from demur.core.training.recipes import default_recipes
from demur.core.training.rounds import Round
from demur.core.training.spreads import served_spreads
from demur.core.training.votes import Votes

_BEST_TO_KEEP = 4  # these stay without any weight in the committee, since they may answer early
_LEAST_LOSS = 1e-6  # the 1/Q law can take a tiny loss below zero
_FEW_CLASSES = 10  # with more only the very best stays so, or the file would swell


class Lineup(NamedTuple):
    """The ensembles that make up the model, each given by its position in a round."""

    ranked: list[int]  # those that stay, the best first
    blend: Floats | None  # [all the round's ensembles]: the committee's weights, if there is one

    def votes(self, judged: Round) -> list[Votes]:
        """Return each ensemble's votes in a round, in rank order. A committee's come first."""
        ranked_votes = [judged.fitted[position].votes for position in self.ranked]
        if self.blend is None:
            return ranked_votes
        parts = np.flatnonzero(self.blend).tolist()
        part_votes = [judged.fitted[position].votes for position in parts]
        return [blended(part_votes, self.blend[parts]), *ranked_votes]

    def leader_loss(self, judged: Round) -> float:
        """Return the loss, in a round, of the committee or else of the best ensemble."""
        return judged.loss(self.votes(judged)[0])


def line_up(judged: Round, plan: Plan) -> Lineup:
    """Rank a round's ensembles by their loss, blend them, and drop those that add nothing."""
    votes = [fitted.votes for fitted in judged.fitted]
    losses = [judged.loss(ensemble_votes) for ensemble_votes in votes]
    ranked = np.argsort(losses, kind="stable").tolist()
    if not plan.committee or len(votes) == 1:
        return Lineup(ranked, None)
    prior = np.array([recipe.prior for recipe in judged.recipes.values()])
    costs = np.array([fitted.ensemble.cost({}) for fitted in judged.fitted])
    blend = blend_weights(
        votes, judged.scored_targets, judged.scored_weights, prior / prior.sum(), costs
    )
    if plan.recipes is default_recipes:  # a user's own ensembles all stay
        n_best = _BEST_TO_KEEP if judged.data.target.outputs <= _FEW_CLASSES else 1
        # The best of those that need no encoder may spare the easy rows from being encoded.
        unencoded = [k for k in ranked if not judged.fitted[k].ensemble.embeddings({})]
        best = ranked[:n_best] + unencoded[:1]
        ranked = [position for position in ranked if blend[position] > 0 or position in best]
    return Lineup(ranked, blend)


def diversified(lineup: Lineup, backtest: Round) -> Lineup:
    """Give every ensemble a weight in the committee, in inverse proportion to its forecasts' loss.

    A backtest has many rows but few periods, and the next period often favours another ensemble.
    Fitted weights would stake nearly all on one.
    """
    if lineup.blend is None:
        return lineup
    losses = np.array([backtest.loss(fitted.votes) for fitted in backtest.fitted])
    merits = 1 / np.maximum(losses, _LEAST_LOSS)
    return Lineup(np.argsort(losses, kind="stable").tolist(), merits / merits.sum())


class OutOfBag(NamedTuple):
    """A lineup's answers, in rank order, on the rows that two or more members voted on."""

    rows: Ints  # their positions in the training set
    means: Floats  # [rows, ensembles, outputs], in the target's own unit
    variance: Floats  # [rows, ensembles], distributed as when all members vote
    voters: Floats  # [rows]: how many members voted
    is_backtest: bool  # whether they are forecasts of later rows
    stretch: Floats | None = None  # [rows]: the factor on each interval, for how far ahead it lies

    def take(self, places: Ints) -> "OutOfBag":
        """Return the answers at some places among `rows`."""
        return self._replace(
            rows=self.rows[places],
            means=self.means[places],
            variance=self.variance[places],
            voters=self.voters[places],
            stretch=None if self.stretch is None else self.stretch[places],
        )


def out_of_bag_answers(lineup: Lineup, judged: Round) -> OutOfBag:
    """Sum up the members' votes in a round as each ensemble's mean and variance."""
    target = judged.data.target
    votes = lineup.votes(judged)
    usable = votes[0].usable
    standardised = np.stack(
        [ensemble_votes.mean.T[usable] for ensemble_votes in votes], axis=1, dtype=np.float64
    )
    variance = variance_of(served_spreads(votes)[usable].astype(np.float64), target.outputs)
    return OutOfBag(
        rows=judged.bags.scored[usable],
        means=standardised * target.spread + target.mean,
        variance=variance * target.spread**2,
        voters=votes[0].counts[usable],
        is_backtest=judged.is_backtest,
    )


def ranked_ensembles(
    lineup: Lineup, trained: Round, out_of_bag: OutOfBag, provenance: Provenance
) -> dict[str, Ensemble]:
    """Return the model's ensembles by name and in rank order, each with its profile."""
    profiles = _profiles(trained, out_of_bag)
    trained_profiles = profiles if lineup.blend is None else profiles[1:]
    by_position = {
        position: replace(trained.fitted[position].ensemble, profile=profile, provenance=provenance)
        for position, profile in zip(lineup.ranked, trained_profiles, strict=True)
    }
    names = list(trained.recipes)
    ensembles: dict[str, Ensemble] = {
        names[position]: ensemble for position, ensemble in by_position.items()
    }
    if lineup.blend is None:
        return ensembles
    data = trained.data
    weights = _weights_by_digest(lineup.blend, by_position)
    committee = Committee(data.schema, data.target, profiles[0], weights, provenance=provenance)
    return {COMMITTEE: committee, **ensembles}


def _profiles(trained: Round, out_of_bag: OutOfBag) -> list[Profile]:
    """Return how each ensemble's CONF and errors are distributed out of bag, in rank order."""
    data = trained.data
    y = data.y[out_of_bag.rows]
    profiles = []
    for rank in range(out_of_bag.means.shape[1]):
        means, outcomes = out_of_bag.means[:, rank], y
        if out_of_bag.stretch is not None:  # a profile's intervals are those before any stretch
            outcomes = means[:, 0] + (y - means[:, 0]) / out_of_bag.stretch
        profiles.append(profile_of(means, out_of_bag.variance[:, rank], outcomes, data.target))
    if data.timeline:  # forecasts that were off to one side may next be off to the other
        return [symmetric(profile) for profile in profiles]
    return profiles


def _weights_by_digest(blend: Floats, by_position: Mapping[int, Ensemble]) -> dict[str, float]:
    """Return the committee's weights by their ensemble's digest. Equal ensembles share an entry."""
    weights: dict[str, float] = {}
    for position in np.flatnonzero(blend).tolist():
        digest = by_position[position].digest
        weights[digest] = weights.get(digest, 0.0) + float(blend[position])
    return weights
