"""Two versions' answers on the same rows, side by side."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from demur.app.client.transport import Json
from demur.core.arrays import Array, Flags
from demur.core.data.target import Target
from demur.core.errors import InputError

_CELLS, _ROWS = 200_000, 1000  # in one request, at most


class Side(NamedTuple):
    model: str
    target: Target
    predictions: list[Json]
    labels: list[Any] | None

    def column(self, field: str, dtype: type = object) -> Array:
        return np.array([prediction[field] for prediction in self.predictions], dtype)


def columns_of(described: Json) -> tuple[Any, ...]:
    """Equal for versions that read a file alike."""
    typed = [(column["name"], column["type"]) for column in described["schema"]["columns"]]
    return described["target"], described["task"], described["schema"]["sample_rate"], *typed


def score(predict: Callable[[list[Any]], Json], described: Json, given: Json) -> Side:
    rows, predictions = given.get("rows"), []
    if not rows:
        raise InputError("There are no rows to compare on.")
    size = max(1, min(_ROWS, _CELLS // len(described["schema"]["columns"])))
    for at in range(0, len(rows), size):
        predictions += predict(rows[at : at + size])["predictions"]
    target = Target(None, tuple(described["classes"]))
    name = f"{described['model']}@{described['version']}"
    return Side(name, target, predictions, given.get("labels"))


def compare(first: Side, second: Side) -> Json:
    """Two values disagree if either lies outside the other's interval."""
    if first.target.regression != second.target.regression:
        raise InputError("One predicts classes and the other a number, so they cannot be compared.")
    if first.target.regression:
        differ = _outside(first, second) | _outside(second, first)
    else:
        theirs = [first.target.find(label) for label in second.column("label")]
        differ = _codes(first) != np.array(theirs, object)
    a, b = first.column("rejected", bool), second.column("rejected", bool)
    kinds = {
        "agree": ~a & ~b & ~differ,
        "disagree": ~a & ~b & differ,
        "only_first_rejects": a & ~b,
        "only_second_rejects": ~a & b,
        "both_reject": a & b,
    }
    differences = [
        {
            "row": int(at) + 1,
            "kind": next(kind for kind, flags in kinds.items() if flags[at]),
            "truth": first.labels[at] if first.labels else None,
            "first": first.predictions[at],
            "second": second.predictions[at],
        }
        for at in np.flatnonzero(kinds["disagree"] | (a != b))
    ]
    return {
        "rows": len(a),
        "task": "regression" if first.target.regression else "classification",
        "first": _summary(first, a),
        "second": _summary(second, b),
        "counts": {kind: int(flags.sum()) for kind, flags in kinds.items()},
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


def _outside(side: Side, other: Side) -> Flags:
    value = side.column("value", float)
    return (value < other.column("lower", float)) | (value > other.column("upper", float))


def _codes(side: Side) -> Array:
    return side.target.encode(side.column("label"), len(side.predictions))


def _summary(side: Side, rejected: Flags) -> Json:
    """The error is a share of wrong labels, or a root mean squared error."""
    error = None
    if side.labels is not None and not rejected.all():
        y = side.target.encode(side.labels, len(rejected))
        if side.target.regression:
            error = float(np.sqrt(np.square(side.column("value", float) - y)[~rejected].mean()))
        else:
            error = float((_codes(side) != y)[~rejected].mean())
    return {"model": side.model, "reject_rate": float(rejected.mean()), "accepted_error": error}
