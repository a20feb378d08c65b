"""Arithmetic on traces, which the views of signals and the guard share.

A *trace* is the samples of one channel of one row. A missing sample, or *gap*, is NaN.
"""

import numpy as np

from demur.core.arrays import Floats

TRAITS = ("amplitude", "offset", "roughness", "crest")  # the columns of `trace_traits`

_LEAST_SPREAD = 1e-30  # so that a flat trace can be divided by its spread
_LEAST_RATIO = 1e-9  # so that the traits of a flat trace are positive, and have a logarithm
_MOST_GAPS = 0.5  # a trace with a greater share of gaps has too few samples to be judged


def centred_traces(traces: Floats) -> tuple[Floats, Floats, Floats]:
    """Subtract from each of `traces` [traces, samples] its mean, and set its missing samples to 0.

    Return the centred traces, the means [traces, 1], and the standard deviations [traces, 1], which
    are above 0. Missing samples count in neither figure.
    """
    samples = traces.shape[1]
    missing = np.isnan(traces)
    if not missing.any():  # the usual case gets the same figures in fewer passes
        mean = traces.sum(axis=1, keepdims=True) / samples
        centred = traces - mean
        variance = np.square(centred).sum(axis=1, keepdims=True) / samples
    else:
        present = np.maximum(samples - missing.sum(axis=1, keepdims=True), 1)
        mean = np.where(missing, 0.0, traces).sum(axis=1, keepdims=True) / present
        centred = np.where(missing, 0.0, traces - mean)
        variance = np.square(centred).sum(axis=1, keepdims=True) / present
    return centred, mean, np.sqrt(variance) + _LEAST_SPREAD


def normalised(traces: Floats) -> Floats:
    """Return float32 traces with a mean of 0, a standard deviation of 1, and 0 where missing."""
    centred, _, spread = centred_traces(traces)
    return (centred / spread).astype(np.float32)


def trace_traits(traces: Floats) -> Floats:
    """Return the four positive figures by which the guard judges each trace, as [traces, 4].

    The amplitude is the standard deviation. The others are relative to it: the offset is 1 plus the
    size of the mean, the roughness is the root mean square step between samples, and the crest is
    the largest distance from the mean. A trace that is mostly missing gets NaN.
    """
    centred, mean, amplitude = centred_traces(traces)
    typical_step = np.sqrt(np.square(np.diff(centred)).mean(axis=1, keepdims=True))
    peak = np.abs(centred).max(axis=1, keepdims=True)
    offset = 1 + np.abs(mean) / amplitude
    roughness = typical_step / amplitude + _LEAST_RATIO
    crest = peak / amplitude + _LEAST_RATIO
    traits = np.hstack([amplitude, offset, roughness, crest])
    traits[np.isnan(traces).mean(axis=1) > _MOST_GAPS] = np.nan
    return traits


def pool_last(values: Floats, count: int) -> Floats:
    """Shorten the last axis to `count`, by averaging over that many nearly equal stretches."""
    edges = np.linspace(0, values.shape[-1], count + 1).astype(np.int64)
    return np.asarray(np.add.reduceat(values, edges[:-1], axis=-1) / np.diff(edges))
