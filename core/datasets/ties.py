"""Detect what ties rows together: the groups of one entity, copies, and a time.

Tied rows are not independent, so a member must be trained on all of a group or on none of it.
"""

from collections.abc import Callable, Collection
from functools import cache
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.data.groups import are_shared, checked_groups, group_codes, joined, own_groups
from demur.core.data.kinds import NUMBER
from demur.core.data.kinds.identifier import stem_of
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.datasets import column_names, entity_candidates
from demur.core.datasets.coded_table import CodedTable
from demur.core.datasets.copies import find_copies, with_copied_texts
from demur.core.datasets.dependence import UNNAMED, Dependence, SplitOptions, find_column
from demur.core.datasets.entity_candidates import Candidate, Source
from demur.core.datasets.entity_search import find_entity, names_the_copies, only_names
from demur.core.datasets.identifiers import has_fractions
from demur.core.datasets.probe import Probe
from demur.core.datasets.time_search import find_time
from demur.core.errors import OptionError
from demur.core.tasks import Regression, Target
from demur.core.tasks.target import name_of

_FEWEST_GROUPS = 8  # fewer cannot be resampled
_LARGEST_GROUP = 0.25  # of the rows; a member that left out a larger one would lack too much
_FEWEST_GROUPS_OF_A_CLASS = 3  # with fewer, to leave out a group is nearly to leave out the class
_MOST_GROUPS_LEFT = 0.99  # copies that join fewer of the groups are not worth a word
_MOST_GROUPS_PER_ALIAS = 1.02  # leaves room for a few slips in another name for the groups
_FIRST_ROWS = 8  # a fraction among these spares a closer look at a column


class Entities(NamedTuple):
    """Whom the rows are about. The default says that no two rows are about the same."""

    name: str | None = None  # of their column, or of several
    values: Array | None = None  # for each row
    columns: tuple[int, ...] = ()  # whose cells tell a row's entity; empty if none do
    is_input: bool = False  # whether those columns describe the entity, or only name it
    tokens: tuple[int, ...] | None = None  # the parts of a name that make its stem
    runs: tuple[str, ...] = ()  # the columns that stay constant together, if they are several
    from_user: bool = False


class DetectedTies(NamedTuple):
    """What ties the rows of a training table together."""

    dependence: Dependence
    entities: Entities
    groups: Ints  # for each row; copies share a group too
    copy_groups: Ints  # for each row, from copies alone
    identifiers: list[int]  # the columns that only name the groups, and so are no inputs

    @property
    def group_names(self) -> Array | None:
        """Each row's value of the column that the groups come from, if there is one."""
        has_column = self.entities.name != UNNAMED and not self.entities.runs
        return self.entities.values if has_column else None


