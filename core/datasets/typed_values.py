"""Bring a table's columns into one form, so that a frame and its file are judged alike."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array
from demur.core.data.cells import DAY, as_text, is_missing
from demur.core.data.inference import infer_schema
from demur.core.data.kinds import NUMBER
from demur.core.data.table import Table, factorise


class TypedColumn(NamedTuple):
    """A column whose array's type says what it holds.

    Numbers are floats, and text is objects with None if missing. Dates are `datetime64`, and other
    times are `timedelta64` or an array of strings.
    """

    name: str
    values: Array
    is_categorical: bool = False  # its owner gave it a type of categories, so it is no free text

    @property
    def is_text(self) -> bool:
        """Whether it holds categories or free text."""
        return self.values.dtype.kind == "O"

    def is_empty(self) -> bool:
        """Say whether every value is missing."""
        if self.values.dtype.kind in "OU":
            return not any(self.values)
        return bool(np.isnan(self.values[0]) and np.isnan(self.values).all())

    def has_repeats(self) -> bool:
        """Say whether any two rows have the same value."""
        return len(set(self.values.tolist())) < len(self.values)


def column_names(table: Table) -> list[str]:
    """Return the names of a table's columns, which are x0, x1 and so on if it has none."""
    return table.names or [f"x{j}" for j in range(len(table.columns))]


def typed_columns(table: Table, free_text: Collection[str], from_file: bool) -> list[TypedColumn]:
    """Return a table's columns, typed. Those that are `from_file` already have their types.

    Only a file's strings, such as times of day or numbers with words among them, are still parsed.
    """
    columns = []
    for position, (name, values) in enumerate(zip(column_names(table), table.columns, strict=True)):
        if from_file:
            typed = _typed(name, values) if values.dtype.kind == "U" else values
            columns.append(TypedColumn(name, typed))
        elif position in table.categorical or name in free_text:
            columns.append(TypedColumn(name, _as_texts(name, values), is_categorical=True))
        else:
            columns.append(TypedColumn(name, _typed(name, values)))
    return columns


def _typed(name: str, values: Array) -> Array:
    """Return a column from memory in the type that its cells show, whatever type it has."""
    if values.dtype.kind in "fiub":
        return values.astype(np.float64, copy=False)
    if values.dtype.kind in "Mm":
        return values
    schema, rows = infer_schema(Table(names=[name], columns=[values], rows=len(values)), prose=None)
    kind, cells = schema.column_kinds[0], rows.cells[:, 0]
    if kind.is_text:
        return _as_texts(name, values)
    if kind is NUMBER:
        return cells
    if kind.is_timestamp:
        return np.asarray((cells * DAY * 1e6).astype("datetime64[us]"))
    return np.asarray((cells * 1e6).astype("timedelta64[us]"))


def _as_texts(name: str, values: Array) -> Array:
    """Return each value as text without padding, or None if it is missing."""
    distinct, places = factorise(values.tolist(), name)
    texts = [None if is_missing(value) else as_text(value).strip() for value in distinct]
    return np.asarray(np.array(texts, object)[places])
