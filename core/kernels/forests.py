"""Sum a forest's trees: by walking them for a few rows, and by scanning them for many.

A forest's `links` [3, nodes] has each node's feature, its left child, and its row among the leaf
values. The right child follows the left. A leaf is its own child, under an infinite `threshold`.

A *walk* follows each row down each tree. A *scan* tests every node against a *tile* of 64 rows at
once, with no branch and no scattered read. For that the trees are cut into subtrees, the *chunks*,
which have up to 32 ends, the *exits*. An exit is a leaf, or the top of another chunk. A chunk's
*role* says whether it is a whole tree, the top of one, or a lower part.

Each row has a bit for each exit, with the leftmost exit highest. A row that goes right at a node
clears the exits on the node's left, and leaves by the first one still set, as in QuickScorer.
Walking and scanning add the same leaves in the same order, so they agree to the bit.
"""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.chunk_scan import (
    BRANCH,
    COLUMN_START,
    EXITS_STILL_OPEN,
    ROOT,
    THRESHOLD_BITS,
    WHOLE,
    scan_branch,
    scan_root,
    scan_whole,
)
from demur.core.kernels.chunk_scan import TILE as TILE
from demur.core.kernels.jit import kernel, vector

FEW_ROWS = 6  # so few are always walked, since a scan takes as long for one row as for a tile
EXITS = 32  # the bits of an int32

# The rows of `links`.
_FEATURE, _CHILD, _LEAF = range(3)

# The columns of `chunks`, which say where a chunk's tests and exits are, and what its role is.
CHUNK_FIELDS = 4
_FIRST_TEST, _TEST_COUNT, _FIRST_EXIT, _ROLE = range(CHUNK_FIELDS)

# The rows of `exits`.
_NEXT_CHUNK, _EXIT_LEAF = range(2)

# The rows of `work`, which has a column for each node.
_EXIT_COUNT = 0  # the exits below it in its own chunk
_CHUNK = 1  # the number of its chunk, or _STARTS_CHUNK until it has one
_LEFTMOST_EXIT = 2  # the position of the first exit below it
_NODE_DEPTH = 3
_STARTS_CHUNK = -1


@kernel
def walk(
    x: Floats,
    links: Ints,
    threshold: Floats,
    leaves: Floats,
    roots: Ints,
    depth: int,
    current_nodes: Ints,
    out: Floats,
) -> None:
    """Fill `out` [rows, outputs] with the sum of the `leaves` that each row of `x` reaches.

    All trees advance a level at a time, so that their memory reads overlap. A row that has reached
    a leaf stays there. `current_nodes` [trees] is scratch space.
    """
    for i in range(len(x)):
        row = vector(x, i * x.shape[1], x.shape[1])
        for tree in range(len(roots)):
            current_nodes[tree] = roots[tree]
        for _ in range(depth):
            for tree in range(len(roots)):
                node = np.uint32(current_nodes[tree])
                goes_right = row[np.uint32(links[_FEATURE, node])] > threshold[node]
                current_nodes[tree] = links[_CHILD, node] + goes_right
        for k in range(out.shape[1]):
            total = np.float32(0)
            for tree in range(len(roots)):
                leaf = np.uint32(links[_LEAF, np.uint32(current_nodes[tree])])
                total += leaves[leaf, k]
            out[i, k] = total


@kernel
def _exits_for_parent(work: Ints, node: int) -> int:
    """Return how many ends, or exits, a node adds to the subtree that holds its parent.

    A node that is cut off to start a subtree of its own is one exit. Any other brings all the exits
    below it.
    """
    return 1 if work[_CHUNK, node] == _STARTS_CHUNK else int(work[_EXIT_COUNT, node])


