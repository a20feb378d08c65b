"""Columns that held only 0 and 1 in training. New rows may write those as false and true."""

import numpy as np

from demur.core.arrays import Array, Flags, Floats

NUMBERS_BY_WORD = {"false": 0.0, "true": 1.0}


def hold_only_flags(cells: Floats) -> Flags:
    """Return a mask of the columns of cells [rows, columns] whose values are all 0 or 1."""
    is_flag = (cells == 0) | (cells == 1)
    return np.asarray((is_flag | np.isnan(cells)).all(axis=0) & is_flag.any(axis=0))


def booleans_as_numbers(values: Array) -> Array:
    """Return a column [rows] with 0 and 1 in place of false and true, even if those are texts."""
    if values.dtype.kind not in "OUT":  # objects or strings
        return values
    return np.fromiter(map(_as_flag, values.tolist()), object, len(values))


def _as_flag(value: object) -> object:
    """Return the number that a boolean stands for, and any other value as it is."""
    if isinstance(value, bool | np.bool_):
        return float(value)
    if isinstance(value, str):
        return NUMBERS_BY_WORD.get(value.strip().lower(), value)
    return value
