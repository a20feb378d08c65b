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
_KEY_BYTES = 24  # of randomness, which is far too much to guess
_MIN_KEY_LENGTH = 8  # a key file with less than this is taken to be damaged


class Caller(NamedTuple):
    """Whoever sent a request, as their API key identifies them."""

    name: str  # of the key
    scope: str

    def may(self, scope: str) -> bool:
        """Return whether this caller's key allows what a key of `scope` does."""
        return SCOPES.index(self.scope) >= SCOPES.index(scope)

    def require(self, scope: str) -> None:
        """Raise a `ForbiddenError` unless this caller's key allows what a key of `scope` does."""
        if not self.may(scope):
            raise ForbiddenError(f"This needs a key of scope {scope}, not {self.scope}.")


def key_hash(key: bytes) -> str:
    """Return the hash by which a key, or a sign-in's token, is stored and looked up."""
    return hashlib.sha256(key).hexdigest()


def _new_key() -> str:
    """Return a random key, whose prefix "demur_" makes it easy to recognise."""
    return f"demur_{secrets.token_hex(_KEY_BYTES)}"


def admin_key_file(settings: Settings) -> Path:
    """Return the path of the file that holds the admin key, when none is configured."""
    return settings.data_dir / "admin.key"


def admin_key(settings: Settings) -> str:
    """Return the configured admin key, or else the data folder's, which is made on first use."""
    if settings.admin_key is not None:
        return settings.admin_key.get_secret_value()
    path = admin_key_file(settings)
    if not path.exists():
        _write_new_key(path)
    key = path.read_text().strip()
    if len(key) < _MIN_KEY_LENGTH:
        raise OptionError(f"{path} holds no usable key. Delete it, and a new one will be made.")
    return key


def _write_new_key(path: Path) -> None:
    """Write a new key to a private file. If another process gets there first, its key stays."""
    path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = path.with_name(f".{secrets.token_hex(4)}.key")
    draft.touch(mode=0o600)
    try:
        with draft.open("w") as file:
            print(_new_key(), file=file, flush=True)
            os.fsync(file.fileno())
        path.hardlink_to(draft)  # unlike a rename, this cannot replace an existing file
    except FileExistsError:
        pass
    finally:
        draft.unlink()


def create_key(database: Database, name: str, scope: Scope) -> str:
    """Make a key and return it. Only its hash is stored, so it cannot be shown again."""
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
    """Delete a key. The admin key is not in the registry, and so cannot be revoked."""
    check_name(name, "a key")
    with database.changing() as connection:
        if not connection.execute(t.keys.delete().filter_by(name=name)).rowcount:
            raise NotFoundError(f"There is no revocable key called {name!r}.")


def list_keys(database: Database) -> list[dict[str, Any]]:
    """Return the name, scope and creation time of each stored key, in order of name."""
    with database.reading() as connection:
        rows = connection.execute(sa.select(t.keys).order_by(t.keys.c.name))
        return [
            {"name": row.name, "scope": row.scope, "created_at": timestamp(row.created_at)}
            for row in rows
        ]


def callers(database: Database) -> dict[str, Caller]:
    """Return the caller for each stored key, by the key's hash."""
    with database.reading() as connection:
        return {
            row.hash: Caller(row.name, row.scope) for row in connection.execute(sa.select(t.keys))
        }
