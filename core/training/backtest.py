"""The backtest: train the same ensembles up to several origins, and forecast what follows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Ints
from demur.core.data.groups import are_shared
from demur.core.datasets.timeline import latest
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.reference import reference_size
from demur.core.errors import InputError
from demur.core.training.members import Bags, LaterRows
from demur.core.training.plan import Plan
from demur.core.training.rounds import Round, draw_seed, settled_recipes
from demur.core.training.trainer import Progress, train_ensembles
from demur.core.training.votes import Votes

# The share of the rows after each origin. The first looks as far ahead as it has looked back.
_ORIGINS = (0.5, 0.35, 0.2)
# Only members that left a group out may forecast it, so each origin needs all the members.
_ORIGINS_FOR_GROUPS = (0.45, 0.25)
_FEWEST_MEMBERS = 6  # at an origin; fewer could not show how the variance falls with their number


class Forecast(NamedTuple):
    """The round of one origin. It scores some earlier rows out of bag, and then some later ones."""

    round: Round
    is_earlier: Flags  # [all rows]: whether the row lies before the origin

    @property
    def scores_later(self) -> Flags:
        """Which of the round's scored rows lie after the origin."""
        return ~self.is_earlier[self.round.bags.scored]


def forecasts_of(
    trained: Round, plan: Plan, rng: np.random.Generator, progress: Progress | None
) -> list[Forecast]:
    """Train a round's ensembles anew before each origin, with the settings that they chose.

    A later row is forecast from just one of the origins before it, so that none counts twice.
    """
    data = trained.data
    origins = _rows_after_origins(data)
    origins_before = np.sum(origins, axis=0)
    origin_of_row = (rng.random(len(data)) * origins_before).astype(np.int64)
    tested = rng.permutation(np.flatnonzero(origins_before))[: reference_size(data.target)]
    members = trained.bags.n_members
    if not are_shared(data.groups):
        members = min(members, max(members // len(origins), _FEWEST_MEMBERS))

    recipes, forecasts = settled_recipes(trained), []
    for origin, is_later in enumerate(origins):
        later_rows = np.sort(tested[origin_of_row[tested] == origin])
        if not len(later_rows):
            continue
        earlier = data.take(~is_later)
        counts = plan.draw(earlier, trained.bags.n_members, rng)[:members]
        scored = np.concatenate([trained.bags.scored[~is_later[trained.bags.scored]], later_rows])
        bags = Bags(counts, scored, later=LaterRows(data, _voters(data, ~is_later, counts, scored)))
        fitted = train_ensembles(
            earlier, list(recipes.values()), bags, draw_seed(rng), plan.n_jobs, progress
        )
        forecasts.append(Forecast(replace(trained, bags=bags, fitted=fitted), ~is_later))
    return forecasts


def _rows_after_origins(data: TrainingSet) -> list[Flags]:
    """Return a mask of the rows after each origin, the earliest first. Few times give fewer."""
    assert data.times is not None
    shares = _ORIGINS_FOR_GROUPS if are_shared(data.groups) else _ORIGINS
    masks = (latest(data.times, share) for share in shares)
    distinct = {int(mask.sum()): mask for mask in masks if mask.any()}
    if not distinct:
        raise InputError(f"{data.dependence.time!r} has too few values to test later rows on.")
    return list(distinct.values())


def _voters(data: TrainingSet, is_earlier: Flags, counts: Ints, scored: Ints) -> Flags:
    """Say, as [members, scored], whether a member drew no row of a scored row's group."""
    earlier_groups, group_count = data.groups[is_earlier], data.groups.max() + 1
    draws = [np.bincount(earlier_groups, drawn, group_count) for drawn in counts]
    return np.asarray(np.array(draws)[:, data.groups[scored]] == 0)


def pooled_round(trained: Round, forecasts: list[Forecast]) -> Round:
    """Return one round that holds every origin's votes on its later rows, origin after origin.

    Its losses and variances are worked out for as many members as `trained` has.
    """
    scored = np.concatenate([f.round.bags.scored[f.scores_later] for f in forecasts])
    fitted = []
    for position, final in enumerate(trained.fitted):
        parts = [f.round.fitted[position].votes.take(f.scores_later) for f in forecasts]
        fitted.append(final._replace(votes=Votes.join(parts, trained.bags.n_members)))
    bags = trained.bags._replace(scored=scored, later=forecasts[0].round.bags.later)
    return replace(trained, bags=bags, fitted=fitted)
