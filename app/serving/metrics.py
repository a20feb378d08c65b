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
from demur.core.deciding.decision import REASONS, Decision
from demur.core.ensembles.base import BLEND
from demur.core.model import Model

_REGISTRY = prometheus.CollectorRegistry()
_BUCKETS = (0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10)
_LATENCY = prometheus.Histogram(
    "demur_request_seconds",
    "Time to answer.",
    ["route", "status"],
    buckets=_BUCKETS,
    registry=_REGISTRY,
)
_ROWS = prometheus.Counter("demur_rows", "Rows decided.", ["model"], registry=_REGISTRY)
_WINS = prometheus.Counter(
    "demur_wins", "Accepted rows, by who answered.", ["model", "ensemble"], registry=_REGISTRY
)
_REJECTIONS = prometheus.Counter(
    "demur_rejections", "Rejected rows, by reason.", ["model", "reason"], registry=_REGISTRY
)


@cache
def latency(route: str, status: int) -> Any:
    """`route` is a route's name, never a client's path, which keeps the labels few."""
    return _LATENCY.labels(route, str(status))


class ModelMetrics:
    def __init__(self, name: str, model: Model) -> None:
        winners = model.policy.order + (BLEND,) * (model.policy.strategy == "weighted")
        self._rows = _ROWS.labels(name)
        self._wins = [_WINS.labels(name, winner) for winner in winners]
        self._rejections = {
            place: _REJECTIONS.labels(name, reason)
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

    def __init__(self, live: Iterable[Version]) -> None:
        self._live = live

    def collect(self) -> Iterator[GaugeMetricFamily]:
        version = GaugeMetricFamily("demur_live_version", "The live version.", labels=["model"])
        expected = GaugeMetricFamily(
            "demur_expected_reject_rate", "The share that it should reject.", labels=["model"]
        )
        saved = GaugeMetricFamily(
            "demur_expected_work_saved", "The share that its cascade spares.", labels=["model"]
        )
        for name, number, model in self._live:
            version.add_metric([name], number)
            if model.quality is not None:
                expected.add_metric([name], model.quality.reject_rate)
                saved.add_metric([name], model.work_saved or 0)
        yield from (version, expected, saved)


def _counters() -> Any:
    if "PROMETHEUS_MULTIPROC_DIR" not in os.environ:
        return _REGISTRY
    return multiprocess.MultiProcessCollector(None)  # type: ignore[no-untyped-call]


def exposition(live: Iterable[Version]) -> bytes:
    gauges = _LiveVersionCollector(live)
    return prometheus.generate_latest(_counters()) + prometheus.generate_latest(gauges)


def observed(model: str) -> tuple[int, int]:
    """How many rows a model has decided since the service started, and how many it rejected."""
    totals = {"demur_rows_total": 0.0, "demur_rejections_total": 0.0}
    for family in _counters().collect():
        for sample in family.samples:
            if sample.name in totals and sample.labels["model"] == model:
                totals[sample.name] += sample.value
    return int(totals["demur_rows_total"]), int(totals["demur_rejections_total"])