@kernel
def _mark_chunk_starts(child: Ints, threshold: Floats, work: Ints) -> bool:
    """Choose where to cut the trees, so that no subtree, or chunk, has more than EXITS ends.

    Going from the leaves up, it writes in `work` how many ends, or exits, lie below each node in
    its chunk, and marks the nodes that start a chunk. Where two children have too many exits
    together, the one with more is cut off. Return False if a node is neither a leaf nor the parent
    of two later nodes.
    """
    node_count = len(threshold)
    for node in range(node_count - 1, -1, -1):
        work[_EXIT_COUNT, node] = 1
        left = child[node]
        right = left + 1
        if left == node and threshold[node] == np.inf:
            continue
        if left <= node or right >= node_count:
            return False
        while _exits_for_parent(work, left) + _exits_for_parent(work, right) > EXITS:
            if _exits_for_parent(work, right) > _exits_for_parent(work, left):
                work[_CHUNK, right] = _STARTS_CHUNK
            else:
                work[_CHUNK, left] = _STARTS_CHUNK
        work[_EXIT_COUNT, node] = _exits_for_parent(work, left) + _exits_for_parent(work, right)
    return True


@kernel
def _add_test(
    links: Ints, threshold: Floats, node: int, work: Ints, chunks: Ints, tests: Ints
) -> None:
    """Append a node's comparison to the `tests` of the subtree, or chunk, that it belongs to.

    The test has the node's feature and threshold, and a bit for each of the chunk's ends, or exits,
    that a row can still reach if it goes right. Each child's first exit, depth and chunk are noted
    in `work`. If a child starts another chunk, this one is marked as not being a whole tree.
    """
    chunk = work[_CHUNK, node]
    first_exit = work[_LEFTMOST_EXIT, node]
    left = links[_CHILD, node]
    left_exits = _exits_for_parent(work, left)
    exits_before = first_exit - chunks[chunk, _FIRST_EXIT]
    left_bits = ((1 << left_exits) - 1) << (EXITS - left_exits - exits_before)

    test = chunks[chunk, _FIRST_TEST] + chunks[chunk, _TEST_COUNT]
    tests[test, COLUMN_START] = links[_FEATURE, node] * TILE
    tests[test, THRESHOLD_BITS] = np.float32(threshold[node]).view(np.int32)
    tests[test, EXITS_STILL_OPEN] = ~left_bits
    chunks[chunk, _TEST_COUNT] += 1

    work[_LEFTMOST_EXIT, left] = first_exit
    work[_LEFTMOST_EXIT, left + 1] = first_exit + left_exits
    for child in range(left, left + 2):
        work[_NODE_DEPTH, child] = work[_NODE_DEPTH, node] + 1
        if work[_CHUNK, child] != _STARTS_CHUNK:
            work[_CHUNK, child] = chunk
        elif chunks[chunk, _ROLE] == WHOLE:
            chunks[chunk, _ROLE] = ROOT


