"""Teach the guard the shape of the training traces, by setting them against noise."""

from dataclasses import replace

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.schema import Schema
from demur.core.ensembles.traces import centred_traces
from demur.core.guard.traits import Traits, band_edges, band_powers, envelopes

_SAMPLE_ROWS = 600  # bounds the time that the spectrograms take
_FOLDS = 5  # the cut is set on the scores of traces that were held out
_SHRINKAGE = 0.1  # an envelope has about a hundred figures, and there may be few traces
_NOISE_DRIFT = 0.25  # the deviation of the noise's log amplitude; real noise is never quite steady

_FALSE_ALARMS = 0.005  # the share of training traces that may be taken for noise
_FALSE_ALARMS_WITH_ONSET = 0.02  # among windows cut at a pick, some picks were wrong
_FEW_ROWS = 30  # so few do not show their own tail, so the cut keeps a whole deviation from them
_FEW_ROWS_DECAY = 1.5  # the power of the number of rows by which that distance shrinks
_LEAST_NOISE_CAUGHT = 0.5  # a cut that lets most noise pass is not worth its false alarms
_NOISE_CAUGHT_BY_HIGH_CUT = 0.9  # the aim when the usual cut catches too little
_MOST_WITHOUT_EVENT = 0.12  # more windows that look like noise are probably a class of their own

_LEAST_RISE = np.log(4.0)  # in power; traces that rise less have no onset
_LEAST_RELATIVE_RISE = 0.85  # a band that rises nearly as much as the best one shows the onset too
_LEAST_RELATIVE_STEP = 0.5  # the first step of this size is the onset; a later phase may be steeper
# The onset's band stays clear of the highest frequency, 0.5 cycles a sample, so it can be filtered.
_HIGHEST_BAND_START = 0.3
_HIGHEST_BAND_END = 0.45


def fit_traits(
    schema: Schema, cells: Floats, groups: Ints, rng: np.random.Generator
) -> tuple[Traits, float | None]:
    """Fit the traits of a signal to its training rows [rows, columns].

    Also return the envelope score under which a trace is taken for noise. It is None if the
    training traces are themselves like noise.
    """
    sample = rng.permutation(len(cells))[:_SAMPLE_ROWS]
    traces, _, _ = centred_traces(cells[sample, : schema.trace_width].reshape(-1, schema.samples))
    traces = traces.reshape(len(sample), schema.channel_count, schema.samples)
    powers = band_powers(traces)
    real = envelopes(powers)
    noise = envelopes(band_powers(_noise_like(traces, rng)))

    traits = Traits(schema.channel_count, schema.samples, _discriminant(real, noise))
    traits = _with_onset(traits, traces, powers)
    real_scores, noise_scores = _held_out_scores(real, noise, groups[sample])
    cut = _noise_cut(real_scores, noise_scores, has_onset=traits.onset is not None)
    if cut is None:
        return replace(traits, onset=None, band=()), None
    return traits, cut


def _noise_like(traces: Floats, rng: np.random.Generator) -> Floats:
    """Return noise with the spectrum of each of `traces` [rows, channels, samples].

    The phases are random, and the amplitude drifts a little, as a random walk.
    """
    rows, _, samples = traces.shape
    spectra = np.fft.rfft(traces.astype(np.float32))
    phases = rng.random(spectra.shape, np.float32) * np.float32(2 * np.pi)
    steady = np.fft.irfft(spectra * (np.cos(phases) + 1j * np.sin(phases)), samples)
    walk = rng.standard_normal((rows, 1, samples)).cumsum(axis=2)
    # A walk of n unit steps has a variance of n / 6 about its own mean.
    return np.asarray(steady * np.exp(walk * _NOISE_DRIFT * (6 / samples) ** 0.5))


