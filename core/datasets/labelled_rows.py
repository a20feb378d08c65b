"""Rows that are given to judge or to change a model, with what ties them together."""

from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demur.core.arrays import Array, Ints
from demur.core.data.cells import as_text, fold, is_missing
from demur.core.data.encoding import encode
from demur.core.data.groups import checked_groups, group_codes, joined, own_groups
from demur.core.data.kinds.identifier import identifier_text, stem_of
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import as_table
from demur.core.data.traces import nested_traces
from demur.core.datasets.copies import row_hashes
from demur.core.datasets.dependence import Dependence
from demur.core.datasets.entity_candidates import run_numbers
from demur.core.datasets.gaps import refuse_known_codes
from demur.core.datasets.identifiers import names_an_entity
from demur.core.datasets.ties import copies_among
from demur.core.datasets.timeline import periods
from demur.core.errors import InputError
from demur.core.ranges import PERIODS, Clusters
from demur.core.tasks import Regression
from demur.core.tasks.target import Target, label_column, name_of

_FEWEST_PERIODS = 4  # fewer tell nothing of how the figures vary over time


@dataclass(frozen=True)
class LabelledRows:
    """Encoded rows, with their outcomes if those are known, and their groups and periods."""

    rows: Rows
    y: Array | None
    clusters: Clusters = field(default_factory=Clusters)
    groups: Array | None = None  # each row's group, as the user wrote it
    grouped_by: str | None = None  # the column that the groups came from
    independent: bool = False  # the user says that nothing ties them, to each other or to training
    fresh: bool = False  # the user says that no ensemble was trained on them

    def __len__(self) -> int:
        return len(self.rows)

    def take(self, rows: Array) -> "LabelledRows":
        """Return the rows at these positions, or under this mask, with renumbered clusters."""
        clusters = self.clusters.take(rows)
        return replace(
            self,
            rows=self.rows[rows],
            y=None if self.y is None else self.y[rows],
            clusters=Clusters.of(clusters.groups, clusters.periods),
            groups=None if self.groups is None else self.groups[rows],
        )


def read_labelled_rows(
    schema: Schema,
    target: Target,
    dependence: Dependence,
    X: Any,
    y: Any,
    groups: Any = None,
    independent: bool = False,
) -> LabelledRows:
    """Encode a user's rows and any labels for a model, and find what ties the rows together.

    `groups` has a value for each row, or names a column of X. By default the groups are in the
    column, stem or runs that training went by, or else in one that is named like an entity. With
    `independent`, nothing is looked for.
    """
    rows = encode(schema, X)
    if not len(rows):
        raise InputError("There are no rows. Give some.")
    outcomes = None if y is None else target.encode(y, len(rows))
    if outcomes is not None and isinstance(target, Regression):
        refuse_known_codes(outcomes, target, schema)

    grouped_by, group_values = None, None
    if isinstance(groups, str):
        grouped_by, group_values = groups, _UserColumns(schema, X, rows).values(groups)
    elif groups is not None:
        grouped_by, group_values = name_of(groups), checked_groups(groups, len(rows))
    elif dependence.runs and not independent:
        grouped_by, group_values = dependence.grouped_by, _runs_of(schema, rows, dependence)
    elif not independent:
        columns = _UserColumns(schema, X, rows)
        label_names = [target.column, *columns.holding_labels(y)]
        grouped_by = groups_column(dependence.grouped_by, schema, columns.names, label_names)
        if grouped_by is not None:
            group_values = columns.values(grouped_by)
        is_unsent = group_values is not None and all(map(is_missing, group_values.tolist()))
        if is_unsent and grouped_by in schema.identifier_names:
            grouped_by, group_values = None, None
    if group_values is not None and grouped_by in schema.stems:
        group_values = _stems_of(group_values, schema.stems[grouped_by])

    codes = own_groups(len(rows)) if group_values is None else group_codes(group_values)
    if outcomes is not None and not independent:
        codes = joined(codes, copies_among(schema, rows.cells, outcomes, target, dependence.time))
    row_periods = None if independent else _periods_of(schema, rows, dependence.time)
    clusters = Clusters.of(codes, row_periods)
    return LabelledRows(rows, outcomes, clusters, group_values, grouped_by, independent)


def groups_column(
    grouped_by: str | None, schema: Schema, names: Collection[str], label_names: Iterable[str]
) -> str | None:
    """Return which of a table's columns holds the groups, when the user has named none.

    That is `grouped_by`, by which the model's training went. Failing that, it is the first that is
    named like an entity and is no input. A column of labels is never taken for the groups.
    """
    labels = {fold(name) for name in label_names}
    if grouped_by in names and fold(str(grouped_by)) not in labels:
        return grouped_by
    inputs = schema.positions.exact
    for name in names:
        if name not in inputs and names_an_entity(str(name)) and fold(name) not in labels:
            return name
    return None


