"""How every kernel is compiled, and the few primitives that numba lacks."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numba
import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable
from numba.np.arrayobj import populate_array

from demur.core.arrays import Array
from demur.core.kernels.cache import KernelCache

Function = TypeVar("Function", bound=Callable[..., Any])

# Kernels allocate nothing, so they need no runtime (`_nrt`) to count references to arrays.
_OPTIONS = {
    "nogil": True,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
    "_nrt": False,
}


def _compiled(function: Function, fastmath: set[str] | bool) -> Function:
    dispatcher = numba.njit(fastmath=fastmath, **_OPTIONS)(function)
    dispatcher._cache = KernelCache(function)
    return cast(Function, dispatcher)


def kernel(function: Function) -> Function:
    """Serial and free of the GIL, so that callers can spread calls over threads.

    A value is rounded alike in a loop's vector body and its scalar tail, so a row's answer is the
    same to the bit wherever it stands in a batch.
    """
    return _compiled(function, {"contract"})


def summing(function: Function) -> Function:
    """A kernel that may reorder its sums to vectorise them. NaN keeps its meaning: a gap."""
    return _compiled(function, {"reassoc", "contract", "nsz", "arcp"})


def exact(function: Function) -> Function:
    """A kernel that rounds as NumPy does, for comparisons with thresholds that NumPy computed."""
    return _compiled(function, False)


def elementwise(function: Function) -> Function:
    """A formula that is written once: NumPy applies it to arrays, and kernels to numbers."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """A function written in LLVM IR, for kernels to call."""
    return cast(Callable[..., Any], intrinsic(definition))


def _window(dimensions: int) -> Callable[..., Any]:
    def define(flat: Any, *places: Any) -> Any:
        result = types.Array(flat.dtype, dimensions, "C")

        def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
            source = context.make_array(flat)(context, builder, arguments[0])
            start, *shape = arguments[1:]
            strides = [builder.mul(size, source.itemsize) for size in shape[1:]]
            view = context.make_array(result)(context, builder)
            data = builder.gep(source.data, [start])
            populate_array(view, data, shape, [*strides, source.itemsize], source.itemsize, None)
            return view._getvalue()

        return result(flat, *[types.intp] * len(places)), emit

    if dimensions == 1:
        return primitive(lambda typing, flat, start, size: define(flat, start, size))
    return primitive(lambda typing, flat, start, rows, width: define(flat, start, rows, width))


# Unchecked views into a contiguous array. Unlike slicing and reshaping, they are free.
# The owner must outlive the view.
if TYPE_CHECKING:

    def vector(flat: Array, start: Any, size: Any) -> Array: ...
    def matrix(flat: Array, start: Any, rows: Any, width: Any) -> Array: ...
else:
    vector, matrix = _window(1), _window(2)


@primitive
def _power_of_two(typing: Any, exponent: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        word = ir.IntType(32)
        biased = builder.add(builder.fptosi(arguments[0], word), word(127))
        return builder.bitcast(builder.shl(biased, word(23)), ir.FloatType())

    return types.float32(types.float32), emit


@kernel
def exp(x: Any) -> Any:
    """Good to float32 rounding for x <= 0, and unlike libm's it vectorises.

    It levels off at exp(-40), which keeps denormal numbers out of what follows.
    """
    f = np.float32
    x = max(f(x), f(-40.0))
    whole = np.floor(x * f(1.4426950408889634) + f(0.5))
    r = x - whole * f(0.6931471805599453)
    series = f(1 / 24) + r * (f(1 / 120) + r * (f(1 / 720) + r * f(1 / 5040)))
    series = f(1) + r * (f(1) + r * (f(1 / 2) + r * (f(1 / 6) + r * series)))
    return series * _power_of_two(whole)


@kernel
def log(x: Any) -> Any:
    """Good to 1e-12 for normal float64 values above 0, and unlike libm's it vectorises."""
    bits = np.float64(x).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52  # that leaves a mantissa within a root of 2 of 1
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    series = 1 + q * (1 / 3 + q * (1 / 5 + q * (1 / 7 + q * (1 / 9 + q * (1 / 11 + q / 13)))))
    return 2 * s * series + exponent * 0.6931471805599453


@kernel
def draw(state: Array, bound: int) -> int:
    """A random integer below `bound`, from a generator whose whole state is one uint64."""
    state[0] = state[0] * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
    return int(np.int64((state[0] >> np.uint64(32)) * np.uint64(bound) >> np.uint64(32)))


def generator_state(rng: np.random.Generator) -> Array:
    return rng.integers(2**63, size=1, dtype=np.uint64)
