"""Whether losses between 0 and 1 have risen above a limit, however often one looks.

Think of a gambler who splits one unit of wealth among all the stretches of decisions, and in each
of them bets that the losses have risen. The stakes depend only on where a stretch begins and ends,
so they are fixed before any outcome comes, and each outcome settles its bets when it arrives. While
the mean loss is within the limit, the wealth is therefore a supermartingale in whatever order the
outcomes come. By Ville's inequality it ever reaches 1 / FALSE_ALARMS with a chance of at most
FALSE_ALARMS. This is a Shiryaev-Roberts e-detector (Shin, Ramdas and Rinaldo).

Only the present wealth may raise the alarm. Its highest point along the decisions may not, since
each late outcome redraws that path, and each new path would be another try.
"""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Floats

FALSE_ALARMS = 0.05  # the chance of ever raising the alarm while the limit holds
BLOCK = 8  # decisions that are counted together; more would delay an alarm
# The rises that are bet on, as ratios of odds, with their stakes. Most is on about a doubling.
_STAKES_BY_ODDS_RATIO = {1.3: 0.1, 2.1: 0.8, 5.0: 0.1}
# Half of each stake is on stretches that begin before so many losses are expected. The far horizons
# are for a long service, and for figures that few of the decisions count for, such as audits.
_STAKES_BY_HORIZON = {600: 0.88, 20_000: 0.09, 600_000: 0.03}
# Most stretches never end. The stake on those that do keeps an alarm up after the losses fall back.
_ENDING_STAKE = 0.02
# Later blocks are joined, which saves time and adds little to a delay that has grown by then.
_SINGLE_BLOCKS = 65_536
_BLOCKS_JOINED = 8
_MOST_LOG_WEALTH = 100  # far beyond the alarm, and it keeps `exp` finite


class Alarm(NamedTuple):
    """The result of watching a series of losses."""

    evidence: float  # from 0 to 1 on a log scale; 1 is the alarm
    after: int | None  # how many rows, in the order of their decisions, it took to raise the alarm


class Wealth(NamedTuple):
    """What the gambler would have after each block that has rows, if later ones had none."""

    rows_so_far: Floats
    amounts: Floats

    def first_alarm(self) -> int | None:
        """Return after how many rows the wealth first reaches the alarm, if it does."""
        alarms = np.flatnonzero(self.amounts >= 1 / FALSE_ALARMS)
        return round(self.rows_so_far[alarms[0]]) if len(alarms) else None


def watch(rows: Floats, losses: Floats, limit: float, design_effect: float = 1) -> Alarm:
    """Say whether the mean loss has been above `limit` in some stretch of a series of blocks.

    The arguments are those of `wealth_along`.
    """
    wealth = wealth_along(rows, losses, limit, design_effect)
    if not len(wealth.amounts):
        return Alarm(0.0, None)
    present = wealth.amounts[-1]
    evidence = float(np.clip(np.log(present) / -np.log(FALSE_ALARMS), 0, 1))
    return Alarm(evidence, wealth.first_alarm() if present >= 1 / FALSE_ALARMS else None)


def wealth_along(rows: Floats, losses: Floats, limit: float, design_effect: float = 1) -> Wealth:
    """Return the gambler's wealth along a series of blocks of BLOCK decisions, with none left out.

    `rows` and `losses` [blocks] have each block's number of rows with an outcome, and the sum of
    their losses. Rows that come in groups count for 1 / `design_effect` each.
    """
    if not rows.any():
        return Wealth(np.empty(0), np.empty(0))
    single_starts = np.arange(min(len(rows), _SINGLE_BLOCKS))
    starts = np.append(single_starts, np.arange(_SINGLE_BLOCKS, len(rows), _BLOCKS_JOINED))
    rows = np.add.reduceat(rows, starts, dtype=np.float64)
    losses = np.add.reduceat(losses, starts, dtype=np.float64)
    has_rows = rows > 0
    rows, losses, starts = rows[has_rows], losses[has_rows], starts[has_rows]

    ends = starts + np.where(starts < _SINGLE_BLOCKS, 1, _BLOCKS_JOINED)
    unstaked = _unstaked(ends * BLOCK * limit / design_effect)
    # A block also gets the stakes of the empty ones before it, which have neither won nor lost.
    stakes = -np.diff(unstaked, prepend=1.0)
    never_ending = unstaked + _winnings(rows, losses, stakes, limit, design_effect)
    # The ends are spread as the beginnings are. What ends before a block keeps what it had by then.
    ended = np.cumsum(stakes * np.append(1.0, never_ending[:-1]))
    ending = ended + unstaked * never_ending
    return Wealth(rows.cumsum(), (1 - _ENDING_STAKE) * never_ending + _ENDING_STAKE * ending)


def _unstaked(expected_losses: Floats) -> Floats:
    """Return the share of the stakes on stretches that begin after so many losses are expected."""
    unstaked = np.zeros(len(expected_losses))
    for horizon, stake in _STAKES_BY_HORIZON.items():
        unstaked += stake * horizon / (horizon + expected_losses)
    return unstaked


def _winnings(
    rows: Floats, losses: Floats, stakes: Floats, limit: float, design_effect: float
) -> Floats:
    """Return what the `stakes` so far are worth after each block, if their stretches never end."""
    log_stakes = np.log(stakes)
    winnings = np.zeros(len(rows))
    for odds, share in _STAKES_BY_ODDS_RATIO.items():
        log_gains = (losses * np.log(odds) - rows * np.log1p(limit * (odds - 1))) / design_effect
        log_total_gain = log_gains.cumsum()
        # Sum, over the blocks so far, each one's stake times all the gains from that block on.
        discounted_stakes = log_stakes - log_total_gain + log_gains
        log_winnings = log_total_gain + np.logaddexp.accumulate(discounted_stakes)
        winnings += share * np.exp(np.minimum(log_winnings, _MOST_LOG_WEALTH))
    return winnings
