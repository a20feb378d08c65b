"""Labelled rows that are ready to train on, and the one way in which they are made."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.data.embeddings import TrainingEmbeddings
from demur.core.data.identifiers import as_identifier
from demur.core.data.inference import infer_schema, infer_signal_schema
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import Table, as_table
from demur.core.datasets.column_names import names_a_person
from demur.core.datasets.dependence import Dependence, SplitOptions, find_column
from demur.core.datasets.gaps import refuse_coded_outcomes, with_gap_codes
from demur.core.datasets.provenance import Provenance
from demur.core.datasets.roles import (
    ColumnOptions,
    ColumnRoles,
    Role,
    assign_roles,
    settle_roles,
)
from demur.core.datasets.spellings import one_spelling
from demur.core.datasets.ties import DetectedTies, detect_ties
from demur.core.datasets.timeline import Timeline
from demur.core.datasets.typed_values import column_names
from demur.core.datasets.weights import row_weights
from demur.core.errors import InputError, OptionError
from demur.core.tasks import Classification, Regression, Target
from demur.core.tasks.target import name_of

_UNNAMED_TARGET = "y"  # what errors and `use` call labels that have no name
_LISTED_COLUMNS = 8  # more would drown the message that lists them


@dataclass(frozen=True)
class TrainingSet:
    """Encoded rows with their outcomes, their weights, and what ties them together."""

    schema: Schema
    target: Target
    cells: Floats  # [rows, columns]
    y: Array  # class positions, or values
    weights: Floats  # float32, with mean 1
    groups: Ints  # for each row, numbered from 0; entities and copies are joined
    copy_groups: Ints  # the same from copies alone; without copies, each row has its own
    unlabelled: Rows | None = None  # further rows, for the learners that can use them
    dependence: Dependence = field(default_factory=Dependence)
    group_names: Array | None = None  # the values of the column that the groups come from
    timeline: Timeline | None = None
    unseen: Array | None = None  # as in `Rows`
    left_out: Mapping[str, Role] = field(default_factory=dict)  # the columns that are no inputs
    notes: tuple[str, ...] = ()  # remarks for the user on how a table in memory was read
    # The columns whose cells together name a row's entity. Empty if a new row cannot show it.
    entity_columns: tuple[int, ...] = ()
    entity_is_person: bool = False  # whether its name says so, and `use` does not name it
    embeddings: TrainingEmbeddings | None = None  # of its free text, if an encoder is to read it
    weightless_rows: int = 0  # how many were left out for their weight of 0

    def __len__(self) -> int:
        return len(self.y)

    @property
    def rows(self) -> Rows:
        """The rows as a model reads them."""
        return Rows(self.cells, self.unseen)

    @property
    def has_weights(self) -> bool:
        """Whether some rows count for more than others."""
        return bool(self.weights.min() < self.weights.max())

    @property
    def times(self) -> Floats | None:
        """Each row's time, or None if the rows have none."""
        return None if self.timeline is None else self.cells[:, self.timeline.column]

    @property
    def provenance(self) -> Provenance:
        """The fingerprints by which these rows and their groups can be recognised later."""
        dependence = self.dependence
        cells = self.cells
        if self.schema.identifier_columns:  # a row is the same whether or not it has them
            cells = cells[:, self.schema.input_columns]
        return Provenance.of(cells, dependence.copies, dependence.grouped_by, self.group_names)

    def take(self, rows: Array) -> "TrainingSet":
        """Return the rows at these positions, or under this mask, as a set of their own.

        Their weights are rescaled, their groups renumbered, and their timeline ends with them.
        """
        cells = self.cells[rows]
        weights = self.weights[rows]
        timeline = self.timeline
        if timeline is not None:
            timeline = replace(timeline, end=float(np.nanmax(cells[:, timeline.column])))
        return replace(
            self,
            cells=cells,
            y=self.y[rows],
            weights=weights / weights.mean(),
            groups=np.unique(self.groups[rows], return_inverse=True)[1],
            copy_groups=np.unique(self.copy_groups[rows], return_inverse=True)[1],
            group_names=None if self.group_names is None else self.group_names[rows],
            timeline=timeline,
            unseen=None if self.unseen is None else self.unseen[rows],
        )

    def without(self, columns: list[int]) -> "TrainingSet":
        """Return the set without the columns at these positions, which its schema calls unused."""
        if set(self.schema.input_columns) <= set(columns):
            names = ", ".join(map(repr, self.schema.names[:_LISTED_COLUMNS]))
            raise InputError(f"No column is left to learn from, without the identifier {names}.")
        if not columns:
            return self
        schema = self.schema.without(columns)
        timeline = self.timeline
        if timeline is not None:
            time_name = self.schema.names[timeline.column]
            timeline = replace(timeline, column=schema.names.index(time_name))
        cells = np.ascontiguousarray(np.delete(self.cells, columns, axis=1))
        unseen = None if self.unseen is None else np.delete(self.unseen, columns, axis=1)
        entity_columns: tuple[int, ...] = ()
        if set(self.entity_columns).isdisjoint(columns):
            names_left = schema.names
            entity_columns = tuple(
                names_left.index(self.schema.names[j]) for j in self.entity_columns
            )
        return replace(
            self,
            schema=schema,
            cells=cells,
            timeline=timeline,
            unseen=unseen,
            entity_columns=entity_columns,
        )


