"""What is sent to a remote ensemble, and how its reply is read.

There are two protocols: `demur`, which is another demur's predict route, and `oip`, the Open
Inference Protocol of servers such as Triton and MLServer. A reply of the wrong shape may raise any
error of indexing or conversion here, and the caller reports it as malformed.
"""

from collections.abc import Callable
from math import isnan
from typing import Any, NamedTuple

import numpy as np

from demur.core.arrays import Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.foreign import mean_and_variance
from demur.core.ensembles.onnx.inputs import Feed
from demur.core.ensembles.remote import Remote
from demur.core.errors import DemurError, MismatchError
from demur.core.tasks import Regression, Target

# These are not asked for by name at first, since a demur would then leave out `rejected`.
_DEMUR_OUTPUTS = ("probabilities", "value", "lower", "upper")
# What the name of the tensor of answers usually contains, for each task.
_USUAL_OUTPUT_NAMES = {"classification": "prob", "regression": "value"}
_LARGEST_VARIANCE = 1e150  # its square still fits a float


class RemoteError(DemurError):
    """A remote ensemble that is down, slow or malformed."""

    code = "remote_failed"


class WireProtocol(NamedTuple):
    """The two halves of a protocol."""

    # Given the ensemble, the model's schema and rows: the request's path and its JSON body.
    write_request: Callable[[Remote, Schema, Rows], tuple[str, Any]]
    # Given the ensemble, the reply's JSON and the number of rows: their means and variances.
    read_reply: Callable[[Remote, Any, int], tuple[Floats, Floats]]


def _values_by_column(remote: Remote, schema: Schema, rows: Rows) -> dict[str, list[Any]]:
    """Return the values of each column that the ensemble reads, as a user would write them."""
    columns = zip(remote.schema.names, schema.locate(remote.schema), strict=True)
    return {name: rows.values(schema, position) for name, position in columns}


def _write_demur_request(remote: Remote, schema: Schema, rows: Rows) -> tuple[str, Any]:
    """Return the path and the body of a request to a demur, with one JSON object for each row."""
    columns = _values_by_column(remote, schema, rows)
    records = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
    return f"/v1/models/{remote.model}/predict", {"rows": records}


def _read_demur_reply(remote: Remote, reply: Any, row_count: int) -> tuple[Floats, Floats]:
    """Return the means [rows, outputs] and the variances [rows] in a demur's reply."""
    predictions = reply["predictions"]
    means: Floats
    if isinstance(remote.target, Regression):
        means = np.array([prediction["value"] for prediction in predictions], np.float64)
    else:
        means = _probabilities_in(predictions, remote.target)
    variance = [prediction["variance"] for prediction in predictions]
    rejected = [prediction["rejected"] for prediction in predictions]
    return _checked_answers(means.reshape(row_count, 1, remote.target.outputs), variance, rejected)


def _probabilities_in(predictions: list[Any], target: Target) -> Floats:
    """Return the probabilities [rows, classes] in a demur's predictions, in the target's order.

    Classes are matched by name in every reply, since the remote model may be replaced at any time.
    """
    reply_classes = tuple(predictions[0]["probabilities"])
    try:
        order = target.locate(Target.of(None, reply_classes))
    except MismatchError:
        raise RemoteError(f"its classes differ from {target.listed}") from None
    keys = [reply_classes[position] for position in order]
    shares = [[prediction["probabilities"][key] for key in keys] for prediction in predictions]
    return np.array(shares, np.float64)


def _write_oip_request(remote: Remote, schema: Schema, rows: Rows) -> tuple[str, Any]:
    """Return the path and the body of an `oip` request, in which missing values are null."""
    body: dict[str, Any]
    if remote.input:
        body = {"inputs": [_matrix_tensor(remote.input, remote, schema, rows)]}
    else:
        # MLServer builds a data frame on the hint `content_type`, and other servers ignore it.
        tensors = _column_tensors(remote, schema, rows)
        body = {"inputs": tensors, "parameters": {"content_type": "pd"}}
    if remote.output and remote.output not in _DEMUR_OUTPUTS:
        body["outputs"] = [{"name": remote.output}]
    return f"/v2/models/{remote.model}/infer", body


def _matrix_tensor(name: str, remote: Remote, schema: Schema, rows: Rows) -> dict[str, Any]:
    """Return one `oip` tensor of numbers [rows, columns], with all that the ensemble reads."""
    feed = Feed(schema, remote.schema, remote.columns or remote.schema.names, np.float64)
    matrix, _ = feed(rows)
    values = [None if isnan(value) else value for value in matrix.ravel().tolist()]
    return {"name": name, "shape": list(matrix.shape), "datatype": remote.datatype, "data": values}


