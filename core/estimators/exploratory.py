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

# These limits lie far beyond any useful value. They only catch mistakes before the wait.
_MOST_COMPONENTS = 1000
_MOST_STARTS = 4096


class ExploratoryProjectionPursuit(
    ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator
):
    """A transformer that finds uncorrelated projections that are far from Gaussian.

    It spheres the rows, climbs a projection index from random directions, and repeats at right
    angles to the best. It needs no labels, and can also be an ensemble's `representation`.

    Parameters
    ----------
    n_components : int, default=2
        The number of projections. There are fewer if the rows span fewer dimensions.
    index : str, default="bcm"
        What makes a projection interesting. "bcm" finds clusters. The others tend to chase
        outliers: "skewness1", "skewness2", "kurtosis1", "kurtosis2" and "negentropy".
    n_starts : int, default=128
        The number of random directions from which each search starts.
    random_state : int, RandomState or None, default=None
        The seed of those directions.

    Attributes
    ----------
    components_ : array of shape (n_components, n_features_in_)
        The directions, scaled so that each projection has variance 1.
    mean_ : array of shape (n_features_in_,)
        The centre, which is subtracted before projecting.
    index_values_ : array of shape (n_components,)
        The index of each projection.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : array of shape (n_features_in_,)
        Their names. It exists only if they had names.

    Examples
    --------
    Two clusters lie apart along the first of three columns, which varies least.

    >>> import numpy as np
    >>> from demur import ExploratoryProjectionPursuit
    >>> X = np.random.default_rng(0).normal(size=(400, 3)) * [1, 10, 10]
    >>> X[:200, 0] += 6
    >>> pursuit = ExploratoryProjectionPursuit(n_components=1, random_state=0).fit(X)
    >>> int(np.abs(pursuit.components_[0]).argmax())
    0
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
        """Find the projections, and return the fitted transformer.

        Parameters
        ----------
        X : array or data frame of shape (n_rows, n_features)
            Numbers, with none missing.
        y : ignored
            It is accepted so that the transformer fits into a pipeline.

        Examples
        --------
        >>> pursuit.fit(X).components_.shape
        (1, 3)
        """
        seed = check_random_state(self.random_state).randint(2**31)
        rows = self._checked_numbers(X, ensure_min_samples=2)
        with threadpool_limits(1):  # the result must not depend on how many threads BLAS has
            projections = self._pursue(rows, np.random.default_rng(seed))
        self.mean_ = projections.centre
        self.components_ = projections.weights.T
        self.index_values_ = projections.values
        self._n_features_out = len(self.components_)
        return self

    def transform(self, X: Any) -> Floats:
        """Return the projections of the rows in `X`, as [rows, components].

        Examples
        --------
        >>> pursuit.transform(X[:5]).shape
        (5, 1)
        """
        check_is_fitted(self)
        rows = self._checked_numbers(X, reset=False)
        return np.asarray((rows - self.mean_) @ self.components_.T)

    def represent(
        self, data: TrainingSet, design: Represented, rng: np.random.Generator
    ) -> Represented:
        """Return the design's features projected, as an ensemble's representation.

        The projections are found afresh, on the training rows and any unlabelled ones.
        """
        features = design.features
        if unlabelled := design.of_other_rows(data.schema, data.unlabelled):
            _, unlabelled_features = unlabelled
            features = np.vstack([features, unlabelled_features])
        centre, weights, _ = self._pursue(features, rng)
        bias = (-centre @ weights).astype(np.float32)
        return design.then(Affine(np.ascontiguousarray(weights, np.float32), bias))

    def _pursue(self, rows: Floats, rng: np.random.Generator) -> Projections:
        """Check the settings, and find at least one projection of `rows` [rows, columns]."""
        n_components = whole("n_components", self.n_components, _MOST_COMPONENTS)
        index = one_of("index", self.index, INDICES)
        n_starts = whole("n_starts", self.n_starts, _MOST_STARTS)
        projections = pursue(rows, n_components, index, n_starts, rng)
        if not len(projections.values):
            raise InputError("Every column is constant, so there is no direction to find.")
        return projections

    def _checked_numbers(self, X: Any, **options: Any) -> Floats:
        """Return `X` as floats after scikit-learn's checks, whose errors become `InputError`."""
        try:
            return np.asarray(validate_data(self, X, dtype=np.float64, **options))
        except ValueError as error:
            raise InputError(str(error)) from error
