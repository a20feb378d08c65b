"""Tell from its answers that an ensemble from elsewhere was trained on some labelled rows."""

import numpy as np
import scipy  # its submodules load on first use, so that predicting does not wait for them

from demur.core.arrays import Array, Floats

_SIGNIFICANCE = 1e-3
_CLOSE_CALL = 0.3  # the runner-up's part in the two highest probabilities
_LEAST_ERRORS = 20


def seems_trained_on(means: Floats, y: Array, our_errors: int | None) -> bool:
    """On fresh rows any model errs where it is torn between two classes. On its own it does not.

    One that is never torn is held against `our_errors`, those of an ensemble of known provenance.
    """
    answered = ~np.isnan(means[:, 0])
    means, y = means[answered], y[answered]
    second, first = np.sort(means, axis=1)[:, -2:].T
    doubt, wrong = second / (first + second), means.argmax(axis=1) != y
    torn = np.argsort(-doubt, kind="stable")[: max(len(y) // 10, 30)]
    torn = torn[doubt[torn] >= _CLOSE_CALL]
    if len(torn):
        claimed, errors = float(doubt[torn].mean()), int(wrong[torn].sum())
        unlikely = scipy.special.bdtr(errors, len(torn), claimed) < _SIGNIFICANCE
        if unlikely and errors < 0.5 * claimed * len(torn):
            return True
    ours = (our_errors or 0) * answered.mean()
    return bool(ours >= _LEAST_ERRORS and wrong.sum() <= ours / _LEAST_ERRORS)
