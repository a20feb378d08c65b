"""The routes that make, list and revoke keys."""

from fastapi import APIRouter

from demur.app.api.dependencies import JsonRoute, ServiceDep
from demur.app.registry import keys
from demur.app.schemas.keys import CreatedKey, KeyList, NewKey, RevokedKey

router = APIRouter(prefix="/v1/admin/keys", tags=["keys"], route_class=JsonRoute)


@router.get("")
def list_keys(service: ServiceDep) -> KeyList:
    """List the name and scope of each key that was made here."""
    return KeyList.model_validate({"keys": keys.list_keys(service.database)})


@router.post("", status_code=201)
def create_key(new_key: NewKey, service: ServiceDep) -> CreatedKey:
    """Make a key. It is shown this once, since only its hash is stored."""
    secret = keys.create_key(service.database, new_key.name, new_key.scope)
    service.refresh_cache()
    return CreatedKey(name=new_key.name, scope=new_key.scope, key=secret)


@router.delete("/{name}")
def revoke_key(name: str, service: ServiceDep) -> RevokedKey:
    """Revoke a key. Every worker refuses it within a second."""
    keys.revoke_key(service.database, name)
    service.refresh_cache()
    return RevokedKey(revoked=name)
