"""Read input tensors as rows, and write output tensors."""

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
_NUMBERS = frozenset({float, int, type(None)})


def parameters(holder: Any) -> dict[str, Any]:
    given = holder.get("parameters") or {} if isinstance(holder, dict) else None
    if not isinstance(given, dict):
        raise MalformedError("The request and its tensors must be objects, as must 'parameters'.")
    return given


def read_rows(inputs: Any, binary: memoryview, schema: Schema, most: int) -> Rows:
    """From one [rows, columns] matrix, or from one input for each column."""
    if not isinstance(inputs, list) or not inputs:
        raise MalformedError("The request needs 'inputs': a list of tensors.")
    tensors: dict[str, Array] = {}
    for given in inputs:
        size = parameters(given).get("binary_data_size")
        name, shape, dtype = _heading(given, most)
        if size is None:
            values = _from_json(name, given.get("data"))
        elif type(size) is int and 0 <= size <= len(binary):
            values, binary = _from_bytes(name, binary[:size], dtype), binary[size:]
        else:
            raise MalformedError(f"The binary_data_size of {name!r} is more than was sent.")
        if name in tensors or values.size != math.prod(shape):
            problem = (
                "is sent twice" if name in tensors else f"has {values.size} values, not {shape}"
            )
            raise InputError(f"The input {name!r} {problem}.")
        tensors[name] = values.reshape(shape)
    if len(binary):
        raise MalformedError(f"{len(binary)} bytes follow the last binary tensor.")
    if schema.signal and (traces := _as_traces(tensors, schema)):
        return encode(schema, traces)
    if deep := [name for name, tensor in tensors.items() if tensor.ndim == 3]:
        raise InputError(f"The input {deep[0]!r} has three axes, which only a signal can have.")
    return encode(schema, _as_table(tensors, schema, most))


def _as_traces(tensors: dict[str, Array], schema: Schema) -> dict[str, Array] | None:
    """From [rows, channels, samples] or an input a channel, with one for each other column."""
    single = {name: one.ravel() for name, one in tensors.items() if one.size == len(one)}
    sampled = {name: one for name, one in tensors.items() if name not in single}
    if len(sampled) != 1:
        return sampled and sampled | single
    ((name, one),) = sampled.items()
    if one.ndim == 2 and name in schema.channels:
        return sampled | single
    return {TRACE: one} | single if one.ndim == 3 or single else None


def _as_table(tensors: dict[str, Array], schema: Schema, most: int) -> Table:
    first = next(iter(tensors.values()))
    if len(tensors) == 1 and (len(schema.names) > 1 or first.ndim == 2):
        matrix = np.atleast_2d(first)
        return Table(None, matrix.T, len(matrix))
    for name, tensor in tensors.items():
        if not tensor.size == len(tensor) == len(first):
            raise InputError(
                f"The input {name!r} has the shape {list(tensor.shape)}. "
                f"With one input for each column, all must be [{len(first)}, 1]."
            )
    check_count(len(first), most)
    names = list(tensors) if len(tensors) > 1 else None
    return Table(names, [tensor.ravel() for tensor in tensors.values()], len(first))


def _heading(given: dict[str, Any], most: int) -> tuple[str, list[int], np.dtype[Any]]:
    name, shape, datatype = given.get("name"), given.get("shape"), given.get("datatype")
    if not isinstance(name, str) or not isinstance(datatype, str) or datatype not in _TYPES:
        raise MalformedError(f"Each input needs a name, and a datatype among {', '.join(_TYPES)}.")
    sizes = shape if isinstance(shape, list) else []
    if not 1 <= len(sizes) <= 3 or not all(
        type(size) is int and 0 <= size < 2**31 for size in sizes
    ):
        raise MalformedError(
            f"The shape of {name[:80]!r} must be [rows, columns], [rows] or, for a signal, "
            "[rows, channels, samples]."
        )
    check_count(sizes[0] if len(sizes) > 1 else 1, most)
    return name[:200], sizes, _TYPES[datatype]


def _from_json(name: str, data: Any) -> Array:
    if isinstance(data, np.ndarray):  # parsed already, a piece at a time
        return data
    if not isinstance(data, list):
        raise MalformedError(f"The input {name!r} needs 'data': a list.")
    return flat_values(data, f"the input {name!r}")


def flat_values(data: list[Any], whose: str) -> Array:
    """JSON numbers keep their full precision, whatever datatype was declared."""
    for _ in range(2):
        if not data or type(data[0]) is not list:
            break
        if not all(type(row) is list and len(row) == len(data[0]) for row in data):
            raise InputError(f"The rows of {whose} differ in length.")
        data = [value for row in data for value in row]
    if _NUMBERS.issuperset(map(type, data)):
        return np.array(data, np.float64)
    return np.fromiter(data, object, len(data))


def _from_bytes(name: str, data: memoryview, dtype: np.dtype[Any]) -> Array:
    try:
        if dtype.kind == "b":
            return np.frombuffer(data, np.uint8).astype(np.bool_)
        if dtype.kind != "O":
            return np.frombuffer(data, dtype)
        texts, at = [], 0
        while at < len(data):
            end = at + 4 + struct.unpack_from("<I", data, at)[0]
            if end > len(data):
                raise ValueError("a string runs past the end")
            texts.append(str(data[at + 4 : end], "utf-8"))
            at = end
        return np.array(texts, object)
    except (ValueError, struct.error) as error:
        raise MalformedError(f"The binary data of {name!r} is damaged: {error}.") from None


def datatype_of(values: Array) -> str:
    return {"O": "BYTES", "b": "BOOL", "i": "INT64"}.get(values.dtype.kind, "FP64")


def as_bytes(values: Array) -> bytes:
    if values.dtype.kind != "O":
        return values.astype(_TYPES[datatype_of(values)]).tobytes()
    texts = values.ravel().tolist()
    framed = {text: struct.pack("<I", len(text.encode())) + text.encode() for text in set(texts)}
    return b"".join(map(framed.__getitem__, texts))
