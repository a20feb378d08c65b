"""A model as rows and blobs. Blobs go by content hash, so that versions share them."""

from collections.abc import MutableMapping
from contextlib import suppress
from typing import Any, NamedTuple

import sqlalchemy as sa

from demur.app.registry import tables as t
from demur.core.data.histograms import Histograms
from demur.core.data.schema import Schema
from demur.core.datasets.dependence import Dependence
from demur.core.datasets.provenance import Fingerprints
from demur.core.deciding.certificate import Certificate
from demur.core.deciding.policy import Policy
from demur.core.deciding.pooling import GroupPolicy
from demur.core.deciding.quality import Quality
from demur.core.deciding.reference import Reference
from demur.core.ensembles.base import Ensemble
from demur.core.ensembles.trained import Trained
from demur.core.errors import DemurError
from demur.core.guard.guard import Guard
from demur.core.model import Model
from demur.core.records import Record, from_bytes, require, to_bytes
from demur.core.tasks import Target

_POLICY = ("strategy", "floor", "costs", "guard", "temperature", "ultimate")
_PIECES: dict[str, type[Record]] = {
    "schema": Schema,
    "target": Target,
    "guard": Guard,
    "quality": Quality,
    "certificate": Certificate,
    "out_of_bag": Reference,
    "sample": Reference,
    "fingerprints": Fingerprints,
    "tied_by": Dependence,
    "histograms": Histograms,
    "group_policy": GroupPolicy,
}

Cache = MutableMapping[str, Record]


class Outline(NamedTuple):
    """What a version reads and predicts, and how well."""

    schema: Schema
    target: Target
    quality: Quality | None = None


def added_values(policy: Policy) -> dict[str, Any]:
    values = {"class_weights": policy.class_weights, "early": policy.early}
    return {name: value for name, value in values.items() if value}


def _pieces(model: Model) -> list[tuple[str, Record]]:
    single = [(role, getattr(model, role)) for role in _PIECES if getattr(model, role) is not None]
    if later := added_values(model.policy):  # the fields that have no column
        single.append(("policy", Policy((), {}, **later)))
    return [*single, *(("parts", part) for part in model.parts)]


def store_blobs(connection: sa.Connection, model: Model, mend: bool) -> None:
    """With `mend`, those that are there already are compared, and replaced if damaged."""
    records = {r.digest: r for r in [*model.ensembles.values(), *(r for _, r in _pieces(model))]}
    present = set(
        connection.scalars(sa.select(t.blobs.c.digest).where(t.blobs.c.digest.in_(records)))
    )
    for digest, record in records.items():
        if digest not in present:
            connection.execute(t.blobs.insert(), {"digest": digest, "content": to_bytes(record)})
        elif mend and _blob(connection, digest) != (content := to_bytes(record)):
            connection.execute(t.blobs.update().filter_by(digest=digest), {"content": content})


def _blob(connection: sa.Connection, digest: str) -> bytes:
    query = sa.select(sa.cast(t.blobs.c.content, sa.LargeBinary)).where(t.blobs.c.digest == digest)
    return connection.scalar(query) or b""


def insert_version(connection: sa.Connection, name: str, number: int, model: Model) -> int:
    """Its blobs must have been stored."""
    policy = model.policy
    row = {field: getattr(policy, field) for field in _POLICY} | {"reject_rate": model.reject_rate}
    row |= {"model": name, "number": number, "digest": model.digest}
    version = connection.execute(t.versions.insert().returning(t.versions.c.id), row).scalar_one()
    pieces = [{"role": role, "digest": record.digest} for role, record in _pieces(model)]
    thresholds = [{"ensemble": n, "threshold": policy.thresholds[n]} for n in policy.order]
    ranked = [
        {"name": n, "rank": k, "digest": model.ensembles[n].digest, "prior": policy.priors.get(n)}
        for k, n in enumerate(policy.order, 1)
    ]
    for table, rows in ((t.pieces, pieces), (t.thresholds, thresholds), (t.ensembles, ranked)):
        connection.execute(table.insert().values(version_id=version), rows)
    return int(version)


def select_version(connection: sa.Connection, version: sa.Row[Any], cache: Cache) -> Model:
    """Raises ModelFileError if a blob is damaged."""

    def rows(table: sa.Table, *order: Any) -> list[sa.Row[Any]]:
        query = sa.select(table).where(table.c.version_id == version.id).order_by(*order)
        return list(connection.execute(query))

    def record(digest: str, kind: type) -> Any:
        found = cache.get(digest)
        if found is None:
            found = from_bytes(_blob(connection, digest), Record)
            require(found.digest == digest, "a blob must match its hash")
            cache[digest] = found
        require(isinstance(found, kind), f"expected a {kind.__name__}")
        return found

    ranked, pieces = rows(t.ensembles, t.ensembles.c.rank), rows(t.pieces, t.pieces.c.digest)
    roles = {row.role for row in pieces}
    require(
        {"schema", "target"} <= roles <= {*_PIECES, "parts", "policy"},
        "some of its rows are missing",
    )
    require(isinstance(version.costs, dict), "its costs must go by class")
    whole = [record(row.digest, Policy) for row in pieces if row.role == "policy"]
    policy = Policy(
        order=tuple(row.name for row in ranked),
        thresholds={row.ensemble: row.threshold for row in rows(t.thresholds)},
        priors={row.name: row.prior for row in ranked if row.prior is not None},
        **{field: getattr(version, field) for field in _POLICY},
        **(added_values(whole[0]) if whole else {}),
    )
    model = Model(
        ensembles={row.name: record(row.digest, Ensemble) for row in ranked},
        policy=policy,
        parts=tuple(record(row.digest, Trained) for row in pieces if row.role == "parts"),
        reject_rate=version.reject_rate,
        **{
            row.role: record(row.digest, _PIECES[row.role]) for row in pieces if row.role in _PIECES
        },
    )
    model.check()
    return model


def select_outlines(connection: sa.Connection, ids: dict[int, int]) -> dict[int, Outline]:
    """By the keys of `ids`, whose values are versions' ids. Damaged ones are left out."""
    query = sa.select(t.pieces.c.role, t.pieces.c.digest).where(
        t.pieces.c.role.in_(Outline._fields)
    )
    read: dict[str, Any] = {}
    outlines = {}
    for key, version in ids.items():
        digests = dict(connection.execute(query.filter_by(version_id=version)).all())
        with suppress(DemurError):
            require({"schema", "target"} <= digests.keys(), "some of its rows are missing")
            for role, digest in digests.items():
                read[digest] = read.get(digest) or from_bytes(
                    _blob(connection, digest), _PIECES[role]
                )
            outlines[key] = Outline(**{role: read[digest] for role, digest in digests.items()})
    return outlines


def delete_unused_blobs(connection: sa.Connection) -> None:
    used = sa.union(sa.select(t.ensembles.c.digest), sa.select(t.pieces.c.digest))
    connection.execute(t.blobs.delete().where(t.blobs.c.digest.not_in(used)))
