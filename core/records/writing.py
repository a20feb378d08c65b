"""Turn a record into the bytes of a file."""

import dataclasses
import hashlib
import json
from typing import Any

import numpy as np
import safetensors.numpy

from demur.core.arrays import Array
from demur.core.records.layouts import layout_of

FORMAT_VERSION = 3


def to_bytes(record: object) -> bytes:
    """Return a safetensors file that holds the record's arrays and its description."""
    description, tensors = describe(record)
    header = f"{FORMAT_VERSION} {checksum_of(description)} {description}"
    # There is one metadata key, because safetensors writes several in an order that varies.
    return safetensors.numpy.save(tensors, {"demur": header})


def describe(record: object) -> tuple[str, dict[str, Array]]:
    """Return the record as JSON, and the arrays that the JSON names."""
    tensors: dict[str, Array] = {}

    def as_json_value(value: object) -> object:
        """Return a record's stored fields, or add an array to `tensors` and return its name."""
        if not isinstance(value, np.ndarray):
            return _stored_fields(value)
        array = np.ascontiguousarray(value)
        name = tensor_name(array)
        tensors[name] = array
        return name

    description = json.dumps(
        record, default=as_json_value, separators=(",", ":"), allow_nan=False, sort_keys=True
    )
    return description, tensors


def checksum_of(description: str) -> str:
    """Return the SHA-256 of a description. It covers the arrays too, through their names."""
    return hashlib.sha256(description.encode()).hexdigest()


def tensor_name(array: Array) -> str:
    """Return a hash of a contiguous array's type, shape and values."""
    content = hashlib.sha256(f"{array.dtype}{array.shape}".encode())
    content.update(array.reshape(-1).data)
    return content.hexdigest()[:32]


def _stored_fields(record: Any) -> dict[str, Any]:
    """Return a record's values under their stored names, with its class under `@`."""
    layout = layout_of(record.__class__)
    stored = {"@": layout.stored_class}
    for field in dataclasses.fields(record):
        value = getattr(record, field.name)
        if field.name in layout.optional and _is_default(field, value):
            continue
        stored[layout.stored_fields.get(field.name, field.name)] = value
    return stored


def _is_default(field: dataclasses.Field[Any], value: object) -> bool:
    """Say whether a value is its field's default. Types go first, so no array is compared."""
    default = field.default_factory() if callable(field.default_factory) else field.default
    return type(value) is type(default) and value == default
