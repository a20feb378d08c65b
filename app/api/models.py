"""The routes that describe models, store, export and delete their versions, and move aliases."""

import asyncio
from email.message import Message
from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from demur.app.api.dependencies import (
    AuthorDep,
    EditDep,
    JsonRoute,
    ModelReference,
    ServiceDep,
    VersionNumber,
)
from demur.app.errors import ConflictError, LogOffError, MediaTypeError
from demur.app.registry import decision_logs
from demur.app.registry.names import LIVE, SHADOW, file_name
from demur.app.schemas.models import ListedModel, ModelDescription, ModelList
from demur.app.schemas.versions import (
    DeletedAlias,
    DeletedVersion,
    History,
    MovedAlias,
    VersionChoice,
)
from demur.app.serving.description import describe
from demur.app.serving.shadow import check_candidate
from demur.core.records import to_bytes

router = APIRouter(tags=["models"], route_class=JsonRoute)
admin_router = APIRouter(prefix="/v1/admin/models/{name}", tags=["versions"], route_class=JsonRoute)

# How the OpenAPI document describes a body that is a .demur file.
_FILE = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}

Force = Annotated[bool, Query(description="Go live even with other columns or another target.")]


@router.get("/v1/models")
async def list_models(service: ServiceDep) -> ModelList:
    """List each model's name, its live version and its aliases."""
    cache = service.cache
    aliases_by_model: dict[str, dict[str, int]] = {name: {} for name, _ in sorted(cache.versions)}
    for (name, alias), number in cache.aliases.items():
        aliases_by_model.setdefault(name, {})[alias] = number
    models = [
        ListedModel(name=name, version=aliases.get(LIVE), aliases=aliases)
        for name, aliases in aliases_by_model.items()
    ]
    return ModelList(models=models)


@router.get("/v1/models/{model}")
async def describe_model(model: ModelReference, service: ServiceDep) -> ModelDescription:
    """Show a version's schema, classes, ensembles and rules, and an example row."""
    loaded = await service.cache.find(model)
    return describe(loaded.name, loaded.number, loaded.model)


@admin_router.post("/versions", status_code=201, openapi_extra={"requestBody": {"content": _FILE}})
async def upload_version(
    name: str, request: Request, edit: EditDep, service: ServiceDep, force: Force = False
) -> ModelDescription:
    """Register the .demur file in the body. A Content-Disposition header may give its name."""
    if request.headers.get("content-type", "").lower().startswith("multipart/"):
        raise MediaTypeError("Send the file as the whole body, not in a form: curl --data-binary.")
    content = await request.body()
    edit = edit._replace(change="uploaded", file=_uploaded_file_name(request))
    version = await asyncio.to_thread(service.upload, name, content, edit, force)
    return describe(version.name, version.number, version.model)


def _uploaded_file_name(request: Request) -> str | None:
    """Return the file name in the Content-Disposition header, cleaned for the history."""
    headers = Message()  # the standard library's parser of such headers is the one for e-mail
    headers["content-disposition"] = request.headers.get("content-disposition", "")
    return file_name(headers.get_filename())


@admin_router.get("/versions")
def list_versions(name: str, service: ServiceDep) -> History:
    """List the versions and aliases, and who changed what and when."""
    return History.model_validate(service.registry.history(name))


@admin_router.get(
    "/versions/{number}/file", response_class=Response, responses={200: {"content": _FILE}}
)
def export_version(name: str, number: VersionNumber, service: ServiceDep) -> Response:
    """Download a version as a .demur file."""
    model = service.registry.load(name, str(number)).model
    headers = {"Content-Disposition": f'attachment; filename="{name}.demur"'}
    return Response(to_bytes(model), headers=headers, media_type="application/octet-stream")


@admin_router.delete("/versions/{number}")
def delete_version(
    name: str, number: VersionNumber, author: AuthorDep, service: ServiceDep
) -> DeletedVersion:
    """Delete a version that no alias points at, and the weights that no other version shares."""
    service.registry.delete(name, number, author)
    service.refresh_cache()
    return DeletedVersion(model=name, deleted=number)


@admin_router.put("/aliases/{alias}")
def set_alias(
    name: str,
    alias: str,
    choice: VersionChoice,
    author: AuthorDep,
    service: ServiceDep,
    force: Force = False,
) -> MovedAlias:
    """Point an alias at a version, to promote it or to roll back."""
    service.promote(name, alias, choice.version, author, force)
    return MovedAlias(model=name, alias=alias, version=choice.version)


@admin_router.put("/shadow")
def set_shadow(
    name: str,
    choice: VersionChoice,
    author: AuthorDep,
    service: ServiceDep,
    force: Annotated[bool, Query(description="Start even though the log is off.")] = False,
) -> MovedAlias:
    """Let a version score the live one's rows off the request path. It answers nobody."""
    live = service.registry.load(name)
    candidate = service.registry.load(name, str(choice.version))
    if live.number == candidate.number:
        raise ConflictError(f"Version {live.number} is live. Name another one as its shadow.")
    check_candidate(live.model, candidate.model)
    if not force and not decision_logs.state(service.database, name)["enabled"]:
        raise LogOffError(
            "The decision log is off, so no outcome could show which version is better. Run "
            f"`demur log on {name}` first. To count only how often they agree, pass force: "
            "?force=true, or --force to demur shadow."
        )
    return set_alias(name, SHADOW, choice, author, service)


@admin_router.delete("/shadow")
def delete_shadow(name: str, author: AuthorDep, service: ServiceDep) -> DeletedAlias:
    """Stop the shadow. Its results stay."""
    return delete_alias(name, SHADOW, author, service)


@admin_router.delete("/aliases/{alias}")
def delete_alias(name: str, alias: str, author: AuthorDep, service: ServiceDep) -> DeletedAlias:
    """Remove an alias. Without `live` the model is out of service, but its versions stay."""
    service.registry.remove_alias(name, alias, author)
    service.refresh_cache()
    return DeletedAlias(model=name, deleted=alias)
