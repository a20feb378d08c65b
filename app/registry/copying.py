"""Copying tables from one registry (the source) into another (the target), for backups.

A restore replaces the versions and aliases, but merges what records the past.
"""

import sqlalchemy as sa

from demur.app.errors import ConflictError
from demur.app.registry import tables as t
from demur.app.registry import tallies
from demur.app.registry.bulk import insert_many, upsert
from demur.app.registry.kept_settings import keep_safe
from demur.app.registry.log_merge import LogMerge, Uploads
from demur.app.registry.queues import PENDING

# A restore deletes nothing here, so that no version number is reused and no sign-out is undone.
_PRESERVED = (t.state, t.models, t.events, t.sign_ins, t.claims)
# The decision log, in which every row belongs to one version of a model.
_LOG_TABLES = (t.logged_versions, t.decisions, t.tallies, t.sequences, t.windows)
# It merges these, so that every id that was handed out still answers, and no erased row comes back.
_MERGED = (t.queues, t.logs, t.reviews, t.audits, t.outcome_uploads, *_LOG_TABLES)

_BATCH_ROWS = 1000  # copied at a time, so that a long log is never in memory whole


def check_same_registry(source: sa.Connection, target: sa.Connection) -> None:
    """Refuse a source in which a version's number stands for another model than in the target.

    Workers and clients take a version's number to mean one model for good.
    """
    events = t.events.c
    creations = sa.select(events.model, events.version, events.digest).where(
        events.digest.is_not(None)
    )
    target_digests = {(name, number): digest for name, number, digest in target.execute(creations)}
    for name, number, digest in source.execute(creations):
        if target_digests.get((name, number), digest) != digest:
            raise ConflictError(
                f"The backup is of another registry: its version {number} of {name!r} is not the "
                "one here. Restore it into an empty data folder or database."
            )


def restore_tables(source: sa.Connection, target: sa.Connection, replace_keys: bool) -> list[str]:
    """Give the target the source's versions and aliases, and merge the history, queues and logs.

    Return a sentence for each of the source's settings that it would be unsafe to take.
    """
    not_replaced = {*_PRESERVED, *_MERGED}
    if not replace_keys:
        not_replaced.add(t.keys)
    replaced = [table for table in t.metadata.sorted_tables if table not in not_replaced]
    _merge_history(source, target)
    replace_tables(source, target, replaced)
    notices = _merge_settings(source, target)
    _merge_reviews(source, target)
    _merge_decision_logs(source, target)
    return notices


def replace_tables(source: sa.Connection, target: sa.Connection, tables: list[sa.Table]) -> None:
    """Make these tables of the target equal the source's. Each must follow those it refers to."""
    for table in reversed(tables):
        target.execute(table.delete())
    for table in tables:
        _copy_rows(source, target, table)
        serial = table.autoincrement_column
        if serial is not None and target.dialect.name == "postgresql":
            # The sequence must pass the copied ids. It only rises, as a rollback does not undo it.
            sequence = sa.func.pg_get_serial_sequence(table.name, serial.name)
            highest = sa.func.greatest(sa.func.max(serial), sa.func.nextval(sequence))
            target.execute(sa.select(sa.func.setval(sequence, highest)))


def _merge_history(source: sa.Connection, target: sa.Connection) -> None:
    """Add the models and events that the target lacks, and keep each higher last version number."""
    last_versions = {row.name: row.last_version for row in target.execute(sa.select(t.models))}
    for name, last in source.execute(sa.select(t.models)):
        if name not in last_versions:
            target.execute(t.models.insert(), {"name": name, "last_version": last})
        elif last > last_versions[name]:
            target.execute(t.models.update().filter_by(name=name), {"last_version": last})

    # An event's id depends on the registry that holds it, so events are compared without it.
    columns = [column for column in t.events.c if column.name != "id"]
    events = sa.select(*columns).order_by(t.events.c.id)
    target_events = set(target.execute(events))
    new_events = [row._asdict() for row in source.execute(events) if row not in target_events]
    if new_events:
        target.execute(t.events.insert(), new_events)


