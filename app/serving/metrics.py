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
from demur.core.ensembles.base import BLEND
from demur.core.model import Model
from demur.core.tasks.decision import REASONS, Decision

_REGISTRY = prometheus.CollectorRegistry()
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_LATENCY = prometheus.Histogram(
    "demur_request_seconds",
    "Time to answer.",
    ["route", "status"],
    buckets=_BUCKETS,
    registry=_REGISTRY,
)
_VERSION = ["model", "version"]
_ROWS = prometheus.Counter("demur_rows", "Rows decided.", _VERSION, registry=_REGISTRY)
_WINS = prometheus.Counter(
    "demur_wins", "Accepted rows, by who answered.", [*_VERSION, "ensemble"], registry=_REGISTRY
)
_REJECTIONS = prometheus.Counter(
    "demur_rejections", "Rejected rows, by reason.", [*_VERSION, "reason"], registry=_REGISTRY
)
NOT_LOGGED = prometheus.Counter(
    "demur_not_logged", "Decisions that got no id.", ["model", "reason"], registry=_REGISTRY
)
_MONITORED = {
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
_NAMED_COLUMNS = 20


@cache
def latency(route: str, status: int) -> Any:
    """`route` is a route's name, never a client's path, which keeps the labels few."""
    return _LATENCY.labels(route, str(status))


class ModelMetrics:
    def __init__(self, name: str, number: int, model: Model) -> None:
        winners = model.policy.order + (BLEND,) * (model.policy.strategy == "weighted")
        self._rows = _ROWS.labels(name, number)
        self._wins = [_WINS.labels(name, number, winner) for winner in winners]
        self._rejections = {
            place: _REJECTIONS.labels(name, number, reason)
            for place, reason in enumerate(REASONS)
            if reason not in (None, "ultimate")
        }

    def count(self, decision: Decision) -> None:
        rejected, winners, reasons = decision.rejected, decision.winner_index, decision.reason_index
        self._rows.inc(len(rejected))
        if len(rejected) == 1:
            (
                self._rejections[reasons.item()] if rejected.item() else self._wins[winners.item()]
            ).inc()
            return
        for counters, places in (
            (self._wins, winners[~rejected]),
            (self._rejections, reasons[rejected]),
        ):
            for place, count in enumerate(np.bincount(places).tolist()):
                if count:
                    counters[place].inc(count)


class _LiveVersionCollector:
    """Reads the live versions at each scrape, so that all workers report the same values."""

    def __init__(self, live: Iterable[Version], reports: Iterable[dict[str, Any]]) -> None:
        self._live, self._reports = live, reports

    def collect(self) -> Iterator[GaugeMetricFamily]:
        version = GaugeMetricFamily("demur_live_version", "The live version.", labels=["model"])
        expected = GaugeMetricFamily(
            "demur_expected_reject_rate", "The share that it should reject.", labels=_VERSION
        )
        saved = GaugeMetricFamily(
            "demur_expected_work_saved", "The share that its cascade spares.", labels=_VERSION
        )
        for name, number, model in self._live:
            version.add_metric([name], number)
            if model.quality is not None:
                expected.add_metric([name, str(number)], model.quality.reject_rate)
                saved.add_metric([name, str(number)], model.work_saved or 0)
        yield from (version, expected, saved, *_monitor_gauges(self._reports))


def _monitor_gauges(reports: Iterable[dict[str, Any]]) -> list[GaugeMetricFamily]:
    gauges = {n: GaugeMetricFamily(f"demur_{n}", t, labels=_VERSION) for n, t in _MONITORED.items()}
    misses = GaugeMetricFamily(
        "demur_miss_rate", "The share of a class that is missed.", labels=[*_VERSION, "class"]
    )
    drift = GaugeMetricFamily(
        "demur_drift_distance", "Of each column that has drifted.", labels=[*_VERSION, "column"]
    )
    for report in reports:
        labels, error = [report["model"], str(report["version"])], report["accepted_error"]
        drifted = [one for one in report["drift"] if one["drifted"]]
        values = {
            "promise_broken": report["status"] == "broken",
            "promise_holding": report["status"] == "holding",
            "promised_error": error["promised"],
            "accepted_error": error["estimate"],
            "accepted_error_lower": error["lower"],
            "accepted_error_upper": error["upper"],
            "audited_error": report["audits"]["estimate"],
            "interval_coverage": (report["interval_coverage"] or {}).get("estimate"),
            "outcome_share": report["decisions"]["share"],
            "drifted_columns": len(drifted) if report["drift"] else None,
        }
        for name, value in values.items():
            if value is not None:
                gauges[name].add_metric(labels, float(value))
        for key, own in report["misses"].items():
            if own["rows"]:
                misses.add_metric([*labels, key], own["estimate"])
        for one in drifted[:_NAMED_COLUMNS]:
            drift.add_metric([*labels, one["column"]], one["distance"])
    return [*gauges.values(), misses, drift]


def _counters() -> Any:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return _REGISTRY
    return multiprocess.MultiProcessCollector(None)  # type: ignore[no-untyped-call]


def exposition(live: Iterable[Version], reports: Iterable[dict[str, Any]]) -> bytes:
    """`reports` are the monitor's."""
    gauges = _LiveVersionCollector(live, reports)
    return prometheus.generate_latest(_counters()) + prometheus.generate_latest(gauges)