def detect_ties(
    schema: Schema,
    rows: Rows,
    y: Array,
    target: Target,
    options: SplitOptions,
    left_out: Collection[str],
) -> DetectedTies:
    """Take the groups and the time that `options` name, and look for the ties that they do not.

    The `left_out` columns are no inputs, and are there only because they may mark the groups.
    """
    table = CodedTable.of(schema, rows)
    entities = Entities() if options.groups is None else _entities_from_user(schema, rows, options)
    inputs, free_texts = [], []
    if not options.independent:
        inputs = [j for j in table.describing_columns() if schema.names[j] not in left_out]
        free_texts = list(schema.free_text_columns)
    # A probe hashes every row, so it is built only when a search first calls for it.
    probe = cache(lambda: Probe(table, inputs, y, target))
    time = _time_column(schema, rows, options, entities, probe)

    compared = [
        j
        for j in inputs
        if j != time
        and schema.names[j] != entities.name
        and not column_names.names_an_id(schema.names[j])
    ]
    copy_groups = _copy_groups(table, compared, rows.cells[:, free_texts], y, target)
    chosen = None
    if options.groups is None and not options.independent and not schema.signal:
        candidates = [
            candidate
            for candidate in _candidates(schema, rows, table, compared, time, y, left_out)
            if _can_hold_entities(candidate, copy_groups, y, target)
        ]
        chosen = find_entity(table, candidates, copy_groups, probe)
    if chosen is not None:
        is_input = not only_names(table, chosen, probe)
        entities = _as_entities(chosen, schema, rows, is_input)
    entity_groups = (
        own_groups(len(rows)) if entities.values is None else group_codes(entities.values)
    )
    if not are_shared(entity_groups):
        entities = Entities(from_user=entities.from_user)

    groups = joined(entity_groups, copy_groups)
    if chosen is not None and entities.is_input and not names_the_copies(chosen, copy_groups):
        # The entity is a category, such as a town. Copies within one town join no two towns, but
        # still matter: that town's new rows will not be copies of its training rows.
        copies_matter = _has_fewer_groups(copy_groups, than=own_groups(len(rows)))
    else:
        copies_matter = _has_fewer_groups(groups, than=entity_groups)
    has_copies = copies_matter and _can_resample(groups, y, target)
    if not has_copies:
        groups = entity_groups
        copy_groups = own_groups(len(rows))

    if schema.signal:
        identifiers = [j for j, name in enumerate(schema.names) if name == entities.name]
    else:
        identifiers = _columns_naming(table, entity_groups if entities.name else groups, entities)
    wanted = {j for j, name in enumerate(schema.names) if name in options.inputs}
    identifiers = [j for j in identifiers if j not in {*wanted, *schema.free_text_columns, time}]
    dependence = Dependence(
        grouped_by=entities.name,
        copies=has_copies,
        time=None if time is None else schema.names[time],
        until=None if time is None else float(np.nanmax(rows.cells[:, time])),
        found=has_copies or chosen is not None or (time is not None and options.time is None),
        runs=entities.runs,
    )
    return DetectedTies(dependence, entities, groups, copy_groups, identifiers)


def copies_among(schema: Schema, cells: Floats, y: Array, target: Target, time: str | None) -> Ints:
    """Return a group for each of the rows that are given to a model, which copies share."""
    table = CodedTable.as_encoded(schema, cells)
    skipped = {time, *schema.identifier_names}
    compared = [j for j in table.describing_columns() if schema.names[j] not in skipped]
    groups = _copy_groups(table, compared, cells[:, schema.free_text_columns], y, target)
    return groups if _can_resample(groups, y, target) else own_groups(len(cells))


def _time_column(
    schema: Schema,
    rows: Rows,
    options: SplitOptions,
    entities: Entities,
    probe: Callable[[], Probe],
) -> int | None:
    """Return the position of the time that the user named, or of one that the table shows."""
    if options.time is None:
        if options.independent:
            return None
        columns = [j for j, name in enumerate(schema.names) if name != entities.name]
        return find_time(schema, rows.cells, columns, probe)
    column = find_column(schema.names, "time", options.time)
    times = rows.cells[~np.isnan(rows.cells[:, column]), column]
    if schema.signal or schema.column_kinds[column].is_text or len(np.unique(times)) < 2:
        raise OptionError(
            f"{schema.names[column]!r} cannot be the time: that is a table's column of dates or "
            "numbers, with at least two values."
        )
    return column


def _entities_from_user(schema: Schema, rows: Rows, options: SplitOptions) -> Entities:
    """Read the groups that the user gave, as values or as the name of a column."""
    if isinstance(options.groups, str):
        column = find_column(schema.names, "groups", options.groups)
        name = schema.names[column]
        values = checked_groups(_values(schema, rows, column), len(rows))
    else:
        name = options.grouped_by or name_of(options.groups) or UNNAMED
        values = checked_groups(options.groups, len(rows))
    columns: tuple[int, ...] = ()
    if name in schema.names and name not in schema.free_text and not schema.signal:
        column = schema.names.index(name)
        if np.array_equal(group_codes(_values(schema, rows, column)), group_codes(values)):
            columns = (column,)
    return Entities(name, values, columns, from_user=True)


