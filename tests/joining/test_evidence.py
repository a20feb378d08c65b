"""Rows that the client sends to judge a model on: frames, files, pipes and folders of waveforms."""

import io
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from demur import EnsembleClassifier
from demur.app.client import ServiceError
from demur.core.errors import InputError, OptionError
from tests.altered import with_predictor
from tests.files.recordings import wav
from tests.samples import loans, waves, write_loans


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_loans("fresh.csv", 300, seed=8)


def first(api, rows, **options):
    return api.compare("loans", "loans@1", rows, **options)["first"]


def test_a_frame_a_file_and_a_pipe_give_their_labels_alike(api, loan_model, monkeypatch):
    frame = pd.read_csv("fresh.csv")
    expected = loan_model.evaluate(frame, frame.label).accepted_error
    frame.rename(columns={"label": "y"}).to_csv("other.csv", sep="^", na_rep="-999", index=False)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("fresh.csv").read_bytes())))
    found = [
        first(api, frame),
        first(api, frame.rename(columns={"label": "y"}), target="y"),
        first(api, "other.csv", target="y", delimiter="^", missing=["-999", "none"]),
        first(api, "-"),
    ]
    assert [one["accepted_error"] for one in found] == [pytest.approx(expected)] * 4


def test_an_empty_column_of_labels_is_no_labels(api):
    write_loans("open.csv", label=None)
    for rows in ("open.csv", pd.read_csv("open.csv")):
        assert first(api, rows)["accepted_error"] is None


def test_no_option_is_passed_over(api):
    frame = pd.read_csv("fresh.csv")
    with pytest.raises(InputError, match="no column 'y'"):
        first(api, frame, target="y")
    with pytest.raises(OptionError, match="no option 'missing'"):
        first(api, frame, missing="-999")
    for rows, option in ((frame, "missing"), ("fresh.csv", "mising")):
        with pytest.raises(ServiceError, match=f"no option '{option}'"):
            api.predict("loans", rows, **{option: "-999"})
    with pytest.raises(OptionError, match="target goes with rows"):
        api.calibrate("loans", reject_rate=0.1, target="label")
    with pytest.raises(ServiceError, match="no option 'activte'"):
        api.request("PATCH", "/v1/admin/models/loans/policy?activte=false", json={"floor": 0.9})
    assert api.describe("loans")["version"] == 1


def test_comparing_queues_nothing(api):
    api.queue("loans", enabled=True)
    assert first(api, "fresh.csv")["reject_rate"] > 0
    assert api.queue("loans")["pending"] == 0


def test_a_model_trained_on_groups_is_certified_on_groups(api):
    patient = pd.Series(np.arange(400) // 2, name="patient")
    grouped = EnsembleClassifier(n_members=8, random_state=0).fit(*loans(400), groups=patient)
    api.push("grouped", grouped)
    with pytest.raises(ServiceError, match="by 'patient'"):
        api.calibrate("grouped", "fresh.csv", max_error=0.3)
    write_loans("visits.csv", 300, seed=8, patient=1000 + np.arange(300) // 3)
    for rows in ("visits.csv", pd.read_csv("visits.csv")):
        assert api.calibrate("grouped", rows, max_error=0.3)["certificate"]["rows"] == 100


def test_a_folder_of_waveforms_certifies_a_model(api, wave_model):
    api.push(
        "waves", with_predictor(wave_model, schema=replace(wave_model.schema, sample_rate=64.0))
    )
    for n, (trace, label) in enumerate(zip(*waves(60, seed=3), strict=True)):
        Path("clips", label).mkdir(parents=True, exist_ok=True)
        Path("clips", label, f"{n}.wav").write_bytes(wav(trace, 64))
    assert api.calibrate("waves", "clips", max_error=0.2)["certificate"]["rows"] == 60
    with pytest.raises(OptionError, match="--meta"):
        api.calibrate("waves", "clips", max_error=0.2, groups="event")
