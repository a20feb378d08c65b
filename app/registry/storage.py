"""A model as rows and blobs. Blobs go by content hash, so that versions share them."""

from collections.abc import MutableMapping
from typing import Any

import sqlalchemy as sa

from demur.app.registry import tables as t
from demur.core.deciding.policy import Policy
from demur.core.model import Model
from demur.core.records import Record, from_bytes, require, to_bytes

_POLICY = ("strategy", "floor", "costs", "guard", "temperature", "ultimate")
_PIECES = (
    "schema",
    "target",
    "guard",
    "quality",
    "certificate",
    "out_of_bag",
    "sample",
    "fingerprints",
)

Cache = MutableMapping[str, Record]


def _pieces(model: Model) -> list[tuple[str, Record]]:
    single = [(role, getattr(model, role)) for role in _PIECES if getattr(model, role) is not None]
    return [*single, *(("parts", part) for part in model.parts)]


def insert_version(connection: sa.Connection, name: str, number: int, model: Model) -> int:
    records = {r.digest: r for r in [*model.ensembles.values(), *(r for _, r in _pieces(model))]}
    present = set(
        connection.scalars(sa.select(t.blobs.c.digest).where(t.blobs.c.digest.in_(records)))
    )
    for digest in records.keys() - present:
        connection.execute(
            t.blobs.insert(), {"digest": digest, "content": to_bytes(records[digest])}
        )
    policy = model.policy
    row = {field: getattr(policy, field) for field in _POLICY}
    row |= {
        "model": name,
        "number": number,
        "digest": model.digest,
        "reject_rate": model.reject_rate,
    }
    version = int(
        connection.execute(t.versions.insert().returning(t.versions.c.id), row).scalar_one()
    )

    def insert(table: sa.Table, rows: list[dict[str, Any]]) -> None:
        connection.execute(table.insert(), [{"version_id": version, **row} for row in rows])

    insert(t.pieces, [{"role": role, "digest": record.digest} for role, record in _pieces(model)])
    insert(t.thresholds, [{"ensemble": n, "threshold": policy.thresholds[n]} for n in policy.order])
    insert(
        t.ensembles,
        [
            {
                "name": n,
                "rank": rank,
                "digest": model.ensembles[n].digest,
                "prior": policy.priors.get(n),
            }
            for rank, n in enumerate(policy.order, 1)
        ],
    )
    return version


def select_version(connection: sa.Connection, version: sa.Row[Any], cache: Cache) -> Model:
    """Raises ModelFileError if a blob is damaged."""

    def rows(table: sa.Table, *order: Any) -> list[sa.Row[Any]]:
        query = sa.select(table).where(table.c.version_id == version.id).order_by(*order)
        return list(connection.execute(query))

    def record(digest: str) -> Any:
        found = cache.get(digest)
        if found is None:
            query = sa.select(sa.cast(t.blobs.c.content, sa.LargeBinary)).where(
                t.blobs.c.digest == digest
            )
            found = from_bytes(connection.scalar(query) or b"", Record)
            require(found.digest == digest, "a blob must match its hash")
            cache[digest] = found
        return found

    ranked, pieces = rows(t.ensembles, t.ensembles.c.rank), rows(t.pieces, t.pieces.c.digest)
    policy = Policy(
        order=tuple(row.name for row in ranked),
        thresholds={row.ensemble: row.threshold for row in rows(t.thresholds)},
        priors={row.name: row.prior for row in ranked if row.prior is not None},
        **{field: getattr(version, field) for field in _POLICY},
    )
    model = Model(
        ensembles={row.name: record(row.digest) for row in ranked},
        policy=policy,
        parts=tuple(record(row.digest) for row in pieces if row.role == "parts"),
        reject_rate=version.reject_rate,
        **{row.role: record(row.digest) for row in pieces if row.role != "parts"},
    )
    model.check()
    return model


def delete_unused_blobs(connection: sa.Connection) -> None:
    used = sa.union(sa.select(t.ensembles.c.digest), sa.select(t.pieces.c.digest))
    connection.execute(t.blobs.delete().where(t.blobs.c.digest.not_in(used)))
