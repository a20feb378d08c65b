"""The rule and the case of each logged decision, and the uploads that give outcomes.

What is there already gets the empty name, which stands for its version's rule for single rows.
That rule's own name is in the model, which a migration does not read, and which may be deleted.
"""

import re
from typing import Any, Literal

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    """Add the rules to the decisions, the counts and the logged versions, and then the cases."""
    op.add_column("decisions", _rule_column())
    _add_rule_to_key("tallies", ["hour", "rule", "figure"], sqlite_with_rowid=False)
    _add_rule_to_key("sequences", ["rule", "figure", "page"])
    op.alter_column("logged_versions", "about", new_column_name="version_metadata")
    op.add_column(
        "logged_versions", sa.Column("rules", sa.JSON(), nullable=False, server_default="{}")
    )
    _move_promises_into_rules()
    _add_cases()
    _create_outcome_uploads()
    _respell_keys()
    _tally_logged_decisions()
    _add_kept_columns()
    _add_marks_for_restores()
    _mark_audits()


def _rule_column() -> sa.Column[Any]:
    """Return the new column. Its constant default spares both engines rewriting a long log."""
    return sa.Column("rule", sa.String(32), nullable=False, server_default="")


def _add_rule_to_key(table: str, key: list[str], **table_options: Any) -> None:
    """Add the rule to a table of counts, whose primary key becomes the version and `key`."""
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    recreate: Literal["always", "never"] = "always" if on_sqlite else "never"
    with op.batch_alter_table(table, recreate=recreate, table_kwargs=table_options) as change:
        # SQLite 3.40's integrity check, which every backup must pass, finds false faults in a
        # table without row ids unless the columns of its key stand first.
        change.add_column(_rule_column(), insert_before="figure" if on_sqlite else None)
        change.drop_constraint(op.f(f"pk_{table}"), type_="primary")
        change.create_primary_key(op.f(f"pk_{table}"), ["model", "version", *key])


def _move_promises_into_rules() -> None:
    """Move what each logged version promised out of its metadata, and into its one rule."""
    versions = sa.table(
        "logged_versions",
        sa.column("model"),
        sa.column("version"),
        sa.column("issued"),
        sa.column("version_metadata", sa.JSON()),
        sa.column("rules", sa.JSON()),
    )
    connection = op.get_bind()
    for row in connection.execute(sa.select(versions)).all():
        metadata = dict(row.version_metadata)
        rule = {
            "certified": metadata.pop("certified"),
            "largest_loss": metadata.pop("largest_loss"),
            "group_column": None,
            "issued": row.issued,
        }
        update = versions.update().filter_by(model=row.model, version=row.version)
        connection.execute(update.values(version_metadata=metadata, rules={"": rule}))


