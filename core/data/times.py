"""Other addresses for names that are defined in `cells`, `periods` and the kinds of column."""

from demur.core.data.cells import DAY
from demur.core.data.kinds.duration import as_seconds, duration_text
from demur.core.data.kinds.time_of_day import as_clock, clock_text
from demur.core.data.periods import period_starts

__all__ = ["DAY", "as_clock", "as_seconds", "clock_text", "duration_text", "period_starts"]
