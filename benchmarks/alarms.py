"""False alarms and delay of the monitor's test, on simulated outcomes with 5% promised.

python -m benchmarks.alarms
"""

import numpy as np

from benchmarks.protocol import print_row
from demur.core.analysis.sequential import BLOCK, watch

PROMISED = 0.05


def alarm_after(wrong):
    """In blocks, as the registry counts them."""
    starts = np.arange(0, len(wrong), BLOCK)
    rows = np.diff(starts, append=len(wrong))
    return watch(rows, np.add.reduceat(wrong.astype(np.int64), starts), PROMISED).after


def false_alarms(streams, outcomes, rng):
    return np.mean([bool(alarm_after(rng.random(outcomes) < PROMISED)) for _ in range(streams)])


def delays(streams, good, error, rng):
    """Outcomes from the change to the alarm, in the streams with no alarm before it."""
    rates = np.repeat([PROMISED, error], [good, 20_000])
    found = np.array(
        [alarm_after(rng.random(len(rates)) < rates) or np.inf for _ in range(streams)]
    )
    return found[found > good] - good


def main():
    rng = np.random.default_rng(0)
    for outcomes in (20_000, 500_000):
        share = false_alarms(1000, outcomes, rng)
        print(f"False alarms in 1,000 streams of {outcomes:,}: {share:.1%}")
    print_row("error", "good outcomes before", "median delay", "90th percentile")
    for error, good in [(0.1, 0), (0.1, 10_000), (0.1, 200_000), (0.075, 10_000), (0.2, 10_000)]:
        found = delays(1000, good, error, rng)
        print_row(error, good, *np.quantile(found, [0.5, 0.9], method="higher").astype(int))


if __name__ == "__main__":
    main()
