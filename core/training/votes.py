"""Members' answers on the rows that their replicas left out, and the loss that they show."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.ensembles.trained import Link
from demur.core.kernels.votes import LINKS, apply_link

_FEWEST_VOTERS = 2  # a variance takes two votes
_LEAST_TOTAL_WEIGHT = 1e-9  # makes the loss 0 where no row has two votes


def linked(scores: Floats, link: Link, inverse_temperature: float) -> Floats:
    """Turn scores [outputs, ...] into probabilities or values, exactly as serving does."""
    flat = np.array(scores.reshape(len(scores), -1), np.float32, order="C")
    scratch = np.empty(flat.shape[1], np.float32)
    apply_link(flat, LINKS.index(link), np.float32(inverse_temperature), scratch)
    return flat.reshape(scores.shape)


@dataclass(frozen=True)
class Votes:
    """The out-of-bag answers of one ensemble's members.

    Only a few members vote on each row. To save memory, a row's votes are packed into its first
    slots, in the members' order.
    """

    values: Floats  # [outputs, slots, rows]
    out_of_bag: Flags  # [slots, rows]: whether the slot holds a vote
    members: int  # how many the ensemble has

    @classmethod
    def of(cls, answers: Floats, voters: Flags) -> "Votes":
        """Pack `answers` [outputs, votes], which list one member's votes after another's.

        `voters` [members, rows] says which rows each member voted on.
        """
        counts = voters.sum(axis=0)
        n_slots = max(int(counts.max()), 1)
        slot_of_vote = (voters.cumsum(axis=0) - 1)[voters]
        row_of_vote = np.nonzero(voters)[1]
        values = np.zeros((len(answers), n_slots, len(counts)), np.float32)
        values[:, slot_of_vote, row_of_vote] = answers
        return cls(
            values=values, out_of_bag=np.arange(n_slots)[:, None] < counts, members=len(voters)
        )

    @cached_property
    def counts(self) -> Floats:
        """The number of votes on each row, as [rows]."""
        return np.asarray(self.out_of_bag.sum(axis=0), np.float32)

    @property
    def usable(self) -> Flags:
        """Whether each row has votes enough for a variance, as [rows]."""
        return np.asarray(self.counts >= _FEWEST_VOTERS)

    @cached_property
    def mean(self) -> Floats:
        """The mean vote on each row, as [outputs, rows]. It is 0 where nobody voted."""
        total = np.einsum("kbi,bi->ki", self.values, self.out_of_bag.astype(np.float32))
        return np.asarray(total / np.maximum(self.counts, 1))

    def deviations(self) -> Floats:
        """Return each vote less its row's mean, as [outputs, slots, rows]. Empty slots get 0."""
        return np.asarray((self.values - self.mean[:, None]) * self.out_of_bag)

    def spread(self) -> Floats:
        """Return the sample variance of each row's votes, summed over the outputs, as [rows]."""
        deviations = self.deviations()
        squares = np.einsum("kbi,kbi->i", deviations, deviations)
        return np.asarray(squares / np.maximum(self.counts - 1, 1))

    def excess(self, members: int) -> Floats:
        """Return the share [rows] of `spread` by which `members` votes would lower a row's loss.

        This is the 1/Q law: the squared loss of the mean of Q votes includes 1/Q of their variance.
        """
        return np.asarray(1 / np.maximum(self.counts, 1) - 1 / members)

    def loss(self, targets: Floats, weights: Floats, members: int) -> float:
        """Return the mean squared (Brier) loss that an ensemble of `members` would have.

        `targets` are [rows, outputs], and `weights` [rows]. Only the usable rows count.
        """
        losses = np.square(self.mean - targets.T).sum(axis=0) - self.spread() * self.excess(members)
        weights = weights * self.usable
        return float(weights @ losses / max(weights.sum(), _LEAST_TOTAL_WEIGHT))

    def take(self, rows: Flags) -> "Votes":
        """Return the votes on some of the rows."""
        return replace(self, values=self.values[:, :, rows], out_of_bag=self.out_of_bag[:, rows])

    @staticmethod
    def join(parts: Sequence["Votes"], members: int) -> "Votes":
        """Put together the votes on several sets of rows, as those of an ensemble of `members`."""
        n_slots = max(len(part.out_of_bag) for part in parts)
        values, out_of_bag = [], []
        for part in parts:
            empty_slots = (0, n_slots - len(part.out_of_bag))
            values.append(np.pad(part.values, ((0, 0), empty_slots, (0, 0))))
            out_of_bag.append(np.pad(part.out_of_bag, (empty_slots, (0, 0))))
        return Votes(np.concatenate(values, axis=2), np.hstack(out_of_bag), members)

    def halved(self) -> "Votes":
        """Return a copy that keeps every other vote on each row."""
        is_odd_vote = self.out_of_bag.cumsum(axis=0) % 2 == 1
        return replace(self, out_of_bag=self.out_of_bag & is_odd_vote)
