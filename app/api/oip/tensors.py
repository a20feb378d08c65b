"""The Open Inference Protocol's tensors: reading inputs as rows, and writing outputs as bytes.

A tensor has a name, a shape and a datatype. Its values are either a JSON list, or binary data
that follows the JSON. In binary data, each string is preceded by its length in four bytes.
"""

import math
import struct
from typing import Any

import numpy as np

from demur.app.api.inference import check_count
from demur.app.errors import MalformedError
from demur.core.arrays import Array
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.data.traces import TRACE
from demur.core.errors import InputError

_TYPES: dict[str, np.dtype[Any]] = {
    "BOOL": np.dtype("?"),
    **{f"FP{bits}": np.dtype(f"<f{bits // 8}") for bits in (16, 32, 64)},
    **{f"INT{bits}": np.dtype(f"<i{bits // 8}") for bits in (8, 16, 32, 64)},
    **{f"UINT{bits}": np.dtype(f"<u{bits // 8}") for bits in (8, 16, 32, 64)},
    "BYTES": np.dtype(object),
}
_DATATYPE_OF_KIND = {"O": "BYTES", "b": "BOOL", "i": "INT64"}  # by NumPy's `dtype.kind`
_NUMBER_TYPES = frozenset({float, int, type(None)})  # None is a missing number
_MAX_AXES = 3  # a signal's rows, channels and samples
_LENGTH_BYTES = 4  # before each binary string


def parameters(holder: Any) -> dict[str, Any]:
    """Return the `parameters` of a request or of one of its tensors, which may be absent."""
    if isinstance(holder, dict):
        holder_parameters = holder.get("parameters") or {}
        if isinstance(holder_parameters, dict):
            return holder_parameters
    raise MalformedError("The request and its tensors must be objects, as must 'parameters'.")


def read_rows(inputs: Any, binary: memoryview, schema: Schema, max_rows: int) -> Rows:
    """Read a request's input tensors, and return them as encoded rows.

    `inputs` describes the tensors, and `binary` has the data of the binary ones, in order. They
    are one matrix [rows, columns], or one tensor for each column, or a signal's traces.
    """
    if not isinstance(inputs, list) or not inputs:
        raise MalformedError("The request needs 'inputs': a list of tensors.")
    arrays: dict[str, Array] = {}
    for tensor in inputs:
        size = parameters(tensor).get("binary_data_size")
        name, shape, dtype = _name_shape_dtype(tensor, max_rows)
        if size is None:
            values = _from_json(name, tensor.get("data"))
        elif type(size) is int and 0 <= size <= len(binary):
            values = _from_bytes(name, binary[:size], dtype)
            binary = binary[size:]
        else:
            raise MalformedError(f"The binary_data_size of {name!r} is more than was sent.")
        if name in arrays:
            raise InputError(f"The input {name!r} is sent twice.")
        if values.size != math.prod(shape):
            raise InputError(f"The input {name!r} has {values.size} values, not {shape}.")
        arrays[name] = values.reshape(shape)
    if len(binary):
        raise MalformedError(f"{len(binary)} bytes follow the last binary tensor.")

    if schema.signal:
        traces = _as_traces(arrays, schema)
        if traces is not None:
            return encode(schema, traces)
    for name, array in arrays.items():
        if array.ndim == 3:
            raise InputError(f"The input {name!r} has three axes, which only a signal can have.")
    return encode(schema, _as_table(arrays, schema, max_rows))


def _as_traces(arrays: dict[str, Array], schema: Schema) -> dict[str, Array] | None:
    """Return a signal's inputs by the names that `encode` knows, or None if they are a plain table.

    The traces are one array [rows, channels, samples], or one [rows, samples] for each channel.
    An array with one value for each row is an ordinary column.
    """
    columns = {name: array.ravel() for name, array in arrays.items() if array.size == len(array)}
    traces = {name: array for name, array in arrays.items() if name not in columns}
    if not traces:
        return None
    if len(traces) > 1:
        return traces | columns
    ((name, trace),) = traces.items()
    if trace.ndim == 2 and name in schema.channels:
        return traces | columns
    if trace.ndim == 3 or columns:
        return {TRACE: trace} | columns
    return None


