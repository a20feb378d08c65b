"""What training learned: the ensembles and the guard. It stays the same when a dial is turned."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from demur.core.arrays import Flags
from demur.core.data.histograms import Histograms
from demur.core.data.rows import Rows, Translation
from demur.core.data.schema import Schema
from demur.core.data.validation import NAME
from demur.core.datasets.dependence import Dependence
from demur.core.datasets.labelled_rows import LabelledRows, read_labelled_rows
from demur.core.datasets.provenance import Provenance
from demur.core.deciding.cases import Cases
from demur.core.deciding.decider import Decider
from demur.core.deciding.quality import Quality, Source, measure
from demur.core.deciding.rule import Rule
from demur.core.ensembles.base import BLEND, Ensemble
from demur.core.errors import InputError
from demur.core.guard.guard import Guard
from demur.core.records import Record, require
from demur.core.scorer import Scorer
from demur.core.tasks import Target

MAX_ENSEMBLES = 256


@dataclass(frozen=True, eq=False, repr=False)
class Predictor(Record):
    """A model without its rules. Given a rule, it scores rows, decides them and measures itself."""

    schema: Schema
    target: Target
    ensembles: dict[str, Ensemble]
    guard: Guard | None = None
    parts: tuple[Ensemble, ...] = ()  # of committees, where they are not ranked themselves
    # These three describe the training rows. Ensembles that join or leave do not change them.
    dependence: Dependence = field(default_factory=Dependence)
    provenance: Provenance | None = None
    histograms: Histograms | None = None

    @cached_property
    def by_digest(self) -> dict[str, Ensemble]:
        """Every ensemble that it holds, ranked or not."""
        return {ensemble.digest: ensemble for ensemble in [*self.ensembles.values(), *self.parts]}

    def scorer(self, rule: Rule) -> Scorer:
        """Lay the ensembles out for scoring under a rule. That takes time, so keep the result."""
        return Scorer(self.schema, self.target, self.ensembles, self.by_digest, rule, self.guard)

    def decider(self, rule: Rule) -> Decider:
        """Return the function that turns the ensembles' answers into decisions under a rule."""
        return Decider(rule, self.ensembles, self.target)

    def measure(self, rule: Rule, cases: Cases, source: Source = "rows") -> Quality:
        """Decide the cases under a rule, and return the figures."""
        return measure(cases, self.decider(rule)(cases.answers), rule.policy, self.target, source)

    def read_labelled(
        self, X: Any, y: Any, groups: Any = None, independent: bool = False, fresh: bool = False
    ) -> LabelledRows | None:
        """Read the rows that a user gave for a change, or return None if there are none."""
        if X is None:
            if y is not None or groups is not None:
                raise InputError("There are labels or groups but no rows. Give both.")
            return None
        labelled = read_labelled_rows(
            self.schema, self.target, self.dependence, X, y, groups, independent
        )
        return replace(labelled, fresh=fresh)

    def share_trained_on(self, rows: Rows) -> float:
        """Return the largest share of the rows that any one training set had.

        It is 0 if no more of them match than chance would explain.
        """
        shares = [
            provenance.rows.share_known(translate(rows.cells))
            for provenance, translate in self._training_sets
        ]
        return max(shares, default=0.0)

    def known_rows(self, labelled: LabelledRows) -> Flags:
        """Say which rows are copies of training rows, or belong to a group that was trained on."""
        known = np.zeros(len(labelled), np.bool_)
        if labelled.independent:
            return known
        group_names = None if labelled.fresh else labelled.groups
        for provenance, translate in self._training_sets:
            cells = translate(labelled.rows.cells)
            known |= provenance.knows(cells, labelled.grouped_by, group_names)
        return known

    @cached_property
    def _training_sets(self) -> list[tuple[Provenance, Translation]]:
        """The record of each distinct training set, with the translation into its columns."""
        distinct = {}
        holders: list[Predictor | Ensemble] = [self, *self.ensembles.values(), *self.parts]
        for holder in holders:
            if holder.provenance:
                key = (holder.provenance.digest, holder.schema.digest)
                distinct[key] = (holder.provenance, Translation(self.schema, holder.schema))
        return list(distinct.values())

    def check(self) -> None:
        """Refuse a predictor from a file whose parts are unsound, or do not fit each other."""
        self.schema.check()
        self.target.check()
        count = len(self.ensembles)
        require(0 < count <= MAX_ENSEMBLES, f"it needs 1 to {MAX_ENSEMBLES} ensembles")
        for name in self.ensembles:
            require(NAME.fullmatch(name) and name != BLEND, "bad ensemble name")
        for ensemble in [*self.ensembles.values(), *self.parts]:
            ensemble.check()
            self.schema.locate(ensemble.schema)
            self.target.locate(ensemble.target)
            ensemble.check_parts(self.by_digest)
        self.dependence.check(self.schema)
        if self.provenance:
            require(
                set(self.provenance.constant) <= set(range(len(self.schema.names))),
                "bad provenance",
            )
        if self.guard:
            self.guard.check(self.schema)
        if self.histograms:
            self.histograms.check(self.schema)
