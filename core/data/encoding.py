"""From any table to `Rows`, under a model's schema."""

from contextlib import suppress
from typing import Any

import numpy as np

from demur.core.arrays import Array
from demur.core.data import cells as cell
from demur.core.data.kinds import quantity_kinds
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import Table, as_table, missing_columns, numbered_order
from demur.core.data.traces import Traces, check_shape, nested_traces
from demur.core.errors import InputError
from demur.core.kernels.guard import first_infinite

_FEW_ROWS = 64
_PLAIN = frozenset({float, int, type(None)})
_NO_CATEGORIES = cell.Vocabulary(())
READERS = {kind.code: kind.parse for kind in quantity_kinds()}
WANTED = {kind.code: kind.expected for kind in quantity_kinds()}


def encode(schema: Schema, X: Any, first_row: int = 1) -> Rows:
    """Any table. `first_row` is the number that errors give to its first row."""
    if schema.signal and (traces := nested_traces(X, first_row, schema.channels)):
        return encode_traces(schema, traces, first_row)
    if type(X) is np.ndarray and schema.all_numbers:
        if X.dtype.kind in "fiu" and X.shape[1:] == schema.kinds.shape:
            return _finite(schema, Rows(np.ascontiguousarray(X, np.float64)), first_row)
    elif isinstance(X, Rows):
        return X
    elif type(X) is list and (not X or type(X[0]) in (dict, list)):
        return encode_records(schema, X, first_row)
    elif hasattr(X, "to_numpy") and (rows := _encode_plain_frame(schema, X)) is not None:
        return _finite(schema, rows, first_row)
    return _encode_table(schema, as_table(X), first_row)


def encode_traces(schema: Schema, traces: Traces, first_row: int = 1) -> Rows:
    check_shape(schema, traces)
    rows = Rows(np.ascontiguousarray(traces.values.reshape(len(traces.values), -1)))
    if schema.extras:
        find_columns(schema.beside_trace, traces.extras.names or [], "The input")
        beside = _encode_table(schema.beside_trace, traces.extras, first_row)
        if beside.unseen is not None:
            rows.unseen = np.hstack([np.empty(rows.cells.shape, object), beside.unseen])
        rows.cells = np.hstack([rows.cells, beside.cells])
    return _finite(schema, rows, first_row)


def _encode_plain_frame(schema: Schema, frame: Any) -> Rows | None:
    """A few rows with the model's own columns. Asking a frame for each column takes far longer."""
    labels = getattr(frame, "columns", None)
    if labels is None or len(frame) > _FEW_ROWS:
        return None
    if tuple(labels if type(labels) is list else labels.tolist()) != schema.names:
        return None
    # Times, and polars' periods, would come out as counts of their own units.
    kinds = frame.dtypes if type(labels) is list else ()
    if any(kind.is_temporal() or hasattr(kind, "ext_name") for kind in kinds):
        return None
    if (values := frame.to_numpy()).dtype.kind in "Mm":
        return None
    if schema.all_numbers and values.dtype.kind in "fiu":
        return Rows(np.array(values, np.float64, order="C"))
    with suppress(KeyError, TypeError, ValueError, OverflowError):
        return _encode_plain(schema, values.ravel().tolist())
    return None


def encode_records(schema: Schema, records: list[Any], first_row: int = 1) -> Rows:
    """Rows as JSON gives them: objects by column name, or lists in training order."""
    if schema.signal and (traces := nested_traces(records, first_row, schema.channels)):
        return encode_traces(schema, traces, first_row)
    width, pick = len(schema.names), schema.pick
    flat: list[Any] = []
    for number, record in enumerate(records, first_row):
        try:
            flat += record if type(record) is list and len(record) == width else pick(record)
        except (LookupError, TypeError):
            flat += _cells_of(schema, record, number)
    try:
        return _finite(schema, _encode_plain(schema, flat), first_row)
    except (KeyError, TypeError, ValueError, OverflowError):
        columns = np.fromiter(flat, object, len(flat)).reshape(-1, width).T
        return _encode_table(schema, Table(None, columns, len(records)), first_row)


