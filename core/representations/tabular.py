"""Representations of a table.

Each public function is a `Representation`. It takes the training set, its design matrix and a
random generator, and returns the design matrix with further steps applied.
"""

import numpy as np
from numpy.random import Generator

from demur.core.arrays import Floats
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.transforms import Curves, Ramps, SoftClip
from demur.core.errors import InputError
from demur.core.kernels.steps import NUMBER
from demur.core.representations.base import Represented
from demur.core.representations.design import design_step
from demur.core.representations.projections import nystroem, principal, sample_rows, similarities
from demur.core.representations.supervised import select, with_encodings

_RANK_KNOTS = 33  # the two extremes and 31 quantiles, between which ranks are interpolated
_UNIFORM_TO_UNIT_VARIANCE = 12**0.5  # a uniform share from 0 to 1 has the variance 1/12

_CLIP_KNOTS = (-20, -8, -4, -2.5, -1, 1, 2.5, 4, 8, 20)  # standard deviations
_CURVE_STEPS = 2**16  # in a unit; the difference of two such values is exact in float32

_RAMP_BUDGET = 256  # for all the features together, so that a wide table gets fewer for each
_FEWEST_BINS = 2  # one ramp would only repeat its feature
_MOST_BINS = 8  # so that each still holds many rows
_NARROWEST_BIN = 1e-6  # standard deviations; between tied quantiles there is no ramp
_MOST_EQUAL_RAMPS = 16  # for one feature; that is fine enough for a clipped range
_LEAST_RANGE = 1e-3  # so that the ramps of a constant feature have a width

_FEW_COMPONENTS = 64  # for small tables, and before similarities, which pay for each one
_MANY_COMPONENTS = 128  # for a learner that reads them directly
_ROWS_FOR_MANY_COMPONENTS = 2000  # with fewer, sphering would amplify badly estimated ones

# A reach is the distance at which a similarity falls to 1/e, in typical distances between rows.
_WIDE_REACH = 1.0
_NARROW_REACH = 0.7
# Sphering runs from 0, which keeps the components' sizes, to 1, which makes them equal.
_RBF_SPHERING = 0.5
_LAPLACE_SPHERING = 0.6
_GAUSSIAN_SPHERING = 0.3
_RBF_LANDMARKS = 384  # fewer than for kernel ridge, since only their leading components are kept

_LARGEST_RAW_VALUE = 1e9  # keeps float32 gradients finite
_RAW_HEADROOM = 10  # standard deviations from a column's mean that must stay below that


