"""Noise, and the events in a continuous record."""

import contextlib
import shutil
from pathlib import Path

import numpy as np
import obspy
import pandas as pd
import pytest

from demur import ICMClassifier, load
from demur.app.batch.inputs import Inputs
from demur.app.batch.training_data import ColumnChoices, read_training_data
from demur.core.training.plan import Plan
from demur.core.training.train import train_model
from tests.cli.conftest import demur  # noqa: F401
from tests.files.recordings import (
    BEGAN,
    components,
    event_traces,
    seismic,
    write_day,
    write_network,
)
from tests.servers import in_process, upload

# ruff: noqa: F811


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    with contextlib.chdir(tmp_path_factory.mktemp("network")):
        write_network()
        inputs = Inputs(Path("network"), meta=Path("picks.csv"))
        data, _ = read_training_data(
            inputs, ColumnChoices(group="event", use=("station",), window=20)
        )
        train_model(data, Plan(n_members=10, seed=0)).save("m")
        return Path.cwd()


def events(demur, line):
    demur(f"scan {line} -o events.csv")
    found = pd.read_csv("events.csv")
    return found, (pd.to_datetime(found.time) - pd.Timestamp(BEGAN, tz="UTC")).dt.total_seconds()


def test_noise_of_an_events_size_is_unfamiliar(folder):
    rng, model = np.random.default_rng(5), load(folder / "m")
    real = np.array([event_traces(rng, "quake", 20, 2) for _ in range(50)])
    spectra = np.fft.rfft(real) * np.exp(2j * np.pi * rng.random((50, 3, 201)))
    for X, share in ((real, 0), (np.fft.irfft(spectra), 1)):
        reasons = model.decide({"trace": X, "station": ["AAA"] * 50}).reason
        assert np.mean(reasons == "unfamiliar") == pytest.approx(share, abs=0.06)


def test_each_event_is_one_line_across_gaps_and_pieces(demur, folder, monkeypatch):
    write_day(onsets=((100, "quake"), (399, "blast"), (565, "quake"), (800, "blast")))
    found, seconds = events(demur, f"{folder}/m day.mseed --report r.html")
    assert seconds.tolist() == pytest.approx([100, 399, 565, 800], abs=0.5)
    assert found.label.tolist() == ["quake", "blast"] * 2
    assert Path("r.html").read_text().count("<th>2024-01-31 12:") == 4
    monkeypatch.setattr("demur.app.waveforms.scanning._PIECE_SAMPLES", 1)
    assert events(demur, f"{folder}/m day.mseed")[0].equals(found)


def test_files_of_one_station_are_joined(demur, folder):
    write_day()
    whole, middle = events(demur, f"{folder}/m day.mseed")[0], obspy.UTCDateTime(BEGAN) + 105
    Path("parts").mkdir()
    for code in "ZNE":
        own = obspy.read("day.mseed").select(component=code)
        own.slice(endtime=middle - 0.05).write(f"parts/[a]{code}", "MSEED")
        own.slice(middle).write(f"parts/b{code}", "MSEED")
    assert events(demur, f"{folder}/m parts")[0].equals(whole)
    for path in Path("parts").glob("*E"):
        path.unlink()
    assert "no channel 'E'" in demur(f"scan {folder}/m parts", fails=True).error


def test_a_scan_says_what_it_could_not_look_at(demur, folder):
    traces = np.random.default_rng(0).normal(size=(3, 20_000))
    Path("whole.mseed").write_bytes(seismic("MSEED", *components(traces)))
    assert "scanned" not in demur(f"scan {folder}/m whole.mseed").err
    parts = components([traces[0], traces[1, :1400], traces[2]])
    Path("short.mseed").write_bytes(seismic("MSEED", *parts))
    said = " ".join(demur(f"scan {folder}/m short.mseed --report r.html").err.split())
    for text in (said, Path("r.html").read_text()):
        assert "930 s of 1,000 s (93%) could not be scanned" in text
        assert "12:01:10 to 2024-01-31 12:16:40, samples of BHN are missing" in text
    Path("brief.mseed").write_bytes(seismic("MSEED", *components(traces[:, :300])))
    assert "no unbroken stretch" in " ".join(demur(f"scan {folder}/m brief.mseed").err.split())


def test_sac_files_of_different_scale_are_scanned_apart(demur, folder):
    write_day(onsets=((100, "quake"), (400, "blast")))
    middle = obspy.UTCDateTime(BEGAN) + 250
    Path("parts").mkdir()
    for trace in obspy.read("day.mseed").slice(endtime=middle + 240):
        trace.slice(endtime=middle - 0.05).write(f"parts/a{trace.id}.sac", "SAC")
        later = trace.slice(middle).copy()
        later.stats.calib = 0.1
        later.data *= 10
        later.write(f"parts/b{trace.id}.sac", "SAC")
    assert events(demur, f"{folder}/m parts")[1].tolist() == pytest.approx([100, 400], abs=0.5)
    assert "changes its scale at 2024-01-31 12:04:10" in demur(f"scan {folder}/m parts").err


def test_a_quiet_record_has_a_header_alone(demur, folder, wave_model):
    write_day(onsets=())
    assert demur(f"scan {folder}/m day.mseed").out.count("\n") == 1
    wave_model.save("other")
    assert "sample rate" in demur("scan other day.mseed", fails=True).error


def test_a_folder_gets_one_verdict_an_event_and_names_a_dead_station(demur, folder, tmp_path):
    shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
    Path("network/0.BBB.mseed").write_bytes(
        seismic("MSEED", *components(np.zeros((3, 600)), "BBB"))
    )
    demur("predict m network --meta picks.csv --per event -o out.csv")
    found = pd.read_csv("out.csv")
    assert found.label.tolist() == ["quake", "blast"] * 15 and found.left_out[0] == "0.BBB.mseed"
    out = demur("evaluate m network --meta picks.csv --per event").out
    assert "On 30 groups" in out and "among accepted groups" in out and "rows won" not in out


def test_a_file_is_served_with_its_further_inputs(folder, tmp_path):
    body = {"content": (folder / "network/1.AAA.mseed").read_bytes()}
    with in_process(tmp_path) as client:
        upload(client, "m", load(folder / "m"))
        reply = client.post("/v1/models/m/predict?start=3&station=AAA", **body).json()
        assert reply["predictions"][0]["label"] == "blast"
        assert "'station'" in client.post("/v1/models/m/predict?start=3", **body).text


def test_a_few_windows_without_an_event_do_not_switch_the_noise_test_off():
    rng = np.random.default_rng(0)
    X = np.array([event_traces(rng, ("quake", "blast")[k % 2], 20, 2) for k in range(80)])
    noise = np.fft.irfft(np.fft.rfft(X) * np.exp(2j * np.pi * rng.random((80, 3, 201))))
    X[:6] = noise[:6]
    fitted = ICMClassifier(signal=True, n_members=6, random_state=0).fit(X, np.arange(80) % 2)
    assert np.mean(fitted.decide(noise[6:]).reason == "unfamiliar") > 0.4
