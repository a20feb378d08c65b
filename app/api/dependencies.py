"""The FastAPI dependencies, parameter types and route class that the routes share."""

from collections.abc import Callable
from typing import Annotated, Any, TypeVar

from fastapi import Depends, Path, Query, Request
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from demur.app.api.json_bodies import BoundedRoute
from demur.app.registry.names import LIVE
from demur.app.registry.versions import Edit
from demur.app.schemas.base import RequestModel
from demur.app.schemas.versions import MAX_VERSION
from demur.app.serving.service import Service
from demur.app.tables.read_options import TABLE_OPTIONS
from demur.core.data.validation import check_options

Body = TypeVar("Body", bound=RequestModel)


class JsonRoute(BoundedRoute):
    """A route that reads JSON within limits, and leaves unset fields out of its reply."""

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        """Take FastAPI's options for a route, and fix the one for unset fields."""
        options["response_model_exclude_unset"] = True
        super().__init__(path, endpoint, **options)


def validated(body_type: type[Body], document: Any) -> Body:
    """Validate a body that a route has read itself, and refuse it as FastAPI would."""
    try:
        return body_type.model_validate(document)
    except ValidationError as error:
        problems = [problem | {"loc": ("body", *problem["loc"])} for problem in error.errors()]
        raise RequestValidationError(problems) from None


# The dependencies are async so that FastAPI does not send each of them to a thread.
async def _service(request: Request) -> Service:
    """Return this worker's service."""
    service: Service = request.app.state.service
    return service


async def _author(request: Request) -> str:
    """Return the name of the request's key, which the middleware has already checked."""
    return str(request.scope["caller"].name)


async def _edit(
    request: Request,
    author: Annotated[str, Depends(_author)],
    base: Annotated[str, Query(description="The alias or version to start from.")] = LIVE,
    activate: Annotated[bool, Query(description="Move that alias to the new version.")] = True,
) -> Edit:
    """Return who makes a new version and where it starts. The route adds what the change is.

    An unknown query parameter is refused, since a misspelt `activate=false` would go live.
    """
    known_options = ["base", "activate"]
    if request.url.path.endswith("/versions"):
        known_options.append("force")
    if "ensemble" in request.path_params and request.method == "PUT":
        known_options.extend(TABLE_OPTIONS)  # its rows may be a file
    check_options(request.query_params, known_options)
    return Edit(author=author, change="", base=base, activate=activate)


ServiceDep = Annotated[Service, Depends(_service)]
AuthorDep = Annotated[str, Depends(_author)]
EditDep = Annotated[Edit, Depends(_edit)]
ModelReference = Annotated[str, Path(description="A name, name@alias or name@version.")]
VersionNumber = Annotated[int, Path(ge=1, le=MAX_VERSION)]
