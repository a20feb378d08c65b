"""Quasi-Newton minimisation.

SciPy's BFGS takes cubic time a step, and its line search gives up on float32 gradients.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.linalg.blas import dsymv, dsyr2
from scipy.optimize import minimize

from demur.core.arrays import Floats

Function = Callable[[Floats], tuple[float, Floats]]  # returns the value and the gradient

_MOST_DENSE_VARIABLES = 1000  # past this, a full inverse Hessian costs more than it gives
_EVALUATIONS_PER_ITERATION = 4  # bounds the time that L-BFGS spends in its line searches
_LEAST_CURVATURE = 1e-12  # an update with less would not keep the matrix positive definite
_SUFFICIENT_DECREASE = 1e-4  # Armijo's usual share of the fall that the gradient predicts
_STEP_SHRINKAGE = 0.2  # each try costs a pass over all rows, so a failed step is cut hard
_STEP_TRIES = 14  # by then a step is a billionth of the first, which float32 cannot tell from none


class _Move(NamedTuple):
    """A step that the line search accepted, with the function's value and gradient after it."""

    step: Floats
    value: float
    gradient: Floats


def minimise(function: Function, start: Floats, iterations: int) -> Floats:
    """Return the point that BFGS reaches from `start`, or L-BFGS if there are many variables."""
    point = start.astype(np.float64)
    if len(point) <= _MOST_DENSE_VARIABLES:
        return _dense_bfgs(function, point, iterations)
    options = {"maxiter": iterations, "maxfun": _EVALUATIONS_PER_ITERATION * iterations}
    return np.asarray(minimize(function, point, jac=True, method="L-BFGS-B", options=options).x)


def _dense_bfgs(function: Function, point: Floats, iterations: int) -> Floats:
    """Run BFGS with a full estimate of the inverse Hessian, and return the last point.

    When no step helps, the estimate is reset. If plain gradient descent fails too, it stops.
    """
    value, gradient = function(point)
    inverse_hessian: Floats = np.eye(len(point), order="F")  # BLAS updates Fortran order in place
    is_identity = True
    for _ in range(iterations):
        full_step = -dsymv(1.0, inverse_hessian, gradient)
        move = _line_search(function, point, value, gradient, full_step)
        if move is None:
            if is_identity:
                break
            inverse_hessian = np.eye(len(point), order="F")
            is_identity = True
            continue
        gradient_change = move.gradient - gradient
        point, value, gradient = point + move.step, move.value, move.gradient
        if move.step @ gradient_change > _LEAST_CURVATURE:
            inverse_hessian = _update(inverse_hessian, move.step, gradient_change)
            is_identity = False
    return point


def _update(inverse_hessian: Floats, step: Floats, gradient_change: Floats) -> Floats:
    """Apply the BFGS update to the upper triangle of the inverse Hessian, and return that matrix.

    It is written as (step partner' + partner step') / curvature, which is one call to BLAS.
    """
    curvature = step @ gradient_change
    expected_step = dsymv(1.0, inverse_hessian, gradient_change)
    partner = (1 + gradient_change @ expected_step / curvature) / 2 * step - expected_step
    return np.asarray(dsyr2(1 / curvature, step, partner, a=inverse_hessian, overwrite_a=True))


def _line_search(
    function: Function, point: Floats, value: float, gradient: Floats, step: Floats
) -> _Move | None:
    """Shorten `step` until it lowers the value enough (Armijo's rule), or give up with None."""
    leads_downhill = gradient @ step < 0
    if not leads_downhill:
        return None
    for _ in range(_STEP_TRIES):
        new_value, new_gradient = function(point + step)
        if new_value < value + _SUFFICIENT_DECREASE * (gradient @ step):
            return _Move(step, new_value, new_gradient)
        step = _STEP_SHRINKAGE * step
    return None