def _merge_settings(source: sa.Connection, target: sa.Connection) -> list[str]:
    """Take the source's settings of queues and logs. Return a sentence for each that is not taken.

    A queue or log that the source lacks is switched off.
    """
    notices = []
    for table in (t.queues, t.logs):
        settings_before = target.execute(sa.select(table)).mappings().all()
        target.execute(table.update().values(enabled=False))
        _copy_rows(source, target, table, replacing=sa.true())
        for before in settings_before:
            notices += keep_safe(source, target, table, before)
    return notices


def _merge_reviews(source: sa.Connection, target: sa.Connection) -> None:
    """Add the source's reviews and audits, and settle the pending ones that it has settled."""
    is_pending = t.reviews.c.status == PENDING
    _copy_rows(source, target, t.reviews, is_pending)
    _copy_rows(source, target, t.reviews, ~is_pending, replacing=is_pending)
    _copy_rows(source, target, t.audits)


def _merge_decision_logs(source: sa.Connection, target: sa.Connection) -> None:
    """Copy the log of each version that only the source has, and merge those that both have."""
    logged = t.logged_versions.c
    query = sa.select(logged.model, logged.version, logged.changed_at)
    query = query.order_by(logged.model, logged.version)
    source_times = {(row.model, row.version): row.changed_at for row in source.execute(query)}
    target_times = {
        (row.model, row.version): row.changed_at for row in target.execute(query.with_for_update())
    }
    shared = sorted(source_times.keys() & target_times.keys())
    uploads = {model: Uploads.of(source, target, model) for model in dict(shared)}
    for model, version in shared:
        LogMerge(source, target, model, version).run(uploads[model])
    for table in _LOG_TABLES:
        _copy_rows(source, target, table, _version_of(table).not_in(shared))
    _raise_traffic_tallies(source, target)
    outdated = [version for version in shared if target_times[version] < source_times[version]]
    _copy_rows(source, target, t.windows, _version_of(t.windows).in_(outdated), replacing=sa.true())
    _copy_rows(source, target, t.windows)
    is_standing = t.outcome_uploads.c.withdrawn_at.is_(None)
    _copy_rows(source, target, t.outcome_uploads, replacing=is_standing)


def _version_of(table: sa.Table) -> sa.Tuple:
    """Return the columns that say which version a row of one of the log's tables belongs to."""
    return sa.tuple_(table.c.model, table.c.version)


def _raise_traffic_tallies(source: sa.Connection, target: sa.Connection) -> None:
    """Take each of the source's counts of traffic that is higher, since not all of it is logged."""
    of_traffic = sa.select(t.tallies).where(tallies.IS_OF_TRAFFIC)
    width = len(t.tallies.primary_key)
    held = {row[:width]: row.rows for row in target.execute(of_traffic)}
    higher = [row for row in source.execute(of_traffic) if row.rows > held.get(row[:width], 0)]
    upsert(target, t.tallies, [row._asdict() for row in higher], replace=tallies.Tally._fields)


def _copy_rows(
    source: sa.Connection,
    target: sa.Connection,
    table: sa.Table,
    *conditions: sa.ColumnElement[bool],
    replacing: sa.ColumnElement[bool] | None = None,
) -> None:
    """Copy the rows of `table` that meet the conditions.

    A row whose primary key the target has already is skipped, unless the target's row meets the
    condition `replacing`. Logged decisions take a faster path, and must be new to the target.
    """
    batch_rows = 1 if table is t.blobs else _BATCH_ROWS  # one blob can hold a whole ensemble
    query = sa.select(table).where(*conditions).execution_options(yield_per=batch_rows)
    overwritten: list[str] = []
    if replacing is not None:
        overwritten = [column.name for column in table.c if not column.primary_key]
    for rows in source.execute(query).partitions():
        if table is t.decisions:
            insert_many(target, table, table.c.keys(), list(map(tuple, rows)))
        else:
            upsert(target, table, [row._asdict() for row in rows], overwritten, where=replacing)
