"""Decide on the events that a scan finds, and write a line for each."""

from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

from demur.app.batch.scoring import Tally, decision_columns
from demur.app.tables.writing import safe_csv
from demur.app.waveforms.records import Piece, Station
from demur.app.waveforms.scanning import Event, Scanner
from demur.core.data.rows import Rows
from demur.core.data.traces import TRACE
from demur.core.model import Model
from demur.core.tasks.decision import Decision

Watch = Callable[[Station, Piece, Sequence[Event], Decision], None]


def write_events(
    model: Model, scanner: Scanner, stations: Sequence[Station], out: IO[bytes], watch: Watch | None
) -> Tally:
    """Station by station, in order of time."""
    tally = Tally(unit="events")
    nothing = model.decide(Rows(np.empty((0, len(model.schema.names)))))
    out.write(safe_csv(_columns(model, "", [], nothing), True))
    for station in stations:
        for piece, events in scanner.pieces(station):
            decision = nothing
            if events:
                code = [station.name.split(".")[1]] * len(events)
                decision = model.decide({TRACE: [one.window for one in events], "station": code})
                out.write(safe_csv(_columns(model, station.name, events, decision), False))
                tally.add(decision)
            if watch:
                watch(station, piece, events, decision)
    return tally


def _columns(
    model: Model, station: str, events: Sequence[Event], decision: Decision
) -> dict[str, Any]:
    times = [one.time.isoformat(timespec="milliseconds") for one in events]
    return {"time": times, "station": [station] * len(events)} | decision_columns(model, decision)
