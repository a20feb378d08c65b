"""Names for the array types that cross module borders."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Flags = NDArray[np.bool_]

LINE = 16  # float32 values in one cache line


def aligned(size: int, dtype: type[np.floating[Any]] = np.float32) -> Floats:
    """Zeros that start on a cache line; vector loads that straddle two cost double."""
    spare = np.zeros(size + LINE, dtype)
    skip = -spare.ctypes.data % 64 // spare.itemsize
    return spare[skip : skip + size]


def whole_lines(size: int) -> int:
    return -(-size // LINE) * LINE
