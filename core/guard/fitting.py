"""Fit the novelty guard, and learn how often it would turn away ordinary rows."""

from dataclasses import replace

import numpy as np
from sklearn.utils.extmath import randomized_svd

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.schema import AMOUNTS, CLOCK, TEXT, Schema
from demur.core.datasets.leaks import leaks
from demur.core.datasets.timeline import BACKTESTED, Timeline, latest
from demur.core.datasets.training_set import TrainingSet
from demur.core.guard.fitting_traits import fit_traits
from demur.core.guard.guard import Guard
from demur.core.kernels import guard as loop

_FOLDS = 4
_OPEN = 1e300
_MARGIN, _WIDEST_MARGIN = np.log(3.0), np.log(300.0)
_LEAST_SURPRISE, _SURPRISE_MARGIN = np.log(100.0), np.log(4.0)
_FALSE_ALARMS = 0.004  # the share of ordinary rows that the ranges aim to stay under
_CONTINUOUS = 10  # distinct values
_COMPONENTS, _SHRINKAGE = 16, 0.1
_SAMPLE, _BLOCK = 4000, 128
_RARELY = 0.01  # the share of rows that bring a new category
_DECISIVE = 4  # columns


def fit_guard(
    schema: Schema,
    cells: Floats,
    groups: Ints,
    rng: np.random.Generator,
    timeline: Timeline | None = None,
) -> tuple[Guard, Flags]:
    """The guard, and which rows a guard that had not seen them finds unfamiliar."""
    known = np.full(len(schema.names), -1.0)
    for j in schema.of_kind(TEXT):
        known[j] = -1 if j in schema.free_text_columns else len(schema.categories[schema.names[j]])
    # Dates have no range: the future is always out of it.
    numeric = np.isin(schema.kinds, (*AMOUNTS, CLOCK))
    if timeline:
        numeric[timeline.column] = False
    traits, loose, floors = None, np.zeros(len(known), np.bool_), {}
    if schema.signal:
        traits, cut = fit_traits(schema, cells, groups, rng)
        cells = np.vstack(
            [traits.of(cells[at : at + _BLOCK]) for at in range(0, len(cells), _BLOCK)]
        )
        own, first = traits.envelope_column + 1, schema.trace_width
        known = np.append(np.full(own, -1.0), known[first:])
        numeric = np.concatenate([np.arange(own) < own - 1, numeric[first:]])
        loose, floors = np.arange(len(known)) < own, {} if cut is None else {own - 1: cut}
    fold = rng.permutation(int(groups.max()) + 1)[groups] % _FOLDS
    unfamiliar, distance = np.zeros(len(cells), np.bool_), np.zeros(len(cells))
    later = [latest(cells[:, timeline.column], BACKTESTED)] if timeline else []
    for held in [*(fold == f for f in range(_FOLDS)), *later]:
        if held.any() and not held.all():
            trial = _fit(cells[~held], numeric, known, loose, rng)
            unfamiliar[held], _, distance[held] = trial.measure(cells[held])
    # The last term leaves room for one rare value.
    most = 2 * float(np.quantile(distance, 0.99)) + loop.CLIP**2
    guard = _fit(cells, numeric, known, loose, rng)
    for column, cut in floors.items():
        guard.limits[loop.LOW, column] = cut
        unfamiliar |= cells[:, column] < cut
    guard = replace(guard, most_distance=most, signal=schema.signal, traits=traits)
    if traits:  # or one missing channel among many would pass
        guard = replace(guard, most_blanks=min(guard.most_blanks, schema.extras + 1))
    return guard, unfamiliar | (distance > most)


def with_unknowns(guard: Guard, data: TrainingSet) -> Guard:
    """With the columns in which a cell that cannot be read is no ordinary event."""
    if data.schema.signal:
        return guard
    decisive = {}
    for name in leaks(data)[:_DECISIVE]:
        values = data.cells[:, j := data.schema.names.index(name)]
        if not np.isnan(values).any() and (data.schema.kinds[j] != TEXT or values.min() >= 0):
            levels = np.linspace(0.01, 0.99, 5)
            decisive[str(j)] = np.unique(np.quantile(values, levels, method="nearest"))
    closed = closed_columns(data.schema, data.cells, data.groups)
    return replace(guard, closed=closed, decisive=decisive)


