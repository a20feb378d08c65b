"""Two versions' answers on the same rows, side by side."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from demur.app.client.transport import Json
from demur.core.analysis.paired import Side, agreement, paired_results
from demur.core.arrays import Array, Ints
from demur.core.data.groups import group_codes
from demur.core.errors import InputError
from demur.core.tasks import Target

_CELLS, _ROWS = 200_000, 1000  # in one request, at most


class Scoring(NamedTuple):
    described: Json
    predictions: list[Json]
    given: Json  # the rows, labels and groups

    @property
    def target(self) -> Target:
        return Target.of(None, tuple(self.described["classes"]))

    def column(self, field: str, dtype: type = object) -> Array:
        return np.array([prediction[field] for prediction in self.predictions], dtype)

    def side(self, shared: Target) -> Side:
        rejected = self.column("rejected", bool)
        if shared.regression:
            fields = ("value", "conf", "lower", "upper")
            value, conf, lower, upper = (self.column(field, float) for field in fields)
            return Side(value, conf, rejected, lower, upper)
        own, labels = self.target, self.column("label")
        pairs = zip(self.predictions, own.encode(labels, len(labels)), strict=True)
        score = np.array([one["probabilities"][own.keys[k]] for one, k in pairs], float)
        return Side(shared.encode(labels, len(labels)), score, rejected)


def columns_of(described: Json) -> tuple[Any, ...]:
    """Equal for versions that read a file alike."""
    typed = [(column["name"], column["type"]) for column in described["schema"]["columns"]]
    return described["target"], described["task"], described["schema"]["sample_rate"], *typed


def score(predict: Callable[[list[Any]], Json], described: Json, given: Json) -> Scoring:
    rows, predictions = given.get("rows"), []
    if not rows:
        raise InputError("There are no rows to compare on.")
    size = max(1, min(_ROWS, _CELLS // len(described["schema"]["columns"])))
    for at in range(0, len(rows), size):
        predictions += predict(rows[at : at + size])["predictions"]
    return Scoring(described, predictions, given)


def compare(first: Scoring, second: Scoring) -> Json:
    """Costs are those of the first one's policy."""
    if first.target.regression != second.target.regression:
        raise InputError("One predicts classes and the other a number, so they cannot be compared.")
    further = (label for label in second.target.classes if first.target.find(label) is None)
    target = Target.of(None, (*first.target.classes, *further))
    sides, labels = (first.side(target), second.side(target)), first.given.get("labels")
    kinds, (a, b) = agreement(*sides), (side.rejected for side in sides)
    y = None if labels is None else target.encode(labels, len(a))
    costs = first.described["policy"]["costs"]
    differences = [
        {
            "row": int(at) + 1,
            "kind": next(kind for kind, flags in kinds.items() if flags[at]),
            "truth": labels[at] if labels else None,
            "first": first.predictions[at],
            "second": second.predictions[at],
        }
        for at in np.flatnonzero(kinds["disagree"] | (a != b))
    ]
    return {
        "rows": len(a),
        "task": "regression" if first.target.regression else "classification",
        "first": _summary(first, sides[0], y),
        "second": _summary(second, sides[1], y),
        "counts": {kind: int(flags.sum()) for kind, flags in kinds.items()},
        "paired": None if y is None else paired_results(sides, y, target, costs, _groups(first)),
        "differences": differences,
    }


def as_columns(differences: list[Json]) -> dict[str, list[Any]]:
    """The differences as a table."""
    columns = {field: [one[field] for one in differences] for field in ("row", "kind", "truth")}
    for side in ("first", "second"):
        answers = [one[side] for one in differences]
        columns[f"{side}_answer"] = [one.get("label", one.get("value")) for one in answers]
        for field in ("rejected", "reason", "winner"):
            columns[f"{side}_{field}"] = [one[field] for one in answers]
    return columns


def _groups(scoring: Scoring) -> Ints | None:
    groups = scoring.given.get("groups")
    if isinstance(groups, str):
        groups = [
            row.get(groups) if isinstance(row, dict) else None for row in scoring.given["rows"]
        ]
    return None if groups is None else group_codes(np.array(groups, object))


def _summary(scoring: Scoring, side: Side, y: Array | None) -> Json:
    return {
        "model": f"{scoring.described['model']}@{scoring.described['version']}",
        "reject_rate": float(side.rejected.mean()),
        "accepted_error": None if y is None else side.accepted_error(y, scoring.target),
    }
