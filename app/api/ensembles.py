"""Add, replace and remove a live model's ensembles."""

import asyncio
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request

from demur.app.api.dependencies import Editing, Running
from demur.app.api.joining import Joining, Reader, from_form, from_json, request_body
from demur.app.errors import MediaTypeError
from demur.app.registry.history import Edit
from demur.app.serving import newcomers
from demur.app.serving.service import Service
from demur.core.changes import membership
from demur.core.ensembles.base import check_ensemble_name
from demur.core.model import Model

router = APIRouter(prefix="/v1/admin/models/{name}/ensembles", tags=["ensembles"])


@router.put("/{ensemble}", openapi_extra=request_body())
async def put_ensemble(
    name: str, ensemble: str, request: Request, edit: Editing, service: Running
) -> dict[str, Any]:
    """A .demur file or ONNX files as a form, or a remote ensemble as JSON. Nothing is retrained."""
    check_ensemble_name(ensemble)
    kind = request.headers.get("content-type", "").lower()
    if kind.startswith("multipart/form-data"):
        joining = await from_form(service, ensemble, request)
    elif kind.startswith("application/json"):
        joining = await asyncio.to_thread(from_json, service, await request.body())
    else:
        raise MediaTypeError(
            "Send files as multipart/form-data, in the field `file`, or a remote ensemble as "
            "application/json."
        )
    return await asyncio.to_thread(_join, service, name, ensemble, edit, *joining)


@router.delete("/{ensemble}")
def delete_ensemble(name: str, ensemble: str, edit: Editing, service: Running) -> dict[str, Any]:
    """The others keep their weights, and a committee keeps its parts."""
    edit = edit._replace(change=f"removed the ensemble {ensemble}")
    return service.change(name, edit, lambda model: model.remove(ensemble))


def _join(
    service: Service,
    name: str,
    ensemble: str,
    edit: Edit,
    given: Joining,
    newcomer: newcomers.Newcomer,
    read: Reader,
) -> dict[str, Any]:
    told: dict[str, Any] = {}

    def compute(model: Model) -> Model:
        X, y, groups = read(model)
        source, notes = newcomer(model, X)
        rank, rate = given.rank, given.ensemble_reject_rate
        done = membership.add(
            model, ensemble, source, X, y, rank, rate, service.ask, given.fresh, groups
        )
        effect = None
        if done.before and done.after:
            effect = {"before": asdict(done.before), "after": asdict(done.after)}
        told.update(effect=effect, suggested_rank=done.suggested_rank, notes=[*notes, *done.notes])
        told["replaced"] = ensemble in model.ensembles
        return done.model

    place = "" if given.rank is None else f" at rank {given.rank}"
    edit = edit._replace(change=f"put the ensemble {ensemble}{place}")
    return service.change(name, edit, compute) | told
