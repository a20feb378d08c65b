"""Make rows on which a converted estimator is likeliest to differ from the user's own.

A *probe* is one of the user's rows with one cell changed to something that the sample may lack: a
missing value, an extreme, a rare category, or text beyond ASCII.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, islice
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.conversion.column_uses import ColumnUse
from demur.core.conversion.forms import altered_rows, table_of
from demur.core.conversion.given_rows import MISSING_SPELLINGS
from demur.core.conversion.original import Original
from demur.core.data.cells import is_missing
from demur.core.data.encoding import encode
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.table import Table
from demur.core.datasets.typed_values import column_names
from demur.core.errors import InputError

UNKNOWN_CATEGORY = "a category that was never seen"
_FEWEST_ROWS = 12  # for a column's values, since a value may matter only beside some others
_MOST_VALUES = 500  # of one column's categories or terms
_MOST_COLUMNS = 100  # of a wider table, so many are probed, and those of text come first
# Letters whose lower case depends on the language or on their place, digits, marks and spaces.
_BEYOND_ASCII = ("\xe9", "\xc9", "\xdf", "\u0130", "\u03a3", "\u4e2d", "\u0663", "\u0301", "\xa0")


class Column(NamedTuple):
    """One column that an estimator reads."""

    values: Array  # in the user's rows
    use: ColumnUse
    numbers: Floats  # its values that are present, if it is a column of numbers; otherwise empty


class Probes(NamedTuple):
    """Some probes, and the estimator's own answers to them."""

    rows: Rows
    expected: Floats  # [rows, outputs]
    changes: list[tuple[str, Any]]  # for each row, the column that was changed and its value


def make_probes(
    original: Original, X: Any, table: Table, uses: Mapping[int, ColumnUse], schema: Schema
) -> list[Probes]:
    """Return the probes of every kind that the estimator answers, encoded in the model's schema.

    `X` is the user's rows, `table` is the same by column, and `uses` has the columns that it reads.
    """
    rng = np.random.default_rng(0)
    names = column_names(table)
    sample = encode(schema, table).cells
    columns = {}
    for j in sorted(rng.permutation(list(uses)), key=lambda j: names[j] not in schema.categories):
        cells = sample[:, schema.positions.exact[names[j]]]
        numbers = cells[:0] if names[j] in schema.categories else cells[~np.isnan(cells)]
        columns[int(j)] = Column(table.columns[j], uses[j], numbers)

    def answered(values_by_column: Mapping[int, Sequence[Any]]) -> Iterator[Probes]:
        """Yield the probes with these values, without any column whose values are refused."""
        cells = [(j, value) for j, values in values_by_column.items() for value in values]
        changes: dict[int, dict[int, Any]] = {j: {} for j in values_by_column}
        for row, (j, value) in enumerate(cells):
            changes[j][row] = value
        probes = altered_rows(X, rng.integers(table.rows, size=len(cells)), changes)
        try:
            expected = original.answers(probes)
        except InputError:  # then there is no answer to match
            if len(values_by_column) > 1:
                for j, values in values_by_column.items():
                    yield from answered({j: values})
            return
        rows = encode(schema, replace(table_of(probes), names=table.names))
        has_answer = np.flatnonzero(np.isfinite(expected).all(axis=1))
        changed = [(names[cells[row][0]], cells[row][1]) for row in has_answer]
        yield Probes(rows[has_answer], expected[has_answer], changed)

    all_probes: list[Probes] = []
    for kind in _KINDS:
        values_by_column = {}
        for j, column in islice(columns.items(), _MOST_COLUMNS):
            if values := kind(column, rng):
                values_by_column[j] = list(islice(cycle(values), max(len(values), _FEWEST_ROWS)))
        if values_by_column:
            all_probes += answered(values_by_column)
    return all_probes


def _missing(column: Column, rng: np.random.Generator) -> list[Any]:
    """Return a missing value, as the column or its encoder has it already, or else as NaN."""
    if column.values.dtype.kind == "b" or isinstance(column.values[0], bool):
        return []
    has_none = column.values.dtype.kind == "O" and any(value is None for value in column.values)
    if has_none or column.use.knows_none:
        return [None]
    return [np.nan]


def _other_numbers(column: Column, rng: np.random.Generator) -> list[Any]:
    """Return numbers between and beyond the column's own, which are whole if its own are."""
    numbers = column.numbers
    if not len(numbers):
        return []
    low, high = numbers.min(), numbers.max()
    reach = high - low or 1
    values = np.array([low - reach, high + reach, *rng.uniform(low, high, _FEWEST_ROWS)])
    if (numbers % 1 == 0).all():
        values = values.round()
    return list(values.tolist())


def _zero(column: Column, rng: np.random.Generator) -> list[Any]:
    """Return 0, which sparse matrices and some boosters take as missing."""
    return [0.0] if len(column.numbers) else []


def _known_categories(column: Column, rng: np.random.Generator) -> list[Any]:
    """Return the categories that the estimator knows, starting with those that look missing."""
    categories = _some_of(list(dict.fromkeys(column.use.categories)), rng)
    return [*filter(is_missing, column.use.categories), *categories]


def _unknown_category(column: Column, rng: np.random.Generator) -> list[Any]:
    """Return a category that the estimator does not know, if those that it knows are texts."""
    has_texts = any(isinstance(value, str) for value in column.use.categories)
    return [UNKNOWN_CATEGORY] if has_texts and column.use.defines_unknown else []


def _odd_texts(column: Column, rng: np.random.Generator) -> list[Any]:
    """Return texts made of a vectoriser's terms, in other cases and beside unusual characters."""
    terms = [str(term) for step in column.use.vectorisers for term in step.vocabulary_]
    if not terms:
        return []
    beyond_ascii = _some_of([term for term in terms if not term.isascii()], rng)
    texts = [*MISSING_SPELLINGS, *beyond_ascii, *map(str.upper, beyond_ascii)]
    for character in (*_BEYOND_ASCII, "_", "1", "'", "-", "\n", "  "):
        some = [terms[k] for k in rng.integers(len(terms), size=_FEWEST_ROWS)]
        texts += [character.join(some), character.join(some).upper()]
        texts += [" ".join(character + term + character for term in some)]
    return texts


def _some_of(values: list[Any], rng: np.random.Generator) -> list[Any]:
    """Return all the values, or a random choice if they are very many."""
    return [values[k] for k in rng.permutation(len(values))[:_MOST_VALUES]]


# Each kind gives the values to try in a column. They are kept apart, since an estimator that
# refuses one row refuses all that come with it.
_KINDS: tuple[Callable[[Column, np.random.Generator], list[Any]], ...] = (
    _other_numbers,
    _zero,
    _missing,
    _known_categories,
    _unknown_category,
    _odd_texts,
)
