"""Several channels, by every way in."""

import numpy as np
import pandas as pd
import pytest
import tritonclient.http as triton

from demur import ICMClassifier, load
from demur.core.ensembles.convolutions import Convolutions
from demur.core.errors import InputError
from tests.cli.conftest import demur  # noqa: F401
from tests.files.recordings import components, event_traces, seismic, wav
from tests.servers import in_process, upload

# ruff: noqa: F811
QUICK = "--ensemble sonograms --solver ridge --members 8"


def polarised(rows, seed):
    """Return signals [rows, 3, 64], and labels that say whether N moves with E or against it."""
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(rows, 3, 64)), np.arange(rows) % 2
    X[:, 2] = 0.6 * X[:, 2] + 0.8 * (2 * y - 1)[:, None] * X[:, 1]
    return X, y


NEW, LABELS = polarised(100, 1)
STATIONS = np.array(["A", "B", "B", "C"] * 25)


@pytest.fixture(scope="module")
def model():
    X, y = polarised(100, 0)
    estimator = ICMClassifier(signal=True, channels="Z,N,E", n_members=10, random_state=0)
    return estimator.fit({"trace": X, "station": STATIONS}, y).model_


def test_what_lies_between_channels_is_learnt(model):
    assert model.evaluate({"trace": NEW, "station": STATIONS}, LABELS, by="station").error < 0.05


def test_every_shape_of_a_row_gets_one_answer(model, tmp_path):
    model.save(tmp_path / "m")
    X, stations = NEW[:6], STATIONS[:6].tolist()
    expected = model.decide({"trace": NEW, "station": STATIONS}).conf[:6]
    named = {"BHE": X[:, 2], "station": stations, "BHZ": X[:, 0], "BHN": X[:, 1]}
    objects = [{"trace": x.tolist(), "station": s} for x, s in zip(X, stations, strict=True)]
    flat = [[*x.ravel().tolist(), s] for x, s in zip(X, stations, strict=True)]
    for rows in (named, objects, flat, pd.DataFrame({k: list(v) for k, v in named.items()})):
        assert np.array_equal(load(tmp_path / "m").decide(rows).conf, expected)
    with in_process(tmp_path) as client:
        upload(client, "m", model)
        for rows in (objects, objects * 20):
            served = client.post("/v1/models/m/predict?columns=true", json={"rows": rows}).json()
            assert [row["conf"] for row in served["predictions"][:6]] == expected.tolist()
        inputs = [
            triton.InferInput("trace", X.shape, "FP64"),
            triton.InferInput("station", [6, 1], "BYTES"),
        ]
        inputs[0].set_data_from_numpy(X)
        inputs[1].set_data_from_numpy(np.array(stations, object)[:, None])
        body, size = triton.InferenceServerClient.generate_request_body(inputs)
        reply = client.post(
            "/v2/models/m/infer",
            content=body,
            headers={"Inference-Header-Content-Length": str(size)},
        )
        size = int(reply.headers["Inference-Header-Content-Length"])
        result = triton.InferenceServerClient.parse_response_body(reply.content, header_length=size)
        assert np.array_equal(result.as_numpy("conf").ravel(), expected)
        assert client.get("/v2/models/m").json()["inputs"][0]["shape"] == [-1, 3, 64]


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ({"Z": NEW[:, 0], "N": NEW[:, 1], "station": STATIONS}, "no channel 'E'"),
        ({"trace": NEW[:, :2], "station": STATIONS}, r"3 channels \(Z, N, E\)"),
        ({"trace": NEW[:, :, :60], "station": STATIONS}, "64 samples"),
        (NEW, "'station'"),
        ([{"trace": [[1.0] * 64, [1.0] * 64, [1.0]], "station": "A"}], "Row 1"),
    ],
)
def test_a_wrong_shape_is_named(model, rows, cause):
    with pytest.raises(InputError, match=cause):
        model.decide(rows)


@pytest.mark.parametrize(("change", "trait"), [(0, "amplitude of N"), (50, "amplitude of N")])
def test_one_dead_or_huge_channel_is_unfamiliar(model, change, trait):
    X = NEW[:1] * [[1], [change], [1]]
    assert model.decide({"trace": X, "station": ["A"]}).reason[0] == "unfamiliar"
    assert trait in model.guard.blame(model.schema, np.append(X.ravel(), 0))


def convolutions_of(model):
    """Return the view of random kernels that one of the model's ensembles has."""
    for ensemble in model.predictor.by_digest.values():
        channels = getattr(ensemble, "view", None)
        for view in getattr(channels, "across", ()):
            if isinstance(view, Convolutions):
                return view
    raise AssertionError("no ensemble has kernels")


