"""The search and the race spend their work where it lowers the loss."""

from dataclasses import dataclass

import numpy as np
import pytest

from demur import EnsembleRegressor, ICMRegressor
from demur.core.ensembles.predictors import Network
from demur.core.learners.base import Learner
from demur.core.training.members import Bags
from demur.core.training.race import Entrant, Field, Race
from demur.core.training.solvers import SOLVERS, Solver, Tuning
from demur.core.training.stages import Stage, ladder
from demur.core.training.votes import Votes


@pytest.mark.parametrize(
    ("ladders", "least_gain", "tried", "chosen"),
    [
        ([(0.6, 0.9, 1.5, 1.0), (0.1,)], 0.0, [0.5, 0.6, 0.9, 1.5], 0.9),
        ([(0.1, 1.0), (0.8,)], 0.0, [0.5, 0.1, 0.8], 0.8),
        ([(0.51, 1.0)], 0.1, [0.5, 0.51], 0.5),
    ],
    ids=["climbs while it helps", "turns round", "needs a gain"],
)
def test_a_stage_tries_no_more_than_it_must(monkeypatch, ladders, least_gain, tried, chosen):
    fitted = []

    @dataclass(frozen=True)
    class Line(Learner):
        slope: float

        def fit(self, replica, rng):
            fitted.append(self.slope)
            return (Network.linear(np.array([[self.slope]]), np.zeros(1)),)

    stage = Stage([ladder("slope", *slopes) for slopes in ladders], least_gain)
    monkeypatch.setitem(SOLVERS, "line", Solver(lambda shape: Tuning(Line(0.5), [stage]), ()))
    x = np.random.default_rng(0).normal(size=(200, 1))
    line = EnsembleRegressor("scaled", solver="line", n_jobs=1, random_state=0).fit(x, x[:, 0])
    assert list(dict.fromkeys(fitted)) == tried
    assert line.model_.ensembles["scaled"].settings["slope"] == chosen


Y, ERROR, OTHER_ERROR = np.random.default_rng(0).normal(size=(3, 4000))


def entrant(family, error, prior=1.0, scatter=0.0):
    """Return an ensemble of four members that err by `error`, and differ by `scatter`."""
    answers = np.tile(Y + error, 4)[None]
    answers += np.random.default_rng(1).normal(0, scatter, answers.shape)
    votes = Votes.of(answers, np.ones((4, len(Y)), bool))
    return Entrant(family, prior, votes, votes.loss(Y[:, None], np.ones(len(Y)), 30))


def field(*entrants):
    return Field(entrants, Y[:, None], np.ones(len(Y)))


def test_the_race_keeps_what_the_committee_needs_and_the_best_of_each_family():
    race = Race(places_while_tuning=1, places_at_the_finish=0)
    alike = field(
        entrant(int, ERROR),
        entrant(int, 2 * ERROR),
        entrant(str, 3 * ERROR),
        entrant(str, 4 * ERROR, prior=2.0),
    )
    assert race.contenders(alike).tolist() == [True, False, True, True]
    assert race.finishers(alike).tolist() == [True, False, False, True]
    # The second is worse, but errs the other way.
    assert race.finishers(field(entrant(int, ERROR), entrant(int, -2 * ERROR))).all()


def test_reserves_are_tried_only_if_the_starters_err_differently():
    first = entrant(int, ERROR)
    assert not Race().needs_reserves(field(first, entrant(str, ERROR + 0.1 * OTHER_ERROR)), 30)
    assert Race().needs_reserves(field(first, entrant(str, OTHER_ERROR)), 30)


def test_members_are_added_while_the_one_over_q_law_says_that_they_help():
    half_out_of_bag = Bags(np.tile([0, 1], (30, len(Y) // 2)), np.arange(len(Y)))

    def needed(scatter, race):
        return race.members_needed(field(entrant(int, ERROR, scatter=scatter)), half_out_of_bag)

    assert needed(0.01, Race()) == 12  # six voters on a row
    assert 12 < needed(0.4, Race()) < needed(3.0, Race()) == 30
    assert needed(0.01, Race(may_stop_early=False)) == 30


def test_a_noisy_table_gets_less_work_than_a_sharp_one():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(1300, 4))
    sharp = np.sin(2 * X[:, 0]) * X[:, 1]
    noisy_model, sharp_model = (
        ICMRegressor(random_state=0).fit(X, y).model_
        for y in (X[:, 0] + rng.normal(0, 3, len(X)), sharp)
    )
    assert set(noisy_model.ensembles) <= {"committee", "sphered", "selected", "trees", "boosted"}
    assert not set(sharp_model.ensembles) <= set(noisy_model.ensembles)
    assert len(noisy_model.ensembles["trees"].members) < 30
