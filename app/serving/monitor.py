"""Whether a version keeps its promise, and whether its input has drifted, as JSON."""

from typing import Any

import numpy as np

from demur.app.formatting import error as error_text
from demur.app.registry import decisions, tallies
from demur.app.registry.database import Database, timestamp
from demur.app.registry.tallies import Tally
from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.traffic import blocks_of
from demur.core.analysis.drift import FEWEST_ROWS, measure_drift
from demur.core.analysis.promises import Promise, Promises
from demur.core.analysis.sequential import watch
from demur.core.arrays import Floats, Ints
from demur.core.data.histograms import rows_in
from demur.core.deciding.certificate import rows_needed
from demur.core.model import Model
from demur.core.ranges import binomial_range, gamma_range

HOLDING, BROKEN, UNKNOWN = "holding", "broken", "unknown"
_NEARLY_ALL = 0.9  # of the decisions, with an outcome
_SHIFTS = {1: "higher", -1: "lower", 0: None}

Json = dict[str, Any]


def report(database: Database, loaded: LoadedModel) -> Json:
    model, promises, version = loaded.model, loaded.promises, (loaded.name, loaded.number)
    promised = {tallies.ERROR: promises.error, tallies.AUDIT: promises.error}
    promised |= {tallies.miss(position): one for position, one in promises.misses.items()}
    promised[tallies.OUTSIDE] = promises.outside
    with database.reading() as connection:
        periods, window = (
            tallies.periods(connection, *version),
            tallies.window(connection, *version),
        )
        logged, seen = (
            decisions.issued(connection, *version),
            tallies.versions_seen(connection, loaded.name),
        )
        series = {f: tallies.sequence(connection, *version, f) for f in promised if promised[f]}
    totals = tallies.totals(periods)
    found = {
        figure: _estimate(figure, totals[figure], model, promises) for figure in _figures(model)
    }
    for figure, own in found.items():
        own |= _tested(
            own, promised.get(figure), series.get(figure), _spread(figure, model), promises
        )
    with_outcome = totals[tallies.OUTCOME].rows
    share = with_outcome / logged if logged else None
    rate = _estimate(tallies.REJECTED, totals[tallies.REJECTED], model, promises)
    return {
        "model": loaded.name,
        "version": loaded.number,
        "task": "regression" if model.target.regression else "classification",
        **_verdict(model, found, share),
        "decisions": {"logged": logged, "with_outcome": with_outcome, "share": share},
        **_arranged(model, found),
        "reject_rate": {"expected": model.quality and model.quality.reject_rate} | rate,
        **_drift(model, window),
        "history": [_period(hour, own, model, promises) for hour, own in periods.items()],
        "versions": seen,
    }


def _figures(model: Model) -> dict[str, str]:
    """Those that outcomes give, and what each is in words."""
    error = "RMSE" if model.target.regression else "error"
    words = {
        tallies.ERROR: f"The {error} among accepted rows",
        tallies.AUDIT: f"The {error} among audited rows",
    }
    if model.target.regression:
        return words | {tallies.OUTSIDE: "The share of outcomes outside their interval"}
    keys = enumerate(model.target.keys)
    return words | {tallies.miss(k): f"The share of {key!r} rows missed" for k, key in keys}


def _spread(figure: str, model: Model) -> float | None:
    """The unit of a figure that is a root mean square, and None for a share."""
    squared = model.target.regression and figure in (tallies.ERROR, tallies.AUDIT)
    return model.target.spread if squared else None


def _estimate(figure: str, tally: Tally, model: Model, promises: Promises) -> Json:
    """With its 95% range."""
    if not tally.rows:
        return {"estimate": None, "lower": None, "upper": None, "rows": 0}
    mean, rows = max(tally.total / tally.rows, 0), tally.rows / promises.design_effect
    if (spread := _spread(figure, model)) is None:
        values = [mean, *binomial_range(mean, rows)]
    else:  # a few errors show little of their tail, so take at least a normal error's variance
        variance = max(tally.squares / tally.rows / max(mean**2, 1e-300) - 1, 2)
        values = [spread * one**0.5 for one in (mean, *gamma_range(mean, variance, rows))]
    return dict(zip(("estimate", "lower", "upper"), values, strict=True)) | {"rows": tally.rows}


