"""The model as users see it. It never changes; a change makes a new one."""

import os
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from demur.core.arrays import Array, Flags, Floats
from demur.core.calibration import calibrate as calibration
from demur.core.calibration import membership
from demur.core.calibration.dials import Dials
from demur.core.calibration.per_group import as_groups, for_groups, group_answers, pooled_for
from demur.core.data.encoding import encode
from demur.core.data.groups import first_rows, group_codes
from demur.core.datasets.labelled_rows import (
    LabelledRows,
    columns_by,
    named_groups,
    read_labelled_rows,
)
from demur.core.deciding.contradictions import contradictions
from demur.core.deciding.decision import Answers
from demur.core.deciding.quality import Quality
from demur.core.deciding.slices import slices_of
from demur.core.ensembles import remote, trained  # noqa: F401  # a file may name any kind
from demur.core.ensembles.base import AskRemote
from demur.core.ensembles.onnx import ensemble as onnx  # noqa: F401
from demur.core.errors import InputError, MismatchError, ModelFileError, OptionError
from demur.core.files import write_whole
from demur.core.free_text import lexicons  # noqa: F401
from demur.core.predictor import Predictor
from demur.core.records import from_bytes, to_bytes
from demur.core.tasks.decision import Decision


@dataclass(frozen=True, eq=False, repr=False)
class Model(Predictor):
    def __repr__(self) -> str:
        return (
            f"<demur model: {len(self.schema.names)} columns; predicts {self.target.listed}; "
            f"{self.policy.strategy} over {', '.join(self.policy.order)}"
            + "".join(f"; {tie}" for tie in self.dependence.ties)
            + ">"
        )

    def decide(
        self, X: Any, *, groups: Any = None, n_jobs: int | None = -1, ask: AskRemote | None = None
    ) -> Decision:
        """For each row of X: the answer, its variance and CONF, the winner, and any rejection.

        With `groups`, which are values or a column's name, for each group as it first appears.
        """
        rows = encode(self.schema, X)
        if groups is None:
            decision = self.rule(self.answers(rows, ask, n_jobs, lazy=True))
        else:
            groups = named_groups(self.schema, X, rows, groups)
            decision = self.decide_groups(self.scorer.local(rows, n_jobs), groups)[1]
        if rows.unseen is not None:
            decision.unknown_categories = rows.unknown_categories(self.schema)
        return decision

    def decide_groups(self, of_rows: Answers, groups: Array) -> tuple[Answers, Decision]:
        """From every local ensemble's answers. The pooled ones are ranked as in `per_group`."""
        codes = group_codes(groups) if len(groups) else np.empty(0, np.int64)
        answers, left_out = pooled_for(self, of_rows, codes)
        decision = self.per_group.rule(answers)
        decision.group, decision.rows = groups[first_rows(codes)], np.bincount(codes)
        decision.left_out = {}
        for row in np.flatnonzero(left_out).tolist():
            decision.left_out.setdefault(int(codes[row]), []).append(row)
        return answers, decision

    @cached_property
    def per_group(self) -> "Model":
        """Its `policy`, `quality` and `certificate` are those of decisions on groups."""
        return for_groups(self)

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
        self,
        X: Any,
        y: Any = None,
        *,
        groups: Any = None,
        by: Any = None,
        per_group: bool = False,
        ask: AskRemote | None = None,
    ) -> Quality:
        """How it does on these rows. `warnings` says where they contradict what it promised.

        With `by`, `slices` has the same figures for each value of those columns.
        """
        given = read_labelled_rows(self.schema, self.target, self.dependence, X, y, groups)
        columns = {} if by is None else columns_by(self.schema, X, given.rows, by)
        if per_group:
            if given.groups is None:
                raise InputError("per_group needs the rows' groups: give groups.")
            codes = group_codes(given.groups)
            judge, cases = self.per_group, as_groups(self, given, codes)
            answers, first = group_answers(self, given.rows, codes, -1)[0], first_rows(codes)
            columns = {name: [values[row] for row in first] for name, values in columns.items()}
        else:
            judge, cases, answers = self, given, self.answers(given.rows, ask, -1)
        quality = judge.measure(answers, cases.y, clusters=cases.clusters)
        told = contradictions(quality, judge.quality, judge.certificate, self.target.regression)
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
        slices = {
            name: {v: judge._on_slice(cases, answers, own) for v, own in slices_of(values).items()}
            for name, values in columns.items()
        }
        return replace(quality, warnings=tuple(told), slices=slices)

    def _on_slice(self, given: LabelledRows, answers: Answers, rows: Flags) -> Quality:
        own = given.take(rows)
        return self.measure(answers.take(rows), own.y, clusters=own.clusters)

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
        per_group: bool = False,
        ask: AskRemote | None = None,
    ) -> "Model":
        """A new model with a dial turned. `max_error` and `max_miss` need fresh, labelled rows."""
        dials = Dials(reject_rate, max_error, max_miss, ensemble_reject_rate)  # type: ignore[arg-type]
        return calibration.calibrate(
            self, dials, self.evidence(X, y, groups, independent, fresh), strategy, ask, per_group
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
        return membership.add(
            self, name, ensemble, X, y, rank, ensemble_reject_rate, ask, fresh, groups
        ).model

    def remove(self, name: str) -> "Model":
        return membership.remove(self, name)

    def with_policy(self, **fields: Any) -> "Model":
        """A new model with some of the policy's fields changed, such as `order` or `ultimate`."""
        return calibration.change_policy(self, fields)

    def save(self, path: str | os.PathLike[str]) -> None:
        with write_whole(path) as draft:
            draft.write_bytes(to_bytes(self))

    def warm(self) -> "Model":
        """Compile or load all that a first request would wait for."""
        example = encode(self.schema, [self.schema.example()])
        for lazy in (False, True):
            self.rule(self.scorer.local(example, lazy=lazy))
        return self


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
