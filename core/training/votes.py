"""Members' answers on the rows that their replicas left out."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.ensembles import Link
from demur.core.kernels.program import LINKS, apply_link


def linked(scores: Floats, link: Link, sharpness: float) -> Floats:
    """Scores [outputs, ...] as probabilities or values, exactly as serving computes them."""
    flat = np.array(scores.reshape(len(scores), -1), np.float32, order="C")
    apply_link(flat, LINKS.index(link), np.float32(sharpness), np.empty(flat.shape[1], np.float32))
    return flat.reshape(scores.shape)


@dataclass(frozen=True)
class Votes:
    values: Floats  # [outputs, members, rows]; meaningless where in bag
    out_of_bag: Flags  # [members, rows]

    @cached_property
    def counts(self) -> Floats:
        return np.asarray(self.out_of_bag.sum(axis=0), np.float32)

    @cached_property
    def mean(self) -> Floats:
        """[outputs, rows]"""
        total = np.einsum("kbi,bi->ki", self.values, self.out_of_bag.astype(np.float32))
        return np.asarray(total / np.maximum(self.counts, 1))

    def deviations(self) -> Floats:
        return np.asarray((self.values - self.mean[:, None]) * self.out_of_bag)

    def spread(self) -> Floats:
        """The members' variance, summed over outputs, for each row."""
        deviations = self.deviations()
        squares = np.einsum("kbi,kbi->i", deviations, deviations)
        return np.asarray(squares / np.maximum(self.counts - 1, 1))

    def excess(self, members: int) -> Floats:
        """The share of a row's `spread` that having `members` votes would take off its loss."""
        return np.asarray(1 / np.maximum(self.counts, 1) - 1 / members)

    def loss(self, targets: Floats, weights: Floats, members: int) -> float:
        """The squared (Brier) loss that an ensemble of `members` would have, by the 1/Q law."""
        losses = np.square(self.mean - targets.T).sum(axis=0) - self.spread() * self.excess(members)
        weights = weights * (self.counts >= 2)
        return float(weights @ losses / max(weights.sum(), 1e-9))

    def served_spread(self) -> Floats:
        """`spread`, moved to the distribution that it will have when all members vote.

        A variance from few members is noisy, which stretches its distribution. Using half of them
        shows by how much; extrapolating in 1 / (members - 1) takes the stretch out again.
        """
        spread, enough = self.spread(), self.counts >= 4
        if enough.mean() < 0.5:
            return spread
        half = Votes(self.values, self.out_of_bag & (self.out_of_bag.cumsum(axis=0) % 2 == 1))
        noise, more = (np.mean(1 / (votes.counts[enough] - 1)) for votes in (self, half))
        ahead = (noise - 1 / (len(self.out_of_bag) - 1)) / (more - noise)
        levels = np.linspace(0.02, 0.98, 17)
        ours, halved = (
            np.quantile(np.log(s[enough] + 1e-20), levels) for s in (spread, half.spread())
        )
        moved = np.maximum.accumulate(ours + ahead * (ours - halved))
        return np.asarray(spread * np.exp(np.interp(np.log(spread + 1e-20), ours, moved - ours)))
