"""Reading the rows' keys from a request's input tensors.

A key is the caller's own identifier of a row. The keys come as one more input, beside a matrix or
beside the inputs for the columns.
"""

from typing import Any

import numpy as np

from demur.app.api.oip import tensors
from demur.app.errors import MalformedError
from demur.app.registry.decisions import key_text
from demur.app.serving.scored import Keys
from demur.core.data.kinds import CATEGORY
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.errors import InputError


def read_rows_and_keys(
    inputs: Any, binary: memoryview, schema: Schema, max_rows: int, key_name: str | None
) -> tuple[Rows, Keys | None]:
    """Read a request's rows, and their keys from the input called `key_name`.

    `inputs` describes the tensors, and `binary` has the data of the binary ones, in order. Without
    `key_name`, the keys are None. If no input has that name, each row's key is missing.
    """
    if key_name is None:
        return tensors.read_rows(inputs, binary, schema, max_rows), None
    key_values = None
    start = 0  # of the next tensor's data in `binary`
    for position, tensor in enumerate(inputs if isinstance(inputs, list) else ()):
        size = tensors.parameters(tensor).get("binary_data_size") or 0
        if type(size) is not int or size < 0:
            raise MalformedError("A binary_data_size is a number of bytes.")
        end = start + size
        if tensor.get("name") == key_name:
            key_values = _read_key_values(tensor, binary[start:end], key_name, max_rows)
            if key_name not in schema.names:  # the model does not take it, so cut it out
                inputs = [*inputs[:position], *inputs[position + 1 :]]
                binary = memoryview(b"".join([binary[:start], binary[end:]]))
            break
        start = end
    rows = tensors.read_rows(inputs, binary, schema, max_rows)
    if key_values is not None and len(key_values) != len(rows):
        raise InputError(
            f"The input {key_name!r} has {len(key_values)} keys, for {len(rows)} rows."
        )
    return rows, Keys(key_name, list(map(key_text, key_values or [None] * len(rows))))


def _read_key_values(
    tensor: dict[str, Any], binary: memoryview, key_name: str, max_rows: int
) -> list[Any]:
    """Check the tensor of keys as if it were a column of text, and return its values."""
    kinds = np.array([CATEGORY.code], np.int32)
    key_schema = Schema((key_name,), kinds, {key_name: ()}, np.zeros(1), named=True)
    rows = tensors.read_rows([tensor], binary, key_schema, max_rows)
    data = tensor.get("data")
    if isinstance(data, list):  # taken as it came, since a long number loses digits as a float
        return list(np.array(data, object).ravel())
    return rows.values(key_schema, 0)
