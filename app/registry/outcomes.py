"""Give true outcomes, and the verdicts of audits, to the logged decisions of their cases."""

import hashlib
import math
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar

import sqlalchemy as sa

from demur.app.errors import ConflictError
from demur.app.registry import labels, logged_versions, outcome_uploads
from demur.app.registry.bulk import taking_turns
from demur.app.registry.cases import Case, CaseFinder, Decided, Scope, case_named
from demur.app.registry.database import Database
from demur.app.registry.decisions import DecisionId
from demur.app.registry.labels import Change, Labels
from demur.app.registry.logged_versions import LoggedVersion
from demur.app.registry.outcome_uploads import Source
from demur.core.data import cells
from demur.core.errors import InputError
from demur.core.tasks import Regression
from demur.core.tasks.target import Label, Target

_LISTED = 100  # enough unknown or ambiguous ones to find the cause, in a reply that stays short
_LARGEST_VALUE = 1e100  # its square is still far from overflowing
_FEWEST_IN_A_FILE = 50  # fewer outcomes may well be all the same as last time, and yet be new
_ALL_DECISIONS = Scope()

Item = TypeVar("Item")
Effect = Literal["recorded", "corrected", "unchanged"]  # what an outcome did to its case
Match = Case | Literal["unknown", "ambiguous", "without_label"]  # its case, or why it has none


class _NewOutcome(NamedTuple):
    """What one decision is to get."""

    label: float
    is_repeat: bool  # an earlier decision of its version counts for its case
    row: int  # of the request, from 1


class Outcome(NamedTuple):
    """A true label as a caller sent it, for the decision with this id, or else with this key."""

    decision_id: str | None
    key: str | None
    label: Label | None  # None is passed over


def encode_label(label: Label, target: Target) -> float:
    """Return a label as it is stored: the value, or the position of its class."""
    if isinstance(target, Regression):
        number = cells.as_number(label)
        if number is None or not abs(number) < _LARGEST_VALUE:
            raise InputError(f"The label must be a number, not {cells.quoted(label)}.")
        return number
    position = target.find(label)
    if position is None:
        raise InputError(f"The label must be one of {target.listed}, not {cells.quoted(label)}.")
    return position


def targets_of(connection: sa.Connection, model: str) -> dict[int, Target]:
    """Return the target of each version that has logged decisions, oldest first, or refuse."""
    versions = _logged_versions(connection, model)
    return {number: version.metadata.target for number, version in versions.items()}


def _logged_versions(connection: sa.Connection, model: str) -> dict[int, LoggedVersion]:
    """Return the versions that have logged decisions, by number. Refuse if there are none."""
    versions = logged_versions.of_model(connection, model)
    if not versions:
        raise ConflictError(
            f"{model!r} has logged no decisions to give outcomes to. A prediction is logged after "
            f"`demur log on {model}`."
        )
    return versions


def record(
    database: Database,
    model: str,
    outcomes: Sequence[Outcome],
    source: Source,
    scope: Scope = _ALL_DECISIONS,
) -> dict[str, Any]:
    """Give each outcome to every decision of its case, and return how many had each effect.

    One bad label refuses them all. Of two outcomes for one case, the later counts, and the earlier
    is `repeated`. An outcome is `unknown` if the log has no case for it, and `ambiguous` if its key
    could mean several within `scope`. Neither is stored.
    """
    digest = hashlib.sha256(repr((scope, list(map(tuple, outcomes)))).encode()).hexdigest()
    sent_before = None
    with database.reading() as connection:
        versions = _logged_versions(connection, model)
        if len(outcomes) >= _FEWEST_IN_A_FILE:
            sent_before = outcome_uploads.first_sent(connection, model, digest)
    matcher = _Matcher(database, model, versions)
    matches = matcher.match(outcomes, scope, sent_before or math.inf)
    new_outcomes = _encode(outcomes, matches, matcher.targets)

    upload_id = None
    effects: Counter[str] = Counter()
    if new_outcomes:
        case_count = len({new.row for new in new_outcomes.values()})
        upload = outcome_uploads.add(database, model, source, digest, case_count, new_outcomes)
        effects = _count_effects(new_outcomes, _store(database, model, upload, new_outcomes))
        upload_id = outcome_uploads.id_text(upload)

    unmatched: dict[str, list[str | None]] = defaultdict(list)
    for outcome, match in zip(outcomes, matches, strict=True):
        if isinstance(match, str):
            unmatched[match].append(outcome.decision_id or outcome.key)
    return {
        "model": model,
        "upload_id": upload_id,
        "recorded": effects["recorded"],
        "corrected": effects["corrected"],
        "unchanged": effects["unchanged"],
        "repeated": len(outcomes) - sum(map(len, unmatched.values())) - effects.total(),
        "without_label": len(unmatched["without_label"]),
        "unknown": len(unmatched["unknown"]),
        "unknown_ids": unmatched["unknown"][:_LISTED],
        "ambiguous": len(unmatched["ambiguous"]),
        "ambiguous_keys": list(dict.fromkeys(unmatched["ambiguous"]))[:_LISTED],
    }


