"""What to train, checked before the wait."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from demur.core.changes.certification import check_max_error
from demur.core.data.target import Target
from demur.core.data.training_set import TrainingSet
from demur.core.deciding.policy import CLOSED, Policy, class_costs
from demur.core.ensembles.kinds import COMMITTEE, Ensemble, Profile
from demur.core.errors import OptionError
from demur.core.options import share, whole
from demur.core.training.recipes import default_recipes
from demur.core.training.search import Recipe


@dataclass(frozen=True)
class Plan:
    """What to train, and how to set its policy."""

    recipes: Callable[[TrainingSet], Mapping[str, Recipe]] = default_recipes
    n_members: int = 30
    bootstrap: bool | str = True  # or one of RESIDUAL, for a single recipe
    committee: bool = True
    strategy: Any = "cra"
    costs: Mapping[Any, float] | None = None
    reject_rate: float | str = "auto"
    max_error: float | None = None
    ensemble_reject_rate: float | None = None
    seed: int | None = None
    n_jobs: int | None = -1

    def check(self, data: TrainingSet) -> None:
        rate = None if self.reject_rate == "auto" else self.reject_rate
        shares = {"reject_rate": rate, "ensemble_reject_rate": self.ensemble_reject_rate}
        if sum(dial is not None for dial in (*shares.values(), self.max_error)) > 1:
            raise OptionError("Give only one of reject_rate, max_error and ensemble_reject_rate.")
        for name, value in shares.items():
            if value is not None:
                share(name, value)
        whole("n_members", self.n_members, 1000)
        stand_in = {COMMITTEE: Ensemble(data.schema, data.target, Profile.unknown())}
        self.open_policy((COMMITTEE,), data.target).check(stand_in, data.target)
        if self.max_error is not None:
            check_max_error(self.max_error, data.target)

    def open_policy(self, order: tuple[str, ...], target: Target) -> Policy:
        """One under which the first ensemble takes every row."""
        thresholds = dict.fromkeys(order, CLOSED) | {order[0]: 0.0}
        costs = class_costs(self.costs, target)
        return Policy(order, thresholds, strategy=self.strategy, costs=costs)
