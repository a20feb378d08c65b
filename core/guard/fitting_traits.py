"""Teach the guard the shape of the training traces, by setting them against noise."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.schema import Schema
from demur.core.ensembles.traces import centred_traces
from demur.core.guard.false_alarms import allowed_alarms
from demur.core.guard.fitting_noise import Contrast, fit_noise_test
from demur.core.guard.traits import Traits, band_edges, band_levels, band_powers, envelopes

_SAMPLE_ROWS = 1500  # bounds the time that the spectrograms take
_FOLDS = 5  # the cut is set on the scores of traces that were held out
_SHRINKAGE = 0.1  # an envelope has about a hundred figures, and there may be few traces
_NOISE_DRIFT = 0.25  # the deviation of the noise's log amplitude; real noise is never quite steady
_LEAST_NOISE_CAUGHT = 0.5  # a cut that lets most noise pass is not worth its false alarms
_NOISE_QUANTILE = 0.9  # of the odds of noise; a trace that scores no higher holds no event
_MOST_WITHOUT_EVENT = 0.1  # more such traces are probably a class of their own

_LEAST_RISE = np.log(4.0)  # in power; traces that rise less have no onset
_LEAST_RELATIVE_RISE = 0.85  # a band that rises nearly as much as the best one shows the onset too
_LEAST_RELATIVE_STEP = 0.5  # the first step of this size is the onset; a later phase may be steeper
# The onset's band stays clear of the highest frequency, 0.5 cycles a sample, so it can be filtered.
_HIGHEST_BAND_START = 0.3
_HIGHEST_BAND_END = 0.45


class FittedTraits(NamedTuple):
    """The traits of a signal, and how their test for noise judged traces that it had not seen."""

    traits: Traits
    rows: Ints  # the positions of the training rows that were judged
    real_odds: Floats  # [rows]: the log odds of each
    noise_odds: Floats  # [rows]: those of noise as loud as each

    def noise_cut(self, unfamiliar: Flags) -> float | None:
        """Return the log odds under which a trace is taken for noise, or None for no such test.

        The test may raise the false alarms that the others leave over. `unfamiliar` is a mask of
        the training rows that those reject. A trace that is likelier real than noise always passes.

        Among windows that were cut at an onset, some may hold no event at all. Rejecting those is
        no false alarm, so a few of them must not make the test useless.
        """
        passing = np.sort(self.real_odds[~unfamiliar[self.rows]])
        already_raised = len(self.rows) - len(passing)
        if not len(passing):
            return None
        cut = min(float(passing[max(allowed_alarms(len(self.rows)) - already_raised, 0)]), 0.0)
        useful_cut = float(np.quantile(self.noise_odds, _LEAST_NOISE_CAUGHT))
        if cut >= useful_cut:
            return cut
        lacks_event = self.real_odds < np.quantile(self.noise_odds, _NOISE_QUANTILE)
        few_lack_an_event = lacks_event.mean() <= _MOST_WITHOUT_EVENT
        return useful_cut if self.traits.onset is not None and few_lack_an_event else None


def fit_traits(
    schema: Schema, cells: Floats, groups: Ints, rng: np.random.Generator
) -> FittedTraits:
    """Fit the traits of a signal to its training rows [rows, columns], which are in `groups`."""
    sample = rng.permutation(len(cells))[:_SAMPLE_ROWS]
    flat_traces = cells[sample, : schema.trace_width].reshape(-1, schema.samples)
    traces, _, amplitudes = centred_traces(flat_traces)
    traces = traces.reshape(len(sample), schema.channel_count, schema.samples)
    amplitudes = amplitudes.reshape(len(sample), schema.channel_count)
    powers = band_powers(traces)
    real = envelopes(powers)
    noise_powers = band_powers(_noise_like(traces, rng))
    noise = envelopes(noise_powers)

    folds = _held_out_masks(groups[sample], rng)
    real_scores, noise_scores = _held_out_scores(real, noise, folds)
    levels = band_levels(powers.mean(axis=2), amplitudes)
    quiet_levels = band_levels(_background(powers, noise_powers), amplitudes)
    contrast = Contrast(
        real=np.column_stack([real_scores, levels]),
        loud_noise=np.column_stack([noise_scores, levels]),
        background=np.column_stack([noise_scores, quiet_levels]),
    )
    traits = Traits(
        channels=schema.channel_count,
        samples=schema.samples,
        weights=_discriminant(real, noise),
        noise_test=fit_noise_test(contrast, rng),
    )
    real_odds, noise_odds = _held_out_odds(contrast, folds, rng)
    return FittedTraits(_with_onset(traits, traces, powers), sample, real_odds, noise_odds)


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


def _background(powers: Floats, noise_powers: Floats) -> Floats:
    """Return the power [rows, bands] of steady noise that gets as quiet as each trace does.

    Both arguments are `band_powers`. Those of the noise show how far a frame dips by chance.
    """
    chance_dips = np.median(noise_powers.min(axis=2) / noise_powers.mean(axis=2), axis=0)
    return np.asarray(powers.min(axis=2) / chance_dips)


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


def _held_out_masks(groups: Ints, rng: np.random.Generator) -> list[Flags]:
    """Return a mask [rows] for each fold of whole groups, or none if there is only one group."""
    distinct, group_numbers = np.unique(groups, return_inverse=True)
    fold_of_row = rng.permutation(len(distinct))[group_numbers] % _FOLDS
    if not fold_of_row.any():
        return []
    return [fold_of_row == fold for fold in range(fold_of_row.max() + 1)]


def _held_out_scores(real: Floats, noise: Floats, folds: list[Flags]) -> Floats:
    """Score each real envelope and its noise by weights that were fitted without their fold.

    Return [2, rows], the real scores first.
    """
    scores = np.zeros((2, len(real)))
    for held_out in folds:
        weights = _discriminant(real[~held_out], noise[~held_out])
        scores[:, held_out] = np.array([real[held_out], noise[held_out]]) @ weights
    return scores


def _held_out_odds(contrast: Contrast, folds: list[Flags], rng: np.random.Generator) -> Floats:
    """Judge each trace and its loud noise by a test that was fitted without their fold.

    Return the log odds [2, rows], the real ones first.
    """
    odds = np.zeros((2, len(contrast.real)))
    for held_out in folds:
        test = fit_noise_test(contrast.take(~held_out), rng)
        odds[0, held_out] = test.log_odds(contrast.real[held_out])
        odds[1, held_out] = test.log_odds(contrast.loud_noise[held_out])
    return odds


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
