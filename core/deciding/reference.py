"""Ensembles' answers on reference rows, kept so that the dials can be turned without data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.target import Target
from demur.core.deciding.decision import QUANTILES, Answers, confidence
from demur.core.ensembles import Profile
from demur.core.records import F64, I64, U8, Record, require

_SILENT = 1e200  # the variance that stands in a file for no answer
MUTE = 1e-100  # any CONF under this came from `_SILENT`
_FINGERPRINTS = 1024
_INTERVAL = 0.9


@dataclass(frozen=True, eq=False)
class Reference(Record):
    """It holds answers and outcomes, and none of the rows' cells."""

    names: tuple[str, ...]
    means: F64  # [rows, ensembles, outputs]
    variance: F64
    unfamiliar: U8
    y: F64  # class positions or values; empty if the rows had no labels

    @classmethod
    def of(cls, names: Sequence[str], answers: Answers, y: Array | None) -> "Reference":
        silent = np.isnan(answers.variance + answers.means.sum(axis=2))
        means = np.where(silent[..., None], 1 / answers.means.shape[2], answers.means)
        variance = np.where(silent, _SILENT, answers.variance)
        outcomes = np.empty(0) if y is None else y.astype(np.float64)
        return cls(tuple(names), means, variance, answers.unfamiliar.astype(np.uint8), outcomes)

    def check(self, target: Target) -> None:
        rows, count = self.unfamiliar.size, len(self.names)
        shapes = (self.means.shape, self.variance.shape, self.unfamiliar.shape)
        require(shapes == ((rows, count, target.outputs), (rows, count), (rows,)), "bad reference")
        require(rows and self.y.shape in ((0,), (rows,)), "a reference needs rows")
        known = target.regression or np.isin(self.y, range(target.outputs)).all()
        require(known, "a reference's labels must be classes")

    @property
    def outcomes(self) -> Floats | None:
        return self.y if len(self.y) else None

    def covers(self, names: Sequence[str]) -> bool:
        return set(names) <= set(self.names)

    def answers(self, names: Sequence[str]) -> Answers:
        slots = [self.names.index(name) for name in names]
        means, variance = self.means.take(slots, axis=1), self.variance.take(slots, axis=1)
        return Answers(means, variance, self.unfamiliar.astype(np.bool_))

    def without(self, name: str) -> "Reference":
        names = tuple(other for other in self.names if other != name)
        means, variance, *_ = self.answers(names)
        return replace(self, names=names, means=means, variance=variance)


def reference_size(target: Target) -> int:
    """Enough rows to place a quantile within a point, and few enough to keep files small."""
    return int(np.clip(40_000 // target.outputs, 2000, 10_000))


def error_of(means: Floats, y: Array, target: Target) -> float:
    """The share of wrong labels, or the root mean squared error."""
    if target.regression:
        return float(np.sqrt(np.mean(np.square(means[:, 0] - y))))
    return float(np.mean(means.argmax(axis=1) != y))


def profile_of(means: Floats, variance: Floats, y: Array | None, target: Target) -> Profile:
    """From one ensemble's answers on rows that it was not trained on."""
    if not len(variance):
        return Profile.unknown()
    levels = np.linspace(0, 1, QUANTILES)
    conf = np.quantile(confidence(variance, target), levels, method="inverted_cdf")
    if y is None:
        return Profile(conf)
    error = error_of(means, y, target)
    if not target.regression:
        return Profile(conf, error)
    # Much of a residual is noise that the members cannot see, so their variance only tilts it.
    cushion = float(variance.mean()) + (1e-6 * target.spread) ** 2
    scores = (y - means[:, 0]) / np.sqrt(variance + cushion)
    low, high = np.quantile(scores, [(1 - _INTERVAL) / 2, (1 + _INTERVAL) / 2], method="weibull")
    return Profile(conf, error, min(float(low), 0.0), max(float(high), 0.0), cushion)


@dataclass(frozen=True, eq=False)
class Fingerprints(Record):
    """The smallest hashes of the training rows, to notice when they come back as "fresh" ones."""

    hashes: I64
    ceiling: int  # every training hash up to this is among them
    repeats: float  # the share of training rows that equal another: fresh ones will match as often

    @classmethod
    def of(cls, cells: Floats) -> "Fingerprints":
        hashes, counts = np.unique(_hash_rows(cells), return_counts=True)
        ceiling = int(hashes[_FINGERPRINTS - 1]) if len(hashes) > _FINGERPRINTS else 2**32
        return cls(hashes[:_FINGERPRINTS], ceiling, float(counts[counts > 1].sum() / len(cells)))

    def recognises(self, cells: Floats) -> bool:
        """Whether clearly more of these rows were trained on than chance would explain."""
        hashes = _hash_rows(cells)
        known = np.isin(hashes[hashes <= self.ceiling], self.hashes)
        expected = len(known) * self.repeats
        return bool(known.sum() > expected + 3 * np.sqrt(expected) + 0.05 * len(known) + 1)


def _hash_rows(cells: Floats) -> Array:
    """32 bits a row: enough to count matches, too few to tell a row from its guessed neighbours."""
    words = np.nan_to_num(cells.clip(-1e38, 1e38), nan=-1.5).astype(np.float32).view(np.uint32)
    mixed = np.zeros(len(cells), np.uint64)
    for column in words.T:
        mixed = (mixed ^ column) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return (mixed >> np.uint64(32)).astype(np.int64)
