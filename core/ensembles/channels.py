"""Views of a signal with any number of channels: within each, and across them."""

from dataclasses import dataclass
from typing import final

import numpy as np

from demur.core.arrays import Floats, Ints, aligned
from demur.core.ensembles.steps import within
from demur.core.ensembles.views import View, centred_traces, pool_last
from demur.core.kernels.convolution import LEVELS, SLACK, TAPS, positive_shares
from demur.core.records import F32, F64, I32, require

MOST_PAIRED = 6  # channels
_FAR = 1e6  # keeps float32 finite


@final
@dataclass(frozen=True, eq=False)
class Channels(View):
    """The `each` views of every channel, the `across` views of all, and then the other columns."""

    count: int
    samples: int
    each: tuple[View, ...]
    across: tuple[View, ...]

    def check(self, samples: int) -> None:
        views, width = (*self.each, *self.across), self.count * self.samples
        require(min(self.count, self.samples) > 0 and width <= samples, "channels must fit the row")
        require(0 < len(views) <= 16 and Channels not in map(type, views), "bad list of views")
        for view in self.each:
            view.check(self.samples)
        for view in self.across:
            view.check(width)

    def cost(self, samples: int) -> float:
        each = sum(view.cost(self.samples) for view in self.each)
        return self.count * each + sum(view.cost(self.count * self.samples) for view in self.across)

    def width(self, samples: int) -> int:
        each, width = sum(view.width(self.samples) for view in self.each), self.count * self.samples
        return self.count * each + sum(view.width(width) for view in self.across) + samples - width

    def apply(self, traces: Floats) -> Floats:
        whole, extras = np.split(traces, [self.count * self.samples], axis=1)
        apart = whole.reshape(-1, self.samples)
        each = [view.apply(apart) for view in self.each]
        parts = [one.reshape(len(traces), self.count * one.shape[1]) for one in each]
        parts += [view.apply(whole) for view in self.across]
        return parts[0] if len(parts) == 1 and not extras.size else np.hstack([*parts, extras])


@final
@dataclass(frozen=True, eq=False)
class Polarisation(View):
    """In each stretch of time: each channel's share of the power, and each pair's correlation."""

    channels: int
    frames: int

    def check(self, samples: int) -> None:
        fits = 1 < self.channels <= MOST_PAIRED and not samples % self.channels
        require(fits and 0 < self.frames < samples // self.channels, "bad polarisation")

    def apply(self, traces: Floats) -> Floats:
        rows, samples = len(traces), traces.shape[1] // self.channels
        # Differences, since slow swings would drown the signal.
        moves = np.diff(centred_traces(traces.reshape(-1, samples))[0])
        moves = moves.reshape(rows, self.channels, samples - 1)
        power = pool_last(np.square(moves), self.frames) + 1e-60
        first, second = np.triu_indices(self.channels, 1)
        shared = pool_last(moves[:, first] * moves[:, second], self.frames)
        correlations = shared / np.sqrt(power[:, first]) / np.sqrt(power[:, second])
        shares = np.log(power / power.sum(axis=1, keepdims=True) + 1e-6)
        found = np.hstack([shares, correlations, np.abs(correlations)])
        return found.reshape(rows, found.shape[1] * self.frames)


@final
@dataclass(frozen=True, eq=False)
class Convolutions(View):
    """How often short, dilated, zero-sum kernels respond above each of their levels.

    A kernel reads one series: a mix of the channels, or its differences. Channels enter a mix at
    the size that they have, or each scaled to a standard deviation of 1.
    """

    units: F64  # [2, channels]: each one's usual mean and standard deviation
    mixes: F32  # [series, 2 x channels]: the weights of those as they are, then of those scaled
    differenced: I32  # which series
    taps: F32  # [kernels, 9]
    spans: I32  # [kernels, 3]: start, dilation and length in `padded`'s rows
    levels: F32  # [kernels, 6]

    def check(self, samples: int) -> None:
        count, channels = len(self.taps), self.units.shape[-1]
        shapes = (self.units.shape, self.mixes.shape[1:], self.taps.shape, self.spans.shape)
        fits = shapes == ((2, channels), (2 * channels,), (count, TAPS), (count, 3))
        require(fits and self.levels.shape == (count, LEVELS), "kernels must line up")
        fits = channels and not samples % channels and 0 < len(self.mixes) <= 256
        require(fits and (self.units[1] > 0).all(), "mixes must fit the channels")
        listed = self.differenced.ndim == 1 and len(self.differenced) <= len(self.mixes)
        require(listed and within(self.differenced, len(self.mixes)), "bad differences")
        spans: Ints = self.spans.astype(np.int64)
        inside = spans @ [1, TAPS - 1, 1] <= self.start(len(self.mixes), samples // channels)
        require(inside.all() and (spans >= [0, 1, 1]).all(), "kernels must stay on the trace")

    @staticmethod
    def start(series: Ints | int, samples: int) -> Ints:
        """Of a series in a padded row, where half a trace of zeros lies on either side of each."""
        return np.asarray(series * (samples + samples // 2) + samples // 2)

    def width(self, samples: int) -> int:
        return int(self.levels.size)

    def cost(self, samples: int) -> float:
        return super().cost(samples) + 3 * (TAPS + LEVELS) * float(self.spans[:, 2].sum())

    def padded(self, traces: Floats) -> Floats:
        rows, count, channels = len(traces), len(self.mixes), self.units.shape[1]
        samples = traces.shape[1] // channels
        centred, mean, spread = (
            one.reshape(rows, channels, one.shape[1])
            for one in centred_traces(traces.reshape(-1, samples))
        )
        usual_mean, usual_spread = self.units[:, :, None]
        sized = np.clip((centred + (mean - usual_mean)) / usual_spread, -_FAR, _FAR)
        sources = np.concatenate([sized, centred / spread], axis=1, dtype=np.float32)
        first, end = self.start(np.array([0, count]), samples).tolist()
        padded = np.zeros((rows, end + SLACK), np.float32)
        for k, mix in enumerate(self.mixes):  # not by BLAS, whose rounding follows the batch
            at = first + k * (samples + first)
            for source in np.flatnonzero(mix).tolist():
                padded[:, at : at + samples] += mix[source] * sources[:, source]
            if k in self.differenced:
                padded[:, at : at + samples - 1] = np.diff(padded[:, at : at + samples])
                padded[:, at + samples - 1] = 0
        return padded

    def apply(self, traces: Floats) -> Floats:
        out, padded = np.empty((len(traces), self.levels.size)), self.padded(traces)
        positive_shares(padded, self.taps, self.spans, self.levels, aligned(padded.shape[1]), out)
        return out
