"""Matrix products for matrices that fit in cache.

BLAS spends as long preparing such a product as doing it, and its rounding depends on how many rows
come together. Here the result is computed in small rectangles, or *tiles*, that stay in vector
registers. Bias and ReLU are applied on the way out, and every row is summed in the same order.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from demur.core.arrays import Array, Floats
from demur.core.kernels.jit import kernel, primitive, summing
from demur.core.kernels.vectors import REGISTER_BYTES, VectorBuilder

_ACCUMULATORS = 8 if REGISTER_BYTES == 32 else 16  # half of the vector registers
_WIDE_ROWS = _ACCUMULATORS // 4  # in a tile that is four vectors wide
_MEDIUM_ROWS = _ACCUMULATORS // 2  # in a tile that is two vectors wide
_NARROW_ROWS = 8  # in a tile that is one vector wide


def _matmul_tile(height: int, width: int) -> Callable[..., Any]:
    """Make a function, for kernels to call, that fills one rectangle of a matrix product.

    The rectangle, or tile, is `height` rows by `width` vector registers. The function takes `left`,
    `right`, `bias`, `out` and `floor`, and then the tile's first row and column. It sets that part
    of `out` to `max(left @ right + bias, floor)`. A tile that is one vector wide is masked, so it
    may overhang the last column.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        """Write the LLVM instructions for one rectangle of the product into the calling kernel.

        They start from the bias, add up the products, and store the sums, raised to the floor.
        """
        vectors = VectorBuilder(context, builder, signature, arguments)
        left, right, bias, out, floor, first_row, column = vectors.arguments
        mask = None
        if width == 1:
            mask = vectors.mask_of_first(builder.sub(vectors.size(right, 1), column))
        rows = [vectors.plus(first_row, i) for i in range(height)]
        sums = vectors.accumulators(height, width)

        with builder.if_then(cgutils.is_not_null(builder, vectors.size(bias, 0))):
            for row_sums in sums:
                for j, total in enumerate(row_sums):
                    builder.store(vectors.load(vectors.address(bias, column), mask, j), total)

        with cgutils.for_range(builder, vectors.size(right, 0)) as inner:
            right_vectors = [
                vectors.load(vectors.address(right, inner.index, column), mask, j)
                for j in range(width)
            ]
            for row, row_sums in zip(rows, sums, strict=True):
                factor = vectors.broadcast(builder.load(vectors.address(left, row, inner.index)))
                for total, right_vector in zip(row_sums, right_vectors, strict=True):
                    vectors.add_product(total, factor, right_vector)

        floors = vectors.broadcast(floor)
        for row, row_sums in zip(rows, sums, strict=True):
            for j, total in enumerate(row_sums):
                value = builder.load(total)
                value = builder.select(builder.fcmp_ordered(">", floors, value), floors, value)
                vectors.store(value, vectors.address(out, row, column), mask, j)

    def tile(
        typing: Any, left: Any, right: Any, bias: Any, out: Any, floor: Any, row: Any, column: Any
    ) -> Any:
        """Given the arguments' types, tell numba the signature and what writes the code."""
        return types.void(left, right, bias, out, left.dtype, types.intp, types.intp), emit

    return primitive(tile)


