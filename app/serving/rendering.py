"""Models as the JSON of the API."""

from dataclasses import asdict
from typing import Any

from demur.app.serving.prediction_json import limits_of
from demur.core.data.schema import Schema
from demur.core.deciding.rule import Rule
from demur.core.ensembles.base import Ensemble
from demur.core.model import Model


def describe(name: str, number: int, model: Model) -> dict[str, Any]:
    schema, quality = model.schema, model.quality
    columns: list[dict[str, Any]] = [
        {"name": column, "type": kind.name}
        | ({"categories": schema.categories[column]} if column in schema.categories else {})
        | ({"prose": True} if column in schema.free_text else {})
        for column, kind in zip(schema.names, schema.column_kinds, strict=True)
    ]
    return {
        "model": name,
        "version": number,
        "task": "regression" if model.target.regression else "classification",
        "target": model.target.name,
        "grouped_by": model.dependence.grouped_by,
        "dependence": asdict(model.dependence) | {"summary": model.dependence.sentences(schema)},
        "classes": model.target.classes,
        "schema": {"columns": columns} | signal_layout(schema),
        "ensembles": [
            {"name": one, "rank": rank, "early": one in model.policy.early}
            | limits_of(model, one)
            | _describe_ensemble(model, model.ensembles[one])
            for rank, one in enumerate(model.policy.order, 1)
        ],
        "policy": asdict(model.policy),
        "reject_rate": model.reject_rate,
        "expected_reject_rate": quality and quality.reject_rate,
        "quality": quality and asdict(quality),
        "work_saved": model.work_saved,
        "certificate": model.certificate and asdict(model.certificate),
        "per_group": _per_group(model.per_group),
        "example": schema.example(),
    }


def signal_layout(schema: Schema) -> dict[str, Any]:
    layout = {"signal": schema.signal, "sample_rate": schema.sample_rate}
    return layout | {"channels": schema.channels, "extras": schema.extras}


def _per_group(grouped: Rule) -> dict[str, Any] | None:
    if grouped.quality is None:
        return None
    certificate = grouped.certificate and asdict(grouped.certificate)
    return {"quality": asdict(grouped.quality), "certificate": certificate}


def _describe_ensemble(model: Model, ensemble: Ensemble) -> dict[str, Any]:
    names = {one.digest: name for name, one in model.ensembles.items()}
    common = {"kind": ensemble.kind, "digest": ensemble.digest, "error": ensemble.profile.error}
    return common | ensemble.describe(names)
