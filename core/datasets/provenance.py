"""What an ensemble was trained on, so that those rows cannot come back as fresh ones."""

import zlib
from dataclasses import dataclass

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.cells import as_text
from demur.core.data.groups import group_codes
from demur.core.records import I64, Record

_ABOVE_EVERY_HASH = 2**32
_STANDARD_DEVIATIONS = 3  # chance seldom puts a count of matches further above its mean
_TOLERATED_SHARE = 0.05  # of the rows; so few training rows among them hardly bend a figure
_LARGEST_FLOAT32 = 1e38
_MISSING = -1.5  # stands for a missing value in a hash, since no category has this code
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # 2**64 over the golden ratio, which spreads bits well


@dataclass(frozen=True, eq=False)
class Fingerprints(Record):
    """The hashes of the training rows, by which those rows are recognised."""

    hashes: I64  # distinct and sorted
    ceiling: int  # every training hash up to this is among them; a file may lack the higher ones
    repeats: float  # the share of training rows that equal another: fresh ones will match as often

    @classmethod
    def of(cls, cells: Floats, copies: bool = False) -> "Fingerprints":
        """Hash every row of `cells`. If the table has `copies`, no equal row is a coincidence."""
        hashes, counts = np.unique(_hash_rows(cells), return_counts=True)
        repeats = 0.0 if copies else float(counts[counts > 1].sum() / len(cells))
        return cls(hashes, _ABOVE_EVERY_HASH, repeats)

    def matches(self, cells: Floats) -> Flags:
        """Say which rows equal a training row."""
        return _are_among(_hash_rows(cells), self.hashes)

    def share_known(self, cells: Floats) -> float:
        """Return the share of these rows that was trained on, or 0 if chance could explain it."""
        hashes = _hash_rows(cells)
        is_known = _are_among(hashes[hashes <= self.ceiling], self.hashes)
        expected = len(is_known) * self.repeats
        most_by_chance = expected + _STANDARD_DEVIATIONS * np.sqrt(expected)
        if is_known.sum() > most_by_chance + _TOLERATED_SHARE * len(is_known) + 1:
            return float(is_known.mean())
        return 0.0


@dataclass(frozen=True, eq=False)
class Provenance(Record):
    """The fingerprints of an ensemble's training rows, and of their groups if those had names.

    A group's hash covers its name and its `constant` cells, such as a date of birth. So a stranger
    who has the same name, in a file that numbers its people afresh, is not taken for it.
    """

    rows: Fingerprints
    copies: bool = False  # whether the training rows had copies among them
    grouped_by: str | None = None  # the column that named the groups
    groups: I64 | None = None  # their hashes, distinct and sorted
    constant: tuple[int, ...] = ()  # the columns that vary between groups, and never within one

    @classmethod
    def of(cls, cells: Floats, copies: bool, by: str | None, names: Array | None) -> "Provenance":
        """Record training rows. `names` has each row's value of the groups' column, `by`."""
        rows = Fingerprints.of(cells, copies)
        if names is None:
            return cls(rows, copies)
        _, first_rows, groups = np.unique(
            group_codes(names), return_index=True, return_inverse=True
        )
        is_fixed_in_groups = (cells == cells[first_rows[groups]]).all(axis=0)
        varies = (cells != cells[0]).any(axis=0)
        constant = tuple(np.flatnonzero(is_fixed_in_groups & varies).tolist())
        return cls(rows, copies, by, np.unique(_hash_groups(names, cells[:, constant])), constant)

    def knows(self, cells: Floats, column: str | None, names: Array | None) -> Flags:
        """Say which rows are copies of training rows, or belong to a group that was trained on.

        `names` has each row's group, from the `column` of that name. Groups from no named column
        are taken to be of the kind that training had, and those from another column are not.
        """
        is_known = self.rows.matches(cells) if self.copies else np.zeros(len(cells), np.bool_)
        if self.groups is None or names is None or column not in (None, self.grouped_by):
            return is_known
        return is_known | _are_among(_hash_groups(names, cells[:, self.constant]), self.groups)


def _are_among(hashes: Ints, sorted_hashes: Ints) -> Flags:
    """Say which of `hashes` are in `sorted_hashes`, by a binary search for each."""
    first = np.searchsorted(sorted_hashes, hashes, "left")
    return np.asarray(np.searchsorted(sorted_hashes, hashes, "right") > first)


def _hash_groups(names: Array, constant_cells: Floats) -> Ints:
    """Hash each row's group, from its name and the cells that its rows share."""
    texts = (as_text(name).strip().encode(errors="replace") for name in names.tolist())
    return np.array([zlib.crc32(text) for text in texts], np.int64) ^ _hash_rows(constant_cells)


def _hash_rows(cells: Floats) -> Ints:
    """Hash each row to 32 bits: enough to count matches, and too few to recover a row from."""
    finite = np.nan_to_num(cells.clip(-_LARGEST_FLOAT32, _LARGEST_FLOAT32), nan=_MISSING)
    mixed = np.zeros(len(cells), np.uint64)
    for column in finite.astype(np.float32).view(np.uint32).T:
        mixed = (mixed ^ column) * _MIXER
        mixed ^= mixed >> np.uint64(29)
    return (mixed >> np.uint64(32)).astype(np.int64)
