"""Make an ensemble of ONNX files: find which columns they read and which classes they give."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from demur.core.data.cells import Vocabulary
from demur.core.data.schema import Schema
from demur.core.ensembles.base import Profile
from demur.core.ensembles.foreign import class_places, subset
from demur.core.ensembles.onnx.ensemble import MAX_GRAPHS, Graph, Onnx
from demur.core.ensembles.onnx.parsing import parse, parts
from demur.core.errors import MismatchError, ModelFileError, OptionError
from demur.core.tasks import Target

_FLOATS = (1, 10, 11)  # ONNX's codes for float32, float16 and float64
_CATEGORIES = ("cats_strings", "keys_strings")
_PASSING = ("Identity", "Cast", "Reshape", "Squeeze", "Flatten", "Concat")


def import_graphs(
    files: Sequence[bytes],
    schema: Schema,
    target: Target,
    columns: Sequence[str] | None = None,
    classes: Sequence[Any] | None = None,
    output: str | None = None,
) -> tuple[Onnx, list[str]]:
    """The ensemble, not yet vetted, and a note for each order that nothing named."""
    if not 0 < len(files) <= MAX_GRAPHS:
        raise OptionError(f"Give 1 to {MAX_GRAPHS} ONNX files, not {len(files)}.")
    graphs, notes, words = [], list[str](), set[str]()
    for content in files:
        proto = parse(content)
        inputs = _inputs(proto, schema, columns or _stated(proto, "columns"), notes)
        labels = classes or _stated(proto, "classes") or _labels(proto)
        words |= _words(proto)
        _keep_output(proto, output)
        places = class_places(target, labels, notes)
        graphs.append(Graph(np.frombuffer(proto.SerializeToString(), np.uint8), inputs, places))
    read = {name for graph in graphs for names in graph.inputs.values() for name in names}
    own = _respelled(subset(schema, [name for name in schema.names if name in read]), words)
    return Onnx(own, target, Profile.unknown(), tuple(graphs)), list(dict.fromkeys(notes))


def _words(proto: Any) -> set[str]:
    """The categories that the graph's encoders know."""
    named = (part for part in parts(proto) if getattr(part, "name", "") in _CATEGORIES)
    return {s.decode(errors="replace") for part in named for s in getattr(part, "strings", ())}


def _respelled(schema: Schema, words: set[str]) -> Schema:
    """demur reads " Own" as "own", but an encoder in a graph knows its own spelling only."""
    known = sorted(words)
    find = Vocabulary(known).find
    categories = {
        name: tuple(text if (at := find(text)) is None else known[at] for text in texts)
        for name, texts in schema.categories.items()
    }
    return replace(schema, categories=categories)


def _stated(proto: Any, key: str) -> list[Any] | None:
    text = next((entry.value for entry in proto.metadata_props if entry.key == key), "null")
    try:
        stated = json.loads(text)
    except ValueError:
        stated = text
    if not isinstance(stated, list | None):
        raise ModelFileError(f"The ONNX metadata {key!r} must be a JSON list of names.")
    return stated


def _inputs(
    proto: Any, schema: Schema, columns: Sequence[str] | None, notes: list[str]
) -> dict[str, tuple[str, ...]]:
    constant = {tensor.name for tensor in proto.graph.initializer}
    widths = {one.name: _width(one) for one in proto.graph.input if one.name not in constant}
    if columns is None:
        found = {name: _column_called(schema, name) for name in widths}
        if widths and all(found[name] and width in (0, 1) for name, width in widths.items()):
            return {name: (str(column),) for name, column in found.items()}
        columns = _in_training_order(schema, widths, found, notes)
    if len(widths) == 1:
        widths = {name: width or len(columns) for name, width in widths.items()}
    if (total := sum(width or 1 for width in widths.values())) != len(columns):
        raise MismatchError(f"The graph reads {total} columns, but `columns` names {len(columns)}.")
    queue = iter(subset(schema, columns).names)
    return {name: tuple(next(queue) for _ in range(width or 1)) for name, width in widths.items()}


