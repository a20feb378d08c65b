"""Decide on the events that a scan finds, and write a line for each."""

from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

from demur.app.batch.scoring import Tally, decision_columns
from demur.app.tables.writing import safe_csv
from demur.app.waveforms.coverage import Coverage
from demur.app.waveforms.records import Piece, Station
from demur.app.waveforms.scanning import Event, Scanner
from demur.core.data.rows import Rows
from demur.core.data.traces import TRACE
from demur.core.model import Model
from demur.core.tasks.decision import Decision

# Is called with each piece of a station's record, its events (if any) and the decision on them.
Watch = Callable[[Station, Piece, Sequence[Event], Decision], None]


def write_events(
    model: Model, scanner: Scanner, stations: Sequence[Station], out: IO[bytes], watch: Watch | None
) -> tuple[Tally, list[str]]:
    """Write a line of CSV to `out` for each event, by station and then time.

    Return the counts, and sentences on whatever could not be scanned.
    """
    omissions = []
    tally = Tally(unit="events")
    # A decision on no rows has all the columns, so it gives the header even if nothing is found.
    empty_decision = model.decide(Rows(np.empty((0, len(model.schema.names)))))
    out.write(safe_csv(_event_columns(model, "", [], empty_decision), header=True))
    for station in stations:
        coverage = Coverage(station, scanner.seconds)
        for piece, events in scanner.pieces(station):
            coverage.add(piece)
            decision = empty_decision
            if events:
                decision = _decide_events(model, station, events)
                columns = _event_columns(model, station.name, events, decision)
                out.write(safe_csv(columns, header=False))
                tally.add(decision)
            if watch:
                watch(station, piece, events, decision)
        omissions += coverage.notes()
    return tally, omissions


def _decide_events(model: Model, station: Station, events: Sequence[Event]) -> Decision:
    """Decide each event from the samples around it, and the station's code if that is read."""
    station_code = station.name.split(".")[1]  # the name starts with NETWORK.STATION
    windows = [event.window for event in events]
    return model.decide({TRACE: windows, "station": [station_code] * len(events)})


def _event_columns(
    model: Model, station_name: str, events: Sequence[Event], decision: Decision
) -> dict[str, Any]:
    """Return the output's columns, by name: each event's time and station, then its decision."""
    return {
        "time": [event.time.isoformat(timespec="milliseconds") for event in events],
        "station": [station_name] * len(events),
        **decision_columns(model, decision),
    }
