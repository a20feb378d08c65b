"""What the guard knows of a trace: each channel's size, the spectrum, and the envelope's shape."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.schema import Schema
from demur.core.ensembles.views import TRAITS, centred_traces, pool_last, trace_traits
from demur.core.records import F64, Record, require

ENVELOPE = "envelope"
_FRAMES, _BANDS = 20, 5


def band_edges(samples: int) -> tuple[int, Ints]:
    """The window's length, and the edges of bands of about an octave among its frequencies."""
    window = max(4, samples // _FRAMES)
    return window, np.unique(np.rint(np.geomspace(1, window // 2 + 1, _BANDS + 1)).astype(np.int64))


def band_powers(traces: Floats) -> Floats:
    """From [rows, channels, samples] to [rows, bands, frames], with the channels summed."""
    rows, channels, samples = traces.shape
    window, edges = band_edges(samples)
    centred, _, spread = centred_traces(traces.reshape(-1, samples))
    shape = (centred / spread).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(shape, window, axis=1)[:, :: window // 2]
    windows = windows - windows.mean(axis=2, keepdims=True)
    spectra = np.fft.rfft(windows * np.hanning(window + 2)[1:-1].astype(np.float32))
    power = np.add.reduceat(np.square(spectra.real) + np.square(spectra.imag), edges[:-1], axis=2)
    power = power.reshape(rows, channels, *power.shape[1:]).sum(axis=1).swapaxes(1, 2)
    power = pool_last(power, min(_FRAMES, power.shape[2]))
    return np.asarray(power + 1e-9 * power.max(axis=(1, 2), keepdims=True) + 1e-30)


def envelopes(powers: Floats) -> Floats:
    """Each band's course in time, whatever its level, and how far it swings."""
    logs = np.log(powers)
    logs -= logs.mean(axis=2, keepdims=True)
    swing = np.log(logs.std(axis=2) + 0.1)
    return np.hstack([np.tanh(logs / 3).reshape(len(logs), logs.shape[1] * logs.shape[2]), swing])


@dataclass(frozen=True, eq=False)
class Traits(Record):
    channels: int
    samples: int
    weights: F64  # on `envelopes`: high for the training traces, and low for steady noise
    onset: int | None = None  # the sample at which the training traces begin to stand out
    band: tuple[float, ...] = ()  # where they do so, in cycles a sample

    def check(self, schema: Schema) -> None:
        fits = (self.channels, self.samples) == (schema.channel_count, schema.samples)
        require(fits and self.samples >= 4, "traits must suit the schema")
        require(self.weights.shape == envelopes(self._blank).shape[1:], "bad envelope weights")
        if self.onset is not None:
            ordered = len(self.band) == 2 and 0 < self.band[0] < self.band[1] < 0.5
            require(ordered and 0 <= self.onset < self.samples, "an onset needs a place and a band")

    @cached_property
    def _blank(self) -> Floats:
        return band_powers(np.zeros((1, 1, self.samples)))

    @property
    def envelope_column(self) -> int:
        return self.channels * len(TRAITS) + int(self._blank.shape[1])

    def names(self, schema: Schema) -> list[str]:
        ends = [f" of {channel}" for channel in schema.channels] if self.channels > 1 else [""]
        own = [trait + end for end in ends for trait in TRAITS]
        bands = ["spectrum"] * self._blank.shape[1]
        return [*own, *bands, ENVELOPE, *schema.names[schema.trace_width :]]

    def of(self, cells: Floats) -> Floats:
        """As `names` lists them. All but the envelope's score are positive."""
        whole, extras = np.split(cells, [self.channels * self.samples], axis=1)
        own = trace_traits(whole.reshape(-1, self.samples))
        own = own.reshape(len(cells), self.channels * len(TRAITS))
        powers = band_powers(whole.reshape(len(cells), self.channels, self.samples))
        shares = np.sqrt(powers.sum(axis=2) / powers.sum(axis=(1, 2))[:, None])
        score = (envelopes(powers) * self.weights).sum(axis=1, keepdims=True)
        shape = np.where(
            np.isnan(own).any(axis=1, keepdims=True), np.nan, np.hstack([shares, score])
        )
        return np.hstack([own, shape, extras])
