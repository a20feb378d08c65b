"""Versions, aliases, and the history of who changed them."""

import random
import time
from collections.abc import Callable
from typing import Any, NamedTuple
from weakref import WeakValueDictionary

import sqlalchemy as sa

from demur.app.errors import ConflictError, UnavailableError
from demur.app.registry import storage
from demur.app.registry import tables as t
from demur.app.registry.database import Database, timestamp
from demur.app.registry.names import LIVE, check_alias, missing, version_number
from demur.core.data.validation import NAME, check_name
from demur.core.errors import DemurError, ModelFileError
from demur.core.model import Model

_RETRY_SECONDS = 60


class Edit(NamedTuple):
    """Who makes a change, what it is, where it starts, and whether it moves that alias."""

    author: str
    change: str
    base: str = LIVE
    activate: bool = True
    file: str | None = None
    merge_repeat: bool = False  # if so, the same change sent twice makes one version


def record_event(
    connection: sa.Connection, name: str, number: int, edit: Edit, **more: Any
) -> None:
    event = {"model": name, "version": number, "change": edit.change, "author": edit.author}
    connection.execute(t.events.insert(), event | {"at": time.time()} | more)


class Version(NamedTuple):
    name: str
    number: int
    model: Model


class Registry:
    def __init__(self, database: Database) -> None:
        self.database = database
        self._records: storage.Cache = WeakValueDictionary()  # loaded versions share their weights

    def load(self, name: str, selector: str = LIVE) -> Version:
        """`selector` is an alias or a version's number."""
        with self.database.reading() as connection:
            try:
                row = _find(connection, name, selector)
            except ValueError:
                damage = ModelFileError("its costs are not JSON")
                raise UnavailableError(f"{name}@{selector} is damaged: {damage}.") from damage
            try:
                return Version(
                    name, row.number, storage.select_version(connection, row, self._records)
                )
            except DemurError as error:
                raise UnavailableError(
                    f"Version {row.number} of {name!r} cannot be loaded. {error} "
                    "Upload its file again, point its alias elsewhere, or restore a backup."
                ) from error

    def add(self, name: str, model: Model, edit: Edit, once: bool = False) -> int:
        """Add a version. With `once`, a model registered here before keeps its old number."""
        check_name(name)
        if version_number(edit.base) is None:
            check_alias(edit.base)
        made = sa.select(t.events.c.version).filter_by(model=name, digest=model.digest)
        with self.database.reading() as connection:  # a restart must not need to write
            if once and (earlier := connection.scalar(made)):
                return int(earlier)
        with self.database.changing() as connection:
            earlier = connection.scalar(made) if once else None
            return int(earlier or _append(connection, name, model, edit, None))

    def change(self, name: str, edit: Edit, compute: Callable[[Model], Model]) -> Version:
        """Compute outside the transaction; start again if another change got in first."""
        deadline = time.monotonic() + _RETRY_SECONDS
        while time.monotonic() < deadline:
            base = self.load(name, edit.base)
            model = compute(base.model)
            if edit.merge_repeat and model.digest == base.model.digest:
                return base
            model.check()
            model.warm()  # what cannot be served is not stored
            with self.database.changing() as connection:
                if _find(connection, name, edit.base).number == base.number:
                    return Version(name, _append(connection, name, model, edit, base.number), model)
            time.sleep(random.uniform(0, 0.05))
        raise ConflictError(f"{name!r} keeps changing under this request. Send it again.")

    def set_alias(self, name: str, alias: str, number: int, author: str) -> None:
        check_alias(alias)
        loaded = self.load(name, str(number))  # an alias never moves to a damaged version
        with self.database.changing() as connection:
            _promote(connection, _find(connection, name, str(loaded.number)), alias, author)

    def remove_alias(self, name: str, alias: str, author: str) -> None:
        check_alias(alias)
        with self.database.changing() as connection:
            number = _find(connection, name, alias).number
            connection.execute(t.aliases.delete().filter_by(model=name, name=alias))
            record_event(connection, name, number, Edit(author, f"no longer {alias}"))

    def delete(self, name: str, number: int, author: str) -> None:
        with self.database.changing() as connection:
            version = _find(connection, name, str(number)).id
            held = connection.scalar(sa.select(t.aliases.c.name).filter_by(version_id=version))
            if held:
                raise ConflictError(
                    f"The alias {held!r} points at version {number}. Move or delete it first."
                )
            connection.execute(t.versions.delete().filter_by(id=version))
            storage.delete_unused_blobs(connection)
            record_event(connection, name, number, Edit(author, "deleted"))

    def index(self) -> tuple[dict[tuple[str, str], int], set[tuple[str, int]]]:
        """Where every alias points, and every version there is."""
        v, a = t.versions.c, t.aliases.c
        with self.database.reading() as connection:
            pointed = connection.execute(
                sa.select(a.model, a.name, v.number).join_from(t.aliases, t.versions)
            )
            aliases = {(model, alias): number for model, alias, number in pointed}
            return aliases, {(m, n) for m, n in connection.execute(sa.select(v.model, v.number))}

    def outlines(self, name: str, *numbers: int) -> dict[int, storage.Outline]:
        """Of these versions, without their weights. A damaged or absent one is left out."""
        query = sa.select(t.versions.c.number, t.versions.c.id).filter_by(model=name)
        with self.database.reading() as connection:
            found = connection.execute(query.where(t.versions.c.number.in_(numbers))).all()
            return storage.select_outlines(connection, dict(found))

    def uploaders(self, name: str) -> set[str]:
        """Who has put a file under this name, as opposed to changing what was there."""
        query = sa.select(t.events.c.author).filter_by(model=name, base=None)
        with self.database.reading() as connection:
            return set(connection.scalars(query.where(t.events.c.digest.is_not(None))))

    def history(self, name: str) -> dict[str, Any]:
        """The versions that exist and everything that was done, newest first."""
        with self.database.reading() as connection:
            query = sa.select(t.events).filter_by(model=name).order_by(t.events.c.id.desc())
            events = list(connection.execute(query)) if NAME.fullmatch(name) else []
        if not events:
            raise missing(name, LIVE)
        aliases, existing = self.index()
        own = {alias: number for (model, alias), number in aliases.items() if model == name}

        def as_json(event: sa.Row[Any]) -> dict[str, Any]:
            fields = ("version", "change", "author", "base", "alias", "file")
            return {field: getattr(event, field) for field in fields} | {"at": timestamp(event.at)}

        been_live = {e.version for e in events if e.alias == LIVE or e.change == f"made {LIVE}"}
        versions = [
            as_json(event)
            | {"aliases": sorted(a for a, n in own.items() if n == event.version)}
            | {"has_been_live": event.version in been_live}
            for event in events
            if event.digest and (name, event.version) in existing
        ]
        return {
            "model": name,
            "aliases": own,
            "versions": versions,
            "history": list(map(as_json, events)),
        }


