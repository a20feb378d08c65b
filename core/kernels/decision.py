"""The decision. Every interface, and calibration too, goes through this one loop.

The kernels share these arguments, in which the ensembles stand in the order of their rank.

- `means` [rows, ensembles, outputs] has each ensemble's probabilities, or its value.
- `variances` [rows, ensembles] says how far its members disagree. NaN means that it has no answer.
- `unfamiliar` [rows] marks the rows that the guard rejects.
- `policy` [ensembles, columns] has each ensemble's settings, in the columns named below.
- `costs` [classes] weighs the probabilities. It is empty for regression.
- `unit` divides a variance before it becomes CONF, so that the target's scale does not matter.
"""

from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.kernels.jit import elementwise, exact

# The strategies, which choose among the ensembles that accept a row.
CRA = 0  # the first in rank answers
WTA = 1  # the one whose CONF is highest, as a percentile of its usual CONF, answers
WEIGHTED = 2  # their blend answers

# Why a row was answered as it was. From LOW_CONF on, it is rejected.
ACCEPTED, ULTIMATE, LOW_CONF, AMBIGUOUS, UNFAMILIAR = range(5)

# The columns of `policy`.
THRESHOLD = 0  # the least CONF at which the ensemble accepts a row
FLOOR = 1  # the least top probability at which it does
PRIOR = 2  # its weight in a blend
EARLY = 3  # 1 if it only takes easy rows ahead of the committee
QUANTILES = 4  # from here to the end, for WTA: rising quantiles of its CONF on reference rows

# The rows of the `codes` that `decide` fills.
LABEL, WINNER, REASON = range(3)

# The rows of each ensemble's entry in the `profiles` that `intervals` reads.
_KNOT, _LOW, _HIGH, _OFFSET = range(4)

LEAST_VARIANCE = 1e-12  # keeps CONF finite where all members agree


@elementwise
def variance_of(spread: Any, outputs: int) -> Any:
    """Return the variance of eq. 11, given the members' variance summed over the outputs.

    For classes it is doubled, so that with two of them it is the variance of O1 - O2.
    """
    return spread * (2 if outputs > 1 else 1)


@elementwise
def lone_spread(mean: Any, outputs: int) -> Any:
    """Return what stands for the members' variance in one output, where there is only one member.

    For a class it is the variance of a vote that is drawn with that probability. For a value, which
    is the only output, it is 0.
    """
    return np.maximum(mean * (1 - mean), 0.0) * (1 if outputs > 1 else 0)


@elementwise
def conf_of(variance: Any, unit: float) -> Any:
    """Return CONF, which is the inverse of a variance that is measured in `unit`."""
    return 1 / np.maximum(variance / unit, LEAST_VARIANCE)


@elementwise
def accepts(conf: Any, top: Any, threshold: Any, floor: Any) -> Any:
    """Say whether CONF reaches its threshold and the top probability its floor. NaN does not."""
    return (conf >= threshold) & (top >= floor)


@exact
def _percentile(conf: float, policy: Floats, rank: int) -> float:
    """Return where `conf` stands among an ensemble's quantiles of CONF, from 0 to their number.

    Between two quantiles it is interpolated, and among equal ones it takes the middle.
    """
    below = 0
    ties = 0
    for j in range(QUANTILES, policy.shape[1]):
        below += policy[rank, j] < conf
        ties += policy[rank, j] == conf
    if ties or below == 0 or below == policy.shape[1] - QUANTILES:
        return below + ties / 2
    low, high = policy[rank, QUANTILES + below - 1], policy[rank, QUANTILES + below]
    return float(below - 0.5 + (conf - low) / (high - low))


@exact
def _top_probability(means: Floats, row: int, rank: int, costs: Floats) -> float:
    """Return an ensemble's highest probability for a row, after weighing the classes by cost.

    It is NaN if the ensemble has no answer, and 1 for a value, which so passes any floor.
    """
    if np.isnan(means[row, rank, 0]):
        return np.nan
    if not len(costs):
        return 1.0
    highest = 0.0
    total = 0.0
    for k in range(len(costs)):
        highest = max(highest, means[row, rank, k] * costs[k])
        total += means[row, rank, k] * costs[k]
    return highest / total


