"""Views of one channel of a signal. Each turns traces [traces, samples] into features.

`Channels` applies them to every channel of a row.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import final

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from demur.core.arrays import Floats
from demur.core.ensembles.traces import centred_traces, normalised, pool_last
from demur.core.ensembles.views import View
from demur.core.records import require

LEAST_SAMPLES = 16  # a shorter trace has too few samples to split into windows and intervals
LEAST_WINDOW = 4  # samples; a shorter window has hardly any spectrum

_COST_PER_SAMPLE = 1500  # multiply-adds; NumPy passes over a trace a few dozen times
_LEAST_POWER = 1e-7  # so that silence has a logarithm
_AMPLITUDE_DECIMALS = 2  # unrounded, traces that came normalised would give a feature of noise
_MAX_INTERVAL_DEPTH = 8  # each level doubles the intervals, so this bounds a file's work
_MAX_QUANTILES = 256  # and this bounds its features
_LEAST_QUANTILES = 3  # a low, a middle and a high one, however deep the level
_SAMPLES_PER_QUANTILE = 4  # quantiles that lie closer would nearly repeat each other


class SignalView(View):
    """A view whose columns are the samples of a signal."""

    def cost(self, samples: int) -> float:
        """Estimate how long a row takes, as a fixed number of multiply-adds for each sample."""
        return _COST_PER_SAMPLE * samples


@final
@dataclass(frozen=True, eq=False)
class Pooled(SignalView):
    """The trace itself, with its offset and gain, averaged down to `length` points."""

    length: int

    def check(self, samples: int) -> None:
        """Refuse a length that is not from 1 to the number of samples."""
        require(0 < self.length <= samples, "a pooled trace cannot grow")

    def apply(self, traces: Floats) -> Floats:
        """Return the shortened traces, as [traces, length]. A NaN counts as the trace's mean."""
        centred, mean, _ = centred_traces(traces)
        return pool_last(centred + mean, self.length)


@final
@dataclass(frozen=True, eq=False)
class Sonogram(SignalView):
    """The log power in `bands` of frequency and `frames` of time, and then the log amplitude.

    The power is measured in windows of `window` samples that overlap by half, and then averaged
    down to the bands and frames. One frame makes it a spectrum, and one band an envelope.
    """

    window: int
    frames: int
    bands: int
    absolute: bool = False  # whether the power keeps the trace's gain, or is relative to it

    @classmethod
    def fitted_to(
        cls, samples: int, window: int, frames: int, bands: int, absolute: bool
    ) -> "Sonogram":
        """Make the sonogram that is nearest to this one among those that fit so many samples."""
        window = max(LEAST_WINDOW, window)
        most_frames, most_bands = _finest_resolution(samples, window)
        return cls(window, min(frames, most_frames), min(bands, most_bands), absolute)

    def check(self, samples: int) -> None:
        """Refuse a window that does not fit the trace, and more frames or bands than it gives."""
        require(LEAST_WINDOW <= self.window <= samples, "a sonogram's window must fit the trace")
        most_frames, most_bands = _finest_resolution(samples, self.window)
        is_coarse_enough = 0 < self.frames <= most_frames and 0 < self.bands <= most_bands
        require(is_coarse_enough, "a sonogram cannot be finer than its windows")

    @cached_property
    def _taper(self) -> Floats:
        """A Hann window without its two zeros, so that every sample counts."""
        return np.hanning(self.window + 2)[1:-1].astype(np.float32)

    def apply(self, traces: Floats) -> Floats:
        """Return [traces, bands x frames + 1]: each band's frames, and then the log amplitude."""
        centred, _, spread = centred_traces(traces)
        unit_traces = (centred / spread).astype(np.float32)
        windows = sliding_window_view(unit_traces, self.window, axis=1)[:, :: self.window // 2]
        spectra = np.fft.rfft(windows * self._taper)  # [traces, windows, frequencies]
        power = pool_last(np.square(spectra.real) + np.square(spectra.imag), self.bands)
        power = pool_last(power.swapaxes(1, 2), self.frames)  # [traces, bands, frames]
        log_power = np.log(power / self.window + _LEAST_POWER)
        log_power = log_power.reshape(len(traces), self.bands * self.frames)
        log_amplitude = np.log(spread).round(_AMPLITUDE_DECIMALS)
        if self.absolute:
            log_power = log_power + 2 * log_amplitude  # power grows with the amplitude's square
        return np.hstack([log_power, log_amplitude])


def _finest_resolution(samples: int, window: int) -> tuple[int, int]:
    """Return how many half-overlapping windows fit a trace, and how many frequencies each has."""
    hop = window // 2
    return (samples - window) // hop + 1, window // 2 + 1


@final
@dataclass(frozen=True, eq=False)
class Intervals(SignalView):
    """Quantiles over the whole, the halves, the quarters and so on of four series.

    The series are the normalised trace, its first and second differences, and its spectrum.
    """

    depth: int  # the number of levels; each has intervals half as long as the one before
    quantiles: int  # of the whole series; each further level has half as many for an interval

    def check(self, samples: int) -> None:
        """Refuse a depth or a number of quantiles that is out of range, and too short a trace."""
        in_range = 0 < self.depth <= _MAX_INTERVAL_DEPTH and 0 < self.quantiles <= _MAX_QUANTILES
        require(in_range and samples >= LEAST_SAMPLES, "intervals must fit the trace")

    def cost(self, samples: int) -> float:
        """Count the usual passes over the trace once, and once more for each level's sorting."""
        return super().cost(samples) * (1 + self.depth)

    def apply(self, traces: Floats) -> Floats:
        """Return the quantiles of each series and level side by side, as [traces, features]."""
        unit_traces = normalised(traces)
        spectra = np.abs(np.fft.rfft(unit_traces))
        features = []
        for series in (unit_traces, np.diff(unit_traces), np.diff(unit_traces, 2), spectra):
            most_levels = series.shape[1].bit_length() - 1  # leaves 2 samples in an interval
            for level in range(min(self.depth, most_levels)):
                features.append(self._quantiles_at(series, level))
        return np.hstack(features, dtype=np.float64)

    def _quantiles_at(self, series: Floats, level: int) -> Floats:
        """Return quantiles of `series` [traces, length], as [traces, intervals x quantiles].

        The intervals are length / 2**level long, and overlap by half. Every second quantile is
        taken relative to its interval's mean, so that it shows the spread apart from the height.
        """
        size = series.shape[1] >> level
        intervals = sliding_window_view(series, size, axis=1)[:, :: max(1, size // 2)]
        ordered = np.sort(intervals)
        wanted = max(_LEAST_QUANTILES, self.quantiles >> level)
        count = min(wanted, size // _SAMPLES_PER_QUANTILE + 1)
        ranks = ((np.arange(count) + 0.5) * size / count).astype(np.int64)
        quantiles = ordered[..., ranks]
        quantiles[..., 1::2] -= ordered.mean(axis=2, keepdims=True)
        return quantiles.reshape(len(series), quantiles.shape[1] * count)
