"""What training learned: the ensembles and the guard. It stays the same when a dial is turned."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from demur.core.arrays import Flags, Floats, Ints
from demur.core.data.histograms import Histograms
from demur.core.data.rows import Rows, Translation
from demur.core.data.schema import Schema
from demur.core.data.validation import NAME
from demur.core.datasets.dependence import Dependence
from demur.core.datasets.labelled_rows import LabelledRows, read_labelled_rows
from demur.core.datasets.monotonic import Monotonic
from demur.core.datasets.provenance import Provenance
from demur.core.deciding.cases import Cases
from demur.core.deciding.decider import Decider
from demur.core.deciding.quality import Quality, Source, measure
from demur.core.deciding.rule import Rule, situation_of
from demur.core.deciding.situations import NEW, SITUATIONS, Situations
from demur.core.encoders.encoder import Encoder
from demur.core.ensembles.base import BLEND, Ensemble
from demur.core.errors import InputError, MismatchError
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
    parts: tuple[Ensemble, ...] = ()  # the rules' stand-ins, and committees' unranked parts
    # These four describe the training rows. Ensembles that join or leave do not change them.
    dependence: Dependence = field(default_factory=Dependence)
    provenance: Provenance | None = None
    histograms: Histograms | None = None
    situations: Situations | None = None  # None if a row cannot show its situation
    monotonic: Monotonic | None = None  # what all its ensembles keep to, newcomers included
    encoders: tuple[Encoder, ...] = ()  # those that the ensembles and the guard refer to

    @cached_property
    def by_digest(self) -> dict[str, Ensemble]:
        """Every ensemble that it holds, ranked or not."""
        return {ensemble.digest: ensemble for ensemble in [*self.ensembles.values(), *self.parts]}

    @cached_property
    def encoders_by_digest(self) -> dict[str, Encoder]:
        """Its encoders, by the digests that refer to them."""
        return {encoder.digest: encoder for encoder in self.encoders}

    def with_encoders(self, available: Iterable[Encoder]) -> "Predictor":
        """Return a copy with just those of the `available` encoders that it needs."""
        by_digest = {encoder.digest: encoder for encoder in available}
        needed = sorted({digest for digest, _ in self._needed_embeddings()})
        if not by_digest.keys() >= set(needed):
            raise MismatchError("The ensemble needs its encoder. Add the model that it is part of.")
        return replace(self, encoders=tuple(by_digest[digest] for digest in needed))

    def _needed_embeddings(self) -> set[tuple[str, int]]:
        """Return the digest of each encoder that is referred to, with the width expected of it."""
        needed = {
            (view.encoder, view.dimensions)
            for ensemble in self.by_digest.values()
            for view in ensemble.embeddings(self.by_digest)
        }
        known_words = self.guard.known_words if self.guard else ()
        topics = [words.topic for words in known_words if words.topic]
        return needed | {(topic.encoder, len(topic.cloud.centre)) for topic in topics}

    def ensembles_of(self, rule: Rule) -> dict[str, Ensemble]:
        """Return the ensembles that answer under a rule, by name."""
        stand_ins = {name: self.by_digest[digest] for name, digest in rule.stand_ins.items()}
        return self.ensembles | stand_ins

    def situations_of(self, cells: Floats) -> Ints:
        """Return each row's situation. Where rows cannot show it, it is the most cautious."""
        if self.situations is None:
            return np.full(len(cells), SITUATIONS.index(situation_of(self.dependence)))
        return self.situations.of(cells)

    def scorer(self, rule: Rule) -> Scorer:
        """Lay the ensembles out for scoring under a rule. That takes time, so keep the result."""
        ensembles = self.ensembles_of(rule)
        return Scorer(
            self.schema,
            self.target,
            ensembles,
            self.by_digest,
            rule,
            self.guard,
            self.situations,
            self.encoders_by_digest,
        )

    def decider(self, rule: Rule) -> Decider:
        """Return the function that turns the ensembles' answers into decisions under a rule."""
        return Decider(rule, self.ensembles_of(rule), self.target)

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
        """Say which rows are copies of training rows, or pass for new although their group is not.

        A row that shows a known entity is none of those, since it has a rule of its own.
        """
        known = np.zeros(len(labelled), np.bool_)
        if labelled.independent:
            return known
        passes_for_new = np.ones(len(labelled), np.bool_)
        if self.situations and self.situations.entity_columns:
            passes_for_new = self.situations.of(labelled.rows.cells) == NEW
        group_names = None if labelled.fresh else labelled.groups
        for provenance, translate in self._training_sets:
            cells = translate(labelled.rows.cells)
            known |= provenance.knows(cells, None, None)
            known |= provenance.knows(cells, labelled.grouped_by, group_names) & passes_for_new
        return known

    @cached_property
    def _training_sets(self) -> list[tuple[Provenance, Translation]]:
        """The record of each distinct training set, with the translation into its inputs."""
        distinct = {}
        holders: list[Predictor | Ensemble] = [self, *self.ensembles.values(), *self.parts]
        for holder in holders:
            if holder.provenance:
                key = (holder.provenance.digest, holder.schema.digest)
                inputs = holder.schema.without(holder.schema.identifier_columns)
                distinct[key] = (holder.provenance, Translation(self.schema, inputs))
        return list(distinct.values())

    def check_rule(self, rule: Rule) -> None:
        """Refuse a rule from a file that does not fit the predictor."""
        for name, digest in rule.stand_ins.items():
            is_held = name in self.ensembles and digest in self.by_digest
            require(is_held and not self.by_digest[digest].foreign, "a stand-in is missing")
        rule.check(self.ensembles_of(rule), self.target)
        require(not (self.monotonic and rule.policy.hands_over), "its leader must answer alone")
        if rule.levels:
            rule.levels.check(self.situations, self.target)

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
                set(self.provenance.constant) <= set(range(len(self.schema.input_names))),
                "bad provenance",
            )
        if self.monotonic:
            self.monotonic.check(self.schema, self.target)
        if self.situations:
            self.situations.check(self.schema)
        if self.guard:
            self.guard.check(self.schema)
        if self.histograms:
            self.histograms.check(self.schema)
        for encoder in self.encoders:
            encoder.check()
        held = {(encoder.digest, encoder.width) for encoder in self.encoders}
        require(held == self._needed_embeddings(), "it must hold just the encoders that it needs")


def unranked_parts(
    ranked: Mapping[str, Ensemble], stand_ins: Sequence[Ensemble], available: Mapping[str, Ensemble]
) -> tuple[Ensemble, ...]:
    """Return the stand-ins and all committees' parts, without those that are ranked themselves.

    `available` has, by digest, every ensemble that may be needed.
    """
    needed = {ensemble.digest for ensemble in stand_ins}
    for ensemble in [*ranked.values(), *stand_ins]:
        needed.update(ensemble.part_digests)
    needed -= {ensemble.digest for ensemble in ranked.values()}
    return tuple(available[digest] for digest in sorted(needed))
