"""Measure a model on a user's rows, and say where they contradict what it promised."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.cases import Cases
from demur.core.deciding.contradictions import contradictions
from demur.core.deciding.quality import Quality
from demur.core.deciding.rule import Rule
from demur.core.deciding.slices import slices_of
from demur.core.predictor import Predictor

_LISTED_COLUMNS = 5  # with unknown categories; more would bury the other warnings


def evaluate(
    predictor: Predictor,
    rule: Rule,
    labelled: LabelledRows,
    cases: Cases,
    slice_columns: Mapping[str, Sequence[Any]],
) -> Quality:
    """Return a rule's figures on the cases that were made from `labelled`, with any warnings.

    `slice_columns` has a value for each case, by column. Each value gets figures of its own.
    """
    quality = predictor.measure(rule, cases)
    warnings = (
        *_training_row_warnings(predictor, labelled),
        *contradictions(quality, rule, predictor.target),
        *_unknown_category_warnings(predictor, labelled),
    )
    slices = {
        column: {
            name: predictor.measure(rule, cases.take(in_slice))
            for name, in_slice in slices_of(list(values)).items()
        }
        for column, values in slice_columns.items()
    }
    return replace(quality, warnings=warnings, slices=slices)


def _training_row_warnings(predictor: Predictor, labelled: LabelledRows) -> list[str]:
    """Return a warning if some of the rows, or their groups, were trained on."""
    share = max(predictor.share_trained_on(labelled.rows), predictor.known_rows(labelled).mean())
    if not share:
        return []
    return [
        f"About {max(share, 0.01):.0%} of these rows, or their groups, were trained on, "
        "so these figures flatter the model."
    ]


def _unknown_category_warnings(predictor: Predictor, labelled: LabelledRows) -> list[str]:
    """Return a warning for each of the columns that most often hold an unknown category."""
    by_row = labelled.rows.unknown_categories(predictor.schema)
    counts = Counter(column for unknown in by_row.values() for column in unknown)
    return [
        f"{column!r} has a category that the model does not know in {count:,} of the rows."
        for column, count in counts.most_common(_LISTED_COLUMNS)
    ]
