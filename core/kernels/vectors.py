"""Emit LLVM vector instructions for the CPU at hand, where numba's own loops fall short.

This code runs while a kernel is being compiled. Its variables hold LLVM values, which stand for
the numbers that the kernel will see. To *emit* is to write instructions into that kernel. A *lane*
is one number's place in a vector register.
"""

from typing import Any

from llvmlite import binding, ir
from numba import config, types
from numba.core import cgutils

INT32 = ir.IntType(32)
_ALIGNMENT = 4  # bytes; a vector may start at any float32 of an array


def _register_bytes() -> int:
    """Return the size of a vector register on the CPU that numba compiles for."""
    features = config.CPU_FEATURES or binding.get_host_cpu_features().flatten()
    if "+avx512f" in features:
        return 64
    if "+avx" in features:
        return 32
    return 16


REGISTER_BYTES = _register_bytes()


class VectorBuilder:
    """Writes vector instructions into a kernel that numba is compiling.

    It serves the body of one function that is written in LLVM IR, and its vectors have the dtype of
    that function's first argument. Its methods compute nothing themselves: they write instructions,
    and return LLVM values that stand for the results.

    `arguments` has the function's arguments, with each array unpacked so that `size` and `address`
    can read it. `lanes` is the number of values in a vector.
    """

    def __init__(self, context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        self.builder = builder
        self.arguments = [
            context.make_array(numba_type)(context, builder, value)
            if isinstance(numba_type, types.Array)
            else value
            for numba_type, value in zip(signature.args, arguments, strict=True)
        ]
        dtype = signature.args[0].dtype
        self.lanes = REGISTER_BYTES * 8 // dtype.bitwidth
        self.type = ir.VectorType(context.get_value_type(dtype), self.lanes)
        self.zero = ir.Constant(self.type, None)
        self._suffix = f"v{self.lanes}f{dtype.bitwidth}"  # how LLVM's intrinsics name the type

    def call(self, name: str, result_type: Any, *arguments: Any) -> Any:
        """Write a call of LLVM's built-in function `llvm.<name>`, and return its result."""
        signature = ir.FunctionType(result_type, [argument.type for argument in arguments])
        function = cgutils.get_or_insert_function(self.builder.module, signature, f"llvm.{name}")
        return self.builder.call(function, arguments)

    def size(self, array: Any, axis: int) -> Any:
        """Write a read of `array.shape[axis]`, and return it as an LLVM integer."""
        return self.builder.extract_value(array.shape, axis)

    def plus(self, index: Any, amount: int) -> Any:
        """Write the sum of an LLVM integer and a Python constant, and return it."""
        return self.builder.add(index, index.type(amount))

    def address(self, array: Any, *index: Any) -> Any:
        """Return a pointer to `array[index]`. The array may have any strides."""
        pointer = array.data
        for axis, position in enumerate(index):
            offset = self.builder.mul(position, self.builder.extract_value(array.strides, axis))
            as_bytes = self.builder.bitcast(pointer, cgutils.voidptr_t)
            pointer = self.builder.bitcast(self.builder.gep(as_bytes, [offset]), array.data.type)
        return pointer

    def broadcast(self, value: Any) -> Any:
        """Write a vector that has the number `value` in every place, and return it."""
        empty = ir.Constant(ir.VectorType(value.type, self.lanes), ir.Undefined)
        in_first_lane = self.builder.insert_element(empty, value, INT32(0))
        always_lane_zero = ir.VectorType(INT32, self.lanes)(None)
        return self.builder.shuffle_vector(in_first_lane, empty, always_lane_zero)

    def mask_of_first(self, count: Any) -> Any:
        """Write a vector of flags of which only the first `count` are true, and return it."""
        lane_numbers = ir.VectorType(INT32, self.lanes)(list(range(self.lanes)))
        limit = self.broadcast(self.builder.trunc(count, INT32))
        return self.builder.icmp_signed("<", lane_numbers, limit)

    def load(self, pointer: Any, mask: Any = None, skip: int = 0) -> Any:
        """Write a load of the vector that lies `skip` vectors past `pointer`, and return it.

        Where the flags in `mask` are false, memory is not read and the vector has 0.
        """
        pointer = self._vector_pointer(pointer, skip)
        if mask is None:
            return self.builder.load(pointer, align=_ALIGNMENT)
        name = f"masked.load.{self._suffix}.p0"
        return self.call(name, self.type, pointer, INT32(_ALIGNMENT), mask, self.zero)

    def store(self, value: Any, pointer: Any, mask: Any = None, skip: int = 0) -> None:
        """Write a store of the vector `value`, `skip` vectors past `pointer`.

        Where the flags in `mask` are false, memory is left as it is.
        """
        pointer = self._vector_pointer(pointer, skip)
        if mask is None:
            self.builder.store(value, pointer, align=_ALIGNMENT)
        else:
            name = f"masked.store.{self._suffix}.p0"
            self.call(name, ir.VoidType(), value, pointer, INT32(_ALIGNMENT), mask)

    def look_up(self, table: Any, positions: Any) -> Any:
        """Write a look-up of `table[positions]` for a vector of positions, and return the vector.

        `table` points to 32 values of four bytes each.
        """
        if REGISTER_BYTES == 64:  # the table fits in two registers, which one instruction permutes
            low = self.load(table)
            high = self.load(table, skip=1)
            return self.call("x86.avx512.vpermi2var.ps.512", self.type, low, positions, high)
        entries = self.builder.bitcast(table, self.type.element.as_pointer())
        result = self.zero
        for lane in map(INT32, range(self.lanes)):
            entry = self.builder.gep(entries, [self.builder.extract_element(positions, lane)])
            result = self.builder.insert_element(result, self.builder.load(entry), lane)
        return result

    def sum_lanes(self, vectors: list[Any]) -> list[Any]:
        """Write the additions that total each vector's numbers, or lanes, and return the totals.

        The number of vectors must be a power of two. Each vector is folded in half until one lane
        is left. The halves of two vectors share a register, so that several sums cost little more
        than one.
        """
        sum_count = len(vectors)
        lanes_per_sum = self.lanes
        while lanes_per_sum > 1:
            half = lanes_per_sum // 2
            if len(vectors) > 1:
                pairs = list(zip(vectors[::2], vectors[1::2], strict=True))
                width = 2 * vectors[0].type.count
            else:
                pairs = [(vectors[0], vectors[0])]  # a shuffle takes two, but reads only the first
                width = vectors[0].type.count
            low_lanes = [start + k for start in range(0, width, lanes_per_sum) for k in range(half)]
            high_lanes = [lane + half for lane in low_lanes]
            vectors = [
                self.builder.fadd(self._pick(pair, low_lanes), self._pick(pair, high_lanes))
                for pair in pairs
            ]
            lanes_per_sum = half
        sums_per_vector = sum_count // len(vectors)
        return [
            self.builder.extract_element(vector, INT32(lane))
            for vector in vectors
            for lane in range(sums_per_vector)
        ]

    def accumulators(self, height: int, width: int) -> list[list[Any]]:
        """Return [height][width] pointers to vectors of zeros, which LLVM keeps in registers."""
        return [
            [cgutils.alloca_once_value(self.builder, self.zero) for _ in range(width)]
            for _ in range(height)
        ]

    def add_product(self, accumulator: Any, left: Any, right: Any) -> None:
        """Write an addition of `left * right` to the vector that `accumulator` points to."""
        total = self.builder.load(accumulator)
        total = self.call(f"fmuladd.{self._suffix}", self.type, left, right, total)
        self.builder.store(total, accumulator)

    def _pick(self, pair: tuple[Any, Any], lanes: list[int]) -> Any:
        """Write a vector of the values at the places `lanes` of two vectors laid end to end."""
        return self.builder.shuffle_vector(*pair, ir.VectorType(INT32, len(lanes))(lanes))

    def _vector_pointer(self, pointer: Any, skip: int) -> Any:
        """Turn a pointer to a number into one to the vector that lies `skip` vectors further."""
        as_vectors = self.builder.bitcast(pointer, self.type.as_pointer())
        return self.builder.gep(as_vectors, [INT32(skip)])
