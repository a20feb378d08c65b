import json
import socket
import subprocess
import sys

import pandas as pd
import pytest
from typer.testing import CliRunner

from demur import load
from demur.app.cli.admin.service_options import connect
from demur.app.cli.main import cli
from demur.app.client import ServiceError
from demur.core.errors import OptionError
from tests.samples import loans
from tests.servers import KEY

pytestmark = pytest.mark.system


def demur(line):
    result = CliRunner().invoke(cli, line.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.output


@pytest.fixture(autouse=True)
def folder(tmp_path, extra_model, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = loans(500, seed=8)
    X.assign(label=y, branch=X.index // 2).to_csv("fresh.csv", index=False)
    extra_model.save("extra.demur")


def test_from_an_addition_to_its_promotion_and_rollback(api):
    options = "--rows fresh.csv --ensemble-reject-rate 0.2 --no-activate"
    said = demur(f"ensembles add loans new extra.demur {options}")
    assert "Suggested rank" in said and "demur promote loans@2" in said
    assert "only loans@1 rejects" in demur("compare loans loans@2 fresh.csv -o changed.csv")
    changed = pd.read_csv("changed.csv")
    assert len(changed) and set(changed.second_winner) == {"new"} and changed.first_rejected.all()
    demur("promote loans@2")
    assert "live=2" in demur("models")
    demur("ensembles rank loans new 1")
    assert json.loads(demur("models loans --json"))["policy"]["order"][0] == "new"
    demur("ensembles remove loans new")
    demur("rollback loans 1")
    demur("export loans@3")
    assert load("loans-3.demur").policy.order[0] == "new"
    demur("delete loans@3")
    assert "removed the ensemble new" in demur("versions loans")
    assert "deleted" in demur("versions loans --history")
    with pytest.raises(OptionError, match="overwrite"):
        demur("compare loans loans@2 fresh.csv -o fresh.csv")


def test_files_are_read_with_the_usual_options(api):
    pd.read_csv("fresh.csv").to_csv("theirs.csv", index=False, sep=";", na_rep="none")
    demur("ensembles add loans new extra.demur --rows theirs.csv --missing none")
    plain = demur("compare loans@1 loans fresh.csv")
    assert demur("compare loans@1 loans theirs.csv --missing none") == plain


def test_dials_and_policy(api):
    assert "Certified" in demur("calibrate loans --max-error 0.2 --rows fresh.csv --group branch")
    assert api.describe("loans")["certificate"]["rows"] == 250
    assert "voided" in demur("policy loans --threshold committee=5 --cost bad=3 --no-guard")
    policy = api.describe("loans")["policy"]
    assert (policy["thresholds"]["committee"], policy["costs"]) == (5, {"bad": 3})
    assert not policy["guard"]
    demur("calibrate loans --reject-rate 0.3")
    assert api.describe("loans")["reject_rate"] == 0.3


def test_push_and_a_remote(api):
    demur("push extra.demur --alias staging")
    remote = f"{api.url} extra@staging --key-env DEMUR_REMOTE_KEY_SELF --timeout 30"
    assert "remote" in demur(f"ensembles add-remote loans far {remote} --rows fresh.csv")
    demur("unalias extra staging")
    assert api.versions("extra")["aliases"] == {}


def test_reviews(api):
    demur("reviews on loans --max-rows 500")
    said = api.predict("loans", "fresh.csv")["predictions"]
    first, second, *_ = (one["review_id"] for one in said if one["rejected"])
    assert "pending" in demur("reviews list loans") and '"row"' in demur(f"reviews show {first}")
    demur(f"reviews verdict {first} bad --confidence 0.9")
    assert "dismissed" in demur(f"reviews dismiss {second}")
    demur("reviews export loans -o verdicts.csv")
    assert pd.read_csv("verdicts.csv").label.tolist() == ["bad"]
    demur("reviews off loans")
    assert json.loads(demur("reviews status loans"))["enabled"] is False


def test_keys(api):
    key = demur("keys create site --scope review").strip()
    assert "review" in demur("keys") and key not in demur("keys list")
    demur("keys revoke site")
    assert api.list_keys() == []


def test_the_key_file_goes_to_loopback_only(api, tmp_path, monkeypatch):
    (tmp_path / "admin.key").write_text(f"{KEY}\n")
    monkeypatch.setenv("DEMUR_DATA_DIR", str(tmp_path))
    monkeypatch.delenv("DEMUR_KEY")
    monkeypatch.delenv("DEMUR_ADMIN_KEY", raising=False)
    assert connect().models()[0]["name"] == "loans"
    monkeypatch.setenv("DEMUR_URL", "https://models.invalid")
    assert "authorization" not in connect()._http.headers  # nothing is sent


def test_a_service_that_is_not_there_is_named(monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("DEMUR_URL", f"http://127.0.0.1:{closed.getsockname()[1]}")
        with pytest.raises(ServiceError, match="Start `demur serve`"):
            demur("models")


def test_the_client_imports_no_numerics():
    code = "import sys; from demur import Client; assert 'numpy' not in sys.modules"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_push_with_another_task_takes_force_and_keeps_its_files_name(api, price_model, tmp_path):
    price_model.save(file := tmp_path / "März.demur")
    with pytest.raises(ServiceError, match="It predicts a number"):
        api.push("loans", file)
    demur("push März.demur --name loans --force")
    assert api.versions("loans")["versions"][0]["file"] == "März.demur"
