"""List what may mark the rows of one entity: a column, the stem of a name, or runs in the file."""

from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.kinds.identifier import parts_of
from demur.core.datasets import column_names
from demur.core.datasets.coded_table import CodedTable
from demur.core.datasets.copies import row_hashes
from demur.core.datasets.identifiers import has_fractions

_MOST_SCREENED = 128  # columns; bounds the time that a very wide table takes
_FEWEST_VALUES = 20  # fewer are ordinary categories
_FEWEST_IDS = 8  # fewer cannot be resampled
_LEAST_SHARED = 0.5  # of the rows, which share their value with another; fewer may do so by chance
_LEAST_SHARED_IDS = 0.02  # under the name of an id, no repeat is chance
_LARGEST_VALUE = 0.25  # of the rows; a member that left out a larger one would lack too much
_STEPS_PER_VALUE = 30  # on a scale with so many steps to each value, strangers seldom share one
_MOST_PARTS = 6  # of a name; bounds the number of its stems
_MOST_CHANGES = 0.6  # of those in a shuffled file; runs of two rows have half
_LEAST_MARKED = 0.7  # of the runs' ends, by one column; a flag marks too few to go by
_LEAST_COINCIDING = 0.85  # of the changes that should fall together; the rest is left to chance
_LEAST_DISTINCT = 0.95  # of the runs; if more tuples recur, a stranger may pass for known
_MOST_SIZE_SPREAD = 1.2  # deviation over mean; the values of an amount bunch up more
_MOST_PLANNED_VARIANCE = 0.5  # of the mean size; sizes left to chance vary as much as their mean
_OUTCOME_BINS = 16  # enough to keep what sorting by the outcome does to the other columns


class Source(Enum):
    """Where a candidate's values come from."""

    ID = auto()  # a column that is named like one
    CATEGORY = auto()  # any other column of text
    AMOUNT = auto()  # any other column of numbers or dates
    STEM = auto()
    RUNS = auto()


class Candidate(NamedTuple):
    """One way in which the rows may fall into entities."""

    source: Source
    columns: tuple[int, ...]  # several only for runs
    codes: Ints  # each row's entity, numbered from 0
    tokens: tuple[int, ...] | None = None  # the parts of a name that make its stem
    is_shown: bool = True  # whether a row's cells in `columns` tell its entity


def repeating_columns(table: CodedTable, columns: list[int]) -> Iterator[Candidate]:
    """Yield those of `columns` whose values repeat: text, whole numbers or fine measurements."""
    is_id = {j: column_names.names_an_id(table.names[j]) for j in columns}
    likeliest_first = sorted(columns, key=lambda j: (not is_id[j], not table.is_text[j]))
    for column in likeliest_first[:_MOST_SCREENED]:
        values, sizes = np.unique(table.present_values(column), return_counts=True)
        are_whole = not has_fractions(values)
        if is_id[column] and are_whole:
            source = Source.ID
        elif table.is_text[column]:
            source = Source.CATEGORY
        else:
            source = Source.AMOUNT
        if not _repeat_enough(sizes, len(table.cells), source):
            continue
        if source is Source.AMOUNT and not column_names.names_a_place_or_kind(table.names[column]):
            is_bunched = sizes.std() > _MOST_SIZE_SPREAD * sizes.mean()
            if is_bunched or not (are_whole or _are_fine(values)):
                continue
        yield Candidate(source, (column,), table.codes(column))


def stems(column: int, names: list[str | None]) -> Iterator[Candidate]:
    """Yield the stems that repeat among a column's unique `names`, such as `lab2_P007_3`.

    A stem is the first few parts of a name, or any one part but the last.
    """
    parts = [parts_of(name or "") for name in names]
    part_count = min(int(np.median([len(name_parts) for name_parts in parts])), _MOST_PARTS)
    prefixes = [range(length) for length in range(1, part_count)]
    single_parts = [range(part, part + 1) for part in range(1, part_count - 1)]
    for span in [*prefixes, *single_parts]:
        # A name with too few parts has no stem, and stands alone.
        texts = [
            "_".join(name_parts[span.start : span.stop])
            if len(name_parts) >= span.stop
            else f"#{row}"
            for row, name_parts in enumerate(parts)
        ]
        codes = np.unique(texts, return_inverse=True)[1]
        if _repeat_enough(np.bincount(codes), len(names), Source.STEM):
            yield Candidate(Source.STEM, (column,), codes, tuple(span))


