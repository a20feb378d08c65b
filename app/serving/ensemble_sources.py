"""Build an ensemble from uploaded files or a remote address, and check that it is safe to add."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from demur.app.serving.service import Service
from demur.core.data.encoding import encode
from demur.core.ensembles.base import Profile
from demur.core.ensembles.foreign import class_positions, select_columns
from demur.core.ensembles.onnx.validation import validate_graphs
from demur.core.ensembles.remote import Remote
from demur.core.errors import InputError, OptionError
from demur.core.model import Model

# Given the model and the rows, if any: what to add, and what the admin should know about it.
EnsembleSource = Callable[[Model, Any], tuple[Any, list[str]]]


def from_files(
    service: Service, name: str, files: Sequence[bytes], mapping: dict[str, Any]
) -> EnsembleSource:
    """`mapping` holds whichever of columns, classes and output were given."""
    if not any(content[8:10] == b'{"' for content in files):  # how safetensors begins
        return _from_graphs(name, files, mapping)
    if len(files) > 1 or mapping:
        raise OptionError("A .demur file joins alone, and names its own columns and classes.")
    source = service.safe_model(files[0])

    def build(model: Model, _: Any) -> tuple[Any, list[str]]:
        notes = []
        if len(order := source.policy.order) > 1:
            joined = source.policy.leader
            notes.append(f"The file ranks {len(order)} ensembles. Its leader, {joined}, joined.")
        if source.schema.named != model.schema.named:
            notes.append("Only one side names its columns, so they are matched by position.")
        return source, notes

    return build


def _from_graphs(name: str, files: Sequence[bytes], mapping: dict[str, Any]) -> EnsembleSource:
    from demur.core.ensembles.onnx.importing import import_graphs

    validated = set()  # a change that is computed again after a conflict need not wait for a probe

    def build(model: Model, X: Any) -> tuple[Any, list[str]]:
        ensemble, notes = import_graphs(files, model.schema, model.target, **mapping)
        if ensemble.digest not in validated:
            rows = None if X is None else encode(model.schema, X)
            validate_graphs(model.schema, {name: ensemble}, rows or None)
            validated.add(ensemble.digest)
        return ensemble, notes

    return build


def from_address(
    service: Service, fields: dict[str, Any], columns: list[str] | None, classes: list[Any] | None
) -> EnsembleSource:
    """`fields` are those of `Remote`."""
    if fields["protocol"] == "demur" and (classes or fields["input"] or fields["output"]):
        raise OptionError("classes, input and output are for the protocol oip.")

    def build(model: Model, X: Any) -> tuple[Any, list[str]]:
        notes, schema, target = list[str](), model.schema, model.target
        sent = schema.names if columns is None else select_columns(schema, columns).names
        if fields["input"] and columns is None:
            notes.append("The matrix holds all columns in the model's order; `columns` changes it.")
        if fields["protocol"] == "oip":
            places = class_positions(target, classes, notes)
            ordered = sorted(zip(places, target.classes, strict=False))
            target = replace(target, classes=tuple(label for _, label in ordered))
        chosen = set(sent)
        own = select_columns(schema, [name for name in schema.names if name in chosen])
        remote = Remote(own, target, Profile.unknown(), columns=sent, **fields)
        service.ask.check(remote)
        if X is None:
            raise InputError("A remote ensemble needs `rows` to set its threshold on.")
        if rows := encode(schema, X)[:8]:  # a failure here names its cause
            service.ask.fetch(remote, schema, rows)
        return remote, notes

    return build
