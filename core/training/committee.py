"""Find the committee's weights, by non-negative least squares on out-of-bag answers."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.optimize import nnls

from demur.core.arrays import Floats
from demur.core.training.votes import Votes

_PRIOR_ROWS = 12.0  # the prior counts as this many rows, so it only matters where rows are few
_LEAST_WEIGHT = 0.03  # a part with less barely moves the answer, and is not worth scoring
_WEIGHT_PER_COST = 0.4  # a dear part must also weigh this much of its share of the scoring cost
_TRUSTED_PRIOR = 0.45  # a part with about half of the prior stays, whatever it costs
_OUTPUTS_AT_ONCE = 16  # bounds the memory that many classes take
_LEAST_LOSS = 1e-3  # keeps the scale finite where a part makes no error
_LEAST_EIGENVALUE = 1e-9  # taking out the variance can leave the products indefinite


def blend_weights(
    parts: Sequence[Votes],
    targets: Floats,
    row_weights: Floats,
    prior: Floats,
    costs: Floats | None = None,
) -> Floats:
    """Return the weights [parts], with sum 1, whose blend has the least squared loss.

    `targets` are [rows, outputs]. The weights are drawn towards `prior` [parts] where rows are few.
    A part whose weight does not justify its scoring cost, if `costs` [parts] are given, gets none.
    """
    root_weights = np.sqrt(row_weights * parts[0].usable)
    products = _error_products(parts, targets, root_weights)
    products /= max(np.diag(products).min(), _LEAST_LOSS)
    # For weights w with sum 1, `from_prior @ w` is w - prior.
    from_prior = np.eye(len(parts)) - prior[:, None]
    n_rows = max(int(np.count_nonzero(root_weights)), 1)
    products += _PRIOR_ROWS / n_rows * from_prior.T @ from_prior
    return _without_weak_parts(products, prior, costs)


def blended(parts: Sequence[Votes], weights: Floats) -> Votes:
    """Return the committee's votes: each member's is the weighted sum of its votes in the parts."""
    values = sum(
        np.float32(weight) * part.values for weight, part in zip(weights, parts, strict=True)
    )
    return replace(parts[0], values=np.asarray(values))


def _error_products(parts: Sequence[Votes], targets: Floats, root_weights: Floats) -> Floats:
    """Return the matrix P [parts, parts] for which w'Pw is the squared loss of the blend w.

    `root_weights` [rows] are the square roots of the rows' weights. A row has only a third of the
    members out of bag, which would count against noisy ensembles. So the 1/Q law takes out the
    variance that the full ensemble will not have.
    """
    residuals = np.array(
        [((part.mean - targets.T) * root_weights).ravel() for part in parts], np.float64
    )
    products: Floats = residuals @ residuals.T

    first = parts[0]  # all parts have the same voters
    excess = first.excess(first.members).clip(0) / np.maximum(first.counts - 1, 1)
    scale = (root_weights * np.sqrt(excess)).astype(np.float32)
    for start in range(0, len(first.values), _OUTPUTS_AT_ONCE):
        outputs = slice(start, start + _OUTPUTS_AT_ONCE)
        chunks = (replace(part, values=part.values[outputs]) for part in parts)
        deviations = np.array([(chunk.deviations() * scale).ravel() for chunk in chunks])
        products -= deviations @ deviations.T
    return products


def _without_weak_parts(products: Floats, prior: Floats, costs: Floats | None) -> Floats:
    """Solve for the weights [parts], dropping the weakest part until each is worth its cost."""
    in_blend = np.ones(len(products), np.bool_)
    while True:
        weights = np.zeros(len(products))
        weights[in_blend] = _minimise_on_simplex(products[np.ix_(in_blend, in_blend)])
        required = np.full(len(weights), _LEAST_WEIGHT)
        if costs is not None:
            for_cost = _WEIGHT_PER_COST * costs / costs[weights > 0].sum()
            required = np.where(prior > _TRUSTED_PRIOR, required, np.maximum(required, for_cost))
        weakest = np.where(in_blend, weights / required, np.inf).argmin()
        # The heaviest part always stays.
        if weights[weakest] >= min(required[weakest], weights.max()):
            return weights
        in_blend[weakest] = False


def _minimise_on_simplex(products: Floats) -> Floats:
    """Return the non-negative weights w, with sum 1, that minimise w'Pw for these products P.

    The sum is fitted as one more equation, and the solution is then rescaled.
    """
    eigenvalues, eigenvectors = np.linalg.eigh(products)
    root = (eigenvectors * np.sqrt(eigenvalues.clip(_LEAST_EIGENVALUE))).T
    equations = np.vstack([root, np.ones(len(root))])
    right_side = np.append(np.zeros(len(root)), 1)
    weights, _ = nnls(equations, right_side)
    return np.asarray(weights / weights.sum())
