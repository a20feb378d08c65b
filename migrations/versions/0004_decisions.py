"""The decision log, audits, the monitor's counts, claims on reviews, and more of the history."""

from typing import Any

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def _required(name: str, kind: Any) -> sa.Column[Any]:
    """Return a column that may not be null."""
    return sa.Column(name, kind, nullable=False)


def _by_version(name: str, key: list[str], *columns: sa.Column[Any], **options: Any) -> None:
    """Create a table whose primary key is a model's name, a version's number, and `key`."""
    op.create_table(
        name,
        _required("model", sa.String(64)),
        sa.Column("version", sa.Integer(), nullable=False, autoincrement=False),
        *columns,
        sa.PrimaryKeyConstraint("model", "version", *key, name=op.f(f"pk_{name}")),
        **options,
    )


def _partial_index(where: str, *columns: str) -> None:
    """Create an index of only those decisions that meet the SQL condition `where`."""
    op.create_index(
        op.f(f"ix_decisions_{'_'.join(columns)}"),
        "decisions",
        columns,
        sqlite_where=sa.text(where),
        postgresql_where=sa.text(where),
    )


def upgrade() -> None:
    """Add two columns to the history, and create the tables of the log and the monitor."""
    op.add_column("events", sa.Column("alias", sa.String(64)))
    op.add_column("events", sa.Column("file", sa.Text()))
    op.create_table(
        "claims",
        _required("review_id", sa.String(32)),
        _required("sign_in", sa.String(64)),
        _required("reviewer", sa.String(64)),
        _required("expires_at", sa.Double()),
        sa.PrimaryKeyConstraint("review_id", name=op.f("pk_claims")),
    )
    op.create_table(
        "audits",
        _required("review_id", sa.String(32)),
        _required("decision_id", sa.String(32)),
        sa.ForeignKeyConstraint(["review_id"], ["reviews.id"], name=op.f("fk_audits_review_id")),
        sa.PrimaryKeyConstraint("review_id", name=op.f("pk_audits")),
    )
    op.create_table(
        "logs",
        _required("model", sa.String(64)),
        _required("enabled", sa.Boolean()),
        sa.Column("key", sa.Text()),
        _required("audit_rate", sa.Double()),
        _required("store_rows", sa.Boolean()),
        _required("max_rows", sa.BigInteger()),
        _required("max_mb", sa.Double()),
        _required("retention_days", sa.Double()),
        sa.ForeignKeyConstraint(["model"], ["models.name"], name=op.f("fk_logs_model")),
        sa.PrimaryKeyConstraint("model", name=op.f("pk_logs")),
    )
    _by_version(
        "logged_versions",
        [],
        _required("issued", sa.BigInteger()),
        _required("held_rows", sa.BigInteger()),
        _required("held_bytes", sa.BigInteger()),
        _required("has_rows", sa.Boolean()),
        _required("changed_at", sa.Double()),
        _required("about", sa.JSON()),
    )
    _by_version(
        "decisions",
        ["number"],
        _required("number", sa.BigInteger()),
        _required("token", sa.BigInteger()),
        _required("at", sa.Double()),
        _required("size", sa.Integer()),
        sa.Column("caller", sa.String(64)),
        sa.Column("key", sa.Text()),
        sa.Column("answer", sa.Double()),
        sa.Column("score", sa.Double()),
        sa.Column("lower", sa.Double()),
        sa.Column("upper", sa.Double()),
        _required("reason", sa.SmallInteger()),
        sa.Column("outcome", sa.Double()),
        sa.Column("verdict", sa.Double()),
        sa.Column("shadow", sa.Integer()),
        sa.Column("shadow_answer", sa.Double()),
        sa.Column("shadow_score", sa.Double()),
        sa.Column("shadow_rejected", sa.Boolean()),
        sa.Column("content", sa.LargeBinary()),
        sqlite_with_rowid=False,
    )
    _partial_index("key IS NOT NULL", "model", "key")
    _partial_index(
        "shadow IS NOT NULL AND outcome IS NOT NULL", "model", "version", "shadow", "number"
    )
    _by_version(
        "tallies",
        ["hour", "figure"],
        _required("hour", sa.Integer()),
        _required("figure", sa.String(64)),
        _required("rows", sa.BigInteger()),
        _required("total", sa.Double()),
        _required("squares", sa.Double()),
        sqlite_with_rowid=False,
    )
    _by_version(
        "sequences",
        ["figure", "page"],
        _required("figure", sa.String(64)),
        _required("page", sa.Integer()),
        _required("counts", sa.LargeBinary()),
    )
    _by_version("windows", [], _required("counts", sa.LargeBinary()))
