"""What to train, checked before the wait."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core.arrays import Ints
from demur.core.calibration.dials import Dials
from demur.core.data.validation import is_auto, share, whole
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.policy import CLOSED, Policy, by_class
from demur.core.ensembles.base import COMMITTEE, Ensemble, Profile
from demur.core.tasks import Target
from demur.core.training.bootstraps import draw_replicas, draw_subsamples
from demur.core.training.recipes import default_recipes
from demur.core.training.search import MANY_ROWS, Recipe
from demur.core.training.splits import resampling_units

_MEMBERS, _FEWER_MEMBERS = 30, 16
_MOST_FOLDS, _FEW_UNITS = 6, 1200


@dataclass(frozen=True)
class Plan:
    """What to train, and how to set its policy."""

    recipes: Callable[[TrainingSet], Mapping[str, Recipe]] = default_recipes
    n_members: int | str = "auto"
    bootstrap: bool | str = "auto"  # or "subsample", or for a single recipe one of RESIDUAL
    committee: bool = True
    cascade: bool = True
    strategy: Any = "cra"
    costs: Mapping[Any, float] | None = None
    reject_rate: float | str = "auto"
    max_error: float | None = None
    max_miss: Mapping[Any, float] | None = None
    ensemble_reject_rate: float | None = None
    seed: int | None = None
    n_jobs: int | None = -1

    @property
    def dials(self) -> Dials:
        rate: Any = None if is_auto(self.reject_rate) else self.reject_rate
        return Dials(rate, self.max_error, self.max_miss, self.ensemble_reject_rate)

    def check(self, data: TrainingSet) -> None:
        dials = self.dials
        dials.limits(data.target)
        for name in ("reject_rate", "ensemble_reject_rate"):
            if getattr(dials, name) is not None:
                share(name, getattr(dials, name))
        self.members(data)
        stand_in = {COMMITTEE: Ensemble(data.schema, data.target, Profile.unknown())}
        self.open_policy((COMMITTEE,), data.target).check(stand_in, data.target)

    def members(self, data: TrainingSet) -> int:
        if is_auto(self.n_members):
            return _FEWER_MEMBERS if len(data) > MANY_ROWS else _MEMBERS
        return whole("n_members", self.n_members, 1000)

    def draw(self, data: TrainingSet, members: int, rng: np.random.Generator) -> Ints:
        """How often each member draws each row, [members, rows]."""
        units, long = resampling_units(data), len(data) > MANY_ROWS
        # Every row needs a few members that left it out.
        folds = min(_MOST_FOLDS, members // (4 if long else 5))
        # A regressor rejects by variance alone, which so few voters would set too roughly.
        pays = folds >= 3 and (long or (units.max() < _FEW_UNITS and not data.target.regression))
        if self.bootstrap == "subsample" or (is_auto(self.bootstrap) and pays):
            return draw_subsamples(units, members, max(2, min(folds, units.max() + 1)), rng)
        return draw_replicas(units, members, rng)

    def open_policy(self, order: tuple[str, ...], target: Target) -> Policy:
        """One under which the first ensemble takes every row."""
        thresholds = dict.fromkeys(order, CLOSED) | {order[0]: 0.0}
        costs = by_class("costs", self.costs, target)
        return Policy(order, thresholds, strategy=self.strategy, costs=costs)
