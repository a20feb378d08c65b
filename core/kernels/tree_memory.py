"""The arrays that the tree kernel fills, which its callers allocate."""

import numpy as np

from demur.core.kernels.trees import Nodes, Scratch

_USEFUL_SPLITS = 4096  # bounds the list of earlier splits whose features boosting tries again


def allocate_nodes(trees: int, nodes_per_tree: int, outputs: int) -> Nodes:
    """Return room for the nodes of a whole forest."""
    count = trees * nodes_per_tree
    return Nodes(
        feature=np.empty(count, np.int32),
        threshold=np.empty(count, np.float32),
        child=np.empty(count, np.int32),
        value=np.empty((count, outputs), np.float32),
        roots=np.empty(trees, np.int32),
    )


def allocate_scratch(rows: int, features: int, nodes_per_tree: int, outputs: int) -> Scratch:
    """Return the working memory that `grow_forest` needs, with no feature given a direction."""
    return Scratch(
        order=np.empty(rows, np.int32),
        residuals=np.empty((outputs + 1, rows), np.float32),
        totals=np.empty(outputs + 1, np.float32),
        per_row=np.empty(rows, np.float32),
        scores=np.zeros((outputs, rows), np.float32),
        spans=np.empty((nodes_per_tree, 3), np.int64),
        gains=np.zeros(features),
        useful=np.zeros(_USEFUL_SPLITS, np.int64),
        directions=np.empty(0),
        limits=np.tile([-np.inf, np.inf], (nodes_per_tree, 1)),
    )
