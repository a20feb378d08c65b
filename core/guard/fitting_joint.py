"""Fit how the continuous features vary together, which gives a row's distance and surprises."""

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.guard.fitting_ranges import UNBOUNDED
from demur.core.kernels import guard as kernels
from demur.core.representations.singular import leading_axes

_MOST_COMPONENTS = 16  # every row that is inspected is multiplied by each
_SHRINKAGE = 0.1  # added to every variance, so that no direction is taken to be exact
_LEAST_DEVIATION = 1e-150  # so that a feature that is constant in the sample can be divided by it
_LEAST_SURPRISE_BOUND = np.log(100.0)  # a smaller factor is not clearly a wrong unit
_SURPRISE_MARGIN = np.log(4.0)  # room beyond the greatest surprise among the training rows


def fit_joint(sample: Floats, logged: Flags, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """Fit a shrunk, low-rank covariance to `sample` [rows, joint], which is overwritten.

    The `logged` features are taken on a log scale. Return `Guard.scaling` [6, joint], as yet with
    no bounds on the surprises, and `Guard.axes` [components, joint].
    """
    scaling = np.empty((6, sample.shape[1]))
    if sample.shape[1] == 0:
        return scaling, np.empty((0, 0), np.float32)
    sample = np.log(sample, where=logged, out=sample)
    centre = np.nanmean(sample, axis=0)
    scale = 1 / (np.nanstd(sample, axis=0) + _LEAST_DEVIATION)
    standardised = np.clip((sample - centre) * scale, -kernels.CLIP, kernels.CLIP)
    axes = _weighted_axes(np.nan_to_num(standardised).astype(np.float32), rng)
    scaling[kernels.LOGGED] = logged
    scaling[kernels.CENTRE] = centre
    scaling[kernels.SCALE] = scale
    scaling[kernels.LEVERAGE] = np.square(axes).sum(axis=0)
    scaling[kernels.BELOW] = -UNBOUNDED
    scaling[kernels.ABOVE] = UNBOUNDED
    return scaling, axes


def _weighted_axes(standardised: Floats, rng: np.random.Generator) -> Floats:
    """Return the principal axes [components, joint] of some rows [rows, joint].

    Each is scaled so that a row's squared length, less its squares along the axes, is its squared
    Mahalanobis distance, in units of the variance that the axes leave over.
    """
    rows, width = standardised.shape
    components = min(_MOST_COMPONENTS, rows, width)
    singular_values, axes = leading_axes(standardised, components, power_iterations=2, rng=rng)
    variances = singular_values**2 / rows
    unexplained = max(np.square(standardised).sum() / rows - variances.sum(), 0)
    residual_variance = unexplained / max(width - components, 1)
    discounts = np.maximum(1 - (residual_variance + _SHRINKAGE) / (variances + _SHRINKAGE), 0)
    return np.asarray(axes * np.sqrt(discounts)[:, None], np.float32)


def with_surprise_bounds(scaling: Floats, surprises: Floats, stretch: float) -> Floats:
    """Return a copy of `scaling` that bounds how far a positive feature may be from its prediction.

    The bounds leave room for the training rows' `surprises` [rows, joint]. They catch a wrong unit
    in a feature whose own range spans several orders of magnitude. `stretch` widens that room.
    """
    scale = scaling[kernels.SCALE]
    logged = scaling[kernels.LOGGED] > 0
    bounded = scaling.copy()
    for side, sign in ((kernels.BELOW, -1), (kernels.ABOVE, 1)):
        greatest = np.nan_to_num(sign * surprises).max(axis=0)
        margin = stretch * _SURPRISE_MARGIN * scale
        bound = np.maximum(_LEAST_SURPRISE_BOUND * scale, greatest + margin)
        bounded[side] = sign * np.where(logged, bound, UNBOUNDED)
    return bounded
