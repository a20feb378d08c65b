"""Decide which role each column of a training table has, for Python and the commands alike.

There are two steps. `assign_roles` judges each column by itself, before the table has a schema: it
is an input, free text, an identifier, a saved index or empty. Then `ties.detect_ties` compares the
rows to find their groups and their time, and `settle_roles` says which columns are left out.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array
from demur.core.data.frames import is_row_names
from demur.core.data.kinds.free_text import is_free_text
from demur.core.data.kinds.identifier import parts_of
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.identifiers import is_identifier, names_an_entity
from demur.core.datasets.spellings import one_spelling
from demur.core.datasets.ties import DetectedTies
from demur.core.datasets.typed_values import TypedColumn, typed_columns
from demur.core.errors import InputError

_LISTED_COLUMNS = 8  # more would drown the message that lists them


class Role(StrEnum):
    """What a column is to a model. The time is an input like any other."""

    INPUT = "input"
    FREE_TEXT = "free text"
    GROUPS = "groups"
    WEIGHTS = "weights"
    IGNORED = "ignored"
    IDENTIFIER = "identifier"
    INDEX = "index"
    EMPTY = "empty"

    @property
    def is_input(self) -> bool:
        """Whether the model learns from a column with this role."""
        return self in (Role.INPUT, Role.FREE_TEXT)

    @property
    def reason(self) -> str:
        """Why a column with this role is left out, in words that follow the column's name."""
        return _REASONS[self]


_REASONS = {
    Role.GROUPS: "names the groups",
    Role.WEIGHTS: "holds the weights",
    Role.IGNORED: "is ignored",
    Role.IDENTIFIER: "looks like an identifier",
    Role.INDEX: "holds a saved index or row names",
    Role.EMPTY: "has no values",
}


@dataclass(frozen=True)
class ColumnOptions:
    """What the user, or the table's file, says about its columns. Every name is exact."""

    declared: Mapping[str, Role] = field(default_factory=dict)  # groups, weights, or ignored
    inputs: Collection[str] = ()  # inputs whatever they look like, such as the time
    categories: Collection[str] = ()  # inputs that are not free text
    free_text: Collection[str] = ()
    find_free_text: bool = True  # whether other columns may be free text too
    saved_index: Collection[str] = ()  # beyond those whose names say so
    file_only: Collection[str] = ()  # columns that new rows will lack, such as blank margins
    find_groups: bool = True  # whether the rows' groups are still to be looked for
    signal: bool = False  # whether every column that is not among `inputs` is a sample
    from_file: bool = False  # whether a file's reader has typed and tidied the cells

    def is_wanted(self, name: str) -> bool:
        """Say whether the user asked for this column as an input."""
        return name in self.inputs or name in self.categories or name in self.free_text


@dataclass(frozen=True)
class ColumnRoles:
    """The roles that a table's columns have by themselves. Any other column is an input."""

    left_out: Mapping[str, Role] = field(default_factory=dict)
    free_text: tuple[str, ...] = ()
    # The columns that are gone from the table, with their positions in a row that has them.
    removed: Mapping[str, int] = field(default_factory=dict)
    # The columns that look like identifiers, and stay because the table has no names.
    suspects: tuple[str, ...] = ()
    # The columns as they were given, since to an identifier "007" is not 7.
    as_written: Mapping[str, Array] = field(default_factory=dict)


class AssignedTable(NamedTuple):
    """A table's inputs, with the identifiers that may still mark its groups, and all the roles."""

    table: Table
    roles: ColumnRoles


def needs_values(name: str, declared: Role | None) -> bool:
    """Say whether `assign_roles` needs the values of a column, given any role that the user gave.

    An identifier that is ignored as an input still ties its rows together, and the groups' column
    stays to tell a row's situation.
    """
    return declared in (None, Role.GROUPS) or (declared is Role.IGNORED and names_an_entity(name))


def assign_roles(table: Table, options: ColumnOptions, notes: list[str]) -> AssignedTable:
    """Give each column its role, remove those of no further use, and mend rare spellings.

    A table in memory loses no column if it has no names to keep one by, or would have no input
    left. Remarks for the user are added to `notes`.
    """
    columns = typed_columns(table, options.free_text, options.from_file)
    roles = {column.name: _role_of(column, options) for column in columns}
    has_inputs = any(role.is_input for role in roles.values())
    suspects: tuple[str, ...] = ()
    if not options.from_file and (table.names is None or not has_inputs):
        if has_inputs:
            suspects = tuple(name for name, role in roles.items() if role is Role.IDENTIFIER)
        roles = {name: role if role.is_input else Role.INPUT for name, role in roles.items()}

    left_out = dict(options.declared)
    left_out |= {name: role for name, role in roles.items() if not role.is_input}
    if options.from_file and not has_inputs:
        raise _nothing_left(left_out)
    group_candidates = [
        column.name
        for column in columns
        if column.name in left_out and _may_mark_groups(column, left_out[column.name], options)
    ]
    if options.signal:  # its rows are not compared, so the first such name decides
        left_out |= dict.fromkeys(group_candidates[:1], Role.GROUPS)
        group_candidates = []

    names = [column.name for column in columns]
    removed = left_out.keys() - group_candidates
    remaining = [position for position, name in enumerate(names) if name not in removed]
    texts = _tidy_texts(columns, roles, notes)
    free_text = tuple(name for name, role in roles.items() if role is Role.FREE_TEXT)
    as_written = {} if options.from_file else dict(zip(names, table.columns, strict=True))
    places = _places_in_rows(removed, names, options)
    return AssignedTable(
        _rebuilt(table, remaining, texts),
        ColumnRoles(left_out, free_text, places, suspects, as_written),
    )