def runs(table: CodedTable, columns: list[int], y: Array) -> Iterator[Candidate]:
    """Yield the runs of rows in which several of `columns` stay constant together, if any.

    The entity is the tuple of their cells. If tuples recur in other runs, it is the run itself,
    which a new row cannot show.
    """
    columns = columns[:_MOST_SCREENED]
    constant = [columns[j] for j in _constant_together(table.cells[:, columns], y)]
    if len(constant) < 2:
        return
    cells = table.cells[:, constant]
    run_codes = run_numbers(cells)
    tuple_codes = np.unique(row_hashes(cells), return_inverse=True)[1]
    is_shown = bool(tuple_codes.max() >= _LEAST_DISTINCT * run_codes.max())
    codes = tuple_codes if is_shown else run_codes
    # Otherwise one column says it all, and is a candidate by itself.
    is_finer = all(len(np.unique(column)) <= tuple_codes.max() for column in cells.T)
    if is_finer and _repeat_enough(np.bincount(codes), len(codes), Source.RUNS):
        yield Candidate(Source.RUNS, tuple(constant), codes, is_shown=is_shown)


def are_planned(sizes: Ints) -> bool:
    """Say whether values have more even numbers of rows than chance gives, as in a panel."""
    return bool(np.median(sizes) > 1 and sizes.var() < _MOST_PLANNED_VARIANCE * sizes.mean())


def run_numbers(cells: Floats) -> Ints:
    """Number the runs of equal rows from 0, and return each row's number."""
    return np.append(0, _changes(cells).any(axis=1).cumsum())


def _constant_together(cells: Floats, y: Array) -> list[int]:
    """Return the largest set of columns that seldom change, and only where one of them does."""
    changes = _changes(cells)
    counts = changes.sum(axis=0)
    # Shuffling among similar outcomes keeps any runs that come from sorting by the outcome.
    bins = np.searchsorted(np.sort(y), y) * _OUTCOME_BINS // len(y)
    shuffled = np.argsort(bins + np.random.default_rng(0).random(len(y)))
    by_chance = _changes(cells[shuffled]).sum(axis=0)
    steady = np.flatnonzero((counts >= _FEWEST_IDS) & (counts < _MOST_CHANGES * by_chance))
    together: list[int] = []
    for leader in steady[np.argsort(-counts[steady], kind="stable")]:
        # Two entities may happen to agree in the leader, so it marks only this share of the runs.
        marked_share = by_chance[leader] / len(changes)
        if marked_share < _LEAST_MARKED:
            continue
        shared_changes = changes[changes[:, leader]][:, steady].sum(axis=0)
        followers = steady[shared_changes >= _LEAST_COINCIDING * marked_share * counts[steady]]
        if len(followers) > len(together):
            together = followers.tolist()
    return together


def _changes(cells: Floats) -> Flags:
    """Say where a cell differs from the one above it, as [rows - 1, columns]. NaNs are equal."""
    is_gap = np.isnan(cells)
    return np.asarray((cells[1:] != cells[:-1]) & ~(is_gap[1:] & is_gap[:-1]))


def _repeat_enough(sizes: Ints, rows: int, source: Source) -> bool:
    """Say whether values with these numbers of rows are many, often shared, and none too common."""
    fewest_values = _FEWEST_IDS if source is Source.ID else _FEWEST_VALUES
    least_shared = _LEAST_SHARED_IDS if source is Source.ID else _LEAST_SHARED
    if len(sizes) < fewest_values or sizes.max() > _LARGEST_VALUE * rows:
        return False
    return bool(sizes[sizes > 1].sum() >= least_shared * rows)


def _are_fine(values: Floats) -> bool:
    """Say whether sorted values lie on so fine a scale that strangers seldom share one."""
    return bool(np.ptp(values) > _STEPS_PER_VALUE * len(values) * np.diff(values).min())
