"""Grow randomised trees, independently or by boosting.

A node sends a row to `child` if its feature is at most `threshold`, and else to `child + 1`. A leaf
is its own child, under a threshold that nothing exceeds, so walking needs no branches.

A tree is fitted to each row's *residuals*, which are the negative slopes of its weighted loss, and
to that loss's *curvature*. A leaf's value is a Newton step: its rows' summed residuals over their
summed curvature. The features `x` are transposed, as float32 [features, rows].
"""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.kernels.jit import draw, exp, kernel, summing, vector
from demur.core.kernels.monotone import HIGH, LOW, limited_split, pass_limits

NEVER = np.float32(3e38)  # a leaf's threshold, which is nearly the largest finite float32

_CUT_STEPS = 1024  # a random cut is one of so many evenly spaced points between two values
_ATTEMPTS_PER_TRY = 4  # ends the search in a node in which most features are constant
_PURE_SPREAD = 1e-9  # rows whose Newton steps differ by less are not worth splitting
_LARGE_NODE_DIVISOR = 8  # a split counts as useful in a node with over an eighth of the rows
_LEAST_CURVATURE = 1e-4  # keeps a step finite where the probabilities have reached 0 or 1

_START, _END, _DEPTH = range(3)  # the columns of `Scratch.spans`


class Growth(NamedTuple):
    """The settings by which a forest grows."""

    trees: int
    depth: int
    tries: int  # random splits compared at each node
    least_rows: int  # in a node that may still split
    learning_rate: float  # 0 grows the trees independently
    smoothing: float  # is added to a node's curvature, and so shrinks the values of small leaves
    log_loss: bool  # whether boosting takes the scores for the log odds of classes
    log_link: bool  # whether it takes them for the logarithm of a value, under the Poisson loss


class Nodes(NamedTuple):
    """The nodes of all trees, one tree after another."""

    feature: Ints  # [nodes]
    threshold: Floats  # [nodes]
    child: Ints  # [nodes]
    value: Floats  # [nodes, outputs], set for leaves only
    roots: Ints  # [trees]


class Scratch(NamedTuple):
    """The working memory of `grow_forest`. `scores`, `gains` and `useful` start as zeros."""

    order: Ints  # [rows]: the rows, arranged so that each node has a stretch of them
    residuals: Floats  # [outputs + 1, rows] in that order; the last line is the curvature
    totals: Floats  # [outputs + 1]: the sums of those lines in the current node
    per_row: Floats  # [rows], for passing results
    scores: Floats  # [outputs, rows]: the sum of the trees so far
    spans: Ints  # [nodes of one tree, 3]: a node's start and end in `order`, and its depth
    gains: Floats  # [features]: how much the splits on each have lowered the loss
    useful: Ints  # a count, and then the features of so many splits of large nodes
    # For monotonic effects, which need a single output. Without them `directions` is empty.
    directions: Floats  # [features]: 1 if the score may only rise with it, -1 fall, and 0 either
    limits: Floats  # [nodes of one tree, 2], as in `kernels.monotone`; the root's are infinite


@kernel
def _random_cut(column: Floats, rows: Ints, state: Array) -> np.float32:
    """Return a random point between the values of two of these rows, or NEVER if all are equal."""
    first_value = column[rows[draw(state, len(rows))]]
    position = draw(state, len(rows))
    for _ in range(len(rows)):
        second_value = column[rows[position]]
        if second_value != first_value:
            low, high = min(first_value, second_value), max(first_value, second_value)
            cut = np.float32(low + (high - low) * (draw(state, _CUT_STEPS) / _CUT_STEPS))
            return cut if cut < high else np.float32(low)  # rounding must not empty a side
        position = position + 1 if position + 1 < len(rows) else 0
    return NEVER


@summing
def _split_score(
    column: Floats, cut: float, start: int, rows: Ints, scratch: Scratch, smoothing: float
) -> float:
    """Return how good it is to split a node at `cut`. Its `rows` begin at `start` in the order.

    Each side scores the squares of its summed residuals, over its summed curvature plus
    `smoothing`. `scratch.totals` must be those of the node.
    """
    goes_right = scratch.per_row
    stride = scratch.residuals.shape[1]
    for i in range(len(rows)):
        goes_right[i] = column[np.uint32(rows[i])] > cut
    # A line's sums are squared only in the next turn, so the last line's, which are the
    # curvatures, are left in `right` and `left`.
    squares_right = squares_left = right = left = 0.0
    for k in range(len(scratch.residuals)):
        squares_right += right * right
        squares_left += left * left
        line = vector(scratch.residuals, k * stride + start, len(rows))
        total = np.float32(0)
        for i in range(len(rows)):
            total += goes_right[i] * line[i]
        right = float(total)
        left = float(scratch.totals[k] - total)
    return squares_right / (right + smoothing) + squares_left / (max(left, 0.0) + smoothing)


