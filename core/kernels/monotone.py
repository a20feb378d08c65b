"""Judge a tree's split under monotonic effects.

Each node has *limits*, between which the values of all the leaves below it must lie. A split on a
feature with a direction divides them at the middle of its two sides' values. So no leaf on the low
side lies above any on the high side, whatever is split later.
"""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import summing

LOW, HIGH = range(2)  # the positions of a node's limits


@summing
def limited_split(
    column: Floats,
    cut: float,
    rows: Ints,
    residuals: Floats,
    curvature: Floats,
    limits: Floats,
    smoothing: float,
) -> tuple[float, float, float]:
    """Return a split's score, and the values of its left and right side, within the `limits`.

    `residuals` and `curvature` are those of the node's `rows`. Where the limits do not bind, the
    score is the usual one: each side's squared sum of residuals, over its curvature.
    """
    left_sum = right_sum = left_weight = right_weight = np.float32(0)
    for i in range(len(rows)):
        goes_right = np.float32(column[np.uint32(rows[i])] > cut)
        goes_left = np.float32(1) - goes_right
        left_sum += goes_left * residuals[i]
        right_sum += goes_right * residuals[i]
        left_weight += goes_left * curvature[i]
        right_weight += goes_right * curvature[i]
    left = min(max(left_sum / (left_weight + smoothing), limits[LOW]), limits[HIGH])
    right = min(max(right_sum / (right_weight + smoothing), limits[LOW]), limits[HIGH])
    left_score = left * (2 * left_sum - left * (left_weight + smoothing))
    right_score = right * (2 * right_sum - right * (right_weight + smoothing))
    return float(left_score + right_score), float(left), float(right)


@summing
def pass_limits(limits: Floats, node: int, left: int, direction: float, middle: float) -> None:
    """Give a node's `limits` [nodes, 2] to its children, divided at `middle` if need be.

    The right child follows the `left` one. `direction` is that of the feature that splits them.
    """
    for child in (left, left + 1):
        limits[child, LOW], limits[child, HIGH] = limits[node, LOW], limits[node, HIGH]
    if direction > 0:
        limits[left, HIGH] = limits[left + 1, LOW] = middle
    elif direction < 0:
        limits[left, LOW] = limits[left + 1, HIGH] = middle
