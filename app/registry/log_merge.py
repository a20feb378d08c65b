"""Merge a backup's log of one version (the source) into the log that a registry has (the target).

Either may have decisions and outcomes that the other lacks, as when Monday's backup was restored
and served before Friday's was found. The target gains what it lacks, and loses nothing. A decision
whose number is taken there is *moved* to the end, and keeps its id.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import sqlalchemy as sa

from demur.app.registry import decision_logs, labels, logged_versions, outcome_uploads, tallies
from demur.app.registry import tables as t
from demur.app.registry.bulk import insert_many, select_many
from demur.app.registry.cases import CaseFinder
from demur.app.registry.decisions import DecisionId, id_of, with_id_numbers
from demur.app.registry.labels import CHUNK, NO_LABELS, Labels
from demur.app.registry.tallies import Tallies, Tally, TallyKey
from demur.core.kernels.decision import LOW_CONF

_DECISION = t.decisions.c
_UPLOAD = t.outcome_uploads.c


class Uploads(NamedTuple):
    """What two registries know together of one model's uploads of outcomes."""

    times: dict[int, float]  # by id
    withdrawn: set[int]
    news: set[int]  # those that only the source has had, or has withdrawn

    @classmethod
    def of(cls, source: sa.Connection, target: sa.Connection, model: str) -> "Uploads":
        """Compare the uploads of the two, before any is copied."""
        query = sa.select(_UPLOAD.id, _UPLOAD.at, _UPLOAD.withdrawn_at.is_not(None))
        query = query.filter_by(model=model)
        in_source, in_target = set(source.execute(query)), set(target.execute(query))
        times = {upload: at for upload, at, _ in in_source | in_target}
        withdrawn = {upload for upload, _, is_withdrawn in in_source | in_target if is_withdrawn}
        return cls(times, withdrawn, news={upload for upload, _, _ in in_source - in_target})