def _find(connection: sa.Connection, name: str, selector: str) -> sa.Row[Any]:
    query, number = sa.select(t.versions).filter_by(model=name), version_number(selector)
    if number is None:
        query = query.join(t.aliases).where(t.aliases.c.name == selector)
    else:
        query = query.where(t.versions.c.number == number)
    sound = NAME.fullmatch(name) and NAME.fullmatch(selector)  # PostgreSQL fails at a NUL
    if not sound or (row := connection.execute(query).first()) is None:
        raise missing(name, selector)
    return row


def _append(
    connection: sa.Connection, name: str, model: Model, edit: Edit, base: int | None
) -> int:
    last = connection.scalar(sa.select(t.models.c.last_version).filter_by(name=name))
    number = int(last or 0) + 1
    alias = edit.base if edit.activate and version_number(edit.base) is None else None
    same = sa.select(t.versions).filter_by(model=name, number=number - 1, digest=model.digest)
    if edit.merge_repeat and (newest := connection.execute(same).first()):
        storage.store_blobs(connection, model, mend=base is None)
        if alias:
            _promote(connection, newest, alias, edit.author)
        return int(newest.number)
    if last is None:
        connection.execute(t.models.insert(), {"name": name, "last_version": number})
    else:
        connection.execute(t.models.update().filter_by(name=name), {"last_version": number})
    storage.store_blobs(connection, model, mend=base is None)
    version = storage.insert_version(connection, name, number, model)
    if alias:
        _point(connection, name, alias, version)
    made = {"base": base, "digest": model.digest, "alias": alias, "file": edit.file}
    record_event(connection, name, number, edit, **made)
    return number


def _promote(connection: sa.Connection, version: sa.Row[Any], alias: str, author: str) -> None:
    held = sa.select(t.aliases.c.version_id).filter_by(model=version.model, name=alias)
    if connection.scalar(held) != version.id:
        _point(connection, version.model, alias, version.id)
        record_event(connection, version.model, version.number, Edit(author, f"made {alias}"))


def _point(connection: sa.Connection, name: str, alias: str, version: int) -> None:
    connection.execute(t.aliases.delete().filter_by(model=name, name=alias))
    connection.execute(t.aliases.insert(), {"model": name, "name": alias, "version_id": version})
