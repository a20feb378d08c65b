"""Add, replace and remove a live model's ensembles."""

import asyncio
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request

from demur.app.api.dependencies import EditDep, ServiceDep
from demur.app.api.ensemble_requests import (
    EnsembleFields,
    RowReader,
    from_form,
    from_json,
    request_body,
)
from demur.app.errors import MediaTypeError
from demur.app.registry.versions import Edit
from demur.app.serving import ensemble_sources
from demur.app.serving.service import Service
from demur.core.ensembles.base import check_ensemble_name
from demur.core.model import Model

router = APIRouter(prefix="/v1/admin/models/{name}/ensembles", tags=["ensembles"])


@router.put("/{ensemble}", openapi_extra=request_body())
async def put_ensemble(
    name: str, ensemble: str, request: Request, edit: EditDep, service: ServiceDep
) -> dict[str, Any]:
    """A .demur file or ONNX files as a form, or a remote ensemble as JSON. Nothing is retrained."""
    check_ensemble_name(ensemble)
    kind = request.headers.get("content-type", "").lower()
    if kind.startswith("multipart/form-data"):
        parsed = await from_form(service, ensemble, request)
    elif kind.startswith("application/json"):
        parsed = await asyncio.to_thread(from_json, service, await request.body())
    else:
        raise MediaTypeError(
            "Send files as multipart/form-data, in the field `file`, or a remote ensemble as "
            "application/json."
        )
    return await asyncio.to_thread(_add_ensemble, service, name, ensemble, edit, *parsed)


@router.delete("/{ensemble}")
def delete_ensemble(name: str, ensemble: str, edit: EditDep, service: ServiceDep) -> dict[str, Any]:
    """The others keep their weights, and a committee keeps its parts."""
    edit = edit._replace(change=f"removed the ensemble {ensemble}")
    return service.change(name, edit, lambda model: model.remove(ensemble))


def _add_ensemble(
    service: Service,
    name: str,
    ensemble: str,
    edit: Edit,
    given: EnsembleFields,
    build: ensemble_sources.EnsembleSource,
    read: RowReader,
) -> dict[str, Any]:
    outcome: dict[str, Any] = {}

    def compute(model: Model) -> Model:
        X, y, groups = read(model)
        source, notes = build(model, X)
        rank, rate = given.rank, given.ensemble_reject_rate
        wider, done = model.add_with_effect(
            ensemble,
            source,
            X,
            y,
            rank=rank,
            ensemble_reject_rate=rate,
            ask=service.ask,
            fresh=given.fresh,
            groups=groups,
        )
        effect = None
        if done.before and done.after:
            effect = {"before": asdict(done.before), "after": asdict(done.after)}
        outcome.update(
            effect=effect, suggested_rank=done.suggested_rank, notes=[*notes, *done.notes]
        )
        outcome["replaced"] = ensemble in model.ensembles
        return wider

    place = "" if given.rank is None else f" at rank {given.rank}"
    edit = edit._replace(change=f"put the ensemble {ensemble}{place}")
    return service.change(name, edit, compute) | outcome
