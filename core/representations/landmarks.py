"""Points to measure similarity to, which lie where the training rows lie and are none of them."""

import numpy as np

from demur.core.arrays import Floats, Ints

LEAST_GROUPS = 10  # behind each centre


def draw_landmarks(features: Floats, groups: Ints, count: int, rng: np.random.Generator) -> Floats:
    """Draws from a Gaussian mixture, whose parts are clusters with one pooled covariance.

    The centres alone are too few, and too far inside, to stand in for the rows.
    """
    groups = np.unique(groups, return_inverse=True)[1]
    clusters = _clusters(_means(features, groups))[groups]
    centres = _means(features, clusters)
    residuals = features - centres[clusters]
    values, axes = np.linalg.eigh(residuals.T @ residuals / max(len(features) - len(centres), 1))
    # The symmetric root, which unlike the axes does not hang on a decomposition's signs.
    root = (axes * np.sqrt(values.clip(0))) @ axes.T
    around = clusters[np.argsort(clusters)][np.linspace(0, len(clusters) - 1, count).astype(int)]
    return np.asarray(centres[around] + rng.standard_normal((count, len(root))) @ root, np.float32)


def _means(features: Floats, codes: Ints) -> Floats:
    sums = np.zeros((codes.max() + 1, features.shape[1]))
    np.add.at(sums, codes, features)
    return np.asarray(sums / np.bincount(codes)[:, None])


def _clusters(points: Floats) -> Ints:
    """Halve along the widest direction for as long as both parts keep `LEAST_GROUPS` points."""
    clusters, count = np.empty(len(points), np.int64), 0
    pending = [np.arange(len(points))]
    while pending:
        own = pending.pop()
        if len(own) < 2 * LEAST_GROUPS:
            clusters[own], count = count, count + 1
            continue
        along = _widest_projection(points[own] - points[own].mean(axis=0))
        order, sizes = np.argsort(along, kind="stable"), np.arange(1, len(own))
        explained = np.square(np.cumsum(along[order])[:-1]) / (sizes * (len(own) - sizes))
        explained[np.minimum(sizes, len(own) - sizes) < max(LEAST_GROUPS, len(own) // 10)] = -1
        pending += np.split(own[order], [explained.argmax() + 1])
    return clusters


def _widest_projection(centred: Floats) -> Floats:
    """By a few steps of power iteration, from the farthest point."""
    direction = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(4):
        direction = centred.T @ (centred @ direction)
        direction /= np.linalg.norm(direction) + 1e-300
    return np.asarray(centred @ direction)