def scaled(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Keep the standardised features as they are, and add any target encodings."""
    return with_encodings(data, design)


def standard(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Clip the standardised features softly, and add any target encodings."""
    if design.column_directions is None:
        return with_encodings(data, design.then(SoftClip()))
    # Far out, the soft clip wavers by its last digit. Straight pieces along it never fall.
    knots = np.tile(np.array(_CLIP_KNOTS, np.float32), (design.features.shape[1], 1))
    return with_encodings(data, design.then(_exact_curves(knots, SoftClip().apply(knots))))


def _exact_curves(knots: Floats, values: Floats) -> Curves:
    """Return curves whose values have so few digits that no piece overshoots the next's start."""
    return Curves(knots, (np.round(values * _CURVE_STEPS) / _CURVE_STEPS).astype(np.float32))


def selected(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Have each member keep the most important `standard` features, weighted by importance."""
    return standard(data, design, rng).per_member(select)


def ranks(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Replace each feature by its standardised rank, and add any target encodings."""
    knots = _quantiles(sample_rows(design.features, rng), _RANK_KNOTS)
    # Tied knots share the middle of their ranks.
    below = (knots[:, :, None] > knots[:, None, :]).sum(axis=2)
    tied = (knots[:, :, None] == knots[:, None, :]).sum(axis=2)
    shares = (below + tied / 2) / _RANK_KNOTS
    values = (shares - 0.5) * _UNIFORM_TO_UNIT_VARIANCE
    if design.column_directions is not None:
        return with_encodings(data, design.then(_exact_curves(knots, values)))
    return with_encodings(data, design.then(Curves(knots, values.astype(np.float32))))


def bins(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Spread each feature over a few ramps, and add any target encodings.

    A ramp rises from -1 at one of the feature's quantiles to 1 at the next, and is flat outside.
    """
    count = int(np.clip(_RAMP_BUDGET // design.features.shape[1], _FEWEST_BINS, _MOST_BINS))
    edges = _quantiles(sample_rows(design.features, rng), count + 1)
    features, lower_edges = np.nonzero(np.diff(edges, axis=1) > _NARROWEST_BIN)
    if not len(features):  # every feature is constant
        return standard(data, design, rng)
    start = edges[features, lower_edges]
    end = edges[features, lower_edges + 1]
    slope = 2 / (end - start)
    ones = np.ones_like(start)
    ramps = Ramps.of(features, scale=slope, shift=-1 - start * slope, low=-ones, high=ones)
    return with_encodings(data, design.then(ramps))


def _quantiles(features: Floats, count: int) -> Floats:
    """Return `count` evenly spaced quantiles of each feature, as [features, count].

    They run from the least value to the greatest, and each is a value that occurs.
    """
    rows = np.rint(np.linspace(0, len(features) - 1, count)).astype(int)
    return np.ascontiguousarray(np.sort(features, axis=0)[rows].T)


def sphered(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Take principal components of equal variance, so that one level of noise suits them all."""
    count = _FEW_COMPONENTS if len(data) < _ROWS_FOR_MANY_COMPONENTS else _MANY_COMPONENTS
    return principal(design, rng, count, sphering=1.0).then(SoftClip())


def components(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Take the leading principal components at their own sizes, which narrows very wide data."""
    return principal(design.then(SoftClip()), rng, _MANY_COMPONENTS, sphering=0.0)


def rbf(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Take Gaussian similarities to landmarks, decorrelated so that networks learn them fast."""
    clipped = design.then(SoftClip())
    similar = similarities(data, clipped, rng, "gaussian", _NARROW_REACH, _RBF_LANDMARKS)
    return principal(similar, rng, _MANY_COMPONENTS, _RBF_SPHERING)


def laplace(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Take the features of a Laplace kernel, for kernel ridge regression.

    The rows are partly sphered first, so that correlated columns do not count many times.
    """
    source = principal(design.then(SoftClip()), rng, _FEW_COMPONENTS, _LAPLACE_SPHERING)
    return nystroem(similarities(data, source, rng, "laplace", _WIDE_REACH))


def gaussian(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Take the features of a wide Gaussian kernel, which suit a target that changes smoothly."""
    source = principal(design.then(SoftClip()), rng, _FEW_COMPONENTS, _GAUSSIAN_SPHERING)
    return nystroem(similarities(data, source, rng, "gaussian", _WIDE_REACH))


def manhattan(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Take the features of a kernel on the Manhattan distance, which no odd column can dominate."""
    clipped = design.then(SoftClip())
    source = clipped.then(_manhattan_ramps(clipped.features))
    return nystroem(similarities(data, source, rng, "gaussian", _NARROW_REACH))


def _manhattan_ramps(features: Floats) -> Ramps:
    """Return ramps whose squared Euclidean distance approximates the features' Manhattan distance.

    Each feature's range is cut into ramps of equal width, and each ramp rises by the root of that
    width. So every ramp that lies between two values adds its width to their squared distance.
    """
    feature_count = features.shape[1]
    least = features.min(axis=0)
    greatest = features.max(axis=0) + _LEAST_RANGE
    count = int(np.clip(_RAMP_BUDGET // feature_count, 1, _MOST_EQUAL_RAMPS))
    starts = np.linspace(least, greatest, count, endpoint=False).T.ravel()
    height = np.repeat(np.sqrt((greatest - least) / count), count)
    return Ramps.of(
        source=np.repeat(np.arange(feature_count), count),
        scale=1 / height,
        shift=-starts / height,
        low=np.zeros_like(height),
        high=height,
    )


def raw(data: TrainingSet, design: Represented, rng: Generator) -> Represented:
    """Give each number in its own units, or refuse a column that is too large for that.

    The design's standardising is undone rather than skipped, so a missing cell is still the mean.
    """
    step = design_step(design)
    is_number = (step.mode == NUMBER) & (step.scale > 0)
    spread = 1 / np.where(is_number, step.scale, 1)
    mean = np.where(is_number, step.centre, 0)
    too_large = step.source[np.abs(mean) + _RAW_HEADROOM * spread > _LARGEST_RAW_VALUE]
    if len(too_large):
        raise InputError(
            f"The column {data.schema.names[too_large[0]]!r} is too large to train on in its own "
            'units. Rescale it, or use representation="scaled".'
        )
    limit = np.full_like(spread, _LARGEST_RAW_VALUE)
    ramps = Ramps.of(np.arange(len(spread)), scale=spread, shift=mean, low=-limit, high=limit)
    return design.then(ramps)
