"""Detect what ties rows together: the groups of one entity, copies, and a time."""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.data.groups import are_shared, checked_groups, group_codes, joined, own_groups
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.datasets.coded_table import CodedTable
from demur.core.datasets.copies import find_copies, first_of_equal, with_copied_texts
from demur.core.datasets.dependence import UNNAMED, Dependence, SplitOptions, find_column
from demur.core.datasets.entities import find_entity_columns
from demur.core.datasets.timeline import find_time
from demur.core.errors import OptionError
from demur.core.tasks import Regression, Target
from demur.core.tasks.target import name_of

_FEWEST_GROUPS = 8  # fewer cannot be resampled
_LARGEST_GROUP = 0.25  # of the rows; a member that left out a larger one would lack too much
_FEWEST_GROUPS_OF_A_CLASS = 3  # with fewer, to leave out a group is nearly to leave out the class
_MOST_GROUPS_LEFT = 0.99  # copies that join fewer of the groups are not worth a word
_MOST_GROUPS_PER_ALIAS = 1.02  # leaves room for a few slips in another name for the groups
_FIRST_ROWS = 8  # a fraction among these spares a closer look at a column


class DetectedTies(NamedTuple):
    """What ties the rows of a training table together."""

    dependence: Dependence
    groups: Ints  # for each row; copies share a group too
    copy_groups: Ints  # for each row, from copies alone
    group_names: Array | None  # each row's value of the column that the groups come from
    identifiers: list[int]  # the columns that only name the groups, and so are no inputs


class _Entities(NamedTuple):
    """Whom the rows are about."""

    name: str | None = None  # of the column; None unless some rows share a value
    values: Array | None = None  # for each row
    from_user: bool = False


def detect_ties(
    schema: Schema, rows: Rows, y: Array, target: Target, options: SplitOptions
) -> DetectedTies:
    """Take the groups and the time that `options` name, and look for the ties that they do not."""
    table = CodedTable.of(schema, rows)
    time = _time_column(schema, rows, options)
    fixed_inputs = {j for j, name in enumerate(schema.names) if name in options.inputs}
    fixed_inputs |= set(schema.free_text_columns)
    if time is not None:
        fixed_inputs.add(time)
    compared = [] if options.independent else [j for j in table.describing_columns() if j != time]

    entities = _Entities()
    if options.groups is not None:
        entities = _entities_from_user(schema, rows, options)
    elif not options.independent and not schema.signal:
        column = _entity_column(table, y, target, compared, fixed_inputs)
        if column is not None:
            entities = _Entities(schema.names[column], _values(schema, rows, column))
    entity_groups = (
        own_groups(len(rows)) if entities.values is None else group_codes(entities.values)
    )
    if not are_shared(entity_groups):
        entities = _Entities(from_user=entities.from_user)

    compared = [j for j in compared if schema.names[j] != entities.name]
    copy_groups = _copy_groups(table, compared, rows.cells[:, schema.free_text_columns], y, target)
    groups = joined(entity_groups, copy_groups)
    copies_matter = groups.max() < _MOST_GROUPS_LEFT * entity_groups.max()
    has_copies = bool(copies_matter and _can_resample(groups, y, target))
    if not has_copies:
        groups = entity_groups
        copy_groups = own_groups(len(rows))

    if schema.signal:
        identifiers = [j for j, name in enumerate(schema.names) if name == entities.name]
    else:
        identifiers = _columns_naming(table, entity_groups if entities.name else groups, entities)
    found_entities = bool(entities.name) and not entities.from_user
    found_time = time is not None and options.time is None
    dependence = Dependence(
        grouped_by=entities.name,
        copies=has_copies,
        time=None if time is None else schema.names[time],
        until=None if time is None else float(np.nanmax(rows.cells[:, time])),
        found=has_copies or found_entities or found_time,
    )
    group_names = None if entities.name == UNNAMED else entities.values
    return DetectedTies(
        dependence,
        groups,
        copy_groups,
        group_names,
        [j for j in identifiers if j not in fixed_inputs],
    )


def copies_among(schema: Schema, cells: Floats, y: Array, target: Target, time: str | None) -> Ints:
    """Return a group for each of the rows that are given to a model, which copies share."""
    table = CodedTable.as_encoded(schema, cells)
    compared = [j for j in table.describing_columns() if schema.names[j] != time]
    groups = _copy_groups(table, compared, cells[:, schema.free_text_columns], y, target)
    return groups if _can_resample(groups, y, target) else own_groups(len(cells))


