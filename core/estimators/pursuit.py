"""Projection pursuit regression, alone or bagged."""

from typing import Any

from demur.core.data.validation import in_range, is_auto, one_of, whole
from demur.core.datasets.training_set import TrainingSet
from demur.core.errors import OptionError
from demur.core.estimators.base import Columns, Regressor
from demur.core.estimators.ensemble import EnsembleEstimator
from demur.core.estimators.learner_settings import PENALTY_WEIGHT_RANGE
from demur.core.estimators.shared_docs import COMMON_ATTRIBUTES, COMMON_PARAMETERS
from demur.core.kernels.indices import INDICES
from demur.core.pursuit.regression import RidgeFunctions
from demur.core.tasks import Regression
from demur.core.training.search import Recipe

_MOST_TERMS = 100  # far beyond any gain, so more is surely a mistake


class ProjectionPursuitRegressor(Regressor, EnsembleEstimator):
    __doc__ = f"""A regressor that sums smooth functions of projections of the row.

    Each term is a cubic spline along one direction. Generalised cross-validation sets their
    smoothness, and by default their number.

    Parameters
    ----------
    n_terms : int or "auto", default="auto"
        The number of terms. "auto" adds up to 12, for as long as the cross-validated error falls.
    backfit : bool, default=True
        Refit the earlier terms after each new one.
    penalty : str, optional
        A projection index for which each direction is rewarded, as in `EnsembleRegressor`.
    penalty_weight : float, default=0.1
        The weight of that index against the loss. "bcm" needs about 20.
    representation : str or ExploratoryProjectionPursuit, default="scaled"
        The features that are projected, as in `EnsembleRegressor`.
    n_members : int, default=1
        One member is fitted to all the rows, and has no interval. Several are bagged, which gives
        intervals and a variance to reject by.
    bootstrap : bool or str, default=True
        What each of several members trains on, as in `EnsembleRegressor`.
    {COMMON_PARAMETERS}

    Attributes
    ----------
    {COMMON_ATTRIBUTES}

    Examples
    --------
    >>> from sklearn.datasets import make_friedman1
    >>> from demur import ProjectionPursuitRegressor
    >>> X, y = make_friedman1(100, n_features=5, noise=1, random_state=0)
    >>> estimator = ProjectionPursuitRegressor(n_terms=3, n_members=10, random_state=0).fit(X, y)
    >>> bool(estimator.score(X, y) > 0.8)
    True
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
        use: Columns | None = None,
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
        self.use = use

    def recipe(self, data: TrainingSet) -> Recipe:
        """Check the settings, and return a recipe that needs no search."""
        if not isinstance(data.target, Regression):
            raise OptionError("ProjectionPursuitRegressor predicts numbers: use ICMRegressor.")
        learner = RidgeFunctions(
            terms=None if is_auto(self.n_terms) else whole("n_terms", self.n_terms, _MOST_TERMS),
            backfit=bool(one_of("backfit", self.backfit, (True, False))),
            penalty=one_of("penalty", self.penalty, (None, *INDICES)),
            penalty_weight=in_range("penalty_weight", self.penalty_weight, *PENALTY_WEIGHT_RANGE),
        )
        label, representation = self._representation()
        return Recipe(label, representation, learner, smoothed=self.bootstrap == "smoothed")

    def _bootstrap(self) -> bool | str:
        """Return the checked setting `bootstrap`, except that a lone member gets all the rows."""
        bootstrap = super()._bootstrap()
        if self.n_members == 1 and bootstrap is True:
            return False
        return bootstrap
