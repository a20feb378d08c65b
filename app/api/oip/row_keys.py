"""The input that holds the rows' keys, beside a matrix or one input for each column."""

from typing import Any

import numpy as np

from demur.app.api.oip import tensors
from demur.app.errors import MalformedError
from demur.app.registry.decisions import key_text
from demur.app.serving.scored import Keys
from demur.core.data.rows import Rows
from demur.core.data.schema import TEXT, Schema
from demur.core.errors import InputError


def read_rows_and_keys(
    inputs: Any, binary: memoryview, schema: Schema, most: int, key: str | None
) -> tuple[Rows, Keys | None]:
    if key is None:
        return tensors.read_rows(inputs, binary, schema, most), None
    values, start = None, 0
    for at, given in enumerate(inputs if isinstance(inputs, list) else ()):
        size = tensors.parameters(given).get("binary_data_size") or 0
        if type(size) is not int or size < 0:
            raise MalformedError("A binary_data_size is a number of bytes.")
        if given.get("name") == key:
            values = _values(given, binary[start : start + size], key, most)
            if key not in schema.names:
                inputs = [*inputs[:at], *inputs[at + 1 :]]
                binary = memoryview(b"".join([binary[:start], binary[start + size :]]))
            break
        start += size
    rows = tensors.read_rows(inputs, binary, schema, most)
    if values is not None and len(values) != len(rows):
        raise InputError(f"The input {key!r} has {len(values)} keys, for {len(rows)} rows.")
    return rows, Keys(key, list(map(key_text, values or [None] * len(rows))))


def _values(given: dict[str, Any], binary: memoryview, key: str, most: int) -> list[Any]:
    """JSON is taken as it came, since a long number would lose digits as a float."""
    as_text = Schema((key,), np.array([TEXT], np.int32), {key: ()}, np.zeros(1), named=True)
    rows, data = tensors.read_rows([given], binary, as_text, most), given.get("data")
    if isinstance(data, list):
        return list(np.array(data, object).ravel())
    return rows.values(as_text, 0)
