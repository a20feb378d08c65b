"""Decide which of the default ensembles are worth more work, from their first few members."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats
from demur.core.training.committee import blend_weights
from demur.core.training.votes import Votes

_LEAST_WEIGHT = 0.05  # a few members' votes give about so much to an ensemble by chance


class Entrant(NamedTuple):
    """An ensemble in the race, with its best settings so far."""

    family: type  # the class of its learner
    prior: float  # in the committee; 1 unless it is seldom a bad choice
    votes: Votes  # of its trial members
    loss: float


class Race(NamedTuple):
    """How many of each family of learners stay although the committee gives them no weight.

    An ensemble whose prior is above the usual always stays, since it is cheap or seldom bad.
    """

    places_while_tuning: int = 2  # a further stage may still put these ahead
    places_at_the_finish: int = 0

    def survivors(
        self, entrants: Sequence[Entrant], targets: Floats, row_weights: Floats, is_finish: bool
    ) -> Flags:
        """Say which entrants stay, given the scored rows' `targets` [rows, outputs] and weights."""
        prior = np.array([entrant.prior for entrant in entrants])
        votes = [entrant.votes for entrant in entrants]
        weights = blend_weights(votes, targets, row_weights, prior / prior.sum())
        places = self.places_at_the_finish if is_finish else self.places_while_tuning
        is_placed = _places_in_families(entrants) < places
        return np.asarray((weights > _LEAST_WEIGHT) | (prior > 1) | is_placed)


def _places_in_families(entrants: Sequence[Entrant]) -> Floats:
    """Return, for each entrant, how many of its family have a lower loss."""
    return np.array(
        [
            sum(other.family is entrant.family and other.loss < entrant.loss for other in entrants)
            for entrant in entrants
        ]
    )
