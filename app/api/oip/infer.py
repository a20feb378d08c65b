"""POST /v2/models/{model}[/versions/{version}]/infer: read the request's tensors."""

import asyncio
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from demur.app.api.inference import (
    DEFAULT_SWITCHES,
    RELAYED_HEADER,
    SMALL_BODY,
    Parsed,
    PredictionRequest,
    Protocol,
    Switches,
)
from demur.app.api.json_bodies import parse_in_pieces, parse_json
from demur.app.api.oip import tensors
from demur.app.api.oip.infer_reply import HEADER_LENGTH, UNKNOWN_CATEGORIES, ReplyOptions, render
from demur.app.api.oip.row_keys import read_rows_and_side_columns
from demur.app.errors import MalformedError
from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.pooling import read_groups
from demur.app.serving.recording import LOG_FIELDS, REVIEW_FIELDS
from demur.app.serving.service import Service
from demur.core.arrays import Array
from demur.core.errors import InputError
from demur.core.model import Model

# The outputs, with their datatypes.
_TASK_OUTPUTS = {
    "classification": {"label": "BYTES", "probabilities": "FP64"},
    "regression": {"value": "FP64", "lower": "FP64", "upper": "FP64"},
}
_SHARED_OUTPUTS = {
    "variance": "FP64",
    "conf": "FP64",
    "winner": "BYTES",
    "rejected": "BOOL",
    "reason": "BYTES",
}
_GROUP_OUTPUTS = {"group": "BYTES", "rows": "INT64", "left_out": "BYTES"}
_REVIEW_OUTPUTS = dict.fromkeys(REVIEW_FIELDS, "BYTES")
_LOG_OUTPUTS = dict.fromkeys(LOG_FIELDS, "BYTES")

_MOST_LENGTH_DIGITS = 12  # more than any body's length has, and few enough for `int` to take
_DATA_OPENING = re.compile(rb'"data"\s*:\s*\[')


def output_types(model: Model, queued: bool, unknown: bool, logged: bool) -> dict[str, str]:
    """Return the datatype of each of a model's outputs for single rows, by name.

    The flags add the outputs of the review queue, of unknown categories and of the decision log.
    """
    types = _TASK_OUTPUTS[model.target.task] | _SHARED_OUTPUTS
    if model.has_situations:
        types["situation"] = "BYTES"
    if queued:
        types |= _REVIEW_OUTPUTS
    if logged:
        types |= _LOG_OUTPUTS
    if unknown:
        types[UNKNOWN_CATEGORIES] = "BYTES"
    return types


async def _read_request(
    service: Service, loaded: LoadedModel, call: PredictionRequest, most: int, names: Sequence[str]
) -> Parsed[ReplyOptions]:
    """Read at `most` so many rows, with any groups, and the side columns of these names."""
    header, binary = _split_body(call)
    request = parse_json(header) if len(header) <= SMALL_BODY else await _parse_long(header)
    per = tensors.parameters(request).get("per")
    if not isinstance(per, str | None):
        raise MalformedError("The parameter per must name an input.")
    log = service.cache.logs.get(loaded.name)
    outputs = _requested_outputs(request, loaded, log is not None and log.enabled, bool(per))
    if RELAYED_HEADER in call.headers:  # another demur names "pd" only for MLServer's sake
        request.pop("parameters", None)
    inputs, schema = request.get("inputs"), loaded.model.schema
    arguments = (inputs, binary, schema, most, [*names, per] if per else names)
    if len(call.body) <= SMALL_BODY:
        rows, side = read_rows_and_side_columns(*arguments)
    else:
        rows, side = await service.off_loop(read_rows_and_side_columns, *arguments)
    groups = None
    if per:
        if len(rows) and not any(side[per]):
            raise InputError(f"There is no input {per[:80]!r} to group the rows by.")
        groups = read_groups(per, side[per], len(rows))
    # Naming the reason for having no id counts as naming the id.
    named_ids = [fields[0] for fields in (REVIEW_FIELDS, LOG_FIELDS) if outputs.keys() & fields]
    return Parsed(rows, side, groups, ReplyOptions(request, outputs), named_ids)


def _split_body(call: PredictionRequest) -> tuple[bytes, memoryview]:
    """Return a body's JSON, and the bytes of any binary tensors that follow it."""
    digits = call.headers.get(HEADER_LENGTH, b"%d" % len(call.body))
    if not digits.isdigit() or len(digits) > _MOST_LENGTH_DIGITS or int(digits) > len(call.body):
        raise MalformedError("Inference-Header-Content-Length must be the length of the JSON.")
    length = int(digits)
    return call.body[:length], memoryview(call.body)[length:]


async def _parse_long(header: bytes) -> Any:
    """Parse a long request's JSON, while other requests go on.

    The first input's data, which for a matrix is nearly the whole body, is parsed in pieces and
    becomes an array. A request that is laid out otherwise is parsed on a thread.
    """
    parts: list[Array] = []

    def take(items: list[Any]) -> None:
        """Keep the next piece of the data, as a flat array."""
        parts.append(tensors.flat_values(items, "the first input"))

    request = None
    if opening := _DATA_OPENING.search(header):
        request = await parse_in_pieces(header, opening.end(), ("inputs", 0, "data"), take)
    if request is None:
        return await asyncio.to_thread(parse_json, header)
    request["inputs"][0]["data"] = await asyncio.to_thread(np.concatenate, parts)
    return request


def _requested_outputs(
    request: Any, loaded: LoadedModel, logged: bool, pooled: bool
) -> dict[str, bool]:
    """Return the outputs that a request names, or else all, and whether each goes as binary."""
    all_binary = tensors.parameters(request).get("binary_data_output")
    named = request.get("outputs")
    # A client that names an id must go on working when the queue or the log is switched off.
    available = output_types(
        loaded.model, queued=bool(named or loaded.queue), unknown=True, logged=bool(named or logged)
    )
    if pooled:
        available |= _GROUP_OUTPUTS
        available.pop("situation", None)  # a group's rows may be in several
    if not named:
        return dict.fromkeys(available, bool(all_binary))
    outputs = {}
    for output in named if isinstance(named, list) else [named]:
        binary = tensors.parameters(output).get("binary_data", all_binary)
        name = output.get("name")
        if not isinstance(name, str) or name not in available:
            raise InputError(
                f"There is no output {str(name)[:80]!r}. There are: {', '.join(available)}."
            )
        outputs[name] = bool(binary)
    return outputs


def _default_switches(query: dict[str, str]) -> Switches:
    """Return the default switches, since this protocol has no query parameters."""
    return DEFAULT_SWITCHES


INFER = Protocol(_default_switches, _read_request, render)
