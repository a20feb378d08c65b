"""The committee's weights: non-negative least squares on out-of-bag answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from demur.core.arrays import Floats
from demur.core.training.votes import Votes

_PRIOR_ROWS = 12.0  # how many rows' worth of evidence the prior counts for
# A part is not worth its time when serving if its weight is below this, or below so much of its
# share of the cost.
_LEAST_WEIGHT, _FOR_ITS_COST = 0.03, 0.4
_OUTPUTS_AT_ONCE = 16
_TRUSTED = 0.45  # a part with so much of the prior stays, whatever it costs


def blend_weights(
    parts: Sequence[Votes], targets: Floats, weights: Floats, prior: Floats, costs: Floats
) -> Floats:
    """Weights that sum to 1, drawn towards `prior` where rows are few.

    A row has only a third of the members out of bag, which would count against noisy ensembles. So
    the 1/Q law takes out the variance that the full ensemble will not have.
    """
    first = parts[0]
    root = np.sqrt(weights * (first.counts >= 2))
    residuals = np.array([((part.mean - targets.T) * root).ravel() for part in parts], np.float64)
    excess = first.excess(first.members).clip(0) / np.maximum(first.counts - 1, 1)
    scale = (root * np.sqrt(excess)).astype(np.float32)
    products = residuals @ residuals.T
    for at in range(0, len(first.values), _OUTPUTS_AT_ONCE):
        some = (replace(part, values=part.values[at : at + _OUTPUTS_AT_ONCE]) for part in parts)
        deviations = np.array([(part.deviations() * scale).ravel() for part in some])
        products -= deviations @ deviations.T
    products /= max(np.diag(products).min(), 1e-3)
    pull = np.eye(len(parts)) - prior[:, None]
    products += _PRIOR_ROWS / max(int(np.count_nonzero(root)), 1) * pull.T @ pull
    kept = np.ones(len(parts), np.bool_)
    while True:
        blend = np.zeros(len(parts))
        blend[kept] = _on_simplex(products[np.ix_(kept, kept)])
        least = np.maximum(_LEAST_WEIGHT, _FOR_ITS_COST * costs / costs[blend > 0].sum())
        least[prior > _TRUSTED] = _LEAST_WEIGHT
        weakest = np.where(kept, blend / least, np.inf).argmin()
        if blend[weakest] >= min(least[weakest], blend.max()):
            return blend
        kept[weakest] = False


def _on_simplex(products: Floats) -> Floats:
    """Minimise w'Pw over w >= 0 with sum 1: fit the sum as one more equation, then rescale."""
    values, vectors = np.linalg.eigh(products)
    root = (vectors * np.sqrt(values.clip(1e-9))).T
    weights = nnls(np.vstack([root, np.ones(len(root))]), np.append(np.zeros(len(root)), 1))[0]
    return np.asarray(weights / weights.sum())


def blended(parts: Sequence[Votes], weights: Floats) -> Votes:
    values = sum(
        np.float32(weight) * part.values for weight, part in zip(weights, parts, strict=True)
    )
    return replace(parts[0], values=np.asarray(values))
