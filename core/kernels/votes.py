"""From the members' scores to their votes, and from those to an ensemble's mean and variance.

A *vote* is a member's probabilities for a row, or its value. Votes are float32, and are laid out by
output, then by member, then by row. A *case* is one member on one row.
"""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.kernels.decision import lone_spread, variance_of
from demur.core.kernels.forests import TILE
from demur.core.kernels.jit import exact, exp, kernel, vector
from demur.core.kernels.network import LOGISTIC, activate

# A link turns scores into a vote. Its code is the position of its name.
LINKS = ("identity", "softmax", "proportion", "logistic")
IDENTITY = 0  # the scores are values already
SOFTMAX = 1  # they are log odds
PROPORTION = 2  # they are proportional to the probabilities
PAIRED_LOGISTIC = 3  # each is the input of a logistic output unit, as in the paper

_LEAST_PROPORTION = 1e-18  # keeps the sum that the proportions are divided by above zero


@kernel
def apply_link(scores: Floats, link: int, inverse_temperature: np.float32, spare: Floats) -> None:
    """Multiply `scores` [outputs, cases] by `inverse_temperature` and apply a link, in place.

    `spare` [cases] is scratch space.
    """
    outputs, cases = scores.shape
    flat_scores = vector(scores, 0, scores.size)
    for i in range(len(flat_scores)):
        flat_scores[i] *= inverse_temperature
    if link == IDENTITY:
        return
    if link == PAIRED_LOGISTIC:
        activate(flat_scores, LOGISTIC)
    elif link == SOFTMAX:
        top = spare
        for i in range(cases):
            top[i] = scores[0, i]
        for k in range(1, outputs):
            for i in range(cases):
                top[i] = max(top[i], scores[k, i])
        for k in range(outputs):
            for i in range(cases):
                scores[k, i] = exp(scores[k, i] - top[i])
    if link == PAIRED_LOGISTIC and outputs == 2:
        # The paper's prediction value is O1 - O2; this makes it the probabilities' difference.
        for i in range(cases):
            scores[0, i] = np.float32(0.5) * (np.float32(1) + scores[0, i] - scores[1, i])
            scores[1, i] = np.float32(1) - scores[0, i]
        return

    total = spare
    for i in range(cases):
        total[i] = 0
    for k in range(outputs):
        for i in range(cases):
            scores[k, i] = max(scores[k, i], np.float32(_LEAST_PROPORTION))
            total[i] += scores[k, i]
    for k in range(outputs):
        for i in range(cases):
            scores[k, i] /= total[i]


@kernel
def add_weighted(part: Floats, weight: np.float32, is_first: bool, total: Floats) -> None:
    """Add `weight` times the vector `part` to `total`. The first part overwrites it instead."""
    for i in range(len(part)):
        total[i] = weight * part[i] if is_first else total[i] + weight * part[i]


@kernel
def average_restarts(restart_votes: Floats, restarts: int, votes: Floats) -> None:
    """Average `restart_votes` [outputs, restarts x cases] into `votes` [outputs, cases]."""
    outputs, cases = votes.shape
    for k in range(outputs):
        for restart in range(restarts):
            part = vector(restart_votes, (k * restarts + restart) * cases, cases)
            mean = vector(votes, k * cases, cases)
            add_weighted(part, np.float32(1 / restarts), restart == 0, mean)


@kernel
def save_or_restore(votes: Floats, rows: Ints, start: int, save: bool, saved: Floats) -> None:
    """Copy `votes` [outputs x members, rows] into `saved`, or back out of it if not `save`.

    `saved` has a line for each row of the batch, and `rows` says which lines these votes belong
    in. They take up the stretch of each line that begins at `start`.
    """
    for i in range(len(rows)):
        stretch = vector(saved, rows[i] * saved.shape[1] + start, len(votes))
        if save:
            for j in range(len(stretch)):
                stretch[j] = votes[j, i]
        else:
            for j in range(len(stretch)):
                votes[j, i] = stretch[j]


@kernel
def mean_and_variance(
    votes: Floats,
    members: int,
    rows: Ints,
    rank: int,
    output_positions: Ints,
    sums: Floats,
    means: Floats,
    variances: Floats,
) -> None:
    """Write the mean (eq. 9) and variance (eq. 11) of `votes` [outputs, members x rows].

    They go to `means[rows, rank]` and `variances[rows, rank]`. `output_positions` gives the place
    of each of the ensemble's outputs among the model's. `sums` is float64 scratch, [3 x TILE].
    """
    outputs, row_count = len(votes), len(rows)
    total = vector(sums, 0, row_count)
    squares = vector(sums, TILE, row_count)
    spread = vector(sums, 2 * TILE, row_count)
    for i in range(row_count):
        spread[i] = 0
    for k in range(outputs):
        # Summing the differences from the first member keeps a small variance from cancelling.
        first_votes = vector(votes, k * members * row_count, row_count)
        for i in range(row_count):
            total[i] = squares[i] = 0
        for member in range(members):
            member_votes = vector(votes, (k * members + member) * row_count, row_count)
            for i in range(row_count):
                difference = np.float64(member_votes[i]) - np.float64(first_votes[i])
                total[i] += difference
                squares[i] += difference * difference
        for i in range(row_count):
            mean = first_votes[i] + total[i] / members
            means[rows[i], rank, output_positions[k]] = mean
            if members > 1:
                spread[i] += max(squares[i] - total[i] * total[i] / members, 0.0) / (members - 1)
            else:
                spread[i] += lone_spread(mean, outputs)
    for i in range(row_count):
        variances[rows[i], rank] = variance_of(spread[i], outputs)


@exact
def to_target_units(rows: Ints, rank: int, scale: Floats, means: Floats, variances: Floats) -> None:
    """Turn the standardised values and variances of an ensemble into the target's own unit.

    `scale` holds the target's mean and its standard deviation.
    """
    for row in rows:
        means[row, rank, 0] = means[row, rank, 0] * scale[1] + scale[0]
        variances[row, rank] *= scale[1] * scale[1]
