"""What to train, which is checked before the wait."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from demur.core.arrays import Ints
from demur.core.calibration.dials import Dials
from demur.core.data.validation import is_auto, share, whole
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.policy import CLOSED, Policy, by_class
from demur.core.encoders.encoder import Encoder
from demur.core.ensembles.base import COMMITTEE, Ensemble, Profile
from demur.core.tasks import Regression, Target
from demur.core.training.bootstraps import draw_replicas, draw_subsamples
from demur.core.training.monotonic import check_recipes, checked_effects, under_effects
from demur.core.training.recipes import default_recipes, monotonic_recipes
from demur.core.training.search import Recipe
from demur.core.training.shape import MANY_ROWS
from demur.core.training.splits import resampling_units

_MEMBERS = 30  # as in the paper
_MEMBERS_FOR_MANY_ROWS = 16  # each takes longer there, and they differ less
_MOST_MEMBERS = 1000  # far beyond any gain, so more is surely a mistake

_VOTERS = 5  # the members that leave out each row of a subsample, for its variance
_VOTERS_FOR_MANY_ROWS = 4  # there are fewer members, and many rows make up for the noise
_MOST_FOLDS = 6  # with more, the members' rows would hardly differ
_FEWEST_FOLDS = 3  # with fewer, a member would have fewer distinct rows than a bootstrap gives
_FEW_UNITS = 1200  # below, it pays that a member has five sixths of the rows and not two thirds


@dataclass(frozen=True)
class Plan:
    """What to train, and how to set its policy. `ICMClassifier` describes the settings."""

    recipes: Callable[[TrainingSet], Mapping[str, Recipe]] = default_recipes
    n_members: int | str = "auto"
    bootstrap: bool | str = "auto"  # or "subsample", or for a single recipe one of RESIDUAL
    committee: bool = True
    cascade: bool = True
    strategy: Any = "cra"
    costs: Mapping[Any, float] | None = None
    dials: Dials = field(default_factory=Dials)  # with none set, the reject rate is automatic
    seed: int | None = None
    n_jobs: int | None = -1
    monotonic: Mapping[Any, Any] | None = None  # effects by column, as the user gave them
    encoder: Encoder | None = None

    def check(self, data: TrainingSet) -> None:
        """Raise an `OptionError` for any setting that would otherwise fail only after training."""
        self.dials.limits(data.target)
        if self.dials.reject_rate is not None and not is_auto(self.dials.reject_rate):
            share("reject_rate", self.dials.reject_rate)
        if self.dials.ensemble_reject_rate is not None:
            share("ensemble_reject_rate", self.dials.ensemble_reject_rate)
        self.members(data)
        checked_effects(data, self.monotonic)
        stand_in = {COMMITTEE: Ensemble(data.schema, data.target, Profile.unknown())}
        self.open_policy((COMMITTEE,), data.target).check(stand_in, data.target)

    def recipes_for(self, data: TrainingSet) -> Mapping[str, Recipe]:
        """Return the recipe of each ensemble by its name, under any monotonic effects."""
        monotonic = checked_effects(data, self.monotonic)
        if monotonic is None:
            return self.recipes(data)
        recipes = monotonic_recipes(data) if self.recipes is default_recipes else self.recipes(data)
        check_recipes(recipes)
        return {name: under_effects(recipe, monotonic) for name, recipe in recipes.items()}

    def members(self, data: TrainingSet) -> int:
        """Return how many members each ensemble gets."""
        if is_auto(self.n_members):
            return _MEMBERS_FOR_MANY_ROWS if len(data) > MANY_ROWS else _MEMBERS
        return whole("n_members", self.n_members, _MOST_MEMBERS)

    def draw(self, data: TrainingSet, members: int, rng: np.random.Generator) -> Ints:
        """Return how often each member draws each row, as [members, rows].

        Under "auto", long tables and small tables of classes are subsampled, and others are
        bootstrapped.
        """
        units = resampling_units(data)
        is_long = len(data) > MANY_ROWS
        voters = _VOTERS_FOR_MANY_ROWS if is_long else _VOTERS
        folds = min(_MOST_FOLDS, members // voters)
        # A regressor rejects by variance alone, which so few voters would set too roughly.
        # Rows are always few beside the hundreds of values in an embedding.
        is_small = units.max() < _FEW_UNITS or data.embeddings is not None
        is_small_classifier = is_small and not isinstance(data.target, Regression)
        subsampling_pays = folds >= _FEWEST_FOLDS and (is_long or is_small_classifier)
        if self.bootstrap == "subsample" or (is_auto(self.bootstrap) and subsampling_pays):
            n_units = units.max() + 1
            return draw_subsamples(units, members, max(2, min(folds, n_units)), rng)
        return draw_replicas(units, members, rng)

    def open_policy(self, order: tuple[str, ...], target: Target) -> Policy:
        """Return a policy with the plan's strategy and costs, whose first ensemble takes all."""
        thresholds = dict.fromkeys(order, CLOSED) | {order[0]: 0.0}
        costs = by_class("costs", self.costs, target)
        return Policy(
            order, thresholds, strategy=self.strategy, costs=costs, hands_over=not self.monotonic
        )
