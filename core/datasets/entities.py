"""Find the column whose repeated values mark the rows of one entity, such as a patient.

Three things speak for a column: its name, that rows which share its value are alike, and that they
share their outcome.
"""

from typing import NamedTuple

import numpy as np

from demur.core.arrays import Array, Flags, Floats, Ints
from demur.core.datasets.coded_table import CodedTable
from demur.core.datasets.identifiers import is_named_id, names_a_place_or_kind, names_an_entity
from demur.core.tasks import Classification, Target

_MOST_SCREENED = 2048  # columns; bounds the time that a very wide table takes
_MOST_CANDIDATES = 64  # each of them costs a comparison of rows
_FEWEST_VALUES = 20  # fewer are ordinary categories
_FEWEST_VALUES_IF_NAMED = 8  # a telling name needs less support from the values
_LEAST_REPEATS = 0.1  # of the rows; fewer repeats may be chance
_LEAST_REPEATS_IF_NAMED = 0.01  # under a telling name, no repeat is chance
_MANY_ENTITIES = 30  # with so many values, a telling name is enough by itself
_MOST_ROWS_PER_ENTITY = 20  # larger sets of rows are likelier to be categories
_NAME_SCORE = 2  # more than any likeness, so that a telling name ranks first
_MOST_SIZE_SPREAD = 1.1  # deviation over mean; categories differ in size more than entities do

_PROBED_COLUMNS = 48  # a sample of a wide table's columns shows how alike its rows are
_MOST_PAIRS = 600  # bounds the time that a candidate takes
_FEWEST_PAIRS = 20  # a pattern among fewer means nothing
_STANDARD_ERRORS = 3  # a wide margin, since many columns are tried
_LEAST_LIKENESS = 0.3  # the share of two rows' usual difference that one entity's rows must lose
_LEAST_LIKENESS_IF_NAMED = 0.15  # a telling name halves what the rows must show
_LEAST_VARIATION = 0.02  # of the usual difference; below it, the candidate fixes that column
_FEWEST_VARYING = 3  # columns; a category may well shift one or two
_LEAST_OUTCOME_LIKENESS = 0.05  # a weaker tie between outcomes is not worth a column
_OUTCOME_SCORE = 0.1  # less than any likeness of the inputs, which is better evidence
_MOST_RUNS_PER_VALUE = 1.2  # with no more runs than this, a value's rows stand together
_MOST_PLANNED_VARIANCE = 0.5  # of the mean size; sizes left to chance vary as much as their mean
_MOST_FIXED_DIFFERENCE = 0.2  # of the usual one; below it, an entity has one outcome
_TINY = 1e-12  # keeps a constant column from dividing by zero


def find_entity_columns(
    table: CodedTable, y: Array, target: Target, distinct_rows: Ints
) -> list[int]:
    """Return the columns whose repeated values seem to mark one entity, likeliest first.

    `distinct_rows` lists the rows that are not copies of earlier ones. Only those are compared,
    since copies are alike whichever value they share.
    """
    candidates = _candidates(table)
    if not candidates:
        return []
    distinct = table._replace(cells=table.cells[distinct_rows])
    probe = _Probe.of(distinct, y[distinct_rows], target)
    scores = {}
    for column in candidates:
        name = table.names[column]
        sizes = np.bincount(table.codes(column))
        holds_names = table.may_hold_names(column)
        if not holds_names and not (_are_regular(sizes) and table.is_finely_measured(column)):
            continue
        is_named = holds_names and _has_telling_name(name)
        score = _score_by_rows(probe, column, distinct.codes(column), is_named)
        if not score and not (is_named and _name_is_enough(name, sizes)):
            continue
        if is_named:
            score += _NAME_SCORE
        if names_an_entity(name):
            score += 1
        if holds_names:
            score += 1
        scores[column] = score
    return sorted(scores, key=lambda column: -scores[column])


