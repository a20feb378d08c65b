"""Views: features computed from a whole waveform, before any step.

All but `Pooled` look at the trace's shape alone, with its offset and gain taken out.
`demur.core.ensembles.channels` has those for several channels.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import final

import numpy as np

from demur.core.arrays import Floats, Ints, aligned
from demur.core.data.kinds.free_text import Texts
from demur.core.kernels.convolution import LEVELS, SLACK, TAPS, positive_shares
from demur.core.records import F32, I32, Record, require

LEAST_SAMPLES = 16
TRAITS = ("amplitude", "offset", "roughness", "crest")
_TINY = 1e-30

TextOf = Callable[[int, Ints], Texts]  # given a column and some rows


def centred_traces(traces: Floats) -> tuple[Floats, Floats, Floats]:
    """Traces less their mean, with gaps at zero; the means; the standard deviations."""
    missing = np.isnan(traces)
    if not missing.any():  # the same figures, in fewer passes
        centred = traces - (mean := traces.sum(axis=1, keepdims=True) / traces.shape[1])
        squares = np.square(centred).sum(axis=1, keepdims=True)
        return centred, mean, np.sqrt(squares / traces.shape[1]) + _TINY
    present = np.maximum(traces.shape[1] - missing.sum(axis=1, keepdims=True), 1)
    mean = np.where(missing, 0.0, traces).sum(axis=1, keepdims=True) / present
    centred = np.where(missing, 0.0, traces - mean)
    return centred, mean, np.sqrt(np.square(centred).sum(axis=1, keepdims=True) / present) + _TINY


def normalised(traces: Floats) -> Floats:
    centred, _, spread = centred_traces(traces)
    return (centred / spread).astype(np.float32)


def trace_traits(traces: Floats) -> Floats:
    """What the guard checks, all positive. A trace that is mostly gaps has none."""
    centred, mean, spread = centred_traces(traces)
    steps = np.sqrt(np.square(np.diff(centred)).mean(axis=1, keepdims=True))
    peak = np.abs(centred).max(axis=1, keepdims=True)
    traits = np.hstack(
        [spread, 1 + np.abs(mean) / spread, steps / spread + 1e-9, peak / spread + 1e-9]
    )
    traits[np.isnan(traces).mean(axis=1) > 0.5] = np.nan
    return traits


def pool_last(values: Floats, count: int) -> Floats:
    """Means over `count` nearly equal stretches of the last axis."""
    edges = np.linspace(0, values.shape[-1], count + 1).astype(np.int64)
    return np.asarray(np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges))


class View(Record, ABC):
    @abstractmethod
    def check(self, samples: int) -> None: ...

    @abstractmethod
    def apply(self, traces: Floats) -> Floats:
        """[rows, samples] to [rows, features]."""

    def read(self, cells: Floats, text_of: TextOf) -> Floats:
        """`apply`, for a view that may also want the text behind some cells."""
        return self.apply(cells)

    def cost(self, samples: int) -> float:
        """As a step's. NumPy passes over the trace a few dozen times."""
        return 1500 * samples

    def width(self, samples: int) -> int:
        return int(self.apply(np.zeros((1, samples))).shape[1])


@final
@dataclass(frozen=True, eq=False)
class Pooled(View):
    """The trace itself, averaged down to `length` points."""

    length: int

    def check(self, samples: int) -> None:
        require(0 < self.length <= samples, "a pooled trace cannot grow")

    def apply(self, traces: Floats) -> Floats:
        centred, mean, _ = centred_traces(traces)
        return pool_last(centred + mean, self.length)


