"""Store a model as rows and blobs, and put it together again.

The policy for single rows goes into columns, where SQL can read it. All else is a *piece*: a blob
with a role. Blobs go by the hash of their content, so versions share what they have in common.
"""

from collections.abc import MutableMapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar, get_args

import sqlalchemy as sa

from demur.app.registry import tables
from demur.core.data.histograms import Histograms
from demur.core.data.schema import Schema
from demur.core.datasets.dependence import Dependence
from demur.core.datasets.monotonic import Monotonic
from demur.core.datasets.provenance import Provenance
from demur.core.deciding.certificate import Certificate
from demur.core.deciding.policy import Policy
from demur.core.deciding.quality import Quality
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import GROUPS, Rule, RuleName, row_rule_of
from demur.core.deciding.situations import SITUATIONS, Situations
from demur.core.encoders.encoder import Encoder
from demur.core.ensembles.base import Ensemble
from demur.core.errors import DemurError
from demur.core.formats.earlier import EarlierModel
from demur.core.formats.model_file import checked_model
from demur.core.guard.guard import Guard
from demur.core.model import Model
from demur.core.predictor import Predictor
from demur.core.records import Record, from_bytes, require, to_bytes
from demur.core.tasks import Target

_POLICY_COLUMNS = ("strategy", "floor", "costs", "guard", "temperature", "ultimate")
# The fields of a predictor that are pieces, under their own names as roles.
_PREDICTOR_PIECES: dict[str, type[Record]] = {
    "schema": Schema,
    "target": Target,
    "guard": Guard,
    "dependence": Dependence,
    "provenance": Provenance,
    "histograms": Histograms,
    "situations": Situations,
    "monotonic": Monotonic,
}
# A rule's references are large and seldom change, so they are pieces apart, such as "known.sample".
_REFERENCES = ("out_of_bag", "sample")
_RULE, _PART, _ENCODER, _QUALITY = "rule", "parts", "encoder", "quality"
_ROLES = {*_PREDICTOR_PIECES, _RULE, _PART, _ENCODER, _QUALITY} | {
    f"{name}.{field}" for name in get_args(RuleName) for field in _REFERENCES
}
_INCOMPLETE = "some of its rows are missing"

Cache = MutableMapping[str, Record]  # by digest
RecordT = TypeVar("RecordT", bound=Record)


class RuleOutline(NamedTuple):
    """What a version promises under one of its rules."""

    name: str
    quality: Quality | None
    certificate: Certificate | None = None


class Outline(NamedTuple):
    """What a version reads and predicts, and how well. It is quick to read."""

    schema: Schema
    target: Target
    rules: tuple[RuleOutline, ...] = ()  # that for groups comes last


def _pieces(model: Model) -> list[tuple[str, Record]]:
    """Return the role and the record of each of a model's pieces. Some roles occur repeatedly."""
    pieces = [(role, getattr(model.predictor, role)) for role in _PREDICTOR_PIECES]
    pieces += [(_PART, part) for part in model.predictor.parts]
    pieces += [(_ENCODER, encoder) for encoder in model.encoders]
    pieces.append((_QUALITY, model.quality))
    for name, rule in model.rules.items():
        bare = _without_columns(rule) if rule is model.row_rule else rule
        pieces.append((_RULE, replace(bare, out_of_bag=None, sample=None)))
        pieces += [(f"{name}.{field}", getattr(rule, field)) for field in _REFERENCES]
    return [(role, record) for role, record in pieces if record is not None]


def _without_columns(row_rule: Rule) -> Rule:
    """Return the rule for rows without what the tables hold, or the piece for its quality."""
    policy = row_rule.policy
    rest = Policy(
        (), {}, class_weights=policy.class_weights, early=policy.early, hands_over=policy.hands_over
    )
    return replace(row_rule, policy=rest, reject_rate=None, quality=None)