def _add_cases() -> None:
    """Add what tells a decision's case, and the history of its outcome."""
    op.add_column("decisions", sa.Column("fingerprint", sa.Integer()))
    op.add_column(
        "decisions", sa.Column("is_repeat", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.add_column("decisions", sa.Column("outcome_history", sa.LargeBinary()))
    has_key = sa.text("key IS NOT NULL")
    op.drop_index(op.f("ix_decisions_model_key"), "decisions")
    op.create_index(
        op.f("ix_decisions_model_key_fingerprint"),
        "decisions",
        ["model", "key", "fingerprint"],
        sqlite_where=has_key,
        postgresql_where=has_key,
    )


def _create_outcome_uploads() -> None:
    """Create the table of the requests that gave outcomes."""
    table = "outcome_uploads"
    op.create_table(
        table,
        sa.Column("model", sa.String(64), nullable=False),
        sa.Column("id", sa.BigInteger(), nullable=False),
        sa.Column("at", sa.Double(), nullable=False),
        sa.Column("sender", sa.String(64), nullable=False),
        sa.Column("file", sa.Text()),
        sa.Column("digest", sa.String(64), nullable=False),
        sa.Column("outcomes", sa.Integer(), nullable=False),
        sa.Column("withdrawn_at", sa.Double()),
        sa.Column("withdrawn_by", sa.String(64)),
        sa.Column("decisions", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("model", "id", name=op.f(f"pk_{table}")),
    )
    for column in ("at", "digest"):
        op.create_index(op.f(f"ix_{table}_model_{column}"), table, ["model", column])


def _respell_keys() -> None:
    """Turn stored keys such as "5001.0" into "5001", which is how outcomes look them up."""
    decisions = sa.table("decisions", sa.column("model"), sa.column("key", sa.Text()))
    connection = op.get_bind()
    candidates = sa.select(decisions).where(decisions.c.key.like("%.%0")).distinct()
    changes = [
        {"name": model, "old": key, "new": whole_number[1]}
        for model, key in connection.execute(candidates)
        if (whole_number := re.fullmatch(r"(-?[0-9]+)\.0+", key))
    ]
    if changes:
        update = decisions.update().filter_by(model=sa.bindparam("name"), key=sa.bindparam("old"))
        connection.execute(update.values(key=sa.bindparam("new")), changes)


def _tally_logged_decisions() -> None:
    """Count the decisions that are held by their hour, or the monitor would call them unlogged."""
    on_sqlite = op.get_bind().dialect.name == "sqlite"
    hour = "CAST(at / 3600 AS INTEGER)" if on_sqlite else "CAST(floor(at / 3600) AS INTEGER)"
    op.execute(
        'INSERT INTO tallies (model, version, hour, rule, figure, "rows", total, squares) '
        f"SELECT model, version, {hour}, '', 'logged', count(*), 0, 0 "
        "FROM decisions GROUP BY 1, 2, 3"
    )


def _index_decisions(name: str, column: str, condition: str) -> None:
    """Index each version's decisions by a column, but only those that meet an SQL condition."""
    where = sa.text(condition)
    columns = ["model", "version", column]
    op.create_index(op.f(name), "decisions", columns, sqlite_where=where, postgresql_where=where)


def _add_kept_columns() -> None:
    """Add the further columns that a log keeps, and a quick way to its latest outcomes."""
    op.add_column("logs", sa.Column("keep", sa.JSON(), nullable=False, server_default="[]"))
    op.add_column("decisions", sa.Column("kept", sa.LargeBinary()))
    is_labelled = "outcome IS NOT NULL OR verdict IS NOT NULL"
    _index_decisions("ix_decisions_labelled", "number", is_labelled)


def _add_marks_for_restores() -> None:
    """Add what lets a restore merge two logs. All before a version's first decision is erased."""
    op.add_column("decisions", sa.Column("moved_from", sa.BigInteger()))
    _index_decisions("ix_decisions_moved", "moved_from", "moved_from IS NOT NULL")
    op.add_column(
        "logged_versions",
        sa.Column("erased_until", sa.Double(), nullable=False, server_default="0"),
    )
    op.execute(
        "UPDATE logged_versions SET erased_until = coalesce(("
        "SELECT at - 0.001 FROM decisions WHERE decisions.model = logged_versions.model "
        "AND decisions.version = logged_versions.version ORDER BY number LIMIT 1"
        "), changed_at) WHERE held_rows < issued"
    )


def _mark_audits() -> None:
    """Mark the reviews that are audits, where the index that the caps are checked by has it."""
    op.add_column(
        "reviews", sa.Column("is_audit", sa.Boolean(), nullable=False, server_default=sa.false())
    )
    op.execute("UPDATE reviews SET is_audit = TRUE WHERE id IN (SELECT review_id FROM audits)")
    columns = ["model", "status", "expires_at", "size"]
    name = f"ix_reviews_{'_'.join(columns)}"
    op.drop_index(op.f(name), "reviews")
    op.create_index(op.f(f"{name}_is_audit"), "reviews", [*columns, "is_audit"])
