"""Run an ONNX ensemble's graphs with ONNX Runtime."""

import sys
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from demur.core.arrays import Array, Flags, Floats
from demur.core.data.rows import Rows
from demur.core.data.schema import Schema
from demur.core.ensembles.base import Ensemble
from demur.core.ensembles.onnx.ensemble import Graph
from demur.core.ensembles.onnx.inputs import Feed
from demur.core.ensembles.onnx.parsing import nested_messages, parse
from demur.core.errors import MismatchError, MissingExtraError, ModelFileError
from demur.core.records import require
from demur.core.tasks import Target

try:
    import onnxruntime
except ImportError as error:
    raise MissingExtraError("An ONNX ensemble", "onnx") from error

_NUMPY_TYPES: dict[str, type] = {
    "tensor(float)": np.float32,
    "tensor(double)": np.float64,
    "tensor(float16)": np.float16,
    "tensor(int64)": np.int64,
    "tensor(int32)": np.int32,
    "tensor(bool)": np.bool_,
    "tensor(string)": object,
}
_TRIAL_BATCH_SIZES = (2, 3)  # only the axis of the rows takes first one size and then the other
_LOG_FATAL_ONLY = 4  # the runtime's other messages would put users' cells in the log

# By the graph's digest. The versions of a model mostly have the same graphs, and share these.
_LOADED_GRAPHS: WeakValueDictionary[str, Any] = WeakValueDictionary()