def store_blobs(connection: sa.Connection, model: Model, mend: bool) -> None:
    """Store those of a model's blobs that are new. With `mend`, replace any that are damaged."""
    records = [*model.ensembles.values(), *(record for _, record in _pieces(model))]
    by_digest = {record.digest: record for record in records}
    blobs = tables.blobs
    present = set(
        connection.scalars(sa.select(blobs.c.digest).where(blobs.c.digest.in_(by_digest)))
    )
    for digest, record in by_digest.items():
        if digest not in present:
            connection.execute(blobs.insert(), {"digest": digest, "content": to_bytes(record)})
        elif mend and _blob(connection, digest) != (content := to_bytes(record)):
            connection.execute(blobs.update().filter_by(digest=digest), {"content": content})


def insert_version(connection: sa.Connection, name: str, number: int, model: Model) -> int:
    """Insert the rows of a version whose blobs have been stored, and return its id."""
    policy = model.policy
    version = {column: getattr(policy, column) for column in _POLICY_COLUMNS}
    version |= {"model": name, "number": number, "digest": model.digest}
    version["reject_rate"] = model.reject_rate
    insert = tables.versions.insert().returning(tables.versions.c.id)
    version_id = connection.execute(insert, version).scalar_one()

    pieces = [{"role": role, "digest": record.digest} for role, record in _pieces(model)]
    thresholds = [
        {"ensemble": ensemble, "threshold": policy.thresholds[ensemble]}
        for ensemble in policy.order
    ]
    ensembles = [
        {
            "name": ensemble,
            "rank": rank,
            "digest": model.ensembles[ensemble].digest,
            "prior": policy.priors.get(ensemble),
        }
        for rank, ensemble in enumerate(policy.order, 1)
    ]
    connection.execute(tables.pieces.insert().values(version_id=version_id), pieces)
    connection.execute(tables.thresholds.insert().values(version_id=version_id), thresholds)
    connection.execute(tables.ensembles.insert().values(version_id=version_id), ensembles)
    return int(version_id)


def select_version(connection: sa.Connection, version: sa.Row[Any], cache: Cache) -> Model:
    """Return the checked model of a row of `versions`. Raise `ModelFileError` if it is damaged."""
    stored = _StoredVersion(connection, version, cache)
    require({"schema", "target"} <= stored.roles.keys(), _INCOMPLETE)
    model = stored.model() if _RULE in stored.roles else stored.earlier_model()
    return checked_model(model).stored_under(version.digest)


class _StoredVersion:
    """Reads the rows and blobs of one version. `roles` has the digests of its pieces."""

    def __init__(self, connection: sa.Connection, version: sa.Row[Any], cache: Cache) -> None:
        self._connection, self._version, self._cache = connection, version, cache
        self._ranked = self._rows(tables.ensembles, tables.ensembles.c.rank)
        self.roles: dict[str, list[str]] = {}
        for piece in self._rows(tables.pieces, tables.pieces.c.digest):
            self.roles.setdefault(piece.role, []).append(piece.digest)

    def model(self) -> Model:
        """Return the version's model, still unchecked."""
        require(self.roles.keys() <= _ROLES, _INCOMPLETE)
        fields: dict[str, Any] = {
            role: self._pieces(role, expected)[0]
            for role, expected in _PREDICTOR_PIECES.items()
            if role in self.roles
        }
        parts = self._pieces(_PART, Ensemble)
        encoders = self._pieces(_ENCODER, Encoder)
        predictor = Predictor(ensembles=self._ensembles(), parts=parts, encoders=encoders, **fields)
        rules: dict[str, Rule] = {}
        for rule in self._pieces(_RULE, Rule):
            references: dict[str, Any] = {
                field: reference
                for field in _REFERENCES
                for reference in self._pieces(f"{rule.name}.{field}", Reference)
            }
            rules[rule.name] = replace(rule, **references)
        require(rules.keys() - {GROUPS}, _INCOMPLETE)
        row_rule = row_rule_of(rules)
        rules[row_rule.name] = replace(
            row_rule,
            policy=self._policy(row_rule.policy),
            reject_rate=self._version.reject_rate,
            quality=next(iter(self._pieces(_QUALITY, Quality)), None),
        )
        return Model(predictor, rules)

    def earlier_model(self) -> EarlierModel:
        """Return a version that was stored without rules, whose roles are the model's fields."""
        pieces = {role: self._pieces(role, Record) for role in self.roles}
        return EarlierModel.from_pieces(
            pieces, self._ensembles(), self._policy(Policy((), {})), self._version.reject_rate
        )

    def _ensembles(self) -> dict[str, Ensemble]:
        """Return the ranked ensembles by name."""
        return {row.name: self._record(row.digest, Ensemble) for row in self._ranked}

    def _policy(self, stored: Policy) -> Policy:
        """Return a policy with all that the tables hold in place of its own values."""
        require(isinstance(self._version.costs, dict), "its costs must go by class")
        return replace(
            stored,
            order=tuple(row.name for row in self._ranked),
            thresholds={row.ensemble: row.threshold for row in self._rows(tables.thresholds)},
            priors={row.name: row.prior for row in self._ranked if row.prior is not None},
            **{column: getattr(self._version, column) for column in _POLICY_COLUMNS},
        )

    def _rows(self, table: sa.Table, *order: Any) -> list[sa.Row[Any]]:
        """Return the version's rows of a table."""
        query = sa.select(table).where(table.c.version_id == self._version.id).order_by(*order)
        return list(self._connection.execute(query))

    def _pieces(self, role: str, expected: type[RecordT]) -> tuple[RecordT, ...]:
        """Return the version's pieces in a role, which must be of the expected class."""
        return tuple(self._record(digest, expected) for digest in self.roles.get(role, ()))

    def _record(self, digest: str, expected: type[RecordT]) -> RecordT:
        """Return the record in a blob. Versions share it through the cache."""
        record = self._cache.get(digest)
        if record is None:
            record = from_bytes(_blob(self._connection, digest), Record)
            require(record.digest == digest, "a blob must match its hash")
            self._cache[digest] = record
        require(isinstance(record, expected), f"expected a {expected.__name__}")
        assert isinstance(record, expected)
        return record


