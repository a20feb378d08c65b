"""Find the columns in which a cell that the model cannot read is no ordinary event."""

import numpy as np

from demur.core.arrays import Floats, Ints
from demur.core.data.kinds import CATEGORY
from demur.core.data.schema import Schema
from demur.core.datasets.leaks import leaks
from demur.core.datasets.training_set import TrainingSet

_MOST_NEW_IF_CLOSED = 0.01  # where more rows bring a new category, it is an ordinary event
_MOST_DECISIVE_COLUMNS = 4  # each adds trials for a row that lacks it
_STAND_IN_QUANTILES = np.linspace(0.01, 0.99, 5)  # they span the column, without its outliers


def closed_columns(schema: Schema, cells: Floats, groups: Ints) -> tuple[int, ...]:
    """Return the positions of the columns of categories in which a new category is rare."""
    columns = schema.columns_of(CATEGORY)
    return tuple(column for column in columns if _rarely_new(cells[:, column], groups))


def _rarely_new(cells: Floats, groups: Ints) -> bool:
    """Say whether new rows will rarely bring a new category to the column with these cells [rows].

    By Good and Turing, new categories come about as often as those that only one group has.
    """
    rows = len(cells)
    present = ~np.isnan(cells)
    if not present.any():
        return False
    codes = cells[present].astype(np.int64) + 1  # 0 is then a category that the schema left out
    category_group_pairs = np.unique(codes * rows + groups[present])
    groups_with_category = np.bincount(category_group_pairs // rows)[codes]
    is_left_out = codes == 0
    would_be_new = is_left_out | (groups_with_category == 1)
    if is_left_out.any():
        # The schema leaves out what it saw once, so either row of a pair is new without the other.
        would_be_new |= groups_with_category == 2
    return bool(would_be_new.mean() <= _MOST_NEW_IF_CLOSED or would_be_new.sum() == 1)


def decisive_values(data: TrainingSet) -> dict[str, Floats]:
    """Return `Guard.decisive`: some values of each column that alone gives the outcome away.

    A column counts only if its cell could be read in every training row.
    """
    values_by_position = {}
    for name in leaks(data)[:_MOST_DECISIVE_COLUMNS]:
        column = data.schema.names.index(name)
        cells = data.cells[:, column]
        has_unlisted_category = data.schema.is_text[column] and cells.min() < 0
        if not np.isnan(cells).any() and not has_unlisted_category:
            quantiles = np.quantile(cells, _STAND_IN_QUANTILES, method="nearest")
            values_by_position[str(column)] = np.unique(quantiles)
    return values_by_position
