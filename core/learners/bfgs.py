"""Quasi-Newton minimisation."""

from collections.abc import Callable

import numpy as np
from scipy.linalg.blas import dsymv, dsyr2
from scipy.optimize import minimize

from demur.core.arrays import Floats

Function = Callable[[Floats], tuple[float, Floats]]  # the value and the gradient

_MOST_DENSE = 1000  # variables; past this, a full inverse Hessian costs more than it gives
_TRIES = 14


def minimise(function: Function, start: Floats, iterations: int) -> Floats:
    """BFGS, or L-BFGS for many variables.

    SciPy's BFGS takes cubic time a step, and its line search gives up on float32 gradients.
    """
    point = start.astype(np.float64)
    if len(point) > _MOST_DENSE:
        options = {"maxiter": iterations, "maxfun": 4 * iterations}
        return np.asarray(minimize(function, point, jac=True, method="L-BFGS-B", options=options).x)
    value, gradient = function(point)
    inverse, fresh = np.eye(len(point), order="F"), True
    for _ in range(iterations):
        found = _backtrack(function, point, value, gradient, -dsymv(1.0, inverse, gradient))
        if found is None and fresh:
            break
        if found is None:
            inverse, fresh = np.eye(len(point), order="F"), True
            continue
        step, value, slope = found
        change, point, gradient = slope - gradient, point + step, slope
        curvature = step @ change
        if curvature > 1e-12:
            bent = dsymv(1.0, inverse, change)
            other = (1 + change @ bent / curvature) / 2 * step - bent
            inverse, fresh = dsyr2(1 / curvature, step, other, a=inverse, overwrite_a=True), False
    return point


def _backtrack(
    function: Function, point: Floats, value: float, gradient: Floats, step: Floats
) -> tuple[Floats, float, Floats] | None:
    """The first of ever shorter steps that lowers the value enough (Armijo's rule)."""
    for _ in range(_TRIES if gradient @ step < 0 else 0):
        lower, slope = function(point + step)
        if lower < value + 1e-4 * (gradient @ step):
            return step, lower, slope
        step = 0.2 * step
    return None
