"""Certify the error among accepted rows, and the misses of a class, by Learn-then-Test."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile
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


@dataclass(frozen=True)
class Certificate(Record):
    max_error: float | None
    confidence: float
    rows: int  # each group counts once
    coverage: float
    quality: Quality  # on the certifying rows
    max_miss: dict[str, float] = field(default_factory=dict)  # by the class's text


class Count(NamedTuple):
    """In effective rows, so neither need be whole."""

    rows: float
    errors: float

    @classmethod
    def of(cls, wrong: Flags, clusters: Clusters) -> "Count":
        rows = clusters.effective_rows(wrong, worst_case=True)
        return cls(rows, rows / len(wrong) * int(wrong.sum())) if len(wrong) else cls(0, 0)

    def passes(self, limit: float) -> bool:
        """Whether so few errors would be too unlikely at a rate of `limit`: the binomial CDF."""
        if self.errors >= self.rows:
            return False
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
        return [*self.max_miss.values(), *filter(None, [self.max_error])]

    def counts(
        self, target: Target, decision: Decision, y: Array, clusters: Clusters
    ) -> list[Count]:
        """One for each of `values`."""
        accepted = ~decision.rejected
        wrong = accepted & (decision.label_index != y)
        among = [y == target.keys.index(key) for key in self.max_miss]
        among += [accepted] * (self.max_error is not None)
        return [Count.of(wrong[rows], clusters.take(rows)) for rows in among]


Counts = Sequence[Sequence[Count]]  # for each policy, strictest first, and each limit


def choose_start(expected: Counts, scale: float, limits: Sequence[float]) -> int:
    """The policy likeliest to pass on `scale` times as many rows as `expected` was counted on."""
    rows, errors = np.array(expected, np.float64).transpose(2, 0, 1)
    error, size = (errors + 0.5) / (rows + 1), np.maximum(rows * scale, 1)
    # On this scale a binomial share has the same spread whatever its size.
    margin = np.arcsin(np.sqrt(limits)) - np.arcsin(np.sqrt(error + 0.375 / size).clip(0, 1))
    scores = (margin * np.sqrt(size)).min(axis=1)
    return int(np.argmax(scores if scores.max() > 0 else margin.min(axis=1)))


def walk(counts: Counts, start: int, limits: Sequence[float]) -> int | None:
    """The last policy of the unbroken run from `start` that is shown to meet the limits."""

    def passes(step: int) -> bool:
        return all(map(Count.passes, counts[step], limits))

    return max(takewhile(passes, range(start, len(counts))), default=None)


def rows_needed(limit: float) -> int:
    """Even if none of them is wrong."""
    return int(np.ceil(np.log(1 - CONFIDENCE) / np.log1p(-limit)))
