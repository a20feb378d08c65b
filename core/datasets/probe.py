"""Measure whether a candidate ties rows together, by what a cheap model loses without it.

The model is a small forest. It predicts the same rows twice: once with rows left out at random, and
once with the candidate's values left out whole, or from earlier rows alone. The draws have a
generator of their own, and follow the rows' contents, so the order of a file changes nothing.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.datasets.coded_table import CodedTable
from demur.core.datasets.copies import row_hashes
from demur.core.datasets.timeline import BACKTESTED, latest
from demur.core.kernels.jit import generator_state
from demur.core.kernels.tree_memory import allocate_nodes, allocate_scratch
from demur.core.kernels.trees import Growth, grow_forest
from demur.core.tasks import Classification, Target

_MOST_ROWS = 2000  # in a sample; bounds the time that a candidate takes
_MOST_ROWS_OF_A_VALUE = 40  # enough to learn its level, and leaves room for many values
_MOST_INPUTS = 48  # of a wide table's columns; they show well enough how alike its rows are
_MOST_CLASSES = 6  # each is an output of the trees, so further ones share outputs
_FOLDS = 4
_FOREST = Growth(
    trees=10,
    depth=16,
    tries=6,
    least_rows=8,
    learning_rate=0.0,
    smoothing=1e-6,
    log_loss=False,
    log_link=False,
)
_MOST_CORRELATION = 0.99  # within a value; keeps the shrinkage of its level above zero
_TINY = 1e-12  # keeps a perfect fit from dividing by zero


class Cost(NamedTuple):
    """How much worse the model does than with rows left out at random."""

    share: float = 0.0  # of the squared error in the harder test
    standard_errors: float = 0.0  # by which that share lies above zero


class Probe:
    """A table and its outcomes, on which candidates are measured.

    `inputs` are the columns that the model may read. A candidate is given as `codes`, which number
    each row's value from 0.
    """

    def __init__(self, table: CodedTable, inputs: list[int], y: Array, target: Target) -> None:
        self._table = table
        self._inputs = np.random.default_rng(0).permutation(inputs)[:_MOST_INPUTS].tolist()
        self._outcomes = _as_outputs(y, target)
        cells = table.cells[:, self._inputs]
        # Equal rows count once, since copies are alike whichever value they share.
        hashes = row_hashes(np.column_stack([cells, y]))
        self.distinct_rows: Ints = np.unique(hashes, return_index=True)[1]

    def likeness(self, codes: Ints, rows: Ints, is_amount: bool) -> float:
        """Return by how many standard errors the outcomes of rows that share a code are closer.

        They are compared with strangers, or for an amount with rows of the next value. This needs
        no model, so it can screen many candidates.
        """
        rows = _sample(codes, rows)
        rows = rows[np.argsort(codes[rows], kind="stable")]
        sorted_codes = codes[rows]
        firsts = np.flatnonzero(np.diff(sorted_codes) == 0)
        if len(firsts) < 2:
            return 0.0
        if is_amount:
            others = (firsts + np.bincount(sorted_codes)[sorted_codes[firsts]]) % len(rows)
        else:
            others = np.random.default_rng(0).integers(len(rows), size=len(firsts))
        outcomes = self._outcomes[rows]
        within = _squares(outcomes[firsts] - outcomes[firsts + 1])
        between = _squares(outcomes[firsts] - outcomes[others])
        return _cost(between, within, firsts).standard_errors

    def cost_of_new_values(
        self, codes: Ints, rows: Ints, hidden: Collection[int], is_amount: bool
    ) -> Cost:
        """Measure what it costs to leave out whole values, among `rows`.

        The model does not read the `hidden` columns. With rows left out at random it knows each
        value's level instead. With an amount left out whole it knows the level of the values next
        to it, so that a smooth effect is no tie.
        """
        rows = _sample(codes, rows)
        values = np.unique(codes[rows], return_inverse=True)[1]
        if values.max() < _FOLDS:
            return Cost()
        features = self._features(rows, [j for j in self._inputs if j not in hidden])
        outcomes = self._outcomes[rows]
        at_random = _residuals(features, outcomes, np.arange(len(rows)))
        left_out = _residuals(features, outcomes, values)
        at_random -= _own_levels(at_random, values)
        if is_amount:
            left_out -= _neighbouring_levels(left_out, values)
        return _cost(_squares(left_out), _squares(at_random), values)

    def cost_of_shuffling(self, column: int) -> Cost:
        """Measure what it costs to shuffle a column's values, in rows whose value is new."""
        codes = self._table.codes(column)
        rows = _sample(codes, self.distinct_rows)
        values = np.unique(codes[rows], return_inverse=True)[1]
        features = self._features(rows, [*(j for j in self._inputs if j != column), column])
        outcomes = self._outcomes[rows]
        in_order = _residuals(features, outcomes, values)
        features[-1] = np.random.default_rng(1).permutation(values.max() + 1)[values]
        shuffled = _residuals(features, outcomes, values)
        return _cost(_squares(shuffled), _squares(in_order), values)

    def cost_of_forecasting(self, column: int) -> Cost:
        """Measure what it costs to predict the latest rows by this column from the earlier ones."""
        rows = self.distinct_rows[:_MOST_ROWS]
        times = self._table.cells[rows, column]
        is_late = latest(times, BACKTESTED)
        if not is_late.any():
            return Cost()
        features = self._features(rows, sorted({*self._inputs, column}))
        outcomes = self._outcomes[rows]
        at_random = _residuals(features, outcomes, np.arange(len(rows)))[is_late]
        forecasts = _predict(features, outcomes, is_late, np.random.default_rng(0))
        # Only these periods are asked about, so their rows are the units of the standard error.
        units = np.arange(len(forecasts))
        return _cost(_squares(outcomes[is_late] - forecasts), _squares(at_random), units)

    def _features(self, rows: Ints, columns: list[int]) -> Floats:
        """Return the ranks of these cells as float32 [columns, rows]. Missing ones rank last."""
        cells = self._table.cells[np.ix_(rows, np.array(columns, np.int64))]
        ranks = [np.searchsorted(np.sort(column), column) for column in cells.T]
        return np.array(ranks or [np.zeros(len(rows))], np.float32)


