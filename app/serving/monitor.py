"""Report whether a version keeps the promise of each rule, and whether its input has drifted."""

from collections.abc import Mapping
from typing import Literal

import sqlalchemy as sa

from demur.app.registry import logged_versions, tallies
from demur.app.registry.database import Database, timestamp
from demur.app.registry.logged_versions import UNNAMED_RULE
from demur.app.registry.tallies import Periods
from demur.app.schemas.monitor import ColumnDrift, DriftWindow, MonitorReport, RuleReport, Status
from demur.app.serving.coverage import audit_shortfall, blind_spots
from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.monitor_slices import SliceCounts, count_by
from demur.app.serving.rule_monitor import RuleCounts, RuleMonitor, promises_by_figure
from demur.app.serving.traffic import MICROSECONDS, blocks_of
from demur.core.analysis.drift import FEWEST_ROWS, measure_drift
from demur.core.arrays import Ints
from demur.core.data.histograms import Histograms, rows_in
from demur.core.data.schema import Schema
from demur.core.model import Model

_WORST_FIRST: tuple[Status, ...] = ("broken", "unknown", "holding")
_RARE = 0.05  # of the answers; a rule that gives fewer may never get enough outcomes to be judged
_SHIFTS: dict[int, Literal["higher", "lower"]] = {1: "higher", -1: "lower"}  # by the direction


def report(database: Database, loaded: LoadedModel, by: str | None = None) -> MonitorReport:
    """Return the monitor's report on a version, from the counts that the registry has stored.

    `by` names a column of the log, by whose values the latest decisions are sliced too.
    """
    model = loaded.model
    slices = {} if by is None else count_by(database, loaded, by)
    for name in model.rules:  # before the transaction, which on SQLite holds up the writers
        loaded.promises(name)
    with database.reading() as connection:
        periods_by_rule = tallies.periods_by_rule(connection, loaded.name, loaded.number)
        counts = _read_counts(connection, loaded, periods_by_rule, slices)
        window = tallies.window(connection, loaded.name, loaded.number)
        versions = tallies.versions_seen(connection, loaded.name)
    all_periods = tallies.merge(periods_by_rule.values())
    drift_checks = {hour: period.get(tallies.DRIFTED) for hour, period in all_periods.items()}
    reports = {}
    for name, of_rule in counts.items():
        rule_monitor = RuleMonitor(model.target, model.rule_named(name), loaded.promises(name))
        reports[name] = rule_monitor.report(of_rule, drift_checks)
    in_use = _rules_in_use(reports)
    status, notes = _overall_status_and_notes(in_use)
    if any(report.decisions.logged for report in in_use.values()):
        audited = any(report.audits.status == "holding" for report in in_use.values())
        unseen = blind_spots(all_periods, audited)
        if unseen and status == "holding":
            status, notes = "unknown", unseen
        else:
            notes = [*notes, *unseen]
        notes = list(dict.fromkeys([*notes, *audit_shortfall(all_periods)]))
    main_rule = next(iter(in_use))
    summary = reports[main_rule].model_copy(update={"status": status, "notes": notes})
    drift, drift_window = _drift(model, window)
    return MonitorReport(
        **dict(summary),
        model=loaded.name,
        version=loaded.number,
        task=model.target.task,
        rule=main_rule,
        by=by,
        rules=reports,
        drift=drift,
        drift_window=drift_window,
        versions=versions,
    )


def _read_counts(
    connection: sa.Connection,
    loaded: LoadedModel,
    periods_by_rule: Mapping[str, Periods],
    slices_by_rule: Mapping[str, SliceCounts],
) -> dict[str, RuleCounts]:
    """Return the counts of each rule that a version has or has decided under, its row rule first.

    A model with no figures for groups has no such rule, but can still be asked to decide on them.
    """
    row_rule = loaded.model.row_rule.name
    entry = logged_versions.find(connection, loaded.name, loaded.number)
    issued = {name: rule.issued for name, rule in entry.rules.items()} if entry else {}
    names = dict.fromkeys([row_rule, *loaded.model.rules, *issued, *periods_by_rule])
    names.pop(UNNAMED_RULE, None)
    counts = {}
    for name in names:
        stored_names = [name, UNNAMED_RULE] if name == row_rule else [name]
        sequences = {
            figure: tallies.sequence(connection, loaded.name, loaded.number, stored_names, figure)
            for figure in promises_by_figure(loaded.promises(name))
        }
        counts[name] = RuleCounts(
            logged=sum(issued.get(stored, 0) for stored in stored_names),
            periods=tallies.merge(periods_by_rule.get(stored, {}) for stored in stored_names),
            sequences=sequences,
            slices=slices_by_rule.get(name, {}),
        )
    return counts


