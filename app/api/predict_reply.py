"""Render the JSON reply of POST /v1/models/{model}/predict."""

import asyncio
from collections.abc import Awaitable
from typing import Any

import numpy as np
import orjson

from demur.app.api.inference import Reply, Switches
from demur.app.serving import prediction_json
from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.prediction_json import Json
from demur.app.serving.recording import Ids
from demur.app.serving.scored import Scored
from demur.app.serving.service import Service
from demur.core.attribution.weighing import MOST_SHOWN
from demur.core.data.rows import Rows
from demur.core.model import Model

Window = dict[str, Any] | None  # the part of an uploaded waveform that was used

_CHUNK_VALUES = 2048  # that are rendered between two turns of the event loop
_OTHER_FIELDS = 8  # about how many values a prediction has beside its probabilities
_EXPLAINED_FACTOR = 16  # about how many times as long an explained prediction is


def render(
    service: Service,
    loaded: LoadedModel,
    rows: Rows,
    scored: Scored,
    ids: Ids | None,
    switches: Switches,
    window: Window,
) -> Reply | Awaitable[Reply]:
    """Return the reply at once if it is short and plain, and otherwise an awaitable of it."""
    body: Json = {"model": loaded.name, "version": loaded.number}
    if window:
        body["window"] = window
    chunk_rows = _CHUNK_VALUES // (loaded.outputs + _OTHER_FIELDS)
    if switches.explain:
        chunk_rows //= _EXPLAINED_FACTOR
    chunk_rows = chunk_rows or 1
    has_extras = switches.explain or switches.columns or rows.has_unlisted_text(loaded.model.schema)
    if has_extras or len(rows.cells) > chunk_rows:
        return _render_in_chunks(
            service, loaded.model, rows, scored, ids, switches, body, chunk_rows
        )
    if not scored.rendered:  # the first of the requests that were scored together renders for all
        everything = slice(None)
        scored.rendered.extend(
            prediction_json.predictions(loaded.model, scored.decision, everything)
        )
    body["predictions"] = scored.rendered[scored.span]
    if ids:
        _add_ids(body["predictions"], ids, slice(None))
    return Reply([orjson.dumps(body)])


async def _render_in_chunks(
    service: Service,
    model: Model,
    rows: Rows,
    scored: Scored,
    ids: Ids | None,
    switches: Switches,
    head: Json,
    chunk_rows: int,
) -> Reply:
    """Render the fields of `head` and then the predictions, pausing after every `chunk_rows`.

    Each pause gives other requests a turn of the event loop.
    """
    chunks = [orjson.dumps(head).removesuffix(b"}") + b',"predictions":[']
    for start in range(0, len(rows), chunk_rows):
        part = slice(start, min(start + chunk_rows, len(rows)))
        items = await _full_predictions(service, model, rows[part], scored.part(part), switches)
        if ids:
            _add_ids(items, ids, part)
        without_brackets = orjson.dumps(items)[1:-1]
        chunks.append(b"," + without_brackets if start else without_brackets)
        await asyncio.sleep(0)
    chunks.append(b"]}")
    if len(rows) <= chunk_rows:
        return Reply([b"".join(chunks)])
    return Reply(chunks)


async def _full_predictions(
    service: Service, model: Model, rows: Rows, scored: Scored, switches: Switches
) -> list[Json]:
    """Return the predictions for `rows`, with unknown categories and what the switches ask for."""
    items = prediction_json.predictions(model, scored.decision, scored.span)
    prediction_json.add_unknown_categories(model, rows, items)
    if switches.explain:
        prediction_json.explain(model, rows, scored, items)
    if switches.columns:
        positions = scored.span.start + np.arange(len(items))
        entries_by_row = await service.off_loop(
            model.explain_decision, rows, scored.decision, positions, MOST_SHOWN
        )
        for item, entries in zip(items, entries_by_row, strict=True):
            item["columns"] = entries
    return items


def _add_ids(items: list[Json], ids: Ids, part: slice) -> None:
    """Add the ids to `items`, which are the predictions for this `part` of the request."""
    for field, values in ids.items():
        for item, value in zip(items, values[part], strict=True):
            item[field] = value
