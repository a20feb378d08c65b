"""Fit the novelty guard. `guard_for_training_set` is the way in."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.kinds import CATEGORY
from demur.core.data.schema import Schema
from demur.core.data.words import are_gaps
from demur.core.datasets.timeline import BACKTESTED, Timeline, latest
from demur.core.datasets.training_set import TrainingSet
from demur.core.guard.false_alarms import RATE_OF_ONE_TEST, allowed_alarms
from demur.core.guard.features import GuardFeatures, TableCells
from demur.core.guard.fitting_joint import fit_joint, with_surprise_bounds
from demur.core.guard.fitting_known_words import with_known_words
from demur.core.guard.fitting_ranges import UNBOUNDED, fit_ranges
from demur.core.guard.fitting_traits import fit_traits
from demur.core.guard.fitting_unknowns import closed_columns, decisive_values
from demur.core.guard.guard import Guard
from demur.core.guard.traits import Traits
from demur.core.kernels import guard as kernels

_FOLDS = 4  # each costs a further fit
_NO_CATEGORIES = -1.0  # the number of categories of a feature that is not a category
_FEWEST_CONTINUOUS_VALUES = 10  # a feature with fewer distinct values may be a flag or a code
_MOST_MISSING_IF_JOINT = 0.05  # a row that lacks a joint feature has no distance
_STRETCHES = (1.0, 1.5, 2.0, 3.0)  # of the margins, tried in turn until false alarms are few enough
_DISTANCE_MARGIN = 2  # new rows drift, and a distance only a little too large shows no mistake
_JOINT_SAMPLE_ROWS = 4000  # bounds the time that the covariance takes
_TRACES_AT_ONCE = 128  # bounds the memory that their spectrograms take


class FittedGuard(NamedTuple):
    """A guard, and a mask [rows] of the training rows that it would reject had it not seen them."""

    guard: Guard
    unfamiliar: Flags


class _Treatment(NamedTuple):
    """The features that a guard is to look at, and how. Each array has an entry per feature."""

    features: GuardFeatures
    has_range: Flags
    category_counts: Floats
    wide_margin: Flags  # whether its range gets the full margin, however little it varies


class _Trial(NamedTuple):
    """How a guard with some margins did on held-out rows."""

    stretch: float
    most_distance: float
    unfamiliar: Flags  # [rows]


def guard_for_training_set(data: TrainingSet, rng: np.random.Generator) -> FittedGuard:
    """Fit every part of the guard to a training set."""
    guard, unfamiliar = _fit_guard(data.schema, data.cells, data.groups, rng, data.timeline)
    guard, strange_text = with_known_words(_with_unknowns(guard, data), data)
    return FittedGuard(guard, unfamiliar | strange_text)


def _with_unknowns(guard: Guard, data: TrainingSet) -> Guard:
    """Return the guard with the columns in which an unknown cell is no ordinary event."""
    if data.schema.signal:
        return guard
    closed = closed_columns(data.schema, data.cells, data.groups)
    return replace(guard, closed=closed, decisive=decisive_values(data))


def _fit_guard(
    schema: Schema,
    cells: Floats,
    groups: Ints,
    rng: np.random.Generator,
    timeline: Timeline | None = None,
) -> FittedGuard:
    """Fit the tests of ranges, surprises, blanks and distance to cells [rows, columns].

    The thresholds come from rows that were held out, with their `groups` [rows] whole.
    """
    treatment = _treatment_of_cells(schema, timeline)
    if not schema.signal:
        return _fit_with_held_out_rows(cells, treatment, groups, rng, timeline)

    fitted_traits = fit_traits(schema, cells, groups, rng)
    traits = fitted_traits.traits
    starts = range(0, len(cells), _TRACES_AT_ONCE)
    features = np.vstack([traits.of(cells[start : start + _TRACES_AT_ONCE]) for start in starts])
    treatment = _treatment_of_traits(traits, treatment, schema.trace_width)
    guard, unfamiliar = _fit_with_held_out_rows(features, treatment, groups, rng, timeline)
    noise_cut = fitted_traits.noise_cut(unfamiliar)
    if noise_cut is not None:
        guard.limits[kernels.LOW, traits.envelope_column] = noise_cut
        odds = features[:, traits.envelope_column].copy()
        odds[fitted_traits.rows] = fitted_traits.real_odds
        unfamiliar |= odds < noise_cut
    # With as many blanks as a table may have, one missing channel among many would pass.
    most_blanks = min(guard.most_blanks, schema.extras - len(schema.identifier_columns) + 1)
    return FittedGuard(replace(guard, most_blanks=most_blanks), unfamiliar)


def _treatment_of_cells(schema: Schema, timeline: Timeline | None) -> _Treatment:
    """Return how each column is treated when the guard looks at the cells themselves."""
    width = len(schema.names)
    category_counts = np.full(width, _NO_CATEGORIES)
    for column in schema.columns_of(CATEGORY):
        category_counts[column] = len(schema.categories[schema.names[column]])
    category_counts[schema.identifier_columns] = kernels.IGNORED
    has_range = schema.mask(lambda kind: kind.has_range)
    if timeline:
        has_range[timeline.column] = False  # the future is always out of range
    return _Treatment(
        features=TableCells(),
        has_range=has_range,
        category_counts=category_counts,
        wide_margin=np.zeros(width, np.bool_),
    )


def _treatment_of_traits(traits: Traits, of_cells: _Treatment, trace_width: int) -> _Treatment:
    """Return how a signal's traits are treated. The columns after the trace keep `of_cells`."""
    count = traits.envelope_column + 1
    has_range = np.arange(count) != traits.envelope_column  # the score has only a cut for noise
    return _Treatment(
        traits,
        np.append(has_range, of_cells.has_range[trace_width:]),
        np.append(np.full(count, _NO_CATEGORIES), of_cells.category_counts[trace_width:]),
        np.append(np.ones(count, np.bool_), of_cells.wide_margin[trace_width:]),
    )