@exact
def tops(means: Floats, costs: Floats, out: Floats) -> None:
    """Fill `out` [rows, ensembles] with the top probabilities, weighted by cost."""
    for row in range(len(means)):
        for rank in range(means.shape[1]):
            out[row, rank] = _top_probability(means, row, rank, costs)


@exact
def _takes(
    means: Floats,
    variances: Floats,
    unfamiliar: Flags,
    policy: Floats,
    costs: Floats,
    unit: float,
    row: int,
    rank: int,
) -> bool:
    """Say whether the ensemble at `rank` accepts a row."""
    if np.isnan(variances[row, rank]):  # most are, and their means need not be read
        return False
    if unfamiliar[row] and policy[rank, EARLY]:  # it is rejected, so the committee is to guess
        return False
    conf = conf_of(variances[row, rank], unit)
    top = _top_probability(means, row, rank, costs)
    return bool(accepts(conf, top, policy[rank, THRESHOLD], policy[rank, FLOOR]))


@exact
def not_taken(
    means: Floats,
    variances: Floats,
    unfamiliar: Flags,
    policy: Floats,
    costs: Floats,
    unit: float,
    rank: int,
    rows: Ints,
) -> int:
    """Move those `rows` that no ensemble before `rank` accepts to the front; return their count."""
    count = 0
    for row in rows:
        taken = False
        for earlier in range(rank):
            taken |= _takes(means, variances, unfamiliar, policy, costs, unit, row, earlier)
        rows[count] = row  # the next row overwrites a taken one, which saves a branch
        count += not taken
    return count


@exact
def _label(answer: Floats, row: int, costs: Floats) -> int:
    """Return the first class whose probability times its cost is highest, or 0 for a value."""
    label = 0
    for k in range(1, len(costs)):
        if answer[row, k] * costs[k] > answer[row, label] * costs[label]:
            label = k
    return label


@exact
def _blend(
    means: Floats,
    variances: Floats,
    policy: Floats,
    least_variance: float,
    unit: float,
    temperature: float,
    answer: Floats,
    accepted: Flags,
    shares: Floats,
) -> None:
    """Blend the ensembles that accept one row (eq. 10 and 12). The arrays are that row's slices.

    An ensemble's share is proportional to prior x exp(-variance / unit / temperature). Taking out
    the least of those variances, in units, keeps exp in range. `shares` must arrive as zeros.
    `answer` gets the blended means, and then the blended variance.
    """
    ensembles, outputs = means.shape
    total = 0.0
    for k in range(outputs + 1):
        answer[k] = 0
    for rank in range(ensembles):
        if accepted[rank]:
            agreement = np.exp(min(least_variance - variances[rank] / unit, 0.0) / temperature)
            shares[rank] = policy[rank, PRIOR] * agreement
            total += shares[rank]
    for rank in range(ensembles):
        if shares[rank] > 0:
            shares[rank] /= total
            answer[outputs] += shares[rank] * variances[rank]
            for k in range(outputs):
                answer[k] += shares[rank] * means[rank, k]


