"""One view of arrays, lists and data frames, without importing a data frame library."""

from collections import Counter
from dataclasses import dataclass
from itertools import takewhile
from typing import Any

import numpy as np

from demur.core.arrays import Array
from demur.core.data.cells import as_number
from demur.core.data.frames import is_frame, read_frame
from demur.core.errors import CellTypeError, InputError


@dataclass(frozen=True)
class Table:
    """`columns` is a [columns, rows] array, or a list of arrays when their types differ."""

    names: list[str] | None
    columns: Array | list[Array]
    rows: int
    categorical: frozenset[int] = frozenset()  # columns that their owner declared as categories

    def take(self, rows: Array) -> "Table":
        columns = self.columns
        taken = columns[:, rows] if isinstance(columns, np.ndarray) else [c[rows] for c in columns]
        return Table(self.names, taken, len(rows), self.categorical)


def as_table(X: Any) -> Table:
    if isinstance(X, Table):
        return X
    if hasattr(type(X), "toarray"):
        raise CellTypeError("demur does not take sparse matrices: pass X.toarray().")
    if is_frame(X):
        return _from_frame(X)
    if isinstance(X, list | tuple) and X and isinstance(X[0], dict):
        names = list(X[0])
        return Table(names, _objects(_pick_cells(X, names), len(names)).T, len(X))
    return _from_array(X)


def _pick_cells(records: Any, names: list[str]) -> list[list[Any]]:
    for row, record in enumerate(records, 1):
        absent = [name for name in names if not isinstance(record, dict) or name not in record]
        if absent:
            raise missing_columns(absent, f"Row {row}")
    return [[record[name] for name in names] for record in records]


def missing_columns(names: list[str], where: str) -> InputError:
    listed = ", ".join(map(repr, names[:8])) + (f" and {len(names) - 8} more" * (len(names) > 8))
    return InputError(
        f"{where} lacks the column{'s' * (len(names) > 1)} {listed}. "
        "Send every column, with null or an empty cell where the value is missing."
    )


def check_distinct(names: list[str]) -> None:
    if len(set(names)) < len(names):
        twice = Counter(names).most_common(1)[0][0]
        raise InputError(f"Two columns are called {twice!r}. Give each its own name.")


def _objects(rows: Any, width: int) -> Array:
    """An array of exactly [rows, width], whatever the cells hold."""
    for number, row in enumerate(rows, 1):
        if not hasattr(row, "__len__") or len(row) != width:
            found = len(row) if hasattr(row, "__len__") else 1
            raise InputError(f"Row {number} has {found} values, but row 1 has {width}.")
    cells = np.fromiter((cell for row in rows for cell in row), object, len(rows) * width)
    return cells.reshape(len(rows), width)


def unmasked(values: Any) -> Any:
    """A masked array with gaps in place of its masked cells. Anything else stays as it is."""
    if not isinstance(values, np.ma.MaskedArray):
        return values
    if values.dtype.kind == "f":
        return values.filled(np.nan)
    if values.dtype.kind in "Mm":
        return values.filled(values.dtype.type("NaT", "s"))
    hidden = np.ma.getmaskarray(values)
    return np.where(hidden, None, values.data.astype(object)) if hidden.any() else values.data  # type: ignore[call-overload]


def _from_array(X: Any) -> Table:
    if getattr(X, "ndim", 0) == 1 and (names := getattr(X.dtype, "names", None)):
        return Table(list(names), [unmasked(X[name]) for name in names], len(X))
    if isinstance(X, list | tuple) and X:
        X = [unmasked(row) for row in X]
        X = _objects(X, len(X[0])) if isinstance(X[0], list | tuple) else X
    try:
        array = np.asarray(unmasked(X))
    except ValueError:
        raise InputError("The rows differ in shape. Give each as a list of its values.") from None
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D array of rows by columns, got {array.ndim}D. "
            "Reshape your data: one row is [row], and one column is X.reshape(-1, 1)."
        )
    return Table(None, _real(array).T, len(array))


def _real(array: Array) -> Array:
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported: pass the real and imaginary parts apart.")
    return array


def _from_frame(frame: Any) -> Table:
    names, columns = read_frame(frame)
    check_distinct(names)
    if isinstance(columns, np.ndarray):
        return Table(names, columns, columns.shape[1])
    # As objects, complex numbers are refused by their column's name, and only if it is used.
    arrays = [v.astype(object) if v.dtype.kind == "c" else v for v, _ in columns]
    declared = frozenset(j for j, column in enumerate(columns) if column.declared)
    return Table(names, arrays, len(arrays[0]) if arrays else 0, declared)


def numbered_order(labels: list[str]) -> list[int] | None:
    """Labels like 0, 1, 2 count columns and name none. Their places in order, if that is clear."""
    numbers: list[Any] = list(takewhile(lambda n: n is not None, map(as_number, labels)))
    if len(numbers) < len(labels):
        return None
    order, counted = sorted(range(len(labels)), key=numbers.__getitem__), list(range(len(labels)))
    return order if counted in (order, sorted(numbers)) else None


def factorise(items: list[Any], name: str, first_row: int = 1) -> tuple[list[Any], Array]:
    """The distinct cells, with bytes as text, and each item's place. True and 1 are distinct."""
    seen: dict[tuple[type, Any], int] = {}
    try:
        places = [seen.setdefault((type(item), item), len(seen)) for item in items]
    except TypeError:
        row = next(i for i, item in enumerate(items) if type(item).__hash__ is None)
        if items[row] is np.ma.masked:
            return factorise([None if i is np.ma.masked else i for i in items], name, first_row)
        raise CellTypeError(
            f"Row {first_row + row}, column {name!r}: the argument must be a string or a number, "
            f"not {type(items[row]).__name__}."
        ) from None
    distinct = [item for _, item in seen]
    for at, item in enumerate(distinct):
        if isinstance(item, bytes | complex):
            try:
                distinct[at] = str(item, "utf-8")  # type: ignore[arg-type]
            except (TypeError, UnicodeError):
                what = "Complex data" if isinstance(item, complex) else "Binary data"
                raise InputError(
                    f"Row {first_row + places.index(at)}, column {name!r}: {what} not supported. "
                    "Give numbers or UTF-8 text, or leave the column out."
                ) from None
    return distinct, np.array(places, np.int64)
