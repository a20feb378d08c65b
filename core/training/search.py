"""Choose one ensemble's settings by the whole ensemble's out-of-bag loss (BEN)."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import minimize_scalar

from demur.core.arrays import Floats
from demur.core.ensembles.base import Profile
from demur.core.ensembles.trained import Trained
from demur.core.learners.base import Learner
from demur.core.representations.base import Representation
from demur.core.training.members import FittedMember, Job, Trainee, fit_member, prepare_member
from demur.core.training.race import Entrant
from demur.core.training.stages import Stage
from demur.core.training.votes import Votes, linked

_MOST_KEPT_BYTES = 1 << 24  # of one search; on larger tables, fitting dwarfs the preparing

# Scores that are not log odds, such as a ridge regression's, are scaled before the softmax.
_LOG_SCALE_BOUNDS = (0, 3)  # they lie near 0 and 1, so they only need sharpening
_MIDDLE_LOG_SCALE = 1.5  # where the scale settles if the loss is flat
_PULL_TO_MIDDLE = 1e-4  # too weak to matter otherwise
_LOG_SCALE_TOLERANCE = 0.1  # each evaluation links all the votes again


@dataclass(frozen=True)
class Recipe:
    """How to train one ensemble.

    The search starts from `learner`. It goes through the `stages` in turn, and keeps each change
    that helps.
    """

    label: str  # the name of the representation
    representation: Representation
    learner: Learner
    stages: Sequence[Stage] = ()
    restarts: int = 1  # a member is the mean of so many fits
    prior: float = 1.0  # its relative weight in the committee before any evidence
    smoothed: bool = False  # whether each drawn row is moved by the smoothed bootstrap's kernel
    inverse_temperature: float | None = None  # the scores' scale, if it is not to be set out of bag
    is_reserve: bool = False  # whether a race tries it only if the others leave much to gain

    @property
    def steps(self) -> int:
        """The most changes that its search can try."""
        return sum(len(ladder) for stage in self.stages for ladder in stage.ladders)


class Fitted(NamedTuple):
    """A trained ensemble, with what training learned about it."""

    ensemble: Trained
    votes: Votes  # on `Bags.scored`
    learner: Learner  # with the settings that the search chose
    position: int  # of its recipe


class _Score(NamedTuple):
    """How a candidate does out of bag, with its scores at some scale."""

    loss: float
    inverse_temperature: float
    votes: Votes


@dataclass(eq=False)
class Search:
    """The state of one recipe's search: its best learner so far, and the candidates' members."""

    recipe: Recipe
    job: Job
    best: Learner
    members: dict[Learner, list[FittedMember]] = field(default_factory=dict)
    best_score: _Score | None = None  # from its trial members
    trainees: dict[int, Trainee] = field(default_factory=dict)  # by the member's index

    def fit(self, learner: Learner, index: int) -> FittedMember:
        """Fit the member at `index` with a learner. Its rows are kept for the next candidate."""
        trainee = self.trainees.get(index) or prepare_member(self.job, index)
        kept_bytes = (index + 1) * self.job.source.features.nbytes
        if self.recipe.stages and kept_bytes <= _MOST_KEPT_BYTES:
            self.trainees[index] = trainee
        return fit_member(self.job, learner, trainee)

    def n_fitted(self, learner: Learner) -> int:
        """Return how many members have been fitted with a learner."""
        return len(self.members.get(learner, ()))

    def climb(self, stage_index: int) -> Iterator[Learner]:
        """Go through a stage. At each step, yield the learner that needs its trial members."""
        yield self.best
        if stage_index >= len(self.recipe.stages):
            return
        stage, start = self.recipe.stages[stage_index], self.best
        for ladder in stage.ladders:
            for change in ladder:
                candidate = replace(self.best, **change)
                if candidate == self.best:
                    continue
                yield candidate
                if not self._adopts(candidate, stage.least_gain):
                    break
            if self.best != start:
                return

    def _adopts(self, candidate: Learner, least_gain: float) -> bool:
        """Go on with a candidate if it gains enough, and free the members of the loser."""
        best_loss, score = self._trial_score().loss, self.score(candidate)
        is_better = score.loss < best_loss - least_gain * abs(best_loss)
        if is_better:
            self.best, self.best_score = candidate, score
        self.members = {self.best: self.members[self.best]}
        return is_better

    def _trial_score(self) -> _Score:
        """Return the score of the best learner's trial members, which is worked out once."""
        if self.best_score is None:
            self.best_score = self.score(self.best)
        return self.best_score

    def as_entrant(self) -> Entrant:
        """Describe the best learner so far for the race."""
        score = self._trial_score()
        return Entrant(type(self.best), self.recipe.prior, score.votes, score.loss)

    def scored_outcomes(self) -> tuple[Floats, Floats]:
        """Return the targets [rows, outputs] and the weights [rows] of the scored rows."""
        bags = self.job.bags
        data = bags.later.data if bags.later else self.job.data
        return data.target.matrix(data.y[bags.scored]), data.weights[bags.scored]

    def score(self, learner: Learner) -> _Score:
        """Estimate a whole ensemble's loss from the members fitted so far with a learner.

        Scores that are not log odds are first given the scale at which that loss is least.
        """
        bags, members = self.job.bags, self.members[learner]
        link = learner.link(self.job.data.target)
        scores = np.concatenate([member.scores for member in members], axis=2)
        voters = bags.voters(slice(len(members)))
        targets, weights = self.scored_outcomes()

        def score_at(log_scale: float) -> _Score:
            inverse_temperature = float(np.exp(log_scale))
            mean_of_restarts = linked(scores, link, inverse_temperature).mean(axis=1)
            votes = Votes.of(mean_of_restarts, voters)
            return _Score(votes.loss(targets, weights, bags.n_members), inverse_temperature, votes)

        def objective(log_scale: float) -> float:
            return score_at(log_scale).loss + _PULL_TO_MIDDLE * (log_scale - _MIDDLE_LOG_SCALE) ** 2

        if self.recipe.inverse_temperature is not None:
            return score_at(np.log(self.recipe.inverse_temperature))
        if learner.calibrated or link != "softmax":
            return score_at(0.0)
        optimum = minimize_scalar(
            objective, bounds=_LOG_SCALE_BOUNDS, options={"xatol": _LOG_SCALE_TOLERANCE}
        )
        return score_at(optimum.x)

    def finish(self) -> Fitted:
        """Return the ensemble of the best learner's members. It has no profile yet."""
        job, learner = self.job, self.best
        score = self.score(learner)
        ensemble = Trained(
            schema=job.data.schema,
            target=job.data.target,
            profile=Profile.unknown(),
            view=job.source.view,
            steps=job.source.steps,
            members=tuple(fitted.member for fitted in self.members[learner]),
            link=learner.link(job.data.target),
            inverse_temperature=score.inverse_temperature,
            settings=_recorded_settings(learner, self.recipe.label),
        )
        return Fitted(ensemble.folded(), score.votes, learner, job.seed[1])


def _recorded_settings(learner: Learner, representation: str) -> dict[str, Any]:
    """Return what an ensemble shows as its `settings`, each as a single number or text."""
    settings = {
        name: str(value) if isinstance(value, tuple) else value
        for name, value in asdict(learner).items()
    }
    return settings | {"representation": representation, "learner": type(learner).__name__.lower()}
