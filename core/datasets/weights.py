"""The weights that a user gives to rows."""

from typing import Any

import numpy as np

from demur.core.arrays import Floats
from demur.core.errors import InputError


def row_weights(sample_weight: Any, rows: int) -> Floats:
    """Check a user's weights, and return them as float32 with mean 1. None gives equal weights."""
    if sample_weight is None:
        return np.ones(rows, np.float32)
    weights = np.asarray(sample_weight, np.float64)
    if weights.shape != (rows,):
        raise InputError(f"There are {rows} rows, but sample_weight has the shape {weights.shape}.")
    if not (np.isfinite(weights).all() and (weights >= 0).all()):
        raise InputError("Each sample_weight must be a finite number of 0 or more.")
    if not weights.any():
        raise InputError("Every sample weight is zero. Give at least some rows a weight.")
    return np.asarray(weights / weights.mean(), np.float32)
