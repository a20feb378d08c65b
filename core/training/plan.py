"""What to train, checked before the wait."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from demur.core.changes.calibration import Dials
from demur.core.data.target import Target
from demur.core.data.training_set import TrainingSet
from demur.core.data.validation import is_auto, share, whole
from demur.core.deciding.policy import CLOSED, Policy, by_class
from demur.core.ensembles.base import COMMITTEE, Ensemble, Profile
from demur.core.training.recipes import default_recipes
from demur.core.training.search import Recipe


@dataclass(frozen=True)
class Plan:
    """What to train, and how to set its policy."""

    recipes: Callable[[TrainingSet], Mapping[str, Recipe]] = default_recipes
    n_members: int = 30
    bootstrap: bool | str = True  # or one of RESIDUAL, for a single recipe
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
        rate = None if is_auto(self.reject_rate) else self.reject_rate
        return Dials(rate, self.max_error, self.max_miss, self.ensemble_reject_rate)

    def check(self, data: TrainingSet) -> None:
        dials = self.dials
        dials.limits(data.target)
        for name in ("reject_rate", "ensemble_reject_rate"):
            if getattr(dials, name) is not None:
                share(name, getattr(dials, name))
        whole("n_members", self.n_members, 1000)
        stand_in = {COMMITTEE: Ensemble(data.schema, data.target, Profile.unknown())}
        self.open_policy((COMMITTEE,), data.target).check(stand_in, data.target)

    def open_policy(self, order: tuple[str, ...], target: Target) -> Policy:
        """One under which the first ensemble takes every row."""
        thresholds = dict.fromkeys(order, CLOSED) | {order[0]: 0.0}
        costs = by_class("costs", self.costs, target)
        return Policy(order, thresholds, strategy=self.strategy, costs=costs)
