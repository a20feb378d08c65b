"""Draw the random kernels of a `Convolutions` view, and set their levels from training signals."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from demur.core.arrays import Floats, Ints
from demur.core.ensembles.convolutions import Convolutions
from demur.core.ensembles.traces import centred_traces
from demur.core.kernels.convolution import LEVELS, TAPS, respond

_FEATURE_BUDGET = 6e6  # rows x features; it bounds the memory and the time that training takes
_FEWEST_KERNELS = 200  # however many the rows are, since one random kernel tells little
_MOST_KERNELS = 1400  # however few the rows are, since serving pays for every kernel
_HIGH_TAPS = 3  # these weigh 2 and the other six weigh -1, so that a kernel sums to zero
_OVERHANGING_SHARE = 0.5  # of the kernels; these also respond at the very ends of the trace
_MOST_EXAMPLES = 128  # rows that are padded to set the levels; each kernel needs just one
_LEVEL_MARGIN = 1e-4  # above an observed response, so that rounding cannot decide its side
_MIXES_PER_CHANNEL = 2  # of each form
_MOST_MIXES = 12  # of each form; every series has to be mixed and padded for every row
_MOST_MIXED_CHANNELS = 8  # in one series; a sum of more would blur them all


class _Form(NamedTuple):
    """How a series is made from its channels."""

    normalised: bool
    differenced: bool


# Series take these forms in turn. Few are normalised, since that hides what a trace's size tells.
_FORMS = (
    _Form(normalised=False, differenced=False),
    _Form(normalised=False, differenced=False),
    _Form(normalised=True, differenced=False),
    _Form(normalised=False, differenced=True),
)


def fit_convolutions(signals: Floats, channels: int, rng: Generator) -> Convolutions:
    """Return a view with random kernels, suited to `signals` [rows, channels x samples]."""
    rows = len(signals)
    samples = signals.shape[1] // channels
    count = int(np.clip(_FEATURE_BUDGET / (LEVELS * rows), _FEWEST_KERNELS, _MOST_KERNELS))
    mixes, differenced = _draw_mixes(channels, rng)
    view = Convolutions(
        units=_usual_units(signals, channels),
        mixes=mixes,
        differenced=differenced,
        taps=_draw_taps(count, rng),
        spans=_draw_spans(count, len(mixes), samples, rng),
        levels=np.zeros((count, LEVELS), np.float32),
    )
    examples = signals[rng.integers(rows, size=min(count, _MOST_EXAMPLES))]
    return replace(view, levels=_draw_levels(view, examples, rng))


def _usual_units(signals: Floats, channels: int) -> Floats:
    """Return the medians of each channel's mean and standard deviation, as [2, channels]."""
    _, mean, spread = centred_traces(signals.reshape(-1, signals.shape[1] // channels))
    by_row = np.hstack([mean, spread]).reshape(len(signals), channels, 2)
    return np.ascontiguousarray(np.median(by_row, axis=0).T)


def _draw_mixes(channels: int, rng: Generator) -> tuple[Floats, Ints]:
    """Return the series' weights [series, 2 x channels], and the positions of those differenced.

    A series is the sum of a leading channel and of none or a few random ones. The channels take
    turns to lead, each for one series of every form.
    """
    mixes_per_form = 1 if channels == 1 else min(_MIXES_PER_CHANNEL * channels, _MOST_MIXES)
    count = len(_FORMS) * mixes_per_form
    sized_weights = np.zeros((count, channels), np.float32)
    normalised_weights = np.zeros((count, channels), np.float32)
    differenced = []
    largest_log_size = np.log2(min(channels, _MOST_MIXED_CHANNELS) + 1)
    for series in range(count):
        turn, form_index = divmod(series, len(_FORMS))
        form = _FORMS[form_index]
        size = min(int(2 ** rng.uniform(0, largest_log_size)), channels)  # small sums are likeliest
        leader = -turn % channels
        others = rng.permutation(channels)[: size - 1]
        weights = normalised_weights if form.normalised else sized_weights
        weights[series, leader] = 1
        weights[series, others] = 1
        if form.differenced:
            differenced.append(series)
    return np.hstack([sized_weights, normalised_weights]), np.array(differenced, np.int32)


def _draw_taps(count: int, rng: Generator) -> Floats:
    """Return float32 kernels [count, TAPS], each with 2 at three random places and -1 elsewhere."""
    is_high = rng.permuted(np.tile(np.arange(TAPS) < _HIGH_TAPS, (count, 1)), axis=1)
    return np.where(is_high, np.float32(2), np.float32(-1))


def _draw_spans(count: int, series: int, samples: int, rng: Generator) -> Ints:
    """Return each kernel's start in a padded row, dilation and number of responses: [count, 3].

    The kernels are shared evenly among the series. Dilations are log-uniform, up to the one at
    which a kernel covers the whole trace.
    """
    tap_gaps = TAPS - 1
    largest_dilation = (samples - 1) // tap_gaps
    dilation = np.exp(rng.uniform(0, np.log(largest_dilation + 1), count)).astype(np.int64)
    extent = dilation * tap_gaps  # from the first tap to the last, in samples
    overhang = np.where(rng.random(count) < _OVERHANGING_SHARE, extent // 2, 0)
    series_of_kernel = np.sort(np.arange(count) % series)
    start = Convolutions.series_start(series_of_kernel, samples) - overhang
    responses = samples - extent + 2 * overhang
    return np.column_stack([start, dilation, responses]).astype(np.int32)


def _draw_levels(view: Convolutions, examples: Floats, rng: Generator) -> Floats:
    """Return float32 levels [kernels, LEVELS] for the view's kernels, from some example signals.

    Each kernel is run on one example. Its sorted responses are cut into LEVELS equal stretches, and
    a random response from each stretch gives a level.
    """
    padded = view.padded(examples)
    count = len(view.taps)
    places_in_stretches = np.arange(LEVELS) + rng.random((count, LEVELS))
    levels = np.empty((count, LEVELS), np.float32)
    for kernel, (start, dilation, length) in enumerate(view.spans.tolist()):
        responses = np.empty(length, np.float32)
        respond(padded[kernel % len(padded)], start, view.taps[kernel], dilation, responses)
        ranks = (places_in_stretches[kernel] * length / LEVELS).astype(np.int64)
        levels[kernel] = np.sort(responses)[ranks] + _LEVEL_MARGIN
    return levels