def _candidates(
    schema: Schema,
    rows: Rows,
    table: CodedTable,
    compared: list[int],
    time: int | None,
    y: Array,
    left_out: Collection[str],
) -> list[Candidate]:
    """List all that may mark the rows' entities. What only follows the calendar does not."""
    columns = [
        j
        for j, (name, kind) in enumerate(zip(schema.names, schema.column_kinds, strict=True))
        if j != time
        and name not in schema.free_text
        and (kind.is_text or kind is NUMBER or kind.is_timestamp)
        and not column_names.names_the_calendar(name)
    ]
    candidates = list(entity_candidates.repeating_columns(table, columns))
    repeating = {candidate.columns[0] for candidate in candidates}
    for j in schema.text_columns:
        if schema.names[j] in left_out and j not in repeating:
            candidates += entity_candidates.stems(j, rows.values(schema, j))
    candidates += entity_candidates.runs(table, sorted({*columns} & {*compared}), y)
    if time is None:
        return candidates
    times = table.codes(time)
    return [candidate for candidate in candidates if not _follows(candidate, times)]


def _follows(candidate: Candidate, times: Ints) -> bool:
    """Say whether a candidate is a matter of time, as a price that holds for a month is.

    Then two entities never have rows at one time. An id may be so, if its times are fine.
    """
    if candidate.source not in (Source.AMOUNT, Source.RUNS):
        return False
    if not candidate.is_shown:
        return True
    pair_count = len(np.unique(candidate.codes * len(times) + times))
    time_count = int(times.max()) + 1
    return time_count < len(times) / 2 and pair_count <= _MOST_GROUPS_PER_ALIAS * time_count


def _can_hold_entities(candidate: Candidate, copy_groups: Ints, y: Array, target: Target) -> bool:
    """Say whether rows can be resampled by a candidate. Only an id may do so by parting copies."""
    groups = candidate.codes
    if candidate.source is not Source.ID and are_shared(copy_groups):
        groups = joined(groups, copy_groups)
    return _can_resample(groups, y, target)


def _as_entities(chosen: Candidate, schema: Schema, rows: Rows, is_input: bool) -> Entities:
    """Describe the entities that a candidate marks."""
    names = tuple(schema.names[j] for j in chosen.columns)
    if chosen.source is Source.RUNS:
        columns = chosen.columns if chosen.is_shown else ()
        return Entities(" + ".join(names), chosen.codes, columns, is_input, runs=names)
    values = _values(schema, rows, chosen.columns[0])
    if chosen.tokens:
        values = np.array([name and stem_of(name, chosen.tokens) for name in values], object)
    return Entities(names[0], values, chosen.columns, is_input, chosen.tokens)


def _values(schema: Schema, rows: Rows, column: int) -> Array:
    """Return a column as the user wrote it, in an array of objects."""
    return np.array(rows.values(schema, column), object)


def _copy_groups(
    table: CodedTable, compared: list[int], text_hashes: Floats, y: Array, target: Target
) -> Ints:
    """Group the rows that are copies in the `compared` columns, or have the same free text."""
    groups = find_copies(table.cells[:, compared], table.is_text[compared], y, target)
    return with_copied_texts(groups, text_hashes, y)


def _columns_naming(table: CodedTable, groups: Ints, entities: Entities) -> list[int]:
    """Return the column that the groups come from, and any column that is another name for them.

    There are none if the entities' own columns describe them, as a town or a date of birth does.
    """
    if not are_shared(groups) or entities.is_input:
        return []
    columns = []
    for column, name in enumerate(table.names):
        is_copy = entities.from_user and _equals_groups(table, column, groups)
        if name == entities.name or is_copy or _is_alias(table, column, groups):
            columns.append(column)
    return columns


def _equals_groups(table: CodedTable, column: int, groups: Ints) -> bool:
    """Say whether a column holds text or whole numbers that part the rows as `groups` do."""
    cells = table.cells[:, column]
    if has_fractions(cells[:_FIRST_ROWS]) or has_fractions(cells) or not _are_many(groups):
        return False
    return bool((group_codes(cells) == groups).all())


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


def _has_fewer_groups(groups: Ints, than: Ints) -> bool:
    """Say whether one grouping has markedly fewer groups than another. Both count from 0."""
    return bool(groups.max() < _MOST_GROUPS_LEFT * than.max())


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
