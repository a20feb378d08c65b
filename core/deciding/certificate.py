"""Certify the error among accepted rows, and the misses of a class, by Learn-then-Test.

A sequence of ever more permissive policies is fixed first. Fresh rows then test one after another,
from a chosen start until one fails. The last that passed is certified.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use, so that predicting does not wait for them

from demur.core.arrays import Array, Flags
from demur.core.deciding.quality import Quality
from demur.core.ranges import Clusters
from demur.core.records import Record
from demur.core.tasks import Target
from demur.core.tasks.decision import Decision

CONFIDENCE = 0.9
_ANSCOMBE_OFFSET = 0.375  # makes the arcsine of a share's root nearly normal, even for few errors


@dataclass(frozen=True)
class Certificate(Record):
    """What was shown of a policy on fresh rows. It is wrong with a chance of 1 - `confidence`.

    Attributes
    ----------
    max_error : float or None
        At most this share of the accepted rows is wrong.
    max_miss : dict
        By class, at most this share of its rows is accepted under another label.
    confidence : float
        The chance that a certificate made in this way is true.
    rows : int
        How many rows it was tested on, where a group counts once.
    coverage : float
        The share of those rows that was accepted.
    quality : Quality
        The figures on those rows.
    """

    max_error: float | None
    confidence: float
    rows: int
    coverage: float
    quality: Quality
    max_miss: dict[str, float] = field(default_factory=dict)


class Count(NamedTuple):
    """Some rows and their errors, counted as independent rows, so neither need be whole."""

    rows: float
    errors: float

    @classmethod
    def of(cls, wrong: Flags, clusters: Clusters) -> "Count":
        """Count rows and errors as if all the rows of a group were right or wrong together."""
        if not len(wrong):
            return cls(0, 0)
        rows = clusters.effective_rows(wrong, worst_case=True)
        return cls(rows, rows / len(wrong) * int(wrong.sum()))

    def passes(self, limit: float) -> bool:
        """Say whether so few errors would be too unlikely if their rate were `limit`."""
        if self.errors >= self.rows:
            return False
        # This is the binomial distribution function, in a form that takes fractions.
        chance = scipy.special.betainc(self.rows - self.errors, self.errors + 1, 1 - limit)
        return bool(chance <= 1 - CONFIDENCE)


@dataclass(frozen=True)
class Limits:
    """What is to be certified. A policy passes only if it meets them all."""

    max_error: float | None = None
    max_miss: dict[str, float] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.values)

    @property
    def values(self) -> list[float]:
        """The limit on each class's misses, and then any limit on the error."""
        values = list(self.max_miss.values())
        if self.max_error is not None:
            values.append(self.max_error)
        return values

    def counts(
        self, target: Target, decision: Decision, y: Array, clusters: Clusters
    ) -> list[Count]:
        """Count, for each of `values`, the rows that it is about and their accepted errors."""
        accepted = ~decision.rejected
        wrong = accepted & (decision.label_index != y)
        populations = [y == target.keys.index(key) for key in self.max_miss]
        if self.max_error is not None:
            populations.append(accepted)
        return [Count.of(wrong[rows], clusters.take(rows)) for rows in populations]


Counts = Sequence[Sequence[Count]]  # for each policy, strictest first, and for each limit


def choose_start(expected: Counts, scale: float, limits: Sequence[float]) -> int:
    """Return the policy that is likeliest to pass on `scale` times as many rows as `expected` has.

    If none is expected to meet the limits, return the one that comes nearest.
    """
    rows, errors = np.array(expected, np.float64).transpose(2, 0, 1)
    error_rates = (errors + 0.5) / (rows + 1)
    fresh_rows = np.maximum(rows * scale, 1)
    # On the arcsine scale a share has the same spread whatever its size.
    shifted_rates = np.sqrt(error_rates + _ANSCOMBE_OFFSET / fresh_rows).clip(0, 1)
    margins = np.arcsin(np.sqrt(limits)) - np.arcsin(shifted_rates)
    z_scores = (margins * np.sqrt(fresh_rows)).min(axis=1)
    return int(np.argmax(z_scores if z_scores.max() > 0 else margins.min(axis=1)))


def walk(counts: Counts, start: int, limits: Sequence[float]) -> int | None:
    """Test the policies from `start` until one fails. Return the last that passed, if any did."""
    last_passed = None
    for step in range(start, len(counts)):
        if not all(count.passes(limit) for count, limit in zip(counts[step], limits, strict=True)):
            break
        last_passed = step
    return last_passed


def rows_needed(limit: float) -> int:
    """Return the fewest rows that can certify a limit, which they do if none of them is wrong."""
    return int(np.ceil(np.log(1 - CONFIDENCE) / np.log1p(-limit)))
