"""Yearly sunspots (sections 3.1 and 3.2): error against training time and ensemble size.

As in the paper, Q is the number of networks in an ensemble, and the ARV (average relative
variance) is the mean squared error divided by the variance of the record. The "1/Q law" says that
an ensemble's squared error is a straight line in 1/Q, which an `Extrapolation` describes.
"""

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

# The customary split of this benchmark: train on 1700 to 1920, and test on 1921 to 1955.
FIRST_YEAR = 1700
LAST_TRAINING_YEAR = 1920
LAST_YEAR = 1955
LAGS = 12  # a year's count is predicted from those of so many years before it
VARIANCE = 1535  # of the whole record, by custom
EPOCHS = (50, 100, 200, 400, 800, 1600)  # the stopping times that are compared
_PLOTTED_SIZES = (1, 2, 4, 10, 20)  # values of Q
_TRAINING_ROWS = LAST_TRAINING_YEAR - FIRST_YEAR + 1 - LAGS
_CANDIDATES = tuple(product((1, 4, 8, 12), (0.0, 0.1)))  # (recurrent steps, noise) to choose from
_CYCLE_YEARS = 11  # are left out of a bag together, since neighbouring rows share their lags
_TRAINING_PERIOD = f"{FIRST_YEAR}-{LAST_TRAINING_YEAR}"
_TEST_PERIOD = f"{LAST_TRAINING_YEAR + 1}-{LAST_YEAR}"


class Study(NamedTuple):
    """The chosen settings, and how they did. Each list has an entry for each of EPOCHS."""

    chosen: EnsembleRegressor
    stop: int  # the position in EPOCHS of the best stopping time, out of bag
    out_of_bag: list[Extrapolation]
    test: list[Extrapolation]
    test_residuals: list[Floats]  # each is [networks, test years]


def read_series(path: Path | None) -> Floats:
    """Return the counts of 1700 to 1955, from a table of years and counts or from statsmodels."""
    table = _bundled_table() if path is None else _read_table(path)
    counts = {int(year): count for year, count in table if np.isfinite(year)}
    years = range(FIRST_YEAR, LAST_YEAR + 1)
    for year in years:
        if year not in counts or not 0 <= counts[year] < np.inf:
            raise InputError(
                f"{path} has no count for {year}. It needs {FIRST_YEAR} to {LAST_YEAR}."
            )
    return np.array([counts[year] for year in years])


def run(series: Floats, seed: int = 0, members: int = 40) -> Findings:
    """Predict the yearly counts from earlier ones, and from their roots. Draw figures 1 and 2."""
    lags = np.lib.stride_tricks.sliding_window_view(series[:-1], LAGS)
    y = series[LAGS:]
    studies = {
        "counts": run_study(lags, y, members, seed),
        "roots": run_study(lags**0.5, y, members, seed),
    }
    table = {"counts, linear": [np.nan, _linear_arv(lags, y)]}
    notes = [
        f"ARV is the mean squared error over {VARIANCE}. "
        f"Q = {members} is measured; other sizes follow by the 1/Q law."
    ]
    for name, study in studies.items():
        laws = (study.out_of_bag[study.stop], study.test[study.stop])
        for size in (1, members, np.inf):
            table[f"{name}, Q = {size}"] = [law.at(size) / VARIANCE for law in laws]
        notes.append(
            f"Chosen out of bag on {_TRAINING_PERIOD} for {name}: recurrent_steps "
            f"{study.chosen.recurrent_steps}, noise {study.chosen.noise}, "
            f"{EPOCHS[study.stop]} epochs."
        )
    figures = {
        "sunspots-figure-1": _draw_against_time(studies["counts"]),
        "sunspots-figure-2": _draw_against_size(studies["counts"]),
    }
    return Findings(
        notes=notes, header=["ARV", "out of bag", _TEST_PERIOD], table=table, figures=figures
    )


def run_study(lags: Floats, y: Floats, members: int, seed: int) -> Study:
    """Choose the settings and the stopping time out of bag, and only then open the test years.

    `lags` [years, LAGS] has the inputs from which each count in `y` [years] is predicted.
    """
    train_lags, test_lags = np.split(lags, [_TRAINING_ROWS])
    train_y, test_y = np.split(y, [_TRAINING_ROWS])
    cycles = np.arange(_TRAINING_ROWS) // _CYCLE_YEARS
    candidates = [
        _ensemble(steps, noise, members, seed).fit(train_lags, train_y, groups=cycles)
        for steps, noise in _CANDIDATES
    ]
    chosen = min(candidates, key=lambda candidate: extrapolate(candidate).loss)
    out_of_bag = training_curve(chosen, train_lags, train_y, EPOCHS, groups=cycles)
    stop = int(np.argmin([law.loss for law in out_of_bag]))
    # As in the paper, these networks share their rows and differ in their initial weights.
    ensembles = [
        clone(chosen).set_params(bootstrap=False, epochs=epochs).fit(train_lags, train_y)
        for epochs in EPOCHS
    ]
    test = [extrapolate(ensemble, test_lags, test_y) for ensemble in ensembles]
    residuals: list[Floats] = [
        network_answers(ensemble, test_lags)[:, 0, :, 0] - test_y for ensemble in ensembles
    ]
    return Study(chosen, stop, out_of_bag, test, residuals)


