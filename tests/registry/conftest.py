"""Tests that take `settings` or `registry` run on SQLite, and as system tests on PostgreSQL."""

from contextlib import closing

import pytest

from demur.app.registry.database import Database
from demur.app.registry.versions import Registry
from demur.app.settings import Settings


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.system)])
def settings(request, tmp_path):
    if request.param == "sqlite":
        return Settings(data_dir=tmp_path / "data 100%?")
    url = request.getfixturevalue("postgres").new_database()
    return Settings(data_dir=tmp_path / "data", database_url=url)


@pytest.fixture
def database(settings):
    with closing(Database(settings.url)) as opened:
        yield opened


@pytest.fixture
def registry(database):
    database.migrate()
    return Registry(database)
