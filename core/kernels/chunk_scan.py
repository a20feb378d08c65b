"""Generate the vector instructions that run many rows through a small subtree at once.

The trees of a forest are cut into subtrees, the *chunks*. A chunk has up to 32 ends, its *exits*,
and each is a leaf or the top of another chunk. To *scan* a chunk is to test all its nodes against a
*tile* of 64 rows, which tells the exit that each row reaches. A chunk's *role* is its place in its
tree: the whole of it, its top, or a lower part.

This code runs while a kernel is being compiled. To *emit* is to write LLVM instructions into that
kernel.
"""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from demur.core.kernels.jit import primitive
from demur.core.kernels.vectors import INT32, VectorBuilder

TILE = 64  # rows that are scored at once: whole vectors on any CPU, and few enough to stay in cache

# The roles of a chunk, which say where the subtree stands in its tree.
WHOLE = 0  # it is a whole tree
ROOT = 1  # it is the top of a tree that has further chunks
BRANCH = 2  # it hangs from an exit of another chunk

# The columns of `tests`, which has a row for each node that is no leaf.
TEST_FIELDS = 3
COLUMN_START = 0  # where its feature starts in `columns` [features, TILE], flattened
THRESHOLD_BITS = 1  # its float32 threshold, viewed as an int32
EXITS_STILL_OPEN = 2  # a bit for each exit that a row can still reach if it goes right


