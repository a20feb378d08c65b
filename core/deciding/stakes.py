"""What is at stake in a row: the expected cost of acting on the model's best guess."""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.deciding.decision import Classification, Estimate
from demur.core.kernels.decision import LABEL

_NORMAL_90 = 1.645  # standard deviations from the middle of a 90% interval to its end


def stakes(
    decision: Classification | Estimate, which: Ints, costs: Floats, spread: float
) -> Floats:
    """The other classes' probabilities times their costs, or half the width of the interval.

    On an unfamiliar row the model's own figures mean nothing, so it is taken to know nothing.
    """
    unfamiliar = decision.reason[which] == "unfamiliar"
    if isinstance(decision, Estimate):
        half = np.nan_to_num((decision.upper[which] - decision.lower[which]) / 2)
        return np.asarray(np.maximum(half, unfamiliar * _NORMAL_90 * spread))
    chances = np.where(unfamiliar[:, None], 1 / len(costs), decision.probabilities[which])
    others = np.arange(len(costs)) != decision.codes[LABEL, which, None]
    return np.asarray(np.nan_to_num(chances * others) @ costs)
