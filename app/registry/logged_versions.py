"""What the decision log knows of each version that has logged decisions, and of its rules.

It is enough to take outcomes and to export the log, also after the version has been deleted.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from demur.app.registry import queues, tables
from demur.core.tasks.target import Label, Target

# A decision or a count that is stored under this name belongs to its version's `row_rule`.
UNNAMED_RULE = ""

_VERSIONS = tables.logged_versions


class VersionMetadata(NamedTuple):
    """A version's target and input columns. The fields' names are stored, as JSON."""

    target_name: str
    classes: list[Label]  # empty for regression
    spread: float  # the target's standard deviation
    columns: list[str]
    numeric: list[bool]  # for each column, whether it holds numbers
    grouped_by: str | None  # the column of the training rows' groups

    @property
    def target(self) -> Target:
        """The target, with enough to encode and decode its labels."""
        return Target.of(self.target_name, tuple(self.classes))


class LoggedRule(NamedTuple):
    """A rule under which a version logs decisions. The fields' names are stored, as JSON."""

    certified: list[int]  # the positions of the classes whose share of misses it promises
    largest_loss: float  # the sequential test needs a bound, so losses are cut off here
    group_column: str | None = None  # if it decides on groups, what named them most recently
    issued: int = 0  # how many decisions it has logged, expired ones included
    kept: Sequence[str] = ()  # the further columns that any of them was logged with


class LoggedVersion(NamedTuple):
    """One version's entry in the log."""

    metadata: VersionMetadata
    rules: dict[str, LoggedRule]  # by name; only those that have logged a decision
    issued: int  # how many decisions it has logged, which is the number of its next one
    has_rows: bool  # whether any of them was stored with its row


def rules_to_json(rules: Mapping[str, LoggedRule]) -> dict[str, Any]:
    """Return a version's rules in the form in which they are stored."""
    return {name: rule._asdict() for name, rule in rules.items()}


def rules_from_json(stored: Mapping[str, Any]) -> dict[str, LoggedRule]:
    """Return a version's rules, by name, from the form in which they are stored."""
    return {name: LoggedRule(**fields) for name, fields in stored.items()}


def add(
    connection: sa.Connection, model: str, version: int, metadata: VersionMetadata, now: float
) -> None:
    """Make the entry of a version that is about to log its first decision."""
    entry = {
        "model": model,
        "version": version,
        "issued": 0,
        "held_rows": 0,
        "held_bytes": 0,
        "has_rows": False,
        "changed_at": now,
        "version_metadata": metadata._asdict(),
        "rules": {},
    }
    connection.execute(_VERSIONS.insert(), entry)


def find(
    connection: sa.Connection, model: str, version: int, lock: bool = False
) -> LoggedVersion | None:
    """Return a version's entry, or None if it has logged nothing.

    Whatever changes a version's decisions must `lock` the entry first. That lasts until the
    transaction ends.
    """
    query = sa.select(_VERSIONS).filter_by(model=model, version=version)
    row = connection.execute(query.with_for_update() if lock else query).first()
    return None if row is None else _from_row(row)


def of_model(connection: sa.Connection, model: str) -> dict[int, LoggedVersion]:
    """Return the entries of a model's versions by number, oldest first. The model must exist."""
    queues.check_model(connection, model)
    query = sa.select(_VERSIONS).filter_by(model=model).order_by(_VERSIONS.c.version)
    return {row.version: _from_row(row) for row in connection.execute(query)}


def _from_row(row: sa.Row[Any]) -> LoggedVersion:
    """Return the entry that a row of the table `logged_versions` holds."""
    metadata = VersionMetadata(**row.version_metadata)
    return LoggedVersion(metadata, rules_from_json(row.rules), row.issued, row.has_rows)