def test_the_kernels_are_plain_convolutions(model):
    view = convolutions_of(model)
    traces = NEW[0]
    shares = view.apply(traces.reshape(1, -1)).reshape(-1, 6)

    sized = (traces - view.units[0, :, None]) / view.units[1, :, None]
    normalised = (traces - traces.mean(axis=1, keepdims=True)) / traces.std(axis=1, keepdims=True)
    series = view.mixes @ np.vstack([sized, normalised])
    series[view.differenced] = np.diff(series, append=series[:, -1:])[view.differenced]
    padded = np.pad(np.pad(series, ((0, 0), (32, 0))).ravel(), (0, 32))
    for kernel in range(0, len(view.taps), 37):
        start, dilation, length = view.spans[kernel]
        windows = padded[start + np.arange(length)[:, None] + dilation * np.arange(9)]
        responses = windows @ view.taps[kernel]
        expected = (responses[:, None] > view.levels[kernel]).mean(axis=0)
        assert shares[kernel] == pytest.approx(expected, abs=1.1 / length)


def write_events(folder, write):
    """Have `write` store 24 events of three channels, in a folder for each label."""
    rng = np.random.default_rng(0)
    for k in range(24):
        label = ("quake", "blast")[k % 2]
        (folder / label).mkdir(parents=True, exist_ok=True)
        write(folder / label, k, event_traces(rng, label, 10, 2))


def triplet(folder, k, traces):
    """Store event `k` as one SAC file for each channel."""
    for trace in components(traces, after=100 * k):
        (folder / f"{k}.{trace.stats.channel}.sac").write_bytes(seismic("SAC", trace))


def test_sac_triplets_and_miniseed_give_one_answer(demur, tmp_path):
    def shuffled(folder, k, traces):
        (folder / f"{k}.mseed").write_bytes(seismic("MSEED", *components(traces)[::-1]))

    write_events(tmp_path / "sac", triplet)
    write_events(tmp_path / "mseed", shuffled)
    assert "Read 24 rows" in demur(f"train sac -o m {QUICK}").out
    assert load("m").schema.channels == ("Z", "N", "E")
    for kind in ("sac", "mseed"):
        demur(f"predict m {kind} -o {kind}.csv")
    assert sorted(pd.read_csv("sac.csv").conf) == sorted(pd.read_csv("mseed.csv").conf)
    (tmp_path / "sac/quake/0.BHN.sac").unlink()
    assert "no channel 'N'" in demur("predict m sac", fails=True).error


def test_a_model_of_one_channel_refuses_another(demur, tmp_path):
    write_events(tmp_path / "sac", triplet)
    demur(f"train sac -o m --channels Z {QUICK}")
    assert "no channel 'Z'" in demur("predict m sac/quake/0.BHN.sac", fails=True).error
    demur("predict m sac/quake/0.BHN.sac --channel N")
    assert len(demur("predict m sac").out.splitlines()) == 25


def test_wav_channels_are_read_apart_when_asked(demur, tmp_path):
    write_events(
        tmp_path / "wav", lambda f, k, x: (f / f"{k}.wav").write_bytes(wav(np.float32(x.T), 20))
    )
    demur(f"train wav -o m --channels all {QUICK}")
    assert load("m").schema.channels == ("1", "2", "3")
    assert "quake" in demur("predict m wav/quake/0.wav").out.splitlines()[1].split(",")


def test_a_ts_file_is_the_same_as_its_array(demur, tmp_path):
    X = NEW.round(3)
    lines = [
        ":".join([*(",".join(map(str, trace)) for trace in x), "ab"[y]])
        for x, y in zip(X, LABELS, strict=True)
    ]
    head = "# a note\n@problemName p\n@timeStamps false\n@classLabel true a b\n@data\n"
    (tmp_path / "p.ts").write_text(head + "\n".join(lines))
    demur(f"train p.ts -o m {QUICK}")
    demur("predict m p.ts -o out.csv")
    assert pd.read_csv("out.csv").conf.to_numpy() == pytest.approx(load("m").decide(X).conf, 1e-5)
    (tmp_path / "q.ts").write_text(head + "1,2:3,4:a\n1:3:b\n")
    assert "Row 2" in demur("train q.ts", fails=True).error


def test_a_flat_table_is_parted_into_channels(demur):
    frame = pd.DataFrame(NEW.reshape(100, -1)).add_prefix("v").assign(site=STATIONS, label=LABELS)
    frame.to_csv("t.csv", index=False)
    demur(f"train t.csv -o m --signal --channels Z,N,E --use site {QUICK}")
    assert (load("m").schema.samples, load("m").schema.extras) == (64, 1)
    assert "among accepted rows" in demur("evaluate m t.csv").out
