"""One view of arrays, lists and data frames, without importing a data frame library."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core.arrays import Array, Ints
from demur.core.data.cells import as_number
from demur.core.data.frames import is_frame, read_frame
from demur.core.errors import CellTypeError, InputError

_MOST_NAMES_IN_ERROR = 8  # further absent columns are only counted


@dataclass(frozen=True)
class Table:
    """A user's rows, column by column, before they are encoded."""

    names: list[str] | None  # None if the columns have none
    columns: Array | list[Array]  # one array [columns, rows], or a list if their types differ
    rows: int
    categorical: frozenset[int] = frozenset()  # the columns that were declared as categories

    def take(self, rows: Array) -> "Table":
        """Return a table of the rows at these positions."""
        columns: Array | list[Array]
        if isinstance(self.columns, np.ndarray):
            columns = self.columns[:, rows]
        else:
            columns = [column[rows] for column in self.columns]
        return Table(self.names, columns, len(rows), self.categorical)


def as_table(X: Any) -> Table:
    """Return a frame, a list of dicts, a list of lists or an array as a `Table`."""
    if isinstance(X, Table):
        return X
    if hasattr(type(X), "toarray"):
        raise CellTypeError("demur does not take sparse matrices: pass X.toarray().")
    if is_frame(X):
        return _from_frame(X)
    if isinstance(X, list | tuple) and X and isinstance(X[0], dict):
        return _from_records(X)
    return _from_array(X)


def _from_frame(frame: Any) -> Table:
    """Return a table of a pandas, polars or Arrow frame."""
    names, columns = read_frame(frame)
    check_distinct(names)
    if isinstance(columns, np.ndarray):
        return Table(names, columns, columns.shape[1])
    # As objects, complex numbers are refused by their column's name, and only if it is used.
    arrays = [
        values.astype(object) if values.dtype.kind == "c" else values for values, _ in columns
    ]
    declared = frozenset(j for j, column in enumerate(columns) if column.declared)
    return Table(names, arrays, len(arrays[0]) if arrays else 0, declared)


def _from_records(records: Sequence[Any]) -> Table:
    """Return a table of dicts. The keys of the first are its columns."""
    check_same_keys(records)
    names = list(records[0])
    rows = [[record[name] for name in names] for record in records]
    return Table(names, _object_array(rows, len(names)).T, len(records))


def _from_array(X: Any) -> Table:
    """Return a table of a two-dimensional array, a structured array, or a list of rows."""
    field_names = getattr(X.dtype, "names", None) if getattr(X, "ndim", 0) == 1 else None
    if field_names:
        return Table(list(field_names), [unmasked(X[name]) for name in field_names], len(X))
    if isinstance(X, list | tuple) and X:
        X = [unmasked(row) for row in X]
        if isinstance(X[0], list | tuple):
            X = _object_array(X, len(X[0]))
    try:
        array = np.asarray(unmasked(X))
    except ValueError:
        raise InputError("The rows differ in shape. Give each as a list of its values.") from None
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D array of rows by columns, got {array.ndim}D. "
            "Reshape your data: one row is [row], and one column is X.reshape(-1, 1)."
        )
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported: pass the real and imaginary parts apart.")
    return Table(None, array.T, len(array))


def _object_array(rows: Sequence[Any], width: int) -> Array:
    """Return the rows as objects [rows, width], even if a value is itself a list."""
    for row_number, row in enumerate(rows, 1):
        if not hasattr(row, "__len__") or len(row) != width:
            length = len(row) if hasattr(row, "__len__") else 1
            raise InputError(f"Row {row_number} has {length} values, but row 1 has {width}.")
    values = np.fromiter((value for row in rows for value in row), object, len(rows) * width)
    return values.reshape(len(rows), width)


def unmasked(values: Any) -> Any:
    """Turn the masked values of a masked array into missing ones. Return anything else as it is."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if values.dtype.kind == "f":
        return values.filled(np.nan)
    if values.dtype.kind in "Mm":
        return values.filled(values.dtype.type("NaT", "s"))
    is_masked = np.ma.getmaskarray(values)
    if not is_masked.any():
        return values.data
    objects = values.data.astype(object)
    objects[is_masked] = None
    return objects


def check_same_keys(records: Sequence[Any], first_row: int = 1) -> None:
    """Refuse the first record that is no dict, or that lacks a key of the first record."""
    for row_number, record in enumerate(records, first_row):
        absent = [name for name in records[0] if not isinstance(record, dict) or name not in record]
        if absent:
            raise missing_columns(absent, f"Row {row_number}")


def missing_columns(names: list[str], where: str) -> InputError:
    """Return the error for columns that are absent from `where`, such as "Row 3"."""
    listed = ", ".join(map(repr, names[:_MOST_NAMES_IN_ERROR]))
    if len(names) > _MOST_NAMES_IN_ERROR:
        listed += f" and {len(names) - _MOST_NAMES_IN_ERROR} more"
    noun = "columns" if len(names) > 1 else "column"
    return InputError(
        f"{where} lacks the {noun} {listed}. "
        "Send every column, with null or an empty cell where the value is missing."
    )


def check_distinct(names: list[str]) -> None:
    """Refuse column names of which two are the same."""
    if len(set(names)) < len(names):
        repeated, _ = Counter(names).most_common(1)[0]
        raise InputError(f"Two columns are called {repeated!r}. Give each its own name.")


def numbered_order(labels: list[str]) -> list[int] | None:
    """Return the positions of labels that only count the columns, sorted by their numbers.

    Labels count the columns if they are 0, 1, 2 in any order, or any numbers that rise, such as
    wavelengths. Other labels give None.
    """
    numbers = []
    for label in labels:
        number = as_number(label)
        if number is None:
            return None
        numbers.append(number)
    counting = list(range(len(labels)))
    order = sorted(counting, key=numbers.__getitem__)
    numbers_rise = order == counting
    return order if numbers_rise or sorted(numbers) == counting else None


def factorise(items: list[Any], name: str, first_row: int = 1) -> tuple[list[Any], Ints]:
    """Return the distinct items in order of appearance, and each item's place among them.

    Items of different types, such as True and 1, are distinct. Bytes are returned as text. An
    item that no column can hold is refused, naming the column `name` and counting rows from
    `first_row`.
    """
    place_of: dict[tuple[type, Any], int] = {}
    try:
        places = [place_of.setdefault((type(item), item), len(place_of)) for item in items]
    except TypeError:  # an item cannot be hashed
        row = next(row for row, item in enumerate(items) if type(item).__hash__ is None)
        if items[row] is np.ma.masked:
            with_gaps = [None if item is np.ma.masked else item for item in items]
            return factorise(with_gaps, name, first_row)
        raise CellTypeError(
            f"Row {first_row + row}, column {name!r}: the argument must be a string or a number, "
            f"not {type(items[row]).__name__}."
        ) from None
    distinct = [item for _, item in place_of]
    for place, item in enumerate(distinct):
        if isinstance(item, complex):
            raise _unsupported("Complex data", name, first_row + places.index(place))
        if isinstance(item, bytes):
            try:
                distinct[place] = item.decode()
            except UnicodeError:
                raise _unsupported("Binary data", name, first_row + places.index(place)) from None
    return distinct, np.array(places, np.int64)


def _unsupported(what: str, name: str, row_number: int) -> InputError:
    """Return the error for a value that is neither a real number nor text."""
    return InputError(
        f"Row {row_number}, column {name!r}: {what} not supported. "
        "Give numbers or UTF-8 text, or leave the column out."
    )
