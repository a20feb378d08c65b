"""Build a model around a user's estimator: its graphs, guard, histograms and rules."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.calibration.memorising import seems_trained_on
from demur.core.conversion.column_uses import ColumnUse, column_uses
from demur.core.conversion.error_model import fit_error_model
from demur.core.conversion.faithful import Comparison, first_faithful, trial_conversions
from demur.core.conversion.given_rows import read_given_rows
from demur.core.conversion.members import Members, members_of
from demur.core.conversion.original import Original
from demur.core.conversion.probes import make_probes
from demur.core.conversion.rules import first_rules
from demur.core.conversion.steps import step_names
from demur.core.data.rows import Rows
from demur.core.data.table import Table
from demur.core.datasets.dependence import SplitOptions
from demur.core.datasets.training_set import TrainingSet
from demur.core.datasets.typed_values import column_names
from demur.core.deciding.profiles import profile_of
from demur.core.ensembles.base import score_alone
from demur.core.ensembles.onnx.ensemble import Onnx
from demur.core.errors import MismatchError
from demur.core.guard.fitting import guard_for_training_set
from demur.core.model import Model
from demur.core.predictor import Predictor
from demur.core.tasks import Classification
from demur.core.training.histograms import fit_histograms
from demur.core.training.situations import learn_situations

_TRAINING_ROWS_WARNING = (
    "The estimator seems to have been trained on these rows, so their labels were not used and "
    "the model's error is unknown. Give rows that it has never seen."
)
_FRAMES_TO_CALLER = 4  # from the warning up to the caller of `from_sklearn`


def wrap(
    original: Original,
    X: Any,
    table: Table,
    y: Any,
    ties: SplitOptions,
    name: str,
    reject_rate: float | str,
    tolerance: float,
) -> Model:
    """Do as `from_sklearn` says. `table` holds the rows `X`, column by column."""
    target = original.target
    expected = original.answers(X)
    members = members_of(original.estimator, original.inputs(X))
    uses = _uses_by_position(original, members, table)
    outcomes = None if y is None else target.encode(y, table.rows)
    data = read_given_rows(table, uses, target, outcomes, expected, ties)

    names = column_names(table)
    comparison = Comparison(
        rows=data.rows,
        expected=expected,
        probes=make_probes(original, X, table, uses, data.schema),
        uses={names[j]: use for j, use in uses.items()},
        step_names=step_names(original.estimator),
        tolerance=tolerance,
        spread=target.spread,
    )
    conversions = trial_conversions(original, members, table, uses, data.schema)
    ensemble = first_faithful(conversions, comparison, data.schema)
    model = _model_of(name, ensemble, data, outcomes).calibrate(reject_rate=reject_rate)

    def served_answers(rows: Rows) -> Floats:
        """Return the probabilities or the values that the finished model gives its users."""
        if isinstance(target, Classification):
            return model.predict_proba(rows)
        return model.predict(rows)[:, None]

    if difference := comparison.difference(served_answers):
        raise MismatchError(difference.message)
    return model


def _uses_by_position(original: Original, members: Members, table: Table) -> dict[int, ColumnUse]:
    """Return the use of each of the table's columns that the estimator reads, in their order.

    Columns without names all count as read, since rows could not leave one out.
    """
    taken = [j for j in range(len(table.columns)) if j not in original.further_columns]
    uses = zip(taken, column_uses(members.chains, len(taken)), strict=True)
    return {j: use for j, use in uses if use.readers or table.names is None}


def _model_of(name: str, ensemble: Onnx, data: TrainingSet, outcomes: Array | None) -> Model:
    """Return the model of one ensemble, with all that the given rows tell but no thresholds yet."""
    target = ensemble.target
    means, variance = score_alone(ensemble, data.schema)(data.rows)
    held_out_variance = None
    if outcomes is not None:
        if isinstance(target, Classification):
            inputs = data.without(data.schema.identifier_columns)
            if seems_trained_on(inputs.schema, inputs.cells, outcomes, means):
                warnings.warn(_TRAINING_ROWS_WARNING, stacklevel=_FRAMES_TO_CALLER)
                outcomes = None
        elif not variance.any():  # a lone regressor has no members that could disagree
            residuals = means[:, 0] - outcomes
            error_model, variance = fit_error_model(data, ensemble.schema.names, residuals)
            ensemble = replace(ensemble, error_model=error_model)
            held_out_variance = variance
    ensemble = replace(ensemble, profile=profile_of(means, variance, outcomes, target))

    guard, unfamiliar = guard_for_training_set(data, np.random.default_rng(0))
    predictor = Predictor(
        data.schema,
        target,
        {name: ensemble},
        guard,
        dependence=data.dependence,
        histograms=fit_histograms(data),
        situations=learn_situations(data),
    )
    return Model.of(
        predictor, *first_rules(predictor, data, outcomes, unfamiliar, held_out_variance)
    )
