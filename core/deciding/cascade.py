"""The cascade: cheap ensembles take the rows on which the committee would say the same."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import ClassVar, NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.deciding.answers import confidence, top_probabilities
from demur.core.deciding.policy import CLOSED, Policy
from demur.core.deciding.reference import Reference
from demur.core.ensembles.base import COMMITTEE, Ensemble, Parts
from demur.core.kernels.decision import accepts
from demur.core.tasks import Target

# Each stage makes the rows' probabilities less comparable, so it must save enough of the work left.
_MOST_STAGES = 3
_LEAST_SAVING = 0.15
_FEWEST_ROWS = 10  # a cut that rests on fewer says nothing of new rows
# What all the stages together may add to the committee's squared loss, and to its AURC.
_ALLOWED_DEVIATION = 0.01
_ALLOWED_MISPLACEMENT = 0.05
_ENCODING_COST = 5e7  # multiply-adds; about what a small encoder takes for a sentence
_LEAST_AURC = 0.001  # so that a committee which is nearly always sure still allows something


def with_cascade(
    policy: Policy,
    target: Target,
    reference: Reference,
    ensembles: Mapping[str, Ensemble],
    parts: Parts,
) -> Policy:
    """Put up to three ensembles before the committee, each where it saves the most work."""
    candidates = [name for name in policy.order if name != COMMITTEE]
    all_open = replace(policy, thresholds=policy.thresholds | dict.fromkeys(candidates, 0.0))
    comparison = _Comparison.of(all_open, target, reference, candidates)
    stages: list[str] = []
    saved = 0.0
    while len(stages) < min(_MOST_STAGES, len(candidates)):
        longer_cascades = [
            [*stages[:place], name, *stages[place:]]
            for name in candidates
            for place in range(len(stages) + 1)
            if name not in stages
        ]
        savings = [
            work_saved(comparison.try_cascade(cascade).wins, ensembles, parts)
            for cascade in longer_cascades
        ]
        if max(savings) < saved + _LEAST_SAVING * (1 - saved):
            break
        stages = longer_cascades[int(np.argmax(savings))]
        saved = max(savings)
    return replace(
        policy,
        order=(*stages, *(name for name in policy.order if name not in stages)),
        thresholds=policy.thresholds | dict.fromkeys(stages, 0.0),
        early=comparison.try_cascade(stages).cuts,
    )


def with_early_cuts(policy: Policy, target: Target, reference: Reference | None) -> Policy:
    """Set the cascade's cuts anew, for the committee's present threshold and floor.

    Without a reference nothing shows that they agree with the committee, so they take no rows.
    """
    stages = [name for name in policy.order if name in policy.early]
    if not stages or policy.strategy != "cra" or reference is None:
        return replace(policy, early=dict.fromkeys(stages, CLOSED))
    comparison = _Comparison.of(policy, target, reference, stages)
    return replace(policy, early=comparison.try_cascade(stages).cuts)


def work_saved(wins: Mapping[str, float], ensembles: Mapping[str, Ensemble], parts: Parts) -> float:
    """Return the share of the committee's cost that is spared if these ensembles go first.

    `wins` has them in order, each with the share of all rows that it takes. The committee reuses
    the votes of those that are its parts, and any embeddings.
    """
    committee = ensembles[COMMITTEE]
    full_cost = remaining_cost = committee.cost(parts)
    unpaid_encoding = _ENCODING_COST if committee.embeddings(parts) else 0.0
    full_cost += unpaid_encoding
    rows_left, spent = 1.0, 0.0
    for name, share in wins.items():
        cost = ensembles[name].cost(parts)
        spent += rows_left * cost
        if ensembles[name].embeddings(parts):
            spent += rows_left * unpaid_encoding
            unpaid_encoding = 0.0
        rows_left -= share
        if ensembles[name].digest in committee.part_digests:
            remaining_cost -= cost
    return 1 - (spent + rows_left * (remaining_cost + unpaid_encoding)) / full_cost


class _Trial(NamedTuple):
    """For each stage of a cascade: how sure it must be to take a row, and the share it takes."""

    cuts: dict[str, float]
    wins: dict[str, float]


class _Comparison(ABC):
    """Some ensembles' answers to the familiar reference rows, beside the committee's.

    Its arrays are [rows, ensembles], and the committee is the last ensemble.
    """

    allowed_disagreement: ClassVar[float]  # the share of rows that a stage may decide otherwise

    @staticmethod
    def of(
        policy: Policy, target: Target, reference: Reference, names: Sequence[str]
    ) -> "_Comparison":
        """Return the comparison of the named ensembles that suits the target's task."""
        comparisons = {"classification": _ComparisonOfClasses, "regression": _ComparisonOfValues}
        return comparisons[target.task](policy, target, reference, names)

    def __init__(
        self, policy: Policy, target: Target, reference: Reference, names: Sequence[str]
    ) -> None:
        answers = reference.answers([*names, COMMITTEE])
        familiar = ~(answers.unfamiliar & policy.guard)
        self._target = target
        self._weights = policy.weights(target)
        self._y = None if reference.outcomes is None else reference.y[familiar]
        self._means = answers.means[familiar]
        self._conf = confidence(answers.variance[familiar], target)
        self._top = top_probabilities(self._means, self._weights)
        self._committee_accepts: Flags = accepts(
            self._conf[:, -1], self._top[:, -1], policy.thresholds[COMMITTEE], policy.floor
        )

        # Taking a row does two harms: its answer deviates, and it sorts out of place.
        deviations = np.square(self._means - self._means[:, -1:]).sum(axis=2)
        self._harms = np.stack([deviations, self._misplacements()], axis=2)
        self._allowed_harm = np.array(
            [_ALLOWED_DEVIATION * self._committee_loss(), _ALLOWED_MISPLACEMENT]
        )
        self._agrees = self._committee_accepts[:, None] & self._same_answers()
        self._columns = {name: column for column, name in enumerate(names)}
        self._surest_rows = {}  # of each ensemble: those that pass its threshold, surest first
        for name, column in self._columns.items():
            rows = np.flatnonzero(self._conf[:, column] >= policy.thresholds[name])
            order = np.argsort(-self._sureness[rows, column], kind="stable")
            self._surest_rows[name] = rows[order]

    def try_cascade(self, stages: Sequence[str]) -> _Trial:
        """Let each stage in turn take as many of its surest rows as the allowances permit."""
        undecided = np.ones(len(self._means), np.bool_)
        allowed_harm = self._allowed_harm
        allowed_disagreements = self.allowed_disagreement * len(self._means)
        trial = _Trial(dict.fromkeys(stages, CLOSED), dict.fromkeys(stages, 0.0))
        for stage, name in enumerate(stages):
            column, rows = self._columns[name], self._surest_rows[name]
            rows = rows[undecided[rows]]
            sureness, agrees = self._sureness[rows, column], self._agrees[rows, column]
            harm = np.cumsum(self._harms[rows, column], axis=0)
            may_stop = agrees & (np.cumsum(~agrees) <= allowed_disagreements)
            # A stage leaves some of the allowance for those that follow it.
            may_stop &= (harm <= allowed_harm / (len(stages) - stage) ** 0.5).all(axis=1)
            may_stop &= np.diff(sureness, append=-1.0) < 0  # a cut cannot split a tie
            if may_stop[_FEWEST_ROWS - 1 :].any():
                last = int(np.flatnonzero(may_stop)[-1])
                trial.cuts[name] = float(sureness[last])
                trial.wins[name] = (last + 1) / len(undecided)
                undecided[rows[: last + 1]] = False
                allowed_harm = allowed_harm - harm[last]
        return trial

    @property
    @abstractmethod
    def _sureness(self) -> Floats:
        """The figure that a stage's cut applies to."""

    @abstractmethod
    def _same_answers(self) -> Flags:
        """Say where an ensemble's answer counts as the committee's."""

    @abstractmethod
    def _committee_loss(self) -> float:
        """Return the committee's summed squared loss, against which deviations are weighed."""

    @abstractmethod
    def _misplacements(self) -> Floats:
        """Return the share that each answer would add to the committee's AURC."""


