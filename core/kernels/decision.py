"""The decision. Every interface, and calibration too, goes through this one loop."""

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.kernels.jit import exact

CRA, WTA, WEIGHTED = range(3)
ACCEPTED, ULTIMATE, LOW_CONF, AMBIGUOUS, UNFAMILIAR = range(5)
THRESHOLD, PRIOR, QUANTILES = range(3)  # columns of `table`; the quantiles run to its end
LABEL, WINNER, REASON = range(3)  # rows of `codes`
LEAST_VARIANCE = 1e-12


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
    best = total = 0.0
    for c in range(len(costs)):
        best = max(best, means[i, k, c] * costs[c])
        total += means[i, k, c] * costs[c]
    return best / total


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
    shares: Floats,
) -> None:
    """Eq. 10 and 12 for one row, over the ensembles whose share is 0 and not -1.

    Taking out the `least` of their variances keeps exp in range.
    """
    (count, outputs), total = means.shape, 0.0
    for c in range(outputs + 1):
        answer[c] = 0
    for k in range(count):
        if shares[k] == 0:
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
    strategy: int,
    floor: float,
    ultimate: int,
    temperature: float,
    unit: float,
    answer: Floats,
    shares: Floats,
    codes: Ints,
) -> None:
    """From means [rows, ensembles, outputs] and variances [rows, ensembles], in rank order.

    Fills `answer` [rows, outputs + 2] with the winner's means, variance and CONF; `shares`
    [rows, ensembles] with each one's part in it, or -1 where it did not accept; and `codes`.
    The blend's code is the number of ensembles. `unit` divides variances; regression has no costs.
    """
    rows, count, outputs = means.shape
    for i in range(rows):
        winner, best, reason = -1, -np.inf, LOW_CONF
        for k in range(count):
            variance = variances[i, k] / unit
            conf = 1 / max(variance, LEAST_VARIANCE)
            shares[i, k] = -1
            if np.isnan(variance + means[i, k, 0]) or conf < table[k, THRESHOLD]:
                continue
            if len(costs) and not _top(means, i, k, costs) >= floor:
                reason = AMBIGUOUS if k == 0 else reason
                continue
            shares[i, k], merit = 0, 0.0
            if strategy == WTA:
                merit = _standing(conf, table, k)
            elif strategy == WEIGHTED:
                merit = -variance
            if merit > best:
                winner, best = k, merit
        accepted = winner >= 0
        if accepted:
            reason = ACCEPTED
        elif ultimate >= 0 and not np.isnan(variances[i, ultimate] + means[i, ultimate, 0]):
            winner, reason = ultimate, ULTIMATE
        else:
            winner = 0
        if accepted and strategy == WEIGHTED:
            winner = count
            _blend(means[i], variances[i], table, -best, unit, temperature, answer[i], shares[i])
        else:
            shares[i, winner] = 1 if accepted else -1
            answer[i, outputs] = variances[i, winner]
            for c in range(outputs):
                answer[i, c] = means[i, winner, c]
        answer[i, outputs + 1] = 1 / max(answer[i, outputs] / unit, LEAST_VARIANCE)
        codes[LABEL, i], codes[WINNER, i] = _label(answer, i, costs), winner
        codes[REASON, i] = UNFAMILIAR if unfamiliar[i] else reason