class _Matcher:
    """Finds the cases that a request's outcomes name, in short transactions."""

    def __init__(
        self, database: Database, model: str, versions: Mapping[int, LoggedVersion]
    ) -> None:
        """Look in the log of `model`, whose logged versions are `versions`, by number."""
        self._database = database
        self._finder = partial(CaseFinder, model=model, versions=versions)
        self.targets = {number: version.metadata.target for number, version in versions.items()}

    def match(self, outcomes: Sequence[Outcome], scope: Scope, sent_before: float) -> list[Match]:
        """Return each outcome's case, or why it has none. `sent_before` is as in `case_named`."""
        labelled = [outcome for outcome in outcomes if outcome.label is not None]
        by_id = self._cases_by_id([outcome.decision_id for outcome in labelled])
        by_key = self._cases_by_key([key for text, key, _ in labelled if not text], scope)
        matches: list[Match] = []
        for decision_id, key, label in outcomes:
            if label is None:
                matches.append("without_label")
            elif decision_id:
                matches.append(by_id.get(decision_id, "unknown"))
            elif cases := by_key.get(key or ""):
                case = case_named(cases, partial(self._has_label, label), sent_before)
                matches.append(case or "ambiguous")
            else:
                matches.append("unknown")
        return matches

    def _cases_by_id(self, texts: Sequence[str | None]) -> dict[str, Case]:
        """Return the case of each of these ids that is well formed and in the log."""
        ids_by_version: dict[int, set[DecisionId]] = defaultdict(set)
        for text in texts:
            if decision_id := DecisionId.parse(text or ""):
                ids_by_version[decision_id.version].add(decision_id)
        decisions: list[Decided] = []
        for version, ids in ids_by_version.items():
            for chunk in _chunks(sorted(ids)):
                with self._database.reading() as connection:
                    decisions += self._finder(connection).decisions(version, set(chunk))
        cases = {decided.id: [decided] for decided in decisions}
        hashed = [decided for decided in decisions if decided.fingerprint is not None]
        hashed.sort(key=lambda decided: (decided.key, decided.fingerprint))
        for neighbours in _chunks(hashed):
            with self._database.reading() as connection:
                cases |= self._finder(connection).of_decisions(neighbours)
        return {str(decision_id): case for decision_id, case in cases.items()}

    def _cases_by_key(self, keys: Sequence[str | None], scope: Scope) -> dict[str, list[Case]]:
        """Return each key's cases that have a decision within `scope`, oldest first."""
        by_key = {}
        for chunk in _chunks([key for key in dict.fromkeys(keys) if key]):
            with self._database.reading() as connection:
                all_cases = self._finder(connection).of_keys(chunk)
            for key, cases in all_cases.items():
                by_key[key] = [case for case in cases if any(map(scope.covers, case))]
        return by_key

    def _has_label(self, label: Label, case: Case) -> bool:
        """Say whether a case has this label as its outcome already."""
        decision = next(decided for decided in case if decided.outcome is not None)
        try:
            return decision.outcome == encode_label(label, self.targets[decision.id.version])
        except InputError:
            return False


