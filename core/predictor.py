"""What a model is made of, and how it answers. `Model` adds the methods that users call."""

from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256
from typing import Any, TypeVar

import numpy as np

from demur.core.arrays import Array, Flags
from demur.core.data.histograms import Histograms
from demur.core.data.rows import Rows, Translation
from demur.core.data.schema import Schema
from demur.core.data.validation import NAME
from demur.core.datasets.dependence import Dependence
from demur.core.datasets.labelled_rows import LabelledRows, read_labelled_rows
from demur.core.datasets.provenance import Fingerprints, Provenance
from demur.core.deciding.cascade import work_saved
from demur.core.deciding.certificate import Certificate
from demur.core.deciding.decision import Answers, Rule
from demur.core.deciding.policy import Policy
from demur.core.deciding.pooling import GroupPolicy
from demur.core.deciding.quality import Quality, Source, measure
from demur.core.deciding.reference import Reference
from demur.core.ensembles.base import BLEND, COMMITTEE, AskRemote, Ensemble
from demur.core.errors import InputError
from demur.core.guard.guard import Guard
from demur.core.ranges import Clusters
from demur.core.records import Record, require
from demur.core.scorer import Scorer
from demur.core.tasks import Target

MAX_ENSEMBLES = 256


@dataclass(frozen=True, eq=False, repr=False)
class Predictor(Record):
    schema: Schema
    target: Target
    ensembles: dict[str, Ensemble]
    policy: Policy
    guard: Guard | None = None
    parts: tuple[Ensemble, ...] = ()  # of committees, where they are not ranked themselves
    reject_rate: float | None = None  # the dial's setting; None if thresholds were set one by one
    quality: Quality | None = None  # expected under this policy; None if that is unknown
    certificate: Certificate | None = None
    out_of_bag: Reference | None = None
    sample: Reference | None = None  # of rows given later, for ensembles that `out_of_bag` lacks
    fingerprints: Fingerprints | None = None  # in format 1, whose ensembles have no provenance
    tied_by: Dependence | None = None
    histograms: Histograms | None = None  # of the training rows
    group_policy: GroupPolicy | None = None

    def answers(
        self, rows: Rows, ask: AskRemote | None = None, n_jobs: int | None = 1, lazy: bool = False
    ) -> Answers:
        """What each ensemble says; if `lazy`, only those that the policy needs to choose."""
        scorer = self.scorer
        answers = scorer.local(rows, n_jobs, lazy)
        return scorer.with_remote(rows, answers, ask) if scorer.remote else answers

    def measure(
        self,
        answers: Answers,
        y: Array | None,
        source: Source = "rows",
        clusters: Clusters | None = None,
    ) -> Quality:
        decision = self.rule(answers)
        return measure(
            source, self.policy, self.target, answers, decision, y, clusters or Clusters()
        )

    def evidence(
        self, X: Any, y: Any, groups: Any = None, independent: bool = False, fresh: bool = False
    ) -> LabelledRows | None:
        if X is None:
            if y is not None or groups is not None:
                raise InputError("There are labels or groups but no rows. Give both.")
            return None
        given = read_labelled_rows(
            self.schema, self.target, self.dependence, X, y, groups, independent
        )
        return replace(given, fresh=fresh)

    def member_count(self, name: str) -> int:
        """0 for an ensemble that was trained elsewhere."""
        return self.ensembles[name].member_count(self.by_digest)

    @property
    def work_saved(self) -> float | None:
        """The share of the committee's work that the cascade is expected to spare."""
        if not self.policy.early or self.policy.strategy != "cra" or self.quality is None:
            return None
        policy, each = self.policy, self.quality.ensembles
        early = (name for name in policy.order if name in policy.early and policy.may_answer(name))
        return work_saved({name: each[name].wins for name in early}, self.ensembles, self.by_digest)

    def share_trained_on(self, rows: Rows) -> float:
        """By the ensemble that knows most of them; 0 if no more than chance would explain."""
        shares = [one.rows.share_known(cells(rows.cells)) for one, cells in self._provenances]
        return max(shares, default=0.0)

    def known_rows(self, given: LabelledRows) -> Flags:
        """Those that are copies of training rows, or belong to a group that was trained on."""
        known = np.zeros(len(given), np.bool_)
        names = None if given.fresh else given.groups
        for one, translate in () if given.independent else self._provenances:
            known |= one.knows(translate(given.rows.cells), given.grouped_by, names)
        return known

    @cached_property
    def _provenances(self) -> list[tuple[Provenance, Translation]]:
        found = [(e.provenance, e.schema) for e in [*self.ensembles.values(), *self.parts]]
        found += [(Provenance(self.fingerprints), self.schema)] if self.fingerprints else []
        distinct = {(one.digest, own.digest): (one, own) for one, own in found if one}
        return [(one, Translation(self.schema, own)) for one, own in distinct.values()]

    @cached_property
    def scorer(self) -> Scorer:
        own = (self.ensembles, self.by_digest, self.policy, self.guard)
        return Scorer(self.schema, self.target, *own)

    @cached_property
    def rule(self) -> Rule:
        return Rule(self.policy, self.ensembles, self.target)

    @cached_property
    def basis(self) -> str:
        """A hash of all that a decision rests on."""
        parts = [self.policy, *(self.ensembles[name] for name in self.policy.order)]
        return sha256("".join(part.digest for part in parts).encode()).hexdigest()

    @cached_property
    def by_digest(self) -> dict[str, Ensemble]:
        """Ranked or not."""
        return {ensemble.digest: ensemble for ensemble in [*self.ensembles.values(), *self.parts]}

    @property
    def reference(self) -> Reference | None:
        """Stored answers of every ranked ensemble, if there are any."""
        stored = (self.out_of_bag, self.sample)
        return next((r for r in stored if r and r.covers(self.policy.order)), None)

    @property
    def dependence(self) -> Dependence:
        """What tied its training rows together. Ensembles that join or leave do not change it."""
        if self.tied_by is not None:
            return self.tied_by
        settings = (one.describe({}).get("settings", {}) for one in self.by_digest.values())
        names = (own.get("grouped_by") for own in settings)
        return Dependence(next((str(name) for name in names if name), None))  # as in format 1

    def check(self) -> None:
        self.schema.check()
        self.target.check()
        require(
            0 < len(self.ensembles) <= MAX_ENSEMBLES, f"it needs 1 to {MAX_ENSEMBLES} ensembles"
        )
        require(all(NAME.fullmatch(n) and n != BLEND for n in self.ensembles), "bad ensemble name")
        for ensemble in [*self.ensembles.values(), *self.parts]:
            ensemble.check()
            self.schema.locate(ensemble.schema)
            self.target.locate(ensemble.target)
            ensemble.check_parts(self.by_digest)
        self.policy.check(self.ensembles, self.target)
        own = [
            self.ensembles[name] for name in [*self.policy.early, COMMITTEE] if self.policy.early
        ]
        require(not any(ensemble.foreign for ensemble in own), "a cascade is of trained ensembles")
        require(self.reject_rate is None or 0 <= self.reject_rate < 1, "bad reject rate")
        known = self.quality is None or self.quality.ensembles.keys() >= self.policy.early.keys()
        require(known, "its quality must cover the cascade")
        self.dependence.check(self.schema)
        if self.guard:
            self.guard.check(self.schema)
        if (kept := self.group_policy) and kept.basis == self.basis:
            kept.reference.check(self.target)
            kept.policy.check(self.ensembles, self.target)
            sound = kept.reference.covers(kept.policy.order) and len(kept.reference.y)
            require(sound and kept.policy.order[0] == self.policy.leader, "bad policy for groups")
        if self.histograms:
            self.histograms.check(self.schema)
        for reference in filter(None, (self.out_of_bag, self.sample)):
            reference.check(self.target)


M = TypeVar("M", bound=Predictor)  # a change returns the kind of model that it was given