def _in_training_order(
    schema: Schema, widths: dict[str, int], found: dict[str, str | None], notes: list[str]
) -> tuple[str, ...]:
    if list(widths.values()) not in ([len(schema.names)], [0]):
        stray = next((name for name in widths if not found[name] or widths[name] > 1), "")
        raise MismatchError(
            f"The graph's input {stray!r} takes {widths.get(stray) or 1} value(s) a row and is not "
            f"one of the model's {len(schema.names)} columns. Name each input after its column, "
            "or list what the graph reads, in its order, in `columns`."
        )
    notes.append(
        f"The graph does not name its columns, so it is given all {len(schema.names)} in the "
        "model's order. If it was trained on another order, add it again with `columns`."
    )
    return schema.names


def _width(given: Any) -> int:
    """0 if the graph leaves it open."""
    sizes = [dim.dim_value for dim in given.type.tensor_type.shape.dim]
    if len(sizes) > 2:
        raise ModelFileError(
            f"The ONNX input {given.name!r} has {len(sizes)} axes. It must be [rows, columns]: "
            "reshape inside the graph."
        )
    return max(0, sizes[1]) if len(sizes) == 2 else len(sizes)


def _column_called(schema: Schema, name: str) -> str | None:
    """Exporters turn "loan amount" into loan_amount."""
    if (position := schema.positions.find(name)) is not None:
        return schema.names[position]
    alike = [c for c in schema.names if re.sub(r"\W", "_", c).strip("_") == name.strip("_")]
    return alike[0] if len(alike) == 1 else None


def _keep_output(proto: Any, wanted: str | None) -> None:
    """Leave the scores as the only output. A ZipMap, which makes a dictionary a row, is cut off."""
    from onnx.helper import make_node

    graph, makers = proto.graph, _makers(proto)
    scores: dict[str, tuple[str, int | None]] = {}
    for one in graph.output:
        maker = _source(makers, one.name)
        if maker is not None and maker.op_type == "ZipMap" and maker.input:
            scores[one.name] = (maker.input[0], None)
        elif one.type.tensor_type.elem_type in _FLOATS:
            scores[one.name] = (one.name, one.type.tensor_type.elem_type)
    names = [wanted] if wanted else [name for name in scores if "prob" in name.lower()]
    if len(names := names or list(scores)) != 1 or names[0] not in scores:
        raise ModelFileError(
            "The graph must have one output of probabilities (or values), or `output` must name "
            f"one. Its outputs of numbers are: {', '.join(scores) or 'none'}."
        )
    name, element = scores[names[0]]
    if element is None:  # what a ZipMap is given may be of either precision
        _cut_zip_maps(graph)
        name, source, element = f"{name} as float64", name, _FLOATS[2]
        graph.node.append(make_node("Cast", [source], [name], to=element))
    del graph.output[:]
    graph.output.add(name=name).type.tensor_type.elem_type = element


def _cut_zip_maps(graph: Any) -> None:
    """With all that follows them. The runtime checks unused nodes too, and has none for float64."""
    gone = set[str]()
    for node in list(graph.node):
        if node.op_type == "ZipMap" or gone.intersection(node.input):
            gone.update(node.output)
            graph.node.remove(node)


def _makers(proto: Any) -> dict[str, Any]:
    return {name: node for node in proto.graph.node for name in node.output}


def _source(makers: dict[str, Any], name: str) -> Any:
    """The node behind a value, past those that only change its form."""
    node = makers.get(name)
    for _ in range(16):
        if node is None or node.op_type not in _PASSING or not node.input:
            break
        node = makers.get(node.input[0])
    return node


def _labels(proto: Any) -> list[Any] | None:
    """From the node that makes an output: classifiers deeper inside number their own classes."""
    from onnx.numpy_helper import to_array

    makers, constants = _makers(proto), {t.name: t for t in proto.graph.initializer}
    sources = filter(None, (_source(makers, one.name) for one in proto.graph.output))
    for node in sorted(sources, key=lambda node: node.op_type != "ZipMap"):
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels") and (attribute.ints or attribute.strings):
                return [*attribute.ints, *(s.decode(errors="replace") for s in attribute.strings)]
        if node.op_type == "ArrayFeatureExtractor" and node.input and node.input[0] in constants:
            try:
                return list(to_array(constants[node.input[0]]).ravel().tolist())
            except (ValueError, TypeError, KeyError) as error:
                raise ModelFileError("The ONNX graph's list of classes is corrupt.") from error
    return None
