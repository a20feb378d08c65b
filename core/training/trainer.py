"""Train several ensembles side by side on shared replicas, from the search onwards."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import numpy as np
from joblib import Parallel, delayed
from threadpoolctl import threadpool_limits

from demur.core.datasets.training_set import TrainingSet
from demur.core.free_text.fitting import with_term_scores
from demur.core.learners.base import Learner
from demur.core.representations.base import Represented
from demur.core.representations.design import fit_design
from demur.core.representations.supervised import as_if_new
from demur.core.training.members import Bags, Job
from demur.core.training.race import Field, Race
from demur.core.training.search import Fitted, Recipe, Search
from demur.core.training.shape import FEW_ROWS, MANY_ROWS
from demur.core.training.splits import resampling_units

Progress = Callable[[int, int], None]  # takes the members fitted so far, and those in all

# The members that judge a candidate. With few rows a trial is cheap, and its loss is noisy.
_TRIALS_FOR_FEW_ROWS = 12
_TRIALS = 6
_TRIALS_FOR_MANY_ROWS = 4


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

    A `race` decides whether the reserves are tried, which ensembles are dropped on the way, and how
    many members the rest need. Only those are returned.
    """
    members = bags.n_members
    trials = _trial_members(len(data), bags)
    if not trials:
        race = None
    reserves = [k for k, recipe in enumerate(recipes) if race and recipe.is_reserve]
    starters = [k for k in range(len(recipes)) if k not in reserves]
    most_fits = sum(members + trials * recipe.steps for recipe in recipes)
    with threadpool_limits(1), Parallel(n_jobs, prefer="threads", return_as="generator") as pool:
        trainer = _Trainer(pool, _Counter(progress, most_fits), trials, race)
        start = _starter(pool, data, recipes, bags, seed)
        searches = trainer.tune(start(starters))
        if race and reserves and race.needs_reserves(_field_of(searches), members):
            # They race among themselves, since untuned they would all lose to the starters.
            searches += trainer.tune(start(reserves))
        if race:
            searches = list(compress(searches, race.finishers(_field_of(searches))))
            members = max(trials, race.members_needed(_field_of(searches), bags))
        trainer.complete(searches, members)
    return sorted((search.finish() for search in searches), key=lambda fitted: fitted.position)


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


@dataclass(frozen=True)
class _Trainer:
    """Fits the members of several searches side by side, so that every core has work."""

    pool: Parallel
    counter: _Counter
    trials: int  # the members that judge a candidate
    race: Race | None

    def tune(self, searches: list[Search]) -> list[Search]:
        """Take searches through their stages. Return those that kept up in any race."""
        if not self.trials:
            return searches
        n_stages = max(len(search.recipe.stages) for search in searches)
        if self.race:  # it needs trial members even of a recipe that has nothing to try
            n_stages = max(n_stages, 1)
        for stage in range(n_stages):
            climbs = {search: search.climb(stage) for search in searches}
            while candidates := _next_candidates(climbs):
                self.counter.follow(_fit_missing_members(self.pool, candidates, self.trials))
            if self.race:
                searches = list(compress(searches, self.race.contenders(_field_of(searches))))
        return searches

    def complete(self, searches: list[Search], members: int) -> None:
        """Fit the members that each search's best learner still lacks."""
        winners = {search: search.best for search in searches}
        self.counter.skip_to(sum(members - search.n_fitted(search.best) for search in searches))
        self.counter.follow(_fit_missing_members(self.pool, winners, members))


def _next_candidates(
    climbs: Mapping[Search, Iterator[Learner]],
) -> dict[Search, Learner]:
    """Advance each search by a step, and return the learner that each still climbing tries."""
    steps = {search: next(climb, None) for search, climb in climbs.items()}
    return {search: learner for search, learner in steps.items() if learner is not None}


def _field_of(searches: list[Search]) -> Field:
    """Return what the race needs to know of the searches' best learners so far."""
    return Field([search.as_entrant() for search in searches], *searches[0].scored_outcomes())


def _starter(
    pool: Parallel, data: TrainingSet, recipes: Sequence[Recipe], bags: Bags, seed: int
) -> Callable[[list[int]], list[Search]]:
    """Fit the design matrix. Return a function that starts the recipes at some positions on it."""
    targets = data.target.matrix(data.y)
    rng = np.random.default_rng(seed)
    design = with_term_scores(data, fit_design(data), resampling_units(data), rng)
    cells_as_if_new = as_if_new(data, design.cells)
    later_rows = bags.later.data.rows[bags.scored] if bags.later else None

    def search_on(source: Represented, position: int) -> Search:
        """Return the search of one recipe, given the training rows in its representation."""
        recipe = recipes[position]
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
        return Search(recipe, job, recipe.learner)

    def start(positions: list[int]) -> list[Search]:
        """Compute those recipes' representations of the rows, and return a search for each."""
        sources = pool(
            delayed(recipes[k].representation)(data, design, np.random.default_rng([seed, k]))
            for k in positions
        )
        return [search_on(source, k) for k, source in zip(positions, list(sources), strict=True)]

    return start


def _fit_missing_members(
    pool: Parallel, candidates: Mapping[Search, Learner], members: int
) -> Iterator[None]:
    """Fit members until each search's candidate has `members` of them.

    The members are stored in their search. Yield once as each is fitted.
    """
    tasks = [
        (search, learner, index)
        for search, learner in candidates.items()
        for index in range(search.n_fitted(learner), members)
    ]
    results = pool(delayed(search.fit)(learner, index) for search, learner, index in tasks)
    for (search, learner, _), member in zip(tasks, results, strict=True):
        search.members.setdefault(learner, []).append(member)
        yield
