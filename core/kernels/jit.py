"""How every kernel is compiled, and the few basic operations that numba lacks.

A *kernel* is a function over arrays that numba compiles. A *primitive* is a function that is
written directly in LLVM's instructions, which are put into each kernel that calls it.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, cast

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic, register_jitable

from demur.core.arrays import Array
from demur.core.kernels.linking import Kernel

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS = {
    "nopython": True,
    "nogil": True,
    "error_model": "numpy",  # dividing by zero gives infinity or NaN, and raises nothing
    "no_cfunc_wrapper": True,
    "_nrt": False,  # kernels allocate nothing, so no runtime need count references to arrays
}

_LN_2 = 0.6931471805599453
_LOG2_E = 1.4426950408889634
_FLOAT32_EXPONENT_BIAS = 127
_FLOAT32_MANTISSA_BITS = 23
_FLOAT64_MANTISSA_BITS = 52
_BITS_OF_ROOT_HALF = 0x3FE6A09E667F3BCD  # the float64 nearest to sqrt(1/2)
_LOWEST_EXPONENT = -40.0  # keeps slow denormal numbers out of what is computed from an `exp`

# Knuth's constants for a 64-bit linear congruential generator.
_GENERATOR_MULTIPLIER = 6364136223846793005
_GENERATOR_INCREMENT = 1442695040888963407

HASH_MULTIPLIER = 0x9E3779B97F4A7C15  # 2^64 over the golden ratio, which spreads bits evenly


def _compiled(function: Function, fastmath: set[str] | bool) -> Function:
    """Return a cached numba function that may use these of LLVM's fast-math flags."""
    return cast(Function, Kernel(function, targetoptions={"fastmath": fastmath, **_OPTIONS}))


def kernel(function: Function) -> Function:
    """Compile a function to run serially and without the GIL, so that threads can share calls.

    It may fuse a multiplication with an addition, but never reorders a sum. A value is rounded
    alike in a loop's vector body and its scalar tail, so a row's answer is the same to the bit
    wherever it stands in a batch.
    """
    return _compiled(function, {"contract"})


def summing(function: Function) -> Function:
    """Compile a kernel that may reorder its sums to vectorise them. NaN keeps its meaning."""
    return _compiled(function, {"reassoc", "contract", "nsz", "arcp"})


def exact(function: Function) -> Function:
    """Compile a kernel that rounds as NumPy does, to compare with thresholds from NumPy."""
    return _compiled(function, False)


def elementwise(function: Function) -> Function:
    """Mark a formula that is written once: NumPy applies it to arrays, and kernels to numbers."""
    return cast(Function, register_jitable(error_model="numpy")(function))


def primitive(definition: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function that is written in LLVM's instructions, for compiled kernels alone to call.

    `definition` takes numba's typing context and the type of each argument. It returns the
    signature, and a function that writes the instructions into each calling kernel as numba
    compiles that.
    """
    return cast(Callable[..., Any], intrinsic(definition))


def _define_view(array: Any, dimensions: int) -> tuple[Any, Any]:
    """Tell numba how to compile `vector` or `matrix`, which view part of an array without a copy.

    `array` is the numba type of the array, and `dimensions` is 1 or 2. Return the signature, which
    takes the array, a start and a size for each dimension, and the function that writes the LLVM
    instructions.
    """
    view_type = types.Array(array.dtype, dimensions, "C")

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Write instructions that make an array which points into the first argument's memory."""
        from numba.np.arrayobj import populate_array  # slow to import, and only compiling needs it

        source = context.make_array(array)(context, builder, arguments[0])
        start, *shape = arguments[1:]
        row_strides = [builder.mul(size, source.itemsize) for size in shape[1:]]
        view = context.make_array(view_type)(context, builder)
        data = builder.gep(source.data, [start])
        populate_array(view, data, shape, [*row_strides, source.itemsize], source.itemsize, None)
        return view._getvalue()

    start_and_sizes = [types.intp] * (1 + dimensions)
    return view_type(array, *start_and_sizes), emit


# Unlike slicing and reshaping, these views cost nothing. They check nothing, and the array must
# be contiguous and outlive the view.
if TYPE_CHECKING:

    def vector(array: Array, start: Any, size: Any) -> Array:
        """Return the view `array.ravel()[start : start + size]`."""

    def matrix(array: Array, start: Any, rows: Any, width: Any) -> Array:
        """Return a view [rows, width] of the values from `array.ravel()[start]` on."""
else:
    vector = primitive(lambda typing, array, start, size: _define_view(array, 1))
    matrix = primitive(lambda typing, array, start, rows, width: _define_view(array, 2))


@primitive
def _power_of_two(typing: Any, exponent: Any) -> Any:
    """Let kernels compute 2 ** exponent as a float32, for a float32 that holds a whole number.

    numba calls this as it compiles, and gets the signature and what writes the instructions.
    """

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        """Write instructions that put the number into a float's exponent bits."""
        int32 = ir.IntType(32)
        biased = builder.add(builder.fptosi(arguments[0], int32), int32(_FLOAT32_EXPONENT_BIAS))
        return builder.bitcast(builder.shl(biased, int32(_FLOAT32_MANTISSA_BITS)), ir.FloatType())

    return types.float32(types.float32), emit


@kernel
def exp(x: Any) -> Any:
    """Return e ** x as a float32, good to its rounding for x <= 0. Unlike libm's, it vectorises.

    It writes x as n ln 2 + r with a whole n, and multiplies 2 ** n by the Taylor series of e ** r.
    The result levels off at e ** -40.
    """
    f32 = np.float32
    x = max(f32(x), f32(_LOWEST_EXPONENT))
    doublings = np.floor(x * f32(_LOG2_E) + f32(0.5))
    rest = x - doublings * f32(_LN_2)
    tail = f32(1 / 24) + rest * (f32(1 / 120) + rest * (f32(1 / 720) + rest * f32(1 / 5040)))
    series = f32(1) + rest * (f32(1) + rest * (f32(1 / 2) + rest * (f32(1 / 6) + rest * tail)))
    return series * _power_of_two(doublings)


@kernel
def log(x: Any) -> Any:
    """Return ln x, good to 1e-12 for normal float64 values above 0. Unlike libm's, it vectorises.

    It writes x as m 2 ** n with m between sqrt(1/2) and sqrt(2), and takes ln m from the series of
    2 artanh((m - 1) / (m + 1)).
    """
    bits = np.float64(x).view(np.int64)
    exponent = (bits - _BITS_OF_ROOT_HALF) >> _FLOAT64_MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << _FLOAT64_MANTISSA_BITS)).view(np.float64)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    tail = 1 / 7 + square * (1 / 9 + square * (1 / 11 + square / 13))
    series = 1 + square * (1 / 3 + square * (1 / 5 + square * tail))
    return 2 * ratio * series + exponent * _LN_2


@kernel
def draw(state: Array, bound: int) -> int:
    """Return a random integer in [0, bound), and advance the `state` from `generator_state`."""
    state[0] = state[0] * np.uint64(_GENERATOR_MULTIPLIER) + np.uint64(_GENERATOR_INCREMENT)
    high_bits = state[0] >> np.uint64(32)  # the low bits of such a generator repeat soon
    return int(np.int64((high_bits * np.uint64(bound)) >> np.uint64(32)))


def generator_state(rng: np.random.Generator) -> Array:
    """Return a fresh state for `draw`, which is an array of one uint64, seeded from `rng`."""
    return rng.integers(2**63, size=1, dtype=np.uint64)
