"""Backing up a registry, and restoring it.

A backup is a SQLite registry in one file, whichever engine it came from.
"""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import sqlalchemy as sa

from demur.app.errors import NotFoundError, UnavailableError
from demur.app.registry import tables as t
from demur.app.registry.copying import check_same_registry, replace_tables, restore_tables
from demur.app.registry.database import Database, formats, spare_copy_path
from demur.app.registry.versions import Edit, Registry, record_event
from demur.app.settings import Settings
from demur.core.errors import OptionError
from demur.core.files import write_whole

_SQLITE_HEADER = b"SQLite format 3\0"  # how every SQLite file starts


class Restored(NamedTuple):
    """What a restore did."""

    versions: int  # how many the backup holds
    keys: bool  # whether the backup's keys replaced the registry's
    previous: Path | None  # a copy of the registry as it was, unless it was unused
    notices: list[str]  # a sentence for each setting that did not become as in the backup


def back_up(settings: Settings, path: Path) -> int:
    """Write a backup of the registry to `path`, and return the number of versions in it.

    An earlier backup at `path` is replaced only once the new one has passed a restore's checks.
    """
    if isinstance(settings.url, Path) and not settings.url.is_file():
        raise NotFoundError(f"There is no registry in {settings.data_dir}. Give its --data-dir.")
    with closing(Database(settings.url)) as database:
        if path.exists() and not _is_replaceable(path, database):
            raise OptionError(f"{path} exists, and is no earlier backup. Name another file.")
        with write_whole(path) as draft:
            _export(database, draft)
            with _checked_copy(draft, shown_as=path) as copy:
                return len(Registry(copy).index().versions)


def restore(settings: Settings, path: Path, keys: bool = False) -> Restored:
    """Restore the backup at `path`, after saving a copy of the registry as it is.

    It is one transaction, which running workers follow like any other change. A registry in use
    keeps its API keys unless `keys` is set, so that a revoked one stays revoked.
    """
    path.open("rb").close()  # SQLite would make a missing file
    with _checked_copy(path, shown_as=path) as backup, closing(Database(settings.url)) as database:
        database.migrate()
        with backup.reading() as source, database.reading() as target:
            check_same_registry(source, target)

        # Saved before the transaction, which would hold everything up while a long log is copied.
        revision = database.revision()
        previous = None
        if revision:
            previous = spare_copy_path(settings.data_dir, "before-restore")
            _export(database, previous)

        with backup.reading() as source, database.changing() as target:
            # This transaction counts as one revision. Any more means that the copy is out of date.
            if target.scalar(sa.select(t.state.c.revision)) != revision + 1:
                check_same_registry(source, target)
                previous = previous or spare_copy_path(settings.data_dir, "before-restore")
                _export(database, previous)
            replace_keys = keys or previous is None
            notices = restore_tables(source, target, replace_keys)
            _record_restore(target, path)
        return Restored(len(Registry(backup).index().versions), replace_keys, previous, notices)


def _is_replaceable(path: Path, database: Database) -> bool:
    """Return whether `path` is an empty file, or a SQLite file other than the registry itself."""
    if not path.is_file() or (database.path and database.path.samefile(path)):
        return False
    with path.open("rb") as file:
        return file.read(len(_SQLITE_HEADER)) in (b"", _SQLITE_HEADER)


def _export(database: Database, path: Path) -> None:
    """Write the whole registry to a SQLite file. From PostgreSQL it is copied table by table."""
    if database.path:
        database.copy_to(path)
        return
    stored_format = database.format()
    if stored_format != formats()[0]:
        contents = f"format {stored_format}" if stored_format else "no registry"
        raise UnavailableError(
            f"The database holds {contents}, and this demur "
            f"writes format {formats()[0]}. Back it up with the release that serves it, or pg_dump."
        )
    with write_whole(path) as draft, closing(Database(draft)) as copy:
        copy.migrate()
        with database.reading() as source, copy.transaction(write=True) as target:
            replace_tables(source, target, t.metadata.sorted_tables)


@contextmanager
def _checked_copy(path: Path, shown_as: Path) -> Iterator[Database]:
    """Yield a temporary copy of a backup, checked and migrated to the newest format.

    The file itself is only read. An error calls it `shown_as`.
    """
    with tempfile.TemporaryDirectory(prefix="demur-backup-") as folder:
        copy_path = Path(folder, "copy.db")
        shutil.copyfile(path, copy_path)
        with closing(Database(copy_path)) as copy:
            try:
                _check_and_migrate(copy)
            except UnavailableError as error:
                # Quote the driver alone, since our advice is meant for a registry in use.
                driver_error = getattr(error.__cause__, "orig", None)
                reason = f"{driver_error}." if driver_error else error
                raise OptionError(f"{shown_as} is not a usable backup: {reason}") from error
            yield copy


def _check_and_migrate(copy: Database) -> None:
    """Migrate a backup's copy. Refuse it if it is damaged, or an aliased version does not load."""
    if copy.format() is None:
        raise UnavailableError("It holds no registry.")
    with copy.reading() as connection:
        if connection.exec_driver_sql("PRAGMA integrity_check(1)").scalar() != "ok":
            raise UnavailableError("It fails SQLite's integrity check.")
    copy.migrate()
    registry = Registry(copy)
    aliased = {(name, number) for (name, _), number in registry.index().aliases.items()}
    for name, number in aliased:
        registry.load(name, str(number))


def _record_restore(target: sa.Connection, path: Path) -> None:
    """Note the restore in each model's history, under its newest version."""
    newest = sa.select(t.versions.c.model, sa.func.max(t.versions.c.number))
    for name, number in target.execute(newest.group_by(t.versions.c.model)).all():
        record_event(target, name, number, Edit("demur restore", f"restored from {path.name!r}"))
