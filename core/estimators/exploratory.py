"""Exploratory projection pursuit, as a transformer and as an ensemble's representation."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted, validate_data
from threadpoolctl import threadpool_limits

from demur.core.arrays import Floats
from demur.core.data.validation import one_of, whole
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.transforms import Affine
from demur.core.errors import InputError
from demur.core.kernels.indices import INDICES
from demur.core.pursuit.exploratory import Projections, pursue
from demur.core.representations.base import Represented


class ExploratoryProjectionPursuit(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """Uncorrelated projections that are as far from Gaussian as `index` can find.

    `components_` is [components, columns], and `index_values_` holds the index of each. There are
    fewer than `n_components` if the rows span fewer dimensions. See docs/pursuit.md.
    """

    def __init__(
        self,
        n_components: int = 2,
        index: str = "bcm",
        n_starts: int = 128,
        random_state: Any = None,
    ) -> None:
        self.n_components = n_components
        self.index = index
        self.n_starts = n_starts
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        seed = check_random_state(self.random_state).randint(2**31)
        rows = self._numbers(X, ensure_min_samples=2)
        with threadpool_limits(1):  # the result must not depend on how many threads BLAS has
            found = self._pursue(rows, np.random.default_rng(seed))
        self.mean_, weights, self.index_values_ = found
        self.components_, self._n_features_out = weights.T, weights.shape[1]
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        return np.asarray((self._numbers(X, reset=False) - self.mean_) @ self.components_.T)

    def represent(
        self, data: TrainingSet, design: Represented, rng: np.random.Generator
    ) -> Represented:
        """A `Representation`, fitted afresh on the training rows and any unlabelled ones."""
        rows = design.features
        if others := design.of_other_rows(data.schema, data.unlabelled):
            rows = np.vstack([rows, others[1]])
        centre, weights, _ = self._pursue(rows, rng)
        bias = (-centre @ weights).astype(np.float32)
        return design.then(Affine(np.ascontiguousarray(weights, np.float32), bias))

    def _pursue(self, rows: Floats, rng: np.random.Generator) -> Projections:
        count = whole("n_components", self.n_components, 1000)
        index, starts = one_of("index", self.index, INDICES), whole("n_starts", self.n_starts, 4096)
        found = pursue(rows, count, index, starts, rng)
        if not len(found.values):
            raise InputError("Every column is constant, so there is no direction to find.")
        return found

    def _numbers(self, X: Any, **options: Any) -> Floats:
        try:
            return np.asarray(validate_data(self, X, dtype=np.float64, **options))
        except ValueError as error:
            raise InputError(str(error)) from error
