"""How a cell holds a word that stands among numbers, such as T for a trace of rain.

Such a cell is a NaN whose spare bits hold the word's code. So whatever does not ask for the word,
as an ensemble that was trained without it does not, sees a missing number.
"""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import kernel

QUIET_NAN = 0x7FF8000000000000  # the bits of `np.nan`
CODE_SHIFT = 29  # the code takes the highest spare bits, which a float32 has too
LARGEST_CODE = 2**22 - 1  # it is also the mask of a code's bits


@kernel
def word_code(cell: float) -> int:
    """Return the code of the word in a cell that is NaN, or 0 if the value is only missing."""
    return int((np.float64(cell).view(np.int64) >> CODE_SHIFT) & LARGEST_CODE)


def word_codes(cells: Floats) -> Ints:
    """Return the code of the word in each of some float64 cells, and 0 where there is no word."""
    return np.where(np.isnan(cells), (cells.view(np.int64) >> CODE_SHIFT) & LARGEST_CODE, 0)
