"""A round of training: every recipe fitted on the same bags, and judged on the same rows.

Each situation has one round on all the rows. With a time it has more, the backtest's, which only
measure how well the same ensembles forecast.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.validation import is_auto
from demur.core.datasets.training_set import TrainingSet
from demur.core.training.bootstraps import RESIDUAL, draw_replicas, redraw_residuals
from demur.core.training.members import Bags
from demur.core.training.plan import Plan
from demur.core.training.race import Race
from demur.core.training.recipes import default_recipes
from demur.core.training.search import Fitted, Recipe
from demur.core.training.splits import rows_to_score
from demur.core.training.trainer import Progress, train_ensembles
from demur.core.training.votes import Votes

_PILOT_MEMBERS = 20  # enough to leave nearly every row out of bag, and so give it a residual


@dataclass(frozen=True)
class Round:
    """Ensembles that were fitted on the same bags."""

    data: TrainingSet  # all the labelled rows, in which `bags.scored` counts
    recipes: Mapping[str, Recipe]  # by the ensemble's name
    bags: Bags
    fitted: list[Fitted]  # in the order of `recipes`

    @property
    def is_backtest(self) -> bool:
        """Whether the scored rows come after those that the members trained on."""
        return self.bags.later is not None

    @property
    def scored_targets(self) -> Floats:
        """The targets of the scored rows, as [rows, outputs]."""
        return self.data.target.matrix(self.data.y[self.bags.scored])

    @property
    def scored_weights(self) -> Floats:
        """The weights of the scored rows, as [rows]."""
        return self.data.weights[self.bags.scored]

    def loss(self, votes: Votes) -> float:
        """Return the squared loss of a whole ensemble that cast these votes on the scored rows."""
        return votes.loss(self.scored_targets, self.scored_weights, self.bags.n_members)


def fit_round(
    data: TrainingSet,
    plan: Plan,
    rng: np.random.Generator,
    progress: Progress | None,
    recipes: Mapping[str, Recipe] | None = None,
    score_every_row: bool = False,
) -> Round:
    """Draw the members' rows, and train each recipe on them. By default they are the plan's.

    Of a long table only a sample is answered out of bag, unless `score_every_row` is set. The
    round has only those of the default recipes that finish the race.
    """
    members = plan.members(data)
    if plan.bootstrap and plan.bootstrap not in RESIDUAL:
        counts = plan.draw(data, members, rng)
    else:
        counts = np.ones((members, len(data)), np.int32)
    bags = Bags(counts, np.arange(len(data)) if score_every_row else rows_to_score(data, rng))
    race = None if recipes else _race_for(data, plan)
    recipes = recipes or plan.recipes(data)
    seed = draw_seed(rng)
    if plan.bootstrap in RESIDUAL:
        recipes, bags = _with_residual_targets(data, plan, recipes, bags, rng)
    entered = list(recipes.items())
    fitted = train_ensembles(data, list(recipes.values()), bags, seed, plan.n_jobs, progress, race)
    bags = bags._replace(counts=bags.counts[: fitted[0].votes.members])
    return Round(data, dict(entered[finisher.position] for finisher in fitted), bags, fitted)


def _race_for(data: TrainingSet, plan: Plan) -> Race | None:
    """Return the race between the plan's ensembles, or None if all must stay.

    A user's own ensembles all stay, and signals often have too few rows to judge a race by.
    """
    if plan.recipes is not default_recipes or not plan.committee or data.schema.signal:
        return None
    race = Race(may_stop_early=is_auto(plan.n_members))
    if data.dependence.time is None:
        return race
    # What does best within the period may not forecast best, so the backtest needs a choice.
    return race._replace(places_at_the_finish=2)


def settled_recipes(trained: Round) -> dict[str, Recipe]:
    """Return a round's recipes with the settings that their search chose, and no more to search."""
    return {
        name: replace(
            recipe,
            learner=fitted.learner,
            stages=(),
            inverse_temperature=fitted.ensemble.inverse_temperature,
        )
        for (name, recipe), fitted in zip(trained.recipes.items(), trained.fitted, strict=True)
    }


def _with_residual_targets(
    data: TrainingSet,
    plan: Plan,
    recipes: Mapping[str, Recipe],
    bags: Bags,
    rng: np.random.Generator,
) -> tuple[dict[str, Recipe], Bags]:
    """Prepare the residual bootstrap (eq. 5) of a single recipe, by training a bagged pilot.

    Return the recipe with the settings that the pilot chose, and bags in which each member's
    targets are the pilot's out-of-bag answers plus resampled residuals.
    """
    ((name, recipe),) = recipes.items()
    pilot_bags = Bags(draw_replicas(data.groups, _PILOT_MEMBERS, rng), np.arange(len(data)))
    (pilot,) = train_ensembles(data, [recipe], pilot_bags, draw_seed(rng), plan.n_jobs)
    smooth = plan.bootstrap == "smoothed_residual"
    targets = redraw_residuals(data.target.matrix(data.y), pilot.votes, bags.n_members, smooth, rng)
    settled_recipe = replace(recipe, learner=pilot.learner, stages=())
    return {name: settled_recipe}, bags._replace(targets=targets)


def draw_seed(rng: np.random.Generator) -> int:
    """Return a seed, from which each member derives its own random numbers."""
    return int(rng.integers(2**63))
