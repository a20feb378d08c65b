"""Equal rows get one answer when served, but many out of bag, where other members vote on each."""

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.rows import Rows
from demur.core.deciding.decision import Answers
from demur.core.model import Model

_LEAST_SHARE, _LEAST_ROWS = 0.04, 20  # fewer equal rows cannot move the reject rate by much
_PROBED = 400


def with_ties_kept(model: Model, seen: Answers, cells: Floats) -> Answers:
    """Rows that get the same served answer take it, so that no threshold is set inside their tie.

    Each keeps its out-of-bag label, so the error stays honest.
    """
    probed = model.scorer.local(Rows(cells[:: max(1, len(cells) // _PROBED)]))
    least = max(_LEAST_SHARE * len(cells), _LEAST_ROWS)
    if np.unique(probed.means[:, 0, 0], return_counts=True)[1].max() < least / 2 / len(cells) * len(
        probed.means
    ):
        return seen
    served = model.scorer.local(Rows(cells))
    _, ties, sizes = np.unique(served.means[:, 0], axis=0, return_inverse=True, return_counts=True)
    tied = sizes[ties] >= least
    means, variance = seen.means.copy(), np.where(tied[:, None], served.variance, seen.variance)
    if not model.target.regression:
        dealt = np.empty_like(means[tied])
        np.put_along_axis(dealt, means[tied].argsort(axis=2), np.sort(served.means[tied]), axis=2)
        means[tied] = dealt
    return seen._replace(means=means, variance=variance)