def _discriminant(real: Floats, noise: Floats) -> Floats:
    """Return Fisher's weights [figures] for telling real envelopes from those of noise.

    Both are [rows, figures]. The covariance is shrunk, and the two means score 1 apart.
    """
    centred = np.vstack([real - real.mean(axis=0), noise - noise.mean(axis=0)])
    rows, width = centred.shape
    covariance = centred.T @ centred / rows
    difference = real.mean(axis=0) - noise.mean(axis=0)
    ridge = (_SHRINKAGE + width / rows) * np.diag(covariance).mean() + 1e-9
    weights = np.linalg.solve(covariance + ridge * np.eye(width), difference)
    return np.asarray(weights / max(weights @ difference, 1e-12))


def _held_out_scores(real: Floats, noise: Floats, groups: Ints) -> Floats:
    """Score each real envelope and its noise by weights that were fitted without their group.

    Return [2, rows], the real scores first. All are 0 if there is only one group.
    """
    _, group_numbers = np.unique(groups, return_inverse=True)
    fold_of_row = group_numbers % _FOLDS
    scores = np.zeros((2, len(groups)))
    if not fold_of_row.any():
        return scores
    for fold in range(fold_of_row.max() + 1):
        held_out = fold_of_row == fold
        weights = _discriminant(real[~held_out], noise[~held_out])
        scores[:, held_out] = np.array([real[held_out], noise[held_out]]) @ weights
    return scores


def _noise_cut(real_scores: Floats, noise_scores: Floats, has_onset: bool) -> float | None:
    """Return a score that few real traces fall under and most noise does, or None if none does."""

    def catches_noise(cut: float) -> bool:
        """Say whether enough of the noise scores under a cut."""
        return bool(np.mean(noise_scores < cut) >= _LEAST_NOISE_CAUGHT)

    false_alarms = _FALSE_ALARMS_WITH_ONSET if has_onset else _FALSE_ALARMS
    margin = real_scores.std() * min(1, _FEW_ROWS / len(real_scores)) ** _FEW_ROWS_DECAY
    halfway = np.mean([np.median(real_scores), np.median(noise_scores)])
    cut = float(min(np.quantile(real_scores, false_alarms) - margin, halfway))
    if has_onset and not catches_noise(cut):
        # Some windows hold no event. Unless they are a whole class, noise must not pass like them.
        high_cut = float(np.quantile(noise_scores, _NOISE_CAUGHT_BY_HIGH_CUT))
        if np.mean(real_scores < high_cut) <= _MOST_WITHOUT_EVENT:
            cut = high_cut
    return cut if catches_noise(cut) else None


def _with_onset(traits: Traits, traces: Floats, powers: Floats) -> Traits:
    """Return the traits with the place and the band in which the typical trace rises, if it does.

    `traces` is [rows, channels, samples], and `powers` has their `band_powers`.
    """
    typical_course = np.median(np.log(powers / powers.mean(axis=2, keepdims=True)), axis=0)
    rise_by_band = (typical_course - np.minimum.accumulate(typical_course, axis=1)).max(axis=1)
    if rise_by_band.max() < _LEAST_RISE:
        return traits
    window, edges = band_edges(traits.samples)
    rising = np.flatnonzero(rise_by_band > _LEAST_RELATIVE_RISE * rise_by_band.max())
    start, end = (edges[[rising[0], rising[-1] + 1]] - 0.5) / window
    band = (float(min(start, _HIGHEST_BAND_START)), float(min(end, _HIGHEST_BAND_END)))
    return replace(traits, onset=_onset_sample(traces, window), band=band)


def _onset_sample(traces: Floats, window: int) -> int:
    """Return the sample at which the energy of traces [rows, channels, samples] first steps up.

    A step is the typical log energy in half a `window`, less that in the half before it.
    """
    energy = np.square(np.diff(traces)).sum(axis=1)
    relative_energy = energy / (energy.mean(axis=1, keepdims=True) + 1e-300)
    typical_level = np.log(relative_energy + 1e-9).mean(axis=0)
    steps = np.convolve(typical_level, np.repeat([1.0, -1.0], window // 2), "valid")
    first_large = int(np.argmax(steps > _LEAST_RELATIVE_STEP * steps.max()))
    steepest = first_large + int(steps[first_large : first_large + window].argmax())
    return steepest + window // 2
