"""Decisions and models as the JSON of the API."""

from dataclasses import asdict
from typing import Any

import numpy as np

from demur.app.serving.served import Scored
from demur.core.analysis.attribution import weigh
from demur.core.arrays import Floats, Ints
from demur.core.data.rows import Rows
from demur.core.data.schema import KINDS
from demur.core.deciding.decision import confidence
from demur.core.ensembles.kinds import Committee, Ensemble, Remote, Trained
from demur.core.model import Model


def predictions(model: Model, decision: Any, span: slice | Ints) -> list[dict[str, Any]]:
    columns = (
        decision.variance,
        decision.conf,
        decision.winner,
        decision.rejected,
        decision.reason,
    )
    shared = [column[span].tolist() for column in columns]
    if model.target.regression:
        own = [column[span].tolist() for column in (decision.value, decision.lower, decision.upper)]
        return [
            {"value": value, "lower": lower, "upper": upper, "variance": variance, "conf": conf}
            | {"winner": winner, "rejected": rejected, "reason": reason}
            for value, lower, upper, variance, conf, winner, rejected, reason in zip(
                *own, *shared, strict=True
            )
        ]
    keys, own = (
        model.target.keys,
        [decision.label[span].tolist(), decision.probabilities[span].tolist()],
    )
    return [
        {
            "label": label,
            "probabilities": dict(zip(keys, shares, strict=True)),
            "variance": variance,
            "conf": conf,
            "winner": winner,
            "rejected": rejected,
            "reason": reason,
        }
        for label, shares, variance, conf, winner, rejected, reason in zip(
            *own, *shared, strict=True
        )
    ]


def explain(
    model: Model, rows: Rows, scored: Scored, span: slice, items: list[dict[str, Any]]
) -> None:
    """Add each ensemble's answer to `items`, which are the predictions for `rows` at `span`."""
    answers, policy = scored.answers.take(span), model.policy
    conf, accepted = confidence(answers.variance, model.target), scored.decision.shares[span] >= 0
    asked = np.ones_like(accepted) if answers.asked is None else answers.asked
    status = np.where(
        asked, np.where(np.isnan(answers.means[..., 0]), "failed", "answered"), "not_asked"
    )
    columns = [a.tolist() for a in (answers.means, answers.variance, conf, accepted, status)]
    for item, cells, *of_row in zip(items, rows.cells, *columns, strict=True):
        item["ensembles"] = [
            {"name": name, **_vote(model, means, state == "answered")}
            | {"variance": variance, "conf": its_conf, "threshold": policy.thresholds[name]}
            | {"accepted": accepts, "status": state}
            for name, means, variance, its_conf, accepts, state in zip(
                policy.order, *of_row, strict=True
            )
        ]
        blame(model, cells, item)


def blame(model: Model, cells: Floats, item: dict[str, Any]) -> None:
    if item["reason"] == "unfamiliar" and model.guard:
        item["unfamiliar_columns"] = model.guard.blame(model.schema, cells)


def weights(model: Model, row: Rows, decision: Any, at: int) -> list[dict[str, Any]]:
    """The columns that weighed most in the answer to one row, which is at `at` in `decision`."""
    schema, found = model.schema, weigh(model, row.cells[0], decision, at)
    if schema.signal:
        return [{"first": first, "last": last, "effect": effect} for first, last, effect in found]
    return [
        {"column": schema.names[j], "value": row.values(schema, j)[0]}
        | {"typical": schema.value(j, schema.typical[j]), "effect": effect}
        for j, _, effect in found
    ]


def _vote(model: Model, means: list[float], answered: bool) -> dict[str, Any]:
    if model.target.regression:
        return {"value": means[0] if answered else None}
    return {"probabilities": dict(zip(model.target.keys, means, strict=True)) if answered else None}


def describe(name: str, number: int, model: Model) -> dict[str, Any]:
    schema, quality = model.schema, model.quality
    columns: list[dict[str, Any]] = [
        {"name": column, "type": KINDS[kind]}
        | ({"categories": schema.categories[column]} if column in schema.categories else {})
        for column, kind in zip(schema.names, schema.kinds, strict=True)
    ]
    return {
        "model": name,
        "version": number,
        "task": "regression" if model.target.regression else "classification",
        "target": model.target.name,
        "classes": model.target.classes,
        "schema": {"columns": columns, "signal": schema.signal, "sample_rate": schema.sample_rate},
        "ensembles": [
            {"name": one, "rank": rank, "threshold": model.policy.thresholds[one]}
            | _describe_ensemble(model, model.ensembles[one])
            for rank, one in enumerate(model.policy.order, 1)
        ],
        "policy": asdict(model.policy),
        "reject_rate": model.reject_rate,
        "expected_reject_rate": quality and quality.reject_rate,
        "quality": quality and asdict(quality),
        "certificate": model.certificate and asdict(model.certificate),
        "example": schema.example(),
    }


def _describe_ensemble(model: Model, ensemble: Ensemble) -> dict[str, Any]:
    told: dict[str, Any] = {
        "kind": ensemble.kind,
        "digest": ensemble.digest,
        "error": ensemble.profile.error,
    }
    if isinstance(ensemble, Trained):
        told |= {"members": len(ensemble.members), "settings": ensemble.settings}
    elif isinstance(ensemble, Committee):
        names = {one.digest: name for name, one in model.ensembles.items()}
        told["weights"] = {names.get(d, d[:12]): weight for d, weight in ensemble.weights.items()}
    elif isinstance(ensemble, Remote):
        told |= {"url": ensemble.url, "remote_model": ensemble.model, "protocol": ensemble.protocol}
    return told
