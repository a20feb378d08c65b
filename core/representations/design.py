"""The design matrix: the cells as standardised features, which every representation starts from."""

from collections.abc import Sequence

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.kinds import Feature, TrainingColumn
from demur.core.data.kinds.category import count_flags
from demur.core.data.schema import Schema
from demur.core.data.words import code_of_word
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.transforms import Design
from demur.core.ensembles.views import View
from demur.core.kernels import steps
from demur.core.representations.base import Represented

_ROWS_PER_GAP = 200  # a column that is missing in under one of so many rows gets no flag for it
_SAMPLED_ROWS = 20_000  # enough for a column's scale, even if it is mostly one value
_SAMPLED_DENSE_CELLS = 500_000  # bounds the time that wide rows, such as traces, take
_FEWEST_DENSE_ROWS = 128  # are sampled, however wide the rows are
_BULK_QUANTILES = (0.005, 0.995)  # values between these are never taken for outliers
_ROUNDING = 1e-13  # a spread below this share of the mean is only rounding error
_SMALLEST_SPREAD = 1e-150  # the square of a smaller one would soon underflow


def fit_design(data: TrainingSet) -> Represented:
    """Return the training rows as the design matrix, with the step that makes it.

    Its features are the standardised quantities, then missing-value flags, and then those that the
    kinds of column add, such as flags for categories and the phases of dates. Flags for words
    among numbers come last.
    """
    features = standardise(data.cells, np.flatnonzero(~data.schema.is_text))
    features = _without_extrapolation(features, data)
    features += _gap_flags(data.cells)
    features += _features_of_kinds(data)
    features += _word_flags(data.schema)
    return designed(data.cells, design_of(features))


def _without_extrapolation(features: list[Feature], data: TrainingSet) -> list[Feature]:
    """Return the features without the time, or with a time that stops at the end of training.

    A trend is thus never extrapolated: later rows are read as the last training rows were. The
    time's aliases are treated like it.
    """
    timeline = data.timeline
    if timeline is None:
        return features
    aliases = [j for j, name in enumerate(data.schema.names) if name in timeline.aliases]
    ends = {j: float(np.fmax.reduce(data.cells[:, j])) for j in aliases}
    ends[timeline.column] = timeline.end
    others = [feature for feature in features if feature.column not in ends]
    if not timeline.trend:
        return others
    return others + [
        feature._replace(mode=steps.UNTIL, centre=ends[feature.column])
        for feature in features
        if feature.column in ends
    ]


def _gap_flags(cells: Floats) -> list[Feature]:
    """Return a flag for each column that is missing in several rows, but not in all."""
    gaps = np.isnan(cells).sum(axis=0)
    flagged = (gaps > max(1, len(cells) // _ROWS_PER_GAP)) & (gaps < len(cells))
    return [
        Feature(column=j, mode=steps.MISSING, centre=0.0, scale=1.0)
        for j in np.flatnonzero(flagged).tolist()
    ]


def _features_of_kinds(data: TrainingSet) -> list[Feature]:
    """Return the features that each column's kind adds, with those of one kind together."""
    schema = data.schema
    time_column = data.timeline.column if data.timeline else None
    features = []
    for j in np.argsort(schema.kinds, kind="stable").tolist():
        categories = schema.categories.get(schema.names[j], ())
        column = TrainingColumn(j, data.cells[:, j], categories, is_time=j == time_column)
        features += schema.column_kinds[j].features(column)
    return features


def _word_flags(schema: Schema) -> list[Feature]:
    """Return a flag for each word that stands among a column's numbers, dates or times."""
    return [
        Feature(column=j, mode=steps.WORD, centre=float(code_of_word(word)), scale=1.0)
        for j, name in enumerate(schema.names)
        for word in schema.words.get(name, ())
    ]


def flag_count(data: TrainingSet, j: int) -> int:
    """Return how many categories of the text column at position `j` get a flag each."""
    return count_flags(data.cells[:, j], len(data.schema.categories[data.schema.names[j]]))


def standardise(cells: Floats, columns: Ints, dense: bool = False) -> list[Feature]:
    """Return a feature with mean 0 and standard deviation 1 for each of `columns` that varies.

    Both are estimated on a sample of `cells` [rows, all columns], with its outliers clipped. A
    smaller sample is taken if the columns are `dense`, since they have no rare values to miss.
    """
    sample_size = _SAMPLED_ROWS
    if dense:
        sample_size = max(_SAMPLED_DENSE_CELLS // max(len(columns), 1), _FEWEST_DENSE_ROWS)
    sample = cells[:: max(1, len(cells) // sample_size), columns]
    counts = (~np.isnan(sample)).sum(axis=0)
    clipped = _clip_outliers(sample, counts)
    means = np.nansum(clipped, axis=0) / np.maximum(counts, 1)
    spreads = np.sqrt(np.nansum(np.square(clipped - means), axis=0) / np.maximum(counts, 1))
    varying = np.flatnonzero(spreads > _ROUNDING * np.abs(means) + _SMALLEST_SPREAD)
    return [
        Feature(
            column=int(columns[k]),
            mode=steps.NUMBER,
            centre=float(means[k]),
            scale=float(1 / spreads[k]),
        )
        for k in varying.tolist()
    ]


def _clip_outliers(sample: Floats, counts: Ints) -> Floats:
    """Return `sample` [rows, columns], with no value further outside the bulk than that is wide.

    `counts` [columns] are the numbers of values that are not missing.
    """
    ordered = np.sort(sample, axis=0)  # NaN sorts last
    columns = np.arange(sample.shape[1])
    low, high = (
        ordered[np.rint((counts - 1) * quantile).astype(int), columns]
        for quantile in _BULK_QUANTILES
    )
    return np.where(high > low, np.clip(sample, 2 * low - high, 2 * high - low), sample)


def design_of(features: Sequence[tuple[int, int, float, float]]) -> Design:
    """Return the step that computes these features. With none, it computes one constant."""
    constant = Feature(column=0, mode=steps.NUMBER, centre=0.0, scale=0.0)
    columns, modes, centres, scales = zip(*(features or [constant]), strict=True)
    return Design(
        np.array(columns, np.int32), np.array(modes, np.int32), np.array(centres), np.array(scales)
    )


def designed(cells: Floats, design: Design, view: View | None = None) -> Represented:
    """Return the representation whose only step is `design`. `cells` come from `view`, if any."""
    no_features = np.empty((len(cells), 0), np.float32)
    return Represented(cells=cells, features=no_features, steps=(), view=view).then(design)


def design_step(design: Represented) -> Design:
    """Return the first step of a representation, which is always its design."""
    step = design.steps[0]
    assert isinstance(step, Design)
    return step
