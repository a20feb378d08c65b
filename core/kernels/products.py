"""Matrix products for matrices that fit in cache.

BLAS spends as long preparing such a product as doing it, and its rounding depends on how many rows
come together. Here a tile of the result stays in vector registers, bias and ReLU are applied on
the way out, and every row is summed in the same order.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils

from demur.core.arrays import Array, Floats
from demur.core.kernels.jit import kernel, primitive

_FEATURES = config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
_BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16
_SUMS = 8 if _BYTES == 32 else 16  # half of the vector registers
_WORD = ir.IntType(32)


class _Vectors:
    """Emits vector instructions over the arrays that a primitive was given."""

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.values = [
            context.make_array(kind)(context, builder, value)
            if isinstance(kind, types.Array)
            else value
            for kind, value in zip(signature.args, arguments, strict=True)
        ]
        dtype = signature.args[0].dtype
        self.lanes = _BYTES * 8 // dtype.bitwidth
        self.type = ir.VectorType(context.get_value_type(dtype), self.lanes)
        self.suffix = f"v{self.lanes}f{dtype.bitwidth}"
        self.zero = ir.Constant(self.type, None)

    def call(self, name: str, result: Any, *arguments: Any, **options: Any) -> Any:
        signature = ir.FunctionType(result, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, arguments, **options)

    def size(self, array: Any, axis: int) -> Any:
        return self.builder.extract_value(array.shape, axis)

    def plus(self, index: Any, amount: int) -> Any:
        return self.builder.add(index, index.type(amount))

    def address(self, array: Any, *index: Any) -> Any:
        pointer = array.data
        for axis, position in enumerate(index):
            offset = self.builder.mul(position, self.builder.extract_value(array.strides, axis))
            bytes_ = self.builder.bitcast(pointer, cgutils.voidptr_t)
            pointer = self.builder.bitcast(self.builder.gep(bytes_, [offset]), array.data.type)
        return pointer

    def splat(self, value: Any) -> Any:
        empty = ir.Constant(ir.VectorType(value.type, self.lanes), ir.Undefined)
        first = self.builder.insert_element(empty, value, _WORD(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(_WORD, self.lanes)(None))

    def first(self, count: Any) -> Any:
        """A mask that keeps the first `count` lanes."""
        lanes = ir.VectorType(_WORD, self.lanes)(list(range(self.lanes)))
        return self.builder.icmp_signed("<", lanes, self.splat(self.builder.trunc(count, _WORD)))

    def load(self, pointer: Any, mask: Any = None, skip: int = 0) -> Any:
        pointer = self._widen(pointer, skip)
        if mask is None:
            return self.builder.load(pointer, align=4)
        name = f"masked.load.{self.suffix}.p0"
        return self.call(name, self.type, pointer, _WORD(4), mask, self.zero)

    def store(self, value: Any, pointer: Any, mask: Any = None, skip: int = 0) -> None:
        pointer = self._widen(pointer, skip)
        if mask is None:
            self.builder.store(value, pointer, align=4)
        else:
            name = f"masked.store.{self.suffix}.p0"
            self.call(name, ir.VoidType(), value, pointer, _WORD(4), mask)

    def add_product(self, total: Any, left: Any, right: Any) -> None:
        fused = self.call(
            f"fmuladd.{self.suffix}", self.type, left, right, self.builder.load(total)
        )
        self.builder.store(fused, total)

    def _widen(self, pointer: Any, skip: int) -> Any:
        wide = self.builder.bitcast(pointer, self.type.as_pointer())
        return self.builder.gep(wide, [_WORD(skip)])


def _tile(height: int, width: int) -> Callable[..., Any]:
    """`matmul` for `height` rows and `width` vectors of columns. A lone vector may be partial."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        v = _Vectors(context, builder, signature, arguments)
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


def _dots(height: int) -> Callable[..., Any]:
    """`matmul_transposed` for `height` rows and one column."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        v = _Vectors(context, builder, signature, arguments)
        a, b, bias, out, row, column = v.values
        rows = [v.plus(row, i) for i in range(height)]
        sums = [cgutils.alloca_once_value(builder, v.zero) for _ in rows]
        depth = v.size(b, 1)
        whole = builder.and_(depth, depth.type(-v.lanes))

        def accumulate(start: Any, mask: Any) -> None:
            right = v.load(v.address(b, column, start), mask)
            for i, total in zip(rows, sums, strict=True):
                v.add_product(total, v.load(v.address(a, i, start), mask), right)

        with cgutils.for_range_slice(builder, depth.type(0), whole, depth.type(v.lanes)) as (k, _):
            accumulate(k, None)
        with builder.if_then(builder.icmp_signed("<", whole, depth)):
            accumulate(whole, v.first(builder.sub(depth, whole)))
        start = builder.load(v.address(bias, column))
        for i, total in zip(rows, sums, strict=True):
            name = f"vector.reduce.fadd.{v.suffix}"
            value = v.call(
                name, start.type, start.type(-0.0), builder.load(total), fastmath=("reassoc",)
            )
            builder.store(builder.fadd(value, start), v.address(out, i, column))

    def define(_: Any, a: Any, b: Any, bias: Any, out: Any, i: Any, j: Any) -> Any:
        return types.void(a, b, bias, out, types.intp, types.intp), emit

    return primitive(define)


_WIDE, _HALF, _NARROW = _SUMS // 4, _SUMS // 2, 8
_wide, _wide_row = _tile(_WIDE, 4), _tile(1, 4)
_half, _half_row = _tile(_HALF, 2), _tile(1, 2)
_narrow, _narrow_row = _tile(_NARROW, 1), _tile(1, 1)
_four_dots, _one_dot = _dots(4), _dots(1)


@kernel
def matmul(a: Floats, b: Floats, bias: Array, out: Floats, floor: float) -> None:
    """out = max(a @ b + bias, floor). `a` may be transposed, and `bias` empty."""
    rows, columns = out.shape
    lanes = _BYTES // out.itemsize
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
        for j in range(columns):
            _four_dots(a, b, bias, out, i, j)
    for i in range(rows - rows % 4, rows):
        for j in range(columns):
            _one_dot(a, b, bias, out, i, j)
