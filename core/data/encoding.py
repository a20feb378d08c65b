"""Turn a user's rows, in any form, into `Rows` under a model's schema.

Every prediction starts here, so the usual forms have short cuts: an array of numbers, a list of
records, and a small frame. A short cut gives up at anything unusual. The general path then encodes
each column by its kind, or says what is wrong with it.
"""

from typing import Any

import numpy as np

from demur.core.arrays import Array
from demur.core.data.cells import Vocabulary, quoted
from demur.core.data.flags import booleans_as_numbers
from demur.core.data.gap_codes import without_codes
from demur.core.data.kinds.base import EncodedColumn
from demur.core.data.kinds.identifier import IDENTIFIER, encode_identifiers
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import Table, as_table, missing_columns, numbered_order
from demur.core.data.traces import Traces, check_shape, nested_traces
from demur.core.errors import InputError
from demur.core.kernels.guard import first_infinite

_MOST_ROWS_OF_SMALL_FRAME = 64  # for more rows, it pays to ask the frame for each column
_PLAIN_TYPES = frozenset({float, int, type(None)})
_NOT_PLAIN = (KeyError, TypeError, ValueError, OverflowError)  # how `_encode_plain` gives up
_NO_CATEGORIES = Vocabulary(())


def encode(schema: Schema, X: Any, first_row: int = 1) -> Rows:
    """Return an array, a list of rows, a frame or a `Table` as the model reads it.

    Errors name the row at fault, counting from `first_row`.
    """
    if schema.signal and (traces := nested_traces(X, first_row, schema.channels)):
        return encode_traces(schema, traces, first_row)
    if type(X) is np.ndarray and schema.all_numbers:
        if X.dtype.kind in "fiu" and X.shape[1:] == schema.kinds.shape:
            return _finished(schema, Rows(np.ascontiguousarray(X, np.float64)), first_row)
    elif isinstance(X, Rows):
        return X
    elif type(X) is list and (not X or type(X[0]) in (dict, list)):
        return encode_records(schema, X, first_row)
    elif hasattr(X, "to_numpy"):
        rows = _encode_small_frame(schema, X, first_row)
        if rows is not None:
            return _finished(schema, rows, first_row)
    return _encode_table(schema, as_table(X), first_row)


def encode_records(schema: Schema, records: list[Any], first_row: int = 1) -> Rows:
    """Encode rows as JSON gives them: objects by column name, or lists in training order."""
    if schema.signal and (traces := nested_traces(records, first_row, schema.channels)):
        return encode_traces(schema, traces, first_row)
    width = len(schema.names)
    pick = schema.pick
    values: list[Any] = []  # row after row
    for row_number, record in enumerate(records, first_row):
        try:
            values += record if type(record) is list and len(record) == width else pick(record)
        except (LookupError, TypeError):
            values += _values_of_unusual_record(schema, record, row_number)
    try:
        return _finished(schema, _encode_plain(schema, values, first_row), first_row)
    except _NOT_PLAIN:
        columns = np.fromiter(values, object, len(values)).reshape(-1, width).T
        return _encode_table(schema, Table(None, columns, len(records)), first_row)


def encode_traces(schema: Schema, traces: Traces, first_row: int = 1) -> Rows:
    """Encode signals: the samples of one channel after another, and then any other columns."""
    check_shape(schema, traces)
    rows = Rows(np.ascontiguousarray(traces.values.reshape(len(traces.values), -1)))
    if schema.extras:
        # These columns are never matched by position, so an absent one is reported by its name.
        find_columns(schema.beside_trace, traces.extras.names or [], "The input")
        extras = _encode_table(schema.beside_trace, traces.extras, first_row)
        if extras.unseen is not None:
            rows.unseen = np.hstack([np.empty(rows.cells.shape, object), extras.unseen])
        rows.cells = np.hstack([rows.cells, extras.cells])
    return _finished(schema, rows, first_row)


def find_columns(schema: Schema, names: list[str], where: str) -> list[int | None]:
    """Return the position among `names` of each of the schema's columns.

    Names match despite case and padding. An absent identifier gives None. `where` starts the error
    about any absent input, as in "Row 3" or "The header".
    """
    if numbered := _find_numbered_columns(schema, names):
        return numbered
    vocabulary = Vocabulary(names)
    positions: list[int | None] = []
    absent = []
    for name in schema.names:
        j = vocabulary.find(name)
        # A loose match must not take a column whose name is exactly another of the schema's.
        if j is not None and names[j] != name and names[j] in schema.positions.exact:
            j = None
        if j is None and name not in schema.identifier_names:
            absent.append(name)
        positions.append(j)
    if absent:
        raise missing_columns(absent, where)
    return positions


def _find_numbered_columns(schema: Schema, names: list[str]) -> list[int | None] | None:
    """Return the positions of the schema's columns if `names` only count them, as 0, 1, 2 do.

    Such labels stand for the training order, unless the model's own names are numbers too.
    """
    order = None if schema.has_numeric_names else numbered_order(names)
    if not order:
        return None
    places = schema.places(len(names))
    if places is None:
        return None
    return [None if j is None else order[j] for j in places]


