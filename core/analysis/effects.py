"""A column's effect: the mean answer when every row is given one value in it.

The field calls this partial dependence.
"""

from typing import NamedTuple

import numpy as np

from demur.core.analysis.columns import sample_of
from demur.core.arrays import Floats
from demur.core.data.rows import Rows
from demur.core.model import Model

_LEVELS = np.linspace(0.02, 0.98, 25)  # of a quantity; they span it without its outliers
_MOST_CATEGORIES = 8  # the commonest; more would not be read


class Effect(NamedTuple):
    """The mean answers at some values of one column."""

    cells: Floats  # the values: a quantity's in rising order, or the commonest categories
    means: Floats  # [values, outputs]: the probabilities, or the value


def effect_of(model: Model, rows: Rows, column: int) -> Effect:
    """Return the effect of the column at this position, at values that the rows have in it."""
    cells = _values_to_try(rows.cells[:, column], model.schema.column_kinds[column].is_text)
    sample = sample_of(rows)
    if sample.unseen is not None:
        sample.unseen[:, column] = None
    means = np.empty((len(cells), model.target.outputs))
    for place, cell in enumerate(cells):
        sample.cells[:, column] = cell
        # An ensemble from elsewhere may give some rows no answer.
        means[place] = np.ma.masked_invalid(model.decide(sample).means).mean(axis=0).filled(np.nan)
    has_answer = ~np.isnan(means[:, 0])
    return Effect(cells[has_answer], means[has_answer])


def _values_to_try(cells: Floats, is_text: bool) -> Floats:
    """Return the commonest of a column's known categories, or else some of its quantiles."""
    present = cells[~np.isnan(cells)]
    if is_text:
        codes, counts = np.unique(present[present >= 0], return_counts=True)
        return np.asarray(codes[np.argsort(-counts, kind="stable")[:_MOST_CATEGORIES]])
    distinct = np.unique(present)
    if len(distinct) <= len(_LEVELS):
        return distinct
    return np.unique(np.quantile(present, _LEVELS, method="nearest"))
