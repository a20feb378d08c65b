"""Run an ONNX ensemble's graphs with ONNX Runtime."""

import sys
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from demur.core.arrays import Array, Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.base import Ensemble
from demur.core.ensembles.onnx.ensemble import Graph
from demur.core.ensembles.onnx.inputs import Feed
from demur.core.ensembles.onnx.parsing import parse, parts
from demur.core.errors import MismatchError, MissingExtraError, ModelFileError
from demur.core.records import require

try:
    import onnxruntime
except ImportError as error:
    raise MissingExtraError("An ONNX ensemble", "onnx") from error

_TYPES: dict[str, type] = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(int64)": np.int64,
    "tensor(int32)": np.int32,
    "tensor(bool)": np.bool_,
    "tensor(string)": object,
}

# By the graph's hash. The versions of a model, which mostly have the same graphs, share these.
_RUNNING: WeakValueDictionary[str, Any] = WeakValueDictionary()


class Session:
    """One graph, wired to a model's columns."""

    def __init__(self, graph: Graph, ensemble: Ensemble, schema: Schema) -> None:
        self._session = _RUNNING.get(graph.digest) or _start(graph.content.tobytes())
        _RUNNING[graph.digest] = self._session
        self._places, columns, missing = list(graph.places), graph.inputs, graph.missing
        inputs = self._session.get_inputs()
        require({one.name for one in inputs} == columns.keys(), "each input needs columns")
        self._feeds = {
            one.name: Feed(schema, ensemble.schema, columns[one.name], _type(one), missing)
            for one in inputs
        }
        self._flat = {one.name for one in inputs if len(one.shape) == 1}
        self._singly = any(one.shape[:1] == [1] for one in inputs)  # exported with a batch of one
        typical = np.zeros((1, len(schema.names)))
        typical[0] = schema.typical
        self._axis, self.members = self._measure(self._tensors(Rows(typical))[0], ensemble)

    def __call__(self, rows: Rows) -> Floats:
        tensors, unfit = self._tensors(rows)
        votes = np.full((len(rows), self.members, len(self._places)), np.nan)
        if len(rows):
            self._fill(votes, tensors)
        for flags in unfit:
            votes[flags] = np.nan
        return votes[:, :, self._places]

    def _tensors(self, rows: Rows) -> tuple[dict[str, Array], list[Array]]:
        made = {name: feed(rows) for name, feed in self._feeds.items()}
        tensors = {n: t.reshape(-1) if n in self._flat else t for n, (t, _) in made.items()}
        return tensors, [unfit for _, unfit in made.values() if unfit is not None]

    def _run(self, tensors: dict[str, Array]) -> Floats:
        return np.asarray(self._session.run(None, tensors)[0], np.float64)

    def _fill(self, votes: Floats, tensors: dict[str, Array]) -> None:
        """A row that the graph refuses, as for an unknown category, must fail alone."""
        count = len(votes)
        if count == 1 or not self._singly:
            try:
                votes[:] = np.moveaxis(self._run(tensors), self._axis, 0).reshape(votes.shape)
                return
            except Exception:  # the runtime's errors share no narrower base
                if count == 1:
                    return
        for half in (slice(count // 2), slice(count // 2, count)):
            self._fill(votes[half], {name: tensor[half] for name, tensor in tensors.items()})

    def _measure(self, row: dict[str, Array], ensemble: Ensemble) -> tuple[int, int]:
        """The axis of the rows and the number of members, by trial: declared shapes can lie."""
        try:
            shapes = [
                self._run({name: np.repeat(t, count, axis=0) for name, t in row.items()}).shape
                for count in ((1,) if self._singly else (2, 3))
            ]
        except Exception as error:
            raise ModelFileError(f"The ONNX graph fails on a typical row: {error}") from error
        shape, outputs = shapes[0], len(self._places)
        axes = [a for a, pair in enumerate(zip(*shapes, strict=False)) if pair in ((1,), (2, 3))]
        rest = [size for a, size in enumerate(shape) if axes and a != axes[0]]
        if not axes or 0 in rest or len(rest) > 2:
            raise ModelFileError(
                f"The ONNX output has the shape {list(shape)}. It must be [rows, classes], "
                "[rows, members, classes] or [members, rows, classes]."
            )
        width = rest[-1] if rest and (outputs > 1 or len(rest) == 2) else 1
        if width != outputs:
            raise MismatchError(
                f"The classes differ: the ONNX graph gives {width} value(s) a row, and the model "
                f"predicts {ensemble.target.listed}. It needs one output for each."
            )
        return axes[0], int(np.prod(rest)) // outputs


def _type(given: Any) -> type:
    if given.type not in _TYPES:
        raise ModelFileError(
            f"The ONNX input {given.name!r} is a {given.type}. Use floats, integers or strings."
        )
    return _TYPES[given.type]


def _portable(content: bytes) -> bytes:
    """Text vectorisers ask for the locale en_US, which small hosts lack. C.UTF-8 has its cases."""
    from onnx.helper import make_attribute

    proto, changed = parse(content), False  # checked here too: a .demur file may come from anywhere
    for node in parts(proto) if sys.platform == "linux" else ():
        if getattr(node, "op_type", None) == "StringNormalizer":
            named = [one for one in node.attribute if one.name == "locale"]
            if all(not one.s or one.s.startswith(b"en") for one in named):
                node.attribute.extend([] if named else [make_attribute("locale", "")])
                next(one for one in node.attribute if one.name == "locale").s = b"C.UTF-8"
                changed = True
    return bytes(proto.SerializeToString()) if changed else content


def _start(content: bytes) -> Any:
    content = _portable(content)
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.load_model_format", "ONNX")  # as it was checked
    # Workers and threads share the cores already, and an arena would keep its largest batch.
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = 4  # its messages would put cells in the log
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise ModelFileError(f"ONNX Runtime cannot load the graph: {error}") from error