def named_groups(schema: Schema, X: Any, rows: Rows, groups: Any) -> Array:
    """Return each row's group, from `groups` itself or from the column of X that it names."""
    if isinstance(groups, str):
        groups = _UserColumns(schema, X, rows).values(groups) if len(rows) else []
    return checked_groups(groups, len(rows))


def columns_by(schema: Schema, X: Any, rows: Rows, by: Any) -> dict[str, list[Any]]:
    """Return the columns by which figures are to be sliced, each with a value for every row.

    `by` names one or several columns of X, or holds the values of one, or maps names to values.
    """
    if isinstance(by, str):
        columns = {by: _UserColumns(schema, X, rows).values(by)}
    elif isinstance(by, list | tuple) and len(by) != len(rows):
        user_columns = _UserColumns(schema, X, rows)
        columns = {str(name): user_columns.values(str(name)) for name in by}
    elif isinstance(by, Mapping):
        columns = dict(by)
    else:
        columns = {name_of(by) or "slice": by}
    for name, values in columns.items():
        if np.shape(values) != (len(rows),):
            raise InputError(f"{name!r} needs one value for each of the {len(rows):,} rows.")
    return {str(name): list(np.asarray(values)) for name, values in columns.items()}


def _runs_of(schema: Schema, rows: Rows, dependence: Dependence) -> Ints:
    """Return each row's group, from the columns that stayed constant together in training."""
    cells = rows.cells[:, [schema.names.index(name) for name in dependence.runs]]
    if dependence.knows_entities:
        return np.unique(row_hashes(cells), return_inverse=True)[1]
    return run_numbers(cells)


def _stems_of(names: Array, tokens: tuple[int, ...]) -> Array:
    """Return the stem of each name, or None where it is missing."""
    texts = map(identifier_text, names.tolist())
    return np.array([text and stem_of(text, tokens) for text in texts], object)


def _periods_of(schema: Schema, rows: Rows, time: str | None) -> Ints | None:
    """Return each row's period by the column `time`, or None if there are too few periods."""
    if not time:
        return None
    row_periods = periods(rows.cells[:, schema.names.index(time)], PERIODS)
    return row_periods if row_periods.max() + 1 >= _FEWEST_PERIODS else None


class _UserColumns:
    """The columns of a user's X by name, whether or not the model reads them.

    `rows` is the same X, encoded, and has at least one row.
    """

    def __init__(self, schema: Schema, X: Any, rows: Rows) -> None:
        self._schema = schema
        self._rows = rows
        are_records = isinstance(X, list) and isinstance(X[0], dict)
        self._records = X if are_records else None
        self._columns = X[0] if are_records else _columns_of(schema, X)

    @property
    def names(self) -> list[str]:
        """The names of X's columns, and then those of the model's inputs."""
        return [*self._columns, *self._schema.names]

    def values(self, name: str) -> Array:
        """Return a column as an array of objects, or raise an error if there is no such."""
        if name not in self._columns:
            if name not in self._schema.names:
                raise InputError(f"The rows have no column {name!r} to group them by.")
            column = self._schema.names.index(name)
            return np.array(self._rows.values(self._schema, column), object)
        if self._records is None:
            return np.array(self._columns[name], object)
        values = [row.get(name) if isinstance(row, dict) else None for row in self._records]
        return np.array(values, object)

    def holding_labels(self, y: Any) -> list[str]:
        """Return the columns that are named like an entity, but have the labels `y` in them."""
        entity_names = [name for name in self._columns if names_an_entity(str(name))]
        if y is None or not entity_names:
            return []
        labels = [as_text(label) for label in label_column(y, len(self._rows)).tolist()]
        return [
            name
            for name in entity_names
            if [as_text(value) for value in self.values(name).tolist()] == labels
        ]


def _columns_of(schema: Schema, X: Any) -> dict[str, Any]:
    """Return, by name, those columns of a frame, an array or a signal that can be told."""
    if isinstance(X, Mapping):
        return dict(X)
    if schema.signal and (traces := nested_traces(X)):
        return dict(zip(traces.extras.names or (), traces.extras.columns, strict=True))
    if isinstance(X, Rows) or (isinstance(X, list) and not schema.unused):
        return {}
    table = as_table(X)
    if table.names and schema.named:
        return dict(zip(table.names, table.columns, strict=True))
    if len(table.columns) == schema.full_width:
        return {name: table.columns[position] for name, position in schema.unused.items()}
    return {}
