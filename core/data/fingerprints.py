"""Notice when training rows come back as "fresh" ones."""

from dataclasses import dataclass

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.records import I64, Record

_FINGERPRINTS = 1024


@dataclass(frozen=True, eq=False)
class Fingerprints(Record):
    """The smallest hashes of the training rows."""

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
