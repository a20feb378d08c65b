"""Read a record from bytes that may be damaged or hostile."""

import dataclasses
import json
import math
import re
import types
import typing
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Literal, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from demur.core.arrays import Array
from demur.core.errors import ModelFileError
from demur.core.records.layouts import layout_of
from demur.core.records.record import CLASSES_BY_STORED_NAME, Record, require
from demur.core.records.writing import FORMAT_VERSION, checksum_of, tensor_name

# Parsing takes memory for each list and record, so their number is bounded before it begins.
_MOST_CONTAINERS = 2_000_000
# Equal arrays are stored once and laid out once for each use, so a small file could be vast.
_MOST_REPEATED_BYTES = 512 << 20
_SURROGATE = re.compile("[\ud800-\udfff]")
_PICKLE_OPENINGS = (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")
_UNREADABLE = (
    safetensors.SafetensorError,
    AttributeError,
    KeyError,
    RecursionError,
    TypeError,
    ValueError,
)
_CHECKSUM_RULE = "its content must match its checksum"

RecordT = TypeVar("RecordT", bound=Record)


def from_bytes(data: bytes, expected: type[RecordT]) -> RecordT:
    """Read a record of the `expected` class, or raise `ModelFileError` with the reason."""
    checksum, description, arrays = _unpack(data)
    try:
        record = _read_record(json.loads(description), _Tensors(arrays, len(data)), expected)
        matches = checksum_of(description) == checksum
    except ModelFileError:
        raise
    except (ValueError, RecursionError) as error:
        raise ModelFileError("The model is damaged: its description is not JSON.") from error
    require(matches, _CHECKSUM_RULE)
    require(all(tensor_name(array) == name for name, array in arrays.items()), _CHECKSUM_RULE)
    return typing.cast(RecordT, record).stored_under(checksum)


def _unpack(data: bytes) -> tuple[str, str, dict[str, Array]]:
    """Return a file's checksum, its JSON description, and its arrays by name."""
    header_size = int.from_bytes(data[:8], "little")
    header = data[8 : 8 + header_size] if header_size < len(data) else b""
    require(header.count(b"[") + header.count(b"{") <= _MOST_CONTAINERS, "it has too many parts")
    try:
        version, _, rest = json.loads(header)["__metadata__"]["demur"].partition(" ")
        if int(version) <= FORMAT_VERSION:
            checksum, description = rest.split(" ", 1)
            # They are counted again, since the header may have spelt brackets as escapes.
            if description.count("[") + description.count("{") > _MOST_CONTAINERS:
                raise ValueError("too many parts")
            return checksum, description, safetensors.numpy.load(data)
    except _UNREADABLE as error:
        cause = "cut short, or another format"
        if data.startswith(_PICKLE_OPENINGS):
            cause = "a pickle, which demur never opens"
        raise ModelFileError(f"This is not a whole .demur file: it is {cause}.") from error
    raise ModelFileError(
        f"This file has format {int(version)}, and this demur reads up to format "
        f"{FORMAT_VERSION}. Upgrade demur."
    )


class _Tensors:
    """Hands out a file's arrays by name, and keeps count of the memory that their uses need."""

    def __init__(self, arrays: dict[str, Array], file_size: int) -> None:
        self._arrays = arrays
        self._bytes_left = file_size + _MOST_REPEATED_BYTES

    def read(self, name: object, dtype: type[np.generic]) -> Array:
        """Return the array of that name, which must be finite and of that type."""
        require(_expect(name, str) in self._arrays, "an array is missing")
        tensor = self._arrays[str(name)]
        require(tensor.dtype == dtype and tensor.ndim, f"an array must hold {dtype.__name__}")
        # An empty array can claim any length along its other axes, and kernels would walk it.
        self._bytes_left -= tensor.itemsize * math.prod(max(1, length) for length in tensor.shape)
        limit = f"its arrays unfold to {_MOST_REPEATED_BYTES >> 20} MB beyond the file"
        require(self._bytes_left >= 0, limit)
        require(np.isfinite(tensor).all(), "weights must be finite, with no NaN or infinity")
        return tensor


def _read_record(value: object, tensors: _Tensors, expected: type) -> Record:
    """Make a record from its JSON object, which must name `expected` or a class below it."""
    stored = dict(_expect(value, dict))
    stored_class = _expect(stored.pop("@", None), str)
    record_class: Any = CLASSES_BY_STORED_NAME.get(stored_class, Record)
    is_expected = issubclass(record_class, expected) and dataclasses.is_dataclass(record_class)
    require(is_expected, f"expected a {expected.__name__}")

    fields = _stored_fields(record_class)
    required = {name for name, field in fields.items() if not field.optional}
    complete = required <= stored.keys() <= fields.keys()
    require(complete, f"a {stored_class} has the fields {', '.join(fields)}")
    values = {fields[name].name: fields[name].read(item, tensors) for name, item in stored.items()}
    return typing.cast(Record, record_class.from_fields(**values))


# Turns a JSON value into the value of a field, or refuses it.
_Reader = Callable[[Any, _Tensors], Any]


class _Field(typing.NamedTuple):
    """A record's field: its name in the code, its reader, and whether a file may lack it."""

    name: str
    read: _Reader
    optional: bool


@cache
def _stored_fields(record_class: Any) -> dict[str, _Field]:
    """Return the fields of a class, by their names in files."""
    layout = layout_of(record_class)
    annotations = typing.get_type_hints(record_class, include_extras=True)
    fields = {}
    for name in [field.name for field in dataclasses.fields(record_class)]:
        stored_name = layout.stored_fields.get(name, name)
        fields[stored_name] = _Field(name, _reader(annotations[name]), name in layout.optional)
    return fields


@cache
def _reader(annotation: Any) -> _Reader:
    """Return the function that reads a JSON value as the annotated type."""
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if origin is Annotated:  # an array, such as F32
        return lambda name, tensors: tensors.read(name, arguments[1])
    if origin in (types.UnionType, typing.Union):
        return lambda value, tensors: _reader(_fitting_type(value, arguments))(value, tensors)
    if origin is tuple:
        return lambda items, tensors: tuple(
            _reader(arguments[0])(item, tensors) for item in _expect(items, list)
        )
    if origin is dict:
        return lambda items, tensors: {
            _expect(key, str): _reader(arguments[1])(item, tensors)
            for key, item in _expect(items, dict).items()
        }
    if origin is Literal:
        return lambda value, _: _expect_choice(value, arguments)
    if issubclass(annotation, Record):
        return lambda value, tensors: _read_record(value, tensors, annotation)
    return lambda value, _: _expect(value, annotation)


def _fitting_type(value: object, union: tuple[Any, ...]) -> Any:
    """Return the value's own type if the union allows it, and else the union's first type."""
    return type(value) if type(value) in union else union[0]


def _expect(value: Any, expected: type) -> Any:
    """Return a JSON value after checking that it has the expected type and is within range."""
    fits = type(value) is expected or (expected is float and type(value) is int)
    require(fits, f"expected {expected.__name__}, found {type(value).__name__}")
    if type(value) is int:
        require(-(2**63) <= value < 2**64, "integers must fit 64 bits")
    if expected is str:
        require(not _SURROGATE.search(value), "text must be Unicode")
    if expected is float:
        require(math.isfinite(value), "numbers must be finite")
    return value


def _expect_choice(value: object, choices: tuple[Any, ...]) -> object:
    """Return a JSON value after checking that it is one of the choices."""
    require(value in choices, f"expected one of {choices}")
    return value
