"""Certify the error among accepted rows, by Learn-then-Test."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import takewhile
from typing import NamedTuple

import numpy as np
import scipy  # its submodules load on first use, so that predicting does not wait for them

from demur.core.deciding.quality import Quality
from demur.core.errors import CertificateError
from demur.core.records import Record

CONFIDENCE = 0.9
# Reject rates, from the strictest policy to the most permissive.
RATES = (*np.linspace(0.95, 0.32, 22).round(2).tolist(), *np.linspace(0.3, 0, 31).round(2).tolist())


@dataclass(frozen=True)
class Certificate(Record):
    max_error: float
    confidence: float
    rows: int
    coverage: float
    quality: Quality  # on the certifying rows


class Count(NamedTuple):
    accepted: int
    errors: int


def choose_start(expected: Sequence[Count], seen: int, rows: int, max_error: float) -> int:
    """The policy likeliest to pass on `rows` fresh rows, judging by its counts on `seen` others."""
    accepted, errors = np.array(expected, np.float64).T
    error = (errors + 0.5) / (accepted + 1)
    size = np.maximum(accepted * rows / seen, 1)
    # On this scale a binomial share has the same spread whatever its size.
    margin = np.arcsin(max_error**0.5) - np.arcsin(np.sqrt(error + 0.375 / size).clip(0, 1))
    return int(np.argmax(margin * np.sqrt(size) if margin.max() > 0 else margin))


def _passes(count: Count, max_error: float) -> bool:
    """Whether so few errors would be too unlikely at an error rate of `max_error`."""
    chance = scipy.special.bdtr(count.errors, count.accepted, max_error)
    return bool(count.accepted and chance <= 1 - CONFIDENCE)


def walk(counts: Sequence[Count], start: int, max_error: float) -> int | None:
    """The last policy of the unbroken run from `start` whose error is shown to be small enough."""
    passing = takewhile(lambda step: _passes(counts[step], max_error), range(start, len(counts)))
    return max(passing, default=None)


def choose_policy(
    expected: Sequence[Count], seen: int, counts: Sequence[Count], rows: int, max_error: float
) -> int:
    """`expected` counts each policy on `seen` reference rows, and `counts` on the fresh `rows`."""

    def attempt(target: float) -> int | None:
        return walk(counts, choose_start(expected, seen, rows, target), target)

    step = attempt(max_error)
    if step is not None:
        return step
    looser = (target / 200 for target in range(int(200 * max_error) + 1, 200))
    possible = next((f"{t:g}" for t in looser if attempt(t) is not None), "nothing")
    needed = int(np.ceil(np.log(1 - CONFIDENCE) / np.log1p(-max_error)))
    raise CertificateError(
        f"An error of {max_error:g} cannot be certified on these {rows:,} rows, which certify "
        f"{possible} at best. Ask for that, or give more labelled rows: {max_error:g} takes at "
        f"least {needed:,} accepted rows without an error."
    )
