"""Who changed what, and when. It outlives the versions that it tells of."""

import time
from typing import Any, NamedTuple

import sqlalchemy as sa

from demur.app.registry import tables as t
from demur.app.registry.names import LIVE


class Edit(NamedTuple):
    """Who makes a change, what it is, where it starts, and whether it moves that alias."""

    author: str
    change: str
    base: str = LIVE
    activate: bool = True


def record_event(
    connection: sa.Connection, name: str, number: int, edit: Edit, **more: Any
) -> None:
    event = {"model": name, "version": number, "change": edit.change, "author": edit.author}
    connection.execute(t.events.insert(), event | {"at": time.time()} | more)
