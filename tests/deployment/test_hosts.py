"""What hosts differ in: their caches, their variables, and what stands before PostgreSQL."""

import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa
from alembic import command
from typer.testing import CliRunner

from demur.app.cli.serve import commands
from demur.app.errors import UnavailableError
from demur.app.registry.database import Database, _alembic, formats
from demur.app.registry.versions import Edit, Registry
from demur.core.errors import OptionError
from tests.processes import free_port
from tests.servers import eventually

ROOT = Path(__file__).parents[2]
KERNEL = "from demur.core.kernels.jit import kernel\n{}\n@kernel\ndef {}(): return {}\n"
READ_ONLY = "import tempfile; tempfile.TemporaryFile = lambda **_: open('/', 'w'); "


@pytest.fixture
def kernels(tmp_path):
    """A copy of the compiler's set-up, with one kernel that calls another in a second file."""
    folder = tmp_path / "demur/core/kernels"
    folder.mkdir(parents=True)
    set_up = ("kernels/__init__", "kernels/jit", "kernels/cache", "kernels/linking")
    for name in ("__init__", "arrays", "garbage", *set_up):
        shutil.copy(ROOT / f"core/{name}.py", folder.parent / f"{name}.py")
    (tmp_path / "demur/__init__.py").touch()
    (folder / "inner.py").write_text(KERNEL.format("", "inner", 1))
    (folder / "outer.py").write_text(KERNEL.format("from .inner import inner", "outer", "inner()"))
    return folder


def run_outer(kernels, before="", **variables):
    """Its result, and whether it came from the cache."""
    code = "from demur.core.kernels.outer import outer; print(outer(), len(outer.stats.cache_hits))"
    env = {"HOME": os.devnull} | variables
    line = [sys.executable, "-B", "-c", before + code]
    return tuple(map(int, subprocess.check_output(line, cwd=kernels.parents[2], env=env).split()))


@pytest.mark.system
def test_an_upgrade_of_one_kernel_recompiles_those_that_call_it(kernels):
    assert [run_outer(kernels), run_outer(kernels)] == [(1, 0), (1, 1)]
    (kernels / "inner.py").write_text(KERNEL.format("", "inner", 2))
    assert run_outer(kernels) == (2, 0)


def test_kernels_run_with_nowhere_to_cache_them(kernels):
    (kernels / "__pycache__").touch()  # permissions would not stop root
    assert run_outer(kernels) == (1, 0)


@pytest.mark.system
def test_a_read_only_image_loads_the_kernels_that_were_built_into_it(kernels, tmp_path):
    assert run_outer(kernels, NUMBA_CACHE_DIR=str(tmp_path / "built")) == (1, 0)
    assert run_outer(kernels, READ_ONLY, NUMBA_CACHE_DIR=str(tmp_path / "built")) == (1, 1)


@pytest.mark.parametrize(
    ("variable", "port"), [("tcp://10.96.0.7:80", 8000), ("8123", 8123), ("70000", None)]
)
def test_the_port_variable_of_a_kubernetes_service_is_passed_over(variable, port, monkeypatch):
    asked = []
    monkeypatch.setattr("demur.app.server.launch.listening", lambda *at: sys.exit(asked.append(at)))
    done = CliRunner().invoke(commands, ["serve"], env={"DEMUR_PORT": variable})
    assert ([at[1] for at in asked], done.exit_code) == (([port], 0) if port else ([], 2))


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        done = connection.execute(statement)
        return done.fetchall() if done.description else None


def holds_a_model(url, model):
    with closing(Database(url)) as database:
        database.migrate()
        Registry(database).add("loans", model, Edit("test", ""))
        loaded = [Registry(database).load("loans").model.digest for _ in range(8)]
        return set(loaded) == {model.digest} and database.format() == formats()[0]


def as_released(url):
    """An earlier format, recorded in Alembic's usual table."""
    with closing(Database(url)) as database, database.transaction(write=True) as connection:
        settings = _alembic(connection)
        settings.attributes["version_table"] = "alembic_version"
        command.upgrade(settings, "0002")


@pytest.mark.system
def test_the_urls_own_options_choose_the_schema(postgres, extra_model):
    url = postgres.new_database()
    own = f"{url}?options=-csearch_path%3Dml"
    with pytest.raises(UnavailableError, match="Create the schema"):
        holds_a_model(own, extra_model)
    sql(url, "CREATE SCHEMA ml")
    assert holds_a_model(own, extra_model)
    found = sql(url, "SELECT DISTINCT schemaname FROM pg_stat_user_tables")
    assert found == [("ml",)]
    with closing(Database(own)) as database, database.reading() as connection:
        assert connection.exec_driver_sql("SHOW lock_timeout").scalar() == "10s"


@pytest.mark.system
@pytest.mark.parametrize("revision", ["ae1027a6acf", "0001"])
def test_another_applications_alembic_table_is_left_alone(postgres, extra_model, revision):
    url = postgres.new_database()
    sql(url, f"CREATE TABLE alembic_version AS SELECT '{revision}' AS version_num")
    assert holds_a_model(url, extra_model)
    assert sql(url, "SELECT * FROM alembic_version") == [(revision,)]


@pytest.mark.system
def test_a_released_registry_moves_to_our_own_table(postgres, extra_model):
    url = postgres.new_database()
    as_released(url)
    sql(url, "CREATE SCHEMA ml")
    with pytest.raises(OptionError, match="public holds a registry"):
        holds_a_model(f"{url}?options=-csearch_path%3Dml", extra_model)
    assert holds_a_model(url, extra_model)
    assert sql(url, "SELECT * FROM demur_version") == [(formats()[0],)]
    sql(url, "CREATE TABLE alembic_version (v text CONSTRAINT alembic_version_pkc PRIMARY KEY)")


@contextmanager
def pgbouncer(url, folder):
    """In transaction mode, with one server connection for all clients."""
    server, port = sa.make_url(url), free_port()
    (folder / "pgbouncer.ini").write_text(
        "[databases]\n"
        f"* = host=127.0.0.1 port={server.port} user=demur password={server.password}\n"
        f"[pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
        "auth_type = any\npool_mode = transaction\ndefault_pool_size = 1\n"
    )
    user = ["-u", "postgres"] * (os.geteuid() == 0)
    with (folder / "log").open("w") as log:
        line = ["/usr/sbin/pgbouncer", *user, folder / "pgbouncer.ini"]
        process = subprocess.Popen(line, stderr=log)
    try:
        eventually(lambda: "process up" in (folder / "log").read_text())
        yield server.set(port=port).render_as_string(hide_password=False)
    finally:
        process.kill()
        process.wait()


@pytest.mark.system
def test_the_registry_works_through_pgbouncer(postgres, extra_model, tmp_path):
    with pgbouncer(postgres.new_database(), tmp_path) as url:
        assert holds_a_model(url, extra_model) and holds_a_model(url, extra_model)
        assert sql(url, "SHOW lock_timeout") == [("0",)]  # nothing is left for the next client