def _rules_in_use(reports: Mapping[str, RuleReport]) -> dict[str, RuleReport]:
    """Return the reports, in their order, that a version's status rests on.

    They are those of the rules that have logged decisions, since only those can get outcomes.
    With nothing logged it is the first rule that has decided at all, or else the very first.
    """
    logged = {name: report for name, report in reports.items() if report.decisions.logged}
    if logged:
        return logged
    have_decided = [name for name, report in reports.items() if report.reject_rate.rows]
    name = have_decided[0] if have_decided else next(iter(reports))
    return {name: reports[name]}


def _overall_status_and_notes(reports: Mapping[str, RuleReport]) -> tuple[Status, list[str]]:
    """Return the worst status of some rules, and all their notes, with the worst rule's first.

    A rule that gives few of the answers, and shows no sign of trouble, does not set the status.
    """
    if len(reports) == 1:
        (only,) = reports.values()
        return only.status, only.notes
    all_answers = sum(map(_answers_given, reports.values()))

    def precedence(name: str) -> tuple[bool, int]:
        """Return what sorts the rule that sets the status first."""
        report = reports[name]
        is_rare = _answers_given(report) < _RARE * all_answers
        return is_rare and not _shows_trouble(report), _WORST_FIRST.index(report.status)

    names = sorted(reports, key=precedence)
    notes = [f"Rule {name!r}: {note}" for name in names for note in reports[name].notes]
    return reports[names[0]].status, notes


def _answers_given(report: RuleReport) -> float:
    """Return how many of a rule's decisions were accepted."""
    return report.reject_rate.rows * (1 - (report.reject_rate.estimate or 0))


def _shows_trouble(report: RuleReport) -> bool:
    """Say whether a rule is broken, or its observed error lies above its limit."""
    error = report.accepted_error
    is_above = error.limit is not None and (error.estimate or 0) > error.limit
    return report.status == "broken" or is_above


def _drift(model: Model, window: Ints) -> tuple[list[ColumnDrift], DriftWindow]:
    """Return each watched column's drift in a version's stored window, and what that holds."""
    if model.histograms is None:
        note = "This version has no reference for drift. Train it with this release to get one."
        return [], DriftWindow(rows=0, until=None, note=note)
    blocks = blocks_of(model, window)
    counts = blocks[:, 1:].sum(axis=0)
    rows = rows_in(counts)
    until = timestamp(blocks[-1, 0] / MICROSECONDS) if rows else None
    if rows < FEWEST_ROWS:  # figures of fewer would come close to showing a row
        columns = [_not_judged(name) for name in model.histograms.names(model.schema)]
        note = f"Drift is judged from {FEWEST_ROWS} rows on."
        return columns, DriftWindow(rows=rows, until=until, note=note)
    columns = _measure_columns(model.histograms, model.schema, counts)
    return columns, DriftWindow(rows=rows, until=until, note=None)


def _not_judged(column: str) -> ColumnDrift:
    """Return the entry of a column that has had too few rows to be judged."""
    return ColumnDrift(
        column=column,
        drifted=False,
        distance=None,
        shift=None,
        missing_in_training=None,
        missing=None,
    )


def _measure_columns(training: Histograms, schema: Schema, counts: Ints) -> list[ColumnDrift]:
    """Compare live rows' counts with training. Drifted columns come first, then the furthest."""
    drift = measure_drift(training, schema, counts)
    missing_in_training, missing = drift.missing
    columns = [
        ColumnDrift(
            column=name,
            drifted=bool(drift.drifted[position]),
            distance=float(drift.distance[position]),
            shift=_SHIFTS.get(int(drift.direction[position])) if drift.drifted[position] else None,
            missing_in_training=float(missing_in_training[position]),
            missing=float(missing[position]),
        )
        for position, name in enumerate(training.names(schema))
    ]
    return sorted(columns, key=lambda column: (not column.drifted, -(column.distance or 0)))
