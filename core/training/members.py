"""Fit one member on its replica, and take its answers on the rows that it left out."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.datasets.training_set import TrainingSet
from demur.core.ensembles.directions import of_features
from demur.core.ensembles.steps import Member, Step, apply_steps
from demur.core.learners.base import Learner, Replica
from demur.core.representations.base import Represented
from demur.core.training.bootstraps import smoothed

# A member has a stream of random numbers for each purpose. Its supervised steps take the low ones.
_SMOOTHING_STREAM = 99
_LEARNER_STREAM = 100


class LaterRows(NamedTuple):
    """The rows that a backtest scores, which come after those that its members train on."""

    data: TrainingSet  # the whole record, in which `Bags.scored` counts
    voters: Flags  # [members, scored]: whether the member left out the row's group


class Bags(NamedTuple):
    """The rows that each member trains on, and those that it is judged on.

    All the ensembles of a model share them, so that their answers can be compared and blended.
    """

    counts: Ints  # [members, rows]: how often the member drew the row
    scored: Ints  # the positions of the rows on which out-of-bag answers are taken
    targets: Floats | None = None  # [members, rows, outputs], if each member has its own
    later: LaterRows | None = None  # in a backtest

    @property
    def n_members(self) -> int:
        """The number of members in each ensemble."""
        return len(self.counts)

    def voters(self, members: int | slice) -> Flags:
        """Say which scored rows a member may vote on, as [scored], or as [members, scored]."""
        if self.later:
            return np.asarray(self.later.voters[members])
        return np.asarray(self.counts[members][..., self.scored] == 0)


class FittedMember(NamedTuple):
    """A member, with its answers before the link is applied."""

    member: Member
    scores: Floats  # [outputs, restarts, the scored rows that it left out]


@dataclass(frozen=True)
class Job:
    """All that a worker needs to fit any member of one ensemble, in this process or another."""

    data: TrainingSet
    targets: Floats  # [rows, outputs]
    bags: Bags
    source: Represented  # the training rows in the ensemble's representation
    unlabelled: tuple[Floats, Floats] | None  # the cells and features of any unlabelled rows
    # The cells and features that members answer: of the scored rows in a backtest, else of all.
    judged: tuple[Floats, Floats]
    restarts: int
    smoothed: bool
    seed: tuple[int, int]  # the training's seed, and the ensemble's position

    def generator(self, member_index: int, stream: int) -> np.random.Generator:
        """Return random numbers that are the member's own, so any schedule gives one result."""
        return np.random.default_rng([*self.seed, member_index, stream])


class Trainee(NamedTuple):
    """A member's rows as its learner reads them. Every learner that is tried can share them."""

    member_index: int
    supervised_steps: tuple[Step, ...]
    replica: Replica
    left_out: tuple[Floats, Floats]  # the cells and inputs of the rows that it may vote on


def prepare_member(job: Job, index: int) -> Trainee:
    """Do all for the member at `index` that does not depend on its learner."""
    steps, replica = _prepare_replica(job, index)
    return Trainee(index, tuple(steps), replica, _left_out_rows(job, index, steps))


def fit_member(job: Job, learner: Learner, trainee: Trainee) -> FittedMember:
    """Fit a member with a learner, and score the rows that it left out."""
    # Every learner gets the same random numbers, so that luck does not choose between them.
    rng = job.generator(trainee.member_index, _LEARNER_STREAM)
    restarts = tuple(learner.fit(trainee.replica, rng) for _ in range(job.restarts))
    scores = np.stack([apply_steps(steps, *trainee.left_out).T for steps in restarts], axis=1)
    return FittedMember(Member(trainee.supervised_steps, restarts), scores)


def _prepare_replica(job: Job, index: int) -> tuple[list[Step], Replica]:
    """Fit the steps of the representation that read labels, on the rows of the member at `index`.

    Return those steps, and the replica that the member's learner is to train on.
    """
    data = job.data
    targets = job.targets if job.bags.targets is None else job.bags.targets[index]
    counts = job.bags.counts[index]
    replica = Replica(job.source.features, targets, data.weights, counts, data.target)
    steps: list[Step] = []
    for fit_supervised in job.source.supervised:
        new_steps, features = fit_supervised(data, replica, job.generator(index, len(steps)))
        steps.extend(new_steps)
        replica = replica._replace(features=features)
    if (columns := job.source.column_directions) is not None:
        directions = of_features(job.source.view, (*job.source.steps, *steps), columns)
        replica = replica._replace(directions=directions)
    if job.unlabelled is not None:
        cells, features = job.unlabelled
        replica = replica._replace(unlabelled=apply_steps(steps, cells, features))
    if job.smoothed:
        replica = smoothed(replica, job.generator(index, _SMOOTHING_STREAM))
    return steps, replica


def _left_out_rows(job: Job, index: int, supervised_steps: list[Step]) -> tuple[Floats, Floats]:
    """Return the cells and the learner's inputs for the rows that a member may vote on."""
    may_vote = job.bags.voters(index)
    rows = np.flatnonzero(may_vote) if job.bags.later else job.bags.scored[may_vote]
    all_cells, all_features = job.judged
    # A learner's own steps read no cells, so without supervised steps they need not be copied.
    cells = all_cells[rows] if supervised_steps else np.empty((len(rows), 0))
    return cells, apply_steps(supervised_steps, cells, all_features[rows])
