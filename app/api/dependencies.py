"""FastAPI dependencies and parameter types that the routes share."""

from typing import Annotated

from fastapi import Depends, Path, Query, Request
from pydantic import BaseModel, ConfigDict

from demur.app.registry.names import LIVE
from demur.app.registry.versions import Edit
from demur.app.serving.service import Service
from demur.app.tables.read_options import TABLE_OPTIONS
from demur.core.data.validation import check_options


async def _service(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


async def _author(request: Request) -> str:
    return str(request.scope["caller"].name)


async def _edit(
    request: Request,
    author: Annotated[str, Depends(_author)],
    base: Annotated[str, Query(description="The alias or version to start from.")] = LIVE,
    activate: Annotated[bool, Query(description="Move that alias to the new version.")] = True,
) -> Edit:
    reads_tables = "ensemble" in request.path_params and request.method == "PUT"
    forcible = ("force",) * request.url.path.endswith("/versions")
    known = ("base", "activate", *forcible, *TABLE_OPTIONS * reads_tables)
    check_options(request.query_params, known)
    return Edit(author, "", base, activate)


ServiceDep = Annotated[Service, Depends(_service)]
AuthorDep = Annotated[str, Depends(_author)]
EditDep = Annotated[Edit, Depends(_edit)]
ModelReference = Annotated[str, Path(description="A name, name@alias or name@version.")]
VersionNumber = Annotated[int, Path(ge=1, le=999_999_999)]


class StrictModel(BaseModel):
    """A misspelt field is an error, not a change that silently does nothing."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False, strict=True)
