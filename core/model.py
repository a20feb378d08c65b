"""The model: schema, ensembles, guard and policy. It never changes; a change makes a new one."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.encoding import encode
from demur.core.data.fingerprints import Fingerprints
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.data.target import Target
from demur.core.deciding.certificate import Certificate
from demur.core.deciding.decision import Answers, Rule
from demur.core.deciding.guard import Guard
from demur.core.deciding.policy import Policy
from demur.core.deciding.quality import Quality, Source, measure
from demur.core.deciding.reference import Reference
from demur.core.ensembles.kinds import BLEND, Committee, Ensemble, Trained
from demur.core.errors import InputError, MismatchError, ModelFileError, OptionError
from demur.core.files import write_whole
from demur.core.options import NAME
from demur.core.records import Record, from_bytes, require, to_bytes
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
    fingerprints: Fingerprints | None = None

    def __repr__(self) -> str:
        return (
            f"<demur model: {len(self.schema.names)} columns; predicts {self.target.listed}; "
            f"{self.policy.strategy} over {', '.join(self.policy.order)}>"
        )

    def decide(self, X: Any, *, n_jobs: int | None = -1, ask: AskRemote | None = None) -> Any:
        """A `Classification`, or for regression an `Estimate`, with one entry per row of X."""
        return self.rule(self.answers(encode(self.schema, X), ask, n_jobs))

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

    def evaluate(self, X: Any, y: Any = None, *, ask: AskRemote | None = None) -> Quality:
        rows = encode(self.schema, X)
        if not len(rows):
            raise InputError("There are no rows to evaluate.")
        outcomes = None if y is None else self.target.encode(y, len(rows))
        return self.measure(self.answers(rows, ask, -1), outcomes)

    def calibrate(
        self,
        X: Any = None,
        y: Any = None,
        *,
        reject_rate: float | str | None = None,
        max_error: float | None = None,
        ensemble_reject_rate: float | Mapping[str, float] | None = None,
        strategy: str | None = None,
        groups: Any = None,
        ask: AskRemote | None = None,
    ) -> "Model":
        """A new model with one dial turned. Only `max_error` needs rows, fresh and labelled."""
        from demur.core.changes.calibration import calibrate

        dials = (reject_rate, max_error, ensemble_reject_rate)
        return calibrate(self, X, y, *dials, strategy=strategy, groups=groups, ask=ask)

    def add(
        self,
        name: str,
        ensemble: Any,
        X: Any = None,
        y: Any = None,
        *,
        rank: int | None = None,
        ensemble_reject_rate: float | None = None,
        ask: AskRemote | None = None,
    ) -> "Model":
        """A new model in which a fitted estimator or a model joins as `name`, or replaces it."""
        from demur.core.changes.membership import add

        return add(self, name, ensemble, X, y, rank, ensemble_reject_rate, ask).model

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
        return scorer.with_remote(rows, answers, ask, self.rule) if scorer.remote else answers

    def measure(self, answers: Answers, y: Array | None, source: Source = "rows") -> Quality:
        return measure(source, self.policy.order, self.target, answers, self.rule(answers), y)

    def member_count(self, name: str) -> int:
        """0 for an ensemble that was trained elsewhere."""
        ensemble = self.ensembles[name]
        if isinstance(ensemble, Committee):
            ensemble = self.trained[next(iter(ensemble.weights))]
        return len(ensemble.members) if isinstance(ensemble, Trained) else 0

    def was_trained_on(self, rows: Rows) -> bool:
        return self.fingerprints is not None and self.fingerprints.recognises(rows.cells)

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
    def grouped_by(self) -> str | None:
        """What tied its training rows together, such as a patient."""
        names = (ensemble.settings.get("grouped_by") for ensemble in self.trained.values())
        return next((str(name) for name in names if name), None)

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
