"""Learn the levels of known entities and of the latest period from out-of-bag residuals."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.datasets.timeline import periods
from demur.core.deciding.levels import Levels
from demur.core.deciding.situations import Situations
from demur.core.tasks import Regression, Target

# The settings that are tried. Lengths of time are shares of the training period.
_PRIOR_ROWS = (0.1, 0.5, 2.0, 8.0, 32.0)
_HALF_LIVES = (np.inf, 0.3, 0.1, 0.03)
_TREND_REACHES = (0.3, 3.0)
_WIDENINGS = (0.0, 0.25, 0.5)  # the error of a random walk grows as the last of these powers
_LEAST_GAIN = 0.01  # of the squared loss; a smaller one is likelier luck than a level
_LEAST_TREND_GAIN = 0.25  # a trend that turns costs far more than one that was missed
_PERIODS = 40  # the stretches of time whose common level is taken out of the entities' residuals
_PERIOD_PRIOR_ROWS = 5.0  # keeps the level of a period with few rows near 0


class Answered(NamedTuple):
    """Some rows' cells and outcomes, and the answers of members that were not given them."""

    cells: Floats
    y: Array
    means: Floats

    def take(self, rows: Array) -> "Answered":
        """Return some of the rows."""
        return Answered(self.cells[rows], self.y[rows], self.means[rows])


@dataclass(frozen=True)
class LevelSettings:
    """How levels are learned. None leaves that part out.

    A row's weight halves with each half-life of its age. The trend dies away over `trend_reach`.
    """

    entity_prior_rows: float | None = None
    entity_half_life: float = np.inf
    recent_half_life: float | None = None
    trend_reach: float | None = None


class LevelLearner:
    """Fits levels under any settings to the out-of-bag answers on one set of training rows.

    `span` is the length of time that the settings' shares refer to. If the time is an input, the
    answers follow any trend and leave none in the residuals, so the outcomes must show it.
    """

    def __init__(
        self,
        target: Target,
        situations: Situations,
        rows: Answered,
        span: float,
        time_is_input: bool,
    ) -> None:
        self.target, self.situations, self._span = target, situations, span
        self._observed, self._expected = target.as_means(rows.y), rows.means
        self._time_is_input = time_is_input
        self._entities, self._is_known = situations.find_entities(rows.cells)
        self._ages = np.zeros(len(rows.y))
        self.period_levels: Floats = np.zeros(rows.means.shape)  # that of each row's period
        if situations.time_column is not None:
            ages = (situations.until - rows.cells[:, situations.time_column]) / span
            self._ages = np.nan_to_num(ages, nan=1.0)
            stretches = periods(-self._ages, _PERIODS)
            common = self._level_by(
                stretches, self._expected, np.ones(len(ages)), _PERIOD_PRIOR_ROWS
            )
            self.period_levels = common[stretches]
        self._expected_in_period = target.shifted(self._expected, self.period_levels)

    def fit(self, settings: LevelSettings) -> Levels:
        """Return the levels under these settings."""
        levels = Levels.none(self.target)
        if settings.entity_prior_rows is not None:
            by_entity = self._of_entities(settings.entity_prior_rows, settings.entity_half_life)
            levels = replace(levels, by_entity=by_entity)
        if settings.recent_half_life is None:
            return levels
        weights = 0.5 ** ((self._ages - self._ages.min()) / settings.recent_half_life)
        everyone = np.zeros(len(weights), np.int64)
        (recent,) = self._level_by(everyone, self._expected, weights, _PERIOD_PRIOR_ROWS)
        if settings.trend_reach is None:
            return replace(levels, recent=recent)
        # The weighted line through the residuals, read at the end of the period.
        mean_age = np.average(self._ages, weights=weights)
        leverage = weights * (mean_age - self._ages)
        leverage /= leverage @ -self._ages + 1e-12
        slope = leverage @ (self._observed - self._expected)
        recent = recent + slope * mean_age
        if self._time_is_input:
            slope = leverage @ self._observed
        return replace(
            levels,
            recent=recent,
            slope=slope / self._span,
            reach=settings.trend_reach * self._span,
        )

    def left_out_offsets(self, prior_rows: float, copies: Ints) -> Floats:
        """Return each row's entity level, as its entity's rows other than its `copies` show it."""
        weights = self._is_known.astype(np.float64)
        copy_sets = np.unique(self._entities * len(copies) + copies, return_inverse=True)[1]
        observed, expected, rows = (
            _sums(values * weights[:, None], self._entities)[self._entities]
            - _sums(values * weights[:, None], copy_sets)[copy_sets]
            for values in (self._observed, self._expected_in_period, np.ones((len(weights), 1)))
        )
        return self.target.level(observed, expected, rows[:, 0], prior_rows) * weights[:, None]

    def _of_entities(self, prior_rows: float, half_life: float) -> Floats:
        """Return the level [entities, outputs] of each, in which its latest rows weigh most."""
        count = len(self.situations.entities)
        youngest = np.full(count, np.inf)
        np.minimum.at(youngest, self._entities[self._is_known], self._ages[self._is_known])
        ages = np.where(self._is_known, self._ages - youngest[self._entities], 0.0)
        weights = self._is_known * 0.5 ** (ages / half_life)
        return self._level_by(self._entities, self._expected_in_period, weights, prior_rows, count)

    def _level_by(
        self, sets: Ints, expected: Floats, weights: Floats, prior_rows: float, count: int = 0
    ) -> Floats:
        """Return the level of each of at least `count` sets of rows, given each row's set."""
        observed_sums = _sums(self._observed * weights[:, None], sets, count)
        expected_sums = _sums(expected * weights[:, None], sets, count)
        rows = np.bincount(sets, weights, count).astype(np.float64)
        return self.target.level(observed_sums, expected_sums, rows, prior_rows)


