"""Choose the entity among its candidates, by what it costs to leave each one out."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Ints
from demur.core.data.groups import first_rows
from demur.core.datasets import column_names
from demur.core.datasets.coded_table import CodedTable
from demur.core.datasets.entity_candidates import Candidate, Source, are_planned
from demur.core.datasets.identifiers import names_an_entity
from demur.core.datasets.probe import Cost, Probe

_MOST_MEASURED = 5  # candidates; bounds the time that the search takes
_ALWAYS_MEASURED = 2  # of them, since a strong input can hide that outcomes are alike
_LEAST_LIKENESS = 2  # standard errors by which the outcomes of any further one must be alike
_STANDARD_ERRORS = 3.5  # few columns of numbers mark entities, and the best of many is tested
_STANDARD_ERRORS_IF_LIKELY = 2.5  # text more often does, as do the equal sizes of a panel
_STANDARD_ERRORS_IF_NAMED = 1.5  # its name speaks for it
_MOST_USE_OF_AN_ID = 2  # standard errors; a column that helps more with new values is an input
_LEAST_COST = 0.05  # of the squared error; less would hardly bend a figure
_MANY_ENTITIES = 30  # with so many values, the name of an id is enough by itself
_MOST_ROWS_PER_ID = 20  # with more, a column such as `store_id` may be a mere category
_MOST_SIZE_SPREAD = 0.75  # deviation over mean; categories differ in size more than entities do
_MOST_SIZE_VARIANCE = 1.5  # over the mean size; chance gives 1, and a count's common values more
_MOST_UNEVENNESS = 0.15  # of their range; serial numbers are spread evenly, and amounts bunch up
_FEWEST_ATTRIBUTES = 2  # any category may have one, as a town has its state
_FEWEST_ROWS_LEFT = 3  # to a value, once its near copies count as one


class _Merit(NamedTuple):
    """What speaks for a candidate, weightiest first, so that merits compare."""

    is_measured: bool  # False if it passes without evidence
    is_id: bool
    is_shown: bool
    cost: float


def find_entity(
    table: CodedTable, candidates: list[Candidate], copy_groups: Ints, probe: Callable[[], Probe]
) -> Candidate | None:
    """Return the candidate that matters most, or None. `probe` is called only if it is needed."""
    if len(candidates) == 1 and _is_plain(table, candidates[0]):
        return candidates[0]
    rows = [_rows_to_measure(candidate, copy_groups, probe()) for candidate in candidates]
    likeness = [
        np.inf
        if candidate.source is Source.ID or _is_plain(table, candidate)
        else probe().likeness(candidate.codes, its_rows, candidate.source is Source.AMOUNT)
        for candidate, its_rows in zip(candidates, rows, strict=True)
    ]
    merits = {}
    likeliest = np.argsort(np.negative(likeness), kind="stable")[:_MOST_MEASURED].tolist()
    for rank, index in enumerate(likeliest):
        if rank >= _ALWAYS_MEASURED and likeness[index] < _LEAST_LIKENESS:
            break
        candidate = candidates[index]
        is_amount = candidate.source is Source.AMOUNT
        hidden = () if candidate.source in (Source.AMOUNT, Source.RUNS) else candidate.columns
        cost = probe().cost_of_new_values(candidate.codes, rows[index], hidden, is_amount)
        is_measured = _is_evidence(cost, candidate, table.names[candidate.columns[0]])
        if is_measured or _is_plain(table, candidate):
            is_id = candidate.source in (Source.ID, Source.STEM)
            merits[index] = _Merit(is_measured, is_id, candidate.is_shown, cost.share)
    return candidates[max(merits, key=lambda index: merits[index])] if merits else None


def only_names(table: CodedTable, entity: Candidate, probe: Callable[[], Probe]) -> bool:
    """Say whether an entity's column merely names it, and so is no input.

    Under an ordinary name, that takes many values with similar numbers of rows. Numbers must also
    be spread like serial numbers, and tell nothing about a new entity.
    """
    if entity.source in (Source.ID, Source.STEM):
        return True
    column = entity.columns[0]
    if entity.source is Source.RUNS or column_names.names_a_place_or_kind(table.names[column]):
        return False
    values, sizes = np.unique(table.present_values(column), return_counts=True)
    if not _are_sized_like_ids(sizes):
        return False
    if entity.source is Source.CATEGORY:
        return True
    unevenness = np.abs(values - np.linspace(values[0], values[-1], len(values))).max()
    if (values % 1).any() or unevenness > _MOST_UNEVENNESS * np.ptp(values):
        return False
    if sizes.var() > _MOST_SIZE_VARIANCE * sizes.mean():
        return False
    return probe().cost_of_shuffling(column).standard_errors < _MOST_USE_OF_AN_ID


def names_the_copies(candidate: Candidate, copy_groups: Ints) -> bool:
    """Say whether a candidate's entities are little more than the sets of near copies."""
    return bool(copy_groups.max() < _FEWEST_ROWS_LEFT * candidate.codes.max())


