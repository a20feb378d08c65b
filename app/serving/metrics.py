"""Prometheus metrics. With PROMETHEUS_MULTIPROC_DIR set, they add up over the workers."""

import os
from collections.abc import Iterable, Iterator
from functools import cache
from typing import Any

import numpy as np
import prometheus_client as prometheus
from prometheus_client import multiprocess
from prometheus_client.core import GaugeMetricFamily

from demur.app.registry.versions import Version
from demur.app.schemas.monitor import MonitorReport
from demur.core.arrays import Ints
from demur.core.ensembles.base import BLEND
from demur.core.model import Model
from demur.core.router import deciding_rule
from demur.core.tasks.decision import REASONS, UNCERTIFIED, Decision

_REGISTRY = prometheus.CollectorRegistry()
_VERSION_LABELS = ["model", "version"]
# In seconds, from a one-row request to a large file.
_LATENCY_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_NAMED_COLUMNS = 20  # of those that have drifted, since each is a series of its own

_LATENCY = prometheus.Histogram(
    "demur_request_seconds",
    "Time to answer.",
    ["route", "status"],
    buckets=_LATENCY_BUCKETS,
    registry=_REGISTRY,
)
_ROWS = prometheus.Counter("demur_rows", "Rows decided.", _VERSION_LABELS, registry=_REGISTRY)
_WINS = prometheus.Counter(
    "demur_wins",
    "Accepted rows, by who answered.",
    [*_VERSION_LABELS, "ensemble"],
    registry=_REGISTRY,
)
_REJECTIONS = prometheus.Counter(
    "demur_rejections",
    "Rejected rows, by reason.",
    [*_VERSION_LABELS, "reason"],
    registry=_REGISTRY,
)
NOT_LOGGED = prometheus.Counter(
    "demur_not_logged", "Decisions that got no id.", ["model", "reason"], registry=_REGISTRY
)

# The gauges that have one value from each live version's monitor, with their descriptions.
_MONITOR_GAUGES = {
    "promise_broken": "1 if outcomes have proved a promise broken.",
    "promise_holding": "1 if enough outcomes agree with the promise.",
    "promised_error": "The certified or expected error among accepted rows.",
    "accepted_error": "The error among accepted rows that have an outcome.",
    "accepted_error_lower": "The lower end of its 95% range.",
    "accepted_error_upper": "The upper end of its 95% range.",
    "audited_error": "The error among audited rows.",
    "interval_coverage": "The share of outcomes inside their interval.",
    "outcome_share": "The share of logged decisions that have an outcome.",
    "drifted_columns": "How many columns have drifted in the latest rows.",
}


@cache
def latency(route: str, status: int) -> Any:
    """Return the histogram of the times that one route takes to answer with one status.

    `route` is a route's name, never a client's path, which keeps the labels few.
    """
    return _LATENCY.labels(route, str(status))


class ModelMetrics:
    """The counters of one version, looked up once so that a request need not find them by label."""

    def __init__(self, name: str, number: int, model: Model) -> None:
        """Find a counter for each possible winner, and for each reason to reject."""
        winners = list(model.policy.order)
        if model.policy.strategy == "weighted":
            winners.append(BLEND)
        self._rows = _ROWS.labels(name, number)
        self._wins = {
            rank: _WINS.labels(name, number, winner) for rank, winner in enumerate(winners)
        }
        never_counted = [None, "ultimate"]
        if not model.has_situations:
            never_counted.append(UNCERTIFIED)
        self._rejections = {
            position: _REJECTIONS.labels(name, number, reason)
            for position, reason in enumerate(REASONS)
            if reason not in never_counted
        }

    def count(self, decision: Decision) -> None:
        """Count a decision on single rows: all of them, and each by its winner or its reason."""
        rejected = decision.rejected
        self._rows.inc(len(rejected))
        if len(rejected) != 1:
            _count_each(self._wins, decision.winner_index[~rejected])
            _count_each(self._rejections, decision.reason_index[rejected])
        elif rejected.item():  # a single row is common, and is counted faster without arrays
            self._rejections[decision.reason_index.item()].inc()
        else:
            self._wins[decision.winner_index.item()].inc()


def _count_each(counters: dict[int, prometheus.Counter], keys: Ints) -> None:
    """Raise each counter by the number of times that its key occurs in `keys`."""
    for key, count in enumerate(np.bincount(keys).tolist()):
        if count:
            counters[key].inc(count)


