"""Decisions as the JSON of the API."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from demur.app.serving.loaded_model import Scored
from demur.core.analysis.attribution import weigh
from demur.core.arrays import Array, Floats, Ints
from demur.core.data.rows import Rows
from demur.core.deciding.answers import confidence
from demur.core.model import Model
from demur.core.tasks.decision import Decision


def limits_of(model: Model, name: str) -> dict[str, float]:
    threshold, floor = model.policy.limits(name, model.target)
    return {"threshold": threshold, "floor": floor}


def predictions(model: Model, decision: Decision, span: slice | Ints) -> list[dict[str, Any]]:
    items = _predictions(model, decision, span)
    if hasattr(decision, "group"):
        for item, k in zip(items, np.arange(len(decision))[span].tolist(), strict=True):
            item["group"], item["rows"] = decision.group[k], int(decision.rows[k])
            item["left_out"] = decision.left_out.get(k, [])
    return items


def _predictions(model: Model, decision: Decision, span: slice | Ints) -> list[dict[str, Any]]:
    """Dictionaries are written out whole, which is faster than merging them from parts."""
    verdict = decision.variance, decision.conf, decision.winner, decision.rejected, decision.reason

    def rows(*answer: Array) -> Iterator[Any]:
        return zip(*[column[span].tolist() for column in (*answer, *verdict)], strict=True)

    if model.target.regression:
        return [
            {
                "value": value,
                "lower": lower,
                "upper": upper,
                "variance": variance,
                "conf": conf,
                "winner": winner,
                "rejected": rejected,
                "reason": reason,
            }
            for value, lower, upper, variance, conf, winner, rejected, reason in rows(
                decision.value, decision.lower, decision.upper
            )
        ]
    return [
        {
            "label": label,
            "probabilities": dict(zip(model.target.keys, shares, strict=True)),
            "variance": variance,
            "conf": conf,
            "winner": winner,
            "rejected": rejected,
            "reason": reason,
        }
        for label, shares, variance, conf, winner, rejected, reason in rows(
            decision.label, decision.probabilities
        )
    ]


def add_unknown_categories(model: Model, rows: Rows, items: list[dict[str, Any]]) -> None:
    for row, cells in rows.unknown_categories(model.schema).items():
        items[row]["unknown_categories"] = cells


def explain(model: Model, rows: Rows, scored: Scored, items: list[dict[str, Any]]) -> None:
    """Add each ensemble's answer to `items`, which are the predictions for `rows`."""
    span = scored.span
    answers, policy = scored.answers.take(span), model.policy
    conf, accepted = confidence(answers.variance, model.target), scored.decision.accepted_by[span]
    limits = {name: limits_of(model, name) for name in policy.order}
    asked = np.ones_like(accepted) if answers.asked is None else answers.asked
    status = np.where(
        asked, np.where(np.isnan(answers.means[..., 0]), "failed", "answered"), "not_asked"
    )
    columns = [a.tolist() for a in (answers.means, answers.variance, conf, accepted, status)]
    for item, cells, *of_row in zip(items, rows.cells, *columns, strict=True):
        item["ensembles"] = [
            {"name": name, **_vote(model, means, state == "answered")}
            | {"variance": variance, "conf": its_conf, **limits[name]}
            | {"accepted": accepts, "status": state}
            for name, means, variance, its_conf, accepts, state in zip(
                policy.order, *of_row, strict=True
            )
        ]
        add_unfamiliar_columns(model, cells, item)


def add_unfamiliar_columns(model: Model, cells: Floats, item: dict[str, Any]) -> None:
    if item["reason"] == "unfamiliar" and model.guard:
        item["unfamiliar_columns"] = model.guard.blame(model.schema, cells)


def weights(model: Model, row: Rows, decision: Decision, at: int) -> list[dict[str, Any]]:
    """The columns that weighed most in the answer to one row, which is at `at` in `decision`."""
    schema, found = model.schema, weigh(model, row, decision, at)
    return [
        {"first": j, "last": last, "effect": effect}
        if schema.signal and j < schema.trace_width
        else {"column": schema.names[j], "value": row.values(schema, j)[0]}
        | {"typical": schema.value(j, schema.typical[j]), "effect": effect}
        | ({"words": [{"word": w, "effect": e} for w, e in words]} if words else {})
        for j, last, effect, words in found
    ]


def _vote(model: Model, means: list[float], answered: bool) -> dict[str, Any]:
    if model.target.regression:
        return {"value": means[0] if answered else None}
    return {"probabilities": dict(zip(model.target.keys, means, strict=True)) if answered else None}