def _fit_with_held_out_rows(
    features: Floats,
    treatment: _Treatment,
    groups: Ints,
    rng: np.random.Generator,
    timeline: Timeline | None,
) -> FittedGuard:
    """Fit a guard to all the rows, with margins that let nearly all held-out rows pass.

    Each fold of groups is held out in turn, and then the latest rows if there is a timeline.
    The margins are the narrowest that keep to `FALSE_ALARM_RATE`, or that come nearest to it.
    """
    fold_of_row = rng.permutation(int(groups.max()) + 1)[groups] % _FOLDS
    held_out_masks = [fold_of_row == fold for fold in range(_FOLDS)]
    if timeline:
        held_out_masks.append(latest(features[:, timeline.column], BACKTESTED))

    trials = []
    for stretch in _STRETCHES:
        trials.append(_try_on_held_out_rows(features, treatment, held_out_masks, stretch, rng))
        # Among few rows, one outlier would otherwise widen every margin.
        if trials[-1].unfamiliar.sum() <= max(allowed_alarms(len(features)), 1):
            break
    best = min(trials, key=lambda trial: int(trial.unfamiliar.sum()))
    guard = _fit_once(features, treatment, best.stretch, rng)
    return FittedGuard(replace(guard, most_distance=best.most_distance), best.unfamiliar)


def _try_on_held_out_rows(
    features: Floats,
    treatment: _Treatment,
    held_out_masks: list[Flags],
    stretch: float,
    rng: np.random.Generator,
) -> _Trial:
    """Judge the rows of each mask by a guard that was fitted to the others."""
    unfamiliar = np.zeros(len(features), np.bool_)
    distances = np.zeros(len(features))
    for held_out in held_out_masks:
        if held_out.any() and not held_out.all():
            guard = _fit_once(features[~held_out], treatment, stretch, rng)
            unfamiliar[held_out], _, distances[held_out] = guard.measure(features[held_out])
    usual_distance = float(np.quantile(distances, 1 - RATE_OF_ONE_TEST, method="lower"))
    one_rare_value = kernels.CLIP**2  # the most that a single feature can add
    most_distance = _DISTANCE_MARGIN * usual_distance + one_rare_value
    return _Trial(stretch, most_distance, unfamiliar | (distances > most_distance))


def _fit_once(
    features: Floats, treatment: _Treatment, stretch: float, rng: np.random.Generator
) -> Guard:
    """Fit a guard to features [rows, features], with stretched margins and any distance allowed."""
    ordered = np.sort(features.T, axis=1)  # [features, rows], with NaN last
    distinct_values = 1 + (np.diff(ordered, axis=1) > 0).sum(axis=1)
    is_continuous = distinct_values >= _FEWEST_CONTINUOUS_VALUES

    is_complete = np.isnan(ordered).mean(axis=1) < _MOST_MISSING_IF_JOINT
    joint = np.flatnonzero(treatment.has_range & is_complete & is_continuous)
    sample = features[rng.permutation(len(features))[:_JOINT_SAMPLE_ROWS]]
    scaling, axes = fit_joint(sample[:, joint], ordered[joint, 0] > 0, rng)
    guard = Guard(
        features=treatment.features,
        limits=_limits(ordered, is_continuous, treatment, stretch),
        joint=joint.astype(np.int32),
        scaling=scaling,
        axes=axes,
        most_blanks=_most_blanks(features, treatment.category_counts),
        most_distance=UNBOUNDED,
    )
    surprises = guard.measure(sample).surprises
    return replace(guard, scaling=with_surprise_bounds(scaling, surprises, stretch))


def _limits(ordered: Floats, is_continuous: Flags, treatment: _Treatment, stretch: float) -> Floats:
    """Return `Guard.limits` [4, features], from each feature's sorted values [features, rows]."""
    limits = np.zeros((4, len(ordered)))
    limits[kernels.LOW] = -UNBOUNDED
    limits[kernels.HIGH] = UNBOUNDED
    limits[kernels.CATEGORIES] = treatment.category_counts
    has_values = ~np.isnan(ordered[:, 0])
    ranged = np.flatnonzero(treatment.has_range & has_values)
    if len(ranged):
        may_be_narrow = is_continuous & ~treatment.wide_margin
        ranges = fit_ranges(ordered[ranged], may_be_narrow[ranged], stretch)
        limits[: kernels.CATEGORIES, ranged] = ranges
    return limits


def _most_blanks(features: Floats, category_counts: Floats) -> int:
    """Return how many blanks a row may have: half its features, or more if training rows do."""
    is_new_category = (category_counts >= 0) & (features < 0)
    is_counted = category_counts != kernels.IGNORED
    blanks = ((are_gaps(features) & is_counted) | is_new_category).sum(axis=1)
    # A new row exceeds the k-th largest of n with a chance of k / (n + 1).
    rank = max(1, int(RATE_OF_ONE_TEST * (len(blanks) + 1)))
    usual = int(np.sort(blanks)[-rank])
    return max(1, int(is_counted.sum()) // 2, usual)
