"""Projection indices (section 5.4), for hidden layers, exploratory pursuit and ridge functions.

An index says how far a unit's activity is from Gaussian. docs/pursuit.md has the formulas.
"""

import numpy as np

from demur.core.arrays import Floats
from demur.core.kernels.jit import kernel

# An index's code is the position of its name.
INDICES = ("bcm", "skewness1", "skewness2", "kurtosis1", "kurtosis2", "negentropy")
BCM, SKEWNESS_1, SKEWNESS_2, KURTOSIS_1, KURTOSIS_2, NEGENTROPY = range(6)

# The rows of the table that `index_slopes` fills. All but the first are its scratch space.
TABLE_ROWS = 5
VALUE, _CENTRE, _SECOND, _THIRD, _FOURTH = range(TABLE_ROWS)

_TINY_MOMENT = 1e-8  # is added to the second moment, so that a silent unit has an index too


@kernel
def _index_of_moments(
    index: int, second: float, third: float, fourth: float
) -> tuple[float, float, float, float]:
    """Return an index, and then its derivatives by the second, third and fourth moments."""
    spread = np.sqrt(second)
    skewness = third / (second * spread)
    kurtosis = fourth / (second * second)
    if index == BCM:
        return third / 3 - second * second / 4, -second / 2, 1 / 3, 0.0
    if index == SKEWNESS_1:
        return skewness, -1.5 * skewness / second, 1 / (second * spread), 0.0
    if index == SKEWNESS_2:
        return third - second * spread, -1.5 * spread, 1.0, 0.0
    if index == KURTOSIS_1:
        return kurtosis - 3, -2 * kurtosis / second, 0.0, 1 / (second * second)
    if index == KURTOSIS_2:
        return fourth - 3 * second * second, -6 * second, 0.0, 1.0
    # Negentropy is skewness^2 / 12 + (kurtosis - 3)^2 / 48.
    by_skewness = skewness / 6
    by_kurtosis = (kurtosis - 3) / 24
    by_second = -(1.5 * skewness * by_skewness + 2 * kurtosis * by_kurtosis) / second
    negentropy = 3 * by_skewness**2 + 12 * by_kurtosis**2
    return negentropy, by_second, by_skewness / (second * spread), by_kurtosis / (second * second)


@kernel
def index_slopes(activity: Floats, index: int, table: Floats, slopes: Floats) -> None:
    """Compute the index of each column of `activity` [rows, units], and its gradient.

    The indices go to `table[VALUE]`, where `table` is float64 [TABLE_ROWS, units]. Their
    derivatives by the activity go to `slopes` [rows, units]. Negentropy takes its moments about
    the mean, and the other indices about zero.
    """
    rows, units = activity.shape
    for k in range(TABLE_ROWS):
        for j in range(units):
            table[k, j] = 0
    if index == NEGENTROPY:
        for i in range(rows):
            for j in range(units):
                table[_CENTRE, j] += activity[i, j] / rows
    for i in range(rows):
        for j in range(units):
            centred = activity[i, j] - table[_CENTRE, j]
            table[_SECOND, j] += centred * centred
            table[_THIRD, j] += centred * centred * centred
            table[_FOURTH, j] += centred * centred * centred * centred

    # A slope is a cubic in the centred activity. Its coefficients take the place of the moments,
    # and its constant term waits in the first row of `slopes`, which is therefore filled last.
    for j in range(units):
        second = table[_SECOND, j] / rows
        third = table[_THIRD, j] / rows
        value, by_second, by_third, by_fourth = _index_of_moments(
            index, second + _TINY_MOMENT, third, table[_FOURTH, j] / rows
        )
        constant = 0.0
        if index == NEGENTROPY:  # through the mean, every row moves all the others
            constant = -(3 * by_third * second + 4 * by_fourth * third)
        table[VALUE, j] = value
        slopes[0, j] = constant / rows
        table[_SECOND, j] = 2 * by_second / rows
        table[_THIRD, j] = 3 * by_third / rows
        table[_FOURTH, j] = 4 * by_fourth / rows
    for i in range(rows - 1, -1, -1):
        for j in range(units):
            centred = activity[i, j] - table[_CENTRE, j]
            higher_terms = table[_THIRD, j] + centred * table[_FOURTH, j]
            slopes[i, j] = slopes[0, j] + centred * (table[_SECOND, j] + centred * higher_terms)
