"""Emit LLVM vector instructions for the CPU at hand, where numba's own loops fall short."""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils

_FEATURES = config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
BYTES = 64 if "+avx512f" in _FEATURES else 32 if "+avx" in _FEATURES else 16  # of a register
WORD = ir.IntType(32)


class Vectors:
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
        self.lanes = BYTES * 8 // dtype.bitwidth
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
        first = self.builder.insert_element(empty, value, WORD(0))
        return self.builder.shuffle_vector(first, empty, ir.VectorType(WORD, self.lanes)(None))

    def first(self, count: Any) -> Any:
        """A mask that keeps the first `count` lanes."""
        lanes = ir.VectorType(WORD, self.lanes)(list(range(self.lanes)))
        return self.builder.icmp_signed("<", lanes, self.splat(self.builder.trunc(count, WORD)))

    def load(self, pointer: Any, mask: Any = None, skip: int = 0) -> Any:
        pointer = self._widen(pointer, skip)
        if mask is None:
            return self.builder.load(pointer, align=4)
        name = f"masked.load.{self.suffix}.p0"
        return self.call(name, self.type, pointer, WORD(4), mask, self.zero)

    def store(self, value: Any, pointer: Any, mask: Any = None, skip: int = 0) -> None:
        pointer = self._widen(pointer, skip)
        if mask is None:
            self.builder.store(value, pointer, align=4)
        else:
            name = f"masked.store.{self.suffix}.p0"
            self.call(name, ir.VoidType(), value, pointer, WORD(4), mask)

    def look_up(self, table: Any, places: Any) -> Any:
        """Entries of a table of 32 four-byte values, which is two registers where they are wide."""
        if BYTES == 64:
            low, high = self.load(table), self.load(table, skip=1)
            return self.call("x86.avx512.vpermi2var.ps.512", self.type, low, places, high)
        result, entries = self.zero, self.builder.bitcast(table, self.type.element.as_pointer())
        for lane in map(WORD, range(self.lanes)):
            entry = self.builder.gep(entries, [self.builder.extract_element(places, lane)])
            result = self.builder.insert_element(result, self.builder.load(entry), lane)
        return result

    def sums(self, vectors: list[Any]) -> list[Any]:
        """Each vector's sum, by folding it in half until one lane is left.

        The halves of two vectors share a register, so that several cost little more than one.
        """
        count, size = len(vectors), self.lanes  # a power of two, and each sum's remaining lanes
        while size > 1:
            half, pairs = size // 2, zip(vectors[::2], vectors[1::2] or vectors, strict=True)
            width = vectors[0].type.count * min(len(vectors), 2)
            low = [at + k for at in range(0, width, size) for k in range(half)]
            picks = [ir.VectorType(WORD, len(low))([k + by for k in low]) for by in (0, half)]
            vectors = [
                self.builder.fadd(*(self.builder.shuffle_vector(*pair, pick) for pick in picks))
                for pair in pairs
            ]
            size = half
        each = count // len(vectors)
        return [self.builder.extract_element(v, WORD(k)) for v in vectors for k in range(each)]

    def add_product(self, total: Any, left: Any, right: Any) -> None:
        fused = self.call(
            f"fmuladd.{self.suffix}", self.type, left, right, self.builder.load(total)
        )
        self.builder.store(fused, total)

    def _widen(self, pointer: Any, skip: int) -> Any:
        wide = self.builder.bitcast(pointer, self.type.as_pointer())
        return self.builder.gep(wide, [WORD(skip)])
