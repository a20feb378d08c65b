"""Work out which settings of a queue or a log a restore must leave as they are.

A backup must not erase what the registry holds, nor undo an admin's later choice to store less.
"""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from demur.app.registry import queues
from demur.app.registry import tables as t

Settings = Mapping[Any, Any]  # a row of the table of queues or of logs


def keep_safe(
    source: sa.Connection, target: sa.Connection, table: sa.Table, before: Settings
) -> list[str]:
    """Mend the settings that one queue or log of the target has just taken from the source.

    `before` has those that it had. Return a sentence for each that differs from the source's.
    """
    model = before["model"]
    subject = queues.REVIEW_QUEUE if table is t.queues else queues.DECISION_LOG
    restored = target.execute(sa.select(table).filter_by(model=model)).mappings().one()
    safe = {"retention_days": max(before["retention_days"], restored["retention_days"])}
    # A backup that knows of every change, as a standby's does, has the admin's latest word.
    if queues.times_set(target, model, subject) - queues.times_set(source, model, subject):
        safe |= _storing_less(before, restored)
    target.execute(table.update().filter_by(model=model), safe)
    if table is t.queues:
        queues.extend_retention(target, model, safe["retention_days"] - before["retention_days"])
    return [
        f"The {subject} of {model!r} has {name} = {value}, and not the backup's {restored[name]}."
        for name, value in safe.items()
        if value != restored[name]
    ]


def _storing_less(before: Settings, restored: Settings) -> dict[str, Any]:
    """Return, for each setting that makes the service store data, the value that stores less."""
    settings = {
        name: min(before[name], restored[name])
        for name in ("enabled", "store_rows", "audit_rate")
        if name in before
    }
    if "keep" in before:
        settings["keep"] = [column for column in restored["keep"] if column in before["keep"]]
    return settings