def _time_column(schema: Schema, rows: Rows, options: SplitOptions) -> int | None:
    """Return the position of the time that the user named, or of one that the table shows."""
    if options.time is None:
        return None if options.independent else find_time(schema, rows.cells)
    column = find_column(schema.names, "time", options.time)
    times = rows.cells[~np.isnan(rows.cells[:, column]), column]
    if schema.signal or schema.column_kinds[column].is_text or len(np.unique(times)) < 2:
        raise OptionError(
            f"{schema.names[column]!r} cannot be the time: that is a table's column of dates or "
            "numbers, with at least two values."
        )
    return column


def _entities_from_user(schema: Schema, rows: Rows, options: SplitOptions) -> _Entities:
    """Read the groups that the user gave, as values or as the name of a column."""
    if isinstance(options.groups, str):
        column = find_column(schema.names, "groups", options.groups)
        name = schema.names[column]
        values = _values(schema, rows, column)
    else:
        name = options.grouped_by or name_of(options.groups) or UNNAMED
        values = options.groups
    return _Entities(name, checked_groups(values, len(rows)), from_user=True)


def _entity_column(
    table: CodedTable, y: Array, target: Target, compared: list[int], fixed_inputs: set[int]
) -> int | None:
    """Return the likeliest column to mark entities by which the rows can be resampled, if any.

    Rows that are equal in the `compared` columns count once.
    """
    distinct_rows = first_of_equal(table.cells[:, compared or [0]])
    for column in find_entity_columns(table, y, target, distinct_rows):
        if column in fixed_inputs:
            continue
        if _can_resample(group_codes(table.cells[:, column]), y, target):
            return column
    return None


def _values(schema: Schema, rows: Rows, column: int) -> Array:
    """Return a column as the user wrote it, in an array of objects."""
    return np.array(rows.values(schema, column), object)


def _copy_groups(
    table: CodedTable, compared: list[int], text_hashes: Floats, y: Array, target: Target
) -> Ints:
    """Group the rows that are copies in the `compared` columns, or have the same free text."""
    groups = find_copies(table.cells[:, compared], table.is_text[compared], y, target)
    return with_copied_texts(groups, text_hashes, y)


def _columns_naming(table: CodedTable, groups: Ints, entities: _Entities) -> list[int]:
    """Return the column that the groups come from, and any column that is another name for them.

    A measurement that happens to mark the groups, such as a date of birth, is not among them.
    """
    if not are_shared(groups):
        return []
    columns = []
    for column, name in enumerate(table.names):
        is_source = name == entities.name and (entities.from_user or table.may_hold_names(column))
        is_copy = entities.from_user and _equals_groups(table, column, groups)
        if is_source or is_copy or _is_alias(table, column, groups):
            columns.append(column)
    return columns


def _equals_groups(table: CodedTable, column: int, groups: Ints) -> bool:
    """Say whether a column holds names that part the rows exactly as `groups` do."""
    starts_whole = (table.cells[:_FIRST_ROWS, column] % 1 == 0).all()
    if not (starts_whole and _are_many(groups) and table.may_hold_names(column)):
        return False
    return bool((group_codes(table.cells[:, column]) == groups).all())


def _is_alias(table: CodedTable, column: int, groups: Ints) -> bool:
    """Say whether a column has nearly a value for each group, as a name beside a number has."""
    if not (table.is_text[column] or table.has_identifier_name(column)) or not _are_many(groups):
        return False
    present = ~np.isnan(table.cells[:, column])
    codes = table.codes(column)[present]
    value_count = len(np.unique(codes))
    pair_count = len(np.unique(codes * len(groups) + groups[present]))
    covers_most_groups = groups.max() / 2 < value_count < len(codes)
    return bool(covers_most_groups and pair_count <= _MOST_GROUPS_PER_ALIAS * value_count)


def _are_many(groups: Ints) -> bool:
    """Say whether there are enough groups to resample."""
    return bool(groups.max() + 1 >= _FEWEST_GROUPS)


def _can_resample(groups: Ints, y: Array, target: Target) -> bool:
    """Say whether members can leave out whole groups: they are many, small and not the classes."""
    if not _are_many(groups) or np.bincount(groups).max() > _LARGEST_GROUP * len(groups):
        return False
    if isinstance(target, Regression):
        return True
    class_and_group_pairs = np.unique(y * len(y) + groups)
    groups_per_class = np.bincount(class_and_group_pairs // len(y))
    return bool(np.mean(groups_per_class[y] >= _FEWEST_GROUPS_OF_A_CLASS) > 0.5)
