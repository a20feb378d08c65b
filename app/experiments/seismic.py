"""Seismic traces (section 4): the ways to combine ensembles, side by side.

CONF is the paper's measure of how well an ensemble's members agree on a row. Under "CRA", the
answer comes from the highest-ranked ensemble whose CONF accepts the row.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from demur.app.batch.evaluation_data import ColumnNames, read_labelled
from demur.app.batch.inputs import Inputs
from demur.app.batch.training_data import ColumnChoices, read_training_data
from demur.app.experiments.findings import Findings
from demur.core.analysis.curves import RATES, losses, risk_coverage
from demur.core.analysis.variance import network_answers
from demur.core.arrays import Array, Floats
from demur.core.data.groups import hold_out
from demur.core.data.rows import Rows
from demur.core.datasets.training_set import TrainingSet
from demur.core.deciding.reference import Reference
from demur.core.ensembles.base import COMMITTEE
from demur.core.errors import InputError
from demur.core.estimators.ensemble import EnsembleClassifier
from demur.core.model import Model
from demur.core.tasks import Classification
from demur.core.training.plan import Plan
from demur.core.training.search import Recipe
from demur.core.training.train import train_model

_REPRESENTATIONS = ("spectrum", "sonogram", "fine_sonogram", "envelope")  # one ensemble for each
_TEST_SHARE = 1 / 3  # of the traces, when there is no file of test traces
_ENSEMBLE_REJECT_RATE = 0.2  # the setting under which the error on all traces is measured
_SWEPT_REJECT_RATES = np.linspace(0, 0.9, 46)  # the settings that trace a curve, 2% apart
_TABULATED_RATES = (0.1, 0.2, 0.3)  # the reject rates that get a column of the table
_MOST_PLOTTED_RATE = 0.5  # the right edge of the plot


class Traces(NamedTuple):
    """The traces to train on, and those to test on."""

    training: TrainingSet
    test_rows: Rows
    test_y: Array  # [test rows], the position of each one's class


class Risks(NamedTuple):
    """How one method does on the test traces."""

    error: float  # on all of them
    curve: Floats  # [points, 2]: a reject rate, and the error among the accepted traces


def read_traces(path: Path, test: Path | None, target: str, seed: int) -> Traces:
    """Read the traces, labelled by the column `target`. Without `test`, a third is held out."""
    data, _ = read_training_data(
        Inputs(path), ColumnChoices(target, task=Classification, signal=True)
    )
    if test is not None:
        rows, labels, *_ = read_labelled(
            Inputs(test), data.schema, data.target, ColumnNames(target)
        )
        return Traces(training=data, test_rows=rows, test_y=data.target.encode(labels, len(rows)))
    is_test = hold_out(data.groups, _TEST_SHARE, np.random.default_rng(seed))
    if not is_test.any() or len(np.unique(data.y[~is_test])) < 2:
        raise InputError("There are too few traces to hold a third out. Give a test file too.")
    return Traces(data.take(~is_test), Rows(data.cells[is_test]), data.y[is_test])


def run(traces: Traces, seed: int = 0, members: int = 30) -> Findings:
    """Train the paper's ensembles and a default model, and measure each way to combine them."""
    data, rows, y = traces
    paper_model = train_model(data, Plan(_recipes, members, seed=seed)).with_policy(guard=False)
    default_model = train_model(data, Plan(n_members=members, seed=seed)).with_policy(guard=False)
    ranked = [name for name in paper_model.policy.order if name != COMMITTEE]
    best_alone = _with_only(paper_model, ranked[:1])
    without_committee = _with_only(paper_model, ranked)
    risks = {
        "single net": _risks_of_one_network(best_alone, rows, y),
        "best ensemble": _risks_by_conf(best_alone, rows, y),
        "fixed weights": _risks_by_conf(_with_only(paper_model, [COMMITTEE]), rows, y),
        "winner takes all": _risks_by_conf(without_committee.calibrate(strategy="wta"), rows, y),
        "CRA": _risks_by_conf(without_committee, rows, y),
        "demur's default": _risks_by_dial(default_model, rows, y),
    }
    table = {}
    for method, (error, curve) in risks.items():
        errors = np.interp(_TABULATED_RATES, curve[:, 0], curve[:, 1], left=np.nan, right=np.nan)
        table[method] = [error, *errors]
    notes = [
        f"Trained on {len(data)} traces and tested on {len(y)}. Out of bag, the ensembles rank "
        f"{', '.join(ranked)}.",
        "Error on all test traces, and on those accepted when a share is rejected.",
    ]
    header = ["method", "all", *(f"{rate:.0%} rejected" for rate in _TABULATED_RATES)]
    return Findings(notes=notes, header=header, table=table, figures={"seismic": _draw(risks)})


