"""Whether losses between 0 and 1 have risen above a limit, however often one looks.

Think of a gambler who splits one unit of wealth among all the moments at which the losses might
begin to rise, and from each of them on bets that they have. While the mean loss is within the
limit, the wealth is a supermartingale. So by Ville's inequality it ever reaches 1 / FALSE_ALARMS
with a chance of at most FALSE_ALARMS. This is a Shiryaev-Roberts e-detector (Shin, Ramdas and
Rinaldo).
"""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats

FALSE_ALARMS = 0.05  # the chance of ever raising the alarm while the limit holds
BLOCK = 8  # decisions that are counted together; more would delay an alarm
# The rises that are bet on, as ratios of odds, with their stakes. Most is on about a doubling.
_STAKES_BY_ODDS_RATIO = {1.3: 0.1, 2.1: 0.8, 5.0: 0.1}
_HORIZON = 600  # half of the wealth is staked by the time that so many losses are expected
# Later blocks are joined, which saves time and adds little to a delay that has grown by then.
_SINGLE_BLOCKS = 65_536
_BLOCKS_JOINED = 8
_MOST_LOG_WEALTH = 50  # far beyond the alarm, and it keeps `exp` finite


class Alarm(NamedTuple):
    """The result of watching a series of losses."""

    evidence: float  # the highest so far, from 0 to 1 on a log scale; 1 is the alarm
    after: int | None  # how many rows it took to raise the alarm, if it was raised


def watch(rows: Floats, losses: Floats, limit: float, design_effect: float = 1) -> Alarm:
    """Say whether the mean loss has risen above `limit` at some point in a series of blocks.

    `rows` and `losses` [blocks] have each block's number of rows and sum of losses. Rows that come
    in groups count for 1 / `design_effect` each.
    """
    has_rows = rows > 0
    block_count = int(np.count_nonzero(has_rows))
    if not block_count:
        return Alarm(0.0, None)
    single_starts = np.arange(min(block_count, _SINGLE_BLOCKS))
    starts = np.append(single_starts, np.arange(_SINGLE_BLOCKS, block_count, _BLOCKS_JOINED))
    rows = np.add.reduceat(rows[has_rows], starts, dtype=np.float64)
    losses = np.add.reduceat(losses[has_rows], starts, dtype=np.float64)

    wealth = _wealth(rows, losses, limit, design_effect)
    evidence = float(np.clip(np.log(wealth.max()) / -np.log(FALSE_ALARMS), 0, 1))
    alarms = np.flatnonzero(wealth >= 1 / FALSE_ALARMS)
    if not len(alarms):
        return Alarm(evidence, None)
    return Alarm(evidence, round(rows[: alarms[0] + 1].sum()))


def _wealth(rows: Floats, losses: Floats, limit: float, design_effect: float) -> Floats:
    """Return the gambler's wealth after each block, given the blocks' rows and sums of losses."""
    rows_so_far = rows.cumsum()
    horizon = _HORIZON * design_effect / limit  # in rows
    unstaked = horizon / (horizon + rows_so_far)
    # Each block stakes what was unstaked before it, less what is unstaked after it.
    log_stakes = np.log(horizon * rows / (horizon + rows_so_far) / (horizon + rows_so_far - rows))
    wealth = np.zeros(len(rows))
    for odds, stake in _STAKES_BY_ODDS_RATIO.items():
        log_gains = (losses * np.log(odds) - rows * np.log1p(limit * (odds - 1))) / design_effect
        log_total_gain = log_gains.cumsum()
        # Sum, over the blocks so far, each one's stake times all the gains from that block on.
        discounted_stakes = log_stakes - log_total_gain + log_gains
        log_wealth = log_total_gain + np.logaddexp.accumulate(discounted_stakes)
        wealth += stake * np.exp(np.minimum(log_wealth, _MOST_LOG_WEALTH))
    return np.asarray(wealth + unstaked)
