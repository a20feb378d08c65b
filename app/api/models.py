"""List and describe models; upload, export and delete their versions; move aliases."""

import asyncio
from email.message import Message
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from demur.app.api.dependencies import (
    AuthorDep,
    EditDep,
    ModelReference,
    ServiceDep,
    StrictModel,
    VersionNumber,
)
from demur.app.api.json_bodies import BoundedRoute
from demur.app.errors import ConflictError, MediaTypeError
from demur.app.registry.names import SHADOW, file_name
from demur.app.serving.rendering import describe
from demur.app.serving.shadow import check_candidate
from demur.core.records import to_bytes

router = APIRouter(tags=["models"])

admin_router = APIRouter(
    prefix="/v1/admin/models/{name}", tags=["versions"], route_class=BoundedRoute
)

_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

Force = Annotated[bool, Query(description="Go live even with other columns or another task.")]


@router.get("/v1/models")
async def list_models(service: ServiceDep) -> dict[str, Any]:
    """Each model's name, its live version and its aliases."""
    models: dict[str, dict[str, int]] = {name: {} for name, _ in sorted(service.cache.versions)}
    for (name, alias), number in service.cache.aliases.items():
        models.setdefault(name, {})[alias] = number
    return {
        "models": [{"name": n, "version": a.get("live"), "aliases": a} for n, a in models.items()]
    }


@router.get("/v1/models/{model}")
async def describe_model(model: ModelReference, service: ServiceDep) -> dict[str, Any]:
    """The schema, classes, ensembles, policy and expected quality, and an example row."""
    loaded = await service.cache.find(model)
    return describe(loaded.name, loaded.number, loaded.model)


class Pointer(StrictModel):
    version: int = Field(ge=1, le=999_999_999)


@admin_router.post("/versions", status_code=201, openapi_extra={"requestBody": {"content": _FILE}})
async def upload_version(
    name: str, request: Request, edit: EditDep, service: ServiceDep, force: Force = False
) -> dict[str, Any]:
    """The body is a .demur file. A Content-Disposition header may give its name."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise MediaTypeError("Send the file as the whole body, not in a form: curl --data-binary.")
    data, header = await request.body(), Message()
    header["content-disposition"] = request.headers.get("content-disposition", "")
    edit = edit._replace(change="uploaded", file=file_name(header.get_filename()))
    return describe(*await asyncio.to_thread(service.upload, name, data, edit, force))


@admin_router.get("/versions")
def list_versions(name: str, service: ServiceDep) -> dict[str, Any]:
    """The versions and aliases, and who changed what and when."""
    return service.registry.history(name)


@admin_router.get(
    "/versions/{number}/file", response_class=Response, responses={200: {"content": _FILE}}
)
def export_version(name: str, number: VersionNumber, service: ServiceDep) -> Response:
    model = service.registry.load(name, str(number)).model
    headers = {"Content-Disposition": f'attachment; filename="{name}.demur"'}
    return Response(to_bytes(model), headers=headers, media_type="application/octet-stream")


@admin_router.delete("/versions/{number}")
def delete_version(
    name: str, number: VersionNumber, author: AuthorDep, service: ServiceDep
) -> dict[str, Any]:
    """Frees the weights that no other version shares. Refused while an alias points here."""
    service.registry.delete(name, number, author)
    service.refresh_cache()
    return {"model": name, "deleted": number}


@admin_router.put("/aliases/{alias}")
def set_alias(
    name: str, alias: str, to: Pointer, author: AuthorDep, service: ServiceDep, force: Force = False
) -> dict[str, Any]:
    """Promotion and rollback."""
    service.promote(name, alias, to.version, author, force)
    return {"model": name, "alias": alias, "version": to.version}


@admin_router.put("/shadow")
def set_shadow(name: str, to: Pointer, author: AuthorDep, service: ServiceDep) -> dict[str, Any]:
    """The version scores the live one's rows off the request path, and answers nobody."""
    live, candidate = service.registry.load(name), service.registry.load(name, str(to.version))
    if live.number == candidate.number:
        raise ConflictError(f"Version {live.number} is live. Name another one as its shadow.")
    check_candidate(live.model, candidate.model)
    return set_alias(name, SHADOW, to, author, service)


@admin_router.delete("/shadow")
def delete_shadow(name: str, author: AuthorDep, service: ServiceDep) -> dict[str, Any]:
    """Its results stay."""
    return delete_alias(name, SHADOW, author, service)


@admin_router.delete("/aliases/{alias}")
def delete_alias(name: str, alias: str, author: AuthorDep, service: ServiceDep) -> dict[str, Any]:
    """Deleting `live` takes the model out of service; its versions stay."""
    service.registry.remove_alias(name, alias, author)
    service.refresh_cache()
    return {"model": name, "deleted": alias}
