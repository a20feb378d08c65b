"""The leading singular values and axes of a matrix, from which principal components are made."""

import numpy as np

from demur.core.arrays import Floats

_WIDEST_EXACT = 100  # up to here the whole decomposition takes milliseconds


def leading_axes(
    matrix: Floats, count: int, power_iterations: int, rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """Return the greatest singular values [count] of `matrix`, and their axes [count, columns].

    Those of a large matrix are estimated by a randomised SVD with so many `power_iterations`.
    """
    seed = int(rng.integers(2**31))
    if min(matrix.shape) <= _WIDEST_EXACT:
        scores, values, axes = np.linalg.svd(matrix, full_matrices=False)
        # An axis may point either way. Let it point at the row that lies farthest along it.
        farthest = scores[np.abs(scores).argmax(axis=0), np.arange(len(values))]
        return values[:count], (axes * np.sign(farthest)[:, None])[:count]
    # Imported here, since loading scikit-learn takes as long as training on a small table.
    from sklearn.utils.extmath import randomized_svd

    _, values, axes = randomized_svd(matrix, count, n_iter=power_iterations, random_state=seed)
    return values, axes
