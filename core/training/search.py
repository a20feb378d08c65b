"""Train ensembles on shared replicas, choosing each one's settings by its out-of-bag loss (BEN)."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from itertools import product
from typing import Any, NamedTuple

import numpy as np
from joblib import Parallel, delayed
from scipy.optimize import minimize_scalar
from threadpoolctl import threadpool_limits

from demur.core.arrays import Floats, Ints
from demur.core.ensembles import Member, Profile, Trained
from demur.core.representations.base import Representation, Represented, fit_design
from demur.core.steps import apply_steps
from demur.core.training.bootstraps import smoothed
from demur.core.training.data import TrainingSet
from demur.core.training.learners import Learner, Replica
from demur.core.training.votes import Votes, linked

Progress = Callable[[int, int], None]  # members fitted so far, and in all
Stage = Sequence[Mapping[str, Any]]

FEW_ROWS = 1000
_TRIAL_MEMBERS = 6  # twice as many for few rows, where a trial is cheap and its loss noisy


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


class Bags(NamedTuple):
    counts: Ints  # [members, rows]
    scored: Ints  # the rows on which out-of-bag answers are taken
    targets: Floats | None = None  # [members, rows, outputs], if each member has its own


class Fitted(NamedTuple):
    ensemble: Trained
    votes: Votes  # on `Bags.scored`
    learner: Learner  # with the settings that the search chose


class _Outcome(NamedTuple):
    member: Member
    scores: Floats  # [outputs, restarts, scored rows]; zero where in bag


@dataclass(frozen=True)
class _Job:
    """All that a worker needs, in this process or another."""

    data: TrainingSet
    targets: Floats
    bags: Bags
    source: Represented
    unlabelled: tuple[Floats, Floats] | None  # cells and features, as in `source`
    restarts: int
    smoothed: bool
    seed: tuple[int, int]


@dataclass
class _Search:
    recipe: Recipe
    job: _Job
    learner: Learner
    outcomes: dict[Learner, list[_Outcome]] = field(default_factory=dict)

    def candidates(self, stage: int) -> list[Learner]:
        changes = self.recipe.stages[stage] if stage < len(self.recipe.stages) else []
        options = [replace(self.learner, **change) for change in changes]
        return list(dict.fromkeys([self.learner, *options])) if options else []

    def judge(self, learner: Learner) -> tuple[float, float, Votes]:
        """The loss, the sharpness and the votes of the members fitted so far."""
        job, outcomes = self.job, self.outcomes[learner]
        rows, link = job.bags.scored, learner.link(job.data.target.regression)
        scores = np.stack([outcome.scores for outcome in outcomes], axis=2)
        out_of_bag = job.bags.counts[: len(outcomes), rows] == 0
        targets, weights = job.targets[rows], job.data.weights[rows]

        def trial(log_sharpness: float) -> tuple[float, float, Votes]:
            sharpness = float(np.exp(log_sharpness))
            votes = Votes(linked(scores, link, sharpness).mean(axis=1), out_of_bag)
            return votes.loss(targets, weights, len(job.bags.counts)), sharpness, votes

        if learner.calibrated or link != "softmax":
            return trial(0.0)
        best = minimize_scalar(
            lambda s: trial(s)[0] + 1e-4 * (s - 1.5) ** 2, bounds=(0, 3), options={"xatol": 0.1}
        )
        return trial(best.x)

    def finish(self) -> Fitted:
        job, learner = self.job, self.learner
        _, sharpness, votes = self.judge(learner)
        settings = {k: str(v) if isinstance(v, tuple) else v for k, v in asdict(learner).items()}
        ensemble = Trained(
            job.data.schema,
            job.data.target,
            Profile.unknown(),
            job.source.view,
            job.source.steps,
            tuple(outcome.member for outcome in self.outcomes[learner]),
            learner.link(job.data.target.regression),
            sharpness,
            {"representation": self.recipe.label, "learner": type(learner).__name__.lower()}
            | settings,
        )
        return Fitted(ensemble, votes, learner)


def _fit_member(job: _Job, learners: Sequence[Learner], index: int) -> list[_Outcome]:
    """Member `index` under each learner. Its seed is its own, so any schedule gives one result."""
    data, source, counts = job.data, job.source, job.bags.counts[index]
    regression = data.target.regression
    targets = job.targets if job.bags.targets is None else job.bags.targets[index]
    replica = Replica(source.features, targets, data.weights, counts, regression, source.landmarks)
    own: list[Any] = []
    for fit in source.supervised:
        steps, features = fit(data, replica, np.random.default_rng([*job.seed, index, len(own)]))
        own, replica = [*own, *steps], replica._replace(features=features)
    if job.unlabelled is not None:
        replica = replica._replace(unlabelled=apply_steps(own, *job.unlabelled))
    if job.smoothed:
        replica = smoothed(replica, np.random.default_rng([*job.seed, index, 99]))
    left_out = counts[job.bags.scored] == 0
    rows = job.bags.scored[left_out]
    cells = source.cells[rows] if own else np.empty((len(rows), 0))
    unseen = apply_steps(own, cells, source.features[rows])
    outcomes = []
    for learner in learners:
        rng = np.random.default_rng([*job.seed, index, 100])
        chains = tuple(learner.fit(replica, rng) for _ in range(job.restarts))
        scores = np.zeros((data.target.outputs, len(chains), len(left_out)), np.float32)
        for restart, chain in enumerate(chains):
            scores[:, restart, left_out] = apply_steps(chain, cells, unseen).T
        outcomes.append(_Outcome(Member(tuple(own), chains), scores))
    return outcomes


def _represent(data: TrainingSet, design: Represented, recipe: Recipe, seed: Any) -> Represented:
    return recipe.representation(data, design, np.random.default_rng(seed))


def _unlabelled(data: TrainingSet, source: Represented) -> tuple[Floats, Floats] | None:
    if data.unlabelled is None:
        return None
    cells = data.unlabelled if source.view is None else source.view.apply(data.unlabelled)
    cells = np.ascontiguousarray(cells, np.float64)
    return cells, apply_steps(source.steps, cells)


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
    wanted = 2 * _TRIAL_MEMBERS if len(data) <= FEW_ROWS else _TRIAL_MEMBERS
    trials = min(members, wanted) if (bags.counts == 0).any() else 0
    total = sum(members + trials * sum(map(len, recipe.stages)) for recipe in recipes)
    done = 0
    with threadpool_limits(1), Parallel(n_jobs, prefer="threads", return_as="generator") as pool:
        design, targets = fit_design(data), data.target.matrix(data.y)
        sources = pool(
            delayed(_represent)(data, design, r, [seed, k]) for k, r in enumerate(recipes)
        )
        searches = [
            _Search(
                r,
                _Job(
                    data,
                    targets,
                    bags,
                    source,
                    _unlabelled(data, source),
                    r.restarts,
                    r.smoothed,
                    (seed, k),
                ),
                r.learner,
            )
            for k, (r, source) in enumerate(zip(recipes, list(sources), strict=True))
        ]
        for stage in range(max(len(recipe.stages) for recipe in recipes) if trials else 0):
            options = [search.candidates(stage) for search in searches]
            for count in _fill(pool, searches, options, trials):
                done += count
                if progress:
                    progress(done, total)
            for search, learners in zip(searches, options, strict=True):
                if learners:
                    search.learner = min(learners, key=lambda option: search.judge(option)[0])
                    search.outcomes = {search.learner: search.outcomes[search.learner]}
        done = total - sum(members - len(s.outcomes.get(s.learner, ())) for s in searches)
        for count in _fill(pool, searches, [[search.learner] for search in searches], members):
            done += count
            if progress:
                progress(done, total)
        return [search.finish() for search in searches]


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
        delayed(_fit_member)(search.job, lacking, index) for search, lacking, index in tasks
    )
    for (search, lacking, _), outcomes in zip(tasks, results, strict=True):
        for learner, outcome in zip(lacking, outcomes, strict=True):
            search.outcomes.setdefault(learner, []).append(outcome)
        yield len(lacking)
