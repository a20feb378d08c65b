"""Blend one situation's ensembles, learn their levels, and choose the rows that set its rule."""

from dataclasses import dataclass, replace

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.levels import Levels, Shifts
from demur.core.deciding.reference import reference_sample
from demur.core.deciding.situations import Situation, Situations
from demur.core.tasks import Regression
from demur.core.training.backtest import Forecast, pooled_round
from demur.core.training.levels import (
    Answered,
    LevelLearner,
    LevelSettings,
    Origin,
    choose_entity_prior,
    choose_settings,
    with_widening,
)
from demur.core.training.lineup import Lineup, OutOfBag, diversified, line_up, out_of_bag_answers
from demur.core.training.plan import Plan
from demur.core.training.rounds import Round

_DRIFT_RATIO = 1.1  # forecasts this much worse show a drift, so they rank and blend the ensembles


@dataclass(frozen=True)
class Verdict:
    """A situation's lineup and levels, and the votes from which its figures come.

    The arrays have an entry for each row that `judged` scored.
    """

    lineup: Lineup
    judged: Round
    counts: Flags  # whether the row is in the situation, and has votes enough
    shifts: Shifts | None = None  # from levels that did not see the row
    levels: Levels | None = None
    settings: LevelSettings | None = None  # under which the levels were learned
    stretch: Floats | None = None
    variance_scale: Floats | None = None  # from a forecaster's variance to the served ensembles'
    naive_means: Floats | None = None  # for a forecast value, the mean before its origin
    gain_withheld: float = 0.0  # the share of the squared loss that a person's level would remove

    @property
    def rows(self) -> Ints:
        """The positions in the training set of the rows that count."""
        return self.judged.bags.scored[self.counts]

    def loss(self) -> float:
        """Return the leader's mean squared loss on the rows that count, once they are shifted."""
        data, votes = self.judged.data, self.lineup.votes(self.judged)[0]
        means = _means_of(self.judged, self.lineup)
        if self.shifts is not None:
            means = self.shifts.apply(data.target, means)
        errors = means - data.target.as_means(data.y[self.judged.bags.scored])
        # By the 1/Q law, all the members will do better than the few that voted.
        excess = votes.spread() * votes.excess(votes.members) * data.target.spread**2
        losses = (np.square(errors).sum(axis=1) - excess)[self.counts]
        return float(losses.mean()) if len(losses) else 0.0

    def answers(self) -> OutOfBag:
        """Return the lineup's shifted answers on the rows that count, or on a sample of them."""
        target = self.judged.data.target
        answers = out_of_bag_answers(self.lineup, self.judged)
        usable = self.lineup.votes(self.judged)[0].usable
        if self.shifts is not None:
            means = self.shifts.take(usable).apply(target, answers.means)
            answers = answers._replace(means=means)
        if self.variance_scale is not None:
            variance = answers.variance * self.variance_scale[usable, None]
            answers = answers._replace(variance=variance)
        if self.stretch is not None:
            answers = answers._replace(stretch=self.stretch[usable])
        counted = np.flatnonzero(self.counts[usable])
        return answers.take(counted[reference_sample(len(counted), target)])

    def naive_error(self) -> float | None:
        """Return the RMSE of forecasting each value by the mean of the rows before its origin."""
        if self.naive_means is None or not self.counts.any():
            return None
        errors = self.naive_means[self.counts] - self.judged.data.y[self.rows]
        return float(np.sqrt(np.square(errors).mean()))


