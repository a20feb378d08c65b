"""The decision. Every interface, and calibration too, goes through this one loop."""

from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.kernels.jit import elementwise, exact

CRA, WTA, WEIGHTED = range(3)
ACCEPTED, ULTIMATE, LOW_CONF, AMBIGUOUS, UNFAMILIAR = range(5)
THRESHOLD, FLOOR, PRIOR, EARLY, QUANTILES = range(
    5
)  # columns of `table`; the quantiles run to its end
LABEL, WINNER, REASON = range(3)  # rows of `codes`
LEAST_VARIANCE = 1e-12


@elementwise
def variance_of(spread: Any, outputs: int) -> Any:
    """Eq. 11, from the members' variance summed over outputs. For two classes, Var(O1 - O2)."""
    return spread * (2 if outputs > 1 else 1)


@elementwise
def lone_spread(mean: Any, outputs: int) -> Any:
    """For a single member: that of a vote drawn from its probabilities. A value has none."""
    return np.maximum(mean * (1 - mean), 0.0) * (outputs > 1)


@elementwise
def conf_of(variance: Any, unit: float) -> Any:
    return 1 / np.maximum(variance / unit, LEAST_VARIANCE)


@elementwise
def accepts(conf: Any, top: Any, threshold: Any, floor: Any) -> Any:
    """The acceptance rule. NaN never accepts."""
    return (conf >= threshold) & (top >= floor)


@exact
def _standing(conf: float, table: Floats, k: int) -> float:
    """The percentile of `conf` in ensemble k's reference distribution; a tie takes the middle."""
    below = ties = 0
    for j in range(QUANTILES, table.shape[1]):
        below += table[k, j] < conf
        ties += table[k, j] == conf
    if ties or below == 0 or below == table.shape[1] - QUANTILES:
        return below + ties / 2
    low, high = table[k, QUANTILES + below - 1], table[k, QUANTILES + below]
    return float(below - 0.5 + (conf - low) / (high - low))


@exact
def _top(means: Floats, i: int, k: int, costs: Floats) -> float:
    """The top probability, weighted by cost. For a value it is 1."""
    if np.isnan(means[i, k, 0]) or not len(costs):
        return np.nan if np.isnan(means[i, k, 0]) else 1.0
    best = total = 0.0
    for c in range(len(costs)):
        best = max(best, means[i, k, c] * costs[c])
        total += means[i, k, c] * costs[c]
    return best / total


@exact
def tops(means: Floats, costs: Floats, out: Floats) -> None:
    for i in range(len(means)):
        for k in range(means.shape[1]):
            out[i, k] = _top(means, i, k, costs)


@exact
def _takes(
    means: Floats,
    variances: Floats,
    unfamiliar: Flags,
    table: Floats,
    costs: Floats,
    unit: float,
    i: int,
    k: int,
) -> bool:
    if np.isnan(variances[i, k]):  # most are, and their means need not be read
        return False
    if unfamiliar[i] and table[k, EARLY]:  # it is rejected, so the committee is to guess
        return False
    conf, top = conf_of(variances[i, k], unit), _top(means, i, k, costs)
    return bool(accepts(conf, top, table[k, THRESHOLD], table[k, FLOOR]))


@exact
def not_taken(
    means: Floats,
    variances: Floats,
    unfamiliar: Flags,
    table: Floats,
    costs: Floats,
    unit: float,
    rank: int,
    which: Ints,
) -> int:
    """Move the rows that no ensemble before `rank` accepts to the front of `which`; count them."""
    count = 0
    for i in which:
        taken = False
        for k in range(rank):
            taken |= _takes(means, variances, unfamiliar, table, costs, unit, i, k)
        which[count], count = i, count + (not taken)
    return count


@exact
def _label(answer: Floats, i: int, costs: Floats) -> int:
    label = 0
    for c in range(1, len(costs)):
        if answer[i, c] * costs[c] > answer[i, label] * costs[label]:
            label = c
    return label


