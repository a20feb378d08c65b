"""Read a sentence encoder from a folder, or from the Hugging Face hub. Only training does this."""

import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from demur.core.encoders.encoder import SUGGESTED, Encoder
from demur.core.encoders.runtime import POOLED_OUTPUT, LoadedEncoder
from demur.core.encoders.settings import MODULES, SETTINGS_FILES, read_json, read_settings
from demur.core.ensembles.onnx.parsing import parse
from demur.core.errors import MissingExtraError, ModelFileError, OptionError

try:
    import huggingface_hub
    from huggingface_hub.errors import HfHubHTTPError, HFValidationError, LocalEntryNotFoundError
except ImportError as error:
    raise MissingExtraError("A text encoder", "text") from error

_TOKENIZER = "tokenizer.json"
_CARD = "README.md"
# The graphs to look for, in order. A quantised one is a quarter of the size, and faster.
_GRAPHS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
_REFUSALS = (401, 403, 404)  # the hub answers alike for a private model and a missing one


def fetch_encoder(source: str | os.PathLike[str]) -> Encoder:
    """Return the encoder in a folder, or the one of that name on the hub, after trying it.

    `source` may go on to name one of its graphs, as in "owner/name/onnx/model.onnx".
    """
    if not isinstance(source, str | os.PathLike) or not os.fspath(source):
        raise OptionError(f"encoder must be a name such as {SUGGESTED!r}, or a folder.")
    path = Path(source).expanduser()
    try:
        if path.exists():
            return _from_disk(path.absolute())
        return _from_hub(os.fspath(source))
    except ModelFileError as error:
        raise OptionError(f"The encoder {os.fspath(source)!r} cannot be used. {error}") from error


def _from_disk(path: Path) -> Encoder:
    """Return the encoder in a folder, or the one whose graph is this file."""
    if path.is_file():
        folder = path.parent if (path.parent / _TOKENIZER).is_file() else path.parent.parent
        return _assemble(folder.resolve().name, folder, path, folder)
    for graph in _GRAPHS:
        if (path / graph).is_file():
            return _assemble(path.resolve().name, path, path / graph, path)
    raise _no_graph(_GRAPHS)


def _from_hub(source: str) -> Encoder:
    """Download the one graph that is needed, with the tokenizer and the settings."""
    name, graphs = source, list(_GRAPHS)
    if source.endswith(".onnx"):
        parts = source.split("/")
        name, graphs = "/".join(parts[:2]), ["/".join(parts[2:])]
    for graph in graphs:
        folder = _download(name, [graph, _TOKENIZER, _CARD, *SETTINGS_FILES])
        if folder is None:
            raise OptionError(
                f"The encoder {source!r} is no folder here, and the Hugging Face hub has no model "
                f"of that name that you may read. Check the spelling, or try {SUGGESTED!r}."
            )
        if (folder / graph).is_file():
            return _assemble(source, folder, folder / graph, _folder_of_settings(folder))
    raise _no_graph(graphs)


def _download(name: str, patterns: list[str]) -> Path | None:
    """Return the cached folder with a model's matching files, or None if the hub denies it."""
    try:
        return Path(huggingface_hub.snapshot_download(name, allow_patterns=patterns))
    except HFValidationError:
        return None
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        cause = error.__cause__ if isinstance(error, LocalEntryNotFoundError) else error
        if isinstance(cause, HfHubHTTPError) and cause.response.status_code in _REFUSALS:
            return None
        raise OptionError(
            f"The encoder {name!r} is not cached, and the Hugging Face hub cannot be reached. "
            "Check the network, or copy the encoder's folder here and give its path."
        ) from error


def _folder_of_settings(folder: Path) -> Path:
    """Return the folder with the settings of a model from the hub.

    A conversion to ONNX often lacks them, and names the original, which has them.
    """
    if (folder / MODULES).is_file():
        return folder
    original = read_json(folder / "config.json", dict).get("_name_or_path")
    if (folder / _CARD).is_file():
        card = huggingface_hub.metadata_load(folder / _CARD) or {}
        original = card.get("base_model", original)
    if isinstance(original, list) and len(original) == 1:
        original = original[0]
    if not isinstance(original, str):
        return folder
    originals = _download(original, list(SETTINGS_FILES))
    return originals if originals and (originals / MODULES).is_file() else folder


def _no_graph(graphs: Sequence[str]) -> ModelFileError:
    """Return the error for an encoder that has none of these graphs."""
    return ModelFileError(
        f"It has no ONNX graph at {', '.join(graphs)}. Give an encoder that was exported to ONNX, "
        f"such as {SUGGESTED!r}."
    )


def _assemble(name: str, folder: Path, graph_file: Path, settings_folder: Path) -> Encoder:
    """Read an encoder's files, and run it to learn the width of its embeddings."""
    if not (folder / _TOKENIZER).is_file():
        raise ModelFileError(f"It has no {_TOKENIZER}.")
    graph, tokenizer = graph_file.read_bytes(), (folder / _TOKENIZER).read_bytes()
    graph_pools = any(output.name == POOLED_OUTPUT for output in parse(graph).graph.output)
    settings = read_settings(settings_folder, graph_pools)
    settings.check()
    encoder = Encoder(
        name=name,
        graph=np.frombuffer(graph, np.uint8),
        tokenizer=np.frombuffer(tokenizer, np.uint8),
        settings=settings,
        width=LoadedEncoder(graph, tokenizer, settings).try_out(),
    )
    encoder.check()
    return encoder