class _ComparisonOfClasses(_Comparison):
    """A stage goes by its top probability, and must give the committee's label."""

    allowed_disagreement = 0.001

    @property
    def _sureness(self) -> Floats:
        return self._top

    def _same_answers(self) -> Flags:
        """Say where an ensemble gives the committee's label."""
        labels = (self._means * self._weights).argmax(axis=2)
        return np.asarray(labels == labels[:, -1:])

    def _committee_loss(self) -> float:
        """Return the Brier loss that the committee's own probabilities lead it to expect."""
        return float(np.sum(1 - np.square(self._means[:, -1]).sum(axis=1)))

    def _misplacements(self) -> Floats:
        """Return the share that each answer would add to the AURC, by sorting out of place.

        A row weighs in the AURC by the logarithm of its rank. Its risk is taken from the committee,
        because the few errors among easy rows would give a noisy one.
        """
        top = self._top
        ranks = 1 + np.searchsorted(np.sort(-top[:, -1]), -top)
        weights = -np.log(ranks / (len(top) + 1))
        area = np.sum((1 - top[:, -1]) * weights[:, -1]) + _LEAST_AURC * len(top)
        return np.asarray((top - top[:, -1:]) * (weights - weights[:, -1:]) / 2 / area)


class _ComparisonOfValues(_Comparison):
    """A stage goes by its CONF, and only its distance from the committee's value counts."""

    # A value near the threshold is little worse than any other, so more may be accepted.
    allowed_disagreement = 0.003

    @property
    def _sureness(self) -> Floats:
        return self._conf

    def _same_answers(self) -> Flags:
        """Count every value as the same answer, since its deviation is weighed as a harm."""
        return np.ones(self._conf.shape, np.bool_)

    def _committee_loss(self) -> float:
        """Return the committee's squared error on the rows it accepts, or 0 without outcomes."""
        if self._y is None:
            return 0.0
        losses = self._target.loss_of_means(self._means[:, -1], self._y)
        return float(np.sum(losses * self._committee_accepts))

    def _misplacements(self) -> Floats:
        """Return zeros, since values are not sorted by a probability."""
        return np.zeros(self._conf.shape)