@kernel
def _partition(column: Floats, cut: float, start: int, end: int, scratch: Scratch) -> int:
    """Move a node's rows that are at most `cut` to its front, and return where the others begin.

    Their residuals move with them. Neither side may be empty, or the search would leave the node.
    """
    order, residuals = scratch.order, scratch.residuals
    while True:
        while column[order[start]] <= cut:
            start += 1
        while column[order[end - 1]] > cut:
            end -= 1
        if start >= end:
            return start
        order[start], order[end - 1] = order[end - 1], order[start]
        for k in range(len(residuals)):
            residuals[k, start], residuals[k, end - 1] = residuals[k, end - 1], residuals[k, start]


@summing
def _sum_node(start: int, end: int, scratch: Scratch) -> bool:
    """Fill `scratch.totals` for a node, and say whether its rows call for different values."""
    residuals = scratch.residuals
    outputs = len(residuals) - 1
    spread = np.float32(0)
    curvature = vector(residuals, outputs * residuals.shape[1] + start, end - start)
    for k in range(outputs + 1):
        line = vector(residuals, k * residuals.shape[1] + start, end - start)
        total = np.float32(0)
        for i in range(len(line)):
            total += line[i]
            # This compares residual / curvature with that of the first row, without dividing.
            spread += abs(line[i] * curvature[0] - line[0] * curvature[i])
        scratch.totals[k] = total
    return bool(spread > _PURE_SPREAD)


@kernel
def _best_split(
    x: Floats, start: int, end: int, limits: Floats, growth: Growth, scratch: Scratch, state: Array
) -> tuple[int, np.float32, float]:
    """Return the feature and threshold of the best of some random splits of a node.

    The threshold is NEVER if no split was found. The gain is added to `scratch.gains`. Under
    monotonic effects, the third result is the middle of the two sides' values.
    """
    rows = vector(scratch.order, start, end - start)
    residuals = vector(scratch.residuals, start, len(rows))
    curvature = vector(scratch.residuals, len(scratch.order) + start, len(rows))
    best_score = -np.inf
    best_middle = 0.0
    best_feature = 0
    best_cut = NEVER
    tried = 0
    tries = min(growth.tries, len(rows) - 1)  # most nodes are tiny, and have few ways to split
    for attempt in range(_ATTEMPTS_PER_TRY * growth.tries):
        feature = draw(state, len(x))
        # Boosting returns half the time to what helped before, to find needles in wide data.
        if growth.learning_rate > 0 and attempt % 2 and scratch.useful[0]:
            feature = scratch.useful[1 + draw(state, scratch.useful[0])]
        column = vector(x, feature * x.shape[1], x.shape[1])
        cut = _random_cut(column, rows, state)
        if cut < NEVER:
            left = right = 0.0
            if len(scratch.directions):
                score, left, right = limited_split(
                    column, float(cut), rows, residuals, curvature, limits, growth.smoothing
                )
                if scratch.directions[feature] * (right - left) < 0:
                    continue
            else:
                score = _split_score(column, float(cut), start, rows, scratch, growth.smoothing)
            if score > best_score:
                best_middle = (left + right) / 2
                best_score = score
                best_feature = feature
                best_cut = cut
            tried += 1
            if tried == tries:
                break
    gain = best_score  # less the score of the node as it is
    for k in range(len(scratch.scores)):
        gain -= scratch.totals[k] ** 2 / (scratch.totals[-1] + growth.smoothing)
    scratch.gains[best_feature] += max(gain, 0.0)
    return best_feature, best_cut, best_middle


@kernel
def _grow_tree(
    x: Floats, root: int, growth: Growth, nodes: Nodes, scratch: Scratch, state: Array
) -> int:
    """Grow one tree, level by level, from the node `root` on. Return the next free node.

    The tree's values are added to `scratch.scores`. `scratch.spans` serves as the queue of nodes.
    """
    spans, totals, useful = scratch.spans, scratch.totals, scratch.useful
    outputs = len(scratch.scores)
    all_rows = len(scratch.order)
    spans[0, _START], spans[0, _END], spans[0, _DEPTH] = 0, all_rows, 0
    queued = 1
    done = 0
    while done < queued:
        start, end, depth = spans[done, _START], spans[done, _END], spans[done, _DEPTH]
        node = root + done
        limits = vector(scratch.limits, 2 * done, 2)
        done += 1

        feature = 0
        threshold = NEVER
        middle_value = 0.0
        is_mixed = _sum_node(start, end, scratch)
        has_room = queued + 2 <= len(spans)
        if is_mixed and has_room and depth < growth.depth and end - start >= growth.least_rows:
            feature, threshold, middle_value = _best_split(
                x, start, end, limits, growth, scratch, state
            )
        nodes.feature[node] = feature
        nodes.threshold[node] = threshold

        if threshold < NEVER:
            column = vector(x, feature * x.shape[1], x.shape[1])
            middle = _partition(column, float(threshold), start, end, scratch)
            nodes.child[node] = root + queued
            direction = scratch.directions[feature] if len(scratch.directions) else 0.0
            pass_limits(scratch.limits, node - root, queued, direction, middle_value)
            for child_start, child_end in ((start, middle), (middle, end)):
                spans[queued, _START] = child_start
                spans[queued, _END] = child_end
                spans[queued, _DEPTH] = depth + 1
                queued += 1
            if _LARGE_NODE_DIVISOR * (end - start) > all_rows and useful[0] + 1 < len(useful):
                useful[0] += 1
                useful[useful[0]] = feature
        else:
            nodes.child[node] = node
            # Independent trees are averaged, so that their sum is the answer, as in boosting.
            share = growth.learning_rate if growth.learning_rate > 0 else 1 / growth.trees
            for k in range(outputs):
                value = share * totals[k] / (totals[outputs] + growth.smoothing)
                nodes.value[node, k] = min(max(value, share * limits[LOW]), share * limits[HIGH])
                for i in range(start, end):
                    scratch.scores[k, scratch.order[i]] += nodes.value[node, k]
    return root + queued


