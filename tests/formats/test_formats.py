"""Files of every released format open whole, with the same decisions. The fixtures never change."""

import json
import shutil
import subprocess
import sys
from hashlib import sha256
from pathlib import Path

import pytest
from safetensors import safe_open

from demur import load
from demur.core.formats.model_file import read_model
from demur.core.records import FORMAT_VERSION, to_bytes
from tests.servers import in_process, upload

FOLDERS = [Path(__file__).with_name(str(version)) for version in range(1, FORMAT_VERSION + 1)]
pytestmark = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def assert_kept(old, new):
    """Later releases may add fields, and another CPU may round otherwise."""
    if isinstance(old, dict):
        for key, value in old.items():
            assert_kept(value, new[key])
    elif isinstance(old, list):
        for pair in zip(old, new, strict=True):
            assert_kept(*pair)
    else:
        assert new == (pytest.approx(old, rel=0.01, abs=1e-5) if isinstance(old, float) else old)


def assert_same_decisions(client, models):
    for name, case in models.items():
        reply = client.post(f"/v1/models/{name}/predict?explain=true", json={"rows": case["rows"]})
        assert_kept(case["predictions"], reply.json()["predictions"])


def test_model_files(folder, tmp_path):
    models = json.loads((folder / "expected.json").read_text())["models"]
    with in_process(tmp_path) as client:
        for name in models:
            upload(client, name, load(folder / f"{name}.demur"))
        assert_same_decisions(client, models)
        assert client.get("/v1/models/table").json()["certificate"]["max_error"] == 0.4


def test_the_registry(folder, tmp_path):
    expected = json.loads((folder / "expected.json").read_text())
    shutil.copyfile(folder / "registry.sqlite", tmp_path / "registry.db")
    with in_process(tmp_path) as client:
        assert_same_decisions(client, expected["models"])
        for path, reply in expected["replies"].items():
            assert_kept(reply, client.get(path).json())
        assert client.get("/v1/models/table@staging").json()["policy"]["floor"] == 0.6
        assert client.get(f"/v1/reviews/{expected['review']}").json()["verdict"]["label"] == "bad"
        counted = client.get("/v1/models/table/monitor").json()["decisions"]["with_outcome"]
        assert counted == ("outcomes" in expected)
        if counted:
            again = client.post("/v1/models/table/outcomes", json=expected["outcomes"])
            assert again.json()["unchanged"] == 1


def test_model_files_open_in_a_process_that_has_trained_nothing(folder):
    """A record's class is known only once its module has been imported."""
    program = "import sys, demur; [demur.load(path) for path in sys.argv[1:]]; print(len(sys.argv))"
    line = [sys.executable, "-c", program, *folder.glob("*.demur")]
    assert int(subprocess.check_output(line)) >= 4


def test_model_files_and_their_ensembles_keep_their_digests(folder):
    for path in folder.glob("*.demur"):
        with safe_open(path, "np") as file:
            _, checksum, description = file.metadata()["demur"].split(" ", 2)
        model, stored = load(path), json.loads(description)
        assert model.digest == checksum
        for name, ensemble in stored.get("predictor", stored)["ensembles"].items():
            text = json.dumps(ensemble, separators=(",", ":"), sort_keys=True)
            assert model.ensembles[name].digest == sha256(text.encode()).hexdigest()


def test_a_converted_model_is_saved_whole(folder):
    models = json.loads((folder / "expected.json").read_text())["models"]
    for name, case in models.items():
        converted = load(folder / f"{name}.demur")
        saved = read_model(to_bytes(converted))
        assert to_bytes(saved) == to_bytes(converted)
        answers = [prediction["rejected"] for prediction in case["predictions"]]
        assert saved.decide(case["rows"]).rejected.tolist() == answers
