"""Rows that belong together, such as one patient's. Groups are numbered from 0."""

from typing import Any

import numpy as np
import scipy  # its submodules load on first use, so that predicting does not wait for them

from demur.core.arrays import Array, Flags, Ints
from demur.core.data.cells import as_text, is_missing
from demur.core.data.table import factorise
from demur.core.errors import InputError


def own_groups(rows: int) -> Ints:
    return np.arange(rows)


def are_shared(groups: Ints) -> bool:
    return bool(groups.max() + 1 < len(groups))


def checked_groups(groups: Any, rows: int) -> Array:
    """The groups that a user gave, as an array."""
    values = np.asarray(groups)
    if values.shape != (rows,):
        raise InputError(f"There are {rows} rows, but groups has the shape {values.shape}.")
    for row, item in enumerate(values.tolist(), 1):
        if not isinstance(item, str) and is_missing(item):
            raise InputError(f"Row {row} has no group. Give it one, if need be its own.")
    return values


def group_codes(values: Array) -> Ints:
    """7, 7.0 and "7" are one group, and a row with a missing value is a group of its own."""
    distinct, places = factorise(values.tolist(), "groups")
    texts = [as_text(item).strip() for item in distinct]
    codes = factorise(texts, "groups")[1][places]
    missing = np.array([not isinstance(d, str) and is_missing(d) for d in distinct])[places]
    return connect(np.where(missing, len(values) + own_groups(len(values)), codes))


def connect(groups: Ints, links: Ints | None = None) -> Ints:
    """Numbered in order of appearance, after joining those of each pair of rows in `links`."""
    if links is not None and links.size:
        size = int(groups.max()) + 1
        graph = scipy.sparse.coo_array((np.ones(links.shape[1]), groups[links]), (size, size))
        groups = scipy.sparse.csgraph.connected_components(graph, directed=False)[1][groups]
    _, first, places = np.unique(groups, return_index=True, return_inverse=True)
    return np.asarray(np.argsort(np.argsort(first))[places])


def first_rows(groups: Ints) -> Ints:
    """Where each group first appears."""
    return np.unique(groups, return_index=True)[1]


def joined(groups: Ints, others: Ints) -> Ints:
    """The finest groups that part none of either."""
    return connect(groups, np.array([first_rows(others)[others], own_groups(len(others))]))


def hold_out(groups: Ints, share: float, rng: np.random.Generator) -> Flags:
    count = int(groups.max()) + 1
    return np.asarray(rng.permutation(count)[groups] < round(share * count))
