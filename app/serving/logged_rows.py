"""The latest cases in a model's log that have a stored row and an outcome, to calibrate on."""

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterator
from operator import attrgetter
from typing import Any, NamedTuple

import numpy as np
import scipy

from demur.app.registry import latest_decisions, logged_versions
from demur.app.registry.database import Database
from demur.app.registry.decisions import kept_values, stored_rows
from demur.app.registry.logged_versions import VersionMetadata
from demur.core.deciding.rule import GROUPS
from demur.core.kernels.decision import LOW_CONF
from demur.core.model import Model
from demur.core.tasks.target import Label

_MOST_ROWS = 10_000  # as many as a rule keeps the answers of
_MOST_CELLS = 5_000_000  # and fewer if they are wide, which bounds the memory for them
_SIGNIFICANCE = 0.01  # at which outcomes are found to come more often for some answers than others
_COLUMNS = ("at", "rule", "reason", "outcome", "key", "fingerprint", "is_repeat", "content", "kept")


class LoggedCase(NamedTuple):
    """A logged decision on a row or a group, with its outcome."""

    version: int
    number: int
    at: float
    identity: Hashable  # equal for the decisions of several versions on one case
    is_group: bool
    rejected: bool
    records: list[dict[str, Any]]  # its rows, each with any further columns that the log kept
    label: Label


def latest_cases(database: Database, name: str, model: Model) -> list[LoggedCase]:
    """Return the latest cases that `model` can read, oldest first, whichever version decided them.

    Each comes once, however often it was retried or tried on other versions.
    """
    with database.reading() as connection:
        versions = logged_versions.of_model(connection, name)
    by_version = [
        _cases_of_version(database, name, number, version.metadata)
        for number, version in versions.items()
        if version.has_rows and _suits(model, version.metadata)
    ]
    room = min(_MOST_ROWS, _MOST_CELLS // len(model.schema.names))
    deciding_versions: dict[Hashable, int] = {}
    cases = []
    for case in heapq.merge(*by_version, key=attrgetter("at"), reverse=True):
        is_trial = deciding_versions.setdefault(case.identity, case.version) != case.version
        is_lost_class = model.target.classes and model.target.find(case.label) is None
        if is_trial or is_lost_class:
            continue
        cases.append(case)
        room -= len(case.records)
        if room <= 0:
            break
    return sorted(cases, key=attrgetter("at", "number"))


def _suits(model: Model, logged: VersionMetadata) -> bool:
    """Say whether a version logged every input of a model, and outcomes of the same task."""
    has_inputs = set(model.schema.input_names) <= set(logged.columns)
    return has_inputs and logged.target.task == model.target.task


def _cases_of_version(
    database: Database, name: str, version: int, metadata: VersionMetadata
) -> Iterator[LoggedCase]:
    """Yield one version's cases that have a stored row and an outcome, newest first."""
    for decision in latest_decisions.newest_first(database, name, version, _COLUMNS, labelled=True):
        if decision.outcome is None or decision.content is None or decision.is_repeat:
            continue
        kept = kept_values(decision)
        label = metadata.classes[int(decision.outcome)] if metadata.classes else decision.outcome
        yield LoggedCase(
            version=version,
            number=decision.number,
            at=decision.at,
            identity=(decision.key, decision.fingerprint or decision.content),
            is_group=decision.rule == GROUPS,
            rejected=decision.reason >= LOW_CONF,
            records=[
                kept | dict(zip(metadata.columns, values, strict=True))
                for values in stored_rows(decision)
            ],
            label=label,
        )


def fair_sample(database: Database, name: str, cases: list[LoggedCase]) -> list[LoggedCase]:
    """Thin the cases out until rejections have the share that they had among the decisions.

    Outcomes often come mostly for accepted rows. A threshold that was set on those would accept
    the others too, with no evidence on them.
    """
    numbers_by_version = defaultdict(list)
    for case in cases:
        numbers_by_version[case.version].append(case.number)
    counts = np.zeros((2, 2), np.int64)  # accepted and rejected ones: with an outcome, and without
    for version, numbers in numbers_by_version.items():
        by_rejection = latest_decisions.outcomes_by_rejection(
            database, name, version, min(numbers), max(numbers)
        )
        for rejected, (decisions, known) in by_rejection.items():
            counts[int(rejected)] += (known, decisions - known)
    if scipy.stats.fisher_exact(counts).pvalue >= _SIGNIFICANCE:
        return cases
    shares_known = counts[:, 0] / counts.sum(axis=1)
    draws = np.random.default_rng(0).random(len(cases))
    return [
        case
        for case, draw in zip(cases, draws, strict=True)
        if draw * shares_known[int(case.rejected)] < shares_known.min()
    ]
