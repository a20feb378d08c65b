"""Hash a decision's inputs, so that the log can tell a retry from another case with the same key.

Versions that read the same columns give a row the same fingerprint, whatever the order of their
columns and the codes of their categories. Fingerprints are stored, so the hash must not change.
"""

import zlib

import numpy as np

from demur.core.arrays import Ints
from demur.core.data.cells import fold
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema

_BITS = 31  # enough to tell one key's cases apart, and too little to give a row away
_GOLDEN_RATIO = np.uint64(0x9E3779B97F4A7C15)  # the usual multiplier for mixing a hash
_HALF = np.uint64(32)
_BLOCK_CELLS = 1_000_000  # hashed at a time, which bounds the memory for it


class Fingerprinter:
    """Hashes rows that were read with one schema."""

    def __init__(self, schema: Schema) -> None:
        """Hash the names of the schema's columns and categories once."""
        self._salts = np.array([_hash_of(name) for name in schema.names], np.uint64) * _GOLDEN_RATIO
        self._block_rows = max(1, _BLOCK_CELLS // len(schema.names))
        self._category_hashes = {
            column: np.array([_hash_of(name) for name in schema.categories[schema.names[column]]])
            for column in schema.vocabularies
        }

    def of_rows(self, rows: Rows) -> Ints:
        """Return a fingerprint for each row."""
        return np.concatenate([self._of_block(block) for block in rows.blocks(self._block_rows)])

    def of_groups(self, rows: Rows, groups: Ints) -> Ints:
        """Return a fingerprint for each group, whatever the order of its rows.

        `groups` has each row's group, as a number from 0.
        """
        sums = np.zeros(groups.max() + 1, np.int64)
        np.add.at(sums, groups, self.of_rows(rows))
        return np.asarray(sums % 2**_BITS)

    def _of_block(self, rows: Rows) -> Ints:
        """Return the rows' fingerprints: the sum of a hash of each cell and its column's name."""
        values = rows.cells + 0.0  # a copy, in which -0.0 is 0.0
        for column, hashes in self._category_hashes.items():
            is_known = values[:, column] >= 0
            values[is_known, column] = hashes[values[is_known, column].astype(np.int64)]
        if rows.unseen is not None:
            has_text = rows.unseen.astype(np.bool_)
            values[has_text] = [_hash_of(text) for text in rows.unseen[has_text]]
        values[np.isnan(values)] = np.inf  # NaN has many bit patterns
        words = values.view(np.uint64) ^ self._salts
        for _ in range(2):
            words = (words ^ (words >> _HALF)) * _GOLDEN_RATIO
        return np.asarray(words.sum(axis=1) >> np.uint64(64 - _BITS), np.int64)


def _hash_of(text: str) -> int:
    """Return a hash of a text, which is the same for all its spellings."""
    return zlib.crc32(fold(text).encode(errors="replace"))