class _ChunkEmitter:
    """Writes the LLVM instructions that run TILE rows through one subtree, or chunk, of a forest.

    The ends of a chunk are its exits, and each is a leaf or leads to another chunk. The
    instructions read `columns` [features, TILE], the nodes' `tests`, and each exit's `next_chunks`
    and `values`. They update `row_chunks` [TILE], the chunk that each row goes to next, and `sums`
    [outputs, TILE]. Four numbers give the chunk, its first test, its count of tests and its first
    exit.

    The rows fill several vector registers, so most values are lists with an entry for each
    register's *part* of the rows.
    """

    def __init__(self, vectors: VectorBuilder) -> None:
        self.vectors = vectors
        self.builder = vectors.builder
        arrays, numbers = vectors.arguments[:6], vectors.arguments[6:]
        self.columns, self.tests, self.next_chunks, self.values, self.row_chunks, self.sums = arrays
        self.chunk, self.first_test, self.test_count, self.first_exit = numbers
        self.int_vector = ir.VectorType(INT32, vectors.lanes)
        self.parts = range(TILE // vectors.lanes)

    def emit(self, role: int) -> None:
        """Write the instructions that find where each row leaves the subtree, and add that value.

        `role` is the subtree's place in its tree. All rows enter a WHOLE tree or a tree's ROOT
        part, but a lower BRANCH takes only the rows that were sent to it. A ROOT and a BRANCH also
        note the subtree that each row goes to next.
        """
        if role != BRANCH:
            exits = self._find_exits()
            self._add_values(exits, None)
            if role == ROOT:
                self._send_rows_on(exits, None)
            return
        # Only the rows that were sent to a branch count, and often there are none.
        inside = self._rows_inside()
        any_lane = reduce(self.builder.or_, inside)
        lane_bits = self.builder.bitcast(any_lane, ir.IntType(self.vectors.lanes))
        with self.builder.if_then(cgutils.is_not_null(self.builder, lane_bits)):
            exits = self._find_exits()
            self._add_values(exits, inside)
            self._send_rows_on(exits, inside)

    def _rows_inside(self) -> list[Any]:
        """Write a test of which rows an earlier subtree has sent to this one.

        Return a mask for each vector of rows.
        """
        vectors, builder = self.vectors, self.builder
        this_chunk = vectors.broadcast(builder.trunc(self.chunk, INT32))
        masks = []
        for part in self.parts:
            chunks = builder.bitcast(vectors.load(self.row_chunks.data, skip=part), self.int_vector)
            masks.append(builder.icmp_signed("==", chunks, this_chunk))
        return masks

    def _find_exits(self) -> list[Any]:
        """Write the loop that finds by which end, or exit, each row leaves the subtree.

        A row starts with a set bit for each exit, the leftmost exit highest. Every node is tested,
        and a row that goes right there loses the bits of the exits on the node's left. Its exit is
        the first whose bit is left. Return the exits' numbers, for each vector of rows.
        """
        vectors, builder = self.vectors, self.builder
        index_type = self.chunk.type
        all_open = self.int_vector([-1] * vectors.lanes)
        open_exits = [cgutils.alloca_once_value(builder, all_open) for _ in self.parts]
        end = builder.add(self.first_test, self.test_count)
        with cgutils.for_range(builder, end, start=self.first_test) as test:
            column_start, threshold_bits, still_open = (
                builder.load(vectors.address(self.tests, test.index, index_type(field)))
                for field in (COLUMN_START, THRESHOLD_BITS, EXITS_STILL_OPEN)
            )
            column = builder.gep(self.columns.data, [builder.zext(column_start, index_type)])
            threshold = vectors.broadcast(builder.bitcast(threshold_bits, ir.FloatType()))
            still_open = vectors.broadcast(still_open)
            for part, bits in enumerate(open_exits):
                goes_right = builder.fcmp_ordered(">", vectors.load(column, skip=part), threshold)
                before = builder.load(bits)
                after = builder.select(goes_right, builder.and_(before, still_open), before)
                builder.store(after, bits)
        count_leading_zeros = f"ctlz.v{vectors.lanes}i32"
        never_zero = cgutils.true_bit  # no test clears the rightmost exit
        return [
            vectors.call(count_leading_zeros, self.int_vector, builder.load(bits), never_zero)
            for bits in open_exits
        ]

    def _add_values(self, exits: list[Any], inside: list[Any] | None) -> None:
        """Write the loop that adds to each row's sums the value of the leaf that it reached.

        `exits` has the end of the subtree that each row reached, whose value is 0 if it is no leaf.
        `inside` masks the rows to update, or is None for all. Both have an entry for each vector of
        rows.
        """
        vectors, builder = self.vectors, self.builder
        with cgutils.for_range(builder, vectors.size(self.sums, 0)) as output:
            exit_values = vectors.address(self.values, output.index, self.first_exit)
            sums = vectors.address(self.sums, output.index)
            for part in self.parts:
                before = vectors.load(sums, skip=part)
                after = builder.fadd(before, vectors.look_up(exit_values, exits[part]))
                if inside is not None:
                    after = builder.select(inside[part], after, before)
                vectors.store(after, sums, skip=part)

    def _send_rows_on(self, exits: list[Any], inside: list[Any] | None) -> None:
        """Write the instructions that note in `row_chunks` the subtree that each row enters next.

        `exits` has the end of this subtree that each row reached. A row that reached a leaf gets
        -1. `inside` masks the rows to update, or is None for all.
        """
        vectors = self.vectors
        for part in self.parts:
            next_chunks = vectors.address(self.next_chunks, self.first_exit)
            after = vectors.look_up(next_chunks, exits[part])
            if inside is not None:
                before = vectors.load(self.row_chunks.data, skip=part)
                after = self.builder.select(inside[part], after, before)
            vectors.store(after, self.row_chunks.data, skip=part)


def _chunk_scanner(role: int) -> Callable[..., Any]:
    """Make a function, for kernels to call, that runs TILE rows through one subtree of a forest.

    `role` is the place in its tree of the subtrees that it handles: WHOLE, ROOT or BRANCH. The
    function adds the leaves that the rows reach to `sums`, and notes in `row_chunks` the subtree
    that each row enters next, if the tree goes on.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        """Write the instructions for one subtree into the calling kernel, as numba compiles it."""
        _ChunkEmitter(VectorBuilder(context, builder, signature, arguments)).emit(role)

    def scan_chunk(
        typing: Any,
        columns: Any,
        tests: Any,
        next_chunks: Any,
        values: Any,
        row_chunks: Any,
        sums: Any,
        chunk: Any,
        first_test: Any,
        test_count: Any,
        first_exit: Any,
    ) -> Any:
        """Given the arguments' types, tell numba the signature and what writes the code."""
        numbers = [types.intp] * 4
        return types.void(columns, tests, next_chunks, values, row_chunks, sums, *numbers), emit

    return primitive(scan_chunk)


scan_whole = _chunk_scanner(WHOLE)
scan_root = _chunk_scanner(ROOT)
scan_branch = _chunk_scanner(BRANCH)
