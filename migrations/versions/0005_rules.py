"""The rule of each logged decision, and of each of the monitor's counts.

What is there already gets the empty name, which stands for its version's rule for single rows.
That rule's own name is in the model, which a migration does not read, and which may be deleted.
"""

from typing import Any, Literal

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"


def upgrade() -> None:
    """Add the rules to the decisions, the counts and the logged versions."""
    op.add_column("decisions", _rule_column())
    _add_rule_to_key("tallies", ["hour", "rule", "figure"], sqlite_with_rowid=False)
    _add_rule_to_key("sequences", ["rule", "figure", "page"])
    op.alter_column("logged_versions", "about", new_column_name="version_metadata")
    op.add_column(
        "logged_versions", sa.Column("rules", sa.JSON(), nullable=False, server_default="{}")
    )
    _move_promises_into_rules()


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
