"""Change what logged decisions know of the truth, and keep the monitor's counts in step."""

import struct
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from demur.app.registry import decision_logs, decisions, logged_versions
from demur.app.registry.decisions import DecisionId
from demur.app.registry.outcome_counts import DecisionColumns, Recount

CHUNK = 500  # decisions in one transaction, so that other writers do not wait long

_ENTRY = struct.Struct("<qd")  # of a history: an upload's id, and the label that it gave
_NO_UPLOAD = 0  # stands for the upload of an outcome that has no history
_LONGEST_HISTORY = 16  # entries, so that a file that is sent every day does not fill the disk


class Labels(NamedTuple):
    """The columns of a decision that outcomes and verdicts change."""

    outcome: float | None
    verdict: float | None
    is_repeat: bool  # an earlier decision of its version counts for its case
    outcome_history: bytes | None  # each outcome that it was given and still has, oldest first

    def with_outcome(self, upload: int, label: float, is_repeat: bool) -> "Labels":
        """Return the labels after an upload has given the decision this outcome.

        A repeat stays one, since the decision that counted for it may have expired.
        """
        history = [*self._history(), (upload, label)]
        return Labels(label, self.verdict, self.is_repeat or is_repeat, _packed(history))

    def without_upload(self, upload: int) -> "Labels":
        """Return the labels as they would be if this upload had never been sent."""
        history = [entry for entry in self._history() if entry[0] != upload]
        if not history:
            return Labels(None, self.verdict, False, None)
        _, latest_label = history[-1]
        return Labels(latest_label, self.verdict, self.is_repeat, _packed(history))

    def merged_with(
        self, other: "Labels", times: Mapping[int, float], withdrawn: Collection[int]
    ) -> "Labels":
        """Return the labels with the outcomes that another registry gave the same decision.

        `times` says when each upload came. One that it lacks has expired, and so came first.
        """
        by_upload = dict(other._history()) | dict(self._history())
        standing = [entry for entry in by_upload.items() if entry[0] not in withdrawn]
        history = sorted(standing, key=lambda entry: times.get(entry[0], 0))
        verdict = other.verdict if self.verdict is None else self.verdict
        if not history:
            return NO_LABELS._replace(verdict=verdict)
        _, latest_label = history[-1]
        return Labels(latest_label, verdict, self.is_repeat or other.is_repeat, _packed(history))

    def _history(self) -> list[tuple[int, float]]:
        """Return the upload and the label of each outcome, oldest first."""
        if self.outcome_history:
            return list(_ENTRY.iter_unpack(self.outcome_history))
        return [] if self.outcome is None else [(_NO_UPLOAD, self.outcome)]


NO_LABELS = Labels(None, None, False, None)


class Change(NamedTuple):
    """A decision's labels before and after a change."""

    before: Labels
    after: Labels


def _packed(history: Sequence[tuple[int, float]]) -> bytes:
    """Return a history of outcomes as it is stored. A long one keeps its first and its latest."""
    if len(history) > _LONGEST_HISTORY:
        history = [history[0], *history[1 - _LONGEST_HISTORY :]]
    return b"".join(_ENTRY.pack(*entry) for entry in history)


def latest_upload(history: bytes | None) -> int | None:
    """Return the id of the last upload in a stored history, if there is one."""
    return _ENTRY.unpack(history[-_ENTRY.size :])[0] if history else None


def change(
    connection: sa.Connection,
    model: str,
    version: int,
    numbers: list[int],
    relabel: Callable[[DecisionId, Labels], Labels],
) -> dict[DecisionId, Change]:
    """Give a version's decisions with these numbers in their ids the labels that `relabel` makes.

    Return the change to each one that the log holds. Expired ones are passed over.
    """
    entry = logged_versions.find(connection, model, version, lock=True)
    if entry is None:
        return {}
    changes = {}
    changed_by_rule: dict[str, list[tuple[sa.Row[Any], Labels]]] = defaultdict(list)
    for row in _read_decisions(connection, model, version, numbers):
        decision_id = decisions.id_of(row)
        before = Labels(row.outcome, row.verdict, row.is_repeat, row.outcome_history)
        after = relabel(decision_id, before)
        changes[decision_id] = Change(before, after)
        if after != before:
            changed_by_rule[row.rule].append((row, after))
    for rule_name, changed in sorted(changed_by_rule.items()):
        numbered_labels = [(row.number, *labels) for row, labels in changed]
        decisions.update_each(connection, model, version, Labels._fields, numbered_labels)
        recount = Recount(entry.metadata, rule_name, entry.rules[rule_name])
        recount.replace(*_columns_before_and_after(changed))
        recount.store(connection, model, version)
    return changes


def _read_decisions(
    connection: sa.Connection, model: str, version: int, numbers: list[int]
) -> Sequence[sa.Row[Any]]:
    """Return those of a version's decisions that have these numbers and have not expired.

    Each row begins with the fields of `DecisionColumns`.
    """
    names = (*DecisionColumns._fields, "token", "version", "moved_from", "rule", "outcome_history")
    cutoff = decision_logs.settings_of(connection, model).cutoff
    rows = decisions.with_id_numbers(connection, model, version, names, numbers)
    return [row for row in rows if row.at > cutoff]


def _columns_before_and_after(
    changed: Sequence[tuple[sa.Row[Any], Labels]],
) -> tuple[DecisionColumns, DecisionColumns]:
    """Turn rows from `_read_decisions` into arrays, as they are and with their new labels."""
    width = len(DecisionColumns._fields)
    before = DecisionColumns(*np.array([row[:width] for row, _ in changed], np.float64).T)
    outcome, verdict, is_repeat = np.array(
        [(labels.outcome, labels.verdict, labels.is_repeat) for _, labels in changed], np.float64
    ).T
    return before, before._replace(outcome=outcome, verdict=verdict, is_repeat=is_repeat)
