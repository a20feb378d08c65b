"""Find the rows whose decision hangs on a cell that the model cannot read.

Such a cell is an unknown category where new ones are rare, or a missing value in a column that
alone gives the outcome away. Either is likelier a changed spelling or feed than a real value.
"""

from collections.abc import Callable

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.deciding.decision import Decision
from demur.core.deciding.guard import Guard

Decide = Callable[[Floats], Decision]

_MOST_CELLS = 4  # in a row; with more it is unfamiliar untried, which bounds the work
_SHIFT = 0.25  # of the interval's width


def depends_on_unknown(guard: Guard, cells: Floats, decide: Decide) -> Flags:
    """Whether any of the values that such a cell could stand for would change the decision."""
    unknown = guard.unknown(cells)
    counts = unknown.sum(axis=1)
    result: Flags = counts > _MOST_CELLS
    rows = np.flatnonzero((counts > 0) & ~result)
    if not len(rows):
        return result
    cells, unknown = cells[rows], unknown[rows]
    before, changed = decide(cells), np.zeros(len(rows), np.bool_)
    # Cells that change nothing singly may do so together: each at its lowest, or at its highest.
    extremes, leans = np.array([cells, cells]), np.empty((2, len(rows)))
    for place, (column, values) in enumerate(guard.stand_ins):
        leans[:] = -np.inf
        for value in values:
            which = np.flatnonzero(unknown[:, place] & ~changed)
            if not len(which):
                break
            trial = cells[which]
            trial[:, column] = value
            changed[which], lean = _compare(before, which, decide(trial))
            for side, signed in enumerate((lean, -lean)):
                further = signed > leans[side, which]
                leans[side, which[further]] = signed[further]
                extremes[side, which[further], column] = value
    for trial in extremes:
        if len(which := np.flatnonzero((unknown.sum(axis=1) > 1) & ~changed)):
            changed[which] = _compare(before, which, decide(trial[which]))[0]
    result[rows] = changed
    return result


def _compare(before: Decision, which: Ints, after: Decision) -> tuple[Flags, Floats]:
    """Which decisions differ, and the value or the earlier label's probability in `after`."""
    differ = before.rejected[which] != after.rejected
    if before.regression:
        width = np.nan_to_num(before.upper[which] - before.lower[which])
        return differ | (np.abs(after.value - before.value[which]) > _SHIFT * width), after.value
    label = before.label_index[which]
    differ |= ~after.rejected & (after.label_index != label)
    return differ, after.probabilities[np.arange(len(label)), label]
