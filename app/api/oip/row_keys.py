"""Reading side columns, such as the rows' keys, from a request's input tensors.

Each comes as one more input, beside a matrix or beside the inputs for the model's columns.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from demur.app.api.oip import tensors
from demur.app.errors import MalformedError
from demur.app.registry.decisions import key_text
from demur.app.serving.side_columns import SideColumns
from demur.core.data.kinds import CATEGORY
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.errors import InputError


def read_rows_and_side_columns(
    inputs: Any, binary: memoryview, schema: Schema, max_rows: int, names: Sequence[str]
) -> tuple[Rows, SideColumns]:
    """Read a request's rows, and the side columns from the inputs of these names.

    `inputs` describes the tensors, and `binary` has the data of the binary ones, in order. If no
    input has a name, each row's value is missing.
    """
    if not names:
        return tensors.read_rows(inputs, binary, schema, max_rows), {}
    sent: dict[str, list[Any]] = {}
    if isinstance(inputs, list):
        inputs, binary, sent = _take_out(inputs, binary, schema, max_rows, names)
    rows = tensors.read_rows(inputs, binary, schema, max_rows)
    for name, values in sent.items():
        if len(values) != len(rows):
            raise InputError(f"The input {name!r} has {len(values)} keys, for {len(rows)} rows.")
    blanks = [None] * len(rows)
    return rows, {name: list(map(key_text, sent.get(name, blanks))) for name in names}


def _take_out(
    inputs: list[Any], binary: memoryview, schema: Schema, max_rows: int, names: Sequence[str]
) -> tuple[list[Any], memoryview, dict[str, list[Any]]]:
    """Return the inputs and the binary data that the model takes, and the named inputs' values."""
    model_inputs, model_data, values_by_name = [], [], {}
    start = 0  # of the next tensor's data in `binary`
    for tensor in inputs:
        size = tensors.parameters(tensor).get("binary_data_size") or 0
        if type(size) is not int or size < 0:
            raise MalformedError("A binary_data_size is a number of bytes.")
        name, data = tensor.get("name"), binary[start : start + size]
        start += size
        if name in names:
            values_by_name[name] = _read_key_values(tensor, data, name, max_rows)
        if name not in names or name in schema.names:
            model_inputs.append(tensor)
            model_data.append(data)
    if len(model_inputs) < len(inputs):
        binary = memoryview(b"".join([*model_data, binary[start:]]))
    return model_inputs, binary, values_by_name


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