def select_outlines(connection: sa.Connection, ids: dict[int, int]) -> dict[int, Outline]:
    """Return the outlines of versions, whose ids are given by number. Damaged ones are left out."""
    classes: dict[str, type[Record]] = {**_PREDICTOR_PIECES, _QUALITY: Quality, _RULE: Rule}
    roles = ("schema", "target", _QUALITY, _RULE)
    pieces = tables.pieces
    query = sa.select(pieces.c.role, pieces.c.digest).where(pieces.c.role.in_(roles))
    by_digest: dict[str, Any] = {}
    outlines = {}
    for number, version_id in ids.items():
        by_role: dict[str, list[Any]] = {role: [] for role in roles}
        with suppress(DemurError):
            for role, digest in connection.execute(query.filter_by(version_id=version_id)).all():
                if digest not in by_digest:
                    by_digest[digest] = from_bytes(_blob(connection, digest), classes[role])
                by_role[role].append(by_digest[digest])
            require(by_role["schema"] and by_role["target"], _INCOMPLETE)
            rules = _outline_rules(by_role[_RULE], next(iter(by_role[_QUALITY]), None))
            outlines[number] = Outline(by_role["schema"][0], by_role["target"][0], rules)
    return outlines


def _outline_rules(rules: list[Rule], row_quality: Quality | None) -> tuple[RuleOutline, ...]:
    """Return the outlines of stored rules. The quality of the rule for rows is a piece apart."""
    by_name: dict[str, Rule] = {rule.name: rule for rule in rules}
    if not by_name.keys() - {GROUPS}:  # the version was stored without rules
        return (RuleOutline("known", row_quality),)
    row_rule = row_rule_of(by_name)
    return tuple(
        RuleOutline(rule.name, row_quality if rule is row_rule else rule.quality, rule.certificate)
        for name in (*SITUATIONS, GROUPS)
        if (rule := by_name.get(name))
    )


def delete_unused_blobs(connection: sa.Connection) -> None:
    """Delete the blobs that no version refers to."""
    used = sa.union(sa.select(tables.ensembles.c.digest), sa.select(tables.pieces.c.digest))
    connection.execute(tables.blobs.delete().where(tables.blobs.c.digest.not_in(used)))


def _blob(connection: sa.Connection, digest: str) -> bytes:
    """Return a blob's content, or no bytes if it is missing."""
    content = sa.cast(tables.blobs.c.content, sa.LargeBinary)
    return connection.scalar(sa.select(content).where(tables.blobs.c.digest == digest)) or b""
