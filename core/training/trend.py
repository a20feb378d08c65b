"""Decide how the time is used, by small boosted forecasts under each choice and without it."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.datasets import column_names
from demur.core.datasets.timeline import latest, periods
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.steps import apply_steps
from demur.core.learners.base import Replica
from demur.core.learners.trees import Trees
from demur.core.representations.design import fit_design
from demur.core.tasks import Regression
from demur.core.training.levels import CLEAR_GAIN
from demur.core.training.votes import linked

# The share of the rows after each forecast's origin. With several, no one period decides.
_ORIGINS = (0.6, 0.5, 0.4, 0.3, 0.2)
_HORIZON = 0.3  # the share of the rows that a forecast reaches; a held trend only errs with time
_HALF_LIFE = 0.2  # of the training period; a shorter one would leave too few rows that count
_MOST_ROWS = 4000  # keeps the many forecasts quick
_LEAST_GAIN = 0.03  # a smaller share of the loss is not worth the risk of a trend that ends
_LEAST_SHARE_OF_ORIGINS = 0.7  # the time must help at four origins of the five
_STRETCHES = 16  # long enough that a burst stays whole when they are shuffled
_SHUFFLES = 30  # the true order beats them all by chance once in 31 times

# The forecaster, and a smaller one for the shuffles, each of which repeats every forecast.
_TREES = Trees(trees=60, depth=4, tries=8, least_rows=16, learning_rate=0.15, smoothing=2.0)
_QUICK_TREES = replace(_TREES, trees=20, depth=3, tries=4, learning_rate=0.4)


# Returns the training set as it is to be trained on under some choice.
_Choice = Callable[[TrainingSet], TrainingSet]


def with_aliases_found(data: TrainingSet) -> TrainingSet:
    """Note the other columns that tell the time, or networks would extrapolate along those.

    Such a column is named like the calendar, and never falls as the time goes on.
    """
    if data.timeline is None or data.times is None:
        return data
    in_time_order = np.argsort(data.times)[: np.count_nonzero(~np.isnan(data.times))]
    aliases = []
    for j, name in enumerate(data.schema.names):
        is_named = column_names.names_the_calendar(name) or column_names.names_a_moment(name)
        if j == data.timeline.column or data.schema.is_text[j] or not is_named:
            continue
        values = data.cells[in_time_order, j]
        steps = np.diff(values[~np.isnan(values)])
        if steps.any() and (steps >= 0).all():
            aliases.append(name)
    return replace(data, timeline=replace(data.timeline, aliases=tuple(aliases)))


def with_time_chosen(data: TrainingSet) -> TrainingSet:
    """Make the time an input, and weigh recent rows more, where each clearly improves forecasts."""
    if data.timeline is None:
        return data
    rng = np.random.default_rng(0)
    sample = data.take(np.sort(rng.permutation(len(data))[:_MOST_ROWS]))
    for choice in (_with_time_as_input, _with_recent_rows_heavier):
        if _helps(choice, sample, rng):
            data, sample = choice(data), choice(sample)
    return data


def _with_time_as_input(data: TrainingSet) -> TrainingSet:
    """Return the set in which the time itself is an input."""
    assert data.timeline is not None
    return replace(data, timeline=replace(data.timeline, trend=True))


def _with_recent_rows_heavier(data: TrainingSet) -> TrainingSet:
    """Return the set in which a row's weight halves with each `_HALF_LIFE` of its age."""
    assert data.timeline is not None and data.times is not None
    half_life = _HALF_LIFE * float(np.nanmax(data.times) - np.nanmin(data.times))
    ages = np.nan_to_num(np.nanmax(data.times) - data.times, nan=half_life)
    weights = data.weights * 0.5 ** (ages / (half_life or 1.0))
    timeline = replace(data.timeline, half_life=half_life)
    return replace(data, weights=(weights / weights.mean()).astype(np.float32), timeline=timeline)


def _helps(choice: _Choice, data: TrainingSet, rng: np.random.Generator) -> bool:
    """Say whether a choice lowers the forecasts' loss by enough, mostly, and not by chance.

    For values, a clear gain at the latest origin also counts: a level may just have begun to move.
    """
    plain, chosen = _loss_by_origin(data, _TREES, rng), _loss_by_origin(choice(data), _TREES, rng)
    if isinstance(data.target, Regression) and chosen[-1] < (1 - CLEAR_GAIN) * plain[-1]:
        return True
    helps_enough = chosen.sum() < (1 - _LEAST_GAIN) * plain.sum()
    helps_mostly = (chosen < plain).mean() > _LEAST_SHARE_OF_ORIGINS
    return bool(helps_enough and helps_mostly and _helps_beyond_chance(choice, data, rng))


def _helps_beyond_chance(choice: _Choice, data: TrainingSet, rng: np.random.Generator) -> bool:
    """Say whether a choice helps more than it does when stretches of time are shuffled.

    Bursts that happened to come early look like a decline, and the calm would be held for ever.
    """
    assert data.timeline is not None and data.times is not None
    true_gain = _quick_gain(choice, data, rng)
    stretch_of_row = periods(data.times, _STRETCHES)
    aliases = [j for j, name in enumerate(data.schema.names) if name in data.timeline.aliases]
    clocks = np.array([data.timeline.column, *aliases])
    in_time_order = data.cells[np.ix_(np.argsort(data.times), clocks)]
    for _ in range(_SHUFFLES):
        shuffled_order = np.lexsort((data.times, rng.permutation(_STRETCHES)[stretch_of_row]))
        cells = data.cells.copy()
        cells[np.ix_(shuffled_order, clocks)] = in_time_order
        if _quick_gain(choice, replace(data, cells=cells), rng) > true_gain:
            return False
    return True


def _quick_gain(choice: _Choice, data: TrainingSet, rng: np.random.Generator) -> float:
    """Return by how much a choice lowers the summed loss of quick forecasts."""
    plain = _loss_by_origin(data, _QUICK_TREES, rng).sum()
    return float(plain - _loss_by_origin(choice(data), _QUICK_TREES, rng).sum())


def _loss_by_origin(data: TrainingSet, trees: Trees, rng: np.random.Generator) -> Floats:
    """Return the loss of a forecast from each origin, or 0 where no row comes after it."""
    assert data.times is not None
    features = fit_design(data).features
    losses = np.zeros(len(_ORIGINS))
    for origin, share_after in enumerate(_ORIGINS):
        after_origin = latest(data.times, share_after)
        if not after_origin.any():
            continue
        tested = after_origin & ~latest(data.times, max(share_after - _HORIZON, 0))
        if not tested.any():
            tested = after_origin
        losses[origin] = _squared_loss(data, features, ~after_origin, tested, trees, rng)
    return losses


def _squared_loss(
    data: TrainingSet,
    features: Floats,
    trained: Flags,
    tested: Flags,
    trees: Trees,
    rng: np.random.Generator,
) -> float:
    """Fit trees on the `trained` rows, and return their mean squared loss on the `tested` ones."""
    targets = data.target.matrix(data.y)
    weights = data.weights / data.weights[trained].mean()
    replica = Replica(features, targets, weights, trained.astype(np.int32), data.target)
    scores = apply_steps(trees.fit(replica, rng), data.cells[tested], features[tested])
    predictions = linked(scores.T, trees.link(data.target), 1.0).T
    return float(np.square(predictions - targets[tested]).sum(axis=1).mean())
