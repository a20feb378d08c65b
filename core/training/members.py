"""Fit one member on its replica, and take its answers on the rows that it left out."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.steps import Member, apply_steps
from demur.core.learners.base import Learner, Replica
from demur.core.representations.base import Represented
from demur.core.training.bootstraps import smoothed


class Bags(NamedTuple):
    counts: Ints  # [members, rows]
    scored: Ints  # the rows on which out-of-bag answers are taken
    targets: Floats | None = None  # [members, rows, outputs], if each member has its own
    later: "Later | None" = None  # if `scored` are not among the rows that members train on

    def voters(self, members: int | slice) -> Flags:
        """Which of the scored rows those members may vote on."""
        if self.later:
            return np.asarray(self.later.voters[members])
        return np.asarray(self.counts[members][..., self.scored] == 0)


class Later(NamedTuple):
    data: TrainingSet  # that `scored` counts in
    voters: Flags  # [members, scored]


class Outcome(NamedTuple):
    member: Member
    scores: Floats  # [outputs, restarts, the scored rows that it left out]


@dataclass(frozen=True)
class Job:
    """All that a worker needs, in this process or another."""

    data: TrainingSet
    targets: Floats
    bags: Bags
    source: Represented
    unlabelled: tuple[Floats, Floats] | None  # cells and features, as in `source`
    judged: tuple[Floats, Floats]  # the same, of the scored rows of `bags.later` or else of all
    restarts: int
    smoothed: bool
    seed: tuple[int, int]


def fit_member(job: Job, learners: Sequence[Learner], index: int) -> list[Outcome]:
    """Member `index` under each learner. Its seed is its own, so any schedule gives one result."""
    data, source, counts = job.data, job.source, job.bags.counts[index]
    targets = job.targets if job.bags.targets is None else job.bags.targets[index]
    replica = Replica(source.features, targets, data.weights, counts, data.target)
    own: list[Any] = []
    for fit in source.supervised:
        steps, features = fit(data, replica, np.random.default_rng([*job.seed, index, len(own)]))
        own, replica = [*own, *steps], replica._replace(features=features)
    if job.unlabelled is not None:
        replica = replica._replace(unlabelled=apply_steps(own, *job.unlabelled))
    if job.smoothed:
        replica = smoothed(replica, np.random.default_rng([*job.seed, index, 99]))
    left_out = job.bags.voters(index)
    rows = np.flatnonzero(left_out) if job.bags.later else job.bags.scored[left_out]
    cells, features = job.judged
    cells = cells[rows] if own else np.empty((len(rows), 0))
    unseen = apply_steps(own, cells, features[rows])
    outcomes = []
    for learner in learners:
        rng = np.random.default_rng([*job.seed, index, 100])
        chains = tuple(learner.fit(replica, rng) for _ in range(job.restarts))
        scores = np.stack([apply_steps(chain, cells, unseen).T for chain in chains], axis=1)
        outcomes.append(Outcome(Member(tuple(own), chains), scores))
    return outcomes