def training_set(
    X: Any,
    y: Any,
    *,
    task: type[Target] = Classification,
    signal: bool = False,
    sample_weight: Any = None,
    hints: SplitOptions | None = None,
    prose: Collection[str] | None = None,
    channels: Sequence[str] = (),
) -> TrainingSet:
    """Make a training set from rows and labels in memory, as an estimator's `fit` gets them.

    `prose` names the columns of free text; with None they are told by their cells. `channels`
    names those of a `signal`.
    """
    hints = hints or SplitOptions()
    roles = ColumnRoles(free_text=tuple(prose or ()))
    notes: list[str] = []
    target_name = name_of(y) or _UNNAMED_TARGET
    if not signal:
        X = as_table(X)
        if X.rows and len(X.columns):  # the schema refuses any other
            options, hints = _options_for(X, hints, prose, target_name)
            X, roles = assign_roles(X, options, notes)
    labels = _respelt_labels(y, notes) if task is Classification else y
    data = assemble_training_set(
        X,
        labels,
        roles,
        hints,
        task=task,
        signal=signal,
        sample_weight=sample_weight,
        channels=channels,
        target_name=target_name,
    )
    notes += [
        f"{name!r} looks like an identifier, but is an input, since the columns have no names. "
        "If it only numbers the rows, leave it out."
        for name in roles.suspects
        if name in data.schema.input_names and name != data.dependence.time
    ]
    return replace(data, target=replace(data.target, name=name_of(y)), notes=tuple(notes))


def assemble_training_set(
    X: Any,
    y: Any,
    roles: ColumnRoles,
    hints: SplitOptions,
    *,
    task: type[Target],
    signal: bool = False,
    sample_weight: Any = None,
    channels: Sequence[str] = (),
    target_name: str = _UNNAMED_TARGET,
) -> TrainingSet:
    """Make a training set from a table whose columns have their `roles`, or from a signal.

    It encodes the rows and labels, detects the rows' ties, and leaves out the columns that are no
    inputs and the rows that have no weight.
    """
    schema, rows = _encoded(X, roles, signal, channels)
    schema, rows = with_gap_codes(schema, rows, as_given={*hints.inputs, *roles.left_out})
    target, outcomes = task.infer(y, len(rows))
    weights = row_weights(sample_weight, len(rows))
    if task is Regression and target_name not in hints.inputs:
        refuse_coded_outcomes(outcomes[weights > 0], target_name, schema)
    ties = detect_ties(schema, rows, outcomes, target, hints, roles.left_out)
    left_out = settle_roles(roles, schema, ties, hints)
    entity_columns = _entity_columns(schema, ties, roles)
    entity_names = [schema.names[j] for j in entity_columns]
    if entity_names and entity_names[0] in left_out:
        column = entity_columns[0]
        values = roles.as_written.get(entity_names[0])
        if values is None:
            values = np.array(rows.values(schema, column), object)
        schema, rows = as_identifier(schema, rows, column, values, ties.entities.tokens)
        del left_out[entity_names[0]]
    elif len(entity_names) == 1 and entity_names[0] in schema.categories:
        schema = replace(schema, entity=entity_names[0])
    timeline = None
    if ties.dependence.time is not None and ties.dependence.until is not None:
        timeline = Timeline(schema.names.index(ties.dependence.time), ties.dependence.until)
    data = TrainingSet(
        schema,
        target,
        rows.cells,
        outcomes,
        weights,
        ties.groups,
        ties.copy_groups,
        dependence=replace(ties.dependence, knows_entities=bool(entity_columns)),
        group_names=ties.group_names,
        timeline=timeline,
        unseen=rows.unseen,
        left_out=left_out,
        entity_columns=entity_columns,
        entity_is_person=any(
            names_a_person(name) and name not in hints.inputs for name in entity_names
        ),
    )
    data = data.without([j for j, name in enumerate(schema.names) if name in data.left_out])
    if not weights.all():
        data = replace(data.take(weights > 0), weightless_rows=int(np.sum(weights == 0)))
    if data.groups.max() == 0:
        raise InputError("There is only 1 sample or group, and resampling needs at least two.")
    if isinstance(target, Classification) and data.y.min() == data.y.max():
        raise InputError("Only one class has rows with any weight, so there is nothing to learn.")
    return data


