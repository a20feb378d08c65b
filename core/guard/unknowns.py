"""Find the rows whose decision hangs on a cell that the model cannot read.

Such an *unknown* cell is a new category where new ones are rare, or a missing value in a column
that alone gives the outcome away. Either is likelier a changed spelling or feed than a real value.
The row is decided again with each of the guard's stand-ins in the cell's place.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.rows import Rows
from demur.core.guard.guard import Guard
from demur.core.tasks import Target
from demur.core.tasks.decision import Decision

Decide = Callable[[Rows], Decision]

_MOST_UNKNOWN_CELLS = 4  # a row with more is unfamiliar without a trial, which bounds the work
_ROWS_AT_ONCE = 64  # each makes up to 64 trials, all of which are held in memory


class _Trials(NamedTuple):
    """Each trial puts one stand-in into one unknown cell. Every array has an entry per trial."""

    cell: Ints  # the unknown cell, numbered from 0 through all the rows
    row: Ints
    column: Ints
    value: Floats


def depends_on_unknown(guard: Guard, rows: Rows, target: Target, decide: Decide) -> Flags:
    """Return a mask [rows] of the rows whose decision an unknown cell's stand-ins would change."""
    unknown = guard.unknown(rows.cells)
    counts = unknown.sum(axis=1)
    depends: Flags = counts > _MOST_UNKNOWN_CELLS
    to_try = np.flatnonzero((counts > 0) & ~depends)
    for start in range(0, len(to_try), _ROWS_AT_ONCE):
        block = to_try[start : start + _ROWS_AT_ONCE]
        depends[block] = _try_stand_ins(guard, rows[block], unknown[block], target, decide)
    return depends


def _try_stand_ins(
    guard: Guard, rows: Rows, unknown: Flags, target: Target, decide: Decide
) -> Flags:
    """Return a mask of the rows whose decision changes, given their `Guard.unknown` cells."""
    trials = _list_trials(guard, unknown)
    altered = rows[trials.row]
    altered.cells[np.arange(len(altered)), trials.column] = trials.value
    original = decide(rows)
    differs, levels = _compare(target, original, trials.row, decide(altered))
    changed = np.zeros(len(rows), np.bool_)
    changed[trials.row[differs]] = True

    # Cells that change nothing singly may do so together. So all of a row's cells get the stand-in
    # that gave the lowest answer, and then all get the one that gave the highest.
    with_several = np.flatnonzero((unknown.sum(axis=1) > 1) & ~changed)
    if len(with_several):
        for ranking in (levels, -levels):
            extreme = _with_lowest_stand_ins(rows, trials, ranking)[with_several]
            differs, _ = _compare(target, original, with_several, decide(extreme))
            changed[with_several] |= differs
    return changed


def _list_trials(guard: Guard, unknown: Flags) -> _Trials:
    """Return a trial for each stand-in of each unknown cell in a mask [rows, `stand_ins`]."""
    rows, places = np.nonzero(unknown)
    stand_ins = [guard.stand_ins[place] for place in places]
    columns = np.array([column for column, _ in stand_ins])
    values_by_cell = [values for _, values in stand_ins]
    cell = np.repeat(np.arange(len(rows)), [len(values) for values in values_by_cell])
    return _Trials(cell, rows[cell], columns[cell], np.concatenate(values_by_cell))


def _with_lowest_stand_ins(rows: Rows, trials: _Trials, ranking: Floats) -> Rows:
    """Return a copy in which each unknown cell has the stand-in lowest in `ranking` [trials]."""
    order = np.lexsort((ranking, trials.cell))
    _, first_of_each_cell = np.unique(trials.cell[order], return_index=True)
    lowest = order[first_of_each_cell]
    filled = Rows(rows.cells.copy(), rows.unseen)
    filled.cells[trials.row[lowest], trials.column[lowest]] = trials.value[lowest]
    return filled


def _compare(target: Target, before: Decision, rows: Ints, after: Decision) -> tuple[Flags, Floats]:
    """Say where `after` differs from these `rows` of `before`, in its answer or by a rejection.

    Also return the level of each later answer: its value, or the earlier label's probability.
    """
    answer_differs, levels = target.compare(before, rows, after)
    return answer_differs | (before.rejected[rows] != after.rejected), levels
