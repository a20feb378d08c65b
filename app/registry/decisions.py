"""Write decisions to the log, and give them their ids."""

import hashlib
import re
import secrets
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import orjson
import sqlalchemy as sa

from demur.app.registry import logged_versions, tables, tallies
from demur.app.registry.bulk import Tuples, insert_many, select_many, through_index, update_many
from demur.app.registry.decision_logs import Log
from demur.app.registry.logged_versions import LoggedRule, VersionMetadata
from demur.app.settings import MB
from demur.core.arrays import Floats
from demur.core.data.cells import as_text
from demur.core.deciding.rule import GROUPS

LONGEST_KEY = 200  # characters; keys are indexed, and PostgreSQL limits an index entry's size
_HASHED_DIGITS = 32  # of a longer key's hash, which take the place of its end
_POINT_ZERO = re.compile(r"(-?[0-9]+)\.0+")  # a whole number that was saved as a float
_EXPONENT_FORM = re.compile(r"[1-9](\.[0-9]+)?e\+(0[0-9]|1[0-4])")  # R writes 100000 as 1e+05
_DECISION_BYTES = 100  # what a decision counts for against the cap, beside its key and its row
_TOKEN_BITS = 44  # the eleven hexadecimal digits that an id has for it
# The version's first digit is at most 7, so that its number fits a 32-bit column.
_ID = re.compile(r"d([0-9a-f]{11})([0-7][0-9a-f]{7})([0-9a-f]{12})")

# The columns of a new decision: those that a request's decisions share, and then the others.
_SHARED_COLUMNS = ("model", "version", "token", "at", "caller")
_ANSWER_COLUMNS = ("answer", "score", "lower", "upper", "reason")
_CASE_COLUMNS = ("number", "rule", "key", "fingerprint", "size", "content", "kept")
_NEW_COLUMNS = (*_SHARED_COLUMNS, *_CASE_COLUMNS, *_ANSWER_COLUMNS)

# These name no table, so that a query can say which index it reads them through.
BARE_COLUMNS = {column.name: sa.column(column.name, column.type) for column in tables.decisions.c}

# These statements are built once, because every commit of decisions runs them.
_VERSION = tables.logged_versions.c
_USAGE = sa.select(
    _VERSION.version, _VERSION.issued, _VERSION.held_rows, _VERSION.held_bytes, _VERSION.rules
).where(_VERSION.model == sa.bindparam("name"))
_GROW = (
    tables.logged_versions.update()
    .where(_VERSION.model == sa.bindparam("name"), _VERSION.version == sa.bindparam("number"))
    .values(
        issued=_VERSION.issued + sa.bindparam("rows"),
        held_rows=_VERSION.held_rows + sa.bindparam("rows"),
        held_bytes=_VERSION.held_bytes + sa.bindparam("size"),
        has_rows=_VERSION.has_rows | sa.bindparam("with_rows"),
    )
)


class DecisionId(NamedTuple):
    """What callers know a logged decision by. `str` gives the id as they see it.

    A version numbers its decisions from 0. A restore can make it issue a number again, so the id
    also has a random token, which keeps an earlier id from fitting the later decision. If
    both then come into one log, one is stored under another number, and keeps this one in its id.
    """

    token: int
    version: int
    number: int

    def __str__(self) -> str:
        """Return the id as a letter and 31 hexadecimal digits."""
        return f"{_id_prefix(self.token, self.version)}{self.number:012x}"

    @classmethod
    def parse(cls, text: str) -> "DecisionId | None":
        """Return the id that a text spells, or None if it does not have the form of one."""
        match = _ID.fullmatch(text)
        if match is None:
            return None
        return cls(int(match[1], 16), int(match[2], 16), int(match[3], 16))


def id_of(decision: sa.Row[Any]) -> DecisionId:
    """Return a stored decision's id, from its token, version, number and `moved_from`."""
    number = decision.number if decision.moved_from is None else decision.moved_from
    return DecisionId(decision.token, decision.version, number)


