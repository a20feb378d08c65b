"""Work out which logged decisions are about the same case, and which case a key names.

An outcome is a fact about a *case*, such as one application. A case may be decided several times:
a request is retried, or a candidate is tried on last month's rows. Decisions are about the same
case if they have the same key and the same inputs. A decision with no key is a case by itself.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import sqlalchemy as sa

from demur.app.registry import decision_logs, tables
from demur.app.registry.bulk import select_many, through_index
from demur.app.registry.decisions import BARE_COLUMNS, DecisionId, id_of, with_id_numbers
from demur.app.registry.labels import latest_upload
from demur.app.registry.logged_versions import LoggedVersion
from demur.core.data.cells import DAY
from demur.core.deciding.rule import GROUPS

# After this long, a version that gets the same inputs again is deciding a new case. It lets
# Friday's job be retried on Monday, and a customer be scored every week.
_RETRY_SECONDS = 5 * DAY
# The inputs of versions that read different columns cannot be compared. Their decisions are taken
# for one case only if one caller asked for both within this time.
_TRIAL_SECONDS = DAY

_COLUMNS = (
    *("token", "version", "number", "moved_from", "rule", "outcome_history"),
    *("at", "key", "caller", "fingerprint", "answer", "score", "outcome"),
)

Unit = Literal["row", "group"]


class Decided(NamedTuple):
    """What is needed of a logged decision to find its case."""

    id: DecisionId
    unit: Unit  # what was decided on
    upload: int | None  # that gave it its outcome
    at: float
    key: str | None
    caller: str | None
    fingerprint: int | None  # of its inputs, if they were hashed
    answer: float | None
    score: float | None
    outcome: float | None

    @property
    def inputs(self) -> Hashable:
        """What is equal for equal inputs. With no fingerprint, the answer stands for them."""
        if self.fingerprint is None:
            return self.unit, self.id.version, self.answer, self.score
        return self.unit, self.fingerprint


Case = list[Decided]  # oldest first


class Scope(NamedTuple):
    """Which decisions a request's keys refer to. By default it is all of them."""

    caller: str | None = None  # the name of the API key that asked
    version: int | None = None
    unit: Unit | None = None
    decided_after: float = -math.inf
    decided_before: float = math.inf

    def covers(self, decision: Decided) -> bool:
        """Say whether a decision is one of them."""
        return (
            self.caller in (None, decision.caller)
            and self.version in (None, decision.id.version)
            and self.unit in (None, decision.unit)
            and self.decided_after <= decision.at < self.decided_before
        )