@final
@dataclass(frozen=True, eq=False)
class Sonogram(View):
    """Log power in `bands` over `frames` stretches of time, and the log amplitude.

    One frame makes it a spectrum, and one band an envelope.
    """

    window: int
    frames: int
    bands: int
    absolute: bool = False  # whether the gain stays in

    def check(self, samples: int) -> None:
        require(4 <= self.window <= samples, "a sonogram's window must fit the trace")
        windows = (samples - self.window) // (self.window // 2) + 1
        fits = 0 < self.frames <= windows and 0 < self.bands <= self.window // 2 + 1
        require(fits, "a sonogram cannot be finer than its windows")

    @cached_property
    def _taper(self) -> Floats:
        return np.hanning(self.window + 2)[1:-1].astype(np.float32)

    def apply(self, traces: Floats) -> Floats:
        centred, _, spread = centred_traces(traces)
        shape = (centred / spread).astype(np.float32)
        windows = np.lib.stride_tricks.sliding_window_view(shape, self.window, axis=1)
        spectra = np.fft.rfft(windows[:, :: self.window // 2] * self._taper)
        power = pool_last(np.square(spectra.real) + np.square(spectra.imag), self.bands)
        logs = np.log(pool_last(power.swapaxes(1, 2), self.frames) / self.window + 1e-7)
        amplitude = np.log(spread).round(2)  # rounded, or normalised traces would give noise
        logs = logs.reshape(len(traces), self.bands * self.frames)
        return np.hstack([logs + 2 * amplitude if self.absolute else logs, amplitude])


@final
@dataclass(frozen=True, eq=False)
class Intervals(View):
    """Quantiles over halves, quarters and so on of the trace, its differences and its spectrum."""

    depth: int
    quantiles: int

    def check(self, samples: int) -> None:
        fits = 0 < self.depth <= 8 and 0 < self.quantiles <= 256
        require(fits and samples >= LEAST_SAMPLES, "intervals must fit the trace")

    def cost(self, samples: int) -> float:
        return super().cost(samples) * (1 + self.depth)

    def apply(self, traces: Floats) -> Floats:
        shape, features = normalised(traces), []
        for series in (shape, np.diff(shape), np.diff(shape, 2), np.abs(np.fft.rfft(shape))):
            for level in range(min(self.depth, series.shape[1].bit_length() - 1)):
                size = series.shape[1] >> level
                windows = np.lib.stride_tricks.sliding_window_view(series, size, axis=1)
                ordered = np.sort(windows[:, :: max(1, size // 2)])
                count = max(1, min(size // 4 + 1, max(3, self.quantiles >> level)))
                picked = ordered[..., ((np.arange(count) + 0.5) * size / count).astype(np.int64)]
                picked[..., 1::2] -= ordered.mean(axis=2, keepdims=True)
                features.append(picked.reshape(len(traces), picked.shape[1] * count))
        return np.hstack(features, dtype=np.float64)


@final
@dataclass(frozen=True, eq=False)
class Responses(View):
    """How often each of many short, dilated, zero-sum kernels responds above each of its levels."""

    taps: F32  # [kernels, 9]
    spans: I32  # [kernels, 3]: start, dilation and length in `padded`'s rows
    levels: F32  # [kernels, 6]

    @staticmethod
    def padded(traces: Floats) -> Floats:
        """Each trace and then its differences, with half a trace of zeros around either."""
        shape = normalised(traces)
        samples = shape.shape[1]
        rows = np.zeros((len(shape), 4 * samples + SLACK), np.float32)
        rows[:, samples // 2 :][:, :samples] = shape
        rows[:, 2 * samples + samples // 2 :][:, : samples - 1] = np.diff(shape)
        return rows

    def check(self, samples: int) -> None:
        count = len(self.taps)
        shapes = (self.taps.shape, self.spans.shape, self.levels.shape)
        require(shapes == ((count, TAPS), (count, 3), (count, LEVELS)), "kernels must line up")
        spans: Ints = self.spans.astype(np.int64)
        inside = (spans @ [1, TAPS - 1, 1] <= 4 * samples).all() and (spans >= [0, 1, 1]).all()
        require(inside, "kernels must stay on the trace")

    def width(self, samples: int) -> int:
        return int(self.levels.size)

    def cost(self, samples: int) -> float:
        return super().cost(samples) + 3 * (TAPS + LEVELS) * float(self.spans[:, 2].sum())

    def apply(self, traces: Floats) -> Floats:
        out = np.empty((len(traces), self.levels.size))
        padded = self.padded(traces)
        response = aligned(padded.shape[1])
        positive_shares(padded, self.taps, self.spans, self.levels, response, out)
        return out
