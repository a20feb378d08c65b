"""Whether losses between 0 and 1 have risen above a limit, however often one looks.

This is a Shiryaev-Roberts e-detector (Shin, Ramdas and Rinaldo) whose starting points share one
unit of weight. That makes it a supermartingale for as long as the mean loss is within the limit,
so by Ville's inequality it ever reaches 1 / FALSE_ALARMS with a chance of at most FALSE_ALARMS.
"""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats

FALSE_ALARMS = 0.05
BLOCK = 8  # decisions that are counted together; more would delay an alarm
_ALTERNATIVES = {1.3: 0.1, 2.1: 0.8, 5.0: 0.1}  # ratios of odds, and their weights
_HORIZON = 600  # expected losses, before which lies half of the starting points' weight
# Later blocks are joined, which saves time and adds little to a delay that has grown by then.
_SINGLE_BLOCKS, _JOINED = 65_536, 8


class Alarm(NamedTuple):
    evidence: float  # the highest so far, from 0 to 1 on a log scale. 1 is the alarm
    after: int | None  # how many rows it took


def watch(rows: Floats, losses: Floats, limit: float, design_effect: float = 1) -> Alarm:
    """From the number of rows and the sum of losses in each of a series of blocks.

    Rows that come in groups count for 1 / `design_effect` each.
    """
    used = rows > 0
    if not (count := np.count_nonzero(used)):
        return Alarm(0.0, None)
    looks = np.r_[: min(count, _SINGLE_BLOCKS), _SINGLE_BLOCKS:count:_JOINED]
    rows, losses = (np.add.reduceat(one[used], looks, dtype=np.float64) for one in (rows, losses))
    seen, horizon = rows.cumsum(), _HORIZON * design_effect / limit
    starts = np.log(horizon * rows / (horizon + seen) / (horizon + seen - rows))
    wealth = np.zeros(len(rows))
    for odds, weight in _ALTERNATIVES.items():
        steps = (losses * np.log(odds) - rows * np.log1p(limit * (odds - 1))) / design_effect
        total = steps.cumsum()
        own = total + np.logaddexp.accumulate(starts - total + steps)
        wealth += weight * np.exp(np.minimum(own, 50))
    # The starting points still to come keep their weight.
    wealth += horizon / (horizon + seen)
    crossed = np.flatnonzero(wealth >= 1 / FALSE_ALARMS)
    evidence = float(np.clip(np.log(wealth.max()) / -np.log(FALSE_ALARMS), 0, 1))
    return Alarm(evidence, round(seen[crossed[0]]) if len(crossed) else None)
