"""The counts that the monitor reads. They hold no row, and outlive the decisions they count.

A *figure* is something that is counted over decisions, such as the error among accepted ones.
Each version has three kinds of counts:

- A *tally* sums one figure over one rule's decisions in one hour. Estimates come from these.
- A *sequence* has one figure's losses in the order of the decisions, for the sequential test.
- The *window* counts the latest rows into their columns' bins, to measure drift.
"""

import zlib
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from demur.app.registry import tables
from demur.app.registry.bulk import upsert
from demur.core.analysis.sequential import BLOCK
from demur.core.arrays import Floats, Ints

HOUR = 3600

# The figures' stored names. Each figure counts some decisions, and sums a loss over them.
REJECTED = "rejected"  # all decisions, logged or not; the loss is 1 for a rejection
LOGGED = "logged"  # those of them that were logged; there is no loss
REPEAT = "repeat"  # decisions whose outcome counts for an earlier one on the same case; no loss
EXPIRED = "expired"  # decisions, in the hour of their expiry; the loss is 1 if they had no label
OUTCOME = "outcome"  # decisions with an outcome or an audit's verdict; there is no loss
ERROR = "error"  # those of them that were accepted
AUDIT_DUE = "audit due"  # logged decisions drawn for an audit; the loss is 1 if there was no room
AUDIT = "audit"  # decisions with an audit's verdict
OUTSIDE = "outside"  # decisions with an interval and an outcome; the loss is 1 if it lies outside
DRIFTED = "drifted"  # counts checks for drift instead, and sums the columns that had drifted

_PAGE = 2048  # blocks in one stored piece of a sequence; part of the format, as BLOCK is
_PERIOD_HOURS = (1, 6, 24, 7 * 24, 30 * 24)  # the lengths that a period of a history can have
_MOST_PERIODS = 96  # each is a point on a chart; a longer history gets longer periods
_FASTEST_COMPRESSION = 1  # the window is rewritten every few seconds

_TALLY = tables.tallies.c
_SEQUENCE = tables.sequences.c
# The condition that a tally does not rest on outcomes. A shadow's figures begin with its name.
IS_OF_TRAFFIC = sa.or_(
    _TALLY.figure.in_((REJECTED, LOGGED, EXPIRED, DRIFTED, AUDIT_DUE)),
    _TALLY.figure.startswith("shadow "),
)
# It is written out, because every commit of decisions runs it. Both engines take this form.
_ADD_LOGGED = sa.text(
    'INSERT INTO tallies (model, version, hour, rule, figure, "rows", total, squares) '
    f"VALUES (:model, :version, :hour, :rule, '{LOGGED}', :rows, 0, 0) "
    "ON CONFLICT (model, version, hour, rule, figure) "
    'DO UPDATE SET "rows" = tallies."rows" + excluded."rows"'
)


def miss(position: int) -> str:
    """Name the figure of how often the class at this position is accepted under another label."""
    return f"miss {position}"


class Tally(NamedTuple):
    """A number of decisions, the sum of their losses, and the sum of the losses' squares."""

    rows: int = 0
    total: float = 0.0
    squares: float = 0.0

    def plus(self, other: "Tally") -> "Tally":
        """Return the tally of these decisions and the other tally's together."""
        return Tally(self.rows + other.rows, self.total + other.total, self.squares + other.squares)


class TallyKey(NamedTuple):
    """What tells the tallies of one version apart."""

    hour: int  # since 1970
    rule: str
    figure: str


class SequenceKey(NamedTuple):
    """What tells one sequence from all others."""

    model: str
    version: int
    rule: str
    figure: str


Tallies = dict[TallyKey, Tally]
Periods = dict[int, dict[str, Tally]]  # by each period's first hour, in order, and then by figure


