"""The registry's tables. A change here needs a migration.

Every time is in seconds since 1970. A digest is the hash of a stored record.
"""

from typing import Any

import sqlalchemy as sa

metadata = sa.MetaData(
    naming_convention={
        "pk": "pk_%(table_name)s",
        "fk": "fk_%(table_name)s_%(column_0_name)s",
        "uq": "uq_%(table_name)s_%(column_0_N_name)s",
        "ix": "ix_%(table_name)s_%(column_0_N_name)s",
        "ck": "ck_%(table_name)s_%(constraint_name)s",
    }
)


def _required(name: str, *arguments: object) -> sa.Column[object]:
    """Return a column that may not be null. `arguments` are its type and any foreign key."""
    return sa.Column(name, *arguments, nullable=False)  # type: ignore[arg-type]


def _of_version() -> sa.Column[int]:
    """Return the key column of a table whose rows belong to a version and are deleted with it."""
    owner = sa.ForeignKey("versions.id", ondelete="CASCADE")
    return sa.Column("version_id", sa.Integer, owner, primary_key=True)


# One row. Every change counts it up first, which orders writers and tells workers to refresh.
state = sa.Table(
    "state",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    _required("revision", sa.BigInteger),
)

# Each name that has had a version. `last_version` only rises, so no number is used twice.
models = sa.Table(
    "models",
    metadata,
    sa.Column("name", sa.String(64), primary_key=True),
    _required("last_version", sa.Integer),
)

# The parts of models, each stored once however many versions share it.
blobs = sa.Table(
    "blobs",
    metadata,
    sa.Column("digest", sa.String(64), primary_key=True),
    _required("content", sa.LargeBinary),
)

# Each version, with the settings of its policy.
versions = sa.Table(
    "versions",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    _required("model", sa.String(64), sa.ForeignKey("models.name")),
    _required("number", sa.Integer),
    _required("digest", sa.String(64)),
    _required("strategy", sa.String(16)),
    _required("floor", sa.Double),
    _required("costs", sa.JSON),
    _required("guard", sa.Boolean),
    _required("temperature", sa.Double),
    sa.Column("ultimate", sa.String(64)),
    sa.Column("reject_rate", sa.Double),
    sa.UniqueConstraint("model", "number"),
)

# A version's ensembles, in their order of rank.
ensembles = sa.Table(
    "ensembles",
    metadata,
    _of_version(),
    sa.Column("name", sa.String(64), primary_key=True),
    _required("rank", sa.Integer),
    _required("digest", sa.String(64), sa.ForeignKey("blobs.digest")),
    sa.Column("prior", sa.Double),
)

# The CONF from which each of a version's ensembles accepts a row.
thresholds = sa.Table(
    "thresholds",
    metadata,
    _of_version(),
    sa.Column("ensemble", sa.String(64), primary_key=True),
    _required("threshold", sa.Double),
)

# The rest of a model: its schema, guard, references and so on, by the name of the field.
pieces = sa.Table(
    "pieces",
    metadata,
    _of_version(),
    sa.Column("role", sa.String(32), primary_key=True),
    sa.Column("digest", sa.String(64), sa.ForeignKey("blobs.digest"), primary_key=True),
)

# Names such as "live" and "shadow", each of which points to one version of a model.
aliases = sa.Table(
    "aliases",
    metadata,
    sa.Column("model", sa.String(64), sa.ForeignKey("models.name"), primary_key=True),
    sa.Column("name", sa.String(64), primary_key=True),
    _required("version_id", sa.Integer, sa.ForeignKey("versions.id")),
)

# The history, which is kept when a version is deleted.
events = sa.Table(
    "events",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    _required("model", sa.String(64), sa.ForeignKey("models.name")),
    _required("version", sa.Integer),
    _required("change", sa.Text),
    _required("author", sa.String(64)),
    _required("at", sa.Double),
    sa.Column("base", sa.Integer),
    sa.Column("digest", sa.String(64)),  # of the model, where the event made a version
    sa.Column("alias", sa.String(64)),  # that moved to this version as it was made
    sa.Column("file", sa.Text),  # the name of the file that it came from
    sa.Index(None, "model"),
)

# The API keys. Only a key's hash is stored.
keys = sa.Table(
    "keys",
    metadata,
    sa.Column("name", sa.String(64), primary_key=True),
    _required("scope", sa.String(16)),
    sa.Column("hash", sa.String(64), nullable=False, unique=True),
    _required("created_at", sa.Double),
)

