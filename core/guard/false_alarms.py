"""The share of ordinary rows that the guard may call unfamiliar, which sets its thresholds."""

import math

FALSE_ALARM_RATE = 0.02  # of held-out rows, by all the tests together
_TESTS = 5  # of ranges, surprises, distance, blanks and words
RATE_OF_ONE_TEST = FALSE_ALARM_RATE / _TESTS


def allowed_alarms(rows: int) -> int:
    """Return how many of so many held-out rows the guard may call unfamiliar."""
    return math.floor(FALSE_ALARM_RATE * rows)
