import pickle
from dataclasses import replace

import numpy as np
import pytest

from demur import load
from demur.core import records
from demur.core.ensembles.predictors import Forest
from demur.core.errors import ModelFileError
from demur.core.formats.model_file import read_model
from demur.core.records import to_bytes
from tests.altered import with_predictor
from tests.samples import loans, waves


def test_a_loaded_model_gives_the_same_decisions(tmp_path, loan_model, price_model, wave_model):
    X = loans(300, seed=3)[0]
    for model, rows in ((loan_model, X), (price_model, X), (wave_model, waves(20, seed=3)[0])):
        model.save(tmp_path / "m.demur")
        for copy in (load(tmp_path / "m.demur"), pickle.loads(pickle.dumps(model))):
            assert copy.digest == model.digest
            ours, theirs = model.decide(rows), copy.decide(rows)
            for name in ("means", "variance", "winner", "reason"):
                assert np.array_equal(getattr(ours, name), getattr(theirs, name))


@pytest.mark.parametrize("kept", [0, 7, 500, -1])
def test_a_truncated_file_is_named(tmp_path, extra_model, kept):
    (tmp_path / "cut.demur").write_bytes(to_bytes(extra_model)[:kept])
    with pytest.raises(ModelFileError, match=r"cut\.demur"):
        load(tmp_path / "cut.demur")


def test_a_pickle_a_flipped_bit_and_a_newer_format_are_refused(extra_model, monkeypatch):
    with pytest.raises(ModelFileError, match="pickle"):
        read_model(pickle.dumps(extra_model))
    data = bytearray(to_bytes(extra_model))
    data[-4000] ^= 1
    with pytest.raises(ModelFileError, match="checksum"):
        read_model(bytes(data))
    with monkeypatch.context() as patch:
        patch.setattr(records.writing, "FORMAT_VERSION", 99)
        newer = to_bytes(extra_model)
    with pytest.raises(ModelFileError, match="format 99"):
        read_model(newer)


def test_unsound_arrays_are_refused(extra_model):
    ((name, ensemble),) = extra_model.ensembles.items()
    (net,) = ensemble.members[0].restarts[0]
    links, leaves = np.array([[0, 0], [5, 1], [0, 0]], np.int32), np.zeros((1, 2), np.float32)
    for step, words in (
        (replace(net, weights=net.weights * np.float32("nan")), "finite"),
        (replace(net, weights=net.weights[:-1]), "all its weights"),
        (replace(net, weights=net.weights.astype(float)), "float32"),
        (
            Forest(links, np.zeros(2, np.float32), leaves, np.zeros(1, np.int32), 1),
            "among its nodes",
        ),
    ):
        member = replace(ensemble.members[0], restarts=((step,),))
        damaged = with_predictor(
            extra_model, ensembles={name: replace(ensemble, members=(member,))}
        )
        with pytest.raises(ModelFileError, match=words):
            read_model(to_bytes(damaged))