@dataclass(frozen=True)
class Judge:
    """Judges the rounds of one situation. `data` has all the model's columns, for the same rows."""

    situation: Situation
    data: TrainingSet
    situations: Situations | None
    trained: Round
    forecasts: list[Forecast]
    has_levels: bool  # whether the entities' levels are worth trying

    def verdict(self, plan: Plan) -> Verdict:
        """Return the verdict of the rows out of bag or, with a time, of the forecasts if worse.

        One period may have been calm, and the whole record may hide a drift.
        """
        lineup = line_up(self.trained, plan)
        if not self.forecasts:
            return self._out_of_bag(lineup)
        backtest = pooled_round(self.trained, self.forecasts)
        if lineup.leader_loss(backtest) > _DRIFT_RATIO * lineup.leader_loss(self.trained):
            lineup = line_up(backtest, plan)
        if self.situation == "later":
            lineup = diversified(lineup, backtest)
        forecast = self._forecast(lineup, backtest)
        usual = self._without_forecasting(forecast)
        return forecast if forecast.counts.any() and forecast.loss() > usual.loss() else usual

    def _out_of_bag(self, lineup: Lineup) -> Verdict:
        """Judge a lineup on rows that members left out, with any levels that help."""
        verdict = Verdict(lineup, self.trained, self._counts_out_of_bag(lineup))
        if not self.has_levels or not verdict.counts.any():
            return verdict
        learner, rows = self._learner(lineup)
        copies = self.data.copy_groups[self.trained.bags.scored[_has_votes(self.trained)]]
        prior_rows = choose_entity_prior(learner, rows, copies)
        if prior_rows is None:
            return verdict
        shifts = self._for_scored_rows(learner.left_out_offsets(prior_rows, copies))
        with_levels = replace(verdict, shifts=shifts)
        if self.data.entity_is_person:
            return replace(verdict, gain_withheld=1 - with_levels.loss() / verdict.loss())
        settings = LevelSettings(entity_prior_rows=prior_rows)
        return replace(with_levels, levels=learner.fit(settings), settings=settings)

    def _forecast(self, lineup: Lineup, backtest: Round) -> Verdict:
        """Judge a lineup on its forecasts, with the levels that improve those most."""
        target = self.data.target
        scales = [self._variance_scale(lineup, forecast) for forecast in self.forecasts]
        usable = lineup.votes(backtest)[0].usable
        verdict = Verdict(lineup, backtest, counts=usable, variance_scale=np.concatenate(scales))
        if isinstance(target, Regression):
            means = [
                np.full(forecast.scores_later.sum(), self.data.y[forecast.is_earlier].mean())
                for forecast in self.forecasts
            ]
            verdict = replace(verdict, naive_means=np.concatenate(means))
        if self.situations is None:
            return verdict

        origins = [self._origin(lineup, forecast) for forecast in self.forecasts]
        if self.situation == "later" and self.data.entity_columns:
            known = [o.learner.situations.find_entities(o.later.cells)[1] for o in origins]
            verdict = replace(verdict, counts=verdict.counts & np.concatenate(known))
        if not verdict.counts.any() or not _has_votes(self.trained).any():
            return verdict
        ends = np.cumsum([len(origin.later.y) for origin in origins])[:-1]
        counting = [
            Origin(origin.learner, origin.later.take(counts))
            for origin, counts in zip(origins, np.split(verdict.counts, ends), strict=True)
            if counts.any()
        ]
        settings = choose_settings(counting, self.has_levels and not self.data.entity_is_person)
        levels = self._learner(lineup)[0].fit(settings)
        shifts = Shifts.join([origin.shifts(settings) for origin in origins])
        verdict = replace(verdict, shifts=shifts, levels=levels, settings=settings)
        if self.situation != "later" or not isinstance(target, Regression):
            return verdict

        horizons = np.concatenate([o.learner.situations.horizons(o.later.cells) for o in origins])
        values = shifts.apply(target, _means_of(backtest, lineup))[:, 0]
        residuals = self.data.y[backtest.bags.scored] - values
        levels = with_widening(levels, horizons[verdict.counts], residuals[verdict.counts])
        return replace(verdict, levels=levels, stretch=levels.stretch(horizons))

    def _variance_scale(self, lineup: Lineup, forecast: Forecast) -> Floats:
        """Return, for an origin's later rows, how much less the served members will disagree.

        They had more rows than the origin's members. Both answered the earlier rows out of bag.
        """
        served = lineup.votes(self.trained)[0].take(forecast.is_earlier[self.trained.bags.scored])
        forecasters = lineup.votes(forecast.round)[0].take(~forecast.scores_later)
        by_both = served.usable & forecasters.usable
        forecasters_spread = float(forecasters.spread()[by_both].sum())
        ratio = float(served.spread()[by_both].sum()) / (forecasters_spread or np.inf)
        return np.full(forecast.scores_later.sum(), ratio or 1.0)

    def _without_forecasting(self, forecast: Verdict) -> Verdict:
        """Judge a forecast's lineup and kinds of level on the rows out of bag, all through time."""
        lineup, settings, levels = forecast.lineup, forecast.settings, forecast.levels
        verdict = Verdict(lineup, self.trained, self._counts_out_of_bag(lineup))
        if settings is None or levels is None:
            return verdict
        learner, _ = self._learner(lineup)
        offsets = np.zeros(learner.period_levels.shape)
        if settings.recent_half_life is not None:
            offsets += learner.period_levels
        if settings.entity_prior_rows is not None:
            copies = self.data.copy_groups[self.trained.bags.scored[_has_votes(self.trained)]]
            offsets += learner.left_out_offsets(settings.entity_prior_rows, copies)
        return replace(
            verdict,
            shifts=self._for_scored_rows(offsets),
            levels=replace(levels, widening=0.0),
            settings=settings,
        )

    def _counts_out_of_bag(self, lineup: Lineup) -> Flags:
        """Say which scored rows have votes enough, and would be in the situation if they were new.

        A row that is alone with its entity would not be known.
        """
        counts = lineup.votes(self.trained)[0].usable
        if self.situation == "new" or self.situations is None or not self.data.entity_columns:
            return counts
        entities, is_known = self.situations.find_entities(self.data.cells)
        has_company = is_known & (np.bincount(entities, is_known)[entities] > 1)
        return counts & has_company[self.trained.bags.scored]

    def _learner(self, lineup: Lineup) -> tuple[LevelLearner, Answered]:
        """Return the learner of the served levels, and the out-of-bag answers that it has."""
        assert self.situations is not None
        rows = self._answered(self.trained, lineup).take(_has_votes(self.trained))
        return self._learner_on(self.situations, rows), rows

    def _origin(self, lineup: Lineup, forecast: Forecast) -> Origin:
        """Return the learner of levels that an origin's earlier rows give, and its later rows."""
        assert self.situations is not None
        situations = Situations.learn(
            self.data.schema,
            self.data.cells[forecast.is_earlier],
            self.situations.entity_columns,
            self.situations.time_column,
        )
        rows = self._answered(forecast.round, lineup)
        earlier = rows.take(~forecast.scores_later & _has_votes(forecast.round))
        return Origin(self._learner_on(situations, earlier), rows.take(forecast.scores_later))

    def _answered(self, judged: Round, lineup: Lineup) -> Answered:
        """Return a round's scored rows, with the leader's answers."""
        scored = judged.bags.scored
        return Answered(self.data.cells[scored], self.data.y[scored], _means_of(judged, lineup))

    def _for_scored_rows(self, offsets: Floats) -> Shifts:
        """Spread the offsets of the rows that have votes over all scored rows. The others get 0."""
        spread = np.zeros((len(self.trained.bags.scored), offsets.shape[1]))
        spread[_has_votes(self.trained)] = offsets
        return Shifts.of(spread)

    def _learner_on(self, situations: Situations, rows: Answered) -> LevelLearner:
        """Return a learner of levels on some rows, which measures time by the whole period."""
        times, timeline = self.data.times, self.trained.data.timeline
        span = 1.0 if times is None else float(np.nanmax(times) - np.nanmin(times))
        time_is_input = timeline is None or timeline.trend
        return LevelLearner(self.data.target, situations, rows, span or 1.0, time_is_input)


def _means_of(judged: Round, lineup: Lineup) -> Floats:
    """Return the leader's mean vote on each scored row, as [rows, outputs] in the target's unit."""
    target = judged.data.target
    return lineup.votes(judged)[0].mean.T.astype(np.float64) * target.spread + target.mean


def _has_votes(judged: Round) -> Flags:
    """Say on which of a round's scored rows any member voted."""
    return np.asarray(judged.fitted[0].votes.counts > 0)