def _dot_products(height: int, width: int) -> Callable[..., Any]:
    """Make a function, for kernels to call, that fills one rectangle of `left @ right.T + bias`.

    The rectangle is `height` rows by `width` columns. The function takes `left`, `right`, `bias`
    and `out`, and then the rectangle's first row and column.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        """Write the LLVM instructions for one rectangle of dot products into the calling kernel.

        They gather each dot product in a vector of partial sums, and then add those and the bias.
        """
        vectors = VectorBuilder(context, builder, signature, arguments)
        left, right, bias, out, first_row, first_column = vectors.arguments
        rows = [vectors.plus(first_row, i) for i in range(height)]
        columns = [vectors.plus(first_column, j) for j in range(width)]
        sums = vectors.accumulators(height, width)

        def accumulate(start: Any, mask: Any) -> None:
            """Write the addition of one vector's worth of each dot product, from `start` on."""
            right_vectors = [
                vectors.load(vectors.address(right, column, start), mask) for column in columns
            ]
            for row, row_sums in zip(rows, sums, strict=True):
                left_vector = vectors.load(vectors.address(left, row, start), mask)
                for total, right_vector in zip(row_sums, right_vectors, strict=True):
                    vectors.add_product(total, left_vector, right_vector)

        length = vectors.size(right, 1)
        tail_start = builder.and_(length, length.type(-vectors.lanes))  # rounds down to vectors
        zero, stride = length.type(0), length.type(vectors.lanes)
        with cgutils.for_range_slice(builder, zero, tail_start, stride) as (start, _):
            accumulate(start, None)
        with builder.if_then(builder.icmp_signed("<", tail_start, length)):
            accumulate(tail_start, vectors.mask_of_first(builder.sub(length, tail_start)))

        dots = vectors.sum_lanes([builder.load(total) for row_sums in sums for total in row_sums])
        for (row, column), dot in zip(product(rows, columns), dots, strict=True):
            with_bias = builder.fadd(dot, builder.load(vectors.address(bias, column)))
            builder.store(with_bias, vectors.address(out, row, column))

    def dots(typing: Any, left: Any, right: Any, bias: Any, out: Any, row: Any, column: Any) -> Any:
        """Given the arguments' types, tell numba the signature and what writes the code."""
        return types.void(left, right, bias, out, types.intp, types.intp), emit

    return primitive(dots)


_wide_tile = _matmul_tile(_WIDE_ROWS, 4)
_wide_row = _matmul_tile(1, 4)
_medium_tile = _matmul_tile(_MEDIUM_ROWS, 2)
_medium_row = _matmul_tile(1, 2)
_narrow_tile = _matmul_tile(_NARROW_ROWS, 1)
_narrow_row = _matmul_tile(1, 1)
_four_by_two_dots = _dot_products(4, 2)
_four_by_one_dots = _dot_products(4, 1)
_single_dot = _dot_products(1, 1)


@kernel
def matmul(left: Floats, right: Floats, bias: Array, out: Floats, floor: float) -> None:
    """Set `out` [rows, columns] to `max(left @ right + bias, floor)`.

    `left` may be a transposed view, and `bias` may be empty. A floor of 0 is a ReLU, and one of
    minus infinity changes nothing. `out` is filled in small rectangles, or tiles, whose sums stay
    in vector registers. The widest tiles that fit are used, and rows that do not fill one are done
    singly.
    """
    rows, columns = out.shape
    lanes = REGISTER_BYTES // out.itemsize
    column = 0
    while column < columns:
        if columns - column >= 4 * lanes:
            for i in range(0, rows - _WIDE_ROWS + 1, _WIDE_ROWS):
                _wide_tile(left, right, bias, out, floor, i, column)
            for i in range(rows - rows % _WIDE_ROWS, rows):
                _wide_row(left, right, bias, out, floor, i, column)
            column += 4 * lanes
        elif columns - column >= 2 * lanes:
            for i in range(0, rows - _MEDIUM_ROWS + 1, _MEDIUM_ROWS):
                _medium_tile(left, right, bias, out, floor, i, column)
            for i in range(rows - rows % _MEDIUM_ROWS, rows):
                _medium_row(left, right, bias, out, floor, i, column)
            column += 2 * lanes
        else:
            for i in range(0, rows - _NARROW_ROWS + 1, _NARROW_ROWS):
                _narrow_tile(left, right, bias, out, floor, i, column)
            for i in range(rows - rows % _NARROW_ROWS, rows):
                _narrow_row(left, right, bias, out, floor, i, column)
            column += lanes


@kernel
def matmul_transposed(left: Floats, right: Floats, bias: Array, out: Floats) -> None:
    """Set `out` [rows, columns] to `left @ right.T + bias`. The bias must not be empty.

    The vectors run along the dot products, so no lanes are wasted when there are few columns, as
    in an output layer.
    """
    rows, columns = out.shape
    for i in range(0, rows - 3, 4):
        for j in range(0, columns - 1, 2):
            _four_by_two_dots(left, right, bias, out, i, j)
        if columns % 2:
            _four_by_one_dots(left, right, bias, out, i, columns - 1)
    for i in range(rows - rows % 4, rows):
        for j in range(columns):
            _single_dot(left, right, bias, out, i, j)


@summing
def squared_length(row: Floats) -> np.float32:
    """Return the sum of the squares of a float32 vector."""
    total = np.float32(0)
    for j in range(len(row)):
        total += row[j] * row[j]
    return total