@dataclass(frozen=True)
class LogMerge:
    """The merge of one version's log, which both registries have, inside a restore."""

    source: sa.Connection
    target: sa.Connection
    model: str
    version: int

    def run(self, uploads: Uploads) -> None:
        """Give the target the decisions, outcomes and verdicts that it lacks, and count them."""
        id_numbers = self._add_decisions(self._lacking_numbers())
        id_numbers |= self._numbers_with_verdicts()
        for upload in uploads.news:
            id_numbers.update(
                outcome_uploads.reached(self.source, self.model, upload, self.version)
            )
        merged = [self._merge_labels(chunk, uploads) for chunk in _chunks(sorted(id_numbers))]
        counted: set[DecisionId] = set()  # so that a case of many retries is gone through once
        for decision_ids in merged:
            counted |= self._count_cases_once(decision_ids - counted, uploads)

    @property
    def _of_version(self) -> sa.ColumnElement[bool]:
        """The condition that a decision is this version's."""
        return sa.and_(_DECISION.model == self.model, _DECISION.version == self.version)

    def _entry(self, connection: sa.Connection) -> sa.Row[Any]:
        """Return the version's row of `logged_versions` in one of the two registries."""
        query = sa.select(t.logged_versions).filter_by(model=self.model, version=self.version)
        return connection.execute(query).one()

    def _lacking_numbers(self) -> list[int]:
        """Return the source's numbers, in order, of the decisions that the target never had.

        A log only grows at its end. So where both have a decision at its own number, they agree on
        all before it, and the search ends.
        """
        cutoff = decision_logs.settings_of(self.target, self.model).cutoff
        erased_until = max(self._entry(self.target).erased_until, cutoff)
        columns = ("token", "version", "number", "moved_from", "at")
        newest_first = (
            sa.select(*(_DECISION[name] for name in columns))
            .where(self._of_version, _DECISION.at > erased_until)
            .order_by(_DECISION.number.desc())
        )
        lacking: list[int] = []
        with self.source.execute(newest_first.execution_options(yield_per=CHUNK)) as decisions:
            for page in decisions.partitions():
                id_numbers = [id_of(decision).number for decision in page]
                held = with_id_numbers(self.target, self.model, self.version, columns, id_numbers)
                twins = {id_of(decision): decision for decision in held}
                for decision in page:
                    twin = twins.get(id_of(decision))
                    if twin is None:
                        lacking.append(decision.number)
                    elif twin.moved_from is None and decision.moved_from is None:
                        return lacking[::-1]
        return lacking[::-1]

    def _add_decisions(self, source_numbers: list[int]) -> set[int]:
        """Append these decisions without their labels. Return the numbers in their ids."""
        id_numbers = set()
        next_number = self._entry(self.target).issued
        counts: Tallies = {}
        size = 0
        query = sa.select(t.decisions).where(self._of_version)
        for chunk in _chunks(source_numbers):
            decisions = select_many(self.source, query, _DECISION.number, chunk)
            new_rows = []
            for decision in sorted(decisions, key=lambda decision: decision.number):
                id_number = id_of(decision).number
                number = max(next_number, id_number)
                next_number = number + 1
                place = {"number": number, "moved_from": None if number == id_number else id_number}
                new_rows.append(tuple((decision._asdict() | place | NO_LABELS._asdict()).values()))
                size += decision.size
                _count_traffic(counts, decision)
                id_numbers.add(id_number)
            insert_many(self.target, t.decisions, t.decisions.c.keys(), new_rows)
        tallies.add(self.target, self.model, self.version, counts)
        self._grow_entry(counts, next_number, len(source_numbers), size)
        return id_numbers

    def _grow_entry(self, counts: Tallies, next_number: int, rows: int, size: int) -> None:
        """Note in the target's entry that it has gained so many decisions, with these counts."""
        theirs, ours = self._entry(self.source), self._entry(self.target)
        rules = logged_versions.rules_from_json(ours.rules)
        for name, their_rule in logged_versions.rules_from_json(theirs.rules).items():
            rule = rules.get(name, their_rule._replace(issued=0))
            added = sum(
                tally.rows
                for key, tally in counts.items()
                if (key.rule, key.figure) == (name, tallies.LOGGED)
            )
            rules[name] = rule._replace(
                issued=max(rule.issued + added, their_rule.issued),
                kept=list(dict.fromkeys([*rule.kept, *their_rule.kept])),
            )
        entry = t.logged_versions.update().filter_by(model=self.model, version=self.version)
        changes = {
            "issued": max(next_number, theirs.issued),
            "held_rows": ours.held_rows + rows,
            "held_bytes": ours.held_bytes + size,
            "has_rows": ours.has_rows or theirs.has_rows,
            "changed_at": time.time() if rows else ours.changed_at,
            "rules": logged_versions.rules_to_json(rules),
        }
        self.target.execute(entry, changes)

    def _numbers_with_verdicts(self) -> set[int]:
        """Return the id numbers of the source's decisions that have an audit's verdict."""
        id_number = sa.func.coalesce(_DECISION.moved_from, _DECISION.number)
        query = sa.select(id_number).where(self._of_version, _DECISION.verdict.is_not(None))
        return set(self.source.scalars(query))

    def _labels(self, connection: sa.Connection, id_numbers: list[int]) -> dict[DecisionId, Labels]:
        """Return the labels that one of the two registries has for some decisions."""
        columns = (*Labels._fields, "token", "version", "number", "moved_from")
        decisions = with_id_numbers(connection, self.model, self.version, columns, id_numbers)
        return {id_of(row): Labels(*row[: len(Labels._fields)]) for row in decisions}

    def _merge_labels(self, id_numbers: list[int], uploads: Uploads) -> set[DecisionId]:
        """Add the source's labels to those of some decisions, and return their ids."""
        theirs = self._labels(self.source, id_numbers)

        def merged(decision_id: DecisionId, ours: Labels) -> Labels:
            """Return a decision's labels with all that the source knows of it."""
            other = theirs.get(decision_id, NO_LABELS)
            return ours.merged_with(other, uploads.times, uploads.withdrawn)

        return set(labels.change(self.target, self.model, self.version, id_numbers, merged))

    def _count_cases_once(self, decision_ids: set[DecisionId], uploads: Uploads) -> set[DecisionId]:
        """Let the first decision on a case count for all, where each log had decisions on it.

        Return all the decisions on the cases that have several.
        """
        versions = logged_versions.of_model(self.target, self.model)
        cases = CaseFinder(self.target, self.model, versions).retries_of(self.version, decision_ids)
        id_numbers = sorted({decision_id.number for case in cases for decision_id in case})
        by_id: dict[DecisionId, Labels] = {}
        for chunk in _chunks(id_numbers):
            by_id |= self._labels(self.target, chunk)
        for first, *repeats in cases:
            for repeat in repeats:
                known = by_id[repeat]._replace(is_repeat=False)
                by_id[first] = by_id[first].merged_with(known, uploads.times, uploads.withdrawn)
                by_id[repeat] = known._replace(verdict=None, is_repeat=known.outcome is not None)
        for chunk in _chunks(id_numbers):
            labels.change(self.target, self.model, self.version, chunk, by_id.get)
        return {decision_id for case in cases for decision_id in case}


def _count_traffic(counts: Tallies, decision: sa.Row[Any]) -> None:
    """Count a decision as one that was made and logged."""
    hour, rejected = tallies.hour_of(decision.at), float(decision.reason >= LOW_CONF)
    by_figure = {tallies.LOGGED: Tally(1), tallies.REJECTED: Tally(1, rejected, rejected)}
    for figure, tally in by_figure.items():
        tallies.count_into(counts, TallyKey(hour, decision.rule, figure), tally)


def _chunks(numbers: Sequence[int]) -> Iterator[list[int]]:
    """Yield numbers in parts that are short enough for one statement."""
    for start in range(0, len(numbers), CHUNK):
        yield list(numbers[start : start + CHUNK])
