"""Make an ensemble of ONNX files: find which columns they read and which classes they give."""

import json
import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from demur.core.data.cells import Vocabulary
from demur.core.data.schema import Schema
from demur.core.ensembles.base import Profile
from demur.core.ensembles.foreign import class_positions, select_columns
from demur.core.ensembles.onnx.ensemble import MAX_GRAPHS, Graph, Onnx
from demur.core.ensembles.onnx.outputs import class_labels, keep_only_scores
from demur.core.ensembles.onnx.parsing import nested_messages, parse
from demur.core.errors import MismatchError, ModelFileError, OptionError
from demur.core.tasks import Target

# The attributes in which ONNX's OneHotEncoder and LabelEncoder list their categories.
_CATEGORY_ATTRIBUTES = ("cats_strings", "keys_strings")
_OPEN_WIDTH = 0  # stands for the width of an input that takes any number of columns


def import_graphs(
    files: Sequence[bytes],
    schema: Schema,
    target: Target,
    columns: Sequence[str] | None = None,
    classes: Sequence[Any] | None = None,
    output: str | None = None,
) -> tuple[Onnx, list[str]]:
    """Make one ensemble of some ONNX files, for a model with this schema and target.

    `columns` and `classes` are what the graphs read and give, in their order. Where they are None,
    each graph's metadata is used, and then the names of its inputs and its labels. `output` names
    the output that holds the scores, for a graph that has several.

    Return the ensemble, which has not been run yet, and a note for the user about each order that
    had to be assumed.
    """
    if not 0 < len(files) <= MAX_GRAPHS:
        raise OptionError(f"Give 1 to {MAX_GRAPHS} ONNX files, not {len(files)}.")
    schema = schema.of_inputs
    graphs = []
    notes: list[str] = []
    encoder_categories: set[str] = set()
    for content in files:
        proto = parse(content)
        inputs = _wire_inputs(proto, schema, columns or _metadata_list(proto, "columns"), notes)
        labels = classes or _metadata_list(proto, "classes") or class_labels(proto)
        encoder_categories |= _encoder_categories(proto)
        keep_only_scores(proto, output)
        places = class_positions(target, labels, notes)
        graphs.append(Graph(np.frombuffer(proto.SerializeToString(), np.uint8), inputs, places))

    used_columns = {name for graph in graphs for names in graph.inputs.values() for name in names}
    used_schema = select_columns(schema, [name for name in schema.names if name in used_columns])
    ensemble_schema = _with_spellings(used_schema, encoder_categories)
    distinct_notes = list(dict.fromkeys(notes))
    return Onnx(ensemble_schema, target, Profile.unknown(), tuple(graphs)), distinct_notes


def _encoder_categories(proto: Any) -> set[str]:
    """Return every category that an encoder inside an ONNX model knows, as it spells it."""
    categories: set[str] = set()
    for message in nested_messages(proto):
        if getattr(message, "name", "") in _CATEGORY_ATTRIBUTES:
            texts = getattr(message, "strings", ())
            categories.update(text.decode(errors="replace") for text in texts)
    return categories


def _with_spellings(schema: Schema, spellings: set[str]) -> Schema:
    """Return the schema with each category replaced by its match among `spellings`, if it has one.

    demur reads " Own" as "own", but an encoder in a graph knows only the spelling it was fitted on.
    """
    ordered = sorted(spellings)
    vocabulary = Vocabulary(ordered)

    def respell(category: str) -> str:
        """Return the encoder's spelling of a category, or else the category unchanged."""
        position = vocabulary.find(category)
        return category if position is None else ordered[position]

    categories = {name: tuple(map(respell, texts)) for name, texts in schema.categories.items()}
    return replace(schema, categories=categories)


def _metadata_list(proto: Any, key: str) -> list[Any] | None:
    """Return the JSON list under `key` in an ONNX model's metadata, or None if there is none."""
    text = next((entry.value for entry in proto.metadata_props if entry.key == key), "null")
    problem = f"The ONNX metadata {key!r} must be a JSON list of names."
    try:
        names = json.loads(text)
    except ValueError:
        raise ModelFileError(problem) from None
    if not isinstance(names, list | None):
        raise ModelFileError(problem)
    return names


def _wire_inputs(
    proto: Any, schema: Schema, columns: Sequence[str] | None, notes: list[str]
) -> dict[str, tuple[str, ...]]:
    """Return the names of the model's columns that each input of a graph takes.

    `columns` are dealt out to the inputs in order. If it is None, inputs are matched to columns by
    their names. Failing that, a lone input takes all columns, and `notes` gets a warning.
    """
    constants = {tensor.name for tensor in proto.graph.initializer}
    widths = {
        graph_input.name: _width_of(graph_input)
        for graph_input in proto.graph.input
        if graph_input.name not in constants
    }
    if columns is not None:
        return _deal_columns(widths, schema, columns)

    namesakes: dict[str, tuple[str, ...]] = {
        name: (column,)
        for name, width in widths.items()
        if width <= 1 and (column := _column_called(schema, name))
    }
    unmatched = [name for name in widths if name not in namesakes]
    if namesakes and not unmatched:
        return namesakes
    if list(widths.values()) not in ([len(schema.names)], [_OPEN_WIDTH]):
        stray = unmatched[0] if unmatched else ""
        raise MismatchError(
            f"The graph's input {stray!r} takes {widths.get(stray) or 1} value(s) a row and is not "
            f"one of the model's {len(schema.names)} columns. Name each input after its column, "
            "or list what the graph reads, in its order, in `columns`."
        )
    notes.append(
        f"The graph does not name its columns, so it is given all {len(schema.names)} in the "
        "model's order. If it was trained on another order, add it again with `columns`."
    )
    return _deal_columns(widths, schema, schema.names)


def _deal_columns(
    widths: dict[str, int], schema: Schema, columns: Sequence[str]
) -> dict[str, tuple[str, ...]]:
    """Give each input, in turn, as many of `columns` as it is wide, under the schema's names.

    An input of open width takes all the columns if it is the only input, and otherwise one.
    """
    open_width = len(columns) if len(widths) == 1 and columns else 1
    counts = {name: open_width if width == _OPEN_WIDTH else width for name, width in widths.items()}
    total = sum(counts.values())
    if total != len(columns):
        raise MismatchError(f"The graph reads {total} columns, but `columns` names {len(columns)}.")
    remaining = iter(select_columns(schema, columns).names)
    return {name: tuple(islice(remaining, count)) for name, count in counts.items()}


def _width_of(graph_input: Any) -> int:
    """Return how many columns an input takes, or `_OPEN_WIDTH` if the graph does not say."""
    sizes: list[int] = [dim.dim_value for dim in graph_input.type.tensor_type.shape.dim]
    if len(sizes) > 2:
        raise ModelFileError(
            f"The ONNX input {graph_input.name!r} has {len(sizes)} axes. It must be "
            "[rows, columns]: reshape inside the graph."
        )
    if len(sizes) == 1:  # one value for each row
        return 1
    if len(sizes) == 2 and sizes[1] > 0:
        return sizes[1]
    return _OPEN_WIDTH


def _column_called(schema: Schema, input_name: str) -> str | None:
    """Return the one column that an input is named after, or None.

    Exporters turn "loan amount" into loan_amount, so a name that was changed so matches too.
    """
    position = schema.positions.find(input_name)
    if position is not None:
        return schema.names[position]
    wanted = input_name.strip("_")
    matches = [name for name in schema.names if re.sub(r"\W", "_", name).strip("_") == wanted]
    return matches[0] if len(matches) == 1 else None
