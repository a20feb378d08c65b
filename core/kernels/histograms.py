"""Count rows into their columns' bins."""

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.kernels.jit import kernel, vector

EDGES = 20
OTHER, MISSING, BINS = EDGES, EDGES + 1, EDGES + 2
BUCKETS = 256  # one for each value of a hash's top byte


@kernel
def count_bins(
    cells: Floats, bits: Ints, columns: Ints, is_text: Flags, edges: Floats, counts: Ints
) -> None:
    """Add to `counts`: each column's bins, and then buckets for a hash of each row's `bits`."""
    for i in range(len(cells)):
        mixed = np.uint64(0)
        for k in range(len(columns)):
            value, own, place = cells[i, columns[k]], vector(edges, k * EDGES, EDGES), 0
            if np.isnan(value):
                place = MISSING
            elif is_text[k]:
                while place < OTHER and own[place] != value:
                    place += 1
            else:
                for e in range(EDGES):
                    place += own[e] <= value
            counts[k * BINS + place] += 1
            mixed = (mixed + np.uint64(bits[i, columns[k]])) * np.uint64(0x9E3779B97F4A7C15)
            mixed ^= mixed >> np.uint64(32)
        counts[len(columns) * BINS + np.int64(mixed >> np.uint64(56))] += 1
