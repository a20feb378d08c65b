"""The columns of pandas, polars and Arrow tables as arrays, without importing their libraries."""

import re
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array
from demur.core.data.periods import period_starts

PERIOD = "pandas.period"
_NUMERIC = re.compile(r"(float|u?int)[0-9]+|double")
_ROW_NAMES = re.compile(
    r"Unnamed: 0(\.[0-9]+)*|__index_level_[0-9]+__|__null_dask_index__|level_0"  # pandas and Dask
    r"|(?i:row[._ ]?names?)|_row|\.\.\.1|"  # R
)
_EXACT = 2**53  # a float holds every whole number up to this


class Column(NamedTuple):
    values: Array
    declared: bool  # as categories


def is_row_names(name: str) -> bool:
    """Whether this is what programs call a saved index."""
    return bool(_ROW_NAMES.fullmatch(name))


def stored_index(described: Any) -> list[str]:
    """The columns that hold a frame's index, by the description that pandas leaves in Arrow."""
    return [name for name in (described or {}).get("index_columns", ()) if isinstance(name, str)]


def is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns") and (hasattr(type(X), "dtypes") or _is_arrow(X))


def _is_arrow(X: Any) -> bool:
    return hasattr(type(X), "column_names")


def read_frame(frame: Any) -> tuple[list[str], Array | list[Column]]:
    """The labels as text, and the columns: one [columns, rows] array if all are numbers."""
    if _is_arrow(frame):
        index = stored_index(frame.schema.pandas_metadata)
        kept = [(j, field) for j, field in enumerate(frame.schema) if field.name not in index]
        return [f.name for _, f in kept], [_from_arrow(frame.column(j), f) for j, f in kept]
    from_polars = hasattr(type(frame), "collect_schema")
    frame = frame.lazy().collect() if hasattr(type(frame), "collect") and from_polars else frame
    names, dtypes = [str(label) for label in frame.columns], list(frame.dtypes)
    spelled = {dtype: str(dtype).lower() for dtype in set(dtypes)}  # slow, and frames are wide
    if all(_NUMERIC.fullmatch(kind) and kind[-3:] != "128" for kind in spelled.values()):
        return names, np.asarray(frame.to_numpy()).T
    if from_polars:
        return names, [_from_polars(column, spelled[column.dtype]) for column in frame]
    return names, [_from_pandas(column, spelled[column.dtype]) for _, column in frame.items()]


def _from_pandas(column: Any, kind: str) -> Column:
    if kind == "category" and column.cat.categories.dtype.kind in "Mm":
        return Column(column.astype(column.cat.categories.dtype).to_numpy(), False)
    if kind.startswith("period"):
        return Column(column.dt.start_time.to_numpy(), False)
    if kind.startswith("datetime64") and column.dt.tz is not None:
        return Column(column.dt.tz_convert(None).to_numpy(), False)
    # For pandas' own text type, `to_numpy` first looks at every cell for a missing value.
    values = np.asarray(column if kind == "str" else column.to_numpy())
    if _lost_digits(values, kind):
        values = np.array(column.tolist(), object)
    return Column(values, kind.startswith(("categor", "bool", "dictionary", "sparse[bool")))


def _from_polars(column: Any, kind: str) -> Column:
    if kind.startswith("extension"):
        dtype, column = column.dtype, column.ext.storage()
        if dtype.ext_name() == PERIOD:
            return Column(period_starts(column.to_numpy(), dtype.ext_metadata()), False)
        column = column.cast(bool) if dtype.ext_name() == "arrow.bool8" else column
        kind = str(column.dtype).lower()
    listed = column.dtype.is_nested() or kind.endswith(("int128", "null"))
    if listed or _lost_digits(values := column.to_numpy(), kind):
        values = np.fromiter(column.to_list(), object, len(column))
    return Column(values, kind.startswith(("categor", "enum", "bool")))


def _from_arrow(column: Any, field: Any) -> Column:
    kind, notes = str(field.type), field.metadata or {}
    if kind.startswith(f"extension<{PERIOD}"):
        ordinals = column.cast(field.type.storage_type).to_numpy(zero_copy_only=False)
        return Column(period_starts(ordinals, field.type.__arrow_ext_serialize__()), False)
    if notes.get(b"ARROW:extension:name") == PERIOD.encode():  # while pandas is not imported
        ordinals = column.to_numpy(zero_copy_only=False)
        return Column(period_starts(ordinals, notes[b"ARROW:extension:metadata"]), False)
    plain = _NUMERIC.fullmatch(kind) or kind.startswith(("float", "timestamp", "date", "duration"))
    if not plain or _lost_digits(values := column.to_numpy(zero_copy_only=False), kind):
        values = np.fromiter(column.to_pylist(), object, len(column))
    dated = re.match(r"dictionary<values=(time|date|duration)", kind)
    return Column(values, kind.startswith(("dictionary", "bool")) and not dated)


def _lost_digits(values: Array, kind: str) -> bool:
    """Whole numbers with gaps come as floats, which round a long code."""
    rounded = values.dtype.kind == "f" and kind.startswith(("int", "uint"))
    return bool(rounded and (np.abs(values) >= _EXACT).any())
