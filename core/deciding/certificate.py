"""Certify the error among accepted rows, by Learn-then-Test."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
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


def walk(count: Callable[[int], Count], start: int, max_error: float) -> int:
    """The last policy of the unbroken run from `start` whose error is shown to be small enough."""
    for step in range(start, len(RATES)):
        accepted, errors = count(step)
        if not accepted or scipy.special.bdtr(errors, accepted, max_error) > 1 - CONFIDENCE:
            if step == start:
                raise CertificateError(_shortfall(accepted, errors, max_error))
            return step - 1
    return len(RATES) - 1


def _shortfall(accepted: int, errors: int, max_error: float) -> str:
    needed = int(np.ceil(np.log(1 - CONFIDENCE) / np.log1p(-max_error)))
    bound = scipy.special.bdtri(errors, accepted, 1 - CONFIDENCE) if errors < accepted else 1.0
    return (
        f"An error of {max_error:g} cannot be certified: the most promising policy accepted "
        f"{accepted} of the certifying rows and got {errors} wrong, which certifies "
        f"{np.ceil(bound * 1000) / 1000:g} at best. Ask for that, or give more labelled rows: "
        f"{max_error:g} takes at least {needed} accepted rows without an error."
    )