def _as_table(arrays: dict[str, Array], schema: Schema, max_rows: int) -> Table:
    """Return one matrix [rows, columns], or one array for each column, as a table.

    A lone flat array is one row, unless the model has only one input. Identifiers may stand beside
    a matrix, as arrays of their own.
    """
    input_names = [name for name in arrays if name not in schema.identifier_names]
    if len(input_names) == 1:
        lone_array = arrays[input_names[0]]
        is_column = lone_array.ndim == 1 and len(schema.input_names) == 1
        matrix = lone_array[:, None] if is_column else np.atleast_2d(lone_array)
        places = schema.places(matrix.shape[1]) if len(arrays) > 1 else None
        if places is None:
            if is_column:
                check_count(len(matrix), max_rows)
            return Table(None, matrix.T, len(matrix))
        identifiers = {name: arrays[name] for name in arrays if name not in input_names}
        named_places = zip(schema.names, places, strict=True)
        arrays = {name: matrix[:, j] for name, j in named_places if j is not None} | identifiers
    first = next(iter(arrays.values()))
    for name, array in arrays.items():
        if not array.size == len(array) == len(first):
            raise InputError(
                f"The input {name!r} has the shape {list(array.shape)}. "
                f"With one input for each column, all must be [{len(first)}, 1]."
            )
    check_count(len(first), max_rows)
    return Table(list(arrays), [array.ravel() for array in arrays.values()], len(first))


def _name_shape_dtype(
    tensor: dict[str, Any], max_rows: int
) -> tuple[str, list[int], np.dtype[Any]]:
    """Check and return a tensor's name, shape and type. A very long name is cut short."""
    name = tensor.get("name")
    datatype = tensor.get("datatype")
    if not isinstance(name, str) or not isinstance(datatype, str) or datatype not in _TYPES:
        raise MalformedError(f"Each input needs a name, and a datatype among {', '.join(_TYPES)}.")
    shape = tensor.get("shape")
    if not (
        isinstance(shape, list)
        and 1 <= len(shape) <= _MAX_AXES
        and all(type(size) is int and 0 <= size < 2**31 for size in shape)
    ):
        raise MalformedError(
            f"The shape of {name[:80]!r} must be [rows, columns], [rows] or, for a signal, "
            "[rows, channels, samples]."
        )
    check_count(shape[0] if len(shape) > 1 else 1, max_rows)  # a flat tensor may be a single row
    return name[:200], shape, _TYPES[datatype]


def _from_json(name: str, data: Any) -> Array:
    """Return the JSON `data` of the input called `name` as a flat array."""
    if isinstance(data, np.ndarray):  # parsed already, a piece at a time
        return data
    if not isinstance(data, list):
        raise MalformedError(f"The input {name!r} needs 'data': a list.")
    return flat_values(data, f"the input {name!r}")


def flat_values(data: list[Any], description: str) -> Array:
    """Flatten JSON lists of up to three levels into an array of float64, or else of objects.

    Numbers keep their full precision, whatever datatype was declared. `description` is what an
    error calls the data.
    """
    for _ in range(_MAX_AXES - 1):
        if not data or type(data[0]) is not list:
            break
        if not all(type(row) is list and len(row) == len(data[0]) for row in data):
            raise InputError(f"The rows of {description} differ in length.")
        data = [value for row in data for value in row]
    if _NUMBER_TYPES.issuperset(map(type, data)):
        return np.array(data, np.float64)
    return np.fromiter(data, object, len(data))


def _from_bytes(name: str, data: memoryview, dtype: np.dtype[Any]) -> Array:
    """Return the binary data of the input called `name` as a flat array of `dtype`."""
    try:
        if dtype.kind == "b":
            return np.frombuffer(data, np.uint8).astype(np.bool_)
        if dtype.kind != "O":
            return np.frombuffer(data, dtype)
        texts = []
        position = 0
        while position < len(data):
            start = position + _LENGTH_BYTES
            end = start + struct.unpack_from("<I", data, position)[0]
            if end > len(data):
                raise ValueError("a string runs past the end")
            texts.append(str(data[start:end], "utf-8"))
            position = end
        return np.array(texts, object)
    except (ValueError, struct.error) as error:
        raise MalformedError(f"The binary data of {name!r} is damaged: {error}.") from None


def datatype_of(values: Array) -> str:
    """Return the protocol's name for the datatype in which an output array is sent."""
    return _DATATYPE_OF_KIND.get(values.dtype.kind, "FP64")


def as_bytes(values: Array) -> bytes:
    """Return an output array as the protocol's binary data."""
    if values.dtype.kind != "O":
        return values.astype(_TYPES[datatype_of(values)]).tobytes()
    texts = values.ravel().tolist()
    # Labels repeat, so each distinct string is encoded once.
    framed = {text: struct.pack("<I", len(text.encode())) + text.encode() for text in set(texts)}
    return b"".join(map(framed.__getitem__, texts))
