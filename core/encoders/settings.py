"""Read how an encoder is meant to be run, from the files that are published beside its graph.

They are those of Sentence Transformers. Without them, the tokens are averaged and normalised.
"""

import json
from pathlib import Path
from typing import Any, get_args

from demur.core.encoders.encoder import MOST_TOKENS, EncoderSettings, Pooling
from demur.core.errors import ModelFileError

MODULES = "modules.json"  # lists the steps from a text to its embedding
SETTINGS_FILES = (
    MODULES,
    "*Pooling/config.json",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "tokenizer_config.json",
    "config.json",
)

_KNOWN_MODULES = ("Transformer", "Pooling", "Normalize")
_USUAL_TOKENS = 512  # BERT's length, for an encoder that states none
# A pooling's settings either name their mode, or have a flag for each.
_POOLING_OF_FLAG: dict[str, Pooling] = {
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}


def read_settings(folder: Path, graph_pools: bool) -> EncoderSettings:
    """Return the settings in an encoder's folder, or refuse steps that demur cannot follow.

    If `graph_pools`, the graph itself has every step that comes after the tokenizer.
    """
    transformer = read_json(folder / "sentence_bert_config.json", dict)
    sentences = read_json(folder / "config_sentence_transformers.json", dict)
    paths = {
        str(module.get("type")).rpartition(".")[2]: str(module.get("path"))
        for module in read_json(folder / MODULES, list)
        if isinstance(module, dict)
    }
    unknown = [kind for kind in paths if kind not in _KNOWN_MODULES]
    if unknown and not graph_pools:
        raise ModelFileError(
            f"Its {MODULES} lists the step {unknown[0]!r}, which its graph lacks. Export the whole "
            "encoder to ONNX, with the output 'sentence_embedding'."
        )
    pooling: Pooling = "mean"
    if "Pooling" in paths and not graph_pools:
        pooling = _pooling(read_json(folder / paths["Pooling"] / "config.json", dict))
    return EncoderSettings(
        max_tokens=min(_max_tokens(folder, transformer.get("max_seq_length")), MOST_TOKENS),
        pooling=pooling,
        normalise="Normalize" in paths if paths else not graph_pools,
        lower_case=bool(transformer.get("do_lower_case")),
        prompt=str((sentences.get("prompts") or {}).get(sentences.get("default_prompt_name"), "")),
    )


def read_json(path: Path, expected: type) -> Any:
    """Return the JSON object or list in a file. It is empty if there is no such file."""
    if not path.is_file():
        return expected()
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise ModelFileError(f"Its {path.name} is not JSON: {error}.") from error
    if not isinstance(content, expected):
        raise ModelFileError(f"Its {path.name} must hold a {expected.__name__}.")
    return content


def _pooling(config: dict[str, Any]) -> Pooling:
    """Return the one way of pooling that a Pooling module's settings choose."""
    modes = config.get("pooling_mode") or [
        mode for flag, mode in _POOLING_OF_FLAG.items() if config.get(flag)
    ]
    if not isinstance(modes, list):
        modes = [modes]
    if len(modes) != 1 or modes[0] not in get_args(Pooling):
        raise ModelFileError(
            f"Its pooling is {modes}. It must be one of {', '.join(get_args(Pooling))}."
        )
    mode: Pooling = modes[0]
    return mode


def _max_tokens(folder: Path, stated: object) -> int:
    """Return the length that the encoder states, or else the most that its parts allow."""
    if isinstance(stated, int):
        return stated
    limits = [
        read_json(folder / "tokenizer_config.json", dict).get("model_max_length"),
        read_json(folder / "config.json", dict).get("max_position_embeddings"),
    ]
    numbers = [int(limit) for limit in limits if isinstance(limit, int | float)]
    return min(numbers, default=_USUAL_TOKENS)
