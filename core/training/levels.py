"""Learn the levels of known entities and of the latest period from out-of-bag residuals."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats, Ints
from demur.core.datasets.timeline import periods
from demur.core.deciding.levels import Levels, Shifts
from demur.core.deciding.situations import Situations
from demur.core.tasks import Regression, Target

# The settings that are tried. Lengths of time are shares of the training period.
_PRIOR_ROWS = (0.1, 0.5, 2.0, 8.0, 32.0)
_HALF_LIVES = (np.inf, 0.3, 0.1, 0.03)
_TREND_REACHES = (0.3, 3.0)
_PERSISTENCES = (0.1, 0.25, 0.5)  # the ensembles keep half, since one period favours extremes
_WIDENINGS = (0.0, 0.25, 0.5)  # the error of a random walk grows as the last of these powers
_LEAST_GAIN = 0.01  # of the squared loss; a smaller one is likelier luck than a level
CLEAR_GAIN = 0.25  # what one origin alone must show, and a trend, which costs much if it turns
_PRICE_OF_PERSISTENCE = 0.03  # of the squared loss; less than backtests differ by chance
_PERIODS = 40  # the stretches of time whose common level is taken out of the entities' residuals
_NO_PRIOR = 1e-9  # rows; only keeps an entity without any from dividing by zero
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
    persistence: float = 0.0  # the share of a forecast that is its entity's recent mean outcome
    persistence_half_life: float = np.inf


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
        if settings.persistence:
            recent_means = self._recent_means(settings.persistence_half_life)
            levels = replace(levels, persistence=settings.persistence, recent_means=recent_means)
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
        weights, count = self._weights_by_age(half_life), len(self.situations.entities)
        return self._level_by(self._entities, self._expected_in_period, weights, prior_rows, count)

    def _recent_means(self, half_life: float) -> Floats:
        """Return each entity's mean outcome [entities, 1], in which its latest rows weigh most.

        An entity that has no answered row gets the mean of all.
        """
        weights, count = self._weights_by_age(half_life), len(self.situations.entities)
        overall = np.full(self._observed.shape, self._observed.mean())
        levels = self._level_by(self._entities, overall, weights, _NO_PRIOR, count)
        return np.asarray(overall[0] + levels)

    def _weights_by_age(self, half_life: float) -> Floats:
        """Return a weight for each row, which is 1 for its entity's latest and 0 if it has none."""
        youngest = np.full(len(self.situations.entities), np.inf)
        np.minimum.at(youngest, self._entities[self._is_known], self._ages[self._is_known])
        ages = np.where(self._is_known, self._ages - youngest[self._entities], 0.0)
        return np.asarray(self._is_known * 0.5 ** (ages / half_life))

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


def squared_loss(target: Target, rows: Answered, shifts: Shifts) -> float:
    """Return the mean squared (Brier) loss of the rows' answers, once they are shifted."""
    errors = shifts.apply(target, rows.means) - target.as_means(rows.y)
    return float(np.square(errors).sum(axis=1).mean())


def choose_entity_prior(learner: LevelLearner, rows: Answered, copies: Ints) -> float | None:
    """Return the shrinkage at which entities' levels best predict their rows left out at random.

    Return None if the levels gain too little.
    """
    losses = {
        prior: squared_loss(
            learner.target, rows, Shifts.of(learner.left_out_offsets(prior, copies))
        )
        for prior in _PRIOR_ROWS
    }
    best = min(losses, key=losses.__getitem__)
    plain = squared_loss(learner.target, rows, Shifts.of(np.zeros(rows.means.shape)))
    return best if losses[best] < (1 - _LEAST_GAIN) * plain else None


class Origin(NamedTuple):
    """A point of a backtest: the levels that the rows before it teach, and the rows after it."""

    learner: LevelLearner
    later: Answered

    def shifts(self, settings: LevelSettings) -> Shifts:
        """Return the later rows' shifts, from levels that are fitted under these settings."""
        return self.learner.fit(settings).shifts(self.learner.situations, self.later.cells)

    def loss(self, settings: LevelSettings) -> float:
        """Return the mean squared loss of the forecasts under these settings."""
        return squared_loss(self.learner.target, self.later, self.shifts(settings))


def choose_settings(origins: Sequence[Origin], with_entities: bool) -> LevelSettings:
    """Return the settings that forecast best, choosing one part after another.

    Classes get no recent level: a calm after a burst of a rare class would be held for ever.
    """
    settings = LevelSettings()
    if with_entities:
        settings = _improved(settings, _entity_levels(settings), origins, _LEAST_GAIN)
    if not isinstance(origins[0].learner.target, Regression):
        return settings
    settings = _improved(settings, _recent_levels(settings), origins, _LEAST_GAIN)
    if settings.recent_half_life is None:  # the level may only lately have begun to move
        settings = _improved(settings, _recent_levels(settings), origins[-1:], CLEAR_GAIN)
    settings = _improved(settings, _trends(settings), origins, CLEAR_GAIN)
    return _with_persistence(settings, origins) if with_entities else settings


def _improved(
    settings: LevelSettings,
    alternatives: Iterable[LevelSettings],
    origins: Sequence[Origin],
    least_gain: float,
) -> LevelSettings:
    """Return the best alternative that helps at most origins and gains enough, else `settings`."""
    losses = np.array([origin.loss(settings) for origin in origins])
    tried = {other: np.array([origin.loss(other) for origin in origins]) for other in alternatives}
    steady = [other for other in tried if np.mean(tried[other] < losses) > 0.5]
    winner = min(steady, key=lambda other: tried[other].sum(), default=None)
    if winner and tried[winner].sum() < (1 - least_gain) * losses.sum():
        return winner
    return settings


def _with_persistence(settings: LevelSettings, origins: Sequence[Origin]) -> LevelSettings:
    """Give each entity's own recent mean the largest share that hardly harms the forecasts.

    That mean is a forecast which cannot be led astray by inputs that drift. So where the backtest
    cannot tell, more of it is safer.
    """
    losses = {settings: sum(origin.loss(settings) for origin in origins)}
    for persistence in _PERSISTENCES:
        for half_life in _HALF_LIVES:
            blended = replace(settings, persistence=persistence, persistence_half_life=half_life)
            losses[blended] = sum(origin.loss(blended) for origin in origins)
    allowed = (1 + _PRICE_OF_PERSISTENCE) * min(losses.values())
    affordable = [candidate for candidate, loss in losses.items() if loss <= allowed]
    return max(affordable, key=lambda candidate: (candidate.persistence, -losses[candidate]))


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
