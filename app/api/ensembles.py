"""The routes that add, replace and remove a live model's ensembles."""

import asyncio
from dataclasses import asdict
from typing import Any

from fastapi import APIRouter, Request

from demur.app.api.dependencies import EditDep, JsonRoute, ServiceDep
from demur.app.api.ensemble_requests import EnsembleRequest, ensemble_body, read_ensemble_request
from demur.app.registry.versions import Edit
from demur.app.schemas.ensembles import AddedEnsemble, EnsembleEffect
from demur.app.schemas.models import ChangedModel
from demur.app.schemas.quality import Quality
from demur.app.serving.service import Service
from demur.core.calibration.admission import Effect
from demur.core.ensembles.base import check_ensemble_name
from demur.core.model import Model

router = APIRouter(
    prefix="/v1/admin/models/{name}/ensembles", tags=["ensembles"], route_class=JsonRoute
)


@router.put("/{ensemble}", openapi_extra=ensemble_body())
async def put_ensemble(
    name: str, ensemble: str, request: Request, edit: EditDep, service: ServiceDep
) -> AddedEnsemble:
    """Add an ensemble, or replace the one of that name. Nothing is retrained.

    Send a .demur file or ONNX files as a form, or a remote ensemble as JSON.
    """
    check_ensemble_name(ensemble)
    ensemble_request = await read_ensemble_request(service, ensemble, request)
    return await asyncio.to_thread(_add_ensemble, service, name, ensemble, edit, ensemble_request)


@router.delete("/{ensemble}")
def delete_ensemble(name: str, ensemble: str, edit: EditDep, service: ServiceDep) -> ChangedModel:
    """Remove an ensemble. The others keep their weights, and a committee keeps its parts."""
    edit = edit._replace(change=f"removed the ensemble {ensemble}")
    return service.change(name, edit, lambda model: model.remove(ensemble))


def _add_ensemble(
    service: Service, model_name: str, ensemble_name: str, edit: Edit, request: EnsembleRequest
) -> AddedEnsemble:
    """Make the version that has the ensemble, and describe it with what the ensemble changes."""
    options = request.options
    # A change is computed again if another gets in first. This holds the last attempt's findings.
    findings: dict[str, Any] = {}

    def with_ensemble(model: Model) -> Model:
        """Return the base version with the ensemble added, and note the reply's further fields."""
        X, y, groups = request.read_rows(model)
        newcomer, source_notes = request.build(model, X)
        new_model, effect = model.add_with_effect(
            ensemble_name,
            newcomer,
            X,
            y,
            rank=options.rank,
            ensemble_reject_rate=options.ensemble_reject_rate,
            groups=groups,
            fresh=options.fresh,
            ask=service.ask,
        )
        findings.update(
            effect=_describe_effect(effect),
            suggested_rank=effect.suggested_rank,
            notes=[*source_notes, *effect.notes],
            replaced=ensemble_name in model.ensembles,
        )
        return new_model

    change = f"put the ensemble {ensemble_name}"
    if options.rank is not None:
        change += f" at rank {options.rank}"
    changed = service.change(model_name, edit._replace(change=change), with_ensemble)
    return AddedEnsemble(**changed.to_json(), **findings)


def _describe_effect(effect: Effect) -> EnsembleEffect | None:
    """Return the figures before and after an ensemble joined, or None if there were no labels."""
    if effect.before is None or effect.after is None:
        return None
    return EnsembleEffect(
        before=Quality(**asdict(effect.before)), after=Quality(**asdict(effect.after))
    )