def _sums(values: Floats, sets: Ints, count: int = 0) -> Floats:
    """Add up the rows of `values` [rows, outputs] in each of at least `count` sets."""
    return np.transpose([np.bincount(sets, column, count) for column in values.T]).astype(
        np.float64
    )


def squared_loss(target: Target, rows: Answered, offsets: Floats) -> float:
    """Return the mean squared (Brier) loss of the rows' answers, once they are shifted."""
    errors = target.shifted(rows.means, offsets) - target.as_means(rows.y)
    return float(np.square(errors).sum(axis=1).mean())


def choose_entity_prior(learner: LevelLearner, rows: Answered, copies: Ints) -> float | None:
    """Return the shrinkage at which entities' levels best predict their rows left out at random.

    Return None if the levels gain too little.
    """
    losses = {
        prior: squared_loss(learner.target, rows, learner.left_out_offsets(prior, copies))
        for prior in _PRIOR_ROWS
    }
    best = min(losses, key=losses.__getitem__)
    plain = squared_loss(learner.target, rows, np.zeros(rows.means.shape))
    return best if losses[best] < (1 - _LEAST_GAIN) * plain else None


class Origin(NamedTuple):
    """A point of a backtest: the levels that the rows before it teach, and the rows after it."""

    learner: LevelLearner
    later: Answered

    def offsets(self, settings: LevelSettings) -> Floats:
        """Return the later rows' offsets, from levels that are fitted under these settings."""
        return self.learner.fit(settings).offsets(self.learner.situations, self.later.cells)

    def loss(self, settings: LevelSettings) -> float:
        """Return the mean squared loss of the forecasts under these settings."""
        return squared_loss(self.learner.target, self.later, self.offsets(settings))


def choose_settings(origins: Sequence[Origin], with_entities: bool) -> LevelSettings:
    """Return the settings that forecast best.

    One part is chosen after another. A change is taken only if it helps at most of the origins.
    Classes get no recent level: a calm after a burst of a rare class would be held for ever.
    """
    best = LevelSettings()
    best_losses = np.array([origin.loss(best) for origin in origins])
    steps = [(_entity_levels, _LEAST_GAIN)] if with_entities else []
    if isinstance(origins[0].learner.target, Regression):
        steps += [(_recent_levels, _LEAST_GAIN), (_trends, _LEAST_TREND_GAIN)]
    for alternatives, least_gain in steps:
        tried = {
            settings: np.array([origin.loss(settings) for origin in origins])
            for settings in alternatives(best)
        }
        steady = [settings for settings in tried if np.mean(tried[settings] < best_losses) > 0.5]
        winner = min(steady, key=lambda settings: tried[settings].sum(), default=None)
        if winner and tried[winner].sum() < (1 - least_gain) * best_losses.sum():
            best, best_losses = winner, tried[winner]
    return best


def _entity_levels(settings: LevelSettings) -> Iterator[LevelSettings]:
    """Yield the settings with each way of learning the entities' levels."""
    for prior_rows in _PRIOR_ROWS:
        for half_life in _HALF_LIVES:
            yield replace(settings, entity_prior_rows=prior_rows, entity_half_life=half_life)


def _recent_levels(settings: LevelSettings) -> Iterator[LevelSettings]:
    """Yield the settings with each way of holding the latest level."""
    for half_life in _HALF_LIVES[1:]:
        yield replace(settings, recent_half_life=half_life)


def _trends(settings: LevelSettings) -> Iterator[LevelSettings]:
    """Yield the settings with each damped trend. A slope needs more than the last few rows."""
    for half_life in _HALF_LIVES[:-1]:
        for reach in _TREND_REACHES:
            yield replace(settings, recent_half_life=half_life, trend_reach=reach)


def with_widening(levels: Levels, horizons: Floats, residuals: Floats) -> Levels:
    """Let intervals grow with the horizon as far as the forecasts' residuals did."""
    usual = replace(levels, usual_horizon=float(np.median(horizons)))

    def laplace_loss(candidate: Levels) -> float:
        stretch = candidate.stretch(horizons)
        return float(np.log(stretch).mean() + np.log(np.abs(residuals / stretch).mean() + 1e-300))

    return min((replace(usual, widening=power) for power in _WIDENINGS), key=laplace_loss)
