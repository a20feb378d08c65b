"""Add to the graph that skl2onnx is building."""

from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from demur.core.arrays import Array

ML = "ai.onnx.ml"


class Nodes(NamedTuple):
    scope: Any
    container: Any

    def add(self, kind: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Returns the name of the node's output."""
        output = output or self.scope.get_unique_variable_name(kind)
        name = self.scope.get_unique_operator_name(kind)
        self.container.add_node(kind, list(inputs), output, name=name, **attributes)
        return output

    def constant(self, values: Any, dtype: type) -> str:
        name: str = self.scope.get_unique_variable_name("constant")
        array: Array = np.array(values, dtype, ndmin=1)
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.container.add_initializer(name, element, array.shape, array.ravel().tolist())
        return name

    def cast(self, value: str, dtype: type, output: str = "") -> str:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.add("Cast", value, output=output, to=element)

    def columns(self, value: str, places: Any, output: str = "") -> str:
        return self.add("Gather", value, self.constant(places, np.int64), output=output, axis=1)

    def look_up(self, value: str, **table: Any) -> str:
        return self.add("LabelEncoder", value, op_domain=ML, op_version=2, **table)

    def smallest(self, value: str, count: int) -> str:
        """The places of each row's smallest values."""
        outputs = [self.scope.get_unique_variable_name(name) for name in ("values", "places")]
        inputs, name = (
            [value, self.constant(count, np.int64)],
            self.scope.get_unique_operator_name("TopK"),
        )
        self.container.add_node("TopK", inputs, outputs, name=name, largest=0)
        return str(outputs[1])
