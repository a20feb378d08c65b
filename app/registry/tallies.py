"""The counts that the monitor reads. They hold no row, and outlive the decisions they count."""

import zlib
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from demur.app.registry import tables as t
from demur.app.registry.bulk import upsert
from demur.core.analysis.sequential import BLOCK
from demur.core.arrays import Floats, Ints

HOUR = 3600
# Figures. Each counts some rows, and sums a loss over them.
REJECTED, DRIFTED = "rejected", "drifted"
OUTCOME, ERROR, AUDIT, OUTSIDE = "outcome", "error", "audit", "outside"
_PAGE = 2048  # blocks; part of the registry's format, as BLOCK is
_STEPS = (1, 6, 24, 7 * 24, 30 * 24)  # hours
_MOST_PERIODS = 96
_c = t.tallies.c


def miss(position: int) -> str:
    return f"miss {position}"


class Tally(NamedTuple):
    rows: int = 0
    total: float = 0.0
    squares: float = 0.0

    def plus(self, other: "Tally") -> "Tally":
        return Tally(self.rows + other.rows, self.total + other.total, self.squares + other.squares)


Tallies = dict[tuple[int, str], Tally]  # by the hour since 1970, and the figure


def count_into(tallies: Tallies, hour: int, figure: str, more: Tally) -> None:
    tallies[hour, figure] = tallies.get((hour, figure), Tally()).plus(more)


def add(connection: sa.Connection, model: str, version: int, tallies: Tallies) -> None:
    rows = [
        {"model": model, "version": version, "hour": hour, "figure": figure} | tally._asdict()
        for (hour, figure), tally in sorted(tallies.items())  # so that writers cannot deadlock
    ]
    upsert(connection, t.tallies, rows, add=Tally._fields)


def periods(connection: sa.Connection, model: str, version: int) -> dict[int, dict[str, Tally]]:
    """By their first hour, in order. The longer the history, the longer the periods."""
    own = (_c.model == model, _c.version == version)
    first, last = (
        connection.scalar(sa.select(end(_c.hour)).where(*own)) or 0
        for end in (sa.func.min, sa.func.max)
    )
    step = next((one for one in _STEPS if last - first < one * _MOST_PERIODS), _STEPS[-1])
    start = (_c.hour - _c.hour % sa.literal_column(str(step))).label("start")
    sums = (sa.func.sum(_c[name]) for name in Tally._fields)
    query = sa.select(start, _c.figure, *sums).where(*own).group_by(start, _c.figure)
    found: dict[int, dict[str, Tally]] = defaultdict(dict)
    for hour, figure, rows, total, squares in connection.execute(query.order_by(start)):
        found[hour][figure] = Tally(int(rows), total, squares)
    return dict(found)


def totals(by_period: Mapping[int, Mapping[str, Tally]]) -> dict[str, Tally]:
    summed: dict[str, Tally] = defaultdict(Tally)
    for period in by_period.values():
        for figure, tally in period.items():
            summed[figure] = summed[figure].plus(tally)
    return summed


def versions_seen(connection: sa.Connection, model: str) -> list[int]:
    query = sa.select(t.windows.c.version).filter_by(model=model).order_by(t.windows.c.version)
    return list(connection.scalars(query))


def add_to_sequence(
    connection: sa.Connection, model: str, version: int, figure: str, numbers: Ints, counts: Floats
) -> None:
    """`counts` is [decisions, 2]: rows and losses. The caller holds the version's lock."""
    own = {"model": model, "version": version, "figure": figure}
    pages, blocks = np.divmod(numbers // BLOCK, _PAGE)
    touched, places = np.unique(pages, return_inverse=True)
    query = sa.select(t.sequences.c.page, t.sequences.c.counts).filter_by(**own)
    stored = np.zeros((len(touched), _PAGE, 2), "<f4")
    for page, data in connection.execute(query.where(t.sequences.c.page.in_(touched.tolist()))):
        stored[touched.searchsorted(page)] = np.frombuffer(data, "<f4").reshape(_PAGE, 2)
    np.add.at(stored, (places, blocks), counts)
    rows = [
        own | {"page": page, "counts": one.tobytes()}
        for page, one in zip(touched.tolist(), stored, strict=True)
    ]
    upsert(connection, t.sequences, rows, replace=["counts"])


def sequence(connection: sa.Connection, model: str, version: int, figure: str) -> Floats:
    """[blocks, 2]: rows and losses, in the order in which the decisions were made."""
    query = sa.select(t.sequences.c.counts).filter_by(model=model, version=version, figure=figure)
    pages = connection.scalars(query.order_by(t.sequences.c.page))
    return np.frombuffer(b"".join(pages), "<f4").reshape(-1, 2)


def window(connection: sa.Connection, model: str, version: int, lock: bool = False) -> Ints:
    """The counts of the latest rows' bins, flat."""
    query = sa.select(t.windows.c.counts).filter_by(model=model, version=version)
    data = connection.scalar(query.with_for_update() if lock else query)
    return np.frombuffer(zlib.decompress(data) if data else b"", "<i8")


def change_window(
    connection: sa.Connection, model: str, version: int, change: Callable[[Ints], Ints]
) -> Ints:
    own = {"model": model, "version": version}
    upsert(connection, t.windows, [own | {"counts": b""}])  # so that there is a row to lock
    counts = change(window(connection, model, version, lock=True))
    data = zlib.compress(counts.astype("<i8").tobytes(), 1)
    connection.execute(t.windows.update().filter_by(**own), {"counts": data})
    return counts
