"""Representations of a table. Each starts from the design matrix."""

from dataclasses import replace
from typing import Literal

import numpy as np
from sklearn.utils.extmath import randomized_svd

from demur.core.arrays import Floats
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.transforms import Affine, Curves, Ramps, Similarities, SoftClip
from demur.core.errors import InputError
from demur.core.kernels.steps import NUMBER
from demur.core.representations import supervised
from demur.core.representations.base import Represented
from demur.core.representations.design import design_step
from demur.core.representations.landmarks import draw_landmarks

Generator = np.random.Generator
_KNOTS = 33
_SAMPLE = 5000  # rows that unsupervised fits look at
_LANDMARKS = 640
_RANK = 2e-6  # of the largest eigenvalue; below it, float32 similarities hold only rounding


def _sample(features: Floats, rng: Generator, size: int = _SAMPLE) -> Floats:
    return features if len(features) <= size else rng.choice(features, size, replace=False)


def _quantiles(features: Floats, count: int) -> Floats:
    """[features, count], each an observed value."""
    places = np.rint(np.linspace(0, len(features) - 1, count)).astype(int)
    return np.ascontiguousarray(np.sort(features, axis=0)[places].T)


def scaled(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Standardised columns, and nothing more."""
    return supervised.with_encodings(data, design)


def standard(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Standardised, and softly clipped."""
    return supervised.with_encodings(data, design.then(SoftClip()))


def _ranked(design: Represented, rng: Generator) -> Represented:
    knots = _quantiles(_sample(design.features, rng), _KNOTS)
    # Tied knots share the middle of their ranks.
    below = (knots[:, :, None] > knots[:, None, :]).sum(axis=2)
    ties = (knots[:, :, None] == knots[:, None, :]).sum(axis=2)
    values = ((below + ties / 2) / _KNOTS - 0.5) * 12**0.5
    return design.then(Curves(knots, values.astype(np.float32)))


def ranks(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Each column replaced by its rank."""
    return supervised.with_encodings(data, _ranked(design, rng))


def principal(source: Represented, rng: Generator, count: int, sphering: float) -> Represented:
    """Leading components, each divided by its spread to the power `sphering`."""
    sample = _sample(source.features, rng)
    centre = sample.mean(axis=0)
    count = min(count, *sample.shape)
    seed = int(rng.integers(2**31))
    _, singular, axes = randomized_svd(sample - centre, count, n_iter=3, random_state=seed)
    spread = singular / len(sample) ** 0.5
    scale = (spread + 0.02 * spread.mean() + 1e-6) ** -sphering
    scale /= max(np.sqrt(np.mean(np.square(scale * spread))), 1e-3)
    weights = np.ascontiguousarray(axes.T * scale, np.float32)
    return source.then(Affine(weights, -centre @ weights))


def sphered(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Principal components of equal variance, so that one noise level suits them all."""
    return principal(design, rng, 64 if len(data) < 2000 else 128, 1.0).then(SoftClip())


def bins(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Each column spread over ramps between its quantiles."""
    count = int(np.clip(256 // design.features.shape[1], 2, 8))
    edges = _quantiles(_sample(design.features, rng), count + 1)
    source, place = np.nonzero(np.diff(edges, axis=1) > 1e-6)
    if not len(source):
        return standard(data, design, rng)
    low, high = edges[source, place], edges[source, place + 1]
    slope, one = 2 / (high - low), np.ones_like(low)
    shape = np.array([slope, -1 - low * slope, -one, one], np.float32)
    return supervised.with_encodings(data, design.then(Ramps(source.astype(np.int32), shape)))


def selected(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """The most important columns, weighted by importance, chosen anew for each member."""
    return standard(data, design, rng).per_member(supervised.select)


def similarities(
    data: TrainingSet,
    source: Represented,
    rng: Generator,
    form: Literal["gaussian", "laplace"],
    reach: float,
    most: int = _LANDMARKS,
) -> Represented:
    """Similarity to landmarks, which falls by 1/e over `reach` typical distances."""
    if source.features.shape[1] > 256:
        source = principal(source, rng, 256, 0.0)
    rows = rng.permutation(len(data))[:_SAMPLE]
    sample = source.features[rows]
    landmarks = draw_landmarks(sample, data.groups[rows], min(most, len(data) + 32), rng)
    squared = max(2 * float(sample.var(axis=0).sum()), 1e-3) * reach**2
    gamma = 1 / (squared if form == "gaussian" else squared**0.5)
    return source.then(Similarities(landmarks, gamma, form))


def nystroem(similar: Represented) -> Represented:
    """Features whose products approach the kernel, so that ridge on them is kernel ridge."""
    step = similar.steps[-1]
    assert isinstance(step, Similarities)
    values, axes = np.linalg.eigh(step.apply(step.landmarks).astype(np.float64))
    kept = values > _RANK * values[-1]
    weights = axes[:, kept] * np.sqrt(kept.sum() / values[kept])
    weights = np.ascontiguousarray(weights, np.float32)
    return similar.then(Affine(weights, -similar.features.mean(axis=0) @ weights))


def rbf(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Gaussian similarities, decorrelated so that networks learn fast."""
    similar = similarities(data, design.then(SoftClip()), rng, "gaussian", 0.7, 384)
    return principal(similar, rng, 128, 0.5)


def laplace(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Similarities after partial sphering, so that correlated columns do not count many times."""
    source = principal(design.then(SoftClip()), rng, 64, 0.6)
    return nystroem(similarities(data, source, rng, "laplace", 1.0))


def gaussian(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Wide Gaussian similarities, for borders that are smooth."""
    source = principal(design.then(SoftClip()), rng, 64, 0.3)
    return nystroem(similarities(data, source, rng, "gaussian", 1.0))


def manhattan(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Similarities by the sum of column differences, which one odd column cannot dominate.

    Spread over ramps of equal width, a column's squared distance grows like its plain difference.
    """
    source = design.then(SoftClip())
    low, high = source.features.min(axis=0), source.features.max(axis=0) + 1e-3
    count = int(np.clip(256 // len(low), 1, 16))
    starts = np.linspace(low, high, count, endpoint=False).T.ravel()
    root = np.repeat(np.sqrt((high - low) / count), count)
    shape = np.array([1 / root, -starts / root, 0 * root, root], np.float32)
    ramps = Ramps(np.repeat(np.arange(len(low), dtype=np.int32), count), shape)
    return nystroem(similarities(data, source.then(ramps), rng, "gaussian", 0.7))


def components(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Leading principal components at their own scale: what very wide data fits into."""
    return principal(design.then(SoftClip()), rng, 128, 0.0)


_LARGEST = 1e9  # keeps float32 gradients finite


def raw(data: TrainingSet, design: Represented, rng: np.random.Generator) -> Represented:
    """Undoes the design's scaling, so that a gap still stands for the column's mean."""
    step = design_step(design)
    number = (step.mode == NUMBER) & (step.scale > 0)
    scale, shift = 1 / np.where(number, step.scale, 1), np.where(number, step.centre, 0)
    limit = np.full_like(scale, _LARGEST)
    if len(large := step.source[np.abs(shift) + 10 * scale > _LARGEST]):
        raise InputError(
            f"The column {data.schema.names[large[0]]!r} is too large to train on in its own "
            'units. Rescale it, or use representation="scaled".'
        )
    shape = np.array([scale, shift, -limit, limit], np.float32)
    return design.then(Ramps(np.arange(len(scale), dtype=np.int32), shape))


def row_span(source: Represented) -> Represented:
    """Wide features turned to axes that the rows span: ridge finds the same fit, and sooner."""
    x = source.features
    if x.shape[1] <= 2 * len(x):
        return source
    x = x - (centre := x.mean(axis=0))
    values, axes = np.linalg.eigh(x @ x.T)
    kept = values > max(_RANK * values[-1], 1e-12)
    if not kept.any():
        return source
    sizes, axes = np.sqrt(values[kept]), axes[:, kept]
    step = Affine(weights := x.T @ (axes / sizes), -centre @ weights)
    return replace(source, features=np.ascontiguousarray(axes * sizes), steps=(*source.steps, step))