def with_id_numbers(
    connection: sa.Connection, model: str, version: int, columns: Sequence[str], numbers: list[int]
) -> list[sa.Row[Any]]:
    """Return these columns of a version's decisions whose ids have any of these numbers."""
    query = sa.select(*(BARE_COLUMNS[name] for name in columns)).where(
        BARE_COLUMNS["model"] == model, BARE_COLUMNS["version"] == version
    )
    number, moved_from = BARE_COLUMNS["number"], BARE_COLUMNS["moved_from"]
    in_place = query.select_from(sa.text(tables.decisions.name)).where(moved_from.is_(None))
    moved = query.select_from(through_index(connection, tables.decisions, tables.MOVED_INDEX))
    return [
        *select_many(connection, in_place, number, numbers),
        *select_many(connection, moved, moved_from, numbers),
    ]


def _id_prefix(token: int, version: int) -> str:
    """Return all of an id but its number. The letter keeps a spreadsheet from seeing a number."""
    return f"d{token:011x}{version:08x}"


def key_text(value: object) -> str | None:
    """Return a caller's key as it is stored, or None if it is missing or blank.

    17, 17.0, "17.0" and " 17" give the same text. NUL is dropped, since PostgreSQL cannot hold it.
    A key that is too long ends in a hash of the whole, so that it still differs from all others.
    """
    if value is None or value != value:  # only NaN differs from itself
        return None
    text = as_text(value).replace("\0", "").strip()
    if "." in text and (whole_number := _POINT_ZERO.fullmatch(text)):
        text = whole_number[1]
    elif "+" in text and _EXPONENT_FORM.fullmatch(text):
        text = as_text(float(text))
    if len(text) > LONGEST_KEY:
        digest = hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_HASHED_DIGITS]
        text = f"{text[: LONGEST_KEY - _HASHED_DIGITS - 1]}~{digest}"
    return text or None


def stored_rows(decision: sa.Row[Any]) -> list[list[Any]]:
    """Return the values of the rows that a decision was stored with: one, or all of a group's."""
    content: list[Any] = orjson.loads(decision.content)
    return content if decision.rule == GROUPS else [content]


def kept_values(decision: sa.Row[Any]) -> dict[str, str | None]:
    """Return the further columns of its request that a decision was stored with, by name."""
    return dict(orjson.loads(decision.kept)) if decision.kept else {}


class NewDecisions(NamedTuple):
    """One request's decisions, about to be logged. Each sequence has an item for each decision."""

    version: int
    metadata: VersionMetadata
    rules: Mapping[str, LoggedRule]  # each rule that `rule_names` has
    caller: str | None  # the name of the request's API key
    rule_names: Sequence[str]
    answers: Floats  # [decisions, 5], as `core.analysis.paired.answer_table` gives them
    keys: Sequence[str | None]
    fingerprints: Sequence[int | None]  # a hash of the inputs, for each that has a key
    contents: Sequence[bytes | None]  # the inputs as JSON, if the log stores rows
    kept: Sequence[bytes | None]  # further columns as JSON, if the log keeps any


@dataclass(slots=True)
class _Room:
    """How many more decisions and bytes a log's caps allow."""

    rows: int
    size: float

    def take(self, request: NewDecisions) -> list[int]:
        """Make room for as many of a request's first decisions as fit, and return their sizes."""
        sizes = []
        for key, content, kept in zip(request.keys, request.contents, request.kept, strict=True):
            size = _DECISION_BYTES + len(key or "") + len(content or b"") + len(kept or b"")
            if self.rows <= 0 or size > self.size:
                break
            self.rows -= 1
            self.size -= size
            sizes.append(size)
        return sizes


@dataclass(slots=True)
class _Growth:
    """What one commit adds to the log of one version."""

    first_number: int
    rules: dict[str, LoggedRule]  # all of the version's, with the new decisions counted in
    rows: int = 0
    size: int = 0
    rows_by_rule: Counter[str] = field(default_factory=Counter)

    def add(self, request: NewDecisions, sizes: list[int]) -> range:
        """Count in a request's first decisions, which have these sizes. Return their numbers."""
        start = self.first_number + self.rows
        self.rows += len(sizes)
        self.size += sum(sizes)
        for name, count in Counter(request.rule_names[: len(sizes)]).items():
            self.rows_by_rule[name] += count
            # A stored promise stays, since a corrected outcome must take back what it added.
            rule = self.rules.get(name, request.rules[name])
            self.rules[name] = rule._replace(
                issued=rule.issued + count,
                group_column=request.rules[name].group_column,
                kept=list(dict.fromkeys([*rule.kept, *request.rules[name].kept])),
            )
        return range(start, start + len(sizes))


