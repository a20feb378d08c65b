"""Ways to look into a registry, and to damage one."""

import sqlalchemy as sa

from demur.app.registry import tables as t
from demur.app.registry.versions import Edit
from tests.servers import in_process

EDIT = Edit("ann", "a change")


def serving(settings):
    return in_process(settings.data_dir, database_url=settings.database_url)


def rows(database, table):
    with database.reading() as connection:
        return connection.execute(sa.select(table).order_by(*table.primary_key)).all()


def everything(database):
    return {table.name: rows(database, table) for table in t.metadata.sorted_tables}


def execute(database, statement):
    with database.transaction(write=True) as connection:
        connection.execute(sa.text(statement) if isinstance(statement, str) else statement)


def flip_a_bit(database, digest):
    content = bytearray(dict(rows(database, t.blobs))[digest])
    content[-3] ^= 1
    execute(database, t.blobs.update().filter_by(digest=digest).values(content=bytes(content)))