def _tested(
    found: Json, promise: Promise | None, series: Floats | None, spread: float | None, of: Promises
) -> Json:
    """It holds only on enough rows to have shown otherwise, and not while its range is too high."""
    if promise is None or series is None:
        return dict.fromkeys(("promised", "limit", "source", "status", "evidence", "alarm_after"))
    limit = promise.limit if spread is None else (promise.limit / spread) ** 2 / of.largest_loss
    limit = min(max(limit, 1e-6), 1 - 1e-6)
    alarm = watch(series[:, 0], series[:, 1], limit, of.design_effect)
    enough = found["rows"] >= max(rows_needed(limit) * of.design_effect, FEWEST_ROWS)
    holds = enough and found["lower"] <= promise.limit
    return {
        "promised": promise.value,
        "limit": promise.limit,
        "source": promise.source,
        "status": BROKEN if alarm.after else HOLDING if holds else UNKNOWN,
        "evidence": alarm.evidence,
        "alarm_after": alarm.after,
    }


def _arranged(model: Model, found: dict[str, Json]) -> Json:
    coverage = None
    if outside := found.get(tallies.OUTSIDE):
        flipped = {"lower": "upper", "upper": "lower"}
        flipped |= {name: name for name in ("estimate", "promised", "limit")}
        coverage = outside | {
            new: 1 - outside[old] for new, old in flipped.items() if outside.get(old) is not None
        }
    return {
        "accepted_error": found[tallies.ERROR],
        "audits": found[tallies.AUDIT],
        "misses": {key: found[tallies.miss(k)] for k, key in enumerate(model.target.keys)},
        "interval_coverage": coverage,
    }


def _verdict(model: Model, found: dict[str, Json], share: float | None) -> Json:
    """The status, and sentences that say why."""
    broken, open_, words = [], [], _figures(model)
    for figure, own in found.items():
        limit = error_text(own["limit"], _spread(figure, model) is not None)
        needed = figure == tallies.ERROR or (
            own["source"] == "certificate" and figure != tallies.AUDIT
        )
        if own["status"] == BROKEN:
            broken.append(
                f"{words[figure]} rose above {limit}. That showed after {own['alarm_after']:,} "
                "outcomes."
            )
        elif own["status"] == UNKNOWN and own["rows"] and own["lower"] > own["limit"]:
            open_.append(f"{words[figure]} looks higher than {limit}, but that is not yet proved.")
        elif own["status"] == UNKNOWN and needed:
            open_.append(f"{words[figure]} cannot be judged on {own['rows']:,} outcomes.")
    if found[tallies.ERROR]["status"] is None:
        open_.append("This version promises no error. Calibrate it on labelled rows.")
    if share is None:
        open_ = ["This version has logged no decisions, so it can get no outcomes."]
    notes = broken or open_ or ["The outcomes so far agree with the promise."]
    if (
        share
        and share < _NEARLY_ALL
        and found[tallies.AUDIT]["rows"] < found[tallies.ERROR]["rows"]
    ):
        notes.append(
            f"Only {share:.1%} of the decisions have an outcome. Unless those are a random sample, "
            "as audits are, they may mislead."
        )
    return {"status": BROKEN if broken else UNKNOWN if open_ else HOLDING, "notes": notes}


def _drift(model: Model, window: Ints) -> Json:
    reference, blocks = model.histograms, blocks_of(model, window)
    if reference is None:
        note = "This version has no reference for drift. Train it with this release to get one."
        return {"drift": [], "drift_window": {"rows": 0, "until": None, "note": note}}
    counts = blocks[:, 1:].sum(axis=0)
    rows, columns = rows_in(counts), []
    if judged := rows >= FEWEST_ROWS:  # fewer would come close to showing a row
        drift = measure_drift(reference, model.schema, counts)
        shifts = (_SHIFTS[one] for one in np.where(drift.drifted, drift.direction, 0).tolist())
        parts = (drift.drifted.tolist(), drift.distance.tolist(), shifts, *drift.missing.tolist())
        columns = list(zip(*parts, strict=True))
    fields = ("drifted", "distance", "shift", "missing_in_training", "missing")
    names = reference.names(model.schema)
    listed = [
        {"column": name} | dict(zip(fields, own, strict=True))
        for name, own in zip(names, columns or [(False, *[None] * 4)] * len(names), strict=True)
    ]
    return {
        "drift": sorted(listed, key=lambda one: (not one["drifted"], -(one["distance"] or 0))),
        "drift_window": {
            "rows": rows,
            "until": timestamp(blocks[-1, 0] / 1e6) if rows else None,
            "note": None if judged else f"Drift is judged from {FEWEST_ROWS} rows on.",
        },
    }


def _period(hour: int, counted: dict[str, Tally], model: Model, promises: Promises) -> Json:
    found = {
        figure: _estimate(figure, counted.get(figure, Tally()), model, promises)
        for figure in (*_figures(model), tallies.REJECTED)
    }
    drifted = counted.get(tallies.DRIFTED)
    return {
        "from": timestamp(hour * tallies.HOUR),
        **_arranged(model, found),
        "reject_rate": found[tallies.REJECTED],
        "drifted_columns": drifted.total / drifted.rows if drifted else None,
    }
