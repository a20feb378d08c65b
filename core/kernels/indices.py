"""Projection indices (section 5.4), for hidden layers, exploratory pursuit and ridge functions."""

import numpy as np

from demur.core.arrays import Floats
from demur.core.kernels.jit import kernel

BCM, SKEWNESS_1, SKEWNESS_2, KURTOSIS_1, KURTOSIS_2, NEGENTROPY = range(6)
INDICES = ("bcm", "skewness1", "skewness2", "kurtosis1", "kurtosis2", "negentropy")

TABLE_ROWS = 5
_TINY = 1e-8  # added to the second moment, so that a silent unit has an index too


@kernel
def _index(index: int, t: float, third: float, fourth: float) -> tuple[float, float, float, float]:
    """The index of these second, third and fourth moments, and its derivative by each."""
    root = np.sqrt(t)
    skew, peak = third / (t * root), fourth / (t * t)
    if index == BCM:
        return third / 3 - t * t / 4, -t / 2, 1 / 3, 0.0
    if index == SKEWNESS_1:
        return skew, -1.5 * skew / t, 1 / (t * root), 0.0
    if index == SKEWNESS_2:
        return third - t * root, -1.5 * root, 1.0, 0.0
    if index == KURTOSIS_1:
        return peak - 3, -2 * peak / t, 0.0, 1 / (t * t)
    if index == KURTOSIS_2:
        return fourth - 3 * t * t, -6 * t, 0.0, 1.0
    by_skew, by_peak = skew / 6, (peak - 3) / 24
    by_t = -(1.5 * skew * by_skew + 2 * peak * by_peak) / t
    return 3 * by_skew**2 + 12 * by_peak**2, by_t, by_skew / (t * root), by_peak / (t * t)


@kernel
def index_slopes(activity: Floats, index: int, table: Floats, slopes: Floats) -> None:
    """Each unit's index of `activity` [rows, units] goes to table[0], its gradient to `slopes`.

    `table` is float64 [TABLE_ROWS, units]. Negentropy takes its moments about the mean.
    """
    rows, units = activity.shape
    for k in range(TABLE_ROWS):
        for j in range(units):
            table[k, j] = 0
    for i in range(rows if index == NEGENTROPY else 0):
        for j in range(units):
            table[1, j] += activity[i, j] / rows
    for i in range(rows):
        for j in range(units):
            c = activity[i, j] - table[1, j]
            table[2, j] += c * c
            table[3, j] += c * c * c
            table[4, j] += c * c * c * c
    for j in range(units):
        second, third = table[2, j] / rows, table[3, j] / rows
        value, by_2, by_3, by_4 = _index(index, second + _TINY, third, table[4, j] / rows)
        # The gradient is a cubic in c. Through the mean, every row moves all the others.
        constant = -(3 * by_3 * second + 4 * by_4 * third) if index == NEGENTROPY else 0.0
        table[0, j], slopes[0, j] = value, constant / rows
        table[2, j], table[3, j], table[4, j] = 2 * by_2 / rows, 3 * by_3 / rows, 4 * by_4 / rows
    for i in range(rows - 1, -1, -1):  # row 0 holds the constant until last
        for j in range(units):
            c = activity[i, j] - table[1, j]
            slopes[i, j] = slopes[0, j] + c * (table[2, j] + c * (table[3, j] + c * table[4, j]))
