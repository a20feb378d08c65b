"""Teach the guard the shape of the training traces, by setting them against noise."""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.schema import Schema
from demur.core.ensembles.views import centred_traces
from demur.core.guard.traits import Traits, band_edges, band_powers, envelopes

_SAMPLE, _FOLDS, _SHRINKAGE = 600, 5, 0.1
# Without an onset, and with one: windows cut at a pick have some in which the pick was wrong.
_FALSE_ALARMS = 0.005, 0.02
_MOST_EMPTY = 0.12
_DRIFT = 0.25  # the standard deviation of the noise's log amplitude
_RISE = np.log(4.0)  # in power, for the traces to have an onset


def fit_traits(
    schema: Schema, cells: Floats, groups: Ints, rng: np.random.Generator
) -> tuple[Traits, float | None]:
    """And the envelope score under which a trace is noise, unless training traces are like it."""
    rows, shape = rng.permutation(len(cells))[:_SAMPLE], (schema.channel_count, schema.samples)
    traces = centred_traces(cells[rows, : schema.trace_width].reshape(-1, schema.samples))[0]
    traces = traces.reshape(len(rows), *shape)
    powers = band_powers(traces)
    real, noise = envelopes(powers), envelopes(band_powers(_noise_like(traces, rng)))
    fold, scores = (
        np.unique(groups[rows], return_inverse=True)[1] % _FOLDS,
        np.zeros((2, len(rows))),
    )
    for held in (fold == f for f in range(fold.max() + 1) if fold.any()):
        scores[:, held] = np.array([real[held], noise[held]]) @ _discriminant(
            real[~held], noise[~held]
        )
    traits = _with_onset(Traits(*shape, _discriminant(real, noise)), traces, powers)
    # Few rows do not show their own tail, so the cut keeps a distance from them.
    cut = np.quantile(scores[0], _FALSE_ALARMS[traits.onset is not None])
    cut = min(
        cut - scores[0].std() * min(1, 30 / len(rows)) ** 1.5, np.median(scores, axis=1).mean()
    )
    if np.mean(scores[1] < cut) < 0.5 and traits.onset is not None:
        # Some windows hold no event. Unless they are a whole class, noise must not pass like them.
        higher = np.quantile(scores[1], 0.9)
        cut = higher if np.mean(scores[0] < higher) <= _MOST_EMPTY else cut
    if np.mean(scores[1] < cut) < 0.5:
        return replace(traits, onset=None, band=()), None
    return traits, float(cut)


def _noise_like(traces: Floats, rng: np.random.Generator) -> Floats:
    """The same spectra with random phases, under an amplitude that drifts a little."""
    spectra, samples = np.fft.rfft(traces.astype(np.float32)), traces.shape[2]
    turns = rng.random(spectra.shape, np.float32) * np.float32(2 * np.pi)
    steady = np.fft.irfft(spectra * (np.cos(turns) + 1j * np.sin(turns)), samples)
    walk = rng.standard_normal((len(traces), 1, samples)).cumsum(axis=2)
    return np.asarray(steady * np.exp(walk * _DRIFT * (6 / samples) ** 0.5))


def _discriminant(real: Floats, noise: Floats) -> Floats:
    """Fisher's, with a shrunk covariance, scaled so that the two means score 1 apart."""
    centred = np.vstack([real - real.mean(axis=0), noise - noise.mean(axis=0)])
    covariance, apart = centred.T @ centred / len(centred), real.mean(axis=0) - noise.mean(axis=0)
    ridge = (_SHRINKAGE + len(apart) / len(centred)) * np.diag(covariance).mean() + 1e-9
    weights = np.linalg.solve(covariance + ridge * np.eye(len(apart)), apart)
    return np.asarray(weights / max(weights @ apart, 1e-12))


def _with_onset(traits: Traits, traces: Floats, powers: Floats) -> Traits:
    """Where the typical trace rises, and in which bands, if it does."""
    course = np.median(np.log(powers / powers.mean(axis=2, keepdims=True)), axis=0)
    rises = (course - np.minimum.accumulate(course, axis=1)).max(axis=1)
    if rises.max() < _RISE:
        return traits
    (window, edges), loud = band_edges(traits.samples), np.flatnonzero(rises > 0.85 * rises.max())
    low, high = (edges[[loud[0], loud[-1] + 1]] - 0.5) / window
    energy = np.square(np.diff(traces)).sum(axis=1)
    level = np.log(energy / (energy.mean(axis=1, keepdims=True) + 1e-300) + 1e-9).mean(axis=0)
    steps = np.convolve(level, np.repeat([1.0, -1.0], window // 2), "valid")
    first = int(np.argmax(steps > 0.5 * steps.max()))  # a later phase may rise more steeply
    onset = first + int(steps[first : first + window].argmax()) + window // 2
    return replace(traits, onset=onset, band=(float(min(low, 0.3)), float(min(high, 0.45))))
