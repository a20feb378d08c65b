"""Find the rows that are copies of each other, where they are more than chance would make."""

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.groups import connect, joined, own_groups
from demur.core.datasets.near_copies import (
    FEWEST_ROWS,
    MOST_COPIES,
    as_points,
    find_near_copies,
    neighbours_of,
)
from demur.core.tasks import Target

_LEAST_SHARE = 0.02  # of the rows; fewer copies could not bend a figure
_TIMES_CHANCE = 5  # equal pairs must be so many times those that chance would give
_MOST_AGREEMENT = 0.8  # keeps a nearly constant column from explaining any number of copies
_COMMON_ONE_IN = 50  # a row that makes up more of a table will come again, as one of zeros does
_HASHED_BLOCKS = 32  # of columns; bounds the time that a wide table takes
_OMITTED_BLOCKS = (1, 2, 4, 8, 16)  # runs of several, as one category's flags stand together
_MISSING = -1.5e300  # stands for a missing value in a hash, since no cell is so large

_MANY_COLUMNS = 20  # among so many, rows can be near each other whatever the columns hold
_FEWEST_MEASUREMENTS = 3  # a narrower table needs so many columns of measurements
_FEWEST_MEASURED_VALUES = 10  # a column with fewer is a code or a count
_SAMPLED_ROWS = 2048  # enough to count a column's values up to that number

_MOST_TEXT_COPIES = 20  # a free text that occurs more often is a stock phrase
_LEAST_TEXT_AGREEMENT = 0.97  # leaves room for a few mislabelled copies


def find_copies(cells: Floats, is_text: Flags, y: Array, target: Target) -> Ints:
    """Return a group for each row, which copies and near copies share.

    `cells` is [rows, columns], in which text columns hold their categories' codes.
    """
    rows = len(cells)
    groups = own_groups(rows)
    if rows < FEWEST_ROWS or not cells.shape[1]:
        return groups
    hashes = _block_hashes(cells)
    _, first_rows, equal = np.unique(hashes.sum(axis=0), return_index=True, return_inverse=True)
    if _can_have_near_copies(cells, is_text):
        near = find_near_copies(as_points(cells[first_rows], is_text), y[first_rows], target)
        if near is not None:
            return _widened(_widened(groups, equal), near[equal])
    if _are_equal_beyond_chance(hashes):
        return _widened(groups, equal)
    return groups


def with_copied_texts(groups: Ints, text_hashes: Floats, y: Array) -> Ints:
    """Join the groups of rows that have the same free text, given its hashes [rows, columns].

    Equal texts are copies only if they nearly always have one outcome, which stock phrases do not.
    """
    rows = own_groups(len(y))
    for hashes in text_hashes.T:
        _, first_rows, codes, sizes = np.unique(
            hashes, return_index=True, return_inverse=True, return_counts=True, equal_nan=False
        )
        originals = np.where(sizes[codes] <= _MOST_TEXT_COPIES, first_rows[codes], rows)
        is_copy = originals != rows
        if is_copy.any() and np.mean((y[originals] == y)[is_copy]) > _LEAST_TEXT_AGREEMENT:
            groups = joined(groups, np.unique(originals, return_inverse=True)[1])
    return groups


def row_hashes(cells: Floats) -> Array:
    """Return a hash of each row, which equal rows share."""
    return np.asarray(_block_hashes(cells).sum(axis=0))


def nearest_rows(cells: Floats, is_text: Flags) -> Ints:
    """Return the position of each row's nearest other row. It compares every pair."""
    return neighbours_of(as_points(cells, is_text), np.arange(len(cells))).rows[:, 0]


def _widened(groups: Ints, wider: Ints) -> Ints:
    """Return the `wider` groups, except that the rows of a very large one keep their `groups`."""
    rows = len(groups)
    is_common = np.bincount(wider)[wider] > max(MOST_COPIES + 1, rows // _COMMON_ONE_IN)
    return connect(np.where(is_common, rows + groups, wider))


def _can_have_near_copies(cells: Floats, is_text: Flags) -> bool:
    """Say whether rows can be near each other without being equal in nearly every column."""
    if cells.shape[1] >= _MANY_COLUMNS:
        return True
    value_counts = [len(np.unique(column)) for column in cells[:_SAMPLED_ROWS, ~is_text].T]
    return sum(count >= _FEWEST_MEASURED_VALUES for count in value_counts) >= _FEWEST_MEASUREMENTS


def _block_hashes(cells: Floats) -> Array:
    """Hash each row's cells in blocks of columns, as [blocks, rows].

    The sum over any blocks is a hash of those columns, and the sum over all is the row's hash.
    """
    width = cells.shape[1]
    rng = np.random.default_rng(0)
    odd_factors = np.asarray(rng.integers(2**64, size=width, dtype=np.uint64)) | 1
    hashes = []
    for columns in np.array_split(np.arange(width), min(width, _HASHED_BLOCKS)):
        # Adding 0.0 turns -0.0 into 0.0, whose bits differ.
        bits = (np.nan_to_num(cells[:, columns], nan=_MISSING) + 0.0).view(np.uint64)
        mixed = (bits ^ bits >> np.uint64(32)) * odd_factors[columns]
        mixed = (mixed ^ mixed >> np.uint64(29)) * odd_factors[columns]
        hashes.append(mixed.sum(axis=1))
    return np.array(hashes)


def _equal_pairs(hashes: Array) -> float:
    """Count the pairs of rows that have the same hash."""
    counts = np.unique(hashes, return_counts=True)[1]
    return float(counts @ (counts - 1) / 2)


def _are_equal_beyond_chance(block_hashes: Array) -> bool:
    """Say whether many more rows are equal than chance explains, given hashes [blocks, rows].

    Where rows are equal by chance, many more pairs are equal in all but a few columns. Those
    pairs, and the odds of agreeing in the few columns, say how many equal pairs to expect.
    """
    blocks, rows = block_hashes.shape
    row_hashes = block_hashes.sum(axis=0)
    counts = np.unique(row_hashes, return_counts=True)[1]
    if blocks < 2 or counts[counts > 1].sum() < _LEAST_SHARE * rows:
        return False
    all_pairs = rows * (rows - 1) / 2
    equal_pairs = _equal_pairs(row_hashes)
    expected = 0.0
    for size in _OMITTED_BLOCKS:
        if size >= blocks:
            break
        for start in range(0, blocks, size):
            omitted = block_hashes[start : start + size].sum(axis=0)
            agreement = min(_equal_pairs(omitted) / all_pairs, _MOST_AGREEMENT)
            nearly_equal_pairs = _equal_pairs(row_hashes - omitted) - equal_pairs
            expected = max(expected, nearly_equal_pairs * agreement / (1 - agreement))
    return equal_pairs > _TIMES_CHANCE * (expected + 1)
