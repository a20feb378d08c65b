"""API keys. They are long and random, so a plain SHA-256 is enough to keep them at rest."""

import hashlib
import os
import secrets
import time
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args

import sqlalchemy as sa

from demur.app.errors import ConflictError, ForbiddenError, NotFoundError
from demur.app.registry import tables as t
from demur.app.registry.database import Database, timestamp
from demur.app.settings import Settings
from demur.core.data.validation import check_name
from demur.core.errors import OptionError

Scope = Literal["predict", "review", "admin"]
SCOPES = get_args(Scope)  # each allows all that those before it allow
ADMIN = "admin"  # the name of the key that the service starts with


class Caller(NamedTuple):
    name: str
    scope: str

    def may(self, scope: str) -> bool:
        return SCOPES.index(self.scope) >= SCOPES.index(scope)

    def require(self, scope: str) -> None:
        if not self.may(scope):
            raise ForbiddenError(f"This needs a key of scope {scope}, not {self.scope}.")


def key_hash(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def _new_key() -> str:
    return f"demur_{secrets.token_hex(24)}"


def admin_key_file(settings: Settings) -> Path:
    return settings.data_dir / "admin.key"


def admin_key(settings: Settings) -> str:
    """The configured key, or the data folder's, which the first start makes."""
    if settings.admin_key is not None:
        return settings.admin_key.get_secret_value()
    path = admin_key_file(settings)
    if not path.exists():
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        draft = path.with_name(f".{secrets.token_hex(4)}.key")
        draft.touch(mode=0o600)
        try:
            with draft.open("w") as file:
                print(_new_key(), file=file, flush=True)
                os.fsync(file.fileno())
            path.hardlink_to(draft)  # unlike a rename, this cannot replace another starter's key
        except FileExistsError:
            pass
        finally:
            draft.unlink()
    key = path.read_text().strip()
    if len(key) < 8:
        raise OptionError(f"{path} holds no usable key. Delete it, and a new one will be made.")
    return key


def create_key(database: Database, name: str, scope: Scope) -> str:
    check_name(name, "a key")
    key = _new_key()
    with database.changing() as connection:
        if name == ADMIN or connection.scalar(sa.select(t.keys.c.name).filter_by(name=name)):
            raise ConflictError(f"There is a key called {name!r} already. Choose another name.")
        row = {
            "name": name,
            "scope": scope,
            "hash": key_hash(key.encode()),
            "created_at": time.time(),
        }
        connection.execute(t.keys.insert(), row)
    return key


def revoke_key(database: Database, name: str) -> None:
    check_name(name, "a key")
    with database.changing() as connection:
        if not connection.execute(t.keys.delete().filter_by(name=name)).rowcount:
            raise NotFoundError(f"There is no revocable key called {name!r}.")


def list_keys(database: Database) -> list[dict[str, Any]]:
    with database.reading() as connection:
        rows = connection.execute(sa.select(t.keys).order_by(t.keys.c.name))
        return [
            {"name": r.name, "scope": r.scope, "created_at": timestamp(r.created_at)} for r in rows
        ]


def callers(database: Database) -> dict[str, Caller]:
    """By the hash of their key."""
    with database.reading() as connection:
        return {
            row.hash: Caller(row.name, row.scope) for row in connection.execute(sa.select(t.keys))
        }
