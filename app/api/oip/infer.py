"""POST /v2/models/{model}[/versions/{version}]/infer."""

import asyncio
import re
from collections.abc import Awaitable
from typing import Any

import numpy as np
import orjson

from demur.app.api.inference import (
    DEFAULT_SWITCHES,
    SMALL_BODY,
    Parsed,
    PredictionRequest,
    Protocol,
    Reply,
    Switches,
)
from demur.app.api.json_bodies import parse_in_pieces, parse_json
from demur.app.api.oip import tensors
from demur.app.api.oip.row_keys import read_rows_and_keys
from demur.app.errors import MalformedError
from demur.app.logs import request_id
from demur.app.serving.loaded_model import LoadedModel, Scored
from demur.app.serving.pooling import groups_as_keys
from demur.app.serving.recording import LOG_FIELDS, REVIEW_FIELDS, Ids
from demur.app.serving.remote import RELAYED
from demur.app.serving.service import Service
from demur.core.arrays import Array
from demur.core.data.rows import Rows
from demur.core.errors import InputError
from demur.core.model import Model
from demur.core.tasks import Target
from demur.core.tasks.decision import REASONS

_HEADER_LENGTH = b"inference-header-content-length"
_SHARED = {
    "variance": "FP64",
    "conf": "FP64",
    "winner": "BYTES",
    "rejected": "BOOL",
    "reason": "BYTES",
}
_GROUP_OUTPUTS = {"group": "BYTES", "rows": "INT64", "left_out": "BYTES"}
_UNKNOWN = "unknown_categories"
_REVIEW_OUTPUTS = dict.fromkeys(REVIEW_FIELDS, "BYTES")
_LOG_OUTPUTS = dict.fromkeys(LOG_FIELDS, "BYTES")
_REASONS = np.array([reason or "" for reason in REASONS], object)
_DATA = re.compile(rb'"data"\s*:\s*\[')

_Parsed = tuple[dict[str, Any], dict[str, bool]]  # the request's JSON, and its requested outputs


def output_types(model: Model, queued: bool, unknown: bool, logged: bool) -> dict[str, str]:
    shared = _SHARED | _REVIEW_OUTPUTS if queued else _SHARED
    if logged:
        shared = shared | _LOG_OUTPUTS
    if unknown:
        shared = shared | {_UNKNOWN: "BYTES"}
    if model.target.regression:
        return dict.fromkeys(("value", "lower", "upper"), "FP64") | shared
    return {"label": "BYTES", "probabilities": "FP64"} | shared


async def _read_request(
    service: Service, loaded: LoadedModel, call: PredictionRequest, most: int, key: str | None
) -> Parsed[_Parsed]:
    length = call.headers.get(_HEADER_LENGTH, b"%d" % len(call.body))
    if not length.isdigit() or len(length) > 12 or int(length) > len(call.body):
        raise MalformedError("Inference-Header-Content-Length must be the length of the JSON.")
    header, binary = call.body[: int(length)], memoryview(call.body)[int(length) :]
    request = parse_json(header) if len(header) <= SMALL_BODY else await _parse_long(header)
    log = service.cache.logs.get(loaded.name)
    per = tensors.parameters(request).get("per")
    if not isinstance(per, str | None):
        raise MalformedError("The parameter per must name an input.")
    wanted = _requested_outputs(request, loaded, log is not None and log.enabled, bool(per))
    given = (request.get("inputs"), binary, loaded.model.schema, most, per or key)
    if RELAYED.encode() in call.headers:  # another demur names "pd" only for MLServer's sake
        request.pop("parameters", None)
    if len(call.body) <= SMALL_BODY:
        rows, keys = read_rows_and_keys(*given)
    else:
        rows, keys = await service.off_loop(read_rows_and_keys, *given)
    if per and keys:
        if len(rows) and not any(keys.values):
            raise InputError(f"There is no input {per[:80]!r} to group the rows by.")
        keys = groups_as_keys(per, list(keys.values), len(rows))
    asked = [fields[0] for fields in (REVIEW_FIELDS, LOG_FIELDS) if wanted.keys() & fields]
    return rows, keys, (request, wanted), asked


def _render(
    service: Service,
    loaded: LoadedModel,
    rows: Rows,
    scored: Scored,
    ids: Ids | None,
    _: Switches,
    parsed: _Parsed,
) -> Reply | Awaitable[Reply]:
    request, wanted = parsed
    if len(rows) <= 256:
        return _reply(loaded, request, rows, scored, wanted, ids)
    return service.off_loop(_reply, loaded, request, rows, scored, wanted, ids)


