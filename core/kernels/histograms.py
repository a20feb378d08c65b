"""Count rows into their columns' bins."""

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.kernels.jit import HASH_MULTIPLIER, kernel, vector

EDGES = 20  # for each column: the edges between its bins, or the categories that have a bin
OTHER = EDGES  # the bin of any other category
MISSING = EDGES + 1  # the bin of missing cells
BINS = EDGES + 2
BUCKETS = 256  # one for each value of a hash's top byte
_TOP_BYTE_SHIFT = 56


@kernel
def count_bins(
    cells: Floats, cell_bits: Ints, columns: Ints, is_text: Flags, edges: Floats, counts: Ints
) -> None:
    """Add each row of `cells` to one bin of each of `columns`, and to one bucket.

    `counts` is flat: BINS for each of those columns, and then BUCKETS. A number's bin is the count
    of its column's `edges` [columns, EDGES] that it reaches. For a text column, `edges` lists the
    codes of the categories instead. The bucket comes from a hash of the row, so equal rows share
    one. `cell_bits` is `cells` viewed as int64.
    """
    for i in range(len(cells)):
        row_hash = np.uint64(0)
        for k in range(len(columns)):
            value = cells[i, columns[k]]
            column_edges = vector(edges, k * EDGES, EDGES)
            bin_number = 0
            if np.isnan(value):
                bin_number = MISSING
            elif is_text[k]:
                while bin_number < OTHER and column_edges[bin_number] != value:
                    bin_number += 1
            else:
                for j in range(EDGES):
                    bin_number += column_edges[j] <= value
            counts[k * BINS + bin_number] += 1
            row_hash = (row_hash + np.uint64(cell_bits[i, columns[k]])) * np.uint64(HASH_MULTIPLIER)
            row_hash ^= row_hash >> np.uint64(32)
        bucket = np.int64(row_hash >> np.uint64(_TOP_BYTE_SHIFT))
        counts[len(columns) * BINS + bucket] += 1
