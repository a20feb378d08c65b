"""Representations of rows that are the samples of one waveform."""

from functools import partial

import numpy as np

from demur.core.data.training_set import TrainingSet
from demur.core.ensembles.transforms import SoftClip
from demur.core.ensembles.views import LEAST_SAMPLES, Intervals, Pooled, Responses, Sonogram, View
from demur.core.errors import InputError
from demur.core.kernels.convolution import LEVELS, TAPS, respond
from demur.core.representations.base import Represented
from demur.core.representations.design import design_of, designed, standardise

Generator = np.random.Generator
_BLOCK = 512


def _samples(data: TrainingSet) -> int:
    samples = data.cells.shape[1]
    if samples < LEAST_SAMPLES or not data.schema.all_numbers:
        raise InputError(
            f"A signal needs at least {LEAST_SAMPLES} samples, all numbers, "
            f"and these rows have {samples} columns. Train them as a table."
        )
    return int(samples)


def _viewed(data: TrainingSet, view: View) -> Represented:
    cells = np.concatenate(
        [view.apply(data.cells[at : at + _BLOCK]) for at in range(0, len(data), _BLOCK)]
    )
    design = design_of(standardise(cells, np.arange(cells.shape[1])))
    return designed(np.ascontiguousarray(cells, np.float64), design, view).then(SoftClip())


def trace(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    return _viewed(data, Pooled(min(_samples(data), 96)))


def _sonogram(
    fraction: int, frames: int, bands: int, data: TrainingSet, design: Represented, rng: Generator
) -> Represented:
    """Windows of 1 / `fraction` of the trace."""
    samples = _samples(data)
    window = max(4, samples // fraction)
    windows = (samples - window) // (window // 2) + 1
    return _viewed(data, Sonogram(window, min(frames, windows), min(bands, window // 2 + 1)))


spectrum = partial(_sonogram, 2, 1, 96)
sonogram = partial(_sonogram, 8, 7, 24)
fine_sonogram = partial(_sonogram, 32, 20, 8)
envelope = partial(_sonogram, 64, 64, 1)


def intervals(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    _samples(data)
    return _viewed(data, Intervals(5, 32))


def kernels(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    samples = _samples(data)
    count = int(np.clip(2e7 / (LEVELS * len(data)), 200, 1400))
    taps = rng.permuted(np.tile(np.arange(TAPS) < 3, (count, 1)), axis=1) * 3.0 - 1
    reach = TAPS - 1
    dilation = np.exp(rng.uniform(0, np.log((samples - 1) / reach), count)).astype(np.int64)
    # Half of the kernels overhang the trace's ends, and a third read its differences.
    overhang = np.where(rng.random(count) < 0.5, dilation * reach // 2, 0)
    start = samples // 2 - overhang + 2 * samples * (rng.random(count) < 1 / 3)
    spans = np.array(
        [start, dilation, samples - dilation * reach + 2 * overhang], np.int32
    ).T.copy()
    examples = Responses.padded(data.cells[rng.integers(len(data), size=min(count, 256))])
    taps, levels = taps.astype(np.float32), np.empty((count, LEVELS), np.float32)
    for k, (at, step, length) in enumerate(spans.tolist()):
        response = np.empty(length, np.float32)
        respond(examples[k % len(examples)], at, taps[k], step, response)
        places = (np.arange(LEVELS) + rng.random(LEVELS)) * length / LEVELS
        # Just off an observed response, so that rounding cannot decide which side it is on.
        levels[k] = np.sort(response)[places.astype(np.int64)] + 1e-4
    return _viewed(data, Responses(taps, spans, levels))
