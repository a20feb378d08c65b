"""Principal axes, and how far from Gaussian a projection is."""

import numpy as np
from scipy.special import expit

from demur.core.arrays import Floats
from demur.core.kernels.indices import INDICES, TABLE_ROWS, VALUE, index_slopes

_SIGMOID_GAIN = 4.0  # BCM's sigmoid saturates about one standard deviation from its threshold
_LEAST_RELATIVE_SQUARES = 1e-12  # of the first axis's; an axis with less is rounding error
_LEAST_SQUARES = 1e-20  # leaves no axis at all where every row is the same


def principal_axes(centred: Floats, most: int) -> tuple[Floats, Floats]:
    """Return up to `most` axes along which the rows vary, and the standard deviation along each.

    `centred` is [rows, columns]. The axes are unit vectors [columns, axes], with the largest first.
    """
    is_wide = centred.shape[1] > len(centred)
    gram = centred @ centred.T if is_wide else centred.T @ centred  # the smaller of the two
    squares, vectors = np.linalg.eigh(gram)
    varying = np.flatnonzero(squares > _LEAST_RELATIVE_SQUARES * squares[-1] + _LEAST_SQUARES)
    largest = varying[::-1][:most]
    lengths = np.sqrt(squares[largest])
    axes = vectors[:, largest]
    if is_wide:
        axes = centred.T @ axes / lengths
    return axes, lengths / len(centred) ** 0.5


def interest(projections: Floats, index: str) -> tuple[Floats, Floats]:
    """Return the index of each standardised projection, and its gradient by the projected rows.

    `projections` and the gradient are [rows, directions]. BCM reads a sigmoid of a projection,
    negentropy the projection itself, and the other indices its positive part.
    """
    if index == "bcm":
        activity = expit(_SIGMOID_GAIN * projections)
        activity_slopes = _SIGMOID_GAIN * activity * (1 - activity)
    elif index == "negentropy":
        activity = projections
        activity_slopes = np.ones_like(projections)
    else:
        activity_slopes = np.heaviside(projections, 0)
        activity = activity_slopes * projections
    table = np.empty((TABLE_ROWS, projections.shape[1]))
    slopes = np.empty(projections.shape)
    index_slopes(np.ascontiguousarray(activity), INDICES.index(index), table, slopes)
    return table[VALUE], slopes * activity_slopes
