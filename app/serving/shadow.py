"""A candidate version decides on the live version's rows, on a thread, and answers nobody."""

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from demur.app.errors import NotFoundError
from demur.app.registry import decision_queries, decisions, logged_versions, tallies
from demur.app.registry.bulk import taking_turns
from demur.app.registry.database import Database
from demur.app.registry.decisions import DecisionId
from demur.app.registry.tallies import Tally, TallyKey
from demur.app.schemas.monitor import ComparedVersion, PairedResults, ShadowComparison
from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.scored import Scored
from demur.app.serving.side_columns import SideColumns, identifiers_lacking
from demur.core.analysis.paired import AGREEMENTS, Side, agreement, answer_table, paired_results
from demur.core.arrays import Floats, Ints
from demur.core.data.encoding import encode_records
from demur.core.data.rows import Rows, Translation
from demur.core.deciding.answers import Answers
from demur.core.ensembles.base import AskRemote
from demur.core.errors import MismatchError
from demur.core.model import Model
from demur.core.tasks import Regression, Target

SKIPPED = "skipped"  # is counted beside the kinds of agreement
_MOST_WAITING = 25_000_000  # numbers in waiting rows and their answers, which take 200 MB
_NUMBERS_PER_REQUEST = 200  # what a waiting request's own objects count for
_BYTES_PER_NUMBER = 8
_WRITTEN_ROWS = 2000  # in one transaction, so that other writers do not wait long
_PAIRED_ROWS = 50_000  # the latest outcomes that are compared, which bounds a comparison's time
_SHADOW_COLUMNS = ("shadow", "shadow_answer", "shadow_score", "shadow_rejected")


class _Pairing(NamedTuple):
    """Requests with the same pairing are scored together, and counted together."""

    live: LoadedModel
    candidate: LoadedModel
    pooled: bool  # whether the decisions are on groups


class _Request(NamedTuple):
    """A request that the live version has answered, and that waits for the candidate."""

    pairing: _Pairing
    scored: Scored
    decision_ids: Sequence[str | None]  # one for each decision, None where it was not logged
    identifiers: SideColumns  # those that only the candidate reads


def check_candidate(live: Model, candidate: Model) -> None:
    """Refuse a candidate that has another task, or that needs columns the live version lacks."""
    if live.target.task != candidate.target.task:
        raise MismatchError(
            "One predicts classes and the other a number, so they cannot be paired."
        )
    try:
        live.schema.locate(candidate.schema.of_inputs)
    except MismatchError as error:
        raise MismatchError(
            f"A shadow gets the rows as the live version read them, and this one cannot: {error}"
        ) from None


def _figure(candidate: int, kind: str) -> str:
    """Name the live version's tally of one kind of agreement with the version `candidate`."""
    return f"shadow {candidate} {kind}"


