"""Randomised trees, grown alone or boosted.

A node sends a row to `child` if its feature is at most `threshold`, and else to `child + 1`. A leaf
is its own child, under a threshold that nothing exceeds, so walking needs no branches.
"""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.kernels.jit import draw, exp, kernel, summing, vector

NEVER = np.float32(3e38)


class Growth(NamedTuple):
    trees: int
    depth: int
    tries: int  # random splits compared at each node
    least_rows: int  # in a node that may still split
    learning_rate: float  # 0 grows the trees independently
    smoothing: float
    classify: bool
    log_link: bool


class Nodes(NamedTuple):
    feature: Ints
    threshold: Floats
    child: Ints
    value: Floats  # [nodes, outputs]
    roots: Ints


class Scratch(NamedTuple):
    order: Ints  # [rows], grouped by node
    sums: Floats  # [outputs + 1, rows] in that order: weighted slopes, then curvature
    totals: Floats  # [outputs + 1]
    side: Floats  # [rows]
    scores: Floats  # [outputs, rows]
    spans: Ints  # [nodes of one tree, 3]: start, end, depth
    gains: Floats  # [features], summed over splits
    useful: Ints  # features of earlier splits; the first entry counts them


@kernel
def _random_cut(column: Floats, rows: Ints, state: Array) -> np.float32:
    """A point between two rows' values, or NEVER if all are equal."""
    one = column[rows[draw(state, len(rows))]]
    place = draw(state, len(rows))
    for _ in range(len(rows)):
        other = column[rows[place]]
        if other != one:
            low, high = min(one, other), max(one, other)
            cut = np.float32(low + (high - low) * (draw(state, 1024) / 1024))
            return cut if cut < high else np.float32(low)
        place = place + 1 if place + 1 < len(rows) else 0
    return NEVER


@summing
def _gain(
    column: Floats, cut: float, start: int, rows: Ints, s: Scratch, smoothing: float
) -> float:
    side, stride = s.side, s.sums.shape[1]
    for i in range(len(rows)):
        side[i] = column[np.uint32(rows[i])] > cut
    squares_right = squares_left = right = left = 0.0
    for k in range(len(s.sums)):
        squares_right += right * right
        squares_left += left * left
        values = vector(s.sums, k * stride + start, len(rows))
        total = np.float32(0)
        for i in range(len(rows)):
            total += side[i] * values[i]
        right, left = float(total), float(s.totals[k] - total)
    return squares_right / (right + smoothing) + squares_left / (max(left, 0.0) + smoothing)


@kernel
def _partition(column: Floats, cut: float, start: int, end: int, s: Scratch) -> int:
    while True:
        while column[s.order[start]] <= cut:
            start += 1
        while column[s.order[end - 1]] > cut:
            end -= 1
        if start >= end:
            return start
        s.order[start], s.order[end - 1] = s.order[end - 1], s.order[start]
        for k in range(len(s.sums)):
            s.sums[k, start], s.sums[k, end - 1] = s.sums[k, end - 1], s.sums[k, start]


@summing
def _total(start: int, end: int, s: Scratch) -> bool:
    """Fill `totals`, and say whether the node's rows still differ in what they want."""
    outputs, spread = len(s.sums) - 1, np.float32(0)
    curvature = vector(s.sums, outputs * s.sums.shape[1] + start, end - start)
    for k in range(outputs + 1):
        values = vector(s.sums, k * s.sums.shape[1] + start, end - start)
        total = np.float32(0)
        for i in range(len(values)):
            total += values[i]
            spread += abs(values[i] * curvature[0] - values[0] * curvature[i])
        s.totals[k] = total
    return bool(spread > 1e-9)


@kernel
def _best_split(
    x: Floats, start: int, end: int, growth: Growth, s: Scratch, state: Array
) -> tuple[int, np.float32]:
    rows = vector(s.order, start, end - start)
    best, feature, threshold, tried = -1.0, 0, NEVER, 0
    for attempt in range(4 * growth.tries):
        candidate = draw(state, len(x))
        # Boosting returns half the time to what helped before, to find needles in wide data.
        if growth.learning_rate > 0 and attempt % 2 and s.useful[0]:
            candidate = s.useful[1 + draw(state, s.useful[0])]
        column = vector(x, candidate * x.shape[1], x.shape[1])
        cut = _random_cut(column, rows, state)
        if cut < NEVER:
            gain = _gain(column, float(cut), start, rows, s, growth.smoothing)
            if gain > best:
                best, feature, threshold = gain, candidate, cut
            tried += 1
            if tried == growth.tries:
                break
    for k in range(len(s.scores)):
        best -= s.totals[k] ** 2 / (s.totals[-1] + growth.smoothing)
    s.gains[feature] += max(best, 0.0)
    return feature, threshold


