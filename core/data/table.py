"""One view of arrays, lists and data frames, without importing a data frame library."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from demur.core.arrays import Array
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
    if hasattr(X, "toarray"):
        raise CellTypeError("demur does not take sparse matrices: pass X.toarray().")
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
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


def _from_array(X: Any) -> Table:
    if isinstance(X, list | tuple) and X and isinstance(X[0], list | tuple):
        X = _objects(X, len(X[0]))
    try:
        array = np.asarray(X)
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
    labels, dtypes = list(frame.columns), list(frame.dtypes)
    spelled = {dtype: str(dtype).lower() for dtype in set(dtypes)}  # slow, and frames are wide
    types = [spelled[dtype] for dtype in dtypes]
    names = [str(label) for label in labels]
    check_distinct(names)
    named = names if any(isinstance(label, str) for label in labels) else None
    if all(kind.startswith(("float", "int", "uint")) for kind in spelled.values()):
        return Table(named, np.asarray(frame.to_numpy()).T, len(frame))
    declared = [j for j, kind in enumerate(types) if kind.startswith(("categor", "enum", "bool"))]
    columns = [
        _real(_as_array(frame[label], kind)) for label, kind in zip(labels, types, strict=True)
    ]
    return Table(named, columns, len(frame), frozenset(declared))


def _as_array(column: Any, kind: str) -> Array:
    # For pandas' own text type, `to_numpy` first looks at every cell for a missing value.
    return np.asarray(column if kind == "str" else column.to_numpy())


def factorise(items: list[Any], name: str, first_row: int = 1) -> tuple[list[Any], Array]:
    """The distinct cells, and each item's place among them. True and 1 are distinct."""
    seen: dict[tuple[type, Any], int] = {}
    try:
        places = [seen.setdefault((type(item), item), len(seen)) for item in items]
    except TypeError:
        row = next(i for i, item in enumerate(items) if type(item).__hash__ is None)
        raise CellTypeError(
            f"Row {first_row + row}, column {name!r}: the argument must be a string or a number, "
            f"not {type(items[row]).__name__}."
        ) from None
    return [item for _, item in seen], np.array(places, np.int64)
