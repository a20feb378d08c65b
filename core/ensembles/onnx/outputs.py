"""Find the scores and the class labels among the outputs of an ONNX graph.

An exported classifier usually has two outputs, its labels and its probabilities. The probabilities
often pass through a ZipMap, a node that turns each row into a dictionary from label to number.
"""

from typing import Any, NamedTuple

from demur.core.errors import ModelFileError

# ONNX's codes for the types of floats.
_FLOAT32 = 1
_FLOAT16 = 10
_FLOAT64 = 11

_RESHAPING_OPERATORS = ("Identity", "Cast", "Reshape", "Squeeze", "Flatten", "Concat")
_MOST_RESHAPING_NODES = 16  # ends the search in a corrupt graph whose nodes form a cycle


class _Scores(NamedTuple):
    """A tensor in a graph that may hold its probabilities or values."""

    name: str
    element_type: int | None  # None if it goes into a ZipMap, which hides its type


def keep_only_scores(proto: Any, output_name: str | None) -> None:
    """Change an ONNX model in place, so that its only output is a plain tensor of scores.

    `output_name` says which output holds them. If it is None, the output is found by its name.
    """
    from onnx.helper import make_node

    graph = proto.graph
    name, element_type = _choose_scores(graph, output_name)
    if element_type is None:  # a ZipMap may be given either precision, so cast to the wider one
        _remove_zip_maps(graph)
        cast_name = f"{name} as float64"
        graph.node.append(make_node("Cast", [name], [cast_name], to=_FLOAT64))
        name, element_type = cast_name, _FLOAT64
    del graph.output[:]
    graph.output.add(name=name).type.tensor_type.elem_type = element_type


def class_labels(proto: Any) -> list[Any] | None:
    """Return the classes that an ONNX model names, in the order of its scores, or None.

    Only the nodes that make its outputs are read, since classifiers deeper inside the graph number
    their classes for themselves. A ZipMap is believed before any other node.
    """
    from onnx.numpy_helper import to_array

    producers = _producers(proto.graph)
    constants = {tensor.name: tensor for tensor in proto.graph.initializer}
    sources = [_source_node(producers, output.name) for output in proto.graph.output]
    nodes = [node for node in sources if node is not None]
    for node in sorted(nodes, key=lambda node: node.op_type != "ZipMap"):
        for attribute in node.attribute:
            if attribute.name.startswith("classlabels") and (attribute.ints or attribute.strings):
                texts = [text.decode(errors="replace") for text in attribute.strings]
                return [*attribute.ints, *texts]
        # This node picks each row's label from a constant list of all the classes.
        if node.op_type == "ArrayFeatureExtractor" and node.input and node.input[0] in constants:
            try:
                return list(to_array(constants[node.input[0]]).ravel().tolist())
            except (ValueError, TypeError, KeyError) as error:
                raise ModelFileError("The ONNX graph's list of classes is corrupt.") from error
    return None


def _choose_scores(graph: Any, output_name: str | None) -> _Scores:
    """Return the tensor behind the output that holds a graph's scores.

    That is the output called `output_name`, or else the one with "prob" in its name, or else the
    only output of floats.
    """
    producers = _producers(graph)
    candidates: dict[str, _Scores] = {}
    for output in graph.output:
        source = _source_node(producers, output.name)
        element_type = output.type.tensor_type.elem_type
        if source is not None and source.op_type == "ZipMap" and source.input:
            candidates[output.name] = _Scores(source.input[0], None)
        elif element_type in (_FLOAT16, _FLOAT32, _FLOAT64):
            candidates[output.name] = _Scores(output.name, element_type)
    if output_name:
        names = [output_name]
    else:
        names = [name for name in candidates if "prob" in name.lower()] or list(candidates)
    if len(names) != 1 or names[0] not in candidates:
        raise ModelFileError(
            "The graph must have one output of probabilities (or values), or `output` must name "
            f"one. Its outputs of numbers are: {', '.join(candidates) or 'none'}."
        )
    return candidates[names[0]]


def _remove_zip_maps(graph: Any) -> None:
    """Remove a graph's ZipMap nodes, and every node that depends on one.

    The runtime checks unused nodes too, and it has no ZipMap for float64.
    """
    removed_values: set[str] = set()
    for node in list(graph.node):
        if node.op_type == "ZipMap" or removed_values.intersection(node.input):
            removed_values.update(node.output)
            graph.node.remove(node)


def _producers(graph: Any) -> dict[str, Any]:
    """Return the node that produces each value in a graph, by the value's name."""
    return {name: node for node in graph.node for name in node.output}


def _source_node(producers: dict[str, Any], value_name: str) -> Any:
    """Return the node that computes a value, looking past nodes that only change its form.

    Return None if the value comes from an input or a constant.
    """
    node = producers.get(value_name)
    for _ in range(_MOST_RESHAPING_NODES):
        if node is None or node.op_type not in _RESHAPING_OPERATORS or not node.input:
            break
        node = producers.get(node.input[0])
    return node
