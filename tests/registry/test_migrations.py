from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from demur.app.errors import UnavailableError
from demur.app.registry import tables as t
from demur.app.registry.backup import restore
from demur.app.registry.database import Database, _alembic, formats
from demur.app.registry.keys import admin_key
from demur.app.registry.version_table import version_table
from demur.app.registry.versions import Registry
from demur.app.settings import Settings
from demur.core.errors import OptionError
from tests.registry.states import EDIT, execute


def of_first_format(database, model):
    with database.transaction(write=True) as connection:
        command.upgrade(_alembic(connection), formats()[-1])
    later = ("alias", "file")  # today's code writes them
    for column in later:
        execute(database, f"ALTER TABLE events ADD COLUMN {column} TEXT")
    Registry(database).add("extra", model, EDIT)
    for column in later:
        execute(database, f"ALTER TABLE events DROP COLUMN {column}")


def test_the_migrations_make_the_tables_that_the_code_describes(registry):
    with registry.database.reading() as connection:
        options = {"version_table": version_table(connection)}
        assert (
            compare_metadata(MigrationContext.configure(connection, opts=options), t.metadata) == []
        )


def test_an_old_registry_is_migrated_whole(database, extra_model):
    of_first_format(database, extra_model)
    database.migrate()
    assert database.format() == formats()[0] != formats()[-1]
    assert Registry(database).load("extra").model.digest == extra_model.digest


def test_sqlite_is_copied_once_before_it_is_migrated(tmp_path, extra_model):
    with closing(Database(tmp_path / "registry.db")) as database:
        of_first_format(database, extra_model)
        database.migrate()
        database.migrate()
    [path] = (tmp_path / "backups").iterdir()
    assert path.name.endswith(f"format-{formats()[-1]}.db")
    assert path.stat().st_mode & 0o077 == 0
    assert restore(Settings(data_dir=tmp_path / "new"), path).versions == 1
    with closing(Database(path)) as copy:
        assert copy.format() == formats()[-1]
        assert Registry(copy).load("extra").model.digest == extra_model.digest


def test_a_migration_that_fails_changes_nothing(database, extra_model):
    of_first_format(database, extra_model)
    execute(database, "CREATE TABLE reviews (id INTEGER)")  # in the way of the second migration
    with pytest.raises(UnavailableError, match="already exists"):
        database.migrate()
    assert database.format() == formats()[-1]
    execute(database, "DROP TABLE reviews")
    database.migrate()
    assert database.format() == formats()[0]


def test_a_newer_format_is_refused_by_name(registry):
    with registry.database.reading() as connection:
        table = version_table(connection)
    execute(registry.database, f"UPDATE {table} SET version_num = '0999'")
    with pytest.raises(UnavailableError, match=f"format 0999.*up to format {formats()[0]}"):
        registry.database.migrate()


def test_starters_that_race_agree_on_one_registry_and_one_key(settings):
    def start(_):
        with closing(Database(settings.url)) as database:
            database.migrate()
            return database.revision(), admin_key(settings)

    with ThreadPoolExecutor(4) as pool:
        assert len(set(pool.map(start, range(4)))) == 1
    assert (settings.data_dir / "admin.key").stat().st_mode & 0o777 == 0o600


@pytest.mark.parametrize("url", ["mysql://ann:secret@db/demur", "secret", "sqlite://"])
def test_other_databases_are_refused_without_echoing_the_address(url):
    with pytest.raises(OptionError, match="DEMUR_DATABASE_URL") as refusal:
        Database(url)
    assert "secret" not in str(refusal.value)
