"""Labelled rows, ready to train on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.data.groups import group_codes
from demur.core.data.inference import infer_schema
from demur.core.data.schema import Schema
from demur.core.data.table import as_table
from demur.core.data.target import Target, infer_target, name_of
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
    grouped_by: str | None = None  # the groups' name, if any of them has several rows

    def __len__(self) -> int:
        return len(self.y)

    def take(self, rows: Array) -> "TrainingSet":
        weights = self.weights[rows]
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        cells, y, weights = self.cells[rows], self.y[rows], weights / weights.mean()
        return replace(self, cells=cells, y=y, weights=weights, groups=groups)


def _row_weights(sample_weight: Any, rows: int) -> Floats:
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


def training_set(
    X: Any,
    y: Any,
    *,
    regression: bool = False,
    signal: bool = False,
    sample_weight: Any = None,
    groups: Any = None,
) -> TrainingSet:
    table = as_table(X)
    schema, rows = infer_schema(table, signal)
    target, outcomes = infer_target(y, table.rows, regression)
    weights, codes = _row_weights(sample_weight, table.rows), group_codes(groups, table.rows)
    grouped_by = (name_of(groups) or "group") if codes.max() + 1 < len(codes) else None
    data = TrainingSet(schema, target, rows.cells, outcomes, weights, codes, None, grouped_by)
    data = data if weights.all() else data.take(weights > 0)
    if data.groups.max() == 0:
        raise InputError("There is only 1 sample or group, and resampling needs at least two.")
    if not regression and data.y.min() == data.y.max():
        raise InputError("Only one class has rows with any weight, so there is nothing to learn.")
    return data
