"""Sum a forest's trees: by walking them for a few rows, and by scanning them for many.

A scan tests every node against a vector of rows, with no branch and no scattered read. The trees
are cut into chunks of up to 32 exits, one bit each. A row that goes right at a node clears the
exits on the node's left, and leaves by the first one still set, as in QuickScorer. Both ways add
the same leaves in the same order, so they agree to the bit.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import kernel, primitive, vector
from demur.core.kernels.vectors import WORD, Vectors

TILE = 64  # rows
FEW_ROWS = 6  # are always walked
EXITS = 32
FIRST_NODE, NODES, FIRST_EXIT, ROLE = range(4)  # columns of `chunks`
WHOLE, ROOT, BRANCH = range(3)  # a chunk is a whole tree, or its top, or hangs from another chunk
FEATURE, THRESHOLD, KEPT = range(3)  # columns of `tests`
SIZE, CHUNK, PLACE, DEPTH = range(4)  # rows of `work`


@kernel
def walk(
    x: Floats,
    links: Ints,
    threshold: Floats,
    leaves: Floats,
    roots: Ints,
    depth: int,
    places: Ints,
    out: Floats,
) -> None:
    """All trees advance a level at a time, so that their memory reads overlap."""
    for i in range(len(x)):
        row = vector(x, i * x.shape[1], x.shape[1])
        for tree in range(len(roots)):
            places[tree] = roots[tree]
        for _ in range(depth):
            for tree in range(len(roots)):
                node = np.uint32(places[tree])
                places[tree] = links[1, node] + (row[np.uint32(links[0, node])] > threshold[node])
        for k in range(out.shape[1]):
            total = np.float32(0)
            for tree in range(len(roots)):
                total += leaves[np.uint32(links[2, np.uint32(places[tree])]), k]
            out[i, k] = total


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
    """Fill `chunks`, `tests` and `exits` [2, exits]: each one's next chunk, and its leaf or -1.

    Returns how many of each there are; no chunks unless the trees lie apart and in order, with
    every child after its parent. `work` starts as zeros.
    """
    child, count = links[1], len(threshold)
    for node in range(count - 1, -1, -1):
        work[SIZE, node], left = 1, child[node]
        if left == node and threshold[node] == np.inf:
            continue
        if left <= node or left + 1 >= count:
            return 0, 0, 0
        while _exits(work, left) + _exits(work, left + 1) > EXITS:
            work[CHUNK, left + (_exits(work, left + 1) > _exits(work, left))] = -1
        work[SIZE, node] = _exits(work, left) + _exits(work, left + 1)
    made = tested = placed = tree = 0
    reached = 0  # nodes of the present tree that are still to come
    for node in range(count):
        starts = tree < len(roots) and roots[tree] == node
        if starts != (reached == 0) or starts != (work[DEPTH, node] == 0):
            return 0, 0, 0
        tree, reached = tree + starts, reached + starts - 1
        if starts or work[CHUNK, node] < 0:
            if not starts:
                exits[0, work[PLACE, node]] = made
            chunks[made, FIRST_NODE], chunks[made, NODES] = tested, 0
            chunks[made, FIRST_EXIT], chunks[made, ROLE] = placed, WHOLE if starts else BRANCH
            work[CHUNK, node], work[PLACE, node] = made, placed
            made, tested = made + 1, tested + work[SIZE, node] - 1
            placed += work[SIZE, node]
            if tested > len(tests) or placed + EXITS > exits.shape[1]:  # nodes were counted twice
                return 0, 0, 0
        own, place, left = work[CHUNK, node], work[PLACE, node], child[node]
        if left == node:
            exits[1, place] = links[2, node]
            continue
        if work[DEPTH, left] or work[DEPTH, left + 1] or work[DEPTH, node] >= depth:
            return 0, 0, 0
        width, test = _exits(work, left), chunks[own, FIRST_NODE] + chunks[own, NODES]
        cleared = ((1 << width) - 1) << (EXITS - width - place + chunks[own, FIRST_EXIT])
        tests[test, FEATURE], tests[test, KEPT] = links[0, node] * TILE, ~cleared
        tests[test, THRESHOLD] = np.float32(threshold[node]).view(np.int32)
        chunks[own, NODES], reached = chunks[own, NODES] + 1, reached + 2
        work[PLACE, left], work[PLACE, left + 1] = place, place + width
        for below in range(left, left + 2):
            work[DEPTH, below] = work[DEPTH, node] + 1
            if work[CHUNK, below] >= 0:
                work[CHUNK, below] = own
            elif chunks[own, ROLE] == WHOLE:
                chunks[own, ROLE] = ROOT
    return (made, tested, placed) if tree == len(roots) and not reached else (0, 0, 0)


@kernel
def _exits(work: Ints, node: int) -> int:
    """In its parent's chunk, where a node that starts a chunk of its own is one."""
    return 1 if work[CHUNK, node] < 0 else int(work[SIZE, node])