class CaseFinder:
    """Looks up the cases of one model's decisions that have not expired."""

    def __init__(
        self, connection: sa.Connection, model: str, versions: Mapping[int, LoggedVersion]
    ) -> None:
        """Look in the log of `model`, whose logged versions are `versions`, by number."""
        self._connection = connection
        self._model = model
        self._versions = versions
        self._cutoff = decision_logs.settings_of(connection, model).cutoff
        held = sa.select(*(BARE_COLUMNS[name] for name in _COLUMNS)).where(
            BARE_COLUMNS["model"] == model, BARE_COLUMNS["at"] > self._cutoff
        )
        self._by_key = held.select_from(
            through_index(connection, tables.decisions, "ix_decisions_model_key_fingerprint")
        )

    def of_keys(self, keys: list[str]) -> dict[str, list[Case]]:
        """Return the cases that have each of these keys, oldest first."""
        by_key: dict[str, list[Decided]] = defaultdict(list)
        for decision in self._with_keys(self._by_key, keys):
            assert decision.key is not None
            by_key[decision.key].append(decision)
        return {key: self._split(decisions) for key, decisions in by_key.items()}

    def decisions(self, version: int, ids: Collection[DecisionId]) -> list[Decided]:
        """Return those of a version's decisions that have these ids."""
        numbers = [decision_id.number for decision_id in ids]
        rows = with_id_numbers(self._connection, self._model, version, _COLUMNS, numbers)
        held = [_as_decided(row) for row in rows if row.at > self._cutoff]
        return [decision for decision in held if decision.id in ids and version in self._versions]

    def of_decisions(self, decisions: Sequence[Decided]) -> dict[DecisionId, Case]:
        """Return the case of each of these decisions, as far as equal fingerprints show it."""
        cases = {decision.id: [decision] for decision in decisions}
        twins: dict[tuple[str | None, int | None], list[Decided]] = {
            (decision.key, decision.fingerprint): []
            for decision in decisions
            if decision.fingerprint is not None
        }
        if not twins:
            return cases
        # The range spares reading all the decisions of a key that very many share.
        fingerprints = [fingerprint or 0 for _, fingerprint in twins]
        query = self._by_key.where(
            BARE_COLUMNS["fingerprint"].between(min(fingerprints), max(fingerprints))
        )
        for decision in self._with_keys(query, list({key for key, _ in twins})):
            if (decision.key, decision.fingerprint) in twins:
                twins[decision.key, decision.fingerprint].append(decision)
        for same_inputs in twins.values():
            for case in self._split(same_inputs):
                cases.update((decision.id, case) for decision in case if decision.id in cases)
        return cases

    def retries_of(self, version: int, ids: Collection[DecisionId]) -> list[list[DecisionId]]:
        """Return a version's decisions, oldest first, for each of these whose case has several."""
        cases = self.of_decisions(self.decisions(version, ids)).values()
        by_case = {
            tuple(decided.id for decided in case if decided.id.version == version) for case in cases
        }
        return [list(retries) for retries in by_case if len(retries) > 1]

    def _with_keys(self, query: sa.Select[Any], keys: list[Any]) -> list[Decided]:
        """Return the decisions of a query that have any of these keys."""
        rows = select_many(self._connection, query, BARE_COLUMNS["key"], keys)
        # A version that is not among them has logged its first decision just now.
        return [_as_decided(row) for row in rows if row.version in self._versions]

    def _split(self, decisions: Iterable[Decided]) -> list[Case]:
        """Sort decisions that share a key into their cases, oldest first."""
        cases: list[Case] = []
        latest_by_inputs: dict[Hashable, Case] = {}
        for decision in sorted(decisions, key=lambda decided: (decided.at, decided.id.number)):
            case = latest_by_inputs.get(decision.inputs)
            if case is None and self._is_trial_of_latest(decision, cases):
                case = cases[-1]
            elif case is None or _is_long_after(decision, case):
                case = []
                cases.append(case)
            case.append(decision)
            latest_by_inputs[decision.inputs] = case
        return cases

    def _is_trial_of_latest(self, decision: Decided, cases: Sequence[Case]) -> bool:
        """Say whether a decision is about the latest case, though their inputs cannot be compared.

        That case must be the key's only recent one, and must not have had an outcome by itself.
        """
        recent = [case for case in cases[-2:] if decision.at - case[-1].at < _TRIAL_SECONDS]
        if len(recent) != 1 or recent[0] is not cases[-1]:
            return False
        last = cases[-1][-1]
        if (last.caller, last.unit, last.upload) != (
            decision.caller,
            decision.unit,
            decision.upload,
        ):
            return False
        return not any(self._are_comparable(decision, earlier) for earlier in cases[-1])

    def _are_comparable(self, first: Decided, second: Decided) -> bool:
        """Say whether two decisions would have equal `inputs` if they were on the same row."""
        if first.id.version == second.id.version:
            return True
        if first.fingerprint is None or second.fingerprint is None:
            return False
        return self._columns_read[first.id.version] == self._columns_read[second.id.version]

    @cached_property
    def _columns_read(self) -> dict[int, set[tuple[str, bool]]]:
        """Each version's columns, with whether it reads them as numbers."""
        return {
            number: set(zip(version.metadata.columns, version.metadata.numeric, strict=True))
            for number, version in self._versions.items()
        }


def _as_decided(row: Any) -> Decided:
    """Return a decision whose `_COLUMNS` have been read."""
    _, _, _, _, rule, history, *rest = row
    return Decided(id_of(row), "group" if rule == GROUPS else "row", latest_upload(history), *rest)


def _is_long_after(decision: Decided, case: Case) -> bool:
    """Say whether a decision's version last decided on a case too long ago for this to retry it."""
    for earlier in reversed(case):
        if earlier.id.version == decision.id.version:
            return decision.at - earlier.at > _RETRY_SECONDS
    return False


def case_named(
    cases: Sequence[Case], has_label: Callable[[Case], bool], sent_before: float
) -> Case | None:
    """Return which of a key's cases an outcome is for, or None if that would be a guess.

    One of several is clear only where one caller asks about the same subject again and again, and
    all but the latest case have their outcomes. `has_label` says whether a case has this very
    outcome already. `sent_before` is when the same file was first sent, or infinity.
    """
    *earlier, latest = cases
    if not earlier:
        return latest
    askers = [{(decision.caller, decision.unit) for decision in case} for case in cases]
    if not set.intersection(*askers) or not all(map(_has_outcome, earlier)):
        return None
    if _has_outcome(latest):  # another label might correct any of them
        return latest if has_label(latest) else None
    first = latest[0]
    earlier_versions = {decision.id.version for case in earlier for decision in case}
    if first.at > sent_before and first.id.version in earlier_versions:
        return None  # it looks like last month's file, sent again
    return latest


def _has_outcome(case: Case) -> bool:
    """Say whether any decision of a case has an outcome."""
    return any(decision.outcome is not None for decision in case)
