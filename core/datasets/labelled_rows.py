"""Rows that are given to judge or to change a model, with what ties them together."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demur.core.arrays import Array
from demur.core.data.encoding import encode
from demur.core.data.groups import checked_groups, group_codes, joined, own_groups
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import as_table
from demur.core.data.traces import nested_traces
from demur.core.datasets.dependence import Dependence, copies_among, groups_column
from demur.core.datasets.timeline import periods
from demur.core.errors import InputError
from demur.core.ranges import PERIODS, Clusters
from demur.core.tasks.target import Target, name_of


@dataclass(frozen=True)
class LabelledRows:
    rows: Rows
    y: Array | None
    clusters: Clusters = field(default_factory=Clusters)
    groups: Array | None = None  # as they were given
    grouped_by: str | None = None  # the column that they came from
    independent: bool = False  # the user says that nothing ties them, to each other or to training
    fresh: bool = False  # the user says that no ensemble was trained on them

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, which: Array) -> "LabelledRows":
        y, groups = (None if one is None else one[which] for one in (self.y, self.groups))
        clusters = self.clusters.take(which)
        clusters = Clusters.of(clusters.groups, clusters.periods)
        return replace(self, rows=self.rows[which], y=y, clusters=clusters, groups=groups)


def read_labelled_rows(
    schema: Schema,
    target: Target,
    dependence: Dependence,
    X: Any,
    y: Any,
    groups: Any = None,
    independent: bool = False,
) -> LabelledRows:
    """`groups` are values or a column's name. By default, the column that training went by."""
    rows = encode(schema, X)
    if not len(rows):
        raise InputError("There are no rows. Give some.")
    outcomes = None if y is None else target.encode(y, len(rows))
    name, values = None, None
    if groups is not None and not isinstance(groups, str):
        name, values = name_of(groups), checked_groups(groups, len(rows))
    elif groups is not None or not independent:
        name, values = _column(schema, dependence, X, rows, groups)
    codes, stretches = own_groups(len(rows)) if values is None else group_codes(values), None
    if not independent:
        if outcomes is not None:
            classes = not target.regression
            codes = joined(
                codes, copies_among(schema, rows.cells, outcomes, classes, dependence.time)
            )
        if dependence.time:
            stretches = periods(rows.cells[:, schema.names.index(dependence.time)], PERIODS)
            stretches = stretches if stretches.max() >= 3 else None  # or they tell nothing
    return LabelledRows(rows, outcomes, Clusters.of(codes, stretches), values, name, independent)


def named_groups(schema: Schema, X: Any, rows: Rows, groups: Any) -> Array:
    """From values, or from the name of a column of X."""
    if isinstance(groups, str):
        groups = _column(schema, Dependence(), X, rows, groups)[1] if len(rows) else []
    return checked_groups(groups, len(rows))


def columns_by(schema: Schema, X: Any, rows: Rows, by: Any) -> dict[str, list[Any]]:
    """`by` names a column of X or several, or holds the values, alone or by name."""
    if isinstance(by, str) or (isinstance(by, list | tuple) and len(by) != len(rows)):
        names = [by] if isinstance(by, str) else by
        by = {str(name): _column(schema, Dependence(), X, rows, str(name))[1] for name in names}
    columns = by if isinstance(by, Mapping) else {name_of(by) or "slice": by}
    for name, values in columns.items():
        if np.shape(values) != (len(rows),):
            raise InputError(f"{name!r} needs one value for each of the {len(rows):,} rows.")
    return {str(name): list(np.asarray(values)) for name, values in columns.items()}


def _column(
    schema: Schema, dependence: Dependence, X: Any, rows: Rows, wanted: str | None
) -> tuple[str | None, Array | None]:
    columns: dict[str, Any] = {}
    if isinstance(X, Mapping):
        columns = dict(X)
    elif isinstance(X, list) and isinstance(X[0], dict):
        name = wanted or groups_column(dependence.grouped_by, schema, X[0])
        if name and name in X[0]:
            columns[name] = [row.get(name) if isinstance(row, dict) else None for row in X]
    elif schema.signal and (traces := nested_traces(X)):
        columns = dict(zip(traces.extras.names or (), traces.extras.columns, strict=True))
    elif not isinstance(X, Rows | list) or (isinstance(X, list) and schema.unused):
        table = as_table(X)
        if table.names and schema.named:
            columns = dict(zip(table.names, table.columns, strict=True))
        elif len(table.columns) == schema.full_width:
            columns = {name: table.columns[j] for name, j in schema.unused.items()}
    name = wanted or groups_column(dependence.grouped_by, schema, [*columns, *schema.names])
    if name in columns:
        return name, np.array(columns[name], object)
    if name in schema.names:
        return name, np.array(rows.values(schema, schema.names.index(name)), object)
    if wanted:
        raise InputError(f"The rows have no column {wanted!r} to group them by.")
    return None, None
