"""Ridge functions: cubic splines whose roughness C(g) of eq. 17 is weighted by cross-validation."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import eigh

from demur.core.arrays import Floats

_SEGMENTS = 10
_SIZE = _SEGMENTS + 3
# A segment's four B-splines as polynomials, constant term first.
_PIECES = np.array([[1, 4, 1, 0], [-3, 0, 3, 0], [3, -6, 3, 0], [-1, 3, -3, 1]]) / 6
_SLOPES = _PIECES[1:] * np.array([[1], [2], [3]])
_BENDS = np.diff(np.eye(_SIZE), 2, axis=0)
_ROUGHNESS = _BENDS.T @ _BENDS
_STIFFNESSES = np.logspace(-5, 2, 22)[:, None]
_CAUTION = 1.4  # plain generalised cross-validation smooths too little


def cross_validated(squares: Floats | float, freedom: Floats | float, rows: int) -> Floats:
    """The error to expect on fresh rows, from a mean squared error and its degrees of freedom."""
    return np.asarray(
        np.maximum(squares, 1e-12) / np.maximum(1 - _CAUTION * freedom / rows, 1e-3) ** 2
    )


def _basis(z: Floats, low: float, step: float, pieces: Floats) -> Floats:
    places = (z - low) / step
    segment = np.minimum(places.astype(np.int64), _SEGMENTS - 1)
    basis, first = np.zeros(len(z) * _SIZE), np.arange(len(z)) * _SIZE + segment
    powers = np.vander(places - segment, len(pieces), increasing=True)
    basis[first[:, None] + np.arange(4)] = powers @ pieces
    return basis.reshape(len(z), _SIZE)


class Spline(NamedTuple):
    low: float
    step: float
    coefficients: Floats
    freedom: float

    def slopes(self, z: Floats) -> Floats:
        return _basis(z, self.low, self.step, _SLOPES) @ self.coefficients / self.step

    def outline(self, count: int) -> tuple[Floats, Floats]:
        """`count` knots and values. It runs on straight for half its range at either end."""
        reach = self.step * _SEGMENTS
        knots = self.low + np.linspace(0, reach, count - 2)
        values = _basis(knots, self.low, self.step, _PIECES) @ self.coefficients
        left, right = self.slopes(knots[[0, -1]]) * reach / 2
        return (
            np.array([knots[0] - reach / 2, *knots, knots[-1] + reach / 2]),
            np.array([values[0] - left, *values, values[-1] + right]),
        )


def smooth(z: Floats, y: Floats, weights: Floats, spent: float) -> tuple[Spline, Floats]:
    """The spline and its values at `z`. `weights` sum to 1; `spent` is freedom used elsewhere."""
    low = float(z.min())
    step = max(float(z.max()) - low, 1e-9) / _SEGMENTS
    basis = _basis(z, low, step, _PIECES)
    weighted = basis.T * weights
    gram = weighted @ basis
    # These coordinates make the fit and the roughness diagonal, so every stiffness is cheap.
    shares, vectors = eigh(gram, gram + _ROUGHNESS + 1e-10 * np.eye(_SIZE), check_finite=False)
    right = vectors.T @ (weighted @ y)
    gains = 1 / (shares + _STIFFNESSES * (1 - shares))
    squares = weights @ np.square(y) - (gains * (2 - gains * shares)) @ np.square(right)
    freedom = gains @ shares
    best = cross_validated(squares, freedom + spent, len(z)).argmin()
    coefficients = vectors @ (gains[best] * right)
    return Spline(low, step, coefficients, float(freedom[best])), basis @ coefficients
