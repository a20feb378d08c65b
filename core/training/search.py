"""Train ensembles on shared replicas, choosing each one's settings by its out-of-bag loss (BEN)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.optimize import minimize_scalar
from threadpoolctl import threadpool_limits

from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.base import Profile
from demur.core.ensembles.trained import Trained
from demur.core.free_text.fitting import with_term_scores
from demur.core.learners.base import Learner
from demur.core.representations.base import Representation
from demur.core.representations.design import fit_design
from demur.core.representations.supervised import as_if_new
from demur.core.training.members import Bags, Job, Outcome, fit_member
from demur.core.training.splits import resampling_units
from demur.core.training.votes import Votes, linked

Progress = Callable[[int, int], None]  # members fitted so far, and in all
Stage = Sequence[Mapping[str, Any]]

FEW_ROWS, MANY_ROWS = 1000, 5000


@dataclass(frozen=True)
class Recipe:
    """Each of `stages` lists changes to the learner; the best one is kept for the next stage."""

    label: str
    representation: Representation
    learner: Learner
    stages: Sequence[Stage] = ()
    restarts: int = 1
    prior: float = 1.0  # its relative weight in the committee before any evidence
    smoothed: bool = False  # whether each drawn row is moved by the smoothed bootstrap's kernel
    inverse_temperature: float | None = None  # if it is not to be set out of bag


class Fitted(NamedTuple):
    ensemble: Trained
    votes: Votes  # on `Bags.scored`
    learner: Learner  # with the settings that the search chose


@dataclass
class _Search:
    recipe: Recipe
    job: Job
    learner: Learner
    outcomes: dict[Learner, list[Outcome]] = field(default_factory=dict)

    def candidates(self, stage: int) -> list[Learner]:
        changes = self.recipe.stages[stage] if stage < len(self.recipe.stages) else []
        options = [replace(self.learner, **change) for change in changes]
        return list(dict.fromkeys([self.learner, *options])) if options else []

    def judge(self, learner: Learner) -> tuple[float, float, Votes]:
        """The loss, the inverse_temperature and the votes of the members fitted so far."""
        job, outcomes = self.job, self.outcomes[learner]
        rows, link = job.bags.scored, learner.link(job.data.target)
        scores = np.concatenate([outcome.scores for outcome in outcomes], axis=2)
        out_of_bag = job.bags.voters(slice(len(outcomes)))
        data = job.bags.later.data if job.bags.later else job.data
        targets, weights = data.target.matrix(data.y[rows]), data.weights[rows]

        def trial(log_scale: float) -> tuple[float, float, Votes]:
            inverse_temperature = float(np.exp(log_scale))
            votes = Votes.of(linked(scores, link, inverse_temperature).mean(axis=1), out_of_bag)
            return votes.loss(targets, weights, len(job.bags.counts)), inverse_temperature, votes

        if self.recipe.inverse_temperature is not None:
            return trial(np.log(self.recipe.inverse_temperature))
        if learner.calibrated or link != "softmax":
            return trial(0.0)
        best = minimize_scalar(
            lambda s: trial(s)[0] + 1e-4 * (s - 1.5) ** 2, bounds=(0, 3), options={"xatol": 0.1}
        )
        return trial(best.x)

    def keep_best(self, learners: list[Learner]) -> None:
        if learners:
            self.learner = min(learners, key=lambda learner: self.judge(learner)[0])
            self.outcomes = {self.learner: self.outcomes[self.learner]}

    def finish(self) -> Fitted:
        job, learner = self.job, self.learner
        _, inverse_temperature, votes = self.judge(learner)
        settings = {k: str(v) if isinstance(v, tuple) else v for k, v in asdict(learner).items()}
        settings |= {"representation": self.recipe.label, "learner": type(learner).__name__.lower()}
        ensemble = Trained(
            job.data.schema,
            job.data.target,
            Profile.unknown(),
            job.source.view,
            job.source.steps,
            tuple(outcome.member for outcome in self.outcomes[learner]),
            learner.link(job.data.target),
            inverse_temperature,
            settings,
        )
        return Fitted(ensemble.folded(), votes, learner)


def train_ensembles(
    data: TrainingSet,
    recipes: Sequence[Recipe],
    bags: Bags,
    seed: int,
    n_jobs: int | None = -1,
    progress: Progress | None = None,
) -> list[Fitted]:
    """All recipes advance a stage at a time, so that every core has work until the end."""
    members = len(bags.counts)
    trials = min(members, _trial_members(len(data))) if (bags.counts == 0).any() else 0
    total = sum(members + trials * sum(map(len, recipe.stages)) for recipe in recipes)
    done = 0

    def fit(options: list[list[Learner]], count: int) -> None:
        nonlocal done
        for fitted in _fill(pool, searches, options, count):
            done += fitted
            if progress:
                progress(done, total)

    with threadpool_limits(1), Parallel(n_jobs, prefer="threads", return_as="generator") as pool:
        searches = _begin(pool, data, recipes, bags, seed)
        for stage in range(max(len(recipe.stages) for recipe in recipes) if trials else 0):
            options = [search.candidates(stage) for search in searches]
            fit(options, trials)
            for search, learners in zip(searches, options, strict=True):
                search.keep_best(learners)
        done = total - sum(members - len(s.outcomes.get(s.learner, ())) for s in searches)
        fit([[search.learner] for search in searches], members)
        return [search.finish() for search in searches]


def _trial_members(rows: int) -> int:
    """More for few rows, where a trial is cheap and its loss noisy."""
    return 12 if rows <= FEW_ROWS else 6 if rows <= MANY_ROWS else 4


def _begin(
    pool: Parallel, data: TrainingSet, recipes: Sequence[Recipe], bags: Bags, seed: int
) -> list[_Search]:
    targets, rng = data.target.matrix(data.y), np.random.default_rng(seed)
    design = with_term_scores(data, fit_design(data), resampling_units(data), rng)
    sources = pool(
        delayed(recipe.representation)(data, design, np.random.default_rng([seed, k]))
        for k, recipe in enumerate(recipes)
    )
    searches, cells = [], as_if_new(data, design.cells)
    for k, (recipe, source) in enumerate(zip(recipes, list(sources), strict=True)):
        extra = source.of_other_rows(data.schema, data.unlabelled)
        later = source.of_other_rows(data.schema, bags.later and bags.later.data.rows[bags.scored])
        own = (recipe.restarts, recipe.smoothed, (seed, k))
        judged = later or (cells if source.cells is design.cells else source.cells, source.features)
        job = Job(data, targets, bags, source, extra, judged, *own)
        searches.append(_Search(recipe, job, recipe.learner))
    return searches


def _fill(
    pool: Parallel, searches: list[_Search], options: list[list[Learner]], members: int
) -> Iterator[int]:
    """Fit whichever of the first `members` members each learner lacks; yields as they finish."""
    tasks = []
    for (search, learners), index in product(zip(searches, options, strict=True), range(members)):
        lacking = [one for one in learners if len(search.outcomes.get(one, ())) <= index]
        if lacking:
            tasks.append((search, lacking, index))
    results = pool(
        delayed(fit_member)(search.job, lacking, index) for search, lacking, index in tasks
    )
    for (search, lacking, _), outcomes in zip(tasks, results, strict=True):
        for learner, outcome in zip(lacking, outcomes, strict=True):
            search.outcomes.setdefault(learner, []).append(outcome)
        yield len(lacking)
