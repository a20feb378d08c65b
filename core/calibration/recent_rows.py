"""Find those of a service's latest labelled rows that speak for the rows to come.

Rows from before a change would dilute it, and the promise would be too good for what follows.
"""

import numpy as np
import scipy  # its submodules load on first use, so that predicting does not wait for them

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.rows import Rows
from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.predictor import Predictor
from demur.core.ranges import Clusters
from demur.core.tasks.decision import Decision

FEWEST_ROWS = 50  # on either side of a change; fewer set no threshold worth having
_LEAST_EVIDENCE = 6  # a log likelihood ratio; a steady series reaches it about once in fifty
_BLOCK_ROWS = 100  # that are tested together for having been trained on


def first_recent_row(
    predictor: Predictor, labelled: LabelledRows, decision: Decision, times: Floats
) -> int:
    """Return the position of the first row after the last change, and after any training rows.

    The rows are in the order of `times`, and `decision` is the model's on them. A change is one in
    how often it errs or rejects. It never lies within one request, since a file may be sorted.
    """
    target = predictor.target
    assert labelled.y is not None
    losses = target.loss(target.outcomes_of(decision), labelled.y)
    wrong = target.misses(losses, usual=losses)
    series = (wrong, wrong & ~decision.rejected, decision.rejected)
    request_starts = np.flatnonzero(np.diff(times)) + 1

    first = _end_of_training_rows(predictor, labelled.rows)
    while True:
        cuts = request_starts[request_starts >= first + FEWEST_ROWS]
        cuts = cuts[cuts <= len(times) - FEWEST_ROWS]
        if not len(cuts):
            return first
        groups = Clusters(labelled.clusters.groups).take(np.arange(first, len(times)))
        by_series = [_evidence_of_change(flags[first:], cuts - first, groups) for flags in series]
        evidence = np.max(by_series, axis=0)
        if evidence.max() < _LEAST_EVIDENCE:
            return first
        first = int(cuts[evidence.argmax()])


def _end_of_training_rows(predictor: Predictor, rows: Rows) -> int:
    """Return where the training rows end, if the model was trained on an export of these rows."""
    if predictor.share_trained_on(rows):
        for start in reversed(range(0, len(rows), _BLOCK_ROWS)):
            if predictor.share_trained_on(rows[start : start + _BLOCK_ROWS]):
                return min(start + _BLOCK_ROWS, len(rows))
    return 0


def _evidence_of_change(flags: Flags, cuts: Ints, groups: Clusters) -> Floats:
    """Return how much better two shares fit than one, for each place to cut the flags at."""

    def log_likelihood(hits: Ints, rows: Ints) -> Floats:
        """Return that of so many hits among so many rows, at their own share."""
        xlogy = scipy.special.xlogy
        return np.asarray(xlogy(hits, hits / rows) + xlogy(rows - hits, 1 - hits / rows))

    hits_so_far = flags.cumsum()
    hits, rows = hits_so_far[-1:], np.array([len(flags)])
    hits_before = hits_so_far[cuts - 1]
    apart = log_likelihood(hits_before, cuts) + log_likelihood(hits - hits_before, rows - cuts)
    return np.asarray((apart - log_likelihood(hits, rows)) * groups.effective_rows(flags) / rows)