class Shadow:
    """One worker's requests that wait for a candidate. `see` adds them, and `flush` scores them."""

    def __init__(self, database: Database, ask: AskRemote) -> None:
        """Store the results in `database`, and reach remote ensembles through `ask`."""
        self._database = database
        self._ask = ask
        self._waiting: deque[_Request] = deque()
        # What waits is the difference. Only one thread changes each, so requests take no lock.
        self._numbers_added = 0
        self._numbers_taken = 0
        # Decisions that are yet to be tallied as skipped, by the key that `_skip_key` gives.
        self._skipped: Counter[tuple[str, int, int]] = Counter()
        self._flushing = threading.Lock()

    def see(
        self,
        live: LoadedModel,
        candidate: LoadedModel,
        scored: Scored,
        decision_ids: Sequence[str | None],
        side_columns: SideColumns,
        body_size: int,
    ) -> None:
        """Let the decisions in the span of `scored` wait for the candidate, unless it is behind.

        `decision_ids` is empty if they were not logged. The size of the request's body, in bytes,
        stands for the memory that its texts take.
        """
        count = scored.span.stop - scored.span.start
        if self._numbers_added - self._numbers_taken > _MOST_WAITING:
            self._skipped[_skip_key(live, candidate)] += count
        elif count:
            rows = len(scored.pooled.rows) if scored.pooled else count
            self._numbers_added += (
                rows * (live.columns + live.values)
                + _NUMBERS_PER_REQUEST
                + body_size // _BYTES_PER_NUMBER
            )
            pairing = _Pairing(live, candidate, scored.pooled is not None)
            # A shadow that was set while the request was read gets none of its own identifiers.
            identifiers = {
                name: side_columns.get(name, [None] * rows)
                for name in identifiers_lacking(live, candidate)
            }
            ids = decision_ids or [None] * count
            self._waiting.append(_Request(pairing, scored, ids, identifiers))

    def flush(self) -> None:
        """Let the candidates decide on all the waiting requests, and store the results."""
        with self._flushing:
            numbers_added = self._numbers_added
            by_pairing: dict[_Pairing, list[_Request]] = defaultdict(list)
            for _ in range(len(self._waiting)):
                request = self._waiting.popleft()
                by_pairing[request.pairing].append(request)
            failure = None
            for pairing, requests in by_pairing.items():
                try:
                    self._compare(pairing, requests)
                except Exception as error:  # one model's candidate must not cost another's its rows
                    failure = error
            self._numbers_taken = numbers_added
            if failure:
                raise failure

    def _compare(self, pairing: _Pairing, requests: list[_Request]) -> None:
        """Let the candidate decide, tally how the two agree, and log the candidate's answers."""
        live, candidate, _ = pairing
        decision_ids = [text for request in requests for text in request.decision_ids]
        # They count as skipped until the candidate has decided, in case that fails.
        self._skipped[_skip_key(live, candidate)] += len(decision_ids)
        check_candidate(live.model, candidate.model)
        target = live.model.target
        live_table = np.concatenate([request.scored.answer_table(target) for request in requests])
        live_side = Side.of(live_table, target)
        candidate_side = _numbered_as(
            target, candidate.model.target, self._decide(pairing, requests)
        )
        agreements = agreement(live_side, candidate_side)
        rule_names = np.array(
            [name for request in requests for name in request.scored.rule_names()]
        )
        hour = tallies.hour_of(time.time())
        new_tallies = {}
        for rule in np.unique(rule_names).tolist():
            of_rule = rule_names == rule
            for kind, flags in agreements.items():
                key = TallyKey(hour, rule, _figure(candidate.number, kind))
                new_tallies[key] = Tally(int(flags[of_rule].sum()))
        skipped = self._skipped.pop(_skip_key(live, candidate)) - len(decision_ids)
        key = TallyKey(hour, logged_versions.UNNAMED_RULE, _figure(candidate.number, SKIPPED))
        new_tallies[key] = Tally(skipped)
        with self._database.transaction(write=True) as connection:
            tallies.add(connection, live.name, live.number, new_tallies)
        if any(decision_ids):
            self._log(pairing, decision_ids, candidate_side)

    def _decide(self, pairing: _Pairing, requests: list[_Request]) -> Floats:
        """Return the candidate's answer table for the requests' rows, or for the same groups."""
        candidate = pairing.candidate
        rows = Rows.join([request.scored.single_rows() for request in requests])
        groups = _joined_groups(requests)
        identifiers = {
            name: [value for request in requests for value in request.identifiers[name]]
            for name in requests[0].identifiers
        }
        blocks = _translated_blocks(rows, identifiers, pairing)
        answers: Iterable[Answers]
        if groups is None:
            answers = (candidate.answer(block, self._ask, every_ensemble=False) for block in blocks)
        else:  # a group may reach over several blocks, so they are decided on together
            parts = [candidate.model.answers_to_pool(block) for block in blocks]
            answers = [Answers.join(parts)]
        tables = []
        for part in answers:
            _, decision = candidate.model.decide_answers(part, groups)
            tables.append(answer_table(decision, candidate.model.target))
        return np.concatenate(tables)

    def _log(self, pairing: _Pairing, decision_ids: list[str | None], side: Side) -> None:
        """Store the candidate's answers beside those of the live version that were logged."""
        live = pairing.live
        answers, scores = side.answer.tolist(), side.score.tolist()
        changes = []
        for text, answer, score, rejected in zip(
            decision_ids, answers, scores, side.rejected.tolist(), strict=True
        ):
            if decision_id := DecisionId.parse(text or ""):
                changes.append(
                    (decision_id.number, pairing.candidate.number, answer, score, rejected)
                )
        for start in range(0, len(changes), _WRITTEN_ROWS):
            part = changes[start : start + _WRITTEN_ROWS]
            with taking_turns(self._database) as connection:
                logged_versions.find(connection, live.name, live.number, lock=True)
                decisions.update_each(connection, live.name, live.number, _SHADOW_COLUMNS, part)