def _rows_to_measure(candidate: Candidate, copy_groups: Ints, probe: Probe) -> Ints:
    """Return the rows on which to measure a candidate: one of each set of near copies.

    Otherwise they would speak for any value that they share. But they all count for a candidate
    that names those very sets, unless it is an amount, which any replicates share.
    """
    rows = probe.distinct_rows
    has_copies = copy_groups.max() + 1 < len(copy_groups)
    is_name = candidate.source not in (Source.AMOUNT, Source.RUNS)
    if not has_copies or (is_name and names_the_copies(candidate, copy_groups)):
        return rows
    return np.asarray(rows[np.sort(np.unique(copy_groups[rows], return_index=True)[1])])


def _is_evidence(cost: Cost, candidate: Candidate, name: str) -> bool:
    """Say whether leaving a candidate out costs enough to believe in it."""
    if candidate.source is Source.ID:
        return cost.standard_errors > _STANDARD_ERRORS_IF_NAMED
    if column_names.names_an_organisation(name):
        margin = _STANDARD_ERRORS_IF_NAMED
    elif candidate.source in (Source.CATEGORY, Source.STEM) or are_planned(
        np.bincount(candidate.codes)
    ):
        margin = _STANDARD_ERRORS_IF_LIKELY
    else:
        margin = _STANDARD_ERRORS
    return cost.standard_errors > margin and cost.share > _LEAST_COST


def _is_plain(table: CodedTable, candidate: Candidate) -> bool:
    """Say whether a candidate is so plainly an entity that it needs no evidence.

    That takes many values, and the name of an id. Text may instead be shaped like an id and have
    attributes: other columns that never vary within one of its values.
    """
    sizes = np.bincount(candidate.codes)
    if len(sizes) < min(_MANY_ENTITIES, sizes.sum() ** 0.5):
        return False
    if candidate.source is Source.ID:
        name = table.names[candidate.columns[0]]
        return bool(names_an_entity(name) or sizes.mean() <= _MOST_ROWS_PER_ID)
    if candidate.source is not Source.CATEGORY or not _are_sized_like_ids(sizes):
        return False
    cells = np.delete(table.cells, candidate.columns, axis=1)
    is_fixed = (cells == cells[first_rows(candidate.codes)[candidate.codes]]).all(axis=0)
    varies = (cells != cells[0]).any(axis=0)
    return bool((is_fixed & varies).sum() >= _FEWEST_ATTRIBUTES)


def _are_sized_like_ids(sizes: Ints) -> bool:
    """Say whether values have few rows each, and similar numbers of them."""
    is_regular = sizes.std() <= _MOST_SIZE_SPREAD * sizes.mean()
    return bool(is_regular and sizes.mean() <= _MOST_ROWS_PER_ID)
