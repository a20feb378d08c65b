"""Backups. A backup is a SQLite registry in one file, whichever engine it came from."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from demur.app.errors import ConflictError, NotFoundError, UnavailableError
from demur.app.registry import tables as t
from demur.app.registry.bulk import insert_many, upsert
from demur.app.registry.database import Database, formats, spare_copy
from demur.app.registry.queues import PENDING
from demur.app.registry.versions import Edit, Registry, record_event
from demur.app.settings import Settings
from demur.core.errors import OptionError
from demur.core.files import write_whole

# A restore keeps these, so that no version number is reused and no sign-out is undone.
_KEPT = (t.state, t.models, t.events, t.sign_ins, t.claims)
# It merges these, so that every id that was handed out still answers, and no erased row comes back.
_LOGGED = (t.logged_versions, t.decisions, t.tallies, t.sequences, t.windows)
_MERGED = (t.queues, t.logs, t.reviews, t.audits, *_LOGGED)


class Restored(NamedTuple):
    versions: int
    keys: bool  # whether the backup's keys replaced the registry's
    previous: Path | None  # a copy of what was there before


def back_up(settings: Settings, path: Path) -> int:
    """Returns the number of versions. `path` is replaced only by a backup that would restore."""
    if isinstance(settings.url, Path) and not settings.url.is_file():
        raise NotFoundError(f"There is no registry in {settings.data_dir}. Give its --data-dir.")
    with closing(Database(settings.url)) as database:
        if path.exists() and not _is_replaceable(path, database):
            raise OptionError(f"{path} exists, and is no earlier backup. Name another file.")
        with write_whole(path) as draft:
            _export(database, draft)
            with _opened(draft, path) as copy:
                return len(Registry(copy).index()[1])


def restore(settings: Settings, path: Path, keys: bool = False) -> Restored:
    """One transaction, which running workers follow like any other change.

    A registry in use keeps its own keys unless `keys` is set, so that a revoked one stays revoked.
    """
    path.open("rb").close()  # SQLite would make a missing file
    with _opened(path, path) as backup, closing(Database(settings.url)) as database:
        database.migrate()
        with backup.reading() as source, database.reading() as target:
            _check_numbers(source, target)
        # Before the transaction, which would hold everything up while a long log is copied.
        revision, previous = database.revision(), None
        if revision:
            _export(database, previous := spare_copy(settings.data_dir, "before-restore"))
        with backup.reading() as source, database.changing() as target:
            if target.scalar(sa.select(t.state.c.revision)) != revision + 1:
                _check_numbers(source, target)
                previous = previous or spare_copy(settings.data_dir, "before-restore")
                _export(database, previous)
            keys = keys or previous is None
            kept = (*_KEPT, *_MERGED, *[t.keys] * (not keys))
            _merge_history(source, target)
            _replace(source, target, [one for one in t.metadata.sorted_tables if one not in kept])
            _merge_traffic(source, target)
            _record_restore(target, path)
        return Restored(len(Registry(backup).index()[1]), keys, previous)


def _is_replaceable(path: Path, database: Database) -> bool:
    if not path.is_file() or (database.path and database.path.samefile(path)):
        return False
    with path.open("rb") as file:
        return file.read(16) in (b"", b"SQLite format 3\0")


def _export(database: Database, path: Path) -> None:
    if database.path:
        database.copy_to(path)
        return
    if (found := database.format()) != formats()[0]:
        raise UnavailableError(
            f"The database holds {f'format {found}' if found else 'no registry'}, and this demur "
            f"writes format {formats()[0]}. Back it up with the release that serves it, or pg_dump."
        )
    with write_whole(path) as draft, closing(Database(draft)) as copy:
        copy.migrate()
        with database.reading() as source, copy.transaction(write=True) as target:
            _replace(source, target, t.metadata.sorted_tables)


@contextmanager
def _opened(path: Path, name: Path) -> Iterator[Database]:
    """A checked copy in today's format. The file itself is only read."""
    with (
        tempfile.TemporaryDirectory(prefix="demur-backup-") as folder,
        closing(Database(Path(shutil.copyfile(path, Path(folder, "copy.db"))))) as copy,
    ):
        try:
            _check(copy)
        except UnavailableError as error:
            # A driver's error comes with advice meant for a registry in use.
            cause = getattr(error.__cause__, "orig", None)
            reason = f"{cause}." if cause else error
            raise OptionError(f"{name} is not a usable backup: {reason}") from error
        yield copy