def _candidates(table: CodedTable) -> list[int]:
    """Return the columns with many values, of which some repeat and none fills a quarter.

    Those with a telling name come first, and then those of text.
    """
    rows = len(table.cells)
    is_named = np.array([_has_telling_name(name) for name in table.names])
    columns = np.lexsort((~table.is_text, ~is_named))[:_MOST_SCREENED]
    ordered = np.sort(table.cells[:, columns], axis=0)
    repeats = (ordered[1:] == ordered[:-1]).sum(axis=0)
    value_counts = (~np.isnan(ordered)).sum(axis=0) - repeats
    beyond_quarter = rows // 4 + 1
    is_crowded = (ordered[beyond_quarter:] == ordered[: rows - beyond_quarter]).any(axis=0)
    fewest_values = np.where(is_named[columns], _FEWEST_VALUES_IF_NAMED, _FEWEST_VALUES)
    fewest_repeats = np.where(is_named[columns], _LEAST_REPEATS_IF_NAMED, _LEAST_REPEATS) * rows
    fits = ~is_crowded & (value_counts >= fewest_values) & (repeats >= fewest_repeats)
    return [
        column
        for column in columns[fits][:_MOST_CANDIDATES].tolist()
        if not names_a_place_or_kind(table.names[column])
    ]


def _has_telling_name(name: str) -> bool:
    """Say whether a name is an entity's, such as `patient`, or has "id" in it."""
    return names_an_entity(name) or is_named_id(name)


def _name_is_enough(name: str, sizes: Ints) -> bool:
    """Say whether a column with a telling name marks entities, even if its rows are not alike.

    `sizes` counts the rows of each value.
    """
    has_many_values = len(sizes) >= min(_MANY_ENTITIES, sizes.sum() ** 0.5)
    has_small_groups = sizes.mean() <= _MOST_ROWS_PER_ENTITY
    return bool(has_many_values and (names_an_entity(name) or has_small_groups))


def _are_regular(sizes: Ints) -> bool:
    """Say whether a column's values have similar numbers of rows, as entities have."""
    return bool(sizes.std() <= _MOST_SIZE_SPREAD * sizes.mean())


class _Probe(NamedTuple):
    """A sample of a table's columns, and last the outcome, by which rows are compared."""

    columns: Ints
    ranks: Floats  # [rows, columns + 1], from 0 to 1
    is_unordered: Flags  # [columns + 1]; such values are either equal or not

    @classmethod
    def of(cls, table: CodedTable, y: Array, target: Target) -> "_Probe":
        """Draw the columns, and rank their values so that no scale or outlier dominates."""
        columns = np.random.default_rng(0).permutation(len(table.names))[:_PROBED_COLUMNS]
        values = np.column_stack([table.cells[:, columns], y])
        ranks = [np.searchsorted(np.sort(column), column) for column in values.T]
        is_unordered = np.append(table.is_text[columns], isinstance(target, Classification))
        return cls(columns, np.transpose(ranks) / len(y), is_unordered)

    def differences(self, rows: Ints, others: Ints) -> Floats:
        """Return how much each pair of rows differs, as [pairs, columns + 1]."""
        steps = self.ranks[rows] - self.ranks[others]
        return np.where(self.is_unordered, steps != 0, np.square(steps))


class _Comparison(NamedTuple):
    """How much rows differ in each column of a probe, the last of which is the outcome."""

    within: Floats  # [pairs, columns + 1], between two rows that share a value
    usual: Floats  # [columns + 1], the mean between any two rows
    gains: Floats  # [pairs, columns + 1], the share of the difference that sharing takes away

    def likeness(self, columns: Flags) -> float:
        """Return the mean gain in these columns, less a margin for chance."""
        if not columns.any():
            return 0.0
        gains = self.gains[:, columns].mean(axis=1)
        return float(gains.mean() - _STANDARD_ERRORS * gains.std() / len(gains) ** 0.5)


