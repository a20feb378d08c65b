"""Convert models, arrays and data frames to the bytes and JSON of a request.

Whatever needs NumPy is imported where it is used, so that importing the client stays quick.
"""

import math
import os
from collections.abc import Mapping
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

from demur.app.tables.read_options import spelled
from demur.core.errors import InputError

if TYPE_CHECKING:
    from demur.core.data.traces import Traces

Source = Any  # a model, a fitted estimator, a file's path, or a file's bytes


def is_path(value: Any) -> bool:
    """Say whether a value names a file, rather than holding rows or a model itself."""
    return isinstance(value, str | os.PathLike)


def model_bytes(source: Source) -> bytes:
    """Return the content of a file, or of the .demur file that a model would be saved as."""
    if isinstance(source, bytes):
        return source
    if is_path(source):
        return Path(source).read_bytes()
    from demur.core.model import model_of
    from demur.core.records import to_bytes

    return to_bytes(model_of(source))


def file_body(path: str | os.PathLike[str]) -> dict[str, Any]:
    """Return httpx's options for sending a file. The service tells its format from its content."""
    return {"content": Path(path).read_bytes(), "headers": {"content-type": "text/csv"}}


def as_query(options: Mapping[str, Any]) -> dict[str, str]:
    """Return the options that are not None as query parameters."""
    return {name: spelled(value) for name, value in options.items() if value is not None}


def as_rows(X: Any) -> list[Any]:
    """Return rows as JSON: objects where the columns have names, and lists where they have none.

    `X` is a list of rows, an array, a data frame, or signals of shape [rows, channels, samples].
    """
    from demur.core.data.traces import nested_traces

    with suppress(InputError):  # a table with a list in a cell, which the service refuses by name
        if traces := nested_traces(X):
            return _trace_rows(traces)
    if isinstance(X, list | tuple) and all(isinstance(row, dict | list | tuple) for row in X):
        return [_plain_row(row) for row in X]
    is_array_of_signals = getattr(X, "ndim", None) == 3
    is_list_of_signals = isinstance(X, list) and getattr(X[0], "ndim", None) == 2
    if is_array_of_signals or is_list_of_signals:
        return [as_list(channels) for channels in X]
    return _table_rows(X)


def _plain_row(row: Any) -> Any:
    """Return a row that is a dictionary or a sequence as JSON."""
    if isinstance(row, dict):
        return {str(column): plain(value) for column, value in row.items()}
    return as_list(row)


def _table_rows(X: Any) -> list[Any]:
    """Return the rows of a two-dimensional array, a data frame or a mapping of columns."""
    from demur.core.data.table import as_table

    table = as_table(X)
    columns = []
    for column in table.columns:
        if column.dtype.kind == "b" and not table.names:
            # An array of booleans is one of numbers, and a model of true and false takes 1 and 0.
            column = column.astype(int)
        columns.append([plain(value) for value in column])
    rows = zip(*columns, strict=True)
    if table.names:
        return [dict(zip(table.names, row, strict=True)) for row in rows]
    return [list(row) for row in rows]


def _trace_rows(traces: "Traces") -> list[Any]:
    """Return signals as rows: lists of channels, or objects if channels or columns have names."""
    signals = [[as_list(channel) for channel in signal] for signal in traces.values.tolist()]
    if traces.channels:
        rows: list[dict[str, Any]] = [
            dict(zip(traces.channels, signal, strict=True)) for signal in signals
        ]
    elif traces.extras.names:
        rows = [{"trace": signal} for signal in signals]
    else:
        return signals
    if not traces.extras.names:
        return rows
    return [row | extras for row, extras in zip(rows, as_rows(traces.extras), strict=True)]


def as_list(values: Any) -> list[Any] | None:
    """Return an array, a series or a sequence as a list of JSON values. None stays None."""
    return None if values is None else [plain(value) for value in values]


def plain(value: Any) -> Any:
    """Return one cell as JSON.

    What no column can hold becomes an empty list, which the service refuses by row and column.
    The types of pandas and NumPy are told by their names, so that neither has to be imported.
    """
    type_name = type(value).__name__
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return as_list(value)  # one channel of a signal
    if isinstance(value, dict | set | complex):
        return []
    if type_name in ("NAType", "MaskedConstant") or value != value:  # NaN and NaT are unequal
        return None
    if type_name == "timedelta64" or isinstance(value, timedelta):
        from demur.core.data.kinds.duration import as_seconds, duration_text

        seconds = as_seconds(value)
        return [] if seconds is None else duration_text(seconds)
    if type_name in ("datetime64", "Period") or isinstance(value, date):
        return str(getattr(value, "start_time", value))
    return _plain_scalar(value.item() if hasattr(value, "item") else value)


def _plain_scalar(value: Any) -> Any:
    """Return a Python scalar as JSON. One of an unknown type becomes its text."""
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return []
    if isinstance(value, float) and math.isinf(value):
        return str(value)  # JSON lacks it; the service names the row and column
    return value if isinstance(value, str | int | float | None) else str(value)
