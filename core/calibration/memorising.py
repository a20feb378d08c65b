"""Tell from its answers that an ensemble from elsewhere was trained on some labelled rows."""

import numpy as np
import scipy  # its submodules load on first use, so that predicting does not wait for them

from demur.core.arrays import Array, Flags, Floats
from demur.core.data.schema import TEXT, Schema
from demur.core.datasets.copies import nearest_rows

_SIGNIFICANCE = 1e-3
_CLOSE_CALL = 0.3  # the runner-up's part in the two highest probabilities
_LEAST_ERRORS, _SAMPLE = 20, 2000


def seems_trained_on(schema: Schema, cells: Floats, y: Array, means: Floats) -> bool:
    """On fresh rows any model errs where it is torn between two classes. On its own it does not.

    One that is hardly ever torn gives itself away by being right where neighbouring rows disagree.
    """
    answered = ~np.isnan(means[:, 0])
    cells, y, means = cells[answered], y[answered], means[answered]
    second, first = np.sort(means, axis=1)[:, -2:].T
    doubt, wrong = second / (first + second), means.argmax(axis=1) != y
    torn = np.argsort(-doubt, kind="stable")[: max(len(y) // 10, 30)]
    torn = torn[doubt[torn] >= _CLOSE_CALL]
    if len(torn):
        claimed, errors = float(doubt[torn].mean()), int(wrong[torn].sum())
        unlikely = scipy.special.bdtr(errors, len(torn), claimed) < _SIGNIFICANCE
        if unlikely and errors < 0.35 * claimed * len(torn):
            return True
    if len(y) <= _LEAST_ERRORS or len(torn) > 0.01 * len(y) or wrong.mean() > 0.05:
        return False
    if ((cells[:, schema.kinds == TEXT] < 0).mean(axis=0) > 0.5).any():
        return False  # free text, by which no row is near another
    cells, y, wrong = cells[:_SAMPLE], y[:_SAMPLE], wrong[:_SAMPLE]
    disagreeing = np.count_nonzero(y[nearest_rows(cells, schema.kinds == TEXT)] != y)
    return bool(disagreeing >= max(0.05 * len(y), _LEAST_ERRORS * max(wrong.sum(), 1)))


def too_good(means: Floats, y: Array, ours_wrong: Flags) -> bool:
    """Clearly better than our own best ensemble, and better than it claims to be itself.

    So is a model that has partly learnt these rows, though one trained on far more rows may be too.
    """
    answered = ~np.isnan(means[:, 0])
    wrong, ours = (means.argmax(axis=1) != y)[answered], ours_wrong[answered]
    only_theirs, either = np.count_nonzero(wrong & ~ours), np.count_nonzero(wrong != ours)
    better = either and scipy.special.bdtr(only_theirs, either, 0.5) < 10 * _SIGNIFICANCE
    claimed = (1 - means[answered].max(axis=1)).sum()
    return bool(better and wrong.sum() <= 0.8 * min(ours.sum(), claimed + 2))
