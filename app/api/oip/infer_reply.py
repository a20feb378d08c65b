"""Render the reply of POST /v2/models/{model}/infer, as output tensors."""

from collections.abc import Awaitable
from typing import Any, NamedTuple

import numpy as np
import orjson

from demur.app.api.inference import Reply, Switches
from demur.app.api.oip import tensors
from demur.app.logs import request_id
from demur.app.serving.loaded_model import LoadedModel
from demur.app.serving.recording import Ids
from demur.app.serving.scored import Scored
from demur.app.serving.service import Service
from demur.core.arrays import Array
from demur.core.data.rows import Rows
from demur.core.model import Model
from demur.core.tasks import Target
from demur.core.tasks.decision import REASONS

# With binary tensors, a body is JSON and then their bytes. This header has the JSON's length.
HEADER_LENGTH = b"inference-header-content-length"
UNKNOWN_CATEGORIES = "unknown_categories"

_LOOP_ROWS = 256  # a reply for more rows is rendered on a thread, to keep the event loop free
_REASONS = np.array([reason or "" for reason in REASONS], object)  # a tensor holds no null


class ReplyOptions(NamedTuple):
    """What a request says of its reply."""

    request: dict[str, Any]  # its JSON, for its id and its parameters
    outputs: dict[str, bool]  # the names of the outputs to send, and whether each goes as binary


def render(
    service: Service,
    loaded: LoadedModel,
    rows: Rows,
    scored: Scored,
    ids: Ids | None,
    _: Switches,
    options: ReplyOptions,
) -> Reply | Awaitable[Reply]:
    """Return the reply at once if it is short, and otherwise an awaitable of it."""
    if len(rows) <= _LOOP_ROWS:
        return _reply(loaded, rows, scored, ids, options)
    return service.off_loop(_reply, loaded, rows, scored, ids, options)


def _reply(
    loaded: LoadedModel, rows: Rows, scored: Scored, ids: Ids | None, options: ReplyOptions
) -> Reply:
    """Write the outputs as JSON, followed by the bytes of those that go as binary."""
    outputs, blobs = [], []
    for name, values, binary in _outputs(loaded.model, rows, scored, ids, options):
        output: dict[str, Any] = {
            "name": name,
            "datatype": tensors.datatype_of(values),
            "shape": [len(values), values.shape[1] if values.ndim == 2 else 1],
        }
        if binary:
            blobs.append(tensors.as_bytes(values))
            output["parameters"] = {"binary_data_size": len(blobs[-1])}
        else:
            output["data"] = values.ravel().tolist()
            if values.dtype.kind == "O":
                output["parameters"] = {"content_type": "str"}  # for MLServer's codecs
        outputs.append(output)
    callers_id = options.request.get("id")
    header = orjson.dumps(
        {
            "model_name": loaded.name,
            "model_version": str(loaded.number),
            "id": callers_id if isinstance(callers_id, str) else request_id.get().decode(),
            "outputs": outputs,
        }
    )
    if not blobs:
        return Reply([header])
    headers = [(b"content-type", b"application/octet-stream"), (HEADER_LENGTH, b"%d" % len(header))]
    return Reply([b"".join([header, *blobs])], headers)


def _outputs(
    model: Model, rows: Rows, scored: Scored, ids: Ids | None, options: ReplyOptions
) -> list[tuple[str, Array, bool]]:
    """Return each output tensor to send: its name, its values, and whether it goes as binary."""
    as_frame = tensors.parameters(options.request).get("content_type") == "pd"
    outputs = []
    for name, binary in options.outputs.items():
        if name == UNKNOWN_CATEGORIES:  # sent only if it is asked for, or may have something to say
            if rows.has_unlisted_text(model.schema) or options.request.get("outputs"):
                outputs.append((name, _unknown_categories(model, rows), binary))
            continue
        values = _values(model.target, scored, name, ids)
        if name == "probabilities" and as_frame:  # MLServer's PandasCodec takes only [rows, 1]
            by_class = zip(model.target.keys, values.T, strict=True)
            outputs += [(f"p_{key}", column, binary) for key, column in by_class]
        else:
            outputs.append((name, values, binary))
    return outputs


def _values(target: Target, scored: Scored, name: str, ids: Ids | None) -> Array:
    """Return the output of this name, for the request's decisions. A missing text is empty."""
    if ids and name in ids:
        return np.array([text or "" for text in ids[name]], object)
    decision, span = scored.decision, scored.span
    if name == "label":
        return np.asarray(np.array(target.keys, object).take(decision.label_index[span]))
    if name == "reason":
        return np.asarray(_REASONS.take(decision.reason_index[span]))
    if name == "left_out":
        groups = range(len(decision))
        return np.array([str(decision.left_out.get(group, "")) for group in groups], object)
    return np.asarray(getattr(decision, name)[span])


def _unknown_categories(model: Model, rows: Rows) -> Array:
    """Return each row's unknown categories as the text of a JSON object, or "" if it has none."""
    texts = np.full(len(rows), "", object)
    for row, cells in rows.unknown_categories(model.schema).items():
        texts[row] = orjson.dumps(cells).decode()
    return texts