def _skip_key(live: LoadedModel, candidate: LoadedModel) -> tuple[str, int, int]:
    """Name a pair of versions by their numbers, which keeps neither of them loaded."""
    return live.name, live.number, candidate.number


def _joined_groups(requests: list[_Request]) -> Ints | None:
    """Return a group's number for each row of the requests, or None if they are of single rows.

    No group reaches over two requests, even if both use its name.
    """
    parts = []
    earlier_groups = 0
    for request in requests:
        pooled = request.scored.pooled
        if pooled is None:
            return None
        parts.append(pooled.codes + earlier_groups)
        earlier_groups += len(pooled.members)
    return np.concatenate(parts)


def _translated_blocks(rows: Rows, identifiers: SideColumns, pairing: _Pairing) -> Iterator[Rows]:
    """Yield the live version's rows as the candidate reads them, with its own `identifiers`."""
    live, candidate = pairing.live.model.schema, pairing.candidate.model.schema
    translate = Translation(live, candidate.of_inputs)
    size = pairing.candidate.block_rows
    for start in range(0, len(rows), size):
        block = rows[start : start + size]
        if block.unseen is None and not candidate.identifier_columns:
            cells = np.ascontiguousarray(translate(block.cells))
            has_unknown_text = (cells[:, list(candidate.vocabularies)] < 0).any()
            if not has_unknown_text:
                yield Rows(cells)
                continue
        # Some text is an identifier, or has no code in one of the two, so it is read again.
        records = block.records(live)
        for name, values in identifiers.items():
            for record, value in zip(records, values[start : start + size], strict=True):
                record[name] = value
        yield encode_records(candidate, records)


def _numbered_as(live: Target, candidate: Target, table: Floats) -> Side:
    """Return the candidate's answer table as a side whose classes have the live version's numbers.

    A class that the live version lacks gets -1, which matches none of its answers or outcomes.
    """
    side = Side.of(table, candidate)
    if isinstance(candidate, Regression):
        return side
    positions = [live.find(label) for label in candidate.classes]
    numbers = np.array([-1 if position is None else position for position in positions], np.float64)
    return side._replace(answer=numbers[side.answer.astype(np.int64)])


def results(database: Database, live: LoadedModel, candidate: int) -> ShadowComparison:
    """Compare a version with the version `candidate`, on the traffic that both have decided on.

    The counts cover all of that. The errors and the paired tests rest on the latest outcomes.
    """
    name, target = live.name, live.model.target
    with database.reading() as connection:
        totals = tallies.totals(tallies.periods(connection, name, live.number))
    counts = {kind: totals[_figure(candidate, kind)].rows for kind in AGREEMENTS}
    rows = sum(counts.values())
    if not rows:
        raise NotFoundError(
            f"{name}@{candidate} has scored no rows in the shadow of version {live.number}. "
            f"Run `demur shadow {name}@{candidate}` and wait for traffic, or compare on a file."
        )
    outcomes, live_side, candidate_side = decision_queries.shadowed(
        database, name, live.number, candidate, _PAIRED_ROWS
    )

    def summary(number: int, side: Side, rejected_by_it_alone: int) -> ComparedVersion:
        """Return the reject rate and the error of one of the two versions."""
        return ComparedVersion(
            model=f"{name}@{number}",
            reject_rate=(rejected_by_it_alone + counts["both_reject"]) / rows,
            accepted_error=side.accepted_error(outcomes, target),
        )

    paired = None
    if len(outcomes):
        sides = (live_side, candidate_side)
        paired = PairedResults(**paired_results(sides, outcomes, target, live.model.policy.costs))
    return ShadowComparison(
        rows=rows,
        skipped=totals[_figure(candidate, SKIPPED)].rows,
        task=target.task,
        first=summary(live.number, live_side, counts["only_first_rejects"]),
        second=summary(candidate, candidate_side, counts["only_second_rejects"]),
        counts=counts,
        paired=paired,
    )
