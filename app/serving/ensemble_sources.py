"""Build an ensemble from uploaded files or a remote address, and check that it is safe to add.

An ensemble has to be wired to the model that it joins, and that model may change while a request
waits. So each function here returns an `EnsembleSource`, which can be called again for a newer one.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from demur.app.serving.service import Service
from demur.core.data.encoding import encode
from demur.core.ensembles.base import Ensemble, Profile
from demur.core.ensembles.foreign import class_positions, select_columns
from demur.core.ensembles.onnx.validation import validate_graphs
from demur.core.ensembles.remote import Remote
from demur.core.errors import InputError, OptionError
from demur.core.model import Model
from demur.core.tasks import Target

# It is given the model to join, and the request's rows or None. It returns what is to be added, and
# notes for the admin about anything that was assumed.
EnsembleSource = Callable[[Model, Any], tuple[Model | Ensemble, list[str]]]

_TRIAL_ROWS = 8  # enough to show that a remote server answers, before it is sent all the rows


def from_files(
    service: Service, name: str, files: Sequence[bytes], mapping: dict[str, Any]
) -> EnsembleSource:
    """Return the source of the ensemble `name`, from one .demur file or from ONNX files.

    `mapping` holds those of the options `columns`, `classes` and `output` that the request set.
    """
    if not any(_is_model_file(content) for content in files):
        return _from_graphs(name, files, mapping)
    if len(files) > 1 or mapping:
        raise OptionError("A .demur file joins alone, and names its own columns and classes.")
    return _from_model(service.safe_model(files[0]))


def _is_model_file(content: bytes) -> bool:
    """Say whether a file begins as safetensors does: an 8-byte length, and then a JSON object."""
    return content[8:10] == b'{"'


def _from_model(uploaded: Model) -> EnsembleSource:
    """Return the source for an uploaded model, whose leading ensemble is to join."""

    def build(model: Model, X: Any) -> tuple[Model, list[str]]:
        """Return the uploaded model, and notes on what joins and how its columns are matched."""
        notes = []
        ranked_count = len(uploaded.policy.order)
        if ranked_count > 1:
            leader = uploaded.policy.leader
            notes.append(f"The file ranks {ranked_count} ensembles. Its leader, {leader}, joined.")
        if uploaded.schema.named != model.schema.named:
            notes.append("Only one side names its columns, so they are matched by position.")
        return uploaded, notes

    return build


def _from_graphs(name: str, files: Sequence[bytes], mapping: dict[str, Any]) -> EnsembleSource:
    """Return the source for ONNX files. `mapping` has further arguments for `import_graphs`."""
    from demur.core.ensembles.onnx.importing import import_graphs

    # A change that is computed again after a conflict need not wait for a second trial.
    validated_digests: set[str] = set()

    def build(model: Model, X: Any) -> tuple[Ensemble, list[str]]:
        """Wire the graphs to the model, try them in another process, and return them with notes."""
        ensemble, notes = import_graphs(files, model.schema, model.target, **mapping)
        if ensemble.digest not in validated_digests:
            rows = None if X is None else encode(model.schema, X)
            validate_graphs(model.schema, {name: ensemble}, rows or None)  # None if they are empty
            validated_digests.add(ensemble.digest)
        return ensemble, notes

    return build


def from_address(
    service: Service, fields: dict[str, Any], columns: list[str] | None, classes: list[Any] | None
) -> EnsembleSource:
    """Return the source of a remote ensemble.

    `fields` are the arguments of `Remote` that say where and how to ask, such as `url`. `columns`
    and `classes` are what the remote model reads and gives, in its order, or None for the model's.
    """
    if fields["protocol"] == "demur" and (classes or fields["input"] or fields["output"]):
        raise OptionError("classes, input and output are for the protocol oip.")

    def build(model: Model, X: Any) -> tuple[Ensemble, list[str]]:
        """Describe the remote ensemble, try it on a few rows of `X`, and return it with notes."""
        notes = []
        schema = model.schema.of_inputs
        sent_columns = schema.names if columns is None else select_columns(schema, columns).names
        if fields["input"] and columns is None:
            notes.append("The matrix holds all columns in the model's order; `columns` changes it.")
        target = model.target
        if fields["protocol"] == "oip":  # a demur names its classes in every reply
            target = _in_remote_order(target, classes, notes)
        sent_names = set(sent_columns)
        sent_schema = select_columns(schema, [name for name in schema.names if name in sent_names])
        remote = Remote(sent_schema, target, Profile.unknown(), columns=sent_columns, **fields)

        service.ask.check(remote)
        if X is None:
            raise InputError("A remote ensemble needs `rows` to set its threshold on.")
        trial_rows = encode(schema, X)[:_TRIAL_ROWS]
        if len(trial_rows):  # `fetch` names the cause of a failure, which scoring would only log
            service.ask.fetch(remote, schema, trial_rows)
        return remote, notes

    return build


def _in_remote_order(target: Target, classes: list[Any] | None, notes: list[str]) -> Target:
    """Return the model's target with its classes in the order of `classes`, the remote model's.

    If that is None, the order stays, and `notes` gets a sentence that says so.
    """
    positions = class_positions(target, classes, notes)
    labels_by_position = sorted(zip(positions, target.classes, strict=False))
    return replace(target, classes=tuple(label for _, label in labels_by_position))
