"""Add nodes to the ONNX graph that skl2onnx is building."""

from typing import Any, NamedTuple

import numpy as np
from onnx import helper

from demur.core.arrays import Array

ML_DOMAIN = "ai.onnx.ml"  # of the operators for trees and encoders


class Nodes(NamedTuple):
    """Writes nodes into a graph, given the `scope` and `container` that skl2onnx hands a converter.

    A value in the graph is known by its name. Each method takes such names, and returns the name of
    its result. That name is `output` if one is passed, and otherwise a new one.
    """

    scope: Any
    container: Any

    def add(self, operator: str, *inputs: str, output: str = "", **attributes: Any) -> str:
        """Apply the ONNX operator with this name, such as "Add", to some values."""
        output = output or self.scope.get_unique_variable_name(operator)
        node_name = self.scope.get_unique_operator_name(operator)
        self.container.add_node(operator, list(inputs), output, name=node_name, **attributes)
        return output

    def constant(self, values: Any, dtype: type) -> str:
        """Store an array of this NumPy type in the graph. A single value gets the shape [1]."""
        name: str = self.scope.get_unique_variable_name("constant")
        array: Array = np.array(values, dtype, ndmin=1)
        element_type = helper.np_dtype_to_tensor_dtype(array.dtype)
        self.container.add_initializer(name, element_type, array.shape, array.ravel().tolist())
        return name

    def cast(self, value: str, dtype: type, output: str = "") -> str:
        """Convert a value to this NumPy type. `float` means float64."""
        element_type = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.add("Cast", value, output=output, to=element_type)

    def columns(self, matrix: str, positions: Any, output: str = "") -> str:
        """Take the columns at these positions from a matrix, like `matrix[:, positions]`."""
        return self.add("Gather", matrix, self.constant(positions, np.int64), output=output, axis=1)

    def look_up(self, value: str, **table: Any) -> str:
        """Replace each element by its entry in a table, given as a LabelEncoder's attributes."""
        return self.add("LabelEncoder", value, op_domain=ML_DOMAIN, op_version=2, **table)
