"""False alarms and delay of the monitor's test, on simulated outcomes with 5% promised.

python -m benchmarks.alarms

Outcomes come in the order of their decisions, or each after a random, exponential wait.
"""

import numpy as np

from benchmarks.protocol import print_row
from demur.core.analysis.sequential import BLOCK, watch, wealth_along

PROMISED = 0.05
AFTER_CHANGE = 20_000  # decisions
LOOKS = 100  # at a stream of late outcomes, while they come
WAIT = 2000  # the mean wait for an outcome, in decisions, where the delay of an alarm is measured


def alarm_after(wrong):
    """Return how many outcomes raise the alarm if they come in order, with a look at each block."""
    losses = wrong.reshape(-1, BLOCK).sum(axis=1)
    return wealth_along(np.full(len(losses), BLOCK), losses, PROMISED).first_alarm()


def false_alarms(streams, outcomes, rng):
    """Return the share of streams at the limit that raise the alarm, with outcomes in order."""
    return np.mean([bool(alarm_after(rng.random(outcomes) < PROMISED)) for _ in range(streams)])


def delays(streams, good, error, rng):
    """Return the outcomes from the change to the alarm, in the streams with no alarm before it."""
    rates = np.repeat([PROMISED, error], [good, AFTER_CHANGE])
    alarms = np.array(
        [alarm_after(rng.random(len(rates)) < rates) or np.inf for _ in range(streams)]
    )
    return alarms[alarms > good] - good


def arrival_order(count, wait, rng):
    """Return the numbers of so many decisions in the order in which their outcomes come."""
    return np.argsort(np.arange(count) + rng.exponential(wait, count))


def first_alarm(wrong, batches):
    """Count batches of outcomes as the registry does. Return the first that raises the alarm."""
    rows, losses = np.zeros((2, len(wrong) // BLOCK))
    for position, numbers in enumerate(batches):
        rows += np.bincount(numbers // BLOCK, minlength=len(rows))
        losses += np.bincount(numbers // BLOCK, wrong[numbers], minlength=len(rows))
        if watch(rows, losses, PROMISED).after:
            return position
    return None


def late_false_alarms(streams, outcomes, rng, looks=LOOKS):
    """Return the share of streams at the limit with an alarm, if outcomes wait a quarter of one."""
    alarms = 0
    for _ in range(streams):
        batches = np.array_split(arrival_order(outcomes, outcomes / 4, rng), looks)
        alarms += first_alarm(rng.random(outcomes) < PROMISED, batches) is not None
    return alarms / streams


def late_delays(streams, good, error, rng):
    """Return how many outcomes of decisions after the change had come by each stream's alarm."""
    rates = np.repeat([PROMISED, error], [good, AFTER_CHANGE])
    counts = []
    for _ in range(streams):
        order = arrival_order(len(rates), WAIT, rng)
        # A look comes before the first of those outcomes, and then after each BLOCK of them.
        batches = np.split(order, np.flatnonzero(order >= good)[::BLOCK])
        position = first_alarm(rng.random(len(rates)) < rates, batches)
        if position != 0:
            counts.append(np.inf if position is None else position * BLOCK)
    return np.array(counts)


def print_delays(order, error, good, counts):
    """Print a line of the table of delays."""
    median, late = np.quantile(counts, [0.5, 0.9], method="higher").astype(int)
    print_row(order, error, good, len(counts), median, late)


def main():
    """Print the false alarms, and then the delays."""
    rng = np.random.default_rng(0)
    for outcomes in (20_000, 500_000):
        share = false_alarms(1000, outcomes, rng)
        print(f"False alarms in 1,000 streams of {outcomes:,}, in order: {share:.1%}")
    for streams, outcomes in ((400, 20_000), (200, 100_000)):
        share = late_false_alarms(streams, outcomes, rng)
        print(f"False alarms in {streams} streams of {outcomes:,}, late: {share:.1%}")
    print_row("outcomes", "error", "good ones before", "streams", "median delay", "90th percentile")
    for error, good in [(0.1, 0), (0.1, 10_000), (0.1, 200_000), (0.075, 10_000), (0.2, 10_000)]:
        print_delays("in order", error, good, delays(1000, good, error, rng))
    for good in (0, 10_000):
        print_delays("late", 0.1, good, late_delays(200, good, 0.1, rng))


if __name__ == "__main__":
    main()