def _encode_small_frame(schema: Schema, frame: Any, first_row: int) -> Rows | None:
    """Encode a few rows of pandas or polars that have exactly the model's columns, or give None.

    One `to_numpy` for the whole frame is far quicker than asking it for each column.
    """
    labels = getattr(frame, "columns", None)
    if labels is None or len(frame) > _MOST_ROWS_OF_SMALL_FRAME:
        return None
    is_polars = type(labels) is list
    if tuple(labels if is_polars else labels.tolist()) != schema.names:
        return None
    # Times, and polars' periods, would come out as counts of their own units.
    if is_polars and any(
        dtype.is_temporal() or hasattr(dtype, "ext_name") for dtype in frame.dtypes
    ):
        return None
    values = frame.to_numpy()
    if values.dtype.kind in "Mm":
        return None
    if schema.identifier_columns and (is_polars or values.dtype.kind == "f"):
        return None  # a long number may have lost digits, by sharing an array with fractions
    if schema.all_numbers and values.dtype.kind in "fiu":
        return Rows(np.array(values, np.float64, order="C"))
    try:
        return _encode_plain(schema, values.ravel().tolist(), first_row)
    except _NOT_PLAIN:
        return None


def _values_of_unusual_record(schema: Schema, record: object, row_number: int) -> list[Any]:
    """Return a record's values in column order, or say what is wrong with it.

    Its keys may be spelled loosely, it may lack the identifiers, or it may be a list that still
    has the unused columns.
    """
    if isinstance(record, dict):
        inputs = schema.input_names
        if len(record) == len(inputs) and all(map(record.__contains__, inputs)):
            return list(map(record.get, schema.names))
        values = list(record.values())
        positions = find_columns(schema, [str(key) for key in record], f"Row {row_number}")
        return [None if j is None else values[j] for j in positions]
    if not isinstance(record, list | tuple | np.ndarray):
        raise InputError(f"Row {row_number} is {quoted(record)}, not an object or a list.")
    places = schema.places(len(record))
    if places is None:
        raise InputError(
            f"Row {row_number} has {len(record)} values, "
            f"but the model takes {len(schema.input_names)}."
        )
    return [None if j is None else record[j] for j in places]


def _encode_plain(schema: Schema, values: list[Any], first_row: int) -> Rows:
    """Encode the usual request, given its values row after row.

    Those are numbers, missing values, identifiers, and categories spelled exactly as in training.
    Anything else raises one of the errors in `_NOT_PLAIN`.
    """
    width = len(schema.names)
    unseen = None
    if not schema.all_numbers:
        if schema.needs_parsing:
            raise TypeError
        values = values.copy()
        for j, vocabulary in schema.vocabularies.items():
            codes = vocabulary.exact
            values[j::width] = [
                codes[text] if text is not None and text == text else None  # NaN is missing
                for text in values[j::width]
            ]
        for j in schema.identifier_columns:
            cells, texts = _encode_identifier(schema, j, values[j::width], first_row)
            values[j::width] = cells.tolist()
            if texts is not None:
                if unseen is None:
                    unseen = np.empty((len(texts), width), object)
                unseen[:, j] = texts
    if not _PLAIN_TYPES.issuperset(map(type, values)):
        raise TypeError
    return Rows(np.array(values, np.float64).reshape(-1, width), unseen)


def _encode_identifier(
    schema: Schema, column: int, values: list[Any], first_row: int
) -> EncodedColumn:
    """Encode the values of the identifier at this position, by their stems if it has any."""
    name = schema.names[column]
    return encode_identifiers(values, name, schema.stems.get(name), first_row)


def _encode_column(schema: Schema, column: int, values: Array, first_row: int) -> EncodedColumn:
    """Encode the values [rows] of the column at this position, as its kind says."""
    kind = schema.column_kinds[column]
    if kind is IDENTIFIER:
        return _encode_identifier(schema, column, values.tolist(), first_row)
    if column in schema.flag_columns:
        values = booleans_as_numbers(values)
    vocabularies = schema.vocabularies if kind.is_text else schema.word_vocabularies
    categories = vocabularies.get(column, _NO_CATEGORIES)
    return kind.encode(values, schema.names[column], categories, first_row)


def _encode_table(schema: Schema, table: Table, first_row: int) -> Rows:
    """Encode any table, by finding each of the schema's columns and handing it to its kind."""
    sources = _match_columns(schema, table)
    columns = table.columns
    if schema.all_numbers and isinstance(columns, np.ndarray) and columns.dtype.kind in "fiub":
        in_order = columns if sources == list(range(len(columns))) else columns[np.array(sources)]
        return _finished(schema, Rows(np.ascontiguousarray(in_order.T, np.float64)), first_row)
    rows = Rows(np.empty((table.rows, len(sources))))
    for j, source in enumerate(sources):
        if source is None:
            rows.cells[:, j] = np.nan
            continue
        cells, unseen = _encode_column(schema, j, columns[source], first_row)
        rows.cells[:, j] = cells
        if unseen is not None:
            if rows.unseen is None:
                rows.unseen = np.empty(rows.cells.shape, object)
            rows.unseen[:, j] = unseen
    return _finished(schema, rows, first_row)


def _match_columns(schema: Schema, table: Table) -> list[int | None]:
    """Return the position in `table` of each of the schema's columns: by name, or else in order.

    An absent identifier gives None.
    """
    names = table.names
    if names and (
        schema.named
        or set(schema.input_names) <= set(names)
        or _find_numbered_columns(schema, names)
    ):
        return find_columns(schema, names, "The input")
    places = schema.places(len(table.columns))
    if places is None:
        raise InputError(
            f"X has {len(table.columns)} features, but demur is expecting "
            f"{schema.full_width} features as input."
        )
    return places


def _finished(schema: Schema, rows: Rows, first_row: int) -> Rows:
    """Return the rows without their gap codes, or name a cell that is too large to compute with."""
    if schema.gap_codes:
        rows.cells = without_codes(rows.cells, *schema.gap_code_places)
    place = first_infinite(rows.cells)
    if place >= 0:
        row, column = divmod(place, len(schema.names))
        raise InputError(
            f"Row {first_row + row}, column {schema.names[column]!r}: the value is infinite or "
            "beyond 1e100. Send a finite number, or leave it empty."
        )
    return rows
