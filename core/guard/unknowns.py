"""Find the rows whose decision hangs on a cell that the model cannot read.

Such a cell is an unknown category where new ones are rare, or a missing value in a column that
alone gives the outcome away. Either is likelier a changed spelling or feed than a real value.
"""

from collections.abc import Callable

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.rows import Rows
from demur.core.guard.guard import Guard
from demur.core.tasks.decision import Decision

Decide = Callable[[Rows], Decision]

_MOST_CELLS = 4  # in a row; with more it is unfamiliar untried, which bounds the work
_AT_ONCE = 64  # rows, each of which makes up to 64 trials
_SHIFT = 0.25  # of the interval's width


def depends_on_unknown(guard: Guard, given: Rows, decide: Decide) -> Flags:
    """Whether any of the values that such a cell could stand for would change the decision."""
    unknown = guard.unknown(given.cells)
    counts = unknown.sum(axis=1)
    result: Flags = counts > _MOST_CELLS
    rows = np.flatnonzero((counts > 0) & ~result)
    for part in (rows[at : at + _AT_ONCE] for at in range(0, len(rows), _AT_ONCE)):
        result[part] = _changes(guard, given[part], unknown[part], decide)
    return result


def _changes(guard: Guard, given: Rows, unknown: Flags, decide: Decide) -> Flags:
    """Each unknown cell is tried at each of its stand-ins, all in one call."""
    rows, places = np.nonzero(unknown)
    columns = np.array([guard.stand_ins[place][0] for place in places])
    stand_ins = [guard.stand_ins[place][1] for place in places]
    cell = np.repeat(np.arange(len(rows)), [len(own) for own in stand_ins])  # of each trial
    values, trials = np.concatenate(stand_ins), given[rows[cell]]
    trials.cells[np.arange(len(cell)), columns[cell]] = values
    before, changed = decide(given), np.zeros(len(given), np.bool_)
    differs, leans = _compare(before, rows[cell], decide(trials))
    changed[rows[cell][differs]] = True
    # Cells that change nothing singly may do so together: each at its lowest, or at its highest.
    if len(several := np.flatnonzero((unknown.sum(axis=1) > 1) & ~changed)):
        for sign in (1, -1):
            order = np.lexsort((sign * leans, cell))
            firsts = order[np.unique(cell[order], return_index=True)[1]]
            extreme = Rows(given.cells.copy(), given.unseen)
            extreme.cells[rows[cell[firsts]], columns[cell[firsts]]] = values[firsts]
            changed[several] |= _compare(before, several, decide(extreme[several]))[0]
    return changed


def _compare(before: Decision, which: Ints, after: Decision) -> tuple[Flags, Floats]:
    """Which decisions differ, and the value or the earlier label's probability in `after`."""
    differ = before.rejected[which] != after.rejected
    if before.regression:
        width = np.nan_to_num(before.upper[which] - before.lower[which])
        return differ | (np.abs(after.value - before.value[which]) > _SHIFT * width), after.value
    label = before.label_index[which]
    differ |= ~after.rejected & (after.label_index != label)
    return differ, after.probabilities[np.arange(len(label)), label]