def _recipes(data: TrainingSet) -> dict[str, Recipe]:
    """Return a recipe for each representation, with the networks of the paper's section 4.1."""
    paper = EnsembleClassifier(hidden=(16,), activation="logistic", loss="squared", n_restarts=5)
    return {name: paper.set_params(representation=name).recipe(data) for name in _REPRESENTATIONS}


def _with_only(model: Model, names: list[str]) -> Model:
    """Return the model with all its ensembles removed but those that are named."""
    for name in model.policy.order:
        if name not in names:
            model = model.remove(name)
    return model


def _curve(points: Iterable[tuple[float, float | None]]) -> Floats:
    """Return (reject rate, error) pairs as [points, 2], in rising order of rate.

    Each rate keeps the first error that is known for it. With none, the one point is NaN.
    """
    error_by_rate: dict[float, float] = {}
    for rate, error in points:
        if error is not None:
            error_by_rate.setdefault(rate, error)
    return np.array(sorted(error_by_rate.items()) or [(np.nan, np.nan)])


def _risks_of_one_network(model: Model, rows: Rows, y: Array) -> Risks:
    """Return the risks of a single network, averaged over all the networks of the model.

    One network has no CONF, so it rejects the rows whose highest probability is lowest.
    """
    probabilities = np.concatenate(list(network_answers(model, rows)))  # [networks, rows, classes]
    surest_first = np.argsort(-probabilities.max(axis=2), axis=1, kind="stable")
    is_wrong = probabilities.argmax(axis=2) != y
    error_by_rank = np.take_along_axis(is_wrong, surest_first, axis=1).mean(axis=0)
    n_accepted = np.arange(1, len(y) + 1)
    reject_rates = 1 - n_accepted / len(y)
    accepted_errors = error_by_rank.cumsum() / n_accepted
    curve = _curve(zip(reject_rates, accepted_errors, strict=True))
    return Risks(float(error_by_rank.mean()), curve)


def _risks_by_conf(model: Model, rows: Rows, y: Array) -> Risks:
    """Return the risks under the paper's rule: each ensemble rejects the same share by CONF."""
    answers = model.answers(rows)
    points = []
    for rate in _SWEPT_REJECT_RATES:
        decision = model.calibrate(ensemble_reject_rate=rate).decider()(answers)
        accepted_losses = losses(decision, y, model.target)[~decision.rejected]
        if len(accepted_losses):
            points.append((decision.rejected.mean(), accepted_losses.mean()))
    decision = model.calibrate(ensemble_reject_rate=_ENSEMBLE_REJECT_RATE).decider()(answers)
    return Risks(float(losses(decision, y, model.target).mean()), _curve(points))


def _risks_by_dial(model: Model, rows: Rows, y: Array) -> Risks:
    """Return the risks as the model's own dial, `reject_rate`, is turned."""
    answers = model.answers(rows)
    points = risk_coverage(model, RATES, Reference.of(model.policy.order, answers, y))
    error = float(losses(model.decider()(answers), y, model.target).mean())
    return Risks(error, _curve((rate, accepted_error) for _, rate, accepted_error in points))


def _draw(risks: dict[str, Risks]) -> Figure:
    """Draw the error among accepted traces against the reject rate, with a line for each method."""
    figure = Figure((7.5, 4), layout="constrained")
    axes = figure.subplots()
    for method, (_, curve) in risks.items():
        visible = curve[curve[:, 0] <= _MOST_PLOTTED_RATE]
        axes.plot(visible[:, 0], visible[:, 1], label=method)
    axes.set(
        xlabel="Traces rejected", ylabel="Error among accepted traces", xlim=(0, _MOST_PLOTTED_RATE)
    )
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center", frameon=False)
    return figure