async def _parse_long(header: bytes) -> Any:
    """Parses the first input's data in pieces, since for a matrix that is nearly the whole body."""
    parts: list[Array] = []

    def take(items: list[Any]) -> None:
        parts.append(tensors.flat_values(items, "the first input"))

    opening = _DATA.search(header)
    request = opening and await parse_in_pieces(header, opening.end(), ("inputs", 0, "data"), take)
    if request is None:
        return await asyncio.to_thread(parse_json, header)
    request["inputs"][0]["data"] = await asyncio.to_thread(np.concatenate, parts)
    return request


def _requested_outputs(
    request: Any, loaded: LoadedModel, logged: bool, pooled: bool
) -> dict[str, bool]:
    """The outputs to send, and whether each goes as binary."""
    binary, asked = tensors.parameters(request).get("binary_data_output"), request.get("outputs")
    # A client that names an id must go on working when the queue or the log is switched off.
    known = output_types(loaded.model, bool(asked or loaded.queue), True, bool(asked or logged))
    if pooled:
        known = known | _GROUP_OUTPUTS
    if not asked:
        return dict.fromkeys(known, bool(binary))
    wanted = {}
    for output in asked if isinstance(asked, list) else [asked]:
        as_binary, name = tensors.parameters(output).get("binary_data", binary), output.get("name")
        if not isinstance(name, str) or name not in known:
            raise InputError(
                f"There is no output {str(name)[:80]!r}. There are: {', '.join(known)}."
            )
        wanted[name] = bool(as_binary)
    return wanted


def _output(target: Target, scored: Scored, name: str, ids: Ids | None) -> Array:
    if ids and name in ids:
        return np.array([text or "" for text in ids[name]], object)
    decision, span = scored.decision, scored.span
    if name == "label":
        return np.asarray(np.array(target.keys, object).take(decision.label_index[span]))
    if name == "left_out":
        return np.array([str(decision.left_out.get(k, "")) for k in range(len(decision))], object)
    if name == "reason":
        return np.asarray(_REASONS.take(decision.reason_index[span]))
    return np.asarray(getattr(decision, name)[span])


def _unknown(model: Model, rows: Rows) -> Array:
    """A JSON object for each row that has any."""
    texts = np.full(len(rows), "", object)
    for row, cells in rows.unknown_categories(model.schema).items():
        texts[row] = orjson.dumps(cells).decode()
    return texts


def _reply(
    loaded: LoadedModel,
    request: dict[str, Any],
    rows: Rows,
    scored: Scored,
    wanted: dict[str, bool],
    ids: Ids | None,
) -> Reply:
    outputs, blobs, target = [], [], loaded.model.target
    as_frame = tensors.parameters(request).get("content_type") == "pd"
    found: list[tuple[str, Array, bool]] = []
    for name, binary in wanted.items():
        if name == "probabilities" and as_frame:  # MLServer's PandasCodec takes only [rows, 1]
            shares = zip(target.keys, _output(target, scored, name, None).T, strict=True)
            found += [(f"p_{key}", share, binary) for key, share in shares]
        elif name != _UNKNOWN:
            found.append((name, _output(target, scored, name, ids), binary))
        elif rows.unseen is not None or request.get("outputs"):
            found.append((name, _unknown(loaded.model, rows), binary))
    for name, values, binary in found:
        shape = [len(values), values.shape[1] if values.ndim == 2 else 1]
        output: dict[str, Any] = {
            "name": name,
            "datatype": tensors.datatype_of(values),
            "shape": shape,
        }
        if binary:
            blobs.append(tensors.as_bytes(values))
            output["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            output["data"] = values.ravel().tolist()
            if values.dtype.kind == "O":
                output["parameters"] = {"content_type": "str"}  # for MLServer's codecs
        outputs.append(output)
    given = request.get("id")
    header = orjson.dumps(
        {
            "model_name": loaded.name,
            "model_version": str(loaded.number),
            "id": given if isinstance(given, str) else request_id.get().decode(),
            "outputs": outputs,
        }
    )
    if not blobs:
        return Reply([header])
    headers = [
        (b"content-type", b"application/octet-stream"),
        (_HEADER_LENGTH, b"%d" % len(header)),
    ]
    return Reply([b"".join([header, *blobs])], headers)


# This protocol has no query parameters.
INFER = Protocol(lambda _: DEFAULT_SWITCHES, _read_request, _render)
