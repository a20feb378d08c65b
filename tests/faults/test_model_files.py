import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from demur import ICMClassifier, ICMRegressor
from demur.core.errors import ModelFileError
from demur.core.formats.model_file import read_model
from demur.core.records import FORMAT_VERSION, to_bytes
from tests.altered import with_predictor
from tests.faults.mutations import pack, store, unpack
from tests.samples import loans, prices, waves


@pytest.fixture
def parts(extra_model):
    return unpack(to_bytes(extra_model))


def test_a_newer_format_is_refused_by_name_whatever_it_holds():
    later = {"__metadata__": {"demur": str(FORMAT_VERSION + 1)}, "x": {"dtype": "F3"}}
    header = json.dumps(later).encode()
    with pytest.raises(ModelFileError, match=f"format {FORMAT_VERSION + 1}.*Upgrade demur"):
        read_model(len(header).to_bytes(8, "little") + header)


def test_no_cut_or_flipped_bit_passes_for_the_model(extra_model):
    data, rng = to_bytes(extra_model), np.random.default_rng(0)
    for at in [*range(12), *rng.integers(len(data), size=150)]:
        with pytest.raises(ModelFileError):
            read_model(data[:at])
        flipped = bytearray(data)
        flipped[at] ^= 1 << rng.integers(8)
        try:
            loaded = read_model(bytes(flipped))
        except ModelFileError:
            continue
        assert loaded.digest == extra_model.digest  # such as a float's 17th digit


def test_a_small_file_cannot_unfold_to_gigabytes(parts):
    description, tensors = parts
    [ensemble] = description["predictor"]["ensembles"].values()
    ensemble["members"][0]["restarts"][0][-1]["weights"] = store(np.zeros(1 << 20, "f4"), tensors)
    ensemble["members"] = ensemble["members"][:1] * 5000
    with pytest.raises(ModelFileError, match="unfold to 512 MB"):
        read_model(pack(description, tensors))


@pytest.mark.parametrize(
    ("value", "rule"),
    [
        ("\ud800", "Unicode"),
        (2**64, "64 bits"),
        (float("nan"), "finite"),
        ([[]] * 2_000_001, "parts"),
    ],
    ids=["surrogate", "integer", "nan", "lists"],
)
def test_values_that_no_answer_could_hold_are_refused(parts, value, rule):
    description, tensors = parts
    next(iter(description["predictor"]["ensembles"].values()))["settings"]["x"] = value
    with pytest.raises(ModelFileError, match=rule):
        read_model(pack(description, tensors))


def test_too_many_classes_or_columns_are_refused(extra_model):
    target = replace(extra_model.target, classes=tuple(range(1001)))
    with pytest.raises(ModelFileError, match="class"):
        read_model(to_bytes(with_predictor(extra_model, target=target)))
    names, zeros = tuple(map(str, range(100_001))), np.zeros(100_001)
    schema = replace(extra_model.schema, names=names, kinds=zeros.astype("i4"), typical=zeros)
    with pytest.raises(ModelFileError, match="columns"):
        read_model(to_bytes(with_predictor(extra_model, schema=replace(schema, categories={}))))


@pytest.mark.system
@pytest.mark.parametrize(
    ("estimator", "data"),
    [
        (ICMClassifier(), loans(200)),
        (ICMRegressor(), prices(200)),
        (ICMClassifier(signal=True), waves(60, 64)),
    ],
    ids=["classes", "values", "signals"],
)
def test_whatever_loads_can_be_used(estimator, data, tmp_path):
    estimator.set_params(n_members=4, random_state=0).fit(*data).save(tmp_path / "m.demur")
    command = [sys.executable, "-m", "tests.faults.mutations", tmp_path / "m.demur", "0", "300"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, check=False)
    assert done.returncode == 0, done.stderr[-1000:]
    outcomes = json.loads(done.stdout.splitlines()[-1])
    assert outcomes.pop("checksum", 0) < 25  # a later field that is spelt out at its default
    assert outcomes.keys() == {"used", "refused"}, done.stdout
    assert min(outcomes.values()) > 50
