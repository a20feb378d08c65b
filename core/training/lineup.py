"""Rank the fitted ensembles, blend them, and sum up their out-of-bag votes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.rows import Rows
from demur.core.datasets.provenance import Provenance
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.answers import Answers
from demur.core.deciding.intervals import symmetric
from demur.core.deciding.profiles import profile_of
from demur.core.ensembles.base import COMMITTEE, Ensemble
from demur.core.ensembles.trained import Committee
from demur.core.kernels.decision import variance_of
from demur.core.model import Model
from demur.core.training.committee import blend_weights, blended
from demur.core.training.members import Bags
from demur.core.training.plan import Plan
from demur.core.training.recipes import default_recipes
from demur.core.training.search import Fitted, Recipe
from demur.core.training.votes import Votes, served_spreads

_FEW_CLASSES = 10


class Lineup(NamedTuple):
    names: list[str]  # of all that were fitted
    ranked: list[int]  # those that stay, best first
    blend: Floats | None  # the committee's weights, if there is one

    def votes(self, fitted: Sequence[Fitted]) -> list[Votes]:
        """In rank order, the committee's first."""
        own = [one.votes for one in fitted]
        votes = [own[k] for k in self.ranked]
        if self.blend is None:
            return votes
        parts = np.flatnonzero(self.blend).tolist()
        return [blended([own[k] for k in parts], self.blend[parts]), *votes]


def loss_of(data: TrainingSet, bags: Bags, votes: Votes) -> float:
    targets = data.target.matrix(data.y[bags.scored])
    return votes.loss(targets, data.weights[bags.scored], len(bags.counts))


def line_up(
    data: TrainingSet, plan: Plan, bags: Bags, recipes: Mapping[str, Recipe], fitted: list[Fitted]
) -> Lineup:
    votes = [one.votes for one in fitted]
    ranked = np.argsort([loss_of(data, bags, one) for one in votes], kind="stable").tolist()
    if not plan.committee or len(votes) == 1:
        return Lineup(list(recipes), ranked, None)
    targets, weights = data.target.matrix(data.y[bags.scored]), data.weights[bags.scored]
    prior = np.array([recipe.prior for recipe in recipes.values()])
    costs = np.array([one.ensemble.cost({}) for one in fitted])
    blend = blend_weights(votes, targets, weights, prior / prior.sum(), costs)
    if plan.recipes is default_recipes:  # a user's own ensembles all stay
        best = ranked[: 4 if data.target.outputs <= _FEW_CLASSES else 1]  # or the file swells
        ranked = [k for k in ranked if blend[k] > 0 or k in best]
    return Lineup(list(recipes), ranked, blend)


def assemble(
    data: TrainingSet,
    provenance: Provenance,
    lineup: Lineup,
    fitted: list[Fitted],
    bags: Bags,
    votes: list[Votes],
) -> tuple[dict[str, Ensemble], Floats, Floats]:
    """The ensembles in rank order, and their answers on the rows that two members voted on."""
    target, usable = data.target, votes[0].counts >= 2
    means = np.stack([one.mean.T[usable] for one in votes], axis=1, dtype=np.float64)
    means = means * target.spread + target.mean
    variance = variance_of(served_spreads(votes)[usable].astype(np.float64), target.outputs)
    variance *= target.spread**2
    y = data.y[bags.scored][usable]
    profiles = [profile_of(means[:, k], variance[:, k], y, target) for k in range(len(votes))]
    if data.timeline:  # forecasts that were off to one side may next be off to the other
        profiles = [symmetric(one) for one in profiles]
    trained = {
        k: replace(fitted[k].ensemble, profile=profile, provenance=provenance)
        for k, profile in zip(lineup.ranked, profiles[-len(lineup.ranked) :], strict=True)
    }
    ensembles: dict[str, Ensemble] = {}
    if lineup.blend is not None:
        parts: dict[str, float] = {}
        for k in np.flatnonzero(lineup.blend).tolist():
            parts[trained[k].digest] = parts.get(trained[k].digest, 0.0) + float(lineup.blend[k])
        committee = Committee(data.schema, target, profiles[0], parts, provenance=provenance)
        ensembles[COMMITTEE] = committee
    return ensembles | {lineup.names[k]: one for k, one in trained.items()}, means, variance


_LEAST_SHARE, _LEAST_ROWS = 0.04, 20  # fewer equal rows cannot move the reject rate by much
_PROBED = 400


def with_ties_kept(model: Model, seen: Answers, rows: Rows) -> Answers:
    """Rows that get the same served answer take it, so that no threshold is set inside their tie.

    Each keeps its out-of-bag label, so the error stays honest.
    """
    if model.schema.signal:  # traces do not tie, and are slow to score
        return seen
    probed = model.scorer.local(rows[:: max(1, len(rows) // _PROBED)])
    least = max(_LEAST_SHARE * len(rows), _LEAST_ROWS)
    largest = np.unique(probed.means[:, 0, 0], return_counts=True)[1].max()
    if largest / len(probed.means) < least / len(rows) / 2:
        return seen
    served = model.scorer.local(rows)
    _, ties, sizes = np.unique(served.means[:, 0], axis=0, return_inverse=True, return_counts=True)
    tied = sizes[ties] >= least
    means, variance = seen.means.copy(), np.where(tied[:, None], served.variance, seen.variance)
    if not model.target.regression:
        dealt = np.empty_like(means[tied])
        np.put_along_axis(dealt, means[tied].argsort(axis=2), np.sort(served.means[tied]), axis=2)
        means[tied] = dealt
    return seen._replace(means=means, variance=variance)