@exact
def _blend(
    means: Floats,
    variances: Floats,
    table: Floats,
    least: float,
    unit: float,
    temperature: float,
    answer: Floats,
    accepted: Flags,
    shares: Floats,
) -> None:
    """Eq. 10 and 12 for one row, over the ensembles that accept it.

    Taking out the `least` of their variances keeps exp in range.
    """
    (count, outputs), total = means.shape, 0.0
    for c in range(outputs + 1):
        answer[c] = 0
    for k in range(count):
        if accepted[k]:
            agreement = np.exp(min(least - variances[k] / unit, 0.0) / temperature)
            shares[k] = table[k, PRIOR] * agreement
            total += shares[k]
    for k in range(count):
        if shares[k] > 0:
            shares[k] /= total
            answer[outputs] += shares[k] * variances[k]
            for c in range(outputs):
                answer[c] += shares[k] * means[k, c]


@exact
def decide(
    means: Floats,
    variances: Floats,
    unfamiliar: Flags,
    table: Floats,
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
    """From means [rows, ensembles, outputs] and variances [rows, ensembles], in rank order.

    Fills `answer` [rows, outputs + 2] with the winner's means, variance and CONF; `accepted` and
    `shares` [rows, ensembles]; and `codes`. A rejected row gets the `leader`'s answer. The blend's
    code is the number of ensembles. `unit` divides variances; regression has no costs.
    """
    rows, count, outputs = means.shape
    for i in range(rows):
        winner, best = -1, -np.inf
        for k in range(count):
            takes = _takes(means, variances, unfamiliar, table, costs, unit, i, k)
            accepted[i, k], shares[i, k], merit = takes, 0, 0.0
            if takes and strategy == WTA:
                merit = _standing(conf_of(variances[i, k], unit), table, k)
            elif takes and strategy == WEIGHTED:
                merit = -variances[i, k] / unit
            if takes and merit > best:
                winner, best = k, merit
        if winner >= 0:
            reason = ACCEPTED
        elif ultimate >= 0 and not np.isnan(variances[i, ultimate] + means[i, ultimate, 0]):
            winner, reason = ultimate, ULTIMATE
        else:
            conf = conf_of(variances[i, leader] + 0 * means[i, leader, 0], unit)
            winner, reason = leader, AMBIGUOUS if conf >= table[leader, THRESHOLD] else LOW_CONF
        if reason == ACCEPTED and strategy == WEIGHTED:
            winner, own = count, (answer[i], accepted[i], shares[i])
            _blend(means[i], variances[i], table, -best, unit, temperature, *own)
        else:
            shares[i, winner] = 1
            answer[i, outputs] = variances[i, winner]
            for c in range(outputs):
                answer[i, c] = means[i, winner, c]
        answer[i, outputs + 1] = conf_of(answer[i, outputs], unit)
        codes[LABEL, i], codes[WINNER, i] = _label(answer, i, costs), winner
        codes[REASON, i] = UNFAMILIAR if unfamiliar[i] else reason


@exact
def intervals(
    answer: Floats, shares: Floats, table: Floats, least: float, most: float, out: Floats
) -> None:
    """Fill `out` [2, rows] with the lower and upper ends, and keep them and the values in range.

    `table` [ensembles, 4, knots] has values, the low and high at each, and the variance offset.
    """
    for i in range(len(answer)):
        answer[i, 0] = value = np.minimum(np.maximum(answer[i, 0], least), most)
        low = high = offset = 0.0
        for k in range(len(table)):
            if shares[i, k] > 0:
                right = 1
                while right < table.shape[2] - 1 and table[k, 0, right] < value:
                    right += 1
                left, span = right - 1, table[k, 0, right] - table[k, 0, right - 1]
                along = min(max((value - table[k, 0, left]) / span, 0.0), 1.0) if span > 0 else 0.0
                low += shares[i, k] * (
                    table[k, 1, left] + along * (table[k, 1, right] - table[k, 1, left])
                )
                high += shares[i, k] * (
                    table[k, 2, left] + along * (table[k, 2, right] - table[k, 2, left])
                )
                offset += shares[i, k] * table[k, 3, 0]
        width = np.sqrt(answer[i, 1] + offset)
        out[0, i] = np.maximum(value + low * width, least)
        out[1, i] = np.minimum(value + high * width, most)
