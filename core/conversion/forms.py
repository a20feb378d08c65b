"""Rows in the forms that an estimator takes: a frame, an array, or a list of texts."""

from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from demur.core.arrays import Array, Ints
from demur.core.data.frames import is_frame
from demur.core.data.table import Table, as_table
from demur.core.tasks.target import name_of

Changes = Mapping[int, Mapping[int, Any]]  # by a column's position, the new value of some rows


def table_of(X: Any) -> Table:
    """Return an estimator's rows as a table. The bare texts for a vectoriser make one column."""
    if _are_bare_texts(X):
        return Table(names=[name_of(X) or "text"], columns=[np.array(list(X), object)], rows=len(X))
    return as_table(X)


def without_columns(X: Any, positions: Collection[int]) -> Any:
    """Return a frame without the columns at these positions. With none, `X` may have any form."""
    if not positions:
        return X
    kept = [j for j in range(X.shape[1]) if j not in positions]
    return X.iloc[:, kept] if hasattr(X, "iloc") else _as_polars(X)[:, kept]


def altered_rows(X: Any, rows: Ints, changes: Changes) -> Any:
    """Return the rows of `X` at these positions, in the same form, with some cells changed.

    The changes count rows as the result does. A changed column of integers becomes one of floats.
    """
    if _are_bare_texts(X):
        return _changed(np.array(list(X), object)[rows], changes[0]).tolist()
    if hasattr(X, "iloc"):
        return _altered_pandas(X.iloc[rows].reset_index(drop=True), changes)
    if is_frame(X):
        return _altered_polars(_as_polars(X)[rows], changes)
    array = np.array(X, object) if isinstance(X, list | tuple) else np.asarray(X)
    array = array[rows]
    if array.dtype.kind != "f":
        array = array.astype(np.float64 if array.dtype.kind in "iub" else object)
    for column, values in changes.items():
        array[:, column] = _changed(array[:, column], values)
    return array.tolist() if isinstance(X, list | tuple) else array


def _are_bare_texts(X: Any) -> bool:
    """Say whether the rows are a flat sequence of texts."""
    is_flat = isinstance(X, list | tuple) or len(getattr(X, "shape", ())) == 1
    return is_flat and any(isinstance(value, str) for value in X)


def _changed(column: Array, values: Mapping[int, Any]) -> Array:
    """Return a column as objects, with new values in some rows."""
    cells = column.astype(object)
    cells[list(values)] = list(values.values())
    return cells


def _altered_pandas(frame: Any, changes: Changes) -> Any:
    """Change some cells of a pandas frame. Its categories keep their codes."""
    for position, values in changes.items():
        column = frame.iloc[:, position]
        dtype = column.dtype
        if hasattr(dtype, "categories"):
            present = [value for value in values.values() if value is not None and value == value]
            further = [value for value in dict.fromkeys(present) if value not in dtype.categories]
            dtype = column.cat.add_categories(further).dtype if further else dtype
        elif dtype.kind in "iu":
            column = column.astype(dtype := np.float64)
        frame.isetitem(position, type(column)(_changed(column.to_numpy(), values), dtype=dtype))
    return frame


def _as_polars(frame: Any) -> Any:
    """Return a frame of polars or Arrow as one of polars."""
    import polars

    return polars.DataFrame(frame)


def _altered_polars(frame: Any, changes: Changes) -> Any:
    """Change some cells of a polars frame."""
    import polars

    for position, values in changes.items():
        column = frame.to_series(position)
        cells = _changed(np.array(column.to_list(), object), values).tolist()
        cells = [cell if cell == cell else None for cell in cells]  # its text has no NaN
        dtype = column.dtype
        if dtype.is_integer():
            dtype = polars.Float64
        elif isinstance(dtype, polars.Enum):
            texts = [*dtype.categories, *(cell for cell in cells if cell is not None)]
            dtype = polars.Enum(list(dict.fromkeys(texts)))
        frame = frame.with_columns(polars.Series(column.name, cells, dtype, strict=False))
    return frame
