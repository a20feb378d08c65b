"""Principal axes, and how far from Gaussian a projection is."""

import numpy as np
from scipy.special import expit

from demur.core.arrays import Floats
from demur.core.kernels.indices import INDICES, TABLE_ROWS, index_slopes

_GAIN = 4.0  # BCM's sigmoid saturates about one standard deviation from its threshold


def principal_axes(centred: Floats, most: int) -> tuple[Floats, Floats]:
    """Up to `most` axes [columns, axes] along which the rows vary, and the spread along each."""
    wide = centred.shape[1] > len(centred)
    squares, vectors = np.linalg.eigh(centred @ centred.T if wide else centred.T @ centred)
    kept = np.flatnonzero(squares > 1e-12 * squares[-1] + 1e-20)[::-1][:most]
    lengths, vectors = np.sqrt(squares[kept]), vectors[:, kept]
    return centred.T @ vectors / lengths if wide else vectors, lengths / len(centred) ** 0.5


def interest(z: Floats, index: str) -> tuple[Floats, Floats]:
    """The index of each column of standardised projections `z`, and its gradient by them.

    BCM reads a sigmoid of z, the moment indices its positive part, and negentropy z itself.
    """
    if index == "bcm":
        activity = expit(_GAIN * z)
        rise = _GAIN * activity * (1 - activity)
    else:
        rise = np.ones_like(z) if index == "negentropy" else np.heaviside(z, 0)
        activity = rise * z
    table, slopes = np.empty((TABLE_ROWS, z.shape[1])), np.empty(z.shape)
    index_slopes(np.ascontiguousarray(activity), INDICES.index(index), table, slopes)
    return table[0], slopes * rise
