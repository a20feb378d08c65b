"""From the votes of a foreign ensemble's members to its mean and variance."""

from collections.abc import Sequence

import numpy as np

from demur.core.arrays import Flags, Floats

_SLACK = 1e-3  # float32 sums, and servers that round what they print


def are_probabilities(votes: Floats) -> Flags:
    """For each row of [rows, members, classes]."""
    whole = np.abs(votes.sum(axis=2) - 1) <= _SLACK
    return np.asarray((whole & (votes.min(axis=2) >= -_SLACK)).all(axis=1))


def moments(votes: Floats, weights: Sequence[float] = ()) -> tuple[Floats, Floats]:
    """From [rows, members, outputs]. A row with an unsound vote is NaN, which never accepts."""
    _, members, outputs = votes.shape
    sound: Flags = np.asarray((np.abs(votes) < 1e100).all(axis=(1, 2)))
    with np.errstate(invalid="ignore", over="ignore"):
        sound = are_probabilities(votes) if outputs > 1 else sound
    votes = np.where(sound[:, None, None], votes, np.nan)
    if outputs > 1:
        votes = votes.clip(0)
        votes /= votes.sum(axis=2, keepdims=True)
    shares = np.array(weights or [1] * members, np.float64)[:, None]
    shares /= shares.sum()
    means = (votes * shares).sum(axis=1)
    if members == 1:  # that of a vote drawn from the probabilities; a lone value has none
        spread = means * (1 - means) if outputs > 1 else means * 0
    else:  # with equal shares, the divisor makes this ddof 1
        squares = (np.square(votes - means[:, None]) * shares).sum(axis=1)
        spread = squares / max(1 - np.square(shares).sum(), 1e-12)
    return means, spread.sum(axis=1) * (2 if outputs > 1 else 1)
