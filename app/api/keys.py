"""Make, list and revoke keys."""

from typing import Any

from fastapi import APIRouter
from pydantic import Field

from demur.app.api.dependencies import ServiceDep, StrictModel
from demur.app.api.json_bodies import BoundedRoute
from demur.app.registry import keys

router = APIRouter(prefix="/v1/admin/keys", tags=["keys"], route_class=BoundedRoute)


class NewKey(StrictModel):
    name: str = Field(examples=["website"])
    scope: keys.Scope = "predict"


@router.get("")
def list_keys(service: ServiceDep) -> dict[str, Any]:
    return {"keys": keys.list_keys(service.database)}


@router.post("", status_code=201)
def create_key(given: NewKey, service: ServiceDep) -> dict[str, str]:
    """The key is shown this once: only its hash is kept."""
    key = keys.create_key(service.database, given.name, given.scope)
    service.refresh_cache()
    return {"name": given.name, "scope": given.scope, "key": key}


@router.delete("/{name}")
def revoke_key(name: str, service: ServiceDep) -> dict[str, str]:
    keys.revoke_key(service.database, name)
    service.refresh_cache()
    return {"revoked": name}
