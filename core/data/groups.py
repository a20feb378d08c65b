"""Rows that belong together, such as one patient's."""

from typing import Any

import numpy as np

from demur.core.arrays import Flags, Ints
from demur.core.data.table import factorise
from demur.core.errors import InputError


def group_codes(groups: Any, rows: int) -> Ints:
    if groups is None:
        return np.arange(rows)
    values = np.asarray(groups)
    if values.shape != (rows,):
        raise InputError(f"There are {rows} rows, but groups has the shape {values.shape}.")
    items = values.tolist()
    for row, item in enumerate(items, 1):
        if item is None or item != item:
            raise InputError(f"Row {row} has no group. Give it one, if need be its own.")
    return factorise(items, "groups")[1]


def hold_out(groups: Ints, share: float, rng: np.random.Generator) -> Flags:
    count = int(groups.max()) + 1
    return np.asarray(rng.permutation(count)[groups] < round(share * count))
