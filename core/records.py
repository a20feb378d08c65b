"""Frozen dataclasses to safetensors bytes and back, with no code in the bytes.

A record becomes JSON that names its class, and each of its arrays a tensor named by content hash.
Reading is led by the type annotations, so a file can only ever produce the types they allow.
"""

import dataclasses
import hashlib
import json
import math
import re
import types
import typing
from collections.abc import Callable
from functools import cache, cached_property
from typing import Annotated, Any, ClassVar, Literal, TypeVar

import numpy as np
import safetensors
import safetensors.numpy

from demur.core.arrays import Array
from demur.core.errors import ModelFileError

FORMAT_VERSION = 2
# The metadata of a field that came with format 2. Such a field needs a default, and is written only
# where it differs from that, so older files keep their bytes and their digests.
SINCE_2 = {"since": 2}
_MOST_ITEMS = 2_000_000  # lists and records in a description
_MOST_REPEATED = 512 << 20  # bytes of arrays that a description may name beyond those stored

F32 = Annotated[Array, np.float32]
F64 = Annotated[Array, np.float64]
I32 = Annotated[Array, np.int32]
I64 = Annotated[Array, np.int64]
U8 = Annotated[Array, np.uint8]

T = TypeVar("T")
_KINDS: dict[str, type] = {}
_SURROGATE = re.compile("[\ud800-\udfff]")
_UNREADABLE = (
    safetensors.SafetensorError,
    AttributeError,
    KeyError,
    RecursionError,
    TypeError,
    ValueError,
)


class Record:
    """A frozen dataclass that can be stored. Class and field names are part of the file format."""

    since: ClassVar[int] = 1  # the format that brought the class

    def __init_subclass__(cls) -> None:
        _KINDS[cls.__name__] = cls

    @cached_property
    def digest(self) -> str:
        """A hash of the content."""
        return hashlib.sha256(_describe(self, {})[0].encode()).hexdigest()

    def __getstate__(self) -> dict[str, Any]:
        """The fields alone: what is cached beside them is cheap to make again."""
        return _values(self)


def require(condition: object, rule: str) -> None:
    if not condition:
        raise ModelFileError(f"The model is damaged: {rule}.")


def _values(record: Any) -> dict[str, Any]:
    return {field.name: getattr(record, field.name) for field in dataclasses.fields(record)}


@cache
def _field_types(kind: Any) -> dict[str, Any]:
    hints = typing.get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in dataclasses.fields(kind)}


@cache
def _stored_names(kind: Any) -> dict[str, str]:
    """A field that was renamed keeps its name in files, through the metadata `stored_as`."""
    return {f.name: f.metadata.get("stored_as", f.name) for f in dataclasses.fields(kind)}


@cache
def _added_fields(kind: Any) -> dict[str, tuple[Any, int]]:
    """Their defaults and formats."""
    later: list[Any] = [field for field in dataclasses.fields(kind) if "since" in field.metadata]
    return {
        f.name: (
            f.default_factory() if callable(f.default_factory) else f.default,
            f.metadata["since"],
        )
        for f in later
    }


def added_values(record: Any) -> dict[str, Any]:
    """Those of a record's later fields that are not at their default."""
    later = _added_fields(record.__class__).items()
    values = ((name, getattr(record, name), default) for name, (default, _) in later)
    return {name: v for name, v, default in values if type(v) is not type(default) or v != default}


def _describe(value: object, tensors: dict[str, Array]) -> tuple[str, int]:
    """The JSON, and the oldest format that can hold it."""
    formats = {1}

    def plain(item: object) -> object:
        if isinstance(item, np.ndarray):
            array = np.ascontiguousarray(item)
            content = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
            content.update(array.reshape(-1).data)
            name = content.hexdigest()[:32]
            tensors[name] = array
            return name
        kind, used = typing.cast(Any, type(item)), added_values(item)
        later = _added_fields(kind)
        formats.update([kind.since], (later[name][1] for name in used))
        stored = _stored_names(kind)
        values = {stored[name]: one for name, one in _values(item).items() if name not in later}
        return {"@": kind.__name__, **values, **used}

    text = json.dumps(value, default=plain, separators=(",", ":"), allow_nan=False, sort_keys=True)
    return text, max(formats)


def to_bytes(record: Record) -> bytes:
    tensors: dict[str, Array] = {}
    content, version = _describe(record, tensors)
    checksum = hashlib.sha256(content.encode()).hexdigest()
    # One metadata key, because safetensors writes several in an order that varies.
    return safetensors.numpy.save(tensors, {"demur": f"{version} {checksum} {content}"})