def _as_outputs(y: Array, target: Target) -> Floats:
    """Return [rows, outputs]: flags for classes, or ranks of values, so that no outlier decides."""
    if not isinstance(target, Classification):
        return np.asarray(np.searchsorted(np.sort(y), y)[:, None] / len(y))
    if target.outputs == 2:
        return np.asarray(y[:, None], np.float64)
    return np.asarray(np.eye(min(target.outputs, _MOST_CLASSES))[y % _MOST_CLASSES])


def _sample(codes: Ints, rows: Ints) -> Ints:
    """Return a bounded sample of `rows`, in their order. It takes whole values, unless large."""
    if len(rows) <= _MOST_ROWS:
        return rows
    row_codes = codes[rows]
    sizes = np.bincount(row_codes)
    most_rows = max(_MOST_ROWS_OF_A_VALUE, _MOST_ROWS // len(sizes))
    shuffled = np.random.default_rng(0).permutation(len(sizes))
    is_drawn = np.zeros(len(sizes), np.bool_)
    is_drawn[shuffled] = np.minimum(sizes, most_rows)[shuffled].cumsum() <= _MOST_ROWS
    rows = rows[is_drawn[row_codes]]
    by_code = np.argsort(codes[rows], kind="stable")
    sorted_codes = codes[rows[by_code]]
    places = np.arange(len(rows)) - np.searchsorted(sorted_codes, sorted_codes)
    return np.asarray(rows[np.sort(by_code[places < most_rows])])


def _residuals(features: Floats, outcomes: Floats, units: Ints) -> Floats:
    """Return the residuals [rows, outputs] of a cross-validation that keeps each unit whole."""
    rng = np.random.default_rng(0)
    folds = rng.permutation(units.max() + 1)[units] % _FOLDS
    residuals = outcomes.copy()
    for fold in np.unique(folds):
        is_held_out = folds == fold
        if not is_held_out.all():
            residuals[is_held_out] -= _predict(features, outcomes, is_held_out, rng)
    return residuals


def _predict(
    features: Floats, outcomes: Floats, is_held_out: Flags, rng: np.random.Generator
) -> Floats:
    """Grow the forest on the other rows, and return its predictions for those held out."""
    trained = np.ascontiguousarray(features[:, ~is_held_out])
    targets = np.ascontiguousarray(outcomes[~is_held_out].T, np.float32)
    outputs, rows = targets.shape
    nodes = allocate_nodes(_FOREST.trees, 2 * rows, outputs)
    scratch = allocate_scratch(rows, len(features), 2 * rows, outputs)
    weights = np.ones(rows, np.float32)
    grow_forest(trained, targets, weights, _FOREST, nodes, scratch, generator_state(rng))

    held_out = np.flatnonzero(is_held_out)
    reached = np.repeat(nodes.roots[:, None], len(held_out), axis=1)  # [trees, held-out rows]
    for _ in range(_FOREST.depth):
        goes_right = features[nodes.feature[reached], held_out] > nodes.threshold[reached]
        reached = nodes.child[reached] + goes_right
    return np.asarray(nodes.value[reached].sum(axis=0))


def _own_levels(residuals: Floats, values: Ints) -> Floats:
    """Return what the other rows of each row's value say of its residual."""
    other_sums = _sums(residuals, values)[values] - residuals
    return _shrunk_means(residuals, other_sums, np.bincount(values)[values] - 1)


def _neighbouring_levels(residuals: Floats, values: Ints) -> Floats:
    """Return what the rows of the next lower and higher value say of each row's residual."""
    sums = np.pad(_sums(residuals, values), ((1, 1), (0, 0)))
    sizes = np.pad(np.bincount(values), 1)
    return _shrunk_means(
        residuals, sums[values] + sums[values + 2], sizes[values] + sizes[values + 2]
    )


def _shrunk_means(residuals: Floats, sums: Floats, counts: Ints) -> Floats:
    """Predict each residual from the sum of so many related ones, as a random effect would."""
    covariance = (residuals * sums).sum() / max(counts.sum(), 1)
    correlation = min(covariance / (_squares(residuals).mean() + _TINY), _MOST_CORRELATION)
    if correlation <= 0:
        return np.zeros_like(residuals)
    return np.asarray(sums / (counts + (1 - correlation) / correlation)[:, None])


def _sums(residuals: Floats, values: Ints) -> Floats:
    """Return the summed residuals of each value, as [values, outputs]."""
    return np.column_stack([np.bincount(values, output) for output in residuals.T])


def _squares(residuals: Floats) -> Floats:
    """Return each row's squared error."""
    return np.asarray(np.square(residuals).sum(axis=1))


def _cost(harder: Floats, easier: Floats, units: Ints) -> Cost:
    """Compare two errors of each row. The standard error allows for rows that share a unit."""
    differences = harder - easier
    deviations = np.bincount(units, differences - differences.mean())
    standard_error = np.sqrt(np.square(deviations).sum())
    total = differences.sum()
    return Cost(float(total / (harder.sum() + _TINY)), float(total / (standard_error + _TINY)))
