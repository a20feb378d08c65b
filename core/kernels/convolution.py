"""Short, dilated kernels run along traces."""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import kernel, summing, vector

TAPS = 9


@kernel
def respond(trace: Floats, start: int, taps: Floats, dilation: int, out: Floats) -> None:
    """out[t] = sum over j of taps[j] * trace[start + t + j * dilation]"""
    for t in range(len(out)):
        out[t] = 0
    for j in range(0, TAPS, 3):
        at, size = start + j * dilation, len(out)
        a, b = vector(trace, at, size), vector(trace, at + dilation, size)
        c = vector(trace, at + 2 * dilation, size)
        for t in range(size):
            out[t] += taps[j] * a[t] + taps[j + 1] * b[t] + taps[j + 2] * c[t]


@summing
def positive_shares(
    padded: Floats, taps: Floats, spans: Ints, levels: Floats, response: Floats, out: Floats
) -> None:
    """The share of each kernel's responses above each of its levels: out [rows, kernels x levels].

    `spans` [kernels, 3] holds where in a padded row each starts, its dilation and its length.
    `response` is scratch space as long as a row.
    """
    for i in range(len(padded)):
        trace = vector(padded, i * padded.shape[1], padded.shape[1])
        for k in range(len(taps)):
            values = vector(response, 0, spans[k, 2])
            respond(trace, spans[k, 0], vector(taps, k * TAPS, TAPS), spans[k, 1], values)
            for q in range(levels.shape[1]):
                above, level = np.float32(0), levels[k, q]
                for t in range(len(values)):
                    above += np.float32(1) if values[t] > level else np.float32(0)
                out[i, k * levels.shape[1] + q] = above / spans[k, 2]