def hour_of(moment: float) -> int:
    """Return the hour in which something is tallied, given its time in seconds since 1970."""
    return int(moment // HOUR)


def count_into(tallies: Tallies, key: TallyKey, more: Tally) -> None:
    """Add to one of some tallies that are held in memory, which need not have that key yet."""
    tallies[key] = tallies.get(key, Tally()).plus(more)


def add(connection: sa.Connection, model: str, version: int, tallies: Tallies) -> None:
    """Add to a version's stored tallies, in an order in which writers cannot deadlock."""
    rows = [
        {"model": model, "version": version} | key._asdict() | tally._asdict()
        for key, tally in sorted(tallies.items())
    ]
    upsert(connection, tables.tallies, rows, add=Tally._fields)


def add_logged(
    connection: sa.Connection, model: str, version: int, now: float, by_rule: Mapping[str, int]
) -> None:
    """Tally how many decisions each rule has just logged. The caller has locked the version."""
    shared = {"model": model, "version": version, "hour": hour_of(now)}
    for rule, rows in by_rule.items():
        connection.execute(_ADD_LOGGED, shared | {"rule": rule, "rows": rows})


def periods_by_rule(connection: sa.Connection, model: str, version: int) -> dict[str, Periods]:
    """Return a version's tallies for each rule, summed over periods that all rules share."""
    of_version = sa.and_(_TALLY.model == model, _TALLY.version == version)
    # A literal, or PostgreSQL would not see that SELECT and GROUP BY have the same expression.
    hours = sa.literal_column(str(_period_hours(connection, of_version)), sa.Integer)
    start = (_TALLY.hour - _TALLY.hour % hours).label("start")
    sums = (sa.func.sum(_TALLY[name]) for name in Tally._fields)
    query = (
        sa.select(start, _TALLY.rule, _TALLY.figure, *sums)
        .where(of_version)
        .group_by(start, _TALLY.rule, _TALLY.figure)
        .order_by(start)
    )
    by_rule: dict[str, Periods] = {}
    for hour, rule, figure, rows, total, squares in connection.execute(query):
        period = by_rule.setdefault(rule, {}).setdefault(hour, {})
        period[figure] = Tally(int(rows), total, squares)
    return by_rule


def _period_hours(connection: sa.Connection, of_version: sa.ColumnElement[bool]) -> int:
    """Return the shortest length of period that does not cut a version's history too finely."""
    first = connection.scalar(sa.select(sa.func.min(_TALLY.hour)).where(of_version)) or 0
    last = connection.scalar(sa.select(sa.func.max(_TALLY.hour)).where(of_version)) or 0
    for hours in _PERIOD_HOURS:
        if last - first < hours * _MOST_PERIODS:
            return hours
    return _PERIOD_HOURS[-1]


def merge(histories: Iterable[Periods]) -> Periods:
    """Add up the tallies of several rules, period by period."""
    merged: Periods = {}
    for history in histories:
        for hour, period in history.items():
            sums = merged.setdefault(hour, {})
            for figure, tally in period.items():
                sums[figure] = sums.get(figure, Tally()).plus(tally)
    return dict(sorted(merged.items()))


def periods(connection: sa.Connection, model: str, version: int) -> Periods:
    """Return a version's tallies over time, with all its rules taken together."""
    return merge(periods_by_rule(connection, model, version).values())


def totals(history: Periods) -> dict[str, Tally]:
    """Return each figure's tally over all periods. A figure that never occurs has an empty one."""
    sums: dict[str, Tally] = defaultdict(Tally)
    for period in history.values():
        for figure, tally in period.items():
            sums[figure] = sums[figure].plus(tally)
    return sums


def add_to_sequence(
    connection: sa.Connection, key: SequenceKey, numbers: Ints, counts: Floats
) -> None:
    """Add to a sequence, at the decisions with these numbers. The caller has locked the version.

    `counts` is [decisions, 2]: 1 and the decision's loss, or their negatives to take that back.
    """
    pages, blocks = np.divmod(numbers // BLOCK, _PAGE)
    touched_pages, page_positions = np.unique(pages, return_inverse=True)
    query = (
        sa.select(_SEQUENCE.page, _SEQUENCE.counts)
        .filter_by(**key._asdict())
        .where(_SEQUENCE.page.in_(touched_pages.tolist()))
    )
    contents = np.zeros((len(touched_pages), _PAGE, 2), "<f4")
    for page, data in connection.execute(query):
        contents[touched_pages.searchsorted(page)] = _read_page(data)
    np.add.at(contents, (page_positions, blocks), counts)
    rows = [
        key._asdict() | {"page": page, "counts": content.tobytes()}
        for page, content in zip(touched_pages.tolist(), contents, strict=True)
    ]
    upsert(connection, tables.sequences, rows, replace=["counts"])


def sequence(
    connection: sa.Connection, model: str, version: int, rules: Collection[str], figure: str
) -> Floats:
    """Return one figure's sequence, summed over these rules, as [blocks, 2].

    A block is `BLOCK` decisions in the order in which they were made, from the version's first.
    It has the number of those that count for the figure, and the sum of their losses.
    """
    query = (
        sa.select(_SEQUENCE.page, _SEQUENCE.counts)
        .filter_by(model=model, version=version, figure=figure)
        .where(_SEQUENCE.rule.in_(rules))
    )
    stored = connection.execute(query).all()
    page_count = max((page for page, _ in stored), default=-1) + 1
    pages = np.zeros((page_count, _PAGE, 2), np.float32)
    for page, data in stored:
        pages[page] += _read_page(data)
    return pages.reshape(-1, 2)


def _read_page(data: bytes) -> Floats:
    """Return a stored piece of a sequence, as [blocks, 2]."""
    return np.frombuffer(data, "<f4").reshape(_PAGE, 2)


def versions_seen(connection: sa.Connection, model: str) -> list[int]:
    """Return the numbers of a model's versions that have had any traffic, in order."""
    number = tables.windows.c.version
    return list(connection.scalars(sa.select(number).filter_by(model=model).order_by(number)))


def window(connection: sa.Connection, model: str, version: int, lock: bool = False) -> Ints:
    """Return a version's window as a flat array, which is empty if it has had no traffic."""
    query = sa.select(tables.windows.c.counts).filter_by(model=model, version=version)
    data = connection.scalar(query.with_for_update() if lock else query)
    return np.frombuffer(zlib.decompress(data) if data else b"", "<i8")


def change_window(
    connection: sa.Connection, model: str, version: int, change: Callable[[Ints], Ints]
) -> Ints:
    """Replace a version's window by what `change` makes of it, under a lock, and return that."""
    key = {"model": model, "version": version}
    upsert(connection, tables.windows, [key | {"counts": b""}])  # so that there is a row to lock
    counts = change(window(connection, model, version, lock=True))
    data = zlib.compress(counts.astype("<i8").tobytes(), _FASTEST_COMPRESSION)
    connection.execute(tables.windows.update().filter_by(**key), {"counts": data})
    return counts
