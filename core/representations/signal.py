"""Representations of rows that are the samples of a waveform, in one channel or several.

Each public function is a `Representation`. It picks views of the signal, and standardises their
output. None uses the design matrix of the samples, which is passed as `design`.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from demur.core.arrays import Floats
from demur.core.data.kinds import Feature
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.channels import MOST_PAIRED, Channels, Polarisation
from demur.core.ensembles.signal_views import LEAST_SAMPLES, Intervals, Pooled, Sonogram
from demur.core.ensembles.transforms import Ramps, SoftClip
from demur.core.ensembles.views import View
from demur.core.errors import InputError
from demur.core.representations.base import Represented
from demur.core.representations.design import (
    design_of,
    design_step,
    designed,
    fit_design,
    standardise,
)
from demur.core.representations.random_kernels import fit_convolutions

_ROWS_PER_BLOCK = 128  # a view's intermediate arrays are many times as large as its rows
_EXTRAS_SHARE = 0.1  # of the features' variance, so that the extras are heard among thousands
_POOLED_POINTS = 256  # of all the channels together, which bounds the features
_LEAST_POOLED_POINTS = 32  # of one channel, so that it keeps its shape among many
_POLARISATION_FRAMES = 8  # few, since each has features for every pair of channels
_LEAST_SAMPLES_PER_FRAME = 4  # a correlation of fewer would be noise
_INTERVAL_QUANTILES = 32  # of a whole series; shorter intervals get fewer
# Each level of intervals adds features for every channel, so more channels get fewer levels.
_INTERVAL_DEPTH_FOR_ONE_CHANNEL = 5
_INTERVAL_DEPTH_FOR_FEW_CHANNELS = 3
_INTERVAL_DEPTH_FOR_MANY_CHANNELS = 2
_FEW_CHANNELS = 4


class _Resolution(NamedTuple):
    """How fine a sonogram is in time and in frequency. A short trace gets a coarser one."""

    windows_per_trace: int  # the trace is so many times as long as a window
    frames: int
    bands: int
    absolute: bool = False  # whether the power keeps the trace's gain


# Long windows resolve frequency, and short ones resolve time.
_SPECTRUM = _Resolution(windows_per_trace=2, frames=1, bands=96)
_SONOGRAM = _Resolution(windows_per_trace=8, frames=7, bands=24)
_FINE_SONOGRAM = _Resolution(windows_per_trace=32, frames=20, bands=8)
_ENVELOPE = _Resolution(windows_per_trace=64, frames=64, bands=1)
_FINE_IN_FREQUENCY = _Resolution(windows_per_trace=4, frames=2, bands=32)
_FINE_IN_TIME = _Resolution(windows_per_trace=24, frames=12, bands=8, absolute=True)


def trace(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Represent each channel by its own samples, averaged down if they are many."""
    _check_is_signal(data)
    points = max(_LEAST_POOLED_POINTS, _POOLED_POINTS // data.schema.channel_count)
    return _through_views(data, each=[Pooled(min(data.schema.samples, points))])


def spectrum(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Represent each channel by its log power by frequency, over the whole trace."""
    return _through_sonograms(data, [_SPECTRUM])


def sonogram(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Represent each channel by its log power by frequency, in a few stretches of time."""
    return _through_sonograms(data, [_SONOGRAM])


def fine_sonogram(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Represent each channel by its log power in a few bands, in many stretches of time."""
    return _through_sonograms(data, [_FINE_SONOGRAM])


def envelope(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Represent each channel by its log power over time, at all frequencies together."""
    return _through_sonograms(data, [_ENVELOPE])


def sonograms(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Represent each channel by two sonograms, one fine in frequency and one fine in time."""
    return _through_sonograms(data, [_FINE_IN_FREQUENCY, _FINE_IN_TIME])


def intervals(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Represent each channel by quantiles over its halves, its quarters and so on."""
    _check_is_signal(data)
    channels = data.schema.channel_count
    if channels == 1:
        depth = _INTERVAL_DEPTH_FOR_ONE_CHANNEL
    elif channels <= _FEW_CHANNELS:
        depth = _INTERVAL_DEPTH_FOR_FEW_CHANNELS
    else:
        depth = _INTERVAL_DEPTH_FOR_MANY_CHANNELS
    return _through_views(data, each=[Intervals(depth, _INTERVAL_QUANTILES)])


def kernels(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Represent a signal by how often each of many short random kernels responds to it."""
    _check_is_signal(data)
    channels = data.schema.channel_count
    signals = data.cells[:, : channels * data.schema.samples]
    return _through_views(data, across=[fit_convolutions(signals, channels, rng)])


def _check_is_signal(data: TrainingSet) -> None:
    """Refuse rows that cannot be read as a signal, being too short or not all numbers."""
    schema = data.schema
    if schema.samples < LEAST_SAMPLES or not (schema.signal or schema.all_numbers):
        raise InputError(
            f"A signal needs at least {LEAST_SAMPLES} samples, all numbers, "
            f"and these rows have {schema.samples} columns. Train them as a table."
        )


def _through_sonograms(data: TrainingSet, resolutions: Sequence[_Resolution]) -> Represented:
    """Represent each channel by these sonograms, and a few channels also by their correlations."""
    _check_is_signal(data)
    samples = data.schema.samples
    channels = data.schema.channel_count
    each = [
        Sonogram.fitted_to(
            samples,
            window=samples // resolution.windows_per_trace,
            frames=resolution.frames,
            bands=resolution.bands,
            absolute=resolution.absolute,
        )
        for resolution in resolutions
    ]
    across = []
    if 1 < channels <= MOST_PAIRED:
        frames = min(_POLARISATION_FRAMES, samples // _LEAST_SAMPLES_PER_FRAME)
        across.append(Polarisation(channels, frames))
    return _through_views(data, each, across)


def _through_views(
    data: TrainingSet, each: Sequence[View] = (), across: Sequence[View] = ()
) -> Represented:
    """Apply views to `each` channel and `across` all of them, and standardise and clip the result.

    The ordinary columns beside the signal, its extras, get the features that a table's would. Those
    are amplified if they would otherwise have less than `_EXTRAS_SHARE` of the variance.
    """
    schema = data.schema
    view = Channels(schema.channel_count, schema.samples, tuple(each), tuple(across))
    cells = np.empty((len(data), view.width(len(schema.names))))
    for start in range(0, len(data), _ROWS_PER_BLOCK):
        block = slice(start, start + _ROWS_PER_BLOCK)
        cells[block] = view.apply(data.cells[block])

    first_extra = cells.shape[1] - schema.extras
    signal_features = standardise(cells, np.arange(first_extra), dense=True)
    extra_features = _features_of_extras(data, cells, first_extra) if schema.extras else []
    clipped = designed(cells, design_of(signal_features + extra_features), view).then(SoftClip())
    if not extra_features:
        return clipped
    gain = max(1.0, (_EXTRAS_SHARE * len(signal_features) / len(extra_features)) ** 0.5)
    scale = np.repeat([1.0, gain], [len(signal_features), len(extra_features)])
    return clipped.then(Ramps.select(np.arange(len(scale)), scale))


def _features_of_extras(data: TrainingSet, cells: Floats, first_extra: int) -> list[Feature]:
    """Return a table's features for the columns of `cells` from `first_extra` on."""
    extras = replace(data, schema=data.schema.beside_trace, cells=cells[:, first_extra:])
    step = design_step(fit_design(extras))
    entries = zip(step.source, step.mode, step.centre, step.scale, strict=True)
    return [
        Feature(first_extra + int(column), int(mode), float(centre), float(scale))
        for column, mode, centre, scale in entries
    ]