def _column_tensors(remote: Remote, schema: Schema, rows: Rows) -> list[dict[str, Any]]:
    """Return an `oip` tensor [rows, 1], of numbers or text, for each column the ensemble reads."""
    tensors = []
    columns = _values_by_column(remote, schema, rows)
    for (name, values), kind in zip(columns.items(), remote.schema.column_kinds, strict=True):
        tensor: dict[str, Any] = {
            "name": name,
            "shape": [len(rows), 1],
            "datatype": remote.datatype,
            "data": values,
        }
        if not kind.is_plain_number:
            tensor["datatype"] = "BYTES"
            tensor["parameters"] = {"content_type": "str"}  # or MLServer would leave it as bytes
        tensors.append(tensor)
    return tensors


def request_naming_output(remote: Remote, body: Any, reply: Any) -> Any | None:
    """Return the `oip` request `body` again with the wanted output named, if `reply` lacks it.

    Some servers give an output only when they are asked for it. Return None if no second request
    is needed, or if the first one named the output already.
    """
    if not remote.output or "outputs" in body:
        return None
    if any(tensor["name"] == remote.output for tensor in reply["outputs"]):
        return None
    return body | {"outputs": [{"name": remote.output}]}


def with_nan_for_null(body: Any) -> Any:
    """Return a copy of an `oip` request whose missing values are NaN or empty text, not null."""
    tensors = []
    for tensor in body["inputs"]:
        missing = "" if tensor["datatype"] == "BYTES" else np.nan
        values = [missing if value is None else value for value in tensor["data"]]
        tensors.append(tensor | {"data": values})
    return body | {"inputs": tensors}


def _read_oip_reply(remote: Remote, reply: Any, row_count: int) -> tuple[Floats, Floats]:
    """Return the means [rows, outputs] and the variances [rows] in an `oip` reply.

    The tensors `variance` and `rejected`, which a demur adds, are used if they are there.
    """
    tensors = {tensor["name"]: tensor for tensor in reply["outputs"]}
    answers = _answer_tensor(remote, tensors)
    shape = answers["shape"]
    outputs = remote.target.outputs
    lacks_class_axis = outputs > 1 and (len(shape) < 2 or shape[-1] != outputs)
    if shape[0] != row_count or lacks_class_axis:
        raise RemoteError(
            f"its output is not [rows, {outputs}] or [rows, members, {outputs}], for "
            f"{remote.target.listed}; name the tensor of probabilities in `output`"
        )
    votes = np.array(answers["data"], np.float64).reshape(row_count, -1, outputs)
    variance = tensors.get("variance", {}).get("data")
    rejected = tensors.get("rejected", {}).get("data")
    return _checked_answers(votes, variance, rejected)


def _answer_tensor(remote: Remote, tensors: dict[str, Any]) -> Any:
    """Return the tensor of probabilities or values among those of a reply, which come by name.

    It is the one that the ensemble names, or else the one with a usual name, or else the only one.
    """
    if remote.output:
        names = [remote.output]
    else:
        usual_name = _USUAL_OUTPUT_NAMES[remote.target.task]
        names = [name for name in tensors if usual_name in name.lower()] or list(tensors)
    if len(names) != 1 or names[0] not in tensors:
        raise RemoteError("its reply has no one tensor of answers; name it in `output`")
    return tensors[names[0]]


def _checked_answers(votes: Floats, stated_variance: Any, rejected: Any) -> tuple[Floats, Floats]:
    """Check a server's `votes` [rows, members, outputs], and return their means and variances.

    `stated_variance` and `rejected` have a value for each row, or are None if the server sent none.
    A stated variance replaces that of the votes. A row that the server rejected keeps its means,
    but its variance is NaN, so it is never accepted.
    """
    if not votes.size:
        raise RemoteError("its output is empty")
    means, variance = mean_and_variance(votes)
    has_all_votes = ~np.isnan(votes).any(axis=(1, 2))
    if (has_all_votes & np.isnan(variance)).any():
        raise RemoteError("its scores are not probabilities, or are out of range")
    if stated_variance is not None:
        stated = np.array(stated_variance, np.float64).reshape(len(votes))
        is_usable = ~np.isnan(variance) & (stated >= 0) & (stated < _LARGEST_VARIANCE)
        variance = np.where(is_usable, stated, np.nan)
    if rejected is not None:
        variance[np.array(rejected, np.bool_).reshape(len(votes))] = np.nan
    return means, variance


PROTOCOLS = {
    "demur": WireProtocol(_write_demur_request, _read_demur_reply),
    "oip": WireProtocol(_write_oip_request, _read_oip_reply),
}