def _scanner(role: int) -> Callable[..., Any]:
    """Add one chunk's values to `sums` [outputs, TILE], and move its rows on in `places` [TILE]."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        v = Vectors(context, builder, signature, arguments)
        columns, tests, onward, values, places, sums, number, first, count, place = v.values
        words, parts = ir.VectorType(WORD, v.lanes), range(TILE // v.lanes)
        zero = number.type(0)

        def as_words(pointer: Any, part: int) -> Any:
            return builder.bitcast(v.load(pointer, skip=part), words)

        def scan(inside: list[Any]) -> None:
            bits = [cgutils.alloca_once_value(builder, words([-1] * v.lanes)) for _ in parts]
            with cgutils.for_range(builder, builder.add(first, count), start=first) as loop:
                feature, cut, kept = (
                    builder.load(v.address(tests, loop.index, number.type(k))) for k in range(3)
                )
                column = builder.gep(columns.data, [builder.zext(feature, number.type)])
                cut, kept = v.splat(builder.bitcast(cut, ir.FloatType())), v.splat(kept)
                for part, held in enumerate(bits):
                    right = builder.fcmp_ordered(">", v.load(column, skip=part), cut)
                    before = builder.load(held)
                    builder.store(builder.select(right, builder.and_(before, kept), before), held)
            name, never_zero = f"ctlz.v{v.lanes}i32", cgutils.true_bit
            chosen = [v.call(name, words, builder.load(held), never_zero) for held in bits]
            with cgutils.for_range(builder, v.size(sums, 0)) as output:
                table, total = v.address(values, output.index, place), v.address(sums, output.index)
                for part in parts:
                    before = v.load(total, skip=part)
                    after = builder.fadd(before, v.look_up(table, chosen[part]))
                    after = builder.select(inside[part], after, before) if inside else after
                    v.store(after, total, skip=part)
            for part in parts if role != WHOLE else ():
                after = v.look_up(v.address(onward, place), chosen[part])
                if inside:
                    after = builder.select(inside[part], after, v.load(places.data, skip=part))
                v.store(after, v.address(places, zero), skip=part)

        if role != BRANCH:
            return scan([])
        own = v.splat(builder.trunc(number, WORD))
        inside = [builder.icmp_signed("==", as_words(places.data, part), own) for part in parts]
        anyone = builder.bitcast(reduce(builder.or_, inside), ir.IntType(v.lanes))
        with builder.if_then(cgutils.is_not_null(builder, anyone)):
            return scan(inside)

    def define(
        _: Any, a: Any, b: Any, c: Any, d: Any, e: Any, f: Any, g: Any, h: Any, i: Any, j: Any
    ) -> Any:
        return types.void(a, b, c, d, e, f, *[types.intp] * 4), emit

    return primitive(define)


_scan_whole, _scan_root, _scan_branch = map(_scanner, (WHOLE, ROOT, BRANCH))


@kernel
def scan(
    columns: Floats,
    chunks: Ints,
    tests: Ints,
    onward: Ints,
    values: Floats,
    places: Ints,
    sums: Floats,
    out: Floats,
) -> None:
    """`columns` is [features, TILE]. `onward` and the rows of `values` have EXITS to spare."""
    flat = vector(sums, 0, sums.size)
    for i in range(len(flat)):
        flat[i] = 0
    for c in range(len(chunks)):
        first, count, place = chunks[c, FIRST_NODE], chunks[c, NODES], chunks[c, FIRST_EXIT]
        if chunks[c, ROLE] == WHOLE:
            _scan_whole(columns, tests, onward, values, places, sums, c, first, count, place)
        elif chunks[c, ROLE] == ROOT:
            _scan_root(columns, tests, onward, values, places, sums, c, first, count, place)
        else:
            _scan_branch(columns, tests, onward, values, places, sums, c, first, count, place)
    for i in range(len(out)):
        for k in range(out.shape[1]):
            out[i, k] = sums[k, i]


@kernel
def transpose(x: Floats, first: int, columns: Floats) -> None:
    """The features from `first` on. Spare rows repeat the last, and so reach no other chunk."""
    for j in range(first, x.shape[1]):
        for i in range(TILE):
            columns[j, i] = x[min(i, len(x) - 1), j]
