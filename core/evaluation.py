"""Measure a model on a user's rows, and say where they contradict what it promised."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.datasets.labelled_rows import LabelledRows
from demur.core.deciding.answers import Answers
from demur.core.deciding.cases import Cases
from demur.core.deciding.contradictions import contradictions
from demur.core.deciding.quality import Quality, measure
from demur.core.deciding.rule import Rule
from demur.core.deciding.situations import SITUATIONS
from demur.core.deciding.slices import slices_of
from demur.core.predictor import Predictor
from demur.core.router import deciding_rule
from demur.core.tasks import Target
from demur.core.tasks.decision import Decision

_LISTED_COLUMNS = 5  # with unknown categories; more would bury the other warnings


def evaluate(
    predictor: Predictor,
    rules: Mapping[str, Rule],
    decide: Callable[[Answers], Decision],
    labelled: LabelledRows,
    cases: Cases,
    slice_columns: Mapping[str, Sequence[Any]],
) -> Quality:
    """Return the figures of the cases that were made from `labelled`, with any warnings.

    `decide` decides them under `rules`. `slice_columns` has a value for each case, by column, and
    each value gets figures of its own.
    """
    policy = next(iter(rules.values())).policy  # the figures need only what all have in common

    def measure_part(part: Cases) -> Quality:
        return measure(part, decide(part.answers), policy, predictor.target, "rows")

    quality = measure_part(cases)
    situations: dict[str, Quality] = {}
    warnings = _training_row_warnings(predictor, labelled)
    if cases.answers.situations is None:
        (rule,) = rules.values()
        warnings += contradictions(quality, rule, predictor.target)
    else:
        for code in np.unique(cases.answers.situations).tolist():
            situations[SITUATIONS[code]] = measure_part(
                cases.take(cases.answers.situations == code)
            )
        warnings += _situation_warnings(situations, rules, predictor.target)
    warnings += _unknown_category_warnings(predictor, labelled)
    slices = {
        column: {
            name: measure_part(cases.take(in_slice))
            for name, in_slice in slices_of(list(values)).items()
        }
        for column, values in slice_columns.items()
    }
    return replace(quality, warnings=tuple(warnings), slices=slices, situations=situations)


def _situation_warnings(
    situations: Mapping[str, Quality], rules: Mapping[str, Rule], target: Target
) -> list[str]:
    """Return where each situation's figures contradict the rule that decided its rows."""
    warnings = []
    for situation, quality in situations.items():
        name, may_accept = deciding_rule(rules, situation)
        if not may_accept:
            warnings.append(
                f"The {quality.rows:,} rows in the situation {situation!r} are all rejected, since "
                "no certificate covers it."
            )
            continue
        for sentence in contradictions(quality, rules[name], target):
            warnings.append(sentence if len(situations) == 1 else f"{situation}: {sentence}")
    return warnings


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
