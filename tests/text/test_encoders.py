"""Reading an encoder, and running it as its publisher meant."""

import sys

import huggingface_hub
import numpy as np
import pytest
from huggingface_hub.errors import LocalEntryNotFoundError
from onnx import helper

from demur.core.encoders.embedder import Embedder
from demur.core.encoders.fetching import fetch_encoder
from demur.core.errors import MissingExtraError, OptionError
from tests.text import tiny

TEXT = "please help my rose today"
TOKENS = tiny.VECTORS[[tiny.WORDS.index(word) for word in ["[CLS]", *TEXT.split()]]]


def published(pooling, *modules):
    """The settings of Sentence Transformers: a pooling, and then these further modules."""
    paths = {"Transformer": "", "Pooling": "1_Pooling"} | dict.fromkeys(modules, "2")
    listed = [
        {"type": f"sentence_transformers.models.{kind}", "path": path}
        for kind, path in paths.items()
    ]
    return {"modules.json": listed, "1_Pooling/config.json": pooling}


def embed(folder, texts):
    encoder = fetch_encoder(folder)
    return Embedder({"it": encoder})("it", texts)


def unit(vector):
    return vector / np.linalg.norm(vector)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, unit(TOKENS.mean(axis=0))),
        (published({"pooling_mode_cls_token": True}, "Normalize"), unit(TOKENS[0])),
        (published({"pooling_mode_max_tokens": True}), TOKENS.max(axis=0)),
        (published({"pooling_mode_mean_sqrt_len_tokens": True}), TOKENS.sum(axis=0) / 6**0.5),
        (published({"pooling_mode": "weightedmean"}), np.arange(1, 7) @ TOKENS / 21),
        (published({"pooling_mode": "lasttoken"}), TOKENS[-1]),
        ({"sentence_bert_config.json": {"max_seq_length": 4}}, unit(TOKENS[:4].mean(axis=0))),
        ({"tokenizer_config.json": {"model_max_length": 5}}, unit(TOKENS[:5].mean(axis=0))),
    ],
)
def test_pooling_normalisation_and_length_are_the_encoders_own(tmp_path, files, expected):
    embedding = embed(tiny.write_encoder(tmp_path, files=files), [TEXT])[0]
    assert embedding == pytest.approx(expected, abs=1e-6)


def test_a_prompt_and_lower_case_are_applied(tmp_path):
    files = {
        "sentence_bert_config.json": {"do_lower_case": True},
        "config_sentence_transformers.json": {
            "prompts": {"ask": "please "},
            "default_prompt_name": "ask",
        },
    }
    embedding = embed(tiny.write_encoder(tmp_path, files=files), ["Help my ROSE today"])[0]
    assert embedding == pytest.approx(unit(TOKENS.mean(axis=0)), abs=1e-6)


def test_a_graph_that_pools_is_left_to_do_so(tmp_path):
    pool = helper.make_node("ReduceMin", ["looked_up"], ["done"], axes=[1], keepdims=0)
    model = tiny.graph(then=[pool], output="sentence_embedding")
    folder = tiny.write_encoder(tmp_path, model, published({}, "Dense"))
    assert embed(folder, [TEXT])[0] == pytest.approx(TOKENS.min(axis=0))


def test_a_quantised_graph_gives_a_text_one_embedding_in_any_batch(tmp_path):
    folder = tiny.write_encoder(tmp_path, tiny.quantised_graph())
    texts = ["please help", "my rose", "the " * 9000, "\ud800 卡", None, ""]
    together = embed(folder, texts)
    assert np.array_equal(together[:4], [embed(folder, [text])[0] for text in texts[:4]])
    assert np.isnan(together[4:]).all()


_RANDOM = helper.make_node("RandomNormalLike", ["looked_up"], ["done"])


@pytest.mark.parametrize(
    ("model", "files", "message"),
    [
        (tiny.graph(tiny.VECTORS[:50]), {}, "fails on a text"),
        (tiny.graph(then=[_RANDOM]), {}, "random"),
        (tiny.graph(tiny.VECTORS * np.nan), {}, "NaN"),
        (None, {"tokenizer.json": {"no": 1}}, "tokenizer.json cannot be read"),
        (None, published({"pooling_mode": "mean"}, "Dense"), "step 'Dense'"),
        (None, published({"pooling_mode": ["mean", "max"]}), "must be one of"),
        (None, {"sentence_bert_config.json": {"max_seq_length": 0}}, "4 to 2048 tokens"),
    ],
)
def test_an_unsound_encoder_is_refused_by_its_cause(tmp_path, model, files, message):
    with pytest.raises(OptionError, match=message):
        fetch_encoder(tiny.write_encoder(tmp_path, model, files))


def test_a_folder_without_a_graph_says_where_it_looked(tmp_path):
    with pytest.raises(OptionError, match=r"no ONNX graph at .*onnx/model\.onnx"):
        fetch_encoder(tmp_path)


def test_a_conversion_takes_its_settings_from_the_original(tmp_path, monkeypatch):
    converted = tiny.write_encoder(tmp_path / "a/onnx")
    (converted / "README.md").write_text("---\nbase_model: b/original\n---\n")
    tiny.write_encoder(tmp_path / "b/original", files=published({"pooling_mode": "cls"}))
    monkeypatch.setattr(huggingface_hub, "snapshot_download", lambda name, **_: tmp_path / name)
    for source in ("a/onnx", "a/onnx/onnx/model.onnx"):
        encoder = fetch_encoder(source)
        assert (encoder.name, encoder.settings.pooling) == (source, "cls")


def test_no_network_and_a_wrong_name_are_told_apart(monkeypatch):
    with pytest.raises(OptionError, match="no folder here, and the Hugging Face hub has no"):
        fetch_encoder("./no/such/folder")  # no name on the hub, so nothing is asked

    def offline(*_, **__):
        raise LocalEntryNotFoundError("no connection")

    monkeypatch.setattr(huggingface_hub, "snapshot_download", offline)
    with pytest.raises(OptionError, match="hub cannot be reached"):
        fetch_encoder("owner/encoder")


def test_without_the_extra_the_error_names_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "tokenizers", None)
    monkeypatch.delitem(sys.modules, "demur.core.encoders.runtime")
    with pytest.raises(MissingExtraError, match="'text' extra"):
        __import__("demur.core.encoders.runtime")