@exact
def decide(
    means: Floats,
    variances: Floats,
    unfamiliar: Flags,
    policy: Floats,
    costs: Floats,
    unit: float,
    leader: int,
    strategy: int,
    ultimate: int,
    temperature: float,
    answer: Floats,
    accepted: Flags,
    shares: Floats,
    codes: Ints,
) -> None:
    """Choose each row's answer among those of the ensembles, or reject the row.

    The `strategy` chooses among the ensembles that accept the row. If none does, the ensemble at
    the rank `ultimate` answers, unless that is -1. Failing that, the row is rejected, with the
    answer of the ensemble at the rank `leader` as a best guess. An unfamiliar row is rejected
    whoever answers it. The results are:

    - `answer` [rows, outputs + 2]: the winner's means, its variance and its CONF.
    - `accepted` [rows, ensembles]: whether each ensemble accepts the row.
    - `shares` [rows, ensembles]: each ensemble's part in the answer.
    - `codes` [3, rows]: the label, the winner's rank and the reason. A blend has the rank after
      the last.
    """
    rows, ensembles, outputs = means.shape
    for row in range(rows):
        winner = -1
        best_merit = -np.inf
        for rank in range(ensembles):
            takes = _takes(means, variances, unfamiliar, policy, costs, unit, row, rank)
            accepted[row, rank] = takes
            shares[row, rank] = 0
            merit = 0.0  # under CRA all are equal, so the first wins
            if takes and strategy == WTA:
                merit = _percentile(conf_of(variances[row, rank], unit), policy, rank)
            elif takes and strategy == WEIGHTED:
                merit = -variances[row, rank] / unit
            if takes and merit > best_merit:
                winner = rank
                best_merit = merit

        if winner >= 0:
            reason = ACCEPTED
        elif ultimate >= 0 and not np.isnan(variances[row, ultimate] + means[row, ultimate, 0]):
            winner = ultimate
            reason = ULTIMATE
        else:
            # Adding 0 x the mean makes CONF NaN, and so too low, where the mean is not finite.
            conf = conf_of(variances[row, leader] + 0 * means[row, leader, 0], unit)
            winner = leader
            reason = AMBIGUOUS if conf >= policy[leader, THRESHOLD] else LOW_CONF

        if reason == ACCEPTED and strategy == WEIGHTED:
            winner = ensembles
            least_variance = -best_merit
            _blend(
                means[row],
                variances[row],
                policy,
                least_variance,
                unit,
                temperature,
                answer[row],
                accepted[row],
                shares[row],
            )
        else:
            shares[row, winner] = 1
            answer[row, outputs] = variances[row, winner]
            for k in range(outputs):
                answer[row, k] = means[row, winner, k]
        answer[row, outputs + 1] = conf_of(answer[row, outputs], unit)
        codes[LABEL, row] = _label(answer, row, costs)
        codes[WINNER, row] = winner
        codes[REASON, row] = UNFAMILIAR if unfamiliar[row] else reason


@exact
def intervals(
    answer: Floats, shares: Floats, profiles: Floats, least: float, most: float, out: Floats
) -> None:
    """Fill `out` [2, rows] with the lower and upper ends of each value's interval.

    `answer` and `shares` are as `decide` left them. An end is value + factor x sqrt(variance +
    offset). `profiles` [ensembles, 4, knots] has rising values, the low and the high factor at
    each, and the offset. The factors are interpolated at the row's value, and averaged over the
    ensembles by their shares. The ends, and the values in `answer`, are clipped to [least, most].
    """
    for row in range(len(answer)):
        value = np.minimum(np.maximum(answer[row, 0], least), most)
        answer[row, 0] = value
        low_factor = high_factor = offset = 0.0
        for rank in range(len(profiles)):
            share = shares[row, rank]
            if share > 0:
                right = 1
                while right < profiles.shape[2] - 1 and profiles[rank, _KNOT, right] < value:
                    right += 1
                left = right - 1
                span = profiles[rank, _KNOT, right] - profiles[rank, _KNOT, left]
                fraction = 0.0
                if span > 0:
                    fraction = min(max((value - profiles[rank, _KNOT, left]) / span, 0.0), 1.0)
                low_rise = profiles[rank, _LOW, right] - profiles[rank, _LOW, left]
                high_rise = profiles[rank, _HIGH, right] - profiles[rank, _HIGH, left]
                low_factor += share * (profiles[rank, _LOW, left] + fraction * low_rise)
                high_factor += share * (profiles[rank, _HIGH, left] + fraction * high_rise)
                offset += share * profiles[rank, _OFFSET, 0]
        spread = np.sqrt(answer[row, 1] + offset)
        out[0, row] = np.maximum(value + low_factor * spread, least)
        out[1, row] = np.minimum(value + high_factor * spread, most)
