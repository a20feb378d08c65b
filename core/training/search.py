"""Train ensembles on shared replicas, choosing each one's settings by its out-of-bag loss (BEN)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import compress
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.optimize import minimize_scalar
from threadpoolctl import threadpool_limits

from demur.core.arrays import Floats
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.base import Profile
from demur.core.ensembles.trained import Trained
from demur.core.free_text.fitting import with_term_scores
from demur.core.learners.base import Learner
from demur.core.representations.base import Representation
from demur.core.representations.design import fit_design
from demur.core.representations.supervised import as_if_new
from demur.core.training.members import Bags, FittedMember, Job, fit_member
from demur.core.training.race import Entrant, Race
from demur.core.training.shape import FEW_ROWS, MANY_ROWS
from demur.core.training.splits import resampling_units
from demur.core.training.stages import Stage
from demur.core.training.votes import Votes, linked

Progress = Callable[[int, int], None]  # takes the members fitted so far, and those in all

# The members that judge a candidate. With few rows a trial is cheap, and its loss is noisy.
_TRIALS_FOR_FEW_ROWS = 12
_TRIALS = 6
_TRIALS_FOR_MANY_ROWS = 4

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


class Fitted(NamedTuple):
    """A trained ensemble, with what training learned about it."""

    ensemble: Trained
    votes: Votes  # on `Bags.scored`
    learner: Learner  # with the settings that the search chose
    position: int  # of its recipe


def train_ensembles(
    data: TrainingSet,
    recipes: Sequence[Recipe],
    bags: Bags,
    seed: int,
    n_jobs: int | None = -1,
    progress: Progress | None = None,
    race: Race | None = None,
) -> list[Fitted]:
    """Search for each recipe's settings with a few members, and then fit all the members.

    All recipes advance a stage at a time, so that every core has work until the end. In a `race`,
    those that fall behind are dropped after each stage, and so are not returned.
    """
    members = bags.n_members
    trials = _trial_members(len(data), bags)
    n_stages = max(len(recipe.stages) for recipe in recipes) if trials else 0
    with threadpool_limits(1), Parallel(n_jobs, prefer="threads", return_as="generator") as pool:
        searches = _start_searches(pool, data, recipes, bags, seed)
        counter = _Counter(progress, sum(search.most_fits(0, trials) for search in searches))
        for stage in range(n_stages):
            climbs = {search: search.climb(stage) for search in searches}
            while candidates := _next_candidates(climbs):
                counter.follow(_fit_missing_members(pool, candidates, trials))
            if race:
                searches = _survivors(race, searches, is_finish=stage + 1 == n_stages)
            counter.skip_to(left=sum(search.most_fits(stage + 1, trials) for search in searches))
        winners = {search: search.best for search in searches}
        counter.follow(_fit_missing_members(pool, winners, members))
        return [search.finish() for search in searches]


def _next_candidates(
    climbs: Mapping["_Search", Iterator[Learner]],
) -> dict["_Search", Learner]:
    """Advance each search by a step, and return the learner that each still climbing tries."""
    steps = {search: next(climb, None) for search, climb in climbs.items()}
    return {search: learner for search, learner in steps.items() if learner is not None}


def _survivors(race: Race, searches: list["_Search"], is_finish: bool) -> list["_Search"]:
    """Return the searches that are worth another stage, or after the last one all their members."""
    entrants = [search.as_entrant() for search in searches]
    targets, weights = searches[0].scored_outcomes()
    return list(compress(searches, race.survivors(entrants, targets, weights, is_finish)))


def _trial_members(rows: int, bags: Bags) -> int:
    """Return how many members judge a candidate, or 0 if no row is out of bag to judge it on."""
    if bags.counts.all():
        return 0
    if rows <= FEW_ROWS:
        return min(bags.n_members, _TRIALS_FOR_FEW_ROWS)
    if rows <= MANY_ROWS:
        return min(bags.n_members, _TRIALS)
    return min(bags.n_members, _TRIALS_FOR_MANY_ROWS)


@dataclass
class _Counter:
    """Counts the fitted members for a progress bar."""

    progress: Progress | None
    total: int  # at most
    done: int = 0

    def follow(self, fits: Iterator[None]) -> None:
        """Wait for each member, and report the new count."""
        for _ in fits:
            self.done += 1
            if self.progress:
                self.progress(self.done, self.total)

    def skip_to(self, left: int) -> None:
        """Count as done all but so many members, since the rest turned out not to be needed."""
        self.done = self.total - left


class _Score(NamedTuple):
    """How a candidate does out of bag, with its scores at some scale."""

    loss: float
    inverse_temperature: float
    votes: Votes


@dataclass(eq=False)
class _Search:
    """The state of one recipe's search: its best learner so far, and the candidates' members."""

    recipe: Recipe
    job: Job
    best: Learner
    members: dict[Learner, list[FittedMember]] = field(default_factory=dict)
    best_score: _Score | None = None  # from its trial members

    def n_fitted(self, learner: Learner) -> int:
        """Return how many members have been fitted with a learner."""
        return len(self.members.get(learner, ()))

    def most_fits(self, first_stage: int, trials: int) -> int:
        """Return how many members are left to fit at most, from a stage of the search on."""
        stages = self.recipe.stages[first_stage:]
        steps = sum(len(ladder) for stage in stages for ladder in stage.ladders)
        return trials * steps + self.job.bags.n_members - self.n_fitted(self.best)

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


def _start_searches(
    pool: Parallel, data: TrainingSet, recipes: Sequence[Recipe], bags: Bags, seed: int
) -> list[_Search]:
    """Compute each recipe's representation of the rows, and return a search for each."""
    targets = data.target.matrix(data.y)
    rng = np.random.default_rng(seed)
    design = with_term_scores(data, fit_design(data), resampling_units(data), rng)
    sources = pool(
        delayed(recipe.representation)(data, design, np.random.default_rng([seed, position]))
        for position, recipe in enumerate(recipes)
    )
    cells_as_if_new = as_if_new(data, design.cells)
    later_rows = bags.later.data.rows[bags.scored] if bags.later else None
    searches = []
    for position, (recipe, source) in enumerate(zip(recipes, list(sources), strict=True)):
        judged = source.of_other_rows(data.schema, later_rows)
        if judged is None:
            has_own_cells = source.cells is not design.cells
            judged = (source.cells if has_own_cells else cells_as_if_new, source.features)
        job = Job(
            data,
            targets,
            bags,
            source,
            unlabelled=source.of_other_rows(data.schema, data.unlabelled),
            judged=judged,
            restarts=recipe.restarts,
            smoothed=recipe.smoothed,
            seed=(seed, position),
        )
        searches.append(_Search(recipe, job, recipe.learner))
    return searches


def _fit_missing_members(
    pool: Parallel, candidates: Mapping[_Search, Learner], members: int
) -> Iterator[None]:
    """Fit members until each search's candidate has `members` of them.

    The members are stored in their search. Yield once as each is fitted.
    """
    tasks = [
        (search, learner, index)
        for search, learner in candidates.items()
        for index in range(search.n_fitted(learner), members)
    ]
    results = pool(
        delayed(fit_member)(search.job, [learner], index) for search, learner, index in tasks
    )
    for (search, learner, _), (member,) in zip(tasks, results, strict=True):
        search.members.setdefault(learner, []).append(member)
        yield
