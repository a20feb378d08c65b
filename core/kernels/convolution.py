"""Run short, dilated filters along traces, and count how often they respond strongly."""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.jit import kernel, vector

TAPS = 9  # weights in a filter; a constant, so that the loop over them is unrolled
LEVELS = 6  # thresholds for each filter; `_shares_above` has a counter for each
SLACK = 64  # loops run over whole multiples of this, which spares them their scalar tails

_START, _DILATION, _LENGTH = range(3)  # the columns of `spans`


@kernel
def respond(trace: Floats, start: int, taps: Floats, dilation: int, out: Floats) -> None:
    """Set each `out[t]` to the sum over j of `taps[j] * trace[start + t + j * dilation]`."""
    for t in range(len(out)):
        total = np.float32(0)
        for j in range(TAPS):
            total += taps[j] * trace[np.uint64(start + j * dilation) + np.uint64(t)]
        out[t] = total


@kernel
def _shares_above(values: Floats, levels: Floats, length: int, out: Floats) -> None:
    """Fill `out` [LEVELS] with the number of values above each level, divided by `length`.

    Six separate counters let a single, vectorised pass serve all the levels.
    """
    above_0 = above_1 = above_2 = above_3 = above_4 = above_5 = np.int32(0)
    for t in range(len(values)):
        value = values[t]
        above_0 = np.int32(above_0 + (value > levels[0]))
        above_1 = np.int32(above_1 + (value > levels[1]))
        above_2 = np.int32(above_2 + (value > levels[2]))
        above_3 = np.int32(above_3 + (value > levels[3]))
        above_4 = np.int32(above_4 + (value > levels[4]))
        above_5 = np.int32(above_5 + (value > levels[5]))
    for level, count in enumerate((above_0, above_1, above_2, above_3, above_4, above_5)):
        out[level] = count / length


@kernel
def positive_shares(
    padded: Floats, taps: Floats, spans: Ints, levels: Floats, scratch: Floats, out: Floats
) -> None:
    """Fill `out` [rows, filters x LEVELS] with the share of each filter's responses above a level.

    `padded` has a trace in each row, and ends in SLACK spare values. `taps` is [filters, TAPS] and
    `levels` [filters, LEVELS]. `spans` [filters, 3] has where in a padded row each filter starts,
    its dilation, and its number of responses. `scratch` is as long as a row.
    """
    for i in range(len(padded)):
        trace = vector(padded, i * padded.shape[1], padded.shape[1])
        for k in range(len(taps)):
            length = spans[k, _LENGTH]
            responses = vector(scratch, 0, (length + SLACK - 1) // SLACK * SLACK)
            filter_taps = vector(taps, k * TAPS, TAPS)
            respond(trace, spans[k, _START], filter_taps, spans[k, _DILATION], responses)
            for t in range(length, len(responses)):  # the surplus must pass no level
                responses[np.uint64(t)] = -np.inf
            shares = vector(out, (i * len(taps) + k) * LEVELS, LEVELS)
            _shares_above(responses, vector(levels, k * LEVELS, LEVELS), length, shares)
