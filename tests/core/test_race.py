"""The search and the race spend their work where it lowers the loss."""

from dataclasses import dataclass

import numpy as np
import pytest

from demur import EnsembleRegressor
from demur.core.ensembles.predictors import Network
from demur.core.learners.base import Learner
from demur.core.training.race import Entrant, Race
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


def test_the_race_keeps_what_the_committee_needs_and_the_best_of_each_family():
    rng = np.random.default_rng(0)
    y, error = rng.normal(size=(2, 4000))
    targets, weights = y[:, None], np.ones(len(y))

    def entrant(family, times_error, prior=1.0):
        answers = np.tile(y + times_error * error, 4)[None]
        votes = Votes.of(answers, np.ones((4, len(y)), bool))
        return Entrant(family, prior, votes, votes.loss(targets, weights, 30))

    def survivors(entrants, is_finish):
        return Race(1, 0).survivors(entrants, targets, weights, is_finish).tolist()

    alike = [entrant(int, 1), entrant(int, 2), entrant(str, 3), entrant(str, 4, prior=2.0)]
    assert survivors(alike, is_finish=False) == [True, False, True, True]
    assert survivors(alike, is_finish=True) == [True, False, False, True]
    # The second is worse, but errs the other way.
    assert survivors([entrant(int, 1), entrant(int, -2)], is_finish=True) == [True, True]
