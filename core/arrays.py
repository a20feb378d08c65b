"""Names for the array types that cross module borders, and arrays that suit the CPU's cache."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

_LINE_BYTES = 64  # the size of a cache line
LINE = _LINE_BYTES // 4  # float32 values in a cache line


def aligned(size: int, dtype: type[np.floating[Any]] = np.float32) -> Floats:
    """Return `size` zeros that start on a cache line. A load that straddles two costs double."""
    padded = np.zeros(size + LINE, dtype)
    bytes_to_next_line = -padded.ctypes.data % _LINE_BYTES
    start = bytes_to_next_line // padded.itemsize
    return padded[start : start + size]


def whole_lines(size: int) -> int:
    """Round a number of float32 values up, so that they fill whole cache lines."""
    return (size + LINE - 1) // LINE * LINE
