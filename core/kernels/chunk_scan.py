"""The vector instructions that scan one chunk of a forest, as `kernels.forests` describes."""

from collections.abc import Callable
from functools import reduce
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from demur.core.kernels.jit import primitive
from demur.core.kernels.vectors import INT32, VectorBuilder

TILE = 64  # rows that are scored at once: whole vectors on any CPU, and few enough to stay in cache

# The roles of a chunk.
WHOLE = 0  # it is a whole tree
ROOT = 1  # it is the top of a tree that has further chunks
BRANCH = 2  # it hangs from an exit of another chunk

# The columns of `tests`, which has a row for each node that is no leaf.
TEST_FIELDS = 3
COLUMN_START = 0  # where its feature starts among a tile's transposed features
THRESHOLD_BITS = 1  # its float32 threshold, viewed as an int32
EXITS_STILL_OPEN = 2  # the bits that a row keeps if it goes right


class _ChunkEmitter:
    """Emits the instructions that scan one chunk for a tile of rows.

    It is made from a primitive's arguments: six arrays as `forests.scan` describes them, the
    chunk's number, its first test, its number of tests, and its first exit. A tile takes several
    vectors, so most values are lists with an entry for each such *part*.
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
        """Emit the whole scan of a chunk with this role."""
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
        """Return masks of the rows that an earlier chunk has sent to this one."""
        vectors, builder = self.vectors, self.builder
        this_chunk = vectors.broadcast(builder.trunc(self.chunk, INT32))
        masks = []
        for part in self.parts:
            chunks = builder.bitcast(vectors.load(self.row_chunks.data, skip=part), self.int_vector)
            masks.append(builder.icmp_signed("==", chunks, this_chunk))
        return masks

    def _find_exits(self) -> list[Any]:
        """Run all the chunk's tests on all rows, and return the number of each row's exit."""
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
        """Add the values of their exits to the sums of the rows `inside`, or else of all rows."""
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
        """Note the chunk that its exit leads to, for each row `inside`, or else for all rows."""
        vectors = self.vectors
        for part in self.parts:
            next_chunks = vectors.address(self.next_chunks, self.first_exit)
            after = vectors.look_up(next_chunks, exits[part])
            if inside is not None:
                before = vectors.load(self.row_chunks.data, skip=part)
                after = self.builder.select(inside[part], after, before)
            vectors.store(after, self.row_chunks.data, skip=part)


def _chunk_scanner(role: int) -> Callable[..., Any]:
    """Make the primitive that scans one chunk with this role."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        """Emit the scan where the primitive is called."""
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
        """Return the primitive's signature and its emitter."""
        numbers = [types.intp] * 4
        return types.void(columns, tests, next_chunks, values, row_chunks, sums, *numbers), emit

    return primitive(scan_chunk)


scan_whole = _chunk_scanner(WHOLE)
scan_root = _chunk_scanner(ROOT)
scan_branch = _chunk_scanner(BRANCH)
