"""POST /v1/models/{model}/predict."""

import asyncio
from collections.abc import Iterator
from typing import Any

import orjson

from demur.app.api.inference import SWITCHES, PredictionRequest, Reply
from demur.app.api.limits import most_rows
from demur.app.api.reading import read_rows
from demur.app.serving import rendering
from demur.app.serving.loaded_model import Scored
from demur.app.serving.referral import refer
from demur.app.serving.service import Service
from demur.core.data.rows import Rows
from demur.core.errors import OptionError
from demur.core.model import Model

_CHUNK = 2048  # values rendered between two turns of the event loop
_FLAGS = {"true": True, "1": True, "false": False, "0": False}


def _flags(query: dict[str, str]) -> Iterator[bool]:
    """Takes them out of the query, which leaves the options for a file."""
    for name, default in SWITCHES.items():
        text = query.pop(name, str(default))
        if (value := _FLAGS.get(text.lower())) is None:
            raise OptionError(f"{name} must be true or false, not {text[:40]!r}.")
        yield value


async def predict(service: Service, call: PredictionRequest) -> Reply:
    loaded = service.cache.ready.get(call.model) or await service.cache.find(call.model)
    explain, weigh, queue = _flags(call.query) if call.query else SWITCHES.values()
    queue = queue and loaded.queue is not None
    most = most_rows(service, loaded, explain, weigh)
    rows, window = await read_rows(service, loaded.model.schema, call, most)
    scored = await service.score(loaded, rows, call.relayed, explain)
    head: dict[str, Any] = {"model": loaded.name, "version": loaded.number}
    if window:
        head["window"] = window
    step = _CHUNK // (loaded.outputs + 8) // (16 if explain else 1) or 1
    if len(rows.cells) <= step and rows.unseen is None and not (explain or weigh or queue):
        head["predictions"] = _plain(loaded.model, scored)
        return Reply([orjson.dumps(head)])
    review_ids = await refer(service, loaded, rows, scored, call.relayed) if queue else None
    chunks = [orjson.dumps(head)[:-1] + b',"predictions":[']
    for start in range(0, len(rows), step):
        own = slice(start, min(start + step, len(rows)))
        items = await _render(service, loaded.model, rows[own], scored.part(own), explain, weigh)
        if review_ids:
            review_ids.add_to(items, own)
        chunks.append(b"," * bool(start) + orjson.dumps(items)[1:-1])
        await asyncio.sleep(0)
    chunks.append(b"]}")
    return Reply(chunks if len(rows) > step else [b"".join(chunks)])


def _plain(model: Model, scored: Scored) -> list[dict[str, Any]]:
    """The first of the requests that were scored together renders the rows of them all."""
    if not scored.rendered:
        scored.rendered.extend(rendering.predictions(model, scored.decision, slice(None)))
    return scored.rendered[scored.span]


async def _render(
    service: Service, model: Model, rows: Rows, scored: Scored, explain: bool, weigh: bool
) -> list[dict[str, Any]]:
    items = rendering.predictions(model, scored.decision, scored.span)
    rendering.add_unknown_categories(model, rows, items)
    if explain:
        rendering.explain(model, rows, scored, items)
    for row, item in enumerate(items if weigh else ()):
        one = (rows[row : row + 1], scored.decision, scored.span.start + row)
        item["columns"] = await service.off_loop(rendering.weights, model, *one)
    return items