def _entity_columns(schema: Schema, ties: DetectedTies, roles: ColumnRoles) -> tuple[int, ...]:
    """Return the columns that tell a new row's entity. An ignored column or an index does not."""
    columns = ties.entities.columns
    if any(roles.left_out.get(schema.names[j]) in (Role.IGNORED, Role.INDEX) for j in columns):
        return ()
    return columns


def _options_for(
    table: Table, hints: SplitOptions, prose: Collection[str] | None, target_name: str
) -> tuple[ColumnOptions, SplitOptions]:
    """Turn the settings of `fit` into options for a table's columns, and for its ties.

    Both name each column exactly, so that they still hold once other columns are removed.
    """
    names = column_names(table)
    for name in prose or ():
        if name not in names:
            raise OptionError(f"prose names {name!r}, which is not a column of the rows.")
    inputs = [
        target_name if column == target_name else names[find_column(names, "use", column)]
        for column in hints.inputs
    ]
    hints = hints._replace(inputs=tuple(inputs))
    if hints.time is not None:
        time = names[find_column(names, "time", hints.time)]
        hints = hints._replace(time=time)
        inputs.append(time)
    declared = {}
    if isinstance(hints.groups, str):
        position = find_column(names, "groups", hints.groups)
        hints = hints._replace(groups=table.columns[position], grouped_by=names[position])
        if names[position] not in inputs and table.names is not None:
            declared[names[position]] = Role.GROUPS
    options = ColumnOptions(
        declared=declared,
        inputs=inputs,
        free_text=prose or (),
        find_free_text=prose is None,
        find_groups=hints.groups is None and not hints.independent,
    )
    return options, hints


def _respelt_labels(y: Any, notes: list[str]) -> Any:
    """Return labels of text with their rare spellings mended, and any other labels as they are."""
    if isinstance(y, np.ma.MaskedArray):
        return y
    labels = np.array(y, object) if isinstance(y, list | tuple) else np.asarray(y)
    if labels.dtype.kind not in "OUT" or not all(isinstance(label, str) for label in labels.flat):
        return y
    return one_spelling(name_of(y) or "label", labels.ravel(), notes).reshape(labels.shape)


def _encoded(
    X: Any, roles: ColumnRoles, signal: bool, channels: Sequence[str]
) -> tuple[Schema, Rows]:
    """Infer the schema of a table or a signal, and encode its rows."""
    if (signal and roles.free_text) or (channels and not signal):
        raise OptionError("prose is for tables, and channels for signal=True.")
    if signal:
        return infer_signal_schema(X, channels)
    schema, rows = infer_schema(X, prose=roles.free_text)
    # Rows that are sent by position may still have the removed columns.
    return replace(schema, unused=dict(roles.removed)), rows
