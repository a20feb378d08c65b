"""Tell from its answers that a classifier from elsewhere was trained on some labelled rows."""

import numpy as np
import scipy  # its submodules load on first use, so that predicting does not wait for them

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.data.schema import Schema
from demur.core.datasets.copies import nearest_rows

_SIGNIFICANCE = 1e-3  # strict, since a false alarm refuses honest rows
# A close call is a row whose runner-up has this part in the two highest probabilities.
_CLOSE_CALL = 0.3
# Only the closest calls are looked at: one row in ten, but enough for the test to have power.
_ROWS_PER_CLOSE_CALL = 10
_ENOUGH_CLOSE_CALLS = 30
_FAR_FEWER_ERRORS = 0.35  # of those claimed; a model that is merely too modest errs more than this
# A model counts as sure and right if it has at most these shares of close calls and of errors.
_FEW_CLOSE_CALLS = 0.01
_FEW_ERRORS = 0.05
_NEIGHBOUR_ERROR_RATIO = 20  # no honest model beats the nearest neighbour by so many times
_MOST_COMPARED_ROWS = 2000  # finding neighbours compares every pair
_CLEARLY_BETTER = 0.8  # of the errors of demur's best ensemble, and of those that it claims


def seems_trained_on(schema: Schema, cells: Floats, y: Array, means: Floats) -> bool:
    """Say whether a classifier's probabilities `means` are too often right for fresh rows.

    On fresh rows any model errs where it is torn between two classes, and on its own it does not.
    One that is hardly ever torn gives itself away by being right where neighbouring rows disagree.
    """
    answered = ~np.isnan(means[:, 0])
    cells, y, means = cells[answered], y[answered], means[answered]
    wrong = means.argmax(axis=1) != y
    runner_up, highest = np.sort(means, axis=1)[:, -2:].T
    doubt = runner_up / (highest + runner_up)
    close_calls = _close_calls(doubt)
    if len(close_calls) and _errs_less_than_claimed(wrong[close_calls], doubt[close_calls]):
        return True
    if len(y) <= _NEIGHBOUR_ERROR_RATIO:
        return False
    is_sure_and_right = (
        len(close_calls) <= _FEW_CLOSE_CALLS * len(y) and wrong.mean() <= _FEW_ERRORS
    )
    return bool(is_sure_and_right and _beats_neighbours(schema, cells, y, wrong))


def _close_calls(doubt: Floats) -> Ints:
    """Return the rows on which the classifier is most torn between two classes, if it is torn."""
    count = max(len(doubt) // _ROWS_PER_CLOSE_CALL, _ENOUGH_CLOSE_CALLS)
    most_doubtful = np.argsort(-doubt, kind="stable")[:count]
    return most_doubtful[doubt[most_doubtful] >= _CLOSE_CALL]


def _errs_less_than_claimed(wrong: Flags, doubt: Floats) -> bool:
    """Say whether there are far fewer errors than the doubt predicts, and not by chance."""
    claimed_rate, errors = float(doubt.mean()), int(wrong.sum())
    unlikely = scipy.special.bdtr(errors, len(wrong), claimed_rate) < _SIGNIFICANCE
    return bool(unlikely and errors < _FAR_FEWER_ERRORS * claimed_rate * len(wrong))


def _beats_neighbours(schema: Schema, cells: Floats, y: Array, wrong: Flags) -> bool:
    """Say whether rows differ from their nearest neighbour many times more often than it errs."""
    is_text = schema.is_text
    if ((cells[:, is_text] < 0).mean(axis=0) > 0.5).any():
        return False  # a column is mostly free text, by which no row is near another
    compared = slice(_MOST_COMPARED_ROWS)
    cells, y, wrong = cells[compared], y[compared], wrong[compared]
    disagreements = np.count_nonzero(y[nearest_rows(cells, is_text)] != y)
    needed = max(_FEW_ERRORS * len(y), _NEIGHBOUR_ERROR_RATIO * max(wrong.sum(), 1))
    return bool(disagreements >= needed)


def too_good(means: Floats, y: Array, best_is_wrong: Flags) -> bool:
    """Say whether a classifier clearly beats both demur's best ensemble and its own claims.

    A model that has partly learnt these rows does, though one trained on far more rows may too.
    """
    answered = ~np.isnan(means[:, 0])
    wrong, best_is_wrong = (means.argmax(axis=1) != y)[answered], best_is_wrong[answered]
    # McNemar's test, on the rows where just one of the two is wrong.
    discordant = np.count_nonzero(wrong != best_is_wrong)
    wrong_alone = np.count_nonzero(wrong & ~best_is_wrong)
    if not discordant or scipy.special.bdtr(wrong_alone, discordant, 0.5) >= 10 * _SIGNIFICANCE:
        return False
    claimed_errors = (1 - means[answered].max(axis=1)).sum()
    return bool(wrong.sum() <= _CLEARLY_BETTER * min(best_is_wrong.sum(), claimed_errors + 2))
