"""Restore the ties between rows that the served model cannot tell apart.

Such rows are accepted or rejected together. Out of bag, different members answer each of them, so
they seem to differ, and a threshold could be set among them that no served model can keep.
"""

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.rows import Rows
from demur.core.deciding.answers import Answers
from demur.core.scorer import Scorer
from demur.core.tasks import Classification, Target

_LEAST_TIED_SHARE = 0.04  # a smaller tie cannot move the reject rate by much
_FEWEST_TIED_ROWS = 20  # in a small table, fewer equal rows may well be chance
_PROBED_ROWS = 400  # enough to show a tie of that share, without scoring every row


def with_ties_restored(out_of_bag: Answers, rows: Rows, scorer: Scorer, target: Target) -> Answers:
    """Return the out-of-bag answers to `rows`, with the served answer for rows in a large tie.

    Each row keeps its out-of-bag label or value, so the error stays honest.
    """
    least_size = max(_LEAST_TIED_SHARE * len(rows), _FEWEST_TIED_ROWS)
    # The probe is only a sample, so half of the share is enough to look further.
    if _largest_tied_share(rows, scorer) < least_size / len(rows) / 2:
        return out_of_bag
    served = scorer.local(rows)
    _, tie_of_row, tie_sizes = np.unique(
        served.means[:, 0], axis=0, return_inverse=True, return_counts=True
    )
    tied = tie_sizes[tie_of_row] >= least_size
    variance = np.where(tied[:, None], served.variance, out_of_bag.variance)
    means = out_of_bag.means.copy()
    if isinstance(target, Classification):
        means[tied] = _ranked_like(served.means[tied], means[tied])
    return out_of_bag._replace(means=means, variance=variance)


def _largest_tied_share(rows: Rows, scorer: Scorer) -> float:
    """Return the largest share of a sample of the rows that get one answer from the leader."""
    # Positions make a contiguous copy, which the kernels need. A slice with a step would not.
    probed = scorer.local(rows[np.arange(0, len(rows), max(1, len(rows) // _PROBED_ROWS))])
    _, tie_sizes = np.unique(probed.means[:, 0, 0], return_counts=True)
    return float(tie_sizes.max() / len(probed.means))


def _ranked_like(probabilities: Floats, like: Floats) -> Floats:
    """Rearrange `probabilities` [rows, ensembles, classes] so that classes rank as in `like`."""
    result = np.empty_like(like)
    np.put_along_axis(result, like.argsort(axis=2), np.sort(probabilities), axis=2)
    return result