@kernel
def cut_into_chunks(
    links: Ints,
    threshold: Floats,
    roots: Ints,
    depth: int,
    work: Ints,
    chunks: Ints,
    tests: Ints,
    exits: Ints,
) -> tuple[int, int, int]:
    """Cut a forest into small subtrees, so that `scan` can run many rows through each at once.

    Such a subtree is a chunk. Its inner nodes are its tests, and its ends are its exits, each a
    leaf or the top of another chunk. This fills `chunks` [nodes, 4], `tests` [nodes, 3] and `exits`
    [2, exits], which has each exit's next chunk and its leaf, and returns how many there are of
    each. `exits` must start as -1, and `work` [4, nodes] as zeros.

    A file may hold nodes that form no trees. The counts are zeros, and the forest can only be
    walked, unless the trees lie apart and in order, with every child after its one parent.
    """
    if not _mark_chunk_starts(links[_CHILD], threshold, work):
        return 0, 0, 0
    chunk_count = test_count = exit_count = tree_count = 0
    pending = 0  # nodes of the current tree whose parent has been passed, and that are yet to come
    for node in range(len(threshold)):
        is_root = tree_count < len(roots) and roots[tree_count] == node
        has_parent = work[_NODE_DEPTH, node] != 0
        if is_root != (pending == 0) or is_root == has_parent:
            return 0, 0, 0
        if is_root:
            tree_count += 1
        else:
            pending -= 1

        if is_root or work[_CHUNK, node] == _STARTS_CHUNK:
            if not is_root:
                exits[_NEXT_CHUNK, work[_LEFTMOST_EXIT, node]] = chunk_count
            chunks[chunk_count, _FIRST_TEST] = test_count
            chunks[chunk_count, _TEST_COUNT] = 0
            chunks[chunk_count, _FIRST_EXIT] = exit_count
            chunks[chunk_count, _ROLE] = WHOLE if is_root else BRANCH
            work[_CHUNK, node] = chunk_count
            work[_LEFTMOST_EXIT, node] = exit_count
            chunk_count += 1
            test_count += work[_EXIT_COUNT, node] - 1
            exit_count += work[_EXIT_COUNT, node]
            if test_count > len(tests) or exit_count + EXITS > exits.shape[1]:
                return 0, 0, 0  # some nodes were counted twice

        left = links[_CHILD, node]
        if left == node:
            exits[_EXIT_LEAF, work[_LEFTMOST_EXIT, node]] = links[_LEAF, node]
            continue
        has_shared_child = work[_NODE_DEPTH, left] != 0 or work[_NODE_DEPTH, left + 1] != 0
        if has_shared_child or work[_NODE_DEPTH, node] >= depth:
            return 0, 0, 0
        _add_test(links, threshold, node, work, chunks, tests)
        pending += 2
    if tree_count != len(roots) or pending:
        return 0, 0, 0
    return chunk_count, test_count, exit_count


@kernel
def scan(
    columns: Floats,
    chunks: Ints,
    tests: Ints,
    next_chunks: Ints,
    values: Floats,
    row_chunks: Ints,
    sums: Floats,
    out: Floats,
) -> None:
    """Fill `out` [rows, outputs] with the sum of a forest's trees, for at most TILE rows at once.

    The trees come cut into small subtrees, the `chunks`, whose nodes' `tests` are each run on all
    the rows together. A chunk's role says whether it is a whole tree, the top of one, or a lower
    part. Each of its ends, or exits, is a leaf with `values` [outputs, exits], or has zeros there
    and leads to the chunk in `next_chunks` [exits]. Both arrays end in EXITS spare entries.

    `columns` [features, TILE] has the rows, transposed. `row_chunks` [TILE], for the chunk that
    each row is in, and `sums` [outputs, TILE] are scratch space.
    """
    flat_sums = vector(sums, 0, sums.size)
    for i in range(len(flat_sums)):
        flat_sums[i] = 0
    for k in range(len(chunks)):
        first_test = chunks[k, _FIRST_TEST]
        count = chunks[k, _TEST_COUNT]
        first_exit = chunks[k, _FIRST_EXIT]
        if chunks[k, _ROLE] == WHOLE:
            scan_whole(
                columns,
                tests,
                next_chunks,
                values,
                row_chunks,
                sums,
                k,
                first_test,
                count,
                first_exit,
            )
        elif chunks[k, _ROLE] == ROOT:
            scan_root(
                columns,
                tests,
                next_chunks,
                values,
                row_chunks,
                sums,
                k,
                first_test,
                count,
                first_exit,
            )
        else:
            scan_branch(
                columns,
                tests,
                next_chunks,
                values,
                row_chunks,
                sums,
                k,
                first_test,
                count,
                first_exit,
            )
    for i in range(len(out)):
        for k in range(out.shape[1]):
            out[i, k] = sums[k, i]


@kernel
def transpose(x: Floats, first_feature: int, columns: Floats) -> None:
    """Copy `x` [rows, features] to `columns` [features, TILE], from `first_feature` on.

    `scan` always tests TILE rows. If there are fewer, the last is repeated, so that the padding
    enters no subtree that the real rows do not.
    """
    for j in range(first_feature, x.shape[1]):
        for i in range(TILE):
            columns[j, i] = x[min(i, len(x) - 1), j]
