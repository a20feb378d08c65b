"""Convert models, arrays and data frames to the bytes and JSON of a request."""

import os
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path
from typing import Any

from demur.core.errors import InputError

Source = Any  # a model, a fitted estimator, a file's path, or a file's bytes


def model_bytes(source: Source) -> bytes:
    if isinstance(source, bytes):
        return source
    if is_path(source):
        return Path(source).read_bytes()
    from demur.core.model import model_of
    from demur.core.records import to_bytes

    return to_bytes(model_of(source))


def as_rows(rows: Any) -> list[Any]:
    """Objects where the columns have labels, and lists where they have none."""
    from demur.core.data.traces import nested_traces

    with suppress(InputError):  # a table with a list in a cell, which the service refuses by name
        if traces := nested_traces(rows):
            return _trace_rows(traces)
    if isinstance(rows, list | tuple) and all(isinstance(r, dict | list | tuple) for r in rows):
        return [
            {str(k): plain(v) for k, v in row.items()} if isinstance(row, dict) else as_list(row)
            for row in rows
        ]
    if getattr(rows, "ndim", 2) == 3 or (
        isinstance(rows, list) and getattr(rows[0], "ndim", 1) == 2
    ):
        return [as_list(channels) for channels in rows]
    from demur.core.data.table import as_table

    table = as_table(rows)
    # An array of booleans is one of numbers, and a model of true and false takes 1 and 0 too.
    columns = (
        c.astype(int) if c.dtype.kind == "b" and not table.names else c for c in table.columns
    )
    lists = zip(*(as_list(column) or () for column in columns), strict=True)
    return [dict(zip(table.names, r, strict=True)) if table.names else list(r) for r in lists]


def _trace_rows(traces: Any) -> list[Any]:
    values, extras = [[*map(as_list, row)] for row in traces.values.tolist()], traces.extras
    if not (traces.channels or extras.names):
        return values
    beside = as_rows(extras) if extras.names else [{}] * len(values)
    return [
        (dict(zip(traces.channels, row, strict=True)) if traces.channels else {"trace": row}) | own
        for row, own in zip(values, beside, strict=True)
    ]


def as_list(values: Any) -> list[Any] | None:
    return None if values is None else [plain(value) for value in values]


def plain(value: Any) -> Any:
    """A cell as JSON. What no column can hold becomes a list, which the service refuses by name."""
    kind = type(value).__name__
    if isinstance(value, list | tuple) or getattr(value, "ndim", 0) > 0:
        return as_list(value)  # one channel of a signal
    if isinstance(value, dict | set | complex):
        return []
    if kind in ("NAType", "MaskedConstant") or value != value:
        return None
    if kind == "timedelta64" or isinstance(value, timedelta):
        from demur.core.data.times import as_seconds, duration_text

        return [] if (seconds := as_seconds(value)) is None else duration_text(seconds)
    if kind in ("datetime64", "Period") or isinstance(value, date):
        return str(getattr(value, "start_time", value))
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeError:
            return []
    if isinstance(value, float) and abs(value) == float("inf"):
        return str(value)  # JSON lacks it; the service names the row and column
    return value if isinstance(value, str | int | float | None) else str(value)


def is_path(rows: Any) -> bool:
    return isinstance(rows, str | os.PathLike)
