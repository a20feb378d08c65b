"""Versions, aliases, dials and the policy."""

import asyncio
from typing import Annotated, Any, Literal, TypeVar

from fastapi import APIRouter, Body, Request, Response
from pydantic import Field

from demur.app.api.bodies import BoundedRoute
from demur.app.api.predict import check_count
from demur.app.api.shapes import Author, Editing, Number, Running, Strict
from demur.app.serving.rendering import describe
from demur.app.serving.verdicts import refuse_as_evidence
from demur.core.deciding.policy import Strategy
from demur.core.errors import OptionError
from demur.core.model import Model
from demur.core.records import to_bytes

router = APIRouter(prefix="/v1/admin/models/{name}", tags=["versions"], route_class=BoundedRoute)

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

T = TypeVar("T")
Many = Annotated[list[T], Field(fail_fast=True)]  # or millions of bad items make as many errors


class Calibration(Strict):
    reject_rate: float | Literal["auto"] | None = None
    max_error: float | None = None
    ensemble_reject_rate: float | dict[str, float] | None = None
    rows: Many[dict[str, Any] | list[Any]] | None = None
    labels: Many[str | bool | int | float] | None = None
    groups: Many[str | int] | None = None


class PolicyChange(Strict):
    order: Many[str] | None = None
    thresholds: dict[str, float] | None = None
    floor: float | None = None
    strategy: Strategy | None = None
    costs: dict[str, float] | None = None
    ultimate: str | None = Field(None, description="null takes the ultimate ensemble away.")
    guard: bool | None = None
    priors: dict[str, float] | None = None
    temperature: float | None = None


class Pointer(Strict):
    version: int = Field(ge=1, le=999_999_999)


def _told(fields: dict[str, Any]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in fields.items())[:500]


@router.post("/versions", status_code=201, openapi_extra={"requestBody": {"content": _FILE}})
async def upload_version(
    name: str, request: Request, edit: Editing, service: Running
) -> dict[str, Any]:
    """The body is a .demur file."""
    data = await request.body()
    return describe(
        *await asyncio.to_thread(service.upload, name, data, edit._replace(change="uploaded"))
    )


@router.get("/versions")
def list_versions(name: str, service: Running) -> dict[str, Any]:
    """The versions and aliases, and who changed what and when."""
    return service.registry.history(name)


@router.get("/versions/{number}/file", response_class=Response, responses={200: {"content": _FILE}})
def export_version(name: str, number: Number, service: Running) -> Response:
    model = service.registry.load(name, str(number)).model
    headers = {"Content-Disposition": f'attachment; filename="{name}.demur"'}
    return Response(to_bytes(model), headers=headers, media_type="application/octet-stream")


@router.delete("/versions/{number}")
def delete_version(name: str, number: Number, author: Author, service: Running) -> dict[str, Any]:
    """Frees the weights that no other version shares. Refused while an alias points here."""
    service.registry.delete(name, number, author)
    service.announce()
    return {"model": name, "deleted": number}


@router.put("/aliases/{alias}")
def set_alias(
    name: str, alias: str, to: Pointer, author: Author, service: Running
) -> dict[str, Any]:
    """Promotion and rollback."""
    service.registry.set_alias(name, alias, to.version, author)
    service.announce()
    return {"model": name, "alias": alias, "version": to.version}


@router.delete("/aliases/{alias}")
def delete_alias(name: str, alias: str, author: Author, service: Running) -> dict[str, Any]:
    """Deleting `live` takes the model out of service; its versions stay."""
    service.registry.remove_alias(name, alias, author)
    service.announce()
    return {"model": name, "deleted": alias}


@router.post("/calibrate")
def calibrate(
    name: str,
    given: Annotated[Calibration, Body(examples=[{"reject_rate": 0.1}])],
    edit: Editing,
    service: Running,
) -> dict[str, Any]:
    """Turn one dial. `max_error` needs fresh rows and their labels."""
    check_count(len(given.rows or ()), service.settings.max_rows)
    dials = given.model_dump(exclude={"rows", "labels", "groups"}, exclude_none=True)
    told = f"calibrated: {_told(dials)}" + (f" on {len(given.rows)} rows" if given.rows else "")

    def compute(model: Model) -> Model:
        if given.max_error is not None:
            refuse_as_evidence(service.database, name, model, given.rows)
        rows, labels = given.rows, given.labels
        return model.calibrate(rows, labels, groups=given.groups, ask=service.ask, **dials)

    return service.change(name, edit._replace(change=told), compute)


@router.patch("/policy")
def change_policy(
    name: str,
    given: Annotated[PolicyChange, Body(examples=[{"strategy": "wta"}])],
    edit: Editing,
    service: Running,
) -> dict[str, Any]:
    """Any of the policy's fields. It voids a certificate, and the answer says so."""
    fields = given.model_dump(exclude_unset=True)
    for field, value in fields.items():
        if value is None and field != "ultimate":
            raise OptionError(f"{field} cannot be null. Leave it out to keep it as it is.")
    edit = edit._replace(change=f"policy: {_told(fields)}")
    return service.change(name, edit, lambda model: model.with_policy(**fields))
