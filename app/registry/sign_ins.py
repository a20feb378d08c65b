"""Sign-ins to the console: a random token stands for a key, for as long as that key is valid."""

import hmac
import secrets
import time
from collections.abc import Mapping

import sqlalchemy as sa

from demur.app.registry import tables as t
from demur.app.registry.database import Database
from demur.app.registry.keys import Caller, key_hash

LIFETIME = 12 * 3600


def seal(token: str, text: str) -> str:
    """An HMAC of `text`, keyed by `token`."""
    return hmac.new(token.encode(), text.encode(), "sha256").hexdigest()


def begin(database: Database, hashed_key: str) -> str:
    token, now = secrets.token_hex(32), time.time()
    row = {"hash": key_hash(token.encode()), "seal": seal(token, hashed_key)}
    with database.transaction(write=True) as connection:
        connection.execute(t.sign_ins.delete().where(t.sign_ins.c.expires_at <= now))
        connection.execute(t.sign_ins.insert(), row | {"expires_at": now + LIFETIME})
    return token


def caller_of(database: Database, token: str, callers: Mapping[str, Caller]) -> Caller | None:
    """`callers` are the valid keys, by their hash."""
    query = sa.select(t.sign_ins.c.seal).filter_by(hash=key_hash(token.encode()))
    with database.reading() as connection:
        sealed = connection.scalar(query.where(t.sign_ins.c.expires_at > time.time()))
    return next((one for key, one in callers.items() if seal(token, key) == sealed), None)


def end(database: Database, token: str) -> None:
    with database.transaction(write=True) as connection:
        connection.execute(t.sign_ins.delete().filter_by(hash=key_hash(token.encode())))
