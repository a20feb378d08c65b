"""Ridge functions: cubic splines whose roughness C(g) of eq. 17 is weighted by cross-validation."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from demur.core.arrays import Floats

_SEGMENTS = 10  # of equal width; the roughness penalty, not their number, sets the smoothness
_COEFFICIENTS = _SEGMENTS + 3  # the cubic B-splines that overlap those segments

# The four B-splines that overlap a segment, as columns of polynomial coefficients with the constant
# term first, and then their derivatives.
_POLYNOMIALS = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_DERIVATIVES = _POLYNOMIALS[1:] * np.array([[1], [2], [3]])

# The roughness of coefficients c is c' _ROUGHNESS c, the sum of their squared second differences.
_SECOND_DIFFERENCES = np.diff(np.eye(_COEFFICIENTS), 2, axis=0)
_ROUGHNESS = _SECOND_DIFFERENCES.T @ _SECOND_DIFFERENCES

_STIFFNESSES = np.logspace(-5, 2, 22)[:, None]  # the roughness's weights, from free to straight
_FREEDOM_PRICE = 1.4  # plain generalised cross-validation, with 1, smooths too little
_LEAST_ERROR = 1e-12  # rounding can leave a perfect fit's error at zero or below
_LEAST_FREE_SHARE = 1e-3  # keeps the estimate finite where a fit has used up all rows
_LEAST_RANGE = 1e-9  # gives a constant projection segments of some width
_JITTER = 1e-10  # keeps the matrix positive definite where segments have no rows


def cross_validated(error: Floats | float, freedom: Floats | float, rows: int) -> Floats:
    """Return the mean squared error to expect on fresh rows, by generalised cross-validation.

    `error` is that on the training `rows`, of a fit with so many degrees of `freedom`.
    """
    free_share = np.maximum(1 - _FREEDOM_PRICE * freedom / rows, _LEAST_FREE_SHARE)
    return np.asarray(np.maximum(error, _LEAST_ERROR) / free_share**2)


def _basis(points: Floats, start: float, segment_width: float, polynomials: Floats) -> Floats:
    """Evaluate the B-splines, or their derivatives, at some points, as [points, coefficients]."""
    positions = (points - start) / segment_width
    segments = np.minimum(positions.astype(np.int64), _SEGMENTS - 1)
    powers = np.vander(positions - segments, len(polynomials), increasing=True)
    # Only four entries of each row are not zero, from its segment's number on.
    basis = np.zeros(len(points) * _COEFFICIENTS)
    first_entries = np.arange(len(points)) * _COEFFICIENTS + segments
    basis[first_entries[:, None] + np.arange(4)] = powers @ polynomials
    return basis.reshape(len(points), _COEFFICIENTS)


class Spline(NamedTuple):
    """A cubic spline on segments of equal width, which run from `start` upwards."""

    start: float
    segment_width: float
    coefficients: Floats
    freedom: float  # the effective degrees of freedom of its fit

    def slopes(self, points: Floats) -> Floats:
        """Return its derivative at points within its range."""
        basis = _basis(points, self.start, self.segment_width, _DERIVATIVES)
        return basis @ self.coefficients / self.segment_width

    def outline(self, count: int) -> tuple[Floats, Floats]:
        """Return `count` knots and values, whose straight pieces follow the spline.

        At either end, a last piece runs on along the tangent for half the spline's range.
        """
        span = self.segment_width * _SEGMENTS
        knots = self.start + np.linspace(0, span, count - 2)
        values = _basis(knots, self.start, self.segment_width, _POLYNOMIALS) @ self.coefficients
        left_rise, right_rise = self.slopes(knots[[0, -1]]) * span / 2
        return (
            np.array([knots[0] - span / 2, *knots, knots[-1] + span / 2]),
            np.array([values[0] - left_rise, *values, values[-1] + right_rise]),
        )


def smooth(
    points: Floats, y: Floats, weights: Floats, other_freedom: float
) -> tuple[Spline, Floats]:
    """Fit a spline to `y` at `points`. Return it, and its values there.

    `weights` sum to 1. The stiffness is the one with the lowest cross-validated error, given that
    the rest of the model has used `other_freedom` degrees of freedom.
    """
    start = float(points.min())
    segment_width = max(float(points.max()) - start, _LEAST_RANGE) / _SEGMENTS
    basis = _basis(points, start, segment_width, _POLYNOMIALS)
    weighted_basis = basis.T * weights
    gram = weighted_basis @ basis

    # Along these vectors the Gram matrix is diag(fit_shares) and the roughness is 1 less that, so
    # trying a stiffness takes only divisions.
    fit_and_roughness = gram + _ROUGHNESS + _JITTER * np.eye(_COEFFICIENTS)
    fit_shares, vectors = eigh(gram, fit_and_roughness, check_finite=False)
    right_side = vectors.T @ (weighted_basis @ y)
    gains = 1 / (fit_shares + _STIFFNESSES * (1 - fit_shares))  # [stiffnesses, coefficients]
    explained = (gains * (2 - gains * fit_shares)) @ np.square(right_side)
    errors = weights @ np.square(y) - explained
    freedoms = gains @ fit_shares

    best = cross_validated(errors, freedoms + other_freedom, len(points)).argmin()
    coefficients = vectors @ (gains[best] * right_side)
    return Spline(start, segment_width, coefficients, float(freedoms[best])), basis @ coefficients