def _check(copy: Database) -> None:
    if copy.format() is None:
        raise UnavailableError("It holds no registry.")
    with copy.reading() as connection:
        if connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() != "ok":
            raise UnavailableError("It fails SQLite's integrity check.")
    copy.migrate()
    registry = Registry(copy)
    for name, number in {(name, n) for (name, _), n in registry.index()[0].items()}:
        registry.load(name, str(number))


def _check_numbers(source: sa.Connection, target: sa.Connection) -> None:
    """Workers and clients take a version's number to mean one model for good."""
    made = sa.select(t.events.c.model, t.events.c.version, t.events.c.digest).where(
        t.events.c.digest.is_not(None)
    )
    ours = {(name, number): digest for name, number, digest in target.execute(made)}
    for name, number, digest in source.execute(made):
        if ours.get((name, number), digest) != digest:
            raise ConflictError(
                f"The backup is of another registry: its version {number} of {name!r} is not the "
                "one here. Restore it into an empty data folder or database."
            )


def _merge_history(source: sa.Connection, target: sa.Connection) -> None:
    ours = {row.name: row.last_version for row in target.execute(sa.select(t.models))}
    for name, last in source.execute(sa.select(t.models)):
        if name not in ours:
            target.execute(t.models.insert(), {"name": name, "last_version": last})
        elif last > ours[name]:
            target.execute(t.models.update().filter_by(name=name), {"last_version": last})
    events = sa.select(*(c for c in t.events.c if c.name != "id")).order_by(t.events.c.id)
    known = set(target.execute(events))
    if new := [row._asdict() for row in source.execute(events) if row not in known]:
        target.execute(t.events.insert(), new)


def _merge_traffic(source: sa.Connection, target: sa.Connection) -> None:
    """The settings are the backup's. Of a version's two logs, the one that changed later stays."""
    for table in (t.queues, t.logs):
        target.execute(table.update().values(enabled=False))
        _copy(source, target, table, replacing=sa.true())
    _copy(source, target, t.reviews, replacing=t.reviews.c.status == PENDING)
    _copy(source, target, t.audits)
    v = t.logged_versions.c
    changes = sa.select(v.model, v.version, v.changed_at).order_by(v.model, v.version)
    theirs = {(model, version): at for model, version, at in source.execute(changes)}
    ours = {(m, version): at for m, version, at in target.execute(changes.with_for_update())}
    older = [version for version, at in ours.items() if at < theirs.get(version, 0)]
    for table in _LOGGED:
        version = sa.tuple_(table.c.model, table.c.version)
        if older:
            target.execute(table.delete().where(version.in_(older)))
        _copy(source, target, table, version.not_in(sorted(ours.keys() - older)))


def _copy(
    source: sa.Connection,
    target: sa.Connection,
    table: sa.Table,
    *which: sa.ColumnElement[bool],
    replacing: sa.ColumnElement[bool] | None = None,
) -> None:
    """Rows that the target has already stay as they are, except those that it is `replacing`."""
    query = sa.select(table).where(*which)
    query = query.execution_options(yield_per=1 if table is t.blobs else 1000)
    columns = [c.name for c in table.c if not c.primary_key and replacing is not None]
    for rows in source.execute(query).partitions():
        if table is t.decisions:
            insert_many(target, table, table.c.keys(), list(map(tuple, rows)))
        else:
            upsert(target, table, [row._asdict() for row in rows], columns, where=replacing)


def _replace(source: sa.Connection, target: sa.Connection, tables: list[sa.Table]) -> None:
    for table in reversed(tables):
        target.execute(table.delete())
    for table in tables:
        _copy(source, target, table)
        serial = table.autoincrement_column
        if serial is not None and target.dialect.name == "postgresql":
            sequence = sa.func.pg_get_serial_sequence(table.name, serial.name)
            # Only forwards, since a rollback does not undo this.
            highest = sa.func.greatest(sa.func.max(serial), sa.func.nextval(sequence))
            target.execute(sa.select(sa.func.setval(sequence, highest)))


def _record_restore(target: sa.Connection, path: Path) -> None:
    newest = sa.select(t.versions.c.model, sa.func.max(t.versions.c.number))
    for name, number in target.execute(newest.group_by(t.versions.c.model)).all():
        record_event(target, name, number, Edit("demur restore", f"restored from {path.name!r}"))
