"""Projection pursuit regression, alone or bagged."""

from typing import Any

from demur.core.data.validation import in_range, is_auto, one_of, whole
from demur.core.datasets.training_set import TrainingSet
from demur.core.errors import OptionError
from demur.core.estimators.base import Regressor
from demur.core.estimators.ensemble import EnsembleEstimator
from demur.core.kernels.indices import INDICES
from demur.core.pursuit.regression import RidgeFunctions
from demur.core.training.search import Recipe


class ProjectionPursuitRegressor(Regressor, EnsembleEstimator):
    """A sum of smooth functions of projections of the row. See docs/pursuit.md.

    One member is fitted to all the rows. Several are bagged, which gives a variance and intervals.
    """

    def __init__(
        self,
        n_terms: int | str = "auto",
        backfit: bool = True,
        penalty: str | None = None,
        penalty_weight: float = 0.1,
        representation: Any = "scaled",
        n_members: int = 1,
        bootstrap: bool | str = True,
        n_jobs: int | None = -1,
        random_state: Any = None,
        time: str | int | None = None,
        independent: bool = False,
    ) -> None:
        self.n_terms = n_terms
        self.backfit = backfit
        self.penalty = penalty
        self.penalty_weight = penalty_weight
        self.representation = representation
        self.n_members = n_members
        self.bootstrap = bootstrap
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.time = time
        self.independent = independent

    def recipe(self, data: TrainingSet) -> Recipe:
        if not data.target.regression:
            raise OptionError("ProjectionPursuitRegressor predicts numbers: use ICMRegressor.")
        learner = RidgeFunctions(
            None if is_auto(self.n_terms) else whole("n_terms", self.n_terms, 100),
            bool(one_of("backfit", self.backfit, (True, False))),
            one_of("penalty", self.penalty, (None, *INDICES)),
            in_range("penalty_weight", self.penalty_weight, -1e6, 1e6),
        )
        return Recipe(*self._representation(), learner, smoothed=self.bootstrap == "smoothed")

    def _resampling(self) -> bool | str:
        resampling = super()._resampling()
        return False if self.n_members == 1 and resampling is True else resampling
