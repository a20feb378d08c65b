"""Representations of rows that are the samples of a waveform, in one channel or several."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from demur.core.arrays import Floats
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.channels import MOST_PAIRED, Channels, Convolutions, Polarisation
from demur.core.ensembles.transforms import Ramps, SoftClip
from demur.core.ensembles.views import (
    LEAST_SAMPLES,
    Intervals,
    Pooled,
    Sonogram,
    View,
    centred_traces,
)
from demur.core.errors import InputError
from demur.core.kernels.convolution import LEVELS, TAPS, respond
from demur.core.representations.base import Represented
from demur.core.representations.design import (
    design_of,
    design_step,
    designed,
    fit_design,
    standardise,
)

Generator = np.random.Generator
_BLOCK = 128
# Whether a series is scaled, and differenced. Scaling every trace would hide what its size tells.
_FORMS = ((0, 0), (0, 0), (1, 0), (0, 1))
_EXTRAS_SHARE = 0.1  # of the features' variance


def _samples(data: TrainingSet) -> int:
    schema = data.schema
    if schema.samples < LEAST_SAMPLES or not (schema.signal or schema.all_numbers):
        raise InputError(
            f"A signal needs at least {LEAST_SAMPLES} samples, all numbers, "
            f"and these rows have {schema.samples} columns. Train them as a table."
        )
    return schema.samples


def _viewed(
    data: TrainingSet, each: Sequence[View] = (), across: Sequence[View] = ()
) -> Represented:
    schema = data.schema
    view = Channels(schema.channel_count, schema.samples, tuple(each), tuple(across))
    cells = np.empty((len(data), view.width(len(schema.names))))
    for at in range(0, len(data), _BLOCK):
        cells[at : at + _BLOCK] = view.apply(data.cells[at : at + _BLOCK])
    first = cells.shape[1] - schema.extras
    entries = standardise(cells, np.arange(first), dense=True)
    if not schema.extras:
        return designed(cells, design_of(entries), view).then(SoftClip())
    step = design_step(
        fit_design(replace(data, schema=schema.beside_trace, cells=cells[:, first:]))
    )
    extras = [*zip(step.source + first, step.mode, step.centre, step.scale, strict=True)]
    # Among thousands of features, a few would go unheard.
    gain = max(1.0, (_EXTRAS_SHARE * len(entries) / len(extras)) ** 0.5)
    scale = np.repeat([1.0, gain], [len(entries), len(extras)])
    source = designed(cells, design_of(entries + extras), view).then(SoftClip())
    return source.then(Ramps.select(np.arange(len(scale)), scale))


def trace(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    return _viewed(data, [Pooled(min(_samples(data), max(32, 256 // data.schema.channel_count)))])


def _sonogram(samples: int, fraction: int, frames: int, bands: int, absolute: int = 0) -> Sonogram:
    """Windows of 1 / `fraction` of the trace."""
    window = max(4, samples // fraction)
    windows = (samples - window) // (window // 2) + 1
    return Sonogram(window, min(frames, windows), min(bands, window // 2 + 1), bool(absolute))


def _spectral(
    shapes: Sequence[tuple[int, ...]], data: TrainingSet, design: Represented, rng: Generator
) -> Represented:
    samples, channels = _samples(data), data.schema.channel_count
    across = [Polarisation(channels, min(8, samples // 4))] if 1 < channels <= MOST_PAIRED else []
    return _viewed(data, [_sonogram(samples, *shape) for shape in shapes], across)


spectrum = partial(_spectral, [(2, 1, 96)])
sonogram = partial(_spectral, [(8, 7, 24)])
fine_sonogram = partial(_spectral, [(32, 20, 8)])
envelope = partial(_spectral, [(64, 64, 1)])
sonograms = partial(_spectral, [(4, 2, 32), (24, 12, 8, True)])


def intervals(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    _samples(data)
    channels = data.schema.channel_count
    return _viewed(data, [Intervals(5 if channels == 1 else 3 if channels <= 4 else 2, 32)])


def kernels(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    samples, channels = _samples(data), data.schema.channel_count
    traces = data.cells[:, : channels * samples]
    _, mean, spread = centred_traces(traces.reshape(-1, samples))
    units = np.median(np.hstack([mean, spread]).reshape(len(data), channels, 2), axis=0).T.copy()
    mixes, differenced = _mixes(channels, rng)
    count = int(np.clip(6e6 / (LEVELS * len(data)), 200, 1400))
    taps = rng.permuted(np.tile(np.arange(TAPS) < 3, (count, 1)), axis=1) * np.float32(3) - 1
    reach = TAPS - 1
    dilation = np.exp(rng.uniform(0, np.log((samples - 1) // reach + 1), count)).astype(np.int64)
    # Half of the kernels overhang the trace's ends.
    overhang = np.where(rng.random(count) < 0.5, dilation * reach // 2, 0)
    start = Convolutions.start(np.sort(np.arange(count) % len(mixes)), samples) - overhang
    spans = np.transpose([start, dilation, samples - dilation * reach + 2 * overhang])
    levels = np.empty((count, LEVELS), np.float32)
    view = Convolutions(units, mixes, differenced, taps, spans.astype(np.int32, order="C"), levels)
    examples = view.padded(traces[rng.integers(len(data), size=min(count, 128))])
    places = (np.arange(LEVELS) + rng.random((count, LEVELS))) * spans[:, 2:] / LEVELS
    for k, (at, step, length) in enumerate(spans.tolist()):
        response = np.empty(length, np.float32)
        respond(examples[k % len(examples)], at, taps[k], step, response)
        # Just off an observed response, so that rounding cannot decide which side it is on.
        levels[k] = np.sort(response)[places[k].astype(np.int64)] + 1e-4
    return _viewed(data, across=[view])


def _mixes(channels: int, rng: Generator) -> tuple[Floats, Floats]:
    """Each channel alone, and sums of a few; as they are or scaled, and some differenced."""
    count = len(_FORMS) * (1 if channels == 1 else min(2 * channels, 12))
    mixes, differenced = np.zeros((count, 2, channels), np.float32), []
    for k in range(count):
        scaled, differences = _FORMS[k % len(_FORMS)]
        size = min(int(2 ** rng.uniform(0, np.log2(min(channels, 8) + 1))), channels)
        mixes[k, scaled, np.roll(np.arange(channels), k // len(_FORMS))[0]] = 1
        mixes[k, scaled, rng.permutation(channels)[: size - 1]] = 1
        differenced += [k] * differences
    return mixes.reshape(count, -1), np.array(differenced, np.int32)