def from_bytes(data: bytes, kind: type[T]) -> T:
    checksum, content, tensors = _unpack(data)
    try:
        record: Any = _read_record(json.loads(content), _Tensors(tensors, len(data)), kind)
    except ModelFileError:
        raise
    except (ValueError, RecursionError) as error:
        raise ModelFileError("The model is damaged: its description is not JSON.") from error
    require(record.digest == checksum, "its content must match its checksum")
    return typing.cast(T, record)


def _unpack(data: bytes) -> tuple[str, str, dict[str, Array]]:
    size = int.from_bytes(data[:8], "little")
    header = data[8 : 8 + size] if size < len(data) else b""
    require(header.count(b"[") + header.count(b"{") <= _MOST_ITEMS, "it has too many parts")
    try:
        version, _, rest = json.loads(header)["__metadata__"]["demur"].partition(" ")
        if int(version) <= FORMAT_VERSION:
            checksum, content = rest.split(" ", 1)
            # Counted again, since the header may have spelt brackets as escapes.
            if content.count("[") + content.count("{") > _MOST_ITEMS:
                raise ValueError("too many parts")
            return checksum, content, safetensors.numpy.load(data)
    except _UNREADABLE as error:
        pickled = data[:1] == b"\x80" and data[1:2] in (b"\x02", b"\x03", b"\x04", b"\x05")
        found = "a pickle, which demur never opens" if pickled else "cut short, or another format"
        raise ModelFileError(f"This is not a whole .demur file: it is {found}.") from error
    raise ModelFileError(
        f"This file has format {int(version)}, and this demur reads up to format "
        f"{FORMAT_VERSION}. Upgrade demur."
    )


class _Tensors:
    """Equal arrays are stored once and laid out once for each use, so a small file can be vast."""

    def __init__(self, arrays: dict[str, Array], stored: int) -> None:
        self._arrays, self._room = arrays, stored + _MOST_REPEATED

    def read(self, name: object, dtype: type[np.generic]) -> Array:
        require(_expect(name, str) in self._arrays, "an array is missing")
        tensor = self._arrays[str(name)]
        require(tensor.dtype == dtype and tensor.ndim, f"an array must hold {dtype.__name__}")
        # An empty array can claim any length along its other axes, and kernels would walk it.
        self._room -= tensor.itemsize * math.prod(max(1, length) for length in tensor.shape)
        require(self._room >= 0, f"its arrays unfold to {_MOST_REPEATED >> 20} MB beyond the file")
        require(np.isfinite(tensor).all(), "weights must be finite, with no NaN or infinity")
        return tensor


Reader = Callable[[Any, _Tensors], Any]


@cache
def _reader(hint: Any) -> Reader:
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if origin is Annotated:
        return lambda name, tensors: tensors.read(name, arguments[1])
    if origin in (types.UnionType, typing.Union):
        return lambda value, tensors: _reader(_arm(value, arguments))(value, tensors)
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
        return lambda value, _: _read_choice(value, arguments)
    if issubclass(hint, Record):
        return lambda value, tensors: _read_record(value, tensors, hint)
    return lambda value, _: _expect(value, hint)


def _arm(value: object, arms: tuple[Any, ...]) -> Any:
    return type(value) if type(value) in arms else arms[0]


def _expect(value: Any, kind: type) -> Any:
    fits = type(value) is kind or (kind is float and type(value) is int)
    require(fits, f"expected {kind.__name__}, found {type(value).__name__}")
    require(type(value) is not int or -(2**63) <= value < 2**64, "integers must fit 64 bits")
    require(kind is not str or not _SURROGATE.search(value), "text must be Unicode")
    require(kind is not float or math.isfinite(value), "numbers must be finite")
    return value


def _read_choice(value: object, choices: tuple[Any, ...]) -> object:
    require(value in choices, f"expected one of {choices}")
    return value


def _read_record(value: object, tensors: _Tensors, base: type) -> object:
    given = dict(_expect(value, dict))
    kind = _KINDS.get(_expect(given.pop("@", None), str), type(None))
    require(
        issubclass(kind, base) and dataclasses.is_dataclass(kind), f"expected a {base.__name__}"
    )
    fields, names = _field_types(kind), {old: new for new, old in _stored_names(kind).items()}
    given = {names.get(key, ""): item for key, item in given.items()}
    complete = fields.keys() - _added_fields(kind) <= given.keys() <= fields.keys()
    require(complete, f"a {kind.__name__} has the fields {', '.join(fields)}")
    return kind(**{name: _reader(fields[name])(item, tensors) for name, item in given.items()})
