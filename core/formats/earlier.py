"""Models of formats 1 and 2, and their conversion. No other folder knows of those formats.

Both kept one policy on the model itself. Format 1 also lacks ranges, a record of what tied its
rows, and the ensembles' own records of their training rows.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from hashlib import sha256
from typing import Any

import numpy as np

from demur.core.calibration.group_rule import pooled_reference
from demur.core.calibration.setting import with_policy, with_profiles
from demur.core.data.histograms import Histograms
from demur.core.data.schema import Schema
from demur.core.datasets.dependence import Dependence
from demur.core.datasets.provenance import Fingerprints, Provenance
from demur.core.deciding.certificate import Certificate
from demur.core.deciding.policy import Policy
from demur.core.deciding.quality import Quality
from demur.core.deciding.reference import Reference
from demur.core.deciding.rule import GROUPS, Rule, situation_of
from demur.core.ensembles.base import Ensemble
from demur.core.ensembles.trained import Trained
from demur.core.formats.earlier_guard import EarlierGuard
from demur.core.model import Model
from demur.core.predictor import Predictor
from demur.core.ranges import binomial_range, gamma_range
from demur.core.records import Record, require
from demur.core.tasks import Regression, Target

_RELATIVE_VARIANCE_OF_SQUARES = 2  # that of the square of a normal error


@dataclass(frozen=True, eq=False)
class GroupPolicy(Record):
    """A dial that was turned for groups in format 2. It holds only while `basis` matches."""

    basis: str  # a hash of the model's policy and ensembles
    reference: Reference
    policy: Policy
    reject_rate: float | None
    certificate: Certificate | None


_PIECE_CLASSES: dict[str, type[Record]] = {
    "schema": Schema,
    "target": Target,
    "policy": Policy,
    "guard": EarlierGuard,
    "parts": Trained,
    "quality": Quality,
    "certificate": Certificate,
    "out_of_bag": Reference,
    "sample": Reference,
    "fingerprints": Fingerprints,
    "tied_by": Dependence,
    "histograms": Histograms,
    "group_policy": GroupPolicy,
}


@dataclass(frozen=True, eq=False, repr=False)
class EarlierModel(Record):
    """A model as formats 1 and 2 stored it."""

    schema: Schema
    target: Target
    ensembles: dict[str, Ensemble]
    policy: Policy
    guard: EarlierGuard | None = None
    parts: tuple[Ensemble, ...] = ()
    reject_rate: float | None = None
    quality: Quality | None = None
    certificate: Certificate | None = None
    out_of_bag: Reference | None = None
    sample: Reference | None = None
    fingerprints: Fingerprints | None = None  # of the training rows, in format 1
    tied_by: Dependence | None = None
    histograms: Histograms | None = None
    group_policy: GroupPolicy | None = None

    @classmethod
    def from_pieces(
        cls,
        pieces: Mapping[str, tuple[Record, ...]],
        ensembles: dict[str, Ensemble],
        policy: Policy,
        reject_rate: float | None,
    ) -> "EarlierModel":
        """Put together a version from a registry, which has its other fields as pieces by role.

        The piece "policy" has those fields of the policy that the registry has no column for.
        """
        require(pieces.keys() <= _PIECE_CLASSES.keys(), "some of its rows are missing")
        for role, records in pieces.items():
            expected = _PIECE_CLASSES[role]
            fits = all(isinstance(record, expected) for record in records)
            require(fits, f"expected a {expected.__name__}")
        fields: dict[str, Any] = {role: records[0] for role, records in pieces.items()}
        if further := fields.get("policy"):
            policy = replace(policy, class_weights=further.class_weights, early=further.early)
        fields |= {"policy": policy, "parts": pieces.get("parts", ())}
        return cls(ensembles=ensembles, reject_rate=reject_rate, **fields)

    def converted(self) -> Model:
        """Return a checked model of today's format that makes the same decisions."""
        predictor = Predictor(
            schema=self.schema,
            target=self.target,
            ensembles=self.ensembles,
            guard=self.guard.converted() if self.guard else None,
            parts=self.parts,
            dependence=self.tied_by or self._dependence_in_settings(),
            provenance=Provenance(self.fingerprints) if self.fingerprints else None,
            histograms=self.histograms,
        )
        row_rule = Rule(
            name=situation_of(predictor.dependence),
            policy=self.policy,
            reject_rate=self.reject_rate,
            quality=_with_ranges(self.quality, self.target) if self.quality else None,
            certificate=self.certificate,
            out_of_bag=self.out_of_bag,
            sample=self.sample,
        )
        # The rule for groups is worked out by kernels, which must not see unchecked arrays.
        Model(predictor, {row_rule.name: row_rule}).check()
        if self.group_policy is None or self.group_policy.basis != self._basis():
            return Model.of(predictor, row_rule)
        group_rule = _group_rule(self.group_policy, predictor, row_rule)
        model = Model(predictor, {row_rule.name: row_rule, GROUPS: group_rule})
        model.check()
        return model

    def _dependence_in_settings(self) -> Dependence:
        """Return the groups that format 1 noted among the settings of its trained ensembles."""
        for ensemble in [*self.ensembles.values(), *self.parts]:
            if isinstance(ensemble, Trained) and ensemble.settings.get("grouped_by"):
                return Dependence(str(ensemble.settings["grouped_by"]))
        return Dependence()

    def _basis(self) -> str:
        """Return the hash of the policy and the ensembles that a `GroupPolicy` was tied to."""
        records = [self.policy, *(self.ensembles[name] for name in self.policy.order)]
        return sha256("".join(record.digest for record in records).encode()).hexdigest()


def _group_rule(stored: GroupPolicy, predictor: Predictor, row_rule: Rule) -> Rule:
    """Return the rule for groups that a `GroupPolicy` stands for."""
    reference = stored.reference
    rule = Rule(GROUPS, stored.policy, stored.reject_rate, sample=reference)
    rule.check(predictor.ensembles, predictor.target)
    require(rule.reference and len(reference.y), "bad policy for groups")
    if row_rule.reference is row_rule.out_of_bag:
        training_groups = pooled_reference(predictor, row_rule)
        if training_groups and training_groups.digest == reference.digest:
            rule = replace(rule, out_of_bag=reference, sample=None)
    rule = with_policy(predictor, with_profiles(predictor, rule, reference), rule.policy, reference)
    return replace(rule, certificate=stored.certificate)


def _with_ranges(quality: Quality, target: Target) -> Quality:
    """Give figures of format 1 the ranges that the monitor tests, as for independent rows."""
    if quality.ranges:
        return quality
    ranges = {}
    error, coverage = quality.accepted_error, quality.interval_coverage
    accepted_rows = max(quality.rows * (1 - quality.reject_rate), 1)
    if error is not None and isinstance(target, Regression):
        squares = gamma_range(error * error, _RELATIVE_VARIANCE_OF_SQUARES, accepted_rows)
        ranges["accepted_error"] = tuple(end**0.5 for end in squares)
    elif error is not None:
        ranges["accepted_error"] = binomial_range(error, accepted_rows)
    if coverage is not None:
        ranges["interval_coverage"] = binomial_range(coverage, quality.rows)
    require(np.isfinite(list(ranges.values())).all(), "its expected figures must be possible")
    return replace(quality, ranges=ranges)
