"""Matrix products for matrices that fit in cache.

BLAS spends as long preparing such a product as doing it, and its rounding depends on how many rows
come together. Here a tile of the result stays in vector registers, bias and ReLU are applied on
the way out, and every row is summed in the same order.
"""

from collections.abc import Callable
from itertools import product
from typing import Any

import numpy as np
from numba import types
from numba.core import cgutils

from demur.core.arrays import Array, Floats
from demur.core.kernels.jit import kernel, primitive, summing
from demur.core.kernels.vectors import BYTES, Vectors

_SUMS = 8 if BYTES == 32 else 16  # half of the vector registers


def _tile(height: int, width: int) -> Callable[..., Any]:
    """`matmul` for `height` rows and `width` vectors of columns. A lone vector may be partial."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        v = Vectors(context, builder, signature, arguments)
        a, b, bias, out, floor, row, column = v.values
        mask = v.first(builder.sub(v.size(b, 1), column)) if width == 1 else None
        rows = [v.plus(row, i) for i in range(height)]
        sums = [[cgutils.alloca_once_value(builder, v.zero) for _ in range(width)] for _ in rows]
        with builder.if_then(cgutils.is_not_null(builder, v.size(bias, 0))):
            for line in sums:
                for j, total in enumerate(line):
                    builder.store(v.load(v.address(bias, column), mask, j), total)
        with cgutils.for_range(builder, v.size(b, 0)) as loop:
            rights = [v.load(v.address(b, loop.index, column), mask, j) for j in range(width)]
            for i, line in zip(rows, sums, strict=True):
                left = v.splat(builder.load(v.address(a, i, loop.index)))
                for total, right in zip(line, rights, strict=True):
                    v.add_product(total, left, right)
        least = v.splat(floor)
        for i, line in zip(rows, sums, strict=True):
            for j, total in enumerate(line):
                value = builder.load(total)
                value = builder.select(builder.fcmp_ordered(">", least, value), least, value)
                v.store(value, v.address(out, i, column), mask, j)

    def define(_: Any, a: Any, b: Any, bias: Any, out: Any, floor: Any, i: Any, j: Any) -> Any:
        return types.void(a, b, bias, out, a.dtype, types.intp, types.intp), emit

    return primitive(define)


def _dots(height: int, width: int) -> Callable[..., Any]:
    """`matmul_transposed` for `height` rows and `width` columns."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        v = Vectors(context, builder, signature, arguments)
        a, b, bias, out, row, column = v.values
        rows = [v.plus(row, i) for i in range(height)]
        columns = [v.plus(column, j) for j in range(width)]
        sums = [[cgutils.alloca_once_value(builder, v.zero) for _ in columns] for _ in rows]
        depth = v.size(b, 1)
        whole = builder.and_(depth, depth.type(-v.lanes))

        def accumulate(start: Any, mask: Any) -> None:
            rights = [v.load(v.address(b, j, start), mask) for j in columns]
            for i, line in zip(rows, sums, strict=True):
                left = v.load(v.address(a, i, start), mask)
                for total, right in zip(line, rights, strict=True):
                    v.add_product(total, left, right)

        with cgutils.for_range_slice(builder, depth.type(0), whole, depth.type(v.lanes)) as (k, _):
            accumulate(k, None)
        with builder.if_then(builder.icmp_signed("<", whole, depth)):
            accumulate(whole, v.first(builder.sub(depth, whole)))
        totals = v.sums([builder.load(total) for line in sums for total in line])
        for (i, j), value in zip(product(rows, columns), totals, strict=True):
            builder.store(
                builder.fadd(value, builder.load(v.address(bias, j))), v.address(out, i, j)
            )

    def define(_: Any, a: Any, b: Any, bias: Any, out: Any, i: Any, j: Any) -> Any:
        return types.void(a, b, bias, out, types.intp, types.intp), emit

    return primitive(define)


_WIDE, _HALF, _NARROW = _SUMS // 4, _SUMS // 2, 8
_wide, _wide_row = _tile(_WIDE, 4), _tile(1, 4)
_half, _half_row = _tile(_HALF, 2), _tile(1, 2)
_narrow, _narrow_row = _tile(_NARROW, 1), _tile(1, 1)
_eight_dots, _four_dots, _one_dot = _dots(4, 2), _dots(4, 1), _dots(1, 1)


@kernel
def matmul(a: Floats, b: Floats, bias: Array, out: Floats, floor: float) -> None:
    """out = max(a @ b + bias, floor). `a` may be transposed, and `bias` empty."""
    rows, columns = out.shape
    lanes = BYTES // out.itemsize
    j = 0
    while j < columns:
        if columns - j >= 4 * lanes:
            for i in range(0, rows - _WIDE + 1, _WIDE):
                _wide(a, b, bias, out, floor, i, j)
            for i in range(rows - rows % _WIDE, rows):
                _wide_row(a, b, bias, out, floor, i, j)
            j += 4 * lanes
        elif columns - j >= 2 * lanes:
            for i in range(0, rows - _HALF + 1, _HALF):
                _half(a, b, bias, out, floor, i, j)
            for i in range(rows - rows % _HALF, rows):
                _half_row(a, b, bias, out, floor, i, j)
            j += 2 * lanes
        else:
            for i in range(0, rows - _NARROW + 1, _NARROW):
                _narrow(a, b, bias, out, floor, i, j)
            for i in range(rows - rows % _NARROW, rows):
                _narrow_row(a, b, bias, out, floor, i, j)
            j += lanes


@kernel
def matmul_transposed(a: Floats, b: Floats, bias: Array, out: Floats) -> None:
    """out = a @ b.T + bias, which wastes no lanes when `b` has few rows, as an output layer has."""
    rows, columns = out.shape
    for i in range(0, rows - 3, 4):
        for j in range(0, columns - 1, 2):
            _eight_dots(a, b, bias, out, i, j)
        if columns % 2:
            _four_dots(a, b, bias, out, i, columns - 1)
    for i in range(rows - rows % 4, rows):
        for j in range(columns):
            _one_dot(a, b, bias, out, i, j)


@summing
def squared_length(row: Floats) -> np.float32:
    total = np.float32(0)
    for j in range(len(row)):
        total += row[j] * row[j]
    return total
