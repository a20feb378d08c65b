"""What the guard looks at in a signal: each channel's size, the spectrum, and the envelope."""

from dataclasses import dataclass
from functools import cached_property
from typing import final

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from demur.core.arrays import Floats, Ints
from demur.core.data.schema import Schema
from demur.core.ensembles.traces import TRAITS, normalised, pool_last, trace_traits
from demur.core.guard.features import GuardFeatures
from demur.core.guard.noise import NoiseTest
from demur.core.records import F64, require

_FRAMES = 20  # a coarse course in time, so that a few hundred traces can fit its weights
_BANDS = 5  # each is about an octave wide
_SHORTEST_WINDOW = 4  # samples; fewer have no spectrum to speak of
_NYQUIST = 0.5  # the highest frequency there is, in cycles a sample
# Silence gets a tiny power, relative to the row's loudest and absolute, so that it has a logarithm.
_RELATIVE_POWER_FLOOR = 1e-9
_POWER_FLOOR = 1e-30
_LOG_POWER_SCALE = 3  # log powers beyond this are squashed, so that no one frame sets the score
_SWING_FLOOR = 0.1  # so that the swing of a steady band has a logarithm


def band_edges(samples: int) -> tuple[int, Ints]:
    """Return how many samples each short spectrum of a trace covers, and the edges of its bands.

    `samples` is the length of the trace. The edges are positions in such a spectrum. Short traces
    have fewer bands.
    """
    window = max(_SHORTEST_WINDOW, samples // _FRAMES)
    edges = np.geomspace(1, window // 2 + 1, _BANDS + 1)
    return window, np.unique(np.rint(edges).astype(np.int64))


def band_powers(traces: Floats) -> Floats:
    """Turn traces [rows, channels, samples] into a coarse spectrogram [rows, bands, frames].

    Each channel is normalised, and the channels' powers are summed. Every power is above 0.
    """
    rows, channels, samples = traces.shape
    window, edges = band_edges(samples)
    unit_traces = normalised(traces.reshape(-1, samples))
    windows = sliding_window_view(unit_traces, window, axis=1)[:, :: window // 2]
    windows = windows - windows.mean(axis=2, keepdims=True)
    taper = np.hanning(window + 2)[1:-1].astype(np.float32)
    spectra = np.fft.rfft(windows * taper)
    power = np.add.reduceat(np.square(spectra.real) + np.square(spectra.imag), edges[:-1], axis=2)
    power = power.reshape(rows, channels, *power.shape[1:]).sum(axis=1).swapaxes(1, 2)
    power = pool_last(power, min(_FRAMES, power.shape[2]))
    loudest = power.max(axis=(1, 2), keepdims=True)
    return np.asarray(power + _RELATIVE_POWER_FLOOR * loudest + _POWER_FLOOR)


def envelopes(powers: Floats) -> Floats:
    """Describe how each band of `powers` [rows, bands, frames] rises and falls, at whatever level.

    Return [rows, bands * frames + bands]: each band's course in time, and then how far each swings.
    """
    rows, bands, frames = powers.shape
    log_powers = np.log(powers)
    log_powers -= log_powers.mean(axis=2, keepdims=True)
    swings = np.log(log_powers.std(axis=2) + _SWING_FLOOR)
    courses = np.tanh(log_powers / _LOG_POWER_SCALE).reshape(rows, bands * frames)
    return np.hstack([courses, swings])


def band_levels(powers: Floats, amplitudes: Floats) -> Floats:
    """Return the log of powers [rows, bands] of normalised traces, in the traces' own unit.

    `amplitudes` [rows, channels] are the deviations by which the channels were divided.
    """
    return np.asarray(np.log(powers) + 2 * np.log(amplitudes).mean(axis=1, keepdims=True))


@final
@dataclass(frozen=True, eq=False)
class Traits(GuardFeatures):
    """The features of a signal.

    They are, in order: the `TRAITS` of each channel, each band's share of the spectrum, a score for
    the envelope, and the ordinary columns that follow the trace. Those before the score are
    positive. With a `noise_test`, the score is its log odds.
    """

    channels: int
    samples: int  # in each channel
    weights: F64  # on `envelopes`; they score the training traces high, and steady noise low
    onset: int | None = None  # the sample at which the training traces begin to stand out, if any
    band: tuple[float, ...] = ()  # between which frequencies they do so, in cycles a sample
    noise_test: NoiseTest | None = None  # None in a model from format 2

    def check(self, schema: Schema) -> None:
        """Refuse traits for traces of another shape, or with an onset that cannot be."""
        require(schema.signal, "the guard must suit the schema")
        fits = (self.channels, self.samples) == (schema.channel_count, schema.samples)
        require(fits and self.samples >= _SHORTEST_WINDOW, "traits must suit the schema")
        weights_shape = envelopes(self._powers_of_silence).shape[1:]
        require(self.weights.shape == weights_shape, "bad envelope weights")
        if self.noise_test is not None:
            self.noise_test.check(self._band_count)
        if self.onset is not None:
            is_band = len(self.band) == 2 and 0 < self.band[0] < self.band[1] < _NYQUIST
            require(is_band and 0 <= self.onset < self.samples, "an onset needs a place and a band")

    @cached_property
    def _powers_of_silence(self) -> Floats:
        """The `band_powers` of one flat trace, whose shape tells how many bands there are."""
        return band_powers(np.zeros((1, 1, self.samples)))

    @property
    def _band_count(self) -> int:
        return int(self._powers_of_silence.shape[1])

    @property
    def envelope_column(self) -> int:
        """The position of the envelope's score among the features."""
        return self.channels * len(TRAITS) + self._band_count

    def names(self, schema: Schema) -> list[str]:
        """Return names such as "amplitude of Z". Every band is called "spectrum"."""
        by_channel = list(TRAITS)
        if self.channels > 1:
            by_channel = [f"{trait} of {name}" for name in schema.channels for trait in TRAITS]
        bands = ["spectrum"] * self._band_count
        return [*by_channel, *bands, "envelope", *schema.names[schema.trace_width :]]

    def of(self, cells: Floats) -> Floats:
        """Return the rows' features. If a channel is mostly NaN, spectrum and score are NaN."""
        rows = len(cells)
        traces, extras = np.split(cells, [self.channels * self.samples], axis=1)
        by_channel = trace_traits(traces.reshape(-1, self.samples))
        by_channel = by_channel.reshape(rows, self.channels * len(TRAITS))
        powers = band_powers(traces.reshape(rows, self.channels, self.samples))
        band_shares = np.sqrt(powers.sum(axis=2) / powers.sum(axis=(1, 2))[:, None])
        envelope_score = self._score(powers)
        if self.noise_test is not None:
            amplitudes = by_channel[:, TRAITS.index("amplitude") :: len(TRAITS)]
            levels = band_levels(powers.mean(axis=2), amplitudes)
            envelope_score = self.noise_test.log_odds(np.column_stack([envelope_score, levels]))
        lacks_channel = np.isnan(by_channel).any(axis=1, keepdims=True)
        shape = np.where(lacks_channel, np.nan, np.column_stack([band_shares, envelope_score]))
        return np.hstack([by_channel, shape, extras])

    def envelope_scores(self, traces: Floats) -> Floats:
        """Score the envelopes of traces [rows, channels, samples], whatever their level."""
        return self._score(band_powers(traces))

    def _score(self, powers: Floats) -> Floats:
        """Return the envelope scores [rows] of some traces' `band_powers`."""
        return np.asarray((envelopes(powers) * self.weights).sum(axis=1))
