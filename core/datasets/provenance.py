"""What an ensemble was trained on, so that those rows cannot come back as fresh ones."""

import zlib
from dataclasses import dataclass

import numpy as np

from demur.core.arrays import Array, Flags, Floats
from demur.core.data.cells import as_text
from demur.core.data.groups import group_codes
from demur.core.records import I64, Record

_FINGERPRINTS = 1024
_EVERY = 2**32
_MOSTLY = 0.9


@dataclass(frozen=True, eq=False)
class Fingerprints(Record):
    """The smallest hashes of the training rows."""

    hashes: I64
    ceiling: int  # every training hash up to this is among them
    repeats: float  # the share of training rows that equal another: fresh ones will match as often

    @classmethod
    def of(cls, cells: Floats, copies: bool = False) -> "Fingerprints":
        """With `copies`, an equal row is no coincidence, and each must be known by itself."""
        hashes, counts = np.unique(_hash_rows(cells), return_counts=True)
        if copies:
            return cls(hashes, _EVERY, 0.0)
        ceiling = int(hashes[_FINGERPRINTS - 1]) if len(hashes) > _FINGERPRINTS else _EVERY
        return cls(hashes[:_FINGERPRINTS], ceiling, float(counts[counts > 1].sum() / len(cells)))

    def matches(self, cells: Floats) -> Flags:
        return np.isin(_hash_rows(cells), self.hashes)

    def share_known(self, cells: Floats) -> float:
        """The share of these rows that was trained on; 0 if chance could explain it."""
        hashes = _hash_rows(cells)
        known = np.isin(hashes[hashes <= self.ceiling], self.hashes)
        expected = len(known) * self.repeats
        clear = known.sum() > expected + 3 * np.sqrt(expected) + 0.05 * len(known) + 1
        return float(known.mean()) if clear else 0.0


@dataclass(frozen=True, eq=False)
class Provenance(Record):
    rows: Fingerprints
    copies: bool = False  # whether `rows` was made so
    grouped_by: str | None = None
    # Hashes of that column's values, each with the group's `constant` cells, such as a birth date.
    groups: I64 | None = None
    constant: tuple[int, ...] = ()

    @classmethod
    def of(cls, cells: Floats, copies: bool, by: str | None, names: Array | None) -> "Provenance":
        rows = Fingerprints.of(cells, copies)
        if names is None:
            return cls(rows, copies)
        _, first, places = np.unique(group_codes(names), return_index=True, return_inverse=True)
        same = (cells == cells[first[places]]).all(axis=0) & (cells != cells[0]).any(axis=0)
        constant = tuple(np.flatnonzero(same).tolist())
        return cls(rows, copies, by, np.unique(_hash_groups(names, cells[:, constant])), constant)

    def knows(self, cells: Floats, column: str | None, names: Array | None) -> Flags:
        """Which rows are copies of training rows, or belong to a group that was trained on."""
        known = self.rows.matches(cells) if self.copies else np.zeros(len(cells), np.bool_)
        if self.groups is None or names is None or column != self.grouped_by:
            return known
        named = np.isin(_hash_groups(names, cells[:, self.constant]), self.groups)
        # With nothing but names to go by, a file that has all the same ones may number afresh.
        return known if named.mean() > _MOSTLY and not self.constant else known | named


def _hash_groups(names: Array, cells: Floats) -> Array:
    texts = (as_text(name).strip().encode(errors="replace") for name in names.tolist())
    return np.array([*map(zlib.crc32, texts)], np.int64) ^ _hash_rows(cells)


def _hash_rows(cells: Floats) -> Array:
    """32 bits a row: enough to count matches, too few to tell a row from its guessed neighbours."""
    words = np.nan_to_num(cells.clip(-1e38, 1e38), nan=-1.5).astype(np.float32).view(np.uint32)
    mixed = np.zeros(len(cells), np.uint64)
    for column in words.T:
        mixed = (mixed ^ column) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    return (mixed >> np.uint64(32)).astype(np.int64)
