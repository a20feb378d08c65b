"""The columns of pandas, polars and Arrow tables as arrays, without importing their libraries."""

import re
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array
from demur.core.data.cells import has_long_integers
from demur.core.data.periods import period_starts

PERIOD = "pandas.period"  # the name of Arrow's extension type for periods
_NUMERIC_TYPE = re.compile(r"(float|u?int)[0-9]+|double")
_INTEGER_TYPES = ("int", "uint")  # how the names of these types start, in all three libraries
_ROW_NAMES = re.compile(
    r"Unnamed: 0(\.[0-9]+)*|__index_level_[0-9]+__|__null_dask_index__|level_0"  # pandas and Dask
    r"|(?i:row[._ ]?names?)|_row|\.\.\.1|"  # R, and no name at all
)


class Column(NamedTuple):
    """One column of a frame."""

    values: Array  # [rows]
    declared: bool  # whether its type says that it holds categories


def is_row_names(name: str) -> bool:
    """Return whether a column's name is one that programs give to a saved index."""
    return bool(_ROW_NAMES.fullmatch(name))


def stored_index(pandas_metadata: Any) -> list[str]:
    """Return the columns that hold a frame's index, by the metadata that pandas puts in Arrow."""
    index_columns = (pandas_metadata or {}).get("index_columns", ())
    return [name for name in index_columns if isinstance(name, str)]  # a range has no column


def is_frame(X: Any) -> bool:
    """Return whether `X` is a table of pandas, polars or Arrow."""
    return hasattr(type(X), "columns") and (hasattr(type(X), "dtypes") or _is_arrow(X))


def read_frame(frame: Any) -> tuple[list[str], Array | list[Column]]:
    """Return a frame's labels as text, and its columns.

    If the columns all hold numbers, they come as one array [columns, rows].
    """
    if _is_arrow(frame):
        return _read_arrow(frame)
    is_polars = hasattr(type(frame), "collect_schema")
    if is_polars and hasattr(type(frame), "collect"):
        frame = frame.lazy().collect()
    names = [str(label) for label in frame.columns]
    # Naming a type is slow and frames can be wide, so each distinct type is named once.
    type_names = {dtype: str(dtype).lower() for dtype in set(frame.dtypes)}
    if all(map(_fits_numpy, type_names.values())):
        numbers = np.asarray(frame.to_numpy())
        if not any(_may_have_lost_digits(numbers, name) for name in type_names.values()):
            return names, numbers.T
    if is_polars:
        return names, [_from_polars(column, type_names[column.dtype]) for column in frame]
    return names, [_from_pandas(column, type_names[column.dtype]) for _, column in frame.items()]


def _is_arrow(X: Any) -> bool:
    """Return whether `X` is one of Arrow's tables or record batches."""
    return hasattr(type(X), "column_names")


def _read_arrow(table: Any) -> tuple[list[str], list[Column]]:
    """Return the names and columns of an Arrow table, without any index that pandas left in it."""
    index_names = stored_index(table.schema.pandas_metadata)
    names = []
    columns = []
    for j, field in enumerate(table.schema):
        if field.name not in index_names:
            names.append(field.name)
            columns.append(_from_arrow(table.column(j), field))
    return names, columns


def _fits_numpy(type_name: str) -> bool:
    """Return whether a type is one of numbers that NumPy can hold."""
    return bool(_NUMERIC_TYPE.fullmatch(type_name)) and not type_name.endswith("128")


def _from_pandas(column: Any, type_name: str) -> Column:
    """Convert a pandas series. Periods become their first moments, and times are taken to UTC."""
    if type_name == "category" and column.cat.categories.dtype.kind in "Mm":
        return Column(column.astype(column.cat.categories.dtype).to_numpy(), declared=False)
    if type_name.startswith("period"):
        return Column(column.dt.start_time.to_numpy(), declared=False)
    if type_name.startswith("datetime64") and column.dt.tz is not None:
        return Column(column.dt.tz_convert(None).to_numpy(), declared=False)
    if type_name == "str":  # one Python string for each distinct text, and not one for each cell
        codes, texts = column.factorize(use_na_sentinel=False)
        return Column(np.asarray(texts)[codes], declared=False)
    values = np.asarray(column.to_numpy())
    if _may_have_lost_digits(values, type_name):
        values = np.array(column.tolist(), object)
    return Column(values, type_name.startswith(("categor", "bool", "dictionary", "sparse[bool")))


def _from_polars(column: Any, type_name: str) -> Column:
    """Convert a polars series. What NumPy has no type for becomes Python objects."""
    if type_name.startswith("extension"):
        extension = column.dtype
        column = column.ext.storage()
        if extension.ext_name() == PERIOD:
            starts = period_starts(column.to_numpy(), extension.ext_metadata())
            return Column(starts, declared=False)
        if extension.ext_name() == "arrow.bool8":
            column = column.cast(bool)
        type_name = str(column.dtype).lower()
    needs_objects = column.dtype.is_nested() or type_name.endswith(("int128", "null"))
    values = None if needs_objects else column.to_numpy()
    if values is None or _may_have_lost_digits(values, type_name):
        values = np.fromiter(column.to_list(), object, len(column))
    return Column(values, type_name.startswith(("categor", "enum", "bool")))


def _from_arrow(column: Any, field: Any) -> Column:
    """Convert a column of an Arrow table. All but numbers and times become Python objects."""
    type_name = str(field.type)
    metadata = field.metadata or {}
    if type_name.startswith(f"extension<{PERIOD}"):
        ordinals = column.cast(field.type.storage_type).to_numpy(zero_copy_only=False)
        return Column(period_starts(ordinals, field.type.__arrow_ext_serialize__()), declared=False)
    # Until pandas is imported, Arrow does not know the type, and only the metadata names it.
    if metadata.get(b"ARROW:extension:name") == PERIOD.encode():
        ordinals = column.to_numpy(zero_copy_only=False)
        starts = period_starts(ordinals, metadata[b"ARROW:extension:metadata"])
        return Column(starts, declared=False)
    has_numpy_type = _NUMERIC_TYPE.fullmatch(type_name) or type_name.startswith(
        ("float", "timestamp", "date", "duration")
    )
    values = column.to_numpy(zero_copy_only=False) if has_numpy_type else None
    if values is None or _may_have_lost_digits(values, type_name):
        values = np.fromiter(column.to_pylist(), object, len(column))
    holds_times = re.match(r"dictionary<values=(time|date|duration)", type_name)
    return Column(values, type_name.startswith(("dictionary", "bool")) and not holds_times)


def _may_have_lost_digits(values: Array, type_name: str) -> bool:
    """Return whether integers came out as floats, which may have rounded a long code.

    That happens to integers with missing values, and to those that share an array with fractions.
    """
    became_floats = values.dtype.kind == "f" and type_name.startswith(_INTEGER_TYPES)
    return became_floats and has_long_integers(values)
