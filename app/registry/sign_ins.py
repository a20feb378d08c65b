"""Sign-ins to the console: a random token stands for a key, for as long as that key is valid."""

import hmac
import secrets
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from demur.app.registry import tables as t
from demur.app.registry.database import Database
from demur.app.registry.keys import Caller, key_hash

LIFETIME = 12 * 3600


class SignIn(NamedTuple):
    token: str
    caller: Caller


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


def find(database: Database, tokens: Iterable[str], callers: Mapping[str, Caller]) -> SignIn | None:
    """The latest that one of these tokens stands for. `callers` are the valid keys, by hash."""
    by_hash, c = {key_hash(token.encode()): token for token in tokens}, t.sign_ins.c
    query = sa.select(c.hash, c.seal).where(c.hash.in_(by_hash), c.expires_at > time.time())
    with database.reading() as connection:
        found = connection.execute(query.order_by(c.expires_at.desc())).all()
    for hashed, sealed in found:
        for key, caller in callers.items():
            if seal(by_hash[hashed], key) == sealed:
                return SignIn(by_hash[hashed], caller)
    return None


def end(database: Database, token: str) -> None:
    hashed = key_hash(token.encode())
    with database.transaction(write=True) as connection:
        connection.execute(t.sign_ins.delete().filter_by(hash=hashed))
        connection.execute(t.claims.delete().filter_by(sign_in=hashed))