def exposition(live: Iterable[Version], reports: Iterable[MonitorReport]) -> bytes:
    """Return the text of /metrics: the counters, and gauges of the live versions and reports."""
    gauges = _LiveVersionCollector(live, reports)
    return prometheus.generate_latest(_counters()) + prometheus.generate_latest(gauges)


def _counters() -> Any:
    """Return a collector of all workers' counters, or of this process's if it is the only one."""
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return _REGISTRY
    return multiprocess.MultiProcessCollector(None)  # type: ignore[no-untyped-call]


class _LiveVersionCollector:
    """Gauges that are made afresh for each scrape, so that all workers give the same values."""

    def __init__(self, live: Iterable[Version], reports: Iterable[MonitorReport]) -> None:
        """Take the live versions, and the monitor's reports on them."""
        self._live = live
        self._reports = reports

    def collect(self) -> Iterator[GaugeMetricFamily]:
        """Yield all the gauges. Prometheus's client calls this."""
        yield from _version_gauges(self._live)
        yield from _monitor_gauges(self._reports)


def _version_gauges(live: Iterable[Version]) -> list[GaugeMetricFamily]:
    """Return the gauges of which versions are live, and of what is expected of them."""
    version = GaugeMetricFamily("demur_live_version", "The live version.", labels=["model"])
    reject_rate = GaugeMetricFamily(
        "demur_expected_reject_rate", "The share that it should reject.", labels=_VERSION_LABELS
    )
    work_saved = GaugeMetricFamily(
        "demur_expected_work_saved", "The share that its cascade spares.", labels=_VERSION_LABELS
    )
    for name, number, model in live:
        version.add_metric([name], number)
        if model.quality is not None:
            for labels, rate in _expected_reject_rates(model):
                labels |= {"model": name, "version": str(number)}
                reject_rate.add_sample(reject_rate.name, labels, rate)
            work_saved.add_metric([name, str(number)], model.work_saved or 0)
    return [version, reject_rate, work_saved]


def _expected_reject_rates(model: Model) -> Iterator[tuple[dict[str, str], float]]:
    """Yield the rate that each situation should have, with its label. Untied rows have no label."""
    for situation_rule in model.row_rules:
        name, may_accept = deciding_rule(model.rules, situation_rule.name)
        labels: dict[str, str] = {"situation": situation_rule.name} if model.has_situations else {}
        if not may_accept:
            yield labels, 1.0
        elif quality := model.rules[name].quality:
            yield labels, quality.reject_rate


def _monitor_gauges(reports: Iterable[MonitorReport]) -> list[GaugeMetricFamily]:
    """Return the gauges of the monitor's reports. A figure that is not known has no sample."""
    gauges = {
        name: GaugeMetricFamily(f"demur_{name}", description, labels=_VERSION_LABELS)
        for name, description in _MONITOR_GAUGES.items()
    }
    misses = GaugeMetricFamily(
        "demur_miss_rate",
        "The share of a class that is missed.",
        labels=[*_VERSION_LABELS, "class"],
    )
    distances = GaugeMetricFamily(
        "demur_drift_distance",
        "Of each column that has drifted.",
        labels=[*_VERSION_LABELS, "column"],
    )
    for report in reports:
        labels = [report.model, str(report.version)]
        for name, value in _monitor_values(report).items():
            if value is not None:
                gauges[name].add_metric(labels, float(value))
        for key, missed in report.misses.items():
            if missed.estimate is not None:
                misses.add_metric([*labels, key], missed.estimate)
        drifted = [column for column in report.drift if column.drifted]
        for column in drifted[:_NAMED_COLUMNS]:
            distances.add_metric([*labels, column.column], column.distance or 0)
    return [*gauges.values(), misses, distances]


def _monitor_values(report: MonitorReport) -> dict[str, float | None]:
    """Return a report's value for each of `_MONITOR_GAUGES`, or None where it has none."""
    error, coverage = report.accepted_error, report.interval_coverage
    drifted_columns = sum(column.drifted for column in report.drift)
    return {
        "promise_broken": report.status == "broken",
        "promise_holding": report.status == "holding",
        "promised_error": error.promised,
        "accepted_error": error.estimate,
        "accepted_error_lower": error.lower,
        "accepted_error_upper": error.upper,
        "audited_error": report.audits.estimate,
        "interval_coverage": coverage.estimate if coverage else None,
        "outcome_share": report.decisions.share,
        "drifted_columns": drifted_columns if report.drift else None,
    }
