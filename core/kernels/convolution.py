"""Short, dilated kernels run along traces."""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import kernel, vector

TAPS, LEVELS = 9, 6
SLACK = 64  # loops run over whole multiples of this, which spares them their scalar tails


@kernel
def respond(trace: Floats, start: int, taps: Floats, dilation: int, out: Floats) -> None:
    """out[t] = sum over j of taps[j] * trace[start + t + j * dilation]"""
    for t in range(len(out)):
        total = np.float32(0)
        for j in range(TAPS):
            total += taps[j] * trace[np.uint64(start + j * dilation) + np.uint64(t)]
        out[t] = total


@kernel
def _shares_above(values: Floats, levels: Floats, length: int, out: Floats) -> None:
    """All six levels in one pass."""
    a = b = c = d = e = f = np.int32(0)
    for t in range(len(values)):
        value = values[t]
        a, b = np.int32(a + (value > levels[0])), np.int32(b + (value > levels[1]))
        c, d = np.int32(c + (value > levels[2])), np.int32(d + (value > levels[3]))
        e, f = np.int32(e + (value > levels[4])), np.int32(f + (value > levels[5]))
    for place, count in enumerate((a, b, c, d, e, f)):
        out[place] = count / length


@kernel
def positive_shares(
    padded: Floats, taps: Floats, spans: Ints, levels: Floats, response: Floats, out: Floats
) -> None:
    """The share of each kernel's responses above each of its levels: out [rows, kernels x levels].

    `spans` [kernels, 3] holds where in a padded row each starts, its dilation and its length. A
    row ends in SLACK spare values, and `response` is scratch space as long as a row.
    """
    for i in range(len(padded)):
        trace = vector(padded, i * padded.shape[1], padded.shape[1])
        for k in range(len(taps)):
            length = spans[k, 2]
            values = vector(response, 0, (length + SLACK - 1) // SLACK * SLACK)
            respond(trace, spans[k, 0], vector(taps, k * TAPS, TAPS), spans[k, 1], values)
            for t in range(length, len(values)):
                values[np.uint64(t)] = -np.inf
            shares = vector(out, (i * len(taps) + k) * LEVELS, LEVELS)
            _shares_above(values, vector(levels, k * LEVELS, LEVELS), length, shares)
