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

_RETRY_SECONDS = 60  # after which a change that keeps being overtaken by others gives up
_MAX_PAUSE_SECONDS = 0.05  # between its tries; the pause is random, so that rivals fall out of step


class Edit(NamedTuple):
    """Who makes a change to a model, what it is, and how the new version is to be registered."""

    author: str
    change: str  # as the history is to describe it
    base: str = LIVE  # the alias or version number from which the change starts
    activate: bool = True  # whether that alias moves to the new version
    file: str | None = None  # the name of the uploaded file, if any
    merge_repeat: bool = False  # if so, the same change sent twice makes one version


def record_event(
    connection: sa.Connection, name: str, number: int, edit: Edit, **columns: Any
) -> None:
    """Add an edit of this version to the history. `columns` are further columns of the event."""
    event = {"model": name, "version": number, "change": edit.change, "author": edit.author}
    connection.execute(t.events.insert(), event | {"at": time.time()} | columns)


class Version(NamedTuple):
    """A model, with the name and the version number under which it is registered."""

    name: str
    number: int
    model: Model


class Index(NamedTuple):
    """All the aliases and versions in a registry."""

    aliases: dict[tuple[str, str], int]  # from a model's name and an alias to a version's number
    versions: set[tuple[str, int]]  # each as its model's name and its number


class Registry:
    """The models in a database. A version never changes: a change adds one, and moves an alias."""

    def __init__(self, database: Database) -> None:
        self.database = database
        self._records: storage.Cache = WeakValueDictionary()  # loaded versions share their weights

    def load(self, name: str, selector: str = LIVE) -> Version:
        """Load the version that an alias or a version's number selects.

        Raise a `NotFoundError` if there is none, and an `UnavailableError` if it is damaged.
        """
        with self.database.reading() as connection:
            try:
                row = _find(connection, name, selector)
            except ValueError:
                damage = ModelFileError("its costs are not JSON")
                raise UnavailableError(f"{name}@{selector} is damaged: {damage}.") from damage
            try:
                model = storage.select_version(connection, row, self._records)
            except DemurError as error:
                raise UnavailableError(
                    f"Version {row.number} of {name!r} cannot be loaded. {error} "
                    "Upload its file again, point its alias elsewhere, or restore a backup."
                ) from error
            return Version(name, row.number, model)

    def add(self, name: str, model: Model, edit: Edit, once: bool = False) -> int:
        """Add a model as the next version of `name`, and return its number.

        With `once`, a model that was registered under this name before keeps its old number.
        """
        check_name(name)
        if version_number(edit.base) is None:
            check_alias(edit.base)
        same_model = sa.select(t.events.c.version).filter_by(model=name, digest=model.digest)
        with self.database.reading() as connection:  # a restart must not need to write
            earlier = connection.scalar(same_model) if once else None
            if earlier:
                return int(earlier)
        with self.database.changing() as connection:
            earlier = connection.scalar(same_model) if once else None
            if earlier:  # another process has just added it
                return int(earlier)
            return _append(connection, name, model, edit, base=None)

    def change(self, name: str, edit: Edit, compute: Callable[[Model], Model]) -> Version:
        """Apply `compute` to the version `edit.base`, and store and return the new version.

        `compute` runs outside the transaction, since it may be slow. If another change moves the
        alias meanwhile, it is run again on that change's result.
        """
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
                    number = _append(connection, name, model, edit, base.number)
                    return Version(name, number, model)
            time.sleep(random.uniform(0, _MAX_PAUSE_SECONDS))
        raise ConflictError(f"{name!r} keeps changing under this request. Send it again.")

    def set_alias(self, name: str, alias: str, number: int, author: str) -> None:
        """Point an alias at a version, creating the alias if it is new."""
        check_alias(alias)
        loaded = self.load(name, str(number))  # an alias never moves to a damaged version
        with self.database.changing() as connection:
            _promote(connection, _find(connection, name, str(loaded.number)), alias, author)

    def remove_alias(self, name: str, alias: str, author: str) -> None:
        """Delete an alias. Its version stays."""
        check_alias(alias)
        with self.database.changing() as connection:
            number = _find(connection, name, alias).number
            connection.execute(t.aliases.delete().filter_by(model=name, name=alias))
            record_event(connection, name, number, Edit(author, f"no longer {alias}"))

    def delete(self, name: str, number: int, author: str) -> None:
        """Delete a version that has no alias, and the weights that no other version shares."""
        with self.database.changing() as connection:
            version_id = _find(connection, name, str(number)).id
            alias = connection.scalar(sa.select(t.aliases.c.name).filter_by(version_id=version_id))
            if alias:
                raise ConflictError(
                    f"The alias {alias!r} points at version {number}. Move or delete it first."
                )
            connection.execute(t.versions.delete().filter_by(id=version_id))
            storage.delete_unused_blobs(connection)
            record_event(connection, name, number, Edit(author, "deleted"))

    def index(self) -> Index:
        """Return where every alias points, and every version that exists, as of one moment."""
        alias_query = sa.select(t.aliases.c.model, t.aliases.c.name, t.versions.c.number)
        version_query = sa.select(t.versions.c.model, t.versions.c.number)
        with self.database.reading() as connection:
            alias_rows = connection.execute(alias_query.join_from(t.aliases, t.versions))
            aliases = {(name, alias): number for name, alias, number in alias_rows}
            versions = {(name, number) for name, number in connection.execute(version_query)}
        return Index(aliases, versions)

    def outlines(self, name: str, *numbers: int) -> dict[int, storage.Outline]:
        """Return these versions without their weights, by number. Skip damaged or absent ones."""
        query = sa.select(t.versions.c.number, t.versions.c.id).filter_by(model=name)
        with self.database.reading() as connection:
            ids = connection.execute(query.where(t.versions.c.number.in_(numbers))).all()
            return storage.select_outlines(connection, dict(ids))

    def uploaders(self, name: str) -> set[str]:
        """Return who has put a file under this name, as opposed to changing what was there."""
        query = sa.select(t.events.c.author).filter_by(model=name, base=None)
        with self.database.reading() as connection:
            return set(connection.scalars(query.where(t.events.c.digest.is_not(None))))

    def history(self, name: str) -> dict[str, Any]:
        """Return a model's aliases, its existing versions and all its events, newest first."""
        with self.database.reading() as connection:
            query = sa.select(t.events).filter_by(model=name).order_by(t.events.c.id.desc())
            events = list(connection.execute(query)) if NAME.fullmatch(name) else []
        if not events:
            raise missing(name, LIVE)
        index = self.index()
        aliases = {
            alias: number for (model, alias), number in index.aliases.items() if model == name
        }
        ever_live = {
            event.version
            for event in events
            if event.alias == LIVE or event.change == f"made {LIVE}"
        }
        versions = []
        for event in events:
            # Only the event that made a version has a digest.
            if event.digest and (name, event.version) in index.versions:
                version = _event_as_json(event)
                version["aliases"] = sorted(
                    alias for alias, number in aliases.items() if number == event.version
                )
                version["has_been_live"] = event.version in ever_live
                versions.append(version)
        return {
            "model": name,
            "aliases": aliases,
            "versions": versions,
            "history": [_event_as_json(event) for event in events],
        }


