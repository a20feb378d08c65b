"""Landmarks: points to measure similarity to, which lie where the training rows lie.

A model file holds no training rows, so the rows themselves cannot be the landmarks.
"""

import numpy as np

from demur.core.arrays import Floats, Ints

_LEAST_GROUPS = 10  # behind each cluster's centre, so that the centre gives no row away
_MOST_UNEVEN_SPLIT = 10  # either side of a split gets at least one point in so many
_POWER_ITERATIONS = 4  # a split needs a wide direction, not exactly the widest
_TINY_LENGTH = 1e-300  # so that the direction among identical points can be normalised


def draw_landmarks(features: Floats, groups: Ints, count: int, rng: np.random.Generator) -> Floats:
    """Draw float32 landmarks [count, features] that are spread like `features` [rows, features].

    The rows are clustered, with each of their `groups` [rows] kept whole. The clusters' centres are
    too few, and too far inside, to stand in for the rows. So each landmark is a centre plus
    Gaussian noise, whose covariance is that of all the rows around their centres.
    """
    cluster_of_row = clusters_of_groups(features, groups)
    centres = _means(features, cluster_of_row)

    residuals = features - centres[cluster_of_row]
    covariance = residuals.T @ residuals / max(len(features) - len(centres), 1)
    variances, axes = np.linalg.eigh(covariance)
    # The symmetric root does not depend on the signs that the decomposition gives the axes.
    covariance_root = (axes * np.sqrt(variances.clip(0))) @ axes.T

    # Each cluster gets landmarks in proportion to its rows.
    evenly_spaced_rows = np.linspace(0, len(features) - 1, count).astype(int)
    cluster_of_landmark = np.sort(cluster_of_row)[evenly_spaced_rows]
    noise = rng.standard_normal((count, len(covariance_root))) @ covariance_root
    return np.asarray(centres[cluster_of_landmark] + noise, np.float32)


def clusters_of_groups(features: Floats, groups: Ints) -> Ints:
    """Return a cluster's number for each row. Each cluster holds several whole `groups`."""
    _, group_of_row = np.unique(groups, return_inverse=True)
    return np.asarray(_clusters(_means(features, group_of_row))[group_of_row])


def _means(features: Floats, codes: Ints) -> Floats:
    """Return the mean of the rows with each code, as [codes, features]. Every code must occur."""
    sums = np.zeros((codes.max() + 1, features.shape[1]))
    np.add.at(sums, codes, features)
    return np.asarray(sums / np.bincount(codes)[:, None])


def _clusters(points: Floats) -> Ints:
    """Return a cluster's number for each of `points` [points, features].

    The points are split in two again and again, while both sides can keep `_LEAST_GROUPS` of them.
    """
    cluster_of_point = np.empty(len(points), np.int64)
    cluster_count = 0
    pending = [np.arange(len(points))]
    while pending:
        members = pending.pop()
        if len(members) < 2 * _LEAST_GROUPS:
            cluster_of_point[members] = cluster_count
            cluster_count += 1
        else:
            left, right = _split(points[members])
            pending += [members[left], members[right]]
    return cluster_of_point


def _split(points: Floats) -> tuple[Ints, Ints]:
    """Cut points across their widest direction, and return the positions of those on either side.

    The cut is the one that explains the most variance, among those that are even enough.
    """
    count = len(points)
    projection = _widest_projection(points - points.mean(axis=0))
    order = np.argsort(projection, kind="stable")
    left_sizes = np.arange(1, count)
    right_sizes = count - left_sizes
    left_sums = np.cumsum(projection[order])[:-1]
    # The projection sums to 0, so this is proportional to the variance between the two sides.
    explained = np.square(left_sums) / (left_sizes * right_sizes)
    smallest_side = max(_LEAST_GROUPS, count // _MOST_UNEVEN_SPLIT)
    explained[np.minimum(left_sizes, right_sizes) < smallest_side] = -1
    cut = left_sizes[explained.argmax()]
    return order[:cut], order[cut:]


def _widest_projection(centred: Floats) -> Floats:
    """Project `centred` [points, features] on nearly its first principal axis, giving [points].

    The axis comes from power iteration, which starts at the farthest point.
    """
    direction = centred[np.square(centred).sum(axis=1).argmax()]
    for _ in range(_POWER_ITERATIONS):
        direction = centred.T @ (centred @ direction)
        direction /= np.linalg.norm(direction) + _TINY_LENGTH
    return np.asarray(centred @ direction)
