"""The view that slides many short random kernels along a signal.

A *kernel* here is a convolution's: TAPS weights, which sum to zero and lie `dilation` samples
apart. Its features are the shares of its responses that exceed each of its LEVELS thresholds.
"""

from abc import abstractmethod
from dataclasses import dataclass
from typing import final

import numpy as np

from demur.core.arrays import Floats, Ints, aligned
from demur.core.ensembles.signal_views import SignalView
from demur.core.ensembles.steps import within
from demur.core.ensembles.traces import centred_traces
from demur.core.kernels.convolution import LEVELS, SLACK, TAPS, positive_shares
from demur.core.records import F32, F64, I32, require

_MAX_SERIES = 256  # this bounds the memory that a file can ask for
_FARTHEST_SAMPLE = 1e6  # usual standard deviations; this keeps float32 finite whatever the input
_COST_PER_RESPONSE = 3 * (TAPS + LEVELS)  # multiply-adds, to weigh the taps and test the levels


class KernelView(SignalView):
    """A view of how often each kernel responds above each of its levels.

    A subclass stores the three arrays below, and lays out the series that the kernels read.
    """

    taps: F32  # [kernels, TAPS]
    spans: I32  # [kernels, 3]: the start in a padded row, the dilation, and the number of responses
    levels: F32  # [kernels, LEVELS]

    @abstractmethod
    def padded(self, signals: Floats, /) -> Floats:
        """Return float32 rows that hold the series, with zeros around each and SLACK at the end."""

    def width(self, columns: int) -> int:
        """Count one feature for each level of each kernel."""
        return int(self.levels.size)

    def cost(self, columns: int) -> float:
        """Count the usual passes over the signal, and the work for every response."""
        responses = float(self.spans[:, 2].sum())
        return super().cost(columns) + _COST_PER_RESPONSE * responses

    def apply(self, signals: Floats) -> Floats:
        """Return the share of responses above each level, as [rows, kernels x LEVELS]."""
        padded = self.padded(signals)
        scratch = aligned(padded.shape[1])
        shares = np.empty((len(signals), self.levels.size))
        positive_shares(padded, self.taps, self.spans, self.levels, scratch, shares)
        return shares

    def _check_shapes(self) -> None:
        """Refuse taps, spans and levels that do not have one whole row for each kernel."""
        count = len(self.taps)
        shapes = (self.taps.shape, self.spans.shape, self.levels.shape)
        require(shapes == ((count, TAPS), (count, 3), (count, LEVELS)), "kernels must line up")

    def _check_spans(self, row_length: int) -> None:
        """Refuse a kernel that would read outside a padded row of that length, without SLACK."""
        start, dilation, responses = self.spans.astype(np.int64).T
        end = start + (TAPS - 1) * dilation + responses
        stays_inside = (start >= 0) & (dilation >= 1) & (responses >= 1) & (end <= row_length)
        require(stays_inside.all(), "kernels must stay on the trace")


@final
@dataclass(frozen=True, eq=False)
class Convolutions(KernelView):
    """Kernels that each read one *series*: a weighted sum of the channels, or its differences.

    A channel can enter the sum in two forms. The *sized* form is in the channel's usual units, so
    it keeps the trace's offset and gain. The *normalised* form has a mean of 0 and a standard
    deviation of 1 in every row.
    """

    units: F64  # [2, channels]: each channel's usual mean and standard deviation
    mixes: F32  # [series, 2 x channels]: the weights of the sized forms, then of the normalised
    differenced: I32  # the positions of the series that are replaced by their differences
    taps: F32
    spans: I32
    levels: F32

    @staticmethod
    def series_start(series: Ints | int, samples: int) -> Ints:
        """Return where the series at these positions start in a padded row.

        Half a trace of zeros lies before the first series, between any two, and after the last.
        """
        margin = samples // 2
        return np.asarray(margin + series * (samples + margin))

    def check(self, columns: int) -> None:
        """Refuse mixes that do not suit the channels, and kernels that would leave the series."""
        channels = self.units.shape[-1]
        series = len(self.mixes)
        self._check_shapes()
        has_shapes = self.units.shape == (2, channels) and self.mixes.shape[1:] == (2 * channels,)
        require(has_shapes, "kernels must line up")
        divides_row = channels > 0 and columns % channels == 0
        has_spreads = (self.units[1] > 0).all()
        is_valid = divides_row and has_spreads and 0 < series <= _MAX_SERIES
        require(is_valid, "mixes must fit the channels")
        is_short_list = self.differenced.ndim == 1 and len(self.differenced) <= series
        require(is_short_list and within(self.differenced, series), "bad differences")
        self._check_spans(int(self.series_start(series, columns // channels)))

    def padded(self, signals: Floats) -> Floats:
        """Mix signals [rows, channels x samples] into series, and lay those out in padded rows."""
        samples = signals.shape[1] // self.units.shape[1]
        forms = self._channel_forms(signals, samples)
        margin, end = self.series_start(np.array([0, len(self.mixes)]), samples).tolist()
        padded = np.zeros((len(signals), end + SLACK), np.float32)
        # A matrix product would mix them too, but its rounding depends on the number of rows.
        for index, mix in enumerate(self.mixes):
            start = margin + index * (samples + margin)
            series = padded[:, start : start + samples]
            for form in np.flatnonzero(mix).tolist():
                series += mix[form] * forms[:, form]
            if index in self.differenced:
                series[:, :-1] = np.diff(series)
                series[:, -1] = 0
        return padded

    def _channel_forms(self, signals: Floats, samples: int) -> Floats:
        """Return every channel sized, then every one normalised: [rows, 2 x channels, samples]."""
        rows = len(signals)
        channels = self.units.shape[1]
        centred, mean, spread = centred_traces(signals.reshape(-1, samples))
        centred = centred.reshape(rows, channels, samples)
        mean = mean.reshape(rows, channels, 1)
        spread = spread.reshape(rows, channels, 1)
        usual_mean, usual_spread = self.units[:, :, None]
        sized = (centred + (mean - usual_mean)) / usual_spread
        sized = np.clip(sized, -_FARTHEST_SAMPLE, _FARTHEST_SAMPLE)
        return np.concatenate([sized, centred / spread], axis=1, dtype=np.float32)