def _event_as_json(event: sa.Row[Any]) -> dict[str, Any]:
    """Return an event of the history as the API shows it."""
    fields = ("version", "change", "author", "base", "alias", "file")
    return {field: getattr(event, field) for field in fields} | {"at": timestamp(event.at)}


def _find(connection: sa.Connection, name: str, selector: str) -> sa.Row[Any]:
    """Return the row of the version that an alias or a number selects, or raise an error."""
    query = sa.select(t.versions).filter_by(model=name)
    number = version_number(selector)
    if number is None:
        query = query.join(t.aliases).where(t.aliases.c.name == selector)
    else:
        query = query.where(t.versions.c.number == number)
    well_formed = NAME.fullmatch(name) and NAME.fullmatch(selector)  # PostgreSQL fails at a NUL
    row = connection.execute(query).first() if well_formed else None
    if row is None:
        raise missing(name, selector)
    return row


def _append(
    connection: sa.Connection, name: str, model: Model, edit: Edit, base: int | None
) -> int:
    """Store a model as the next version, move the edit's alias to it, and return its number.

    `base` is the version from which it was computed, or None for an upload. With
    `edit.merge_repeat`, the newest version is reused if it is the same model.
    """
    last = connection.scalar(sa.select(t.models.c.last_version).filter_by(name=name))
    number = int(last or 0) + 1
    alias = edit.base if edit.activate and version_number(edit.base) is None else None
    is_upload = base is None  # an upload also mends stored blobs that are damaged

    if edit.merge_repeat:
        query = sa.select(t.versions).filter_by(model=name, number=number - 1, digest=model.digest)
        identical = connection.execute(query).first()
        if identical:
            storage.store_blobs(connection, model, mend=is_upload)
            if alias:
                _promote(connection, identical, alias, edit.author)
            return int(identical.number)

    if last is None:
        connection.execute(t.models.insert(), {"name": name, "last_version": number})
    else:
        connection.execute(t.models.update().filter_by(name=name), {"last_version": number})
    storage.store_blobs(connection, model, mend=is_upload)
    version_id = storage.insert_version(connection, name, number, model)
    if alias:
        _point_alias(connection, name, alias, version_id)
    record_event(
        connection, name, number, edit, base=base, digest=model.digest, alias=alias, file=edit.file
    )
    return number


def _promote(connection: sa.Connection, version: sa.Row[Any], alias: str, author: str) -> None:
    """Point an alias at an existing version and note that, unless it points there already."""
    current_id = sa.select(t.aliases.c.version_id).filter_by(model=version.model, name=alias)
    if connection.scalar(current_id) != version.id:
        _point_alias(connection, version.model, alias, version.id)
        record_event(connection, version.model, version.number, Edit(author, f"made {alias}"))


def _point_alias(connection: sa.Connection, name: str, alias: str, version_id: int) -> None:
    """Create or move an alias, without noting it in the history."""
    connection.execute(t.aliases.delete().filter_by(model=name, name=alias))
    connection.execute(t.aliases.insert(), {"model": name, "name": alias, "version_id": version_id})