def _cells_of(schema: Schema, record: object, number: int) -> list[Any]:
    if isinstance(record, dict):
        values = list(record.values())
        return [
            values[j] for j in find_columns(schema, [str(key) for key in record], f"Row {number}")
        ]
    if not isinstance(record, list | tuple | np.ndarray):
        raise InputError(f"Row {number} is {cell.quoted(record)}, not an object or a list.")
    if (places := schema.places(len(record))) is None:
        raise InputError(
            f"Row {number} has {len(record)} values, but the model takes {len(schema.names)}."
        )
    return [record[j] for j in places]


def _encode_plain(schema: Schema, flat: list[Any]) -> Rows:
    """The usual request, quickly. Raises KeyError or TypeError at anything else."""
    width = len(schema.names)
    if not schema.all_numbers:
        if schema.needs_parsing:
            raise TypeError
        flat = flat.copy()
        for j, vocabulary in schema.vocabularies.items():
            codes = vocabulary.exact
            flat[j::width] = [
                codes[t] if t is not None and t == t else None for t in flat[j::width]
            ]
    if not _PLAIN.issuperset(map(type, flat)):
        raise TypeError
    return Rows(np.array(flat, np.float64).reshape(-1, width))


def find_columns(schema: Schema, names: list[str], where: str) -> list[int]:
    """Where each of the schema's columns stands among `names`."""
    if by_number := _by_number(schema, names):
        return by_number
    given = cell.Vocabulary(names)
    found = [given.find(name) for name in schema.names]
    # A loose match must not borrow a column that is exactly another of ours.
    absent = [
        name
        for name, j in zip(schema.names, found, strict=True)
        if j is None or (names[j] != name and names[j] in schema.positions.exact)
    ]
    if absent:
        raise missing_columns(absent, where)
    return [j for j in found if j is not None]


def _by_number(schema: Schema, names: list[str]) -> list[int] | None:
    """Columns labelled 0, 1, 2 are in training order, unless the model's have such labels too."""
    order = None if schema.has_numeric_names else numbered_order(names)
    return order and [order[j] for j in schema.places(len(names)) or ()]


def _encode_table(schema: Schema, table: Table, first_row: int) -> Rows:
    names = table.names
    if names and (schema.named or set(schema.names) <= set(names) or _by_number(schema, names)):
        order = find_columns(schema, names, "The input")
    elif (places := schema.places(len(table.columns))) is not None:
        order = places
    else:
        raise InputError(
            f"X has {len(table.columns)} features, but demur is expecting "
            f"{schema.full_width} features as input."
        )
    columns = table.columns
    if schema.all_numbers and isinstance(columns, np.ndarray) and columns.dtype.kind in "fiub":
        picked = columns if order == list(range(len(columns))) else columns[order]
        return _finite(schema, Rows(np.ascontiguousarray(picked.T, np.float64)), first_row)
    rows = Rows(np.empty((table.rows, len(order))))
    for j, source in enumerate(order):
        _encode_column(schema, j, columns[source], rows, first_row)
    return _finite(schema, rows, first_row)


def _encode_column(schema: Schema, j: int, values: Array, rows: Rows, first_row: int) -> None:
    categories = schema.vocabularies.get(j, _NO_CATEGORIES)
    column = schema.column_kinds[j].encode(values, schema.names[j], categories, first_row)
    rows.cells[:, j] = column.cells
    if column.unseen is not None:
        if rows.unseen is None:
            rows.unseen = np.empty(rows.cells.shape, object)
        rows.unseen[:, j] = column.unseen


def _finite(schema: Schema, rows: Rows, first_row: int) -> Rows:
    place = first_infinite(rows.cells)
    if place >= 0:
        row, column = divmod(place, len(schema.names))
        raise InputError(
            f"Row {first_row + row}, column {schema.names[column]!r}: the value is infinite or "
            "beyond 1e100. Send a finite number, or leave it empty."
        )
    return rows
