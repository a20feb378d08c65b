"""Yearly sunspots (sections 3.1 and 3.2): error against training time and ensemble size."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from matplotlib.figure import Figure
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

from demur.app.experiments.findings import Findings
from demur.app.tables.read_options import ReadOptions
from demur.app.tables.sheet import Sheet
from demur.core.analysis.members import Extrapolation, extrapolate
from demur.core.analysis.variance import network_answers, training_curve
from demur.core.arrays import Floats
from demur.core.errors import InputError, MissingExtraError
from demur.core.estimators.ensemble import EnsembleRegressor

FIRST, LAST_TRAINED, LAST, LAGS = 1700, 1920, 1955, 12
VARIANCE = 1535  # of the whole record, by custom
EPOCHS = (50, 100, 200, 400, 800, 1600)
_SIZES = (1, 2, 4, 10, 20)
_TRAINED = LAST_TRAINED - FIRST + 1 - LAGS  # rows
_CANDIDATES = tuple(product((1, 4, 8, 12), (0.0, 0.1)))  # recurrent steps, and noise
_CYCLE = 11  # years that are left out together, since neighbouring rows share their lags


class Study(NamedTuple):
    chosen: EnsembleRegressor
    stop: int  # a place in EPOCHS
    validation: list[Extrapolation]
    test: list[Extrapolation]
    errors: list[Floats]  # [networks, test years], after each of EPOCHS


def read_series(path: Path | None) -> Floats:
    """The counts of 1700 to 1955, from a table of years and counts, or from statsmodels."""
    if path is None:
        try:
            from statsmodels.datasets import sunspots
        except ImportError:
            raise MissingExtraError("Without a file of sunspots, this", "sunspots") from None
        table = sunspots.load().data.to_numpy()
    else:
        sheet = Sheet.read(path, ReadOptions(), ())
        if sheet.block.width < 2:
            raise InputError(f"{path} needs two columns: the year, then the count.")
        table = np.column_stack([sheet.numbers(name) for name in sheet.source.names[:2]])
    counts = {int(year): count for year, count in table if np.isfinite(year)}
    for year in range(FIRST, LAST + 1):
        if not 0 <= counts.get(year, -1) < np.inf:
            raise InputError(f"{path} has no count for {year}. It needs {FIRST} to {LAST}.")
    return np.array([counts[year] for year in range(FIRST, LAST + 1)])


def _ensemble(steps: int, noise: float, members: int, seed: int) -> EnsembleRegressor:
    return EnsembleRegressor(
        representation="scaled",
        hidden=(4,),
        activation="logistic",
        recurrent_steps=steps,
        noise=noise,
        weight_decay=0,
        column_decay=0,
        epochs=400,
        batch_size=32,
        learning_rate=0.02,
        n_members=members,
        random_state=seed,
    )


def study(lags: Floats, y: Floats, members: int, seed: int) -> Study:
    """Choose the settings and the stopping time out of bag, and only then open the test years."""
    (lags, new), (y, truth) = np.split(lags, [_TRAINED]), np.split(y, [_TRAINED])
    cycles = np.arange(_TRAINED) // _CYCLE
    candidates = [_ensemble(steps, noise, members, seed) for steps, noise in _CANDIDATES]
    chosen = min(candidates, key=lambda one: extrapolate(one.fit(lags, y, groups=cycles)).loss)
    validation = training_curve(chosen, lags, y, EPOCHS, groups=cycles)
    stop = int(np.argmin([law.loss for law in validation]))
    # As in the paper, these networks share their rows and differ in their initial weights.
    fits = [clone(chosen).set_params(bootstrap=False, epochs=time).fit(lags, y) for time in EPOCHS]
    test = [extrapolate(one, new, truth) for one in fits]
    errors: list[Floats] = [network_answers(one, new)[:, 0, :, 0] - truth for one in fits]
    return Study(chosen, stop, validation, test, errors)


def run(series: Floats, seed: int = 0, members: int = 40) -> Findings:
    lags, y = np.lib.stride_tricks.sliding_window_view(series[:-1], LAGS), series[LAGS:]
    studies = {"counts": study(lags, y, members, seed), "roots": study(lags**0.5, y, members, seed)}
    linear = LinearRegression().fit(lags[:_TRAINED], y[:_TRAINED]).predict(lags[_TRAINED:])
    table = {"counts, linear": [np.nan, np.square(linear - y[_TRAINED:]).mean() / VARIANCE]}
    notes = [
        f"ARV is the mean squared error over {VARIANCE}. "
        f"Q = {members} is measured; other sizes follow by the 1/Q law."
    ]
    for name, (chosen, stop, validation, test, _) in studies.items():
        for size in (1, members, np.inf):
            laws = (validation[stop], test[stop])
            table[f"{name}, Q = {size}"] = [law.at(size) / VARIANCE for law in laws]
        notes.append(
            f"Chosen out of bag on {FIRST}-{LAST_TRAINED} for {name}: recurrent_steps "
            f"{chosen.recurrent_steps}, noise {chosen.noise}, {EPOCHS[stop]} epochs."
        )
    figures = {
        "sunspots-figure-1": _against_time(studies["counts"]),
        "sunspots-figure-2": _against_size(studies["counts"]),
    }
    return Findings(notes, ["ARV", "out of bag", f"{LAST_TRAINED + 1}-{LAST}"], table, figures)


def _against_time(found: Study) -> Figure:
    _, stop, validation, test, _ = found
    figure = Figure((9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    titles = (f"Out of bag, {FIRST}-{LAST_TRAINED}", f"Test, {LAST_TRAINED + 1}-{LAST}")
    for axes, curve, title in zip(panels, (validation, test), titles, strict=True):
        for size in (*_SIZES, np.inf):
            errors = [law.at(size) / VARIANCE for law in curve]
            axes.semilogx(EPOCHS, errors, "k--" if size == np.inf else ".-", label=f"Q = {size}")
        axes.axvline(EPOCHS[stop], color="#9aa3ad", linewidth=1, label="chosen")
        axes.set(title=title, xlabel="Epochs")
        axes.set_xticks(EPOCHS, map(str, EPOCHS))
        axes.minorticks_off()
    panels[0].set_ylabel("ARV")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def _against_size(found: Study) -> Figure:
    """Dots are measured on disjoint groups of networks; lines are the law."""
    figure = Figure((6, 3.8), layout="constrained")
    axes = figure.subplots()
    for k in (found.stop - 1, found.stop) if found.stop else (0, 1):
        each = found.errors[k]
        sizes = np.array([size for size in _SIZES if size <= len(each)])
        groups = [each[: len(each) // q * q].reshape(-1, q, each.shape[1]) for q in sizes]
        measured = [np.square(group.mean(axis=1)).mean() / VARIANCE for group in groups]
        ends = found.test[k].at(np.array([np.inf, 1])) / VARIANCE
        (line,) = axes.plot([0, 1], ends, label=f"{EPOCHS[k]} epochs")
        axes.plot(1 / sizes, measured, "o", color=line.get_color())
    axes.set(xlabel="1 / Q", ylabel="ARV on the test years", xlim=(0, None))
    axes.legend(frameon=False)
    return figure
