"""Labelled rows, ready to train on."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.data.inference import infer_schema, infer_signal_schema
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import as_table
from demur.core.datasets.dependence import Dependence, SplitOptions, read_dependence
from demur.core.datasets.provenance import Provenance
from demur.core.datasets.timeline import Timeline
from demur.core.errors import InputError, OptionError
from demur.core.tasks import Classification, Regression, Target


@dataclass(frozen=True)
class TrainingSet:
    schema: Schema
    target: Target
    cells: Floats
    y: Array  # class positions, or values
    weights: Floats  # float32, with mean 1
    groups: Ints  # 0 to groups - 1
    unlabelled: Rows | None = None
    dependence: Dependence = field(default_factory=Dependence)
    group_names: Array | None = None  # the values of the column that the groups come from
    timeline: Timeline | None = None
    unseen: Array | None = None  # as in `Rows`

    def __len__(self) -> int:
        return len(self.y)

    @property
    def rows(self) -> Rows:
        return Rows(self.cells, self.unseen)

    @property
    def times(self) -> Floats | None:
        return None if self.timeline is None else self.cells[:, self.timeline.column]

    @property
    def provenance(self) -> Provenance:
        tied, names = self.dependence, self.group_names
        return Provenance.of(self.cells, tied.copies, tied.grouped_by, names)

    def take(self, rows: Array) -> "TrainingSet":
        weights = self.weights[rows]
        groups = np.unique(self.groups[rows], return_inverse=True)[1]
        cells, y, weights = self.cells[rows], self.y[rows], weights / weights.mean()
        timeline = self.timeline
        timeline = timeline and replace(timeline, end=float(np.nanmax(cells[:, timeline.column])))
        names = None if self.group_names is None else self.group_names[rows]
        taken = replace(self, cells=cells, y=y, weights=weights, groups=groups)
        unseen = None if self.unseen is None else self.unseen[rows]
        return replace(taken, group_names=names, timeline=timeline, unseen=unseen)

    def without(self, columns: list[int]) -> "TrainingSet":
        if len(columns) == len(self.schema.names):
            names = ", ".join(map(repr, self.schema.names[:8]))
            raise InputError(f"No column is left to learn from, without the identifier {names}.")
        if not columns:
            return self
        schema, timeline = self.schema.without(columns), self.timeline
        if timeline:
            column = schema.names.index(self.schema.names[timeline.column])
            timeline = replace(timeline, column=column)
        cells = np.ascontiguousarray(np.delete(self.cells, columns, axis=1))
        unseen = None if self.unseen is None else np.delete(self.unseen, columns, axis=1)
        return replace(self, schema=schema, cells=cells, timeline=timeline, unseen=unseen)


def _timeline(cells: Floats, column: int) -> Timeline:
    return Timeline(column, float(np.nanmax(cells[:, column])))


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
    hints: SplitOptions | None = None,
    prose: Collection[str] | None = None,
    channels: Sequence[str] = (),
) -> TrainingSet:
    if prose if signal else channels:
        raise OptionError("prose is for tables, and channels for signal=True.")
    if signal:
        schema, rows = infer_signal_schema(X, channels)
    else:
        schema, rows = infer_schema(as_table(X), prose=prose)
    target, outcomes = (Regression if regression else Classification).infer(y, len(rows))
    weights = _row_weights(sample_weight, len(rows))
    read = read_dependence(schema, rows, outcomes, not regression, hints or SplitOptions())
    time = read.dependence.time
    data = TrainingSet(
        schema,
        target,
        rows.cells,
        outcomes,
        weights,
        read.groups,
        dependence=read.dependence,
        group_names=read.names,
        timeline=None if time is None else _timeline(rows.cells, schema.names.index(time)),
        unseen=rows.unseen,
    ).without(read.identifiers)
    data = data if weights.all() else data.take(weights > 0)
    if data.groups.max() == 0:
        raise InputError("There is only 1 sample or group, and resampling needs at least two.")
    if not regression and data.y.min() == data.y.max():
        raise InputError("Only one class has rows with any weight, so there is nothing to learn.")
    return data