def _bundled_table() -> Floats:
    """Return the record that comes with statsmodels, as rows of (year, count)."""
    try:
        from statsmodels.datasets import sunspots
    except ImportError:
        raise MissingExtraError("Without a file of sunspots, this", "sunspots") from None
    return np.asarray(sunspots.load().data.to_numpy())


def _read_table(path: Path) -> Floats:
    """Return the first two columns of a file, as rows of (year, count)."""
    sheet = Sheet.read(path, ReadOptions(), ())
    if sheet.block.width < 2:
        raise InputError(f"{path} needs two columns: the year, then the count.")
    return np.column_stack([sheet.numbers(name) for name in sheet.source.names[:2]])


def _ensemble(steps: int, noise: float, members: int, seed: int) -> EnsembleRegressor:
    """Return an unfitted ensemble of networks with four hidden units and recurrent `steps`."""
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


def _linear_arv(lags: Floats, y: Floats) -> float:
    """Return the ARV on the test years of a linear model that is fitted to the training years."""
    linear = LinearRegression().fit(lags[:_TRAINING_ROWS], y[:_TRAINING_ROWS])
    residuals = linear.predict(lags[_TRAINING_ROWS:]) - y[_TRAINING_ROWS:]
    return float(np.square(residuals).mean() / VARIANCE)


def _draw_against_time(study: Study) -> Figure:
    """Draw the ARV against the epochs for each Q, both out of bag and on the test years."""
    figure = Figure((9, 3.8), layout="constrained")
    panels = figure.subplots(1, 2, sharey=True)
    curves = {
        f"Out of bag, {_TRAINING_PERIOD}": study.out_of_bag,
        f"Test, {_TEST_PERIOD}": study.test,
    }
    for axes, (title, laws) in zip(panels, curves.items(), strict=True):
        for size in (*_PLOTTED_SIZES, np.inf):
            errors = [law.at(size) / VARIANCE for law in laws]
            axes.semilogx(EPOCHS, errors, "k--" if size == np.inf else ".-", label=f"Q = {size}")
        axes.axvline(EPOCHS[study.stop], color="#9aa3ad", linewidth=1, label="chosen")
        axes.set(title=title, xlabel="Epochs")
        axes.set_xticks(EPOCHS, map(str, EPOCHS))
        axes.minorticks_off()
    panels[0].set_ylabel("ARV")
    handles, labels = panels[0].get_legend_handles_labels()
    figure.legend(handles, labels, loc="outside right center", frameon=False)
    return figure


def _draw_against_size(study: Study) -> Figure:
    """Draw the test ARV against 1/Q, at the chosen stopping time and at a neighbouring one.

    The dots are measured on disjoint groups of networks, and the lines are the 1/Q law.
    """
    figure = Figure((6, 3.8), layout="constrained")
    axes = figure.subplots()
    earlier_stop = max(study.stop - 1, 0)
    for stop in (earlier_stop, earlier_stop + 1):
        residuals = study.test_residuals[stop]
        sizes = np.array([size for size in _PLOTTED_SIZES if size <= len(residuals)])
        measured = [_arv_of_groups(residuals, size) for size in sizes]
        line_ends = study.test[stop].at(np.array([np.inf, 1])) / VARIANCE
        (line,) = axes.plot([0, 1], line_ends, label=f"{EPOCHS[stop]} epochs")
        axes.plot(1 / sizes, measured, "o", color=line.get_color())
    axes.set(xlabel="1 / Q", ylabel="ARV on the test years", xlim=(0, None))
    axes.legend(frameon=False)
    return figure


def _arv_of_groups(residuals: Floats, size: int) -> float:
    """Return the mean ARV of disjoint ensembles of `size`, from residuals [networks, years]."""
    n_networks, n_years = residuals.shape
    n_groups = n_networks // size
    grouped = residuals[: n_groups * size].reshape(n_groups, size, n_years)
    return float(np.square(grouped.mean(axis=1)).mean() / VARIANCE)
