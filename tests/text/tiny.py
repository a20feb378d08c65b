"""A tiny sentence encoder that the tests build themselves, and tickets that it understands."""

import json

import numpy as np
import onnx
import pandas as pd
from onnx import TensorProto, helper, numpy_helper

WIDTH = 16
QUEUES = ("billing", "delivery", "login")
# Each queue has 60 synonyms, so most are rare in training. Only the encoder knows them all.
SYNONYMS = {
    queue: [f"{a}{b}{c}" for a in first for b in "aeiou" for c in ("ld", "mp", "nt", "rk")]
    for queue, first in zip(QUEUES, ("bcd", "fgh", "jkl"), strict=True)
}
FILLER = ["please", "help", "with", "my", "the", "today", "again", "about", "is", "wrong"]
GARDEN = ["rose", "tulip", "hedge", "lawn", "spade", "weed"]  # known to the encoder, and off topic
WORDS = ["[UNK]", "[CLS]", *FILLER, *GARDEN, *(w for words in SYNONYMS.values() for w in words)]


def _vectors():
    vectors = np.random.default_rng(0).normal(0, 0.2, (len(WORDS), WIDTH)).astype(np.float32)
    for axis, words in enumerate([*SYNONYMS.values(), GARDEN]):
        vectors[[WORDS.index(word) for word in words], axis] += 6
    return vectors


VECTORS = _vectors()


def graph(vectors=VECTORS, then=(), output="last_hidden_state"):
    """It looks each token up. `then` are further nodes, from "looked_up" to "done"."""
    nodes = [
        helper.make_node("Gather", ["vectors", "input_ids"], ["looked_up"]),
        *then,
        helper.make_node("Identity", ["done" if then else "looked_up"], [output]),
    ]
    inputs = [
        helper.make_tensor_value_info(name, TensorProto.INT64, ["texts", "tokens"])
        for name in ("input_ids", "attention_mask")
    ]
    outputs = [helper.make_tensor_value_info(output, TensorProto.FLOAT, None)]
    body = helper.make_graph(
        nodes, "tiny", inputs, outputs, [numpy_helper.from_array(vectors, "vectors")]
    )
    return helper.make_model(body, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def quantised_graph():
    """It rounds by the range of all its input, as a dynamically quantised graph does."""
    quantised = ["rounded", "scale", "zero"]
    return graph(
        then=[
            helper.make_node("DynamicQuantizeLinear", ["looked_up"], quantised),
            helper.make_node("DequantizeLinear", quantised, ["done"]),
        ]
    )


def write_encoder(folder, model=None, files=()):
    """`files` has further JSON files by their paths. The tokenizer asks for padding, as many do."""
    first, text = {"SpecialToken": {"id": "[CLS]", "type_id": 0}}, {"id": "A", "type_id": 0}
    tokenizer = {
        "version": "1.0",
        "padding": {
            "strategy": {"Fixed": 32},
            "direction": "Right",
            "pad_to_multiple_of": None,
            "pad_id": 0,
            "pad_type_id": 0,
            "pad_token": "[UNK]",
        },
        "added_tokens": [],
        "pre_tokenizer": {"type": "Whitespace"},
        "post_processor": {
            "type": "TemplateProcessing",
            "single": [first, {"Sequence": text}],
            "pair": [first, {"Sequence": text}, {"Sequence": {"id": "B", "type_id": 1}}],
            "special_tokens": {"[CLS]": {"id": "[CLS]", "ids": [1], "tokens": ["[CLS]"]}},
        },
        "model": {
            "type": "WordLevel",
            "vocab": {word: place for place, word in enumerate(WORDS)},
            "unk_token": "[UNK]",
        },
    }
    (folder / "onnx").mkdir(parents=True)
    onnx.save(model or graph(), folder / "onnx" / "model.onnx")
    for path, content in ({"tokenizer.json": tokenizer} | dict(files)).items():
        (folder / path).parent.mkdir(exist_ok=True)
        (folder / path).write_text(json.dumps(content))
    return folder


def tickets(rows=240, seed=0):
    """Half of the tickets name their queue by its commonest word, and the rest by any synonym."""
    rng = np.random.default_rng(seed)
    queues = rng.choice(QUEUES, rows)
    texts = []
    for queue in queues:
        word = SYNONYMS[queue][0] if rng.random() < 0.5 else rng.choice(SYNONYMS[queue])
        texts.append(" ".join(rng.permutation([*rng.choice(FILLER, 5), word])))
    return pd.DataFrame({"text": texts}), pd.Series(queues, name="queue")
