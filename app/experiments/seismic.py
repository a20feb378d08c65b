"""Seismic traces (section 4): the ways to combine ensembles, side by side."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from demur.app.batch.evaluation_data import ColumnNames, read_labelled
from demur.app.batch.inputs import Inputs
from demur.app.batch.training_data import Roles, read_training_data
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
from demur.core.training.machine import train_model
from demur.core.training.plan import Plan
from demur.core.training.search import Recipe

Risks = tuple[float, Floats]  # the error on all rows; points of (reject rate, accepted error)

_VIEWS = ("spectrum", "sonogram", "fine_sonogram", "envelope")
_OWN_RATE, _OWN_RATES = 0.2, np.linspace(0, 0.9, 46)
_SHOWN = (0.1, 0.2, 0.3)


def read_traces(
    path: Path, test: Path | None, target: str, seed: int
) -> tuple[TrainingSet, Rows, Array]:
    """The training set, and the test rows with their classes: a third, if there is no `test`."""
    data, _ = read_training_data(Inputs(path), Roles(target, regression=False, signal=True))
    if test is not None:
        rows, labels, *_ = read_labelled(
            Inputs(test), data.schema, data.target, ColumnNames(target)
        )
        return data, rows, data.target.encode(labels, len(rows))
    held = hold_out(data.groups, 1 / 3, np.random.default_rng(seed))
    if not held.any() or len(np.unique(data.y[~held])) < 2:
        raise InputError("There are too few traces to hold a third out. Give a test file too.")
    return data.take(~held), Rows(data.cells[held]), data.y[held]


def _recipes(data: TrainingSet) -> dict[str, Recipe]:
    """Section 4.1's networks: logistic units, squared error, five restarts."""
    paper = EnsembleClassifier(hidden=(16,), activation="logistic", loss="squared", n_restarts=5)
    return {view: paper.set_params(representation=view).recipe(data) for view in _VIEWS}


def run(data: TrainingSet, rows: Rows, y: Array, seed: int = 0, members: int = 30) -> Findings:
    machine = train_model(data, Plan(_recipes, members, seed=seed)).with_policy(guard=False)
    parts = [name for name in machine.policy.order if name != COMMITTEE]
    best = _only(machine, parts[:1])
    risks = {
        "single net": _single_net(best, rows, y),
        "best ensemble": _by_conf(best, rows, y),
        "fixed weights": _by_conf(_only(machine, [COMMITTEE]), rows, y),
        "winner takes all": _by_conf(_only(machine, parts).calibrate(strategy="wta"), rows, y),
        "CRA": _by_conf(_only(machine, parts), rows, y),
        "demur's default": _by_dial(train_model(data, Plan(n_members=members, seed=seed)), rows, y),
    }
    table = {
        name: [error, *np.interp(_SHOWN, points[:, 0], points[:, 1], np.nan, np.nan)]
        for name, (error, points) in risks.items()
    }
    notes = [
        f"Trained on {len(data)} traces and tested on {len(y)}. Out of bag, the ensembles rank "
        f"{', '.join(parts)}.",
        "Error on all test traces, and on those accepted when a share is rejected.",
    ]
    header = ["method", "all", *(f"{rate:.0%} rejected" for rate in _SHOWN)]
    return Findings(notes, header, table, {"seismic": _draw(risks)})


def _only(model: Model, names: list[str]) -> Model:
    for name in model.policy.order:
        model = model if name in names else model.remove(name)
    return model


def _points(pairs: Iterable[tuple[float, float | None]]) -> Floats:
    """One point for each reject rate, in rising order."""
    first = dict(reversed([pair for pair in pairs if pair[1] is not None]))
    return np.array(sorted(first.items()) or [(np.nan, np.nan)])


def _single_net(model: Model, rows: Rows, y: Array) -> Risks:
    """The mean over all its networks. One network has no CONF, so it rejects by probability."""
    answers = np.concatenate(list(network_answers(model, rows)))
    order = np.argsort(-answers.max(axis=2), axis=1, kind="stable")
    wrong = np.take_along_axis(answers.argmax(axis=2) != y, order, axis=1).mean(axis=0)
    kept = np.arange(1, len(y) + 1)
    return float(wrong.mean()), _points(zip(1 - kept / len(y), wrong.cumsum() / kept, strict=True))


def _by_conf(model: Model, rows: Rows, y: Array) -> Risks:
    """The paper's rule: every ensemble rejects the same share by CONF, and there is no floor."""
    answers = model.answers(rows)

    def at(rate: float) -> tuple[float, float, float | None]:
        decision = model.calibrate(ensemble_reject_rate=rate).decider()(answers)
        wrong, accepted = losses(decision, y, model.target), ~decision.rejected
        kept = wrong[accepted].mean() if accepted.any() else None
        return wrong.mean(), decision.rejected.mean(), kept

    return at(_OWN_RATE)[0], _points(at(rate)[1:] for rate in _OWN_RATES)


def _by_dial(model: Model, rows: Rows, y: Array) -> Risks:
    model = model.with_policy(guard=False)
    answers = model.answers(rows)
    points = risk_coverage(model, RATES, Reference.of(model.policy.order, answers, y))
    error = float(losses(model.decider()(answers), y, model.target).mean())
    return error, _points(p[1:] for p in points)


def _draw(risks: dict[str, Risks]) -> Figure:
    figure = Figure((7.5, 4), layout="constrained")
    axes = figure.subplots()
    for name, (_, points) in risks.items():
        axes.plot(*points[points[:, 0] <= 0.5].T, label=name)
    axes.set(xlabel="Traces rejected", ylabel="Error among accepted traces", xlim=(0, 0.5))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    figure.legend(loc="outside right center", frameon=False)
    return figure
