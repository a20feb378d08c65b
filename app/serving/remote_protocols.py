"""What is sent to a remote ensemble, and how its reply is read."""

from typing import Any

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import AMOUNTS, Schema
from demur.core.ensembles.foreign import moments
from demur.core.ensembles.onnx.inputs import Feed
from demur.core.ensembles.remote import Remote
from demur.core.errors import DemurError, MismatchError
from demur.core.tasks import Target


class RemoteError(DemurError):
    """A remote ensemble that is down, slow or malformed."""

    code = "remote_failed"


# Asked for one of these by name, a demur would leave out `rejected`.
_DEMUR_OUTPUTS = ("probabilities", "value", "lower", "upper")


def _columns(remote: Remote, schema: Schema, rows: Rows) -> dict[str, list[Any]]:
    places = zip(remote.schema.names, schema.locate(remote.schema), strict=True)
    return {name: rows.values(schema, j) for name, j in places}


def _write_demur(remote: Remote, schema: Schema, rows: Rows) -> tuple[str, Any]:
    columns = _columns(remote, schema, rows)
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return f"/v1/models/{remote.model}/predict", {"rows": records}


def _read_demur(remote: Remote, reply: Any, count: int) -> tuple[Floats, Floats]:
    answers = reply["predictions"]
    if remote.target.regression:
        votes = np.array([answer["value"] for answer in answers], np.float64)
    else:  # by name in every reply, since the remote model may be replaced at any time
        keys = tuple(answers[0]["probabilities"])
        try:
            keys = tuple(keys[at] for at in remote.target.locate(Target.of(None, keys)))
        except MismatchError:
            raise RemoteError(f"its classes differ from {remote.target.listed}") from None
        votes = np.array([[a["probabilities"][key] for key in keys] for a in answers], np.float64)
    variance, rejected = ([answer[key] for answer in answers] for key in ("variance", "rejected"))
    return _answers(votes.reshape(count, 1, remote.target.outputs), variance, rejected)


def _write_oip(remote: Remote, schema: Schema, rows: Rows) -> tuple[str, Any]:
    def tensor(name: str, datatype: str, data: list[Any]) -> dict[str, Any]:
        shape = [len(rows), len(data) // len(rows)]
        return {"name": name, "shape": shape, "datatype": datatype, "data": data}

    own, body = remote.schema, dict[str, Any]()
    if remote.input:
        matrix, _ = Feed(schema, own, remote.columns or own.names, np.float64)(rows)
        values = [value if value == value else None for value in matrix.ravel().tolist()]
        body["inputs"] = [tensor(remote.input, remote.datatype, values)]
    else:
        columns = zip(_columns(remote, schema, rows).items(), own.kinds, strict=True)
        body["inputs"] = [
            tensor(name, remote.datatype if kind in AMOUNTS else "BYTES", values)
            for (name, values), kind in columns
        ]
        # MLServer builds a data frame on these hints, and other servers ignore them.
        body["parameters"] = {"content_type": "pd"}
        for text in (one for one in body["inputs"] if one["datatype"] == "BYTES"):
            text["parameters"] = {"content_type": "str"}
    if remote.output and remote.output not in _DEMUR_OUTPUTS:
        body["outputs"] = [{"name": remote.output}]
    return f"/v2/models/{remote.model}/infer", body


def to_name_output(remote: Remote, body: Any, reply: Any) -> Any | None:
    """The request again, for a server that gives the wanted output only when it is named."""
    if not remote.output or "outputs" in body:
        return None
    given = any(tensor["name"] == remote.output for tensor in reply["outputs"])
    return None if given else body | {"outputs": [{"name": remote.output}]}


def with_nan(body: Any) -> Any:
    """An `oip` request with its gaps as NaN and empty text, in place of null."""

    def respelled(tensor: Any) -> Any:
        gap = "" if tensor["datatype"] == "BYTES" else np.nan
        return tensor | {"data": [gap if value is None else value for value in tensor["data"]]}

    return body | {"inputs": list(map(respelled, body["inputs"]))}


def _read_oip(remote: Remote, reply: Any, count: int) -> tuple[Floats, Floats]:
    tensors = {tensor["name"]: tensor for tensor in reply["outputs"]}
    usual = "value" if remote.target.regression else "prob"
    names = [remote.output] if remote.output else [n for n in tensors if usual in n.lower()]
    if len(names := names or list(tensors)) != 1 or names[0] not in tensors:
        raise RemoteError("its reply has no one tensor of answers; name it in `output`")
    shape, outputs = tensors[names[0]]["shape"], remote.target.outputs
    if shape[0] != count or (outputs > 1 and (len(shape) < 2 or shape[-1] != outputs)):
        raise RemoteError(
            f"its output is not [rows, {outputs}] or [rows, members, {outputs}], for "
            f"{remote.target.listed}; name the tensor of probabilities in `output`"
        )
    votes = np.array(tensors[names[0]]["data"], np.float64).reshape(count, -1, outputs)
    variance, rejected = (tensors.get(name, {}).get("data") for name in ("variance", "rejected"))
    return _answers(votes, variance, rejected)


def _answers(votes: Array, stated: Any, rejected: Any) -> tuple[Floats, Floats]:
    """A row that the server rejected keeps its means, and has no variance, so it never accepts."""
    if not votes.size:
        raise RemoteError("its output is empty")
    means, variance = moments(votes)
    if (np.isnan(variance) & ~np.isnan(votes).any(axis=(1, 2))).any():
        raise RemoteError("its scores are not probabilities, or are out of range")
    if stated is not None:
        stated = np.array(stated, np.float64).reshape(len(votes))
        variance = np.where(
            np.isnan(variance) | ~((stated >= 0) & (stated < 1e150)), np.nan, stated
        )
    if rejected is not None:
        variance[np.array(rejected, np.bool_).reshape(len(votes))] = np.nan
    return means, variance


PROTOCOLS = {"demur": (_write_demur, _read_demur), "oip": (_write_oip, _read_oip)}