@kernel
def _poisson_residuals(targets: Floats, weights: Floats, scratch: Scratch) -> None:
    """Set the residuals and curvature of the Poisson loss, for one output under a log link."""
    for i in range(targets.shape[1]):
        mean = exp(scratch.scores[0, i])
        scratch.residuals[0, i] = weights[i] * (targets[0, i] - mean)
        # The true curvature is the mean. Its step overshoots values far above it; this one cannot.
        scratch.residuals[1, i] = weights[i] * (mean + targets[0, i]) * np.float32(0.5)


@kernel
def _squared_residuals(targets: Floats, weights: Floats, boosted: bool, scratch: Scratch) -> None:
    """Set the residuals of the squared error. Trees that are not boosted ignore earlier ones."""
    outputs, rows = targets.shape
    carried = np.float32(1) if boosted else np.float32(0)
    for k in range(outputs):
        for i in range(rows):
            scratch.residuals[k, i] = weights[i] * (targets[k, i] - carried * scratch.scores[k, i])


@kernel
def _log_loss_residuals(targets: Floats, weights: Floats, scratch: Scratch) -> None:
    """Set the residuals and curvature of the log loss of the scores' softmax.

    A single output stands for two classes: it is the second's score, and the first's is 0. All
    outputs share one curvature.
    """
    outputs, rows = targets.shape
    scores, residuals = scratch.scores, scratch.residuals
    curvature = residuals[outputs]

    # The softmax borrows the residuals for its exponentials, and the curvature for their total.
    top = scratch.per_row
    running_total = curvature
    for i in range(rows):
        top[i] = 0 if outputs == 1 else scores[0, i]
    for k in range(outputs):
        for i in range(rows):
            top[i] = max(top[i], scores[k, i])
    implied_classes = np.float32(1 if outputs == 1 else 0)
    for i in range(rows):
        running_total[i] = exp(-top[i]) * implied_classes
    for k in range(outputs):
        for i in range(rows):
            residuals[k, i] = exp(scores[k, i] - top[i])
            running_total[i] += residuals[k, i]

    total = scratch.per_row
    for i in range(rows):
        total[i] = running_total[i]
        curvature[i] = _LEAST_CURVATURE * weights[i]
    share = np.float32(1 if outputs == 1 else 0.5)  # a sum over two classes counts p (1 - p) twice
    for k in range(outputs):
        for i in range(rows):
            probability = residuals[k, i] / total[i]
            residuals[k, i] = weights[i] * (targets[k, i] - probability)
            curvature[i] += share * weights[i] * probability * (np.float32(1) - probability)


@kernel
def _set_residuals(targets: Floats, weights: Floats, growth: Growth, scratch: Scratch) -> None:
    """Put the rows back in order, and set what the next tree should fit, given the scores."""
    outputs, rows = targets.shape
    curvature = scratch.residuals[outputs]
    for i in range(rows):
        scratch.order[i] = i
        curvature[i] = weights[i]  # that of the squared error; the other losses replace it
    boosted = growth.learning_rate > 0
    if growth.log_link:
        _poisson_residuals(targets, weights, scratch)
    elif boosted and growth.log_loss:
        _log_loss_residuals(targets, weights, scratch)
    else:
        _squared_residuals(targets, weights, boosted, scratch)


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
    """Grow all the trees into `nodes`, and return the number of nodes that were used.

    `x` is [features, rows], `targets` [outputs, rows] and `weights` [rows]. `state` is that of the
    random generator.
    """
    used = np.int64(0)  # a plain 0 would make numba compile `_grow_tree` for that literal too
    for tree in range(growth.trees):
        nodes.roots[tree] = used
        _set_residuals(targets, weights, growth, scratch)
        used = _grow_tree(x, used, growth, nodes, scratch, state)  # type: ignore[arg-type, assignment]
    return int(used)
