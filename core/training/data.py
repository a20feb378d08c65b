"""The training set and its bootstrap replicas, which ensembles trained together share."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.rows import factorise
from demur.core.data.schema import Schema
from demur.core.data.target import Target
from demur.core.errors import InputError


@dataclass(frozen=True)
class TrainingSet:
    schema: Schema
    target: Target
    cells: Floats
    y: Array  # class positions, or values
    weights: Floats  # float32, with mean 1
    groups: Ints  # 0 to groups - 1
    unlabelled: Floats | None = None

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> "TrainingSet":
        weights = self.weights[rows]
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        return TrainingSet(
            self.schema,
            self.target,
            self.cells[rows],
            self.y[rows],
            weights / weights.mean(),
            groups,
            self.unlabelled,
        )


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


def row_weights(sample_weight: Any, rows: int) -> Floats:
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


def draw_replicas(groups: Ints, members: int, rng: np.random.Generator) -> Ints:
    """How often each row is in each replica, [members, rows]. Groups are drawn whole.

    The bootstrap is balanced: every group is drawn `members` times in all, so that no row is
    trained on much more than another and nearly all are out of bag about equally often.
    """
    count = int(groups.max()) + 1
    if members < 3:  # balanced, these would leave no row out of bag twice
        draws = rng.integers(count, size=members * count, dtype=np.int32)
    else:
        draws = rng.permutation(np.tile(np.arange(count, dtype=np.int32), members))
    counts = [np.bincount(part, minlength=count) for part in draws.reshape(members, count)]
    return np.array(counts, np.int32)[:, groups]


def hold_out(groups: Ints, share: float, rng: np.random.Generator) -> Flags:
    count = int(groups.max()) + 1
    return np.asarray(rng.permutation(count)[groups] < round(share * count))