def _chunks(items: list[Item]) -> Iterator[list[Item]]:
    """Yield a list in parts, each of which is short enough for one transaction."""
    for start in range(0, len(items), labels.CHUNK):
        yield items[start : start + labels.CHUNK]


def _encode(
    outcomes: Sequence[Outcome], matches: Sequence[Match], targets: Mapping[int, Target]
) -> dict[DecisionId, _NewOutcome]:
    """Return what each decision of the matched cases is to get, or name a bad label."""
    new_outcomes = {}
    for row, (outcome, case) in enumerate(zip(outcomes, matches, strict=True), 1):
        if isinstance(case, str) or outcome.label is None:
            continue
        try:
            by_version = _encode_for_case(outcome.label, case, targets)
        except InputError as error:
            raise InputError(f"Outcome {row}: {error} None was recorded.") from None
        counted_versions = set()
        for decision in case:
            version = decision.id.version
            if version in by_version:
                is_repeat = version in counted_versions
                new_outcomes[decision.id] = _NewOutcome(by_version[version], is_repeat, row)
                counted_versions.add(version)
    return new_outcomes


def _encode_for_case(label: Label, case: Case, targets: Mapping[int, Target]) -> dict[int, float]:
    """Return a label as each version that decided a case stores it, by the version's number.

    A version that has no such label is left out. The label is refused if that is all of them.
    """
    by_version = {}
    refusals = []
    for version in {decision.id.version for decision in case}:
        try:
            by_version[version] = float(encode_label(label, targets[version]))
        except InputError as error:
            refusals.append(error)
    if not by_version:
        raise refusals[0]
    return by_version


def _store(
    database: Database, model: str, upload: int, new_outcomes: Mapping[DecisionId, _NewOutcome]
) -> dict[DecisionId, Change]:
    """Store an upload's outcomes in short transactions, and return each decision's change."""

    def relabel(decision_id: DecisionId, old: Labels) -> Labels:
        """Give a decision its new outcome, unless a restore has put another in its place."""
        new = new_outcomes.get(decision_id)
        return old.with_outcome(upload, new.label, new.is_repeat) if new else old

    numbers_by_version = defaultdict(list)
    for _, version, number in new_outcomes:
        numbers_by_version[version].append(number)
    changes = {}
    for version, numbers in numbers_by_version.items():
        for chunk in _chunks(sorted(numbers)):
            with taking_turns(database) as connection:
                changes.update(labels.change(connection, model, version, chunk, relabel))
    return changes


def _count_effects(
    new_outcomes: Mapping[DecisionId, _NewOutcome], changes: Mapping[DecisionId, Change]
) -> Counter[str]:
    """Count the outcomes by their effect on their cases. Reaching a repeat is nothing new."""
    effects: dict[int, Effect] = {}  # by the row of the request
    for decision_id, new in new_outcomes.items():
        if decision_id not in changes:  # it has expired since it was looked up
            continue
        earlier_label = changes[decision_id].before.outcome
        effects.setdefault(new.row, "unchanged")
        if earlier_label not in (None, new.label):
            effects[new.row] = "corrected"
        elif earlier_label is None and not new.is_repeat and effects[new.row] == "unchanged":
            effects[new.row] = "recorded"
    return Counter(effects.values())


def record_verdict(
    connection: sa.Connection, model: str, audited: DecisionId, label: float
) -> None:
    """Give an audit's encoded verdict to the decision that counts for the audited one's case."""
    versions = logged_versions.of_model(connection, model)
    if audited.version not in versions:
        return
    finder = CaseFinder(connection, model, versions)
    case = finder.of_decisions(finder.decisions(audited.version, [audited])).get(audited)
    if case is None:
        return
    first = next(decided.id for decided in case if decided.id.version == audited.version)

    def relabel(decision_id: DecisionId, old: Labels) -> Labels:
        """Give that decision the verdict, and not another whose id has the same number."""
        return old._replace(verdict=label) if decision_id == first else old

    labels.change(connection, model, audited.version, [first.number], relabel)