# Each review queue's settings. Writers lock a model's row, which keeps its queue within the caps.
queues = sa.Table(
    "queues",
    metadata,
    sa.Column("model", sa.String(64), sa.ForeignKey("models.name"), primary_key=True),
    _required("enabled", sa.Boolean),
    _required("max_rows", sa.Integer),
    _required("max_mb", sa.Double),
    _required("retention_days", sa.Double),
)

# The rows sent for review. None is deleted, so that an id always answers. Only `content` expires.
reviews = sa.Table(
    "reviews",
    metadata,
    sa.Column("id", sa.String(32), primary_key=True),
    _required("model", sa.String(64), sa.ForeignKey("queues.model")),
    _required("version", sa.Integer),
    _required("status", sa.String(16)),
    _required("stake", sa.Double),
    _required("size", sa.Integer),
    _required("fingerprint", sa.BigInteger),
    _required("queued_at", sa.Double),
    sa.Column("expires_at", sa.Double),  # null once the content is erased
    sa.Column("label", sa.Text),  # as JSON, which keeps its type
    sa.Column("confidence", sa.Double),
    sa.Column("reviewer", sa.String(64)),
    sa.Column("reviewed_at", sa.Double),
    sa.Column("content", sa.LargeBinary),  # late, or SQLite would read past it for the others
    sa.Column("is_audit", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index(None, "model", "status", "expires_at", "size", "is_audit"),
    sa.Index(None, "expires_at"),
)

# Who has a waiting row open in the console, so that others are sent to another.
claims = sa.Table(
    "claims",
    metadata,
    sa.Column("review_id", sa.String(32), primary_key=True),
    _required("sign_in", sa.String(64)),  # its hash, since reviewers may share a key
    _required("reviewer", sa.String(64)),
    _required("expires_at", sa.Double),
)

# Which logged decision each audited row is, so that its verdict can count for the monitor.
audits = sa.Table(
    "audits",
    metadata,
    sa.Column("review_id", sa.String(32), sa.ForeignKey("reviews.id"), primary_key=True),
    _required("decision_id", sa.String(32)),
)

# Each decision log's settings. Writers lock a model's row, which keeps its log within the caps.
logs = sa.Table(
    "logs",
    metadata,
    sa.Column("model", sa.String(64), sa.ForeignKey("models.name"), primary_key=True),
    _required("enabled", sa.Boolean),
    sa.Column("key", sa.Text),
    _required("audit_rate", sa.Double),
    _required("store_rows", sa.Boolean),
    _required("max_rows", sa.BigInteger),
    _required("max_mb", sa.Double),
    _required("retention_days", sa.Double),
    sa.Column("keep", sa.JSON, nullable=False, server_default="[]"),  # the names of columns
)


def _by_version(name: str, *parts: sa.schema.SchemaItem, **options: Any) -> sa.Table:
    """Return a table whose primary key begins with a model's name and a version's number.

    They are no foreign key, since the record of what a version did outlives the version.
    """
    model = sa.Column("model", sa.String(64), primary_key=True)
    version = sa.Column("version", sa.Integer, primary_key=True, autoincrement=False)
    return sa.Table(name, metadata, model, version, *parts, **options)


def _partial_index(where: str, *columns: str, name: str | None = None) -> sa.Index:
    """Return an index of only those rows that meet the SQL condition `where`."""
    return sa.Index(name, *columns, sqlite_where=sa.text(where), postgresql_where=sa.text(where))


def _rule(in_key: bool) -> sa.Column[str]:
    """Return the column for a rule's name. The empty name is `logged_versions.UNNAMED_RULE`."""
    return sa.Column("rule", sa.String(32), primary_key=in_key, nullable=False, server_default="")


# Each version that has logged decisions. Whatever changes those decisions locks its row first.
logged_versions = _by_version(
    "logged_versions",
    _required("issued", sa.BigInteger),  # how many decisions it has logged, expired ones included
    _required("held_rows", sa.BigInteger),
    _required("held_bytes", sa.BigInteger),
    _required("has_rows", sa.Boolean),  # whether any of its decisions was stored with its row
    _required("changed_at", sa.Double),
    _required("version_metadata", sa.JSON),  # a `VersionMetadata`
    sa.Column("rules", sa.JSON, nullable=False, server_default="{}"),  # each `LoggedRule`, by name
    # The time up to which its decisions have been erased, so that no restore brings those back.
    sa.Column("erased_until", sa.Double, nullable=False, server_default="0"),
)

IS_LABELLED = "outcome IS NOT NULL OR verdict IS NOT NULL"
LABELLED_INDEX = "ix_decisions_labelled"
MOVED_INDEX = "ix_decisions_moved"

# The log. An answer, an outcome or a verdict is a value, or a position among the classes.
decisions = _by_version(
    "decisions",
    sa.Column("number", sa.BigInteger, primary_key=True),
    _required("token", sa.BigInteger),  # the random part of its id
    _required("at", sa.Double),
    _required("size", sa.Integer),  # the bytes that it counts for against the log's cap
    sa.Column("caller", sa.String(64)),
    sa.Column("key", sa.Text),
    sa.Column("answer", sa.Double),
    sa.Column("score", sa.Double),  # the label's probability, or the value's CONF
    sa.Column("lower", sa.Double),
    sa.Column("upper", sa.Double),
    _required("reason", sa.SmallInteger),  # a position in REASONS
    sa.Column("outcome", sa.Double),
    sa.Column("verdict", sa.Double),  # of an audit
    sa.Column("shadow", sa.Integer),  # the number of the version that decided it in the shadow
    sa.Column("shadow_answer", sa.Double),
    sa.Column("shadow_score", sa.Double),
    sa.Column("shadow_rejected", sa.Boolean),
    sa.Column("content", sa.LargeBinary),  # as JSON: a row's values, or a list of a group's rows
    _rule(in_key=False),
    sa.Column("fingerprint", sa.Integer),  # a hash of its inputs, if it has a key
    # Whether an earlier decision of its version counts for its case. An outcome settles that.
    sa.Column("is_repeat", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("outcome_history", sa.LargeBinary),  # as `labels.Labels` packs it
    sa.Column("kept", sa.LargeBinary),  # as JSON: further columns of its request, by name
    # The number in its id, if a restore found that number taken and moved it to another.
    sa.Column("moved_from", sa.BigInteger),
    _partial_index(IS_LABELLED, "model", "version", "number", name=LABELLED_INDEX),
    _partial_index("moved_from IS NOT NULL", "model", "version", "moved_from", name=MOVED_INDEX),
    _partial_index("key IS NOT NULL", "model", "key", "fingerprint"),
    _partial_index(
        "shadow IS NOT NULL AND outcome IS NOT NULL", "model", "version", "shadow", "number"
    ),
    sqlite_with_rowid=False,
)

# Each request that gave outcomes to some decisions. It expires as they do.
outcome_uploads = sa.Table(
    "outcome_uploads",
    metadata,
    sa.Column("model", sa.String(64), primary_key=True),
    sa.Column("id", sa.BigInteger, primary_key=True),  # random, so that a restore reuses none
    _required("at", sa.Double),
    _required("sender", sa.String(64)),
    sa.Column("file", sa.Text),
    _required("digest", sa.String(64)),  # of its outcomes, to know a file that is sent again
    _required("outcomes", sa.Integer),  # how many of them found their case
    sa.Column("withdrawn_at", sa.Double),
    sa.Column("withdrawn_by", sa.String(64)),
    _required("decisions", sa.LargeBinary),  # the version and number of each that it reached
    sa.Index(None, "model", "at"),
    sa.Index(None, "model", "digest"),
)

# The monitor reads its counts from these three, so that it never walks the decisions.
# The module `tallies` explains them.
tallies = _by_version(
    "tallies",
    sa.Column("hour", sa.Integer, primary_key=True),
    _rule(in_key=True),
    sa.Column("figure", sa.String(64), primary_key=True),
    _required("rows", sa.BigInteger),
    _required("total", sa.Double),
    _required("squares", sa.Double),
    sqlite_with_rowid=False,
)

sequences = _by_version(
    "sequences",
    _rule(in_key=True),
    sa.Column("figure", sa.String(64), primary_key=True),
    sa.Column("page", sa.Integer, primary_key=True),
    _required("counts", sa.LargeBinary),
)

windows = _by_version("windows", _required("counts", sa.LargeBinary))

# Who is signed in to the console. Neither the cookie nor the key can be had from a row.
sign_ins = sa.Table(
    "sign_ins",
    metadata,
    sa.Column("hash", sa.String(64), primary_key=True),
    _required("seal", sa.String(64)),
    _required("expires_at", sa.Double),
)
