"""What ties a table's rows together: an identifier that repeats, copies, or a time."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import compress
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.data.cells import as_text, date_text, quoted
from demur.core.data.frames import is_row_names
from demur.core.data.groups import are_shared, checked_groups, group_codes, joined, own_groups
from demur.core.data.rows import UNSEEN, Rows
from demur.core.data.schema import DATE, TEXT, Schema
from demur.core.datasets.copies import find_copies, first_of_equal
from demur.core.datasets.identifiers import (
    Columns,
    find_identifiers,
    is_identifier,
    names_an_entity,
)
from demur.core.datasets.timeline import find_time
from demur.core.errors import OptionError
from demur.core.records import Record, require
from demur.core.tasks.target import name_of

UNNAMED = "group"
_LEAST_GROUPS = 8
_MOST_COPIES, _AGREEING = 20, 0.97


@dataclass(frozen=True)
class Dependence(Record):
    """The reading that a model took of its training rows. Its figures are for such new rows."""

    grouped_by: str | None = None
    copies: bool = False
    time: str | None = None
    until: float | None = None  # the last time, as a cell
    found: bool = False  # whether demur took any of this from the rows, unasked

    @property
    def ties(self) -> list[str]:
        ties = (f"groups by {self.grouped_by!r}", "copies", f"time by {self.time!r}")
        return list(compress(ties, (self.grouped_by, self.copies, self.time)))

    def check(self, schema: Schema) -> None:
        if self.time is not None:
            require(self.time in schema.names and self.until is not None, "a time needs a column")
            dated = schema.kinds[schema.names.index(self.time)] == DATE
            require(not dated or abs(self.until or 0) < 1e7, "dates must be real")

    def last_time(self, schema: Schema) -> str:
        assert self.time is not None and self.until is not None
        dated = schema.kinds[schema.names.index(self.time)] == DATE
        return date_text(self.until) if dated else as_text(self.until)

    def sentences(self, schema: Schema) -> list[str]:
        told = []
        if self.grouped_by:
            told.append(
                f"Rows that share {self.grouped_by!r} are kept together, so the figures are for "
                f"rows with a new {self.grouped_by!r}."
            )
        if self.copies:
            told.append(
                "Many rows are copies or near copies of others. They are kept together, so the "
                "figures are for rows that have no such twin in training."
            )
        if self.time:
            told.append(
                f"{self.time!r} is the rows' time, so the figures are for the period after "
                f"{self.last_time(schema)}."
            )
        return told


class SplitOptions(NamedTuple):
    """What the user says of the rows."""

    groups: Any = None  # a value for each row, or a column's name
    time: str | int | None = None
    independent: bool = False  # look for nothing beyond those two
    inputs: Collection[str] = ()  # columns that are inputs, whatever they look like
    grouped_by: str | None = None  # the name of `groups`, if they carry none


class DetectedTies(NamedTuple):
    dependence: Dependence
    groups: Ints
    names: Array | None  # each row's value of `grouped_by`, if that is a column's name
    identifiers: list[int]  # the columns that are no inputs


def read_dependence(
    schema: Schema, rows: Rows, y: Array, classes: bool, hints: SplitOptions
) -> DetectedTies:
    columns, time = _as_columns(schema, rows), _time_column(schema, rows, hints)
    free = {j for j, name in enumerate(schema.names) if j != time and name not in hints.inputs}
    free -= set(schema.free_text_columns)
    compared = [] if hints.independent else [j for j in _describing(columns) if j != time]
    name, values = _named_groups(schema, rows, hints)
    given = values is not None
    if not (hints.independent or given or schema.signal):
        distinct = first_of_equal(columns.cells[:, compared or [0]])
        for j in find_identifiers(columns, y, classes, distinct):
            if j in free and _can_resample(group_codes(columns.cells[:, j]), y, classes):
                name, values = schema.names[j], _values(schema, rows, j)
                break
    own = own_groups(len(rows)) if values is None else group_codes(values)
    name = name if are_shared(own) else None
    compared = [j for j in compared if schema.names[j] != name]
    copies = find_copies(columns.cells[:, compared], columns.is_text[compared], y, classes)
    wider = joined(own, _with_copied_texts(copies, schema, rows.cells, y))
    copied = wider.max() < 0.99 * own.max() and _can_resample(wider, y, classes)
    groups = wider if copied else own
    dependence = Dependence(
        name,
        bool(copied),
        None if time is None else schema.names[time],
        None if time is None else float(np.nanmax(rows.cells[:, time])),
        found=bool(copied or (name and not given) or (time is not None and hints.time is None)),
    )
    if schema.signal:
        unused = [j for j, other in enumerate(schema.names) if other == name]
    else:
        unused = _identifiers(columns, own if name else groups, name, given)
    unused = sorted({*unused, *(j for j in free if is_row_names(schema.names[j]))})
    names = None if name in (None, UNNAMED) else values
    return DetectedTies(dependence, groups, names, [j for j in unused if j in free])


def _with_copied_texts(groups: Ints, schema: Schema, cells: Floats, y: Array) -> Ints:
    """Equal free texts are copies if they have one outcome, which a stock phrase does not."""
    for j in schema.free_text_columns:
        _, first, codes, sizes = np.unique(
            cells[:, j], return_index=True, return_inverse=True, return_counts=True, equal_nan=False
        )
        rows = own_groups(len(y))
        original = np.where(sizes[codes] <= _MOST_COPIES, first[codes], rows)
        if (later := original != rows).any() and np.mean((y[original] == y)[later]) > _AGREEING:
            groups = joined(groups, np.unique(original, return_inverse=True)[1])
    return groups


def _as_columns(schema: Schema, rows: Rows) -> Columns:
    """With a code for every text, also for those that the schema left out."""
    cells = rows.cells.copy() if schema.categories else rows.cells
    for j in schema.of_kind(TEXT).tolist():
        texts, codes = list(schema.categories[schema.names[j]]), cells[:, j]
        if rows.unseen is not None and (unseen := codes <= UNSEEN).any():
            rare, places = np.unique(rows.unseen[unseen, j], return_inverse=True)
            codes[unseen] = len(texts) + places
            texts += rare.tolist()
        present = ~np.isnan(codes)
        codes[present] = np.argsort(np.argsort(np.array(texts, object)))[codes[present].astype(int)]
    return Columns(schema.names, cells, schema.kinds == TEXT)


def _values(schema: Schema, rows: Rows, j: int) -> Array:
    return np.array(rows.values(schema, j), object)


def _find(schema: Schema, option: str, name: str | int) -> int:
    place = name if isinstance(name, int) else schema.positions.find(str(name))
    if place is None or not 0 <= place < len(schema.names):
        raise OptionError(f"{option} names {quoted(name)}, which is not a column of the rows.")
    return place


def _time_column(schema: Schema, rows: Rows, hints: SplitOptions) -> int | None:
    if hints.time is None:
        return None if hints.independent else find_time(schema, rows.cells)
    j = _find(schema, "time", hints.time)
    times = rows.cells[~np.isnan(rows.cells[:, j]), j]
    if schema.signal or schema.kinds[j] == TEXT or len(np.unique(times)) < 2:
        raise OptionError(
            f"{schema.names[j]!r} cannot be the time: that is a table's column of dates or "
            "numbers, with at least two values."
        )
    return j


def _named_groups(
    schema: Schema, rows: Rows, hints: SplitOptions
) -> tuple[str | None, Array | None]:
    if hints.groups is None:
        return None, None
    if isinstance(hints.groups, str):
        j = _find(schema, "groups", hints.groups)
        return schema.names[j], checked_groups(_values(schema, rows, j), len(rows))
    name = hints.grouped_by or name_of(hints.groups) or UNNAMED
    return name, checked_groups(hints.groups, len(rows))


def _describing(columns: Columns) -> list[int]:
    """Without row numbers and the like, in which even copies differ."""
    width = len(columns.names)
    suspects = np.flatnonzero(columns.is_text | (columns.cells[:32] % 1 == 0).all(axis=0))[:256]

    def numbers_rows(j: int) -> bool:
        values = columns.cells[:, j]
        return is_identifier(
            columns.names[j], values.astype(object) if columns.is_text[j] else values
        )

    return sorted({*range(width)} - {j for j in suspects.tolist() if numbers_rows(j)})


def _identifiers(columns: Columns, groups: Ints, name: str | None, given: bool) -> list[int]:
    """The column of the groups, unless it is an amount, and any other name for them."""
    if not are_shared(groups):
        return []

    def is_one(j: int) -> bool:
        if columns.names[j] == name:
            return given or columns.is_label(j)
        if given and (columns.cells[:8, j] % 1 == 0).all() and columns.is_label(j):
            return bool((group_codes(columns.cells[:, j]) == groups).all()) and _are_many(groups)
        return False

    def is_alias(j: int) -> bool:
        if not (columns.is_text[j] or columns.is_named(j)) or not _are_many(groups):
            return False
        present = ~np.isnan(columns.cells[:, j])
        codes = columns.codes(j)[present]
        values, pairs = (
            len(np.unique(one)) for one in (codes, codes * len(groups) + groups[present])
        )
        return groups.max() / 2 < values < len(codes) and pairs <= 1.02 * values

    return [j for j in range(len(columns.names)) if is_one(j) or is_alias(j)]


def _are_many(groups: Ints) -> bool:
    return bool(groups.max() + 1 >= _LEAST_GROUPS)


def _can_resample(groups: Ints, y: Array, classes: bool) -> bool:
    """Not if the groups are few, or are the classes themselves."""
    if not _are_many(groups) or np.bincount(groups).max() > len(groups) / 4:
        return False
    if not classes:
        return True
    spread = np.bincount(np.unique(y * len(y) + groups) // len(y))
    return bool(np.mean(spread[y] >= 3) > 0.5)


def groups_column(grouped_by: str | None, schema: Schema, names: Collection[str]) -> str | None:
    """Which of a table's columns holds the groups of rows that are given to a model."""
    if grouped_by in names:
        return grouped_by
    return next((n for n in names if names_an_entity(str(n)) and n not in schema.names), None)


def copies_among(schema: Schema, cells: Floats, y: Array, classes: bool, time: str | None) -> Ints:
    """The groups of copies among rows that are given to a model."""
    columns = Columns(schema.names, cells, schema.kinds == TEXT)
    compared = [j for j in _describing(columns) if schema.names[j] != time]
    groups = find_copies(cells[:, compared], columns.is_text[compared], y, classes)
    groups = _with_copied_texts(groups, schema, cells, y)
    return groups if _can_resample(groups, y, classes) else own_groups(len(cells))