def settle_roles(
    roles: ColumnRoles, schema: Schema, ties: DetectedTies, options: SplitOptions
) -> dict[str, Role]:
    """Return the role of each column that is left out, once the rows' ties are known."""
    left_out = dict(roles.left_out)
    for column, name in enumerate(schema.names):
        is_stray_index = is_row_names(name) and name not in (*options.inputs, *schema.free_text)
        if column in ties.identifiers or is_stray_index:
            left_out.setdefault(name, Role.IDENTIFIER)
    if ties.dependence.grouped_by in left_out:
        left_out[ties.dependence.grouped_by] = Role.GROUPS
    if ties.dependence.time is not None:  # the time is an input, whatever it looks like
        left_out.pop(ties.dependence.time, None)
    return left_out


def _role_of(column: TypedColumn, options: ColumnOptions) -> Role:
    """Judge one column by what the user said, its name and its values."""
    name = column.name
    if name in options.declared:
        return options.declared[name]
    if column.is_empty():
        return Role.EMPTY
    if name in options.free_text:
        return Role.FREE_TEXT
    is_wanted = options.is_wanted(name)
    if not is_wanted and (name in options.saved_index or is_row_names(name)):
        return Role.INDEX
    if options.signal:
        return Role.INPUT if is_wanted else _role_beside_samples(column)
    is_categorical = column.is_categorical or name in options.categories
    if column.is_text and not is_categorical and is_free_text(name, column.values.tolist()):
        return Role.FREE_TEXT if options.find_free_text else Role.INPUT
    if not is_wanted and is_identifier(name, column.values):
        return Role.IDENTIFIER
    return Role.INPUT


def _role_beside_samples(column: TypedColumn) -> Role:
    """Judge a column of a signal's table, which is a sample unless it is an identifier."""
    if names_an_entity(column.name) or is_identifier(column.name, column.values):
        return Role.IDENTIFIER
    if column.values.dtype.kind != "f":
        raise InputError(
            f"Under --signal every column is a sample, but {column.name!r} does not hold "
            "numbers. Leave it out with --ignore, or make it a further input with --use."
        )
    return Role.INPUT


def _may_mark_groups(column: TypedColumn, role: Role, options: ColumnOptions) -> bool:
    """Say whether a column that is no input may still be where the rows' groups are found."""
    if role is Role.GROUPS and not options.signal:
        return column.has_repeats() and not column.is_empty()
    if not options.find_groups or column.is_empty():
        return False
    if options.signal and not names_an_entity(column.name):
        return False
    if role is Role.INDEX and column.values.dtype.kind == "M":  # dates name no entity
        return False
    if role is Role.IDENTIFIER and column.is_text and not options.signal:
        first_name = next(name for name in column.values if name)
        if len(parts_of(first_name)) > 1:  # its stem may repeat
            return True
    return column.has_repeats()


def _nothing_left(left_out: Mapping[str, Role]) -> InputError:
    """Return the error for a table with no input, which says what became of its columns."""
    listed = list(left_out.items())[:_LISTED_COLUMNS]
    reasons = "".join(f" {name!r}: {role}." for name, role in listed)
    return InputError(f"No column is left to learn from.{reasons}")


def _tidy_texts(
    columns: list[TypedColumn], roles: Mapping[str, Role], notes: list[str]
) -> dict[int, Array]:
    """Return the columns of text by position, with any slips in the categories mended."""
    texts = {}
    for position, column in enumerate(columns):
        if not column.is_text:
            continue
        if roles[column.name] is Role.INPUT:
            texts[position] = one_spelling(column.name, column.values, notes)
        else:
            texts[position] = column.values
    return texts


def _places_in_rows(
    removed: Collection[str], names: list[str], options: ColumnOptions
) -> dict[str, int]:
    """Return where the `removed` columns stand in a new row that has all the table's columns."""
    row_names = [name for name in names if name not in removed or name not in options.file_only]
    return {name: position for position, name in enumerate(row_names) if name in removed}


def _rebuilt(table: Table, positions: list[int], texts: Mapping[int, Array]) -> Table:
    """Return the table's columns at `positions`, with `texts` in place of those it had."""
    names = None if table.names is None else [table.names[j] for j in positions]
    categorical = frozenset(
        new_position
        for new_position, j in enumerate(positions)
        if j in table.categorical or j in texts
    )
    if isinstance(table.columns, np.ndarray) and not texts:
        columns = (
            table.columns if len(positions) == len(table.columns) else table.columns[positions]
        )
        return Table(names, columns, table.rows, categorical)
    arrays = [texts.get(j, table.columns[j]) for j in positions]
    if all(values.dtype.kind == "f" for values in arrays):  # one array is encoded much faster
        return Table(names, np.array(arrays), table.rows, categorical)
    return Table(names, arrays, table.rows, categorical)