class Session:
    """One loaded graph, wired to a model's columns. `members` is how many votes it gives a row."""

    def __init__(self, graph: Graph, ensemble: Ensemble, schema: Schema) -> None:
        """Load a graph of `ensemble` for rows in `schema`, and run it to count its members."""
        self._runtime = _LOADED_GRAPHS.get(graph.digest) or load_session(graph.content.tobytes())
        _LOADED_GRAPHS[graph.digest] = self._runtime
        self._class_positions = list(graph.places)

        inputs = {graph_input.name: graph_input for graph_input in self._runtime.get_inputs()}
        require(inputs.keys() == graph.inputs.keys(), "each input needs columns")
        self._feeds = {
            name: Feed(
                schema,
                ensemble.schema,
                graph.inputs[name],
                _numpy_type(graph_input),
                graph.missing,
                graph.lower_cased,
            )
            for name, graph_input in inputs.items()
        }
        shapes = {name: graph_input.shape for name, graph_input in inputs.items()}
        self._flat_inputs = {name for name, shape in shapes.items() if len(shape) == 1}
        self._takes_single_rows = any(shape[:1] == [1] for shape in shapes.values())

        self._row_axis, row_shape = self._measure_output(schema)
        self.members = _count_members(row_shape, len(graph.places), ensemble.target)

    def __call__(self, rows: Rows) -> Floats:
        """Return the votes [rows, members, outputs], with the classes in the ensemble's order.

        A row gets NaN if the graph fails on it, or if an input's type cannot hold its values.
        """
        tensors, unfit_masks = self._input_tensors(rows)
        votes = np.full((len(rows), self.members, len(self._class_positions)), np.nan)
        if len(rows):
            self._fill_votes(votes, tensors)
        for unfit_rows in unfit_masks:
            votes[unfit_rows] = np.nan
        return votes[:, :, self._class_positions]

    def _input_tensors(self, rows: Rows) -> tuple[dict[str, Array], list[Flags]]:
        """Return each input's tensor by name, and masks of the rows that a tensor cannot hold."""
        tensors = {}
        unfit_masks = []
        for name, feed in self._feeds.items():
            tensor, unfit_rows = feed(rows)
            tensors[name] = tensor.reshape(-1) if name in self._flat_inputs else tensor
            if unfit_rows is not None:
                unfit_masks.append(unfit_rows)
        return tensors, unfit_masks

    def _run(self, tensors: dict[str, Array]) -> Floats:
        """Run the graph once, and return its only output as float64."""
        return np.asarray(self._runtime.run(None, tensors)[0], np.float64)

    def _fill_votes(self, votes: Floats, tensors: dict[str, Array]) -> None:
        """Run the graph, and write its output into `votes` [rows, members, outputs].

        A graph refuses a whole batch for one row, such as a row with an unknown category. So a
        batch that fails is halved until that row fails alone, and its votes stay as they were.
        """
        count = len(votes)
        if count == 1 or not self._takes_single_rows:
            try:
                votes[:] = np.moveaxis(self._run(tensors), self._row_axis, 0).reshape(votes.shape)
                return
            except Exception:  # the runtime's errors share no narrower base
                if count == 1:
                    return
        for half in (slice(count // 2), slice(count // 2, count)):
            self._fill_votes(votes[half], {name: tensor[half] for name, tensor in tensors.items()})

    def _measure_output(self, schema: Schema) -> tuple[int, list[int]]:
        """Return which axis of the output runs over the rows, and the sizes of its other axes.

        Declared shapes can be wrong, so the graph is run on copies of the schema's typical row.
        """
        typical_row, _ = self._input_tensors(Rows(np.array([schema.typical], np.float64)))
        batch_sizes = (1,) if self._takes_single_rows else _TRIAL_BATCH_SIZES
        shapes = []
        for size in batch_sizes:
            batch = {name: np.repeat(tensor, size, axis=0) for name, tensor in typical_row.items()}
            try:
                shapes.append(self._run(batch).shape)
            except Exception as error:
                raise ModelFileError(f"The ONNX graph fails on a typical row: {error}") from error

        sizes_by_axis = list(zip(*shapes, strict=False))
        if batch_sizes in sizes_by_axis:
            row_axis = sizes_by_axis.index(batch_sizes)
            other_sizes = [size for axis, size in enumerate(shapes[0]) if axis != row_axis]
            if 0 not in other_sizes and len(other_sizes) <= 2:
                return row_axis, other_sizes
        raise ModelFileError(
            f"The ONNX output has the shape {list(shapes[0])}. It must be [rows, classes], "
            "[rows, members, classes] or [members, rows, classes]."
        )


def _count_members(row_shape: list[int], outputs: int, target: Target) -> int:
    """Return how many members a graph holds, given the shape of what it gives one row.

    That shape is [members, outputs] or [outputs]. For a regression, which has one output, it can
    also be [members] or empty. Raise if the graph has another number of outputs than the target.
    """
    has_output_axis = len(row_shape) == 2 or (len(row_shape) == 1 and outputs > 1)
    width = row_shape[-1] if has_output_axis else 1
    if width != outputs:
        raise MismatchError(
            f"The classes differ: the ONNX graph gives {width} value(s) a row, and the model "
            f"predicts {target.listed}. It needs one output for each."
        )
    return int(np.prod(row_shape)) // outputs


def _numpy_type(graph_input: Any) -> type:
    """Return the NumPy type in which an input of a loaded graph takes its values."""
    if graph_input.type not in _NUMPY_TYPES:
        raise ModelFileError(
            f"The ONNX input {graph_input.name!r} is a {graph_input.type}. "
            "Use floats, integers or strings."
        )
    return _NUMPY_TYPES[graph_input.type]


def load_session(content: bytes) -> Any:
    """Check the bytes of a graph, and return a single-threaded `InferenceSession` for it."""
    proto = parse(content)  # checked here too, since a .demur file may come from anywhere
    if sys.platform == "linux" and _replace_english_locales(proto):
        content = proto.SerializeToString()
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.load_model_format", "ONNX")  # as it was checked
    # Without this, quantised products can overflow on a CPU that has AVX2 and no VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    # Workers and threads share the cores already, and an arena would keep its largest batch.
    options.intra_op_num_threads = 1
    options.inter_op_num_threads = 1
    options.enable_cpu_mem_arena = False
    options.log_severity_level = _LOG_FATAL_ONLY
    try:
        return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"])
    except Exception as error:
        raise ModelFileError(f"ONNX Runtime cannot load the graph: {error}") from error


def _replace_english_locales(proto: Any) -> bool:
    """Make the text nodes of an ONNX model use the locale C.UTF-8, and say whether any changed.

    Text vectorisers ask for en_US, by name or by default, and small hosts lack it. C.UTF-8 has the
    same upper and lower cases. A node that asks for another language is left alone.
    """
    from onnx.helper import make_attribute

    changed = False
    for node in nested_messages(proto):
        if getattr(node, "op_type", None) != "StringNormalizer":
            continue
        locales = [attribute for attribute in node.attribute if attribute.name == "locale"]
        if any(locale.s and not locale.s.startswith(b"en") for locale in locales):
            continue
        if locales:
            locales[0].s = b"C.UTF-8"
        else:
            node.attribute.append(make_attribute("locale", "C.UTF-8"))
        changed = True
    return changed
