"""The view of signals that format 1 has in place of `Convolutions`.

It is not converted, since the digest of an ensemble rests on the stored form of its view.
"""

from dataclasses import dataclass
from typing import final

import numpy as np

from demur.core.arrays import Floats
from demur.core.ensembles.convolutions import KernelView
from demur.core.ensembles.traces import normalised
from demur.core.kernels.convolution import SLACK
from demur.core.records import F32, I32


@final
@dataclass(frozen=True, eq=False)
class Responses(KernelView):
    """Kernels that read one channel: either the normalised trace, or its differences.

    A padded row is four traces long. Each of the two series has half a trace of zeros on either
    side.
    """

    taps: F32
    spans: I32
    levels: F32

    def check(self, samples: int) -> None:
        """Refuse kernels whose arrays differ in length, or that would leave the padded row."""
        self._check_shapes()
        self._check_spans(4 * samples)

    @staticmethod
    def padded(traces: Floats) -> Floats:
        """Turn traces [rows, samples] into padded rows that hold each, and then its differences."""
        unit_traces = normalised(traces)
        rows, samples = unit_traces.shape
        trace_start = samples // 2
        differences_start = 2 * samples + trace_start
        padded = np.zeros((rows, 4 * samples + SLACK), np.float32)
        padded[:, trace_start : trace_start + samples] = unit_traces
        padded[:, differences_start : differences_start + samples - 1] = np.diff(unit_traces)
        return padded
