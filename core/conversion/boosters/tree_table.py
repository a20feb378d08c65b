"""A booster's trees as the flat lists that ONNX's TreeEnsembleRegressor takes."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from onnx import numpy_helper

from demur.core.conversion.boosters.trees import Split, Tree

_FLAG_CUT = 0.5  # parts a flag of 0, which goes left, from one of 1


class CategoryTest(NamedTuple):
    """A test that sends a row left if the code of its category is among `codes`."""

    codes: frozenset[int]
    missing_goes_left: bool


@dataclass
class _Node:
    """One node of a tree. It is a leaf unless its `mode` is changed."""

    tree: int
    number: int  # within its tree, as are `left` and `right`
    mode: str = "LEAF"
    feature: int = 0
    category_test: int | None = None  # its position among the feature's tests, if it has one
    cut: float = 0.0
    left: int = 0
    right: int = 0
    missing_goes_left: bool = False


class _LeafValue(NamedTuple):
    """What one leaf adds to one output."""

    tree: int
    node: int
    output: int
    value: float


class TreeTable:
    """The nodes and leaves of some trees, numbered for ONNX.

    ONNX's trees can only compare a cell with a number. So each distinct test of categories gets a
    further input column of flags, which the caller has to compute. `category_tests` lists those
    tests by feature, in the order in which their columns must follow the ordinary ones.
    """

    def __init__(self, trees: list[Tree], column_count: int) -> None:
        """Number the nodes of trees that read so many ordinary columns."""
        self._column_count = column_count
        self._nodes: list[_Node] = []
        self._leaf_values: list[_LeafValue] = []
        self.category_tests: dict[int, dict[CategoryTest, int]] = {}  # each with its position
        for tree_number, tree in enumerate(trees):
            self._add(tree, tree_number, root_position=len(self._nodes))

    def _add(self, subtree: Tree, tree_number: int, root_position: int) -> int:
        """List a subtree's nodes, parents first, and return the number of its top node.

        Nodes are numbered from the root of the whole tree, which is at `root_position` in the list.
        """
        node = _Node(tree_number, number=len(self._nodes) - root_position)
        self._nodes.append(node)
        if not isinstance(subtree, Split):
            for output, value in subtree.items():
                self._leaf_values.append(_LeafValue(tree_number, node.number, output, value))
            return node.number
        node.mode = "BRANCH_LEQ"
        node.feature = subtree.feature
        node.missing_goes_left = subtree.missing_goes_left
        if isinstance(subtree.test, frozenset):
            tests = self.category_tests.setdefault(subtree.feature, {})
            test = CategoryTest(subtree.test, subtree.missing_goes_left)
            node.category_test = tests.setdefault(test, len(tests))
            node.cut = _FLAG_CUT
        else:
            node.cut = subtree.test
        node.left = self._add(subtree.left, tree_number, root_position)
        node.right = self._add(subtree.right, tree_number, root_position)
        return node.number

    def attributes(self) -> dict[str, Any]:
        """Return the attributes of a TreeEnsembleRegressor that holds the trees."""
        nodes, leaves = self._nodes, self._leaf_values
        cuts = np.array([node.cut for node in nodes], np.float64)
        return {
            "nodes_treeids": [node.tree for node in nodes],
            "nodes_nodeids": [node.number for node in nodes],
            "nodes_modes": [node.mode for node in nodes],
            "nodes_featureids": self._tested_columns(),
            "nodes_values_as_tensor": numpy_helper.from_array(cuts),
            "nodes_truenodeids": [node.left for node in nodes],
            "nodes_falsenodeids": [node.right for node in nodes],
            "nodes_missing_value_tracks_true": [int(node.missing_goes_left) for node in nodes],
            "target_treeids": [leaf.tree for leaf in leaves],
            "target_nodeids": [leaf.node for leaf in leaves],
            "target_ids": [leaf.output for leaf in leaves],
            "target_weights": [leaf.value for leaf in leaves],
        }

    def _tested_columns(self) -> list[int]:
        """Return the input column that each node tests: its feature, or else its test's flags."""
        first_flag_column = {}
        next_column = self._column_count
        for feature, tests in self.category_tests.items():
            first_flag_column[feature] = next_column
            next_column += len(tests)
        columns = []
        for node in self._nodes:
            if node.category_test is None:
                columns.append(node.feature)
            else:
                columns.append(first_flag_column[node.feature] + node.category_test)
        return columns
