"""Bootstrap replicas: plain, smoothed and residual (section 3.3)."""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.learners.base import Replica
from demur.core.training.votes import Votes

RESIDUAL = ("residual", "smoothed_residual")


def _smooth(values: Floats, rng: np.random.Generator) -> Floats:
    """Add a Gaussian kernel's noise to each column, and shrink back to the column's variance."""
    width = 1.06 * len(values) ** -0.2  # Silverman's rule, in standard deviations
    centre = values.mean(axis=0)
    moved = values + width * values.std(axis=0) * rng.standard_normal(values.shape, np.float32)
    return np.asarray(centre + (moved - centre) / (1 + width**2) ** 0.5, np.float32)


def smoothed(replica: Replica, rng: np.random.Generator) -> Replica:
    """Eq. 6: each draw of a row becomes a row of its own, a little way from the original."""
    drawn = replica.drawn
    return replica._replace(
        features=_smooth(replica.features[drawn], rng),
        targets=replica.targets[drawn],
        weights=replica.weights[drawn],
        counts=np.ones(len(drawn), np.int32),
    )


def redraw_residuals(
    targets: Floats, pilot: Votes, members: int, smooth: bool, rng: np.random.Generator
) -> Floats:
    """Eq. 5: targets [members, rows, 1] that are the pilot's answers plus resampled residuals."""
    answered = pilot.counts > 0
    fitted = np.where(answered[:, None], pilot.mean.T, targets)
    residuals = (targets - fitted)[answered]
    drawn = rng.choice(residuals[:, 0] - residuals.mean(), (len(targets), members))
    drawn = _smooth(drawn, rng) if smooth else drawn
    return np.ascontiguousarray(fitted + drawn.T[:, :, None], np.float32)


def draw_replicas(groups: Ints, members: int, rng: np.random.Generator) -> Ints:
    """How often each row is in each replica, [members, rows]. Groups are drawn whole.

    The bootstrap is balanced: every group is drawn `members` times in all, so that no row is
    trained on much more than another and nearly all are out of bag about equally often.
    """
    count = int(groups.max()) + 1
    if members < 3:  # balanced, these would leave no row out of bag twice
        draws = rng.integers(count, size=members * count, dtype=np.int32)
    else:
        draws = rng.permutation(np.tile(np.arange(count, dtype=np.int32), members))
    counts = [np.bincount(part, minlength=count) for part in draws.reshape(members, count)]
    return np.array(counts, np.int32)[:, groups]


def draw_subsamples(groups: Ints, members: int, folds: int, rng: np.random.Generator) -> Ints:
    """As `draw_replicas`, but without replacement: each member lacks one fold of a fresh split."""
    count = int(groups.max()) + 1
    splits = [rng.permutation(count) % folds for _ in range(-(-members // folds))]
    counts = [splits[member // folds] != member % folds for member in range(members)]
    # The search tries the first few, and needs rows that two of those have left out.
    return np.array(counts, np.int32)[rng.permutation(members)][:, groups]
