"""A model as the JSON of the API."""

from dataclasses import asdict
from typing import Any

from demur.core.data.schema import KINDS
from demur.core.ensembles.base import Ensemble
from demur.core.model import Model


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
        "grouped_by": model.dependence.grouped_by,
        "dependence": asdict(model.dependence) | {"summary": model.dependence.sentences(schema)},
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
    names = {one.digest: name for name, one in model.ensembles.items()}
    common = {"kind": ensemble.kind, "digest": ensemble.digest, "error": ensemble.profile.error}
    return common | ensemble.describe(names)