@kernel
def _grow(x: Floats, root: int, growth: Growth, nodes: Nodes, s: Scratch, state: Array) -> int:
    """One tree, level by level. Adds its values to `scores`, and returns the next free node."""
    outputs, count, node = len(s.scores), 1, 0
    s.spans[0, 0], s.spans[0, 1], s.spans[0, 2] = 0, len(s.order), 0
    while node < count:
        start, end, depth = s.spans[node, 0], s.spans[node, 1], s.spans[node, 2]
        here, feature, threshold = root + node, 0, NEVER
        mixed = _total(start, end, s)
        roomy = count + 2 <= len(s.spans)
        if mixed and roomy and depth < growth.depth and end - start >= growth.least_rows:
            feature, threshold = _best_split(x, start, end, growth, s, state)
        nodes.feature[here], nodes.threshold[here], nodes.child[here] = feature, threshold, here
        node += 1
        if threshold < NEVER:
            column = vector(x, feature * x.shape[1], x.shape[1])
            middle = _partition(column, float(threshold), start, end, s)
            nodes.child[here] = root + count
            for low, high in ((start, middle), (middle, end)):
                s.spans[count, 0], s.spans[count, 1], s.spans[count, 2] = low, high, depth + 1
                count += 1
            if 8 * (end - start) > len(s.order) and s.useful[0] + 1 < len(s.useful):
                s.useful[0] += 1
                s.useful[s.useful[0]] = feature
            continue
        step = growth.learning_rate if growth.learning_rate > 0 else 1 / growth.trees
        for k in range(outputs):
            nodes.value[here, k] = step * s.totals[k] / (s.totals[outputs] + growth.smoothing)
            for i in range(start, end):
                s.scores[k, s.order[i]] += nodes.value[here, k]
    return root + count


@kernel
def _aim(targets: Floats, weights: Floats, growth: Growth, s: Scratch) -> None:
    """What the next tree should fit. One output stands for two classes, as their log odds."""
    outputs, rows = targets.shape
    one, curvature = np.float32(1), s.sums[outputs]
    for i in range(rows):
        s.order[i], curvature[i] = i, weights[i]
    if growth.log_link:
        for i in range(rows):
            mean = exp(s.scores[0, i])
            s.sums[0, i] = weights[i] * (targets[0, i] - mean)
            # Newton's step overshoots where the values are far above the mean; this one cannot.
            curvature[i] = weights[i] * (mean + targets[0, i]) * np.float32(0.5)
        return
    if growth.learning_rate == 0 or not growth.classify:
        memory = np.float32(growth.learning_rate > 0)
        for k in range(outputs):
            for i in range(rows):
                s.sums[k, i] = weights[i] * (targets[k, i] - memory * s.scores[k, i])
        return
    top, total = s.side, curvature
    for i in range(rows):
        top[i] = 0 if outputs == 1 else s.scores[0, i]
    for k in range(outputs):
        for i in range(rows):
            top[i] = max(top[i], s.scores[k, i])
    for i in range(rows):
        total[i] = exp(-top[i]) * np.float32(outputs == 1)
    for k in range(outputs):
        for i in range(rows):
            s.sums[k, i] = exp(s.scores[k, i] - top[i])
            total[i] += s.sums[k, i]
    for i in range(rows):
        top[i], curvature[i] = total[i], 1e-4 * weights[i]
    share = np.float32(1 if outputs == 1 else 0.5)
    for k in range(outputs):
        for i in range(rows):
            p = s.sums[k, i] / top[i]
            s.sums[k, i] = weights[i] * (targets[k, i] - p)
            curvature[i] += share * weights[i] * p * (one - p)


@kernel
def grow_forest(
    x: Floats,
    targets: Floats,
    weights: Floats,
    growth: Growth,
    nodes: Nodes,
    scratch: Scratch,
    state: Array,
) -> int:
    """`x` is [features, rows] and `targets` [outputs, rows]. Returns the number of nodes used."""
    used = np.int64(0)
    for tree in range(growth.trees):
        nodes.roots[tree] = used
        _aim(targets, weights, growth, scratch)
        used = _grow(x, used, growth, nodes, scratch, state)  # type: ignore[arg-type, assignment]
    return int(used)