def _compare_rows(probe: _Probe, codes: Ints) -> _Comparison | None:
    """Compare pairs of rows that share a code with pairs whose codes are neighbours.

    If the codes stand for an amount, such as an age, both kinds of pair are equally alike. Return
    None if there are too few pairs.
    """
    rng = np.random.default_rng(0)
    sizes = np.bincount(codes)
    by_code = np.lexsort((rng.random(len(codes)), codes))
    pair_starts = rng.permutation(np.flatnonzero(np.diff(codes[by_code]) == 0))[:_MOST_PAIRS]
    if len(pair_starts) < _FEWEST_PAIRS or len(sizes) < 2:
        return None
    rows = by_code[pair_starts]
    next_codes = np.where(codes[rows] + 1 < len(sizes), codes[rows] + 1, codes[rows] - 1)
    code_starts = sizes.cumsum() - sizes
    neighbours = by_code[code_starts[next_codes] + rng.integers(sizes[next_codes])]
    strangers = rng.integers(len(codes), size=len(rows))

    within = probe.differences(rows, by_code[pair_starts + 1])
    between = probe.differences(rows, neighbours)
    usual = probe.differences(rows, strangers).mean(axis=0)
    # Neighbours may be nearly equal in a column by which the codes were handed out.
    scale = np.maximum(between.mean(axis=0), usual) + _TINY
    return _Comparison(within, usual, (between - within) / scale)


def _score_by_rows(probe: _Probe, column: int, codes: Ints, is_named: bool) -> float:
    """Return a score above 0 if rows that share a code of `column` seem to be one entity's."""
    comparison = _compare_rows(probe, codes)
    if comparison is None:
        return 0.0
    other_inputs = np.append(probe.columns != column, False) & (comparison.usual > 0)
    likeness = _likeness_of_inputs(comparison, other_inputs, np.bincount(codes))
    if likeness >= (_LEAST_LIKENESS_IF_NAMED if is_named else _LEAST_LIKENESS):
        return likeness
    if _ties_outcomes(comparison, codes, is_named):
        return _OUTCOME_SCORE
    return 0.0


def _likeness_of_inputs(comparison: _Comparison, inputs: Flags, sizes: Ints) -> float:
    """Return how alike the `inputs` of rows with one code are, beyond what a category explains.

    A category can fix a few columns, as a town fixes the state, and some of its values are far
    commoner than others. So fixed columns count only if the codes' `sizes` are regular.
    """
    in_all = comparison.likeness(inputs) if _are_regular(sizes) else 0.0
    varying = inputs & (comparison.within.mean(axis=0) > _LEAST_VARIATION * comparison.usual)
    in_varying = comparison.likeness(varying) if varying.sum() >= _FEWEST_VARYING else 0.0
    return max(in_all, in_varying)


def _ties_outcomes(comparison: _Comparison, codes: Ints, is_named: bool) -> bool:
    """Say whether rows with one code tend to share their outcome, and look like an entity's.

    A useful category ties outcomes too, so more is needed: a telling name, or many codes whose
    rows stand together, are equally many, or have a single outcome.
    """
    is_outcome = np.arange(len(comparison.usual)) == len(comparison.usual) - 1
    if comparison.likeness(is_outcome) <= _LEAST_OUTCOME_LIKENESS:
        return False
    if is_named:
        return True
    sizes = np.bincount(codes)
    if len(sizes) < len(codes) ** 0.5 / 2:
        return False
    stand_together = np.count_nonzero(np.diff(codes)) < _MOST_RUNS_PER_VALUE * len(sizes)
    have_planned_sizes = sizes.var() < _MOST_PLANNED_VARIANCE * sizes.mean()
    have_one_outcome = (
        _are_regular(sizes)
        and sizes.mean() <= _MOST_ROWS_PER_ENTITY
        and comparison.within[:, -1].mean() < _MOST_FIXED_DIFFERENCE * comparison.usual[-1]
    )
    return bool(stand_together or have_planned_sizes or have_one_outcome)