def append(
    connection: sa.Connection, model: str, log: Log, requests: Sequence[NewDecisions]
) -> list[list[str]]:
    """Log the decisions of some requests, as far as the caps allow.

    Return, for each request, the ids of its first decisions that were logged. `log` must have been
    read with its lock, which keeps other workers from taking the same room and numbers.
    """
    usage = {row.version: row for row in connection.execute(_USAGE, {"name": model})}
    room = _Room(
        rows=log.max_rows - sum(row.held_rows for row in usage.values()),
        size=log.max_mb * MB - sum(row.held_bytes for row in usage.values()),
    )
    token = secrets.randbits(_TOKEN_BITS)
    now = time.time()
    growths: dict[int, _Growth] = {}
    new_rows: list[tuple[Any, ...]] = []
    ids_by_request = []
    for request in requests:
        version = request.version
        if not log.store_rows:  # it may have been switched off since the request read it
            request = request._replace(contents=[None] * len(request.keys))
        if version not in growths:
            growths[version] = _start_growth(connection, model, request, usage.get(version), now)
        sizes = room.take(request)
        numbers = growths[version].add(request, sizes)
        shared = (model, version, token, now, request.caller)
        new_rows += [shared + values for values in _column_values(request, numbers, sizes)]
        prefix = _id_prefix(token, version)
        ids_by_request.append([f"{prefix}{number:012x}" for number in numbers])
    if new_rows:
        insert_many(connection, tables.decisions, _NEW_COLUMNS, new_rows)
        _store_growths(connection, model, growths, log.store_rows, now)
    return ids_by_request


def _start_growth(
    connection: sa.Connection,
    model: str,
    request: NewDecisions,
    usage: Any,
    now: float,
) -> _Growth:
    """Return an empty growth of the request's version, whose row of `_USAGE` is `usage`.

    That is None for a version that has logged nothing, which gets its entry here.
    """
    if usage is None:
        logged_versions.add(connection, model, request.version, request.metadata, now)
        return _Growth(first_number=0, rules={})
    return _Growth(usage.issued, logged_versions.rules_from_json(usage.rules))


def _column_values(request: NewDecisions, numbers: range, sizes: list[int]) -> Tuples:
    """Return the values that each numbered decision has alone, in the order of `_NEW_COLUMNS`."""
    rows = []
    answers = request.answers.tolist()
    for position, number in enumerate(numbers):
        *figures, reason = answers[position]
        rows.append(
            (
                number,
                request.rule_names[position],
                request.keys[position],
                request.fingerprints[position],
                sizes[position],
                request.contents[position],
                request.kept[position],
                *[figure if figure == figure else None for figure in figures],  # NaN is NULL
                int(reason),
            )
        )
    return rows


def _store_growths(
    connection: sa.Connection,
    model: str,
    growths: Mapping[int, _Growth],
    with_rows: bool,
    now: float,
) -> None:
    """Add new decisions to their versions' entries and tallies, in a deadlock-free order."""
    for version, growth in sorted(growths.items()):
        if growth.rows:
            parameters = {
                "name": model,
                "number": version,
                "rows": growth.rows,
                "size": growth.size,
                "with_rows": with_rows,
                "changed_at": now,
                "rules": logged_versions.rules_to_json(growth.rules),
            }
            connection.execute(_GROW, parameters)
            tallies.add_logged(connection, model, version, now, growth.rows_by_rule)


def update_each(
    connection: sa.Connection, model: str, version: int, columns: Sequence[str], changes: Tuples
) -> None:
    """Set `columns` in some of a version's decisions. The caller has locked the version's entry.

    Each change is a decision's number, and then its new values of `columns`.
    """
    keyed_changes = [(model, version, *change) for change in changes]
    update_many(connection, tables.decisions, columns, keyed_changes)
    entry = tables.logged_versions.update().filter_by(model=model, version=version)
    connection.execute(entry, {"changed_at": time.time()})
