"""Decide which of the default ensembles are worth more work, from their first few members."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.training.committee import blend_weights, blended
from demur.core.training.members import Bags
from demur.core.training.votes import Votes

_LEAST_WEIGHT = 0.05  # a few members' votes give about so much to an ensemble by chance
# Where unlike ensembles all come this close to their committee's loss, the rest of it is noise.
_MOST_GAP_IF_NOISY = 0.05
_ALLOWED_EXCESS = 0.003  # of the committee's squared loss, for the members that it goes without
_FEWEST_VOTERS = 6  # on a row out of bag, on average; fewer would set the thresholds too roughly


class Entrant(NamedTuple):
    """An ensemble in the race, with its best settings so far."""

    family: type  # the class of its learner
    prior: float  # in the committee; 1 unless it is seldom a bad choice
    votes: Votes  # of its trial members
    loss: float


class Field(NamedTuple):
    """The ensembles in the race, and the rows that they are judged on."""

    entrants: Sequence[Entrant]
    targets: Floats  # [rows, outputs]
    row_weights: Floats

    def weights(self) -> Floats:
        """Return the weight that each entrant would have in a committee."""
        prior = np.array([entrant.prior for entrant in self.entrants])
        votes = [entrant.votes for entrant in self.entrants]
        return blend_weights(votes, self.targets, self.row_weights, prior / prior.sum())

    def committee(self) -> Votes:
        """Return the votes of that committee."""
        return blended([entrant.votes for entrant in self.entrants], self.weights())

    def places(self) -> Ints:
        """Return, for each entrant, how many of its family have a lower loss."""
        return np.array(
            [
                sum(other.family is one.family and other.loss < one.loss for other in self.entrants)
                for one in self.entrants
            ]
        )

    def worth_keeping(self, places: int) -> Flags:
        """Say which have a weight, a prior above the usual, or one of their family's `places`."""
        is_favoured = np.array([entrant.prior > 1 for entrant in self.entrants])
        return np.asarray((self.weights() > _LEAST_WEIGHT) | is_favoured | (self.places() < places))


class Race(NamedTuple):
    """The rules of a race. The places are for ensembles that stay without a weight."""

    places_while_tuning: int = 2  # in each family; a further stage may still put these ahead
    places_at_the_finish: int = 0
    may_stop_early: bool = True  # whether the ensembles may get fewer members than were drawn

    def contenders(self, field: Field) -> Flags:
        """Say which entrants are worth another stage of the search."""
        return field.worth_keeping(self.places_while_tuning)

    def finishers(self, field: Field) -> Flags:
        """Say which entrants are worth all their members."""
        return field.worth_keeping(self.places_at_the_finish)

    def needs_reserves(self, field: Field, members: int) -> bool:
        """Say whether the tuned entrants differ so much that other kinds may do better still."""
        blend_loss = field.committee().loss(field.targets, field.row_weights, members)
        mean_loss = np.mean([entrant.loss for entrant in field.entrants])
        return bool(mean_loss > (1 + _MOST_GAP_IF_NOISY) * blend_loss)

    def members_needed(self, field: Field, bags: Bags) -> int:
        """Return how many of the drawn members the committee needs.

        By the 1/Q law, Q members add 1/Q of their variance to the loss.
        """
        drawn, committee = bags.n_members, field.committee()
        if not self.may_stop_early or not committee.usable.any():
            return drawn
        variance = float(committee.spread()[committee.usable].mean())
        loss = committee.loss(field.targets, field.row_weights, drawn)
        allowed = _ALLOWED_EXCESS * max(loss, 0.0)
        for_loss = drawn * variance / (variance + drawn * allowed) if variance else 0.0
        for_variance = _FEWEST_VOTERS / np.mean(bags.counts == 0)
        return min(drawn, math.ceil(max(for_loss, for_variance)))
