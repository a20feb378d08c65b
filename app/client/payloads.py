"""Convert models, arrays and data frames to the bytes and JSON of a request."""

import os
from datetime import date
from pathlib import Path
from typing import Any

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
    """Objects where the columns have names, and lists where they have none."""
    if isinstance(rows, list | tuple) and all(isinstance(r, dict | list | tuple) for r in rows):
        return [
            {str(k): plain(v) for k, v in row.items()} if isinstance(row, dict) else as_list(row)
            for row in rows
        ]
    from demur.core.data.table import as_table

    table = as_table(rows)
    lists = zip(*(as_list(column) or () for column in table.columns), strict=True)
    return [dict(zip(table.names, r, strict=True)) if table.names else list(r) for r in lists]


def as_list(values: Any) -> list[Any] | None:
    return None if values is None else [plain(value) for value in values]


def plain(value: Any) -> Any:
    if type(value).__name__ == "NAType" or value != value:
        return None
    if type(value).__name__ == "datetime64" or isinstance(value, date):
        return str(value)
    value = value.item() if hasattr(value, "item") else value
    if isinstance(value, float) and abs(value) == float("inf"):
        return str(value)  # JSON lacks it; the service names the row and column
    return value if isinstance(value, str | int | float | None) else str(value)


def is_path(rows: Any) -> bool:
    return isinstance(rows, str | os.PathLike)
