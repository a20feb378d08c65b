"""Compare two versions' decisions on the same rows."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from demur.app.schemas.base import Json
from demur.app.schemas.comparison import Difference, RowComparison
from demur.app.schemas.models import ModelDescription
from demur.app.schemas.monitor import ComparedVersion, PairedResults
from demur.app.schemas.predictions import Prediction
from demur.core.analysis.paired import Side, agreement, paired_results
from demur.core.arrays import Array, Flags, Ints
from demur.core.data.groups import group_codes
from demur.core.errors import InputError
from demur.core.tasks import Regression, Target

# The rows go in several requests, so that each stays well within the service's limits.
_MAX_REQUEST_ROWS = 1000
_MAX_REQUEST_CELLS = 200_000


class ScoredVersion(NamedTuple):
    """A version, the rows that it was sent, and its prediction for each of them."""

    description: ModelDescription
    labelled_rows: Json  # `rows`, `labels` and `groups`, as in a request
    predictions: list[Json]  # left as JSON, since there may be very many

    @property
    def target(self) -> Target:
        """What the version predicts."""
        return Target.of(None, tuple(self.description.classes))

    def column(self, field: str, dtype: type = object) -> Array:
        """Return one field of every prediction, as an array [rows]."""
        return np.array([prediction[field] for prediction in self.predictions], dtype)

    def as_arrays(self, shared_target: Target) -> Side:
        """Return the decisions as arrays, with classes numbered as in `shared_target`."""
        rejected = self.column("rejected", bool)
        if isinstance(shared_target, Regression):
            return Side(
                answer=self.column("value", float),
                score=self.column("conf", float),
                rejected=rejected,
                lower=self.column("lower", float),
                upper=self.column("upper", float),
            )
        target = self.target
        labels = self.column("label")
        label_keys = [target.keys[position] for position in target.encode(labels, len(labels))]
        label_probabilities = [
            prediction["probabilities"][key]
            for prediction, key in zip(self.predictions, label_keys, strict=True)
        ]
        answer = shared_target.encode(labels, len(labels))
        return Side(answer=answer, score=np.array(label_probabilities, float), rejected=rejected)


def reading_key(description: ModelDescription) -> tuple[Any, ...]:
    """Return a key that two versions share if they read a file of rows in the same way."""
    columns = tuple((column.name, column.type) for column in description.inputs.columns)
    return description.target, description.task, description.inputs.sample_rate, columns


def score(
    predict: Callable[[list[Any]], Json], description: ModelDescription, labelled_rows: Json
) -> ScoredVersion:
    """Send the rows to `predict` in batches, and gather the version's predictions."""
    rows = labelled_rows.get("rows")
    if not rows:
        raise InputError("There are no rows to compare on.")
    fitting_rows = _MAX_REQUEST_CELLS // len(description.inputs.columns)
    batch_size = max(1, min(_MAX_REQUEST_ROWS, fitting_rows))
    predictions = []
    for start in range(0, len(rows), batch_size):
        predictions += predict(rows[start : start + batch_size])["predictions"]
    return ScoredVersion(description, labelled_rows, predictions)


def compare(first: ScoredVersion, second: ScoredVersion) -> RowComparison:
    """Count where two versions agree and, given labels, test which is better.

    The labels, the groups and the costs are those of the first version.
    """
    target = _shared_target(first.target, second.target)
    first_side = first.as_arrays(target)
    second_side = second.as_arrays(target)
    agreements = agreement(first_side, second_side)
    n_rows = len(first.predictions)

    labels = first.labelled_rows.get("labels")
    y = None
    paired = None
    if labels is not None:
        y = target.encode(labels, n_rows)
        costs = first.description.policy.costs
        groups = _group_codes(first.labelled_rows)
        results = paired_results((first_side, second_side), y, target, costs, groups)
        paired = PairedResults.model_validate(results)

    differing = agreements["disagree"] | (first_side.rejected != second_side.rejected)
    return RowComparison(
        rows=n_rows,
        task=target.task,
        first=_summary(first, first_side, y),
        second=_summary(second, second_side, y),
        counts={kind: int(rows.sum()) for kind, rows in agreements.items()},
        paired=paired,
        differences=[
            _difference(first, second, agreements, row)
            for row in np.flatnonzero(differing).tolist()
        ],
    )


def _shared_target(first: Target, second: Target) -> Target:
    """Return a target with the first one's classes, followed by any that only the second has."""
    if first.task != second.task:
        raise InputError("One predicts classes and the other a number, so they cannot be compared.")
    further_classes = [label for label in second.classes if first.find(label) is None]
    return Target.of(None, (*first.classes, *further_classes))


def _group_codes(labelled_rows: Json) -> Ints | None:
    """Return a number for each row's group [rows], or None if the rows have no groups."""
    groups = labelled_rows.get("groups")
    if groups is None:
        return None
    if isinstance(groups, str):  # the name of a column
        rows = labelled_rows["rows"]
        groups = [row.get(groups) if isinstance(row, dict) else None for row in rows]
    return group_codes(np.array(groups, object))


def _summary(version: ScoredVersion, side: Side, y: Array | None) -> ComparedVersion:
    """Return a version's reject rate and, given the outcomes `y`, its error on accepted rows."""
    return ComparedVersion(
        model=f"{version.description.model}@{version.description.version}",
        reject_rate=float(side.rejected.mean()),
        accepted_error=None if y is None else side.accepted_error(y, version.target),
    )


def _difference(
    first: ScoredVersion, second: ScoredVersion, agreements: dict[str, Flags], row: int
) -> Difference:
    """Describe the row at position `row`. `agreements` has a mask of the rows of each kind."""
    labels = first.labelled_rows.get("labels")
    return Difference(
        row=row + 1,
        kind=next(kind for kind, rows in agreements.items() if rows[row]),
        truth=labels[row] if labels else None,
        first=Prediction.model_validate(first.predictions[row]),
        second=Prediction.model_validate(second.predictions[row]),
    )


def as_columns(differences: Sequence[Difference]) -> dict[str, list[Any]]:
    """Return the differences as a table, with a list of values for each column."""
    columns: dict[str, list[Any]] = {
        "row": [difference.row for difference in differences],
        "kind": [difference.kind for difference in differences],
        "truth": [difference.truth for difference in differences],
    }
    predictions_by_side = {
        "first": [difference.first for difference in differences],
        "second": [difference.second for difference in differences],
    }
    for side, predictions in predictions_by_side.items():
        columns[f"{side}_answer"] = [prediction.answer for prediction in predictions]
        columns[f"{side}_rejected"] = [prediction.rejected for prediction in predictions]
        columns[f"{side}_reason"] = [prediction.reason for prediction in predictions]
        columns[f"{side}_winner"] = [prediction.winner for prediction in predictions]
    return columns
