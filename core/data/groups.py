"""Rows that belong together, such as one patient's.

Groups are given as an array [rows] of each row's group, and are numbered 0, 1, 2 and so on.
"""

from typing import Any

import numpy as np
import scipy  # its submodules load on first use, so that predicting does not wait for them

from demur.core.arrays import Array, Flags, Ints
from demur.core.data.cells import as_text, is_missing
from demur.core.data.table import factorise
from demur.core.errors import InputError


def own_groups(rows: int) -> Ints:
    """Return groups in which each of so many rows stands alone."""
    return np.arange(rows)


def are_shared(groups: Ints) -> bool:
    """Return whether any group has more than one row."""
    return bool(groups.max() + 1 < len(groups))


def checked_groups(groups: Any, rows: int) -> Array:
    """Return the names of groups that a user gave as an array [rows], if every row has one."""
    names = np.asarray(groups)
    if names.shape != (rows,):
        raise InputError(f"There are {rows} rows, but groups has the shape {names.shape}.")
    for row_number, name in enumerate(names.tolist(), 1):
        if _is_no_name(name):
            raise InputError(f"Row {row_number} has no group. Give it one, if need be its own.")
    return names


def group_codes(names: Array) -> Ints:
    """Number the groups that `names` [rows] gives, in order of appearance.

    7, 7.0 and "7" name the same group, and a row with no name is a group of its own.
    """
    distinct, places = factorise(names.tolist(), "groups")
    _, code_of_distinct = factorise([as_text(name).strip() for name in distinct], "groups")
    unnamed = np.array([_is_no_name(name) for name in distinct])[places]
    spare_codes = len(names) + own_groups(len(names))
    return connect(np.where(unnamed, spare_codes, code_of_distinct[places]))


def _is_no_name(name: object) -> bool:
    """Return whether a group's name is missing. Any text is a name, even "NA"."""
    return not isinstance(name, str) and is_missing(name)


def connect(groups: Ints, links: Ints | None = None) -> Ints:
    """Merge the groups of linked rows, and return the groups numbered in order of appearance.

    `links` [2, pairs] holds the positions of the two rows in each pair.
    """
    if links is not None and links.size:
        count = int(groups.max()) + 1
        graph = scipy.sparse.coo_array((np.ones(links.shape[1]), groups[links]), (count, count))
        _, components = scipy.sparse.csgraph.connected_components(graph, directed=False)
        groups = components[groups]
    _, first_row, places = np.unique(groups, return_index=True, return_inverse=True)
    rank_by_first_row = np.argsort(np.argsort(first_row))
    return np.asarray(rank_by_first_row[places])


def first_rows(groups: Ints) -> Ints:
    """Return the position of each group's first row, as [groups]."""
    return np.unique(groups, return_index=True)[1]


def joined(groups: Ints, others: Ints) -> Ints:
    """Return the smallest groups that keep together all rows that either grouping does."""
    links_to_first_row = np.array([first_rows(others)[others], np.arange(len(others))])
    return connect(groups, links_to_first_row)


def hold_out(groups: Ints, share: float, rng: np.random.Generator) -> Flags:
    """Return a mask [rows] of the rows in a random `share` of the groups."""
    count = int(groups.max()) + 1
    return np.asarray(rng.permutation(count)[groups] < round(share * count))