def closed_columns(schema: Schema, cells: Floats, groups: Ints) -> tuple[int, ...]:
    """By Good and Turing, new categories come about as often as those that only one group has."""
    closed, rows = [], len(cells)
    for j in np.setdiff1d(schema.of_kind(TEXT), schema.free_text_columns).astype(int).tolist():
        present = ~np.isnan(cells[:, j])
        codes = cells[present, j].astype(np.int64) + 1  # 0 is a category that the schema left out
        holders = np.bincount(np.unique(codes * rows + groups[present]) // rows)
        lone = (codes == 0) | (holders[codes] == 1)
        # Where the schema leaves out what it saw once, a pair's other row would be unknown too.
        lone |= (holders[codes] == 2) & (codes == 0).any()
        if len(codes) and (lone.mean() <= _RARELY or lone.sum() == 1):
            closed.append(j)
    return tuple(closed)


def _fit(
    cells: Floats, numeric: Flags, known: Floats, loose: Flags, rng: np.random.Generator
) -> Guard:
    width = cells.shape[1]
    limits = np.array([np.full(width, -_OPEN), np.full(width, _OPEN), np.zeros(width), known])
    ordered = np.sort(cells.T, axis=1)
    distinct = 1 + (np.diff(ordered, axis=1) > 0).sum(axis=1)
    ranged = np.flatnonzero(numeric & ~np.isnan(ordered[:, 0]))
    if len(ranged):
        limits[:3, ranged] = _ranges(
            ordered[ranged], (distinct[ranged] >= _CONTINUOUS) & ~loose[ranged]
        )
    blanks = (np.isnan(cells) | (known >= 0) & (cells < 0)).sum(axis=1)
    most_blanks = max(1, width // 2, int(np.quantile(blanks, 0.998, method="higher")))
    complete = np.isnan(ordered).mean(axis=1) < 0.05
    joint = np.flatnonzero(numeric & complete & (distinct >= _CONTINUOUS))
    sample = cells[rng.permutation(len(cells))[:_SAMPLE]]
    scaling, axes = _cloud(sample[:, joint], ordered[joint, 0] > 0, rng)
    guard = Guard(limits, joint.astype(np.int32), scaling, axes, most_blanks, _OPEN, False)
    return replace(guard, scaling=_with_bounds(scaling, guard.measure(sample)[1]))


def _with_bounds(scaling: Floats, surprises: Floats) -> Floats:
    """A positive column may be so many times what the others predict, or more if it has been.

    This catches a wrong unit in a column whose own range spans several orders of magnitude.
    """
    scale, logged, scaling = scaling[loop.SCALE], scaling[loop.LOGGED] > 0, scaling.copy()
    for row, sign in ((loop.BELOW, -1), (loop.ABOVE, 1)):
        seen = np.nan_to_num(sign * surprises).max(axis=0)
        bound = np.maximum(_LEAST_SURPRISE * scale, seen + _SURPRISE_MARGIN * scale)
        scaling[row] = sign * np.where(logged, bound, _OPEN)
    return scaling


def _ranges(ordered: Floats, tight: Flags) -> Floats:
    """Low, high and smallest positive value, from each column's sorted values [columns, rows].

    Ranges are widened on a log scale, by more where the tail is heavy or the columns are many.
    """
    count = (~np.isnan(ordered)).sum(axis=1, keepdims=True)

    def at(places: Floats | Ints) -> Floats:
        return np.take_along_axis(ordered, np.clip(places, 0, count - 1).astype(np.int64), axis=1)

    tail = np.arange(int(np.clip(ordered.shape[1] // 20, 2, 12)))[None]
    bottom, top = at(tail), at(count - 1 - tail)
    lower, middle, upper = (at((count - 1) * share) for share in (0.1, 0.5, 0.9))
    least, most = bottom[:, :1], top[:, :1]
    positive = least > 0
    # A column that never varied may well be a flag that was never raised.
    unit = np.where(most > least, most - least, 3 * np.maximum(np.abs(most), 1))
    unit = np.where(upper > lower, upper - lower, unit)

    def forth(values: Floats) -> Floats:
        logs = np.log(np.where(positive, values, 1.0))
        return np.where(positive, logs, np.arcsinh((values - middle) / unit))

    def back(values: Floats) -> Floats:
        values = np.clip(values, -300, 300)
        return np.where(positive, np.exp(values), middle + unit * np.sinh(values))

    bottom, top = forth(bottom), forth(top)
    base = np.where(tight[:, None], np.minimum(_MARGIN, 3 * (top - bottom)[:, :1]), _MARGIN)
    reach = np.maximum(1.0, np.log(len(ordered) / (count * _FALSE_ALARMS)))

    def margin(extremes: Floats) -> Floats:
        heaviness = np.abs(extremes[:, :-1] - extremes[:, -1:]).mean(axis=1, keepdims=True)
        return np.asarray(np.minimum(base + reach * heaviness, _WIDEST_MARGIN))

    low, high = back(bottom[:, :1] - margin(bottom)), back(top[:, :1] + margin(top))
    # A positive column that comes close to zero may reach it, though a log scale cannot.
    floor = np.where(positive, np.minimum(low, least - (upper - least)), low)
    return np.hstack([floor, high, np.where(positive, low, 0.0)]).T.clip(-_OPEN, _OPEN)


def _cloud(sample: Floats, logged: Flags, rng: np.random.Generator) -> tuple[Floats, Floats]:
    """A shrunk, low-rank covariance, in the form that `kernels.guard.inspect` takes."""
    if sample.shape[1] == 0:
        return np.empty((6, 0)), np.empty((0, 0), np.float32)
    sample = np.log(sample, where=logged, out=sample)
    centre, scale = np.nanmean(sample, axis=0), 1 / (np.nanstd(sample, axis=0) + 1e-150)
    z = np.nan_to_num(np.clip((sample - centre) * scale, -loop.CLIP, loop.CLIP)).astype(np.float32)
    count = min(_COMPONENTS, *z.shape)
    _, singular, axes = randomized_svd(z, count, n_iter=2, random_state=int(rng.integers(2**31)))
    variances = singular**2 / len(z)
    rest = max(np.square(z).sum() / len(z) - variances.sum(), 0) / max(z.shape[1] - count, 1)
    kept = np.maximum(1 - (rest + _SHRINKAGE) / (variances + _SHRINKAGE), 0)
    axes = (axes * np.sqrt(kept)[:, None]).astype(np.float32)
    unbounded = np.full(len(centre), _OPEN)
    own = np.square(axes).sum(axis=0)
    return np.array([logged, centre, scale, own, -unbounded, unbounded]), axes
