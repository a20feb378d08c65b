"""Sign-ins to the console: a random token stands for a key, for as long as that key is valid.

The registry stores the token's hash, and the key's hash sealed with the token. So the table alone
neither signs anyone in nor shows which key was used.
"""

import hmac
import secrets
import time
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import sqlalchemy as sa

from demur.app.registry import tables as t
from demur.app.registry.database import Database
from demur.app.registry.keys import Caller, key_hash

LIFETIME = 12 * 3600  # seconds, which covers a working day


class SignIn(NamedTuple):
    """A valid sign-in: the token in its cookie, and the caller whose key it stands for."""

    token: str
    caller: Caller


def seal(token: str, text: str) -> str:
    """Return an HMAC of `text`, which only a holder of `token` can compute."""
    return hmac.new(token.encode(), text.encode(), "sha256").hexdigest()


def begin(database: Database, hashed_key: str) -> str:
    """Sign in with the key that has this hash, and return the token. Clear expired sign-ins."""
    token = secrets.token_hex(32)
    now = time.time()
    row = {"hash": key_hash(token.encode()), "seal": seal(token, hashed_key)}
    with database.transaction(write=True) as connection:
        connection.execute(t.sign_ins.delete().where(t.sign_ins.c.expires_at <= now))
        connection.execute(t.sign_ins.insert(), row | {"expires_at": now + LIFETIME})
    return token


def find(database: Database, tokens: Iterable[str], callers: Mapping[str, Caller]) -> SignIn | None:
    """Return the latest valid sign-in that has one of these tokens, or None.

    `callers` are the valid keys, by hash. A sign-in whose key is not among them does not count.
    """
    tokens_by_hash = {key_hash(token.encode()): token for token in tokens}
    columns = t.sign_ins.c
    query = sa.select(columns.hash, columns.seal).where(
        columns.hash.in_(tokens_by_hash), columns.expires_at > time.time()
    )
    with database.reading() as connection:
        rows = connection.execute(query.order_by(columns.expires_at.desc())).all()
    for hashed_token, stored_seal in rows:
        token = tokens_by_hash[hashed_token]
        for hashed_key, caller in callers.items():
            if seal(token, hashed_key) == stored_seal:
                return SignIn(token, caller)
    return None


def end(database: Database, token: str) -> None:
    """Sign out, and release the row that this sign-in had claimed for review."""
    hashed_token = key_hash(token.encode())
    with database.transaction(write=True) as connection:
        connection.execute(t.sign_ins.delete().filter_by(hash=hashed_token))
        connection.execute(t.claims.delete().filter_by(sign_in=hashed_token))
