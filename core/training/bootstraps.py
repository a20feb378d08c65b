"""Draw the replicas that members train on: plain, smoothed and residual (section 3.3)."""

import math

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.learners.base import Replica
from demur.core.training.votes import Votes

# The bootstraps in which every member has all the rows, with targets of its own.
RESIDUAL = ("residual", "smoothed_residual")
# Balanced replicas for fewer members would leave no row out of bag twice.
_FEWEST_BALANCED_MEMBERS = 3


def draw_replicas(groups: Ints, members: int, rng: np.random.Generator) -> Ints:
    """Draw groups with replacement, and return each member's count of each row, [members, rows].

    `groups` [rows] numbers the rows' groups from 0. The bootstrap is balanced: every group is drawn
    `members` times in all, so that no row is trained on much more than another and nearly all are
    out of bag about equally often.
    """
    n_groups = int(groups.max()) + 1
    if members < _FEWEST_BALANCED_MEMBERS:
        draws = rng.integers(n_groups, size=members * n_groups, dtype=np.int32)
    else:
        draws = rng.permutation(np.tile(np.arange(n_groups, dtype=np.int32), members))
    draws_by_member = draws.reshape(members, n_groups)
    group_counts = [np.bincount(drawn, minlength=n_groups) for drawn in draws_by_member]
    return np.array(group_counts, np.int32)[:, groups]


def draw_subsamples(groups: Ints, members: int, folds: int, rng: np.random.Generator) -> Ints:
    """Draw groups without replacement, and return each member's count of each row, [members, rows].

    The groups are split into `folds`, and each member lacks one fold. Every `folds` members share
    a fresh split.
    """
    n_groups = int(groups.max()) + 1
    splits = [rng.permutation(n_groups) % folds for _ in range(math.ceil(members / folds))]
    has_group = [splits[member // folds] != member % folds for member in range(members)]
    # The search tries the first few members, and needs rows that two of those have left out.
    shuffled = np.array(has_group, np.int32)[rng.permutation(members)]
    return shuffled[:, groups]


def smoothed(replica: Replica, rng: np.random.Generator) -> Replica:
    """Return a replica in which each draw of a row is a new row near the original (eq. 6)."""
    drawn = replica.drawn
    return replica._replace(
        features=_add_kernel_noise(replica.features[drawn], rng),
        targets=replica.targets[drawn],
        weights=replica.weights[drawn],
        counts=np.ones(len(drawn), np.int32),
    )


def redraw_residuals(
    targets: Floats, pilot: Votes, members: int, smooth: bool, rng: np.random.Generator
) -> Floats:
    """Return new targets [members, rows, 1]: a pilot's answers plus resampled residuals (eq. 5).

    `pilot` has an ordinary ensemble's out-of-bag votes on the `targets` [rows, 1]. If `smooth`, the
    drawn residuals get a Gaussian kernel's noise.
    """
    answered = pilot.counts > 0
    fitted = np.where(answered[:, None], pilot.mean.T, targets)
    residuals = (targets - fitted)[answered]
    drawn = rng.choice(residuals[:, 0] - residuals.mean(), (len(targets), members))
    if smooth:
        drawn = _add_kernel_noise(drawn, rng)
    return np.ascontiguousarray(fitted + drawn.T[:, :, None], np.float32)


def _add_kernel_noise(values: Floats, rng: np.random.Generator) -> Floats:
    """Add Gaussian noise to `values` [rows, columns], and shrink back to each column's variance."""
    width = 1.06 * len(values) ** -0.2  # Silverman's rule, in standard deviations
    centre = values.mean(axis=0)
    moved = values + width * values.std(axis=0) * rng.standard_normal(values.shape, np.float32)
    return np.asarray(centre + (moved - centre) / (1 + width**2) ** 0.5, np.float32)
