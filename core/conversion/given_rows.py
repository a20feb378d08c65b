"""Read the rows that come with an estimator as a training set, with their columns and ties.

The estimator decides what a column is. What it takes as text is never a date, and a category is
spelled as it knows it, even if that is "NA".
"""

from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.conversion.column_uses import ColumnUse
from demur.core.data.cells import (
    LONG_INTEGER,
    MISSING_WORDS,
    Vocabulary,
    as_number,
    as_text,
    has_long_integers,
    is_missing,
)
from demur.core.data.encoding import encode
from demur.core.data.table import Table
from demur.core.datasets.dependence import SplitOptions, find_column
from demur.core.datasets.roles import ColumnRoles, Role
from demur.core.datasets.training_set import TrainingSet, assemble_training_set
from demur.core.datasets.typed_values import column_names
from demur.core.tasks import Regression, Target

# How the words for a missing value are usually written, when they stand for themselves.
MISSING_SPELLINGS = sorted(
    {spell(word) for word in MISSING_WORDS for spell in (str.lower, str.upper, str.title)}
)
_OUTCOMES = "the outcomes"


def read_given_rows(
    table: Table,
    uses: Mapping[int, ColumnUse],
    target: Target,
    outcomes: Array | None,
    answers: Floats,
    ties: SplitOptions,
) -> TrainingSet:
    """Return the rows as a training set, whose inputs are the columns that have `uses`.

    Any other column stays only if it is the rows' time or names their entities. Without `outcomes`
    that vary, the search for ties goes by the estimator's `answers` [rows, outputs].
    """
    names = column_names(table)
    table = _typed_as_read(table, uses)
    roles = ColumnRoles(
        left_out={name: Role.IDENTIFIER for j, name in enumerate(names) if j not in uses},
        free_text=tuple(names[j] for j, use in uses.items() if use.vectorisers),
        as_written=dict(zip(names, table.columns, strict=True)),
    )
    # Named as inputs, the columns and the outcomes keep any number that looks like a gap code.
    ties = ties._replace(inputs=(*(names[j] for j in uses), _OUTCOMES))
    if isinstance(ties.groups, str):
        ties = ties._replace(groups=names[find_column(names, "groups", ties.groups)])
    task = type(target)
    if outcomes is None or outcomes.min() == outcomes.max():
        outcomes, task = answers[:, -1], Regression
    data = assemble_training_set(table, outcomes, roles, ties, task=task, target_name=_OUTCOMES)

    categories = dict(data.schema.categories)
    for j, use in uses.items():
        if use.vectorisers:
            categories[names[j]] = _missing_words_read(use)
        elif names[j] in categories:
            categories[names[j]] = _as_spelled(table.columns[j], use, categories[names[j]])
    schema = replace(data.schema, categories=categories, rare_categories={})
    rows = encode(schema, table)
    return replace(data, schema=schema, cells=rows.cells, unseen=rows.unseen)


def _as_spelled(values: Array, use: ColumnUse, found: tuple[str, ...]) -> tuple[str, ...]:
    """Return a column's categories, commonest first: those that the estimator knows by name.

    If it names none, they are those that were `found` in the `values`. Any further value that would
    be taken for one of them, or for a missing value, is listed too, so that it stays as it is.
    """
    known = list(dict.fromkeys(map(as_text, use.categories))) or list(found)
    vocabulary = Vocabulary(known)
    counts = Counter(
        as_text(value)
        for value in values.tolist()
        if isinstance(value, str) or not is_missing(value)
    )
    mistakable = [text for text in counts if is_missing(text) or vocabulary.find(text) is not None]
    return tuple(sorted({*known, *mistakable}, key=lambda text: (-counts[text], text)))


def _missing_words_read(use: ColumnUse) -> tuple[str, ...]:
    """Return the texts such as "null" if a vectoriser knows any of their words, or else none.

    Once they are listed, they reach it as they are, and not as a missing value.
    """
    knows_some = any(step.transform(MISSING_SPELLINGS).nnz for step in use.vectorisers)
    return tuple(MISSING_SPELLINGS) if knows_some else ()


def _typed_as_read(table: Table, uses: Mapping[int, ColumnUse]) -> Table:
    """Return the table with each column that has a use marked as the estimator reads it.

    demur would read "13:08" as a time and an integer of 16 digits as a code, but to an estimator
    the first is text and the second an amount.
    """
    columns = list(table.columns)
    categorical = set(table.categorical)
    for j, use in uses.items():
        values = columns[j]
        if _has_text(values) or any(isinstance(value, str) for value in use.categories):
            categorical.add(j)
        elif j in categorical:
            continue
        elif values.dtype.kind in "iu" and has_long_integers(values):
            columns[j] = values.astype(np.float64)
        elif values.dtype.kind == "O":
            columns[j] = np.fromiter(map(_long_as_float, values), object, len(values))
    return replace(table, columns=columns, categorical=frozenset(categorical))


def _long_as_float(value: Any) -> Any:
    """Return an integer of 16 digits or more as a float, and any other value as it is."""
    return as_number(value) if type(value) is int and abs(value) >= LONG_INTEGER else value


def _has_text(values: Array) -> bool:
    """Say whether a column holds any string that spells neither a number nor a missing value."""
    if values.dtype.kind not in "OU":
        return False
    return any(
        isinstance(value, str) and not is_missing(value) and as_number(value) is None
        for value in values
    )
