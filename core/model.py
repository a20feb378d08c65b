"""The model: schema, ensembles, guard and policy. It never changes; a change makes a new one."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from demur.core.arrays import Array, Flags, Floats
from demur.core.data.dependence import Dependence
from demur.core.data.encoding import encode
from demur.core.data.provenance import Fingerprints, Provenance
from demur.core.data.rows import Rows, Translation
from demur.core.data.schema import Schema
from demur.core.data.target import Target
from demur.core.deciding.certificate import Certificate
from demur.core.deciding.contradictions import contradictions
from demur.core.deciding.decision import Answers, Rule
from demur.core.deciding.evidence import Evidence, read_evidence
from demur.core.deciding.guard import Guard
from demur.core.deciding.policy import Policy
from demur.core.deciding.quality import Quality, Source, measure
from demur.core.deciding.ranges import Clusters
from demur.core.deciding.reference import Reference
from demur.core.deciding.unknowns import depends_on_unknown
from demur.core.ensembles.kinds import BLEND, Committee, Ensemble, Trained
from demur.core.errors import InputError, MismatchError, ModelFileError, OptionError
from demur.core.files import write_whole
from demur.core.kernels.guard import CATEGORIES
from demur.core.options import NAME
from demur.core.records import SINCE_2, Record, from_bytes, require, to_bytes
from demur.core.scorer import AskRemote, Scorer

MAX_ENSEMBLES = 256


@dataclass(frozen=True, eq=False, repr=False)
class Model(Record):
    schema: Schema
    target: Target
    ensembles: dict[str, Ensemble]
    policy: Policy
    guard: Guard | None = None
    parts: tuple[Trained, ...] = ()  # of committees, where they are not ranked themselves
    reject_rate: float | None = None  # the dial's setting; None if thresholds were set one by one
    quality: Quality | None = None  # expected under this policy; None if that is unknown
    certificate: Certificate | None = None
    out_of_bag: Reference | None = None
    sample: Reference | None = None  # of rows given later, for ensembles that `out_of_bag` lacks
    fingerprints: Fingerprints | None = None  # in format 1, whose ensembles have no provenance
    tied_by: Dependence | None = field(default=None, metadata=SINCE_2)

    def __repr__(self) -> str:
        return (
            f"<demur model: {len(self.schema.names)} columns; predicts {self.target.listed}; "
            f"{self.policy.strategy} over {', '.join(self.policy.order)}"
            + "".join(f"; {tie}" for tie in self.dependence.ties)
            + ">"
        )

    def decide(self, X: Any, *, n_jobs: int | None = -1, ask: AskRemote | None = None) -> Any:
        """A `Classification`, or for regression an `Estimate`, with one entry per row of X."""
        rows = encode(self.schema, X)
        decision = self.rule(self.answers(rows, ask, n_jobs))
        if rows.unseen is not None:
            decision.unknown_categories = rows.unknown_categories(self.schema)
        return decision

    def predict(self, X: Any) -> Array:
        """Best guesses, for rejected rows too."""
        decision = self.decide(X)
        return np.asarray(decision.value if self.target.regression else decision.label)

    def predict_proba(self, X: Any) -> Floats:
        if self.target.regression:
            raise OptionError("A regression model has no probabilities: use predict or decide.")
        return np.ascontiguousarray(self.decide(X).probabilities)

    @property
    def classes_(self) -> Array:
        return self.target.labels

    def evaluate(
        self, X: Any, y: Any = None, *, groups: Any = None, ask: AskRemote | None = None
    ) -> Quality:
        """How it does on these rows. `warnings` says where they contradict what it promised."""
        given = read_evidence(self.schema, self.target, self.dependence, X, y, groups)
        answers = self.answers(given.rows, ask, -1)
        quality = self.measure(answers, given.y, clusters=given.clusters)
        told = contradictions(quality, self.quality, self.certificate, self.target.regression)
        if known := max(self.share_trained_on(given.rows), self.known_rows(given).mean()):
            told.insert(
                0,
                f"About {max(known, 0.01):.0%} of these rows, or their groups, were trained on, "
                "so these figures flatter the model.",
            )
        unknown = Counter(
            c for row in given.rows.unknown_categories(self.schema).values() for c in row
        )
        told += [
            f"{name!r} has a category that the model does not know in {count:,} of the rows."
            for name, count in unknown.most_common(5)
        ]
        return replace(quality, warnings=tuple(told))

    def calibrate(
        self,
        X: Any = None,
        y: Any = None,
        *,
        reject_rate: float | str | None = None,
        max_error: float | None = None,
        max_miss: Mapping[Any, float] | None = None,
        ensemble_reject_rate: float | Mapping[str, float] | None = None,
        strategy: str | None = None,
        groups: Any = None,
        independent: bool = False,
        fresh: bool = False,
        ask: AskRemote | None = None,
    ) -> "Model":
        """A new model with a dial turned. `max_error` and `max_miss` need fresh, labelled rows."""
        from demur.core.changes.calibration import Dials, calibrate

        dials = Dials(reject_rate, max_error, max_miss, ensemble_reject_rate)
        return calibrate(
            self, dials, self.evidence(X, y, groups, independent, fresh), strategy, ask
        )

    def add(
        self,
        name: str,
        ensemble: Any,
        X: Any = None,
        y: Any = None,
        *,
        rank: int | None = None,
        ensemble_reject_rate: float | None = None,
        groups: Any = None,
        fresh: bool = False,
        ask: AskRemote | None = None,
    ) -> "Model":
        """A new model in which a fitted estimator or a model joins as `name`, or replaces it."""
        from demur.core.changes.membership import add

        return add(self, name, ensemble, X, y, rank, ensemble_reject_rate, ask, fresh, groups).model

    def remove(self, name: str) -> "Model":
        from demur.core.changes.membership import remove

        return remove(self, name)

    def with_policy(self, **fields: Any) -> "Model":
        """A new model with some of the policy's fields changed, such as `order` or `ultimate`."""
        from demur.core.changes.policy import change_policy

        return change_policy(self, fields)

    def save(self, path: str | os.PathLike[str]) -> None:
        with write_whole(path) as draft:
            draft.write_bytes(to_bytes(self))

    def answers(self, rows: Rows, ask: AskRemote | None = None, n_jobs: int | None = 1) -> Answers:
        """What each ensemble says, before the policy chooses."""
        scorer = self.scorer
        answers = scorer.in_threads(rows, n_jobs)
        if self._checks_unknown and (rows.unseen is not None or self._always_checks):
            assert self.guard is not None
            answers.unfamiliar[:] |= depends_on_unknown(
                self.guard,
                rows.cells,
                lambda cells: self.rule(scorer.in_threads(Rows(cells), n_jobs)),
            )
        return scorer.with_remote(rows, answers, ask, self.rule) if scorer.remote else answers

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
    ) -> Evidence | None:
        if X is None:
            if y is not None or groups is not None:
                raise InputError("There are labels or groups but no rows. Give both.")
            return None
        given = read_evidence(self.schema, self.target, self.dependence, X, y, groups, independent)
        return replace(given, fresh=fresh)

    def member_count(self, name: str) -> int:
        """0 for an ensemble that was trained elsewhere."""
        ensemble = self.ensembles[name]
        if isinstance(ensemble, Committee):
            ensemble = self.trained[next(iter(ensemble.weights))]
        return len(ensemble.members) if isinstance(ensemble, Trained) else 0

    def share_trained_on(self, rows: Rows) -> float:
        """By the ensemble that knows most of them; 0 if no more than chance would explain."""
        shares = [one.rows.share_known(cells(rows.cells)) for one, cells in self._provenances]
        return max(shares, default=0.0)

    def known_rows(self, given: Evidence) -> Flags:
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
    def _checks_unknown(self) -> bool:
        return bool(self.guard and self.policy.guard and self.guard.stand_ins)

    @cached_property
    def _always_checks(self) -> bool:
        """Whether a cell can be unknown to the guard without being unknown to the schema."""
        assert self.guard is not None
        sizes = [len(self.schema.categories[self.schema.names[j]]) for j in self.guard.closed]
        known = self.guard.limits[CATEGORIES, self.guard.closed]
        return bool(self.guard.decisive or (known < sizes).any())

    @cached_property
    def scorer(self) -> Scorer:
        ranked = [self.ensembles[name] for name in self.policy.order]
        return Scorer(self.schema, self.target, ranked, self.trained, self.guard)

    @cached_property
    def rule(self) -> Rule:
        return Rule(self.policy, self.ensembles, self.target)

    @cached_property
    def trained(self) -> dict[str, Trained]:
        """By content hash, ranked or not."""
        every = [*self.ensembles.values(), *self.parts]
        return {e.digest: e for e in every if isinstance(e, Trained)}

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
        names = (ensemble.settings.get("grouped_by") for ensemble in self.trained.values())
        return Dependence(next((str(name) for name in names if name), None))  # as in format 1

    def warm(self) -> "Model":
        """Compile or load all that a first request would wait for."""
        example = encode(self.schema, [self.schema.example()])
        self.rule(self.scorer.local(example))
        return self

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
            if isinstance(ensemble, Committee):
                require(ensemble.weights.keys() <= self.trained.keys(), "a part is missing")
                parts = [self.trained[digest] for digest in ensemble.weights]
                alike = {(len(part.members), part.target.digest) for part in parts}
                require(alike == {(len(parts[0].members), ensemble.target.digest)}, "parts differ")
        self.policy.check(self.ensembles, self.target)
        require(self.reject_rate is None or 0 <= self.reject_rate < 1, "bad reject rate")
        self.dependence.check(self.schema)
        if self.guard:
            self.guard.check(self.schema)
        for reference in filter(None, (self.out_of_bag, self.sample)):
            reference.check(self.target)


def model_of(fitted: Any) -> Model:
    model = getattr(fitted, "model_", fitted)
    if not isinstance(model, Model):
        raise OptionError(
            f"This {type(fitted).__name__} is not a demur model. Give a fitted demur estimator, a "
            "loaded model, or the result of from_sklearn."
        )
    return model


def read_model(data: bytes) -> Model:
    model = from_bytes(data, Model)
    try:
        model.check()
    except (OptionError, MismatchError) as error:
        raise ModelFileError(f"The model is damaged: {error}") from error
    return model


def load(path: str | os.PathLike[str]) -> Model:
    """Read a `.demur` file. Nothing in it is ever executed."""
    try:
        return read_model(Path(path).read_bytes())
    except ModelFileError as error:
        raise ModelFileError(f"{path}: {error}") from error
